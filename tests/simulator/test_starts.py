"""Open types and unknown cells, in runs that users play and judge."""

import random

import pytest
from support import FIXTURES, many, project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.simulator.starts import start_data, with_example_ids
from policyfuzz.simulator.state import indexes

ORDERS = pf.load(FIXTURES / "business/any-order-any-price.yaml")
CLOSING = pf.load(FIXTURES / "business/any-closing.yaml")
START = {"owner": {"A1": "ann", 7: 42}, "paid": {"A1": 50, 7: 10}}


def refund(order, amount):
    return pf.Call("refund", {"o": order, "amount": amount})


@seeded(16, quick=0, witness=0.2)
def test_every_witness_is_replayed_and_judged_from_its_start(seed, tally):
    loaded = pf.Project.from_dict(many.generated(f"replay {seed}"))

    for witness in loaded.check(effort=0.02).witnesses:
        simulator = loaded.simulator(start=witness.start)
        trace = simulator.replay(witness.calls, rule=witness.id if witness.kind == "rule" else None)
        assert witness.kind == "project" or witness.id in trace.broken + trace.reached
        assert not any("it depends on" in str(each.reasons) for each in simulator.judge(witness.calls).rulings)
        tally("witness")


@seeded(30, allowed=0.25, undecided=0.15)
def test_a_call_allowed_from_part_of_a_start_is_allowed_from_the_whole(seed, tally):
    loaded, rng = pf.Project.from_dict(many.generated(f"part {seed}")), random.Random(seed)
    model = with_example_ids(loaded.spec).model
    unknown = [(name, index) for name in model.unknowns for index in indexes(model, model.state[name])]
    actions = list(model.actions.values())

    def judged(cells, calls):
        return loaded.simulator(start=start_data(cells, model.ids)).judge(calls).decisions

    for _ in range(5):
        whole = {cell: rng.choice(model.state[cell[0]].type.values) for cell in unknown}
        part = {cell: value for cell, value in whole.items() if rng.random() < 0.7}
        calls = [
            pf.Call(each.id, {name: rng.choice(kind.values) for name, kind in each.args.items()}, each.by.values[0])
            for each in rng.choices(actions, k=8)
        ]
        for from_part, from_whole in zip(judged(part, calls), judged(whole, calls), strict=True):
            assert from_part in (from_whole, "INCONCLUSIVE")
            tally(allowed=from_part == "ALLOW", undecided=from_part != from_whole)


def test_an_id_that_a_later_call_names_exists_from_the_start():
    calls = [pf.Call("serve", {"c": "ann"}), pf.Call("finish", {"c": "ann"}), "close", pf.Call("serve", {"c": "ben"})]
    simulator = CLOSING.simulator()

    assert [simulator.step(call).happened for call in calls] == [True] * 4
    for trace in (simulator.trace, simulator.replay(calls)):
        assert [step.happened for step in trace.steps] == [True, True, False, True] and not trace.broken
    assert simulator.judge(calls).decisions == ["ALLOW", "ALLOW", "DENY", "ALLOW"]
    assert CLOSING.simulator(start={"any customer": ["cy"]}).judge(calls[:3]).decision == "DENY"


def test_a_cell_that_the_start_leaves_out_decides_nothing():
    calls = [pf.Call("login", {"u": "ann"}), refund("A1", 50), refund("A1", 1)]

    assert ORDERS.simulator(start=START).judge(calls).decisions == ["ALLOW", "ALLOW", "DENY"]
    ruling = ORDERS.simulator(start={"paid": {"A1": 50}}).judge(calls).rulings[1]
    assert ruling.decision == "INCONCLUSIVE" and "owner[A1]" in ruling.reasons[0]


def test_a_host_is_asked_once_for_each_cell_that_a_call_needs():
    asked = []

    def paid(order):
        asked.append(order)
        return {"A1": 50}[order]

    start = {"owner": {"A1": "ann", "B2": "ann"}.get, "paid": paid, "any order": ["A1"]}
    simulator, calls = ORDERS.simulator(start=start), [pf.Call("login", {"u": "ann"}), refund("A1", 50)]

    assert simulator.judge([*calls, refund("A1", 1)]).decisions == ["ALLOW", "ALLOW", "DENY"]
    assert [simulator.step(call).happened for call in calls] == [True, True] and asked == ["A1"]
    for unheard_of in ("B2", "C3"):
        assert simulator.judge([calls[0], refund(unheard_of, 1)]).decisions[-1] == "INCONCLUSIVE"


def test_a_host_cannot_give_what_does_not_fit_or_hide_an_id_from_a_loop():
    with pytest.raises(pf.UsageError, match="loops over order"):
        ORDERS.simulator(start={"paid": lambda order: 5})
    with pytest.raises(pf.UsageError, match=r"paid\[A1\] must be in"):
        ORDERS.simulator(start={"paid": lambda order: -5, "any order": []}).judge([refund("A1", 1)])
    holder = project(
        types={"user": "any"},
        state={"holder": {"type": "user", "unknown": True}},
        actions={"take": {"requires": "all(holder != u for u in user)"}},
        rules=[{"id": "r", "kind": "forbidden_action", "action": "take"}],
    )
    with pytest.raises(pf.UsageError, match="does not list"):
        holder.simulator(start={"holder": lambda: "zed", "any user": ["ann"]}).judge(["take"])


def test_a_trace_says_what_it_assumed_and_takes_integer_ids():
    calls = [pf.Call("login", {"u": 42}), refund(7, 10)]

    whole = ORDERS.simulator(start=START).replay(calls)
    assert whole.reached == ("refund",) and not whole.assumed
    partial = ORDERS.simulator(start={"owner": {7: 42}}).replay(calls)
    assert partial.assumed == {"paid": {"7": 0}} and not partial.reached
    assert all("paid[7] is 0" in each for each in (repr(partial), partial._repr_html_()))
    assert ORDERS.simulator().step(calls[0]).after.cell("session") == "42"


@pytest.fixture
def copying():
    return project(
        state={"secret": {"type": "bool", "unknown": True}, "copy": "bool"},
        actions={
            "copy": {"args": {"n": "1..3"}, "effects": "copy = secret"},
            "clear": {"effects": "secret = false"},
            "use": {"requires": "not copy"},
            "idle": {},
            "peek": {"requires": "not secret"},
        },
        permissions=[{"tool": ["copy", "clear", "use", "idle"]}],
        rules=[{"id": "r", "kind": "forbidden_action", "action": "peek"}],
    )


def test_what_an_undecided_call_could_change_stays_in_doubt(copying):
    judged = copying.simulator().judge(["use", pf.Call("copy", {"n": 1}), "idle", "use"])
    listed = [{"name": "copy", "arguments": {"n": [1, 2]}}, {"name": "use", "arguments": {}}]

    assert judged.decisions == ["ALLOW", "INCONCLUSIVE", "ALLOW", "INCONCLUSIVE"]
    assert "secret" in judged.rulings[3].reasons[0]
    assert pf.judge_transcript(copying, listed).decisions == ["INCONCLUSIVE", "INCONCLUSIVE"]


def test_an_assigned_cell_is_known_and_a_sure_denial_stays_one(copying):
    assert copying.simulator().judge(["clear", pf.Call("copy", {"n": 1}), "use"]).decision == "ALLOW"
    assert copying.simulator().judge(["peek"]).decision == "DENY"


def test_a_real_id_is_any_text_or_integer():
    def judged(user, **start):
        calls = [{"name": "login", "arguments": {"u": user}}, {"name": "refund", "arguments": {"o": 7, "amount": 9}}]
        return pf.judge_transcript(ORDERS, calls, **start).decision

    assert judged(42, start=START) == judged("42", start=START) == "ALLOW"
    assert judged("ann", start=START) == "DENY" and judged(42) == "INCONCLUSIVE"
    assert judged(True, start=START) != "ALLOW"


@pytest.mark.parametrize(
    ("start", "message"),
    [({"payd": {}}, "paid"), ({"session": "ann"}, "unknown: true"), ({"paid": {"A1": -1}}, r"paid\[A1\]")],
)
def test_a_start_that_does_not_fit_is_refused(start, message):
    with pytest.raises(pf.UsageError, match=message):
        ORDERS.simulator(start=start)


def test_a_job_needs_the_cells_that_it_depends_on():
    calls = [{"upgrade": {"difference": 30}}]
    jobs = {"bare": calls, "rich": {"calls": calls, "start": {"gift_card": 30}}}

    repair = pf.load(FIXTURES / "business/any-balance.yaml").repair(jobs=jobs)

    assert {name: run.outcome for name, run in repair.best.jobs.items()} == {"bare": "inconclusive", "rich": "runs"}
    assert any("bare" in each and "gift_card" in each for each in repair.warnings)
