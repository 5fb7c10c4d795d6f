import json
import signal
import threading
from pathlib import Path

import httpx
import jsonschema
import psutil
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from gateway.telemetry.metrics import MAX_ROUTES
from tests.gateway.proxy.rig import Rig, Script, chunk, completion, events, messages
from tests.harness.gateway import Gateway, eventually


@pytest.fixture
def script():
    with Script() as script:
        yield script


def samples(text, name):
    families = text_string_to_metric_families(text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def test_metrics_count_requests_under_bounded_labels(script, store, tmp_path):
    script.reply(completion(usage={"prompt_tokens": 9, "completion_tokens": -1}))
    with Rig(tmp_path, store, script.url) as rig:
        rig.row(rig.chat())
        for number in range(MAX_ROUTES + 9):
            rig.chat({"x-causeway-route": f'r"{number}'})
        text = eventually(lambda: "store_up" in (got := rig.http.get("/metrics").text) and got)
    assert all(
        family.name.startswith("causeway_") for family in text_string_to_metric_families(text)
    )
    counts = {s.labels["route"]: s for s in samples(text, "causeway_requests_total")}
    assert (len(counts), counts["other"].value) == (MAX_ROUTES + 1, 10)
    assert counts["shop"].labels == {"route": "shop", "prompt": "variant", "ended": "completed"}
    assert 'causeway_tokens_total{kind="input",route="shop"} 9.0' in text
    assert 'causeway_route_state{route="shop",state="observing"} 1.0' in text


@pytest.mark.parametrize("by_variable", [False, True])
def test_a_span_joins_the_clients_trace_and_holds_no_text(
    script, store, tmp_path, monkeypatch, by_variable
):
    trace = "0af7651916cd43dd8448eb211c80319c"
    context = {"traceparent": f"00-{trace}-b7ad6b7169203331-01", "tracestate": "vendor=1"}
    with Script() as collector:
        if by_variable:
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin)
            monkeypatch.setenv("OTEL_SERVICE_NAME", "edge")
        telemetry = {} if by_variable else {"otlp_url": collector.origin}
        with Rig(tmp_path, store, script.url, telemetry=telemetry) as rig:
            rig.chat(context, messages=messages("private"))
            asked = {"model": "m", "messages": messages()[1:]}
            rig.http.post("/v1/messages", json=asked, headers={"x-causeway-conversation": "c1"})
    [export] = collector.seen
    [batch] = ExportTraceServiceRequest.FromString(export.body).resource_spans
    span, other = batch.scope_spans[0].spans
    service, ours, others = (
        {each.key: each.value.string_value for each in holder.attributes}
        for holder in (batch.resource, span, other)
    )
    assert (span.name, span.trace_id.hex(), span.trace_state) == ("chat m", trace, "vendor=1")
    assert (export.target, service["service.name"]) == (
        "/v1/traces",
        "edge" if by_variable else "causeway",
    )
    assert (ours["gen_ai.response.model"], ours["causeway.route"]) == ("m-2026", "shop")
    assert [each["gen_ai.provider.name"] for each in (ours, others)] == ["openai", "anthropic"]
    assert [each.get("gen_ai.conversation.id") for each in (ours, others)] == [None, "c1"]
    assert b"private" not in export.body


def test_the_openapi_document_describes_what_feedback_does(script, store, tmp_path):
    with Rig(tmp_path, store, script.url) as rig:
        document = rig.http.get("/openapi.json").json()
        operation = document["paths"]["/v1/feedback"]["post"]

        def fits(value, part):
            schema = part["content"]["application/json"]["schema"] | document
            return jsonschema.Draft202012Validator(schema).is_valid(value)

        id = rig.chat().json()["id"]
        for score in (1, True, 2):
            response = rig.feedback(id=id, score=score)
            assert fits({"id": id, "score": score}, operation["requestBody"]) == response.is_success
            assert fits(response.json(), operation["responses"][str(response.status_code)])


def test_real_workers_stay_light_log_json_share_metrics_and_drain(script, tmp_path):
    flags = ["--workers", "2", "--no-learner"]
    with Gateway(tmp_path, script.url, "[telemetry]\nlog_requests = true", flags) as gateway:
        gateway.ask("private", route="shop")

        def workers():
            return samples(httpx.get(f"{gateway.url}/metrics").text, "causeway_in_flight")

        eventually(lambda: len(workers()) == 2)
        if Path("/proc").exists():
            mapped = " ".join(m.path for m in psutil.Process(gateway.process.pid).memory_maps())
            assert not [
                name
                for name in ("torch", "sklearn", "tiktoken", "duckdb")
                if f"/{name}" in mapped.replace(str(tmp_path), "")
            ]

        signalled = threading.Event()
        script.stream(events(chunk(content="a")), signalled, events(chunk("stop"), "[DONE]"))
        stream = gateway.client.chat.completions.create(model="m", messages=messages(), stream=True)
        gateway.process.send_signal(signal.SIGTERM)
        threading.Timer(0.5, signalled.set).start()
        assert len(list(stream)) == 2
        assert gateway.process.wait(60) == 0
    lines = [json.loads(line) for line in gateway.log().splitlines()]
    assert [line["ended"] for line in lines if "route" in line] == ["completed"] * 2
    assert "private" not in gateway.log()
    assert "sk-client" not in gateway.log()
