"""A request's messages as the request path reads them: undecoded, until one is asked for."""

import zlib

from msgspec import Raw, Struct
from msgspec.json import Decoder

from gateway.wire import content, document
from gateway.wire.harness import own_words


class Identified(Struct, gc=False):
    id: str | None = None


class _Part(content.Part, gc=False):
    """With every field in which a format puts an attachment."""

    source: Raw = Raw()
    image_url: Raw = Raw()
    input_audio: Raw = Raw()
    file: Raw = Raw()
    file_id: Raw = Raw()
    file_data: Raw = Raw()
    file_url: Raw = Raw()

    @property
    def checksum(self) -> int:
        held = self.source, self.image_url, self.input_audio, self.file
        return sum(map(zlib.crc32, (*held, self.file_id, self.file_data, self.file_url)))


_CONTENT: Decoder[str | list[_Part] | None] = Decoder(str | list[_Part] | None)


class Entry(Struct, gc=False):
    """A message or other item of a request's conversation."""

    role: str | None = None
    content: Raw = Raw()
    tool_calls: list[Identified] | None = None
    type: str | None = None
    call_id: str | None = None

    @property
    def text(self) -> str:
        """Decoded anew on each use."""
        return content.read(self.content)

    @property
    def call_ids(self) -> list[str | None]:
        return [call.id for call in self.tool_calls] if self.tool_calls else [self.call_id]

    @property
    def by_assistant(self) -> bool:
        if self.role is not None:
            return self.role == "assistant"
        return self.type is not None and not self.type.endswith(("_output", "_response"))

    def from_user(self, before: "Entry") -> tuple[str, int] | None:
        """The user's own words and a checksum of their attachments, if the user sent it.

        Tools' results, their screenshots and a harness's reminders come under the user's role too.
        """
        given = document.decode(_CONTENT, self.content) if self.content else None
        if not isinstance(given, list):
            words = own_words(given or "")
            return (words, 0) if words or not given else None
        texts = [own_words(part.text or "") for part in given if part.is_text]
        words = content.BETWEEN_PARTS.join(filter(None, texts))
        others = [part for part in given if not part.is_text]
        attached = [part.checksum for part in others if part.type != "tool_result"]
        after_tool = len(attached) < len(others) or before.is_result
        return (words, sum(attached)) if words or (attached and not after_tool) else None

    @property
    def is_result(self) -> bool:
        return self.role == "tool" or (self.role is None and not self.by_assistant)
