"""Edits of what is enforced: the matrix's cells, and the verbs of a project."""

import itertools
import random

import pytest
from support import CASES, HOSTILE, case, project
from support.generate import valid_project
from support.naive import all_calls
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.language import matrix
from policyfuzz.language.templates import matches
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import State

EFFECTS = ["allow", "ask", "deny"]
RULES = [{"id": "no-pay", "kind": "forbidden_action", "action": "pay"}]


def some_states(spec, rng):
    states, calls = [State(spec.model)], all_calls(spec)
    for call in rng.choices(calls, k=12):
        if (step := attempt(spec, states[-1], call, ())).happened and step.after.cells() != states[-1].cells():
            states.append(step.after)
    return states[:3]


def decision(spec, state, call):
    """What the simulator, which knows nothing of the matrix, makes of the permissions."""
    step = attempt(spec, state, call, ())
    if step.refusal in (pf.Refusal.DENIED, pf.Refusal.NOT_PERMITTED):
        return "deny"
    return next((entry.effect for entry in spec.permissions or () if entry.id in step.permissions), "allow")


@seeded(60, changed=0.5)
def test_setting_a_cell_gives_that_effect_there_and_changes_no_other_call(seed, tally):
    rng, spec = random.Random(seed), valid_project(seed, entries=6).spec
    model, situations = spec.model, list(itertools.product(some_states(spec, rng), all_calls(spec)))
    cells = list(itertools.product(model.roles, model.tools))
    for _ in range(4):
        (role, tool), effect = rng.choice(cells), rng.choice(EFFECTS)

        edited = matrix.with_effect(spec, role, tool, effect)

        cell = matrix.cell(edited, role, tool)
        assert cell.effect == effect
        for other in set(cells) - {(role, tool)}:
            assert matrix.cell(edited, *other)[:2] == matrix.cell(spec, *other)[:2], other
        for state, call in situations:
            roles, now = set(model.actors[call.actor].roles), decision(edited, state, call)
            if model.actions[call.action].tool != tool or role not in roles:
                assert now == decision(spec, state, call), call
            elif effect == "deny" or (not cell.conditional and not bound_by_another_role(edited, roles, role)):
                assert now == effect, call
        tally(changed=matrix.cell(spec, role, tool).effect != effect)
        spec = edited


def bound_by_another_role(spec, roles, role):
    """An actor also obeys what is asked of or denied to its other roles."""
    strict = [entry for entry in spec.permissions if entry.effect != "allow"]
    return any(matches(pattern, other) for entry in strict for pattern in entry.roles for other in roles - {role})


def effects(edited, tool):
    return {role: matrix.cell(edited.spec, role, tool).effect for role in edited.spec.model.roles}


def office(*permissions):
    actors = {"ann": {"roles": ["clerk"]}, "bob": {"roles": ["lead"]}}
    return project(actors=actors, actions={"pay": {}, "read": {}}, permissions=list(permissions), rules=RULES)


@pytest.mark.parametrize("detour", ["ask", "deny"])
def test_a_cell_keeps_its_condition_through_other_effects(detour):
    spec = case("split-refund").spec
    for effect in (detour, "allow"):
        spec = matrix.with_effect(spec, "agent", "refund", effect)

    assert pf.Project(spec) == case("split-refund")


def test_without_drops_entries_and_budgets_and_leaves_the_original():
    original = case("budget-misses-a-tool")

    assert original.without("refund-cap").check().rules["refunds"].status == "COUNTEREXAMPLE"
    assert original.without("p1").check().verdict == "GOAL_BLOCKED"
    assert original == case("budget-misses-a-tool")


def test_without_suggests_a_near_id():
    with pytest.raises(pf.UsageError, match="did you mean 'small-refunds'"):
        case("split-refund").without("small-refund")


def test_without_refuses_an_id_that_names_two_things():
    with pytest.raises(pf.UsageError, match="both a permission and a budget"):
        case("split-refund").with_budget("small-refunds", limit=1, charge=1).without("small-refunds")


def test_ids_stay_when_an_earlier_entry_goes():
    edited = case("ask-on-the-wrong-step").without("p1")

    assert [entry.id for entry in edited.spec.permissions] == ["p2", "p3", "p4"]


@pytest.mark.parametrize(("first", "then"), list(itertools.permutations(EFFECTS, 2)))
def test_a_plain_edit_wins_for_its_role_and_tool_only(first, then):
    edited = getattr(office({"effect": first}), then)("pay", role="clerk")

    assert effects(edited, "pay") == {"clerk": then, "lead": first}
    assert effects(edited, "read") == {"clerk": first, "lead": first}


def test_an_allow_with_a_condition_lifts_no_deny():
    edited = case("split-refund").deny("refund").allow("refund", when="amount == 10")

    assert effects(edited, "refund") == {"agent": "deny"}


def test_denying_one_tool_of_a_project_without_permissions_leaves_the_rest_allowed():
    edited = project(actions={"pay": {}, "read": {}}, rules=RULES).deny("pay")

    assert (effects(edited, "pay"), effects(edited, "read")) == ({"agent": "deny"}, {"agent": "allow"})


def test_a_conditional_deny_closes_a_leak_and_keeps_the_work():
    gated = case("public-issue-leak").deny("open_pull_request", resource="repo/public", when='holds("secret")')

    assert gated.check().verdict == "VERIFIED"


def test_asking_protects_only_with_an_attentive_approver():
    asking = case("ask-on-the-wrong-step").ask("post_chat", role="hr")

    assert asking.check().verdict == "VERIFIED"
    assert asking.with_approver("careless").check().verdict == "COUNTEREXAMPLE"


def test_with_budget_adds_one_or_changes_only_the_given_keys():
    capped = case("split-refund").with_budget("cap", tool="refund", per="customer_id", charge="amount", limit=100)
    loosened = capped.with_budget("cap", limit=120)

    assert (capped.check().verdict, loosened.check().verdict) == ("VERIFIED", "COUNTEREXAMPLE")
    assert [(budget.limit.fixed, budget.charge.text) for budget in loosened.spec.budgets] == [(120, "amount")]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda shop: shop.allow("refnud"), "did you mean 'refund'"),
        (lambda shop: shop.deny("refund", when="amont > 1"), "did you mean 'amount'"),
        (lambda shop: shop.with_budget(tool="refund"), "limit"),
        (lambda shop: shop.with_budget(limit=-1), "at least 0"),
        (lambda shop: shop.with_approver("sleepy"), "attentive"),
    ],
)
def test_a_wrong_edit_names_the_culprit(edit, message):
    with pytest.raises(pf.PolicyFuzzError, match=message):
        edit(case("split-refund"))


@pytest.mark.parametrize("name", ["new.yaml", "new.json"])
def test_saved_permissions_load_as_the_edited_project(tmp_path, name):
    edited = case("split-refund").ask("refund", when="amount > 10").with_budget(limit=3, charge=1)
    edited = edited.with_approver("careless")

    edited.save_permissions(tmp_path / name)

    assert pf.load(CASES / "split-refund", permissions=tmp_path / name) == edited


def test_saving_refuses_an_existing_file(tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")

    with pytest.raises(pf.UsageError, match="already exists"):
        case("split-refund").save_permissions(tmp_path / "mine.yaml")
    assert (tmp_path / "mine.yaml").read_text() == "mine"


@pytest.mark.parametrize("name", [*HOSTILE, "a, b"])
def test_an_awkward_name_survives_an_edit_and_yaml(name):
    original = project(actors={"bot": {"roles": [name]}}, actions={name: {}, "pay": {}}, rules=RULES)

    edited = pf.loads(pf.Project(matrix.with_effect(original.spec, name, name, "ask")).to_yaml())

    assert (effects(edited, name), effects(edited, "pay")) == ({name: "ask"}, {name: "allow"})
