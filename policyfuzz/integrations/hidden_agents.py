"""Notice an agent that a tool's own code calls. No framework records those, so this finds only the plain cases."""

from __future__ import annotations

import dis
import functools
import inspect
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

_DEPTH = 6  # of calls from one function to the next
_ANY, _GLOBALS = "", "."  # in place of the name of a variable
_MOST_MEMBERS = 1000  # of one list or mapping; a larger one holds data


def agents_in(
    function: object, kinds: type | tuple[type, ...], given: Iterable[object] = (), builder: object = None
) -> list[Any]:
    """The objects of these classes that a function refers to, or that its helpers and methods do. Nothing is run.

    One of the classes itself counts too, since the function may then build an agent when it is called.

    Args:
        given: Objects that the function is handed, such as a run's dependencies.
        builder: The framework's function that makes an agent, if it has one. It counts as the classes do.
    """
    found: dict[int, object] = {}
    handed = [(_ANY, each) for each in given]
    waiting, followed = deque([(function, 0)]), {}
    while waiting:
        each, depth = waiting.popleft()
        identity = (id(each.__self__), id(each.__func__)) if inspect.ismethod(each) else id(each)
        if identity in followed:
            continue
        followed[identity] = each  # which keeps its id from being used again
        for value in _reachable([*_direct(each), *handed], each, kinds):
            if issubclass(value if _is_a(value, type) else type(value), kinds) or (builder and value is builder):
                found[id(value)] = value
            elif depth < _DEPTH and _is_followed(value, each):
                waiting.append((value, depth + 1))
    return list(found.values())


def _is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    """Unlike `isinstance`, this does not wake a lazy proxy by asking for its class."""
    return issubclass(type(value), kinds)


def _is_followed(value: Any, function: Any) -> bool:
    """The code of other packages is not, since a framework's own refers to its agents everywhere."""
    if _is_a(value, functools.partial):
        return True
    if not _is_a(value, (MethodType, FunctionType)):
        return False
    is_inside = any(value is getattr(function, name, None) for name in ("__wrapped__", "func"))
    return is_inside or _package(value) == _package(function) or not _is_installed(value)


def _package(function: object) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def _is_installed(function: object) -> bool:
    path = getattr(getattr(function, "__code__", None), "co_filename", "<frozen")
    is_ours = _package(function) == __name__.partition(".")[0]
    return is_ours or "-packages" in path or path.startswith(("<frozen", inspect.__file__.removesuffix("inspect.py")))


def _direct(function: Any) -> Iterator[tuple[str, object]]:
    """The values that its code can start from, each with its name there."""
    if isinstance(function, functools.partial):
        yield from ((_ANY, each) for each in (function.func, *function.args, *function.keywords.values()))
        return
    if inspect.ismethod(function):
        yield "self", function.__self__
        function = function.__func__
    if not inspect.isfunction(function):
        inner = (function, *_attribute(function, "__call__"), *_attribute(function, "__wrapped__"))
        yield from ((_ANY, each) for each in inner)
        return
    code, known = function.__code__, function.__globals__
    yield from ((name, known[name]) for name in _reads(code).get(_GLOBALS, ()) if name in known)
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    yield from ((_ANY, each) for each in (*defaults, getattr(function, "__wrapped__", None)))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # a variable that has no value yet
            continue


def _reachable(values: list[tuple[str, Any]], function: object, kinds: type | tuple[type, ...]) -> Iterator[Any]:
    """The values, their members, and the attributes that the code reads from them, as in `self.team.researcher`."""
    code = getattr(function, "__code__", None)
    reads, seen = _reads(code) if isinstance(code, CodeType) else {}, set()
    for name, value in values:  # it grows
        if (name, id(value)) in seen or _is_a(value, (str, bytes, int, float, type(None))):
            continue
        seen.add((name, id(value)))
        yield value
        if type(value) in (dict, list, tuple):
            members = list(value.values() if type(value) is dict else value) if len(value) <= _MOST_MEMBERS else []
            values += [(_ANY, each) for each in members]
        elif not _is_a(value, kinds) and not _is_a(value, (MethodType, FunctionType)):
            attributes = reads.get(name, set())
            if _ANY in attributes:
                attributes = (attributes | reads.get(_ANY, set())) - {_ANY}
            values += [(attribute, each) for attribute in attributes for each in _attribute(value, attribute)]


def _attribute(owner: object, name: str) -> list[object]:
    """Its value, if it has one, read without running any code. A method or a property is bound to its owner."""
    value = inspect.getattr_static(owner, name, None)
    if _is_a(value, MemberDescriptorType):  # a slot
        return [] if _is_a(owner, type) or name.startswith("__") else [getattr(owner, name, None)]
    if _is_a(value, (staticmethod, classmethod)):
        return [MethodType(value.__func__, owner)]
    if _is_a(value, (property, functools.cached_property)):
        value = getattr(value, "fget", None) or getattr(value, "func", None)
    if _is_a(value, FunctionType) and not _is_a(owner, ModuleType):
        return [MethodType(value, owner)]
    return [] if value is None else [value]


@functools.lru_cache(1024)
def _reads(code: CodeType) -> dict[str, set[str]]:
    """For each name, the attributes that the code or its inner functions read from it.

    A local variable may hold anything, so its attributes are under `_ANY`. That also marks a name whose value is used
    whole, and so may get into one.
    """
    reads: dict[str, set[str]] = {}
    codes = [code]
    for each in codes:  # it grows
        codes += [inner for inner in each.co_consts if isinstance(inner, CodeType)]
        owner = _ANY
        for step in dis.get_instructions(each):
            is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
            if owner and not is_attribute:
                reads.setdefault(owner, set()).add(_ANY)
            if is_named := is_attribute or step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                reads.setdefault(owner if is_attribute else _GLOBALS, set()).add(step.argval)
            elif step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
                is_named = step.argval in ("self", *code.co_freevars)
            owner = step.argval if is_named else _ANY
    return reads
