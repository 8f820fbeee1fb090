"""How the value in a real call becomes the model's: what `from`, `scale`, `classes` and their like say.

The patterns under `classes` have three answers. The agent writes the value, and any class may be the trusted one, so
neither a yes nor a no is a safe guess. A value that some programs would read as a match and others would not gets None.
"""

from __future__ import annotations

import fnmatch
import functools
import posixpath
import re
import unicodedata
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, NamedTuple

from policyfuzz.base.text import percent_decoded
from policyfuzz.language.values import Value

_LOCAL = r"[A-Za-z0-9_.+'=&*-]+"  # without % and !, by which mail is passed on to another host
_HOST = r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*"
_STARRED_HOST = r"[A-Za-z0-9_*-]+(?:\.[A-Za-z0-9_*-]+)*"
_REST = r"([/?#][^\s\\\x00-\x1f\x7f]*)?"
_ADDRESS = re.compile(rf"({_LOCAL})@({_HOST})")
_ADDRESS_PATTERN = re.compile(rf"({_LOCAL})@({_STARRED_HOST})")
_URL = re.compile(rf"([A-Za-z][A-Za-z0-9+.-]*)://({_HOST}|)(?::([1-9][0-9]{{0,4}}))?{_REST}")
_URL_PATTERN = re.compile(rf"([A-Za-z0-9+.*-]+)://({_STARRED_HOST}|)(?::([0-9]+|\*))?{_REST}")
_LIKE_A_URL = re.compile(r":[/\\]|^\s*(?:[/\\]{2}|(?i:https?|file):)")
_ENDS_IN_A_NUMBER = re.compile(r"(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)\Z")
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_FOUR_OCTETS = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")
_USUAL_PORTS = {"http": "80", "https": "443", "ws": "80", "wss": "443", "ftp": "21"}
_GOES_UP = re.compile(r"(?:^|[/\\])\.\.(?:[/\\;?#]|\Z)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")
_STARTS_WITH_A_HOST = re.compile(r"[\w-]+[.:][\w.:-]+[/\\?#]")

EACH = "[]"
Path = tuple[str, ...]
"""The keys on the way to a value, with `EACH` for the members of a list, and a step such as `[0]` for one of them."""
_IN_BRACKETS = re.compile(r"\[(?:-?[0-9]+)?\]")

AgeUnit = Literal["minutes", "hours", "days"]
AGE_UNITS: dict[AgeUnit, timedelta] = {
    "minutes": timedelta(minutes=1),
    "hours": timedelta(hours=1),
    "days": timedelta(days=1),
}


@functools.lru_cache(maxsize=8192)
def star_pattern(pattern: str) -> re.Pattern[str]:
    """For a pattern in which only `*` is special. `fnmatch` never backtracks far, however many stars there are."""
    return re.compile(fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", pattern)))


def _fits(pattern: str, text: str) -> bool:
    return star_pattern(pattern).match(text) is not None if "*" in pattern else pattern == text


def _folded(text: str) -> str:
    """What is left of a text or a path once the most lenient program has tidied it."""
    text = unicodedata.normalize("NFKC", percent_decoded(text)).strip().casefold().replace("\\", "/")
    return posixpath.normpath(re.sub("/+", "/", text)) if text else text


def text_match(pattern: str, text: str) -> bool | None:
    """None where the text matches only once it is tidied, as by case or by spaces around it."""
    return True if _fits(pattern, text) else None if _fits(_folded(pattern), _folded(text)) else False


def _host_match(pattern: str, host: str) -> bool | None:
    """A star at the end adds no label, or `acme.example*` would let in acme.example.evil.example."""
    if not _fits(pattern, host):
        return False
    return True if pattern == "*" or not pattern.endswith("*") or pattern.count(".") == host.count(".") else None


def _both(one: bool | None, other: bool | None) -> bool | None:
    return False if one is False or other is False else one and other


class _Url(NamedTuple):
    scheme: str
    host: str
    port: str
    rest: str


def _url(form: re.Pattern[str], text: str) -> _Url | None:
    if not (found := form.fullmatch(text)):
        return None
    scheme, host, port, rest = found[1].lower(), found[2].lower(), found[3] or "", found[4] or ""
    if not host and scheme in _USUAL_PORTS:  # browsers take the host from the path
        return None
    return _Url(scheme, host, "" if port == _USUAL_PORTS.get(scheme) else port, "/" + rest.removeprefix("/"))


def _real_url(text: str) -> _Url | None:
    """Parse a plain URL, or give None. A host such as 0x7f.1 is not plain, being another name of 127.0.0.1."""
    url = _url(_URL, text)
    return None if url and _ENDS_IN_A_NUMBER.search(url.host) and not _FOUR_OCTETS.fullmatch(url.host) else url


@dataclass(frozen=True)
class AddressPattern:
    text: str
    local: str
    host: str

    def match(self, value: str) -> bool | None:
        if found := _ADDRESS.fullmatch(value):
            host = _host_match(self.host, found[2].lower())
            return False if host is False else _both(host, text_match(self.local, found[1]))
        # A display name, several addresses in one text, a quoted part or a second @
        return None if "@" in unicodedata.normalize("NFKC", value) and not _real_url(value) else False


@dataclass(frozen=True)
class UrlPattern:
    text: str
    url: _Url

    def match(self, value: str) -> bool | None:
        if url := _real_url(value):
            return _fits(self.url.scheme, url.scheme) and self._match_after_scheme(url)
        if _LIKE_A_URL.search(value):
            return None
        url = _url(_URL, f"https://{value.strip()}")  # many tools add a missing scheme
        return None if url and self._match_after_scheme(url) is not False else False

    def _match_after_scheme(self, url: _Url) -> bool | None:
        host = _host_match(self.url.host, url.host)
        if host is False:
            return False
        port = self.url.port in ("*", url.port) or (False if self.url.port and url.port else None)
        if self.url.rest != "/*" and _GOES_UP.search(percent_decoded(url.rest)):
            return None
        return _both(_both(host, port), text_match(self.url.rest, url.rest))


@dataclass(frozen=True)
class TextPattern:
    """A pattern for an id, a file's path, a bare host or any other text."""

    text: str

    def match(self, value: str) -> bool | None:
        if value == self.text:
            return True
        if _GOES_UP.search(value):
            return None
        found = text_match(self.text, value)
        if found is False:
            return None if text_match(self.text, value.rstrip(". ")) else False  # a host may end in a dot
        if _real_url(value):
            return False
        if value.count("@") != self.text.count("@"):
            return False if _ADDRESS.fullmatch(value) else None
        if _CONTROL.search(value) or _GOES_UP.search(percent_decoded(value)):
            return None
        return found and self._stays_in_host(value)

    def _stays_in_host(self, value: str) -> bool | None:
        """`*.acme.example` must not match evil.example/.acme.example, while `*.md` matches docs/a.md."""
        head, slash, _ = self.text.partition("/")
        if "*" not in head or not re.fullmatch(_STARRED_HOST, head):
            return True
        if not (re.search(r"\w\.\w", head) or _STARTS_WITH_A_HOST.match(value) or _LIKE_A_URL.search(value)):
            return True
        host = value.partition("/")[0] if slash else value
        return (re.fullmatch(_HOST, host) and _host_match(head, host)) or None


ValuePattern = AddressPattern | UrlPattern | TextPattern


def parse_pattern(text: str) -> ValuePattern | None:
    """Read one pattern under `classes`. Gives None for a URL that is not written plainly."""
    if "://" in text:
        url = _url(_URL_PATTERN, text)
        return UrlPattern(text, url) if url else None
    found = _ADDRESS_PATTERN.fullmatch(text)
    return AddressPattern(text, found[1], found[2].lower()) if found else TextPattern(text)


def steps_of(text: str) -> Path:
    steps = _IN_BRACKETS.sub(r".\g<0>", text).split(".")
    return tuple(steps[1:] if _IN_BRACKETS.match(text) else steps)


def path_text(path: Path) -> str:
    return "".join(step if is_in_list(step) else f".{step}" for step in path).removeprefix(".")


def is_in_list(step: str) -> bool:
    """Whether the step takes every member of a list or one of them, and is no key."""
    return _IN_BRACKETS.fullmatch(step) is not None


def position_of(step: str) -> int | None:
    """The member that a step such as `[0]` or `[-1]` picks. None for any other step."""
    return int(step[1:-1]) if step != EACH and is_in_list(step) else None


def lists_of(path: Path) -> Path:
    """The path as far as the last list whose members it goes through."""
    return path[: len(path) - path[::-1].index(EACH)] if EACH in path else ()


@dataclass(frozen=True)
class RealArgument:
    """Where one argument's value is found in a real call, and how it becomes the model's.

    `paths` is empty for an argument that only the model has. `otherwise` is None where there is none. With
    `count`, the value is the number of members that fit a pattern in `matching`, or of all if it has none. With `age`,
    it is the time since the real value. With `fields`, it is one id for those fields of a record or a list of records.
    """

    paths: tuple[Path, ...]
    scale: int | None = None
    classes: tuple[tuple[Value, tuple[ValuePattern, ...]], ...] = ()
    otherwise: Value = None
    count: bool = False
    matching: tuple[str, ...] = ()
    age: AgeUnit | None = None
    fields: tuple[Path, ...] = ()
