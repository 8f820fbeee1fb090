"""Periods, volatile cells and `returns` on real code."""

import pytest

import policyfuzz as pf

PROJECT = pf.loads("""
version: 1
state:
  price: {type: 1..9, unknown: true, volatile: true}
  paid: {type: 0..1000}
actions:
  quote: {returns: {price: offer.price}}
  buy: {effects: paid += price, requires: paid < 900}
permissions: [{tool: "*"}]
budgets: [{id: daily, tool: buy, charge: 1, limit: 1, period: day}]
rules:
  - {id: twice, kind: cumulative_limit, action: buy, limit: 1}
  - {id: odd, kind: forbidden_state, when: paid == 17}
""")


class Shop:
    def reset(self, start):
        self.price, self.paid, self.today = start["price"], 0, 0

    def quote(self, call):
        return {"offer": {"price": self.price}}

    def buy(self, call):
        if self.today:
            raise PermissionError
        self.paid, self.today = self.paid + self.price, 1

    def pass_time(self, period):
        self.today = 0

    def set_facts(self, facts):
        self.price = facts["price"]

    def wiring(self, **changes):
        hooks = {name: getattr(self, name) for name in ("reset", "pass_time", "set_facts")}
        bindings = {"quote": changes.pop("quote", self.quote), "buy": self.buy}
        observe = lambda: {"price": self.price, "paid": self.paid}  # noqa: E731
        return hooks | {"bindings": bindings, "observe_state": observe} | changes


def test_code_that_keeps_time_and_follows_the_price_conforms():
    assert pf.conform(PROJECT, **Shop().wiring(), runs=5)


def test_a_total_that_never_starts_again_is_found_and_shrunk():
    outcome = pf.conform(PROJECT, **Shop().wiring(pass_time=lambda period: None), runs=5)

    assert outcome.status == "MODEL_MISMATCH"
    assert [step.action for step in outcome.disagreement.steps] == ["buy", "(next day)", "buy"]


def test_a_fact_that_the_code_does_not_take_is_a_mismatch():
    outcome = pf.conform(PROJECT, **Shop().wiring(set_facts=lambda facts: None), runs=5)

    assert outcome.status == "MODEL_MISMATCH"
    assert "after set_facts" in outcome.message


@pytest.mark.parametrize("result", [{"price": 1}, {"offer": {"price": 1}}, "sold out"])
def test_a_result_must_show_the_cell_where_returns_says(result):
    outcome = pf.conform(PROJECT, **Shop().wiring(quote=lambda call: result), runs=5)

    assert [each.cell for each in outcome.disagreement.mismatches] == ["price"]
    assert "'returns' of quote" in outcome.message


@pytest.mark.parametrize("missing", ["pass_time", "set_facts"])
def test_nothing_is_run_without_a_way_to_pass_time_or_set_facts(missing):
    wiring = Shop().wiring(**{missing: None})

    for outcome in (pf.conform(PROJECT, **wiring), pf.execute_witness(PROJECT.check(), "odd", **wiring)):
        assert outcome.status == "INCONCLUSIVE"
        assert f"give {missing}" in outcome.message


def test_a_fact_that_changes_after_the_last_call_is_set_then():
    project = pf.loads("""
    version: 1
    state: {price: {type: 1..9, unknown: true, volatile: true}, paid: 0..1000}
    actions: {buy: {effects: paid += price, requires: paid == 0}}
    rules: [{id: bargain, kind: forbidden_state, when: 0 < paid < price}]
    """)
    shop = Shop()

    assert pf.execute_witness(project.check(), "bargain", **shop.wiring())
    assert 0 < shop.paid < shop.price


def test_a_witness_with_a_wait_and_a_change_of_price_runs():
    assert pf.execute_witness(PROJECT.check(), "odd", **Shop().wiring())
