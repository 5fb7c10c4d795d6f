"""A real model as the reader of `mathconverse`'s next messages, and its result in the exam.

python -m benchmarks.reactions.reading DATA URL MODEL [--rows N] [--cache FILE]
"""

import argparse
import hashlib
import json
import os
import random
from pathlib import Path

import openai
import pyarrow.parquet as pq

from gateway.scoring.reactions import exam, reader
from gateway.scoring.reactions.exam import FEWEST_MESSAGES, MOST_CASES
from gateway.scoring.reactions.reader import Finding, Passage


class Reader:
    """Each answer is appended to `cache` as it comes, so a run can be stopped and resumed."""

    def __init__(self, url: str, model: str, cache: Path, max_tokens: int) -> None:
        self._client = openai.OpenAI(base_url=url, api_key=os.getenv("OPENAI_API_KEY", "none"))
        self._model, self._cache, self._max_tokens = model, cache, max_tokens
        lines = cache.read_text().splitlines() if cache.exists() else []
        self._known = dict(map(json.loads, lines))

    def __call__(self, passage: Passage) -> Finding:
        key = hashlib.sha256(f"{self._model}\n{passage.prompt}".encode()).hexdigest()
        if key not in self._known:
            reply = self._client.chat.completions.create(
                model=self._model,
                messages=[{"role": "user", "content": passage.prompt}],
                max_tokens=self._max_tokens,
            )
            self._known[key] = reply.choices[0].message.content or ""
            with self._cache.open("a") as file:
                print(json.dumps([key, self._known[key]]), file=file)
        return reader.finding(self._known[key])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, help="a seeded sample of the 178 labelled turns")
    parser.add_argument("--cache", type=Path, default=Path("reading.jsonl"))
    parser.add_argument("--max-tokens", type=int, default=100)
    options = parser.parse_args()
    read = Reader(options.url, options.model, options.cache, options.max_tokens)

    rows = pq.read_table(options.data / "mathconverse/rows.parquet").to_pylist()
    first = min(row["turn"] for row in rows)
    openings = [row["query"] for row in rows if row["turn"] == first]
    labelled = [row for row in rows if row["next"] and row["next_corrects"] is not None]
    random.Random(0).shuffle(labelled)
    labelled = labelled[: options.rows]
    passages = [Passage("", "", row["query"], row["reply"], row["next"]) for row in labelled]

    flaw = exam.flaw(read, exam.from_messages(passages[:MOST_CASES], openings))
    print(f"exam: {flaw or 'passed'}", flush=True)
    verdicts = [read(passage).failed for passage in passages]
    if not flaw and not any(verdicts[:FEWEST_MESSAGES]):
        print(f"plain complaints: {exam.deafness(read, passages) or 'heard'}")
    truth = [bool(row["next_corrects"]) for row in labelled]
    found = sum(bool(verdict) and real for verdict, real in zip(verdicts, truth, strict=True))
    flagged = verdicts.count(True)
    print(f"{len(truth)} turns, {sum(truth)} corrections, {verdicts.count(None)} with no verdict")
    print(f"precision: {found} of {flagged} ({found / (flagged or 1):.2f})")
    print(f"recall: {found} of {sum(truth)} ({found / (sum(truth) or 1):.2f})")


if __name__ == "__main__":
    main()
