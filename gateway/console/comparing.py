"""Comparing models or an edited prompt: the form, its price, the report, and the live test."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from gateway.config import Config
from gateway.console import plots
from gateway.console.pages import ById
from gateway.console.rendering import Renderer, form, link, read
from gateway.errors import CausewayError, NotFound, StoreError
from gateway.learner import survey
from gateway.learner.comparison.planning import QUERIES
from gateway.operations import comparisons
from gateway.store.protocol import Store
from gateway.views.comparisons import comparison_view
from gateway.views.stamps import route_state

YOURS = "Your prompt"


class _Wanted(Struct):
    name: str
    model: str | None = None
    """Today's. Unset: the most requested."""
    models: Annotated[str, Meta(max_length=2000)] = ""
    prompt: str = ""
    queries: Annotated[int, Meta(ge=8, le=10_000)] = QUERIES


@dataclass(frozen=True)
class Comparing:
    store: Store
    config: Config
    render: Renderer

    def ask(self, request: Request) -> Response:
        return self._form(read(request.query_params, _Wanted))

    async def request_price(self, request: Request) -> Response:
        wanted = read({**await form(request), **request.query_params}, _Wanted)
        return await run_in_threadpool(self._request_price, wanted)

    def price(self, request: Request) -> Response:
        """Only a few calls are spent until the price has been shown."""
        run, estimate = comparisons.priced(self.store, read(request.query_params, ById).id)
        baseline = survey.current(self.store, self.config, run.route, run.model).template.text
        return self.render("price.html", run=run, estimate=estimate, baseline=baseline)

    def start(self, request: Request) -> Response:
        run = comparisons.start(self.store, read(request.query_params, ById).id)
        return RedirectResponse(link("/comparison", id=run.id), 303)

    def report(self, request: Request) -> Response:
        view = comparison_view(self.store, read(request.query_params, ById).id)
        seen = route_state(self.store, self.config, view.run.route, view.run.model).stamp(
            "add_variant"
        )
        plot = plots.against_cost(view.report)
        return self.render("comparison.html", view=view, plot=plot, seen=seen)

    def _request_price(self, wanted: _Wanted) -> Response:
        """The form opens with today's prompt in it, which is no candidate until it is edited."""
        edited = wanted.prompt.strip() not in ("", self._baseline(wanted).strip())
        models = wanted.models.replace(",", " ").split()
        asked = wanted.name, models, {YOURS: wanted.prompt} if edited else {}, wanted.model
        try:
            run = comparisons.request(
                self.store, self.config, *asked, queries=wanted.queries, start=False
            )
        except (NotFound, StoreError):
            raise
        except CausewayError as error:
            return self._form(wanted, str(error))
        return RedirectResponse(link("/price", id=run.id), 303)

    def _form(self, wanted: _Wanted, refusal: str = "") -> Response:
        prompt, status = wanted.prompt or self._baseline(wanted), 400 if refusal else 200
        return self.render("compare.html", status, wanted=wanted, prompt=prompt, refusal=refusal)

    def _baseline(self, wanted: _Wanted) -> str:
        return survey.current(self.store, self.config, wanted.name, wanted.model).template.text
