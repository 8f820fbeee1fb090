"""Conditions read off a rule: that they are exact, and that they read well."""

from dataclasses import replace

import pytest
from support import FIXTURES, naive
from support.generate import valid_project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.run import Clock
from policyfuzz.language.enforcement import enforce
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.repair.application import denial
from policyfuzz.repair.rule_conditions import RuleConditions
from policyfuzz.simulator.history import broken_at_start
from policyfuzz.simulator.semantics import matching_permissions
from policyfuzz.simulator.state import State


def without_permissions(data):
    """Each action gets a tool of its own, since only then can a condition be exact."""
    actions = {name: action | {"tool": name} for name, action in data["actions"].items()}
    return pf.Project.from_dict(data | {"actions": actions, "permissions": [{"tool": "*"}], "budgets": []}).spec


@seeded(90, breaking=0.15, harmless=0.3)
def test_an_exact_condition_is_true_of_just_the_calls_that_break_its_rule(seed, tally):
    data = valid_project(f"exact {seed}").to_dict()
    as_states = [goal["reach"] for goal in data["goals"] if "reach" in goal]
    data["rules"] += [{"id": f"s{n}", "kind": "forbidden_state", "when": when} for n, when in enumerate(as_states)]
    spec = without_permissions(data | {"goals": []})

    for rule in (each for each in spec.rules.values() if each.kind.startswith(("forbidden", "sensitive"))):
        edit = next(RuleConditions(spec, Clock()).edits(rule), None)
        denying = enforce(spec, {"version": 1, "permissions": [denial(each) for each in edit.clauses] if edit else []})
        for _, step in naive.attempts(replace(spec, rules={rule.id: rule}), (), 10**6):
            if (
                step.happened
                and not broken_at_start(rule, step.before)
                and not broken_at_start(rule, State(spec.model))
            ):
                names = {**step.args, ACTOR: step.actor}
                matched = matching_permissions(denying, step.before, spec.model.actions[step.action], names)
                assert bool(matched) == bool(step.breaks), (edit, step)
                tally(breaking=step.breaks, harmless=not step.breaks)


def conditions(text):
    spec = pf.loads("version: 1\ntypes: {user: [ann, bob, cy]}\npermissions: [{tool: '*'}]\n" + text).spec
    return [clause.when for clause in next(RuleConditions(spec, Clock()).edits(spec.rules["r"])).clauses]


@pytest.mark.parametrize(
    ("effects", "forbidden", "expected"),
    [
        ('"on[u] = true"', "sum(on[x] for x in user) > 1", "any(x != u and on[x] for x in user)"),
        ('"on[u] = true"', "sum(on[u] for u in user) > 2", "sum(other != u and on[other] for other in user) > 1"),
        ('"on[u] = true"', "any(on[x] and owed[x] > 0 for x in user)", "owed[u] > 0"),
        ('"on[u] = true"', "all(on[x] for x in user)", "all(x == u or on[x] for x in user)"),
        ('"owed[u] += n"', "any(owed[x] > 70 for x in user)", "owed[u] + n > 70"),
        ('"owed[u] += 1"', 'owed["ann"] > 4', 'u == "ann" and owed[u] > 3'),
    ],
)
def test_a_forbidden_state_becomes_a_condition_that_a_person_would_write(effects, forbidden, expected):
    text = f"""
state: {{on: {{type: bool, per: user}}, owed: {{type: 0..200, per: user}}}}
actions:
  act: {{args: {{u: user, n: 1..50}}, effects: {effects}}}
  lend: {{args: {{u: user}}, requires: "not on[u]", effects: "owed[u] = 1"}}
rules: [{{id: r, kind: forbidden_state, when: '{forbidden}'}}]"""

    assert conditions(text) == [expected]


def test_sample_data_never_makes_a_condition_narrower():
    text = """
state: {price: {type: 0..900, per: user, initial: 5}, vip: {type: bool, per: user, initial: {bob: true}}, bad: bool}
actions: {sell: {args: {u: user}, effects: "bad = bad or vip[u] or price[u] > 500"}}
rules: [{id: r, kind: forbidden_state, when: bad}]"""

    assert conditions(text) == ["vip[u] or price[u] > 500"]


def test_a_flow_tests_the_target_and_every_label():
    text = """
stores: {pub: {labels: untrusted, external: true}, priv: {labels: secret}}
actions:
  read: {args: {place: [pub, priv]}, reads: "{place}"}
  post: {args: {place: [pub, priv]}, writes: "{place}"}
rules: [{id: r, kind: sensitive_data_flow, label: secret, influenced_by: untrusted}]"""

    assert conditions(text) == ['place == "pub" and holds("secret") and holds("untrusted")']


@pytest.mark.slow
def test_a_condition_too_long_to_read_is_left_out():
    data = pf.load(FIXTURES / "faults/many-effects.json").to_dict()
    spec = without_permissions(data | {"rules": [{"id": "r", "kind": "forbidden_state", "when": "x[0] == 599"}]})

    assert list(RuleConditions(spec, Clock()).edits(spec.rules["r"])) == []
