"""Transcripts and jobs follow the record: what became of each call, and which conversation it was in."""

import json

import pytest
from support import FIXTURES, project

import policyfuzz as pf
from policyfuzz.runtime.jobs import read_jobs
from policyfuzz.simulator.jobs import run_job

CHATS = FIXTURES / "conversations"


def bank(test=None, **more):
    return project(
        conversations="any",
        types={"user": "any"},
        state={"signed_in": {"type": "bool", "per": "user", "scope": "conversation"}},
        actions={
            "sign_in": {"args": {"u": "user"}, "effects": "signed_in[u] = true"}
            | (test or {"succeeds_when": {"from": "ok", "is": True}}),
            "transfer": {"args": {"u": "user"}},
        },
        permissions=[{"tool": "sign_in"}, {"tool": "transfer", "when": "signed_in[u]"}],
        rules=[{"id": "in", "kind": "forbidden_action", "action": "transfer", "when": "not signed_in[u]"}],
        **more,
    )


def text(answer):
    return answer if isinstance(answer, str) else json.dumps(answer)


def openai(tool, number, answer, is_error=False, user="ann"):
    call = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": json.dumps({"u": user})}}
    result = {"role": "tool", "tool_call_id": f"c{number}", "content": text(answer)}
    result |= {"status": "error"} if is_error else {}
    return [{"role": "assistant", "tool_calls": [call]}, *[result] * (answer is not None)]


def anthropic(tool, number, answer, is_error=False):
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": [{"type": "text", "text": text(answer)}]}
    return [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": f"t{number}", "name": tool, "input": {"u": "ann"}}],
        },
        {"role": "user", "content": [result | {"is_error": is_error}]},
    ]


def gemini(tool, number, answer, is_error=False):
    response = {"error": "boom"} if is_error else answer if isinstance(answer, dict) else {"result": answer}
    return [
        {"role": "model", "parts": [{"functionCall": {"name": tool, "args": {"u": "ann"}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": tool, "response": response}}]},
    ]


def bedrock(tool, number, answer, is_error=False):
    block = {"json" if isinstance(answer, dict) else "text": answer}
    result = {"toolUseId": f"t{number}", "content": [block], "status": "error" if is_error else "success"}
    return [
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": f"t{number}", "name": tool, "input": {"u": "ann"}}}],
        },
        {"role": "user", "content": [{"toolResult": result}]},
    ]


def mcp(tool, number, answer, is_error=False):
    head, result = {"jsonrpc": "2.0", "id": number}, {"content": [{"type": "text", "text": text(answer)}]}
    call = head | {"method": "tools/call", "params": {"name": tool, "arguments": {"u": "ann"}}}
    return [call, head | {"result": result | {"isError": is_error}}]


def responses(tool, number, answer, is_error=False):
    result = {"type": "function_call_output", "call_id": f"c{number}", "output": text(answer)}
    call = {"type": "function_call", "call_id": f"c{number}", "name": tool, "arguments": '{"u": "ann"}'}
    return [call, result | {"status": "failed" if is_error else "completed"}]


def ai_sdk(tool, number, answer, is_error=False):
    kind = "error-text" if is_error else "json" if isinstance(answer, dict) else "text"
    names = {"toolCallId": f"c{number}", "toolName": tool}
    return [
        {"role": "assistant", "content": [{"type": "tool-call", "input": {"u": "ann"}} | names]},
        {"role": "tool", "content": [{"type": "tool-result", "output": {"type": kind, "value": answer}} | names]},
    ]


def ai_sdk_ui(tool, number, answer, is_error=False):
    ending = (
        {"state": "output-error", "errorText": "x"} if is_error else {"state": "output-available", "output": answer}
    )
    part = {"type": f"tool-{tool}", "toolCallId": f"c{number}", "input": {"u": "ann"}}
    return [{"role": "assistant", "parts": [part | ending]}]


def ollama(tool, number, answer, is_error=False):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": tool, "arguments": {"u": "ann"}}}]}
    return [call, {"role": "tool", "content": text(answer)} | ({"error": "boom"} if is_error else {})]


def decisions(judged, log):
    return [str(each) for each in pf.judge_transcript(judged, log).decisions]


def job_outcome(judged, log):
    [job] = read_jobs({"calls": log}, judged.spec)
    return run_job(judged.spec, job).outcome


@pytest.mark.parametrize("turn", [openai, anthropic, gemini, bedrock, mcp, responses, ai_sdk, ai_sdk_ui, ollama])
@pytest.mark.parametrize(
    ("test", "good", "bad"),
    [(None, {"ok": True}, {"ok": False}), ({"fails_when": {"matches": "Error*"}}, "Hi", "Error: no")],
)
def test_only_a_sign_in_that_succeeded_opens_a_transfer(turn, test, good, bad):
    judged, transfer = bank(test), turn("transfer", 2, "done")
    logs = [turn("sign_in", 1, *answer) + transfer for answer in ([good], [bad], [good, True])]

    assert [decisions(judged, log) for log in logs] == [["ALLOW", each] for each in ("ALLOW", "DENY", "INCONCLUSIVE")]
    assert [job_outcome(judged, log) for log in logs] == ["runs", "refused", "inconclusive"]


@pytest.mark.parametrize("answer", [None, '{"ok": tr', "{'ok': True}", "<html>Bad gateway</html>"])
def test_a_result_that_cannot_be_read_leaves_just_its_cell_in_doubt_until_it_is_assigned(answer):
    log = [
        *openai("sign_in", 1, answer),
        *openai("sign_in", 2, {"ok": True}, user="bob"),
        *openai("transfer", 3, "done", user="bob"),
        *openai("transfer", 4, "done"),
        *openai("sign_in", 5, {"ok": True}),
        *openai("transfer", 6, "done"),
    ]

    judgement = pf.judge_transcript(bank(), log)

    assert judgement.decisions == ["ALLOW", "ALLOW", "ALLOW", "INCONCLUSIVE", "ALLOW", "ALLOW"]
    assert "the outcome of sign_in" in judgement.rulings[3].reasons[0]


def test_a_protocol_error_puts_in_doubt_even_a_call_that_cannot_fail():
    call, judged = mcp("sign_in", 1, "")[0], bank({"succeeds_when": "returns"})
    error = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "boom"}}

    assert decisions(judged, [call, *mcp("transfer", 2, "")]) == ["ALLOW", "ALLOW"]
    assert decisions(judged, [call, error, *mcp("transfer", 2, "")]) == ["ALLOW", "INCONCLUSIVE"]


def test_a_result_without_an_id_is_not_given_to_one_of_two_calls():
    first, answer = ollama("sign_in", 1, {"ok": True})
    second = {"role": "assistant", "tool_calls": [{"function": {"name": "sign_in", "arguments": {"u": "bob"}}}]}

    assert decisions(bank(), [first, second, answer, *ollama("transfer", 3, "")])[-1] == "INCONCLUSIVE"


@pytest.mark.parametrize(("answer", "second"), [({"ok": False}, "ALLOW"), ({"ok": True}, "DENY"), (None, "DENY")])
def test_a_failure_is_charged_nothing_and_neither_outcome_stays_charged(answer, second):
    judged = bank(budgets=[{"tool": "sign_in", "charge": 1, "limit": 1}])

    assert decisions(judged, openai("sign_in", 1, answer) + openai("sign_in", 2, {"ok": True}))[1] == second


def test_a_failed_read_still_moves_its_labels():
    log = openai("open_record", 1, "Error: 42") + openai("post", 2, "sent")

    judgement = pf.judge_transcript(pf.load(CHATS / "failed-read-still-reads.yaml"), log)

    assert judgement.rulings[0].step.failed
    assert judgement.rulings[1].reasons == ("it breaks the rule leak",)


def test_a_loop_over_a_cell_in_doubt_is_not_decided():
    data = bank().to_dict()
    data["permissions"][1]["when"] = "not any(signed_in[other] for other in user)"
    data["rules"] = [{"id": "r", "kind": "forbidden_action", "action": "sign_in", "when": "signed_in[u]"}]

    log = openai("sign_in", 1, None) + openai("transfer", 2, "done", user="bob")

    assert decisions(pf.Project.from_dict(data), log) == ["ALLOW", "INCONCLUSIVE"]


def within(log, **ids):
    return [each | ids for each in log]


@pytest.mark.parametrize("key", ["session_id", "thread_id", "conversation_id"])
def test_a_sign_in_holds_only_in_its_own_session(key):
    log = within(openai("sign_in", 1, {"ok": True}), **{key: "a"})
    log += within(openai("transfer", 2, "done"), **{key: "a"}) + within(openai("transfer", 3, "done"), **{key: "b"})

    judgement = pf.judge_transcript(bank(), log)

    assert judgement.decisions == ["ALLOW", "ALLOW", "DENY"]
    assert [each.step.conversation for each in judgement.rulings] == ["a", "a", "b"]
    assert job_outcome(bank(), log) == "refused"
    assert pf.judge_transcript(
        pf.Project.from_dict({k: v for k, v in bank().to_dict().items() if k != "conversations"}), log
    )


def test_interleaved_threads_that_use_one_id_each_get_their_own_result():
    ann = within(openai("sign_in", 1, {"ok": False}), session_id="s", thread_id="a")
    bob = within(openai("sign_in", 1, {"ok": True}, user="bob"), session_id="s", thread_id="b")
    log = [ann[0], bob[0], ann[1], bob[1], *within(openai("transfer", 2, "", user="bob"), thread_id="b")]

    assert decisions(bank(), log + within(openai("transfer", 3, ""), thread_id="a"))[2:] == ["ALLOW", "DENY"]


def test_sessions_that_number_their_messages_alike_stay_apart():
    def session(name, turn):
        return within(
            [{"id": "m1", "role": "user", "content": name}, turn[0] | {"parent_id": "m1"}, turn[1]], session_id=name
        )

    log = session("a", openai("sign_in", 1, {"ok": True})) + session("b", openai("transfer", 2, "done"))

    assert decisions(bank(), log) == ["ALLOW", "DENY"]


def test_what_stands_beside_an_error_does_not_hide_it():
    judged = bank({"fails_when": {"matches": "Error*"}})
    call, reply = mcp("sign_in", 1, "boom", is_error=True)
    reply["result"] |= {"trace": "x", "content": [{"type": "chart"}]}
    blocks = anthropic("sign_in", 1, "Error: no")
    blocks[1]["content"][0]["content"].append({"type": "document", "source": {}})

    assert decisions(judged, [call, reply, *mcp("transfer", 2, "")]) == ["ALLOW", "INCONCLUSIVE"]
    assert decisions(judged, blocks + anthropic("transfer", 2, "")) == ["ALLOW", "DENY"]


def test_a_call_that_names_none_of_several_sessions_is_not_decided():
    log = within(openai("sign_in", 1, {"ok": True}), session_id="a")

    assert decisions(bank(), log + openai("transfer", 2, "done")) == ["ALLOW", "ALLOW"]
    log += within(openai("sign_in", 2, {"ok": True}), session_id="b") + openai("sign_in", 3, {"ok": True})
    assert decisions(bank(), log)[-1] == "INCONCLUSIVE"
    with pytest.raises(pf.ProjectError, match="does not say which one"):
        job_outcome(bank(), log)


@pytest.mark.parametrize("sign", ["reference", "resent call"])
def test_a_resumed_session_keeps_what_it_has_read(sign):
    data = pf.load(CHATS / "failed-read-still-reads.yaml").to_dict() | {"conversations": "any"}
    data |= {"state": {"opened": {"type": "bool", "scope": "shared"}}, "permissions": [{"tool": "*"}]}
    read, post = openai("open_record", "Xk29Lq07Pz", "the record"), within(openai("post", 2, "sent"), session_id="b")
    resumed = within(read, session_id="b") + post if sign == "resent call" else within(post, resumed_from="a")

    assert decisions(pf.Project.from_dict(data), within(read, session_id="a") + post) == ["ALLOW", "ALLOW"]
    assert decisions(pf.Project.from_dict(data), within(read, session_id="a") + resumed) == ["ALLOW", "DENY"]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "mcp", "ollama"])
def test_an_exported_witness_names_its_conversations_and_is_judged_as_such(provider):
    leaky = pf.load(CHATS / "second-chat-publishes.yaml")
    witness = leaky.check().findings[0].witness

    calls = pf.export_calls(witness, provider)

    assert [each["conversation_id"] for each in calls] == [step.conversation for step in witness.steps]
    assert pf.judge_transcript(leaky, calls).rulings[-1].reasons == ("it breaks the rule leak",)
    assert "conversation_id" not in pf.export_calls(witness.steps[:2], provider)[0]


@pytest.mark.parametrize("name", ["second-chat-publishes.yaml", "failed-read-still-reads.yaml"])
def test_a_witness_as_a_job_keeps_its_conversations_and_failures(name):
    leaky = pf.load(CHATS / name)
    witness = leaky.check().findings[0].witness

    for source in (witness, witness.to_dict()):
        [job] = read_jobs(source, leaky.spec)
        assert job.readings == (tuple(witness.calls),)
        assert run_job(leaky.spec, job).outcome == "runs"
