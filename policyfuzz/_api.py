"""Where each name in `policyfuzz.__all__` comes from."""

from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.errors import (
    EvidenceError,
    InternalError,
    LimitError,
    NotVerifiedError,
    PolicyFuzzError,
    ProjectError,
    UsageError,
)
from policyfuzz.batch import check_many
from policyfuzz.checking.result import Finding, GoalStatus, Result, RuleStatus, Verdict
from policyfuzz.checking.witness import Witness
from policyfuzz.conformance.conforming import conform
from policyfuzz.conformance.executing import execute_witness, execute_witness_async
from policyfuzz.conformance.harness import CallContext
from policyfuzz.conformance.outcome import Conformance, Execution, ExecutionStatus
from policyfuzz.drafting.draft import Draft, open_draft
from policyfuzz.drafting.importing import import_tools
from policyfuzz.evidence.bundle import Bundle
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.evidence.reproducing import Reproduction
from policyfuzz.formats.tools import check_tool_arguments, read_tool_result, read_tools, translate_tools
from policyfuzz.integrations.mcp import list_mcp_tools
from policyfuzz.project import (
    Project,
    compare,
    example,
    load,
    loads,
    permissions_from_fixture,
    replay,
    reproduce,
    to_csv,
)
from policyfuzz.repair.edits import Edit
from policyfuzz.repair.outcome import Fix, Repair, RepairStatus
from policyfuzz.runtime.exporting import export_calls
from policyfuzz.runtime.judging import judge_transcript
from policyfuzz.simulator.judging import Decision
from policyfuzz.simulator.session import Judgement, Simulator, Trace
from policyfuzz.simulator.steps import Call, Refusal, Step
