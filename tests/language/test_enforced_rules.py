"""Loading and editing permissions that enforce rules, and the project's time zone."""

import pytest

import policyfuzz as pf
from policyfuzz.language import matrix

PROJECT = """
version: 1
timezone: Europe/Berlin
actions:
  pay: {args: {amount: 1..9}}
rules:
  - {id: large, kind: forbidden_action, action: pay, when: amount > 5}
"""


def with_permissions(entries):
    return pf.loads(f"{PROJECT}permissions: {entries}")


def decisions(project):
    steps = (project.simulator().step("pay", {"amount": amount}) for amount in (1, 9))
    return ["ASK" if step.asked else "ALLOW" if step.happened else "DENY" for step in steps]


@pytest.mark.parametrize("effect", ["deny", "ask"])
def test_an_entry_with_breaks_overrules_only_some_calls(effect):
    project = with_permissions(f"[{{tool: pay}}, {{breaks: large, effect: {effect}}}]")

    assert matrix.cell(project.spec, "agent", "pay")[:2] == ("allow", True)
    assert not project.spec.warnings


@pytest.mark.parametrize("effect", ["deny", "ask"])
@pytest.mark.parametrize("others", ["", ", {tool: pay, effect: deny}", ", {tool: pay, effect: ask}"])
def test_allowing_a_tool_leaves_its_rules_enforced(effect, others):
    project = with_permissions(f"[{{breaks: large, effect: {effect}}}{others}]")

    for edited in (project.allow("pay"), pf.Project(matrix.with_effect(project.spec, "agent", "pay", "allow"))):
        assert decisions(edited) == ["ALLOW", effect.upper()]


def test_saved_permissions_keep_their_rules_and_messages(tmp_path):
    (tmp_path / "project.yaml").write_text(PROJECT)
    with_permissions("[{tool: pay}, {breaks: '*', effect: deny, message: Too much}]").save_permissions(
        tmp_path / "p.yaml"
    )

    loaded = pf.load(tmp_path / "project.yaml", permissions=tmp_path / "p.yaml")

    assert decisions(loaded) == ["ALLOW", "DENY"]
    assert loaded.spec.permissions[1].message == "Too much"
    assert str(loaded.spec.model.timezone) == "Europe/Berlin"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("timezone: Asia/Tokyo", "p.yaml:3:11: 'timezone' is 'Asia/Tokyo' here, but 'Europe/Berlin' in the project"),
        ("  - {breaks: larg, effect: deny}", "p.yaml:3:14: permission 'p1' names unknown rule 'larg'"),
    ],
)
def test_a_permissions_file_must_fit_the_project(tmp_path, text, said):
    (tmp_path / "project.yaml").write_text(PROJECT)
    (tmp_path / "p.yaml").write_text(f"version: 1\npermissions:\n{text}\n")

    with pytest.raises(pf.ProjectError, match=said):
        pf.load(tmp_path / "project.yaml", permissions=tmp_path / "p.yaml")


@pytest.mark.parametrize(
    "zone", ["EST", "+01:00", "CET", "localtime", "../../passwd", "[UTC]", "1", "", "Europe/berlin"]
)
def test_a_time_zone_must_name_a_place(zone):
    with pytest.raises(pf.ProjectError, match=r"(?s)<text>:3:.*'timezone' cannot be.*hint: .*(New_York|Berlin)"):
        pf.loads(PROJECT.replace("Europe/Berlin", zone))
