"""What a route is waiting for. A terminal names the command that helps, and a page has a button."""

import shlex
from types import MappingProxyType
from typing import Literal

from msgspec import Struct

Remedy = Literal["resume", "unpin", "review", "learn", "mode"]

_COMMANDS = MappingProxyType(
    {"resume": "resume", "unpin": "unpin", "review": "show", "learn": "learn", "mode": "mode auto"}
)


class Need(Struct, frozen=True):
    text: str
    remedy: Remedy | None = None

    def with_command(self, route: str) -> str:
        if self.remedy is None:
            return self.text
        return f"{self.text} (`causeway {_COMMANDS[self.remedy]} --route {shlex.quote(route)}`)"
