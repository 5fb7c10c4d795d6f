"""Keep users' text from running as a formula when an exported CSV file is opened."""

import re

COLUMNS = ("query", "prompt", "outcome", "model", "reference", "source")
"""An export's columns. Only a file that has them all is unescaped on its way back in."""

# Text that already looks escaped is escaped again, which is what makes this reversible.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@\uff0b\uff0d\uff1d\uff20])")


def escape(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
