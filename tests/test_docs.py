"""Run the examples in the manual, each page from top to bottom in an empty folder, and check its links and coverage.

Python blocks share a namespace. Each line of an sh block is a command, which must exit 0 unless it ends in `# exits N`;
`cd` lasts for the page. A YAML block or a `%%policyfuzz` cell must load. A comment on the line before a block
changes what is done with it:

<!-- file: PATH -->      write it to PATH
<!-- output -->          the last block that ran must have printed it
<!-- needs: FOLDER -->   first copy this folder of the repository to the same relative path
<!-- not run: WHY -->    skip it
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

import policyfuzz as pf
from policyfuzz.cli import commands

ROOT = Path(__file__).resolve().parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PAGES = sorted(page for folder in ("examples", "fixtures") for page in (ROOT / folder).rglob("*.md"))
BLOCK = re.compile(
    r"^(?:<!-- (?P<marker>file|output|needs|not run)(?:: (?P<detail>[^\n]+))? -->\n)?"
    r"```(?P<language>\w*)\n(?P<body>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


def run_shell(script, where, folder_note):
    printed = ""
    for command in filter(str.strip, script.replace("\\\n", "").splitlines()):
        expected = re.search(r"# exits (\d+)$", command)
        done = subprocess.run(
            ["bash", "-c", f'{command}\ncode=$?; pwd > "$1"; exit $code', "bash", folder_note],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == (int(expected[1]) if expected else 0), f"{where}: {command}\n{done.stdout}"
        os.chdir(folder_note.read_text().removesuffix("\n"))
        printed += done.stdout
    return printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_work(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "page").mkdir()
    monkeypatch.chdir(tmp_path / "page")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    text, namespace, printed = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, ""
    for block in BLOCK.finditer(text):
        marker, detail, language, body = block.groups()
        lines_above = text.count("\n", 0, block.start("body"))
        where = f"{page.name}:{lines_above + 1}"
        if marker == "needs":
            shutil.copytree(ROOT / detail, detail)
        if marker == "not run":
            assert detail, f"{where}: say why the block is not run"
        elif marker == "file":
            Path(detail).parent.mkdir(parents=True, exist_ok=True)
            Path(detail).write_text(body, encoding="utf-8")
        elif marker == "output":
            assert body in printed, f"{where}: the real output is\n{printed}"
        elif language == "python":
            exec(compile("\n" * lines_above + body, str(page), "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = run_shell(body, where, tmp_path / "folder")
        elif language == "yaml":
            pf.loads(body)
        elif body.startswith("%%policyfuzz"):
            pf.loads(body.partition("\n")[2])
        else:
            assert language == "text", f"{where}: nothing runs this block"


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
