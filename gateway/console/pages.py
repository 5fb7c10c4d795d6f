"""The pages. Each is a plain function, which Starlette runs in a thread, off the proxy's loop."""

import base64
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from gateway.config import Config
from gateway.console import plots
from gateway.console.rendering import Renderer, inline_image, link, read
from gateway.errors import NotFound
from gateway.store.journal.appending import Journal
from gateway.store.learning import experiments
from gateway.store.log import filtering, requests, traffic
from gateway.store.log.filtering import Filter
from gateway.store.protocol import Store
from gateway.views import transcript
from gateway.views.comparisons import recent_comparisons
from gateway.views.figures import readable
from gateway.views.overview import overview
from gateway.views.request import find, indented, request_view
from gateway.views.route.page import SPANS, Span, history, route_view
from gateway.views.stamps import route_state
from gateway.views.upgrades import as_of_now, changes_without_a_run, recent_upgrades, upgrade_view
from gateway.wire.turns import Attachment

REQUESTS_A_PAGE = 50
HISTORY_A_PAGE = 100
SEARCH_SECONDS = 0.5
ROUTES_OFFERED = 200


Page = Annotated[int, Meta(ge=1, le=1_000_000)]


class _OverviewQuery(Struct):
    page: Page = 1
    text: Annotated[str, Meta(max_length=200)] = ""


class _RouteQuery(Struct):
    name: str
    span: Span = "7d"
    scorer: str | None = None


class _HistoryQuery(Struct):
    name: str
    page: Page = 1


class _PieceQuery(Struct):
    id: str
    place: int = -1
    index: int = 0
    whole: Literal["prompt", "body"] | None = None


class ById(Struct):
    id: str


@dataclass(frozen=True)
class Pages:
    store: Store
    config: Config
    journal: Journal
    render: Renderer

    def overview(self, request: Request) -> Response:
        query = read(request.query_params, _OverviewQuery)
        view = overview(self.store, self.config, query.page, query.text)
        if not view.route_count:
            return self.render("welcome.html", url=f"{request.base_url}v1", config=self.config)
        return self.render("overview.html", view=view, query=query, refused=self.journal.refused)

    def route(self, request: Request) -> Response:
        query = read(request.query_params, _RouteQuery)
        model = request.query_params.get("model")  # blank is the model of an import
        if model is None and experiments.find(self.store, query.name):
            model = experiments.current(self.store, query.name).model
        # Read first: if the route changes while the page is drawn, its buttons are refused.
        seen = route_state(self.store, self.config, query.name, model)
        view = route_view(
            self.store, self.config, query.name, model=model, span=query.span, scorer=query.scorer
        )
        return self.render.with_notice(
            request,
            "route.html",
            view=view,
            name=query.name,
            route_state=seen,
            here={"name": query.name, "model": model, "span": query.span, "scorer": query.scorer},
            spans=SPANS,
            chart=plots.outcomes(view.timeline),
            rewrite=self.config.route(query.name).rewrite,
        )

    def history(self, request: Request) -> Response:
        query = read(request.query_params, _HistoryQuery)
        view = history(self.store, query.name, query.page, HISTORY_A_PAGE)
        return self.render("history.html", view=view, name=query.name, page=query.page)

    def requests(self, request: Request) -> Response:
        search = read(request.query_params, Filter)
        if (
            _may_be_an_id(search)
            and len(found := requests.find(self.store, search.text.strip())) == 1
        ):
            return RedirectResponse(link("/request", id=found[0].id), 303)
        page = filtering.matching(self.store, search, REQUESTS_A_PAGE, SEARCH_SECONDS)
        busiest = [route.name for route in traffic.routes(self.store)[:ROUTES_OFFERED]]
        return self.render(
            "requests.html",
            search=search,
            filtered=search != Filter(),
            page=page,
            older=page.older and link("/requests", **msgspec.to_builtins(page.older)),
            routes={name: name for name in sorted({*busiest, search.route} - {""})},
        )

    def request(self, request: Request) -> Response:
        query = read(request.query_params, ById)
        view = request_view(self.store, query.id)
        turns = transcript.transcript(self.store, find(self.store, view.request.id))
        return self.render.with_notice(request, "request.html", view=view, transcript=turns)

    def piece(self, request: Request) -> Response:
        """What a page can't hold: an image, or the whole of a long text."""
        query = read(request.query_params, _PieceQuery)
        logged = find(self.store, query.id)
        if query.whole:
            texts = {"prompt": logged.prompt or logged.baseline, "body": indented(logged.body)}
            return PlainTextResponse(texts[query.whole])
        match piece := transcript.piece(logged, query.place, query.index):
            case Attachment() if image := inline_image(piece):
                return Response(base64.b64decode(image[2]), media_type=image[1])
            case Attachment():
                raise NotFound("only an image that came within the request can be shown")
        text = piece if isinstance(piece, str) else piece.arguments
        return PlainTextResponse(readable(text).encode(errors="replace"))

    def upgrades(self, request: Request) -> Response:
        upgrades = [as_of_now(self.store, self.config, v) for v in recent_upgrades(self.store)]
        entries = [(each.run.created_at, each, None) for each in upgrades]
        changes = [(c.created_at, None, c) for c in changes_without_a_run(self.store, upgrades)]
        newest_first = sorted([*entries, *changes], key=lambda entry: -entry[0])
        return self.render(
            "upgrades.html", entries=newest_first, comparisons=recent_comparisons(self.store)
        )

    def upgrade(self, request: Request) -> Response:
        view = upgrade_view(self.store, read(request.query_params, ById).id)
        view = as_of_now(self.store, self.config, view)
        return self.render("upgrade.html", view=view, chart=plots.search(view.report))


def _may_be_an_id(search: Filter) -> bool:
    return search.before is None and len(search.text) >= 12 and " " not in search.text.strip()
