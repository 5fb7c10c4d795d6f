"""Templates into responses, and query strings and forms into records."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlencode

import jinja2
import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse

from gateway.errors import CausewayError
from gateway.views import diffs, figures
from gateway.wire.formats import FORMATS
from gateway.wire.turns import Attachment
from reward.checks import CUT_SHORT

T = TypeVar("T")

LARGEST_FORM = 512 * 1024
MOST_FIELDS = 20
LONGEST_SHOWN = 50_000
NOTICE = "causeway_notice"
LONGEST_NOTICE = 200
"""Characters. Quoted, any of them still fit the 4 KiB that a cookie and nginx allow."""

_IMAGE = re.compile(r"data:(image/(?:png|jpe?g|gif|webp));base64,([A-Za-z0-9+/]++={0,2})")


class Renderer:
    def __init__(self) -> None:
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            auto_reload=False,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {name: getattr(figures, name) for name in figures.__all__}
        self._templates.filters |= {"clipped": _clipped, "around": _around, "image": inline_image}
        self._templates.tests["cut_off"] = CUT_SHORT.__contains__
        self._templates.globals |= {"link": link, "changes": diffs.changes, "formats": FORMATS}
        self._templates.globals["longest"] = LONGEST_SHOWN

    def __call__(self, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        page = self._templates.get_template(template).render(values)
        return HTMLResponse(page.encode(errors="replace"), status)

    def with_notice(self, request: Request, template: str, /, **values: Any) -> HTMLResponse:
        """A page that shows, once, what `announce` left for it."""
        notice = unquote(request.cookies.get(NOTICE, ""))
        response = self(template, notice=notice, **values)
        if notice:
            response.delete_cookie(NOTICE, request.url.path)
        return response


def announce(url: str, notice: str) -> RedirectResponse:
    """Go to a page and say what was done. In the address, the notice would return on reload."""
    response = RedirectResponse(url, 303)
    value, path = quote(figures.excerpt(notice, LONGEST_NOTICE), safe=""), url.partition("?")[0]
    response.set_cookie(NOTICE, value, max_age=60, path=path, httponly=True, samesite="strict")
    return response


def link(path: str, **params: object) -> str:
    """Names travel in the query, where no character in them can alter the path."""
    query = urlencode({k: v for k, v in params.items() if v is not None}, quote_via=quote)
    return f"{path}?{query}" if query else path


def read(fields: Mapping[str, str], kind: type[T]) -> T:
    """A record from a query string or a form, in which a blank field is one not given."""
    given = {name: value for name, value in fields.items() if value}
    if any("\0" in value for value in given.values()):
        raise CausewayError("a field holds a NUL character")
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise CausewayError(f"a field is wrong: {error}") from None


async def form(request: Request) -> dict[str, str]:
    """A posted form's fields, with the line breaks that browsers rewrite put back."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_FORM:
            raise HTTPException(413, f"a form has at most {LARGEST_FORM // 1024} KiB")
    try:
        fields = parse_qsl(body.decode(), max_num_fields=MOST_FIELDS, errors="strict")
    except ValueError as error:
        raise CausewayError(f"the form can't be read: {error}") from None
    return {name: value.replace("\r\n", "\n") for name, value in fields}


def inline_image(attachment: Attachment) -> re.Match[str] | None:
    """Its media type and its base64, for the kinds of image that can't hold a script."""
    found = _IMAGE.fullmatch(attachment.url)
    return found if found and (found.end(2) - found.start(2)) % 4 == 0 else None


def _around(text: str, sought: str) -> tuple[str, str, str]:
    """What comes before a search's hit, the hit, and what comes after."""
    hit = re.search(re.escape(sought.strip()), text, re.IGNORECASE)
    return (text[: hit.start()], hit[0], text[hit.end() :]) if hit else (text, "", "")


def _clipped(text: str, length: int = LONGEST_SHOWN) -> str:
    if len(text) <= length:
        return text
    return f"{text[:length]}\n… and {len(text) - length:,} more characters"
