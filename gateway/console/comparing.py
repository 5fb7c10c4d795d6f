"""Comparing models: the form, its price, and the report."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from gateway.config import Config
from gateway.console import plots
from gateway.console.pages import ById
from gateway.console.rendering import Renderer, link, read
from gateway.operations import rehearsal
from gateway.store.learning import experiments, runs
from gateway.store.protocol import Store
from gateway.views.comparisons import comparison_view


class _Wanted(Struct):
    name: str
    model: str | None = None
    """Today's. Unset: the most requested."""
    models: Annotated[str, Meta(max_length=2000)] = ""

    @property
    def names(self) -> list[str]:
        return self.models.replace(",", " ").split()


@dataclass(frozen=True)
class Comparing:
    store: Store
    config: Config
    render: Renderer

    def price(self, request: Request) -> Response:
        """Nothing is spent until its price has been shown."""
        wanted = read(request.query_params, _Wanted)
        asked = self.store, self.config, wanted.name, wanted.names, wanted.model
        estimate = rehearsal.price_comparison(*asked) if wanted.names else None
        return self.render("compare.html", wanted=wanted, estimate=estimate)

    async def start(self, request: Request) -> Response:
        run_id = await run_in_threadpool(self._start, read(request.query_params, _Wanted))
        return RedirectResponse(link("/comparison", id=run_id), 303)

    def report(self, request: Request) -> Response:
        view = comparison_view(self.store, read(request.query_params, ById).id)
        return self.render("comparison.html", view=view, plot=plots.against_cost(view.report))

    def _start(self, wanted: _Wanted) -> str:
        """A second press leads to the run that the first one started."""
        with self.store.transaction(f"route:{wanted.name}"):
            today = wanted.model or experiments.current(self.store, wanted.name).model
            models = set(wanted.names) - {today}
            for run in runs.recent(self.store, wanted.name, "compare"):
                if not run.finished_at and run.model == today and models <= {*run.params["models"]}:
                    return run.id
            return rehearsal.compare(self.store, self.config, wanted.name, wanted.names, today).id
