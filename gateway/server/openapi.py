"""The OpenAPI document of the gateway's own endpoints and headers."""

from importlib.metadata import version

import msgspec

from gateway.operations.ratings import Rating
from gateway.proxy.feedback import Receipt
from gateway.wire.document import Json
from gateway.wire.formats import BY_PATH


class Detail(msgspec.Struct):
    message: str
    type: str
    param: str | None
    code: str


class Error(msgspec.Struct):
    error: Detail


def document() -> Json:
    (rating, receipt, error), schemas = msgspec.json.schema_components(
        [Rating, Receipt, Error], ref_template="#/components/schemas/{name}"
    )
    feedback = {
        "summary": "Score a reply or a conversation. Later feedback supersedes earlier",
        "security": [{}, {"bearer": []}],
        "requestBody": {"required": True, **_json(rating)},
        "responses": {
            "200": _json(receipt, "Kept"),
            "202": _json(receipt, "Kept, though the store was down and the id is unchecked"),
            "400": _json(error, "A bad value"),
            "401": _json(error, "No key or token"),
            "403": _json(error, "The request was made with another key"),
            "404": _json(error, "An unknown id"),
            "409": _json(error, "An upstream id that several replies share"),
            "413": _json(error, "A body over 1 MiB"),
            "503": _json(error, "Not kept; send it again"),
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Causeway", "version": version("causeway")},
        "paths": {
            **{f"/v1/{path}": {"post": _logged(wire.title)} for path, wire in BY_PATH.items()},
            "/v1/feedback": {"post": feedback},
            "/healthz": {"get": _plain("The process is alive")},
            "/readyz": {"get": _plain("Requests can be served, with or without the store")},
            "/metrics": {"get": _plain("Prometheus metrics") | {"security": [{}, {"bearer": []}]}},
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _logged(api: str) -> Json:
    sent = {
        "x-causeway-route": "The route's name, in place of discovering it",
        "x-causeway-conversation": "The conversation that this turn belongs to",
        "x-causeway-bypass": "1 logs the request without rewriting it",
    }
    returned = {
        "x-causeway-request-id": "The id to give feedback on",
        "x-causeway-route": "The route that the request joined",
        "x-causeway-variant": "`baseline`, or the id of the variant that was sent",
    }
    headers = {name: _text(meaning) for name, meaning in returned.items()}
    return {
        "summary": f"{api}, logged, with its system prompt rewritten",
        "parameters": [{"name": name, "in": "header", **_text(why)} for name, why in sent.items()],
        "requestBody": {"required": True, **_json({"type": "object"})},
        "responses": {"default": {"description": "The upstream's reply", "headers": headers}},
    }


def _plain(summary: str) -> Json:
    return {"summary": summary, "responses": {"200": {"description": "OK"}}}


def _text(description: str) -> Json:
    return {"description": description, "schema": {"type": "string"}}


def _json(schema: Json, description: str = "") -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
