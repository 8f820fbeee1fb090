"""The retail pack says its policy, its rules do not hold by luck, and its shop is what its model describes."""

import json
import re
import runpy

import pytest
from support import FIXTURES

import policyfuzz as pf

PACK = FIXTURES / "packs/retail"
RETAIL = pf.example("retail")
CLAUSES = re.findall(r"^\| \d+ \|[^|]+\|([^|]+)\|([^|]+)\|$", (PACK / "README.md").read_text(), re.MULTILINE)


def rules_kept_by(*keepers):
    return {rule for rules, by in CLAUSES if by.strip() in keepers for rule in re.findall(r"`(.+?)`", rules)}


BY_TOOLS, BROKEN = rules_kept_by("tools") | {"like-for-like"}, rules_kept_by("nothing") | {"another-variant"}


@pytest.fixture(scope="module")
def result():
    return RETAIL.check()


def shop_from(path):
    code = runpy.run_path(str(path))
    shop = code["Shop"]()
    return shop, code["wiring"](shop)


@pytest.mark.slow
def test_the_readme_says_which_rule_has_each_clause_and_what_keeps_it(result):
    assert (len(CLAUSES), sum("`" in rules for rules, _ in CLAUSES)) == (26, 21)
    statuses = {rule: outcome.status for rule, outcome in result.rules.items()}
    assert statuses == dict.fromkeys(BY_TOOLS, "VERIFIED") | dict.fromkeys(BROKEN, "COUNTEREXAMPLE")
    assert not result.warnings and not result.reasons


@pytest.mark.slow
def test_the_fixed_pack_is_verified_and_rests_on_the_customer_only_for_their_yes():
    fixed = pf.example("retail", fixed=True).check()
    assert fixed.verdict == "VERIFIED" and not fixed.warnings
    caveats = {rule: outcome.caveats for rule, outcome in fixed.rules.items() if outcome.caveats}
    assert caveats == dict.fromkeys(BY_TOOLS, ("HOLDS_BY_MODEL",)) | {"customer-agrees": ("RESTS_ON_APPROVER",)}


@pytest.mark.slow
def test_no_rule_holds_by_the_luck_of_the_sample():
    data = json.loads(json.dumps(RETAIL.to_dict()))
    for action in data["actions"].values():
        action.pop("requires", None)
    data["rules"] = [rule for rule in data["rules"] if rule["id"] in BY_TOOLS]
    unchecked = pf.Project.from_dict(data).check(engine="explicit", max_depth=2)
    assert {finding.rule for finding in unchecked.findings} == BY_TOOLS


@pytest.mark.slow
def test_the_shop_that_init_writes_really_refunds_twice(result, run, tmp_path):
    assert run("init", tmp_path / "copy", "--example", "retail").code == 0
    shop, wiring = shop_from(tmp_path / "copy/shop.py")
    execution = pf.execute_witness(result, "refund-what-was-paid", **wiring)
    assert execution and [step.action for step in execution.steps] == ["change_payment", "cancel_order"]
    order = shop.orders["ann_new"]
    assert (order.sum_of("charge"), order.sum_of("refund")) == (88, 176)


@pytest.mark.slow
def test_the_shop_conforms_without_reporting_a_constant():
    _, wiring = shop_from(PACK / "shop.py")
    outcome = pf.conform(RETAIL, **wiring, runs=40)
    assert outcome and outcome.never_happened == ()
    stored = {name for name, each in RETAIL.spec.model.state.items() if not each.constant and not each.ghost}
    assert set(wiring["observe_state"]()) == set(outcome.observed) == stored


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "changed", "length"),
    [
        ("all(CATALOGUE[item].in_stock for item in new)", "True", 1),
        ("self._require_funds(order, method, extra)", "self._require_funds(order, method, 0)", 1),
        ("in list(order.ledger):", 'in [each for each in order.ledger if each.kind == "charge"]:', 2),
    ],
)
def test_conform_notices_a_change_to_the_shop(written, changed, length, tmp_path):
    (tmp_path / "shop.py").write_text((PACK / "shop.py").read_text().replace(written, changed))
    outcome = pf.conform(RETAIL, **shop_from(tmp_path / "shop.py")[1])
    assert outcome.status == "MODEL_MISMATCH" and len(outcome.disagreement.steps) == length
