"""Write the model's calls in a provider's format.

A real tool often requires arguments that the model leaves out. Each gets a placeholder, made from the tool's schema.
"""

from __future__ import annotations

import decimal
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import join_words
from policyfuzz.formats.tools.calls import RecordedCall, write_call
from policyfuzz.formats.tools.parameters import SchemaSummarizer, SchemaSummary, bound, kinds_of, values_of
from policyfuzz.formats.tools.providers import format_of, wire_name
from policyfuzz.formats.tools.schemas import SchemaError
from policyfuzz.language.periods import in_zone
from policyfuzz.language.real_arguments import (
    AGE_UNITS,
    AddressPattern,
    Path,
    RealArgument,
    TextPattern,
    UrlPattern,
    position_of,
    steps_of,
)
from policyfuzz.language.spec import Action, Model
from policyfuzz.language.values import value_text
from policyfuzz.runtime.arguments import class_of, translate_arguments
from policyfuzz.runtime.example_lists import Placeholder, example_lists, example_records, with_value
from policyfuzz.runtime.translation import Tools, require_tools
from policyfuzz.simulator.session import CallLike, as_call
from policyfuzz.simulator.state import FIRST_CONVERSATION
from policyfuzz.simulator.steps import Call, Step

if TYPE_CHECKING:
    from policyfuzz.checking.witnesses.witness import Witness
    from policyfuzz.project import Project


_FILLERS = ("example", "other", "0", "")
# Hosts that are reserved for examples, so that a call which is really made reaches nobody.
_STRANGERS: Mapping[type, tuple[str, ...]] = {
    AddressPattern: ("someone@example.com", "nobody@other.invalid"),
    UrlPattern: ("https://example.com/", "https://other.invalid/"),
    TextPattern: ("example", "other", "0"),
}

_DEPTH = 8
_VALUES = 1000
_TEXTS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-0000-0000-000000000000",
}


def export_calls(
    witness_or_calls: Witness | Iterable[CallLike],
    provider: str,
    *,
    tools: Tools | None = None,
    project: Project | None = None,
    now: datetime | None = None,
) -> list[dict[str, Any]]:
    """The provider's tool calls for a witness, a finding, a trace or a list of calls.

    `tools` maps the project's tool names to their definitions. With it, arguments that only the model has are left
    out, and required ones that the model lacks get placeholders. Bare calls need their `project` for its `from`,
    `scale` and `classes` to apply; steps know theirs. An `age` becomes a time that long before `now`.

    A call may get further keys, which no provider's format has: `conversation_id` if the calls are of several
    conversations, `waits` for the periods that begin just before it, and `facts` and `facts_after` for the
    volatile cells that change.
    """
    format = format_of(provider)
    require_tools(tools)
    if project is not None and not hasattr(project, "spec"):
        raise UsageError("`project` must be a project, as pf.load gives")
    source = getattr(witness_or_calls, "witness", witness_or_calls)
    given = getattr(source, "steps", source)
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise UsageError("expected a witness or a list of calls")
    if not isinstance(now, datetime | None):
        raise UsageError(f"`now` must be a datetime, not a {type(now).__name__}")
    written: list[dict[str, Any]] = []
    conversations, before = [], dict[str, Any]()
    for each in given:
        call = as_call(each)
        model = project.spec.model if project else each.before._model if isinstance(each, Step) else None
        if call.facts:
            before["facts"] = _merged(before.get("facts"), call.facts)
        if call.period:
            before.setdefault("waits", []).append(call.period)
            continue
        moment = in_zone(now, model.timezone) if now and model else None
        real = _real(call, _action_of(call, model), format, tools, moment)
        written.append(write_call(real, format, len(written) + 1) | before)
        conversations.append(call.conversation or FIRST_CONVERSATION)
        written[-1] |= {"facts_after": _merged(None, call.facts_after)} if call.facts_after else {}
        before = {}
    if len(set(conversations)) <= 1:
        return written
    return [each | {"conversation_id": name} for each, name in zip(written, conversations, strict=True)]


def _merged(earlier: Any, later: Any) -> Any:
    """Nested tables as plain data, where the later value of a cell counts."""
    if not isinstance(later, Mapping):
        return later
    held = earlier or {}
    return held | {key: _merged(held.get(key), inner) for key, inner in later.items()}


def _action_of(call: Call, model: Model | None) -> Action | None:
    if model is None or call.action in model.actions:
        return model.actions[call.action] if model else None
    name = call.tool or call.action
    actions = model.tools.get(name, [])
    if len({each.real_args for each in actions}) != 1:
        raise UsageError(f"{name!r} is not one action of the project. {suggest(name, model.actions)}".strip())
    return actions[0]


def _real(call: Call, action: Action | None, format: str, tools: Tools | None, now: datetime | None) -> RecordedCall:
    name = action.tool if action else call.tool or call.action
    if tools is not None and name not in tools:
        raise UsageError(f"`tools` has no definition of {name!r}. {suggest(name, tools)}".strip())
    tool = tools[name] if tools else None
    declared = {each.name for each in tool.parameters} if tool else set()
    placed: dict[str, tuple[Path, RealArgument, Any]] = {}
    for key, value in call.args.items():
        # A nested amount may be named by its path.
        how = (action.real_args.get(key) if action else None) or RealArgument(((key,), steps_of(key)))
        if path := next((each for each in how.paths if not tool or each[0] in declared), None):
            placed[key] = path, how, value
    arguments: dict[str, Any] = {}
    for path, how, value in placed.values():
        if how.fields and value is not None:
            arguments = example_records(arguments, path, how, value)
    arguments = example_lists(arguments, list(placed.values()))
    for key, (path, how, value) in placed.items():
        if not (how.count or how.fields):
            real = _real_value(how, value, f"{key!r} of {name}", now)
            is_id = action and key in action.args and action.args[key].open_name and isinstance(real, str)
            arguments = with_value(arguments, path, AnyId(real) if is_id else real, is_summed=bool(how.scale))
    picks = (position_of(step) is not None for path, _, _ in placed.values() for step in path)
    if action and (any(picks) or any(how.count for _, how, _ in placed.values())):
        wanted = {key: value for key, (_, how, value) in placed.items() if not how.fields}
        _require_read_back(action, wanted, arguments, now)
    if tool is None:
        return RecordedCall(name, with_placeholders({}, arguments))
    return RecordedCall(wire_name(tool, format), with_placeholders(tool.input_schema or {}, arguments), tool.namespace)


def _require_read_back(
    action: Action, values: Mapping[str, Any], real: Mapping[str, Any], now: datetime | None
) -> None:
    """The model's arguments are independent, and those that describe one real list are not."""
    read = translate_arguments(action, real, now=now).values
    if wrong := [key for key, value in values.items() if key in action.real_args and {*read.get(key, ())} != {value}]:
        told = join_words(f"{key}={value_text(value)}" for key, value in values.items())
        raise UsageError(
            f"no real call of {action.tool} was found with {told}, since {wrong[0]!r} shares a list with other "
            "arguments; if none can exist, say so in the action's 'requires'"
        )


def _real_value(how: RealArgument, value: object, subject: str, now: datetime | None) -> Any:
    if isinstance(value, tuple):
        return [_real_value(how, each, subject, now) for each in value]
    if type(value) is int and how.age:
        if now is None:
            raise UsageError(f"{subject} is an age; give `now`, the moment at which the calls are to be made")
        try:
            return (now.astimezone(UTC) - value * AGE_UNITS[how.age]).isoformat()
        except OverflowError:
            raise UsageError(f"no date lies {value:,} {how.age} back, for {subject}; narrow its type") from None
    if value is not None and how.classes:
        return _example(how, value, subject)
    if type(value) is not int or not how.scale:
        return value
    try:
        return decimal.Context(prec=80, traps=[decimal.Inexact]).divide(value, how.scale)
    except decimal.Inexact:
        raise UsageError(f"no decimal gives {value} for {subject}, whose scale is {how.scale}") from None


def _example(how: RealArgument, name: object, subject: str) -> str:
    """A real value that is translated back to this class."""
    for text in _candidates(how, name):
        if class_of(how, text) == (name, True):
            return text
    raise UsageError(f"no real value was found for the class {name!r} of {subject}; give it a pattern of its own")


def _candidates(how: RealArgument, name: object) -> Iterator[str]:
    own = [pattern for each, patterns in how.classes if each == name for pattern in patterns]
    for filler, pattern in itertools.product(_FILLERS, own):
        text = pattern.text
        if isinstance(pattern, UrlPattern):
            text = re.sub(r"^(.*?://[^/]*):\*", r"\1", re.sub(r"^(http)?\*://", "https://", text))
        yield text.replace("*", filler)
    kinds = [type(pattern) for _, patterns in how.classes for pattern in patterns]
    for kind in dict.fromkeys([*kinds, TextPattern]):
        yield from _STRANGERS[kind]


class AnyId(str):
    """An id of an open type. Where a tool takes a number, `order_2` is 2."""


def with_placeholders(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """These arguments and a value for each other required one. A `pattern` is not followed.

    A number becomes text, and a single value a list, where the schema wants that.
    """
    reader = SchemaSummarizer(schema)
    budget = _VALUES

    def filled(shape: SchemaSummary, given: Mapping[str, Any], depth: int) -> dict[str, Any]:
        missing = [name for name in shape.get("required", ()) if name not in given]
        return {**given, **{name: value(shape.get("properties", {}).get(name, True), depth + 1) for name in missing}}

    def value(node: Any, depth: int) -> Any:
        nonlocal budget
        budget -= 1
        try:
            shapes = reader.shapes(node) if depth < _DEPTH and budget > 0 else []
        except SchemaError:
            return None
        if not shapes:
            return None
        shape = shapes[0]
        if listed := values_of(shape):
            return listed[0]
        kind = min(kinds_of(shape) - {"null"}, default="null")
        if kind == "object":
            return filled(shape, {}, depth)
        if kind == "array":
            items = shape.get("items", True)
            fixed = shape.get("prefixItems", items if isinstance(items, list) else [])
            rest = True if isinstance(items, list) else items
            count = min(int(shape.get("minItems", 0)), budget)
            return [value(fixed[index] if index < len(fixed) else rest, depth + 1) for index in range(count)]
        if kind in ("integer", "number"):
            return _number(shape, kind)
        return {"boolean": False, "null": None}.get(kind, _text(shape))

    def fitted(node: Any, given: Any, depth: int) -> Any:
        shapes = reader.shapes(node)
        kinds = {kind for each in shapes for kind in kinds_of(each)} - {"null"}
        if isinstance(given, Placeholder):
            return str(given) if node is True else value(node, depth)
        if isinstance(given, dict):
            fitting = [each for each in shapes if given.keys() <= each.get("properties", {}).keys()]
            shape = next(iter(fitting or shapes), {})
            declared = {key: each for one in reversed(shapes) for key, each in one.get("properties", {}).items()}
            members = {key: fitted(declared.get(key, True), each, depth + 1) for key, each in given.items()}
            return filled(shape, _without_nulls(members, shape), depth)
        if isinstance(given, list) or (kinds == {"array"} and given is not None):
            items = next((each["items"] for each in shapes if isinstance(each.get("items"), Mapping)), True)
            return [fitted(items, each, depth + 1) for each in (given if isinstance(given, list) else [given])]
        if isinstance(given, AnyId):
            number = re.fullmatch(r"(?:.*_)?([0-9]{1,30})", given)
            return int(number[1]) if number and kinds and kinds <= {"integer", "number"} else str(given)
        if type(given) not in (int, Decimal):
            return given
        return _spelled(Decimal(given), shapes[0]) if kinds == {"string"} else json_number(Decimal(given))

    found: dict[str, Any] = fitted(schema, dict(arguments), 0)
    return found


def _without_nulls(members: Mapping[str, Any], shape: SchemaSummary) -> dict[str, Any]:
    """The members without those that are None, unless the tool requires the key."""
    return {key: each for key, each in members.items() if each is not None or key in shape.get("required", ())}


def json_number(number: Decimal) -> int | float | str:
    """Text only where a float would lose digits."""
    if number == int(number):
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else f"{number:f}"


def _spelled(number: Decimal, shape: SchemaSummary) -> str:
    # The pattern is the server's, so it is only looked at, never run.
    wants_a_point = number != int(number) or re.search(r"\\\.|\[\.\]", str(shape.get("pattern", "")))
    whole, _, fraction = f"{number:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(2, '0')}" if wants_a_point else whole


def _number(shape: SchemaSummary, kind: str) -> float:
    low, high = bound([shape], "integer", "minimum", 1), bound([shape], "integer", "maximum", -1)
    if kind == "number" and low is not None and high is not None and low > high:  # no whole number fits
        return ((bound([shape], kind, "minimum", 1) or 0) + (bound([shape], kind, "maximum", -1) or 0)) / 2
    return min(max(1, -math.inf if low is None else low), math.inf if high is None else high)


def _text(shape: SchemaSummary) -> str:
    text = _TEXTS.get(str(shape.get("format")), "example")
    return text.ljust(min(int(shape.get("minLength", 0)), _VALUES), "x")[: int(shape.get("maxLength", _VALUES))]
