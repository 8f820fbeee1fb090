"""Read what a person types. Whatever could mean two things is refused."""

from __future__ import annotations

import re

from policyfuzz.base.errors import UsageError
from policyfuzz.language.schema import is_computed
from policyfuzz.language.values import Type, Value, as_set

_WHOLE = re.compile(r"[+-]?(\d{1,100}|[1-9]\d{0,2}([,_ ])\d{3}(\2\d{3}){0,30})")  # a separator only between thousands
_DECIMAL = re.compile(r"[+-]?(\d{1,100}\.?\d*|\.\d+)(e[+-]?\d{1,2})?")


def whole_number(written: str) -> int:
    if not _WHOLE.fullmatch(written.strip()):
        raise UsageError("it must be a whole number, such as 1500 or 1,500")
    return int(re.sub("[,_ ]", "", written.strip()))


def number(written: str) -> float:
    if not _DECIMAL.fullmatch(written.strip()):
        raise UsageError("it must be a number, such as 30 or 2.5")
    value = float(written)
    return int(value) if value.is_integer() else value


def limit(written: str) -> int | str:
    return written.strip() if is_computed(written) else whole_number(written)


def value(written: str, declared: Type) -> Value:
    """An argument of a call. The members of a set have commas between them."""
    text = written.strip()
    if declared.kind == "set":
        members = filter(None, map(str.strip, text.strip("[]").split(",")))
        return as_set(value(each, declared.element) for each in members)
    if declared.may_be_none and text in ("", "none"):
        return None
    if declared.open_name and not text:
        raise UsageError("an id cannot be empty")
    if declared.element.kind == "int":
        return whole_number(text)
    return {"true": True, "false": False}.get(text, text) if declared.element.kind == "bool" else text
