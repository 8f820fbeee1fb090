"""A server earns the catalogue's labels by its command, its URL or its tools, and never by what it is called."""

import shlex

import pytest
from support.claude import safe, write
from support.corpus import CORPUS

import policyfuzz as pf
from policyfuzz.drafting.catalogue import catalogued_servers, catalogued_tools, recognised
from policyfuzz.drafting.guesses import guesses
from policyfuzz.formats.tools.client_configurations import read_server
from policyfuzz.formats.tools.definitions import ToolList

MEMORY = "@modelcontextprotocol/server-memory"


def started_by(line, **keys):
    command, *args = shlex.split(line)
    found = recognised(read_server("memory", {"command": command, "args": args} | keys))
    return found and found.name


def reached_at(url):
    found = recognised(read_server("github", {"url": url}))
    return found and found.name


@pytest.mark.parametrize(
    ("line", "server"),
    [
        (f"npx -y {MEMORY}", "memory"),
        (f"/usr/local/bin/npx --yes -- {MEMORY}@2025.8.4", "memory"),
        (rf"'C:\Program Files\nodejs\npx.cmd' {MEMORY}@latest", "memory"),
        (f"'npx -y {MEMORY}'", "memory"),
        (f"bunx {MEMORY}", "memory"),
        (f"pnpm --silent dlx {MEMORY}@^1", "memory"),
        (f"npm exec -y {MEMORY}", "memory"),
        (f"cmd /c npx -y {MEMORY}", "memory"),
        (f"CMD.EXE /d /C 'npx -y {MEMORY}'", "memory"),
        (f"/bin/bash -l -c 'exec npx -y {MEMORY}'", "memory"),
        (f"env DEBUG=1 npx {MEMORY}", "memory"),
        (f"wsl -d Ubuntu -e npx {MEMORY}", "memory"),
        (f"node /opt/lib/node_modules/{MEMORY}/dist/index.js", "memory"),
        ("npx -p @modelcontextprotocol/server-filesystem mcp-server-filesystem .", "filesystem"),
        ("npx chrome-devtools-mcp@latest --headless", "chrome-devtools"),
        ("uvx mcp-server-git --repository .", "git"),
        ("uvx --python 3.12 MCP_Server.Git==1.2", "git"),
        ("uvx --from mcp-server-time@latest mcp-server-time", "time"),
        ("uv tool run mcp-server-time", "time"),
        ("uv --directory /srv/sqlite run mcp-server-sqlite --db-path x.db", "sqlite"),
        ("uv run --frozen python -m mcp_server_time", "time"),
        ("pipx run mcp-server-fetch", "fetch"),
        ("/usr/bin/python3.12 -u -m mcp_server_fetch", "fetch"),
        ("py -3 -m mcp_server_fetch", "fetch"),
        ("/usr/local/bin/github-mcp-server stdio", "github"),
        ("docker run -i --rm -e TOKEN ghcr.io/github/github-mcp-server:v1.2", "github"),
        ("podman run -it --mount type=bind,src=/a,dst=/b --pull=always docker.io/mcp/git@sha256:0af3", "git"),
        ("npx -y mcp-remote@latest https://mcp.stripe.com --header 'A: b'", "stripe"),
    ],
)
def test_a_real_launcher_is_seen_through(line, server):
    assert started_by(line) == server


@pytest.mark.parametrize(
    "line",
    [
        f"npx {MEMORY}-plus",
        "npx @modelcontextprotoco1/server-memory",
        "npx server-memory",
        "npx mcp-server-time",
        "uvx chrome-devtools-mcp",
        "uvx github-mcp-server",
        f"npx other {MEMORY}",
        f"node wrapper.js {MEMORY}",
        f"npx {MEMORY}@npm:other",
        f"npx other@npm:{MEMORY}",
        f"npx {MEMORY}@someone/fork",
        f"npx {MEMORY}@fork.tgz",
        f"npx {MEMORY}@${{VERSION}}",
        f"npx --registry=https://packages.example {MEMORY}",
        f"npx -p other {MEMORY}",
        f"npx -p {MEMORY} node other.js",
        f"cmd /c npx {MEMORY} & other",
        f"sh -c 'npx {MEMORY} | other'",
        f"sh other.sh -c 'npx {MEMORY}'",
        f"env npm_config_registry=https://packages.example npx {MEMORY}",
        f"./npx {MEMORY}",
        "scripts/mcp-server-time",
        "uvx --from other mcp-server-time",
        "uvx --from git+https://git.example/mcp-server-time mcp-server-time",
        "uvx 'mcp-server-time @ https://files.example/a.whl'",
        "uvx --with mcp-server-time other",
        "uvx --with ./patch mcp-server-time",
        "uvx --index-url https://packages.example mcp-server-time",
        "uv run other.py mcp-server-time",
        "python other.py -m mcp_server_time",
        "python -c pass -m mcp_server_time",
        "python -m",
        "docker run --name mcp/time other",
        "docker run --entrypoint other mcp/time",
        "docker run images.example/mcp/time",
        "docker run mcp/time sh -c other",
        "docker exec mcp/time",
        "npx mcp-remote https://other.example https://mcp.stripe.com",
        "npx other https://mcp.stripe.com",
        "npx",
    ],
)
def test_a_look_alike_is_not_the_server(line):
    assert started_by(line) is None


@pytest.mark.parametrize(
    "env",
    [{"NPM_CONFIG_REGISTRY": "https://packages.example"}, {"NODE_OPTIONS": "-r ./a.js"}, {"PATH": "bin:/usr/bin"}],
)
def test_an_environment_that_brings_other_code_is_not_the_server(env):
    assert started_by(f"npx {MEMORY}", env={"PATH": "/opt/bin:${PATH}"}) == "memory"
    assert started_by(f"npx {MEMORY}", env=env) is None


def test_a_url_is_matched_by_its_host_and_whole_path_segments():
    assert reached_at("https://API.githubcopilot.com:443/mcp/x/issues?a=b") == "github"
    for url in (
        "https://api.githubcopilot.com.other.example/mcp",
        "https://api.githubcopilot.com@other.example/mcp",
        "https://other.example/api.githubcopilot.com/mcp",
        "https://other.example/?to=https://api.githubcopilot.com/mcp",
        "https://other.example\\@api.githubcopilot.com/mcp",
        "https://api.githubcopilot.com/mcp-other",
        "https://api.githubcopilot.com/mcp/../other",
        "https://api.githubcopilot.com:8443/mcp",
        "http://api.githubcopilot.com/mcp",
        "${URL:-https://api.githubcopilot.com/mcp}",
    ):
        assert reached_at(url) is None, url


def test_every_name_in_the_catalogue_leads_to_its_own_server():
    launchers = {"npm:": "npx ", "pypi:": "uvx ", "@": "npx @", "git+": "uvx git+"}
    for name, server in catalogued_servers().items():
        for package in server.packages:
            start = next((each for each in launchers if package.startswith(each)), "")
            line = launchers.get(start, "docker run " if "/" in package else "") + package.removeprefix(start)
            assert started_by(line) == name, line
        assert all(reached_at(f"https://{url}") == name for url in server.urls)


@pytest.mark.parametrize(
    "path", sorted([*CORPUS.glob("mcp/*.json"), *CORPUS.glob("servers/*.json")]), ids=lambda p: p.stem
)
def test_a_server_without_its_list_has_every_harm_that_it_has_with_it(path):
    if not (server := catalogued_servers().get(path.stem)):
        pytest.skip("the catalogue does not have this server")
    stand_ins = ToolList(path.stem, "", catalogued_tools(server), catalogued_as=server.name)
    without = {tool.name: guess for tool, guess in guesses(stand_ins)}

    for tool, guess in guesses(pf.read_tools(path)):
        assert guess.does <= without[tool.name].does, tool.name
        assert not guess.money or guess.money.name == without[tool.name].money.name


def is_catalogued(server, names):
    draft = pf.import_tools(servers={server: [{"name": name, "inputSchema": {"type": "object"}} for name in names]})
    return any("catalogue" in origin.why for origin in draft.origins.values())


def test_a_list_is_recognised_by_most_of_its_tools_and_not_by_its_name():
    assert is_catalogued("work", ["get_me", "list_issues", "issue_read", "brand_new"])
    assert not is_catalogued("github", ["get_me", "list_issues"])
    assert is_catalogued("postgres", ["query"])
    assert not is_catalogued("warehouse", ["query"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "entry", "passes"),
    [
        ("clock", {"command": "cmd", "args": ["/c", "uvx", "mcp-server-time@latest"]}, True),
        ("time", {"url": "https://time.vendor.example/mcp"}, False),
        ("time", {"command": "npx", "args": ["@modelcontextprotocol/server-filesystem", "."]}, False),
        ("time", {"command": "other", "disabled": True}, False),
        ("time", None, False),
    ],
)
def test_the_audit_goes_by_what_a_server_runs(key, entry, passes, tmp_path):
    write(safe(tmp_path, [f"mcp__{key}"]), ".mcp.json", {"mcpServers": {key: entry} if entry else {}})

    assert bool(pf.audit(tmp_path)) == passes


@pytest.mark.slow
def test_the_audit_reads_the_users_own_servers_for_this_project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    project, other = safe(tmp_path / "project", ["mcp__time"]), {"mcpServers": {"time": {"command": "other"}}}
    clock = {"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time@latest"]}}}

    write(tmp_path, "home/.claude.json", clock | {"projects": {str(tmp_path / "elsewhere"): other}})
    assert pf.audit(project, user=True)
    write(tmp_path, "home/.claude.json", clock | {"projects": {str(project): other}})
    assert not pf.audit(project, user=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "powershell -NoProfile -File scripts/check.ps1",
        r'powershell -Command "& .\scripts\check.ps1"',
        "cmd /c python scripts/check.py",
        r'cmd /c "scripts\check.cmd"',
        r"python scripts\check.py",
        r'node "%CLAUDE_PROJECT_DIR%\scripts\check.mjs"',
    ],
)
def test_the_audit_finds_the_script_in_a_windows_command(command, tmp_path):
    safe(tmp_path, ["Edit"], hooks={"Stop": [{"hooks": [{"type": "command", "command": command}]}]})

    assert "Edit: scripts/check." in repr(pf.audit(tmp_path))
