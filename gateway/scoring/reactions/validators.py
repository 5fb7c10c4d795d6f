"""The fixed wording in which libraries send a validator's complaint back to the model."""

from typing import NamedTuple


class Wording(NamedTuple):
    """The complaint stands between `opening` and the last `closing`, either of which may be ""."""

    opening: str
    closing: str = ""


class Complaint(NamedTuple):
    error: str
    quoted: str | None = None
    """The rejected reply, where the retry is a new conversation that quotes it."""


_PYDANTIC_AI = (
    "Your previous response failed the application's validation "
    "(this is automated feedback, not a message from the user):"
)
OUTPUT_TOOL, OUTPUT_TAKEN = "final_result", ("Final result processed.", "Output tool not used")
"""Pydantic AI's. Any other result of that tool is a complaint, in whatever words."""

WORDINGS = (
    # instructor 1.18
    Wording("Validation Error found:", "\nRecall the function correctly"),
    Wording("Validation Error found:", "\nThe function was called with empty arguments"),
    Wording("Validation Errors found:", "\nRecall the function correctly"),
    Wording("Validation Error due to no tool invocation:", "\nRecall the function correctly"),
    Wording("Correct your JSON ONLY RESPONSE, based on the following errors:"),
    Wording("Recall the function correctly, fix the errors, exceptions found"),
    # Pydantic AI 2.85, and then its earlier releases
    Wording(f"{_PYDANTIC_AI}\n<pyai:validation_errors>", "</pyai:validation_errors>"),
    Wording(f"{_PYDANTIC_AI}\n<pyai:retry_feedback>", "</pyai:retry_feedback>"),
    Wording('{"error":[{"type":'),
    Wording("Validation feedback:", "\n\nFix the errors and try again."),
    Wording("", "\n\nFix the errors and try again."),
    # LangChain 1.7's structured output, and LangGraph's check of a tool's arguments
    Wording("Error: Failed to parse structured output", "\n Please fix your mistakes."),
    Wording("Error: Model incorrectly returned", "\n Please fix your mistakes."),
    Wording("Error invoking tool", "\n Please fix the error and try again."),
    Wording("Tool input validation error"),
    # The Agents SDK. From 0.30 it hides the error, and the tool's own schema finds the fault.
    Wording("An error occurred while running the tool. Please try again. Error: Invalid JSON"),
    Wording("An error occurred while parsing tool arguments."),
)

# LangChain's OutputFixingParser and RetryOutputParser put the reply and the error in a new prompt.
_COMPLETION = "\nCompletion:\n"
_UNSATISFIED = "\nAbove, the Completion did not satisfy the constraints given in the "
_AGAIN = "Please try again"
_TRIM = "-\n "


def complaint(text: str, tool: str = "") -> Complaint | None:
    """What a validator found wrong, if this is one's message. It may be the result of a `tool`."""
    text = text.strip()
    for opening, closing in WORDINGS:
        if text.startswith(opening) and closing in text:
            said = text.rpartition(closing)[0] if closing else text
            return Complaint(
                _without_links(said.removeprefix(opening) if _labels(opening) else said)
            )
    if tool.startswith(OUTPUT_TOOL) and text and not text.startswith(OUTPUT_TAKEN):
        return Complaint(text)
    before, found, after = text.rpartition(_UNSATISFIED)
    if found and _COMPLETION in before and _AGAIN in after:
        error = after.rpartition(_AGAIN)[0].partition("\n")[2]
        error = error.removeprefix("Error:").removeprefix("Details:").strip(_TRIM)
        quoted = before.rpartition(_COMPLETION)[2].strip().removeprefix("-" * 14)
        return Complaint(_without_links(error), quoted.removesuffix("-" * 14).strip())
    return None


def may_open(start: str) -> bool:
    """Whether a text that starts so could be a complaint, for one who hasn't loaded the rest."""
    return any(opening and start.startswith(opening) for opening, _ in WORDINGS)


def _labels(opening: str) -> bool:
    """Whether it only announces the error, and is no part of it."""
    return opening.endswith(("found:", "errors:", "invocation:", "feedback:", "found", ">"))


def _without_links(error: str) -> str:
    """Pydantic follows each error with a link to its own manual."""
    lines = error.strip().splitlines()
    return "\n".join(line for line in lines if "//errors.pydantic.dev/" not in line)
