"""Slips that load, and names that a project had before the format did. The errors are in fixtures/invalid."""

import pytest
from support import project

import policyfuzz as pf

RULES = [{"id": "r", "kind": "forbidden_action", "action": "go"}]


@pytest.mark.parametrize(
    ("sections", "hint"),
    [
        ({"actions": {"go": {"args": {"items": ["item"]}}}}, "write {set: item}"),
        ({"actions": {"go": {"server": "shop"}, "stop": {"server": "Shop"}}}, "spell them alike"),
        ({"state": {"price": {"type": "0..9", "constant": True}}}, "under 'initial'"),
        ({"state": {"held": {"type": "item", "initial": None}}}, "ends in ?"),
        ({"permissions": [{"tool": "go"}, {"tool": "*", "effect": "ask"}]}, "write 'default: ask'"),
        ({"permissions": [{"tool": "go"}, {"server": "*", "effect": "ask"}]}, "write 'default: ask'"),
    ],
)
def test_what_is_valid_but_means_something_else_gets_a_warning(sections, hint):
    [warning] = project(**{"types": {"item": ["a", "b"]}, "actions": {"go": {}}, "rules": RULES} | sections).warnings

    assert hint in warning.hint


@pytest.mark.parametrize(
    ("action", "hint"),
    [
        ("{args: {items: list[item]}}", "write {set: item}"),
        ("{args: {who: Optional[user]}}", "write user?"),
        ("{requires: paid[o] > 1}", "put quotes around the whole value"),
    ],
)
def test_brackets_inside_yamls_braces_are_not_taken_for_a_missing_comma(action, hint):
    with pytest.raises(pf.ProjectError) as caught:
        pf.loads(f"version: 1\nactions:\n  go: {action}\n")

    [error] = caught.value.diagnostics
    assert error.where.line == 3 and hint in error.hint


@pytest.mark.parametrize(
    ("sections", "when"),
    [
        ({"state": {"none": {"type": "0..9", "initial": 4}}}, "none == 4"),
        ({"state": {"len": {"type": "0..9", "initial": 4}}}, "len == 4"),
        ({"actions": {"go": {"args": {"none": "bool", "len": "1..3"}}}}, "none and len == 3"),
        ({"state": {"s": {"type": ["some", "none"], "initial": "none"}}}, 's == "none"'),
        ({"types": {"u": ["x"], "u?": ["yes", "no"]}, "state": {"s": "u?"}}, 's == "yes"'),
        ({"types": {"set": ["a", "b"]}, "actions": {"go": {"args": {"set": "set"}}}}, 'set == "b"'),
        ({"types": {"t": ["a", "b"]}}, 'any(none == "b" for none in t)'),
        ({"types": {"t": ["a", "b"]}, "actions": {"go": {"args": {"t": "t"}}}}, "sum(x != t for x in t) == 1"),
        ({"permissions": [{"id": "default", "tool": "go"}]}, "true"),
    ],
)
def test_a_projects_own_names_win(sections, when):
    own = project(**{"actions": {"go": {}}, "rules": [RULES[0] | {"when": when}]} | sections)

    assert not own.warnings and len(own.check().witness("r")) == 1
