"""Small helpers for text that people read."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable


def with_file_names_decoded(text: str) -> str:
    """Under an ASCII locale, Python gives each byte of an accented file name as a surrogate. Read those as UTF-8."""
    return re.sub(
        "[\udc80-\udcff]+", lambda run: run[0].encode(errors="surrogateescape").decode(errors="backslashreplace"), text
    )


def printable(text: str) -> str:
    """Spell out control and direction characters, so that a name cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in with_file_names_decoded(text)
    )


def percent_encoded(text: str, unsafe: str = r"[^A-Za-z0-9._~-]") -> str:
    """Escape characters as a URL does. `urllib` can too, but we import nothing that can reach a network."""

    def encode(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogateescape"))

    return re.sub(unsafe, encode, text)


def percent_decoded(text: str) -> str:
    return re.sub(
        "(?:%[0-9A-Fa-f]{2})+", lambda run: bytes.fromhex(run[0].replace("%", "")).decode(errors="replace"), text
    )


def join_words(words: Iterable[str], limit: int = 6) -> str:
    listed = list(dict.fromkeys(words))
    if len(listed) > limit + 1:
        listed[limit:] = [f"{len(listed) - limit} more"]
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def plural(number: int, noun: str) -> str:
    return noun if number == 1 else f"{noun}s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {plural(number, noun)}"


def names_in(text: str) -> frozenset[str]:
    """The set of names in a text that has spaces between them."""
    return frozenset(text.split())
