"""The search for loopholes, on projects whose answers can be told by reading them."""

import json
from pathlib import Path

import pytest

import policyfuzz as pf

FIXTURES = Path(__file__).parents[2] / "fixtures"
EXPECTED = json.loads((FIXTURES / "loopholes" / "expected.json").read_text())
GATE = {
    "version": 1,
    "state": {"open": "bool"},
    "actions": {"unlatch": {"effects": "open = true"}, "enter": {}},
    "permissions": [{"id": "all"}, {"id": "gate", "tool": "enter", "when": "not open", "effect": "deny"}],
}
CAP = {
    "version": 1,
    "actions": {"pay": {"args": {"amount": "1..1000000"}}},
    "permissions": [{"id": "cap", "when": "amount <= 600"}],
}


def search(base, settings=None, **changes):
    return pf.loads(json.dumps(base | changes)).loopholes(**settings or {})


def summary(result):
    return sorted([each.kind, each.entry, each.tool, len(each.witness)] for each in result)


def gate(**keys):
    return [{"id": "all"}, GATE["permissions"][1] | keys]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_example_has_its_loopholes_and_they_replay(name):
    project = pf.load(FIXTURES / "loopholes" / name)
    result = project.loopholes()
    assert summary(result) == EXPECTED[name]
    assert (result.exit_code, bool(result), result.undecided) == (int(bool(EXPECTED[name])), not EXPECTED[name], ())
    for each in result:
        assert each.witness.shortest and not each.stopped.happened
        assert all(
            step.happened for step in project.simulator(start=each.witness.start).replay(each.witness.calls).steps
        )


def test_an_unlock_names_the_cell_and_the_line():
    (found,) = pf.load(FIXTURES / "loopholes" / "upgrade-then-cancel.yaml").loopholes()
    assert list(map(str, found.changes)) == ["cabin_of[booking_1]: basic -> business"]
    assert (found.where.line, found.moment, found.stopped.reason) == (13, 0, "denied by basic-is-final")


@pytest.mark.parametrize("approver", ["attentive", "careless"])
def test_a_prompt_can_be_got_round_but_is_no_way_round(approver):
    assert summary(search(GATE, permissions=gate(effect="ask"), approver=approver)) == [["unlock", "gate", "enter", 2]]
    asking = [*gate(), {"tool": "unlatch", "effect": "ask"}]
    assert search(GATE, permissions=asking, approver=approver)


def test_another_actor_may_set_up_a_loophole_but_not_open_it():
    actors = {"bot": {"roles": "a"}, "lead": {"roles": "b"}}
    actions = {"unlatch": {"by": "lead", "effects": "open = true"}, "enter": {"by": "bot"}}
    assert search(GATE, actors=actors, actions=actions)
    actions = {
        "lend": {"by": "lead", "effects": "key = true"},
        "unlatch": {"by": "bot", "requires": "key", "effects": "open = true"},
        "enter": {"by": "bot"},
    }
    (found,) = search(GATE, actors=actors, actions=actions, state={"open": "bool", "key": "bool"})
    assert [step.action for step in found.setup] == ["lend"]


def test_a_fact_does_not_change_during_the_way_round():
    state = {"open": "bool", "dark": {"type": "bool", "unknown": True, "volatile": True}}
    actions = {"unlatch": {"requires": "dark", "effects": "open = true"}, "enter": {"requires": "not dark"}}
    assert search(GATE, state=state, actions=actions)
    (found,) = search(GATE, state=state, actions=actions | {"enter": {"requires": "dark"}})
    assert found.witness.start == {"dark": True}


def test_no_time_passes_during_the_way_round():
    budget = {"id": "one-call", "charge": 1, "limit": 1}
    assert search(GATE, budgets=[budget | {"period": "day"}])
    assert search(GATE, budgets=[budget | {"period": "day", "limit": 2}]).exit_code == 1


def test_forgetting_a_label_is_no_loophole():
    actions = {"read": {"reads": "mail"}, "restart": {"forgets": True, "effects": "open = true"}, "enter": {}}
    permissions = gate(when='holds("untrusted") and (open or not open)')
    assert search(GATE, stores={"mail": {"labels": "untrusted"}}, actions=actions, permissions=permissions)


def test_a_cell_is_a_cause_even_if_the_same_call_also_forgets_a_label():
    actions = {
        "read": {"reads": "mail", "effects": "has_read = true"},
        "restart": {"forgets": True, "requires": "has_read", "effects": "open = true"},
        "enter": {"requires": "has_read"},
    }
    model = {"stores": {"mail": {"labels": "untrusted"}}, "state": {"open": "bool", "has_read": "bool"}}
    (found,) = search(GATE | model, actions=actions, permissions=gate(when='holds("untrusted") or not open'))
    assert (found.kind, list(map(str, found.changes))) == ("unlock", ["open: false -> true"])


def test_a_shared_total_is_reset_even_if_its_first_spending_needs_an_approval():
    project = CAP | {
        "actors": {"ann": {"roles": "clerk"}, "bob": {"roles": "clerk"}},
        "state": {"closed": "bool"},
        "actions": {
            "pay": {"args": {"amount": "1..10"}},
            "close": {"requires": "not closed", "effects": "closed = true"},
        },
        "budgets": [{"id": "total", "tool": "pay", "charge": "amount", "limit": 10, "reset_by": "close"}],
    }
    asking = {"tool": "pay", "when": "not closed", "effect": "ask", "unlocked_by": "close"}
    assert summary(search(project, permissions=[{"id": "all"}, asking])) == [["reset", "total", "pay", 3]]


@pytest.mark.parametrize(
    ("charge", "is_split"),
    [
        ("amount if amount > 400 else 0", True),
        ("max(0, amount - 400)", True),
        ("min(amount, 10)", True),
        ("amount * (1 if amount > 400 else 0)", True),
        ("amount if amount > 0 else 0", False),
        ("max(amount, 400)", False),
        ("min(amount, 600)", False),
        ("2 * amount + 1", False),
    ],
)
def test_a_budget_rules_out_a_split_only_for_the_calls_whose_amounts_it_counts(charge, is_split):
    result = search(CAP, actions={"pay": {"args": {"amount": "1..800"}}}, budgets=[{"charge": charge, "limit": 5000}])
    assert result.exit_code == is_split and (["split", "cap", "pay", 2] in summary(result)) == is_split


def test_a_total_that_is_enforced_only_for_large_calls_is_split():
    total = {"id": "total", "kind": "cumulative_limit", "action": "pay", "field": "amount", "limit": 600}
    entry = {"id": "large", "breaks": "total", "effect": "deny"}
    assert search(CAP, rules=[total], permissions=[{"id": "all"}, entry])
    narrowed = [{"id": "all"}, entry | {"when": "amount > 400"}]
    assert summary(search(CAP, rules=[total], permissions=narrowed)) == [["split", "large", "pay", 2]]


def test_a_new_conversation_resets_a_budget_unless_that_is_meant():
    budget = {"id": "each", "charge": "amount", "limit": 700, "scope": "conversation"}
    (found,) = search(CAP, conversations="any", budgets=[budget])
    assert (found.kind, len(found.witness), found.moment) == ("reset", 2, 1)
    assert found.totals[0].after > 700
    assert search(CAP, conversations="any", budgets=[budget | {"unlocked_by": "new_conversation"}])


def test_only_an_amount_that_nothing_counts_is_split():
    assert summary(search(CAP)) == [["split", "cap", "pay", 2]]
    assert summary(search(CAP, budgets=[{"charge": 1, "limit": 5}])) == [["split", "cap", "pay", 2]]
    assert search(CAP, budgets=[{"charge": "amount", "limit": 5000}])
    setting = {"pay": {"args": {"amount": "1..1000"}, "effects": "level = amount"}}
    assert search(CAP, state={"level": "0..1000"}, actions=setting)


def test_a_test_for_zero_does_not_hide_a_split():
    assert (
        search(
            CAP,
            permissions=[{"id": "cap", "when": "amount != 0 and amount <= 600"}],
            actions={"pay": {"args": {"amount": "0..900"}}},
        ).exit_code
        == 1
    )


def test_the_same_tool_with_other_settings_is_no_detour():
    actions = {"set_bags": {"args": {"n": "0..3", "fee": "bool"}, "effects": ["bags = n", "paid = fee"]}}
    permissions = [{"id": "no-free-bags", "when": "fee"}]
    assert search(GATE, state={"bags": "0..3", "paid": "bool"}, actions=actions, permissions=permissions)


def test_two_partial_updates_are_a_detour_round_a_ban_on_changing_both_at_once():
    effects = ["mail = m if m != none else mail", "phone = p if p != none else phone"]
    actions = {"update": {"args": {"m": "0..1?", "p": "0..1?"}, "effects": effects}}
    permissions = [{"id": "one-at-a-time", "when": "m == none or p == none or m == 0 or p == 0"}]
    result = search(GATE, state={"mail": "0..1", "phone": "0..1"}, actions=actions, permissions=permissions)
    assert [(each.kind, each.entry) for each in result] == [("detour", "one-at-a-time")]
    assert result[0].rule["rules"]


def test_a_call_that_no_entry_covers_has_a_detour():
    actions = {"force": {"effects": "open = true"}, "unlatch": {"effects": "open = true"}}
    result = search(GATE, actions=actions, permissions=[{"tool": "unlatch"}])
    assert summary(result) == [["detour", "default", "force", 1]]


@pytest.mark.parametrize(
    ("action", "code"), [({"reviewed": False}, "UNREVIEWED_ACTIONS"), ({"effects": "n += 1"}, "OUT_OF_RANGE")]
)
def test_a_model_that_cannot_be_trusted_gives_no_proof(action, code):
    result = search(GATE, state={"open": "bool", "n": "0..1"}, actions={"other": action, "enter": {}})
    assert (result.exit_code, result.absent, result.reasons) == (3, (), (code,))


@pytest.mark.parametrize(("settings", "code"), [({"timeout": 0}, "TIMEOUT"), ({"max_depth": 1}, "MAX_DEPTH")])
def test_a_search_that_is_cut_short_is_undecided(settings, code):
    result = search(GATE, settings)
    assert result.exit_code == 3 and code in result.reasons
    assert "unlock" in [each.kind for each in result.undecided]


def test_the_stopped_call_does_not_count_towards_the_depth():
    assert search(GATE, {"max_depth": 2}).exit_code == 1


@pytest.mark.slow
def test_the_airline_upgrades_are_found_with_no_hint():
    pack = FIXTURES / "packs" / "airline"
    result = pf.load(pack, permissions=pack / "fixed" / "permissions.yaml").loopholes()
    upgrades = {
        each.enforced
        for group in result.groups
        for each in group
        if any(change.name.startswith("cabin_of") for change in each.changes)
    }
    assert upgrades == {"may-cancel", "basic-economy-stays", "bags-at-update", "certificate-eligible"}
    [group] = result.groups
    assert group[0].enforced == "may-cancel"
    for each in group:
        [rule] = each.rule["rules"]
        assert "cabin != cabin_of[reservation_id]" in rule["sequence"][0]["when"] and len(str(rule["sequence"])) < 200
        assert each.rule_enforced_by == "the-policy"
