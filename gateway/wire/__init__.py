"""The OpenAI wire formats: reading a request, editing its system prompt, and reading the reply."""

from gateway.wire.reply import Reply
from gateway.wire.request import ClientRequest, read_request, with_prompt
from gateway.wire.transcript import Transcript, read_reply

__all__ = ["ClientRequest", "Reply", "Transcript", "read_reply", "read_request", "with_prompt"]
