import pytest
from support import EXPECTED, case, naive

MODES = [{}, {"engine": "explicit"}, {"engine": "explicit", "reduce": False}]
MODES += [{"engine": "symbolic"}, {"engine": "symbolic", "reduce": False}, {"engine": "arithmetic"}]


@pytest.mark.parametrize("settings", MODES, ids=str)
@pytest.mark.parametrize("name", EXPECTED)
def test_each_worked_case_gives_its_answer(name, settings):
    found = naive.summary(case(name).check(**settings))

    for key in ("verdict", "rules", "goals", "reasons", "caveats"):
        assert found[key] == EXPECTED[name][key]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_naive_search_gives_the_same_answers(name):
    found = naive.answers(case(name).spec, limit=10**6)

    for key in ("verdict", "rules", "goals", "reasons", "caveats"):
        assert found[key] == EXPECTED[name][key]


def test_the_unreduced_search_counts_the_states_of_policy_lab():
    assert case("lab-refund").check(engine="explicit", reduce=False).stats["states"] == EXPECTED["lab-refund"]["states"]


@pytest.mark.parametrize(
    ("name", "rule", "evidence"),
    [
        (
            "split-refund",
            "refund-exposure",
            "for alice came to 60 + 60 = 120, above 100; each call passed small-refunds",
        ),
        ("budget-misses-a-tool", "all-payouts", "budget refund-cap does not count store_credit"),
        ("new-session-resets-the-cap", "daily-spend", "new_session reset budget session-cap"),
        ("leak-through-shared-notes", "pii-stays-in", "pii went from crm to analyst (read_crm, step 1) to notes"),
        ("public-issue-leak", "steered-leak", "steered by untrusted from repo_public"),
        ("approve-then-change", "approved-as-paid", "revoked by change_bank_details(id=inv1) at step 2"),
        ("approved-for-less", "exact-amount", "pay(amount=9000), but the only approval was approve(amount=10)"),
        ("history-not-in-state", "any-service", "disable_backups(name=api) (step 1), then rotate_logs() (step 2)"),
        ("history-not-in-state", "few-rotations", "rotate_logs was called 4 times, above 3"),
        ("broken-from-the-start", "left-only", "before any call, left is true and right is false"),
        ("agent-edits-its-settings", "commands-are-approved", "no person was asked"),
        ("ask-on-the-wrong-step", "salaries", "a person approved step 1"),
    ],
)
def test_an_explanation_comes_from_the_evidence(name, rule, evidence):
    assert evidence in case(name).check().witness(rule).explanation
