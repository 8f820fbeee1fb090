"""The value of a loop over an open type, for the guard and for the judging of recorded calls.

Unless the host lists a type's ids, there may be any number that nobody has mentioned. These are all alike: their cells
are as at the start, and they equal no id that was read. So one made-up id, a *stranger*, stands for them all. If it
adds nothing to a loop, the loop has the same value however many there are. Otherwise the value is unknown, and
`CannotTellError` is raised.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from policyfuzz.language.expressions.tree import LOOPS, Effect, Node, NoValueError, evaluate
from policyfuzz.language.values import Type
from policyfuzz.simulator.starts import IDS
from policyfuzz.simulator.state import Key, State

Cell = tuple[str, Key]
Names = Mapping[str, Any]


class CannotTellError(NoValueError):
    """An outcome depends on something that is not known. The text says what, and `cell` is what `start` lacks."""

    def __init__(self, what: str, cell: Cell = ("", ())) -> None:
        super().__init__(what)
        self.cell = cell


def unlisted(type_name: str) -> CannotTellError:
    what = f"how many of {type_name} there are; list them in `start`, under '{IDS}{type_name}'"
    return CannotTellError(what, (IDS + type_name, ()))


@dataclass(frozen=True)
class Stranger:
    """An id that nobody has mentioned. It is not a string, so no real id equals it.

    `variable` is that of its loop, so nested loops have different strangers.
    """

    type_name: str
    variable: str


def require_no_stranger(index: Iterable[object]) -> None:
    """Raise if this index of an unknown cell has a stranger in it, since no start can give such a cell."""
    for each in index:
        if isinstance(each, Stranger):
            raise unlisted(each.type_name)


def strangers_in(names: Names, type_name: str) -> list[Stranger]:
    """The strangers that the enclosing loops are at. An inner loop must go over them too, like any other id."""
    found = (each for each in names.values() if isinstance(each, Stranger) and each.type_name == type_name)
    return list(dict.fromkeys(found))


def share(loop: Node, term: Any) -> int:
    """What one term adds to a loop. `any` counts its true terms and `all` its false ones, so every loop is a sum."""
    return int(not term) if loop.op == "all" else int(term)


def loop_value(loop: Node, total: int, doubt: CannotTellError | None) -> Any:
    """The value of a loop, from the total of the shares that are known. `doubt` is why some other share is not.

    One known share that is not zero settles an `any` or an `all`. Otherwise a doubt is raised.
    """
    if doubt and (loop.op == "sum" or not total):
        raise doubt.with_traceback(None)
    return total if loop.op == "sum" else bool(total) == (loop.op == "any")


def term_range(node: Node, names: Names, state: State) -> tuple[float, float]:
    """The least and the most that a number or a condition can be, whatever is not known. False is 0 and true is 1.

    So a stranger adds nothing to `any(refunded[o] > paid[o] for o in order)`, though nobody knows what it paid.
    """
    try:
        return (value := evaluate(node, names, state)), value
    except CannotTellError:
        pass
    if node.op == "cell" and node.type.kind == "int":
        return node.type.low, node.type.high
    if node.op not in ("cell", *LOOPS) and all(each.type.kind in ("bool", "int") for each in node.operands):
        ranges = [term_range(each, names, state) for each in node.operands]
        lows, highs = [low for low, _ in ranges], [high for _, high in ranges]
        match node.op:
            case "and" | "min":
                return min(lows), min(highs)
            case "or" | "max":
                return max(lows), max(highs)
            case "+":
                return sum(lows), sum(highs)
            case "neg":
                return -highs[0], -lows[0]
            case "not":
                return not highs[0], not lows[0]
            case "<" | "<=" | ">" | ">=":
                (least, most), (low, high) = ranges if "<" in node.op else ranges[::-1]
                return (most <= low, least <= high) if "=" in node.op else (most < low, least < high)
            case "if":
                taken = [1] * bool(highs[0]) + [2] * (not lows[0])
                return min(lows[each] for each in taken), max(highs[each] for each in taken)
            case "*" if (0, 0) in ranges:
                return 0, 0
    return (0, 1) if node.type.kind == "bool" else (-math.inf, math.inf)


class CertainState(State):
    """A state that raises `CannotTellError` where another would assume something.

    Its `_ids` must include every id that a cell or the call mentions, and every id that has been read from the host.
    """

    def _is_listed(self, type_name: str) -> bool:
        """Whether `_ids` are all that there are."""
        raise NotImplementedError

    def _loop(self, loop: Node, names: Names) -> Any:
        # The stranger goes first, because the cells that it reads may name ids that were not known before.
        self._require_indifferent(loop, names)
        return loop_value(loop, *self._total(loop, names))

    def _require_indifferent(self, loop: Node, names: Names) -> None:
        """Raise unless the ids that nobody has mentioned are sure to add nothing to the loop."""
        variable, over = loop.value
        if not self._is_listed(over.open_name):
            scope = {**names, variable: Stranger(over.open_name, variable)}
            if any(share(loop, bool(each)) for each in term_range(loop.operands[0], scope, self)):
                raise unlisted(over.open_name)

    def _total(self, loop: Node, names: Names) -> tuple[int, CannotTellError | None]:
        """The shares of the known ids, and why one of them cannot be told."""
        return self._shares(loop, names, self._members(loop.value[1], names))

    def _shares(self, loop: Node, names: Names, ids: Iterable[Any]) -> tuple[int, CannotTellError | None]:
        total, doubt = 0, None
        for each in ids:
            try:
                total += share(loop, evaluate(loop.operands[0], {**names, loop.value[0]: each}, self))
            except CannotTellError as error:
                doubt = doubt or error
            if doubt if loop.op == "sum" else total:  # no further term can change the outcome
                break
        return total, doubt

    def _members(self, over: Type, names: Names) -> Sequence[Any]:
        if not over.open_name:
            return over.values
        strangers = strangers_in(names, over.open_name)
        return [*self._ids(over.open_name), *strangers] if strangers else self._ids(over.open_name)

    def _rounds(self, effect: Effect, names: Names) -> Iterable[Names]:
        return list(self._inner_rounds(effect, names, 0))

    def _inner_rounds(self, effect: Effect, names: Names, depth: int) -> Iterator[Names]:
        if depth == len(effect.loops):
            yield names
            return
        variable, over = effect.loops[depth]
        if over.open_name and not self._is_listed(over.open_name):
            stranger = Stranger(over.open_name, variable)
            for scope in self._inner_rounds(effect, {**names, variable: stranger}, depth + 1):
                if self._has_effect(effect, scope, stranger):
                    raise unlisted(over.open_name)
        for each in self._affected(effect, over, names):
            yield from self._inner_rounds(effect, {**names, variable: each}, depth + 1)

    def _affected(self, effect: Effect, over: Type, names: Names) -> Sequence[Any]:
        """The values of a loop of the effect. Those of which its `if` is false may be left out."""
        return self._members(over, names)

    def _has_effect(self, effect: Effect, names: Names, stranger: Stranger) -> bool:
        if not any(term_range(effect.when, names, self)):
            return False
        if stranger not in [evaluate(each, names, self) for each in effect.target.operands]:
            return True
        return bool(evaluate(effect.value, names, self) != evaluate(effect.target, names, self))
