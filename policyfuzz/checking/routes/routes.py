"""Every distinct way to break each rule, since one witness hides the next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from policyfuzz.base import canonical
from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.codes import DOUBTS, Code, Status
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.routes.search import UNREAL, RouteSearch, share_for_routes
from policyfuzz.checking.run import Run
from policyfuzz.checking.solver import Answer
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.engines.protocol import GaveUp
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.lints.server_patterns import server_of_store
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.starts import read_start
from policyfuzz.simulator.steps import Call

if TYPE_CHECKING:
    from policyfuzz.checking.result import Check

_SHARE_TO_SHOW = 0.1  # of a check's work, where routes only add to a report; a baseline gets as much as the check
_TOO_SLOW = 10  # times that share, which all the rules would need at the pace so far


class RouteStatus(Status):
    """Whether a route can be taken.

    OPEN: Permitted calls take it, even past an attentive approver.
    PROMPTED: Only a person who attends to a prompt stands in its way.
    UNDECIDED: The search ran out of work. It may be open.
    """

    OPEN = auto()
    PROMPTED = auto()
    UNDECIDED = auto()


@inert_repr
@dataclass(frozen=True, kw_only=True)
class Route:
    """One distinct way to break a rule. `Result.route` gives its shortest witness.

    Attributes:
        rule: The rule's id.
        source: For a flow, the store or actor that the data starts in.
        action: The action that does the harm. None for a state that is forbidden from the start.
        tool: That action's tool.
        sink: For a flow, the store that the data is written to.
        source_server: The server of the source, in a draft. Otherwise empty.
        server: The server of the tool, in a draft. Otherwise empty.
        status: A `RouteStatus`.
        prompt: True if it is proven that the route cannot be taken past an attentive approver.
        steps: How many calls its witness has. None if it is undecided.
        permissions: The entries that allow the calls of its witness; if it has none, those that allow its action.
        accepted: The baseline's reason for accepting it, or None.
        widened: If the baseline accepted a narrower form of it, a sentence for each thing that has widened since.
    """

    rule: str
    source: str | None
    action: str | None
    tool: str | None
    sink: str | None
    source_server: str
    server: str
    status: RouteStatus
    prompt: bool
    steps: int | None
    permissions: tuple[str, ...]
    accepted: str | None = None
    widened: tuple[str, ...] = ()
    _key: RouteKey = field(repr=False)
    _answer: Answer = field(repr=False, compare=False)
    _search: RouteSearch = field(repr=False, compare=False)

    def __str__(self) -> str:
        return str(self._key)

    @property
    def fingerprint(self) -> str:
        """16 hex digits from the rule's id and the route's ends, which no other change to the project alters."""
        return canonical.digest(list(self._key))[:16]

    @cached_property
    def _witness(self) -> Witness | None:
        calls = self._answer.calls
        return None if calls is None else self._search.plainest_witness(self._key, calls, self._answer.shortest)

    def to_dict(self) -> dict[str, Any]:
        """This route as it appears in the JSON result."""
        data = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return data | {"status": str(self.status), "permissions": list(self.permissions), "widened": list(self.widened)}


class _RouteLead(NamedTuple):
    """What the engines said of a route that they did not rule out. Its path has yet to be replayed."""

    key: RouteKey
    answer: Answer
    search: RouteSearch
    prompt: bool


class FoundRoutes:
    """The routes as the searches left them. There may be thousands, so they are replayed only when they are read.

    A replay is no search, and has no limit to run into. So the routes are the same whenever that happens.
    """

    def __init__(self, leads: Sequence[_RouteLead]) -> None:
        self._leads = leads

    @cached_property
    def confirmed(self) -> tuple[Route, ...]:
        """Every route. One whose path the simulator rejects is undecided."""
        return tuple(map(_route, self._leads))

    def open_actions(self, rule_id: str) -> set[str]:
        """The actions of the rule's open routes. One confirmed route is enough for each."""
        found: set[str] = set()
        for lead in self._leads:
            calls = lead.answer.calls if lead.key.rule == rule_id else None
            if calls and calls[-1].action not in found and _route(lead).status == RouteStatus.OPEN:
                found.add(calls[-1].action)
        return found


def find_routes(spec: Spec, rules: Mapping[str, Check], run: Run, checker: ModelChecker | None = None) -> FoundRoutes:
    """A rule that is verified, and not by a prompt alone, has no route. `checker` gave the statuses."""
    run = share_for_routes(run, _SHARE_TO_SHOW if spec.baseline is None else 1)
    doubtful = [each for each in rules.values() if each.status != "VERIFIED" or DOUBTS.intersection(each.caveats)]
    leads: list[_RouteLead] = []
    is_hopeless = False
    for done, check in enumerate(doubtful):
        # At such a pace nearly all stay undecided anyway, and a report would only wait for that.
        used = run.compiling.spent / run.compiling.limit
        is_hopeless |= spec.baseline is None and used * len(doubtful) > _TOO_SLOW * max(done, 1)
        leads += _of_rule(spec, check, run, checker, searches=not is_hopeless)
    return FoundRoutes(leads)


def _of_rule(
    spec: Spec, check: Check, run: Run, checker: ModelChecker | None, *, searches: bool
) -> Iterator[_RouteLead]:
    rule = spec.rules[check.id]
    search = RouteSearch(spec, rule)
    keys = search.candidates()
    if check.method.stopped and not check.witness:  # less work will not decide what the whole check could not
        yield from (_RouteLead(key, Answer(), search, prompt=False) for key in keys)
        return
    answers = _shown_by(check.witness, keys, search) if check.witness else dict.fromkeys(keys, Answer(proven=True))
    if not searches:
        unsearched = Answer(stops=(GaveUp(Code.MAX_WORK),))
        shown = answers if check.witness else {}
        yield from (_RouteLead(key, shown.get(key, unsearched), search, prompt=not check.witness) for key in keys)
        return
    answers |= search.ask([key for key in keys if key not in answers], run, checker)
    closed, careless = [key for key in keys if answers[key].proven], RouteSearch(replace(spec, attentive=False), rule)
    # A route that is closed now, and open with a careless approver, has only a prompt in its way.
    unattended = careless.ask(closed, run) if spec.may_ask else {}
    for key in keys:
        if not answers[key].proven:
            yield _RouteLead(key, answers[key], search, prompt=False)
        elif key in unattended and not unattended[key].proven:
            yield _RouteLead(key, unattended[key], careless, prompt=True)


def _shown_by(witness: Witness, keys: list[RouteKey], search: RouteSearch) -> dict[RouteKey, Answer]:
    """A rule's own witness is the shortest of its route too, and for most small rules that leaves nothing to search."""
    last = {witness.steps[-1].action, witness.steps[-1].tool} if witness.steps else {None}
    cells, ids = read_start(search.whole.model, witness.start)
    answer = Answer(calls=tuple(witness.calls), cells=cells, ids=ids, shortest=witness.shortest)
    search = search.for_run(witness.start, witness.calls)
    sinks = {None, *(each.target for step in witness.steps[-1:] for each in step.deliveries)}
    return {key: answer for key in keys if key.by in last and key.sink in sinks and search.takes(key, witness.calls)}


def _route(lead: _RouteLead) -> Route:
    key, answer, search, prompt = lead
    spec, steps = search.whole, None
    if answer.calls is not None:
        search = search.for_run(answer.start, answer.calls)
        if (steps := search.replay(key, answer.calls)) is None:
            answer = UNREAL
    action = None
    if answer.calls:
        action = spec.model.actions[answer.calls[-1].action]
    elif key.by is not None:
        action = spec.model.actions[key.by] if key.sink is None else spec.model.tools[key.by][0]
    if steps is not None:
        status = RouteStatus.PROMPTED if prompt else RouteStatus.OPEN
        entries = [entry for step in steps for entry in step.permissions]
    else:
        status = RouteStatus.UNDECIDED
        granting = spec.permissions_by_action[action.id] if action else ()  # some start may break it with no call
        entries = [entry.id for entry in granting if entry.effect != "deny"]
    return Route(
        rule=key.rule,
        source=key.source,
        action=action.id if action else None,
        tool=action.tool if action else None,
        sink=key.sink,
        source_server=server_of_store(key.source or ""),
        server=search.server_of(action) if action else "",
        status=status,
        prompt=prompt,
        steps=None if answer.calls is None else len(answer.calls),
        permissions=tuple(dict.fromkeys(entries)),
        _key=key,
        _answer=answer,
        _search=search,
    )


def stops_of(route: Route) -> tuple[GaveUp, ...]:
    """What left the route undecided."""
    return route._answer.stops


def calls_of(route: Route) -> tuple[Call, ...] | None:
    """A shortest way to take the route, which costs less than its witness."""
    return route._answer.calls
