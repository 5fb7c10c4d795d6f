"""The tokens that a route's own requests took."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.store.protocol import Store

BYTES_PER_TOKEN = 4  # where the upstream gave no usage


class Tokens(NamedTuple):
    input: float
    output: float
    cached: float
    cache_write: float


class Usage(NamedTuple):
    model: str
    model_version: str | None
    requests: int
    tokens: Tokens
    """Of an average one."""


def since(store: Store, route: str, moment: float) -> list[Usage]:
    return _by_model(store, "route = ? AND created_at >= ?", [route, moment])


def between(store: Store, route: str, first: int, last: int) -> list[Usage]:
    """From one serial number to another."""
    return _by_model(store, "route = ? AND serial BETWEEN ? AND ?", [route, first, last])


def _by_model(store: Store, where: str, params: Sequence[object]) -> list[Usage]:
    sql = f"""
        SELECT model, model_version, count(*) AS requests,
               avg(coalesce(input_tokens, size / {BYTES_PER_TOKEN}.0, 0)) AS input,
               avg(coalesce(output_tokens, 0)) AS output, avg(coalesce(cached_tokens, 0)) AS cached,
               avg(coalesce(cache_write_tokens, 0)) AS cache_write
        FROM request_log WHERE {where} AND status < 400 GROUP BY model, model_version"""
    return [
        Usage(model, version, requests, Tokens(*map(float, tokens)))
        for model, version, requests, *tokens in (row.values() for row in store.query(sql, params))
    ]
