"""Rating a reply, from its own page or from the queue."""

from dataclasses import dataclass

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from gateway.config import Config
from gateway.console.pages import ROUTES_OFFERED
from gateway.console.rendering import Renderer, announce, form, link, read
from gateway.operations import ratings
from gateway.store.log import traffic
from gateway.store.protocol import Store
from gateway.views.queue import queue


class _Rating(Struct):
    id: str
    score: float | None = None
    reference: str = ""
    comment: str = ""
    queue: str | None = None
    """The route whose queue it came from, and goes back to."""


class _QueueQuery(Struct):
    name: str | None = None


class _Removal(Struct):
    id: str
    feedback: str


@dataclass(frozen=True)
class Rating:
    store: Store
    config: Config
    render: Renderer

    def queue(self, request: Request) -> Response:
        """Without a name, the busiest route's."""
        routes = [route.name for route in traffic.routes(self.store)[:ROUTES_OFFERED]]
        name = read(request.query_params, _QueueQuery).name or next(iter(routes), None)
        view = queue(self.store, self.config, name) if name else None
        return self.render.with_notice(request, "queue.html", view=view, routes=routes)

    async def rate(self, request: Request) -> Response:
        rating = read({**await form(request), **request.query_params}, _Rating)
        return await run_in_threadpool(self._rate, rating)

    def take_back(self, request: Request) -> Response:
        removal = read(request.query_params, _Removal)
        ratings.take_back(self.store, self.config, removal.id, removal.feedback)
        return announce(link("/request", id=removal.id), "The feedback is removed.")

    def _rate(self, rating: _Rating) -> Response:
        said = {"reference": rating.reference, "comment": rating.comment}
        given = ratings.rate(self.store, self.config, rating.id, score=rating.score, **said)
        back = link("/queue", name=rating.queue) if rating.queue else link("/request", id=rating.id)
        return announce(back, f"Your feedback is recorded. {ratings.caveat(self.store, given)}")
