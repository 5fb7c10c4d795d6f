"""One target for each parser. A target swallows only the errors that the parser's callers do."""

import gzip
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import brotli

from benchmarks.fuzz import seeds
from gateway import config, config_loading
from gateway.errors import CausewayError
from gateway.files.reading import read_triplets
from gateway.files.tables import InputFile
from gateway.files.values import Scale
from gateway.llm.writer import candidates
from gateway.scoring.verdicts import read_verdict
from gateway.store.engines.duckdb import DuckStore
from gateway.store.journal import appending, segments
from gateway.store.journal.redaction import PATTERNS, Redactor
from gateway.wire.encodings import Decompressor, Undecodable
from gateway.wire.formats import FORMATS, read_request, with_prompt
from gateway.wire.transcript import Transcript
from policies.routes import templates
from policies.routes.sketches import sketch
from policies.variants import checks
from policies.variants.release import Release
from policies.variants.tree import Variant
from reward.scorers import REFERENCE_SCORERS
from tests.harness.records import feedback, request


class Target(NamedTuple):
    seeds: Sequence[bytes]
    parse: Callable[[bytes], object]


@contextmanager
def targets() -> Iterator[dict[str, Target]]:
    redactor = Redactor(config.Config.model_validate({"storage": {"redact": list(PATTERNS)}}))
    frames = b"".join(map(appending.encode, [request("a"), feedback("a", score=1), request("b")]))
    release = Release.fixed("shop", "m", Variant("v", "Be brief.", "append", "baseline", "pool"))
    packed = [pack(seeds.REPLIES[0]) for pack in (gzip.compress, zlib.compress, brotli.compress)]
    with tempfile.TemporaryDirectory() as name, DuckStore(Path(name, "store.duckdb")) as store:
        folder = Path(name)
        yield {
            "request": Target(seeds.REQUESTS, _request),
            "reply": Target(seeds.REPLIES, partial(_reply, streamed=False)),
            "stream": Target(seeds.STREAMS, partial(_reply, streamed=True)),
            "encodings": Target(packed, _encodings),
            "journal": Target([frames], partial(_segment, folder / "a.segment")),
            "release": Target([release.to_bytes()], _release),
            "csv": Target(seeds.CSV, partial(_triplets, folder / "a.csv")),
            "jsonl": Target(seeds.JSONL, partial(_triplets, folder / "a.jsonl")),
            "config": Target(seeds.CONFIG, partial(_config, folder / "a.toml")),
            "templates": Target([seeds.PROMPT.encode()], _template),
            "written": Target(seeds.WRITTEN, _written),
            "scorers": Target(seeds.WRITTEN, _scorers),
            "redaction": Target([*seeds.REQUESTS, *seeds.WRITTEN], partial(_redaction, redactor)),
            "sql": Target(seeds.SQL, partial(_sql, store)),
        }


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _request(data: bytes) -> None:
    for name in FORMATS:
        if (read := read_request(name, data)).readable:
            again = read_request(name, with_prompt(name, read.for_log(), "New."))
            assert (again.parsed.baseline, again.parsed.query) == ("New.", read.parsed.query)


def _reply(data: bytes, *, streamed: bool) -> None:
    for name in FORMATS:
        transcript = Transcript(name, streamed=streamed)
        transcript.feed(data[: len(data) // 2])
        transcript.feed(data[len(data) // 2 :])
        transcript.finish()
        reply = transcript.reply()
        appending.encode(request("a", reply=reply.said, tool_calls=reply.tool_calls))


def _encodings(data: bytes) -> None:
    for encoding in (b"gzip", b"deflate", b"br", b"zstd"):
        with suppress(Undecodable):
            assert len(Decompressor(encoding, 1000).feed(data)) <= 1000


def _segment(path: Path, data: bytes) -> None:
    path.write_bytes(data)
    assert segments.read(path, 0).finished or len(data) > segments.BATCH_BYTES


def _release(data: bytes) -> None:
    try:
        release = Release.from_bytes(data)
    except ValueError:
        return
    release.choose("Hello")


def _triplets(path: Path, data: bytes) -> None:
    path.write_bytes(data)
    with suppress(CausewayError):
        assert all(
            0 <= row.outcome <= 1 for row in read_triplets(InputFile(path), Scale()).complete()
        )


def _config(path: Path, data: bytes) -> None:
    path.write_bytes(data)
    with suppress(CausewayError):
        config_loading.load(path)


def _template(data: bytes) -> None:
    prompt = _text(data)
    sketch(prompt)
    template = templates.revise(None, [seeds.PROMPT, prompt, seeds.PROMPT.replace("Ann", "Bo")] * 2)
    if (values := template.match(prompt)) is not None and "{{" not in prompt:
        assert templates.fill(template.text, values) == prompt


def _written(data: bytes) -> None:
    score, *_ = read_verdict(_text(data))
    assert score is None or 0 <= score <= 1
    template = templates.Template.literal(seeds.PROMPT)
    for text in candidates(_text(data))[:3]:
        said = checks.Remarks([("Ann", "3")])
        checks.problems(text, kind="append", template=template, queries=["Hi"], remarks=said)


def _scorers(data: bytes) -> None:
    text = _text(data)
    for score in REFERENCE_SCORERS.values():
        assert 0 <= score(text, text[len(text) // 2 :]) <= 1


def _redaction(redactor: Redactor, data: bytes) -> None:
    appending.encode(redactor(request("a", body=data, query=_text(data), tool_calls=_text(data))))


def _sql(store: DuckStore, data: bytes) -> None:
    with suppress(CausewayError):
        store.read_only(_text(data))
    assert store.query("SELECT 1")
