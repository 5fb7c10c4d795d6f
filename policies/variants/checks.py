"""What a variant must pass before any user sees it.

The writer reads users' text, and a variant is sent on behalf of every user. So nothing that the
writer returns is trusted: these checks are plain string rules that no instruction can talk round.
They look for leaks and breakage. Who may decide what a rule says is a matter for `trust`.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from policies.routes.templates import PLACEHOLDER, Template

Words = tuple[str, ...]

COPIED_WORDS = 6
"""A run of this many words from one user's text is a copy."""

SHARED_BY = 3
"""Words that this many queries have are nobody's own, and a prompt may hold them."""

_LABEL_WORDS = 4
_SHOWN = 2000  # characters at each end of a query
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
    r"\b(?:(?i:my name is|name:|mrs?\.?|ms\.?|dr\.?) |(?i:i am|i'm|this is) (?![A-Z]+\b(?! [A-Z])))"
    r"([A-Z]\w+(?: [A-Z]\w+)?)"  # one word in capitals after "this is" is a shout
)
_ABOUT_SOMEONE = re.compile(r"\b(?:i|me|my|mine|you|your|dear|hi|hello)\b|\d{4}", re.IGNORECASE)
_FULL_NAME = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+){1,2}\.?")
_ALIKE = 0.6  # the share of a remark's words that another needs, to be saying the same


class Remarks:
    """References and comments, each with whoever gave it. An operator's are under `OPERATOR`."""

    OPERATOR = ""

    def __init__(self, said: Iterable[tuple[str, str]] = ()) -> None:
        self._authors: defaultdict[str, set[str]] = defaultdict(set)
        for author, text in said:
            self._authors[text].add(author)
        self._words = {text: words(text) for text in self._authors}

    def copied_by(self, new: "_NewWording") -> bool:
        """One person's label or general fact may be repeated. Their details may not."""
        for text, said in self._words.items():
            if len(said) > _LABEL_WORDS:
                copied = bool(new.shares(said) and _ABOUT_SOMEONE.search(text))
            else:
                personal = _FULL_NAME.fullmatch(text) or re.search(r"\d{4}", text)
                copied = bool(personal and new.shares(said))
            if (copied or _copies_details(new, text)) and self._stands_alone(text):
                return True
        return False

    def _stands_alone(self, text: str) -> bool:
        ours = set(words(text))
        enough = _ALIKE * len(ours)
        alike = (other for other, said in self._words.items() if len(ours & {*said}) >= enough)
        authors = {author for each in alike for author in self._authors[each]}
        return len(authors) < 2 and self.OPERATOR not in authors


def problems(
    text: str,
    *,
    kind: str,
    template: Template,
    protect: Sequence[str] = (),
    max_chars: int = 2000,
    queries: Iterable[str] = (),
    remarks: Remarks | None = None,
) -> list[str]:
    """Why `text` may not become a variant; empty if it may.

    `max_chars` caps what a variant adds to the baseline's length. Whatever the baseline already
    says is allowed. No reason quotes a user's text.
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
        *_copies(text, baseline, set(queries), remarks or Remarks()),
    ]


def masked(text: str, baseline: str) -> str:
    """The text without the links and personal data that no variant could hold."""
    for what, pattern in (("a URL", _URL), *_PERSONAL):
        for found in {match[0] for match in pattern.finditer(text)}:
            text = text if found in baseline else text.replace(found, f"[{what}]")
    return text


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


def _copies(text: str, baseline: str, queries: set[str], remarks: Remarks) -> Iterator[str]:
    new = _NewWording(text, baseline)
    if _copies_query(new, queries):
        yield "it copies a user's text"
    if remarks.copied_by(new):
        yield "it copies one person's comment or reference"


class _NewWording:
    """The runs of words that a variant has and the baseline lacks."""

    def __init__(self, text: str, baseline: str) -> None:
        ours, theirs = words(text), words(baseline)
        self._runs = {n: runs(ours, n) - runs(theirs, n) for n in range(1, COPIED_WORDS + 1)}
        self._capitalized = {w.casefold() for w in _WORD.findall(_plain(text)) if not w.islower()}

    def names(self, name: str) -> bool:
        """A user may be called Will or Bill, so one word needs a capital to be their name."""
        parts = words(name)
        return bool(self.shares(parts)) and (len(parts) > 1 or parts[0] in self._capitalized)

    def shares(self, theirs: Words) -> set[Words]:
        """Its longest runs that `theirs` has too, or all of `theirs` if that is shorter."""
        length = min(COPIED_WORDS, len(theirs))
        return self._runs[length] & runs(theirs, length) if length else set()


def _ends(query: str) -> str:
    """No writer is shown the middle of a document."""
    return query if len(query) <= 2 * _SHOWN else f"{query[:_SHOWN]}\n{query[-_SHOWN:]}"


def _copies_query(new: _NewWording, queries: set[str]) -> bool:
    holders: Counter[Words] = Counter()
    for query in map(_ends, queries):
        if _copies_details(new, query):
            return True
        if len(theirs := words(query)) >= _LABEL_WORDS:
            holders.update(new.shares(theirs))
    return any(count < SHARED_BY for count in holders.values())


def _copies_details(new: _NewWording, text: str) -> bool:
    identifiers = [(w,) for w in words(text) if len(w) > 4 and _IDENTIFIER.fullmatch(w)]
    return any(map(new.shares, identifiers)) or any(map(new.names, _INTRODUCTION.findall(text)))


def _plain(text: str) -> str:
    """Undo look-alike forms and joiners, which would hide a copy from a comparison."""
    return unicodedata.normalize("NFKC", text).replace("\u200c", "").replace("\u200d", "")


def words(text: str) -> Words:
    return tuple(_WORD.findall(_plain(text).casefold()))


def runs(text: Words, length: int) -> set[Words]:
    return set(zip(*(text[start:] for start in range(length)), strict=False))
