"""Shorten a condition, by dropping each part that provably makes no difference where it is used."""

from __future__ import annotations

from collections.abc import Iterator

from policyfuzz.base.codes import STOPPED
from policyfuzz.checking.preconditions import constructors as b
from policyfuzz.checking.run import COMPILE_WORK, Clock
from policyfuzz.engines.arithmetic.satisfiability import may_be_enabled
from policyfuzz.engines.budget import WorkBudget
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.language.expressions.optionals import present_given, unguarded
from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.spec import Action, Model
from policyfuzz.language.values import Type
from policyfuzz.system import terms as t
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.parametric.scenario import Retyping
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Move

_EFFORT = 0.03  # for one condition; what is not dropped by then stays


def simplified(
    condition: Node, given: Node, model: Model, action: Action, clock: Clock, effort: float = _EFFORT
) -> Node:
    """Equal to `condition` for every call of the action in a state where `given` is true."""
    if condition.op == "literal":
        return condition
    try:
        judge = _ReplacementCheck(condition, given, model, action, clock, effort)
        while shorter := next(filter(judge.accepts, _shorter_forms(condition)), None):
            condition = shorter
    except StoppedError as stop:
        if stop.reason in STOPPED:
            raise
    return condition


def _shorter_forms(node: Node) -> Iterator[Node]:
    """Each way to replace one part by a constant or by one of its branches, larger parts first."""
    if node.op == "literal":
        return
    if node.type.kind == "bool":
        yield from (b.FALSE, b.TRUE)
    if node.op == "if":
        yield from node.operands[1:]
    if node.op in ("cell", "holds", "has", "some"):
        return
    for position, operand in reversed(list(enumerate(node.operands))):
        for shorter in _shorter_forms(operand):
            yield b.rebuilt(node, [*node.operands[:position], shorter, *node.operands[position + 1 :]])


class _ReplacementCheck:
    """Asks Z3 whether a shorter condition may replace the original.

    The shorter one must match every call that the original matches, in any state. It may match further calls only in
    states that differ from the sample data, by which we mean the starting values of cells that nothing assigns. Real
    data will differ from the samples, so they must never justify refusing fewer calls.

    An open type counts as three ids here. That is only a guess, but every edit is checked for any number of ids
    afterwards.
    """

    def __init__(self, condition: Node, given: Node, model: Model, action: Action, clock: Clock, effort: float) -> None:
        self.clock, self.spend = clock, WorkBudget(COMPILE_WORK * effort, clock.checkpoint).spend
        self.listed = Retyping(lambda declared: Type.of(declared.values) if declared.open_name else declared)
        self.encoding = encoding = Encoding(self.listed.model(model), self.spend)
        self.names, self.domains = encoding.parameters(
            {name: self.listed.type(each) for name, each in action.fields.items()}
        )
        self.present = present_given(each.root for each in action.requires).union(unguarded(condition))
        self.given = t.all_of(self._term(each) for each in (given, *(each.root for each in action.requires)))
        self.condition = self._term(condition)
        assigned = {effect.target.value for each in model.actions.values() for effect in each.effects}
        samples = encoding.initial_cells([name for name in model.state if name not in assigned])
        self.with_samples = t.Substitution(samples)

    def _term(self, node: Node) -> Term:
        self.spend(sum(1 for _ in node.walk()))
        return self.encoding.expression(self.listed.node(node), self.names)

    def _is_impossible(self, term: Term) -> bool:
        return not may_be_enabled(Move(self.domains, term), self.encoding.variables, self.spend, self.clock.should_stop)

    def accepts(self, shorter: Node) -> bool:
        if unguarded(shorter, self.present):
            return False
        term = self._term(shorter)
        misses, adds = t.and_(self.condition, t.not_(term)), t.and_(t.not_(self.condition), term)
        return self._is_impossible(t.and_(self.given, misses)) and self._is_impossible(
            self.with_samples(t.and_(self.given, adds))
        )
