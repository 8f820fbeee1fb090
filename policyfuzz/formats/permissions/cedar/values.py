"""Cedar's values, as far as they are known before a call is made, and the tests on numbers and text.

Cedar sees a real call's value and the model a translated one, so these undo an argument's `scale` and `classes`.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from policyfuzz.base import caps
from policyfuzz.formats.permissions.cedar.formulas import (
    Atom,
    CallCountGap,
    Formula,
    Gap,
    Truth,
    all_of,
    any_of,
)
from policyfuzz.language.real_arguments import Path, RealArgument, TextPattern
from policyfuzz.language.values import Type, Value, value_source

DECIMAL_SCALE = 10_000  # Cedar's decimals have four places
ANY_TEXT = "\0text"  # the type of a value that surely is text, unlike an id; no project can spell it
_LONG = range(-(2**63), 2**63)
_LARGEST_SCALE = 10**8
_DECIMAL = re.compile(r"(-?)([0-9]{1,40})\.([0-9]{1,4})")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
NumberKind = Literal["long", "decimal"]
Like = tuple[str, ...]
"""A pattern, as the texts around its wildcards. A plain text is a pattern with one part."""


@dataclass(frozen=True)
class CedarNumber:
    """The model's expression `text`, whose values are within `type`, is the real number times `scale`.

    `kinds` has both where the gateway's schema decides, and the policy, which was validated against it, shows which.
    """

    text: str
    type: Type
    scale: int = 1
    kinds: tuple[NumberKind, ...] = ("long",)
    is_fixed: bool = False
    may_be_text: bool = False  # a tool may take an amount with a `scale` as "19.99"

    @staticmethod
    def fixed(value: int, scale: int = 1, kind: NumberKind = "long") -> CedarNumber:
        return CedarNumber(str(value), Type.between(value, value), scale, (kind,), is_fixed=True)

    def at_scale(self, scale: int) -> CedarNumber:
        factor = scale // self.scale
        if factor == 1:
            return self
        low, high = self.type.low * factor, self.type.high * factor
        text = str(low) if self.is_fixed else f"{self.text} * {factor}"
        return replace(self, text=text, type=Type.between(low, high), scale=scale)


@dataclass(frozen=True)
class TextArgument:
    """An argument whose real value is text. `source` is its name in an expression."""

    source: str
    type: Type
    how: RealArgument


@dataclass(frozen=True)
class SetArgument:
    source: str
    element: Type
    how: RealArgument


@dataclass(frozen=True)
class CedarEntity:
    type: str
    id: str


@dataclass(frozen=True)
class RequestPart:
    """The principal, the action, the resource, the context, or what lies at a path inside one of them."""

    path: Path


CALL_COUNT = RequestPart(("context", "session", "call_count"))
CedarValue = (
    Truth
    | Gap
    | str
    | CedarNumber
    | TextArgument
    | SetArgument
    | CedarEntity
    | RequestPart
    | list["CedarValue"]
    | dict[str, "CedarValue"]
)
Cases = list[tuple[Formula, CedarValue]]
"""What an expression gives, and when. No two cases hold at once, and it is an error if none does."""


def decimal_of(text: str) -> CedarNumber | None:
    if (
        not (found := _DECIMAL.fullmatch(text))
        or (value := int(found[1] + found[2] + found[3].ljust(4, "0"))) not in _LONG
    ):
        return None
    common = math.gcd(value, DECIMAL_SCALE)
    return CedarNumber.fixed(value // common, DECIMAL_SCALE // common, "decimal")


def _at_one_scale(left: CedarNumber, right: CedarNumber) -> tuple[CedarNumber, CedarNumber]:
    scale = math.lcm(left.scale, right.scale)
    return left.at_scale(scale), right.at_scale(scale)


def compared(left: CedarNumber, symbol: str, right: CedarNumber) -> Truth:
    if left.is_fixed and not right.is_fixed:
        return compared(right, _MIRRORED[symbol], left)
    left, right = _at_one_scale(left, right)
    if left.is_fixed:
        return Truth.of(_ORDERS[symbol](left.type.low, right.type.low))
    if symbol == "==" and right.is_fixed and right.type.low not in left.type:
        return Truth.of(False)
    return Truth.of(Atom(f"{left.text} {symbol} {right.text}", f"{left.text} {_OPPOSITES[symbol]} {right.text}"))


def count_compared(left: CedarValue, symbol: str, right: CedarValue) -> Truth:
    """An order between Strands' count of calls and something else."""
    reason = "context.session.call_count is a budget only as a fixed limit that is all of a forbid, or that a tool's "
    reason += "only permit requires"
    if left != CALL_COUNT:
        left, symbol, right = right, _MIRRORED[symbol], left
    if not isinstance(right, CedarNumber) or not right.is_fixed or "long" not in right.kinds:
        return Truth(Gap(reason), Gap(reason), Gap(reason))
    limit = max(0, right.type.low - (symbol in ("<", ">=")))
    within = Truth(CallCountGap(reason, limit, True), CallCountGap(reason, limit, False))
    return within if symbol in ("<", "<=") else within.negated()


def calculated(left: CedarNumber, symbol: str, right: CedarNumber) -> Cases:
    """The sum, difference or product of two longs. A result that does not fit in 64 bits is an error."""
    if symbol == "*":
        scale = left.scale * right.scale
        ends = [one * other for one in (left.type.low, left.type.high) for other in (right.type.low, right.type.high)]
        if min(left.type.size, right.type.size) > caps.FACTORS:
            return [(True, Gap("it multiplies two numbers that both have many values"))]
    else:
        left, right = _at_one_scale(left, right)
        scale, sign = left.scale, 1 if symbol == "+" else -1
        ends = [
            one + sign * other for one in (left.type.low, left.type.high) for other in (right.type.low, right.type.high)
        ]
    if left.is_fixed and right.is_fixed:
        return [(True, CedarNumber.fixed(ends[0]))] if ends[0] in _LONG else []
    text = f"({left.text} {symbol} {right.text})"
    if scale > _LARGEST_SCALE or max(map(abs, ends)) > caps.INTEGER**2 or text.count("(") > caps.EXPRESSION_DEPTH // 4:
        return [(True, Gap("its arithmetic is too large"))]
    result = CedarNumber(text, Type.between(min(ends), max(ends)), scale)
    fits = all_of(
        min(ends) >= _LONG[0] * scale or compared(result, ">=", CedarNumber.fixed(_LONG[0])).true,
        max(ends) <= _LONG[-1] * scale or compared(result, "<=", CedarNumber.fixed(_LONG[-1])).true,
    )
    return [(fits, result)]


def like_of(pattern: Sequence[str | Mapping[str, str]]) -> Like:
    """From the JSON form, in which a wildcard is a word and a literal is a mapping."""
    parts = [""]
    for each in pattern:
        if isinstance(each, str):
            parts.append("")
        else:
            parts[-1] += each["Literal"]
    return tuple(parts)


def is_like(text: str, pattern: Like) -> bool:
    if len(pattern) == 1:
        return text == pattern[0]
    position = len(pattern[0])
    for part in pattern[1:-1]:
        if (found := text.find(part, position)) < 0:
            return False
        position = found + len(part)
    return text.startswith(pattern[0]) and text[position:].endswith(pattern[-1])


def _is_within(inner: Like, outer: Like) -> bool:
    """Whether every text that is like `inner` is like `outer`. Only a wildcard matches the stand-in for a wildcard."""
    return is_like("\ud800".join(inner), outer)


def _are_apart(one: Like, other: Like) -> bool:
    if len(one) == 1 or len(other) == 1:
        return not (_is_within(one, other) or _is_within(other, one))
    starts_agree = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return not (starts_agree and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1])))


def likeness(names: Type, how: RealArgument, pattern: Like) -> dict[Value, bool | None]:
    """For each of the model's names, whether the real texts behind it are like the pattern. None if only some are."""
    if not how.classes:
        return {name: is_like(str(name), pattern) for name in names.values}
    answers: dict[Value, set[bool | None]] = {name: set() for name in names.values}
    is_taken = False  # by an earlier class, which leaves the later ones no text that is like the pattern
    for name, patterns in how.classes:
        own = [tuple(each.text.split("*")) for each in patterns]
        for each in own:
            is_apart = is_taken or _are_apart(each, pattern)
            answers[name].add(False if is_apart else _is_within(each, pattern) or None)
        if not own:  # a guard's host supplies its members
            answers[name].add(None)
        is_taken = is_taken or any(_is_within(pattern, each) for each in own)
    if how.otherwise is not None:
        answers[how.otherwise].add(True if pattern == ("", "") else False if is_taken else None)
    return {name: found.pop() if len(found) == 1 else None for name, found in answers.items()}


def has_loose_classes(how: RealArgument) -> bool:
    """Whether a class is of addresses, URLs, hosts or paths, which are matched by their meaning and not by letter."""
    patterns = (each for _, own in how.classes for each in own)
    return any(
        not isinstance(each, TextPattern) or ("*" in each.text and {".", "/"} & {*each.text}) for each in patterns
    )


def one_of(source: str, values: Sequence[Value], among: Type) -> bool | Atom:
    if len(values) in (0, among.size):
        return bool(values)
    if len(values) == 1:
        return Atom(f"{source} == {value_source(values[0])}", f"{source} != {value_source(values[0])}")
    listed = f"[{', '.join(map(value_source, values))}]"
    return Atom(f"{source} in {listed}", f"{source} not in {listed}")


def _undecided(source: str) -> Gap:
    return Gap(f"the type of {source} does not tell which of its texts pass the test; give it classes that do")


def text_like(argument: TextArgument, patterns: Sequence[Like]) -> Truth:
    """Whether the argument is like any of the patterns."""
    gap = _undecided(argument.source)
    if argument.type.kind == "open":
        return Truth.of(("", "") in patterns or gap)
    answers = [likeness(argument.type, argument.how, each) for each in patterns]
    yes = [name for name in argument.type.values if any(each[name] for each in answers)]
    unsure = [name for name in argument.type.values if name not in yes and any(each[name] is None for each in answers)]
    if not unsure:
        return Truth.of(one_of(argument.source, yes, argument.type))
    no = [name for name in argument.type.values if name not in yes and name not in unsure]
    either = all_of(one_of(argument.source, unsure, argument.type), gap)
    true, false = (any_of(one_of(argument.source, names, argument.type), either) for names in (yes, no))
    return Truth(true, false)


def has_member(argument: SetArgument, answers: Mapping[Value, bool | None]) -> Truth:
    """Whether some member of the set passes a test, given what the test says of each of the model's values."""
    true: list[Formula] = []
    false: list[Formula] = []
    for value, answer in answers.items():
        held = Atom(f"{value_source(value)} in {argument.source}", f"{value_source(value)} not in {argument.source}")
        if answer is not False:
            true.append(all_of(held, answer or _undecided(argument.source)))
            false.append(any_of(held.negated(), answer is None and _undecided(argument.source)))
    return Truth(any_of(*true), all_of(*false))
