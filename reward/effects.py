"""The fitted reward model as a release holds it: arrays, and two products a query."""

import io
import json
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from reward.arrays import Floats
from reward.embeddings import SentenceEmbedder
from reward.features import Features, SentenceFeatures, WordFeatures

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Effects:
    """Each prompt's effect against the baseline, as a function of the query's features x.

        effect   = [1, x] @ weights
        credible = effect - bias - sqrt([1, x**2] @ spread)

    `prompts` holds the baseline, then the other tried ones, then the rest; `tried` marks which.
    """

    prompts: tuple[str, ...]
    tried: tuple[bool, ...]
    features: Features
    weights: Floats
    spread: Floats
    bias: Floats

    def __post_init__(self) -> None:
        shape = (len(self.features.center) + 1, len(self.prompts))
        if not self.weights.shape == self.spread.shape == shape or self.bias.shape != shape[1:]:
            raise ValueError("the arrays of the effects do not fit their prompts and features")
        if not all(np.isfinite(a).all() for a in (self.weights, self.spread, self.bias)):
            raise ValueError("the effects are not finite")

    @property
    def full(self) -> bool:
        """Whether `score` runs the embedder, which it loads on first use."""
        return isinstance(self.features, SentenceFeatures)

    def score(self, query: str) -> tuple[Floats, Floats]:
        """The expected effect of each prompt, and the pessimistic one whose argmax is served."""
        x = self.features(query)
        effect = self.weights[0] + x @ self.weights[1:]
        return effect, effect - self.bias - np.sqrt(self.spread[0] + (x * x) @ self.spread[1:])

    def choose(self, query: str) -> tuple[str, float]:
        """The prompt to serve and its effect: the baseline, unless another is credibly better."""
        effect, credible = self.score(query)
        best = int(credible.argmax())
        return self.prompts[best], float(effect[best])

    def to_bytes(self) -> bytes:
        """A line of JSON and then arrays in NumPy's own format, compressed and checksummed."""
        features = self.features
        header = {"format": FORMAT, "prompts": self.prompts, "tried": self.tried}
        arrays = [self.weights, self.spread, self.bias, features.table, features.center]
        if isinstance(features, SentenceFeatures):
            header["embedder"] = features.embedder.name
        stream = io.BytesIO()
        stream.write(json.dumps(header).encode() + b"\n")
        for array in arrays:
            np.save(stream, array, allow_pickle=False)
        if isinstance(features, WordFeatures):
            np.save(stream, features.buckets, allow_pickle=False)
        return zlib.compress(stream.getvalue(), level=1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            return cls._read(io.BytesIO(zlib.decompress(data)))
        except (zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"cannot read the reward model: {error}") from error

    @classmethod
    def _read(cls, stream: io.BytesIO) -> Self:
        header = json.loads(stream.readline())
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']}, and this version reads {FORMAT}")
        weights, spread, bias, table, center = (np.load(stream) for _ in range(5))
        features: Features = (
            SentenceFeatures(SentenceEmbedder(header["embedder"], cache_size=1000), table, center)
            if "embedder" in header
            else WordFeatures(np.load(stream), table, center)
        )
        return cls(
            tuple(header["prompts"]), tuple(header["tried"]), features, weights, spread, bias
        )
