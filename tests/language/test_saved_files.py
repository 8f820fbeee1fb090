"""A file as people save it gives the result of the clean file, or a message that names the cause."""

import json
import os
import subprocess
import sys
import unicodedata

import pytest
from support import CASES

import policyfuzz as pf

CLEAN = """\
version: 1
types:
  customer: [alice, zoë]
actions:
  refund:
    args: {customer_id: customer, amount: 1..2000}
    resource: "account/{customer_id}"
permissions:
  - {id: small, role: agent, tool: refund, when: amount <= 600}
  - {id: large, role: agent, tool: refund, when: amount > 1500, effect: deny}
rules:
  - id: cap
    kind: cumulative_limit
    action: refund
    field: amount
    limit: 1000
    when: customer_id == "zoë"
"""
CLEAN_JSON = json.dumps(pf.loads(CLEAN).to_dict(), indent=2, ensure_ascii=False)
ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def edited(*pairs, text=CLEAN):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def saved(folder, content, name="project.yaml"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def outcome(project):
    report = json.loads(project.check().to_json())
    return report["verdict"], report["rules"], report["goals"], project.warnings


@pytest.fixture(scope="module")
def clean():
    result = outcome(pf.loads(CLEAN))
    assert result[0] == "COUNTEREXAMPLE"
    return result


@pytest.mark.parametrize(("name", "text"), [("project.yml", CLEAN), ("Project.JSON", CLEAN_JSON)], ids=["yaml", "json"])
@pytest.mark.parametrize(("encoding", "newline"), [*((each, "\r\n") for each in ENCODINGS), ("utf-8", "\r")])
def test_encodings_and_line_ends(tmp_path, name, text, encoding, newline):
    assert pf.load(saved(tmp_path, text.replace("\n", newline).encode(encoding), name)) == pf.loads(CLEAN)


SAME = {
    "document markers": f"%YAML 1.1\n---\n{CLEAN}...\n",
    "an empty last document": f"---\n{CLEAN}---\n",
    "comments": "# née à Zürich\n" + CLEAN.replace("\n", "  # why\n\n"),
    "no final newline": CLEAN.rstrip(),
    "anchors and merge keys": edited(
        "{id: small,", "&base {id: small,", "{id: large, role: agent, tool: refund,", "{<<: *base, id: large,"
    ),
    "the first merge wins": edited("effect: deny", "<<: [{effect: deny}, {effect: allow}]"),
    "null sections": CLEAN + "actors:\nstate: null\nstores: ~\nbudgets:\napprover:\ngoals:\nlimits:\ndescription:\n",
    "version as text": edited("version: 1", 'version: "1"'),
    "digit separators": edited("1000", "1_000", "2000", "2_000", "1500", "1_500"),
    "whole floats": edited("1000", "1000.0", "600", "600.0"),
    "tabs between words": edited("limit: ", "limit:\t", "amount <= 600", "amount\t<= 600"),
    "trailing commas": edited("zoë]", "zoë,]", "deny}", "deny,}"),
    "a folded condition": edited('when: customer_id == "zoë"', 'when: |\n      customer_id\n      == "zoë"'),
    "JSON indented with tabs": CLEAN_JSON.replace("  ", "\t"),
}


@pytest.mark.parametrize("form", SAME)
def test_other_spellings_give_the_same_result(tmp_path, clean, form):
    assert outcome(pf.load(saved(tmp_path, SAME[form]))) == clean


@pytest.mark.parametrize("name", ["no", "on", "NO", "off", "y", "010", "12:30", "2024-01-02", "退款", "Ωμέγα", "שלום"])
def test_names_stay_as_written(tmp_path, name):
    text = edited("zoë", name, "refund", name, "id: cap", f"id: {name}")

    step = outcome(pf.load(saved(tmp_path, text)))[1][name]["witness"]["steps"][0]

    assert (step["action"], step["args"]["customer_id"]) == (name, name)


REFUSED = {
    "Windows-1252": (CLEAN.encode("cp1252"), 3, "save the file as UTF-8"),
    "a stray byte after a mark": (b"\xef\xbb\xbfversion: 1\n\xe9", 2, "byte 0xe9"),
    "UTF-16 cut short": (CLEAN.encode("utf-16")[:-1], 17, "not valid UTF-16"),
    "tab indentation": (edited("    field", "\tfield"), 15, "not tabs"),
    "pasted indentation": (edited("  refund:", "\xa0\xa0refund:"), 5, "U+00A0"),
    "special space after a key": (edited("version: ", "version:\xa0"), 2, "on the line above, replace the special"),
    "code fence": (f"```yaml\n{CLEAN}```\n", 1, "code fence"),
    "a description read as infinity": (CLEAN + "description: 1e999", 18, "must be text"),
    "curly name": (edited("action: refund", "action: \u201crefund\u201d"), 14, "curly quotes"),
    "curly type": (edited("1..2000", "\u201c1..2000\u201d"), 6, "curly quotes"),
    "curly resource": (edited('"account/{customer_id}"', "\u201caccount/{customer_id}\u201d"), 7, "curly quotes"),
    "curly value": (edited('"zoë"', "\u2018zoë\u2019"), 17, "curly quotes"),
    "decomposed accent": (edited('"zoë"', unicodedata.normalize("NFD", '"zoë"')), 17, "look alike"),
    "invisible character": (edited("action: refund", "action: refund\u200b"), 14, "look alike"),
    "comma after a number": (edited("1000", "1000,"), 16, "without quotes, commas"),
    "comma in a number": (edited('customer_id == "zoë"', "amount > 1,100"), 17, "stray comma"),
    "two merge keys": (edited("effect: deny", "<<: {effect: allow}, <<: {effect: deny}"), 10, "duplicate key '<<'"),
    "two documents": (edited("rules:", "---\nrules:"), 11, "second YAML document"),
}
REFUSED_JSON = {
    "trailing comma": (edited('"zoë"\n', '"zoë",\n', text=CLEAN_JSON), 6, "trailing comma"),
    "curly key": (edited('"version"', "\u201cversion\u201d", text=CLEAN_JSON), 2, "curly quotes"),
    "comment": (edited('"version"', '// why\n"version"', text=CLEAN_JSON), 2, "no comments"),
    "special space": (edited('  "version"', '\xa0 "version"', text=CLEAN_JSON), 2, "U+00A0"),
}


@pytest.mark.parametrize("form", [*REFUSED, *REFUSED_JSON])
def test_a_refusal_names_the_line_and_the_cause(run, tmp_path, form):
    content, line, cause = (REFUSED | REFUSED_JSON)[form]
    name = "project.yaml" if form in REFUSED else "project.json"
    saved(tmp_path, content, name)

    ran = run("test")

    assert (ran.code, ran.out) == (2, "")
    assert f"{name}:{line}:" in ran.err
    assert cause in ran.err


def test_policy_lab_files_from_windows(tmp_path):
    for path in (CASES / "lab-refund").iterdir():
        saved(tmp_path, path.read_text().replace("\n", "\r\n").encode("utf-16"), path.name)

    assert pf.load(tmp_path) == pf.load(CASES / "lab-refund")


def test_a_faulty_policy_lab_model_is_not_also_called_missing(tmp_path):
    model = (CASES / "lab-refund" / "model.json").read_text().replace("{", '{"remarks": 1,', 1)

    with pytest.raises(pf.ProjectError) as caught:
        pf.load(saved(tmp_path, model, "model.json"), CASES / "lab-refund" / "policy.json")

    assert [each.message for each in caught.value.diagnostics] == ["the Policy Lab model has unknown key 'remarks'"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["terminal", "json", "junit"])
def test_a_locale_that_is_not_utf8(tmp_path, form):
    folder = tmp_path / "prüfung 退款"
    folder.mkdir()
    idle = "budgets: [{limit: 1}]\n"  # its warning puts the file's name into the report
    saved(folder, edited("refund", "退款", "id: cap", "id: plafond-dépassé") + idle, "règles.yaml")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    arguments = ["test", "règles.yaml", "--findings", "trouvés", "--format", form, "--output", "résultat"]

    ran = subprocess.run(
        [sys.executable, "-m", "policyfuzz", *arguments], cwd=folder, env=ascii_only, capture_output=True, check=False
    )

    assert ran.returncode == 1, ran.stderr
    report = (folder / "résultat").read_text(encoding="utf-8")
    assert "plafond-d" in report
    assert "udc" not in report
    assert pf.reproduce(folder / "trouvés" / "PF-000001.json").reproduced
