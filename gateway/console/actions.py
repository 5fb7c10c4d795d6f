"""What the console's forms do. Each answers with a redirect, so that a reload repeats nothing."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from gateway.config import Config
from gateway.console.rendering import Renderer, form, link, read
from gateway.errors import NotFound
from gateway.operations import control, ratings
from gateway.store.learning import experiments
from gateway.store.protocol import Store

Action = Literal[
    "approve", "reject", "pin", "unpin", "rollback", "pause", "resume", "mode", "add_variant"
]


class _Order(Struct):
    action: Action
    name: str
    variant: str = ""
    reason: str = "from the console"
    mode: str | None = None
    text: str = ""
    to_baseline: bool = False


class _Question(Struct):
    action: Literal["reject", "pin", "rollback"]
    name: str
    variant: str = ""


class _Rating(Struct):
    id: str
    score: float | None = None
    reference: str = ""
    comment: str = ""


@dataclass(frozen=True)
class Actions:
    store: Store
    config: Config
    render: Renderer

    def confirm(self, request: Request) -> Response:
        """Say what a weighty action will do, and ask for its reason."""
        question = read(request.query_params, _Question)
        if question.action == "rollback":
            experiment = experiments.current(self.store, question.name)
            return self.render("confirm.html", question=question, experiment=experiment)
        for experiment in experiments.find(self.store, question.name):
            if question.variant in experiment.tree.variants:
                return self.render("confirm.html", question=question, experiment=experiment)
        raise NotFound(f"route {question.name!r} has no variant {question.variant!r}")

    async def control(self, request: Request) -> Response:
        order = read({**await form(request), **request.query_params}, _Order)
        await run_in_threadpool(self._carry_out, order)
        return RedirectResponse(link("/route", name=order.name, done=order.action), 303)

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
        return RedirectResponse(link("/request", id=rating.id, done=1), 303)

    def _carry_out(self, order: _Order) -> None:
        route = (self.store, self.config, order.name)
        match order.action:
            case "approve":
                control.approve(*route, order.variant, order.reason)
            case "reject":
                control.reject(*route, order.variant, order.reason)
            case "pin":
                control.pin(*route, order.variant, order.reason)
            case "unpin":
                control.unpin(*route, order.reason)
            case "rollback":
                control.rollback(*route, order.reason, to_baseline=order.to_baseline)
            case "pause":
                control.pause(*route, order.reason)
            case "resume":
                control.resume(*route, order.reason)
            case "mode":
                control.set_mode(*route, order.mode, order.reason)
            case "add_variant":
                control.add_variant(*route, order.text, order.reason)
