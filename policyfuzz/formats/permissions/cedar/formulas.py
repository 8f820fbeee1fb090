"""The conditions that Cedar's expressions are translated to.

A formula has no `not`: each comparison carries its opposite. So a formula only gets truer when a part of it does, and
a `Gap`, which stands for what could not be translated, has a safe side. With every gap true a permit allows at least
what Cedar's does, and with every gap false a forbid refuses at most what Cedar's does.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

_MOST_TESTS = 2000
_DEEPEST = 30


class FormulaTooLargeError(Exception):
    pass


@dataclass(frozen=True)
class Atom:
    """A test in the project's own expression language, and the test that is true when it is false."""

    text: str
    opposite: str

    def negated(self) -> Atom:
        return Atom(self.opposite, self.text)


@dataclass(frozen=True)
class Gap:
    """Something that may be true or false for all that the model knows."""

    reason: str


@dataclass(frozen=True)
class CallCountGap(Gap):
    """Strands' count of a tool's calls is at most `limit`, or is above it. A budget can sometimes stand for this."""

    limit: int
    is_within: bool


@dataclass(frozen=True)
class Junction:
    word: Literal["and", "or"]
    parts: tuple[Formula, ...]
    size: int = field(compare=False)
    depth: int = field(compare=False)


Formula = bool | Atom | Gap | Junction


def all_of(*parts: Formula) -> Formula:
    return _joined("and", parts)


def any_of(*parts: Formula) -> Formula:
    return _joined("or", parts)


def operands(formula: Formula, word: str) -> tuple[Formula, ...]:
    return formula.parts if isinstance(formula, Junction) and formula.word == word else (formula,)


def _joined(word: Literal["and", "or"], given: Iterable[Formula]) -> Formula:
    """The order is kept, since a test that a value is not none must stay before the tests that use the value."""
    neutral = word == "and"
    parts = dict.fromkeys(part for each in given for part in operands(each, word) if part is not neutral)
    if (not neutral) in parts or any(isinstance(each, Atom) and each.negated() in parts for each in parts):
        return not neutral
    # By absorption, `a and (a or b)` is `a`.
    kept = [each for each in parts if not (isinstance(each, Junction) and any(own in parts for own in each.parts))]
    if len(kept) < 2:
        return kept[0] if kept else neutral
    inner = [each for each in kept if isinstance(each, Junction)]
    size = len(kept) + sum(each.size for each in inner)
    depth = 1 + max((each.depth for each in inner), default=0)
    if size > _MOST_TESTS or depth > _DEEPEST:
        raise FormulaTooLargeError
    return Junction(word, tuple(kept), size, depth)


def simplified(formula: Formula, known: frozenset[Atom] = frozenset()) -> Formula:
    """Without the comparisons that earlier ones have settled, as in `a and (a or b)` and `a or (not a and b)`."""
    if isinstance(formula, Atom):
        return True if formula in known else False if formula.negated() in known else formula
    if not isinstance(formula, Junction):
        return formula
    parts: list[Formula] = []
    for each in formula.parts:
        parts.append(part := simplified(each, known))
        if isinstance(part, Atom):
            known |= {part if formula.word == "and" else part.negated()}
    return _joined(formula.word, parts)


def gaps_in(formula: Formula) -> Iterator[Gap]:
    if isinstance(formula, Gap):
        yield formula
    elif isinstance(formula, Junction):
        for part in formula.parts:
            yield from gaps_in(part)


def with_gaps_as(formula: Formula, value: bool) -> Formula:
    if isinstance(formula, Junction):
        return _joined(formula.word, [with_gaps_as(each, value) for each in formula.parts])
    return value if isinstance(formula, Gap) else formula


def implies(one: Formula, other: Formula) -> bool:
    """Whether their forms alone show that `other` is true wherever `one` is. False means only that they do not."""
    if one is False or other is True or one == other:
        return True
    if isinstance(one, Junction) and one.word == "or":
        return all(implies(each, other) for each in one.parts)
    if isinstance(other, Junction) and other.word == "and":
        return all(implies(one, each) for each in other.parts)
    if isinstance(other, Junction) and any(implies(one, each) for each in other.parts):
        return True
    return isinstance(one, Junction) and other in one.parts


def formula_text(formula: Formula) -> str:
    """A formula without gaps, as the `when` of a permission."""
    assert not isinstance(formula, Gap)
    if isinstance(formula, Junction):
        texts = (
            f"({formula_text(each)})" if isinstance(each, Junction) else formula_text(each) for each in formula.parts
        )
        return f" {formula.word} ".join(texts)
    return formula.text if isinstance(formula, Atom) else str(formula).lower()


@dataclass(frozen=True)
class Truth:
    """When a Cedar test is true, when false, and when either of the two. Otherwise it is an error."""

    true: Formula
    false: Formula
    defined: Formula = True

    @staticmethod
    def of(test: bool | Atom | Gap) -> Truth:
        """For a test that cannot be an error."""
        if isinstance(test, Gap):
            return Truth(test, test)
        return Truth(test, test.negated() if isinstance(test, Atom) else not test)

    def negated(self) -> Truth:
        return Truth(self.false, self.true, self.defined)

    def and_then(self, other: Truth) -> Truth:
        """Cedar's `&&`, which evaluates its right side only if the left is true."""
        defined = self.defined
        if other.defined is not True and not implies(self.true, other.defined):
            defined = simplified(any_of(self.false, all_of(self.true, other.defined)))
        return Truth(all_of(self.true, other.true), any_of(self.false, all_of(self.defined, other.false)), defined)


ERROR = Truth(False, False, False)


def by_cases(cases: Iterable[tuple[Formula, Truth]]) -> Truth:
    """The truth of the case that holds. No two hold at once, and it is an error if none does."""
    listed = list(cases)
    return Truth(
        any_of(*(all_of(guard, each.true) for guard, each in listed)),
        any_of(*(all_of(guard, each.false) for guard, each in listed)),
        any_of(*(all_of(guard, each.defined) for guard, each in listed)),
    )


def all_true(tests: Iterable[Truth]) -> Truth:
    """Cedar's `&&` over several tests. Those after one that cannot be true are not taken from `tests`."""
    result = Truth.of(True)
    for each in tests:
        result = result.and_then(each)
        if result.true is False:
            break
    return result


def any_true(tests: Iterable[Truth]) -> Truth:
    return all_true(each.negated() for each in tests).negated()
