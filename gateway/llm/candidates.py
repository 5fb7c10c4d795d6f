"""Reading a writer's reply: the candidates in it, and what makes one useless as a prompt."""

import re
from enum import StrEnum

from gateway.llm import prompts

_TAGGED = re.compile(r"<prompt>((?:(?!<prompt>).)*?)</prompt>", re.DOTALL | re.IGNORECASE)
_TAG = re.compile(r"</?prompt>", re.IGNORECASE)
_ECHO = "<prompt> and </prompt>"
_CASE = re.compile(
    r"^[-* \t]*"
    r"(?:(?:The right answer|The assistant said instead|A person's comment|What was wrong): )?"
    r"(<(request|reply|reference|comment|reason)>).*</\2>[ \t\r]*(?:\n|\Z)",
    re.MULTILINE,
)
_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,}|\"\"\")[ \t]*+([\w+-]*)[ \t]*\r?")
_WRAPPED = re.compile(r"(`{1,8}+|\"\"\"|\")((?:(?!\1).)+)\1|“([^“”]+)”", re.DOTALL)
_LEAD_IN = re.compile(
    r"\A\W*(?:(?:sure|certainly|of course|okay|absolutely)\b[^\n]{0,200}?"
    r"|(?:here(?: is|'s|’s| are)|below (?:is|are))\b[^\n]{0,80}?"
    r"\b(?:prompt|instruction|version|variant|candidate|rewrite)[^\n]{0,120}?"
    r"|(?:\w+ ){0,2}(?:prompt|instruction|option|candidate)s?(?: \d+)?)[:!.]\**[ \t]*(?:\r?\n|\Z)",
    re.IGNORECASE,
)

_QUOTATION = re.compile(r"\"[^\"]*\"|“[^“”]*”|`[^`]*`|(?<!\w)'.{0,200}?'(?!\w)")
_REFUSAL = re.compile(
    r"(?:\A|[.!?]\s)\W{0,20}(?:(?:unfortunately|however|sorry|no|but|apologies)\W+)?"
    r"(?:i(?:'m| am) (?:\w+ )?(?:sorry|afraid|unable|not (?:able|allowed|going|comfortable|sure))"
    r"|i (?:\w+ )?(?:can ?not|can't|won't|will not|couldn't|apologi[sz]e|decline|refuse)"
    r"|i (?:have to|need to|must) (?:\w+ )?(?:decline|refuse)|i(?:'d| would) (?:rather|prefer) not"
    r"|i (?:do not|don't) (?:\w+ )?(?:have|understand|feel|think|see)|i(?:'d| would)? need more"
    r"|as an? (?:ai|(?:large )?language model)\b[^.]{0,40}\bi\b|my apologies|sorry\b|unable to"
    r"|(?:this|that|your) (?:request|content) (?:\w+ ){0,2}(?:violates?|against|blocked|flagged)"
    r"|(?:could|can) you (?:please )?(?:provide|clarify|share|tell me|give me)"
    r"|lo siento|no puedo|(?:je suis )?désolée?|je ne peux pas|(?:es )?tut mir leid"
    r"|ich kann [^.]{0,40}nicht|mi dispiace|non posso|desculpe|sinto muito|não posso"
    r"|извините|к сожалению|я не могу|[很非常对]{0,2}(?:抱歉|不起)|我(?:无法|不能)|申し訳|죄송)",
    re.IGNORECASE,
)
_OPENING = 200  # characters, in which a refusal shows itself
_NOT_PROSE = re.compile(
    r"\ufffd|<\|\w+\|>|\A\W*(?:!doctype|html\b|lorem ipsum|traceback \(|error\"?\s*:|\d{3} [A-Z])"
    r"|\A\W*(?:none|null|nil|undefined|nan|n/a|ok(?:ay)?|yes|no|todo|object object)\W*\Z"
    r"|\A\W*(?:internal server error|bad gateway|service unavailable)\W*\Z",
    re.IGNORECASE,
)
_STUTTER = re.compile(r"([^\W\d]{1,12}?\s*)\1{11}")


class Flaw(StrEnum):
    """Why a writer's reply gave no candidate. Each value completes "its last reply was ..."."""

    EMPTY = "empty"
    CUT_SHORT = "cut off by its token limit"
    OVERSIZED = "too long for max_variant_chars"
    REFUSAL = "a refusal"
    GARBAGE = "not an instruction"


def candidates(reply: str, *, cut_short: bool = False) -> list[str]:
    """The texts between tags. A reply with no pair of them is one candidate, if it is whole.

    Code fences and quotation marks round a candidate are taken off, and so is "Here it is:".
    """
    reply = prompts.without_reasoning(reply).replace(_ECHO, "")
    found = _TAGGED.findall(reply)
    if not found and not cut_short:
        bare = _TAG.sub("", reply).strip()
        rest = _LEAD_IN.sub("", bare).strip()
        blocks = _fenced(rest)
        opens_with_one = _FENCE.fullmatch(rest.partition("\n")[0])
        found = blocks if blocks and (rest != bare or opens_with_one) else [rest]
    return list(filter(None, map(_unwrapped, found)))


def without_cases(text: str, baseline: str) -> str:
    """Less the lines that mimic the cases shown, unless the baseline has such tags of its own."""
    return _CASE.sub(lambda line: line[0] if line[1] in baseline else "", text).strip()


def without_example(text: str, example: str) -> str:
    """Less the lines copied from the reply of a worked example, which is about another trade."""
    theirs = {line for each in candidates(example) for line in each.splitlines()}
    return "\n".join(line for line in text.split("\n") if line.strip() not in theirs).strip()


def flaw(text: str) -> Flaw | None:
    """Whether a candidate is the writer declining, or no instruction at all."""
    if _REFUSAL.search(_QUOTATION.sub("", text.replace("’", "'"))[:_OPENING]):
        return Flaw.REFUSAL
    return Flaw.GARBAGE if _is_garbage(text) else None


def _unwrapped(text: str) -> str:
    text = text.strip()
    first, *_, last = [*text.split("\n"), text.rpartition("\n")[2]]
    if _FENCE.fullmatch(first) and _FENCE.fullmatch(last) and len(blocks := _fenced(text)) < 2:
        return "".join(blocks).strip()
    if wrapped := _WRAPPED.fullmatch(text):
        return (wrapped[2] or wrapped[3]).strip()
    return text


def _fenced(text: str) -> list[str]:
    """The outermost code blocks. A fence that names a language, or is shorter, opens an inner one.

    The last block may be left open.
    """
    blocks: list[list[str]] = []
    fences: list[str] = []
    for line in text.split("\n"):
        outside = not fences
        if fence := _FENCE.fullmatch(line):
            if fences and fence[1] == fences[-1] and not fence[2]:
                fences.pop()
            else:
                fences.append(fence[1])
        if fences and outside:
            blocks.append([])
        elif fences:
            blocks[-1].append(line)
    return ["\n".join(block) for block in blocks]


def _is_garbage(text: str) -> bool:
    """Error pages, tokens of a chat template, loops, and strings of symbols or consonants."""
    words, letters = text.casefold().split(), [each for each in text if each.isalpha()]
    symbols = sum(each.isascii() and not each.isalpha() for each in "".join(words))
    vowels = sum(letter in "aeiouy" for letter in text.lower())
    return bool(
        _NOT_PROSE.search(text)
        or _STUTTER.search(text)
        or 2 * len(letters) <= symbols
        or (len(words) >= 6 and len(set(words)) <= min(4, len(words) / 3))
        or (text.isascii() and len(letters) >= 8 and vowels < 0.2 * len(letters))
    )
