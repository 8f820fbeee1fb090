"""What an expression may name, and what to say of a name that it may not."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from policyfuzz.base.suggestions import suggest
from policyfuzz.documents import hints
from policyfuzz.language.expressions.optionals import NOTHING_KNOWN, Present
from policyfuzz.language.expressions.parser import ExpressionError, Syntax
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.load_steps import LoadSteps
from policyfuzz.language.spec import Variable
from policyfuzz.language.values import Type, value_source

NONE_SPELLINGS = ("none", "None")  # unless the project declares that name itself
SET_HINT = "use a set as in len(items), x in items, or any(... for i in items)"


class AlreadyReportedError(Exception):
    """The expression uses something whose own declaration is faulty."""


@dataclass(frozen=True)
class Scope:
    """What an expression may name. `None` stands for a faulty declaration."""

    types: Mapping[str, Type | None]
    state: Mapping[str, Variable | None]
    labels: Collection[str]
    holders: Collection[str]
    names: Mapping[str, Type | None] = field(default_factory=dict)
    unusable: Mapping[str, str] = field(default_factory=dict)  # name -> why it cannot be used here
    may_read_state: bool = True
    present: Present = NOTHING_KNOWN
    work: LoadSteps = field(default_factory=LoadSteps)


def parse(text: str, scope: Scope) -> Syntax:
    """Unknown names come first, and all together."""
    syntax = Syntax(text)
    scope.work.spend(len(text))
    free = (name for name in syntax.free_names() if name not in NONE_SPELLINGS)
    unknown = [name for name in free if name not in scope.names and name not in scope.state]
    if unknown:
        raise ExceptionGroup(text, [unknown_name(name, scope) for name in unknown[:10]])
    return syntax


def unknown_name(name: str, scope: Scope) -> ExpressionError:
    if name in scope.unusable:
        return ExpressionError(scope.unusable[name], name, "split this into one entry for each tool or action")
    if name in scope.names:
        hint = SET_HINT if (declared := scope.names[name]) and declared.kind == "set" else ""
        return ExpressionError(f"{name!r} is not a state variable, so it takes no index", name, hint)
    if name == ACTOR:
        return ExpressionError("there is no call here, so there is no 'actor'", name)
    scope.work.spend(len(scope.types) + len(scope.names) + len(scope.state))
    types = [*scope.types.values(), *scope.names.values()]
    types += [variable.type for variable in scope.state.values() if variable]
    if (
        name in scope.labels
        or name in scope.holders
        or any(each and not each.open_name and name in each.element for each in types)
    ):
        hint = f"names of values are quoted: {value_source(name)}"
    elif name.lower() in hints.NONE_WORDS:
        hint = "write none"
    elif name in scope.types:
        hint = f"that is a type, which only a loop can use: any(... for x in {name})"
    else:
        hint = suggest(name, [*scope.names, *scope.state, *scope.unusable])
    return ExpressionError(f"unknown name {name!r}", name, hint)
