"""What the host supplies: the values of unknown cells, and of arguments that only the model has."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from policyfuzz.base.errors import UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.base.suggestions import suggest
from policyfuzz.language.spec import Model
from policyfuzz.language.values import Value, as_id
from policyfuzz.runtime.guard.arguments import plain_data
from policyfuzz.runtime.guard.operations import CallOut, Steps
from policyfuzz.simulator.ids import GivenIds, unlisted_id
from policyfuzz.simulator.loops import CannotTellError
from policyfuzz.simulator.starts import listed_ids, read_start
from policyfuzz.simulator.state import Key, Slot, cell_name, without_conversation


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
        self.given_ids = GivenIds.of(model, self.cells, listed)
        self._takes_conversation = {
            name
            for name, function in self.functions.items()
            if model.state[name].scope == "conversation" and takes_one_more(function, len(model.state[name].per))
        }

    def require_sign_ins(self) -> None:
        """A backtest may go by the first id that a conversation names. Behind a guard, anyone could name any."""
        given = {*self.functions, *(name for name, _ in self.cells)}
        for name in (key for key, each in self.model.state.items() if each.fallback == "first_named"):
            if name not in given:
                raise UsageError(
                    f"a guard must be told who is signed in, since a conversation can name anyone as {name}. "
                    f"Add start={{{name!r}: lambda conversation: ID}}, with the id from your own sign-in"
                )

    def tabled_key(self, name: str, key: Key) -> Key | None:
        """The key under which `cells` has this cell, for its own conversation or for all."""
        return next((each for each in (key, without_conversation(key)) if (name, each) in self.cells), None)

    def asked(self, slot: Slot, conversation: str) -> Steps[Value | CannotTellError]:
        """What the variable's function says that the cell holds now, or why it does not."""
        _, name, key = slot
        declared, index = self.model.state[name].type, without_conversation(key)
        first = [str(key[0]) if key != index else conversation] if name in self._takes_conversation else []
        try:
            value: Value = as_id(plain_data((yield CallOut(self.functions[name], (*first, *index)))), declared)
        except Exception as error:  # the agent chooses the index, so it may well be one that the host does not have
            return CannotTellError(f"{cell_name(name, key)}, whose function in `start` raised {type(error).__name__}")
        if value not in declared:
            what = f"{cell_name(name, key)}, whose function in `start` gave a value that is not in {declared}"
            return CannotTellError(what)
        return CannotTellError(what) if (what := unlisted_id(self.ids, declared.open_name, [value])) else value


def takes_one_more(function: Callable[..., Any], indexes: int) -> bool:
    """A parameter with a default does not count, as in `dict.get`, unless the first is named for the conversation."""
    try:
        signature = inspect.signature(function)
        signature.bind(*range(indexes + 1))
    except (TypeError, ValueError):
        return False
    try:
        signature.bind(*range(indexes))
    except TypeError:
        return True
    return next(iter(signature.parameters)).startswith("conversation")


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
    return dict(assume or {})
