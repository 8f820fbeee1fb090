"""Decide, for one rule, which of its possible routes exist.

The text of the project gives the candidates. Each becomes one query, and all of them are asked of one compiled project.
For a flow rule with several sources, that project has a mark for each source (see `marks.py`).
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from policyfuzz.base.codes import Code
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import BrokenAtStart, BrokenBy, Leak, Query
from policyfuzz.checking.routes.marks import SourceMark, marked
from policyfuzz.checking.run import COMPILE_WORK, SEARCH_WORK, Run
from policyfuzz.checking.solver import Answer
from policyfuzz.checking.witnesses.explanation import explain_rule
from policyfuzz.checking.witnesses.plainest import plainest
from policyfuzz.checking.witnesses.witness import Witness, play
from policyfuzz.engines.protocol import CUT_SHORT, GaveUp, StoppedError, gave_up
from policyfuzz.language import spec as rules
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.lints.server_patterns import server_of_action
from policyfuzz.language.spec import Action, Rule, SensitiveDataFlow, Spec
from policyfuzz.simulator.history import broken_at_start
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import Start, started
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Step
from policyfuzz.system.monitors import actions_seen_by
from policyfuzz.system.parametric.scenario import Scenario

_TERMS_PER_ROUTE = 12  # to pose, slice and replay one
_TERMS_PER_STEP = 50  # to rebuild and replay a step before the last, which routes that begin alike share
_ONLY_FUZZED = Answer(stops=(GaveUp(Code.FUZZ_ONLY),))
UNREAL = Answer(stops=(GaveUp(Code.WIDE_APPROVAL),))  # For a path that only the over-approximation has.


def share_for_routes(run: Run, checks: float) -> Run:
    """What the routes of all the rules may spend between them, as a multiple of the work of a check."""
    share = run.share(SEARCH_WORK * checks, 3 * COMPILE_WORK * checks)  # There are many queries, and most are small.
    return share.with_settings(replace(run.settings, reduce=True))


class RouteSearch:
    """Finds and replays the routes of one rule. A `Route` keeps this, so it holds nothing that is compiled."""

    def __init__(self, spec: Spec, rule: Rule) -> None:
        self.whole, self.rule = spec, rule
        # The beginnings that have been played, as a tree: a node and the next call give the next node and its step.
        self._played: dict[tuple[object, Call], tuple[object, Step]] = {}
        self._servers: dict[str, str] = {}

    def server_of(self, action: Action) -> str:
        """Worked out once, for all the routes by this action."""
        if action.id not in self._servers:
            self._servers[action.id] = server_of_action(action)
        return self._servers[action.id]

    def for_run(self, start: Start, calls: Sequence[Call]) -> RouteSearch:
        """To replay these calls from this start."""
        return RouteSearch(started(self.whole, start, calls), self.rule) if self.whole.model.has_many_starts else self

    def candidates(self) -> list[RouteKey]:
        """Every route that the text of the project does not rule out."""
        rule, model = self.rule, self.whole.model
        match rule:
            case rules.SensitiveDataFlow():
                watched = set(rule.to)
                granted = self._granted(actions_seen_by(rule, model))
                ways = dict.fromkeys((each.tool, sink) for each in granted for sink in each.targets if sink in watched)
                return [RouteKey(rule.id, source, *way) for source in self._marks for way in ways]
            case rules.ForbiddenState():
                may_start_broken = model.has_many_starts or broken_at_start(rule, State(model))
                start = [RouteKey(rule.id, None, None, None)] if may_start_broken else []
                changing = (each for each in self._granted(list(model.actions)) if _could_change(each, rule))
                return start + [RouteKey(rule.id, None, each.id, None) for each in changing]
            case _:
                breaking = self._granted(list(rules.actions_that_can_break(rule, model)))
                return [RouteKey(rule.id, None, each.id, None) for each in breaking]

    def _granted(self, names: Sequence[str]) -> Iterator[Action]:
        spec = self.whole
        for name in names:
            if spec.permissions is None or any(each.effect != "deny" for each in spec.permissions_by_action[name]):
                yield spec.model.actions[name]

    @cached_property
    def _marks(self) -> dict[str, str]:
        """For each store or actor that starts with a flow rule's label. A lone source needs no mark of its own."""
        rule, model = self.rule, self.whole.model
        if not isinstance(rule, SensitiveDataFlow):
            return {}
        holders = dict.fromkeys(map(model.holder, (*model.stores, *model.actors)))
        sources = [name for name in holders if rule.label in model.initial_labels(name)]
        return {name: rule.label if len(sources) == 1 else SourceMark(name).name for name in sources}

    @cached_property
    def _marked(self) -> Spec:
        if isinstance(self.rule, SensitiveDataFlow) and len(self._marks) > 1:
            return marked(self.whole, self.rule, map(SourceMark, self._marks))
        return self.whole.with_only(self.rule)

    def _labels(self, key: RouteKey) -> list[str]:
        assert isinstance(self.rule, SensitiveDataFlow) and key.source
        return [self._marks[key.source], *self.rule.labels[1:]]

    def decide(
        self, keys: Sequence[RouteKey], run: Run, compiled: ModelChecker | None = None
    ) -> dict[RouteKey, Answer]:
        """As `ask`, but every path that is given has been replayed by the simulator."""
        return {
            key: UNREAL
            if answer.calls is not None and not self.for_run(answer.start, answer.calls).takes(key, answer.calls)
            else answer
            for key, answer in self.ask(keys, run, compiled).items()
        }

    def ask(self, keys: Sequence[RouteKey], run: Run, compiled: ModelChecker | None = None) -> dict[RouteKey, Answer]:
        """What the engines say of each route. A proof can be trusted, but a path counts only after its `replay`.

        `compiled` is a checker of the same project, which is used again if no marks are needed. Its other rules only
        observe the calls, since the approver of a route minds this rule alone.
        """
        is_settled = not self.whole.model.has_many_starts
        at_start = {key: Answer(calls=(), shortest=True) for key in keys if key.by is None and is_settled}
        if not (queries := {key: self._query(key) for key in keys if key not in at_start}):
            return at_start
        try:
            run.compiling.spend(_TERMS_PER_ROUTE * len(queries))
        except CUT_SHORT as error:
            return at_start | dict.fromkeys(queries, Answer(stops=(gave_up(error),)))
        if not (compiled and compiled.is_reusable and len(self._marks) < 2):
            compiled = ModelChecker(Scenario(self._marked, looks_after_calls=True), run)
        answers = compiled.ask(queries.values(), run)
        beginnings = {_hashable(answer.calls[:-1]) for answer in answers.values() if answer.calls}
        with contextlib.suppress(StoppedError):  # These are found already, so it is the next search that goes without.
            run.compiling.spend(_TERMS_PER_STEP * sum(map(len, beginnings)))
        if run.settings.engine == "fuzz":
            answers |= {query: _ONLY_FUZZED for query, answer in answers.items() if answer.proven}
        return at_start | {key: answers[query] for key, query in queries.items()}

    def _query(self, key: RouteKey) -> Query:
        if key.by is None:
            return BrokenAtStart(self.rule.id)
        if key.sink is None:
            return BrokenBy(self.rule.id, key.by)
        actions = tuple(each.id for each in self.whole.model.tools[key.by])
        return Leak(self.rule.id, actions, (key.sink,), tuple(self._labels(key)))

    def steps(self, calls: Sequence[Call]) -> list[Step]:
        """In the marked project. Routes mostly begin alike, so each beginning is played once.

        A step depends only on its call and the state before it, and the calls so far decide that state.
        """
        steps: list[Step] = []
        state, node = State(self._marked.model), None
        for call in _hashable(calls[:-1]):
            if (played := self._played.get((node, call))) is None:
                step = attempt(self._marked, state, call, (self.rule.id,))
                played = self._played.setdefault((node, call), (object(), step))
            node, step = played
            steps.append(step)
            state = step.after
        return steps + [attempt(self._marked, state, call, (self.rule.id,)) for call in calls[-1:]]

    def replay(self, key: RouteKey, calls: Sequence[Call]) -> list[Step] | None:
        """The steps of these calls, or None unless the last of them breaks the rule by this route."""
        if not calls or key.by is None:
            return [] if not calls and key.by is None and broken_at_start(self.rule, State(self.whole.model)) else None
        steps = self.steps(calls)
        last = steps[-1]
        if not all(step.happened for step in steps) or not last.breaks or broken_at_start(self.rule, last.before):
            return None
        if key.sink is None:
            return steps if last.action == key.by else None
        carried = (each.labels for each in last.deliveries if each.target == key.sink)
        return steps if last.tool == key.by and any(each.issuperset(self._labels(key)) for each in carried) else None

    def takes(self, key: RouteKey, calls: Sequence[Call]) -> bool:
        return self.replay(key, calls) is not None

    def witness(self, key: RouteKey, calls: Sequence[Call], shortest: bool) -> Witness:
        steps = tuple(play(self.whole, "rule", self.rule.id, calls))
        if isinstance(self.rule, SensitiveDataFlow) and key.sink:  # follow the mark, or another source might be named
            mark = self._labels(key)[0]
            only = replace(self.rule, label=mark, to=(key.sink,))
            explanation = explain_rule(self._marked, only, self.steps(calls)).replace(mark, self.rule.label)
        else:
            explanation = explain_rule(self.whole, self.rule, steps)
        return Witness("rule", self.rule.id, steps, shortest, explanation, self.whole)

    def plainest_witness(self, key: RouteKey, calls: Sequence[Call], shortest: bool) -> Witness:
        """With plainer calls before the last one, where the route stays the same."""
        plain = self.witness(key, calls, shortest)
        plainer = plainest(plain).calls
        for other in (plainer, [*plainer[:-1], *calls[-1:]]):
            if len(other) == len(calls) and self.takes(key, other):
                return self.witness(key, other, shortest)
        return plain


def _hashable(calls: Sequence[Call]) -> tuple[Call, ...]:
    return tuple(
        call if isinstance(call.args, FrozenMap) else replace(call, args=FrozenMap(call.args)) for call in calls
    )


def _could_change(action: Action, rule: rules.ForbiddenState) -> bool:
    lookups = [node for node in rule.when.root.walk() if node.is_lookup]
    moves_labels = action.reads or action.writes or action.copies or action.forgets
    cells = {node.value for node in lookups if node.op == "cell"}
    assigns = any(effect.target.value in cells for effect in action.effects)
    return assigns or bool(moves_labels and any(node.op != "cell" for node in lookups))


def has_one_route_at_most(rule: Rule) -> bool:
    """Whatever is added to the model or the permissions, since the rule itself names the one action that breaks it."""
    if isinstance(rule, rules.SequenceRestriction):
        return len(rule.sequence[-1].actions) == 1
    if isinstance(rule, rules.ForbiddenAction | rules.CumulativeLimit | rules.ApprovalRequired):
        return len(rule.pattern.actions) == 1
    return False
