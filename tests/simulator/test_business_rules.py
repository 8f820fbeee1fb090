"""What constants, tables, optional values, sets, loops, looked-up keys, computed limits, defaults and servers mean."""

import json

import pytest
from support import FIXTURES, naive

import policyfuzz as pf

WORKED = json.loads((FIXTURES / "business/expected.json").read_text())
SHOP = """
version: 1
types: {user: [ann, ben], order: [o1, o2, o3], item: [a, b, c], cabin: [economy, first]}
state:
  owner: {type: user, per: order, initial: {o3: ben}}
  paid: {type: 0..100, per: order, constant: true, initial: {o1: 30, o2: 90}}
  allowance: {type: 0..4, per: [user, cabin], constant: true, initial: {ann: {economy: 1, first: 3}}}
  session: user?
  returned: {type: bool, per: item, ghost: true}
  count: 0..9
stores: {box_ann: {labels: secret}, box_ben: {}}
actions:
  login: {server: auth, args: {u: "user?"}, effects: session = u}
  read: {server: mail, requires: [session != none, 'allowance[session, "first"] > 0'], reads: "box_{session}"}
  gift: {server: shop, args: {o: order}, resource: "of:{owner[o]}", effects: 'owner[o] = "ben"'}
  refund: {server: shop, args: {o: order, amount: 1..100}}
  bags: {server: shop, args: {u: user, c: cabin, people: 1..3, n: 0..12}, requires: "n <= allowance[u, c] * people"}
  give_back:
    args: {items: {set: item}}
    effects: ['returned[i] = not returned[i] for i in items if i != "c"', count = len(items)]
rules:
  - {id: paid, kind: cumulative_limit, action: refund, field: amount, scope_argument: o, limit: "paid[o]"}
  - {id: gifts, kind: cumulative_limit, action: gift, scope_argument: "owner[o]", limit: 1}
  - {id: same, kind: cumulative_limit, action: give_back, scope_argument: items, limit: 1}
"""


def shop(enforcement=""):
    simulator = pf.loads(SHOP + enforcement).simulator()
    return lambda action, **args: simulator.step(action, args)


def changes(step):
    return {change.name: change.after for change in step.changes}


@pytest.mark.parametrize(
    "engine", ["auto", "explicit", *(pytest.param(each, marks=pytest.mark.slow) for each in ("symbolic", "arithmetic"))]
)
@pytest.mark.parametrize("name", WORKED)
def test_each_worked_project_gives_its_answer(name, engine):
    project = pf.load(FIXTURES / "business" / name)
    if project.spec.model.open_types and engine != "auto":  # no other engine proves for any number
        found = naive.summary(project.check(engine=engine, effort=0.02))["rules"]
        assert all(each != "VERIFIED" and each in ("INCONCLUSIVE", WORKED[name][rule]) for rule, each in found.items())
    else:
        assert naive.summary(project.check(engine=engine))["rules"] == WORKED[name]


def test_a_table_is_read_by_both_indexes_and_what_it_leaves_out_is_the_first_value():
    def fits(u, c, n):
        return shop()("bags", u=u, c=c, people=2, n=n).happened

    assert fits("ann", "first", 6) and not fits("ann", "first", 7)
    assert fits("ann", "economy", 2) and not fits("ann", "economy", 3)
    assert fits("ben", "first", 0) and not fits("ben", "first", 1)


def test_an_optional_value_starts_as_none_and_a_requires_rules_that_out_for_what_follows():
    call = shop()
    assert call("read").reason == "it requires session != none"

    assert changes(call("login", u="ann")) == {"session": "ann"}
    assert call("read").reads == ("box_ann",)
    assert changes(call("login", u=None)) == {"session": None}


def test_a_loop_assigns_each_member_that_passes_its_test_from_the_old_state():
    call = shop()

    assert changes(call("give_back", items=["c", "a"])) == {"returned[a]": True, "count": 2}
    assert changes(call("give_back", items=["a", "b"])) == {"returned[a]": False, "returned[b]": True}
    assert changes(call("give_back", items=[])) == {"count": 0}


def test_a_set_has_no_order_and_is_a_sorted_list_in_json():
    call = shop()
    first, other, again = (call("give_back", items=items) for items in (["b", "a"], ["a"], ["a", "b"]))

    assert first.to_dict()["args"] == {"items": ["a", "b"]}
    assert (other.breaks, again.breaks) == ((), ("same",))


@pytest.mark.parametrize("items", [["a", "a"], ["d"], "a", None, [["a"]]])
def test_what_is_no_subset_is_an_invalid_call(items):
    assert shop()("give_back", items=items).refusal == "INVALID_CALL"


def test_a_looked_up_key_is_the_cell_before_the_call():
    call = shop()
    steps = [call("gift", o=o) for o in ("o1", "o1", "o2")]

    assert [(step.resource, step.breaks) for step in steps] == [("of:ann", ()), ("of:ben", ()), ("of:ann", ("gifts",))]


def test_a_computed_limit_is_that_of_each_call():
    assert [shop()("refund", o=o, amount=31).breaks for o in ("o1", "o2")] == [("paid",), ()]

    call = shop('budgets: [{tool: refund, per: "owner[o]", charge: amount, limit: "paid[o]"}]')
    assert [call("refund", o=o, amount=20).happened for o in ("o1", "o1", "o2")] == [True, False, True]


@pytest.mark.parametrize(
    ("default", "fate"), [("deny", (False, False)), ("ask", (True, True)), ("allow", (True, False))]
)
def test_the_default_decides_only_what_no_entry_matches(default, fate):
    entries = "[{tool: refund, when: amount < 5}, {tool: refund, when: amount == 9, effect: deny}]"
    call = shop(f"default: {default}\npermissions: {entries}")
    steps = [call("refund", o="o2", amount=amount) for amount in (1, 9, 20)]

    assert [(step.happened, step.asked) for step in steps] == [(True, False), (False, False), fate]


def test_a_server_and_a_tool_must_both_match():
    call = shop(
        'permissions: [{server: "a*"}, {server: shop, tool: "g*"}]\nbudgets: [{server: auth, charge: 1, limit: 1}]'
    )

    assert call("gift", o="o1").happened and call("login", u="ann").happened
    assert call("login", u="ben").refusal == "OVER_BUDGET"
    assert call("refund", o="o1", amount=1).refusal == call("give_back", items=[]).refusal == "NOT_PERMITTED"


def test_an_explanation_names_only_the_cells_of_a_sets_members():
    when = 'all(returned[i] for i in items) and "b" in items'
    rule = f"  - {{id: again, kind: forbidden_action, action: give_back, when: '{when}'}}"

    assert ": returned[b] is true, so " in pf.loads(SHOP + rule).check().witness("again").explanation
