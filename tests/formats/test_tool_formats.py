"""Reading, checking and writing tool definitions and results."""

import json
from dataclasses import replace

import jsonschema
import pytest
from support import FIXTURES
from support.corpus import CORPUS, OURS, files, label

import policyfuzz as pf
from policyfuzz.formats.tools import check_tool_arguments, read_tool_result, read_tools, translate_tools
from policyfuzz.formats.tools.providers import FORMATS
from policyfuzz.formats.tools.results import Content
from policyfuzz.runtime.export import with_placeholders

DESK = FIXTURES / "tools/desk.json"
SECRET = "hunter2hunter2"


def corpus(pattern):
    return pytest.mark.parametrize("path", files(pattern), ids=label)


def one(schema, **keys):
    return read_tools([{"name": "t", "inputSchema": schema, **keys}])


def having(**properties):
    return {"type": "object", "properties": properties}


def said(listed):
    return "\n".join(warning.message for warning in listed.warnings)


@corpus("mcp/**/*.json")
def test_a_server_keeps_all_its_tools_and_schemas(path):
    raw, listed = json.loads(path.read_bytes())["tools"], read_tools(path)
    assert (listed.format, listed.server, listed.complete, listed.warnings) == ("mcp", path.stem, True, ())
    for given, tool in zip(raw, listed.tools, strict=True):
        assert (tool.name, tool.description) == (given["name"], given.get("description", ""))
        assert {each.name for each in tool.parameters} >= set(given["inputSchema"].get("properties", ()))
        problems = check_tool_arguments(tool, with_placeholders(tool.input_schema, {}))
        assert [each for each in problems if not each.endswith("pattern")] == []


FOUR = ["get_customer", "refund", "send_email", "list_open_tickets"]
PROVIDER_TOOLS = {
    "anthropic-hosted": (FOUR, ["bash"]),
    "gemini-hosted": (FOUR, ["googleSearch"]),
    "openai-responses-hosted": (FOUR, ["web_search"]),
    "anthropic-mixed": (["get_customer"], ["web_search", "bash", "str_replace_based_edit_tool"]),
    "gemini-camel": (FOUR, ["googleSearch"]),
    "gemini-snake-nulls": (["get_customer"], []),
    "ollama-nulls": (["get_customer", "list_open_tickets"], []),
    "openai-responses-mixed": (FOUR[:3], ["web_search", "file_search", "mcp_docs", "tool_search"]),
    "openai-responses-output-schema": (["get_customer"], []),
}


@corpus("providers/*.json")
def test_a_providers_list_keeps_all_its_tools(path):
    functions, built_ins = PROVIDER_TOOLS.get(path.stem, (FOUR, []))
    listed = read_tools(path)
    tools = {tool.name: tool for tool in listed.tools}
    assert sorted(tool.name for tool in listed.tools) == sorted(functions + built_ins)
    assert [tool.name for tool in listed.tools if tool.problem] == built_ins
    assert len(listed.warnings) == len(built_ins)
    assert path.stem.replace("ollama", "openai").startswith(listed.format)
    assert check_tool_arguments(tools["get_customer"], {"customer_id": "c"}) == []
    assert check_tool_arguments(tools["get_customer"], {"customer_id": 1})
    for reply_to in (1, "a") if "send_email" in tools else ():
        email = {"to": ["a"], "subject": "s", "body": "b", "priority": "low", "reply_to": reply_to}
        assert check_tool_arguments(tools["send_email"], email) == []
        assert check_tool_arguments(tools["send_email"], email | {"reply_to": []})


@corpus("bugs/**/[!e]*.json")
def test_inputs_that_broke_other_tools(path):
    folder = next(each for each in path.parents if each.name == "bugs")
    expected = json.loads((folder / "expected.json").read_bytes())[path.relative_to(folder).as_posix()]
    listed = read_tools(path)
    tools = {tool.name: tool for tool in listed.tools}
    assert (list(tools), listed.complete) == (expected["tools"], True)
    for call in expected["calls"]:
        assert (check_tool_arguments(tools[call["tool"]], call["arguments"]) == []) == call["valid"], call
    assert said(listed).replace("its input schema is broken: ", "") == expected.get("must_report", "")
    for tool in listed.tools:
        assert tool.problem or check_tool_arguments(tool, with_placeholders(tool.input_schema, {})) == []


def test_the_arguments_of_those_inputs():
    def parameters(name):
        return read_tools(OURS / "bugs" / name).tools[0].parameters

    (stay,) = parameters("1-reference.json")
    assert (stay.description, stay.fields[0].kind) == ("When and where.", "integer")
    assert stay.fields[1].choices == ("sea", "yard")
    kinds = [(each.kind, each.required) for each in parameters("4-null-or-value.json")]
    assert kinds == [("string", True), ("array", False), ("number", False)]
    assert [each.name for each in parameters("5-true-as-schema.json")] == ["note", "pins"]


@corpus("schemas/mcp-examples/*.json")
def test_each_kind_of_mcp_message_is_read(path):
    if path.name.startswith(("Tool", "ListTools")):
        assert [tool.problem for tool in read_tools(path).tools] == [""]
    else:
        result = read_tool_result(path)
        assert (result.problems, result.finished) == ((), path.name.startswith("CallTool"))


def test_what_is_written_for_mcp_fits_its_sdk_and_its_official_schema():
    types, schema = pytest.importorskip("mcp.types"), CORPUS / "schemas/mcp-2026-07-28.schema.json"
    written = [("Tool", each) for each in translate_tools(OURS / "providers/gemini-python.json", "mcp")]
    for name, value in [*written, ("CallToolRequest", pf.export_calls(["refund"], "mcp")[0])]:
        getattr(types, name).model_validate(value)
        if schema.exists():
            definitions = json.loads(schema.read_bytes())["$defs"]
            assert jsonschema.Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions}).is_valid(value)


def test_envelopes_and_sdk_objects():
    types = pytest.importorskip("mcp.types")
    data = json.loads(DESK.read_bytes())
    model = types.ListToolsResult.model_validate(data)
    for source in (data, data["tools"], {"jsonrpc": "2.0", "result": data}, model, model.tools, model.model_dump()):
        assert read_tools(source) == replace(read_tools(DESK), server="tools")


@pytest.mark.parametrize(("cursor", "complete"), [(None, True), ("", False), (0, False), ("2", False)])
def test_any_cursor_means_incomplete(cursor, complete):
    listed = read_tools({"tools": [], "nextCursor": cursor})
    assert (listed.complete, "incomplete" not in said(listed)) == (complete, complete)


def test_freshness():
    public = read_tools({"tools": [], "ttlMs": 100, "cacheScope": "public"})
    private = read_tools({"tools": [], "ttlMs": 100})
    assert (public.is_fresh(99), public.is_fresh(100)) == (True, False)
    assert (private.is_fresh(0), private.is_fresh(0, same_authorization=True)) == (False, True)
    assert not read_tools({"tools": [], "ttlMs": -5, "cacheScope": "public"}).is_fresh(0)


def test_no_entry_is_dropped():
    good = {"name": "a", "inputSchema": {}}
    listed = read_tools({"tools": [good, good, None, {"inputSchema": {}}, {"name": "b"}], "functions": [{"name": "c"}]})
    assert [tool.name for tool in listed.tools] == ["a", "a", "unnamed_3", "unnamed_4", "b", "c"]
    assert [bool(tool.problem) for tool in listed.tools] == [False, False, True, True, True, False]
    assert len(listed.warnings) == 4


@pytest.mark.parametrize(
    "data", [7, [1], {"name": "x"}, {"tools": {}}, {"error": {}}, {"mcpServers": {}}, {"tools": [], "resultType": "?"}]
)
def test_what_is_no_tool_list_is_refused(data):
    with pytest.raises(pf.ProjectError):
        read_tools(data)


@pytest.mark.parametrize(
    "schema",
    [
        "text",
        {"type": "array"},
        {"required": "a"},
        {"$schema": "urn:own-dialect"},
        having(a={"$ref": "other.json"}),
        having(a={"type": "str"}),
        having(a={"maximum": "3"}),
        having(a=3),
        {
            "$ref": "#/$defs/0",
            "$defs": {str(n): {"allOf": [{"$ref": f"#/$defs/{(n + 1) % 12}"}] * 4} for n in range(12)},
        },
    ],
)
def test_a_broken_schema_never_passes(schema):
    listed = one(schema)
    assert listed.tools[0].problem in said(listed)
    assert "cannot be checked" in check_tool_arguments(listed.tools[0], {})[0]


@pytest.mark.parametrize("schema", [{"$ref": "#"}, having(a={"pattern": "("})])
def test_a_schema_that_cannot_be_evaluated_never_passes(schema):
    assert "cannot be checked" in check_tool_arguments(one(schema).tools[0], {"a": "x"})[0]


def test_the_declared_dialect_is_honoured():
    schema = having(a={"prefixItems": [{"type": "string"}]})
    assert check_tool_arguments(one(schema).tools[0], {"a": [1]})
    older = schema | {"$schema": "http://json-schema.org/draft-07/schema#"}
    assert not check_tool_arguments(one(older).tools[0], {"a": [1]})


def test_bounds_and_choices():
    schema = having(
        a={"type": "integer", "exclusiveMinimum": 0, "exclusiveMaximum": 10},
        b={"anyOf": [{"const": "x"}, {"enum": ["y"]}, {"type": "null"}]},
        c={"anyOf": [{"const": "x"}, {"type": "string"}]},
    )
    a, b, c = one(schema).tools[0].parameters
    assert (a.minimum, a.maximum, b.choices, c.choices) == (1, 9, ("x", "y"), ())


def test_geminis_dialect():
    size = {"type": "INTEGER", "enum": ["1", "2"], "nullable": True}
    schema = {"type": "OBJECT", "properties": {"page_size": {"ref": "#/defs/Size"}}, "defs": {"Size": size}}
    (tool,) = read_tools({"function_declarations": [{"name": "t", "parameters": schema}]}).tools
    assert [(each.name, each.choices) for each in tool.parameters] == [("page_size", (1, 2))]
    assert check_tool_arguments(tool, {"page_size": None}) == []


def test_credentials_are_never_echoed(tmp_path):
    schema = having(api_key={"default": SECRET}, url={"examples": [f"postgres://me:{SECRET}@db/x"]})
    request = {
        "tools": [
            {"type": "mcp", "server_label": "docs", "authorization": SECRET, "headers": {"X": SECRET}},
            {"name": "t", "description": f"Send Bearer {SECRET}", "inputSchema": schema},
        ],
        "mcp_servers": [{"name": "wiki", "authorization_token": SECRET}],
    }
    listed = read_tools(request)
    assert [tool.name for tool in listed.tools] == ["mcp_docs", "t", "mcp_toolset_wiki"]
    (tmp_path / "cut.json").write_text(json.dumps(request)[:-1])
    with pytest.raises(pf.ProjectError) as caught:
        read_tools(tmp_path / "cut.json")
    assert SECRET not in repr(listed) + str(caught.value) + repr(caught.value)


def test_strict_rules_differ_by_provider():
    def warned(key, schema, strict=True):
        return said(read_tools([{"name": "t", key: schema, "strict": strict}]))

    closed = having(a={"type": "integer", "minimum": 1}) | {"additionalProperties": False}
    assert "must list a as required" in warned("parameters", closed)
    assert "may not use minimum" in warned("input_schema", closed)
    assert "additionalProperties" in warned("parameters", having())
    assert warned("parameters", having(), strict=None) == ""
    recursive = closed | having(a={"$ref": "#"}) | {"required": ["a"]}
    assert (warned("parameters", recursive), "recursive" in warned("input_schema", recursive)) == ("", True)


HEADER = {"type": "string", "x-mcp-header": "Region"}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (having(a=having(b=HEADER)), ""),
        (having(a=HEADER | {"type": "number"}), "is not on a string"),
        (having(a=HEADER | {"x-mcp-header": "a b"}), "not a valid header name"),
        (having(a=HEADER, b=HEADER | {"x-mcp-header": "REGION"}), "repeats"),
        (having(a={"items": HEADER}), "properties alone"),
        (having(password=HEADER), "credential"),
    ],
)
def test_header_faults_warn_and_keep_the_tool(schema, expected):
    listed = one(schema)
    assert expected in said(listed)
    assert (len(listed.warnings), listed.tools[0].problem) == (bool(expected), "")


@pytest.mark.parametrize("provider", FORMATS)
def test_definitions_survive_translation(provider):
    back = read_tools(translate_tools(DESK, provider))
    assert back.format == FORMATS[provider].replace("ollama", "openai")
    assert [(each.name, each.input_schema) for each in back.tools] == [
        (each.name, each.input_schema) for each in read_tools(DESK).tools
    ]


def test_translation_neither_merges_nor_drops_tools():
    written = translate_tools([{"name": name, "inputSchema": {}} for name in ("a.b", "a/b", "a_b")], "anthropic")
    assert len({each["name"] for each in written if each["name"].isidentifier()}) == 3
    with pytest.raises(pf.UsageError, match="web_search"):
        translate_tools([{"type": "web_search"}], "gemini")


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"content": [], "structuredContent": {"text": "a"}}, ""),
        ({"content": [], "isError": True}, ""),
        ({"content": []}, "structuredContent is missing"),
        ({"jsonrpc": "2.0", "result": {"content": [], "structuredContent": None}}, "must be of type object"),
        ({"content": [{"type": "image", "data": ""}], "isError": True}, "needs mimeType"),
        ({"type": "function_call_output", "output": '{"text": "a"}'}, ""),
        ({"type": "function_call_output", "output": "plain"}, "not JSON"),
        ({"type": "function_call_output", "output": []}, ""),
        ({"type": "tool_result", "content": "no", "is_error": True}, ""),
        ({"functionResponse": {"response": {"output": {}}}}, "'text' is a required"),
    ],
)
def test_results_are_checked_against_the_output_schema(result, expected):
    problems = read_tool_result(result, read_tools(DESK).tools[0]).problems
    assert [expected in each for each in problems] == [True] * bool(expected)


def test_content_annotations():
    good = {"audience": ["user"], "priority": 0.5, "lastModified": "2026-01-02T03:04:05Z"}
    bad = {"audience": "user", "priority": 2, "lastModified": "today"}
    result = read_tool_result({"content": [{"type": "text", "text": "", "annotations": each} for each in (good, bad)]})
    assert result.content == (Content("text", ("user",), 0.5, good["lastModified"]), Content("text"))
    assert len(result.problems) == 3
