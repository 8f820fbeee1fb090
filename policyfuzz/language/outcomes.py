"""How a tool's real result shows that its call did its work, or did nothing: `succeeds_when` and `fails_when`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from policyfuzz.language.real_arguments import EACH, position_of, star_pattern

_WORD = re.compile(r"[^\W\d_]+|\d+")
# These lie close to words for success, as "failed" does to "mailed" and "none" to "done", but are never meant as one.
_WORDS_FOR_FAILURE = frozenset(["blocked", "fail", "failed", "gone", "none", "null", "offline", "void"])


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
        """Whether the result misses the test only by case, type or spelling, as "paid" misses "Paid" and "payed".

        That is more likely a slip in the test than the tool's way to report the other outcome.
        """
        values = list(self.values_in(result))
        if self._passes(values):
            return False
        texts = [str(value).strip().casefold() for value in values if isinstance(value, str | int | float)]
        return any(self._nearly_equals(text, str(each).casefold()) for text in texts for each in self.equals) or any(
            self._nearly_matches(text, each.casefold()) for text in texts for each in self.matches
        )

    def _nearly_equals(self, text: str, wanted: str) -> bool:
        if not any(map(str.isalpha, wanted)):  # -1 is no misspelling of 1
            return text == wanted
        words, wanted_words = _WORD.findall(text), _WORD.findall(wanted)
        if len(words) != len(wanted_words):
            return "".join(words) == "".join(wanted_words)
        return all(word == other or self._is_slip(word, other) for word, other in zip(words, wanted_words, strict=True))

    def _nearly_matches(self, text: str, pattern: str) -> bool:
        """Whether it would match if it spelt its words as the pattern does."""
        wanted = _WORD.findall(pattern)

        def respelt(found: re.Match[str]) -> str:
            word = found[0]
            # A pattern may search a whole sentence, in which "mail" is just another word than "fail".
            slips = (each for each in wanted if each[0] == word[0] and self._is_slip(word, each))
            return word if word in wanted else next(slips, word)

        return any(star_pattern(pattern).match(each) for each in (text, _WORD.sub(respelt, text)))

    def _is_slip(self, word: str, wanted: str) -> bool:
        """Whether a word of the test looks like a misspelling of a word of the result, and not like its opposite."""
        shorter, longer = sorted((word, wanted), key=len)
        if len(longer) < 3 or not (word + wanted).isalpha():  # "ko" is not "ok", nor 400 200
            return False
        if longer == f"n{shorter}" or (self.means_success and word in _WORDS_FOR_FAILURE):  # as in "nok" and "nack"
            return False
        # Two edits at either end make another word, such as "unpaid" or "invalid". Inside it they make "payed".
        has_the_same_ends = (word[0], word[-1]) == (wanted[0], wanted[-1])
        return _is_within_edits(word, wanted, 2 if has_the_same_ends and len(longer) >= 5 else 1)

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


def _is_within_edits(one: str, other: str, edits: int) -> bool:
    """An edit adds, drops or changes a letter, or swaps two neighbours."""
    if abs(len(one) - len(other)) > edits:
        return False
    if one == other or not edits:
        return one == other
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[:2][::-1]:
        rests.append((one[2:], other[2:]))
    return any(_is_within_edits(*each, edits - 1) for each in rests)


def _is_present(value: object) -> bool:
    """Tools often keep the key and leave it empty, as in `"error": null` or `"errors": []`. A zero is a value."""
    return not (value is None or value is False or value in ("", [], {}))


def _values_at(data: object, path: tuple[str, ...]) -> Iterator[object]:
    if not path:
        yield data
    elif path[0] == EACH:
        for member in data if isinstance(data, list | tuple) else ():
            yield from _values_at(member, path[1:])
    elif (place := position_of(path[0])) is not None and isinstance(data, list | tuple):
        yield from _values_at(data[place], path[1:]) if -len(data) <= place < len(data) else ()
    elif isinstance(data, Mapping) and path[0] in data:
        yield from _values_at(data[path[0]], path[1:])
