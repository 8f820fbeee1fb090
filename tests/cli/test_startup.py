"""The command as a process: what it loads, and how it ends when it cannot write."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import FIXTURES

from policyfuzz.cli import commands

pytestmark = pytest.mark.slow

HEAVY = ("numpy", "pydantic", "pandas", "z3", "oxidd", "yaml", "jinja2", "policyfuzz.system", "policyfuzz.language")
LIST_MODULES = """
import sys
from policyfuzz import cli
codes = {cli.run(line.split()) for line in sys.argv[1:]}
print(*sys.modules, file=sys.stderr)
sys.exit(max(codes))
"""


def start(arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([sys.executable, "-m", "policyfuzz", *arguments.split()], text=True, timeout=120, **streams)


@pytest.fixture
def shop(run):
    assert run("init", "shop").code == 0


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


def test_version_and_help_load_nothing_heavy():
    lines = ["version", "--version", "--help", *(f"{name} --help" for name in commands.commands)]
    done = subprocess.run([sys.executable, "-c", LIST_MODULES, *lines], capture_output=True, text=True, check=True)
    loaded = set(done.stderr.split())
    assert "policyfuzz.cli" in loaded
    assert loaded.isdisjoint(HEAVY)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("version", 0),
        ("--version", 0),
        ("--help", 0),
        ("test --help", 0),
        ("validate shop", 0),
        ("test shop --format json", 1),
        ("test shop --max-depth 1", 3),
    ],
)
def test_a_closed_pipe_keeps_the_exit_code(shop, closed_pipe, arguments, code):
    done = start(arguments, stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (code, "")


def test_files_are_written_after_the_pipe_closes(shop, closed_pipe):
    assert start("test shop --output report.txt", stdout=closed_pipe).returncode == 1
    assert "Result: FAIL" in Path("report.txt").read_text()
    assert Path("findings/PF-000001.json").exists()


@pytest.mark.parametrize("arguments", ["no-such-command", "test missing", "init shop"])
def test_an_error_that_nobody_reads_is_still_an_error(shop, closed_pipe, arguments):
    assert start(arguments, stdout=closed_pipe, stderr=closed_pipe).returncode == 2


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_a_process_started_without_output_keeps_its_verdict(shop):
    command = ["sh", "-c", '"$0" -m policyfuzz test shop >&- 2>&-', sys.executable]
    assert subprocess.run(command, timeout=120).returncode == 1
    assert Path("findings/PF-000001.json").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", ["version", "--help", "test shop --format json"])
def test_output_lost_to_a_full_disk_is_an_error(shop, arguments):
    with open("/dev/full", "w") as full:
        done = start(arguments, stdout=full)
    assert done.returncode == 2
    assert done.stderr.startswith("error: output: ")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["init"],
        ["test", "shop", "--findings"],
        ["test", "shop", "--output"],
        ["check", "shop", "--output"],
        ["repair", "shop", "--output"],
        ["replay", FIXTURES / "released" / "0.1.0" / "bundle.json", "--output"],
        ["import", FIXTURES / "tools" / "desk.json", "--output"],
    ],
    ids=["init", "findings", "report", "check", "repair", "replay", "import"],
)
def test_a_folder_that_cannot_be_written_is_named(shop, run, arguments):
    Path("blocker").write_text("a regular file stops root too")
    done = run(*arguments, "blocker/inside/out")
    assert done.code == 2
    assert done.err.startswith("error: blocker")
    assert done.err.count("\n") == 1


@pytest.mark.parametrize(
    ("name", "unneeded"),
    [
        ("UsageError", ["language", "formats", "simulator"]),
        ("load", ["engines", "checking", "reports", "drafting"]),
        ("judge_transcript", ["engines", "system", "project", "reports"]),
        ("Result", ["reports", "evidence", "repair", "drafting"]),
    ],
)
def test_a_public_name_loads_only_its_own_modules(name, unneeded):
    script = f"import sys, policyfuzz; policyfuzz.{name}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert {"pandas", "numpy", *(f"policyfuzz.{package}" for package in unneeded)}.isdisjoint(loaded)
