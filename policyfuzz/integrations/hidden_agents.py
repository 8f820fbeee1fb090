"""Notice an agent that a tool's own code calls. No framework records those, so this finds only the plain cases."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

_DEPTH = 3


def agents_in(function: object, kinds: type | tuple[type, ...]) -> list[Any]:
    """The objects of these classes that a function refers to, or that the helpers in its module do. Nothing is run.

    One of the classes itself counts too, since the function may then build an agent when it is called.
    """
    found = {}
    for value in _referred_to(function, _DEPTH):
        if isinstance(value, kinds) or (isinstance(value, type) and issubclass(value, kinds)):
            found[id(value)] = value
    return list(found.values())


def _referred_to(function: object, depth: int) -> Iterator[object]:
    for value in _direct(function):
        members = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
        for member in members:
            yield member
            is_own = inspect.isfunction(member) and member.__module__ == getattr(function, "__module__", None)
            if depth and (is_own or _is_inside(function, member) or isinstance(member, functools.partial)):
                yield from _referred_to(member, depth - 1)


def _is_inside(function: object, member: object) -> bool:
    return any(member is getattr(function, name, None) for name in ("__wrapped__", "__func__", "func"))


def _direct(function: object) -> Iterator[Any]:
    if isinstance(function, functools.partial):
        yield from (function.func, *function.args, *function.keywords.values())
    elif inspect.ismethod(function):
        held, names = getattr(function.__self__, "__dict__", {}), _names(getattr(function, "__code__", None))
        yield from (function.__func__, function.__self__, *(held[name] for name in names if name in held))
    elif inspect.isfunction(function):
        names = _names(function.__code__)
        named = [function.__globals__[name] for name in names if name in function.__globals__]
        modules = [vars(each) for each in named if inspect.ismodule(each)]  # as in `team.researcher`
        yield from (*named, *(module[name] for module in modules for name in names if name in module))
        yield from (*(function.__defaults__ or ()), getattr(function, "__wrapped__", None))
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # a variable that has no value yet
                continue


def _names(code: CodeType | None) -> list[str]:
    """Of globals and attributes, in inner functions too."""
    inner = [each for each in code.co_consts if isinstance(each, CodeType)] if code else []
    return [*(code.co_names if code else ()), *(name for each in inner for name in _names(each))]
