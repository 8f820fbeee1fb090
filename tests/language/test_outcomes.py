"""An outcome test that would give every result the same outcome by a slip is refused."""

import pytest

import policyfuzz as pf

PROJECT = "version: 1\nactions:\n  sign_in: {%s: %s}\nrules: [{id: r, kind: forbidden_action, action: sign_in}]\n"


@pytest.mark.parametrize("key", ["succeeds_when", "fails_when"])
@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("{from: ok, is: no}", "not true or false"),
        ('{from: ok, is: "False"}', "not true or false"),
        ('{matches: "^Error"}', "regular expression"),
        ('{matches: ["Denied*", "Error.*"]}', "regular expression"),
    ],
)
def test_a_slip_in_an_outcome_test_is_named_with_its_line(key, test, cause):
    with pytest.raises(pf.ProjectError, match=f":3:.*{cause}"):
        pf.loads(PROJECT % (key, test))


@pytest.mark.parametrize("test", ["{from: ok, matches: 'no'}", "{from: ok, is: [false, no]}"])
def test_a_tool_that_answers_in_words_can_still_be_tested(test):
    outcome = pf.loads(PROJECT % ("fails_when", test)).spec.model.actions["sign_in"].outcome

    assert (outcome.is_success({"ok": "no"}), outcome.is_success({"ok": "yes"})) == (False, True)
