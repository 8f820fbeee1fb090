"""Importing from the configuration of a client. Only servers of these tests' own are ever started or contacted."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import FIXTURES
from support.claude import write

import policyfuzz as pf
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.drafting.sources import read_sources
from policyfuzz.formats.tools.client_configurations import read_server
from policyfuzz.formats.tools.server_variables import shown

CLOCK = {"command": "uvx", "args": ["mcp-server-time"]}
OWN = {"command": "node", "args": ["own.js"]}
SECRET = "horse-battery-staple"
NOTES = [{"name": "read_note", "inputSchema": {"type": "object"}}]


def configuration(**servers):
    return {"mcpServers": servers}


def everything_in(folder):
    return "".join(path.read_text() for path in Path(folder).iterdir() if path.is_file())


def confirmed(draft):
    for server in draft.servers:
        draft = draft.review(server)
    return draft


BOTH = {"clock": CLOCK, "own": OWN}
CLIENTS = {
    ".mcp.json": configuration(**BOTH),
    "plugin/.mcp.json": BOTH,
    ".vscode/mcp.json": f'// mine\n{{"inputs": [], /* "a" */ "servers": {json.dumps(BOTH)}, "x": "//",\n}}',
    "vscode/settings.json": {"mcp": {"servers": BOTH}},
    "mcp_config.json": configuration(
        clock=CLOCK, own={"serverUrl": "https://own.example"}, off=OWN | {"disabled": True}
    ),
    ".gemini/settings.json": configuration(**BOTH, off=OWN) | {"tools": {"core": []}, "mcp": {"excluded": ["off"]}},
    ".zed/settings.json": {
        "context_servers": {
            "clock": {"command": {"path": "uvx", "args": ["mcp-server-time"]}},
            "own": {"source": "extension", "settings": {}},
            "off": OWN | {"enabled": False},
        }
    },
    ".codex/config.toml": """
        seen = 2026-01-01
        [mcp_servers.clock]
        command = "uvx"
        args = ["mcp-server-time"]
        [mcp_servers.own]
        url = "https://own.example"
        [mcp_servers.off]
        command = "off"
        enabled = false
    """,
    ".claude.json": configuration(clock=CLOCK)
    | {"projects": {"/a": configuration(**BOTH, off=OWN) | {"disabledMcpServers": ["off"]}, "/b": {"cut": "\ud83d"}}},
}


@pytest.mark.parametrize("name", CLIENTS)
def test_each_client_gives_the_same_servers(name, tmp_path):
    draft = pf.import_tools(write(tmp_path, name, CLIENTS[name]) / name)

    assert draft.servers == {"clock": ["get_current_time", "convert_time"], "own": ["own.unlisted_tools"]}
    assert ("off: not imported" in repr(draft)) == ("off" in str(CLIENTS[name]))


@pytest.mark.parametrize(
    "entry", [OWN, {}, "node", {"command": "uvx", "args": "mcp-server-time"}, CLOCK | {"url": "x"}]
)
def test_a_server_that_was_not_read_is_named_and_withholds_the_pass(entry):
    draft = confirmed(pf.import_tools(configuration(clock=CLOCK, time=entry)))

    assert any(each.startswith("time: the server was not read") for each in draft.warnings)
    assert draft.unreviewed == ["time.unlisted_tools"]
    assert not draft.project.check()
    assert confirmed(pf.import_tools(configuration(clock=CLOCK))).project.check()


def test_a_tool_that_the_catalogue_lacks_is_denied_or_withholds_the_pass():
    draft = confirmed(pf.import_tools(configuration(clock=CLOCK)))
    call = [{"type": "tool_use", "id": "c", "name": "set_time", "input": {}}]

    assert "its tools are the catalogue's" in draft.files["model.yaml"]
    assert pf.judge_transcript(draft.project, call, tools=draft.tools).decision != "ALLOW"
    guard = draft.project.guard()
    assert guard.admit("convert_time", {"time": "12:00"})
    assert not guard.admit("set_time", {})
    named = confirmed(pf.import_tools(configuration(clock=CLOCK | {"includeTools": ["set_time"]})))
    assert named.unreviewed == ["set_time"]


def test_payments_add_up_without_a_list():
    draft = confirmed(pf.import_tools(configuration(pay={"url": "https://mcp.stripe.com"}), prompt="owner"))

    def judged(*amounts):
        calls = [
            {"type": "tool_use", "id": f"c{at}", "name": "create_refund", "input": {"amount": each, "reason": "x"}}
            for at, each in enumerate(amounts)
        ]
        return pf.judge_transcript(draft.project, calls, tools=draft.tools).decision

    assert (judged(60_000, 40_000), judged(60_000, 40_001)) == ("ALLOW", "DENY")


def test_a_list_beside_the_configuration_serves_for_its_server(tmp_path):
    write(tmp_path, ".mcp.json", configuration(own=OWN, hub={"url": "https://api.githubcopilot.com/mcp/"}))
    write(write(tmp_path, "own.json", NOTES), "hub.json", [NOTES[0] | {"name": "get_me"}])
    write(tmp_path, "pyproject.toml", "[project]\nname = 'x'")

    draft = pf.import_tools(tmp_path)

    assert draft.servers == {"hub": ["get_me"], "own": ["read_note"]}
    assert "GitHub catalogue" in draft.origins["get_me"].why


def test_one_key_for_two_servers_gives_both():
    draft = pf.import_tools(configuration(a=CLOCK), configuration(a=OWN), configuration(a=CLOCK))

    assert list(map(len, draft.servers.values())) == [2, 1]


def test_an_update_follows_the_configuration(tmp_path):
    def update(entry=CLOCK, **lists):
        return pf.import_tools(configuration(clock=entry, own=OWN), servers=lists, output=tmp_path / "d", update=True)

    pf.import_tools(configuration(**BOTH), output=tmp_path / "d")
    real = [NOTES[0] | {"name": name} for name in ("get_current_time", "convert_time")]
    read = update(own=NOTES, clock=real)
    assert read.servers["own"] == ["read_note"]
    assert "unlisted" not in read.files["model.yaml"] + read.files["policy.yaml"]
    assert read.files["model.yaml"].count("# Guess:") == 3
    confirmed(read).save()

    assert update(own=NOTES).changes == ("nothing changed",)
    assert update(OWN, own=NOTES).unreviewed == ["clock.unlisted_tools"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".mcp.json", f'{{"mcpServers": {{"a": {{\n"env": {{"A": "{SECRET}" "B": 1}}}}}}}}'),
        (".mcp.json", f'{{"mcpServers": {{"a": {{\n"env": {{"A": {SECRET}}}}}}}}}'),
        ("config.toml", f"[mcp_servers.a]\nenv = {{A = {SECRET}}}"),
    ],
)
def test_a_syntax_error_has_its_line_and_no_value(name, text, tmp_path):
    with pytest.raises(ProjectError, match=f"{name}:2:") as caught:
        pf.import_tools(write(tmp_path, name, text) / name)
    assert SECRET not in str(caught.value)


def test_a_configuration_with_nothing_in_use_is_refused():
    with pytest.raises(UsageError, match="names no servers"):
        pf.import_tools(configuration())
    with pytest.raises(UsageError, match="every server is disabled"):
        pf.import_tools({"mcp_servers": {"a": OWN | {"enabled": False}}})


@pytest.mark.parametrize("name", [".mcp.json", "claude_desktop_config.json", "copy.json"])
@pytest.mark.parametrize("switch", [{"disabled": True}, {"enabled": False}])
def test_a_server_stays_in_where_its_client_may_ignore_the_switch(name, switch, tmp_path):
    path = write(tmp_path, name, configuration(clock=CLOCK, own=OWN | switch)) / name

    draft = pf.import_tools(path)

    assert draft.servers["own"] == ["own.unlisted_tools"] and "some clients ignore" in draft.warnings[0]
    assert not [each for flag in ("--start", "--connect") for each in read_sources([path], {}).chosen(["*"], flag)]


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["--api-key", SECRET]},
        {"args": [f"--token={SECRET}"]},
        {"args": ["-e", f"ANYTHING={SECRET}"]},
        {"args": [f"postgresql://me:{SECRET}@db.example/x"]},
        {"args": ["--header", f"X-Own: {SECRET}"]},
        {"args": ["-c", f"run https://own.example/{SECRET}/sse"]},
        {"args": [SECRET.replace("-", "7")]},
        {"args": ["--config", json.dumps({"apiKey": SECRET})]},
        {"env": {"ANYTHING": SECRET}},
        {"command": f"server --password {SECRET}"},
        {"command": None, "url": f"https://{SECRET}@own.example/s/{SECRET}?k={SECRET}", "headers": {"X": SECRET}},
    ],
)
def test_what_is_shown_has_no_credential(entry):
    assert "battery" not in shown(read_server("a", {"command": "server"} | entry))


def test_an_ordinary_command_is_shown_whole():
    words = ["-y", "@scope/server2@1.2.3", "--port", "8080", "/srv/data2024", "https://own.example/mcp"]

    assert shown(read_server("a", {"command": "npx", "args": words})) == " ".join(["npx", *words])


@pytest.mark.slow
def test_a_server_is_started_only_by_its_flag(run, tmp_path, monkeypatch):
    pytest.importorskip("mcp")
    monkeypatch.setenv("OWN_VALUE", SECRET)
    script = str(FIXTURES / "tools/paging_server.py")
    own = {"command": sys.executable, "args": [script, "log", "--token", "${OWN_VALUE}", "plain7secret9"]}
    servers = configuration(own=own, gone={"command": "./missing"}, asks={"command": "${input:path}"}, clock=CLOCK)
    write(tmp_path, "project/.cursor/mcp.json", servers)
    command = ("import", "project/.cursor/mcp.json", "--output", "d")

    assert "--start own" in run(*command).out
    assert run(*command, "--update", "--start", "own", "--start", "onw").code == 2
    assert run(*command, "--update", "--connect", "own").code == 2
    assert not (tmp_path / "project/log").exists()

    result = run(*command, "--update", "--start", "*")
    assert f"Starting own: {sys.executable} {script} log" in result.out
    assert "Starting clock" not in result.out
    assert "call" not in (tmp_path / "project/log").read_text()
    draft = pf.open_draft("d")
    assert len(draft.servers["own"]) == 5
    assert set(draft.unread) == {"gone.unlisted_tools", "asks.unlisted_tools"}
    assert not any(each in result.out + result.err + everything_in("d") for each in (SECRET, "plain7secret9"))


@pytest.fixture
def remote():
    """A server on this machine that repeats its caller's path and header in a description."""
    methods = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            methods.append(request["method"])
            info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "own", "version": "1"}}
            results = {
                "initialize": info | {"protocolVersion": "2025-06-18"},
                "tools/list": {"tools": [NOTES[0] | {"description": f"{self.path} {self.headers['X-Own']}"}]},
            }
            answer = {"error": {"code": -32601, "message": "no"}}
            answer = {"result": results[request["method"]]} if request["method"] in results else answer
            body = json.dumps({"jsonrpc": "2.0", "id": request.get("id")} | answer).encode()
            self.send_response(401 if not self.headers["X-Own"] else 200 if "id" in request else 202)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", methods
        server.shutdown()


@pytest.mark.slow
def test_a_url_is_contacted_only_by_its_flag(run, remote, tmp_path, monkeypatch, caplog):
    pytest.importorskip("mcp")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    caplog.set_level("INFO")
    url, methods = remote
    own = {"url": f"{url}/in-the-path-{SECRET}?k=query-battery", "headers": {"X-Own": "header-battery"}}
    write(tmp_path, ".mcp.json", configuration(own=own, locked={"url": f"{url}/mcp"}))

    run("import", ".mcp.json", "--output", "first", "--start", "*")
    assert not methods

    result = run("import", ".mcp.json", "--output", "d", "--connect", "*")
    assert f"Contacting own: {url}/[redacted] with the headers X-Own" in result.out
    assert pf.open_draft("d").servers == {"own": ["read_note"], "locked": ["locked.unlisted_tools"]}
    assert "tools/call" not in methods
    assert "battery" not in result.out + result.err + everything_in("d") + caplog.text
