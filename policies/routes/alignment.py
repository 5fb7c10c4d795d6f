"""What two prompts have in common.

A *shape* is a prompt in which each variable part is one marker character. The markers are Unicode
noncharacters, which are reserved for such internal use.
"""

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

from policies.routes.dates import CALENDAR, TODAY

DATE = "\ufdd0"
VALUE = "\ufdd1"  # stays within one sentence
TEXT = "\ufdd2"  # anything
MARKER = re.compile(f"([{DATE}{VALUE}{TEXT}])")

SENTENCE_END = re.compile(r"\n|[.!?] |[。！？]")

_SENTENCE_START = re.compile(r"(?<=[\n。！？])|(?<=[.!?] )")
_TOKEN = re.compile(r"\w+|.", re.DOTALL)
_LABEL = re.compile(r"[^\W\d]{2}[\"']?[:=>：]")
# Values that all have these still own them: an id's prefix, an address's domain, a last period.
_ATTACHED = re.compile(
    rf"\b(?:\w{{1,40}}[-@./]){{1,8}}(?=[{VALUE}{TEXT}])"
    rf"|(?<=[{VALUE}{TEXT}])(?:[-@./]\w+)+|(?<={TEXT})[.!?。]+"
)
_BLOCK = re.compile(
    r"(?:<\w[^<\n]*+|^[#*\[ ]*(?:doc|source|passage|chunk|result|excerpt|title)[^\n]{0,20})\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)
_DIGITS = re.compile(r"\d+")
_SHORTEST_ANCHOR = 7
_MOST_COMPARISONS = 4_000_000


def shape_of(prompt: str) -> str:
    """Mark dates, which are variable even if every prompt so far came on one day."""
    return _tidy(CALENDAR.sub(DATE, TODAY.sub(rf"\1{DATE}", prompt)))


def merge(first: str, second: str) -> str:
    """The shape that keeps what both shapes share, compared by sentence and then by word."""
    merged = "".join(_align(sentences(first), sentences(second), _merge_words))
    return _tidy(_ATTACHED.sub("", merged))


def sentences(text: str) -> list[str]:
    """Cut text after each sentence and line, losing no character."""
    return [sentence for sentence in _SENTENCE_START.split(text) if sentence]


def _merge_words(first: str, second: str) -> str:
    return "".join(_align(_TOKEN.findall(first), _TOKEN.findall(second), _marker_for))


def _marker_for(*texts: str) -> str:
    return TEXT if any(TEXT in text or SENTENCE_END.search(text) for text in texts) else VALUE


def _align(a: list[str], b: list[str], differ: Callable[[str, str], str]) -> Iterator[str]:
    """Yield the pieces that both lists hold, and `differ` of each stretch where they part."""
    head = _shared_start(a, b)
    tail = _shared_start(a[head:][::-1], b[head:][::-1])
    left, right = a[head : len(a) - tail], b[head : len(b) - tail]
    yield from a[:head]
    if len(left) * len(right) > _MOST_COMPARISONS:
        yield differ("".join(left), "".join(right))
    else:
        for tag, i, j, k, m in SequenceMatcher(None, left, right).get_opcodes():
            ours, theirs = "".join(left[i:j]), "".join(right[k:m])
            yield ours if tag == "equal" else differ(ours, theirs)
    yield from a[len(a) - tail :]


def _shared_start(a: list[str], b: list[str]) -> int:
    differences = (i for i, (ours, theirs) in enumerate(zip(a, b, strict=False)) if ours != theirs)
    return next(differences, min(len(a), len(b)))


def _tidy(shape: str) -> str:
    """Join markers that only a scrap separates: unrelated texts share "the" and ". " by chance."""
    pieces = MARKER.split(shape)
    kept = pieces[:2]
    for between, marker in zip(pieces[2::2], pieces[3::2], strict=False):
        after_date = between and kept[-1] == DATE and marker != TEXT
        if (first := _repeated(kept, between)) is not None:
            kept[first + 1 :] = [TEXT]
        elif after_date or _is_anchor(between, amid_text=kept[-1] == marker == TEXT):
            kept += [between, marker]
        else:
            kept[-1] = _marker_for(kept[-1] + between + marker)
    tidy = "".join(kept) + (pieces[-1] if len(pieces) > 1 else "")
    return tidy if tidy == shape else _tidy(tidy)


def _repeated(kept: list[str], between: str) -> int | None:
    """The earlier part that ends as this one does, with a label or a tag such as `<doc id=`.

    Such blocks come in any number, so all from the first to the last are one variable part.
    """
    if not (label := _BLOCK.search(_DIGITS.sub("", between[-80:]))):
        return None
    ends = (_DIGITS.sub("", part[-80:]).endswith(label[0]) for part in kept[::2])
    return next((2 * index for index, same in enumerate(ends) if same), None)


def _is_anchor(text: str, *, amid_text: bool) -> bool:
    """Long retrieved texts all hold common phrases, so between two it takes a whole sentence."""
    whole = not amid_text or len(SENTENCE_END.findall(text)) >= 2
    long = sum(map(str.isalnum, text)) >= _SHORTEST_ANCHOR
    return (whole and long) or _LABEL.search(text) is not None
