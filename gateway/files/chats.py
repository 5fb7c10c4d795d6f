"""Read a cell that holds chat messages. Each function raises `ValueError` with the reason."""

import ast
import json
import re

from gateway.files.values import MAX_TEXT_CHARS, text

_ROLES = {
    **dict.fromkeys(("system", "developer"), "prompt"),
    **dict.fromkeys(("user", "human"), "query"),
    **dict.fromkeys(("assistant", "ai", "model"), "reply"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_SERIALIZED = re.compile(r"\s*[\[{]\s*+\{?\s*[\"']")
_ROLE = re.compile(rf"[\"']role[\"']\s*:\s*[\"'](?:{'|'.join(_ROLES)})[\"']", re.IGNORECASE)


def holds_messages(value: object) -> bool:
    """Whether a cell that should be a query is a whole chat, or the text of one."""
    if isinstance(value, str):
        return bool(_SERIALIZED.match(value) and _ROLE.search(value) and "content" in value)
    return isinstance(value, list)


def parts(value: object) -> dict[str, str]:
    """The `prompt`, the last `query`, and the `reply` to that, of messages or of a request."""
    request = _decoded(value) if isinstance(value, str) else value
    if not isinstance(request, dict):
        request = {"messages": request}
    messages = [request] if "role" in request else request.get("messages", request.get("input"))
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise ValueError("the messages are not a list of objects")
    turns = [(str(each.get("role", "tool")).strip().lower(), each) for each in messages]
    if unknown := {role for role, _ in turns}.difference(_ROLES):
        raise ValueError(f"a message's role is {min(unknown)[:40]!r}, not one of {tuple(_ROLES)}")
    found: dict[str, object] = {}
    for role, message in turns:
        if _ROLES[role] == "prompt":
            found.setdefault("prompt", message.get("content"))
        else:
            found |= {"reply": None, _ROLES[role]: message.get("content")}
    found.setdefault("prompt", request.get("system") or request.get("instructions"))
    return {part: _content(found.get(part), part) for part in ("prompt", "query", "reply")}


def _decoded(cell: str) -> object:
    """JSON, or the Python literal that pandas writes for a column of lists."""
    try:
        is_python = len(cell) <= MAX_TEXT_CHARS and re.match(r"[\s\[{]*'", cell)
        return ast.literal_eval(cell.strip()) if is_python else json.loads(cell, strict=False)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError("the messages are not whole JSON") from None


def _content(content: object, field: str) -> str:
    if not isinstance(content, list):
        return text(content, field)
    pieces = (piece.get("text") if isinstance(piece, dict) else piece for piece in content)
    return "\n".join(text(piece, field) for piece in pieces if piece is not None)
