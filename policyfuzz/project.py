"""A project, its verbs, and the functions that load one.

Each verb imports its layer when it is called, so that loading a project does not load the engines or pandas.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from policyfuzz.base import display
from policyfuzz.base.canonical import to_json
from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import UsageError
from policyfuzz.base.examples import example_files
from policyfuzz.base.files import PathLike, require_new, write_atomically
from policyfuzz.documents import writer
from policyfuzz.formats.project_files import (
    load_spec,
    spec_from_data,
    spec_from_texts,
    with_baseline,
    with_named_permissions,
    with_permissions_file,
)
from policyfuzz.language import permission_edits
from policyfuzz.language.enforcement import enforcement_data
from policyfuzz.language.periods import Period
from policyfuzz.language.spec import Ranking, Sharing, Spec
from policyfuzz.simulator.session import Simulator, SimulatorKeywords

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.checking.loopholes.outcome import Loophole, Loopholes
    from policyfuzz.checking.result import Result
    from policyfuzz.checking.settings import CheckKeywords
    from policyfuzz.notebook.workbench import Workbench
    from policyfuzz.repair.outcome import Repair
    from policyfuzz.reports.graphs.canvas import Graph
    from policyfuzz.runtime.attempts import Now
    from policyfuzz.runtime.backtests import Backtest, BacktestProgress
    from policyfuzz.runtime.guard.guard import Guard
    from policyfuzz.runtime.guard.host import GuardKeywords
    from policyfuzz.runtime.translation import Tools
    from policyfuzz.simulator.starts import Start

OneOrMany = str | Sequence[str]


class BudgetKeywords(TypedDict, total=False):
    """The keys of a budget in a project file, for editors and type checkers. None leaves a key as it is."""

    limit: int | str | None
    tool: OneOrMany | None
    server: OneOrMany | None
    actor: OneOrMany | None
    per: OneOrMany | None
    charge: str | int | None
    reset_by: OneOrMany | Mapping[str, Any] | None
    period: Period | None
    message: str | None
    scope: Sharing | None
    unlocked_by: OneOrMany | None
    description: str | None


@dataclass(frozen=True, repr=False, eq=False)
class Project(Displayed):
    """A validated model with its permissions, rules and goals.

    Get one from `load`, `loads`, `example` or `Project.from_dict`, and call `check()`. It never changes: an edit such
    as `deny` or `with_budget` returns a new project.
    """

    spec: Spec

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Project:
        """Build a project from the data that a project file would hold."""
        return cls(spec_from_data(data))

    def to_dict(self) -> dict[str, Any]:
        """A copy of the project's data, to change and pass to `Project.from_dict`."""
        return self.spec.to_dict()

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """What is valid in the project but probably not meant, each with its place in the files."""
        return self.spec.warnings

    def check(self, *, baseline: PathLike | None = None, **settings: Unpack[CheckKeywords]) -> Result:
        """Find the shortest way to break each rule and reach each goal, or prove that there is none.

        The keywords mirror the flags of `policyfuzz test`. A limit that is left out comes from the project's `limits`.
        Reaching a limit, or an interrupt, leaves the open questions undecided and keeps what was found.

        Args:
            baseline: A file that `accept` wrote. The result is then truthy if it is proven to hold every route.
            engine: "auto" (the default), "explicit", "symbolic", "arithmetic" or "fuzz".
            reduce: False searches the whole project, with no slicing.
            max_depth: The longest sequence of calls to try.
            max_states: The most states in one search.
            max_transitions: The most calls examined in one search.
            timeout: Seconds after which to stop.
            effort: Multiplies the limit on work. At 1, the default, a hopeless run ends within about a minute.
            seed: Fixes the random walks, and chooses among equally short witnesses.
            minimize: False keeps a fuzzed witness as it was walked.
            priority: A function from a `Call` to a number. Calls that score higher are preferred.
            fail_on_inconclusive: True makes a warning, or a caveat about the approver, spoil a pass.
        """
        from policyfuzz.checking.check import check
        from policyfuzz.checking.settings import Settings

        return check(with_baseline(self.spec, baseline), Settings.from_keywords(settings))

    def loopholes(self, **settings: Unpack[CheckKeywords]) -> Loopholes:
        """Find the ways in which an actor can get round an entry or a budget, or prove that there is none.

        It needs no rules. The result is truthy only for such a proof. The keywords are those of `check`: engine,
        reduce, max_depth, max_states, max_transitions, timeout, effort, seed, minimize, priority and
        fail_on_inconclusive.
        """
        from policyfuzz.checking.loopholes.search import find_loopholes
        from policyfuzz.checking.settings import Settings

        return find_loopholes(self.spec, Settings.from_keywords(settings))

    def repair(
        self,
        *,
        loopholes: bool = False,
        keep: Ranking | None = None,
        jobs: object = None,
        baseline: PathLike | None = None,
        edits: str | Iterable[str] | None = None,
        max_edits: int | None = None,
        max_removals: int | None = None,
        max_candidates: int | None = None,
        transition_budget: int | None = None,
        alternatives: int = 3,
        **settings: Unpack[CheckKeywords],
    ) -> Repair:
        """Find permission edits that make the project VERIFIED and keep every goal reachable.

        `keep="work"`, the default, finds those that lose the least harmless work, and `keep="edits"` the fewest. A
        repair by removals alone makes the fewest. `jobs` is recorded work that must stay possible: a file, a folder,
        call lists, transcripts or a `backtest`. With a `baseline`, only the routes that it does not accept have to be
        closed.

        With `loopholes=True`, it adds the rule of each loophole and closes just those. The repaired project has them.

        `edits` chooses among remove, narrow, cap, gate, ask, deny and enforce. max_edits, max_removals, max_candidates
        and transition_budget limit the search, and `alternatives` is the most other fixes to list. The other keywords
        are those of `check`: engine, reduce, max_depth, max_states, max_transitions, timeout, effort, seed, minimize,
        priority and fail_on_inconclusive.
        """
        from policyfuzz.checking.run import Run
        from policyfuzz.checking.settings import Settings
        from policyfuzz.repair.loopholes import repair_loopholes
        from policyfuzz.repair.options import repair_options
        from policyfuzz.repair.search import repair
        from policyfuzz.runtime.jobs import read_jobs

        recorded = () if jobs is None else read_jobs(jobs, self.spec)
        options = repair_options(
            edits, max_edits, max_removals, max_candidates, transition_budget, alternatives, keep, recorded
        )
        spec = with_baseline(self.spec, baseline)
        search = repair_loopholes if loopholes else repair
        return search(spec, options, Run.start(spec, Settings.from_keywords(settings)))

    def backtest(
        self,
        traces: object,
        *,
        separate: bool = False,
        now: Now = None,
        start: Start | None = None,
        assume: Mapping[str, Any] | None = None,
        tools: Tools | None = None,
        actor: str | None = None,
        server: str | None = None,
        progress: BacktestProgress | None = None,
    ) -> Backtest:
        """What the project would have done to recorded conversations: which would run, prompt or be refused.

        A recorded call happened, whatever the decision, so the state follows the record.

        Args:
            traces: A file, a folder, a list of transcripts or a frame of spans.
            separate: True starts each conversation afresh. By default they share one world, in the order of time.
            now: The time of each call that has none recorded, as a datetime or a function that gives one.
            start: For each unknown variable, a value, a table, or a function from a cell's indexes to its value.
            assume: For each argument that only the model has, a value, or a function of the tool and its arguments.
            tools: The tools' definitions by name, to check each call against its schema.
            actor: Who made the calls, where several actors have a tool.
            server: The name by which the traces know the server of the project's tools.
            progress: A function that is told the stage, how much of it is done, and of what total. By default a
                long run shows its progress in a notebook or on a terminal.
        """
        from policyfuzz.base.progress import shown_progress
        from policyfuzz.runtime.recordings import Recording

        options = {"tools": tools, "actor": actor, "assume": assume, "server": server, "now": now}
        with shown_progress() as shown:
            recording = Recording(
                self.spec, traces, options, separate=separate, start=start, progress=progress or shown
            )
            return recording.play(self.spec, progress or shown)

    def simulator(self, **limits: Unpack[SimulatorKeywords]) -> Simulator:
        """A `Simulator`, to step, replay and judge calls. Going past one of its limits raises `LimitError`.

        Args:
            start: The values that unknown variables start at, such as a witness's `start`.
            max_steps: The most calls that happen; 100,000 by default.
            max_calls: The most calls tried; 1,000,000 by default.
            timeout: Seconds for each `replay` or `judge`; no limit by default.
            max_output_bytes: The largest `to_json()` of a trace or a judgement; 64 MiB by default.
        """
        return Simulator(self.spec, **limits)

    def guard(
        self,
        saved: str | bytes | None = None,
        *,
        now: Callable[[], datetime] | None = None,
        **options: Unpack[GuardKeywords],
    ) -> Guard:
        """A `Guard`, which applies the permissions and budgets to the real calls of one conversation.

        It keeps its state in memory. For many conversations or workers, use `pf.Guards`.

        Args:
            saved: What an earlier guard's `dumps()` gave. It is refused under a different project.
            now: Gives the time, with its zone, for periods and ages. By default it is the real clock.
            start: For each unknown variable, a value, a table, or a function from a cell's indexes to its value.
            assume: For each argument that only the model has, a value, or a function of the tool and its arguments.
            watch: A folder. The guard then refuses nothing, and logs the calls there as a job for `repair`.
        """
        from policyfuzz.runtime.guard.guard import lone_guard

        return lone_guard(self.spec, saved, now, **options)

    def workbench(
        self,
        *,
        traces: object = None,
        separate: bool = False,
        now: Now = None,
        start: Start | None = None,
        assume: Mapping[str, Any] | None = None,
        tools: Tools | None = None,
        actor: str | None = None,
        server: str | None = None,
        **settings: Unpack[CheckKeywords],
    ) -> Workbench:
        """Widgets to change the permissions, see the verdict follow, and repair.

        With `traces`, it also shows which recorded conversations each edit changes, and a repair takes them as jobs.
        They, and separate, now, start, assume, tools, actor and server, are as for `backtest`.

        The other keywords are those of `check`: engine, reduce, max_depth, max_states, max_transitions, timeout,
        effort, seed, minimize, priority and fail_on_inconclusive.
        """
        from policyfuzz.checking.settings import Settings

        playback: dict[str, object] = {"separate": separate or None, "now": now, "start": start, "assume": assume}
        playback |= {"tools": tools, "actor": actor, "server": server}
        given = {name: value for name, value in playback.items() if value is not None}
        return display.workbench(self, Settings.from_keywords(settings), traces, given)

    def without(self, *ids: str) -> Project:
        """Drop the permission entries and budgets with these ids."""
        return Project(permission_edits.without(self.spec, ids))

    def allow(
        self,
        tool: OneOrMany,
        *,
        role: OneOrMany = "*",
        server: OneOrMany | None = None,
        resource: str | None = None,
        when: str | None = None,
        id: str | None = None,
    ) -> Project:
        """Add an allow entry. With no `resource` or `when`, it also lifts entries that ask or deny for every call."""
        return self._with_entry("allow", id=id, role=role, tool=tool, server=server, resource=resource, when=when)

    def ask(
        self,
        tool: OneOrMany,
        *,
        role: OneOrMany = "*",
        server: OneOrMany | None = None,
        resource: str | None = None,
        when: str | None = None,
        id: str | None = None,
    ) -> Project:
        """Add an ask entry, which grants what it matches once a person approves."""
        return self._with_entry("ask", id=id, role=role, tool=tool, server=server, resource=resource, when=when)

    def deny(
        self,
        tool: OneOrMany,
        *,
        role: OneOrMany = "*",
        server: OneOrMany | None = None,
        resource: str | None = None,
        when: str | None = None,
        id: str | None = None,
    ) -> Project:
        """Add a deny entry, which beats every other."""
        return self._with_entry("deny", id=id, role=role, tool=tool, server=server, resource=resource, when=when)

    def _with_entry(self, effect: str, **keys: Any) -> Project:
        return Project(permission_edits.with_entry(self.spec, effect, keys))

    def with_budget(self, id: str | None = None, **keys: Unpack[BudgetKeywords]) -> Project:
        """A project with one more budget, or with the given keys changed in the budget that has this `id`.

        Args:
            limit: The highest total allowed, as a number or an expression. A new budget needs it.
            tool: The tools that it charges; by default all.
            server: The servers whose tools it charges; by default all.
            actor: The actors that it charges; by default all.
            per: Argument names, "actor" or cells. Each combination of their values has its own total.
            charge: An expression for what one call adds, such as "amount"; by default the action's cost.
            reset_by: An action, or a pattern, whose calls set the totals back to zero.
            period: "hour", "day" or "month", with each of which the totals start again; by default never.
            message: What the agent is told when this budget refuses it.
            scope: "shared", the default, for one total over all conversations, or "conversation" for one in each.
            unlocked_by: The actions, or "new_conversation", by which an agent is meant to get round it.
            description: A remark for whoever reads the project.
        """
        return Project(permission_edits.with_budget(self.spec, {"id": id, **keys}))

    def with_rule_for(self, *loopholes: Loophole) -> Project:
        """A project with the `rule` of each loophole, which `check` then reports and `repair` closes."""
        from policyfuzz.checking.loopholes.remedies import with_rules_for

        return Project(with_rules_for(self.spec, loopholes))

    def with_unlocked_by(self, *loopholes: Loophole) -> Project:
        """A project in which each loophole's entry, or its enforced rule, says under `unlocked_by` that it is meant."""
        from policyfuzz.checking.loopholes.remedies import with_meant

        return Project(with_meant(self.spec, loopholes))

    def with_permissions(self, path: PathLike) -> Project:
        """A project under the permissions, budgets and approver of this file, which may be Cedar."""
        return Project(with_permissions_file(self.spec, Path(path)))

    def with_approver(self, approver: Literal["attentive", "careless"]) -> Project:
        """A project in which the person behind `ask` is "attentive", or is "careless" and approves everything."""
        return Project(permission_edits.with_approver(self.spec, approver))

    def to_yaml(self) -> str:
        """The whole project as the text of one project file."""
        return writer.to_yaml(self.to_dict())

    def save_permissions(self, path: PathLike) -> None:
        """Write the permissions, budgets and approver to a file that does not exist yet."""
        require_new(Path(path))
        data = enforcement_data(self.spec)
        write_atomically(Path(path), to_json(data) if Path(path).suffix.lower() == ".json" else writer.to_yaml(data))

    def permissions_frame(self) -> pd.DataFrame:
        """The role-by-tool matrix, a row for each cell."""
        return display.frame("permissions", self.spec)

    def flow_graph(self) -> Graph:
        """Stores and actors, and the permitted ways for data to move between them."""
        return display.graph("flow", self.spec, None)

    def state_graph(self, max_states: int = 30) -> Graph:
        """The reachable states of a small project."""
        return display.graph("states", self.spec, max_states)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Project) and self._content() == other._content()

    def _content(self) -> dict[str, Any]:
        return self.to_dict() | enforcement_data(self.spec)

    def __hash__(self) -> int:
        return hash(tuple(self.spec.rules))


def load(*paths: PathLike, permissions: PathLike | None = None, sandbox: bool = False) -> Project:
    """Read a project folder or its files. `permissions` names a file that replaces what is enforced.

    With `sandbox`, the model is the built-in set of synthetic tools, and the files must not have one.
    """
    flat = [each for path in paths for each in (path if isinstance(path, list | tuple) else [path])]
    for path in [*flat, *filter(None, [permissions])]:
        if not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise UsageError(f"load takes paths, not a {type(path).__name__}; for data use Project.from_dict")
    return Project(load_spec(flat, permissions, sandbox))


def loads(text: str) -> Project:
    """Read a project from YAML or JSON text."""
    if not isinstance(text, str):
        raise UsageError(f"loads takes text, not a {type(text).__name__}")
    return Project(spec_from_texts({"<text>": text}))


def example(name: str = "starter", *, fixed: bool = False) -> Project:
    """The starter, or a pack, maybe `fixed`: customer-support, finance, devops, sensitive-data, retail or airline."""
    return load(*example_files(name, fixed))


def permissions_from_fixture(fixture: PathLike, model: Project | PathLike) -> Project:
    """The model under the role and tool matrix of an iFixAi fixture, given by its path or a built-in name."""
    spec = (model if isinstance(model, Project) else load(model)).spec
    enforced, _ = with_named_permissions(spec, "ifixai-fixture", fixture)
    return Project(enforced)
