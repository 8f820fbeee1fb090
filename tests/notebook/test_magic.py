"""The %%policyfuzz cell magic, in a real IPython shell."""

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import policyfuzz as pf

BODY = """\
version: 1
actions:
  refund: {args: {amount: [60]}}
permissions:
  - {role: agent, tool: refund}
rules:
  - {id: cap, kind: cumulative_limit, action: refund, field: amount, limit: 100}
"""
MISSPELT = BODY.replace("tool: refund", "tool: refnud")


@pytest.fixture
def shell(tmp_path):
    made = InteractiveShell.instance(ipython_dir=str(tmp_path), config=Config(HistoryManager={"enabled": False}))
    made.run_line_magic("load_ext", "policyfuzz")
    yield made
    made.restore_sys_module_state()
    InteractiveShell.clear_instance()


def test_the_cell_becomes_a_project_and_shows_its_check(shell):
    shown = shell.run_cell("%%policyfuzz\n" + BODY).result

    assert shown.verdict == "COUNTEREXAMPLE"
    assert shell.user_ns["project"] == pf.loads(BODY)


def test_the_project_can_be_named_and_left_unchecked(shell):
    shown = shell.run_cell("%%policyfuzz shop --no-check\n" + BODY).result

    assert shown is shell.user_ns["shop"]
    assert "project" not in shell.user_ns


@pytest.mark.parametrize(
    ("body", "line"),
    [(MISSPELT, 6), ("\n\n" + MISSPELT, 8), ("version: 1\nactions: a: b\n", 3)],
    ids=["unknown tool", "after blank lines", "not YAML"],
)
def test_an_error_gives_the_line_of_the_cell(shell, body, line):
    error = shell.run_cell("%%policyfuzz\n" + body).error_in_exec

    assert isinstance(error, pf.ProjectError)
    assert f"<cell>:{line}:" in str(error)
    assert f"{line} | {body.splitlines()[line - 2]}" in str(error)


def test_an_error_shows_its_hint_and_no_traceback(shell, capsys):
    shell.run_cell("%%policyfuzz\n" + MISSPELT)

    printed = capsys.readouterr().out
    assert "did you mean 'refund'?" in printed
    assert "Traceback" not in printed


def test_after_an_error_later_cells_cannot_use_the_old_project(shell):
    assert shell.run_cell("%%policyfuzz\n" + BODY).success
    shell.run_cell("%%policyfuzz\n" + MISSPELT)

    assert "project" not in shell.user_ns


def test_dollars_and_braces_in_the_cell_are_not_expanded(shell):
    shell.user_ns["x"] = 1
    shell.run_cell("%%policyfuzz --no-check\ndescription: $x and {x}\n" + BODY)

    assert shell.user_ns["project"].to_dict()["description"] == "$x and {x}"


def test_blank_lines_above_the_magic_count_in_that_cell_only(shell):
    below_two = shell.run_cell("\n  \n%%policyfuzz\n" + MISSPELT).error_in_exec
    at_the_top = shell.run_cell("%%policyfuzz\n" + MISSPELT).error_in_exec

    assert [error.diagnostics[0].where.line for error in (below_two, at_the_top)] == [8, 6]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("two names", "one name"), ("--fast", "no option '--fast'"), ("1st", "'1st' cannot be"), ("class", "'class'")],
)
def test_a_wrong_first_line_says_what_to_write(shell, capsys, line, cause):
    error = shell.run_cell(f"%%policyfuzz {line}\n" + BODY).error_in_exec

    problem, hint = capsys.readouterr().out.splitlines()
    assert isinstance(error, pf.UsageError)
    assert cause in problem
    assert "%%policyfuzz [NAME] [--no-check]" in hint
