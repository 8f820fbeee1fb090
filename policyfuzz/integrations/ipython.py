"""The %%policyfuzz cell magic."""

from __future__ import annotations

import keyword
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.formats.loading import spec_from_texts
from policyfuzz.project import Project


def register(shell: Any) -> None:
    def policyfuzz(line: str, cell: str) -> object:
        """%%policyfuzz [NAME] [--no-check]

        Read the cell as a project, keep it in the variable NAME (default `project`), and show its check.
        """
        words = line.split()
        names = [word for word in words if word != "--no-check"] or ["project"]
        if len(names) > 1 or not names[0].isidentifier() or keyword.iskeyword(names[0]):
            raise UsageError("write: %%policyfuzz [NAME] [--no-check]")
        if isinstance(shell.user_ns.get(names[0]), Project):
            del shell.user_ns[names[0]]  # after an error, later cells must not check the old project
        # The blank line stands for the magic's own, so that errors give the cell's line numbers.
        shell.user_ns[names[0]] = project = Project(spec_from_texts({"<cell>": "\n" + cell}))
        return project if "--no-check" in words else project.check()

    shell.register_magic_function(policyfuzz, "cell")
