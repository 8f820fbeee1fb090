"""Run the examples in the manual, and check its links and coverage."""

import re

import click
import pytest
from support import ROOT
from support.pages import BLOCK, run_page

import policyfuzz as pf
from policyfuzz.cli import commands

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PAGES = sorted(page for folder in ("examples", "fixtures") for page in (ROOT / folder).rglob("*.md"))


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=[] if page.name == "README.md" else pytest.mark.slow) for page in PAGES],
)
def test_the_examples_of_a_page_work(page, tmp_path, monkeypatch, capsys):
    run_page(page, tmp_path, monkeypatch, capsys)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    for target in targets:
        if not re.match(r"[a-z]+:", target):
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def manual():
    return "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve_inside_the_repository(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not (path.exists() and path.is_relative_to(ROOT))
        or (anchor and path.suffix == ".md" and anchor not in anchors(path))
    ]
    assert broken == []
    assert "../shared" not in page.read_text(encoding="utf-8")


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    rows = re.findall(r"^\| \[[^]]+\]\(([^)]+)\)", prose(readme), re.MULTILINE)
    assert {ROOT / row for row in rows} == set(PAGES) - {readme}


def test_every_public_name_is_documented():
    code = " ".join(re.findall(r"`([^`\n]+)`", manual()) + re.findall(r"pf\.\w+", manual()))
    assert set(pf.__all__) - set(re.findall(r"\w+", code)) == set()


def test_every_command_and_flag_is_documented():
    flags = {
        option.opts[0]
        for command in commands.commands.values()
        for option in command.params
        if isinstance(option, click.Option)
    }
    assert flags - set(re.findall(r"--[\w-]+", manual())) == set()
    assert set(commands.commands) - set(re.findall(r"`([\w-]+)", prose(ROOT / "docs" / "commands.md"))) == set()


def test_each_recipe_fails_without_its_fix():
    blocks = BLOCK.finditer((ROOT / "docs" / "recipes.md").read_text(encoding="utf-8"))
    recipes = [block["body"] for block in blocks if block["language"] == "yaml"]
    verdicts = {pf.loads(re.sub(r".*# the fix\n", "", recipe)).check().verdict for recipe in recipes}
    assert verdicts == {"COUNTEREXAMPLE"}
