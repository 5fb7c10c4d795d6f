"""Text that an agent's harness adds to the user's turn, and that the user never wrote."""

import re

TAGS = (
    *("system-reminder", "system_reminder", "ide_opened_file", "ide_selection", "ide_diagnostics"),
    *("local-command-caveat", "local-command-stdout", "user-prompt-submit-hook"),
    *("environment_context", "user_instructions", "turn_aborted"),
    *("environment_details", "additional_data", "user_info", "reminderInstructions"),
)
"""Those of Claude Code, Codex, Cline and its forks, Cursor, and Copilot."""

_OPENING = re.compile(rf"<({'|'.join(TAGS)})(?:\s[^<>]*+)?>")


def own_words(text: str) -> str:
    """The text without a harness's blocks. A tag that is never closed is the user's own."""
    if "<" not in text:
        return text
    kept, position, unclosed = [], 0, set()
    for opening in _OPENING.finditer(text):
        if opening.start() < position or (closing := f"</{opening[1]}>") in unclosed:
            continue
        if opening[0].endswith("/>"):
            closing = ""
        if (end := text.find(closing, opening.end())) < 0:
            unclosed.add(closing)
        else:
            kept.append(text[position : opening.start()])
            position = end + len(closing)
    return "".join([*kept, text[position:]]).strip() if kept else text
