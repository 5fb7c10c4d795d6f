import pytest

from reward import checks


@pytest.mark.parametrize(
    "reply", ["", "NaN", "```json\n{}\n```", '{"a": 1} ok', "[" * 100_000], ids=len
)
def test_json_is_strict(reply):
    assert checks.valid_json(reply)


def test_an_empty_object_passes_until_a_schema_asks_for_more():
    assert checks.valid_json("{}") == ""
    assert "required" in checks.valid_json("{}", {"required": ["city"]})


@pytest.mark.parametrize(
    "schema", [{"type": "city"}, {"$ref": "#"}, {"$schema": []}, {"pattern": "("}]
)
def test_a_bad_schema_is_not_the_replys_fault(schema):
    with pytest.raises(checks.BadSchema):
        checks.valid_json('"a"', schema)


def test_a_schema_cannot_make_us_read_anything(tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with pytest.raises(checks.BadSchema):
        checks.valid_json("{}", {"$ref": (tmp_path / "schema.json").as_uri()})


def test_tool_calls():
    tools = {"stock": {"type": "object"}, "shell": None}
    assert checks.valid_tool_calls([("stock", ""), ("shell", "ls")], tools) == ""
    assert "not valid JSON" in checks.valid_tool_calls([("stock", "{")], tools)


def test_truncation_and_patterns():
    assert (checks.complete("stop"), checks.matches("Order 12", r"\d+")) == ("", "")
    assert checks.complete("length")
    assert checks.matches("Order", r"\d+")


def test_a_pattern_that_backtracks_without_end_has_found_nothing(monkeypatch):
    monkeypatch.setattr(checks, "PATTERN_SECONDS", 0.05)
    pattern, text = r"^(\w|\w\w)+$", "a" * 80 + "!"
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "pattern": pattern,
        "items": {"$ref": "#"},
    }
    assert checks.matches(text, pattern)
    assert "pattern" in checks.valid_json(f'["{text}"]', schema)
    assert checks.valid_json('["aaa", 1]', schema) == ""
