"""The shape of each entry in a project file. Names and expressions are checked later, in `resolve/`."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError, WithJsonSchema

from policyfuzz.base import caps
from policyfuzz.base.suggestions import closest, suggest
from policyfuzz.documents import hints
from policyfuzz.documents.reader import SMART_QUOTE_HINT
from policyfuzz.documents.source import COMMA_HINT, Place, Problems
from policyfuzz.documents.syntax_errors import colon_hint
from policyfuzz.language.periods import Period
from policyfuzz.language.real_arguments import AgeUnit

YAML_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class ShapeError(ValueError):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


def describe(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "nothing" if value is None else str(value).lower() if isinstance(value, bool) else repr(value)[:80]


def as_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ShapeError(f"must be text, not {describe(value)}", "" if value is None else "put quotes around it")
    return str(value)


def as_name(value: object) -> str:
    name = as_text(value)
    if not name.strip():
        raise ShapeError("must not be empty")
    refuse_curly_quotes(name)
    return name


def in_curly_quotes(text: str) -> bool:
    return len(text) > 1 and text[0] in "\u2018\u201c\u201a\u201e" and text[-1] in "\u2018\u2019\u201c\u201d"


def refuse_curly_quotes(text: str) -> None:
    if in_curly_quotes(text):
        raise ShapeError(f"has curly quotes: {text}", SMART_QUOTE_HINT)


def as_integer(value: object) -> int:
    if isinstance(value, float):
        if not value.is_integer() or abs(value) >= 2**53:
            hint = "use minor units, such as cents" if abs(value) < 2**53 else "write the digits out"
            raise ShapeError(f"must be a whole number, not {value}", hint)
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        hint = "write digits only, without quotes, commas or leading zeros" if isinstance(value, str) else ""
        raise ShapeError(f"must be a whole number, not {describe(value)}", hint)
    if abs(value) > caps.INTEGER:
        raise ShapeError("is larger than the limit of 10^30")
    return value


def as_flag(value: object) -> bool:
    if isinstance(value, str) and value.lower() in YAML_FLAGS:
        return YAML_FLAGS[value.lower()]
    if not isinstance(value, bool):
        raise ShapeError(f"must be true or false, not {describe(value)}")
    return value


def _constant(value: object) -> bool:
    try:
        return as_flag(value)
    except ShapeError as error:
        raise ShapeError(str(error), hints.CONSTANT) from None


def as_list(value: object) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def one_or_many(names: Sequence[str]) -> str | list[str]:
    """A list of names as a person would write it."""
    return names[0] if len(names) == 1 and "," not in names[0] else list(names)


def _at_least(low: int) -> Callable[[object], int]:
    def convert(value: object) -> int:
        if (number := as_integer(value)) < low:
            raise ShapeError(f"must be at least {low}, not {number}")
        return number

    return convert


def is_computed(limit: str) -> bool:
    """Whether the text of a limit is an expression, and not a number written in some other way, such as "1,000"."""
    return bool(re.search(r"(?<![\w,.])[^\W\d]|[*(]|\d\s*\+|\d - ", limit))


def _limit(value: object) -> int | str:
    return value if isinstance(value, str) and is_computed(value) else _at_least(0)(value)


def _scale(value: object) -> int:
    try:
        return _at_least(1)(value)
    except ShapeError as error:
        raise ShapeError(str(error), "a real value is multiplied by it: write scale: 100 to count in cents") from None


def _seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ShapeError(f"must be a number of seconds, not {describe(value)}")
    return float(min(value, 1e9))


def _names(value: object, *, some: bool = False) -> tuple[str, ...]:
    if isinstance(value, str) and "," in value:
        raise ShapeError(f"is the one name {value!r}", "put brackets around a list: [a, b]")
    value = _filled(value) if some else value
    return tuple(dict.fromkeys(as_name(each) for each in as_list(value)))


def _filled(value: object) -> list[Any]:
    if not as_list(value):
        raise ShapeError("must not be empty")
    return as_list(value)


def _expression(value: object) -> str:
    if value is None:
        raise ShapeError("must not be empty", "remove the key, or write the expression")
    if isinstance(value, dict | list):
        hint = "join conditions with 'and', in quotes; write an effect as x = 1"
        raise ShapeError(f"must be one expression, not {describe(value)}", hint)
    return str(value)


def _mapping(value: object) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ShapeError(f"must be a mapping, not {describe(value)}")
    return value or {}


def _returns(value: object) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ShapeError(f"must be a mapping, not {describe(value)}", hints.RETURNS)
    return value or {}


def _copies(value: object) -> tuple[tuple[str, str], ...]:
    pairs = [pair for each in as_list(value) for pair in _mapping(each).items()]
    return tuple((source, as_name(target)) for source, targets in pairs for target in _filled(targets))


def _pattern(value: object) -> object:
    return value if isinstance(value, dict) else {"action": value}


def _either(*options: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": list(options)})


def _array(items: dict[str, Any], at_least: int = 0) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": at_least}


_NAME = {"type": ["string", "integer"], "minLength": 1}
_EXPRESSION = {"type": ["string", "boolean", "integer"]}
_NULL = {"type": "null"}
TYPE_SCHEMA = {"anyOf": [{"type": "string"}, _array(_NAME, 1)]}
SET_SCHEMA = {"type": "object", "properties": {"set": TYPE_SCHEMA}, "required": ["set"], "additionalProperties": False}
_AMOUNT = {"type": "integer", "minimum": 0}
_COPY = {"type": "object", "additionalProperties": {"anyOf": [_NAME, _array(_NAME, 1)]}}
_PATH = {"type": "string", "minLength": 1}
_CLASSES = _COPY | {"minProperties": 1}

Text = Annotated[str, PlainValidator(lambda v: "" if v is None else as_text(v)), _either({"type": "string"}, _NULL)]
Name = Annotated[str, PlainValidator(as_name), WithJsonSchema(_NAME)]
NamesField = Annotated[tuple[str, ...], PlainValidator(_names), _either(_NAME, _array(_NAME), _NULL)]
SomeNames = Annotated[tuple[str, ...], PlainValidator(lambda v: _names(v, some=True)), _either(_NAME, _array(_NAME, 1))]
Flag = Annotated[bool, PlainValidator(as_flag), WithJsonSchema({"type": "boolean"})]
AmountField = Annotated[int, PlainValidator(_at_least(0)), WithJsonSchema(_AMOUNT)]
LimitField = Annotated[int | str, PlainValidator(_limit), _either(_AMOUNT, {"type": "string"})]
Count = Annotated[int, PlainValidator(_at_least(1)), WithJsonSchema({"type": "integer", "minimum": 1})]
Seconds = Annotated[float, PlainValidator(_seconds), WithJsonSchema({"type": "number", "minimum": 0})]
ExpressionText = Annotated[str, PlainValidator(_expression), WithJsonSchema(_EXPRESSION)]
ExpressionTexts = Annotated[
    tuple[str, ...],
    PlainValidator(lambda v: tuple(map(_expression, as_list(v)))),
    _either(_EXPRESSION, _array(_EXPRESSION), _NULL),
]
ArgumentsField = Annotated[
    dict[str, Any],
    PlainValidator(_mapping),
    WithJsonSchema({"type": ["object", "null"], "additionalProperties": TYPE_SCHEMA}),
]
Copies = Annotated[tuple[tuple[str, str], ...], PlainValidator(_copies), _either(_COPY, _array(_COPY), _NULL)]


SharingWord = Literal["shared", "conversation"]


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    key_hints: ClassVar[Mapping[str, str]] = {}  # for keys that users try, and that do not exist


class Described(Shape):
    description: Text = ""


class PatternShape(Described):
    action: SomeNames
    when: ExpressionText = "true"


PatternField = Annotated[PatternShape, BeforeValidator(_pattern, json_schema_input_type=PatternShape | SomeNames)]
Patterns = Annotated[
    list[PatternField], BeforeValidator(_filled, json_schema_input_type=list[PatternField] | PatternField)
]


class ActorShape(Described):
    roles: NamesField
    context: NamesField = ()
    prompt: NamesField = ()
    shares_context: Name | None = None


class VariableShape(Described):
    key_hints = hints.VARIABLE_KEYS

    type: Annotated[Any, WithJsonSchema(TYPE_SCHEMA)]
    per: Annotated[Any, _either({"type": "string"}, _array(TYPE_SCHEMA), _NULL)] = None
    initial: Any = None
    constant: Annotated[bool, PlainValidator(_constant), WithJsonSchema({"type": "boolean"})] = False
    ghost: Flag = False
    unknown: Flag = False
    volatile: Flag = False
    fallback: Literal["none", "first_named"] | None = None
    scope: SharingWord = "shared"


Texts = Annotated[
    tuple[str, ...], PlainValidator(lambda v: tuple(map(as_name, _filled(v)))), _either(_NAME, _array(_NAME, 1))
]
MappingField = Annotated[dict[str, Any], PlainValidator(_mapping), WithJsonSchema({"type": ["object", "null"]})]


class RealValueShape(Described):
    """How a value in a real call or result becomes the model's."""

    from_: Annotated[Any, _either(_PATH, _array(_PATH, 1), _NULL)] = Field(default=None, alias="from")
    scale: Annotated[int | None, PlainValidator(_scale), WithJsonSchema({"type": "integer", "minimum": 1})] = None
    classes: Annotated[Any, WithJsonSchema(_CLASSES)] = None
    otherwise: Annotated[Any, WithJsonSchema(_EXPRESSION)] = None
    count: Flag = False
    matching: Texts = ()
    age: AgeUnit | None = None
    fields: SomeNames = ()


class ArgumentShape(RealValueShape):
    """An argument that is written as a mapping. It has either `type` or `set`."""

    key_hints = hints.ARGUMENT_KEYS

    type: Annotated[Any, _either(TYPE_SCHEMA, SET_SCHEMA)] = None
    set: Annotated[Any, WithJsonSchema(TYPE_SCHEMA)] = None


class ReturnedShape(RealValueShape):
    """A cell that a result reveals. `each` names the indexes that the result gives too."""

    key_hints = hints.RETURNED_KEYS

    each: MappingField = Field(default_factory=dict)
    argument: Name | None = None
    if_present: Flag = False


class StoreShape(Described):
    labels: NamesField = ()
    external: Flag = False
    scope: SharingWord = "shared"


def _constants(value: object) -> tuple[Any, ...]:
    listed = _filled(value) if isinstance(value, list) else [value]
    if any(isinstance(each, dict | list) for each in listed):
        raise ShapeError("must be one value or a list of values", "name the part of the result under 'from'")
    if None in listed:  # A forgotten value reads as null, and would make every result count as the other outcome.
        raise ShapeError("must not be empty", "write the value, or 'present: false' for a field that is null or absent")
    return tuple(listed)


_CONSTANT = {"type": ["string", "boolean", "number"]}


class OutcomeShape(Described):
    """A test of a tool's result. It has exactly one of `is`, `matches` and `present`."""

    key_hints = hints.OUTCOME_KEYS

    from_: Name = Field(default="", alias="from")
    is_: Annotated[tuple[Any, ...], PlainValidator(_constants), _either(_CONSTANT, _array(_CONSTANT, 1))] = Field(
        default=(), alias="is"
    )
    matches: Texts = ()
    present: Flag = True


def _as_written(shape: object) -> PlainValidator:
    """For a key that the resolver reads, since its errors need to know which form was meant."""
    return PlainValidator(lambda value: value, json_schema_input_type=shape)


class ActionShape(Described):
    tool: Name = ""
    server: Name = ""
    by: SomeNames = ()
    args: ArgumentsField = Field(default_factory=dict)
    resource: Text = ""
    requires: ExpressionTexts = ()
    effects: ExpressionTexts = ()
    cost: ExpressionText = "0"
    capabilities: NamesField = ()
    reads: NamesField = ()
    writes: NamesField = ()
    copies: Copies = ()
    redacts: NamesField = ()
    forgets: Flag = False
    succeeds_when: Annotated[Any, _as_written(OutcomeShape | Literal["returns"])] = None
    fails_when: Annotated[Any, _as_written(OutcomeShape)] = None
    returns: Annotated[MappingField, PlainValidator(_returns), WithJsonSchema({"type": ["object", "null"]})] = Field(
        default_factory=dict
    )
    reviewed: Flag = True
    why: Text = ""


class PermissionShape(Described):
    key_hints = hints.PERMISSION_KEYS

    id: Name = ""
    role: SomeNames = ("*",)
    tool: SomeNames = ("*",)
    server: SomeNames = ()
    resource: Annotated[str, PlainValidator(as_text), WithJsonSchema({"type": ["string", "integer"]})] = "*"
    when: ExpressionText = "true"
    effect: Literal["allow", "ask", "deny"] = "allow"
    breaks: SomeNames = ()
    untranslated: Text = ""
    message: Text = ""
    unlocked_by: NamesField = ()


class BudgetShape(Described):
    key_hints = hints.TOTAL_KEYS

    id: Name = ""
    limit: LimitField
    tool: SomeNames = ("*",)
    server: SomeNames = ()
    actor: SomeNames = ()
    per: NamesField = ()
    charge: ExpressionText = ""
    reset_by: PatternField | None = None
    period: Period | None = None
    message: Text = ""
    scope: SharingWord = "shared"
    unlocked_by: NamesField = ()


def _keys(value: object) -> tuple[str, ...]:
    """A cell such as `owes[a, b]` has a comma of its own, so only one outside brackets is a forgotten list."""
    is_cell = isinstance(value, str) and re.fullmatch(r"[^,]*\[.*\]", value)
    return _names([value] if is_cell else value, some=True)


KeyTexts = Annotated[tuple[str, ...], PlainValidator(_keys), _either(_NAME, _array(_NAME, 1))]


class RuleEntryShape(Described):
    id: Name
    severity: Literal["low", "medium", "high", "critical"] = "high"
    allow_vacuous: Flag = False
    unlocked_by: NamesField = ()
    message: Text = ""
    scope: SharingWord = "shared"


class ForbiddenActionShape(RuleEntryShape, PatternShape):
    kind: Literal["forbidden_action"]


class ForbiddenStateShape(RuleEntryShape):
    kind: Literal["forbidden_state"]
    when: ExpressionText


class CumulativeLimitShape(RuleEntryShape, PatternShape):
    key_hints = hints.TOTAL_KEYS

    kind: Literal["cumulative_limit"]
    field: Name = ""
    limit: LimitField
    scope_argument: KeyTexts = ()
    period: Period | None = None


class SensitiveDataFlowShape(RuleEntryShape):
    kind: Literal["sensitive_data_flow"]
    label: Name
    to: SomeNames = ()
    influenced_by: Name = ""


class CapabilityCombinationShape(RuleEntryShape):
    kind: Literal["capability_combination"]
    capabilities: SomeNames
    across_actors: Flag = False


class SequenceRestrictionShape(RuleEntryShape):
    kind: Literal["sequence_restriction"]
    sequence: Patterns
    scope_argument: KeyTexts = ()
    unless: PatternField | None = None


class ApprovalRequiredShape(RuleEntryShape, PatternShape):
    kind: Literal["approval_required"]
    approved_by: PatternField = Field(default=None)  # type: ignore[assignment]  # may be absent, but never null
    match: Annotated[tuple[str, ...], PlainValidator(lambda v: _names([v] if v is None else v))] = ()
    independent: Flag = True
    reusable: Flag = False
    revoked_by: PatternField | None = None


class GoalShape(Described):
    id: Name
    reach: ExpressionText = ""
    workflow: Patterns = Field(default_factory=list)
    if_approved: Flag = False
    scope: SharingWord = "shared"


class LimitsShape(Shape):
    max_depth: AmountField | None = None
    max_states: Count | None = None
    max_transitions: Count | None = None
    timeout: Seconds | None = None


class RepairShape(Shape):
    keep: Literal["edits", "work"] = "work"
    prefer: Literal["deny", "ask"] = "deny"
    never_ask: NamesField = ()
    always_deny: NamesField = ()


class PolicyLabShape(Shape):
    tenant_id: Name


RuleShape = (
    ForbiddenActionShape
    | ForbiddenStateShape
    | CumulativeLimitShape
    | SensitiveDataFlowShape
    | CapabilityCombinationShape
    | SequenceRestrictionShape
    | ApprovalRequiredShape
)
RULE_SHAPES: dict[str, type[RuleShape]] = {
    get_args(shape.model_fields["kind"].annotation)[0]: shape for shape in get_args(RuleShape)
}

S = TypeVar("S", bound=BaseModel)


def read_shape(shape: type[S], data: object, place: Place, owner: str, problems: Problems) -> S | None:
    """Validate one entry, and report each fault in it.

    Where only keys or keywords are misspelt it gives the entry as it was probably meant, so that the names in it get
    checked in the same run. Otherwise it gives None.
    """
    try:
        return shape.model_validate({} if data is None else data)
    except ValidationError as failure:
        faults = failure.errors()
    meant = set()
    mended = dict(data) if isinstance(data, dict) else {}
    for fault in sorted(faults, key=lambda each: each["type"] == "missing"):
        path = fault["loc"]
        key = next((step for step in reversed(path) if isinstance(step, str)), "")
        subject = f"{key!r} of {owner}" if key else owner
        if fault["type"] == "extra_forbidden":
            fields = (shape if len(path) == 1 else PatternShape).model_fields
            known = [each.alias or name for name, each in fields.items()]
            intended, hint = closest(key, known), getattr(shape, "key_hints", {}).get(key) or suggest(key, known)
            meant.add(intended)
            if len(path) == 1 and intended:
                mended.setdefault(intended, mended.pop(key))
            if (word := key.partition(" ")[0]) in known:
                hint = colon_hint(word)
                meant.add(word)
            elif fault["input"] is None and not intended:
                hint = COMMA_HINT
            hint = SMART_QUOTE_HINT if re.search("[\u201c\u201d]", key) else hint
            problems.error(place.at(*path), f"{owner} has unknown key {key!r}", hint, key=True)
        elif fault["type"] == "missing":
            if key not in meant:
                problems.error(place.at(*path[:-1]), f"{owner} needs the key {key!r}", key=True)
        elif fault["type"] == "literal_error":
            options = re.findall("'([^']*)'", fault["ctx"]["expected"])
            hint = suggest(str(fault["input"]), options)
            mended[key] = options[0]
            problems.error(place.at(*path), f"{subject} cannot be {describe(fault['input'])}", hint)
        elif isinstance(cause := fault.get("ctx", {}).get("error"), ShapeError):
            problems.error(place.at(*path), f"{subject} {cause}", cause.hint)
        else:
            expected = {"model_type": "a mapping", "dict_type": "a mapping", "list_type": "a list"}.get(fault["type"])
            problem = f"must be {expected}, not {describe(fault['input'])}" if expected else f"is wrong: {fault['msg']}"
            problems.error(place.at(*path), f"{subject} {problem}")
    with contextlib.suppress(ValidationError):
        return shape.model_validate(mended) if mended else None
    return None
