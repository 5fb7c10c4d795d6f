"""What a prompt is worth. Names load on first use, so serving never imports what fitting needs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reward.effects import Effects
    from reward.embeddings import Embedder, SentenceEmbedder
    from reward.model import Fit, fit
    from reward.report import Report
    from reward.triplets import CannotLearn, Triplet

__all__ = [
    "CannotLearn",
    "Effects",
    "Embedder",
    "Fit",
    "Report",
    "SentenceEmbedder",
    "Triplet",
    "fit",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in ("triplets", "embeddings", "effects", "report", "model"):
            if hasattr(module := import_module(f"reward.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'reward' has no attribute {name!r}")
