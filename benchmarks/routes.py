"""Do real system prompts, with variable parts filled in, find their routes, and at what cost?

python -m benchmarks.routes DATA [--seeds 5] [--requests 1500]

DATA holds system-prompts/prompts.parquet (id, app, text), and the queries of the recorded
matrices, which stand in for retrieved text.
"""

import argparse
import asyncio
import re
import statistics
import tempfile
import time
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

from pyarrow import parquet

from gateway.config import Config
from gateway.proxy.choice import Caller, Chooser
from gateway.proxy.conversations.board import PrivateBoard
from gateway.proxy.conversations.memory import Conversations
from gateway.proxy.routes import Router
from gateway.store.engines.duckdb import DuckStore
from gateway.store.learning import splits
from gateway.store.log import requests
from gateway.store.mirror import Mirror
from gateway.store.records import Request
from gateway.wire.history import History
from gateway.wire.request import Parsed
from policies.rollout.split import Share, Split
from policies.routes.discovery import consolidate
from policies.routes.sketches import FOUNDED_NAME, Sketcher
from policies.routes.templates import Template, revise
from policies.variants.tree import Variant

FIRST_NAMES = ["Ana", "Bo", "Chidi", "Dagny", "Émile", "Farah", "Gus", "Hana", "Iker", "Jun"]
LAST_NAMES = ["Okafor", "Li", "van der Berg", "O'Neil", "Sato", "Müller", "Diaz", "Khan"]
DATES = ["%Y-%m-%d", "%A, %B %d, %Y", "%d/%m/%Y %H:%M", "%Y-%m-%dT%H:%M:%SZ"]
LAYOUTS = {
    "labelled, last": "{prompt}\n\nToday is {date}. The user is {name}.\n\nContext:\n{found}",
    "tagged, first": "<documents>\n{found}\n</documents>\nDate: {date}\nUser: {name}\n{prompt}",
    "unlabelled, inside": "Hello {name}, it is {date}.\n{head}\n{found}\n{tail}",
    "unlabelled, first": "{found}\n\n{prompt}\nYou are speaking with {name} on {date}.",
    "a tag for each": "{prompt}\n{tagged}\nCite the documents that you use.",
    "unlabelled, short prompt": "{short}\n\n{found}",
    "days in other words": "{prompt}\n{day}",
}
DAYS = ["Today is %A the %dth.", "Heute ist der %d.%m.%Y.", "今天是%Y年%m月%d日。"]
WINDOW = 200
REVISE_EVERY = 50


class Prompt(NamedTuple):
    id: str
    app: str
    text: str


class Sent(NamedTuple):
    source: Prompt
    text: str
    variable_parts: tuple[str, ...]


def traffic(
    prompts: list[Prompt], corpus: list[str], layout: str, rng: Random, passages: int = 20
) -> Iterator[Sent]:
    """Each application is as likely as another, and all retrieve from one corpus."""
    apps, spelling = sorted({prompt.app for prompt in prompts}), rng.choice(DATES)
    day = rng.choice(DAYS)
    while True:
        app = rng.choice(apps)
        source = rng.choice([prompt for prompt in prompts if prompt.app == app])
        moment = datetime(2026, 1, 1) + timedelta(minutes=rng.randrange(500_000))
        parts = {
            "date": moment.strftime(spelling),
            "name": f"{rng.choice(FIRST_NAMES)} {rng.choice(LAST_NAMES)}",
            "found": "\n".join(rng.sample(corpus, rng.randint(1, passages))),
        }
        cut = source.text.index("\n", len(source.text) // 2)
        halves = {"head": source.text[:cut], "tail": source.text[cut:]}
        tagged = "\n".join(f"<doc>{line}</doc>" for line in parts["found"].split("\n"))
        short = f"You are the assistant of {app}. Answer its customers from what follows."
        others = {"tagged": tagged, "short": short, "day": moment.strftime(day)}
        text = layout.format(prompt=source.text, **halves, **parts, **others)
        used = (part for name, part in parts.items() if f"{{{name}}}" in layout)
        yield Sent(source, text, tuple(used))


def routed(sent: Sequence[Sent]) -> Iterator[str]:
    """Each request's route. Every so often the templates are revised, as the learner would."""
    router, sketch = Router(Config()), Sketcher()
    logged: defaultdict[str, list[str]] = defaultdict(list)
    templates: dict[str, Template] = {}
    for batch in (sent[i : i + REVISE_EVERY] for i in range(0, len(sent), REVISE_EVERY)):
        routes = [router.find(each.text) for each in batch]
        yield from routes
        for route, each in zip(routes, batch, strict=True):
            logged[route].append(each.text)
        for route in set(routes):
            templates[route] = revise(templates.get(route), logged[route][-WINDOW:])
        founders = {r: sketch(own[0]) for r, own in logged.items() if re.fullmatch(FOUNDED_NAME, r)}
        router.adopt(consolidate(founders, templates.items(), sketch))
        router.expect(templates.items())


def on_right_route(sent: Sequence[Sent]) -> tuple[float, int]:
    """An application's right route is its busiest, provided that it is no other's."""
    pairs = Counter(zip((each.source.app for each in sent), routed(sent), strict=True))
    right: dict[str, str] = {}
    for (app, route), _ in pairs.most_common():
        if app not in right and route not in right.values():
            right[app] = route
    return sum(pairs[pair] for pair in right.items()) / len(sent), len({r for _, r in pairs})


def under_replace(sent: Sequence[Sent]) -> Counter[str]:
    """Infer each application's template from its first requests, and rewrite the later ones."""
    by_app: defaultdict[str, list[Sent]] = defaultdict(list)
    for each in sent:
        by_app[each.source.app].append(each)
    counts: Counter[str] = Counter()
    for own in by_app.values():
        template = revise(None, [each.text for each in own[:WINDOW]])
        # The harshest rewrite that the checks allow: it keeps nothing but the placeholders.
        bare = Variant.of("\n".join(f"{{{{{name}}}}}" for name in template.placeholders), "replace")
        for each in own[WINDOW:]:
            counts["unseen"] += 1
            if (values := template.match(each.text)) is not None:
                rewritten = bare.render(each.text, values)
                counts["matched"] += 1
                counts["intact"] += all(part in rewritten for part in each.variable_parts)
    return counts


def report_accuracy(prompts: list[Prompt], corpus: list[str], seeds: int, size: int) -> None:
    print("| retrieved text | passages | right route (worst seed) | routes | matched | intact |")
    print("|---|---|---|---|---|---|")
    for passages, (name, layout) in product((20, 100), LAYOUTS.items()):
        shares, routes, counts = [], [], Counter[str]()
        for seed in range(seeds):
            stream = traffic(prompts, corpus, layout, Random(seed), passages)
            sent = [next(stream) for _ in range(size)]
            share, found = on_right_route(sent)
            shares.append(share)
            routes.append(found)
            counts += under_replace(sent)
        print(
            f"| {name} | 1 to {passages} | {statistics.mean(shares):.2%} ({min(shares):.2%}) "
            f"| {min(routes)} to {max(routes)} | {counts['matched'] / counts['unseen']:.2%} "
            f"| {counts['intact'] / counts['matched']:.2%} |"
        )


def serving(folder: Path, examples: list[str]) -> Chooser:
    """A chooser that appends a pinned variant on the route of `examples`, by way of the mirror."""
    config, variant = Config(data=folder), Variant.of("Be brief.")
    route = Router(config).find(examples[0])
    first = Request("1", time.time(), route, "chat", "m", "", examples[0], b"", "1")
    shares = (Share("holdout", 0.05), Share("pinned", 0.95, variant=variant.id))
    split = Split(template=revise(None, examples), shares=shares, variants={variant.id: variant})
    with DuckStore(folder / "causeway.duckdb") as store:
        requests.add(store, [first])
        splits.save(store, route, "m", split)
        Mirror(store, folder / "releases").sync()
        return Chooser(config, Conversations(store, PrivateBoard(), replicated=False))


async def microseconds(chooser: Chooser, prompts: list[str]) -> float:
    """The median time of `choose`. Each prompt is a new string, as it is when parsed."""
    times = []
    for prompt in prompts:
        request = Parsed(
            "chat", "m", prompt.encode().decode(), History.asking("Where is my order?")
        )
        start = time.perf_counter()
        await chooser.choose(request, Caller())
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def report_speed(prompts: list[Prompt], corpus: list[str]) -> None:
    retail = next(prompt for prompt in prompts if prompt.app == "tau-retail")
    stream = traffic([retail], corpus, LAYOUTS["labelled, last"], Random(0))
    varied = [next(stream).text for _ in range(3000)]
    short, longest = "You are a shop assistant.", max((p.text for p in prompts), key=len)
    cases = {
        "repeated, short": ([short], [short] * 3000),
        "repeated, tau-retail": ([retail.text], [retail.text] * 3000),
        "repeated, the longest": ([longest], [longest] * 3000),
        "new each time, template known": (varied[:WINDOW], varied[WINDOW:]),
        "new each time, no template yet": ([short], varied[WINDOW:]),
    }
    print("\n| prompt | characters | µs to choose |\n|---|---|---|")
    for name, (examples, timed) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            median = asyncio.run(microseconds(serving(Path(folder), examples), timed))
        print(f"| {name} | {statistics.median(map(len, timed)):,.0f} | {median:.1f} |")
    print(f"\nInferring a template from {WINDOW} prompts: ", end="")
    print(f"{seconds(lambda: revise(None, varied[:WINDOW])):.3f} s")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report_memory(corpus: list[str]) -> None:
    words, rng = sorted({w for text in corpus for w in text.split() if w.islower()}), Random(0)
    print("\n| unique prompts | routes | MiB held |\n|---|---|---|")
    tracemalloc.start()
    router, routes = Router(Config()), set()
    for count in range(1, 100_001):
        routes.add(router.find(" ".join(rng.choices(words, k=12))))
        if count in (1000, 25_000, 50_000, 100_000):
            held = tracemalloc.get_traced_memory()[1] / 2**20
            print(f"| {count:,} | {len(routes)} | {held:.1f} |")
    tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=1500)
    parser.add_argument("--only", choices=["accuracy", "speed", "memory"])
    options = parser.parse_args()
    table = parquet.read_table(options.data / "system-prompts/prompts.parquet")
    prompts = [Prompt(**row) for row in table.select(Prompt._fields).to_pylist()]
    files = sorted(options.data.glob("*/queries.parquet"))
    corpus = [text for file in files for text in parquet.read_table(file)["text"].to_pylist()]
    if options.only in (None, "accuracy"):
        report_accuracy(prompts, corpus, options.seeds, options.requests)
    if options.only in (None, "speed"):
        report_speed(prompts, corpus)
    if options.only in (None, "memory"):
        report_memory(corpus)


if __name__ == "__main__":
    main()
