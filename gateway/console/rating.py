"""Rating a reply, from its own page or from the queue."""

from dataclasses import dataclass

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from gateway.config import Config
from gateway.console.rendering import Renderer, announce, form, link, read
from gateway.operations import ratings
from gateway.store.protocol import Store


class _Rating(Struct):
    id: str
    score: float | None = None
    reference: str = ""
    comment: str = ""


@dataclass(frozen=True)
class Rating:
    store: Store
    config: Config
    render: Renderer

    async def rate(self, request: Request) -> Response:
        rating = read({**await form(request), **request.query_params}, _Rating)
        await run_in_threadpool(
            ratings.rate,
            self.store,
            self.config,
            rating.id,
            score=rating.score,
            reference=rating.reference,
            comment=rating.comment,
        )
        return announce(link("/request", id=rating.id), "Your feedback is recorded.")
