"""promptfoo's assertions, such as `icontains:refund`, as far as they need no model and no code."""

import json
from collections.abc import Callable

import regex

from reward.checks import finds, valid_json
from reward.replies import json_values, whole_json

_ASSERTION = regex.compile(r"(not-)?([a-z0-9-]+)(?:\([\d.]+\))?(?::(.*))?", regex.DOTALL)
_ITEM = regex.compile(r'\s*+(?:"((?:[^"]|"")*+)"\s*+(?=,|\Z)|((?:\\,|[^,])++))')
_OTHERS = regex.compile(
    r"(?:is|contains|context|model-graded|perplexity|trace|trajectory|tool-call)-.*|answer-relevance"
    r"|bleu|classifier|cost|eval|f-score|factuality|file|finish-reason|fn|g-eval|gleu|grade"
    r"|guardrails|javascript|latency|levenshtein|llm-rubric|max-score|meteor|moderation|perplexity"
    r"|python|rouge-n|ruby|search-rubric|select-best|similar|webhook|word-count"
)


def _listed(value: str) -> list[str]:
    """An item may be in quotes, or have a backslash before its comma."""
    items = (
        quoted.replace('""', '"') or bare.replace("\\,", ",").strip()
        for quoted, bare in _ITEM.findall(value)
    )
    return [*filter(None, items)]


def as_value(items: list[object]) -> str:
    """The value of an assertion that lists these."""
    return ",".join('"{}"'.format(str(each).replace('"', '""')) for each in items)


def _equals(reply: str, value: str) -> bool:
    wanted = whole_json(value)
    return reply.strip() == value if wanted is None else whole_json(reply) == wanted


_TESTS: dict[str, Callable[[str, str], bool]] = {
    "equals": _equals,
    "contains": lambda reply, value: value in reply,
    "contains-any": lambda reply, value: any(each in reply for each in _listed(value)),
    "contains-all": lambda reply, value: all(each in reply for each in _listed(value)),
    "starts-with": lambda reply, value: reply.lstrip().startswith(value),
    "regex": lambda reply, value: finds(value, reply),
    "is-json": lambda reply, _: not valid_json(reply),
    "contains-json": lambda reply, _: next(json_values(reply), None) is not None,
}
_CASELESS = ("icontains", "icontains-any", "icontains-all")
_BARE = ("is-json", "contains-json")


def parse(text: str) -> Callable[[str], bool] | None:
    """Its test of a reply, or None for a plain answer. Raises `ValueError` if it isn't honoured."""
    if not (found := _ASSERTION.fullmatch(text.strip())):
        return None
    negated, kind, value = bool(found[1]), found[2], (found[3] or "").strip()
    if found[3] is None and "-" not in kind:  # a label such as "cost"
        return None
    if kind in _CASELESS:
        return lambda reply: _TESTS[kind[1:]](reply.casefold(), value.casefold()) != negated
    if kind in _BARE and value:
        raise ValueError(f"the assertion {kind} can't take a schema here")
    if kind == "regex":
        try:
            regex.compile(value)
        except regex.error as error:
            raise ValueError(f"its regex can't be read: {error}") from None
    if kind in _TESTS:
        return lambda reply: _TESTS[kind](reply, value) != negated
    if _OTHERS.fullmatch(kind):
        raise ValueError(f"the assertion {kind} isn't supported")
    return None


def as_reference(assertions: list[str]) -> str:
    return json.dumps(assertions, ensure_ascii=False)


def listed(reference: str) -> list[str]:
    """The inverse of `as_reference`. Any other text is one assertion."""
    found = whole_json(reference)
    return [*map(str, found)] if isinstance(found, list) and found else [reference]
