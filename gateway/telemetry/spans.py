"""An OpenTelemetry span for each logged request, in the GenAI conventions."""

from collections.abc import Mapping

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway.store.records import Request
from gateway.wire.formats import FORMATS

PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
"""Where the conventions' name isn't litellm's."""


class Spans:
    """A span is made from the finished row, in the client's trace."""

    def __init__(self, collector: str | None) -> None:
        """With no `collector`, the exporter finds it in OpenTelemetry's own variables."""
        exporter = OTLPSpanExporter(
            collector and collector.removesuffix("/v1/traces") + "/v1/traces"
        )
        named = OTELResourceDetector().detect().attributes.get("service.name")
        resource = Resource.create({"service.name": named or "causeway"})
        self._provider = TracerProvider(resource=resource)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("causeway")

    def observe(self, row: Request, provider: str, headers: Mapping[bytes, bytes]) -> None:
        """An upstream whose `provider` is unknown goes by the format that it speaks."""
        carrier = {
            name: headers.get(name.encode(), b"").decode("latin-1")
            for name in ("traceparent", "tracestate")
        }
        provider = provider or FORMATS[row.wire].provider
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": PROVIDERS.get(provider, provider),
            "gen_ai.conversation.id": _clients_conversation(row, headers),
            "gen_ai.request.model": row.model,
            "gen_ai.response.id": row.reply_id,
            "gen_ai.response.model": row.model_version,
            "gen_ai.response.finish_reasons": [row.finish_reason] if row.finish_reason else None,
            "gen_ai.usage.input_tokens": row.input_tokens,
            "gen_ai.usage.output_tokens": row.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": row.cached_tokens,
            "http.response.status_code": row.status,
            "error.type": None if row.ended == "completed" else row.ended,
            "causeway.request_id": row.id,
            "causeway.route": row.route,
            "causeway.variant": row.variant,
            "causeway.arm": row.arm,
        }
        span = self._tracer.start_span(
            f"chat {row.model}",
            TraceContextTextMapPropagator().extract(carrier),
            SpanKind.CLIENT,
            {name: value for name, value in attributes.items() if value is not None},
            start_time=int(row.created_at * 1e9),
        )
        if row.ended != "completed":
            span.set_status(StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        self._provider.shutdown()


def _clients_conversation(row: Request, headers: Mapping[bytes, bytes]) -> str | None:
    """The conventions want only an id that the application knows, and none that we made up."""
    if named := headers.get(b"x-causeway-conversation"):
        return named.decode(errors="replace")
    return row.conversation if f'"{row.conversation}"'.encode() in row.body else None
