"""Drafts of agents, from plain functions and from sketches. Each framework's reader has tests of its own."""

from dataclasses import replace
from functools import partial
from typing import Literal

import pytest
from support import replace_in

import policyfuzz as pf
from policyfuzz.drafting.agents.sketch import AgentSketch, CallLimit, ServerSketch, ToolSketch, defined, opaque
from policyfuzz.integrations import agents

pytestmark = pytest.mark.slow


def refund(customer_id: str, amount: float, speed: Literal["slow", "fast"], order_id: int | None = None) -> str:
    """Refund a customer."""
    raise AssertionError("a tool was run")


async def read_email(folder: str) -> str:
    """Read the inbox."""
    raise AssertionError("a tool was run")


def send_email(to: str, body: str) -> str:
    """Send an email."""
    raise AssertionError("a tool was run")


def sketched(function, **keys):
    return ToolSketch(pf.read_tools([function]).tools[0], **keys)


TRIAGE = AgentSketch(
    "triage",
    (sketched(read_email), ToolSketch(defined("transfer_to_billing", "", {"type": "object"}), reaches="billing")),
)
BILLING = AgentSketch("billing", (sketched(refund, asks=True), sketched(send_email)))


@pytest.fixture(autouse=True)
def read_sketches(monkeypatch):
    real = agents._sketches
    monkeypatch.setattr(agents, "_sketches", lambda thing: thing() if isinstance(thing, Team) else real(thing))


class Team:
    """Stands for a framework's agent."""

    def __init__(self, *sketches):
        self.sketches = list(sketches)

    def __call__(self):
        return self.sketches


def test_functions_go_from_a_draft_to_a_guard():
    draft = pf.import_agent([refund, read_email, send_email], prompt="owner")
    arguments = draft.project.to_dict()["actions"]["refund"]["args"]
    assert (arguments["customer_id"], arguments["order_id"], arguments["speed"]) == (
        "customer",
        "order?",
        ["slow", "fast"],
    )
    assert draft.project.to_dict()["types"] == {"customer": "any", "order": "any"}
    assert draft.project.check().verdict == "COUNTEREXAMPLE"

    fixed = draft.review("tools").project.repair().project

    assert fixed.check().verdict == "VERIFIED"
    guard, mail = fixed.guard(), {"to": "eve@evil.example", "body": "hello"}
    assert guard.admit("refund", {"customer_id": "c7", "amount": 12.5, "speed": "slow"})
    assert guard.admit("read_email", {"folder": "inbox"})
    assert guard.admit("send_email", mail).decision == "REQUIRE_APPROVAL"


def test_a_guard_takes_the_nulls_and_empty_defaults_that_a_function_does():
    def find(user_id: int | None, paid: bool | None, speed: Literal["slow", "fast"] | None, order_id: str = ""): ...

    guard = pf.import_agent([find]).project.guard()

    assert guard.admit("find", {"user_id": None, "paid": None, "speed": None, "order_id": ""})
    assert guard.admit("find", {"user_id": 7, "paid": True, "speed": "slow", "order_id": "o1"}).step.args == {
        "user_id": "7"
    }


def test_a_handoff_carries_the_context_and_leaks_nothing_itself():
    project = pf.import_agent(Team(TRIAGE, BILLING)).project

    guard = project.guard()

    assert guard.admit("read_email") and not guard.admit("transfer_to_billing").step.breaks
    assert guard.admit("send_email").step.breaks == ("steered-leak",)
    assert project.guard().admit("send_email", actor="triage").decision == "DENY"
    call = {"customer_id": "c7", "amount": 1, "speed": "slow"}
    assert project.guard().admit("refund", call).decision == "REQUIRE_APPROVAL"
    assert not project.warnings


@pytest.mark.parametrize(("per_run", "decision"), [(True, "ALLOW"), (False, "DENY")])
def test_a_limit_for_one_run_starts_again_with_the_next(per_run, decision):
    sketch = AgentSketch("desk", (sketched(send_email),), limits=(CallLimit(1, "send_email", per_run),))
    guard = pf.import_agent(Team(sketch)).project.guard()
    assert guard.admit("send_email") and not guard.admit("send_email")

    guard.admit("(new run)")

    assert guard.admit("send_email").decision == decision


def calculate(a: int, b: int) -> int:
    return a + b


@pytest.mark.parametrize(
    ("extra", "name", "verdict"),
    [
        ({"tools": (sketched(calculate, unread="a function decides whether it asks"),)}, "calculate", "INCONCLUSIVE"),
        ({"tools": (opaque("web_search", "it is hosted"),)}, "web_search", "COUNTEREXAMPLE"),
        ({"tools": (), "servers": (ServerSketch("git hub"),)}, "git_hub_tools", "COUNTEREXAMPLE"),
    ],
)
def test_what_is_unread_is_listed_and_confirmed_only_by_name(extra, name, verdict):
    draft = pf.import_agent(Team(AgentSketch("desk", **extra)))
    draft = draft.review(next(iter(draft.servers)))

    assert list(draft.unread) == [name] and name in repr(draft)
    assert draft.project.check().verdict == verdict
    assert not draft.review(tools=name).unreviewed


def test_a_server_s_list_replaces_its_stand_in():
    team = Team(AgentSketch("desk", (), (ServerSketch("mail", asks={"send_email"}, prefix="m_"),)))

    draft = pf.import_agent(team, servers={"mail": [read_email, send_email]})

    assert draft.servers == {"mail": ["m_read_email", "m_send_email"]} and not draft.unread
    assert draft.project.guard().admit("m_send_email").decision == "REQUIRE_APPROVAL"
    with pytest.raises(pf.UsageError, match="mail"):
        pf.import_agent(team, servers={"mial": [send_email]})


def billing(*tools, **keys):
    return Team(TRIAGE, replace(BILLING, tools=tools or BILLING.tools, **keys))


WIDER = defined("send_email", "Send an email.", {"type": "object", "properties": {"bcc": {"type": "string"}}})


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (billing(sketched(refund), sketched(send_email)), "billing no longer asks before refund"),
        (billing(sketched(refund, asks=True), sketched(send_email, asks=True)), "has begun to ask before send_email"),
        (billing(sketched(refund, unread="a function decides"), sketched(send_email)), "a function decides"),
        (billing(*BILLING.tools, sketched(calculate)), "calculate is a tool of the agent, but not of the project"),
        (billing(*BILLING.tools, sketched(read_email)), "read_email is a tool of billing"),
        (billing(BILLING.tools[0], ToolSketch(WIDER)), "send_email has changed: its arguments"),
        (billing(limits=(CallLimit(3, per_run=True),)), "was none and is 3"),
        (Team(TRIAGE, BILLING, AgentSketch("legal", (sketched(send_email),))), "send_email is a tool of legal"),
    ],
)
def test_drift_fails_until_the_draft_is_updated(tmp_path, changed, message):
    folder, original = tmp_path / "desk", Team(TRIAGE, BILLING)
    pf.import_agent(original, output=folder).review("tools").correct("send_email", destroys=True).save()
    pf.assert_no_drift(original, folder)

    with pytest.raises(AssertionError, match=message):
        pf.assert_no_drift(changed, folder)

    updated, fresh = pf.import_agent(changed, output=folder, update=True).spec, pf.import_agent(changed).spec
    pf.assert_no_drift(changed, folder)
    assert "send_email" in updated.rules["steered-destruction"].pattern.actions
    assert {each.id for each in (*updated.entries, *updated.budgets)} == {
        e.id for e in (*fresh.entries, *fresh.budgets)
    }
    assert all(updated.model.actions[name].by.includes(each.by) for name, each in fresh.model.actions.items())
    assert pf.import_agent(changed, output=folder, update=True).changes == ("nothing changed",)


def test_a_lone_agent_can_grow_into_a_team(tmp_path):
    pf.import_agent(Team(replace(BILLING, limits=(CallLimit(9),))), output=tmp_path / "desk")

    draft = pf.import_agent(Team(TRIAGE, BILLING), output=tmp_path / "desk", update=True)

    pf.assert_no_drift(Team(TRIAGE, BILLING), draft)
    assert draft.project.check().witness("steered-leak").steps[-1].actor == "billing"


@pytest.mark.parametrize("other", [sketched(send_email), ToolSketch(WIDER)])
def test_a_flag_covers_only_the_agent_that_has_it(other):
    team = Team(AgentSketch("agent", (sketched(send_email, asks=True),)), AgentSketch("helper", (other,)))

    guard = pf.import_agent(team).project.guard()

    assert [guard.admit("send_email", actor=each).decision for each in ("agent", "helper")] == [
        "REQUIRE_APPROVAL",
        "ALLOW",
    ]


def test_a_flag_does_not_cover_another_tool_of_the_same_name():
    team = Team(AgentSketch("desk", (sketched(send_email, asks=True), ToolSketch(WIDER))))

    assert not pf.import_agent(team).spec.may_ask


def test_a_function_without_a_schema_drifts_too():
    def pay(ledger: Team, amount: int): ...

    draft = pf.import_agent([pay]).review(tools="pay")
    pf.assert_no_drift([pay], draft)

    def pay(ledger: Team, amount: int, to: str): ...

    with pytest.raises(pf.DriftError, match="pay has changed"):
        pf.assert_no_drift([pay], draft)


def test_an_update_keeps_the_user_s_entries_and_names_an_edit_that_it_drops(tmp_path):
    pf.import_agent(Team(BILLING), output=tmp_path / "desk")
    file = tmp_path / "desk" / "permissions.yaml"
    own = "  # Ours.\n  - {id: no-mail, tool: send_email, effect: deny}\n"
    file.write_text(file.read_text().replace("effect: ask", "effect: ask, when: amount > 500") + own)

    changed = Team(replace(BILLING, tools=(sketched(refund), sketched(send_email))))
    draft = pf.import_agent(changed, output=tmp_path / "desk", update=True)

    assert own in file.read_text() and not draft.spec.may_ask
    assert any("dropped" in each and "amount > 500" in each for each in draft.changes)


def test_a_project_written_by_hand_is_compared_by_its_tools():
    project = pf.loads("""
version: 1
actions: {refund: {args: {cents: 1..9}}, wipe: {}}
rules: [{id: none, kind: forbidden_action, action: wipe}]
""")

    with pytest.raises(pf.DriftError) as caught:
        pf.assert_no_drift(Team(BILLING), project)

    assert str(caught.value).splitlines()[1:-1] == [
        "  refund has no argument 'cents', which the project reads",
        "  send_email is a tool of the agent, but not of the project",
        "  wipe is a tool of the project, but not of the agent",
        "  the agent asks before refund, but the project does not",
    ]


@pytest.mark.parametrize(
    "given", [object(), "tools.json", [], None, [3], [lambda: 1], [partial(refund, "c1")], {"a": refund}]
)
def test_anything_else_is_refused_with_advice(given):
    with pytest.raises(pf.UsageError):
        pf.import_agent(given)


def limited_desk(limit=1):
    return Team(AgentSketch("desk", (sketched(send_email),), limits=(CallLimit(limit, "send_email"),)))


def test_each_conversation_of_a_draft_has_the_frameworks_limit_to_itself():
    calls = [pf.Call("send_email", {"visibility": "private"}, conversation=name) for name in "aba"]
    trace = pf.import_agent(limited_desk()).project.simulator().replay(calls)
    assert [step.happened for step in trace.steps] == [True, True, False]


def draft_without_conversations(folder):
    pf.import_agent(limited_desk(), output=folder)
    replace_in(folder / "model.yaml", "conversations: any\n", "")
    replace_in(folder / "permissions.yaml", ", scope: conversation", "")


def test_an_update_leaves_a_draft_of_one_conversation_as_it_is(tmp_path):
    draft_without_conversations(folder := tmp_path / "draft")
    before = pf.open_draft(folder).files
    assert pf.import_agent(limited_desk(), output=folder, update=True).files == before
    assert not any("dropped" in each for each in pf.import_agent(limited_desk(2), output=folder, update=True).changes)


def test_an_update_gives_a_limit_its_scope_once_the_user_adds_conversations(tmp_path):
    draft_without_conversations(folder := tmp_path / "draft")
    replace_in(folder / "model.yaml", "version: 1\n", "version: 1\nconversations: any\n")
    [budget] = pf.import_agent(limited_desk(), output=folder, update=True).spec.budgets
    assert budget.scope == "conversation"


def front_desk(is_handoff=True):
    handoff = replace(opaque("transfer_to_back", "it runs a function as it hands over"), is_handoff=is_handoff)
    return Team(AgentSketch("front", (sketched(read_email), sketched(send_email), handoff)))


@pytest.mark.parametrize("keep", ["work", "edits"])
def test_a_repair_never_asks_at_a_handoff(keep):
    draft = pf.import_agent(front_desk())
    assert not any("pay" in each for each in draft.warnings)

    repair = draft.review("tools").review(tools=list(draft.unread)).project.repair(keep=keep)

    effects = {name: {each.effect for each in own} for name, own in repair.project.spec.permissions_by_action.items()}
    assert repair.status == "FOUND" and "ask" not in effects["transfer_to_back"]
    assert keep == "edits" or ("ask" in effects["send_email"] and not repair.best.cost.loses_work)
    pf.Guards(repair.project, store=":memory:")


def test_an_update_lists_the_handoffs_that_the_draft_lacks(tmp_path):
    pf.import_agent(front_desk(is_handoff=False), output=tmp_path / "draft")
    choices = pf.import_agent(front_desk(), output=tmp_path / "draft", update=True).spec.repair
    assert (choices.prefer, choices.never_ask) == ("ask", ("transfer_to_back",))


def test_a_mistyped_tool_under_never_ask_is_an_error():
    rules = [{"id": "r", "kind": "forbidden_action", "action": "wipe"}]
    with pytest.raises(pf.ProjectError, match="unknown tool 'wipee'"):
        pf.Project.from_dict({"version": 1, "repair": {"never_ask": "wipee"}, "actions": {"wipe": {}}, "rules": rules})
