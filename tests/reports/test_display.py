"""Every object's HTML and its plain-text twin."""

import functools
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from support import HOSTILE, case, project

import policyfuzz as pf

# What JupyterLab keeps in a notebook that is not trusted.
KEPT = {"b", "br", "details", "div", "img", "span", "summary", "table", "tbody", "td", "th", "thead", "tr"}


class Page(HTMLParser):
    """`text` is what a reader gets, and `verdict` is the part of it in the verdict's banner."""

    def __init__(self, subject):
        super().__init__()
        self.tags, self.text, self.verdict, self._depth = [], "", "", 0
        self.feed(subject._repr_html_())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append((tag, attributes))
        self.text += attributes.get("alt", "")
        self._depth += tag == "div" and (self._depth > 0 or "pf-verdict" in attributes.get("class", ""))

    def handle_endtag(self, tag):
        self._depth -= tag == "div" and self._depth > 0

    def handle_data(self, data):
        self.text += data
        self.verdict += data * (self._depth > 0)


def named(name):
    return project(
        actors={name: {"roles": ["staff"]}},
        actions={name: {}, "rest": {}},
        permissions=[{"id": name, "role": "staff", "tool": name}, {"id": "rest", "role": "staff", "tool": "rest"}],
        rules=[{"id": name, "kind": "forbidden_action", "action": name}],
        goals=[{"id": "work", "workflow": ["rest"]}],
    )


@functools.cache
def displays(name):
    """Each kind of object, with words that both of its forms must have."""
    subject = named(name)
    result, repair = subject.check(), subject.repair(keep="edits")
    witness = result.witness()
    return {
        "project": (subject, ["rest", "work"]),
        "result": (result, ["COUNTEREXAMPLE", "PF-000001", "REACHABLE", "work"]),
        "finding": (result.findings[0], ["PF-000001", "high", "1 step"]),
        "witness": (witness, ["1 step, the shortest"]),
        "repair": (repair, ["FOUND", "proven minimal"]),
        "fix": (repair.best, [repair.edits[0].sentence]),
        "comparison": (pf.compare(result, repair.project), ["COUNTEREXAMPLE", "VERIFIED"]),
        "trace": (subject.simulator().replay(witness.calls), ["Rules broken", "Goals reached"]),
        "judgement": (subject.simulator().judge(witness.calls), ["DENY", "it breaks the rule"]),
        "step": (witness.steps[0], [f"{name}()"]),
        "reproduction": (pf.Reproduction("PF-000001", name, witness, witness.steps), ["REPRODUCED", "PF-000001"]),
        "graph": (witness.graph(), ["Witness for rule"]),
    }


@pytest.mark.parametrize("name", HOSTILE)
def test_both_forms_tell_the_same_and_names_stay_text(name):
    for kind, (subject, expected) in displays(name).items():
        page = Page(subject)
        for words in (name, *expected):
            assert words in page.text, kind
            assert words in repr(subject), kind
        assert {tag for tag, _ in page.tags} <= KEPT, kind
        for _, attributes in page.tags:
            assert not any(key.startswith("on") for key in attributes), kind
            assert "var(" not in attributes.get("style", ""), kind
            assert attributes.get("src", "data:").startswith("data:"), kind


def test_a_witness_is_pictured_exactly_once():
    assert [tag for tag, _ in Page(pf.example().check().witness()).tags].count("img") == 1


@pytest.mark.parametrize(
    ("checked", "notice"),
    [
        (lambda: case("forty-steps-deep").check(engine="explicit", max_depth=3), "MAX_DEPTH"),
        (lambda: case("counter-overflows").check(), "OUT_OF_RANGE"),
        (lambda: case("unreviewed-draft").check(), "UNREVIEWED_ACTIONS"),
        (lambda: case("verified-transfers").check(), "HOLDS_BY_MODEL"),
        (lambda: named("wipe").ask("wipe").check(), "RESTS_ON_APPROVER"),
        (lambda: named("wipe").without("wipe").check(), "never enabled"),
    ],
)
def test_notices_stand_beside_the_verdict(checked, notice):
    result = checked()
    for subject in (result, pf.compare(result, result)):
        for beside in (Page(subject).verdict, repr(subject).partition("Result: ")[2]):
            assert result.verdict in beside
            assert notice in beside


def test_compare_gives_the_changes_the_diff_and_the_new_witnesses():
    unsafe = pf.example()
    safe = unsafe.with_budget("refund-budget", limit=100)
    worse = pf.compare(safe.check(), unsafe)
    assert [(each.id, each.before.status, each.after.status) for each in worse.changes] == [
        ("refund-exposure", "VERIFIED", "COUNTEREXAMPLE")
    ]
    assert "refund-exposure" in [witness.id for witness in worse.new_witnesses]
    removed, added = ("".join(line for line in worse.diff.splitlines() if line[0] == sign) for sign in "-+")
    assert "limit: 100" in removed
    assert "limit: 300" in added
    assert worse.other_differences == []
    assert "refund-exposure" not in [witness.id for witness in pf.compare(unsafe, safe).new_witnesses]


def test_compare_says_when_nothing_changed():
    same = pf.compare(pf.example(), pf.example())
    assert (same.changes, same.new_witnesses, same.diff) == ([], [], "")
    assert "No rule or goal changed" in repr(same)
    assert "No rule or goal changed" in Page(same).text


def test_compare_says_when_more_than_the_permissions_differ():
    data = pf.example().to_dict()
    data["rules"][0]["id"] = "renamed"
    compared = pf.compare(pf.example(), pf.Project.from_dict(data))
    assert [(each.id, each.before is None, each.after is None) for each in compared.changes] == [
        ("refund-exposure", False, True),
        ("renamed", True, False),
    ]
    assert "These differ too: rules" in Page(compared).verdict


def test_compare_takes_only_results_and_projects():
    with pytest.raises(pf.UsageError, match="not a str"):
        pf.compare(pf.example(), "permissions.yaml")


def test_a_check_loads_neither_pandas_nor_ipywidgets():
    script = "import sys, policyfuzz as pf; repr(pf.example().check()); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).split()
    assert "policyfuzz.project" in loaded
    assert not {"pandas", "ipywidgets"} & set(loaded)
