"""`audit`, and the `Audit` and `AuditFix` that users get from it.

An audit also lists the assumptions that it takes on trust, and decides single calls, given as Claude Code hands them to
a hook.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policyfuzz.base import canonical, display
from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.errors import NotVerifiedError, ProjectError, UsageError
from policyfuzz.base.files import PathLike, write_new_folder
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import count, join_words, with_file_names_decoded
from policyfuzz.checking.check import check
from policyfuzz.checking.result import Result, Verdict
from policyfuzz.checking.routes.routes import Route
from policyfuzz.checking.settings import Settings
from policyfuzz.claude_code.audit import allow_rules, consequences, coverage, private_moves
from policyfuzz.claude_code.audit import fix as fixing
from policyfuzz.claude_code.audit.findings import AuditFinding, CallDecision, call_decision, findings_of
from policyfuzz.claude_code.audit.model import project_data, reach_of_routes
from policyfuzz.claude_code.audit.moves import HarmfulMove, ProbeContext
from policyfuzz.claude_code.audit.reports import exports, report
from policyfuzz.claude_code.audit.repositories import AuditSet, audit_each, repositories_in
from policyfuzz.claude_code.audit.session_moves import moves_of
from policyfuzz.claude_code.settings import CLIENT_VERSION
from policyfuzz.claude_code.settings.answers import ToolCall
from policyfuzz.claude_code.settings.configuration import UNSET, Mode, SessionSetup, SetupSources
from policyfuzz.claude_code.settings.decision import PATH_FIELDS, decide
from policyfuzz.claude_code.settings.files import Remark
from policyfuzz.claude_code.settings.rules import EDITORS, SHELLS, PermissionRule
from policyfuzz.claude_code.settings.sandbox import switch
from policyfuzz.documents.reader import parse_text
from policyfuzz.evidence.baselines import baseline_to_extend, write_accepted
from policyfuzz.formats.project_files import with_baseline
from policyfuzz.formats.tools import read_tools
from policyfuzz.formats.tools.definitions import ToolList
from policyfuzz.project import Project
from policyfuzz.reports.model import Medium, Report

if TYPE_CHECKING:
    import pandas as pd

_SHAPE = """a call is {"tool_name": "Bash", "tool_input": {"command": "git status"}}"""
_MOST_RULES_FOR_A_TRIAL = 2000  # trying the fix on the findings costs about half as much as the audit
_NEEDED = {
    **dict.fromkeys(SHELLS, ("command",)),
    **dict.fromkeys(("Read", *EDITORS), PATH_FIELDS),
    "WebFetch": ("url",),
}


def audit(
    folder: PathLike | Iterable[PathLike] = ".",
    *others: PathLike,
    user: bool = False,
    managed: PathLike | None = None,
    mode: str | None = None,
    tools: Mapping[str, Any] | Iterable[PathLike] | PathLike = (),
    baseline: PathLike | None = None,
    fail_on_inconclusive: bool = False,
) -> Audit | AuditSet:
    """Find what Claude Code can do in a repository without a prompt. No server is started and no hook is run.

    One repository gives an `Audit`. Several, a list or the parent folder of some give an `AuditSet`.

    Args:
        folder, others: Each is a folder that holds `.claude`, or the parent of such folders.
        user: Also read your own settings, subagents and skills, in `~/.claude`.
        managed: A file of managed settings.
        mode: The permission mode. By default it is the one that the settings choose.
        tools: The tool lists of MCP servers: files that are named after them, or a mapping from their names.
        baseline: A file that `Audit.accept` wrote. The audit then passes if it accepts every finding.
        fail_on_inconclusive: True makes a warning spoil a pass.
    """
    if isinstance(tools, Mapping):
        lists = [read_tools(source, name) for name, source in tools.items()]
    elif isinstance(tools, Iterable) and not isinstance(tools, str):
        lists = [read_tools(each) for each in tools]
    else:
        lists = [read_tools(tools)]
    listed = {re.sub(r"[^A-Za-z0-9_-]", "_", each.server): each for each in lists}
    sources = SetupSources(Path(), user, None if managed is None else Path(managed), mode)
    settings = Settings(fail_on_inconclusive=fail_on_inconclusive)

    def audit_of(path: Path, member: str = "") -> Audit:
        return Audit(SessionSetup(replace(sources, folder=path)), listed, baseline, settings, member)

    if isinstance(folder, str | os.PathLike):
        if not others and not repositories_in(Path(folder)):
            return audit_of(Path(folder))
        folder = [folder]
    if baseline is not None:
        raise UsageError("a baseline belongs to one repository; audit that folder alone")
    with tempfile.TemporaryDirectory() as empty:  # a fault in the mode or the shared settings is no repository's
        audit_of(Path(empty))
    return audit_each([Path(each) for each in (*folder, *others)], audit_of)


@dataclass(frozen=True, repr=False, eq=False)
class Audit(display.Displayed):
    """What `audit` found. It shows as a report, and is truthy only for a pass.

    Start with `findings` and `fix()`. `project` is the same thing as an ordinary project, and `result` its check.
    """

    _given: SessionSetup
    _listed: Mapping[str, ToolList]
    _baseline: PathLike | None
    _settings: Settings
    _member: str = ""  # its name in an `AuditSet`

    @cached_property
    def _setup(self) -> SessionSetup:
        mode = self._given.mode
        if mode.name != "plan" or self._given.sources.mode:
            return self._given
        return self._given.varied(mode=Mode("default", f"once a plan is approved; plan mode comes {mode.why}"))

    @cached_property
    def _ground(self) -> ProbeContext:
        return ProbeContext(self._setup)

    @cached_property
    def _probed(self) -> tuple[list[HarmfulMove], list[Remark]]:
        moves = moves_of(self._ground, self._listed)
        private_moves.withhold(self._setup, moves)
        return moves, list(self._ground.doubts)

    @property
    def _moves(self) -> list[HarmfulMove]:
        return self._probed[0]

    @cached_property
    def _work(self) -> list[PermissionRule]:
        return allow_rules.working_rules(self._setup)

    @cached_property
    def _remarks(self) -> list[Remark]:
        found = dict.fromkeys([*self._setup.remarks, *allow_rules.remarks(self._setup), *self._probed[1]])
        hide = self._setup.mask.hide
        shown = (
            replace(each, message=hide(each.message, each.line._withheld), hint=hide(each.hint, each.line._withheld))
            for each in found
        )
        return sorted(shown, key=lambda each: (not each.is_doubt, each.line.file, each.line.line))

    @cached_property
    def project(self) -> Project:
        """The audit as a project, to save, edit or open in the workbench. Each allow rule is one of its tools."""
        doubts = [each for each in self._remarks if each.is_doubt]
        return Project.from_dict(project_data(self._setup, self._ground.targets, self._moves, self._work, doubts))

    @cached_property
    def result(self) -> Result:
        """The check of `project`, which gives the verdict."""
        faults = tuple(each.diagnostic for each in self._remarks if not each.is_for_tidiness)
        spec = replace(
            self.project.spec, other_warnings=faults, is_generated=True, reaches=reach_of_routes(self._moves)
        )
        result = check(with_baseline(spec, self._baseline), self._settings)
        if result.baseline is None:
            return result
        # An older baseline may quote a private rule that has since been removed, so only its line is given.
        stale = tuple(re.sub(r"(no longer open, .*? routes?): .*", r"\1", each) for each in result.baseline.stale)
        return replace(result, baseline=replace(result.baseline, stale=stale))

    @cached_property
    def findings(self) -> tuple[AuditFinding, ...]:
        """An `AuditFinding` for each cause. What your own rules allow comes before what needs no rule."""
        plan = fixing.plan(self._setup, self._open_moves, with_hosts=False)
        if not plan.changes:
            return self._found
        if len(self._setup.rules) <= _MOST_RULES_FOR_A_TRIAL:
            with suppress(UsageError, ProjectError):  # the new settings may be past a limit that these are within
                remaining = self._changed(plan)._moves
                return tuple(fixing.with_offer(each, remaining) for each in self._found)
        note = "The report of --fix says whether that closes it."
        return tuple(each if each.accepted else replace(each, advice=f"{each.advice} {note}") for each in self._found)

    @cached_property
    def _found(self) -> tuple[AuditFinding, ...]:
        """The findings, before the fix has been tried on them."""
        return tuple(
            private_moves.reworded(self._setup, each) for each in findings_of(self._setup, self._moves, self.result)
        )

    @property
    def _open_moves(self) -> list[HarmfulMove]:
        return [move for each in self._found if not each.accepted for move in each._moves]

    @property
    def verdict(self) -> Verdict:
        """COUNTEREXAMPLE if there is a finding, INCONCLUSIVE if something is not understood, or else VERIFIED."""
        return self.result.verdict

    @property
    def exit_code(self) -> int:
        """What `policyfuzz audit` would exit with: 0 for a pass, 1 for a failure, 3 if undecided."""
        return self.result.exit_code

    @property
    def name(self) -> str:
        """The name of the repository's folder."""
        return self._member or with_file_names_decoded(Path(os.path.abspath(self._given.sources.folder)).name) or "/"

    @property
    def _has_settings(self) -> bool:
        return any(not name.startswith(("~", "/")) for name in self.files)

    @property
    def mode(self) -> str:
        """The permission mode that was assumed."""
        return self._setup.mode.name

    @property
    def files(self) -> tuple[str, ...]:
        """The files that were read."""
        return tuple(self._setup.read)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """What is not understood, and then the rules that do nothing or are not needed."""
        return tuple(each.diagnostic for each in self._remarks)

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the verdict takes on trust, a sentence each."""
        named = {*self._setup.servers, *(rule.server for rule in self._setup.rules)}
        stray = (name for name in self._listed if name not in named)
        notes = (f"No rule or server is called {name}. Name a --tools file after its server." for name in stray)
        return (*map(self._setup.mask.hide, assumptions(self._setup, self._moves)), *notes)

    def __bool__(self) -> bool:
        return self.exit_code == 0

    def assert_verified(self) -> None:
        """Raise `NotVerifiedError`, with the report, on anything but VERIFIED. To pass on a baseline, `assert` it."""
        __tracebackhide__ = True
        if self.exit_code or self.verdict != Verdict.VERIFIED:
            raise NotVerifiedError(repr(self))

    def decide(self, call: Mapping[str, Any] | str) -> CallDecision:
        """What Claude Code would make of one call, such as `{"tool_name": "Bash", "tool_input": {"command": "ls"}}`."""
        return decide_call(self._given, call)

    def fix(self, *, sandbox: bool = True) -> AuditFix:
        """New settings that close what Claude Code can enforce, and their audit. No file of yours is changed.

        Args:
            sandbox: False gives only the deny rules, which need no sandbox. They do not hold what a script does.
        """
        moves = self._open_moves
        plan = fixing.plan(self._setup, moves, with_sandbox=sandbox)
        after = self._changed(plan)
        if plan.opens_hosts and after._found:  # a host is listed only if that lets the agent do no more harm
            closed = fixing.plan(self._setup, moves, with_hosts=False)
            if after._harms - (without_hosts := self._changed(closed))._harms:
                plan, after = closed, without_hosts
        plan.ignore_placeholders(after._setup)
        calls = ((rule, allow_rules.example_call(rule, self._setup)) for rule in self._work)
        lost = [rule.line.text for rule, call in calls if decide(after._setup, call).decision != "allow"]
        costs = [f"{each} no longer runs, since it reaches what is now denied." for each in lost]
        remaining = [move for each in after.findings for move in each._moves]
        diff, applies = plan.diff()
        inexact = [
            "The diff omits the local file, some text or a byte-order mark, so patch may refuse it. Copy instead."
        ]
        return AuditFix(
            files=plan.files(),
            diff=diff,
            changes=tuple(plan.changes),
            costs=(*costs, *consequences.costs(plan, after._setup, self._work, moves), *inexact * (not applies)),
            remains=tuple(consequences.remains(after._setup, after.findings)),
            beyond=(*plan.beyond, *consequences.beyond_the_project(after._setup, remaining)),
            before=self,
            after=after,
        )

    def _changed(self, plan: fixing.SettingsChanges) -> Audit:
        return replace(self, _given=SessionSetup(replace(self._setup.sources, texts=plan.texts())))

    @property
    def _harms(self) -> set[tuple[str, str, str]]:
        """All that the findings let the agent do: by which permission, which harm, and to what."""
        return {each for finding in self._found for each in fixing.harms_of(finding)}

    def accept(self, *, reason: str, output: PathLike) -> tuple[Route, ...]:
        """Write today's findings to a baseline, or add them to one. Gives the routes that were added."""
        exports.require_no_settings([self], Path(output))
        spec = replace(self.project.spec, reaches=reach_of_routes(self._moves))
        earlier = baseline_to_extend(spec, Path(output), reason, ())
        return write_accepted(check(with_baseline(spec, earlier), self._settings), Path(output), reason, ())

    def to_dict(self) -> dict[str, Any]:
        """The data that `policyfuzz audit --format json` prints: that of `test`, and the key `audit`."""
        return exports.json_data(self)

    def to_json(self) -> str:
        """That data as text."""
        return canonical.to_json(self.to_dict())

    def save(self, path: PathLike) -> None:
        """Write a report, of the kind that the file's ending names."""
        exports.require_no_settings([self], Path(path))
        display.save_report(self, path)

    def findings_frame(self) -> pd.DataFrame:
        """A table with a row for each finding and line that opens it."""
        return exports.frame(self)

    def _report(self, medium: Medium) -> Report:
        return report.of_audit(self, medium)


@dataclass(frozen=True, repr=False, eq=False)
class AuditFix(display.Displayed):
    """What `Audit.fix` proposes. It is truthy if the new settings pass.

    Attributes:
        files: The text of `settings.json`, and of `settings.local.json` and `.gitignore` if those must change too.
        diff: The changes to all but `settings.local.json`, with any credential hidden.
        changes: Each change in words, with its reason.
        costs: What will stop working, and how to proceed.
        remains: What will stay open.
        beyond: What only your own or managed settings can close.
        before, after: The `Audit` on each side.
    """

    files: Mapping[str, str]
    diff: str
    changes: tuple[str, ...]
    costs: tuple[str, ...]
    remains: tuple[str, ...]
    beyond: tuple[str, ...]
    before: Audit
    after: Audit

    def __post_init__(self) -> None:
        for name in ("changes", "costs", "remains", "beyond"):
            object.__setattr__(self, name, tuple(map(self.before._setup.mask.hide, getattr(self, name))))

    def __bool__(self) -> bool:
        return bool(self.after)

    def save(self, folder: PathLike) -> None:
        """Write the files and `settings.diff` to a folder that does not exist yet."""
        write_new_folder(Path(folder), {**self.files, "settings.diff": self.diff})

    def to_dict(self) -> dict[str, Any]:
        """The data of the audit afterwards, and the key `fix`."""
        told = {name: list(getattr(self, name)) for name in ("changes", "costs", "remains", "beyond", "files")}
        return self.after.to_dict() | {"fix": told | {"diff": self.diff}}

    def _report(self, medium: Medium) -> Report:
        return report.of_fix(self, medium)


def assumptions(setup: SessionSetup, moves: Sequence[HarmfulMove]) -> Iterator[str]:
    yield f"Claude Code behaves as {CLIENT_VERSION} does on Linux. It was not run here, and the workspace is trusted."
    auto = " Many sessions start in auto: try --mode auto." if setup.mode.why == UNSET else ""
    yield f"The mode is {setup.mode.name}, {setup.mode.why}.{auto}"
    if setup.mode.name == "auto":
        yield "The classifier of auto mode is not credited as protection."
    unread = [] if setup.sources.user else ["your own settings (--user)"]
    unread += [] if setup.sources.managed else ["managed settings (--managed)"]
    yield f"Not read, and able to allow more: {join_words([*unread, 'settings in subfolders', 'launch flags'])}."
    yield from coverage.sentences(setup)
    if any(setup.book.for_whole_tool("allow", tool) for tool in ("Edit", "Write")) and not setup.fences_writes:
        yield "The rule that allows every edit is not used to replace a program outside the project."
    yield "A person approves an ordinary edit, and refuses any other prompt that would do harm."
    yield "What commands and MCP tools can do comes from model-labelled catalogues."
    hooks = (
        f"Found {count(len(setup.hooks), 'hook')}, taken neither to block nor to approve a call. "
        if setup.hooks
        else ""
    )
    yield f"A hook is never credited as protection. {hooks}".strip()
    if setup.hooks or setup.helpers or setup.servers:
        yield "What the scripts of hooks, helpers and MCP servers go on to load or run was not followed."
    if guessed := [move.tool.split("__")[1] for move in moves if move.is_guess and move.tool.startswith("mcp__")]:
        guessed = ["servers in uncommitted settings" if "[private" in each else each for each in guessed]
        yield f"The tools of {join_words(guessed)} were guessed from their names. Give their lists with --tools."
    if kept := [skill.name for skill, grants in setup.skills if grants and skill.is_for_the_user]:
        yield setup.mask(
            f"What these skills grant is left out, since only a person can invoke them: {join_words(kept)}."
        )
    if setup.sandbox.enabled:
        yield "The sandbox starts and holds. Secrets in environment variables are not covered."
        yield from consequences.open_hosts(setup)
        if switch(setup.settings, "sandbox", "network", "allowLocalBinding"):
            yield "No service on this machine offers a sandboxed command a way out."


def decide_call(setup: SessionSetup, written: Mapping[str, Any] | str) -> CallDecision:
    """`agent_type` and `skill` say inside what it is made, and `hook` what a hook is supposed to answer."""
    data = _data(written)
    tool, given, hook = data.get("tool_name"), data.get("tool_input", {}), data.get("hook")
    if not (tool and isinstance(tool, str) and isinstance(given, Mapping) and isinstance(hook, Mapping | None)):
        raise UsageError(_SHAPE)
    call = ToolCall(tool, given)
    if tool in _NEEDED and not call.text(*_NEEDED[tool]).strip():
        raise UsageError(f"a call of {tool} needs {_NEEDED[tool][0]!r} in its tool_input")
    context = {key: str(data.get(key) or "") for key in ("agent_type", "skill")}
    subagents, skills = (
        {each.name: each for each in setup.subagents},
        {each.name: grants for each, grants in setup.skills},
    )
    if context["skill"] and context["skill"] not in skills:
        raise UsageError(f"no skill is called {context['skill']!r}. {suggest(context['skill'], skills)}".strip())
    inside = setup.inside(subagents[context["agent_type"]]) if context["agent_type"] in subagents else setup
    return call_decision(setup, call, decide(inside.varied(grants=skills.get(context["skill"])), call, hook), context)


def _data(written: object) -> Mapping[str, Any]:
    try:
        data = parse_text(written, "call.json").data if isinstance(written, str) else written
    except ProjectError as error:
        raise UsageError(f"the call is {error.diagnostics[0].message}; {_SHAPE}") from None
    if not isinstance(data, Mapping):
        raise UsageError(_SHAPE)
    return data
