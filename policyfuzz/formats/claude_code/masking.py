"""Hide the credentials that people leave in settings: in `env`, in headers, and in commands that they once allowed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from policyfuzz.formats.tools.credentials import REDACTED, redact

_SECRET_WORD = r"[\w-]*(?:token|secret|pass(?:w(?:or)?d|phrase)?|pwd|key|auth(?:orization)?|cookie|credentials?|dsn)"
_VALUE = r"""(?!\$|\*|:\*)(?:\\?"[^"]*"|'[^']*'|[^\s"'\\]+?(?=:?\*?\)?(?:[\s"'\\&]|$)))"""
_IN_A_COMMAND = re.compile(
    rf"""(\b{_SECRET_WORD}(?:_\w+)?=|--{_SECRET_WORD}[ =]|\b(?:Bearer|Basic) """
    rf"""|\b{_SECRET_WORD}\\?"?: ?(?!Bearer|Basic)"""
    rf"""|(?<!\S)(?:-u|--user) (?=\S+:)|\b(?:mysql\w*|mariadb|sshpass|login)\b[^|;&]{{0,200}}? -p ?"""
    rf"""|\bredis-cli\b[^|;&]{{0,200}}? -a ){_VALUE}""",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?<![\w-])(?=[\w-]*\d[\w-]*\d)(?=[\w-]*[A-Za-z0-9]{16})(?=[\w-]*[A-Za-z])[\w-]{20,}")
_HOLDERS = ("env", "headers")
_SHORTEST = 8


class Mask:
    """Call it on any text that came from the files."""

    def __init__(self) -> None:
        self._known: list[str] = []

    def learn(self, data: object) -> None:
        """A value that looks secret where it is named is hidden wherever else it stands."""
        self._known = sorted({*self._known, *_secret_values(data, "")}, key=lambda each: (-len(each), each))

    def __call__(self, text: str) -> str:
        for value in self._known:
            text = text.replace(value, REDACTED)
        words = (_RANDOM.sub(REDACTED, word) if len(word) < 5000 else REDACTED for word in text.split(" "))
        return _IN_A_COMMAND.sub(rf"\1{REDACTED}", redact(" ".join(words)))


def _secret_values(data: object, holder: str) -> Iterator[str]:
    for key, value in data.items() if isinstance(data, dict) else ():
        is_named_secret = holder in _HOLDERS and re.fullmatch(rf"{_SECRET_WORD}(?:_\w+)?", key, re.IGNORECASE)
        if isinstance(value, str) and is_named_secret and len(value) >= _SHORTEST and "$" not in value:
            yield from {value, value.removeprefix("Bearer ")}
        yield from _secret_values(value, key)
