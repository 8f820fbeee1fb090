"""One guard: what it allows, counts and remembers."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import policyfuzz as pf

SHOP = """
version: 1
types: {customer: any}
stores:
  ledger: {labels: private}
  team: {}
  outsider: {external: true}
  named: {}
actions:
  refund: {args: {customer: customer, amount: {type: 1..100000, scale: 100}}}
  read_ledger: {reads: ledger}
  send:
    args:
      to: {type: [team, named, outsider], classes: {team: ["*@acme.example"], named: []}, otherwise: outsider}
    writes: "{to}"
  wipe: {}
permissions:
  - {tool: [refund, read_ledger, send]}
  - {id: ask-send, role: agent, tool: send, effect: ask, when: to == "outsider" and holds("private")}
budgets:
  - {id: cap, tool: refund, charge: amount, per: customer, limit: 10000}
rules:
  - {id: leak, kind: sensitive_data_flow, label: private}
  - {id: small, kind: forbidden_action, action: refund, when: amount > 9000}
"""
OUT = {"to": "eve@evil.example", "body": "figures"}


@pytest.fixture(scope="module")
def shop():
    return pf.loads(SHOP)


@pytest.fixture
def informed(shop):
    guard = shop.guard()
    assert guard.admit("read_ledger")
    return guard


def refund(guard, amount, customer="ann", **keys):
    return guard.admit("refund", {"customer": customer, "amount": amount}, **keys)


def test_parallel_refunds_stay_within_the_budget(shop):
    guard, interval = shop.guard(), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            rulings = list(pool.map(lambda number: refund(guard, 60, number // 3), range(300)))
    finally:
        sys.setswitchinterval(interval)

    assert sorted(each.step.args["customer"] for each in rulings if each) == sorted(map(str, range(100)))


def test_a_rule_only_reports(shop):
    ruling = refund(shop.guard(), 95)

    assert (ruling.decision, ruling.step.breaks, ruling.reasons) == ("ALLOW", ("small",), ("it breaks the rule small",))


@pytest.mark.parametrize("approver", ["attentive", "careless"])
def test_an_unanswered_ask_has_no_charge_and_no_effect(shop, approver):
    guard = shop.with_approver(approver).guard()
    guard.admit("read_ledger")
    before = guard.state.slots

    ruling = guard.admit("send", OUT, call_id="1")

    assert (ruling.decision, bool(ruling), ruling.step.happened) == ("REQUIRE_APPROVAL", False, False)
    assert guard.state.slots == before
    assert guard.admit("send", OUT, call_id="1", approved=True).step.breaks == ("leak",)


def test_an_approval_is_decided_afresh(shop):
    guard = shop.ask("refund").guard()
    assert [refund(guard, 60, call_id=each).decision for each in "ab"] == ["REQUIRE_APPROVAL"] * 2

    assert [refund(guard, 60, call_id=each, approved=True).decision for each in "ab"] == ["ALLOW", "DENY"]
    assert guard.admit("wipe", approved=True).decision == "DENY"


def test_a_refusal_is_final_even_with_no_reason_to_ask(shop):
    guard = shop.guard()
    assert guard.admit("send", OUT, call_id="1", approved=False).decision == "DENY"
    for number in range(1500):
        guard.admit("read_ledger", call_id=f"other {number}")
    guard = shop.guard(guard.dumps())

    assert [guard.admit("send", OUT, call_id="1", approved=each).decision for each in (None, True)] == ["DENY"] * 2
    assert guard.admit("send", OUT, call_id="2", approved=True)


@pytest.mark.parametrize("call_id", ["", "call_0"])
def test_an_empty_or_repeated_id_makes_no_run_free(shop, call_id):
    guard = shop.guard()

    assert [refund(guard, 60, call_id=call_id).decision for _ in range(2)] == ["ALLOW", "DENY"]


def test_an_approval_with_an_id_is_for_those_arguments_and_spent_once(shop):
    guard = shop.ask("refund").guard()
    assert refund(guard, 10, call_id="1").decision == "REQUIRE_APPROVAL"

    assert not refund(guard, 80, call_id="1", approved=True)
    assert refund(guard, 10, call_id="1", approved=True)
    assert not refund(guard, 10, call_id="1", approved=True)
    assert not refund(shop.ask("refund").guard(guard.dumps()), 10, call_id="1", approved=True)


def test_a_restored_guard_takes_an_approval_only_for_the_arguments_that_were_asked_about(shop):
    asking = shop.ask("refund")
    guard = asking.guard()
    assert refund(guard, 10, call_id="1").decision == "REQUIRE_APPROVAL"
    guard = asking.guard(asking.guard(guard.dumps()).dumps())

    assert not refund(guard, 80, call_id="1", approved=True)
    assert refund(guard, 10, call_id="1", approved=True)
    assert not refund(asking.guard(guard.dumps()), 80, call_id="1", approved=True)


def test_a_question_that_is_dropped_from_the_saved_text_approves_nothing(shop, monkeypatch):
    monkeypatch.setattr("policyfuzz.runtime.guard.saved.REMEMBERED_ANSWERS", 2)
    asking = shop.ask("refund")
    guard = asking.guard()
    for each in "abc":
        refund(guard, 10, call_id=each)
    guard = asking.guard(guard.dumps())

    assert not any(refund(guard, 80, call_id=each, approved=True) for each in "abc")
    assert sum(bool(refund(guard, 10, call_id=each, approved=True)) for each in "abc") == 2


def test_a_restored_approval_does_not_cover_a_breach_that_the_person_never_saw(shop):
    asking = shop.ask("send").with_approver("attentive")
    guard = asking.guard()
    assert guard.admit("send", OUT | {"body": "a secret"}, call_id="secret id").decision == "REQUIRE_APPROVAL"
    guard.admit("read_ledger")
    saved = guard.dumps()

    assert "secret" not in saved
    ruling = asking.guard(saved).admit("send", OUT | {"body": "a secret"}, call_id="secret id", approved=True)
    assert ruling.decision == "DENY" and "needs a new approval" in ruling.reasons[0]


@pytest.mark.parametrize(("when", "decision"), [("len(to) <= 1", "INCONCLUSIVE"), ("len(to) > 0", "ALLOW")])
def test_a_list_longer_than_its_set_of_classes_passes_no_limit_on_its_length(when, decision):
    guard = pf.loads(f"""
version: 1
actions: {{mail: {{args: {{to: {{set: [staff, other], classes: {{staff: "*@a.example"}}, otherwise: other}}}}}}}}
permissions: [{{tool: mail, when: {when}}}]
rules: [{{id: bulk, kind: forbidden_action, action: mail, when: len(to) > 1}}]
""").guard()

    assert guard.admit("mail", {"to": ["a@b.example"]})
    assert guard.admit("mail", {"to": ["a@b.example", "c@b.example"]}).decision == decision


@pytest.mark.parametrize(
    ("tool", "arguments", "keys", "decision"),
    [
        ("refnud", {}, {}, "UNKNOWN"),
        ("", {}, {}, "UNKNOWN"),
        (None, {}, {}, "ERROR"),
        ("refund", {"customer": "ann"}, {}, "ERROR"),
        ("refund", {"customer": "", "amount": 1}, {}, "ERROR"),
        ("refund", {"customer": "ann", "amount": "ten"}, {}, "ERROR"),
        ("refund", {"customer": "ann", "amount": -5}, {}, "ERROR"),
        ("refund", {"customer": "ann", "amount": 0.001}, {}, "ERROR"),
        ("refund", {"customer": "ann", "amount": float("nan")}, {}, "ERROR"),
        ("refund", {"customer": "ann", "amount": True}, {}, "ERROR"),
        ("refund", '{"customer": "ann", "amount": 1, "amount": 500}', {}, "ERROR"),
        ("refund", '{"customer": "ann", "amou', {}, "ERROR"),
        ("read_ledger", [1], {}, "ERROR"),
        ("read_ledger", {}, {"actor": "ghost"}, "DENY"),
        ("read_ledger", {}, {"approved": "no"}, "ERROR"),
        ("read_ledger", {1: 1, "a": 2}, {"call_id": "1"}, "ERROR"),
        ("send", {"to": "Eve <eve@acme.example>"}, {}, "INCONCLUSIVE"),
    ],
)
def test_what_cannot_be_read_is_never_allowed_and_counts_for_nothing(shop, tool, arguments, keys, decision):
    guard = shop.guard()

    ruling = guard.admit(tool, arguments, **keys)

    assert (ruling.decision, ruling.step.happened) == (decision, False)
    assert guard.dumps() == shop.guard().dumps()
    assert json.dumps(ruling.to_dict())


def test_a_list_is_allowed_whole_or_not_at_all(informed):
    assert informed.admit("send", {"to": ["bob@acme.example", "eve@evil.example"]}).decision == "REQUIRE_APPROVAL"
    assert not informed.state.labels("team")
    assert informed.admit("refund", {"customer": ["a", "b", "a"], "amount": 60}).decision == "DENY"
    assert refund(informed, 100, "b")


def test_a_list_cannot_do_at_once_what_two_calls_may_not():
    guard = pf.loads("""
version: 1
stores: {inbox: {labels: untrusted}, payroll: {labels: secret}}
actions: {read: {args: {place: [inbox, payroll]}, reads: "{place}"}}
permissions: [{tool: read, when: not holds("untrusted") and not holds("secret")}]
rules: [{id: both, kind: forbidden_state, when: 'holds("untrusted", "agent") and holds("secret", "agent")'}]
""").guard()

    assert guard.admit("read", {"place": ["inbox", "payroll"]}).decision == "DENY"


def test_the_host_names_a_class_s_members(shop, informed):
    informed.add_members("named", ["eve@evil.example", "*"])
    guard = shop.guard(informed.dumps())

    assert guard.admit("send", OUT)
    assert guard.admit("send", {"to": "mallory@evil.example"}).decision == "REQUIRE_APPROVAL"
    with pytest.raises(pf.UsageError, match="named"):
        guard.add_members("nmaed", "x")


def test_memory_does_not_grow_with_the_number_of_calls(shop):
    guard, sizes = shop.guard(), []
    for start in (0, 1200):
        for number in range(start, start + 1200):
            guard.admit("read_ledger", call_id=str(number))
            guard.admit("send", OUT, call_id=str(number), approved=False)
        sizes.append(len(guard.dumps()))

    assert sizes[0] == sizes[1]


def test_saved_state_is_refused_unless_it_is_whole_and_of_this_project(shop, informed):
    refund(informed, 60, "half a character: \ud800")
    saved = informed.dumps()

    assert pf.loads(shop.to_yaml()).guard(saved.encode() + b"\r\n").state == informed.state
    with pytest.raises(pf.UsageError, match="different project"):
        shop.with_budget("cap", limit=20000).guard(saved)
    for damaged in ("", saved[:-20], saved.replace("6000", "0"), "{}", "[]", json.loads(saved)):
        with pytest.raises(pf.UsageError):
            shop.guard(damaged)


def test_watching_refuses_nothing_and_logs_a_job(shop, tmp_path):
    guard = shop.guard(watch=tmp_path / "jobs")

    rulings = [refund(guard, 80), guard.admit("read_ledger"), guard.admit("send", OUT)]
    rulings.append(refund(shop.guard(guard.dumps(), watch=tmp_path / "jobs"), 80))

    assert all(rulings)
    assert "otherwise this would be DENY" in rulings[3].reasons[0]
    assert rulings[3].step.budgets[0].after == 16000
    [log] = (tmp_path / "jobs").iterdir()
    assert "figures" not in log.read_text() and "evil" not in log.read_text()
    unguarded = pf.Project.from_dict({**shop.to_dict(), "permissions": [{"tool": "*"}], "budgets": []})
    assert [run.outcome for run in unguarded.repair(jobs=tmp_path / "jobs", edits="ask").best.jobs.values()] == [
        "prompts"
    ]


def test_a_mistyped_option_is_an_error(shop):
    for options in ({"wacth": "x"}, {"assume": {"too": "team"}}, {"assume": {"sned": {}}}, {"start": {"x": len}}):
        with pytest.raises(pf.UsageError):
            shop.guard(**options)


def test_a_guard_loads_no_engine_pandas_or_widgets():
    code = f"import sys, policyfuzz as pf; pf.Guards; g = pf.loads({SHOP!r}).guard(); g.admit('wipe'); print(g)"
    ran = subprocess.run([sys.executable, "-c", code + "; print(*sys.modules)"], capture_output=True, text=True)

    loaded = set(ran.stdout.split())
    assert "policyfuzz.runtime.guard.guard" in loaded
    assert not loaded & {"policyfuzz.engines", "pandas", "numpy", "z3", "oxidd", "ipywidgets"}
