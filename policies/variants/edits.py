"""What an edit of the baseline did: how much it changed, and whose text it pasted in."""

from difflib import SequenceMatcher

import regex

from policies.variants import rules
from policies.variants.tree import Variant

SMALL_WORDS = 60
SMALL_SHARE = 0.3
"""A small edit adds and removes at most so many words, or that share of the prompt's."""
KEPT_SHARE = 0.5

_WORD = regex.compile(r"[\p{Han}\p{Thai}\p{Hiragana}\p{Katakana}]{1,2}|\w+")
_LONG = 3000
_DESCRIBED = 3  # passages
_QUOTED = 60  # characters of each


def is_small(old: str, new: str, pasted: str = "") -> bool:
    """`pasted` is text of ours that the edit took in, which counts as no change."""
    before, after = _words(old), _words(new)
    kept = _shared(before, after)
    changed = len(before) - kept + max(0, len(after) - kept - len(_words(pasted)))
    allowed = max(SMALL_WORDS, SMALL_SHARE * len(before))
    return changed <= allowed and kept >= KEPT_SHARE * len(before)


def rewords(old: str, new: str) -> bool:
    """Whether anything but spacing differs."""
    return old.split() != new.split()


def described(old: str, new: str) -> str:
    """The first few passages that an edit changed, in a sentence."""
    before, after, said = old.split(), new.split(), []
    opcodes = SequenceMatcher(None, before, after, autojunk=len(before) > _LONG).get_opcodes()
    for tag, start, end, new_start, new_end in opcodes:
        was, now = _quoted(before[start:end]), _quoted(after[new_start:new_end])
        wording = {"replace": f"{was} became {now}", "delete": f"{was} was removed"}
        if tag != "equal":
            said.append(wording.get(tag, f"{now} was added"))
    more = f", and {len(said) - _DESCRIBED} more changes" if len(said) > _DESCRIBED else ""
    return f"{'; '.join(said[:_DESCRIBED])}{more}." if said else "Only its spacing differs."


def pasted(variant: Variant, baseline: str) -> list[str]:
    """The rules of an appended variant that the baseline has, whatever their case and marks."""
    text = f" {' '.join(_words(baseline))} "
    own = rules.of(variant.text) if variant.kind == "append" else ()
    return [rule for rule in own if (words := _words(rule)) and f" {' '.join(words)} " in text]


def _quoted(words: list[str]) -> str:
    text = " ".join(words[:_QUOTED])
    return f"“{text[:_QUOTED]}{'…' if len(text) > _QUOTED else ''}”"


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _shared(before: list[str], after: list[str]) -> int:
    """Words in common, in order. In a long prompt no match starts at a common word."""
    blocks = SequenceMatcher(None, before, after, autojunk=len(before) > _LONG)
    return sum(block.size for block in blocks.get_matching_blocks())
