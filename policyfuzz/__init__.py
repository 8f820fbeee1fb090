"""Find the shortest harmful sequence of permitted tool calls, or prove that there is none.

    import policyfuzz as pf

    project = pf.example()
    project.check()
    project.repair()

Most work starts from one of these, and goes on through the methods of what it returns:

    load, loads, example, Project    a project, to check, repair, simulate, backtest or guard
    import_tools, import_agent       a draft of a project, from tool definitions or from an agent
    audit                            what Claude Code can do in a repository without a prompt
    compare, accept                  what changed between two checks; a baseline of accepted risks
    judge_transcript, Call           recorded calls, held against a project
    replay                           a stored bundle of evidence, checked again
    conform                          real code, tested against the model
    Guards                           a project's permissions, applied to each conversation of a live agent

`dir` and `help` list only those. The rest are just as public, are all in `__all__`, and work as `pf.NAME`:

    Projects and results    check_many, reproduce, to_csv, permissions_from_fixture, open_draft, assert_no_drift
    Tool formats            read_tools, list_mcp_tools, translate_tools, check_tool_arguments, read_tool_result,
                            export_calls
    Real code               execute_witness, execute_witness_async, conform_async
    Errors                  PolicyFuzzError, and its subclasses such as ProjectError
    What calls return       Result, Finding, Witness, Repair, Fix, Audit and others, for annotations and isinstance

Each name loads its own modules on first use, so importing the package costs nothing.
"""

from typing import Any

import lazy_loader

from policyfuzz.version import __version__ as __version__

__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Python sorts what `dir`, `help` and tab completion show, so the only way to put these first is to list them alone.
_STARTING_POINTS = (
    "load",
    "loads",
    "example",
    "Project",
    "import_tools",
    "import_agent",
    "audit",
    "compare",
    "accept",
    "judge_transcript",
    "Call",
    "replay",
    "conform",
    "Guards",
)


def __dir__() -> list[str]:
    return [*_STARTING_POINTS, "__all__", "__version__"]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext policyfuzz` adds the `%%policyfuzz` cell magic."""
    from policyfuzz.integrations.ipython import register

    register(shell)
