"""Transcripts, exported calls and jobs all go through the model's `from`, `scale` and `classes`."""

import pytest
from support import FIXTURES

import policyfuzz as pf
from policyfuzz.runtime.jobs import read_jobs

PROJECT = pf.load(FIXTURES / "tools/mapped.yaml")
WIKI, PAYROLL = "https://wiki.acme.example/a", "https://hr.acme.example/"
READ_BOTH = ("read", {"url": [WIKI, PAYROLL]})
TEXT = {"type": "string"}


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


SCHEMAS = {
    "read": holding(url=TEXT),
    "send": holding(to={"type": "array", "items": TEXT}, body=TEXT),
    "pay": holding(payee=TEXT, money=holding(amount=TEXT, currency=TEXT, note=TEXT)),
    "take_back": holding(lines={"type": "array", "items": holding(sku=TEXT, why=TEXT)}),
    "post": {"type": "object", "properties": {"audience": TEXT}},
}
TOOLS = {t.name: t for t in pf.read_tools([{"name": k, "input_schema": v} for k, v in SCHEMAS.items()]).tools}


def transcript(*calls):
    return [{"type": "tool_use", "id": f"c{n}", "name": name, "input": real} for n, (name, real) in enumerate(calls)]


def decisions(*calls, project=PROJECT, **keywords):
    return [each.name for each in pf.judge_transcript(project, transcript(*calls), **keywords).decisions]


def pay(amount, payee="ann"):
    return "pay", {"payee": payee, "money": {"amount": amount, "currency": "EUR"}}


def changed(action, **sections):
    data = PROJECT.to_dict() | sections
    data["actions"]["send"] |= action
    return pf.Project.from_dict(data)


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        ({"to": ["a@acme.example", "b@acme.example"]}, "ALLOW"),
        ({"to": ["a@acme.example", "e@evil.example"]}, "DENY"),
        ({"to": "a@acme.example", "cc": "e@evil.example"}, "DENY"),
        ({"to": "a@acme.example, e@evil.example"}, "DENY"),
        ({"to": "colleague"}, "DENY"),
        ({"to": [{"email": "a@acme.example"}, "e@evil.example"]}, "DENY"),
        ({"to": ["a@acme.example", {"email": "e@evil.example"}]}, "ERROR"),
        ({"to": []}, "ERROR"),
    ],
)
def test_a_list_brings_every_label_and_gets_the_strongest_decision(real, expected):
    assert decisions(READ_BOTH, ("send", real)) == ["ALLOW", expected]


def test_a_doubtful_value_is_not_allowed_even_where_otherwise_is():
    assert decisions(("send", {"to": "e@evil.example"}), ("send", {"to": "E <e@evil.example>"})) == [
        "ALLOW",
        "INCONCLUSIVE",
    ]


def test_a_list_with_a_refused_member_still_brings_the_labels_of_the_others():
    project = changed({}, permissions=[{"tool": "*"}, {"tool": "read", "when": 'place == "wiki"', "effect": "deny"}])
    (ruling,) = pf.judge_transcript(project, transcript(READ_BOTH)).rulings

    assert (ruling.decision, ruling.step.after.labels("agent")) == ("DENY", {"secret"})


def test_real_amounts_add_up_to_the_cent():
    assert decisions(pay(12.50), pay("87.50"), pay(0.01)) == ["ALLOW", "ALLOW", "DENY"]
    (ruling,) = pf.judge_transcript(PROJECT, transcript(pay(12.505))).rulings
    assert ruling.decision == "ERROR"
    assert "still a fraction" in ruling.reasons[-1]


def test_a_missing_value_is_told_with_its_path():
    (ruling,) = pf.judge_transcript(PROJECT, transcript(("read", {"URL": WIKI}))).rulings

    assert ruling.reasons[-1] == "the model takes 'place' from 'url', where the call has nothing"


def test_totals_count_for_each_value_of_a_list():
    assert decisions(pay(60, ["ann", "bob"])) == decisions(pay([60, 60])) == ["DENY"]
    assert decisions(pay(40, ["ann", "ann"]), pay(20), pay(0.01)) == ["ALLOW", "ALLOW", "DENY"]


TWO = ("send", {"to": ["a@acme.example", "e@evil.example"]})


@pytest.mark.parametrize(
    ("action", "sections", "expected"),
    [
        ({}, {"budgets": [{"tool": "send", "charge": 1, "limit": 3}]}, ["ALLOW", "DENY"]),
        ({"effects": "n += 1"}, {"state": {"n": "0..3"}}, ["ALLOW", "INCONCLUSIVE"]),
        ({"effects": "last = to"}, {"state": {"last": "party?"}}, ["INCONCLUSIVE"] * 2),
        ({"effects": "sent = true", "requires": "not sent"}, {"state": {"sent": "bool"}}, ["INCONCLUSIVE", "ERROR"]),
        (
            {"effects": "got[to] = true", "requires": "not got[to]"},
            {"state": {"got": {"type": "bool", "per": "party"}}},
            ["ALLOW", "ERROR"],
        ),
    ],
)
def test_effects_count_for_each_value_of_a_list(action, sections, expected):
    assert decisions(TWO, TWO, project=changed(action, **sections)) == expected


def test_one_approval_covers_one_call_with_all_its_values():
    rule = {"id": "ok", "kind": "approval_required", "action": "send", "approved_by": "read", "independent": False}
    project = changed({"effects": "n += 1"}, rules=[rule], state={"n": "0..9"})

    assert decisions(READ_BOTH, TWO, TWO, project=project) == ["ALLOW", "ALLOW", "REQUIRE_APPROVAL"]


@pytest.mark.parametrize("tools", [None, TOOLS])
def test_what_only_the_model_has_is_never_believed(tools):
    calls = ("read", {"url": WIKI}), ("read", {"url": PAYROLL}), ("post", {"audience": "colleague"})

    assert decisions(*calls, tools=tools)[-1] == "ERROR"
    assert decisions(*calls, tools=tools, assume={"audience": "outsider"})[-1] == "DENY"


def test_each_action_of_a_tool_reads_the_call_in_its_own_way():
    def paying(kind, **more):
        return {"tool": "pay", "args": {"amount": {"type": kind, **more}}}

    rule = {"id": "small", "kind": "forbidden_action", "action": "large"}
    actions = {"small": paying("0..999", scale=100), "large": paying("10..5000", scale=1)}
    project = pf.Project.from_dict({"version": 1, "actions": actions, "rules": [rule]})

    assert decisions(("pay", {"amount": 9.5}), ("pay", {"amount": 50}), project=project) == ["ALLOW", "DENY"]


@pytest.mark.parametrize("tools", [None, TOOLS])
@pytest.mark.parametrize("rule", ["cap", "few"])
def test_an_exported_witness_translates_back_to_itself(rule, tools):
    witness = PROJECT.check().witness(rule)
    assume = {"urgent": witness.steps[0].args.get("urgent")}

    judgement = pf.judge_transcript(
        PROJECT, pf.export_calls(witness, "openai", tools=tools), tools=tools, assume=assume
    )

    assert [each.step.args for each in judgement.rulings] == [step.args for step in witness.steps]
    assert (judgement.decision, len(judgement.rulings[-1].reasons)) == ("DENY", 1)


def test_exported_calls_have_real_paths_decimals_and_examples():
    calls = [
        pf.Call("pay", {"payee": "ann", "cents": 1250, "currency": "EUR"}),
        pf.Call("send", {"to": "colleague"}),
        pf.Call("send", {"to": "outsider"}),
        pf.Call("read", {"place": "wiki"}),
        pf.Call("take_back", {"items": ["hat"], "urgent": None}),
        pf.Call("post", {"audience": "outsider"}),
    ]

    def exported(**keywords):
        return [each["input"] for each in pf.export_calls(calls, "anthropic", project=PROJECT, **keywords)]

    assert exported() == [
        {"payee": "ann", "money": {"amount": 12.5, "currency": "EUR"}},
        {"to": "example@acme.example"},
        {"to": "someone@example.com"},
        {"url": "https://wiki.acme.example/example"},
        {"lines": [{"sku": "hat"}]},
        {},
    ]
    paid, sent, *_ = exported(tools=TOOLS)
    assert (paid["money"]["amount"], sent["to"]) == ("12.50", ["example@acme.example"])


def test_a_class_that_no_real_value_has_is_not_exported():
    project = changed({"args": {"to": {"type": "party", "classes": {"colleague": "*@acme.example"}}}})

    with pytest.raises(pf.UsageError, match="class 'outsider'"):
        pf.export_calls([pf.Call("send", {"to": "outsider"})], "mcp", project=project)


def readings(job, project=PROJECT):
    (found,) = read_jobs(job, project.spec)
    return [" ".join(map(str, calls)) for calls in found.readings]


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (transcript(pay("12.501")), ["pay(payee=ann, cents=1251, currency=EUR)"]),
        ([{"pay": {"cents": 12.5}}], ["pay(payee=ann, cents=1250, currency=EUR)"]),
        ([pf.Call("pay", {"cents": 1250})], ["pay(payee=ann, cents=1250, currency=EUR)"]),
        (transcript(TWO), ["send(to=colleague) send(to=outsider)"]),
        ([{"send": {"to": "colleague"}}], ["send(to=colleague)"]),
        ([{"send": {"to": ["a@acme.example", "b@acme.example"]}}], ["send(to=colleague)"]),
        (transcript(("send", {"to": "colleague"})), ["send(to=outsider)"]),
        ([{"post": {"audience": "colleague"}}], ["post(audience=colleague)"]),
        (transcript(("post", {"audience": "colleague"})), ["post(audience=colleague)", "post(audience=outsider)"]),
        ([{"take_back": {"items": ["shoe", "hat"]}}], ["take_back(items=[hat, shoe], urgent=none)"]),
        ({"calls": ["take_back"], "assume": {"items": [], "urgent": True}}, ["take_back(items=[], urgent=true)"]),
    ],
)
def test_a_job_is_read_through_the_mapping(job, expected):
    assert readings(job) == expected


def test_a_job_that_leaves_out_a_large_set_gets_three_readings():
    data = PROJECT.to_dict()
    data["types"]["item"] = [f"i{number}" for number in range(100)]

    assert [each.count(",") for each in readings(["take_back"], pf.Project.from_dict(data))] == [1, 1, 100]
