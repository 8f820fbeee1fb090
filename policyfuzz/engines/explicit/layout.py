"""Pack variables into words. A batch of states is an int64 array of shape (words, states)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policyfuzz.system.transitions import IntVariable

StateBatch = NDArray[np.int64]
WORD_BITS = 63  # the sign bit stays clear
SAFE = 2**62  # numbers beyond this are computed as Python integers


class Piece(NamedTuple):
    """`mask` selects the piece's bits once shifted down; `offset` is their position in the variable."""

    word: int
    shift: int
    mask: int
    offset: int


class WordLayout:
    """Where each variable's bits lie. A variable is stored as its value less its lower bound."""

    def __init__(self, variables: Sequence[IntVariable]) -> None:
        self.variables = variables
        self.pieces: list[list[Piece]] = []
        word = used = 0
        for variable in variables:
            pieces = []
            for offset in range(0, variable.bits, WORD_BITS):
                width = min(WORD_BITS, variable.bits - offset)
                if used + width > WORD_BITS:
                    word, used = word + 1, 0
                pieces.append(Piece(word, used, (1 << width) - 1, offset))
                used += width
            self.pieces.append(pieces)
        self.words = word + 1
        self.bits = word * WORD_BITS + used

    def is_huge(self, number: int) -> bool:
        return max(-self.variables[number].low, self.variables[number].high) >= SAFE

    def read(self, states: StateBatch, number: int) -> Any:
        value: Any = self.variables[number].low
        if self.is_huge(number):
            for word, shift, mask, offset in self.pieces[number]:
                value = value + (((states[word] >> shift) & mask).astype(object) << offset)
            return value
        word, shift, mask, _ = self.pieces[number][0]
        field = (states[word] >> shift) & mask
        return field + value if value else field

    def write(self, states: StateBatch, number: int, value: Any) -> None:
        """Set a variable whose bits are clear."""
        if self.is_huge(number):
            stored = np.asarray(value).astype(object) - self.variables[number].low
            for word, shift, mask, offset in self.pieces[number]:
                states[word] |= np.asarray((stored >> offset) & mask).astype(np.int64) << shift
            return
        for word, shift, _, _ in self.pieces[number]:
            states[word] |= (np.asarray(value).astype(np.int64, copy=False) - self.variables[number].low) << shift

    def masks(self, values: Sequence[tuple[int, int | None]]) -> list[tuple[int, int, int]]:
        """For each word touched: the word, the bits of these variables, and those bits for these values."""
        touched: dict[int, tuple[int, int]] = {}
        for number, value in values:
            stored = 0 if value is None else value - self.variables[number].low
            for word, shift, mask, offset in self.pieces[number]:
                selected, wanted = touched.get(word, (0, 0))
                touched[word] = (selected | mask << shift, wanted | ((stored >> offset) & mask) << shift)
        return [(word, *bits) for word, bits in touched.items()]
