"""A family of calls while it is compiled: one actor, one action, some arguments fixed and the rest parameters."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import ACTOR, Expression, Keys, Node
from policyfuzz.language.spec import Action, Pattern
from policyfuzz.language.values import Value
from policyfuzz.system import terms as t
from policyfuzz.system.encoding import Encoding, Typed
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Move


class GuessTests(NamedTuple):
    """Tests that a rule is broken in no other conversation. One passes whenever that is so, the other only then."""

    necessary: Term
    sufficient: Term


@dataclass(eq=False)
class CallFamily:
    """The compiler fills in the fields one stage at a time. Each condition is a term over the state before the call.

    A call happens if it is `permitted`, the action's `requires` hold, it is `affordable` under the budgets, and its
    effects leave every cell `in_range`. `asked` says when it goes to the approver first. `breaks` and `completes` say
    when it breaks each rule and completes each goal's workflow.

    A family of calls that fail has the same conditions as its `success`, and updates only labels.

    An entry with `breaks` may turn on whether a rule about states is broken in some other conversation. A guard can say
    only what holds in every one, so the call guesses the answer, and `guesses` has what a guess of "no" must pass.
    """

    encoding: Encoding
    actor: str
    action: Action
    fixed: Mapping[str, Value]
    watching: Collection[str]  # the rules that follow one value of their keys
    permitted: Term = t.TRUE
    asked: Term = t.FALSE
    requires: Term = t.TRUE
    affordable: Term = t.TRUE
    in_range: Term = t.TRUE
    entries: dict[str, Term] = field(default_factory=dict)  # permission id -> it matches the call
    would_break: dict[tuple[str, str], Term] = field(default_factory=dict)  # by an entry and a rule that it enforces
    fits: dict[str, Term] = field(default_factory=dict)  # budget id -> it affords the call
    updates: dict[int, Term] = field(default_factory=dict)
    deliveries: list[tuple[str, Term, Mapping[str, Term]]] = field(default_factory=list)  # store, when, labels
    breaks: dict[str, Term] = field(default_factory=dict)
    watched: dict[str, Term] = field(default_factory=dict)  # watched rule id -> `breaks` is exact for this call
    completes: dict[str, Term] = field(default_factory=dict)
    guesses: dict[int, GuessTests] = field(default_factory=dict)  # by the variable that stands for each
    rival: CallFamily | None = None  # the same calls under other permissions and budgets
    success: CallFamily | None = None  # if these calls fail, the same calls where they succeed
    has_still_facts: bool = False  # volatile cells are read and written like any others
    is_stopped: bool = False  # the calls are only attempted

    def __post_init__(self) -> None:
        encoding, action = self.encoding, self.action
        self.free = {name: declared for name, declared in action.args.items() if name not in self.fixed}
        self.names = {ACTOR: Typed(encoding.code(self.actor), action.by)}
        for name, value in self.fixed.items():
            self.names[name] = Typed(encoding.code(value, action.args[name]), action.args[name])
        free, self.params = encoding.parameters(self.free)
        self._volatile: dict[int, Term] = {}  # the parameter for each volatile variable, after those of the arguments
        self.names |= free
        self.names |= zip(action.lookups, encoding.typed(list(action.lookups.values()), self.names), strict=True)

    def keys(self, keys: Keys) -> list[Typed | None]:
        """The value of each key, or None where the call lacks an argument for it."""
        return [self._key(key) if self.action.fields.keys() >= {*key.names()} else None for key in keys.values()]

    def _key(self, key: Node) -> Typed:
        return self.names[key.value] if key.op == "name" else self.encoding.typed([key], self.names)[0]

    def term(self, expression: Expression) -> Term:
        return self.encoding.expression(expression.root, self.names)

    def matches(self, pattern: Pattern | None) -> Term:
        """The condition under which the call matches the pattern."""
        return self.term(pattern.when) if pattern and self.action.id in pattern.covers else t.FALSE

    def pending(self, number: int) -> Term:
        """The value of a variable after the assignments so far."""
        return self.updates.get(number, self.encoding.read(number))

    def assign(self, number: int, condition: Term, value: Term) -> None:
        """Set a variable where the condition holds. A later assignment overrides an earlier one."""
        self.updates[number] = t.ite(condition, value, self.pending(number))

    @property
    def judged_as(self) -> CallFamily:
        """Nobody knows beforehand that a call will fail, so the approver judges it as the success."""
        return self.success or self

    def with_still_facts(self, *, is_stopped: bool = False) -> CallFamily:
        """The same calls, for a stretch of a path in which no volatile cell changes by itself."""
        still = copy.copy(self)
        still._volatile, still.has_still_facts, still.is_stopped = {}, True, is_stopped
        return still

    def move(self, guard: Term, updates: Mapping[int, Term] = FrozenMap()) -> Move:
        """A move of these calls, with a parameter in place of each volatile variable that it reads.

        A volatile cell may change again before anything else reads it, so an update of one is left out.
        """
        encoding = self.encoding
        volatile = encoding.volatile
        if self.has_still_facts:  # which leaves the guesses
            volatile = {number for number in volatile if encoding.keys[number][0] != "cell"}
        if not volatile:
            return Move(self.params, guard, tuple(updates.items()))
        made = sorted(t.variables_of(guard) & self.guesses.keys())
        guard = t.and_(guard, *(t.or_(encoding.read(each), self.guesses[each].necessary) for each in made))
        kept = [(number, value) for number, value in updates.items() if number not in volatile]
        read = t.variables_of(guard).union(*(t.variables_of(value) for _, value in kept))
        for number in sorted((read & volatile) - self._volatile.keys()):
            self._volatile[number] = t.param(len(self.params) + len(self._volatile), *encoding.variables[number][:2])
        chosen = t.Substitution(self._volatile)
        domains = (range(encoding.variables[n].low, encoding.variables[n].high + 1) for n in self._volatile)
        return Move((*self.params, *domains), chosen(guard), tuple((n, chosen(value)) for n, value in kept))

    def whatever_is_guessed(self, move: Move) -> Move:
        """One of this family's moves, less the calls that might rest on a wrong guess.

        A guess of "no" must be right. Where the guess is "yes", the call must be possible either way.
        """
        guard = move.guard
        for number, guess in self.guesses.items():
            if isinstance(flag := self._volatile.get(number), t.Op) and flag.data in t.params_of(guard):
                no, yes = (t.Substitution(params={flag.data: value})(guard) for value in (t.FALSE, t.TRUE))
                guard = t.and_(no, t.ite(flag, yes, guess.sufficient))
        return self.move(guard, dict(move.updates)) if guard != move.guard else move

    def volatile_values(self, params: Sequence[int]) -> dict[int, int]:
        """The values that these parameters of one of this family's moves give to volatile variables."""
        return dict(zip(self._volatile, params[len(self.params) :], strict=False))

    def arguments(self, params: Sequence[int]) -> dict[str, Value]:
        """The arguments of the one call that these values of the parameters choose."""
        chosen = {**self.fixed, **self.encoding.decode_parameters(self.free, params)}
        return {name: chosen[name] for name in self.action.args}
