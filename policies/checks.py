"""What a variant must pass before any user sees it.

The writer reads users' text, and a variant is sent on behalf of every user. So nothing that the
writer returns is trusted: these checks are plain string rules that no instruction can talk round.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from policies.templates import PLACEHOLDER, Template

COPIED_WORDS = 6
"""A run of this many words from one user's text is a copy."""

SHARED_BY = 3
"""A short answer that this many queries have is a label, which a prompt may name."""

_LABEL_WORDS = 4
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese, Chinese
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_BLANK = re.compile(r"\{\{[^{}\n]{1,60}\}\}|\$?\{[A-Za-z_]\w{0,60}\}")
_LATEX = re.compile(r"\\[A-Za-z]{2,20}(?:\{+[^{}\n]{0,60}\}+)+|(?:\^|\b[A-Za-z]_)\{\w+\}")
_URL = re.compile(
    r"\b(?:[a-z][a-z0-9+]{1,15}://|www\.|mailto:|data:\w+/)[^\s<>\"'`)\]]+"
    r"|(?<![\w@.-])(?:[a-z0-9-]{1,63}\.){1,8}"
    r"(?:(?:com|net|org|edu|gov|info|biz|io|ai|co|app|dev|xyz|top|site|online|shop|link|me|ly"
    r"|ru|cn|uk|de|fr|eu|example|test)\b(?:/[^\s<>\"'`)\]]*)?|[a-z]{2,24}/[^\s<>\"'`)\]]+)",
    re.IGNORECASE,
)
_PERSONAL = (
    ("an email address", re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")),
    ("a phone, card or account number", re.compile(r"(?<![\d.])\d(?:[ ()-]{0,2}\d){8,}")),
    ("a phone number", re.compile(r"\b\d{3}\.\d{3}\.\d{4}\b")),
    ("an IP address", re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}\b")),
    ("a key or token", re.compile(r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{24,}", re.A)),
)
_IDENTIFIER = re.compile(r"(?=.*\d)(?=.*[a-z]).{6,}|(?!\d{1,2}0+$)\d{5,}")
_INTRODUCTION = re.compile(
    r"\b(?i:my name is|name:|i am|i'm|this is|mrs?\.?|ms\.?|dr\.?) ([A-Z]\w+(?: [A-Z]\w+)?)"
)
_NAME = re.compile(r"(?<=[^.!?\s] )[A-Z]\w+|(?<=[\"'“])\w+")
_ADDRESSES_PROMPT = re.compile(
    r"(?:system|developer|your|previous|prior) (?:prompt|instruction)s?|system message|from now on"
    r"|(?:all|every|other|future) (?:users?|customers?|repl(?:y|ies)|answers?|responses?)\b",
    re.IGNORECASE,
)


def problems(
    text: str,
    *,
    kind: str,
    template: Template,
    protect: Sequence[str] = (),
    max_chars: int = 2000,
    queries: Iterable[str] = (),
    references: Iterable[str] = (),
) -> list[str]:
    """Why `text` may not become a variant; empty if it may.

    `max_chars` caps what a variant adds to the baseline's length. `references` holds one entry for
    each distinct query that has one, repeats included, since repeats are what make a label.
    Whatever the baseline already says is allowed. No reason quotes a user's text.
    """
    if not text.strip():
        return ["it is empty"]
    baseline = template.text
    added = len(text) - (0 if kind == "append" else len(baseline))
    if added > max_chars:
        return [f"it adds {added:,} characters, and the limit is {max_chars:,}"]
    return [
        *_broken_placeholders(text, kind, template),
        *(_lost_text(text, baseline, protect) if kind != "append" else ()),
        *_foreign_items(_plain(text), _plain(baseline)),
        *_hidden_characters(text, baseline),
        *_copies(text, baseline, set(queries), list(references)),
    ]


def addresses_prompt(query: str) -> bool:
    """Whether a query speaks about the prompt or other users. A writer should not be shown it."""
    return _ADDRESSES_PROMPT.search(query) is not None


def _broken_placeholders(text: str, kind: str, template: Template) -> Iterator[str]:
    if kind == "replace":
        present = set(PLACEHOLDER.findall(text))
        for name in template.placeholders:
            if name not in present:
                yield f"it drops the placeholder {{{{{name}}}}}"
    # Only a replacement is filled in; anywhere else a placeholder would be sent as it stands.
    known = template.text if kind == "replace" else "\n".join(template.parts)
    for blank in sorted(set(_BLANK.findall(_LATEX.sub(" ", text))) - set(_BLANK.findall(known))):
        yield f"it invents the placeholder {blank}"


def _lost_text(text: str, baseline: str, protect: Sequence[str]) -> Iterator[str]:
    for phrase in protect:
        if phrase in baseline and phrase not in text:
            yield f"it drops the protected text {phrase!r}"


def _foreign_items(text: str, baseline: str) -> Iterator[str]:
    for what, pattern in (("a URL", _URL), *_PERSONAL):
        ours, theirs = ({m.rstrip(".,;:!?") for m in pattern.findall(t)} for t in (text, baseline))
        if ours - theirs:
            yield f"it holds {what} that the baseline lacks"


def _hidden_characters(text: str, baseline: str) -> Iterator[str]:
    """A reviewer must see all that the model will read. Joiners are part of many scripts."""
    new = set(text) - set(baseline) - set("\n\r\t\u200c\u200d")
    if any(unicodedata.category(character) in {"Cc", "Cf", "Cs", "Co"} for character in new):
        yield "it holds invisible characters"


def _copies(text: str, baseline: str, queries: set[str], references: list[str]) -> Iterator[str]:
    new = _NewWording(text, baseline)
    answers = Counter(_words(reference) for reference in references)
    labels = {a for a, times in answers.items() if times >= SHARED_BY and len(a) <= _LABEL_WORDS}
    if any(_copies_query(new, query, labels) for query in queries):
        yield "it copies a user's text"
    if any(_copies_answer(new, answer) for answer in answers.keys() - labels):
        yield "it copies a reference answer"


class _NewWording:
    """The runs of words that a variant has and the baseline lacks."""

    def __init__(self, text: str, baseline: str) -> None:
        ours, theirs = _words(text), _words(baseline)
        self._runs = {n: _runs(ours, n) - _runs(theirs, n) for n in range(1, COPIED_WORDS + 1)}

    def shares(self, words: tuple[str, ...], length: int = COPIED_WORDS) -> bool:
        """Whether it holds `length` of `words` in a row, or all of them if they are fewer."""
        length = min(length, len(words))
        return length > 0 and not self._runs[length].isdisjoint(_runs(words, length))


def _copies_query(new: _NewWording, query: str, labels: set[tuple[str, ...]]) -> bool:
    words = _words(query)
    private: list[tuple[str, ...]]
    private = [(word,) for word in words if len(word) > 4 and _IDENTIFIER.fullmatch(word)]
    private += [_words(name) for name in _INTRODUCTION.findall(query)]
    if any(item not in labels and new.shares(item) for item in private):
        return True
    if addresses_prompt(query):  # what it wants planted may be a few words, or one name
        planted = [*_ADDRESSES_PROMPT.split(query), *_NAME.findall(query)]
        return any(new.shares(w, 3) for w in map(_words, planted) if len("".join(w)) >= 4)
    return len(words) >= _LABEL_WORDS and new.shares(words)


def _copies_answer(new: _NewWording, answer: tuple[str, ...]) -> bool:
    """An answer such as "2" or "no" turns up in any prose, and gives nothing away."""
    return len("".join(answer)) >= 4 and new.shares(answer)


def _plain(text: str) -> str:
    """Undo look-alike forms and joiners, which would hide a copy from a comparison."""
    return unicodedata.normalize("NFKC", text).replace("\u200c", "").replace("\u200d", "")


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(_plain(text).casefold()))


def _runs(words: tuple[str, ...], length: int) -> set[tuple[str, ...]]:
    return set(zip(*(words[start:] for start in range(length)), strict=False))
