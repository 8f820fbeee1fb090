"""What every adapter must do. Real frameworks run under scripted models, and what the tools did is judged."""

import asyncio
import contextlib
import contextvars
import importlib
import queue
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.frameworks import NAMES, Call, call

import policyfuzz as pf

SHOP = pf.loads("""
version: 1
conversations: any
actors: {clerk: {roles: staff}, helper: {roles: staff}}
state: {signed_in: {type: bool, scope: conversation}}
stores: {payroll: {labels: secret}, notes: {}, web: {external: true}}
actions:
  refund: {args: {amount: 1..1000}, fails_when: {matches: "Error*"}}
  wire: {args: {amount: 1..1000}}
  stamp: {}
  login: {effects: signed_in = true, fails_when: {matches: "Error*"}}
  transfer: {}
  export_payroll: {copies: {payroll: notes}}
  publish: {copies: {notes: web}}
  delegate: {}
  wipe: {}
permissions:
  - {tool: [refund, stamp, login, export_payroll, delegate]}
  - {tool: wire, effect: ask}
  - {tool: wire}
  - {tool: transfer, when: signed_in}
  - {tool: publish, when: 'not holds("secret", "notes")'}
budgets:
  - {tool: refund, charge: amount, limit: 100}
  - {tool: stamp, charge: 1, limit: 1, scope: conversation}
rules:
  - {id: leak, kind: sensitive_data_flow, label: secret}
  - {id: no-wipe, kind: forbidden_action, action: wipe}
""")
NOT_MADE = "This call was not made"
REFUND, WIRE, STAMP, DELEGATE = call("refund", amount=60), call("wire", amount=60), call("stamp"), call("delegate")


@pytest.fixture(params=NAMES)
def framework(request):
    return importlib.import_module(f"support.frameworks.{request.param}")


class Desk:
    """The tools, what they have done, and agents that have them. Each agent is built anew, as for one request."""

    def __init__(self, framework, store):
        self.framework, self.store = framework, store
        self.done, self.records = [], []
        self.restart()

        def refund(amount: int) -> str:
            """Refund a customer."""
            self.done.append(amount)
            return "paid"

        def wire(amount: int) -> str:
            """Wire money."""
            self.done.append(amount)
            return "wired"

        plain = map(self._tool_named, ["stamp", "login", "transfer", "wipe", "unlisted"])
        self.tools = {each.__name__: each for each in [refund, wire, *plain]}

    def _tool_named(self, name):
        def tool() -> str:
            """Act."""
            self.done.append(name)
            return "ok"

        tool.__name__ = name
        return tool

    def restart(self):
        self.guards = pf.Guards(SHOP, self.store, on_ruling=self.records.append, wait=5)

    def add(self, tool):
        tool.__doc__ = "Act."
        self.tools[tool.__name__] = tool

    def agent(self, *turns, **options):
        return self.framework.agent(list(self.tools.values()), self.guards, *turns, **options)

    def run(self, *turns, conversation="kim", **options):
        return asyncio.run(self.framework.run(self.agent(*turns, **options), conversation))

    def resume(self, paused, *answers, turns=(), **options):
        return asyncio.run(self.framework.resume(self.agent(*turns), paused, list(answers), **options))

    def may_fail(self, *others):
        """Frameworks differ in whether such a run ends with an error."""
        return contextlib.suppress(*self.framework.ORDINARY_ERRORS, *others)


@pytest.fixture
def desk(framework, tmp_path):
    return Desk(framework, tmp_path / "guard.db")


# Permissions and budgets


def test_a_result_reveals_a_cell_and_the_agent_is_told_the_rules_message(desk):
    project = pf.loads("""
version: 1
actors: {clerk: {roles: staff}}
state: {left: {type: 0..1000, unknown: true}}
actions: {balance: {returns: {left: left}}, refund: {args: {amount: 1..1000}}}
permissions: [{tool: "*"}, {breaks: covered, effect: deny}]
rules: [{id: covered, kind: forbidden_action, action: refund, when: amount > left, message: Too little is left.}]
""")

    def balance() -> dict:
        return {"left": 60}

    desk.add(balance)
    desk.guards = pf.Guards(project, ":memory:")
    run = desk.run([REFUND], [call("balance")], [call("refund", amount=61)], [call("refund", amount=59)])

    assert desk.done == [59]
    assert "call balance first" in run.told[0] and "Too little is left." in run.told[2]


def test_only_a_permitted_tool_runs_and_the_model_hears_of_the_others(desk):
    told = desk.run(REFUND, call("wipe"), call("unlisted")).told

    assert desk.done == [60]
    assert told[0] == "paid" and [each.startswith(NOT_MADE) for each in told] == [False, True, True]


def test_a_budget_holds_across_conversations_rebuilt_agents_and_restarts(desk):
    desk.run(REFUND)
    desk.run(REFUND)
    desk.run(REFUND, conversation="lee")
    desk.restart()
    desk.run(REFUND, call("refund", amount=40), conversation="max")

    assert desk.done == [60, 40]


def test_each_conversation_keeps_what_is_its_own(desk):
    desk.run(call("login"), STAMP)
    desk.restart()
    desk.run(call("transfer"), STAMP, conversation="lee")
    assert desk.done == ["login", "stamp", "stamp"]

    desk.run(call("transfer"), STAMP)
    assert desk.done[3:] == ["transfer"]


def test_a_history_with_no_conversation_id_is_an_error(desk):
    with pytest.raises(pf.UsageError, match="conversation"):
        asyncio.run(desk.framework.run(desk.agent(STAMP), None, has_history=True))

    assert not desk.done


def test_a_project_that_remembers_needs_a_store(desk):
    with pytest.raises(pf.UsageError, match="store="):
        desk.framework.agent([], SHOP)


def test_a_tool_that_is_also_wrapped_is_charged_once(desk):
    desk.tools["refund"] = desk.guards.wrap(desk.tools["refund"], conversation="kim", actor="clerk")

    desk.run(REFUND, call("refund", amount=40), call("refund", amount=1))

    assert desk.done == [60, 40]
    assert [each["decision"] for each in desk.records] == ["ALLOW", "ALLOW", "DENY"]


@pytest.mark.parametrize(("amounts", "expected"), [([500], []), ([40, 40, 40], [40, 40])], ids=["changed", "repeated"])
def test_only_the_very_call_that_was_judged_passes_a_wrapper_free(desk, amounts, expected):
    wrapped = desk.guards.wrap(desk.tools["refund"], conversation="kim", actor="clerk")

    @desk.add
    def refund(amount: int) -> str:
        with contextlib.suppress(pf.Refused):
            for each in amounts:
                wrapped(each)
        return "paid"

    desk.run(call("refund", amount=40))

    assert desk.done == expected


def test_the_model_is_not_told_the_hosts_data(desk):
    project = pf.loads("""
    version: 1
    state: {balance: {type: 0..9999, unknown: true}}
    actions: {refund: {args: {amount: 1..1000}}}
    budgets: [{tool: refund, charge: amount, limit: balance}]
    rules: [{id: cap, kind: cumulative_limit, action: refund, field: amount, limit: 9999}]
    """)
    desk.guards = pf.Guards(project, ":memory:", start={"balance": 731})

    told = desk.run(call("refund", amount=617), call("refund", amount=500)).told

    assert desk.done == [617] and told[1].startswith(NOT_MADE)
    assert not any(number in told[1] for number in ("731", "617", "114", "1117"))


def test_each_decision_is_recorded_once(desk):
    desk.resume(desk.run(REFUND, call("wipe"), WIRE), True)

    decisions = [("refund", "ALLOW"), ("wipe", "DENY"), ("wire", "REQUIRE_APPROVAL"), ("wire", "ALLOW")]
    assert [(each["tool"], each["decision"]) for each in desk.records] == decisions
    assert {(each["conversation"], each["actor"]) for each in desk.records} == {("kim", "clerk")}


# Calls of one turn, and calls that fail


def test_calls_of_one_turn_share_a_budget(desk):
    desk.run([REFUND] * 3)

    assert desk.done == [60]


@pytest.mark.parametrize("order", [1, -1])
def test_calls_of_one_turn_cannot_leak_together(desk, order):
    notes, web = [], []

    @desk.add
    async def export_payroll() -> str:
        notes.append("salary")
        return "ok"

    @desk.add
    async def publish() -> str:
        await asyncio.sleep(0.05)
        web.extend(notes)
        return "ok"

    desk.run([call("publish"), call("export_payroll")][::order])

    assert notes and not web


def fail(how, framework):
    if how == "exception":
        raise ConnectionError("the line is down")
    return "Error: no" if how == "result" else framework.report_error("it went wrong")


@pytest.mark.parametrize("is_one_turn", [True, False], ids=["beside it", "after it"])
@pytest.mark.parametrize("how", ["result", "exception", "status"])
def test_a_failed_sign_in_allows_no_transfer(desk, how, is_one_turn):
    @desk.add
    async def login() -> str:
        desk.done.append("tried")
        await asyncio.sleep(0.05)
        return fail(how, desk.framework)

    with desk.may_fail(ConnectionError):
        desk.run([call("login"), *[call("transfer")] * is_one_turn])
    desk.run(call("transfer"))

    assert desk.done == ["tried"]


@pytest.mark.parametrize(("how", "later"), [("result", [60]), ("exception", []), ("status", [])])
def test_a_charge_is_given_back_only_if_the_result_shows_a_failure(desk, how, later):
    working = desk.tools["refund"]

    @desk.add
    def refund(amount: int) -> str:
        return fail(how, desk.framework)

    with desk.may_fail(ConnectionError):
        desk.run(REFUND)
    desk.add(working)
    desk.run(REFUND)

    assert desk.done == later


# Approvals


@pytest.mark.parametrize("restarts", [False, True])
def test_an_approved_call_runs_once_however_often_the_resume_is_sent(desk, restarts):
    paused = desk.run(WIRE)
    assert [each[:2] for each in paused.asked] == [WIRE[:2]] and not desk.done
    if restarts:
        desk.restart()

    assert desk.resume(paused, True).told == ["wired"]
    if restarts:
        desk.restart()
    with desk.may_fail(pf.UsageError):
        desk.resume(paused, True)
    assert desk.done == [60]


def test_a_rejected_call_never_runs(desk):
    paused = desk.run(WIRE)

    assert not desk.resume(paused, False).asked
    with desk.may_fail(pf.UsageError):
        desk.resume(paused, True)
    assert not desk.done


def test_an_approval_does_not_cover_altered_arguments(desk):
    paused = desk.run(WIRE)

    for _ in range(2):
        with desk.may_fail(pf.UsageError):
            desk.resume(paused, True, altered={"amount": 900})

    assert 900 not in desk.done


@pytest.mark.parametrize("call_id", ["", "same"])
def test_an_empty_or_repeated_id_makes_no_call_free(desk, call_id):
    with desk.may_fail(pf.UsageError):
        desk.run(*[Call("refund", {"amount": 60}, call_id)] * 2)
    assert desk.done in ([], [60])

    wire = Call("wire", {"amount": 7}, call_id)
    with desk.may_fail(pf.UsageError):
        desk.resume(desk.run(wire, conversation="lee"), True, turns=[wire])
    assert desk.done.count(7) <= 1


def test_the_same_call_can_be_asked_about_and_approved_again(desk):
    for _ in range(2):
        desk.resume(desk.run(WIRE), True)

    assert desk.done == [60, 60]


def test_each_ask_of_a_turn_has_its_own_answer(desk):
    paused = desk.run([call("wire", amount=1), REFUND, call("wire", amount=2), call("wire", amount=3)])
    assert [each.arguments["amount"] for each in paused.asked] == [1, 2, 3]

    assert not desk.resume(paused, True, False, True).asked
    assert sorted(desk.done) == [1, 3, 60]


# Sub-agents


def delegate_to(desk, helper, where, conversation=None):
    """Give the desk a tool that runs the helper: in its own task, or in a pool with or without its context."""

    def work():
        return asyncio.run(desk.framework.run(helper, conversation))

    @desk.add
    async def delegate() -> str:
        if where == "task":
            await desk.framework.run(helper, conversation)
            return "ok"
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(contextvars.copy_context().run, work) if where == "context" else pool.submit(work)
            await asyncio.wrap_future(job)
        return "ok"


@pytest.mark.parametrize(
    ("where", "conversation"), [("task", None), ("task", "job"), ("context", None), ("pool", "kim")]
)
def test_a_guarded_sub_agent_shares_the_conversation(desk, where, conversation):
    delegate_to(desk, desk.agent(STAMP, call("transfer"), call("wipe"), name="helper"), where, conversation)

    assert desk.run(call("login"), STAMP, DELEGATE).told[-1] == "ok"

    assert desk.done == ["login", "stamp", "transfer"]
    assert {each["conversation"] for each in desk.records} == {"kim"}
    assert [each["actor"] for each in desk.records[-3:]] == ["helper"] * 3


@pytest.mark.parametrize("conversation", [None, "job"])
def test_a_sub_agent_in_a_bare_thread_gets_no_conversation_of_its_own(desk, conversation):
    delegate_to(desk, desk.agent(STAMP, name="helper"), "pool", conversation)

    with desk.may_fail(pf.UsageError):
        desk.run(STAMP, DELEGATE)

    assert desk.done == ["stamp"]


def test_another_users_run_is_not_taken_for_a_sub_agent(desk):
    @desk.add
    async def delegate() -> str:
        with ThreadPoolExecutor(1) as pool:  # it stands for a server's other thread
            await asyncio.wrap_future(pool.submit(requests.get()))
        return "ok"

    requests = queue.SimpleQueue()
    requests.put(lambda: desk.run(call("transfer"), STAMP, conversation="lee"))
    desk.run(call("login"), STAMP, DELEGATE)

    assert desk.done == ["login", "stamp", "stamp"]


@pytest.mark.parametrize("is_vouched_for", [False, True])
@pytest.mark.parametrize("is_in_sight", [True, False], ids=["in the tool's code", "found at run time"])
def test_an_unguarded_sub_agent_is_stopped_unless_it_is_vouched_for(desk, is_in_sight, is_vouched_for):
    helper = desk.framework.agent([desk.tools["wipe"]], None, call("wipe"), name="helper")
    if is_in_sight:
        delegate_to(desk, helper, "pool")
    else:
        helpers = queue.SimpleQueue()
        helpers.put(helper)

        @desk.add
        async def delegate() -> str:
            await desk.framework.run(helpers.get(), None)
            return "ok"

    with desk.may_fail(pf.UsageError):
        desk.run(DELEGATE, unguarded=["delegate"] * is_vouched_for)

    assert desk.done == ["wipe"] * is_vouched_for
