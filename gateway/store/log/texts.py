"""Baselines and prompts, each stored once however many rows refer to it."""

import hashlib
from collections.abc import Iterable

from gateway.store.protocol import Store


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def save(store: Store, texts: Iterable[str]) -> dict[str, str]:
    """Store whichever texts are new, and return the hash of each."""
    hashes = {text: digest(text) for text in set(texts)}
    store.insert("texts", [{"hash": key, "text": text} for text, key in sorted(hashes.items())])
    return hashes


def load(store: Store, hashes: Iterable[str]) -> dict[str, str]:
    """The text for each hash that is still stored."""
    wanted = list(hashes)
    rows = wanted and store.query("SELECT hash, text FROM texts WHERE hash = ANY(?)", [wanted])
    return {row["hash"]: row["text"] for row in rows or ()}
