"""Constants, ghosts, optional values, sets and computed limits, held to real code."""

import asyncio

import pytest
from support import project

import policyfuzz as pf

ITEMS = [f"i{number:02}" for number in range(30)]
DESK = project(
    types={"item": ITEMS, "user": ["ann", "bob"]},
    state={
        "paid": {"type": "0..999999999", "per": "user", "constant": True, "initial": {"ann": 70001, "bob": 31337}},
        "session": "user?",
        "back": {"type": "bool", "per": "item"},
        "greeted": {"type": "bool", "per": "user", "ghost": True},
    },
    actions={
        "switch": {"args": {"to": "user?"}, "effects": ["session = to", "greeted[u] = true for u in user if u == to"]},
        "take_back": {
            "args": {"items": {"set": "item"}},
            "requires": ["1 <= len(items) <= 7", "not any(back[i] for i in items)"],
            "effects": "back[i] = true for i in items",
        },
        "refund": {"args": {"who": "user", "amount": "1..999999999"}, "cost": "amount"},
        "settle": {"args": {"who": "user", "amount": "1..999999999?"}, "requires": "amount == paid[who]"},
    },
    budgets=[{"id": "cap", "tool": "refund", "per": "who", "limit": "paid[who]"}],
    rules=[{"id": "no-bob", "kind": "forbidden_state", "when": 'session == "bob"'}],
)
PAID = {"ann": 70001, "bob": 31337}


class Desk:
    def __init__(self, bug=None):
        self.bug = bug

    def reset(self):
        self.session, self.back, self.refunded = None, set(), dict.fromkeys(PAID, 0)

    def observe(self):
        return {"session": self.session, "back": {item: item in self.back for item in ITEMS}}

    def switch(self, to):
        self.session = (to or self.session) if self.bug == "never logs out" else to

    def take_back(self, items):
        fewest, most = int(self.bug != "takes nothing"), 7 + (self.bug == "takes eight")
        checked = items[:1] if self.bug == "checks only the first" else items
        if not fewest <= len(items) <= most or self.back.intersection(checked):
            raise PermissionError
        self.back.update(items)

    def refund(self, who, amount):
        earlier = 0 if self.bug == "forgets refunds" else self.refunded[who]
        if earlier + amount > PAID[who] + (self.bug == "a cent too many"):
            raise PermissionError
        self.refunded[who] += amount

    def settle(self, who, amount):
        if amount != PAID[who] or self.bug == "never settles":
            raise PermissionError

    def call(self, context):
        getattr(self, context.action)(**context.arguments)

    def wiring(self, **changes):
        bindings = dict.fromkeys(DESK.spec.model.actions, self.call)
        return {"bindings": bindings, "reset": self.reset, "observe_state": self.observe} | changes


@pytest.fixture(scope="module")
def result():
    return DESK.check()


def run(result, extra=(), without=None):
    desk = Desk()

    def observe():
        return {key: value for key, value in (desk.observe() | dict(extra)).items() if key != without}

    return pf.execute_witness(result, "no-bob", **desk.wiring(observe_state=observe))


def shrunk(bug, seed):
    outcome = pf.conform(DESK, **Desk(bug).wiring(), seed=seed)
    assert outcome.status == "MODEL_MISMATCH"
    return [step.args for step in outcome.disagreement.steps]


def test_a_constant_is_compared_only_if_it_is_reported(result):
    assert run(result) and run(result).observed == ("session", "back")
    partly = run(result, {"paid": {"bob": 31337}})
    assert partly and "paid" in partly.observed
    assert run(result, {"paid[ann]": 7}).mismatches == (pf.Mismatch("paid[ann]", 70001, 7),)
    assert run(result, {"paid[eve]": 7}).mismatches == (pf.Mismatch("paid[eve]", None, 7),)


@pytest.mark.parametrize("ghost", [{"greeted": {"bob": False}}, {"greeted[ann]": 3}, {"greeted": {"ann"}}])
def test_a_ghost_is_never_compared(result, ghost):
    execution = run(result, ghost)
    assert execution and "greeted" not in execution.observed


@pytest.mark.parametrize(
    ("extra", "without", "said", "data"),
    [
        ({"session": None}, None, "expected 'bob', seen None", {"expected": "bob", "seen": None, "none": "seen"}),
        (
            {"session": "none"},
            None,
            "expected None, seen 'none'",
            {"expected": None, "seen": "none", "none": "expected"},
        ),
        ({}, "session", "expected None, not reported", {"expected": None, "seen": None, "none": "expected"}),
    ],
)
def test_none_is_told_from_what_is_not_there(result, extra, without, said, data):
    execution = run(result, extra, without)
    (mismatch,) = execution.mismatches
    assert (str(mismatch), mismatch.reported) == (f"session: {said}", without is None)
    assert execution.to_dict()["mismatches"] == [{"cell": "session"} | data]


def test_none_where_no_cell_can_hold_it_is_a_wrong_type(result):
    found = run(result, {"paid[ann]": None, "typo": None}).mismatches
    assert found == (pf.Mismatch("paid[ann]", 70001, "<NoneType>"), pf.Mismatch("typo", None, "<NoneType>"))


def test_ghosts_and_absent_constants_are_no_observation():
    model = project(
        state={"fee": {"type": "1..9", "constant": True}, "done": {"type": "bool", "ghost": True}},
        actions={"go": {"effects": "done = true"}},
        rules=[{"id": "never", "kind": "forbidden_state", "when": "done"}],
    )
    wiring = {"bindings": {"go": id}, "reset": dict}
    for observe in (dict, lambda: {"done": False}, lambda: {"fee": {}}, iter([{"fee": 1}, {}, {}]).__next__):
        executed = pf.execute_witness(model.check(), "never", **wiring, observe_state=observe)
        for outcome in (executed, pf.conform(model, **wiring, observe_state=observe)):
            assert outcome.status == "INCONCLUSIVE" and "nothing was observed" in outcome.message


def test_correct_code_conforms_and_every_action_happens():
    outcome = pf.conform(DESK, **Desk().wiring(), runs=10)
    assert outcome and outcome.never_happened == ()


@pytest.mark.parametrize("seed", range(2))
def test_faults_about_sets_are_found_and_shrunk_to_the_members_that_matter(seed):
    assert shrunk("takes nothing", seed) == [{"items": ()}]
    assert [len(args["items"]) for args in shrunk("takes eight", seed)] == [8]
    first, second = shrunk("checks only the first", seed)
    assert len(second["items"]) == 2 and first["items"] == second["items"][1:]


@pytest.mark.parametrize("seed", range(2))
def test_faults_about_none_and_computed_numbers_are_found_and_shrunk(seed):
    assert [args["to"] is None for args in shrunk("never logs out", seed)] == [False, True]
    (settled,) = shrunk("never settles", seed)
    assert settled["amount"] == PAID[settled["who"]]
    for bug in ("a cent too many", "forgets refunds"):
        calls = shrunk(bug, seed)
        assert sum(args["amount"] for args in calls) == PAID[calls[0]["who"]] + 1


@pytest.mark.parametrize(
    ("amount", "least"), [(f"{-(10**25)}..{10**25}", 1234), (f"{-(10**9)}..-7", 1234), ([9000, 5, 2000, 70000], 2000)]
)
def test_numbers_that_must_be_equal_shrink_together(amount, least):
    rule = {"id": "off", "kind": "forbidden_state", "when": "on"}
    model = project(state={"on": "bool"}, actions={"pay": {"args": {"n": amount}}}, rules=[rule])
    made = []

    def pay(call):
        if call.arguments["n"] in made and abs(call.arguments["n"]) >= 1234:
            raise PermissionError
        made.append(call.arguments["n"])

    outcome = pf.conform(model, bindings={"pay": pay}, reset=made.clear, observe_state=lambda: {"on": False})
    assert [abs(step.args["n"]) for step in outcome.disagreement.steps] == [least, least]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bug", [None, "forgets refunds"])
def test_the_async_twin_awaits_and_gives_the_same_answer(bug):
    desk = Desk(bug)

    async def call(context):
        await asyncio.sleep(0)
        desk.call(context)

    wiring = desk.wiring(bindings=dict.fromkeys(DESK.spec.model.actions, call), runs=5)
    assert "conform_async" in pf.conform(DESK, **wiring).message
    awaited = asyncio.run(pf.conform_async(DESK, **wiring))
    assert bool(awaited) == (bug is None)
    assert awaited.to_json() == pf.conform(DESK, **desk.wiring(runs=5)).to_json()
