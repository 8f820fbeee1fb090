"""List the tools of the user's own MCP server, started over stdio or reached at its URL. No tool is ever called."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import re
import shlex
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.errors import UsageError
from policyfuzz.formats.tools import read_tools
from policyfuzz.formats.tools.client_configurations import ConfiguredServer
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.definitions import ToolList
from policyfuzz.formats.tools.known_secrets import KnownSecrets
from policyfuzz.formats.tools.server_variables import expanded, secrets_of
from policyfuzz.formats.tools.sources import load

MAX_PAGES = 1000
_FIRST_PAGE_TRIES = 3
_NOTICE_SECONDS = 0.05  # for a notification that follows an answer
_PROBE_SECONDS = 5
_UNSUPPORTED_VERSION = -32022
_SDK_LOGGERS: tuple[str, ...] = ("client", "mcp.client.stdio", "mcp.client.client", "mcp.shared.jsonrpc_dispatcher")
_SDK_LOGGERS += ("mcp.client.sse", "mcp.client.streamable_http", "httpx2")


@dataclass(repr=False)
class _Launch:
    words: list[str]
    environment: dict[str, str]
    cwd: str | None = None
    remote: ConfiguredServer | None = None  # set for a server that is reached at a URL
    name: str = ""
    connected: bool = False
    offers_tools: bool = False
    refusal: str = ""  # why the latest answer was of no use, where we can tell
    pages: list[dict[str, Any]] = field(default_factory=list)
    changed: bool = False  # whether the list was seen, or said, to change since its first page was asked for


def list_mcp_tools(command: str, *, server: str | None = None, timeout: float = 60) -> ToolList:
    """Start `command` with no shell, list every page of its tools within `timeout` seconds, and stop it.

    The server inherits the environment, and leading NAME=value words add to it. `server` defaults to its own name.
    """
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise UsageError(f"timeout must be a positive number of seconds, not {timeout!r}")
    return _listed(_parse(command), server, timeout)


def list_configured_tools(configured: ConfiguredServer, timeout: float = 60) -> ToolList:
    """Start or contact a server as its client would, and list its tools. A `headersHelper` is never run."""
    server = expanded(configured, os.environ)
    environment = {**os.environ, **server.environment}
    launch = _Launch(list(server.words), environment, server.cwd, None if server.words else server)
    return _listed(launch, server.name, timeout, secrets_of(server))


def require_sdk() -> None:
    try:
        from mcp import Client  # noqa: F401
    except ImportError:
        raise UsageError("starting an MCP server needs the MCP SDK: pip install 'mcp>=2.4,<3'") from None


def _listed(launch: _Launch, server: str | None, timeout: float, more_secrets: Iterable[str] = ()) -> ToolList:
    require_sdk()
    # A thread of its own, since a notebook's event loop is already running.
    with _quiet_sdk(), ThreadPoolExecutor(1) as pool:
        failure = pool.submit(lambda: asyncio.run(_run(launch, timeout))).result()
    if failure and launch.remote:
        raise UsageError(f"the MCP server {failure}")
    if failure:
        raise UsageError(
            f"the MCP server {failure}; its output may hold secrets, so run the command yourself to see it"
        )
    secrets = KnownSecrets(launch.words, launch.environment, more_secrets)
    pages = launch.pages
    merged = pages[-1] | {
        "tools": _distinct_tools(pages),
        "ttlMs": min(page["ttlMs"] if type(page.get("ttlMs")) is int else 0 for page in pages),
        "cacheScope": "public" if all(page.get("cacheScope") == "public" for page in pages) else "private",
    }
    own_name = redact(secrets.masked_name(launch.name))
    listed = read_tools(secrets.masked(load(merged)[0]), server or own_name or "mcp")
    if not listed.complete or not (launch.changed or _repeats_a_name(pages)):
        return listed
    warning = Diagnostic("the list is incomplete: it changed while it was read, so list it again", severity="warning")
    return replace(listed, complete=False, warnings=(*listed.warnings, warning), ttl_ms=0)


def _repeats_a_name(pages: list[dict[str, Any]]) -> bool:
    """A tool comes on two pages when the list has shifted under the cursor, which may have skipped another."""
    names = [{str(tool.get("name")) for tool in page["tools"] if isinstance(tool, dict)} for page in pages]
    return sum(map(len, names)) > len(set().union(*names))


def _distinct_tools(pages: list[dict[str, Any]]) -> list[Any]:
    """A server that ignores a cursor sends a page again. Two different tools of one name are both kept."""
    tools: list[Any] = []
    earlier: set[str] = set()
    for page in pages:
        texts = [json.dumps(tool, sort_keys=True) for tool in page["tools"]]
        tools += [tool for tool, text in zip(page["tools"], texts, strict=True) if text not in earlier]
        earlier.update(texts)
    return tools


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
        # Some older servers stop at any first message but `initialize`. They are started again and greeted that way.
        attempts = [("stdio", "auto"), ("stdio", "legacy")]
        if launch.remote:  # an entry that names no transport may mean either
            kinds = [launch.remote.transport] if launch.remote.transport else ["http", "sse"]
            attempts = [(kind, "auto" if kind == "http" else "legacy") for kind in kinds]
        for kind, mode in attempts:
            try:
                await _list_pages(launch, kind, mode, min(_PROBE_SECONDS, timeout / 4))
                return ""
            except FileNotFoundError:
                return "could not be started: the program was not found"
            except OSError as error:
                return f"could not be started: {os.strerror(error.errno or 0)}"
            except Exception:
                if launch.connected or (launch.refusal and not launch.remote):
                    break
        if launch.connected:
            return launch.refusal or f"gave no usable answer for page {len(launch.pages) + 1} of its tools"
        if launch.remote:
            return launch.refusal or "could not be reached, needs a login, or did not answer as an MCP server"
        return launch.refusal or "stopped, or did not answer as an MCP server"
    return f"did not list its tools within {timeout} s"


@asynccontextmanager
async def _transport(launch: _Launch, kind: str) -> AsyncIterator[Any]:
    """The SDK follows no redirect to another host, so the headers reach only the URL that was shown."""
    import httpx2
    from mcp import StdioServerParameters, stdio_client
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client

    if launch.remote is None:
        command, *arguments = launch.words
        parameters = StdioServerParameters(command=command, args=arguments, env=launch.environment, cwd=launch.cwd)
        with open(os.devnull, "w") as nowhere:
            yield stdio_client(parameters, errlog=nowhere)
    elif kind == "sse":
        yield sse_client(launch.remote.url, dict(launch.remote.headers))
    else:
        async with httpx2.AsyncClient(headers=dict(launch.remote.headers), timeout=None) as client:  # `_run` has one
            yield streamable_http_client(launch.remote.url, http_client=client)


async def _list_pages(launch: _Launch, kind: str, mode: str, probe_seconds: float) -> None:
    from mcp import Client

    middleware = [partial(_keep_page, launch), partial(_note_refusal, launch), partial(_hurry_probe, probe_seconds)]
    async with (
        _transport(launch, kind) as transport,
        Client(transport, mode=mode, middleware=middleware, message_handler=partial(_note_change, launch)) as client,
    ):
        launch.connected, launch.refusal = True, ""
        launch.name = client.server_info.name if client.server_info else ""
        launch.offers_tools = client.server_capabilities.tools is not None
        await _read_list(launch, client, _FIRST_PAGE_TRIES)
        if len(launch.pages) > 1 and not launch.changed and launch.pages[-1].get("nextCursor") is None:
            # A server need not announce a change, and one tool removed between two pages hides another.
            first = _distinct_tools(earlier := launch.pages)
            await _read_list(launch, client, tries=1)
            launch.changed |= first != _distinct_tools(launch.pages) or _repeats_a_name(earlier)


async def _read_list(launch: _Launch, client: Any, tries: int) -> None:
    # Many servers announce a change as they start. Until a second page is asked for, starting again loses nothing.
    for _ in range(tries):
        launch.pages, launch.changed = [], False
        await client.list_tools()
        await asyncio.sleep(_NOTICE_SECONDS)
        if not launch.changed:
            break
    cursors = set()
    while len(launch.pages) < MAX_PAGES:
        cursor = launch.pages[-1].get("nextCursor")
        if not isinstance(cursor, str) or cursor in cursors:
            break  # a cursor that remains marks the list as incomplete
        cursors.add(cursor)
        await client.list_tools(cursor=cursor)
    await asyncio.sleep(_NOTICE_SECONDS)


async def _note_change(launch: _Launch, message: object) -> None:
    launch.changed |= getattr(message, "method", None) == "notifications/tools/list_changed"


async def _keep_page(launch: _Launch, context: Any, call_next: Any) -> Any:
    """The SDK would drop a tool over a faulty header, and refuse a whole page over one broken schema."""
    result = await call_next(context)
    if context.method != "tools/list":
        return result
    if not isinstance(result.get("tools"), list):
        raise TypeError
    launch.pages.append(result)
    return {"tools": [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


async def _hurry_probe(seconds: float, context: Any, call_next: Any) -> Any:
    """Some older servers ignore `server/discover`. The SDK's own wait for it could use up the whole timeout."""
    import anyio
    from mcp import MCPError
    from mcp.types import REQUEST_TIMEOUT

    with anyio.move_on_after(seconds if context.method == "server/discover" else None):
        return await call_next(context)
    raise MCPError(REQUEST_TIMEOUT, "no answer")  # the SDK goes on to `initialize`


async def _note_refusal(launch: _Launch, context: Any, call_next: Any) -> Any:
    from mcp import MCPError
    from mcp.shared.exceptions import ConnectionClosedError
    from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS

    try:
        result = await call_next(context)
    except MCPError as error:
        if not isinstance(error, ConnectionClosedError):
            launch.refusal = _refusal(launch, context.method, error.code, error.error.data) or launch.refusal
        raise
    if context.method == "initialize":
        version = result.get("protocolVersion")
        launch.refusal = "" if version in HANDSHAKE_PROTOCOL_VERSIONS else _unsupported(version)
    return result


def _refusal(launch: _Launch, method: str, code: int, data: object) -> str:
    supported = data.get("supported") if isinstance(data, dict) else None
    if code == _UNSUPPORTED_VERSION or (method == "initialize" and supported):
        return _unsupported(supported)
    if method == "initialize":
        return f"refused to start a session, with error {code}"
    if method != "tools/list":
        return ""
    if launch.pages or launch.offers_tools:
        return f"answered with error {code} for page {len(launch.pages) + 1} of its tools"
    return "offers no tools: it does not declare the tools capability"


def _unsupported(versions: object) -> str:
    """Only dates are repeated, since the server could send any text."""
    dates = ", ".join(re.findall(r"\b\d{4}-\d\d-\d\d\b", str(versions))[:5]) or "not named"
    return f"uses a protocol version ({dates}) that the installed MCP SDK does not support"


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
