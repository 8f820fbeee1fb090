"""How a tool's real result shows that its call did its work, or did nothing: `succeeds_when` and `fails_when`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from policyfuzz.language.real_arguments import EACH, star_pattern


@dataclass(frozen=True, kw_only=True)
class OutcomeTest:
    """A test of the value at `path` in a result. At most one of `equals`, `matches` and `present` is given.

    With none of them, it is `succeeds_when: returns`, which every result passes. `means_success` says whether a result
    that passes is a success or a failure. A result that does not pass is the other.
    """

    means_success: bool
    path: tuple[str, ...] = ()
    equals: tuple[bool | int | float | str, ...] = ()
    matches: tuple[str, ...] = ()
    present: bool | None = None

    @property
    def is_any_result(self) -> bool:
        return not self.equals and not self.matches and self.present is None

    def is_success(self, result: object) -> bool:
        """`result` is plain data, with JSON text already parsed."""
        return self._passes(list(self.values_in(result))) == self.means_success

    def is_near_miss(self, result: object) -> bool:
        """Whether the result misses the test only by case or by type, as "Paid" misses "paid" and "200" misses 200.

        That is more likely a slip in the test than the tool's way to report the other outcome.
        """
        values = list(self.values_in(result))
        if self._passes(values):
            return False
        texts = [str(value).strip().casefold() for value in values if isinstance(value, str | int | float)]
        wanted = {str(each).casefold() for each in self.equals}
        patterns = [star_pattern(each.casefold()) for each in self.matches]
        return any(text in wanted or any(pattern.match(text) for pattern in patterns) for text in texts)

    def values_in(self, result: object) -> Iterator[object]:
        """The values at the path: none if it leads nowhere, and one for each member where it goes through a list."""
        return _values_at(result, self.path)

    def _passes(self, values: list[object]) -> bool:
        if self.is_any_result:
            return True
        if self.present is not None:
            return any(map(_is_present, values)) == self.present
        if self.equals:
            # In Python True equals 1, but a status of 1 is not `true`.
            return any(
                value == wanted and isinstance(value, bool) == isinstance(wanted, bool)
                for value in values
                for wanted in self.equals
            )
        texts = [str(value) for value in values if isinstance(value, str) or type(value) is int]
        return any(star_pattern(pattern).match(text) for text in texts for pattern in self.matches)


def _is_present(value: object) -> bool:
    """Tools often keep the key and leave it empty, as in `"error": null` or `"errors": []`. A zero is a value."""
    return not (value is None or value is False or value in ("", [], {}))


def _values_at(data: object, path: tuple[str, ...]) -> Iterator[object]:
    if not path:
        yield data
    elif path[0] == EACH:
        for member in data if isinstance(data, list | tuple) else ():
            yield from _values_at(member, path[1:])
    elif isinstance(data, Mapping) and path[0] in data:
        yield from _values_at(data[path[0]], path[1:])
