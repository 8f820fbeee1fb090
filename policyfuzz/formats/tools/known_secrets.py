"""The secrets that a server was started with, and a tool list without them.

`credentials.py` knows a secret by its looks. Here the values are known, but a development password is often a word such
as `postgres`, which names and choices hold by chance. Such a word is masked only in prose and samples. Any other secret
is masked everywhere, and a tool whose name or constraints were touched is then read as one with a `problem`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from policyfuzz.base.text import percent_decoded, percent_encoded
from policyfuzz.formats.tools.credentials import REDACTED, is_plain_word, is_secret_name
from policyfuzz.formats.tools.schemas import CONSTRAINTS, SAMPLES

_SHORTEST = 4
_SHORTEST_UNMISTAKABLE = 8  # Anything shorter may be part of a longer word by chance.
_SWITCHES = {"true", "false", "none", "null"}
_OTHER_SECRET_NAME = re.compile(r"[-_](?:key|pass|pwd|pat)$", re.IGNORECASE)
_INSIDE_A_VALUE = re.compile(r"(?:://[^\s/@:]*:(?=[^\s/@]+@)|Bearer |(?i:password|pwd)=)([^\s@\"';&]+)")
_STRUCTURE = CONSTRAINTS | {"name", "$id", "$schema", "x-mcp-header", "cacheScope", "resultType"}
_KEYED_BY_NAME = {"properties", "patternProperties", "$defs", "definitions"}
_NEVER = "(?!)"


class KnownSecrets:
    """The values that a command or its environment gives under a name such as --token, and any `others`."""

    def __init__(self, words: Sequence[str], environment: Mapping[str, str], others: Iterable[str] = ()) -> None:
        flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-")]
        named = [*environment.items(), *flags, *(word.partition("=")[::2] for word in words)]
        found = {value for name, value in named if is_secret_name(name) or _OTHER_SECRET_NAME.search(name)}
        found.update(others)
        for text in (*words, *environment.values()):
            found.update(_INSIDE_A_VALUE.findall(text))
        found |= {spelt for each in found for spelt in (percent_decoded(each), percent_encoded(each))}
        in_prose, in_names = [], []
        for secret in sorted(found, key=len, reverse=True):
            if len(secret) < _SHORTEST or secret.lower() in _SWITCHES:
                continue
            exact, is_short = re.escape(secret), len(secret) < _SHORTEST_UNMISTAKABLE
            in_prose.append(rf"(?<![^\W_]){exact}(?![^\W_])" if is_short else exact)
            # After `=` or `:`, as in a connection string, even a plain word is given as a value.
            in_names.append(rf"(?<=[=:]){exact}(?!\w)" if is_plain_word(secret) else in_prose[-1])
        self._in_prose = re.compile("|".join(in_prose) or _NEVER)
        self._in_names = re.compile("|".join(in_names) or _NEVER)

    def masked_name(self, name: str) -> str:
        return self._in_names.sub(REDACTED, name)

    def masked(self, value: Any, key: str = "") -> Any:
        """A copy of part of a tool list. `key` is the one that it stands under."""
        if key in SAMPLES:
            return self._throughout(value, self._in_prose)
        if key in _STRUCTURE:
            return self._throughout(value, self._in_names)
        if isinstance(value, dict):
            # An argument may be called `default` or `name`, and is not that keyword.
            return {
                self.masked_name(name): self.masked(each, "" if key in _KEYED_BY_NAME else name)
                for name, each in value.items()
            }
        if isinstance(value, list):
            return [self.masked(each) for each in value]
        return self._throughout(value, self._in_prose)

    def _throughout(self, value: Any, pattern: re.Pattern[str]) -> Any:
        if isinstance(value, dict):
            return {self.masked_name(name): self._throughout(each, pattern) for name, each in value.items()}
        if isinstance(value, list):
            return [self._throughout(each, pattern) for each in value]
        return pattern.sub(REDACTED, value) if isinstance(value, str) else value
