"""The values of the unknown cells along a path: where they start, and what the volatile ones hold at each step.

Engines give a path's moves only. The parameters of each move hold the volatile cells that its call reads. All other
values come from Z3, which is asked for a start from which those moves meet the target.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from policyfuzz.base.codes import Code
from policyfuzz.checking.run import Clock
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.language.values import Value
from policyfuzz.simulator.starts import start_data
from policyfuzz.simulator.state import ConversationKey, Key, without_conversation
from policyfuzz.simulator.steps import Call
from policyfuzz.system import terms as t
from policyfuzz.system.calls import CallFamily
from policyfuzz.system.conversations.interleaving import Interleaving
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.questions import Compiled, Question
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import MovePath, Target

CellValues = dict[tuple[str, Key], Value]


@dataclass
class PathValues:
    """The unknown cells that a path depends on: at its `start`, before each of its steps, and after the last."""

    start: CellValues = field(default_factory=dict)
    before: list[CellValues] = field(default_factory=list)
    after: CellValues = field(default_factory=dict)

    def given_to(self, calls: Sequence[Call]) -> tuple[Call, ...]:
        """The path's calls with their facts."""
        pairs = zip(calls, self.before, strict=True)
        given = [replace(call, facts=start_data(cells)) if cells else call for call, cells in pairs]
        return (*given[:-1], replace(given[-1], facts_after=start_data(self.after))) if self.after else tuple(given)


def conversation_names(question: Question, path: MovePath, count: int = 0) -> dict[int, str]:
    """In the order of their first calls, and then those of the first `count` that make none."""
    calls = [firing for firing in path.moves if not question.system.moves[firing.move].is_wait]
    callers = (firing.conversation for firing in (*calls, *path.firings[len(path.moves) :]))
    numbers = dict.fromkeys([*callers, *range(count)])
    return {number: f"conversation_{position}" for position, number in enumerate(numbers, 1)}


def values_on(compiled: Compiled, question: Question, path: MovePath, clock: Clock) -> PathValues:
    encoding, model = compiled.encoding, compiled.spec.model
    made, tests, found = _start_that_fits(compiled, question, path, clock)
    names = conversation_names(question, path, len(made.places))
    callers = {*conversation_names(question, path)}
    own_unknowns = [model.state[name] for name in model.unknowns if model.is_per_conversation(model.state[name])]
    values = PathValues()
    for source, firing in zip(compiled.sources_of(question, path), path.firings, strict=True):
        chosen = source.volatile_values(firing.params) if isinstance(source, CallFamily) else {}
        values.before.append(_cells(encoding, chosen, None))
    for slot, conversation in names.items():
        places = {new: old for old, new in made.places[slot].items()}
        held = {places[new]: value for new, value in found.items() if new in places}
        changing = {number: value for number, value in held.items() if path and number in encoding.volatile}
        start = _cells(encoding, {n: value for n, value in held.items() if n not in changing}, conversation)
        values.start |= start
        values.after |= _cells(encoding, changing, conversation)
        # A call that tests a rule in other conversations reads their volatile cells as the target does.
        for cells, firing, test in zip(values.before, path.firings, tests, strict=False):
            theirs = (n for n in changing if n in encoding.own and made.places[slot][n] in t.variables_of(test))
            cells |= _cells(encoding, {n: changing[n] for n in theirs if firing.conversation != slot}, conversation)
        if own_unknowns and slot not in callers and all(index == without_conversation(index) for _, index in start):
            # The simulator knows of a conversation that makes no call only if the start gives one of its cells.
            variable = own_unknowns[0]
            index = (ConversationKey(conversation), *(each.values[0] for each in variable.per))
            values.start[variable.id, index] = variable.default
    return values


def _cells(encoding: Encoding, codes: Mapping[int, int], conversation: str | None) -> CellValues:
    """Those of these variables that are cells. With a conversation, its own cells are named as such."""
    cells: CellValues = {}
    for number, code in codes.items():
        match encoding.keys[number]:
            case ("cell", str(name), tuple(index)):
                owner = (ConversationKey(conversation),) if conversation and number in encoding.own else ()
                read = t.value_of(encoding.read(number), {number: code}, ())
                cells[name, (*owner, *index)] = encoding.decode(read, encoding.model.state[name].type)
    return cells


def _start_that_fits(
    compiled: Compiled, question: Question, path: MovePath, clock: Clock
) -> tuple[Interleaving, list[Term], dict[int, int]]:
    """The path's conversations as one system, what the path needs of that system's start, and such a start."""
    from policyfuzz.engines.arithmetic.satisfiability import state_where

    count = 1 + max((firing.conversation for firing in path.firings), default=0)
    # The conversation in which the last call makes a condition true may be one more, which makes no call itself.
    for slots in range(count, count + 1 + question.system.scopes.needs_a_second(question.target)):
        made = Interleaving(replace(question.system, moves=()), slots, lambda _: None)
        tests = _needed_of_the_start(made, question, path)
        found = state_where(t.all_of(tests), made.system.variables, compiled.spend, clock.should_stop)
        clock.after_blocking()
        if found is not None:
            return made, tests, found
    raise StoppedError(Code.MAX_WORK)


def _needed_of_the_start(made: Interleaving, question: Question, path: MovePath) -> list[Term]:
    """Symbolic execution of the path: every guard on it, and then the target, as conditions on the unknown cells."""
    variables, target = made.system.variables, question.target
    state: dict[int, Term] = {n: each.initial for n, each in enumerate(variables) if each.initial is not None}
    moves = [question.system.moves[firing.move] for firing in path.moves]
    moves += [target.last_moves[path.last.move]] if path.last else []
    tests = []
    for firing, compiled in zip(path.firings, moves, strict=True):
        move, now = made.move_in(firing.conversation, compiled), t.Substitution(state, dict(enumerate(firing.params)))
        tests.append(now(move.guard))
        state = state | {number: now(value) for number, value in move.updates}
    if path.last is None:
        tests.append(t.Substitution(state)(made.target(Target(target.condition)).condition))
    return tests
