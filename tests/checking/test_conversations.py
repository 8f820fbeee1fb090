"""What a check says of everyday projects with `conversations: any`, and of calls that fail."""

import json

import pytest
import yaml
from support import FIXTURES, naive, project

import policyfuzz as pf

pytestmark = pytest.mark.slow

FOLDER = FIXTURES / "conversations"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
OWN, SHARED = {"type": "bool", "scope": "conversation"}, {"type": "bool", "scope": "shared"}
FAILS = {"fails_when": {"matches": "Error*"}}


def chats(**sections):
    return project(conversations="any", **sections)


def callers(witness):
    return [int(step.conversation.removeprefix("conversation_")) for step in witness.steps]


def refunds(limit):
    return chats(
        actions={"refund": {"args": {"amount": "1..100"}}},
        budgets=[{"tool": "refund", "charge": "amount", "limit": 100, "scope": "conversation"}],
        rules=[{"id": "all", "kind": "cumulative_limit", "action": "refund", "field": "amount", "limit": limit}],
    )


def lock():
    return chats(
        state={"locked": SHARED, "mine": OWN, "writers": {"type": "0..2", "scope": "shared"}},
        actions={
            "take": {"effects": ["locked = true", "mine = true", "writers = min(2, writers + 1)"]},
            "drop": {"effects": ["locked = false", "mine = false", "writers = max(0, writers - 1)"]},
            "edit": {},
        },
        permissions=[{"tool": "take", "when": "not locked"}, {"tool": ["drop", "edit"], "when": "mine"}],
        rules=[{"id": "alone", "kind": "forbidden_action", "action": "edit", "when": "writers != 1"}],
    )


def maintenance(effect, own=OWN):
    """One conversation's call can break the rule in another."""
    return chats(
        state={"paying": own, "down": SHARED},
        actions={"pay": {"requires": "not down", "effects": "paying = true"}, "stop": {"effects": "down = true"}},
        permissions=[{"tool": "pay"}, {"tool": "stop", "when": "not paying", "effect": effect}],
        rules=[{"id": "cut-off", "kind": "forbidden_state", "when": "paying and down"}],
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_the_worked_projects_give_their_answers(name):
    result = pf.load(FOLDER / name).check()

    assert naive.summary(result)["rules"] == EXPECTED[name]
    assert all(each.shortest for each in result.witnesses)


def test_a_budget_for_each_conversation_is_passed_by_as_many_as_it_takes():
    witness = refunds(1000).check().witness()

    assert (callers(witness), witness.shortest) == (list(range(1, 12)), True)


def test_a_witness_uses_a_second_conversation_only_where_it_must():
    witness = pf.load(FOLDER / "second-chat-publishes.yaml").check().witness()

    assert callers(witness) == [1, 1, 2]


@pytest.mark.parametrize("settings", [{"seed": 3}, {"priority": lambda call: len(call.action)}, {"reduce": False}])
def test_choosing_among_witnesses_keeps_their_conversations_and_failures(settings):
    published = pf.load(FOLDER / "second-chat-publishes.yaml").check(**settings).witness()
    quoted = pf.load(FOLDER / "failed-read-still-reads.yaml").check(**settings).witness()

    assert callers(published) == [1, 1, 2]
    assert [step.failed for step in quoted.steps] == [True, False]


def test_two_labels_that_gates_keep_apart_are_apart_in_every_conversation():
    gates = {"read_payroll": "untrusted", "read_inbox": "secret"}
    result = chats(
        stores={"payroll": {"labels": "secret"}, "inbox": {"labels": "untrusted"}},
        state={"mixed": SHARED},
        actions={
            "read_payroll": {"reads": "payroll"},
            "read_inbox": {"reads": "inbox"},
            "post": {"effects": 'mixed = holds("secret") and holds("untrusted")'},
        },
        permissions=[{"tool": "post"}, *({"tool": k, "when": f'not holds("{v}")'} for k, v in gates.items())],
        rules=[{"id": "apart", "kind": "forbidden_state", "when": "mixed"}],
    ).check()

    assert result.verdict == "VERIFIED"


def test_a_lock_is_proven_to_keep_conversations_out_of_each_others_way():
    result = lock().check()

    assert result.verdict == "VERIFIED"
    assert result.to_dict()["covers"]["any_number_of_conversations"] is True


@pytest.mark.parametrize("engine", ["explicit", "symbolic", "arithmetic"])
def test_a_named_engine_does_not_take_a_few_conversations_for_all(engine):
    result = lock().check(engine=engine, effort=0.01)

    assert result.reasons == ["MANY_CONVERSATIONS"]
    assert "no proof for any number of conversations; only --engine auto" in result.details[0].message


@pytest.mark.parametrize("engine", ["explicit", "symbolic", "arithmetic"])
def test_one_conversation_decides_on_any_engine_where_nothing_shared_changes(engine):
    result = chats(
        state={"signed_in": OWN, "checked": OWN},
        actions={"sign_in": {"effects": "signed_in = true"}, "check": {"effects": "checked = true"}},
        permissions=[{"tool": "sign_in"}, {"tool": "check", "when": "signed_in"}],
        rules=[{"id": "order", "kind": "forbidden_state", "when": "checked and not signed_in"}],
    ).check(engine=engine)

    assert result.verdict == "VERIFIED"


def test_a_call_that_breaks_a_rule_in_another_conversation_is_a_route():
    result = maintenance("allow").check()

    assert callers(result.witness()) == [1, 2]
    assert [(route.action, route.status, route.steps) for route in result.routes] == [("stop", "OPEN", 2)]


def test_the_approver_minds_every_conversation():
    result = maintenance("ask").check()

    assert (result.verdict, result.rules["cut-off"].caveats) == ("VERIFIED", ("RESTS_ON_APPROVER",))
    assert [(route.action, route.status) for route in result.routes] == [("stop", "PROMPTED")]


def test_a_start_names_the_conversation_that_is_harmed_without_making_a_call():
    made = maintenance("allow", OWN | {"unknown": True})

    witness = made.check().witness()

    assert witness.start == {"in conversation_1": {"paying": False}, "in conversation_2": {"paying": True}}
    assert made.simulator(start=witness.start).replay(witness.calls).broken == ("cut-off",)


def test_the_approver_is_not_trusted_to_see_a_conversation_that_begins_later():
    result = maintenance("ask", OWN | {"unknown": True}).check()

    assert result.verdict == "INCONCLUSIVE"
    assert "may begin after they have approved" in result.details[0].message


def test_an_approved_call_can_do_harm_by_failing():
    result = project(
        stores={"records": {"labels": "secret"}},
        state={"logged": "bool"},
        actions={"open": {"reads": "records", "effects": "logged = true"} | FAILS},
        permissions=[{"tool": "open", "effect": "ask"}],
        rules=[{"id": "unlogged", "kind": "forbidden_state", "when": 'holds("secret", "agent") and not logged'}],
    ).check()

    assert [step.failed for step in result.witness().steps] == [True]
    assert [(route.action, route.status) for route in result.routes] == [("open", "OPEN")]


def test_the_approver_refuses_a_call_whose_success_would_do_harm_though_it_might_fail():
    result = project(
        stores={"records": {"labels": "secret"}, "web": {"external": True}},
        state={"opened": "bool"},
        actions={"open": {"reads": "records", "effects": "opened = true"} | FAILS, "post": {"writes": "web"}},
        permissions=[{"tool": "open", "effect": "ask"}, {"tool": "post"}],
        rules=[{"id": "shut", "kind": "forbidden_state", "when": 'opened or holds("secret", "web")'}],
    ).check()

    assert result.verdict == "VERIFIED"


def test_a_sum_over_a_conversations_own_cells_is_not_mixed_with_anothers():
    """Each may pick two items. What all of them have picked is counted in a shared cell."""
    result = chats(
        types={"item": "any"},
        state={"picked": OWN | {"per": "item"}, "taken": {"type": "0..3", "scope": "shared"}},
        actions={"pick": {"args": {"i": "item"}, "effects": ["picked[i] = true", "taken = min(3, taken + 1)"]}},
        permissions=[{"tool": "pick", "when": "not picked[i] and sum(picked[x] for x in item) < 2"}],
        rules=[
            {"id": "each", "kind": "forbidden_state", "when": "sum(picked[x] for x in item) > 2"},
            {"id": "all", "kind": "forbidden_state", "when": "taken == 3"},
        ],
    ).check()

    assert naive.summary(result)["rules"] == {"each": "VERIFIED", "all": 3}


def test_a_project_may_have_its_own_type_and_argument_called_conversation():
    made = chats(
        types={"conversation": "any", "user": "any"},
        state={
            "me": {"type": "user", "unknown": True, "scope": "conversation"},
            "opener": {"type": "user?", "per": "conversation", "scope": "shared"},
        },
        actions={
            "open": {"args": {"conversation": "conversation"}, "effects": "opener[conversation] = me"},
            "show": {"args": {"conversation": "conversation"}, "requires": "opener[conversation] != none"},
        },
        rules=[{"id": "mine", "kind": "forbidden_action", "action": "show", "when": "opener[conversation] != me"}],
    )

    witness = made.check().witness()

    assert callers(witness) == [1, 2]
    assert made.simulator(start=witness.start).replay(witness.calls).broken == ("mine",)


def test_the_fixed_shop_is_verified_when_each_conversation_serves_its_own_customer():
    shop = FIXTURES / "packs" / "retail"
    files = [shop / "model.yaml", shop / "policy.yaml", shop / "fixed" / "permissions.yaml"]
    document = {key: part for path in files for key, part in yaml.safe_load(path.read_text()).items()}
    for name, variable in document["state"].items():
        variable["scope"] = "conversation" if name in ("session", "looked_at", "named") else "shared"

    result = pf.Project.from_dict(document | {"conversations": "any"}).check()

    assert result.verdict == "VERIFIED"
    assert {route.status for route in result.routes} == {"PROMPTED"}
