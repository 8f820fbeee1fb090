"""No tool or argument goes unread, and schemas mean what their authors' tools take them to mean."""

import json
import random
from typing import Any

import pytest
from pydantic import BaseModel
from support import FIXTURES

import policyfuzz as pf

FAULTS = FIXTURES / "faults"
AMOUNT = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
READ = {"type": "function", "name": "read", "parameters": {"type": "object"}}
WIPE = {"type": "function", "name": "wipe", "parameters": AMOUNT}
BEDROCK = json.loads((FAULTS / "bedrock-tools.json").read_bytes())


def names(source):
    return [tool.name for tool in pf.read_tools(source).tools]


def tool_with(schema):
    return pf.read_tools([{"name": "t", "inputSchema": schema}]).tools[0]


def problems(schema, value):
    return pf.check_tool_arguments(tool_with({"properties": {"a": schema}}), {"a": value})


def test_additional_tools_are_read():
    assert names(FAULTS / "additional-tools.json") == ["a", "wipe"]


@pytest.mark.parametrize(
    "rest",
    [
        {"input": [{"type": "tool_search_output", "tools": [WIPE]}] * 2},
        {"input": [{"type": "mcp_list_tools", "tools": [{"name": "wipe", "input_schema": AMOUNT}]}]},
        {
            "messages": [
                {"content": [{"type": "tool_addition", "tool": {"type": "tool_definition", "definition": WIPE}}]}
            ]
        },
        {"messages": [{"role": "system", "tools": [READ, WIPE]}]},
        {"config": {"tools": [{"function_declarations": [{"name": "wipe"}]}]}},
        {"extra_body": {"functions": [{"name": "wipe"}]}},
        {"agents": [{"tools": {"wipe": {"inputSchema": AMOUNT}}}]},
        {"never_seen": {"before": [WIPE]}},
    ],
)
def test_a_tool_anywhere_in_a_request_is_read_once(rest):
    assert names({"tools": [READ]} | rest) == ["read", "wipe"]


def test_a_request_needs_no_main_list():
    assert names({"input": [{"type": "additional_tools", "tools": [WIPE]}]}) == ["wipe"]


def test_calls_results_and_choices_are_not_tools():
    data = {"tools": ["hammer"], "name": "x", "parameters": {}}
    messages = [
        {"tool_calls": [{"type": "function", "function": {"name": "old", "arguments": "{}"}}]},
        {"content": [{"type": "tool_use", "name": "read", "input": data}]},
        {"parts": [{"functionResponse": {"name": "read", "response": data}}]},
    ]
    choice = {"type": "allowed_tools", "tools": [{"type": "function", "name": "read"}]}
    assert names({"tools": [READ], "messages": messages, "tool_choice": choice}) == ["read"]


@pytest.mark.parametrize(
    "rest",
    [
        {"cachedContent": "c/1"},
        {"prompt": {"id": "p"}},
        {"mcpServers": {"files": {}}},
        {"previous_response_id": "resp_1"},
        {"conversation": {"id": "conv_1"}},
    ],
)
def test_tools_that_are_kept_elsewhere_are_reported(rest):
    listed = pf.read_tools({"tools": [READ]} | rest)
    assert ["not listed here" in warning.message for warning in listed.warnings] == [True]


def test_an_unknown_wrapper_is_reported_and_its_tools_are_read():
    listed = pf.read_tools([{"type": "toolbox", "tools": [WIPE]}])
    assert [(tool.name, bool(tool.problem)) for tool in listed.tools] == [("toolbox", True), ("wipe", False)]


def test_every_level_of_a_bedrock_request_gives_the_arguments():
    config = BEDROCK["toolConfig"]
    (entry,) = config["tools"]
    as_text = {"toolSpec": {"name": "refund", "inputSchema": {"json": json.dumps(AMOUNT)}}}
    cached = [entry, {"cachePoint": {"type": "default"}}]
    for source in (BEDROCK, config, [entry], entry, entry["toolSpec"], [entry["toolSpec"]], as_text, cached):
        listed = pf.read_tools(source)
        assert [(tool.name, tool.input_schema) for tool in listed.tools] == [("refund", AMOUNT)]
        assert (listed.format, listed.warnings) == ("bedrock", ())


@pytest.mark.parametrize(
    ("entry", "key"),
    [
        ({"type": "function", "name": "t", "schema": AMOUNT}, "schema"),
        ({"type": "function", "function": {"name": "t", "paramters": AMOUNT}}, "paramters"),
        ({"type": "function", "function": {"name": "t"}, "parameters": AMOUNT}, "parameters"),
        ({"name": "t", "parameters": {}, "args_schema": AMOUNT}, "args_schema"),
        ({"name": "t", "inputSchema": {"jsonSchema": AMOUNT}}, "jsonSchema"),
        ({"name": "t", "inputSchema": {"type": "object", "fields": AMOUNT["properties"]}}, "fields"),
        ({"name": "t", "parameters": {"amount": "int"}}, "amount"),
        ({"name": "t", "inputSchema": {}, "input_schema": AMOUNT}, "input_schema"),
    ],
)
def test_a_schema_under_an_unknown_key_is_not_taken_for_no_arguments(entry, key):
    (tool,) = pf.read_tools([entry]).tools
    assert key in tool.problem
    assert "cannot be checked" in pf.check_tool_arguments(tool, {})[0]


def test_functions_in_an_sdk_object_are_read_from_their_signatures():
    class Config(BaseModel):
        tools: list[Any]

    def refund(amount: int):
        """Pay back."""

    def opaque(connection: random.Random): ...

    first, second = pf.read_tools(Config(tools=[refund, opaque])).tools
    assert (first.name, first.description, first.parameters[0].kind) == ("refund", "Pay back.", "integer")
    assert (second.name, second.problem) == ("opaque", "it has no input schema")


def test_a_langchain_tool_keeps_its_schema():
    tools = pytest.importorskip("langchain_core.tools")

    @tools.tool
    def refund(amount: int):
        """Pay back."""

    (tool,) = pf.read_tools([refund]).tools
    assert [(each.name, each.kind, each.required) for each in tool.parameters] == [("amount", "integer", True)]


def test_every_amount_in_cents_is_a_multiple_of_a_cent():
    (tool,) = pf.read_tools(FAULTS / "cents.tools.json").tools
    for cents in [1999, *random.Random(0).sample(range(-(10**9), 10**9), 50)]:
        assert pf.check_tool_arguments(tool, {"customer": "c", "amount": cents / 100}) == []
        assert pf.check_tool_arguments(tool, {"customer": "c", "amount": (cents * 10 + 1) / 1000})


@pytest.mark.parametrize(
    ("step", "value", "valid"),
    [(0.1, 0.3, True), (1e-8, 3e-8, True), (0.05, 0.12, False), (0.3, 1e17, False), (2, float("inf"), False)],
)
def test_multiples_are_decimal(step, value, valid):
    assert (problems({"multipleOf": step}, value) == []) == valid


def test_unicode_classes_in_patterns_are_checked():
    listed = pf.read_tools(FAULTS / "unicode-pattern.json")
    assert (listed.warnings, pf.check_tool_arguments(listed.tools[0], {"name": "Größe 2"})) == ((), [])
    assert pf.check_tool_arguments(listed.tools[0], {"name": "a!"}) == ["arguments.name breaks the schema's pattern"]


@pytest.mark.parametrize("closing", ["additionalProperties", "unevaluatedProperties"])
def test_patterns_of_names_are_checked(closing):
    schema = {"patternProperties": {r"^\p{Lu}": {"type": "integer"}, "^.$": {"minimum": 1}}, closing: False}
    assert problems(schema, {"É": 1}) == []
    assert all(problems(schema, value) for value in ({"É": "x"}, {"É": 0}, {"éé": 1}))


@pytest.mark.parametrize("pattern", [r"(?i)^A", r"^[(?#a]+$", r"^(?!b)(?<n>a){1,900000}$", r"(?i:A)|\(?x"])
def test_usual_patterns_match(pattern):
    assert problems({"pattern": pattern}, "a") == []


@pytest.mark.parametrize(
    "pattern",
    ["(", "((a{999}){999}){999}", "(?x)a{9 999 999}", "(a{999})(?i){999}", "(?R)", "a{e<=1}", "(" * 900 + ")" * 900],
    ids=["unclosed", "huge", "spaced count", "count after flags", "recursive", "fuzzy", "deep"],
)
def test_a_pattern_that_cannot_be_used_warns_on_reading(pattern):
    listed = pf.read_tools([{"name": "t", "inputSchema": {"properties": {"a": {"pattern": pattern}}}}])
    assert "pattern" in listed.warnings[0].message
    assert "cannot be checked" in pf.check_tool_arguments(listed.tools[0], {"a": "x"})[0]


SLOW, BAIT = "^(a|a)+$", "a" * 60 + "!"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"not": {"pattern": SLOW}}, BAIT),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW}, BAIT),
        ({"$ref": "#/properties/a/x", "x": {"patternProperties": {SLOW: True}}}, {BAIT: 1}),
    ],
)
def test_a_pattern_that_never_ends_is_given_up(schema, value, monkeypatch):
    monkeypatch.setattr("policyfuzz.formats.tools.validation._SECONDS", 0.05)
    assert "takes too long" in problems(schema, value)[0]


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-responses"])
@pytest.mark.parametrize("key", ["oneOf", "anyOf", "allOf"])
def test_a_root_that_the_provider_refuses_is_not_written(provider, key):
    source = (FAULTS / "root-oneof.json").read_text().replace("oneOf", key)
    with pytest.raises(pf.UsageError, match=f"find_order .* {key} at the root"):
        pf.translate_tools(source, provider)
    assert key in pf.translate_tools(source, "mcp")[0]["inputSchema"]


@pytest.mark.parametrize("reference", ["#/$defs/a~1b%20c", "#/x/0", "#count", "urn:own#count", "urn:own#/x/0"])
def test_references_inside_the_schema_resolve(reference):
    count = {"type": "integer", "$anchor": "count"}
    schema = {"$id": "urn:own", "$defs": {"a/b c": count}, "x": [count], "properties": {"a": {"$ref": reference}}}
    assert tool_with(schema).parameters[0].kind == "integer"


@pytest.mark.parametrize("reference", ["#/x/first", "#/x/0/y", "#/x/1", "#nowhere", "#a/b", "other.json#/x"])
def test_other_references_are_a_problem(reference):
    assert "schema is broken" in tool_with({"x": [1], "properties": {"a": {"$ref": reference}}}).problem
