"""Where each name in `policyfuzz.__all__` comes from."""

from policyfuzz.adapters.drafting.draft import Draft, open_draft
from policyfuzz.adapters.formats import check_tool_arguments, read_tool_result, read_tools, translate_tools
from policyfuzz.checking.findings import Reproduction
from policyfuzz.checking.result import Finding, GoalStatus, Result, RuleStatus, Verdict
from policyfuzz.checking.witness import Witness
from policyfuzz.conformance.conforming import conform
from policyfuzz.conformance.executing import execute_witness, execute_witness_async
from policyfuzz.conformance.harness import CallContext
from policyfuzz.conformance.outcome import Conformance, Execution, ExecutionStatus
from policyfuzz.errors import (
    Diagnostic,
    EvidenceError,
    InternalError,
    LimitError,
    NotVerifiedError,
    PolicyFuzzError,
    ProjectError,
    UsageError,
)
from policyfuzz.evidence.bundle import Bundle
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.fleet import check_many
from policyfuzz.importing import import_tools
from policyfuzz.mcp_client import list_mcp_tools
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
from policyfuzz.simulator.judging import Decision
from policyfuzz.simulator.session import Judgement, Simulator, Trace
from policyfuzz.simulator.steps import Call, Refusal, Step
from policyfuzz.transcripts import export_calls, judge_transcript
