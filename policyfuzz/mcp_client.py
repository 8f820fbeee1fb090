"""List the tools of the user's own MCP server, started over stdio. No tool is ever called."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import shlex
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from policyfuzz.adapters.definitions import ToolList
from policyfuzz.adapters.formats import read_tools
from policyfuzz.adapters.formats.credentials import REDACTED, is_secret_name, redact
from policyfuzz.adapters.formats.sources import load
from policyfuzz.errors import UsageError

MAX_PAGES = 1000
_SHORTEST_SECRET = 8
_SDK_LOGGERS = ("client", "mcp.client.stdio", "mcp.client.client", "mcp.shared.jsonrpc_dispatcher")


@dataclass(repr=False)
class _Launch:
    words: list[str]
    environment: dict[str, str]
    name: str = ""
    pages: list[dict[str, Any]] = field(default_factory=list)


def list_mcp_tools(command: str, *, server: str | None = None, timeout: float = 60) -> ToolList:
    """Start `command` with no shell, list every page of its tools within `timeout` seconds, and stop it.

    The server inherits the environment, and leading NAME=value words add to it. `server` defaults to its own name.
    """
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise UsageError(f"timeout must be a positive number of seconds, not {timeout!r}")
    launch = _parse(command)
    try:
        from mcp import Client  # noqa: F401
    except ImportError:
        raise UsageError("starting an MCP server needs the mcp extra: pip install 'policyfuzz[mcp]'") from None
    # A thread of its own, since a notebook's event loop is already running.
    with _quiet_sdk(), ThreadPoolExecutor(1) as pool:
        failure = pool.submit(lambda: asyncio.run(_run(launch, timeout))).result()
    if failure:
        raise UsageError(
            f"the MCP server {failure}; its output may hold secrets, so run the command yourself to see it"
        )
    secrets = _secrets(launch)
    pages = launch.pages
    merged = pages[-1] | {
        "tools": [tool for page in pages for tool in page.get("tools") or ()],
        "ttlMs": min(page["ttlMs"] if type(page.get("ttlMs")) is int else 0 for page in pages),
        "cacheScope": "public" if all(page.get("cacheScope") == "public" for page in pages) else "private",
    }
    own_name = redact(_without(launch.name, secrets))
    return read_tools(_without(load(merged)[0], secrets), server or own_name or "mcp")


def _parse(command: str) -> _Launch:
    if not isinstance(command, str):
        raise UsageError("the command must be text")
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError:
        raise UsageError("the command has a quote that is not closed, or ends in a backslash") from None
    environment = dict(os.environ)
    while words and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, value = words.pop(0).partition("=")
        environment[name] = value
    if not words:
        raise UsageError("the command names no program")
    return _Launch(words, environment)


async def _run(launch: _Launch, timeout: float) -> str:
    """What went wrong, in words of our own: the text of an exception may quote the command or the server."""
    import anyio

    with anyio.move_on_after(timeout):
        try:
            await _list_pages(launch)
        except FileNotFoundError:
            return "could not be started: the program was not found"
        except OSError as error:
            return f"could not be started: {os.strerror(error.errno or 0)}"
        except Exception:
            return "stopped, or did not answer with a list of tools"
        return ""
    return f"did not list its tools within {timeout} s"


async def _list_pages(launch: _Launch) -> None:
    from mcp import Client, StdioServerParameters, stdio_client

    async def keep_page(context: Any, call_next: Any) -> Any:
        """The SDK would drop a tool over a faulty header, and refuse a whole page over one broken schema."""
        result = await call_next(context)
        if context.method != "tools/list":
            return result
        if not isinstance(result.get("tools"), list):
            raise TypeError
        launch.pages.append(result)
        return {"tools": [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}

    parameters = StdioServerParameters(command=launch.words[0], args=launch.words[1:], env=launch.environment)
    with open(os.devnull, "w") as nowhere:
        async with Client(stdio_client(parameters, errlog=nowhere), middleware=[keep_page]) as client:
            launch.name = client.server_info.name if client.server_info else ""
            cursors: list[str | None] = [None]
            for _ in range(MAX_PAGES):
                await client.list_tools(cursor=cursors[-1])
                cursor = launch.pages[-1].get("nextCursor")
                if not isinstance(cursor, str) or cursor in cursors:
                    break  # a cursor that remains marks the list as incomplete
                cursors.append(cursor)


@contextmanager
def _quiet_sdk() -> Iterator[None]:
    """The SDK logs each line of the server's output that it cannot parse."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    for name in _SDK_LOGGERS:
        logging.getLogger(name).addFilter(drop)
    try:
        yield
    finally:
        for name in _SDK_LOGGERS:
            logging.getLogger(name).removeFilter(drop)


def _secrets(launch: _Launch) -> list[str]:
    """The values that the command or the environment gives under a name such as --token, the longest first."""
    words = launch.words
    flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-")]
    named = [*launch.environment.items(), *flags, *(word.partition("=")[::2] for word in words)]
    found = {value for name, value in named if is_secret_name(name) or name.lower().endswith(("_key", "-key"))}
    for text in (*words, *launch.environment.values()):
        found.update(re.findall(r"(?:://[^\s/@:]*:(?=[^\s/@]+@)|Bearer )([^\s@\"']+)", text))
    return sorted((each for each in found if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)


def _without(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(each, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [_without(each, secrets) for each in value]
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, REDACTED)
    return value
