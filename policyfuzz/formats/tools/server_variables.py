"""A configured server's values: with its variables filled in for a connection, and without its secrets for a reader."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from policyfuzz.base.errors import UsageError
from policyfuzz.formats.tools.client_configurations import ConfiguredServer
from policyfuzz.formats.tools.credentials import REDACTED
from policyfuzz.formats.tools.known_secrets import KnownSecrets
from policyfuzz.formats.tools.masks import Mask

_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")
_BARE_VARIABLE = re.compile(r"\$([A-Z_][A-Z0-9_]*)\b")
_URL = re.compile(r"""(\b[a-z][a-z0-9+]{0,20}://)([^\s"']*@)?([^\s"'/?#]*)([^\s"']*)""", re.IGNORECASE)
_HEADER_OPTIONS = ("-H", "--header", "--headers", "--oauth2Bearer")
_ASSIGNED = re.compile(r"(?<![\w-])([A-Za-z_]\w*=)(?!\$)(\S+)")
_PLAIN_PATH = re.compile(r"(?:/(?:api|mcp|sse|http|v\d))*/?")
# Letters and digits in one long word, which is no file's name and no version.
_LIKE_A_KEY = re.compile(
    r"(?<![^\s=:,\"'])(?=[^\s/\\.]*[A-Za-z])(?=[^\s/\\.]*\d)[^\s/\\.=:,\"'-][^\s/\\.=:,\"']{7,}(?![^\s=,\"'])"
)


def expanded(server: ConfiguredServer, environment: Mapping[str, str]) -> ConfiguredServer:
    """The entry as its client would use it. A variable that has no value is an error."""
    project = str(server.project.absolute())
    known = {"CLAUDE_PROJECT_DIR": project, **environment, "workspaceFolder": project, "userHome": str(Path.home())}
    known |= {"workspaceFolderBasename": Path(project).name, "pathSeparator": "/", "/": "/"}

    def value_of(found: re.Match[str]) -> str:
        value = known.get(found[1])
        if found[2] is not None:
            return value or found[2]
        if value is None:
            is_input = found[1].startswith("input:")
            raise UsageError(
                f"it needs ${{{found[1]}}}, which {'only its client can ask for' if is_input else 'is not set'}"
            )
        return value

    def filled(text: str) -> str:
        return _VARIABLE.sub(value_of, text)

    def all_filled(values: Mapping[str, str]) -> dict[str, str]:
        """Gemini CLI writes $NAME in these. In a command, that is left for a shell."""
        braced = {
            name: _BARE_VARIABLE.sub(lambda found: f"${{{found[1]}}}" if found[1] in known else found[0], value)
            for name, value in values.items()
        }
        return {name: filled(value) for name, value in braced.items()}

    return replace(
        server,
        words=tuple(map(filled, server.words)),
        url=filled(server.url),
        environment=all_filled(server.environment),
        headers={name: value for name, value in all_filled(server.headers).items() if value},
        cwd=str(Path(project, filled(server.cwd))),
    )


def secrets_of(server: ConfiguredServer) -> set[str]:
    """The values in an entry that are, or may be, credentials."""
    headers = [*server.headers.values()]
    headers += [
        value.partition(":")[2].strip() or value for flag, value in pairwise(server.words) if flag in _HEADER_OPTIONS
    ]
    found = {part for value in headers if value.strip() for part in (value, value.split()[-1])}
    mask = _mask_for(server)
    found |= {value for value in server.environment.values() if mask(value) != value}
    for text in (*server.words[1:], server.url, *server.environment.values()):
        found.update(_LIKE_A_KEY.findall(text), _in_urls(text))
    return found


def _in_urls(text: str) -> Iterator[str]:
    """A hosted server's key is often a part of its path, or a parameter under any name."""
    for _, user, _, rest in _URL.findall(text):
        path, _, query = rest.partition("?")
        yield user.rstrip("@").rpartition(":")[2]
        yield from (part for part in path.split("/") if len(part) >= 16 or _LIKE_A_KEY.fullmatch(part))
        yield from (value for each in query.split("&") if len(value := each.partition("=")[2]) >= 8)


def _mask_for(server: ConfiguredServer) -> Mask:
    mask = Mask()
    mask.learn({"args": list(server.words), "env": dict(server.environment), "headers": dict(server.headers)})
    return mask


def shown(server: ConfiguredServer) -> str:
    """What is run or contacted, for a person to read. Of variables and headers, only the names are shown."""
    if not server.words:
        sent = f" with the headers {', '.join(server.headers)}" if server.headers else ""
        return (_URL.sub(_origin, server.url) if _URL.fullmatch(server.url) else REDACTED) + sent
    known, mask = KnownSecrets(server.words, server.environment, secrets_of(server)), _mask_for(server)
    words = [server.words[0], *(REDACTED if flag in _HEADER_OPTIONS else word for flag, word in pairwise(server.words))]
    words = [_ASSIGNED.sub(rf"\1{REDACTED}", known.masked(_URL.sub(_origin, word))) for word in words]
    line = " ".join(shlex.quote(word) if re.search(r"\s|^$", word) else word for word in words)
    return "".join(f"{name}={REDACTED} " for name in server.environment) + mask(line)


def _origin(url: re.Match[str]) -> str:
    return url[1] + url[3] + (url[4] if _PLAIN_PATH.fullmatch(url[4]) else f"/{REDACTED}")
