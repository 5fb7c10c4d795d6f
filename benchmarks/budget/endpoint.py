"""A model behind any OpenAI-compatible server, with its replies kept on disk."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openai import OpenAI
from openai.types.chat import ChatCompletion


@dataclass(frozen=True, slots=True)
class Endpoint:
    client: OpenAI
    model: str
    cache: Path

    def ask(self, system: str, *turns: str, **options: Any) -> ChatCompletion:
        """The user and the assistant speak `turns` in alternation. `system` may be empty."""
        said = [("system", system), *zip(("user", "assistant") * len(turns), turns, strict=False)]
        messages = [{"role": role, "content": text} for role, text in said if text]
        request: dict[str, Any] = {"model": self.model, "messages": messages, **options}
        file = self.cache / hashlib.sha256(repr(request).encode()).hexdigest()
        if file.exists() and (kept := file.read_bytes()):
            return ChatCompletion.model_validate_json(kept)
        completion: ChatCompletion = self.client.chat.completions.create(**request)
        file.write_text(completion.model_dump_json(), encoding="utf-8")
        return completion
