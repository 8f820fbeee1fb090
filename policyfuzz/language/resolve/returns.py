"""Resolve an action's `returns`: the unknown cells that its result reveals, and where the result has them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.documents import hints
from policyfuzz.language.expressions.scope import Scope
from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.real_arguments import RealArgument, lists_of, path_text
from policyfuzz.language.resolve.arguments import ArgumentResolver
from policyfuzz.language.resolve.resolver import Site
from policyfuzz.language.schema import ReturnedShape, describe
from policyfuzz.language.spec import Returned, Variable
from policyfuzz.language.values import Type

_EACH_EXAMPLE = 'write "owner[o]": {from: "orders[].user", each: {o: "orders[].id"}}'


def resolve_returns(
    arguments: ArgumentResolver, written: Mapping[str, object], scope: Scope, site: Site
) -> tuple[Returned, ...]:
    """`scope` has the action's arguments. An entry with an error is left out."""
    found = (
        _returned(arguments, text, data, scope, Site(site.place.at("returns", text), f"'returns' of {site.owner}"))
        for text, data in written.items()
    )
    return tuple(filter(None, found))


def _returned(arguments: ArgumentResolver, text: str, data: object, scope: Scope, site: Site) -> Returned | None:
    resolver, problems = arguments.resolver, arguments.resolver.problems
    if (written := _keys(arguments, data, site)) is None or not (shape := resolver.shape(ReturnedShape, written, site)):
        return None
    indexes = _index_types(text, shape.each, scope)
    for name in sorted(shape.each.keys() - indexes.keys()):
        message = f"{site.owner}: {name!r} under 'each' must be a new name that is a whole index of {text!r}"
        problems.error(site.place.at("each", name), message, _EACH_EXAMPLE, key=True)
        return None
    if not resolver.is_lookup(text, scope) and text.isidentifier():
        message = f"{site.owner} names {text!r}, which is no state variable"
        problems.error(site.place, message, f"the cell comes first: {hints.RETURNS}", key=True)
        return None
    if (cell := resolver.lookup(site, text, replace(scope, names={**scope.names, **indexes}))) is None:
        return None
    cell = cell.operands[0] if cell.op == "some" else cell
    variable = scope.state[cell.value]
    if not variable or not _can_be_revealed(arguments, cell, variable, site):
        return None
    if shape.argument and not _can_be_the_value(arguments, written, scope, variable, site):
        return None
    value = arguments.real_value(written, shape, variable.type, site, ((),))
    if value.age and not variable.volatile:
        message = f"{site.owner} gives {variable.id!r} an age, which grows, but the check takes it to stay as it is"
        problems.warn(site.place, message, f"give {variable.id!r} 'volatile: true'")
    each = {name: _index(arguments, shape.each[name], kind, site.at("each", name)) for name, kind in indexes.items()}
    found = FrozenMap({name: how for name, how in each.items() if how})
    returned = Returned(text, cell, value, found, shape.argument or "", shape.if_present)
    return returned if all(each.values()) and _lists_agree(arguments, returned, site) else None


def _keys(arguments: ArgumentResolver, data: object, site: Site) -> dict[str, object] | None:
    """The long form of an entry, which must have one path or an argument."""
    written = data if isinstance(data, dict) else {"from": data}
    if isinstance(written.get("from"), str) or written.get("argument"):
        return written
    if "from" not in written and not arguments.resolver.shape(ReturnedShape, written, site):
        return None  # a mistyped key is the likelier cause, and has been reported
    message = f"{site.owner} needs one path into the result, not {describe(written.get('from'))}"
    arguments.resolver.problems.error(site.place, message, hints.RETURNS)
    return None


def _index_types(text: str, names: Mapping[str, object], scope: Scope) -> dict[str, Type]:
    """A name under `each` has the type of the index that it stands for."""
    name, _, inside = text.partition("[")
    variable = scope.state.get(name.strip(" `"))
    parts = zip(map(str.strip, inside.removesuffix("]").split(",")), variable.per if variable else (), strict=False)
    return {part: kind for part, kind in parts if part in names and part not in (*scope.names, *scope.state)}


def _index(arguments: ArgumentResolver, data: object, kind: Type, site: Site) -> RealArgument | None:
    written = _keys(arguments, data, site)
    shape = None if written is None else arguments.resolver.shape(ReturnedShape, written, site)
    if shape and (shape.each or shape.age or shape.argument or shape.if_present):
        message = f"{site.owner}: an index takes no 'each', 'age', 'argument' or 'if_present'"
        arguments.resolver.problems.error(site.place, message, _EACH_EXAMPLE)
        return None
    return arguments.real_value(written, shape, kind, site, ()) if written and shape else None


def _can_be_the_value(
    arguments: ArgumentResolver, written: Mapping[str, object], scope: Scope, variable: Variable, site: Site
) -> bool:
    name = str(written["argument"])
    kind = scope.names.get(name)
    if others := sorted(written.keys() - {"argument", "each", "if_present", "description"}):
        problem = f"takes its value from an argument, so it cannot have {others[0]!r}"
    elif kind is None:
        problem = f"names {name!r}, which is no argument of the action"
    elif not variable.type.includes(kind):
        problem = f"gives {variable.id!r} the argument {name!r}, whose values are not all in {variable.type}"
    else:
        return True
    arguments.resolver.problems.error(site.place, f"{site.owner} {problem}")
    return False


def _can_be_revealed(arguments: ArgumentResolver, cell: Node, variable: Variable, site: Site) -> bool:
    if not variable.unknown:
        problem = f"names {variable.id!r}, which is not unknown, so no proof would cover the value that a result gives"
        hint = f"give {variable.id!r} 'unknown: true' in place of 'initial'"
    elif any(part.is_lookup for index in cell.operands for part in index.walk()):
        problem, hint = f"indexes {variable.id!r} by a cell", "index it by an argument, or by a name under 'each'"
    else:
        return True
    arguments.resolver.problems.error(site.place, f"{site.owner} {problem}", hint, key=True)
    return False


def _lists_agree(arguments: ArgumentResolver, returned: Returned, site: Site) -> bool:
    """Each cell gets one value, so the indexes must go through every list that the value does."""
    value, rows = returned.value, returned.rows
    for how in (value, *returned.each.values()):
        own = lists_of(how.paths[0])
        is_gathered = how.count or how.fields or (how is value and how.scale)  # it makes one value of a whole list
        if rows[: len(own)] != own and not (is_gathered and own[: len(rows)] == rows):
            message = f"{site.owner}: {path_text(how.paths[0])!r} has many values, and {returned.text!r} is one cell"
            hint = f"count them, pick one as in items[0].id, or give each its own cell: {_EACH_EXAMPLE}"
            arguments.resolver.problems.error(site.place, message, hint)
            return False
    return True
