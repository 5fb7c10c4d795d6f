"""An OpenTelemetry span for each logged request, in the GenAI conventions."""

from collections.abc import Mapping

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway.store.records import Request


class Spans:
    """A span is made from the finished row, as a child of the client's `traceparent`."""

    def __init__(self, collector: str) -> None:
        exporter = OTLPSpanExporter(collector.removesuffix("/v1/traces") + "/v1/traces")
        self._provider = TracerProvider(resource=Resource.create({"service.name": "causeway"}))
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("causeway")

    def observe(self, row: Request, provider: str, headers: Mapping[bytes, bytes]) -> None:
        carrier = {"traceparent": headers.get(b"traceparent", b"").decode("latin-1")}
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.conversation.id": row.conversation,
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
