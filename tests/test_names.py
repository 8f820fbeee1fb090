"""A reader can trust a name: a class name has one meaning, and what a guide or a docstring points to exists."""

import ast
import functools
import re
from collections import defaultdict

import pytest
from support import ROOT

GUIDES = ["CONTRIBUTING.md", "docs/how-it-works.md"]
SOURCES = sorted((ROOT / "policyfuzz").rglob("*.py"))
# A module, a page or a folder. Other endings are left out, since those are mostly the names of users' files.
PATH = re.compile(r"(?<![\w/.~*-])(?:[\w-]+/)*\w[\w-]*\.(?:py|md)\b|(?<=`)(?:\w+/)+(?=`)")
USERS_FILES = {"report.md", "docs/a.md"}
DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


@functools.cache
def outline(path):
    """The module's classes and all its docstrings. Keeping whole trees would slow the garbage collector down."""
    tree = ast.parse(path.read_bytes())
    return [node.name for node in tree.body if isinstance(node, ast.ClassDef)], "\n".join(docstrings(tree))


@functools.cache
def files_ending_in(name):
    return [path for path in everything() if path.as_posix().endswith("/" + name.rstrip("/"))]


@functools.cache
def everything():
    folders = [ROOT / name for name in ("policyfuzz", "tests", "scripts", "docs", "fixtures")]
    return [*ROOT.glob("*.md"), *folders, *(path for folder in folders for path in folder.rglob("*"))]


def docstrings(node):
    yield ast.get_docstring(node) or ""
    for child in node.body:
        if isinstance(child, DEFINITIONS):
            yield from docstrings(child)


def is_near(source, name):
    """Whether the path leads somewhere from the file's own folder, from one above it, or from one below."""
    above = (folder for folder in source.parents if folder.is_relative_to(ROOT))
    return any((folder / name).exists() for folder in above) or any(
        path.is_relative_to(source.parent) for path in files_ending_in(name)
    )


def test_no_class_name_is_defined_twice():
    files = defaultdict(list)
    for path in SOURCES:
        for name in outline(path)[0]:
            files[name.lstrip("_")].append(path.relative_to(ROOT).as_posix())

    assert "Project" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


@pytest.mark.parametrize("guide", GUIDES)
def test_every_file_that_a_guide_names_exists(guide):
    named = {name for name in PATH.findall((ROOT / guide).read_text(encoding="utf-8")) if "NAME" not in name}

    assert len(named) > 30
    assert {name for name in named if not files_ending_in(name)} == set()


@pytest.mark.parametrize("guide", GUIDES)
def test_every_function_that_a_guide_places_in_a_file_is_defined_there(guide):
    placed = re.findall(r"`([\w.]+)`\s+in\s+`([\w/]+\.py)`", (ROOT / guide).read_text(encoding="utf-8"))

    def defines(path, name):
        text = path.read_text(encoding="utf-8")
        return all(re.search(rf"(def|class) {part}\b|^{part}\b", text, re.MULTILINE) for part in name.split("."))

    assert len(placed) > 10
    assert [
        (name, file) for name, file in placed if not any(defines(each, name) for each in files_ending_in(file))
    ] == []


def test_every_file_that_a_docstring_names_is_where_a_reader_would_look():
    named = {
        (source, name) for source in SOURCES for name in PATH.findall(outline(source)[1]) if name not in USERS_FILES
    }

    assert len(named) > 100
    assert sorted(f"{source.relative_to(ROOT)}: {name}" for source, name in named if not is_near(source, name)) == []
