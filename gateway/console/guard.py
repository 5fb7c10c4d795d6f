"""What keeps other sites from acting through, or inside, the operator's browser."""

import base64
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = (
    ("content-security-policy", _POLICY),
    ("x-content-type-options", "nosniff"),
    # Not no-referrer, under which browsers send "Origin: null" with our own forms.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
)


def is_same_origin(headers: Headers) -> bool:
    """Whether the browser says that one of our own pages made this request.

    A page can forge neither header. Browsers send `Sec-Fetch-Site` only to HTTPS and loopback,
    and `Origin` with every post. Needing no token, the check holds across replicas and restarts.
    """
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] == "same-origin"
    host = headers.get("host")
    return host is not None and headers.get("origin") in (f"http://{host}", f"https://{host}")


def user_name(request: Request) -> str:
    """The name that was given beside the admin token. Any name is let in."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[0].decode(errors="replace")
    return ""


class BrowserGuard:
    """Refuses cross-site posts, and forbids framing and any script but our own file."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS:
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        writes = scope["type"] == "http" and scope["method"] not in ("GET", "HEAD")
        if writes and not is_same_origin(Headers(scope=scope)):
            app = PlainTextResponse("Refused: this post did not come from a console page.", 403)
        await app(scope, receive, send_guarded)
