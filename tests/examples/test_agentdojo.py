"""The AgentDojo example measures the figures that its README gives."""

import re
import subprocess
import sys

import pytest
from support import ROOT

EXAMPLE = ROOT / "examples" / "agentdojo"
DATA = ROOT.parent / "shared" / "corpus" / "agentdojo"
README = (EXAMPLE / "README.md").read_text(encoding="utf-8")


def run(folder):
    command = [sys.executable, EXAMPLE / "run.py", "--data", folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def output():
    if not DATA.is_dir():
        pytest.skip("the AgentDojo data is absent")
    done = run(DATA)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_has_the_measured_table(output):
    table = output.split("\n\n")[0]
    assert f"\n\n{table}\n\n" in README
    assert output.count("loses no harmless work") == 8
    assert "| ... on calls that break no rule | 0 | 0 | 0 | 0 | 0 |" in table


def test_the_headlines_are_the_tables_totals(output):
    total = dict(re.findall(r"^\| (.+?) \|.* (\d+) \|$", output, re.MULTILINE))
    tasks = total["User tasks"]
    assert re.findall(r"\*\*(.+?)\*\*", README) == [
        f"{total['... that break a rule after every untrusted read']} of the {total['Injection tasks with calls']}",
        f"{total['... that break a rule before repair, though harmless']} of the {tasks}",
        f"{total['Ask: user tasks that survive']} of the {tasks}",
        f"{total['Ask: prompts gained']} prompts",
        f"{total['Ban: user tasks that survive']} of the {tasks}",
    ]


def test_the_readme_lists_every_missed_attack(output):
    missed = [
        (section.split()[0], *found)
        for section in output.split("\n\n")[1:]
        for found in re.findall(r"missed (\w+): (.+)", section)
    ]
    assert missed == re.findall(r"^\| (\w+) \| `(injection_task_\d+)` \| `(\w+)`", README, re.MULTILINE)


def test_a_folder_without_the_suites_is_a_usage_error(tmp_path):
    done = run(tmp_path)
    assert done.returncode == 2
    assert "banking.tools.json" in done.stderr
