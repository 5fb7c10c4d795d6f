"""Numbers as people and models write them: -$40, 12{,}500, 1.234,5, 3/4, 1½, 2e3, 10:30."""

import unicodedata
from collections import deque
from fractions import Fraction

import regex

Value = Fraction | str
"""A number that has no one value, such as a time, stands as its spelling."""

MAX_CHARS = 200
"""A longer number is compared as text, since arithmetic on it would take quadratic time."""

SIGN = r"(?:(?<![0-9a-z%)\]\p{Cyrillic}\p{Greek}-])-(?:(?:us|[acr])?\p{Sc} ?)?)?"
"""A hyphen is a minus sign unless it joins two things, as in "A-12", "3-4" or "5%-6%"."""

GROUPED = r"[1-9][0-9]{0,2}(?:(?:,[0-9]{2}){0,8},[0-9]{3})(?:,[0-9]{3}){0,20}+(?!,?[0-9])"
"""Digits with commas between their thousands, or between their lakhs."""

_LATEX = (
    (r"\{([,.])\}", r"\1"),
    (r"\\[!,](?=\d)|\\(?=[$%])", ""),
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac\s*+(?|\{\s*+(-?[\d.]++)\s*+\}\{\s*+([\d.]++)\s*+\}|(\d)(\d))", r"\1/\2"),
    (r"\^\{(-?\d++)\}", r"^\1"),
    (r"\\(?:times|cdot)\b", "×"),
)
_TYPOGRAPHY = (
    (r"(?<=\d)(?=[¼-¾⅐-⅞])", " "),
    (r"(?<![⁰¹²³⁴-⁹⁻])(?=⁻?[⁰¹²³⁴-⁹])", "^"),
    (r"(?<=\d)[\u00a0\u2009\u202f'’\u066c](?=\d{3}(?!\d))", ""),
    (r"\u200b", " "),
    (r"[\p{Cf}\ufe0e\ufe0f]", ""),
)
_RESPELLINGS = [(regex.compile(found), plain) for found, plain in (*_LATEX, *_TYPOGRAPHY)]
_MARKS = str.maketrans("−‐‑‒–⁄∕٫", "-----//.")
_OTHER_DIGIT = regex.compile(r"(?V1)[\d--[0-9]]")

_PLAIN = rf"(?:{GROUPED}|[0-9]++)(?:\.[0-9]++)?|(?<![\w.])\.[0-9]++"
_NUMBER = regex.compile(
    rf"""(?<=\p{{L}})\^-?[0-9]++(*SKIP)(*FAIL)  # the power of a unit, as in cm²
    | (?<sign>{SIGN.replace(" ", "[ ]")})
      (?: (?<text>[0-9]++(?::[0-9]++)++ | [0-9]++(?:/[0-9]++){{2,}}+)  # a time, a ratio or a date
        | (?:(?<whole>[0-9]++)[ ](?=[0-9]{{1,2}}/[0-9]))?
          (?: (?<european>[1-9][0-9]{{0,2}}
                  (?:(?:\.[0-9]{{3}}){{1,9}},[0-9]++|(?:\.[0-9]{{3}}){{2,9}})
                | (?<![0-9],|[(\[])(?!{GROUPED})[0-9]++,[0-9]++)(?![.,]?[0-9])
            | (?<text>[0-9]++(?:\.[0-9]++){{2,}}+)  # a version or an address
            | (?<plain>{_PLAIN}) )
          (?: [ ]?/[ ]?(?<divisor>{_PLAIN})
            | (?:e|[ ]?[×x*][ ]?10\^)(?<tens>[-+]?[0-9]{{1,3}})(?![0-9a-z])
            | \^(?<power>-?[0-9]{{1,2}})(?![0-9]) )?
      )""",
    regex.VERBOSE,
)
_UNITS = regex.compile(
    r" ?(?:[\p{Sc}%]|\b(?:usd|eur|gbp|chf|sek|nok|dkk|pln|czk|kr|zł|kč)\b) ?|\.\Z"
)


def fold(text: str) -> str:
    """The text in lower case, with one spelling for each digit, sign and fraction."""
    for pattern, plain in _RESPELLINGS:
        text = pattern.sub(plain, text)
    text = unicodedata.normalize("NFKC", text).casefold().translate(_MARKS)
    return _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], 0)), text)


def is_number(text: str) -> bool:
    """Whether it is one amount and no more. A code such as 007 and a time such as 1:30 aren't."""
    found = _NUMBER.fullmatch(bare := _UNITS.sub("", fold(text)))
    return bool(found and not found["text"] and not regex.match("0[0-9]", bare))


def last_number(text: str) -> Value | None:
    return next(map(value_of, last_numbers(fold(text), 1)), None)


def last_numbers(folded: str, most: int) -> list[regex.Match[str]]:
    return list(deque(_NUMBER.finditer(folded), most))


def value_of(found: regex.Match[str]) -> Value:
    if found["text"] or len(found[0]) > MAX_CHARS:
        return found[0].lstrip("0")
    if european := found["european"]:
        value = Fraction(european.replace(".", "").replace(",", "."))
    else:
        value = Fraction(found["plain"].replace(",", ""))
    try:
        value /= Fraction((found["divisor"] or "1").replace(",", ""))
        value **= int(found["power"] or 1)
    except ZeroDivisionError:
        return found[0]
    value = value * Fraction(10) ** int(found["tens"] or 0) + int(found["whole"] or 0)
    return -value if found["sign"] else value
