"""Engines give a path's moves only. Where cells are unknown, find a start from which those moves meet the target."""

from __future__ import annotations

from policyfuzz.base.codes import Code
from policyfuzz.checking.clock import Clock
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.language.values import Value
from policyfuzz.simulator.starts import Cells
from policyfuzz.system import terms as t
from policyfuzz.system.questions import Compiled, Question
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Path


def starting_cells(compiled: Compiled, question: Question, path: Path, clock: Clock) -> Cells:
    """Those unknown cells that the path depends on."""
    from policyfuzz.engines.arithmetic.anywhere import state_where  # Z3 takes a moment to load

    encoding, variables = compiled.encoding, question.system.variables
    found = state_where(_needed_of_the_start(question, path), variables, compiled.spend, clock.should_stop)
    clock.after_blocking()
    if found is None:
        raise StoppedError(Code.MAX_WORK)
    cells: dict[tuple[str, tuple[Value, ...]], Value] = {}
    for number in found:
        match encoding.keys[number]:
            case ("cell", str(name), tuple(index)):
                code = t.value_of(encoding.read(number), found, ())
                cells[name, index] = encoding.decode(code, encoding.model.state[name].type)
    return cells


def _needed_of_the_start(question: Question, path: Path) -> Term:
    system, target = question.system, question.target
    state: dict[int, Term] = {n: each.initial for n, each in enumerate(system.variables) if each.initial is not None}
    tests = []
    for firing in path.moves:
        move, now = system.moves[firing.move], t.Substitution(state, dict(enumerate(firing.params)))
        tests.append(now(move.guard))
        state = state | {number: now(value) for number, value in move.updates}
    if path.last is None:
        return t.and_(*tests, t.Substitution(state)(target.condition))
    now = t.Substitution(state, dict(enumerate(path.last.params)))
    return t.and_(*tests, now(target.last_moves[path.last.move].guard))
