"""Reading the score in what a judge wrote. If it could be one of several numbers, it has none."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from reward.replies import json_spans, without_thinking

_FINAL = r"(?:final|overall|total)(?:[ _]?(?:score|verdict|rating|grade))?"
_UNQUALIFIED = r"(?:my|the|a|its|so|final|overall|total)"
"""Any other word before "score" names one criterion, as "Accuracy score" does."""
_VALUE = r"[\s\"'*]{0,8}(?:<score>)?([^\n\"}<]{0,200})"
_TAG = re.compile(r"<score>([^<]*)</score>", re.IGNORECASE)
_HEADED = re.compile(r"[\W\d]{0,8}\w[\w ]{0,30}\*{0,2} ?(?:[:>|]|\Z)")
_FINAL_LINE, _SCORE_LINE, _INLINE, _BROKEN_JSON = (
    re.compile(label + _VALUE, re.IGNORECASE | re.MULTILINE)
    for label in (
        rf"(?:^|(?<=\. ))[ *#<-]{{0,6}}{_FINAL}\*{{0,2}} ?[:=>]",
        r"^[ *#-]{0,6}score\*{0,2} ?[:=]",
        rf"(?:[.,;!] ?|\b{_UNQUALIFIED} )\**score\*{{0,2}} ?[:=]",
        r"\A(?:```json)?\s*\{[^{\[]*?(?<!\\)[\"']score[\"'] ?:",
    )
)
_NUMBER = r"\d{1,6}(?:\.\d+|,\d{1,2})?|\.\d+"
_SCORE = re.compile(
    rf"[\s*]*(?P<points>{_NUMBER})\**"
    rf"(?:\s*+[(\[]?\s*(?:/|out of|of)\s*(?P<top>{_NUMBER})[)\]]?|\s*(?P<percent>%))?(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
# After a number, the signs that it is on a scale that we haven't read, or is no score at all.
_DOUBT = re.compile(
    r"[a-z]|\W*(?:\d|(?:to|or|of|in|points?)\b)|[^.]*?(?:/|\b(?:scale|out of|stars?|max\w*)\b)",
    re.IGNORECASE,
)
_COUNT = re.compile(r"[\s*]*\d+ (?!out of\b|of\b|because\b|since\b|as\b)[a-z]")
_HEADING = re.compile(r"(?:\A|\n)(?:#+ [\w ]{1,30}|\W{0,4}\*\*[\w :.]{1,30}\*\*:?) *\n\s*\Z")
_CRITERION = re.compile(
    rf"\W{{0,6}}(?!{_UNQUALIFIED}\b|score|verdict|rating|grade|conclusion|result)"
    r"\w+(?: \w+)?\**:\W{0,6}",
    re.IGNORECASE,
)
_TOPS = ("max_score", "max", "out_of", "scale")
_REASONS = ("reason", "reasoning", "explanation", "rationale", "fault")


class Verdict(NamedTuple):
    score: float | None
    reason: str = ""


def read_verdict(text: str) -> Verdict:
    """The score in a tag, after a label or in JSON, or a bare number that ends the text.

    A number outside [0, 1] with no stated scale is no score: clipping it would be a guess.
    """
    text = prose = without_thinking(text).strip()
    spans = list(json_spans(text))
    for start, end, _ in spans:  # What the judge says outside any JSON comes first.
        prose = prose[:start] + " " * (end - start) + prose[end:]

    def verdicts(matches: Iterable[re.Match[str]]) -> list[Verdict]:
        return [_verdict(each[1], text[: each.start()]) for each in matches]

    if not spans and (broken := _BROKEN_JSON.match(text)):
        return verdicts([broken])[0]
    tags = list(_TAG.finditer(prose))
    if tags and not _are_criteria(tags, prose):
        return verdicts(tags[-1:])[0]
    # "Overall: 1 mistake" counts something else.
    totals = verdicts(each for each in _FINAL_LINE.finditer(prose) if not _COUNT.match(each[1]))
    if final := [each for each in totals if each.score is not None]:
        return final[-1]
    if found := verdicts(tags) or verdicts(_SCORE_LINE.finditer(prose)):
        return _unanimous(found)
    reason, _, last_line = prose.rpartition("\n")
    if (bare := _SCORE.fullmatch(last_line)) and not bare["rest"].strip(".*"):
        of_one_criterion = _CRITERION.fullmatch(reason.rstrip().rpartition("\n")[2])
        return Verdict(None) if of_one_criterion else _verdict(last_line, text[: len(reason)])
    if found := verdicts(_INLINE.finditer(prose)):
        return _unanimous(found)
    if not any(_stands_alone(text, start, end) for start, end, _ in spans):
        return Verdict(None)
    return _unanimous([each for *_, value in spans if (each := _json_verdict(value))])


def _are_criteria(tags: list[re.Match[str]], text: str) -> bool:
    """Whether the last tag and another each stand under a heading, such as "Accuracy:"."""
    starts = [0, *(tag.end() for tag in tags)]
    before = (text[at : tag.start()] for at, tag in zip(starts, tags, strict=False))
    headed = [bool(_HEADED.match(each.rpartition("\n")[2]) or _is_titled(each)) for each in before]
    return headed[-1] and sum(headed) > 1


def _is_titled(before: str) -> bool:
    """Whether it ends in a criterion's name, as a heading on a line of its own."""
    found = _HEADING.search(before[-100:])
    return bool(found and not re.search(rf"{_FINAL}|score|verdict", found[0], re.IGNORECASE))


def _stands_alone(text: str, start: int, end: int) -> bool:
    """JSON that a sentence leads into, or goes on after, is quoted."""
    before, after = text[:start].rstrip(" `\n").removesuffix("```json"), text[end:].strip(" `\n")
    introduced = "\n" in text[len(before) : start] or before.endswith(":")
    return not before or (introduced and not after)


def _unanimous(verdicts: list[Verdict]) -> Verdict:
    return verdicts[-1] if len({each.score for each in verdicts}) == 1 else Verdict(None)


def _json_verdict(value: Any) -> Verdict | None:
    fields = {key.lower(): each for key, each in value.items()} if isinstance(value, dict) else {}
    finals = [key for key in fields if key != "total" and re.fullmatch(_FINAL, key)]
    named = finals or fields.keys() & {"score"}
    if not named:
        return None
    if isinstance(score := fields[min(named)], dict):
        return _json_verdict(score)
    top = next((f"/{fields[key]}" for key in _TOPS if key in fields), "")
    reason = next((str(fields[key]) for key in _REASONS if key in fields), "")
    return _verdict(f"{score}{top}", reason)


def _verdict(score: str, reason: str) -> Verdict:
    if not (found := _SCORE.match(score)) or _DOUBT.match(found["rest"]):
        return Verdict(None)
    points = float(found["points"].replace(",", "."))
    top = 100 if found["percent"] else float((found["top"] or "1").replace(",", "."))
    return Verdict(points / top, reason.strip(' \n{"')) if 0 < top >= points else Verdict(None)
