"""What a reader is shown of a baseline, in every format that a person reads."""

import pytest
from support.forms import FORMS, as_comment, as_page
from support.office import baseline_of, office

import policyfuzz as pf


@pytest.fixture(params=FORMS)
def shown(request):
    return FORMS[request.param]


@pytest.fixture
def baseline(tmp_path):
    return baseline_of(office(), tmp_path)


def test_an_accepted_risk_shows_its_reason_and_never_looks_verified(baseline, shown):
    result = office().check(baseline=baseline)
    text = shown(result)
    assert result.exit_code == 0
    assert all(part in text for part in ("COUNTEREXAMPLE", "PASS WITH ACCEPTED RISKS", "legal reads all mail"))
    assert "accepts 5 routes, and it is proven that no other is open" in text
    assert "Result: PASS\n" not in text and "NEW ROUTE" not in text


def test_a_new_route_comes_first_with_its_own_witness(baseline, shown):
    result = office(["mail", "post", "upload"]).check(baseline=baseline)
    text = shown(result)
    assert result.witness("no-leak").steps[-1].action != "upload"
    assert "2 new routes, beside 5 accepted" in text
    assert text.index("NEW ROUTE") < text.index("upload()") < text.index("legal reads all mail")


def test_entries_that_no_longer_match_are_listed(baseline, shown):
    result = office(["mail"]).check(baseline=baseline)
    (entry,) = result.baseline.stale
    assert entry in shown(result)


def test_undecided_routes_are_not_passed_off_as_closed(baseline, shown):
    result = office(["mail", "post", "upload"]).check(baseline=baseline, max_depth=1)
    text = shown(result)
    assert result.exit_code == 3
    assert all(part in text for part in ("2 more may be open", "2 undecided", "upload", "accepted but undecided"))
    assert "it is proven that no other" not in text and "PASS" not in text


def test_a_route_behind_a_prompt_is_named_beside_a_pass(baseline, shown):
    text = shown(office(["mail", "post", "upload"], asked=["upload"]).check(baseline=baseline))
    assert "2 routes: not counted as open" in text and "upload" in text


def test_a_blocked_goal_is_named_when_it_is_all_that_fails(baseline, shown):
    result = office(goals=[{"id": "never", "reach": "false"}]).check(baseline=baseline)
    assert result.exit_code == 1
    assert "1 of 1 goal can never be reached: never" in shown(result)


def test_assert_verified_names_the_new_route_or_the_accepted_risk(baseline):
    with pytest.raises(pf.NotVerifiedError, match=r"^NEW ROUTE from \w+ to upload_out by upload"):
        office(["mail", "post", "upload"]).check(baseline=baseline).assert_verified()
    with pytest.raises(pf.NotVerifiedError, match=r"(?s)legal reads all mail.*not VERIFIED"):
        office().check(baseline=baseline).assert_verified()


def test_no_colour_or_sign_of_success_is_given_to_an_accepted_risk(baseline):
    result = office().check(baseline=baseline)
    for page in (result._repr_html_(), as_page(result).partition("<body>")[2]):
        assert "pf-accepted" in page and "pf-good" not in page and "\u2713" not in page
    assert "\u2705" not in FORMS["markdown"](result)


def test_a_repair_against_a_baseline_says_what_it_leaves_open(baseline):
    repair = office(["mail", "post", "upload"]).repair(baseline=baseline)
    pages = [as_page(repair), as_comment(repair)]
    for text in (repr(repair), repair._repr_html_(), *pages):
        assert "close only what the baseline does not accept. It leaves 5 accepted routes open" in text
        assert "upload_out (upload, step 2)" in text
    assert "pf-verdict pf-good" not in pages[0]
