"""A family of calls while it is compiled: one actor, one action, some arguments fixed and the rest parameters."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from policyfuzz.language.expressions import ACTOR, Expression
from policyfuzz.language.spec import Action, Pattern
from policyfuzz.language.values import Value
from policyfuzz.system import terms as t
from policyfuzz.system.encoding import Encoding, Typed
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Domain


@dataclass(eq=False)
class CallFamily:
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
    updates: dict[int, Term] = field(default_factory=dict)
    deliveries: list[tuple[str, Term, dict[str, Term]]] = field(default_factory=list)  # store, when, labels carried
    breaks: dict[str, Term] = field(default_factory=dict)
    watched: dict[str, Term] = field(default_factory=dict)  # rule id -> `breaks` tells the truth about this call
    completes: dict[str, Term] = field(default_factory=dict)
    rival: CallFamily | None = None  # the same calls under other permissions and budgets

    def __post_init__(self) -> None:
        encoding = self.encoding
        self.free = [name for name in self.action.args if name not in self.fixed]
        self.params: tuple[Domain, ...] = tuple(encoding.domain(self.action.args[name]) for name in self.free)
        self.names = {ACTOR: Typed(encoding.code(self.actor), self.action.by)}
        self.names |= {name: Typed(encoding.code(value), self.action.args[name]) for name, value in self.fixed.items()}
        for number, (name, domain) in enumerate(zip(self.free, self.params, strict=True)):
            self.names[name] = Typed(t.param(number, domain[0], domain[-1]), self.action.args[name])

    def term(self, expression: Expression) -> Term:
        return self.encoding.expression(expression.root, self.names)

    def matches(self, pattern: Pattern | None) -> Term:
        return self.term(pattern.when) if pattern and self.action.id in pattern.actions else t.FALSE

    def pending(self, number: int) -> Term:
        """The value of a variable after the assignments so far."""
        return self.updates.get(number, self.encoding.read(number))

    def assign(self, number: int, condition: Term, value: Term) -> None:
        self.updates[number] = t.ite(condition, value, self.pending(number))

    def arguments(self, params: Sequence[int]) -> dict[str, Value]:
        chosen = dict(zip(self.free, params, strict=True))
        return {
            name: self.encoding.decode(chosen[name], declared) if name in chosen else self.fixed[name]
            for name, declared in self.action.args.items()
        }
