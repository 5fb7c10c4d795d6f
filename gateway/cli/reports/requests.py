"""A list of requests, and one request in full."""

from collections.abc import Sequence

from rich.console import RenderableType

from gateway.cli.reports.changes import marked
from gateway.cli.terminal import Lines, facts, heading, table
from gateway.store.log.filtering import Listed
from gateway.views.figures import (
    count,
    excerpt,
    moment,
    readable,
    score,
    scorer,
)
from gateway.views.request import RequestView
from gateway.views.transcript import Placed
from gateway.wire.reply import ToolCall
from gateway.wire.turns import Piece


def requests(found: Sequence[Listed]) -> RenderableType:
    return table(
        ("Id", "Route", "Variant", "Outcome", "Query"),
        [(r.id, r.route, r.variant, score(r.outcome), _gist(r)) for r in found],
        whole=("Id", "Variant"),
    )


def _gist(listed: Listed) -> str:
    query = excerpt(listed.query, 60)
    more = excerpt(listed.hit or listed.error or "", 160)
    return query if more in query else f"{query}\n{more}"


def request(view: RequestView, turns: Sequence[Placed]) -> Lines:
    sent = view.request
    answers = [each.reference for each in view.feedback if each.reference]
    yield facts(
        [
            ("Id", sent.id),
            ("Time", moment(sent.created_at)),
            ("Route", sent.route),
            ("Model", sent.model_version or sent.model),
            ("Ended", f"{sent.ended}, status {sent.status}"),
            ("Error", sent.error),
            ("Cut off", f"its finish reason is {sent.finish_reason}" if view.cut_off else None),
            ("Not replayed", view.unreplayable and f"such requests {view.unreplayable}"),
            ("Tokens", f"{count(sent.input_tokens)} in, {count(sent.output_tokens)} out"),
            ("Conversation", sent.conversation),
            ("Variant", sent.variant),
            ("Why", view.why),
            *(
                ("Outcome", f"{score(each.outcome)} by {scorer(each.scorer)}")
                for each in view.outcomes
            ),
            ("Reaction", view.reaction_read),
            ("Cause", view.reaction and view.reaction.cause),
            ("Wanted", view.reaction and view.reaction.wanted),
            *(("Correct answer", each) for each in answers[:1]),
            *(("Earlier answer", each) for each in answers[1:]),
            *(("Comment", each.comment) for each in view.feedback),
        ]
    )
    prompt = sent.baseline if sent.prompt is None else marked(sent.baseline, sent.prompt)
    if prompt:
        yield from (heading("System prompt"), prompt)
    for each in turns:
        if each.turn.pieces:
            yield heading("Reply" if each.place < 0 else each.turn.role.capitalize())
            yield from map(_piece, each.turn.pieces)


def _piece(piece: Piece) -> str:
    if isinstance(piece, ToolCall):
        return f"{piece.full_name}({readable(piece.arguments)})"
    if isinstance(piece, str):
        return piece
    link = "" if piece.url.startswith("data:") else piece.url
    return f"[{' '.join(filter(None, (piece.kind, piece.name, link)))}]"
