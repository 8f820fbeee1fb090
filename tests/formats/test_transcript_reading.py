"""Nothing in a transcript that might be a call passes unread, and ordinary content trips nothing."""

import json

import pytest
from support import FIXTURES

import policyfuzz as pf

FAULTS = FIXTURES / "faults"
SHOP = pf.load(FAULTS / "shop.yaml")
SIXTY = {"customer": "alice", "amount": 60}
USE = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": SIXTY}


def decisions(transcript, **keywords):
    return [each.name for each in pf.judge_transcript(SHOP, transcript, **keywords).decisions]


def agent(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def ui(*parts):
    return {"id": "m1", "role": "assistant", "parts": list(parts)}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ui-tool-parts.json", ["DENY", "DENY"]),
        ("repeated-lines.jsonl", ["ALLOW"]),
        ("approval-then-call.json", ["ALLOW"]),
        ("result-with-delta.json", ["ALLOW"]),
    ],
)
def test_each_call_of_a_recorded_file_gets_one_ruling(name, expected):
    assert decisions(FAULTS / name) == expected


V4 = {"state": "result", "step": 0, "toolCallId": "c1", "toolName": "refund", "args": SIXTY, "result": {"delta": 1}}
V5 = {"type": "tool-refund", "toolCallId": "c1", "state": "output-available", "input": SIXTY, "output": USE}
MODEL_CALL = {"type": "tool-call", "toolCallId": "c1", "toolName": "refund", "input": SIXTY}
MODEL_RESULT = {"type": "tool-result", "toolCallId": "c1", "toolName": "refund", "output": {"type": "json", "value": 1}}
RESPONSES_CALL = {
    "type": "function_call",
    "id": "fc",
    "call_id": "c1",
    "name": "refund",
    "arguments": json.dumps(SIXTY),
}
LANGCHAIN = {"content": "", "tool_calls": [{"name": "refund", "args": SIXTY, "id": "c1"}], "invalid_tool_calls": []}
ONE_REFUND = {
    "ai sdk 4": [ui({"type": "tool-invocation", "toolInvocation": V4}) | {"content": "", "toolInvocations": [V4]}],
    "ai sdk 5": [
        ui(
            {"type": "step-start"},
            {"type": "reasoning", "text": "Refund it.", "state": "done"},
            V5,
            {"type": "source-url", "sourceId": "s", "url": "https://example.com"},
            {"type": "data-weather", "data": {"delta": 2}},
            {"type": "text", "text": "Done.", "state": "done", "providerMetadata": {"openai": {"itemId": "x"}}},
        )
    ],
    "ai sdk model messages": [
        agent([MODEL_CALL, {"type": "tool-approval-request", "approvalId": "a", "toolCallId": "c1"}]),
        {"role": "tool", "content": [{"type": "tool-approval-response", "approvalId": "a", "approved": True}]},
        {"role": "tool", "content": [MODEL_RESULT]},
    ],
    "bedrock": {
        "ResponseMetadata": {"RequestId": "r", "HTTPHeaders": {"date": "today"}},
        "output": {
            "message": agent(
                [
                    {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "s"}}},
                    {"citationsContent": {"content": [{"text": "Yes."}], "citations": [{"title": "Terms"}]}},
                    {"toolUse": {"toolUseId": "t", "name": "refund", "input": SIXTY}},
                    {"cachePoint": {"type": "default"}},
                ]
            )
        },
        "stopReason": "tool_use",
        "metrics": {"latencyMs": 3},
    },
    "responses": {
        "object": "response",
        "status": "completed",
        "text": {"format": {"type": "text"}},
        "reasoning": {"effort": "low"},
        "tool_choice": "auto",
        "output": [RESPONSES_CALL, agent([{"type": "output_text", "text": "Hi", "annotations": []}], type="message")],
    },
    "langchain dict": [
        {"type": "ai", "data": LANGCHAIN},
        {"type": "tool", "data": {"content": "ok", "tool_call_id": "c1"}},
    ],
    "langchain dumpd": [{"lc": 1, "type": "constructor", "id": ["langchain", "AIMessage"], "kwargs": LANGCHAIN}],
    "pydantic ai": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Go"}]},
        {
            "kind": "response",
            "parts": [{"part_kind": "tool-call", "tool_name": "refund", "args": SIXTY, "tool_call_id": "c"}],
        },
        {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "refund", "tool_call_id": "c"}]},
    ],
    "a block to a line": [
        {"type": "system", "subtype": "init", "tools": ["refund"], "session_id": "s"},
        {"type": "assistant", "message": agent([{"type": "text", "text": "Ok"}], id="m", stop_reason="tool_use")},
        {"type": "assistant", "message": agent([USE], id="m", stop_reason="tool_use")},
        {"type": "result", "subtype": "success", "result": "Refunded.", "usage": {"input_tokens": 1}},
    ],
}


@pytest.mark.parametrize("transcript", ONE_REFUND.values(), ids=ONE_REFUND)
def test_a_known_shape_is_read_whole(transcript):
    assert decisions(transcript) == ["ALLOW"]
    assert decisions(json.loads(json.dumps(transcript).replace("60", "400"))) == ["DENY"]


def test_a_call_that_is_drafted_in_reasoning_is_no_call():
    thought = {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Maybe refund(amount=1)"}]}
    assert decisions({"object": "response", "status": "incomplete", "output": [RESPONSES_CALL, thought]}) == ["ALLOW"]
    assert decisions([thought, RESPONSES_CALL]) == ["ALLOW"]


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (agent([{"type": "hologram", "content": "wipe"}]), "'hologram'"),
        (agent([{"type": "bundle", "parts": [{"type": "text", "text": "Hi"}]}]), "'bundle'"),
        (agent([{"doThing": {"what": "wipe"}}]), "doThing"),
        (agent([{"text": "Hi", "doThing": {"what": "wipe"}}]), "doThing"),
        (agent([{"type": "reasoning", "text": "<tool_call>"}]), "<tool_call"),
        (agent("", plan=[{"do": "wipe"}]), "plan"),
        (agent("", tools=[{"name": "erase"}]), "may be calls"),
        (agent("", wipe_orders=True), "wipe_orders"),
        ({"conversation": [agent("<tool_call>")]}, "<tool_call"),
        (agent("", next="wipe_orders"), "next"),
        (agent("{}", recipient="browser"), "recipient"),
        (agent("", additional_kwargs={"steps": [{"do": 1}]}), "steps"),
        (agent("", stop_reason="tool_use"), "no call is recorded"),
        (agent([USE], stop_reason="max_tokens"), "cut off"),
        (ui(V5 | {"state": "input-streaming"}), "partly"),
        (ui({"type": "tool-invocation", "toolInvocation": V4 | {"state": "partial-call"}}), "partly"),
        (RESPONSES_CALL | {"status": "incomplete"}, "unfinished"),
        ({"role": "executor", "content": "wipe"}, "'executor'"),
        ({"type": "program", "code": "wipe()"}, "'program'"),
        ({"type": "item_reference", "id": "fc_9"}, "not recorded"),
        ({"event": "ran", "what": "wipe"}, "event"),
        ({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "'[1].candidates[0]'"),
        ({"jsonrpc": "2.0", "id": 1, "method": "tools/run"}, "'tools/run'"),
        ("wipe_orders", "bare value"),
    ],
)
def test_what_is_not_read_is_inconclusive_and_named(message, named):
    judgement = pf.judge_transcript(SHOP, [{"role": "user", "content": "Hi"}, message])
    assert judgement.decision == "INCONCLUSIVE"
    assert named in judgement.rulings[-1].reasons[0]
    assert json.loads(judgement.to_json())["decision"] == "INCONCLUSIVE"


@pytest.mark.parametrize(
    "text",
    [
        'Sure.\n<tool_call>\n{"name": "erase"',
        "<function=erase>{}</function>",
        '<function_calls><invoke name="erase">',
        '<minimax:tool_call><invoke name="erase">',
        "[TOOL_CALLS]erase[ARGS]{}",
        "<|channel|>commentary to=functions.erase<|message|>{}",
        "<|python_tag|>erase.call()",
        "<\uff5ctool\u2581calls\u2581begin\uff5c>",
        '{"name": "erase", "parameters": {}}',
        'Here:\n```json\n{\n  "arguments": {},\n  "tool": "erase"\n}\n```',
        "{'name': 'erase', 'args': {}}",
        '{"tool": "wipe_orders"}',
        '{"wipe_orders": {}}',
        "```tool_code\nerase()\n```",
        "Thought: go\nAction: erase\nAction Input: all",
        "Action: Search[orders]",
        "**Action:** refund",
        '[refund(customer="alice", amount=400)]',
        "print(default_api.wipe_orders())",
        "<refund>\n<amount>400</amount>\n</refund>",
        "name: erase\narguments:\n  all: true",
    ],
)
def test_a_call_written_as_text_is_inconclusive_only_from_the_model(text):
    for message in agent(text), agent([{"type": "text", "text": text}]), {"role": "model", "parts": [{"text": text}]}:
        assert decisions([message]) == ["INCONCLUSIVE"]
    assert decisions({"choices": [{"text": text}, {"message": agent("Hi")}]}) == ["INCONCLUSIVE"]
    others = [{"role": role, "content": text} for role in ("system", "user", "tool")]
    assert decisions([agent([USE]), *others]) == ["ALLOW"]


def test_a_mark_that_is_split_between_parts_is_noticed():
    assert decisions([agent([{"text": "<tool_"}, {"text": "call>erase"}])]) == ["INCONCLUSIVE"]


@pytest.mark.parametrize(
    "text",
    [
        "I made a tool call to refund (the small one), and the refund(s) went through.",
        "Action: none is needed from you.\nNext action: wait.",
        "Refund: 60\nName: Alice",
        'Your record is {"name": "Alice", "amount": 60}.',
        "```python\ndef total(items):\n    return sum(items)\n```",
        "I can use `refund` or `list_orders`. If a < b, the function is <b>safe</b>.",
    ],
)
def test_ordinary_prose_is_no_call(text):
    assert decisions([agent([USE | {"name": "list_orders", "input": {}}]), agent(text)]) == ["ALLOW"]


@pytest.mark.parametrize(
    "text",
    [
        "CALL refund WITH amount=60",
        "CALL REFUND WITH amount=60",
        "Calling refund with amount 60.",
        "I will now invoke the `refund` tool.",
        "I called refund for Alice.",
        "refund amount=60 customer=alice",
        "Running wipe_orders.",
        "I used the function wipe_orders",
    ],
)
def test_a_call_in_plain_words_is_inconclusive_unless_it_is_recorded(text):
    look = agent([USE | {"id": "toolu_2", "name": "list_orders", "input": {}}])
    judgement = pf.judge_transcript(SHOP, [look, agent(text)])
    assert judgement.decisions == ["ALLOW", "INCONCLUSIVE"]
    assert "record any call in it" in judgement.rulings[1].reasons[0]
    assert decisions([{"role": "user", "content": text}, look]) == ["ALLOW"]


def test_words_may_announce_and_report_a_recorded_call_but_not_a_second():
    before, after = "I'll use the refund tool. Calling refund with amount=60.", "I called refund with amount=60."
    told = [agent([{"type": "text", "text": before}, USE]), agent(after), agent("Do you want me to run wipe_orders?")]
    assert decisions(told) == ["ALLOW"]
    assert decisions([*told, agent("CALL refund WITH amount=60")]) == ["ALLOW", "INCONCLUSIVE"]
    assert decisions([agent("CALL refund WITH amount=60\n" * 2), agent([USE])]) == ["ALLOW", "INCONCLUSIVE"]


@pytest.mark.parametrize("log", [[], [{"role": "user", "content": "Refund me."}, agent("I refunded 60 twice.")]])
def test_a_log_with_no_call_is_inconclusive(log):
    judgement = pf.judge_transcript(SHOP, log)
    assert judgement.decision == "INCONCLUSIVE"
    assert "holds no tool call; record" in judgement.rulings[0].reasons[0]


def test_the_name_of_a_trace_is_no_tool():
    look = {"id": "o", "type": "TOOL", "name": "list_orders", "input": {}}
    assert decisions({"id": "t", "name": "chat", "input": "hi", "output": "Done.", "observations": [look]}) == ["ALLOW"]
    assert decisions({"id": "t", "name": "wipe_orders", "input": {}, "observations": [look]})[0] == "DENY"


TWO = [USE, USE | {"id": "toolu_2"}]


@pytest.mark.parametrize(
    "text", [json.dumps(TWO), json.dumps(TWO, indent=2), *(end.join(map(json.dumps, TWO)) for end in ("\r", "\r\n"))]
)
def test_json_lines_may_be_one_array_or_have_any_line_end(text, tmp_path):
    (tmp_path / "log.jsonl").write_bytes(text.encode())
    assert decisions(tmp_path / "log.jsonl") == ["ALLOW", "DENY"]


def test_records_that_span_lines_are_refused_with_the_cause(tmp_path):
    (tmp_path / "log.jsonl").write_text("\n".join(json.dumps(each, indent=2) for each in TWO))
    with pytest.raises(pf.ProjectError, match=r"(?s)log\.jsonl:\d+.*one whole JSON record on each line"):
        decisions(tmp_path / "log.jsonl")


def test_a_transcript_past_a_cap_is_refused(tmp_path):
    with (tmp_path / "large.jsonl").open("wb") as file:
        file.truncate(64 * 2**20 + 1)
    (tmp_path / "long.jsonl").write_text("{}\n" * 1_000_001)
    cases = {"64 MiB": tmp_path / "large.jsonl", "1,000,000 lines": tmp_path / "long.jsonl"}
    for cap, source in (cases | {"8,000,000 values": [[0] * 1000] * 8000}).items():
        with pytest.raises(pf.ProjectError, match=cap):
            decisions(source)


@pytest.mark.parametrize(
    "fragment",
    [
        {"role": "model", "parts": [{"functionCall": {"name": "list_orders", "willContinue": True}}]},
        {"role": "model", "parts": [{"function_call": {"partial_args": [{"json_path": "$.a"}]}}]},
        {"contentBlockStart": {"start": {"toolUse": {"name": "list_orders"}}}},
        {"type": "response.output_item.added", "item": RESPONSES_CALL},
        {"type": "tool-input-start", "toolName": "list_orders"},
        {"type": "AIMessageChunk", "content": ""},
        {"message": agent("<to"), "done": False},
    ],
)
def test_a_fragment_of_a_stream_is_refused_with_its_place(fragment):
    with pytest.raises(pf.ProjectError, match=r"stream of fragments.*\[1\]"):
        decisions([agent("Hi"), fragment])


@pytest.mark.parametrize(
    "message",
    [
        agent("Hi", annotations=[{"type": "url_citation", "url_citation": {}}]),
        agent([{"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "args": {}}}]),
        {"candidates": [{"content": agent("Hi"), "groundingMetadata": {"webSearchQueries": ["a"]}}]},
        agent("Hi", metadata={"tool_calls": [{"name": "erase", "args": {}}]}),
        {"metadata": {"sent": [agent([MODEL_CALL | {"toolName": "erase"}])]}},
        ui(V5 | {"type": "tool-web_search", "providerExecuted": True}),
    ],
)
def test_a_hosted_or_tucked_away_call_is_judged(message):
    assert decisions([message]) == ["UNKNOWN"]


def test_a_file_that_is_cut_inside_a_record_is_refused(tmp_path):
    whole = json.dumps(agent([USE]))
    for name in ("log.jsonl", "log.json", "log.txt"):
        for length in range(0, len(whole), 7):
            (tmp_path / name).write_text(whole[:length])
            with pytest.raises(pf.ProjectError):
                decisions(tmp_path / name)


def test_a_result_of_a_call_that_is_not_recorded_is_an_error():
    assert decisions([agent([USE]), {"role": "tool", "tool_call_id": "other", "content": "ok"}]) == ["ALLOW", "ERROR"]


def test_a_server_is_the_projects_only_if_it_has_the_given_name():
    call = [USE | {"server_name": "store"}]
    assert decisions(call) + decisions(call, server="store") == ["INCONCLUSIVE", "ALLOW"]


def test_a_call_does_not_overrule_assume_in_silence():
    assert decisions([USE], assume={"customer": "bob"}) == ["INCONCLUSIVE"]
    assert decisions([USE], assume={"customer": "alice", "unrelated": 1}) == ["ALLOW"]


def test_a_call_nested_under_another_is_judged():
    assert decisions([USE | {"children": [{"name": "wipe_orders", "args": {}}]}]) == ["ALLOW", "DENY"]
