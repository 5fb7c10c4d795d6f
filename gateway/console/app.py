"""The console's addresses, and the page that a failure gets."""

from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from gateway.config import Config
from gateway.console.actions import Actions
from gateway.console.comparing import Comparing
from gateway.console.guard import BrowserGuard
from gateway.console.pages import Pages
from gateway.console.problems import Problems
from gateway.console.rating import Rating
from gateway.console.rendering import Renderer
from gateway.errors import CausewayError, NotFound, StoreError
from gateway.store.journal.appending import Journal
from gateway.store.protocol import Store


def create_console(store: Store, config: Config, journal: Journal) -> ASGIApp:
    """Whoever mounts this checks the admin token first."""
    render = Renderer()
    pages, actions = Pages(store, config, journal, render), Actions(store, config, render)
    rating, comparing = Rating(store, config, render), Comparing(store, config, render)
    problems = Problems(store, render)

    def explain(request: Request, error: Exception) -> Response:
        status = _status(error)
        message = error.detail if isinstance(error, HTTPException) else str(error)
        return render("error.html", status, status=status, message=message)

    routes = [
        Route("/", pages.overview),
        Route("/route", pages.route),
        Route("/history", pages.history),
        Route("/requests", pages.requests),
        Route("/request", pages.request),
        Route("/piece", pages.piece),
        Route("/problems", problems.listing),
        Route("/problem", problems.problem),
        Route("/dismiss", problems.dismiss, methods=["POST"]),
        Route("/upgrades", pages.upgrades),
        Route("/upgrade", pages.upgrade),
        Route("/compare", comparing.ask),
        Route("/compare", comparing.request_price, methods=["POST"]),
        Route("/price", comparing.price),
        Route("/price", comparing.start, methods=["POST"]),
        Route("/comparison", comparing.report),
        Route("/confirm", actions.confirm),
        Route("/control", actions.control, methods=["POST"]),
        Route("/queue", rating.queue),
        Route("/rate", rating.rate, methods=["POST"]),
        Route("/unrate", rating.take_back, methods=["POST"]),
        Mount("/static", StaticFiles(packages=[("gateway.console", "static")])),
    ]
    handlers = {CausewayError: explain, HTTPException: explain}
    return BrowserGuard(Starlette(routes=routes, exception_handlers=handlers))


def _status(error: Exception) -> HTTPStatus:
    match error:
        case HTTPException():
            return HTTPStatus(error.status_code)
        case NotFound():
            return HTTPStatus.NOT_FOUND
        case StoreError():
            return HTTPStatus.SERVICE_UNAVAILABLE
    return HTTPStatus.BAD_REQUEST
