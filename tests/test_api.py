"""The public API as an editor sees it: types, docstrings and the reference page."""

import ast
import dataclasses
import functools
import inspect
import pydoc
import re
import subprocess
import sys
import textwrap

import pytest
from support import ROOT

import policyfuzz as pf
from policyfuzz.checking.settings import CheckKeywords
from policyfuzz.evidence.bundle import RepairKeywords
from policyfuzz.language.schema import BudgetShape
from policyfuzz.project import BudgetKeywords
from policyfuzz.simulator.session import SimulatorKeywords

# Public classes hold these, but they are no part of the API.
INTERNAL = {"Spec", "Exploration", "Origin"}

PROGRAM = """\
import policyfuzz as pf

project = pf.example()
result: pf.Result = project.check(max_states=3, engine="symbolic", timeout=1, priority=lambda call: len(call.args))
answer: pf.Check = result.rules["refund-exposure"]
graph: pf.Graph = result.witness().graph()
bench: pf.Workbench = project.workbench(max_depth=None)
ruling: pf.Ruling = project.simulator(max_steps=3, timeout=0.5).judge([]).rulings[0]
project.repair(max_edits=1, effort=2)
result.bundle().repair(max_edits=1, effort=2)
project.with_budget("cap", limit=3, per=["customer"], charge="amount", reset_by={"action": "close"})
project.with_approver("careless")
pf.check_many([project, "shop"], seed=1)

project.check(max_stats=3)  # call-arg
project.check(engine="symbolc")  # arg-type
project.check(max_depth="3")  # arg-type
project.repair(max_edit=1)  # call-arg
project.repair(engine="symbolc")  # arg-type
result.bundle().repair(max_edit=1)  # call-arg
result.bundle().repair(engine="symbolc")  # arg-type
project.simulator(max_step=3)  # call-arg
project.simulator(timeout="1s")  # arg-type
project.workbench(max_stats=3)  # call-arg
project.workbench(engine="symbolc")  # arg-type
project.with_budget(limt=3)  # call-arg
project.with_budget(limit=[3])  # arg-type
project.with_approver("carless")  # arg-type
pf.check_many([project], max_stats=3)  # call-arg
pf.check_many([project], engine="symbolc")  # arg-type
pf.lod("shop")  # attr-defined
"""


@pytest.mark.slow
def test_mypy_rejects_each_mistyped_call_and_no_other(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM, encoding="utf-8")

    # From the root, mypy finds the package and its configuration, and reuses the cache of the last lint.
    done = subprocess.run([sys.executable, "-m", "mypy", program], cwd=ROOT, capture_output=True, text=True)

    found = re.findall(r"program\.py:(\d+): error: .*\[([\w-]+)\]$", done.stdout, re.MULTILINE)
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
    assert found == expected, done.stdout + done.stderr


def keywords(function):
    return {name for name, each in inspect.signature(function).parameters.items() if each.kind == each.KEYWORD_ONLY}


def test_the_typed_keywords_are_those_accepted_at_run_time():
    assert set(CheckKeywords.__annotations__) == keywords(pf.Settings)
    assert set(RepairKeywords.__annotations__) == keywords(pf.Settings) | keywords(pf.Project.repair)
    assert set(SimulatorKeywords.__annotations__) == keywords(pf.Simulator)
    assert set(BudgetKeywords.__annotations__) == set(BudgetShape.model_fields) - {"id"}


@pytest.mark.parametrize(
    ("function", "typed"),
    [
        (pf.Project.check, CheckKeywords),
        (pf.Project.workbench, CheckKeywords),
        (pf.Project.simulator, SimulatorKeywords),
        (pf.Project.with_budget, BudgetKeywords),
        (pf.Bundle.repair, RepairKeywords),
        (pf.check_many, CheckKeywords),
    ],
)
def test_a_docstring_names_the_keywords_that_its_signature_hides(function, typed):
    assert set(typed.__annotations__) - set(re.findall(r"\w+", function.__doc__)) == set()


def own_classes(public):
    return [each for each in getattr(public, "__mro__", ()) if each.__module__.startswith("policyfuzz.")]


def functions(public):
    """A public function itself, or the function behind each public method and property of a class."""
    if not inspect.isclass(public):
        yield public
    for owner in own_classes(public):
        for name, member in vars(owner).items():
            if isinstance(member, property):
                member = member.fget
            elif isinstance(member, functools.cached_property):
                member = member.func
            member = inspect.unwrap(member)
            if inspect.isfunction(member) and not name.startswith("_"):
                yield member


@pytest.mark.parametrize("name", pf.__all__)
def test_every_public_class_function_method_and_property_has_a_docstring(name):
    public = getattr(pf, name)

    def has_summary(thing):
        # From the source, since a dataclass makes up a docstring and an enum inherits one.
        definition = ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]
        summary = (ast.get_docstring(definition) or "").partition("\n")[0]
        return summary.endswith((".", ":"))

    assert [each.__qualname__ for each in {public, *functions(public)} if not has_summary(each)] == []


def test_every_type_that_the_api_hands_out_is_exported():
    sources = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "policyfuzz").rglob("*.py"))
    ours = set(re.findall(r"^class (\w+)", sources, re.MULTILINE))
    annotations = []
    for public in (getattr(pf, name) for name in pf.__all__):
        annotations += [each.__annotations__["return"] for each in functions(public)]
        if dataclasses.is_dataclass(public):
            annotations += [each.type for each in dataclasses.fields(public) if not each.name.startswith("_")]
    handed_out = ours & set(re.findall(r"\w+", " ".join(map(str, annotations))))

    assert handed_out - set(pf.__all__) == INTERNAL


def test_the_reference_has_one_row_for_each_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^\| `pf\.(\w+)", page, re.MULTILINE)) == sorted(pf.__all__)


def test_dir_help_and_the_reference_lead_with_the_same_few_names():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    first_section = page.split("\n## ")[1]
    listed = {name for name in dir(pf) if not name.startswith("_")}
    shown = pydoc.render_doc(pf, renderer=pydoc.plaintext)

    assert {"load", "example", "audit"} <= listed
    assert set(re.findall(r"^\| `pf\.(\w+)", first_section, re.MULTILINE)) == listed
    assert set(re.findall(r"^    (?:class )?(\w+)\(", shown, re.MULTILINE)) == listed


def test_help_names_every_public_function():
    assert {name for name in pf.__all__ if name.islower()} <= set(re.findall(r"\w+", pf.__doc__))


def test_a_star_import_gives_the_names_that_dir_leaves_out_too():
    names = {}
    exec("from policyfuzz import *", names)

    assert {"load", "read_tools", "Result", "ProjectError"} <= names.keys()
    assert names.keys() - {"__builtins__"} == set(pf.__all__)


def test_the_reference_names_only_members_that_exist():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    missing = []
    for name, members in re.findall(r"^\| `pf\.([A-Z]\w+)` \|[^|]+\|([^|]+)\|$", page, re.MULTILINE):
        public = getattr(pf, name)
        known = {*dir(public), *getattr(public, "__dataclass_fields__", ())}
        missing += [f"{name}.{member}" for member in re.findall(r"`(\w+)", members) if member not in known]
    assert missing == []
