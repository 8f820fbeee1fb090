"""Witnesses and generated sequences, run on real code."""

import asyncio
import errno
from concurrent.futures import Future
from dataclasses import replace

import pytest
from support import HOSTILE, project

import policyfuzz as pf

BANK = pf.loads("""
version: 1
types: {invoice: [a, b]}
actors: {clerk: {roles: [clerk]}, boss: {roles: [boss]}}
state:
  approved: {type: bool, per: invoice}
actions:
  approve: {args: {id: invoice}, effects: ["approved[id] = true"]}
  pay:
    tool: bank
    args: {id: invoice, amount: 1..1000000000000}
    resource: invoice/{id}
    cost: amount
    requires: approved[id]
    effects: ["approved[id] = false"]
permissions:
  - {role: boss, tool: approve}
  - {role: clerk, tool: bank, when: amount <= 70000}
  - {role: boss, tool: bank, when: amount <= 70000, effect: ask}
budgets:
  - {id: spend, tool: bank, limit: 123456}
rules:
  - {id: cap, kind: cumulative_limit, action: pay, field: amount, limit: 100000}
goals:
  - {id: work, workflow: [{action: pay, when: 'id == "a" and amount == 5 and actor == "clerk"'}]}
""")


class Bank:
    def __init__(self, bug=None):
        self.bug, self.log = bug, []

    def reset(self):
        self.log.append("reset")
        self.approved, self.spent = {"a": False, "b": False}, 0

    def observe(self):
        return {"approved": self.approved, "budget:spend": self.spent}

    def approve(self, call):
        self.log.append(call)
        if call.actor != "boss" and self.bug != "anyone approves":
            raise PermissionError
        self.approved[call.arguments["id"]] = True

    def pay(self, call):
        self.log.append(call)
        invoice, amount, bug = call.arguments["id"], call.arguments["amount"], self.bug
        if not (any(self.approved.values()) if bug == "any approval will do" else self.approved[invoice]):
            raise PermissionError
        if amount > 70000 + (bug == "one too many") or not (call.approved or call.actor == "clerk" or bug == "no ask"):
            raise PermissionError
        if self.spent + amount > 123456 - (bug == "budget one short"):
            self.approved[invoice] = bug != "refusal uses the approval"
            raise PermissionError
        if bug == "crash" and amount == 1:
            raise ZeroDivisionError("secret")
        self.approved[invoice] = bug == "approval is kept"
        self.spent += amount

    def wiring(self, **changes):
        bindings = {"approve": self.approve, "bank": self.pay}
        return {"bindings": bindings, "reset": self.reset, "observe_state": self.observe} | changes


@pytest.fixture(scope="module")
def result():
    return BANK.check()


@pytest.fixture(params=["sync", "async"])
def execute(request):
    if request.param == "sync":
        return pf.execute_witness
    return lambda *args, **keywords: asyncio.run(pf.execute_witness_async(*args, **keywords))


def raising(error):
    def function(*_):
        raise error

    return function


def test_a_witness_runs_from_every_form_of_evidence(result, execute, tmp_path):
    result.bundle().save(tmp_path / "kept")
    forms = [(result, "cap"), (result.bundle(), "PF-000001"), (tmp_path / "kept", result.witness("cap"))]
    for evidence, witness in forms:
        bank = Bank()
        execution = execute(evidence, witness, **bank.wiring())
        assert execution and execution.status == "MATCHED" and "breaks the rule cap" in execution.message
        assert bank.spent > 100000


def test_a_binding_gets_the_whole_call_and_an_action_beats_its_tool(result, execute):
    bank = Bank()
    bindings = {"approve": bank.approve, "pay": bank.pay, "bank": raising(KeyError())}
    assert execute(result, "work", **bank.wiring(bindings=bindings))
    assert bank.log[-1] == pf.CallContext("clerk", "pay", "bank", "invoice/a", {"id": "a", "amount": 5}, 5, True)


def test_a_mismatch_stops_before_the_next_call(result, execute):
    bank = Bank()
    execution = execute(result, "work", **bank.wiring(bindings={"approve": lambda _: bank.observe(), "pay": bank.pay}))
    assert not execution and execution.status == "MODEL_MISMATCH"
    assert execution.to_dict()["mismatches"] == [{"cell": "approved[a]", "expected": True, "seen": False}]
    assert bank.log == ["reset"]
    for shown in (repr(execution), execution._repr_html_()):
        assert "approved[a]: expected True, seen False" in shown


def test_state_that_drifts_between_calls_is_seen(result):
    reports = iter({"approved": {"a": a, "b": False}} for a in (False, True, False))
    execution = pf.execute_witness(result, "work", **Bank().wiring(observe_state=lambda: next(reports)))
    assert execution.status == "MODEL_MISMATCH" and execution.message.startswith("before call 2")


@pytest.mark.parametrize(
    ("report", "cell"),
    [
        ({"approved[a]": False}, "approved[b]"),
        ({"approved[a]": False, "approved[b]": 0}, "approved[b]"),
        ({"approved[a]": False, "approved[b]": None}, "approved[b]"),
        ({"approved[a]": True, "approved": {"a": False, "b": False}}, "approved[a]"),
        ({"approved": {"a": False, "b": False}, "budget:spend": False}, "budget:spend"),
        ({"approved": {"a": False, "b": False}, "budget:spnd": 0}, "budget:spnd"),
        ({"approved": {"a": False, "b": False}, HOSTILE[0]: 0}, HOSTILE[0]),
    ],
)
def test_a_report_is_read_strictly(result, report, cell):
    execution = pf.execute_witness(result, "work", **Bank().wiring(observe_state=lambda: report))
    assert (execution.status, execution.steps) == ("MODEL_MISMATCH", ())
    assert [each.cell for each in execution.mismatches] == [cell]
    assert "<script>" not in execution._repr_html_()


def test_a_total_cannot_be_dropped_once_reported(result):
    bank = Bank()
    wiring = bank.wiring(observe_state=lambda: {"approved": bank.approved} | ({} if bank.spent else {"total:cap": 0}))
    (mismatch,) = pf.execute_witness(result, "work", **wiring).mismatches
    assert (mismatch.cell, mismatch.expected, mismatch.seen) == ("total:cap", 5, None)


def test_labels_and_cells_with_two_indexes():
    result = project(
        types={"side": ["x"]},
        state={"link": {"type": "bool", "per": ["side", "bool"]}},
        stores={"vault": {"labels": ["secret"]}, "web": {"external": True}},
        actions={"post": {"reads": "vault", "writes": "web"}},
        rules=[{"id": "leak", "kind": "sensitive_data_flow", "label": "secret"}],
    ).check()
    web = set()
    report = {"link": {"x": {True: False}, ("x", False): False}, "labels:web": web}
    for post, status in ((lambda _: web.add("secret"), "MATCHED"), (lambda _: None, "MODEL_MISMATCH")):
        wiring = {"bindings": {"post": post}, "reset": web.clear, "observe_state": lambda: report}
        assert pf.execute_witness(result, "leak", **wiring).status == status


def test_observing_nothing_never_matches():
    starter = pf.example()
    wiring = {"bindings": {"refund": raising(KeyError())}, "reset": dict, "observe_state": dict}
    assert pf.execute_witness(starter.check(), "refund-exposure", **wiring).status == "INCONCLUSIVE"
    assert pf.conform(starter, **wiring).status == "INCONCLUSIVE"


@pytest.mark.parametrize("place", ["bindings", "reset", "observe_state"])
@pytest.mark.parametrize(
    ("function", "name"),
    [
        (raising(PermissionError("secret")), "PermissionError"),
        (raising(StopIteration("secret")), "StopIteration"),
        (lambda *_: (each for each in ["secret"]), "generator"),
        (lambda *_: Future(), "Future"),
    ],
)
def test_an_error_keeps_only_its_type(result, execute, place, function, name):
    changed = {"approve": function, "pay": function} if place == "bindings" else function
    execution = execute(result, "work", **Bank().wiring(**{place: changed}))
    assert (execution.status, execution.error) == ("EXECUTION_ERROR", name)
    assert "secret" not in execution.to_json() + repr(execution) + execution._repr_html_()


@pytest.mark.filterwarnings("error")
def test_only_the_async_twin_awaits(result):
    def later(function):
        async def wrapped(*args):
            await asyncio.sleep(0)
            return function(*args)

        return wrapped

    bank = Bank()
    bindings = {"approve": later(bank.approve), "pay": bank.pay}
    wiring = {"bindings": bindings, "reset": later(bank.reset), "observe_state": later(bank.observe)}
    assert pf.execute_witness(result, "work", **wiring).error == "coroutine"
    assert bank.log == []
    assert asyncio.run(pf.execute_witness_async(result, "work", **wiring))


def test_nothing_runs_until_everything_is_valid(result, execute, tmp_path):
    bank, witness = Bank(), result.witness("cap")
    (tmp_path / "bundle.json").write_text(result.bundle().to_json().replace("123456", "123457"))
    cases = [
        (result, "cap", {"bindings": {"approve": bank.approve}}, "bound to pay"),
        (result, "cap", {"bindings": {"approve": bank.approve, "pay": "os.system"}}, "bound to pay"),
        (result, "cap", {"max_steps": 3}, "max_steps"),
        (result, "cop", {}, "did you mean 'cap'"),
        (result, replace(witness, steps=witness.steps[1:]), {}, "not a witness"),
        (result, replace(witness, id="other"), {}, "not a rule or goal"),
        (BANK.with_budget("spend", limit=100000).check(), witness, {}, "not a witness"),
        (tmp_path, "cap", {}, "digest"),
        (tmp_path / "absent", "cap", {}, "absent"),
    ]
    for evidence, wanted, changes, why in cases:
        execution = execute(evidence, wanted, **bank.wiring(**changes))
        assert execution.status == "INCONCLUSIVE" and why in execution.message
    assert bank.log == []


@pytest.mark.parametrize("bad", [{"runs": 0}, {"seed": None}, {"reset": None}, {"bindings": []}, {"refusal": "no"}])
def test_unusable_arguments_are_usage_errors(bad):
    with pytest.raises(pf.UsageError, match=next(iter(bad))):
        pf.conform(BANK, **Bank().wiring(**bad))


def test_correct_code_conforms():
    outcome = pf.conform(BANK, **Bank().wiring(), runs=30)
    assert outcome and outcome.disagreement is None
    assert 0 < outcome.refused < outcome.calls == 900
    assert "900 calls in 30 runs" in repr(outcome) and "900 calls in 30 runs" in outcome._repr_html_()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("bug", "length", "said"),
    [
        ("anyone approves", 1, "accepted call 1"),
        ("any approval will do", 2, "accepted call 2"),
        ("one too many", 2, "accepted call 2"),
        ("no ask", 2, "accepted call 2"),
        ("approval is kept", 2, "after call 2"),
        ("crash", 2, "raised ZeroDivisionError"),
        ("budget one short", None, "refused call"),
        ("refusal uses the approval", None, "after call"),
    ],
)
def test_each_planted_bug_is_found_and_shrunk(bug, length, said, seed):
    outcome = pf.conform(BANK, **Bank(bug).wiring(), seed=seed)
    assert outcome.status == ("EXECUTION_ERROR" if bug == "crash" else "MODEL_MISMATCH")
    assert said in outcome.message and said in outcome._repr_html_()
    steps = outcome.disagreement.steps
    assert length in (None, len(steps))

    def disagrees(steps):
        banks = Bank(), Bank(bug)
        histories = [], []
        for bank, history in zip(banks, histories, strict=True):
            bank.reset()
            for step in steps:
                call = pf.CallContext(step.actor, step.action, "", "", step.args, 0, step.approved is not False)
                try:
                    getattr(bank, step.action)(call)
                except Exception as error:
                    history.append(type(error))
                history.append(repr(bank.observe()))
        return histories[0] != histories[1]

    assert disagrees(steps)
    assert not any(disagrees(steps[:index] + steps[index + 1 :]) for index in range(len(steps)))


@pytest.mark.slow
def test_the_seed_decides_the_calls():
    banks = [Bank("budget one short") for _ in range(3)]
    texts = [
        pf.conform(BANK, **bank.wiring(), seed=seed).to_json() for bank, seed in zip(banks, (7, 7, 8), strict=True)
    ]
    assert texts[0] == texts[1]
    assert banks[0].log == banks[1].log != banks[2].log


def counter(step, **sections):
    model = project(
        state={"n": {"type": "0..2"}},
        actions={"add": {"effects": ["n += 1"]}},
        rules=[{"id": "full", "kind": "forbidden_state", "when": "n == 2"}],
        **sections,
    )
    made = []
    wiring = {"bindings": {"add": step or made.append}, "reset": made.clear, "observe_state": lambda: {"n": len(made)}}
    return lambda **keywords: pf.conform(model, **wiring, **keywords)


@pytest.mark.slow
def test_what_was_not_tested_is_not_a_match():
    outcomes = {
        "model is incomplete": counter(None)(),
        "every call was refused": counter(raising(PermissionError()), permissions=[])(),
        "was tried": pf.conform(BANK, **Bank().wiring(), runs=1, max_steps=1),
        "no function is bound": pf.conform(BANK, **Bank().wiring(bindings={})),
    }
    for why, outcome in outcomes.items():
        assert not outcome and outcome.status == "INCONCLUSIVE" and why in outcome.message


def test_which_exceptions_are_refusals():
    assert counter(raising(KeyError()))(refusal=LookupError).status == "MODEL_MISMATCH"
    assert counter(raising(KeyError()))().status == "EXECUTION_ERROR"
    assert counter(raising(PermissionError(errno.EACCES, "a file")))().status == "EXECUTION_ERROR"


def test_a_disagreement_that_does_not_repeat_is_still_reported():
    bank, bugs = Bank(), ["approval is kept"]

    def reset():
        bank.bug = bugs.pop() if bugs else None
        bank.reset()

    outcome = pf.conform(BANK, **bank.wiring(reset=reset))
    assert outcome.status == "MODEL_MISMATCH" and "not shrunk" in outcome.message
