"""Rating a reply, from its own page or from the queue."""

from dataclasses import dataclass

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from gateway.config import Config
from gateway.console.pages import ROUTES_OFFERED
from gateway.console.rendering import Renderer, announce, form, link, read
from gateway.operations import ratings
from gateway.store.log import traffic
from gateway.store.protocol import Store
from gateway.views.queue import draw, queue


class _Rating(Struct):
    id: str
    score: float | None = None
    reference: str = ""
    comment: str = ""
    queue: str | None = None
    """The route whose queue it came from, and goes back to."""


class _QueueQuery(Struct):
    name: str | None = None
    id: str | None = None
    last: str | None = None
    """The request that was rated just before."""


class _Removal(Struct):
    id: str
    feedback: str
    queue: str | None = None


@dataclass(frozen=True)
class Rating:
    store: Store
    config: Config
    render: Renderer

    def queue(self, request: Request) -> Response:
        """Without a name, the busiest route's. Each reply has an address, so Back returns to it."""
        query = read(request.query_params, _QueueQuery)
        routes = [route.name for route in traffic.routes(self.store)[:ROUTES_OFFERED]]
        name = query.name or next(iter(routes), None)
        if name and not query.id and (drawn := draw(self.store, name)):
            return RedirectResponse(link("/queue", name=name, id=drawn, last=query.last), 303)
        view = queue(self.store, self.config, name, query.id, query.last) if name else None
        return self.render.with_notice(request, "queue.html", view=view, routes=routes)

    async def rate(self, request: Request) -> Response:
        rating = read({**await form(request), **request.query_params}, _Rating)
        return await run_in_threadpool(self._rate, rating)

    def take_back(self, request: Request) -> Response:
        removal = read(request.query_params, _Removal)
        ratings.take_back(self.store, self.config, removal.id, removal.feedback)
        back = link("/queue" if removal.queue else "/request", name=removal.queue, id=removal.id)
        return announce(back, "The feedback is removed.")

    def _rate(self, rating: _Rating) -> Response:
        said = {"reference": rating.reference, "comment": rating.comment}
        given = ratings.rate(self.store, self.config, rating.id, score=rating.score, **said)
        back = link("/request", id=rating.id)
        if rating.queue:
            back = link("/queue", name=rating.queue, last=rating.id)
        return announce(back, f"Your feedback is recorded. {ratings.caveat(self.store, given)}")
