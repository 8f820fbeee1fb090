"""Nothing is claimed that was not shown."""

import pytest
from support import FIXTURES, project

import policyfuzz as pf
from policyfuzz.checking import solver
from policyfuzz.checking.caveats import enforcement as caveats
from policyfuzz.engines.explicit.search import _BreadthFirstSearch as ExplicitRun

COUNTED = {
    "state": {"n": "0..3", "done": "bool"},
    "actions": {"step": {"requires": "n < 3", "effects": "n += 1"}, "wipe": {"requires": "n == 3"}},
    "rules": [{"id": "r", "kind": "forbidden_action", "action": "wipe"}],
}


def test_a_rule_does_not_hold_by_the_model_if_the_model_overflows_without_its_permissions():
    check = pf.load(FIXTURES / "faults/caveat-out-of-range.yaml").check().rules["at-most-5"]

    assert (check.status, check.caveats) == ("VERIFIED", ())


@pytest.mark.parametrize(("reviewed", "expected"), [(True, ("HOLDS_BY_MODEL",)), (False, ())])
def test_a_rule_does_not_hold_by_the_model_on_the_strength_of_a_guess(reviewed, expected):
    guessed = project(
        state={"lost": "bool"},
        actions={"look": {}, "other": {"reviewed": reviewed}},
        permissions=[{"tool": "look"}],
        rules=[{"id": "r", "kind": "forbidden_state", "when": "lost", "allow_vacuous": True}],
    )

    assert guessed.check().rules["r"].caveats == expected


def test_resting_on_the_approver_is_claimed_only_with_a_path_and_doubt_still_fails_a_strict_check(monkeypatch):
    asked = project(**COUNTED, permissions=[{"tool": "step"}, {"tool": "wipe", "effect": "ask"}])
    shown = asked.check()
    monkeypatch.setattr(caveats, "_APPROVER_WORK", (-(10**10), 10**10))
    undecided = asked.check(fail_on_inconclusive=True)

    assert shown.rules["r"].caveats == ("RESTS_ON_APPROVER",)
    assert (undecided.verdict, undecided.exit_code) == ("VERIFIED", 3)
    assert undecided.rules["r"].caveats == ("APPROVER_UNDECIDED",)
    assert "APPROVER_UNDECIDED" in repr(undecided)


def test_an_engine_that_returns_without_finishing_proves_nothing(monkeypatch):
    monkeypatch.setattr(ExplicitRun, "explore", lambda run: None)

    assert project(**COUNTED).check(engine="explicit").rules["r"].status == "INCONCLUSIVE"


def test_an_answer_with_neither_proof_nor_reason_is_a_bug_and_not_a_pass(monkeypatch):
    monkeypatch.setattr(solver.Solver, "_combine", lambda *_: solver.Answer())

    with pytest.raises(pf.InternalError, match="neither an answer nor a reason"):
        project(**COUNTED).check()
