"""The conditions of two versions of a project as Z3 formulas about one call in one state.

The state is any that the types allow, reachable or not. So "no example exists" is a proof, and an example is only a
reason to look again.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import z3

from policyfuzz.checking.routes.dependencies import ALLOW, ASK, DENY, enforced_on, entries_for, meaning_of, rank
from policyfuzz.checking.run import Clock
from policyfuzz.engines import smt
from policyfuzz.language import spec as rules
from policyfuzz.language.expressions.tree import ACTOR, COMPARISONS, Node
from policyfuzz.language.spec import Action, Permission, Rule, Spec, Variable
from policyfuzz.language.values import Type, Value, value_text

# Every value is an integer. None and the names lie beyond the numbers that a project may hold.
_NONE, _FIRST_NAME = -(10**40), 10**40
_UNITS = 2_000_000  # of Z3's counted work for one question, so that every machine gives the same answer
_MOST_WRITTEN_OUT = 2000  # rounds of a loop, or cells of a table


class Prover:
    """`fixed` names the variables that nothing assigns, which each version reads with its own values.

    `changed` names those of them whose values differ.
    """

    def __init__(self, fixed: frozenset[str], changed: frozenset[str], clock: Clock) -> None:
        self.fixed, self.changed, self.clock, self.context = fixed, changed, clock, smt.new_context()
        self._names: dict[str, int] = {}
        self._unknowns: dict[object, Any] = {}

    def number(self, value: Value) -> Any:
        if isinstance(value, str):
            value = self._names.setdefault(value, _FIRST_NAME + len(self._names))
        assert not isinstance(value, tuple)
        return z3.IntVal(_NONE if value is None else int(value), self.context)

    def unknown(self, key: object, *indexes: Any) -> Any:
        """A value of which nothing is known, except that the same key and indexes give the same one."""
        if (key, len(indexes)) not in self._unknowns:
            sorts = [z3.IntSort(self.context)] * (len(indexes) + 1)
            self._unknowns[key, len(indexes)] = z3.Function(f"u{len(self._unknowns)}", *sorts)
        return self._unknowns[key, len(indexes)](*indexes)

    def all(self, parts: Iterable[Any]) -> Any:
        return z3.And(*parts, self.context)

    def any(self, parts: Iterable[Any]) -> Any:
        return z3.Or(*parts, self.context)

    def within(self, value: Any, allowed: Type) -> Any:
        if allowed.kind == "optional":
            return z3.Or(value == _NONE, self.within(value, allowed.element))
        if allowed.kind == "open":
            return value >= _FIRST_NAME
        if isinstance(allowed.values, range):
            return z3.And(value >= allowed.low, value <= allowed.high)
        return self.any(value == self.number(each) for each in allowed.values)

    def example(self, facts: Iterable[Any], shown: Mapping[str, tuple[Any, Type]]) -> str | None:
        """None if the facts cannot all hold. Otherwise words to end a sentence with, perhaps none."""
        self.clock.checkpoint()
        solver = z3.SimpleSolver(ctx=self.context)
        solver.add(*facts)
        answer = smt.check(solver, _UNITS, self.clock.should_stop)
        self.clock.after_blocking()
        if answer != z3.sat:
            return None if answer == z3.unsat else " (or so it must be assumed: the two could not be compared)"
        model, names = solver.model(), {number: name for name, number in self._names.items()}
        parts = []
        for name, (term, declared) in shown.items():
            number = model.eval(term, model_completion=True).as_long()
            plain = bool(number) if declared.element.kind == "bool" else names.get(number, number)
            parts.append(f"{name}={value_text(None if number == _NONE else plain)}")
        return f", such as {', '.join(parts)}" if parts else ""


class Reading:
    """One version's reading of a call by `actor`. `facts` gathers what the types say of the cells that were read."""

    def __init__(self, prover: Prover, spec: Spec, actor: str) -> None:
        self.prover, self.spec, self.actor = prover, spec, actor
        self.facts: list[Any] = []

    def argument(self, name: str) -> Any:
        return self.prover.number(self.actor) if name == ACTOR else self.prover.unknown(("argument", name))

    def decision(self, action: Action) -> Any:
        """DENY, ASK or ALLOW, as `simulator.semantics.would_do` decides it."""
        spec, prover = self.spec, self.prover
        if self.actor not in action.by or spec.permissions is None:
            return prover.number(ALLOW if self.actor in action.by else DENY)
        entries = entries_for(spec, action.id, self.actor)
        default = prover.number(next((rank(spec, each) for each in entries if each is spec.default), DENY))
        listed = [each for each in entries if each is not spec.default]
        matched = [(rank(spec, each), self.matches(each, action)) for each in listed if not each.breaks]

        def so_far() -> Any:
            decision = default
            for level in (ALLOW, ASK, DENY):
                is_matched = prover.any(test for own, test in matched if own == level)
                decision = z3.If(is_matched, prover.number(level), decision)
            return decision

        # A rule may demand just that a person is asked, so the entries that ask are settled before those that deny.
        for effect in ("ask", "deny"):
            if enforcing := [each for each in listed if each.breaks and each.effect == effect]:
                is_asked = so_far() == ASK
                for entry in enforcing:
                    broken = (self._breaks(rule, action, is_asked) for rule in enforced_on(entry, action, spec.model))
                    matched.append((rank(spec, entry), z3.And(self.matches(entry, action), prover.any(broken))))
        return so_far()

    def _breaks(self, rule: Rule, action: Action, is_asked: Any) -> Any:
        """Whether the call would break the rule. Only rules that mean the same are known to have the same history."""
        prover = self.prover

        def unknown(like: Rule, nodes: Iterable[Node]) -> Any:
            return prover.unknown((meaning_of(like, self.spec.model), self._version_for(nodes)))

        match rule:
            case rules.ForbiddenAction():
                return self.truth(rule.pattern.when.root)
            case rules.ApprovalRequired(approved_by=None):
                return z3.And(self.truth(rule.pattern.when.root), z3.Not(is_asked))
            case rules.CumulativeLimit():  # The total does not depend on the limit, so two limits can be compared.
                counted = [rule.pattern.when.root, *rule.keys.values()]
                total = unknown(replace(rule, limit=rules.Limit(rule.pattern.when)), counted)
                return z3.And(self.truth(rule.pattern.when.root), total > self.value(rule.limit.expression.root))
            case rules.SensitiveDataFlow():
                sinks = sorted(rule.sinks.intersection(action.targets))
                return prover.any(unknown(replace(rule, to=(sink,)), ()) == 1 for sink in sinks)
            case _:
                return unknown(rule, rules.expressions_of(rule)) == 1

    def matches(self, entry: Permission, action: Action) -> Any:
        def field(name: str) -> Any:
            return self.value(action.lookups[name]) if name in action.lookups else self.argument(name)

        prover, ways = self.prover, action.resource.ways_to_match(entry.resource, action.template_fields)
        resource = prover.any(prover.all(prover.within(field(name), way[name]) for name in way) for way in ways)
        return z3.And(resource, self.truth(entry.when.root))

    def truth(self, node: Node, bound: Mapping[str, Value] | None = None) -> Any:
        term = self._term(node, bound or {})
        return term if z3.is_bool(term) else term == 1

    def value(self, node: Node, bound: Mapping[str, Value] | None = None) -> Any:
        term = self._term(node, bound or {})
        return z3.If(term, self.prover.number(1), self.prover.number(0)) if z3.is_bool(term) else term

    def _term(self, node: Node, bound: Mapping[str, Value]) -> Any:
        prover, op, operands = self.prover, node.op, node.operands
        prover.clock.checkpoint()  # writing out loops and tables can take longer than the question itself
        if op == "has" and operands[1].op == "name":
            member = self.value(operands[0], bound)
            is_held = prover.unknown(("member", operands[1].value), member) == 1
            return z3.And(is_held, prover.within(member, operands[1].type.element))
        if any(each.type.kind == "set" for each in (node, *operands)):
            return self._opaque(node, bound)
        if op in ("any", "all", "sum"):
            return self._loop(node, bound)
        if op in ("and", "or", "not"):
            truths = [self.truth(each, bound) for each in operands]
            return z3.Not(truths[0]) if op == "not" else prover.all(truths) if op == "and" else prover.any(truths)
        values = [self.value(each, bound) for each in operands]
        match op:
            case "literal":
                return prover.number(node.value)
            case "name":
                return prover.number(bound[node.value]) if node.value in bound else self.argument(node.value)
            case "cell":
                return self._cell(self.spec.model.state[node.value], values)
            case "holds":
                return prover.unknown("holds", *values) == 1
            case "in":
                return prover.any(values[0] == prover.number(each) for each in node.value)
            case "some":
                return z3.If(values[0] == _NONE, prover.number(node.type.values[0]), values[0])
            case "if":
                return z3.If(values[0] == 1, values[1], values[2])
            case "neg":
                return -values[0]
            case "+" | "*":
                return z3.Sum(values) if op == "+" else z3.Product(values)
            case "min" | "max":
                best = values[0]
                for each in values[1:]:
                    best = z3.If(each < best if op == "min" else each > best, each, best)
                return best
            case _:
                return COMPARISONS[op](*values)

    def _loop(self, node: Node, bound: Mapping[str, Value]) -> Any:
        (variable, over), (body,) = node.value, node.operands
        if over.kind == "open" or over.size > _MOST_WRITTEN_OUT:
            return self._opaque(node, bound)
        rounds = [{**bound, variable: each} for each in over.values]
        if node.op == "sum":
            return z3.Sum([self.value(body, each) for each in rounds])
        return (self.prover.any if node.op == "any" else self.prover.all)(self.truth(body, each) for each in rounds)

    def _opaque(self, node: Node, bound: Mapping[str, Value]) -> Any:
        """What is not written out is equal in both versions only if it is the same text over the same data."""
        return self.prover.unknown((node.untyped(), tuple(bound.items()), self._version_for([node])))

    def _version_for(self, nodes: Iterable[Node]) -> Spec | None:
        """This version if the expressions read a constant that has changed, which keeps their unknowns apart."""
        cells = (each.value for node in nodes for each in node.walk() if each.op == "cell")
        return None if self.prover.changed.isdisjoint(cells) else self.spec

    def _cell(self, variable: Variable, index: list[Any]) -> Any:
        prover = self.prover
        if variable.id in prover.fixed and len(variable.overrides) <= _MOST_WRITTEN_OUT:
            value = prover.number(variable.default)
            for key, given in variable.overrides.items():
                is_here = prover.all(term == prover.number(each) for term, each in zip(index, key, strict=True))
                value = z3.If(is_here, prover.number(given), value)
            return value
        value = prover.unknown(("cell", variable.id, self.spec if variable.id in prover.changed else None), *index)
        self.facts.append(prover.within(value, variable.type))
        return value
