"""Text that a framework puts in every application's prompt, and that therefore identifies none."""

import re

_READ_CHARS = 64_000

_DSPY_FIELD = re.compile(r"^\d+\. `(\w+)` \(", re.MULTILINE)
_DSPY_OBJECTIVE = "In adhering to this structure, your objective is:"
_DSPY_REMINDER = re.compile(r"\n\n(?:Output format \(|Respond with (?:the corresponding|a JSON) )")
_DSPY_INPUT = re.compile(r"^(?:<(\w+)>|\[\[ ## (\w+) ## \]\])\n", re.MULTILINE)
_HANDED_OVER = re.compile(r"^\d+\. user: (.*?)(?=\n\d+\. |\n</CONVERSATION HISTORY>)", re.M | re.S)
_INSTRUCTOR = "As a genius expert, your task is to understand the content"
_SCHEMA_FIELD = re.compile(r'^ {4,20}"(\w+)": \{', re.MULTILINE)


def strip(prompt: str) -> tuple[str, list[str]]:
    """The application's own part of the prompt, and the fields that the framework lists in it."""
    head = prompt[:_READ_CHARS]
    if _DSPY_OBJECTIVE in head:
        scaffold, _, objective = prompt.partition(_DSPY_OBJECTIVE)
        return objective.strip(), [" ".join(_DSPY_FIELD.findall(scaffold))]
    if _INSTRUCTOR in head:
        own, _, schema = head.partition(_INSTRUCTOR)
        return own.strip() or "Extract.", _SCHEMA_FIELD.findall(schema)
    return prompt, []


def inputs(message: str) -> list[tuple[str, str]]:
    """The named values that DSPy has laid out as a user message. Empty for any other message."""
    if not (_DSPY_INPUT.match(message) and (reminder := _DSPY_REMINDER.search(message))):
        return []
    _, *found = _DSPY_INPUT.split(message[: reminder.start()])
    return [
        (tag or label, text.strip().removesuffix(f"</{tag}>").strip())
        for tag, label, text in zip(found[::3], found[1::3], found[2::3], strict=True)
    ]


def last_asked(summary: str) -> str:
    """What the user last said, in the history that one of OpenAI's agents leaves for the next."""
    if "</CONVERSATION HISTORY>" not in (head := summary[:_READ_CHARS]):
        return ""
    return next(reversed(_HANDED_OVER.findall(head)), "")
