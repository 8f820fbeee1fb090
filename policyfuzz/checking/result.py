"""What a check found."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from enum import auto
from typing import TYPE_CHECKING, Any

from policyfuzz.base import canonical, display
from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.codes import DOUBTS, Code, Status
from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import InternalError, NotVerifiedError, UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.base.suggestions import suggest
from policyfuzz.checking.caveats.causes import Ground
from policyfuzz.checking.routes.baseline import BaselineCheck
from policyfuzz.checking.routes.exposure import Exposure
from policyfuzz.checking.routes.routes import FoundRoutes, Route, RouteStatus
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Exploration
from policyfuzz.checking.statistics import counts, distinct_searches
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.language.prompt_authors import author_notes
from policyfuzz.language.spec import SensitiveDataFlow, Spec

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.evidence.bundle import Bundle
    from policyfuzz.reports.graphs.canvas import Graph

ONE_CONVERSATION = (
    "This verdict is about one conversation. To cover any number of them, add the line 'conversations: any'."
)
_LISTED_ROUTES = 10_000  # in JSON, which would otherwise run to a hundred megabytes for thousands of tools


class Verdict(Status):
    """The answer for a whole project: the first of these that fits. Each equals its name as text.

    COUNTEREXAMPLE: Permitted calls break some rule.
    GOAL_BLOCKED: No permitted calls achieve some goal.
    INCONCLUSIVE: Something is undecided, and `Result.reasons` says why. It is not a pass.
    VERIFIED: No sequence of any length breaks a rule, and every goal can be achieved.
    """

    COUNTEREXAMPLE = auto()
    GOAL_BLOCKED = auto()
    INCONCLUSIVE = auto()
    VERIFIED = auto()


class RuleStatus(Status):
    """The answer for one rule: COUNTEREXAMPLE if it can be broken, VERIFIED if it cannot, or else INCONCLUSIVE."""

    COUNTEREXAMPLE = auto()
    VERIFIED = auto()
    INCONCLUSIVE = auto()


class GoalStatus(Status):
    """The answer for one goal: REACHABLE if it can be achieved, UNREACHABLE if it cannot, or else UNKNOWN."""

    REACHABLE = auto()
    UNREACHABLE = auto()
    UNKNOWN = auto()


def verdict_of(statuses: Set[str], *, has_reasons: bool) -> Verdict:
    """From the statuses of all rules and goals. A status that is not known here is never a pass."""
    if RuleStatus.COUNTEREXAMPLE in statuses:
        return Verdict.COUNTEREXAMPLE
    if GoalStatus.UNREACHABLE in statuses:
        return Verdict.GOAL_BLOCKED
    settled = statuses <= {RuleStatus.VERIFIED, GoalStatus.REACHABLE} and not has_reasons
    return Verdict.VERIFIED if settled else Verdict.INCONCLUSIVE


@dataclass(frozen=True)
class Method:
    """How the answer for one rule or goal was reached: by which `engine`, and over how many `states`."""

    explorations: tuple[Exploration, ...] = ()
    stopped: bool = False

    @property
    def engine(self) -> str:
        """The engines that searched, joined by "+"; "reduction" if no search was needed, "none" if stopped first."""
        engines = sorted({each.stats.engine for each in self.explorations} - {"reduction"})
        return "+".join(engines) or ("none" if self.stopped else "reduction")

    @property
    def states(self) -> int | None:
        """The exact number of reachable states, added over the searches, where it is known."""
        counted = counts(self.explorations)
        return counted.states if counted.complete and distinct_searches(self.explorations) else None

    def to_dict(self) -> dict[str, Any]:
        """The engine, the number and size of the slices, and the states, as JSON data."""
        return {
            "engine": self.engine,
            "slices": len(self.explorations),
            "variables": max((each.variables for each in self.explorations), default=0),
            "bits": max((each.bits for each in self.explorations), default=0),
            "states": self.states,
        }


@inert_repr
@dataclass(frozen=True)
class Check:
    """The answer for one rule or goal, as found in `Result.rules` and `Result.goals`.

    Attributes:
        id: The rule's or goal's id.
        status: A `RuleStatus` or a `GoalStatus`.
        witness: The calls that break the rule or achieve the goal, or None.
        reasons: Why it is undecided, if it is.
        method: How the answer was reached.
        caveats: What a verified rule's proof rests on, such as an attentive approver.
        holds_because: The `Ground` of a rule with HOLDS_BY_MODEL or VACUOUS_RULE, if it was found, or else None.
    """

    id: str
    status: RuleStatus | GoalStatus
    witness: Witness | None
    reasons: tuple[Code, ...]
    method: Method = field(repr=False)
    caveats: tuple[Code, ...] = ()
    holds_because: Ground | None = field(default=None, repr=False)

    def __bool__(self) -> bool:
        """True only for a verified rule or a reachable goal."""
        return bool(self.status)

    def to_dict(self) -> dict[str, Any]:
        """This answer as it appears in the JSON result."""
        data = {"status": str(self.status), "reasons": list(map(str, self.reasons)), "method": self.method.to_dict()}
        data["witness"] = self.witness.to_dict() if self.witness else None  # type: ignore[assignment]
        if not isinstance(self.status, RuleStatus):
            return data
        ground = self.holds_because.to_dict() if self.holds_because else None
        return data | {"caveats": list(map(str, self.caveats)), "holds_because": ground}


@dataclass(frozen=True, repr=False)
class Finding(Displayed):
    """A broken rule, with the `witness` that breaks it.

    `rule`, `kind` and `severity` are the rule's id, kind and severity. `id`, such as PF-000001, is its position among
    the rules.
    """

    id: str
    rule: str
    kind: str
    severity: str
    witness: Witness

    @property
    def explanation(self) -> str:
        """How the calls break the rule, in words."""
        return self.witness.explanation

    @property
    def fingerprint(self) -> str:
        """16 hex digits from the rule's kind and id. Unlike `id`, it survives reordering the rules."""
        return canonical.digest([self.kind, self.rule])[:16]

    def to_dict(self) -> dict[str, Any]:
        """This finding as it appears in the JSON result, without its witness."""
        names = ("id", "rule", "kind", "severity", "explanation", "fingerprint")
        return {name: getattr(self, name) for name in names}


@inert_repr
@dataclass(frozen=True)
class Reason:
    """Why a check left something undecided: a `code`, a `message` with what to do, and a `witness` if there is one."""

    code: Code
    message: str
    witness: Witness | None = None


@dataclass(frozen=True)
class Usage:
    """Whether an action is ever `enabled`, so that it can happen, and if not, `why_not`. None is undecided."""

    enabled: bool | None
    why_not: str = ""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Displayed):
    """What `Project.check` found. It shows as a report, and is truthy only for a pass.

    Start with `verdict`, `findings` and `witness()`; in a test, call `assert_verified()`.

    Attributes:
        rules: A `Check` for each rule, by id.
        goals: A `Check` for each goal, by id.
        details: A `Reason` for whatever is undecided.
        coverage: A `Usage` for each action, by name.
        baseline: A `BaselineCheck` if the check was given a baseline, or else None.
        settings: The `Settings` that the check ran with.
    """

    rules: Mapping[str, Check]
    goals: Mapping[str, Check]
    details: tuple[Reason, ...]
    coverage: Mapping[str, Usage]
    baseline: BaselineCheck | None
    settings: Settings
    spec: Spec
    _explorations: tuple[Exploration, ...]
    # These two are None only in a result of `check_verdict`, which goes through `with_routes` before a user gets it.
    _exposure: Mapping[str, Exposure] | None
    _routes: FoundRoutes | tuple[Route, ...] | None  # A baseline has had them confirmed already.
    _stopped: tuple[Code, int] | None  # why and at which checkpoint, if a fresh run would stop there too

    @property
    def verdict(self) -> Verdict:
        """The answer for the whole project: COUNTEREXAMPLE, GOAL_BLOCKED, INCONCLUSIVE or VERIFIED."""
        statuses = {check.status for check in (*self.rules.values(), *self.goals.values())}
        return verdict_of(statuses, has_reasons=bool(self.details))

    @property
    def _verdict_beyond_baseline(self) -> Verdict:
        if self.baseline is None or self.baseline.new:
            return Verdict.COUNTEREXAMPLE if self.baseline is not None else self.verdict
        # Only a rule with an accepted route is excused, so a breach that no route accounts for still fails.
        excused = {route.rule for route in self.baseline.accepted if route.status == RouteStatus.OPEN}
        statuses = {check.status for key, check in self.rules.items() if key not in excused or not check.witness}
        has_reasons = bool(self.details or self.baseline.undecided)
        return verdict_of(statuses | {check.status for check in self.goals.values()}, has_reasons=has_reasons)

    @property
    def reasons(self) -> list[Code]:
        """The sorted codes of why something is undecided. `details` explains each."""
        return sorted({reason.code for reason in self.details})

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """What is valid in the project but probably not meant."""
        return self.spec.warnings

    @property
    def notes(self) -> list[str]:
        """Remarks to read beside the verdict, such as that it is about one conversation."""
        spec = self.spec
        return spec.notes + author_notes(spec) + [ONE_CONVERSATION] * spec.may_differ_with_conversations

    @property
    def covers(self) -> dict[str, Any]:
        """The open types under `any_number_of` and the unknown variables under `any_start_of`. With `conversations:
        any`, also `any_number_of_conversations`, which is True. Empty for a project with none of these.
        """
        model = self.spec.model
        named: dict[str, Any] = {"any_number_of": list(model.open_types), "any_start_of": list(model.unknowns)}
        if model.has_conversations:
            return named | {"any_number_of_conversations": True}
        return named if model.has_many_starts else {}

    @property
    def never_enabled(self) -> list[str]:
        """The actions that are proven never to happen."""
        return [action for action, usage in self.coverage.items() if usage.enabled is False]

    @property
    def exit_code(self) -> int:
        """What `policyfuzz test` would exit with: 0 for a pass, 1 for a failure, 3 if inconclusive.

        With a baseline, a rule that is broken by accepted routes alone does not spoil a pass.
        """
        if (verdict := self._verdict_beyond_baseline) != Verdict.VERIFIED:
            return 3 if verdict == Verdict.INCONCLUSIVE else 1
        doubtful = self.warnings or any(DOUBTS.intersection(check.caveats) for check in self.rules.values())
        return 3 if doubtful and self.settings.fail_on_inconclusive else 0

    @property
    def findings(self) -> tuple[Finding, ...]:
        """A `Finding` for each broken rule, in the order of the rules."""
        return tuple(
            Finding(f"PF-{number:06d}", rule.id, rule.kind, rule.severity, witness)
            for number, rule in enumerate(self.spec.rules.values(), 1)
            if (witness := self.rules[rule.id].witness)
        )

    @property
    def witnesses(self) -> list[Witness]:
        """Every witness: those of the broken rules, then of the reasons, then of the goals."""
        holders: list[Check | Reason] = [*self.rules.values(), *self.details, *self.goals.values()]
        return [each.witness for each in holders if each.witness]

    @property
    def exposure(self) -> Mapping[str, Exposure]:
        """For each broken flow rule, every tool that takes part in some leak."""
        if self._exposure is None:
            raise InternalError("the exposure of this result was never searched")
        return self._exposure

    @property
    def routes(self) -> tuple[Route, ...]:
        """Every distinct way to break a rule, with those that a prompt guards and those that are undecided."""
        if self._routes is None:
            raise InternalError("the routes of this result were never searched")
        return self._routes.confirmed if isinstance(self._routes, FoundRoutes) else self._routes

    def route(
        self, rule: Route | str, *, source: str | None = None, tool: str | None = None, sink: str | None = None
    ) -> Witness:
        """The shortest witness of a `Route`, or of any route of a rule with this source, tool (or action) and sink."""
        if isinstance(rule, Route):
            matching = [rule]
        else:
            matching = [
                each
                for each in self.routes
                if each.rule == rule
                and source in (None, each.source)
                and sink in (None, each.sink)
                and tool in (None, each.tool, each.action)
            ]
        if not matching:
            hint = "see exposure_frame()" if rule in self.rules else suggest(str(rule), self.rules)
            raise UsageError(f"{rule!r} has no such route; {hint}")
        found = [each for each in matching if each.status != RouteStatus.UNDECIDED]
        if not found:
            raise UsageError(f"the route {matching[0]} is undecided, so it has no witness; raise effort")
        witness = min(found, key=lambda each: (each.prompt, each.steps))._witness
        assert witness
        return witness

    def witness(self, name: str | None = None) -> Witness:
        """The witness of a rule, a goal, a finding's id or a reason code; without a name, the first finding's."""
        witnesses = {str(reason.code): reason.witness for reason in self.details if reason.witness}
        witnesses |= {finding.id: finding.witness for finding in self.findings}
        checks = {**self.goals, **self.rules}
        witnesses |= {key: check.witness for key, check in [*self.goals.items(), *self.rules.items()] if check.witness}
        key = self.findings[0].id if name is None and self.findings else name
        if key in witnesses:
            return witnesses[key]
        if name is None:
            raise UsageError(f"there is no finding: the verdict is {self.verdict}")
        if name in checks:
            raise UsageError(f"{name!r} has no witness: it is {checks[name].status}")
        raise UsageError(f"no rule, goal or finding is called {name!r}. {suggest(str(name), [*checks, *witnesses])}")

    def assert_verified(self) -> None:
        """Raise `NotVerifiedError`, with the whole report, on anything but a pass. Made for pytest.

        An accepted risk is not verified. To pass on a baseline, write `assert result`.
        """
        __tracebackhide__ = True
        if self.exit_code == 0 and self.verdict != Verdict.VERIFIED:
            advice = "The baseline accepts every route, but that is not VERIFIED. To pass on it, write `assert result`."
            raise NotVerifiedError(f"{self!r}\n{advice}")
        if self.exit_code != 0:
            raise NotVerifiedError(repr(self))

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert project.check()` cannot hide a finding."""
        return self.exit_code == 0

    @property
    def stats(self) -> dict[str, Any]:
        """Totals over the searches for the rules, the goals and the whole-project questions."""
        counted = counts(self._explorations)
        return {
            "searches": len(distinct_searches(self._explorations)),
            "states": counted.states,
            "states_per_depth": counted.per_depth,
            "states_at_unknown_depth": counted.at_unknown_depth,
            "partial": not counted.complete,
            "calls_examined": counted.examined,
            "calls_enabled": counted.enabled,
            "never_enabled": self.never_enabled,
            "not_known_to_be_enabled": [action for action, usage in self.coverage.items() if usage.enabled is None],
        }

    def to_dict(self) -> dict[str, Any]:
        """The data that `policyfuzz test --format json` prints."""
        return {
            "version": 1,
            "verdict": str(self.verdict),
            "exit_code": self.exit_code,
            "reasons": list(map(str, self.reasons)),
            "details": [
                {
                    "code": str(each.code),
                    "message": each.message,
                    "witness": each.witness.to_dict() if each.witness else None,
                }
                for each in self.details
            ],
            "rules": {key: check.to_dict() for key, check in self.rules.items()},
            "goals": {key: check.to_dict() for key, check in self.goals.items()},
            "findings": [finding.to_dict() for finding in self.findings],
            "exposure": {key: each.to_dict() for key, each in self.exposure.items()},
            "routes": [route.to_dict() for route in self.routes[:_LISTED_ROUTES]],
            "route_count": len(self.routes),
            "baseline": self.baseline.to_dict() if self.baseline is not None else None,
            "warnings": [warning.to_dict() for warning in self.warnings],
            "notes": self.notes,
            "stats": self.stats,
        } | ({"covers": self.covers} if self.covers else {})

    def to_json(self) -> str:
        """The text that `policyfuzz test --format json` prints."""
        return canonical.to_json(self.to_dict())

    def save(self, path: PathLike) -> None:
        """Write a report, of the kind that the file's ending names."""
        display.save_report(self, path)

    def bundle(self) -> Bundle:
        """The inputs, limits and report, sealed with a digest, to save and replay later."""
        from policyfuzz.evidence.bundle import make_bundle

        return make_bundle(self)

    def findings_frame(self) -> pd.DataFrame:
        """A table with a row for each broken rule."""
        return display.frame("findings", self)

    def rules_frame(self) -> pd.DataFrame:
        """A table with a row for each rule: its status, its caveat, and why the model alone keeps it, if it does."""
        return display.frame("rules", self)

    def exposure_frame(self) -> pd.DataFrame:
        """A row for each route: its ends, the entries that allow it, and whether a prompt stands in its way."""
        return display.frame("exposure", self)

    def steps_frame(self) -> pd.DataFrame:
        """A table with a row for each step of every witness."""
        return display.frame("steps", self.witnesses)

    def frontier_frame(self) -> pd.DataFrame:
        """A table of how the searches grew, with a row for each rule or goal, slice and depth."""
        return display.frame("frontier", self)

    def coverage_frame(self) -> pd.DataFrame:
        """A table with a row for each action and permission entry: whether it ever takes part, and if not, why."""
        return display.frame("coverage", self)

    def permissions_frame(self) -> pd.DataFrame:
        """The role-by-tool matrix of the checked project, a row for each cell."""
        return display.frame("permissions", self.spec)

    def flow_graph(self, rule: str | None = None) -> Graph:
        """Stores and actors, with the leak that breaks `rule` picked out; by default the first leak."""
        leaks = [finding.witness for finding in self.findings if finding.kind == SensitiveDataFlow.kind]
        witness = next(iter(leaks), None) if rule is None else self.witness(rule)
        if witness and witness not in leaks:
            raise UsageError(f"{rule!r} is not a {SensitiveDataFlow.kind} rule")
        return display.graph("flow", self.spec, witness)

    def state_graph(self, max_states: int = 30) -> Graph:
        """The reachable states of the checked project, or a sample of them if there are over `max_states`."""
        return display.graph("states", self.spec, max_states)

    def depth_chart(self) -> Graph:
        """A bar chart of the new states that the searches found at each depth."""
        return display.graph("depths", self)
