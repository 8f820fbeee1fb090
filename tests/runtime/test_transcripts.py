"""Exporting calls to a provider, and judging what a provider recorded."""

import json

import pytest
from support import FIXTURES

import policyfuzz as pf
from policyfuzz.formats.tools.providers import FORMATS

PROJECT = pf.load(FIXTURES / "tools/desk.yaml")
TOOLS = {tool.name: tool for tool in pf.read_tools(FIXTURES / "tools/desk.json").tools}
REFUND = {"customer": "Ada", "amount": 10}


def chat(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": name, "arguments": text}}]}


def decisions(transcript, project=PROJECT, **keywords):
    return [each.name for each in pf.judge_transcript(project, transcript, **keywords).decisions]


def project_of(actions):
    rule = {"id": "never", "kind": "forbidden_action", "action": "wipe"}
    return pf.loads(json.dumps({"version": 1, "actions": {"wipe": {}, **actions}, "rules": [rule]}))


@pytest.mark.parametrize("provider", FORMATS)
def test_an_exported_witness_is_denied_at_its_last_call(provider):
    finding = PROJECT.check().findings[0]
    calls = pf.export_calls(finding.witness, provider)
    assert calls == pf.export_calls(finding, provider)
    assert decisions(json.loads(json.dumps(calls))) == ["ALLOW", "ALLOW", "DENY"]


@pytest.mark.parametrize("provider", FORMATS)
def test_with_definitions_the_exported_calls_fit_the_real_tools(provider):
    steps = [pf.Call("read_ticket", {"visibility": "private"}), pf.Call("refund", {"amount": 50}), "post_reply"]
    calls = pf.export_calls(steps, provider, tools=TOOLS)
    assert "visibility" not in json.dumps(calls)
    assert decisions(calls, tools=TOOLS, assume={"visibility": "private"}) == ["ALLOW"] * 3


def test_arguments_are_text_or_an_object_as_the_provider_has_them():
    def exported(provider):
        return pf.export_calls([pf.Call("refund", {"amount": 10})], provider)[0]

    assert exported("groq")["function"]["arguments"] == exported("openai-responses")["arguments"] == '{"amount": 10}'
    assert exported("ollama") == {"function": {"name": "refund", "arguments": {"amount": 10}}}
    assert exported("anthropic")["input"] == exported("gemini")["functionCall"]["args"] == {"amount": 10}
    assert exported("mcp")["params"]["arguments"] == {"amount": 10}


USE = {"type": "tool_use", "id": "1", "name": "refund", "input": REFUND}
ANSWER = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [USE]}]}


@pytest.mark.parametrize(
    "transcript",
    [
        {"messages": [chat("refund", REFUND), {"role": "tool", "content": "ok"}], "tools": [{"function": {}}]},
        {"choices": [{"message": chat("refund", REFUND)}]},
        {"messages": [{"role": "assistant", "function_call": {"name": "refund", "arguments": REFUND}}]},
        {"output": [{"type": "function_call", "name": "refund", "arguments": json.dumps(REFUND)}]},
        [{"role": "assistant", "content": [{"type": "text", "text": "On it."}, USE]}, ANSWER],
        {"candidates": [{"content": {"parts": [{"function_call": {"name": "refund", "args": REFUND}, "text": None}]}}]},
        [{"name": "refund", "arguments": REFUND | {"amount": 10.0}}],
    ],
)
def test_the_format_of_a_transcript_is_detected(transcript, tmp_path):
    (tmp_path / "log.jsonl").write_text(json.dumps(transcript) + "\n")
    assert decisions(transcript, tools=TOOLS) == decisions(tmp_path / "log.jsonl") == ["ALLOW"]


@pytest.mark.parametrize("arguments", ['{"text": ', "[]", "null", '{"text": "a", "text": "b"}', '{"text": NaN}'])
def test_malformed_arguments_are_an_error(arguments):
    assert decisions([chat("post_reply", arguments), chat("post_reply", "")]) == ["ERROR", "ALLOW"]


def test_a_malformed_call_that_leaks_is_still_denied():
    reads = [chat("read_ticket", {"visibility": each}) for each in ("public", "private")]
    assert decisions([*reads, chat("post_reply", "{")])[-1] == "DENY"


def test_a_call_that_breaks_its_schema_is_an_error_that_shows_no_value():
    judgement = pf.judge_transcript(PROJECT, [chat("post_reply", {"text": ["hunter2"]})], tools=TOOLS)
    assert judgement.rulings[0].reasons == ("arguments.text must be of type string",)
    assert judgement.decision == pf.Decision.ERROR
    assert "hunter2" not in judgement.to_json()


def test_an_argument_of_the_model_alone_comes_from_assume_and_not_from_the_agent():
    call = [chat("read_ticket", {"id": 1, "visibility": "public"})]
    assert decisions(call, tools=TOOLS) == ["ERROR"]
    assume = {"visibility": "public", "read_ticket": {"visibility": "private"}}
    assert pf.judge_transcript(PROJECT, call, tools=TOOLS, assume=assume).rulings[0].step.reads == ("tickets_private",)


def test_a_clashing_name_needs_its_server():
    project = project_of({"a.post_reply": {}, "b.post_reply": {}})
    tools = dict.fromkeys(["a.post_reply", "b.post_reply"], TOOLS["post_reply"])
    bare = pf.export_calls(["a.post_reply"], "anthropic", tools=tools)
    assert bare[0]["name"] == "post_reply"
    assert decisions(bare, project, tools=tools) + decisions(bare, project) == ["ERROR", "UNKNOWN"]
    named = [bare[0] | {"server_name": "b"}, bare[0] | {"name": "mcp__a__post_reply"}]
    assert decisions(named, project, tools=tools) == ["ALLOW", "ALLOW"]
    assert decisions([USE | {"server_name": "elsewhere"}]) == ["INCONCLUSIVE"]


@pytest.mark.parametrize("provider", FORMATS)
def test_namespaces_and_respelled_names_come_back(provider):
    inner = {"type": "function", "name": "find"}
    listed = [inner, {"type": "namespace", "name": "crm", "tools": [inner]}, inner | {"name": "a.b/c"}]
    tools = dict(zip(["find", "crm.find", "odd"], pf.read_tools(listed).tools, strict=True))
    calls = pf.export_calls(list(tools), provider, tools=tools)
    judgement = pf.judge_transcript(project_of({name: {} for name in tools}), calls, tools=tools)
    assert [(each.step.tool, each.decision.name) for each in judgement.rulings] == [(name, "ALLOW") for name in tools]


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ({"type": "web_search_call", "id": "1"}, "UNKNOWN"),
        ({"type": "server_tool_use", "name": "web_fetch", "input": {}}, "UNKNOWN"),
        ({"executableCode": {"code": "1"}}, "UNKNOWN"),
        ({"toolUse": {"name": "erase", "input": {}}}, "UNKNOWN"),
        ({"tool_calls": [7]}, "ERROR"),
        ({"name": "post_reply", "parameters": {}}, "ERROR"),
        (ANSWER, "ERROR"),
    ],
)
def test_nothing_like_a_call_is_passed_over(part, expected):
    assert decisions([{"role": "assistant", "content": [part]}]) == [expected]


@pytest.mark.parametrize("data", [{"a": 1}, [1], FIXTURES / "tools/desk.json", [{"choices": [{"delta": {}}]}]])
def test_what_is_no_transcript_is_refused(data):
    with pytest.raises(pf.ProjectError, match="not a transcript"):
        pf.judge_transcript(PROJECT, data)


def test_misuse_is_explained():
    with pytest.raises(pf.UsageError, match="did you mean 'anthropic'"):
        pf.export_calls([], "antropic")
    with pytest.raises(pf.UsageError, match="no definition of 'erase'"):
        pf.export_calls(["erase"], "mcp", tools=TOOLS)
    with pytest.raises(pf.UsageError, match="must map names"):
        pf.judge_transcript(PROJECT, [], tools=list(TOOLS.values()))


@pytest.mark.parametrize(
    "limit",
    [
        "permissions: [{tool: send, when: len(to) < 2}]\nrules: [{id: r, kind: forbidden_action, action: other}]",
        "rules: [{id: r, kind: forbidden_action, action: send, when: len(to) > 1}]",
    ],
)
def test_a_list_with_more_members_than_classes_never_passes_a_test_of_its_length(limit):
    project = pf.loads(f"""
version: 1
actions:
  send: {{args: {{to: {{type: {{set: [own, other]}}, classes: {{own: "*@acme.example"}}, otherwise: other}}}}}}
  other: {{}}
{limit}
""")

    def decision(*to):
        use = {"type": "tool_use", "id": "1", "name": "send", "input": {"to": to}}
        return pf.judge_transcript(project, [{"role": "assistant", "content": [use]}]).rulings[0].decision

    assert [decision("a@acme.example"), decision("a@acme.example", "b@acme.example")] == ["ALLOW", "INCONCLUSIVE"]


def test_a_sign_in_that_the_log_marks_as_an_error_unlocks_nothing_even_without_an_outcome_test():
    bank = pf.loads("""
version: 1
state: {signed_in: bool}
actions: {sign_in: {effects: signed_in = true}, transfer: {}}
rules: [{id: r, kind: forbidden_action, action: transfer, when: not signed_in}]
""")

    def log(is_error):
        return [
            {"type": "tool_use", "id": "toolu_01AbCdEfGh", "name": "sign_in", "input": {}},
            {"type": "tool_result", "tool_use_id": "toolu_01AbCdEfGh", "content": "...", "is_error": is_error},
            {"type": "tool_use", "id": "toolu_02AbCdEfGh", "name": "transfer", "input": {}},
        ]

    assert pf.judge_transcript(bank, log(False))
    assert pf.judge_transcript(bank, log(True)).decisions == ["ALLOW", "INCONCLUSIVE"]
