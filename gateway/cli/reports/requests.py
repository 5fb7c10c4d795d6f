"""A list of requests, and one request in full."""

from collections.abc import Sequence

from rich.console import RenderableType

from gateway.cli.reports.changes import marked
from gateway.cli.terminal import Lines, facts, heading, table
from gateway.store.log.pages import Listed
from gateway.views.figures import (
    count,
    excerpt,
    moment,
    score,
)
from gateway.views.request import RequestView


def requests(found: Sequence[Listed]) -> RenderableType:
    return table(
        ("Id", "Route", "Variant", "Outcome", "Query"),
        [(r.id, r.route, r.variant, score(r.outcome), excerpt(r.query, 60)) for r in found],
        whole=("Id", "Variant"),
    )


def request(view: RequestView) -> Lines:
    sent = view.request
    yield facts(
        [
            ("Id", sent.id),
            ("Time", moment(sent.created_at)),
            ("Route", sent.route),
            ("Model", sent.model_version or sent.model),
            ("Ended", f"{sent.ended}, status {sent.status}"),
            ("Tokens", f"{count(sent.input_tokens)} in, {count(sent.output_tokens)} out"),
            ("Conversation", sent.conversation),
            ("Variant", sent.variant),
            ("Why", view.why),
            *(("Outcome", f"{score(each.outcome)} by {each.scorer}") for each in view.outcomes),
            *(("Correct answer", each.reference) for each in view.feedback),
            *(("Comment", each.comment) for each in view.feedback),
        ]
    )
    prompt = sent.baseline if sent.prompt is None else marked(sent.baseline, sent.prompt)
    texts = {"System prompt": prompt, "Query": sent.query, "Reply": sent.reply}
    for title, text in (texts | {"Tool calls": sent.tool_calls}).items():
        if text:
            yield from (heading(title), text)
