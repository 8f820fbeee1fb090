"""Values as integers, expressions as terms, and the parts of the state as numbered variables.

A name is a number, and a set is one flag for each possible member. A lookup such as `paid[order]`, where the order is
not fixed, becomes a choice among the cells that it could mean. A loop is written out, once for each value.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, assert_never

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.periods import Period
from policyfuzz.language.spec import Budget, CumulativeLimit, Goal, Model, RuleEntry
from policyfuzz.language.templates import Template
from policyfuzz.language.values import Type, Value, as_set
from policyfuzz.system import terms as t
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Domain, IntVariable, Peer, Quantifier, Scopes, Spend, paced

KeyValues = tuple[Value, ...]
"""The index of a cell, or the values of a rule's or a budget's keys."""

_REMEMBERED = 50_000


class Typed(NamedTuple):
    """A term with the type of the value that it encodes.

    A set has no single term. `members` says instead, for each value that it could hold, whether it does.
    """

    term: Term
    type: Type
    members: Mapping[Value, Term] = FrozenMap()


TypedNames = Mapping[str, Typed]
"""What each name in an expression stands for: the actor, the arguments and the variables of loops."""

_OPERATIONS: dict[str, Callable[..., Term]] = {
    "<=": t.at_most,
    ">=": lambda a, b: t.at_most(b, a),
    "<": lambda a, b: t.not_(t.at_most(b, a)),
    ">": lambda a, b: t.not_(t.at_most(a, b)),
    "not": t.not_,
    "neg": lambda a: t.subtract(0, a),
    "+": t.add,
    "min": lambda *operands: _balanced(t.minimum, operands),
    "max": lambda *operands: _balanced(t.maximum, operands),
    "and": t.and_,
    "or": t.or_,
    "any": t.or_,
    "all": t.and_,
    "sum": t.add,
}


def _balanced(combine: Callable[[Term, Term], Term], terms: Sequence[Term]) -> Term:
    half = len(terms) // 2
    return combine(_balanced(combine, terms[:half]), _balanced(combine, terms[half:])) if half else terms[0]


class Encoding:
    """Numbers each name once, so names of different types compare directly. Variables are made on first use.

    The none of an optional type is the number just below its values. That may be a plain value of another type, so
    optional values are compared by `equal`, and go from one type to another by `converted`.
    """

    def __init__(self, model: Model, spend: Spend) -> None:
        assert not model.open_types, "an open type has no numbers; compile a finite instance"
        self.model, self.spend = model, spend
        self.unread: frozenset[str] = frozenset()  # stores whose labels are not kept
        self.unwritten: frozenset[str] = frozenset()  # stores that always hold what they start with
        self.variables: list[IntVariable] = []
        self.keys: list[tuple[Hashable, ...]] = []
        self.own: set[int] = set()  # the variables that each conversation has for itself
        self.periodic: dict[int, Period] = {}  # the totals that start again with each period
        self.volatile: set[int] = set()  # no move writes these, and each call has parameters in their place
        self._peers: dict[int, Peer] = {}
        self._numbers: dict[Hashable, int] = {}
        self._terms: list[Term] = []
        self._codes: dict[str, int] = {}
        self._names: list[str] = []
        self._domains: dict[Type, Domain] = {}
        self._names_in: dict[int, tuple[Node, list[str]]] = {}  # by id, holding the node so that its id stays taken
        self._remembered: dict[Hashable, tuple[Term, TypedNames]] = {}  # likewise for the types of the names
        for variable in model.state.values():  # first, so that a cell's names are neighbours and need few bits
            self.domain(variable.type)

    def code(self, value: Value, declared: Type | None = None) -> int:
        """The number of a value. The type is needed only for none, whose number depends on it."""
        assert not isinstance(value, tuple)
        if value is None:
            return self.domain(declared)[0] if declared and declared.kind == "optional" else 0
        if not isinstance(value, str):
            return int(value)
        if value not in self._codes:
            self._codes[value] = len(self._names)
            self._names.append(value)
        return self._codes[value]

    def decode(self, code: int, declared: Type) -> Value:
        if declared.may_be_none and code == self.code(None, declared):
            return None
        kind = declared.element.kind
        return self._names[code] if kind == "name" else bool(code) if kind == "bool" else code

    def parameters(self, types: Mapping[str, Type]) -> tuple[dict[str, Typed], tuple[Domain, ...]]:
        """Each of these as a parameter, or a set as one flag for each member, and the domains of all those."""
        names: dict[str, Typed] = {}
        domains: list[Domain] = []

        def fresh(domain: Domain) -> Term:
            domains.append(domain)
            return t.param(len(domains) - 1, domain[0], domain[-1])

        for name, declared in types.items():
            if declared.kind == "set":
                names[name] = Typed(0, declared, {member: fresh(range(2)) for member in declared.element.values})
            else:
                names[name] = Typed(fresh(self.domain(declared)), declared)
        return names, tuple(domains)

    def decode_parameters(self, types: Mapping[str, Type], params: Sequence[int]) -> dict[str, Value]:
        codes = iter(params)
        return {
            name: as_set([member for member in declared.element.values if next(codes)])
            if declared.kind == "set"
            else self.decode(next(codes), declared)
            for name, declared in types.items()
        }

    def domain(self, declared: Type) -> Domain:
        """The numbers of a type's values, in ascending order."""
        if isinstance(declared.values, range):
            return declared.values
        if declared.kind == "optional":
            plain = self.domain(declared.element)
            return range(plain.start - 1, plain.stop) if isinstance(plain, range) else (plain[0] - 1, *plain)
        if declared not in self._domains:
            codes = tuple(sorted(map(self.code, declared.values)))
            dense = codes[-1] - codes[0] + 1 == len(codes)
            self._domains[declared] = range(codes[0], codes[-1] + 1) if dense else codes
        return self._domains[declared]

    def number(self, key: tuple[Hashable, ...], low: int, high: int, initial: int | None, *, own: bool) -> int:
        """The number of the variable with this key, such as `("cell", name, index)`. It is made if it is new.

        `own` says that each conversation has its own. It has no default, since either mistake could give a false proof.
        """
        if key not in self._numbers:
            if len(self.variables) % 1024 == 1023:  # a table with several indexes is filled by many short loops
                self.spend(0)
            self._numbers[key] = len(self.variables)
            self._terms.append(t.var(len(self.variables), low, high))
            self.variables.append(IntVariable(low, high, initial))
            self.keys.append(key)
            if own:
                self.own.add(self._numbers[key])
        return self._numbers[key]

    def peer(self, quantifier: Quantifier, of: int | None) -> Term:
        """Read a conversation's copy of a variable or, for None, whether that conversation is the caller's."""
        low, high = (0, 1) if of is None else self.variables[of][:2]
        number = self.number(("peer", quantifier, () if of is None else self.keys[of]), low, high, None, own=False)
        self._peers[number] = Peer(number, quantifier, of)
        return self.read(number)

    @property
    def scopes(self) -> Scopes:
        """Of the variables so far."""
        return Scopes(frozenset(self.own), tuple(self._peers.values()))

    def read(self, number: int) -> Term:
        return self._terms[number]

    def cell(self, name: str, index: KeyValues) -> int:
        if (known := self._numbers.get(("cell", name, index))) is not None:
            return known
        variable = self.model.state[name]
        domain = self.domain(variable.type)
        start = None if variable.unknown else self.code(variable.initial(index), variable.type)
        own = self.model.is_per_conversation(variable)
        number = self.number(("cell", name, index), domain[0], domain[-1], start, own=own)
        if variable.volatile:
            self.volatile.add(number)
        if variable.unknown and not isinstance(domain, range):  # it may start in a gap, which reads as the first value
            self._terms[number] = t.ite(t.one_of(self._terms[number], domain), self._terms[number], domain[0])
        return number

    def initial_cells(self, names: Collection[str]) -> dict[int, Term]:
        """The starting value of each cell of these state variables that has a number so far."""
        cells = (number for number, key in enumerate(self.keys) if key[0] == "cell" and key[1] in names)
        return {number: start for number in cells if (start := self.variables[number].initial) is not None}

    def label(self, holder: str, label: str) -> int:
        assert holder not in self.unread, f"the labels of {holder} are read after all"
        is_held = label in self.model.initial_labels(holder)
        own = self.model.holds_per_conversation(holder)
        return self.number(("label", self.model.holder(holder), label), 0, 1, int(is_held), own=own)

    def history(self, owner: Budget | RuleEntry | Goal, key: tuple[Hashable, ...], high: int) -> int:
        """A variable from 0 to `high` in which a budget, a rule or a goal remembers calls. It starts at 0."""
        number = self.number(key, 0, high, 0, own=self.model.is_per_conversation(owner))
        if isinstance(owner, Budget | CumulativeLimit) and owner.period:
            self.periodic[number] = owner.period
        return number

    def guess(self, key: tuple[Hashable, ...]) -> int:
        """A flag that each call may take to be true or false, as it may a volatile cell."""
        self.volatile.add(number := self.number(key, 0, 1, None, own=False))
        return number

    def is_value(self, choice: Typed, value: Value) -> Term:
        if isinstance(value, tuple):
            tests = (held if member in value else t.not_(held) for member, held in choice.members.items())
            return t.all_of(tests) if value in choice.type else t.FALSE
        if choice.type.may_be_none or value is None:
            return t.equal(choice.term, self.code(value, choice.type)) if value in choice.type else t.FALSE
        return t.equal(choice.term, self.code(value))

    def equal(self, left: Typed, right: Typed) -> Term:
        if left.type.kind == "set":
            members = dict.fromkeys([*left.members, *right.members])
            return t.all_of(t.equal(left.members.get(each, 0), right.members.get(each, 0)) for each in members)
        if left.type == right.type or not (left.type.may_be_none or right.type.may_be_none):
            return t.equal(left.term, right.term)
        nones = [self.is_value(each, None) for each in (left, right)]
        return t.or_(t.all_of(nones), t.and_(*map(t.not_, nones), t.equal(left.term, right.term)))

    def converted(self, choice: Typed, wanted: Type) -> Term:
        """The same value as one of the wanted type, or a number outside that type if it has no such value."""
        if wanted.kind != "optional" or choice.type == wanted:
            return choice.term
        plain = choice.term
        if choice.type.kind != "none" and not wanted.element.includes(choice.type.element):
            plain = t.ite(t.equal(plain, self.code(None, wanted)), self.domain(wanted)[-1] + 1, plain)
        return t.ite(self.is_value(choice, None), self.code(None, wanted), plain)

    def options(self, choice: Typed, within: Type) -> list[Value]:
        """The values of `within` that `choice` could take."""
        if isinstance(choice.term, int) and not choice.members:
            value = self.decode(choice.term, choice.type)
            return [value] if value in within else []
        narrower, wider = sorted((choice.type, within), key=lambda each: each.size)
        values = paced(narrower.values, self.spend)
        return [each for each in values if each in wider and self.is_value(choice, each) != t.FALSE]

    def cases(self, choices: Sequence[Typed | None], types: Sequence[Type]) -> Iterator[tuple[KeyValues, Term]]:
        """Each key that `choices` could form, with the condition under which they do. None agrees with every value."""
        if not choices:
            yield (), t.TRUE
            return
        first = choices[0]
        for value in paced(types[0].values if first is None else self.options(first, types[0]), self.spend):
            test = t.TRUE if first is None else self.is_value(first, value)
            for rest, condition in self.cases(choices[1:], types[1:]):
                yield (value, *rest), t.and_(test, condition)

    def lookup(self, choices: Sequence[Typed], types: Sequence[Type], read: Callable[[KeyValues], Term]) -> Term:
        """`read(key)` for the key that `choices` form."""

        def under(prefix: KeyValues) -> Term:
            if len(prefix) == len(choices):
                return read(prefix)
            choice, within = choices[len(prefix)], types[len(prefix)]
            values = self.options(choice, within) or [within.values[0]]
            if len(values) == 1:
                return under((*prefix, values[0]))
            cases = {self.code(value): under((*prefix, value)) for value in paced(values, self.spend)}
            return t.select(choice.term, cases)

        return under(())

    def expression(self, node: Node, names: TypedNames) -> Term:
        """The term for an expression. Each part is worked out once for all the families that agree on its names."""
        if not node.operands:
            return self._translate(node, names)
        if id(node) not in self._names_in:
            self._names_in[id(node)] = node, node.names()
        used = map(names.get, self._names_in[id(node)][1])  # the variable of an inner loop is not among `names`
        key = (id(node), *[each and (each.term, id(each.type), *each.members.items()) for each in used])
        if (known := self._remembered.get(key)) is None:
            if len(self._remembered) >= _REMEMBERED:
                self._remembered.clear()
            known = self._remembered[key] = self._translate(node, names), names
        return known[0]

    def _translate(self, node: Node, names: TypedNames) -> Term:
        match node.op:
            case "literal":
                return self.code(node.value)
            case "name":
                return self.converted(names[node.value], node.type)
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
                term, declared, _ = self.typed(node.operands, names)[0]
                possible = (each for each in node.value if not declared.may_be_none or each in declared)
                return t.one_of(term, [self.code(value, declared) for value in possible])
            case "has":
                member, held = self.typed(node.operands[:1], names)[0], names[node.operands[1].value].members
                possible = (each for each in self.options(member, node.operands[1].type.element) if each in held)
                return t.any_of(t.and_(self.is_value(member, each), held[each]) for each in possible)
            case "some":
                (optional,) = self.typed(node.operands, names)
                if node.type.kind == "bool":
                    return self.is_value(optional, True)
                return t.ite(self.is_value(optional, None), self.code(node.type.values[0]), optional.term)
            case "if":
                test, *branches = self.typed(node.operands, names)
                return t.ite(test.term, *(self.converted(each, node.type) for each in branches))
            case "==" | "!=":
                are_equal = self.equal(*self.typed(node.operands, names))
                return are_equal if node.op == "==" else t.not_(are_equal)
            case "*":
                return self._product(*self.typed(node.operands, names))
            case "any" | "all" | "sum":
                variable, over = node.value
                self.spend(over.size // 2)
                values = paced(over.values, self.spend)
                scopes = ({**names, variable: Typed(self.code(value), over)} for value in values)
                return _OPERATIONS[node.op](*(self.expression(node.operands[0], scope) for scope in scopes))
            case "and" | "or" | "not" | "neg" | "+" | "min" | "max" | "<" | "<=" | ">" | ">=":
                return _OPERATIONS[node.op](*[self.expression(operand, names) for operand in node.operands])
            case _:
                assert_never(node.op)

    def _product(self, factor: Typed, other: Typed) -> Term:
        """Engines know only multiples of a term, so there is a case for each value of the factor."""
        for known, rest in ((factor.term, other.term), (other.term, factor.term)):
            if isinstance(known, int):
                return t.weighted([(known, rest)])
        return t.select(factor.term, {value: t.weighted([(value, other.term)]) for value in factor.type.values})

    def typed(self, nodes: Sequence[Node], names: TypedNames) -> list[Typed]:
        return [Typed(self.expression(node, names), node.type) for node in nodes]

    def expansions(self, template: Template, names: TypedNames) -> Iterator[tuple[str, Term]]:
        """Each text that the template could become, with the condition under which it does."""
        if not template.fields:
            yield template.parts[0], t.TRUE
            return
        choices = [names[name] for name in template.fields]
        for key, condition in self.cases(choices, [choice.type for choice in choices]):
            yield template.fill(dict(zip(template.fields, key, strict=True))), condition

    def matches(self, template: Template, pattern: str, names: TypedNames) -> Term:
        """The condition under which the filled template matches a permission's resource pattern."""
        if pattern == "*":
            return t.TRUE
        types = {
            name: Type.of([self.decode(term, declared)]) if isinstance(term, int) else declared
            for name, (term, declared, _) in ((name, names[name]) for name in template.fields)
        }
        return t.any_of(
            t.all_of(self._is_among(names[name], subset) for name, subset in way.items())
            for way in template.ways_to_match(pattern, types)
        )

    def _is_among(self, choice: Typed, subset: Type) -> Term:
        if subset.may_be_none:
            return t.any_of(self.is_value(choice, value) for value in subset.values)
        return t.one_of(choice.term, self.domain(subset))
