import json
import pickle
import shutil

import pytest
from support import CASES, FIXTURES, case, project

import policyfuzz as pf

MODEL = "version: 1\nactions: {pay: {}}\n"
RULES = "version: 1\nrules: [{id: r, kind: forbidden_action, action: pay}]\n"


def folder_with(tmp_path, **files):
    for name, text in files.items():
        (tmp_path / name.replace("_", ".")).write_text(text)
    return tmp_path


def refusal(*paths, **options):
    with pytest.raises(pf.ProjectError) as caught:
        pf.load(*paths, **options)
    return caught.value


@pytest.mark.parametrize(
    "path", sorted([*FIXTURES.glob("valid/*"), *FIXTURES.glob("boundary/*")]), ids=lambda p: p.stem
)
def test_valid_and_boundary_projects_give_their_verdicts(path):
    loaded = pf.load(path)
    verdict = path.read_text(encoding="utf-8").split()[1]

    assert loaded.check().verdict == verdict
    assert pf.Project.from_dict(json.loads(json.dumps(loaded.to_dict()))).check().verdict == verdict


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("invalid/*")), ids=lambda p: p.stem)
def test_every_fault_is_reported_at_once_on_its_own_line(path):
    lines = enumerate(path.read_text().splitlines(), 1)
    expected = {number: line.split("# error: ")[1] for number, line in lines if "# error: " in line}

    errors = [each for each in refusal(path).diagnostics if each.severity == "error"]

    assert {error.where.line for error in errors} == set(expected)
    for number, text in expected.items():
        assert any(text in f"{error.message} {error.hint}" for error in errors if error.where.line == number), text


def test_an_error_quotes_the_line_and_marks_the_name():
    with pytest.raises(pf.ProjectError) as caught:
        pf.loads(MODEL + "rules:\n  - {id: r, kind: forbidden_action, action: [pay, paay]}\n")

    assert str(caught.value).splitlines() == [
        "<text>:4:51: rule 'r' names unknown action 'paay'",
        "  4 |   - {id: r, kind: forbidden_action, action: [pay, paay]}",
        "    |                                                   ^^^^",
        "  hint: did you mean 'pay'?",
    ]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ('{"version": 1,\n "rules": [\n  {"id": "r", "kind": "forbidden_action",\n "action": "pai"}]}', 4, "'pai'"),
        ('{"version": 1,\n "rules": [],\n "rules": []}', 3, "duplicate key 'rules'"),
        ('{"version": 1,\n "rules": [],\n}', 2, "trailing comma"),
    ],
)
def test_json_errors_have_lines_too(tmp_path, text, line, message):
    error = refusal(folder_with(tmp_path, model_yaml=MODEL, policy_json=text))

    assert error.diagnostics[0].where.line == line
    assert message in str(error)


def test_a_section_in_two_files_is_an_error(tmp_path):
    assert "also given in" in str(refusal(folder_with(tmp_path, model_yaml=MODEL, policy_yaml=RULES, policy_yml=RULES)))


def test_content_tells_what_a_file_holds(tmp_path):
    assert list(pf.load(folder_with(tmp_path, model_yaml=RULES, policy_yaml=MODEL)).spec.rules) == ["r"]


def test_a_project_file_that_is_not_read_gets_a_warning(tmp_path):
    whole = MODEL + RULES.removeprefix("version: 1\n")
    folder = folder_with(tmp_path, project_yaml=whole, policy_yaml=RULES, permision_yaml="version: 1\npermissions: []")
    folder_with(tmp_path, package_json='{"version": "1.0.0", "rules": {}}')

    assert [each.message for each in pf.load(folder).warnings] == [
        "permision.yaml was not read",
        "policy.yaml was not read",
    ]


def test_a_permissions_file_replaces_budgets_and_the_approver_too(tmp_path):
    folder_with(tmp_path, other_yaml="version: 1\npermissions: [{role: agent, tool: refund}]")

    spec = pf.load(CASES / "budget-misses-a-tool", permissions=tmp_path / "other.yaml").spec

    assert ([entry.tools for entry in spec.permissions], spec.budgets) == ([("refund",)], ())


@pytest.mark.parametrize(("section", "verdict"), [({}, "COUNTEREXAMPLE"), ({"permissions": None}, "INCONCLUSIVE")])
def test_absent_permissions_allow_everything_and_null_ones_nothing(section, verdict):
    result = project(
        actions={"pay": {}}, rules=[{"id": "r", "kind": "forbidden_action", "action": "pay"}], **section
    ).check()

    assert result.verdict == verdict
    assert ("every call is allowed" in repr(result)) == (not section)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("policy.json", '"shop"', '"other"', "must be equal"),
        ("policy.json", '"actor_id": "bot"', '"actor_id": "bott"', "did you mean 'bot'?"),
        ("model.json", '"forbidden": {"settled"', '"forbidden": {"setled"', "did you mean 'settled'?"),
        ("model.json", '"actor_id": "lead"', '"actor_id": "leed"', "model.json:10"),
    ],
)
def test_policy_lab_errors_name_the_culprit(tmp_path, file, old, new, message):
    folder = shutil.copytree(CASES / "lab-refund", tmp_path / "lab")
    (folder / file).write_text((folder / file).read_text().replace(old, new))

    assert message in str(refusal(folder))


def test_with_a_policy_lab_model_an_unmatched_permission_is_a_warning(tmp_path):
    folder_with(tmp_path, other_yaml="version: 1\npermissions: [{role: support, tool: setle}]")

    loaded = pf.load(CASES / "lab-refund", permissions=tmp_path / "other.yaml")

    assert [each.hint for each in loaded.warnings] == ["did you mean 'settle'?"]


def test_a_project_is_immutable_and_detached_from_its_input():
    data = case("split-refund").to_dict()
    built = pf.Project.from_dict(data)
    data["rules"].clear()
    built.to_dict()["rules"].clear()

    assert built == case("split-refund")
    with pytest.raises(TypeError):
        built.spec.rules["x"] = None


def test_projects_results_and_errors_pickle():
    result = case("public-issue-leak").check()

    assert pickle.loads(pickle.dumps(result)).to_json() == result.to_json()
    assert pickle.loads(pickle.dumps(case("lab-refund"))).check().verdict == "COUNTEREXAMPLE"
    assert "refnud" in str(pickle.loads(pickle.dumps(refusal(FIXTURES / "invalid/typos.yaml"))))


def test_one_entry_can_have_several_errors():
    text = MODEL + "state: {n: bool}\npermissions: [{role: agnet, tool: pay, efect: deny, when: nn and mm}]\n"

    with pytest.raises(pf.ProjectError) as caught:
        pf.loads(text + RULES.removeprefix("version: 1\n"))

    assert len(caught.value.diagnostics) == 4


def test_a_list_without_brackets_is_not_taken_for_one_name():
    with pytest.raises(pf.ProjectError, match="put brackets around a list"):
        pf.loads(MODEL + "actors:\n  bot:\n    roles: support, admin\n" + RULES.removeprefix("version: 1\n"))
