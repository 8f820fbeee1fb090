"""Partial evaluation of a Cedar policy for all the calls of one tool, with Cedar's own errors and order."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from policyfuzz.formats.permissions.cedar import values
from policyfuzz.formats.permissions.cedar.formulas import (
    ERROR,
    Atom,
    FormulaTooLargeError,
    Gap,
    Truth,
    all_of,
    all_true,
    any_true,
    by_cases,
)
from policyfuzz.formats.permissions.cedar.policies import CedarPolicy, Json, chain_of
from policyfuzz.formats.permissions.cedar.requests import CedarRequest
from policyfuzz.formats.permissions.cedar.values import (
    ANY_TEXT,
    CALL_COUNT,
    Cases,
    CedarEntity,
    CedarNumber,
    CedarValue,
    Like,
    NumberKind,
    RequestPart,
    SetArgument,
    TextArgument,
)
from policyfuzz.language.values import Value

DECIMAL_ORDERS = {"lessThan": "<", "lessThanOrEqual": "<=", "greaterThan": ">", "greaterThanOrEqual": ">="}
_MOST_CASES = 256
_VARIABLES = ("principal", "action", "resource")


def evaluate_policy(policy: CedarPolicy, request: CedarRequest) -> Truth:
    """When the policy applies to a call. Cedar skips it where this is an error."""
    try:
        return all_true(map(_PartialEvaluator(request).truth, policy.tests))
    except (FormulaTooLargeError, RecursionError):
        return _unknown(Gap("its condition is too large"))


def _unknown(gap: Gap) -> Truth:
    """It may be true, false or an error."""
    return Truth(gap, gap, gap)


def _as_truth(value: CedarValue) -> Truth:
    return _unknown(value) if isinstance(value, Gap) else value if isinstance(value, Truth) else ERROR


def _always(value: CedarValue) -> Cases:
    return [(True, value)]


def _variable(value: CedarValue) -> str:
    is_entity = isinstance(value, RequestPart) and len(value.path) == 1 and value.path[0] in _VARIABLES
    return value.path[0] if is_entity and isinstance(value, RequestPart) else ""


class _PartialEvaluator:
    def __init__(self, request: CedarRequest) -> None:
        self.request = request

    def truth(self, expression: Json) -> Truth:
        return by_cases((guard, _as_truth(value)) for guard, value in self.cases(expression))

    def cases(self, expression: Json) -> Cases:
        ((operator, body),) = expression.items()
        match operator:
            case "Value":
                return _always(_literal(body))
            case "Var":
                return _always(RequestPart((body,)))
            case "Slot":
                return _always(Gap(f"it is a template, and the file does not say what {body} is linked to"))
            case "&&" | "||":
                join = all_true if operator == "&&" else any_true
                return _always(join(map(self.truth, chain_of(operator, expression))))
            case "!":
                return _always(self.truth(body["arg"]).negated())
            case "if-then-else":
                test = self.truth(body["if"])
                branches = [each for each in ((test.true, "then"), (test.false, "else")) if each[0] is not False]
                return [(all_of(when, own), value) for when, key in branches for own, value in self.cases(body[key])]
            case "Set":
                return self._apply(body, lambda *members: _always(list(members)))
            case "Record":
                return self._apply(list(body.values()), lambda *own: _always(dict(zip(body, own, strict=True))))
            case ".":
                return self._apply([body["left"]], lambda owner: self._attribute(owner, body["attr"]))
            case "has" if isinstance(body["attr"], str):
                return self._test([body["left"]], lambda owner: self._has(owner, body["attr"]))
            case "neg":
                return self._apply([body["arg"]], lambda number: _arithmetic(CedarNumber.fixed(0), "-", number))
            case "+" | "-" | "*":
                return self._apply(_sides(body), lambda left, right: _arithmetic(left, operator, right))
            case "decimal" if len(body) == 1:
                return self._apply(body, _decimal)
            case "<" | "<=" | ">" | ">=":
                return self._test(_sides(body), lambda left, right: _ordered(left, operator, right, "long"))
            case _ if operator in DECIMAL_ORDERS and len(body) == 2:
                return self._test(body, lambda left, right: _ordered(left, DECIMAL_ORDERS[operator], right, "decimal"))
            case "==":
                return self._test(_sides(body), self._equal)
            case "!=":
                return self._test(_sides(body), lambda left, right: self._equal(left, right).negated())
            case "like":
                return self._test([body["left"]], lambda text: _like(text, values.like_of(body["pattern"])))
            case "in":
                return self._test(_sides(body), self._is_in)
            case "is":
                is_typed = self._test([body["left"]], lambda entity: self._has_type(entity, body["entity_type"]))
                if "in" not in body:
                    return is_typed
                is_in = self.truth({"in": {"left": body["left"], "right": body["in"]}})
                return _always(_as_truth(is_typed[0][1]).and_then(is_in))
            case "contains":
                return self._test(_sides(body), self._contains)
            case "containsAny":
                return self._test(_sides(body), self._contains_any)
            case "containsAll":
                return self._test(_sides(body), self._contains_all)
            case "isEmpty":
                return self._test([body["arg"]], lambda members: self._contains_all([], members))
            case "getTag" | "hasTag":
                return _always(Gap("the model knows nothing of the principal's tags"))
        return _always(Gap(f"the model has nothing like {operator}"))

    def _apply(self, operands: Sequence[Json], function: Callable[..., Cases]) -> Cases:
        """An operator that evaluates all its operands, so that an error in any is an error of the whole."""
        found: Cases = []
        for count, chosen in enumerate(itertools.product(*map(self._operand, operands))):
            if count > _MOST_CASES:
                raise FormulaTooLargeError
            guard, given = all_of(*(own for own, _ in chosen)), [value for _, value in chosen]
            gap = next((each for each in given if isinstance(each, Gap)), None)
            if guard is not False:
                found += [(all_of(guard, own), value) for own, value in (_always(gap) if gap else function(*given))]
        return found

    def _operand(self, expression: Json) -> Cases:
        """With the errors of a test moved into its guard, so that every value is a proper one."""
        return [
            (all_of(guard, value.defined), Truth(value.true, value.false))
            if isinstance(value, Truth)
            else (guard, value)
            for guard, value in self.cases(expression)
        ]

    def _test(self, operands: Sequence[Json], function: Callable[..., Truth]) -> Cases:
        cases = self._apply(operands, lambda *given: _always(function(*given)))
        return _always(by_cases((guard, _as_truth(value)) for guard, value in cases))

    def _attribute(self, owner: CedarValue, name: str) -> Cases:
        if isinstance(owner, dict):
            return _always(owner[name]) if name in owner else []
        if isinstance(owner, RequestPart):
            return self.request.attribute((*owner.path, name))
        return _always(Gap(f"the model knows nothing of the attribute {name!r}")) if _may_have_attributes(owner) else []

    def _has(self, owner: CedarValue, name: str) -> Truth:
        if isinstance(owner, dict):
            return Truth.of(name in owner)
        if isinstance(owner, RequestPart):
            return self.request.has((*owner.path, name))
        return by_cases((guard, _as_truth(value)) for guard, value in self._attribute(owner, name))

    def _equal(self, left: CedarValue, right: CedarValue) -> Truth:
        """Values of different types are unequal, which is no error."""
        for one, other in ((left, right), (right, left)):
            match one, other:
                case Truth(), Truth():
                    return by_cases([(one.true, other), (one.false, other.negated())])
                case CedarNumber(), CedarNumber():
                    return values.compared(one, "==", other) if {*one.kinds} & {*other.kinds} else Truth.of(False)
                case CedarNumber(may_be_text=True), str() | TextArgument():
                    return Truth.of(_compared_as_text(one))
                case TextArgument(), str():
                    return values.text_like(one, [(other,)])
                case TextArgument(), TextArgument():
                    return _same_text(one, other)
                case TextArgument(), CedarNumber() if one.type.kind == "open" and one.type.open_name != ANY_TEXT:
                    return Truth.of(Gap(f"{one.source} can be any id; give it a range to compare it with a number"))
                case RequestPart(), CedarEntity() if _variable(one):
                    return Truth.of(self.request.entity_is(_variable(one), other, or_is_in=False))
                case RequestPart(), _:
                    return _unknown(Gap(f"the model cannot compare {'.'.join(one.path)} in this way"))
                case list() | SetArgument(), list() | SetArgument():
                    return self._contains_all(one, other).and_then(self._contains_all(other, one))
                case TextArgument(), list():
                    return Truth.of(_not_a_set(one))
                case dict(), dict() if one.keys() == other.keys():
                    return all_true(self._equal(one[key], other[key]) for key in one)
        return Truth.of(isinstance(left, str | CedarEntity) and left == right)

    def _is_in(self, member: CedarValue, groups: CedarValue) -> Truth:
        listed = groups if isinstance(groups, list) else [groups]
        if not all(isinstance(each, CedarEntity) or _variable(each) for each in (member, *listed)):
            return ERROR
        entities = [each for each in listed if isinstance(each, CedarEntity)]
        hierarchy = Gap("which entities are in which is not in the file")
        if not (variable := _variable(member)) or len(entities) < len(listed):
            return Truth.of(hierarchy)
        if variable == "action" and len(entities) == 1 and self.request.names.may_be_a_group(entities[0]):
            return Truth.of(Gap(f"{entities[0].id!r} may be a group of actions, whose members are not in the file"))
        return any_true(Truth.of(self.request.entity_is(variable, each, or_is_in=True)) for each in entities)

    def _has_type(self, entity: CedarValue, entity_type: str) -> Truth:
        if isinstance(entity, CedarEntity):
            return Truth.of(entity.type == entity_type)
        return Truth.of(self.request.has_type(_variable(entity), entity_type)) if _variable(entity) else ERROR

    def _contains(self, members: CedarValue, wanted: CedarValue) -> Truth:
        if isinstance(members, SetArgument):
            return self._contains_any(members, [wanted])
        if not isinstance(members, list):
            return _set_error(members)
        if isinstance(wanted, TextArgument) and all(isinstance(each, str) for each in members):
            return values.text_like(wanted, [(str(each),) for each in members])
        return any_true(self._equal(each, wanted) for each in members)

    def _contains_any(self, left: CedarValue, right: CedarValue) -> Truth:
        if isinstance(left, list) and isinstance(right, SetArgument):
            left, right = right, left
        if isinstance(left, list) and isinstance(right, list):
            return any_true(self._contains(left, each) for each in right)
        if isinstance(left, SetArgument) and isinstance(right, list):
            return values.has_member(left, _among(left, right))
        return _set_error(left, right)

    def _contains_all(self, left: CedarValue, right: CedarValue) -> Truth:
        if isinstance(left, list | SetArgument) and isinstance(right, list):
            return all_true(self._contains(left, each) for each in right)
        if isinstance(left, list) and isinstance(right, SetArgument):
            outside = {value: None if found is None else not found for value, found in _among(right, left).items()}
            return values.has_member(right, outside).negated()
        return _set_error(left, right)


def _sides(body: Json) -> list[Json]:
    return [body["left"], body["right"]]


def _literal(value: Any) -> CedarValue:
    if isinstance(value, bool):
        return Truth.of(value)
    if isinstance(value, int):
        return CedarNumber.fixed(value)
    return value if isinstance(value, str) else CedarEntity(**value["__entity"])


def _may_have_attributes(value: CedarValue) -> bool:
    """An argument that the model takes for text may really be a record."""
    return isinstance(value, CedarEntity | TextArgument)


def _decimal(text: CedarValue) -> Cases:
    if isinstance(text, TextArgument | CedarNumber) and not (isinstance(text, CedarNumber) and not text.may_be_text):
        return _always(Gap("it reads an argument's text as a decimal"))
    number = values.decimal_of(text) if isinstance(text, str) else None
    return _always(number) if number else []


def _number_error(*operands: CedarValue) -> Gap | None:
    """An operand that is no number in the model makes an error, unless the real one may be a number."""
    for each in operands:
        if each == CALL_COUNT:
            return Gap("it calculates with context.session.call_count")
        if isinstance(each, TextArgument) and each.type.open_name not in ("", ANY_TEXT):
            return Gap(f"{each.source} can be any id; give it a range to compare it with a number")
    return None


def _arithmetic(left: CedarValue, symbol: str, right: CedarValue) -> Cases:
    if isinstance(left, CedarNumber) and isinstance(right, CedarNumber):
        return values.calculated(left, symbol, right) if "long" in left.kinds and "long" in right.kinds else []
    return _always(gap) if (gap := _number_error(left, right)) else []


def _ordered(left: CedarValue, symbol: str, right: CedarValue, kind: NumberKind) -> Truth:
    if isinstance(left, CedarNumber) and isinstance(right, CedarNumber):
        return values.compared(left, symbol, right) if kind in left.kinds and kind in right.kinds else ERROR
    if kind == "long" and CALL_COUNT in (left, right):
        return values.count_compared(left, symbol, right)
    return _unknown(gap) if (gap := _number_error(left, right)) else ERROR


def _compared_as_text(number: CedarNumber) -> Gap:
    return Gap(f"it takes {number.text} as text, and the model keeps only the number")


def _like(text: CedarValue, pattern: Like) -> Truth:
    if isinstance(text, TextArgument):
        return values.text_like(text, [pattern])
    if isinstance(text, CedarNumber) and text.may_be_text:
        return _unknown(_compared_as_text(text))
    return Truth.of(values.is_like(text, pattern)) if isinstance(text, str) else ERROR


def _same_text(one: TextArgument, other: TextArgument) -> Truth:
    if one.source == other.source:
        return Truth.of(True)
    is_exact = not (one.how.classes or other.how.classes) and one.type.open_name == other.type.open_name
    if not is_exact:
        return Truth.of(Gap(f"the types of {one.source} and {other.source} do not tell whether they are the same text"))
    if not one.type.open_name and not any(each in other.type for each in one.type.values):
        return Truth.of(False)
    return Truth.of(Atom(f"{one.source} == {other.source}", f"{one.source} != {other.source}"))


def _not_a_set(argument: TextArgument) -> Gap:
    return Gap(f"it takes {argument.source} as a list; make it a set in the model")


def _set_error(*operands: CedarValue) -> Truth:
    """A real list can stand behind any argument, since the model judges it value by value."""
    for each in operands:
        if isinstance(each, TextArgument):
            return _unknown(_not_a_set(each))
        if isinstance(each, CedarNumber) and not each.is_fixed:
            return _unknown(Gap(f"it takes {each.text} as a list; make it a set in the model"))
    are_sets = all(isinstance(each, list | SetArgument) for each in operands)
    return Truth.of(Gap("it compares two lists among the arguments")) if are_sets else ERROR


def _among(argument: SetArgument, listed: Sequence[CedarValue]) -> dict[Value, bool | None]:
    """For each value that a member of the set can have in the model, whether the real member is in the list."""
    members = argument.element.values
    answers: list[dict[Value, bool | None]] = []
    for each in listed:
        if isinstance(each, str) and argument.element.kind == "name":
            answers.append(values.likeness(argument.element, argument.how, (each,)))
        elif isinstance(each, CedarNumber) and each.is_fixed and "long" in each.kinds:
            answers.append({value: type(value) is int and value == each.type.low for value in members})
        elif not isinstance(each, str):
            answers.append(dict.fromkeys(members))
    found = {value: [each[value] for each in answers] for value in members}
    return {value: True if True in own else None if None in own else False for value, own in found.items()}
