"""What a route's buttons do. Each answers with a redirect, so that a reload repeats nothing."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from gateway.config import Config
from gateway.console.guard import user_name
from gateway.console.rendering import Renderer, announce, form, link, read
from gateway.errors import CausewayError, NotFound, StoreError
from gateway.operations import control, drafting
from gateway.operations.control import Order, Stale
from gateway.store.learning import events, experiments
from gateway.store.protocol import Store
from gateway.views.serving import serving
from gateway.views.stamps import Action, route_state


class _Press(Struct):
    action: Action
    name: str
    seen: str = ""
    variant: str = ""
    reason: str = ""
    mode: str | None = None
    text: str = ""
    whole: bool | None = None
    to_baseline: bool = False


class _Question(Struct):
    action: Literal["reject", "pin", "rollback"]
    name: str
    variant: str = ""
    to_baseline: bool = False


@dataclass(frozen=True)
class Actions:
    store: Store
    config: Config
    render: Renderer

    def confirm(self, request: Request) -> Response:
        """Show what a weighty action will do by doing it, in a transaction that is undone."""
        store, config = self.store, self.config
        question = read(request.query_params, _Question)
        route, model = question.name, request.query_params.get("model")
        if model is None:
            model = experiments.current(store, route).model
        with control.undone(store, route):
            seen = route_state(store, config, route, model).stamp(question.action, question.variant)
            experiment = experiments.load(store, route, model)
            before = serving(store, config, experiment)
            self._carry_out(read(request.query_params, _Press), Order(model=model))
            result = experiments.load(store, route, model)
            after = serving(store, config, result)
        return self.render(
            "confirm.html",
            question=question,
            experiment=experiment,
            result=result,
            before=before,
            after=after,
            seen=seen,
            several_models=len(experiments.find(store, route)) > 1,
        )

    async def control(self, request: Request) -> Response:
        press = read({**await form(request), **request.query_params}, _Press)
        model = request.query_params.get("model")  # blank is the model of an import
        order = Order(press.reason, "console", user_name(request), model, press.seen)
        return await run_in_threadpool(self._answer, press, order)

    def _answer(self, press: _Press, order: Order) -> Response:
        try:
            message = self._carry_out(press, order)
        except (NotFound, StoreError):
            raise
        except CausewayError as error:
            return self._refusal(press, order, error)
        return announce(link("/route", name=press.name, model=order.model), message)

    def _refusal(self, press: _Press, order: Order, error: CausewayError) -> Response:
        """Say why nothing was done, and keep what was typed."""
        stale = isinstance(error, Stale)
        return self.render(
            "refused.html",
            409 if stale else 400,
            press=press,
            model=order.model,
            stale=stale,
            message=str(error),
            latest=events.recent(self.store, press.name, 3),
            route_state=route_state(self.store, self.config, press.name, order.model),
            rewrite=self.config.route(press.name).rewrite,
        )

    def _carry_out(self, press: _Press, order: Order) -> str:
        route = (self.store, self.config, press.name)
        match press.action:
            case "approve":
                return control.approve(*route, press.variant, order)
            case "reject":
                return control.reject(*route, press.variant, order)
            case "pin":
                return control.pin(*route, press.variant, order)
            case "unpin":
                return control.unpin(*route, order)
            case "rollback":
                return control.rollback(*route, order, to_baseline=press.to_baseline)
            case "pause":
                return control.pause(*route, order)
            case "resume":
                return control.resume(*route, order)
            case "mode":
                return control.set_mode(*route, press.mode, order)
            case "learn":
                return control.learn(*route, order)
            case "add_variant":
                added = control.add_variant(*route, press.text, order, whole=press.whole)
                return drafting.reading(added)
