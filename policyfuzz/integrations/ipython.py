"""The %%policyfuzz cell magic."""

from __future__ import annotations

import keyword
import re
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.formats.project_files import spec_from_texts
from policyfuzz.project import Project

_ABOVE_THE_MAGIC = re.compile(r"\s*(?=%%policyfuzz\b)")


class MagicLineError(UsageError):
    """The first line of the cell is wrong."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}\n  hint: write %%policyfuzz [NAME] [--no-check], and the project below it")

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback."""
        return str(self).splitlines()


def _variable(words: list[str]) -> str:
    names = [word for word in words if word != "--no-check"] or ["project"]
    for name in names:
        if name.startswith("-"):
            raise MagicLineError(f"%%policyfuzz has no option {name!r}")
        if not name.isidentifier() or keyword.iskeyword(name):
            raise MagicLineError(f"{name!r} cannot be the name of a variable")
    if len(names) > 1:
        raise MagicLineError(f"%%policyfuzz takes one name, not {len(names)}")
    return names[0]


def register(shell: Any) -> None:
    blank_lines = 0

    def count_blank_lines(cell: Any) -> None:
        """IPython drops those above the magic before it calls us, but the editor numbers them."""
        nonlocal blank_lines
        above = _ABOVE_THE_MAGIC.match(cell.raw_cell or "")
        blank_lines = above[0].count("\n") if above else 0

    def policyfuzz(line: str, cell: str) -> object:
        """%%policyfuzz [NAME] [--no-check]

        Read the cell as a project, keep it in the variable NAME (default `project`), and show its check.
        """
        words = line.split()
        name = _variable(words)
        if isinstance(shell.user_ns.get(name), Project):
            del shell.user_ns[name]  # after an error, later cells must not check the old project
        # One more blank line stands for the magic's own, so that errors give the cell's line numbers.
        shell.user_ns[name] = project = Project(spec_from_texts({"<cell>": "\n" * (blank_lines + 1) + cell}))
        return project if "--no-check" in words else project.check()

    shell.events.register("pre_run_cell", count_blank_lines)
    shell.register_magic_function(policyfuzz, "cell")
