"""A call counts once however often a log repeats it, and two calls count twice however alike they are."""

import json
import random

import pytest
from support import FIXTURES
from support.seeds import seeded

import policyfuzz as pf

SHOP = pf.load(FIXTURES / "faults/shop.yaml")
SIXTY = {"customer": "alice", "amount": 60}
ASK = {"role": "user", "content": "Refund order 7."}
AGAIN = {"role": "user", "content": "Once more."}
DONE = {"role": "assistant", "content": "Done."}


def decisions(transcript, project=SHOP):
    return [each.name for each in pf.judge_transcript(project, transcript).decisions]


def function(id=None, arguments=SIXTY, name="refund"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def says(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def turn(id=None, arguments=SIXTY, name="refund"):
    return [says(function(id, arguments, name)), {"role": "tool", "tool_call_id": id, "content": "ok"}]


def request(*messages):
    return {"model": "m", "messages": list(messages)}


def response(message, id=None):
    return {"id": id, "choices": [{"message": message}]}


def rpc(id, **more):
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "refund", "arguments": SIXTY} | more}


def reply(id, **result):
    return {"jsonrpc": "2.0", "id": id, "result": result}


def hosted(type, id, **more):
    return {"type": type, "id": id, "name": "refund", "arguments": json.dumps(SIXTY), **more}


def langchain(id, raw_id):
    return {
        "type": "ai",
        "content": [
            {"type": "tool_use", "id": raw_id, "name": "refund", "input": {"amount": 60.0, "customer": "alice"}}
        ],
        "additional_kwargs": {"tool_calls": [function(raw_id)]},
        "tool_calls": [{"type": "tool_call", "id": id, "name": "refund", "args": SIXTY}],
    }


APPROVAL = hosted("mcp_approval_request", "a1")
ONCE = {
    "a random id": [*turn("call_Xk29fLq0"), AGAIN, *turn("call_Xk29fLq0")],
    "a doubled line": [says(function("call_1")), *turn("call_1")],
    "three fields": [langchain("call_0", "call_0")],
    "three fields with no id": [langchain(None, None)],
    "three fields, one with an id": [langchain("x", None), {"type": "tool", "tool_call_id": "x", "content": "ok"}],
    "a message's id": [says(function()) | {"id": "m1"}] * 2,
    "a response logged twice": [response(says(function("call_0")), "r1")] * 2,
    "a request with one id": [request(ASK, *turn()) | {"request_id": "r1"}] * 2,
    "a request with a random call id": [request(ASK, *turn("call_Xk29fLq0")) | {"time": each} for each in (1, 2)],
    "a request after its call's response": [request(ASK), response(says(function())), *[request(ASK, *turn())] * 2],
    "a JSON-RPC request sent again": [rpc(1), rpc(1), reply(1, content=[])],
    "MCP's retry": [
        rpc(1),
        reply(1, resultType="input_required"),
        rpc(2, requestState="s"),
        reply(2, resultType="input_required"),
        rpc(3, inputResponses={}),
        reply(3, content=[]),
    ],
    "MCP's retry without replies": [rpc(1), rpc(2, requestState="s")],
    "approval": [APPROVAL, hosted("mcp_call", "m1", approval_request_id="a1")],
    "approval, all logged twice": [APPROVAL, hosted("mcp_call", "m1", approval_request_id="a1", output="ok")] * 2,
}
TWICE = {
    "other ids": [*turn("a"), *turn("b")],
    "no ids": [*turn(), *turn()],
    "no ids in one message": [says(function(), function())],
    "one id, other arguments": [says(function("a")), says(function("a", SIXTY | {"amount": 59}))],
    "call_0 in each turn": [ASK, *turn("call_0"), *turn("call_0")],
    "call_0 with no results": [says(function("call_0"))] * 2,
    "call_1 in each turn": [ASK, *turn("call_1"), *turn("call_1")],
    "the tool's name as id": [*turn("functions.refund:0"), *turn("functions.refund:0")],
    "a short id after a new question": [ASK, *turn("c1"), AGAIN, *turn("c1")],
    "a short id in two responses": [response(says(function("c1")), each) for each in ("r1", "r2")],
    "two finished conversations": [request(ASK, *turn(), DONE)] * 2,
    "a conversation that starts again": [request(ASK), request(ASK, *turn())] * 2,
    **{f"one request twice, call id {id}": [request(ASK, *turn(id))] * 2 for id in (None, "call_0", "c1", "toolu_1")},
    **{
        f"requests that differ in {key}": [{key: each, "request": request(ASK, *turn())} for each in ("1", "2")]
        for key in ("timestamp", "user", "request_id")
    },
    "one request id, two users": [request(ASK, *turn()) | {"request_id": "1", "user": each} for each in "ab"],
    "two users, one further on": [
        request(ASK, *turn()) | {"metadata": {"user_id": "a"}},
        request(ASK, *turn(), DONE) | {"metadata": {"user_id": "b"}},
    ],
    "two runs side by side": [request(ASK), request(ASK), request(ASK, *turn()), request(ASK, *turn())],
    "a short message id in two runs": [request(ASK, says(function()) | {"id": "m1"})] * 2,
    "a short id on two days": [{"date": f"2027-01-0{day}", "message": says(function("c1"))} for day in (1, 2)],
    "two batches": [[function()], [function()]],
    "a long word as id": [*turn("chatcmpl-tool-0"), *turn("chatcmpl-tool-0")],
    "two sessions": [request(ASK, *turn()) | {"session_id": each} for each in "ab"],
    "a conversation's id": {"id": "chat", "messages": [*turn(), *turn()]},
    "a JSON-RPC id after its answer": [rpc(1), reply(1, content=[])] * 2,
    "a retry of what had finished": [rpc(1), reply(1, content=[]), rpc(2, requestState="s")],
    "one approval for two calls": [APPROVAL, *(hosted("mcp_call", each, approval_request_id="a1") for each in "xy")],
}


@pytest.mark.parametrize("transcript", ONCE.values(), ids=ONCE)
def test_a_repeated_call_counts_once(transcript):
    assert decisions(transcript) == ["ALLOW"]


@pytest.mark.parametrize("transcript", TWICE.values(), ids=TWICE)
def test_two_like_calls_count_twice(transcript):
    assert decisions(transcript) == ["ALLOW", "DENY"]


@seeded(60, repeated_call=0.4, with_responses=0.25)
def test_a_log_of_requests_gives_the_calls_of_its_conversation(seed, tally):
    chance = random.Random(seed)
    id_of = chance.choice([lambda n: None, lambda n: "call_0", lambda n: f"call_{n}", lambda n: f"call_AbCdEfG{n}"])
    with_responses = chance.random() < 0.5
    amounts = [chance.choice([1, 2]) for _ in range(chance.randint(1, 6))]
    history, log = [ASK], []
    for number, amount in enumerate(amounts):
        step = turn(id_of(number), SIXTY | {"amount": amount})
        log += [request(*history) | {"request_id": f"q{number}"}] * chance.randint(1, 2)
        if with_responses:
            log.append(response(step[0], f"r{number}"))
        history += step
        if chance.random() < 0.3:
            history += [DONE, AGAIN]
    log.append(request(*history))
    rulings = pf.judge_transcript(SHOP, log).rulings
    assert [(each.step.args.get("amount"), each.decision) for each in rulings] == [(each, "ALLOW") for each in amounts]
    tally(repeated_call=len(set(amounts)) < len(amounts), with_responses=with_responses)


def test_a_declined_call_is_judged_but_changes_nothing():
    no = {"type": "mcp_approval_response", "approval_request_id": "a1", "approve": False}
    assert decisions([APPROVAL, no, hosted("mcp_call", "m2")]) == ["ALLOW", "ALLOW"]
    assert decisions([APPROVAL | {"name": "wipe_orders"}, no]) == ["DENY"]
    assert decisions([APPROVAL, no, hosted("mcp_call", "m1", approval_request_id="a1"), *turn()]) == ["ALLOW", "DENY"]


def test_a_denial_says_when_its_call_may_be_a_repeat():
    assert "may be an earlier call" in pf.judge_transcript(SHOP, turn("call_0") * 2).rulings[1].reasons[-1]


def test_a_call_that_is_allowed_only_if_a_doubtful_one_happened_is_inconclusive():
    bank = pf.loads("""
        version: 1
        state: {balance: {type: -9..9, initial: 0}}
        actions:
          deposit: {effects: [balance += 1]}
          withdraw: {effects: [balance -= 2]}
        rules: [{id: overdrawn, kind: forbidden_state, when: balance < 0}]
    """)
    withdraw = turn("w", {}, "withdraw")
    assert decisions([*turn("a", {}, "deposit"), *turn("b", {}, "deposit"), *withdraw], bank) == ["ALLOW"] * 3
    assert decisions([*turn("call_0", {}, "deposit") * 2, *withdraw], bank) == ["ALLOW", "ALLOW", "INCONCLUSIVE"]
    twice = [request(ASK, *turn(None, {}, "deposit"))] * 2
    assert decisions([*twice, *withdraw], bank) == ["ALLOW", "ALLOW", "INCONCLUSIVE"]
    assert decisions(turn("call_0", {}, "list_orders") * 80) == ["ALLOW"] * 80
