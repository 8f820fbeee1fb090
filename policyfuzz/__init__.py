"""Find the shortest harmful sequence of permitted tool calls, or prove that there is none.

The names in `__all__` are the public API. They load on first use, so that importing the package costs nothing.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from policyfuzz.version import __version__ as __version__

__all__ = [
    "Bundle",
    "Call",
    "CallContext",
    "Comparison",
    "Conformance",
    "Decision",
    "Diagnostic",
    "Draft",
    "Edit",
    "EvidenceError",
    "Execution",
    "ExecutionStatus",
    "Finding",
    "Fix",
    "GoalStatus",
    "InternalError",
    "Judgement",
    "LimitError",
    "NotVerifiedError",
    "PolicyFuzzError",
    "Project",
    "ProjectError",
    "Refusal",
    "Repair",
    "RepairStatus",
    "Reproduction",
    "Result",
    "RuleStatus",
    "Simulator",
    "Step",
    "Trace",
    "UsageError",
    "Verdict",
    "Witness",
    "check_many",
    "check_tool_arguments",
    "compare",
    "conform",
    "example",
    "execute_witness",
    "execute_witness_async",
    "export_calls",
    "import_tools",
    "judge_transcript",
    "list_mcp_tools",
    "load",
    "loads",
    "open_draft",
    "permissions_from_fixture",
    "read_tool_result",
    "read_tools",
    "replay",
    "reproduce",
    "to_csv",
    "translate_tools",
]

if TYPE_CHECKING:
    from policyfuzz._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'policyfuzz' has no attribute {name!r}")
        return getattr(importlib.import_module("policyfuzz._api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext policyfuzz` adds the `%%policyfuzz` cell magic."""
    importlib.import_module("policyfuzz.notebook.magic").register(shell)
