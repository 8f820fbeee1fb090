"""What the host supplies: the values of unknown cells, and of arguments that only the model has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.base.suggestions import suggest
from policyfuzz.language.spec import Model
from policyfuzz.language.values import Value, as_id
from policyfuzz.runtime.guard.arguments import plain_data
from policyfuzz.simulator.ids import unlisted_id
from policyfuzz.simulator.loops import CannotTellError
from policyfuzz.simulator.starts import listed_ids, read_start
from policyfuzz.simulator.state import Key, cell_name


class GuardKeywords(TypedDict, total=False):
    """The options of a guard, for editors and type checkers. `Project.guard` explains them."""

    start: Mapping[str, Any] | None
    assume: Mapping[str, Any] | None
    watch: PathLike | None


class Host:
    """`ids` has all the ids of the open types that the host lists. It may `leave_audiences_open`."""

    def __init__(self, model: Model, start: Mapping[str, Any] | None, *, leave_audiences_open: bool) -> None:
        if not isinstance(start, Mapping | None):
            raise UsageError("`start` must map unknown variables to values, tables or functions")
        self.model, self.leaves_audiences_open = model, leave_audiences_open
        self.functions = {name: given for name, given in (start or {}).items() if callable(given)}
        for name in self.functions.keys() - model.state.keys():
            raise UsageError(f"start names {name!r}, which is no state variable. {suggest(str(name), model.state)}")
        self.cells, listed = read_start(model, {k: v for k, v in (start or {}).items() if k not in self.functions})
        self.ids = listed_ids(model, self.cells, listed)

    def starting_value(self, name: str, index: Key) -> Value:
        if (name, index) in self.cells:
            return self.cells[name, index]
        return self.value_now(name, index, f"the unknown {cell_name(name, index)}, which `start` does not give")

    def value_now(self, name: str, index: Key, otherwise: str) -> Value:
        if name not in self.functions:
            raise CannotTellError(otherwise)
        declared, cell = self.model.state[name].type, cell_name(name, index)
        try:
            value: Value = as_id(plain_data(self.functions[name](*index)), declared)
        except Exception as error:  # the agent chooses the index, so it may well be one that the host does not have
            raise CannotTellError(f"{cell}, whose function in `start` raised {type(error).__name__}") from error
        if value not in declared:
            raise CannotTellError(f"{cell}, whose function in `start` gave a value that is not in {declared}")
        if what := unlisted_id(self.ids, declared.open_name, [value]):
            raise CannotTellError(what)
        return value


def checked_assumptions(model: Model, assume: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(assume, Mapping | None):
        raise UsageError("`assume` must be a mapping, such as {'visibility': 'public'}")
    for key, given in (assume or {}).items():
        is_for_a_tool = isinstance(given, Mapping)
        if is_for_a_tool and key not in model.tools:
            raise UsageError(f"assume names the tool {key!r}, which the project lacks. {suggest(key, model.tools)}")
        actions = model.tools[key] if is_for_a_tool else model.actions.values()
        known = {name: None for action in actions for name in action.args}
        for name in (each for each in (given if is_for_a_tool else [key]) if each not in known):
            raise UsageError(f"assume names the argument {name!r}, which the model lacks. {suggest(name, known)}")
    return {key: _sheltered(given) for key, given in (assume or {}).items()}


def _sheltered(given: Any) -> Any:
    """A function gets arguments of its own, so that it cannot change those that the guard goes on to read."""
    if isinstance(given, Mapping):
        return {key: _sheltered(each) for key, each in given.items()}
    return (lambda tool, arguments: given(tool, plain_data(arguments))) if callable(given) else given
