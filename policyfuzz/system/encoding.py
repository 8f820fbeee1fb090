"""Values as integers, and the parts of the state as numbered variables."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, assert_never

from policyfuzz.language.expressions import Node
from policyfuzz.language.spec import Model
from policyfuzz.language.templates import Template
from policyfuzz.language.values import Type, Value
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Domain, Spend, Variable, paced

Key = tuple[Value, ...]


class Typed(NamedTuple):
    term: Term
    type: Type


Names = Mapping[str, Typed]

_OPERATIONS: dict[str, Callable[..., Term]] = {
    "==": t.equal,
    "!=": lambda a, b: t.not_(t.equal(a, b)),
    "<=": t.at_most,
    ">=": lambda a, b: t.at_most(b, a),
    "<": lambda a, b: t.not_(t.at_most(b, a)),
    ">": lambda a, b: t.not_(t.at_most(a, b)),
    "not": t.not_,
    "neg": lambda a: t.subtract(0, a),
    "+": t.add,
    "*": lambda factor, a: t.weighted([(factor, a)]),
    "min": lambda *operands: _balanced(t.minimum, operands),
    "max": lambda *operands: _balanced(t.maximum, operands),
    "and": t.and_,
    "or": t.or_,
    "if": t.ite,
    "any": t.or_,
    "all": t.and_,
    "sum": t.add,
}


def _balanced(combine: Callable[[Term, Term], Term], terms: Sequence[Term]) -> Term:
    half = len(terms) // 2
    return combine(_balanced(combine, terms[:half]), _balanced(combine, terms[half:])) if half else terms[0]


class Encoding:
    """Numbers each name once, so names of different types compare directly. Variables are made on first use."""

    def __init__(self, model: Model, spend: Spend) -> None:
        self.model, self._spend = model, spend
        self.variables: list[Variable] = []
        self.keys: list[tuple[Hashable, ...]] = []
        self._numbers: dict[Hashable, int] = {}
        self._terms: list[Term] = []
        self._codes: dict[str, int] = {}
        self._names: list[str] = []
        self._domains: dict[Type, Domain] = {}
        for variable in model.state.values():  # first, so that a cell's names are neighbours and need few bits
            self.domain(variable.type)

    def code(self, value: Value) -> int:
        if not isinstance(value, str):
            return int(value)
        if value not in self._codes:
            self._codes[value] = len(self._names)
            self._names.append(value)
        return self._codes[value]

    def decode(self, code: int, declared: Type) -> Value:
        return self._names[code] if declared.kind == "name" else bool(code) if declared.kind == "bool" else code

    def domain(self, declared: Type) -> Domain:
        if isinstance(declared.values, range):
            return declared.values
        if declared not in self._domains:
            codes = tuple(sorted(map(self.code, declared.values)))
            dense = codes[-1] - codes[0] + 1 == len(codes)
            self._domains[declared] = range(codes[0], codes[-1] + 1) if dense else codes
        return self._domains[declared]

    def number(self, key: tuple[Hashable, ...], low: int, high: int, initial: int | None) -> int:
        if key not in self._numbers:
            if len(self.variables) % 1024 == 1023:  # a table with several indexes is filled by many short loops
                self._spend(0)
            self._numbers[key] = len(self.variables)
            self._terms.append(t.var(len(self.variables), low, high))
            self.variables.append(Variable(low, high, initial))
            self.keys.append(key)
        return self._numbers[key]

    def read(self, number: int) -> Term:
        return self._terms[number]

    def cell(self, name: str, index: Key) -> int:
        if (known := self._numbers.get(("cell", name, index))) is not None:
            return known
        variable = self.model.state[name]
        domain = self.domain(variable.type)
        return self.number(("cell", name, index), domain[0], domain[-1], self.code(variable.initial(index)))

    def initial_cells(self, names: Collection[str]) -> dict[int, Term]:
        """The starting value of each cell of these state variables that has a number so far."""
        cells = (number for number, key in enumerate(self.keys) if key[0] == "cell" and key[1] in names)
        return {number: self.variables[number].initial or 0 for number in cells}

    def label(self, holder: str, label: str) -> int:
        return self.number(("label", holder, label), 0, 1, int(label in self.model.initial_labels(holder)))

    def options(self, choice: Typed, within: Type) -> list[Value]:
        """The values of `within` that `choice` could take."""
        if isinstance(choice.term, int):
            value = self.decode(choice.term, choice.type)
            return [value] if value in within else []
        narrower, wider = sorted((choice.type, within), key=lambda each: each.size)
        values = paced(narrower.values, self._spend)
        return [each for each in values if each in wider and t.equal(choice.term, self.code(each)) != t.FALSE]

    def cases(self, choices: Sequence[Typed | None], types: Sequence[Type]) -> Iterator[tuple[Key, Term]]:
        """Each key that `choices` could form, with the condition under which they do. None agrees with every value."""
        if not choices:
            yield (), t.TRUE
            return
        first = choices[0]
        for value in paced(types[0].values if first is None else self.options(first, types[0]), self._spend):
            test = t.TRUE if first is None else t.equal(first.term, self.code(value))
            for rest, condition in self.cases(choices[1:], types[1:]):
                yield (value, *rest), t.and_(test, condition)

    def lookup(self, choices: Sequence[Typed], types: Sequence[Type], read: Callable[[Key], Term]) -> Term:
        """`read(key)` for the key that `choices` form."""

        def under(prefix: Key) -> Term:
            if len(prefix) == len(choices):
                return read(prefix)
            choice, within = choices[len(prefix)], types[len(prefix)]
            values = paced(self.options(choice, within) or [within.values[0]], self._spend)
            return t.select(choice.term, {self.code(value): under((*prefix, value)) for value in values})

        return under(())

    def expression(self, node: Node, names: Names) -> Term:
        match node.op:
            case "literal":
                return self.code(node.value)
            case "name":
                return names[node.value].term
            case "cell" if not node.operands:
                return self.read(self.cell(node.value, ()))
            case "cell":
                per = self.model.state[node.value].per
                choices = self.typed(node.operands, names)
                return self.lookup(choices, per, lambda at: self.read(self.cell(node.value, at)))
            case "holds":
                types = [operand.type for operand in node.operands]
                choices = self.typed(node.operands, names)
                return self.lookup(choices, types, lambda pair: self.read(self.label(str(pair[1]), str(pair[0]))))
            case "in":
                return t.one_of(self.expression(node.operands[0], names), [self.code(value) for value in node.value])
            case "any" | "all" | "sum":
                variable, over = node.value
                values = paced(over.values, self._spend)
                scopes = ({**names, variable: Typed(self.code(value), over)} for value in values)
                return _OPERATIONS[node.op](*(self.expression(node.operands[0], scope) for scope in scopes))
            case (
                "if" | "and" | "or" | "not" | "neg" | "+" | "*" | "min" | "max" | "==" | "!=" | "<" | "<=" | ">" | ">="
            ):
                return _OPERATIONS[node.op](*[self.expression(operand, names) for operand in node.operands])
            case _:
                assert_never(node.op)

    def typed(self, nodes: Sequence[Node], names: Names) -> list[Typed]:
        return [Typed(self.expression(node, names), node.type) for node in nodes]

    def expansions(self, template: Template, names: Names) -> Iterator[tuple[str, Term]]:
        """Each text that the template could become, with the condition under which it does."""
        choices = [names[name] for name in template.fields]
        for key, condition in self.cases(choices, [choice.type for choice in choices]):
            yield template.fill(dict(zip(template.fields, key, strict=True))), condition

    def matches(self, template: Template, pattern: str, names: Names) -> Term:
        if pattern == "*":
            return t.TRUE
        types = {
            name: Type.of([self.decode(term, declared)]) if isinstance(term, int) else declared
            for name, (term, declared) in ((name, names[name]) for name in template.fields)
        }
        return t.any_of(
            t.all_of(t.one_of(names[name].term, self.domain(subset)) for name, subset in way.items())
            for way in template.ways_to_match(pattern, types)
        )
