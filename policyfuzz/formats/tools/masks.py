"""Hide the credentials that people leave in settings: in `env`, in headers, and in commands that they once allowed.

A credential is known by the name before it, by its place in a command, or by its shape. Every pattern either starts
only at the start of a word or looks a bounded way ahead, so the time is linear in the text.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from policyfuzz.formats.tools.credentials import REDACTED, redact

SecretSpan = tuple[int, int]

_SECRET_ENDING = re.compile(
    r"(?:token|secret|passw(?:or)?d|passphrase|(?:api|access|secret)key|(?:store|ssh)pass"
    r"|credentials?|cookie|signature|authorization)$"
)
_SECRET_WORDS = {"key", "pass", "pw", "pwd", "pat", "auth", "dsn", "sig", "appid", "salt", "jwt"}  # often innocent
_ABOUT_A_SECRET = {"file", "path", "dir", "url", "name", "stdin", "type", "method", "mode", "helper", "sock", "limit"}
_ABOUT_A_SECRET |= {"ttl", "ms", "length", "enabled", "provider", "host", "domain"}
_STOCK_VALUES = {"postgres", "password", "disabled", "required", "development", "production", "localhost"}
_SHORTEST = 8

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_NAME = re.compile(r"""(?<![\w-])([\w-]{2,80}+)(\\?["']? ?= ?|\\?["']?: ?| +)""")
_VALUE = re.compile(
    r"""\\"(.*?)(?:\\"|$)|"((?:\\.|[^"\\])*)|'([^']*)|((?:\\[^"]|&(?!&|\w{1,40}=)|[^\s"'\\&])+)""", re.DOTALL
)
_HEADER_VALUE = re.compile(r"""(?:(?:Bearer|Basic|token|ApiKey|Bot|Key) )?+((?:(?! -| \*|\) )[^"'\\\n])+)""", re.I)
_SAME_COMMAND = r"\b[^|;&\n]{0,200}?"
_BEFORE_A_SECRET = re.compile(
    "|".join(
        [
            r"\b(?:Bearer|Basic) (?![a-z]{1,12}(?![\w=+/.-]))",
            r"""(?<!\S)(?:-u ?|--user[ =])(?!["']?\d{1,9}:\d{1,9}(?!\S))(?=["']?[^\s:]{0,80}:(?!\*|//))""",
            rf"\b(?:mysql|mariadb)\w{{0,9}}{_SAME_COMMAND} -p(?! )",
            rf"\b(?:mongo\w{{0,9}}|sshpass|(?:docker|podman|az|oc|cf|registry) login){_SAME_COMMAND} -p ?",
            rf"\b(?:sqlcmd|bcp){_SAME_COMMAND} -P ?",
            rf"\bredis-cli{_SAME_COMMAND} (?:-a|AUTH|auth) ",
            rf"\bcurl{_SAME_COMMAND} -b ",
            rf"\bsecrets? set{_SAME_COMMAND} (?:--body|-b|--value)[ =]",
            r"\b(?:vault login|add-authtoken|ngrok authtoken) ",
            r"\b(?:PASSWORD|(?i:with password|identified by)) (?=\\?['\"])",
            r"\b(?:echo|printf)(?: -n)? (?=[^|\n]{1,500}\|[^|\n]{0,100}?"
            r"(?:sudo -S|-stdin|--with-token|env add|secrets? (?:put|set)))",
        ]
    )
)
_IN_A_URL = re.compile(
    r"://(?![\w.-]{1,200}:\d{1,5}/)([^\s/:\"']{0,200}:[^\s\"']{1,500})@"  # a user and a password
    r"|https?://([^\s/@:\"']{8,200})@"
    r"|(?:hooks\.slack\.com/\w{1,20}/|/api/webhooks/|/webhookb2/|api\.telegram\.org/bot)([\w:/@-]+)"
)
_UUID = re.compile(r"(?<![^\s\"'])[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
_REST_OF_THE_WORD = re.compile(r"[\w+=-]*")


class Mask:
    """Call it on any text that came from the files."""

    def __init__(self) -> None:
        # By their first characters. Of values that start alike, only what they share is kept.
        self._known: dict[str, str] = {}

    def learn(self, data: object) -> None:
        """A value that looks secret where it is named is hidden wherever else it stands."""
        for value in _secret_values(data):
            if len(value) >= _SHORTEST and value.lower() not in _STOCK_VALUES:
                start = value[:_SHORTEST]
                self._known[start] = os.path.commonprefix([self._known.get(start, value), value])  # noqa: RUF071

    def __call__(self, text: str) -> str:
        parts: list[str] = []
        done = 0
        for start, end in sorted([*self._known_spans(text), *_labelled(text), *_random(text)]):
            if start > done or not parts:
                parts += [text[done:start], REDACTED]
            done = max(done, end)
        return redact("".join([*parts, text[done:]]))

    def data(self, value: Any, name: str = "") -> Any:
        """A copy of JSON data without its credentials. `name` is the key that holds it."""
        if isinstance(value, Mapping):
            return {key: self.data(each, str(key)) for key, each in value.items()}
        if isinstance(value, list):
            return [self.data(each, name) for each in value]
        if not isinstance(value, str):
            return value
        return REDACTED if _is_secret_name(name) and name != "key" else self(value)

    def _known_spans(self, text: str) -> Iterator[SecretSpan]:
        end = 0
        for start in range(len(text)) if self._known else ():
            value = self._known.get(text[start : start + _SHORTEST])
            if value and start >= end and text.startswith(value, start):
                rest = _REST_OF_THE_WORD.match(text, start + len(value))
                yield start, (end := rest.end() if rest else start + len(value))


def is_a_credential(variable: str, value: str) -> bool:
    """Whether the value of an environment variable looks secret, by its name or by its shape."""
    mask = Mask()
    mask.learn({"env": {variable: value}})
    return mask(value) != value


def holds_a_credential(text: str) -> bool:
    """Whether a name, a command or a known prefix marks part of it as one. A commit's hash does not count."""
    return any(_labelled(text)) or redact(text) != text


def _secret_values(data: object, holder: str = "") -> Iterator[str]:
    if isinstance(data, str):
        yield from (data[start:end] for start, end in _labelled(data))
    elif isinstance(data, list):
        for before, each in zip(["", *data], data, strict=False):
            is_an_argument = holder == "args" and isinstance(before, str) and isinstance(each, str)
            yield from _secret_values(f"{before} {each}" if is_an_argument else each)
    elif isinstance(data, dict):
        for key, value in data.items():
            is_named = holder in ("env", "headers") and isinstance(value, str) and _is_secret_name(key)
            if is_named and not re.match(r"(?:\w+ )?\$[{A-Z]|[~.]?/", value):  # a variable or a path only points at one
                yield from (value, value.removeprefix("Bearer "))
            yield from _secret_values(value, key)


def _is_secret_name(name: str) -> bool:
    words = [each.lower() for each in _PIECE.findall(name)]
    if not words or words[0] == "no" or words[-1] in _ABOUT_A_SECRET:
        return False
    return any(word in _SECRET_WORDS or _SECRET_ENDING.search(word) for word in words)


def _labelled(text: str) -> Iterator[SecretSpan]:
    """The values that a name, a command or a URL shows to be secret."""
    yield from _after_names(text)
    end = 0
    for before in _BEFORE_A_SECRET.finditer(text):
        if before.end() >= end and (value := _VALUE.match(text, before.end())):
            end = value.end()
            yield from _literal(value)
    for found in _IN_A_URL.finditer(text):
        yield from _literal(found)


def _after_names(text: str) -> Iterator[SecretSpan]:
    end = 0
    for found in _NAME.finditer(text):
        name, between = found.groups()
        if found.end() < end or not _is_secret_name(name):
            continue
        is_set = re.search(r"\bsetx? \S*$", text[max(0, found.start() - 60) : found.start()])
        if between.isspace() and not (name.startswith("-") or is_set):
            continue
        if between == ":" and name.islower() and "-" not in name:  # a script's name, such as auth:setup
            continue
        is_a_header = between.startswith(":") and name.lower().endswith(("authorization", "cookie"))
        value = (is_a_header and _HEADER_VALUE.match(text, found.end())) or _VALUE.match(text, found.end())
        if value and not (between.isspace() and value[0].startswith("-")):
            end = value.end()
            shortest = _SHORTEST if name.lstrip("-") in ("key", "auth") else 1
            yield from ((start, stop) for start, stop in _literal(value) if stop - start >= shortest)


def _literal(found: re.Match[str]) -> Iterator[SecretSpan]:
    """The group that matched, without the end of the rule around it. A variable or a wildcard is no secret."""
    group = found.lastindex or 0
    value = found[group]
    if found.end(group) == len(found.string) or found.string[found.end(group)] not in "\"'\\":
        value = value.rstrip(",;").removesuffix(")").removesuffix("*").removesuffix(":")
    if value.strip("*") and not re.match(r"\$[{(]|\$[A-Za-z_]+\d?(?!\w)|\$env:", value):
        yield found.start(group), found.start(group) + len(value)


def _random(text: str) -> Iterator[SecretSpan]:
    yield from (found.span() for found in _UUID.finditer(text))
    for found in re.finditer(r"[\w-]{20,}", text):
        if any(map(_is_no_name, re.findall(r"[A-Za-z0-9]{16,}", found[0]))):
            yield found.span()
    for found in re.finditer(r"[\w+/-]{32,}", text):  # base64, which a slash may cut anywhere
        if len(re.findall(r"[a-z][A-Z]|[A-Z]{2}[a-z]|\d[A-Z]", found[0])) * 6 > len(found[0]) and _is_no_name(found[0]):
            yield found.span()


def _is_no_name(word: str) -> bool:
    """A name such as Oauth20AuthenticationTests falls into long pieces, and a key into short ones."""
    piece_length = len(word) / len(_PIECE.findall(word))
    if len(re.findall(r"\d", word)) < 2 or word.isdigit():
        return piece_length < 3
    return piece_length < 4 or not re.search(r"[A-Z][a-z]{3}", word)
