"""Setting a cell of the matrix to another effect and back restores what was there."""

import itertools
import random

import pytest
from support import project
from support.naive import all_calls
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.settings import Settings
from policyfuzz.language import matrix
from policyfuzz.notebook.revision import Revision
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import State

EFFECTS = ["allow", "ask", "deny"]
ROLES, TOOLS = ["clerk", "clerk-lead", "auditor"], ["pay_in", "pay_out", "read"]


def office(permissions, default=None):
    action = {"args": {"amount": [50, 150, 250], "book": ["a", "b"]}, "resource": "books/{book}"}
    return project(
        actors={"ann": {"roles": ["clerk"]}, "bob": {"roles": ["clerk-lead", "auditor"]}, "cy": {"roles": ["auditor"]}},
        actions=dict.fromkeys(TOOLS, action),
        rules=[{"id": "no-pay", "kind": "forbidden_action", "action": "pay_out"}],
        budgets=[{"id": "cap", "limit": 5, "charge": 1}],
        **({} if permissions is None else {"permissions": permissions}),
        **({"default": default} if default else {}),
    ).spec


def random_office(rng):
    """Entries with conditions, resources, wildcards and lists of roles and tools, of each effect."""
    choices = {
        "role": [*ROLES, "*", "clerk*", ["clerk", "auditor"]],
        "tool": [*TOOLS, "*", "pay_*", ["pay_out", "read"]],
        "resource": ["*", "*", "books/*", "books/a"],
        "when": ["true", "true", "amount > 100", "amount < 200"],
        "effect": ["allow", "allow", "ask", "ask", "deny"],
    }
    entries = [{key: rng.choice(values) for key, values in choices.items()} for _ in range(rng.randint(0, 7))]
    return office(entries or None, rng.choice([None, None, "ask", "allow"]))


def decisions(spec):
    steps = (attempt(spec, State(spec.model), call, ()) for call in all_calls(spec))
    return [(step.happened, step.happened and step.asked) for step in steps]


@seeded(30, changed=0.5)
def test_cells_that_go_away_and_back_in_any_order_leave_the_very_same_entries(seed, tally):
    rng = random.Random(seed)
    spec = random_office(rng)
    revision, cells = Revision(spec, Settings()), rng.sample(list(itertools.product(ROLES, TOOLS)), 3)
    wanted = {cell: matrix.cell(spec, *cell).effect for cell in itertools.product(ROLES, TOOLS)}
    away = [(cell, rng.choice(EFFECTS)) for cell in rng.choices(cells, k=5)]
    back = [(cell, wanted[cell]) for cell in cells]

    for number, (cell, effect) in enumerate(away + back):
        revision, wanted[cell] = revision.with_cell(*cell, effect), effect
        assert {each: matrix.cell(revision.spec, *each).effect for each in wanted} == wanted
        if number == 2:
            revision = revision.with_budget_limit("cap", 9)

    assert pf.Project(revision.spec) == pf.Project(spec).with_budget("cap", limit=9)
    tally(changed=any(effect != wanted[cell] for cell, effect in away))


@seeded(15, tightened=0.45)
def test_with_no_memory_of_the_way_there_the_way_back_decides_each_call_as_before(seed, tally):
    """As after another edit in between, or in a file that was saved and opened again."""
    rng = random.Random(seed)
    spec = random_office(rng)
    expected = decisions(spec)
    for cell in itertools.product(ROLES, TOOLS):
        before = matrix.cell(spec, *cell).effect
        for stricter in EFFECTS[EFFECTS.index(before) + 1 :]:
            there = matrix.with_effect(spec, *cell, stricter)
            assert decisions(matrix.with_effect(there, *cell, before)) == expected, (cell, stricter)
            tally("tightened")


@pytest.mark.parametrize("detour", ["ask", "deny"])
def test_a_conditional_ask_outlives_a_detour_with_another_edit_in_between(detour):
    large = {"id": "large", "tool": "pay_out", "when": "amount > 100", "effect": "ask"}
    spec = office([{"id": "all"}, large, {"id": "other", "tool": "read"}])
    revision = Revision(spec, Settings()).with_cell("clerk", "pay_out", detour)

    revision = revision.with_entry("permissions", "other", False).with_cell("clerk", "pay_out", "allow")

    assert pf.Project(revision.spec) == pf.Project(spec).without("other")
