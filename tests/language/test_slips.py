"""A colon, comma, bracket or quote that is left out is reported on its own line, by its name."""

import random

import pytest
from support.seeds import seeded
from support.slips import example_projects, slips_in

import policyfuzz as pf
from policyfuzz.documents import syntax_errors as slips
from policyfuzz.documents.reader import parse_text
from policyfuzz.formats.project_files import spec_from_texts

START = "version: 1\nactions: {pay: {args: {n: 1..3}}}\n"
END = "\nrules:\n  - {id: r, kind: forbidden_action, action: pay}\n"


@pytest.fixture(scope="module")
def every_slip():
    return [slip for texts in example_projects() for slip in slips_in(texts)]


def first_error(text, name="project.yaml"):
    with pytest.raises(pf.ProjectError) as caught:
        spec_from_texts({name: text})
    return caught.value.diagnostics[0]


@pytest.mark.parametrize("kind", ["colon", "brace", "bracket", "opening quote", "closing quote"])
@pytest.mark.parametrize("ending", [".yaml", ".json"])
@seeded(1, error=1)
def test_a_slip_in_an_example_is_located_and_named(seed, tally, every_slip, ending, kind):
    pool = [slip for slip in every_slip if slip.kind == kind and slip.name.endswith(ending)]
    for slip in random.Random(seed).sample(pool, min(60, len(pool))):
        error = slip.first_error()
        if error is None:  # YAML reads `resource: repo/{repo}"` as text that ends in a quote
            assert (ending, kind) == (".yaml", "opening quote")
        else:
            tally("error")
            assert slip.is_located_by(error) and slip.is_named_by(error), f"line {slip.line}\n{error}"


def test_an_open_brace_is_marked():
    assert str(first_error(START + "permissions:\n  - {tool: pay\n\n  # why\n  - {tool: pay}" + END)).splitlines() == [
        "project.yaml:4:5: not valid YAML: this { is not closed",
        "  4 |   - {tool: pay",
        "    |     ^",
        "  hint: add the missing }",
    ]


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("permissions:\n  - tool: [pay,\n      pay  # why\n    role: agent", 5, "the [ on line 4 is not closed"),
        ("permissions:\n  - {tool: [pay\n  - {tool: pay", 4, "missing ]}"),
        ("permissions:\n  - {tool: pay\n     role: agent}", 4, "missing comma"),
        ("permissions:\n  - {tool: pay role: agent}", 4, "missing comma"),
        ("permissions:\n  - {tool: pay]", 4, "write }"),
        ("permissions:\n  - {tool: pay}}", 4, "closes nothing"),
        ("permissions:\n  - tool pay", 4, "missing colon after 'tool'"),
        ("id:x", 3, "needs a space"),
        ("stores:\n  my notes\n    external: true", 4, "missing colon after 'my notes'"),
        ("description: 'it's fine'", 3, "written twice"),
        ("description: a long text\nthat goes on", 4, "indent the line"),
        ('description: "über\nid: "退款"', 3, "missing quote"),
    ],
)
def test_other_slips(text, line, said):
    error = first_error(START + text + END)

    assert error.where.line == line
    assert said in f"{error.message} {error.hint}"


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("description: Note: pay", "put quotes around"),
        ('description: a 5" disk: small', "put quotes around"),
        ('description: "a" and b', "put quotes around"),
        ('description: "in\n  C:\\dir"', "backslash"),
        ("permissions:\n  - {tool: *}", "put quotes around"),
        ("permissions:\n  - {tool: pay, when: x[n] > 1}", "put quotes around"),
        ("permissions:\n  - {tool: pay, description: refunds, credit notes}", "holds a comma"),
        ("id: x\n  description: y", ""),
    ],
)
def test_another_fault_is_not_called_a_slip(text, hint):
    error = first_error(START + text + END)

    assert hint in error.hint
    assert "missing" not in error.hint


def test_a_json_file_that_is_cut_short():
    assert first_error('{"version": 1,\n "rules": [{"id": 1', "project.json").hint == "add the missing }]}"


def test_the_parser_runs_only_a_few_times_however_much_is_wrong(monkeypatch):
    runs, parse = [], slips._yaml_error
    monkeypatch.setattr(slips, "_yaml_error", lambda text: runs.append(text) or parse(text))

    first_error("actions: [\n" + "{a: [b],\nc: [d]},\n" * 2000 + "e f [g")

    assert 1 < len(runs) < 15


@seeded(1, error=1)
def test_any_damage_gives_data_or_an_error_on_a_line_of_the_file(seed, tally):
    chance, files = random.Random(seed), [file for texts in example_projects() for file in texts.items()]
    for name, text in chance.choices(files, k=500):
        for _ in range(3):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice("{}[]\"':,#\n -\\é") + text[at + chance.randrange(9) :]
        try:
            parse_text(text, name)
        except pf.ProjectError as error:
            assert 1 <= error.diagnostics[0].where.line <= text.count("\n") + 1
            tally("error")
