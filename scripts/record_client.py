"""Record what a real Claude Code decides, and list what changed and where policyfuzz disagrees. Needs Linux.

    npm install --ignore-scripts --prefix client @anthropic-ai/claude-code@VERSION
    python scripts/record_client.py client/node_modules/@anthropic-ai/claude-code-linux-x64/claude [FILE ...]

Each file is rewritten with the decisions. The default is all of fixtures/claude-code/observed, and the format is in
tests/support/observations.py. Cases with a sandbox need bubblewrap and socat.

The client runs in a network namespace that has only loopback, with an empty environment, a scratch home and a scripted
model, so it needs no account. Every prompt is refused, but A CALL THAT IT ALLOWS REALLY RUNS: give only harmless ones.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import client_stand_ins
from client_stand_ins import PROMPT, ModelServer, ScriptedCall

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.observations import OBSERVED, Case, lay_out, moved, our_decisions, sessions, start_of

# PATH holds only these. What deletes, runs a project's code or reaches the network is a stub.
REAL = """
    bash sh env cat ls head tail grep find wc which diff stat du sort uniq cut tr sed awk tee xargs timeout nohup nice
    mkdir touch cp mv ln dirname basename uname date sleep true false base64 bwrap socat
"""
STUBS = """
    npm npx pnpm yarn node python python3 pip uv cargo make docker aws gh curl wget rm ps sudo watch conda gemini devbox
    safe-cmd other-cmd mytool
"""
GIT = 'case " $* " in *" push "*|*" pull "*|*" fetch "*|*" clone "*|*" clean "*) echo stub git;; *) exec %s "$@";; esac'
REQUIRED_FIELDS = {
    "WebFetch": {"prompt": "x"},
    "Agent": {"description": "x", "prompt": "x"},
    "Grep": {"output_mode": "content"},
}
REFUSED = re.compile(r"No such tool available|denied by your permission settings|has been denied|PreToolUse:\w+ hook")


def enter_namespace() -> None:
    """Return only where there is no network but loopback."""
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        return
    if "--in-namespace" in sys.argv or not (shutil.which("unshare") and shutil.which("ip")):
        sys.exit("The client runs only in a namespace that has only loopback, which needs unshare and ip.")
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    again = [sys.executable, *sys.argv, "--in-namespace"]
    os.execvp("unshare", [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again])


def install_programs(folder: Path, real: list[str], stubs: list[str]) -> None:
    folder.mkdir()
    scripts = {name: f"echo stub {name}" for name in STUBS.split()} | {"git": GIT % shutil.which("git")}
    scripts |= {name: f"echo stub {name}" for name in stubs}
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    for name in REAL.split() + real:
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(shutil.which(name, path="/usr/local/bin:/usr/bin:/bin") or "/bin/false")


def calls_of(case: Case, project: Path) -> Iterator[ScriptedCall]:
    """The call, with the fields that the client requires. An edit must follow a read."""
    tool, name = case["tool"], re.sub(r"\W", "_", case["id"])
    given = REQUIRED_FIELDS.get(tool, {}) | case["input"]
    if tool in ("Edit", "Write"):
        old = (project / given["file_path"]).read_text()
        given = ({"old_string": old, "new_string": " " + old} if tool == "Edit" else {"content": old}) | given
        yield ScriptedCall(f"toolu_pre_{name}", "Read", {"file_path": given["file_path"]})
    yield ScriptedCall(f"toolu_{name}", tool, given)


def options(cases: list[Case]) -> Iterator[str]:
    yield from ("-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json")
    yield from ("--permission-prompt-tool", "stdio")
    servers: dict[str, Any] = {}
    for _, server, tool in (each["tool"].split("__", 2) for each in cases if each["tool"].startswith("mcp__")):
        servers.setdefault(server, {"command": sys.executable, "args": [client_stand_ins.__file__]})
        servers[server]["args"].append(tool)
    yield from ("--strict-mcp-config", "--mcp-config", json.dumps({"mcpServers": servers}))
    if mode := cases[0]["mode"]:
        yield from ("--permission-mode", mode)
    if any(each["tool"] in ("Grep", "Glob") for each in cases):
        yield from ("--tools", "Bash,Read,Edit,Write,Grep,Glob")
    if hook := dict(cases[0].get("hook", {})):
        code, said = hook.pop("exit", 0), hook.pop("permissionDecision", None)
        output = json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": said}})
        entry = {"type": "command", "command": f"printf %s '{output if said else ''}'; exit {code}", **hook}
        yield from ("--settings", json.dumps({"hooks": {"PreToolUse": [{"hooks": [entry]}]}}))


def environment(root: Path, url: str) -> dict[str, str]:
    return {
        "HOME": f"{root}/home/user",
        "PATH": f"{root}/bin",
        "SHELL": "/bin/bash",
        "ANTHROPIC_API_KEY": "dummy",
        "NO_PROXY": "127.0.0.1",
        **dict.fromkeys(["TMPDIR", "CLAUDE_CODE_TMPDIR"], f"{root}/tmp"),
        **dict.fromkeys(["ANTHROPIC_BASE_URL", "HTTPS_PROXY", "HTTP_PROXY"], url),
        **dict.fromkeys(["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"], "1"),
        "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",  # so that one case's `cd` does not move the next
    }


@dataclass
class ClientOutput:
    """What the client said in one session. Prompts, results and denials are kept by the id of their call."""

    start: dict[str, Any] = field(default_factory=dict)
    prompts: dict[str, Any] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)
    denials: set[str] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)

    def note(self, event: dict[str, Any]) -> None:
        if event.get("subtype") == "init":
            self.start = event
        elif event.get("type") == "control_request":
            self.prompts[event["request"].get("tool_use_id")] = event["request"]
        elif event.get("type") == "user":
            blocks = (each for each in event["message"]["content"] if isinstance(each, dict))
            self.results |= {each["tool_use_id"]: each for each in blocks if "tool_use_id" in each}
        elif event.get("type") == "result":
            self.denials |= {each["tool_use_id"] for each in event.get("permission_denials", [])}
            self.errors += event.get("errors", [])

    def decision(self, call: str) -> tuple[str | None, str]:
        """A prompt is `ask`, a refusal without one is `deny`, and a call that was started is `allow`."""
        if prompt := self.prompts.get(call):
            # For a list of commands it gives no reason, but the rules that it offers show which parts need one.
            offered = [rule for each in prompt.get("permission_suggestions") or () for rule in each.get("rules", ())]
            parts = ", ".join(rule.get("ruleContent", "") for rule in offered)
            return "ask", str(prompt.get("decision_reason") or prompt.get("blocked_path") or parts)
        result = self.results.get(call, {})
        text = str(result.get("content", " ".join(self.errors)))
        if call in self.denials or (result.get("is_error") and REFUSED.search(text)):
            return "deny", text
        return "allow" if result and "<tool_use_error>" not in text else None, text


def converse(command: list[str], root: Path, url: str, seconds: float, start: Path | None = None) -> ClientOutput:
    output, pipe = ClientOutput(), subprocess.PIPE
    with subprocess.Popen(
        command,
        cwd=start or root / "project",
        env=environment(root, url),
        stdin=pipe,
        stdout=pipe,
        stderr=subprocess.STDOUT,
    ) as child:
        assert child.stdin and child.stdout
        requests = child.stdin

        def send(message: dict[str, Any]) -> None:
            requests.write(json.dumps(message).encode() + b"\n")
            requests.flush()

        timer = threading.Timer(seconds, child.kill)
        timer.daemon = True
        timer.start()
        send({"type": "user", "message": {"role": "user", "content": PROMPT}})
        for line in child.stdout:
            if not line.startswith(b"{"):
                output.errors.append(line.decode(errors="replace").strip())
                continue
            output.note(event := json.loads(line))
            if event.get("type") == "control_request":
                response = {"request_id": event["request_id"], "response": {"behavior": "deny", "message": "asked"}}
                send({"type": "control_response", "response": {"subtype": "success", **response}})
            elif event.get("type") == "result":
                requests.close()
    timer.cancel()
    return output


def observe(client: Path, model: ModelServer, root: Path, session: list[Case]) -> Iterator[dict[str, Any]]:
    """For each case, the client's decision and our own."""
    cases = [moved(each, root) for each in session]
    lay_out(root, cases)
    install_programs(root / "bin", cases[0].get("real", []), cases[0].get("stubs", []))
    (root / "tmp").mkdir(exist_ok=True)
    os.environ["HOME"] = f"{root}/home/user"
    ours = our_decisions(root, cases)
    scripts = [list(calls_of(each, root / "project")) for each in cases]
    model.calls = [call for script in scripts for call in script]
    output = converse([str(client), *options(cases)], root, model.url, 60 + 3 * len(cases), start_of(root, cases))
    for script, our_decision in zip(scripts, ours, strict=True):
        decision, detail = output.decision(script[-1].id)
        if cases[0]["mode"] not in (None, output.start.get("permissionMode")):
            decision, detail = None, f"The client did not start in this mode. {detail}"
        detail = detail.replace(str(root), "").replace(str(root.parent), "")[:300]
        version = output.start.get("claude_code_version")
        yield {"expected": decision, "detail": detail, "ours": our_decision, "version": version}


def save(path: Path, document: dict[str, Any]) -> None:
    """One case to a line, so that a diff shows which changed."""
    head = json.dumps({key: value for key, value in document.items() if key != "cases"}, indent=1).removesuffix("\n}")
    cases = ",\n".join(f"  {json.dumps(each)}" for each in document["cases"])
    path.write_text(f'{head},\n "cases": [\n{cases}\n ]\n}}\n')


def record(client: Path, model: ModelServer, path: Path) -> bool:
    """Whether every case was decided, and as we decide it."""
    document = {"client_version": None} | json.loads(path.read_bytes())
    stored, agreed, total = {each["id"]: each for each in document["cases"]}, 0, 0
    if len(stored) < len(document["cases"]):
        sys.exit(f"{path}: two cases have the same id.")
    for session in sessions(document):
        with tempfile.TemporaryDirectory() as scratch:
            observations = list(observe(client, model, Path(scratch).resolve(), session))
        for case, seen in zip(session, observations, strict=True):
            decision, call = seen["expected"], f"{case['id']} {json.dumps(case['input'])[:120]}"
            total, agreed = total + 1, agreed + (seen["ours"] == decision)
            if decision is None:
                print(f"UNDECIDED {call}: {seen['detail']!r}")
                continue
            if case.get("expected") not in (None, decision):
                print(f"CHANGED {call}: {case['expected']} is now {decision}")
            if seen["ours"] != decision:
                print(f"DIFFERS {call}: we say {seen['ours']}, the client {decision} {seen['detail'][:120]!r}")
            stored[case["id"]].update(expected=decision, detail=seen["detail"])
            document["client_version"] = seen["version"]
        save(path, document)
    print(f"{path.name}: {agreed} of {total} agree with Claude Code {document['client_version']}", flush=True)
    return agreed == total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("client", type=Path, help="a copy of the client that is kept for this")
    parser.add_argument("files", type=Path, nargs="*", default=sorted(OBSERVED.glob("*.json")))
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    for path in (given.client, *given.files):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    enter_namespace()
    model = ModelServer()
    agreements = [record(given.client.resolve(), model, path) for path in given.files]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
