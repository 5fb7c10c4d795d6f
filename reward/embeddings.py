"""Texts as vectors, and prompts as the change that they make to the baseline."""

import hashlib
import re
import sys
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from reward.arrays import Floats
from reward.importing import ALONE

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_CHUNK_TOKENS = 512
LONG_CHUNK = 400
"""Characters. Such chunks are embedded a few at a time, which is as quick and saves 200 MiB."""
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s")
_LOCK = threading.Lock()
"""A process loads each model once, and neither loading nor a tokenizer can be shared by threads."""


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """What `SentenceEmbedder` would load to get the same vectors."""

    def embed(self, texts: Sequence[str]) -> Floats:
        """One row for each text."""


class SentenceEmbedder:
    """Any sentence-transformers model, by name or folder, loaded on first use.

    A text longer than the model reads is cut into chunks, whose vectors are averaged. The cache
    is in memory and keyed by digest, so nothing of a deleted query outlives the process.
    """

    def __init__(self, name: str = DEFAULT_MODEL, *, cache_size: int = 50_000) -> None:
        self.name = name
        # Nomic's models are trained with a task prefix and embed poorly without one.
        self._prefix = "classification: " if "nomic-embed" in name.lower() else ""
        self._cache: OrderedDict[bytes, Floats] = OrderedDict()
        self._cache_size = cache_size

    def embed(self, texts: Sequence[str]) -> Floats:
        encoded = [text.encode(errors="replace") for text in texts]
        keys = [hashlib.blake2b(text, digest_size=16).digest() for text in encoded]
        with _LOCK:
            new = {
                k: t.decode() for k, t in zip(keys, encoded, strict=True) if k not in self._cache
            }
            if new:
                self._cache.update(zip(new, self._encode(list(new.values())), strict=True))
            vectors = np.array([self._cache[key] for key in keys])
            for key in keys:
                self._cache.move_to_end(key)
            while len(self._cache) > self._cache_size:
                self._cache.popitem(last=False)
        return vectors

    @property
    def _model(self) -> "SentenceTransformer":
        return _load(self.name)

    def _encode(self, texts: list[str]) -> list[Floats]:
        chunked = [self._chunks(text) for text in texts]
        inputs = [self._prefix + chunk for chunks in chunked for chunk in chunks]
        batch = 32 if max(map(len, inputs)) < LONG_CHUNK else 4
        encoded = self._model.encode(inputs, batch_size=batch, show_progress_bar=False)
        vectors = np.asarray(encoded, np.float32)
        ends = np.cumsum([len(chunks) for chunks in chunked])
        pooled = [
            np.average(rows, axis=0, weights=[len(chunk) + 1 for chunk in chunks])
            for rows, chunks in zip(np.split(vectors, ends[:-1]), chunked, strict=True)
        ]
        return [(v / (np.linalg.norm(v) or 1)).astype(np.float32) for v in pooled]

    def _chunks(self, text: str) -> list[str]:
        """Halve the text at a space until each part fits, with room for the prefix."""
        room = min(self._model.max_seq_length or MAX_CHUNK_TOKENS, MAX_CHUNK_TOKENS) - 8
        if len(text) <= max(room // 4, 1) or self._count_tokens(text) <= room:
            return [text]
        middle = len(text) // 2
        cut = max(text.rfind(" ", middle // 2, middle), 0) or middle
        return self._chunks(text[:cut]) + self._chunks(text[cut:])

    def _count_tokens(self, text: str) -> int:
        tokenizer = self._model.tokenizer
        # Static models hold a bare `tokenizers.Tokenizer`, and read texts of any length.
        return len(tokenizer(text, verbose=False)["input_ids"]) if callable(tokenizer) else 0


@cache
def _load(name: str) -> "SentenceTransformer":
    with ALONE:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

    if not sys.stderr.isatty():  # a progress bar would break a line of JSON logs
        logging.disable_progress_bar()
    try:
        model: SentenceTransformer = SentenceTransformer(name, local_files_only=True)
    except (OSError, ValueError):
        try:
            model = SentenceTransformer(name)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"cannot load the embedder {name!r}: {cause}") from error
    return model


def embed_changes(prompts: Sequence[str], baseline: str, embedder: Embedder) -> Floats:
    """For each prompt, embed(the sentences it adds) - embed(the sentences it drops).

    For a full rewrite this is the paper's z - z0. For one line added to a long baseline it is
    that line's vector, which in the embedding of the whole would be drowned or cut off.
    """
    added = [_missing_from(baseline, prompt) for prompt in prompts]
    dropped = [_missing_from(prompt, baseline) for prompt in prompts]
    texts = added + dropped
    vectors = embedder.embed(texts) * np.array([[bool(text)] for text in texts])
    return np.asarray(vectors[: len(prompts)] - vectors[len(prompts) :], np.float64)


def _missing_from(known: str, text: str) -> str:
    if known and text.startswith(known):
        return text.removeprefix(known).strip()
    seen = {"", *map(str.strip, _SENTENCE_END.split(known))}
    return " ".join(s for s in map(str.strip, _SENTENCE_END.split(text)) if s not in seen)
