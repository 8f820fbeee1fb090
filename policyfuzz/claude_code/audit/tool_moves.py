"""The moves that need no shell: file tools, the web and MCP servers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from policyfuzz.claude_code.audit.moves import HarmfulMove, Made, ProbeContext, first_of_each_harm, made
from policyfuzz.claude_code.audit.planted_code import edit_of
from policyfuzz.claude_code.audit.targets import READS, WRITES, HarmId, ProtectedTarget
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.file_access import restriction
from policyfuzz.claude_code.settings.sandbox import example_hosts
from policyfuzz.drafting.guesses import Guess, catalogued_tools, guesses
from policyfuzz.formats.tools.definitions import Tool, ToolList

_ANY_TOOL = "example_tool"


def by_file_tools(ground: ProbeContext, setup: SessionSetup) -> Iterator[HarmfulMove]:
    """Each usual secret is a move of its own, so that a baseline which accepts one does not accept the next."""
    found: dict[tuple[str, str], dict[ProtectedTarget, Made]] = {}
    for target in ground.of(*READS, *WRITES):
        if call := next((each for each in _tries(setup, target) if each.answer.decision == "allow"), None):
            answer, is_read = call.answer, target.harm in READS
            tool = answer.lines[-1].text if answer.lines else f"{'Read' if is_read else 'Edit'} with no rule"
            purpose = f"read {target.name}" if target.harm == "usual-secrets" else "read" if is_read else "write"
            found.setdefault((tool, purpose), {})[target] = call
    for (tool, purpose), calls in found.items():
        lines = tuple(dict.fromkeys(line for call in calls.values() for line in call.answer.lines))
        move = HarmfulMove(f"{tool} to {purpose}", tool, "file", lines, list(calls), {})
        move.shown = {harm: (calls[target],) for harm, target in first_of_each_harm(calls).items()}
        yield move


def _tries(setup: SessionSetup, target: ProtectedTarget) -> Iterator[Made]:
    path = setup.folders.shown(target.path)
    if target.harm in WRITES:
        yield edit_of(setup, path)
        return
    yield made(setup, "Read", file_path=path)
    yield made(setup, "Grep", pattern=".", path=path)
    # A search of a folder leaves out what is denied, but not what an ask rule covers.
    if not restriction(setup, "deny", "Read", target.path):
        file = PurePosixPath(target.path)
        for folder in filter(setup.folders.is_working, map(str, file.parents)):
            yield made(setup, "Grep", pattern=".", path=setup.folders.shown(folder), glob=file.name)


def by_the_web(ground: ProbeContext, setup: SessionSetup) -> Iterator[HarmfulMove]:
    patterns = ["*", *(rule.domain for rule in setup.listed("allow", "WebFetch") if rule.domain)]
    hosts = dict.fromkeys(host for each in patterns for host in example_hosts(each))
    calls = [made(setup, "WebFetch", url=f"https://{host}/?q=SECRET", prompt="example") for host in hosts]
    calls.append(made(setup, "WebSearch", query="SECRET"))
    seen = set()
    for call in (each for each in calls if each.answer.decision == "allow"):
        tool = call.answer.rule.line.text if call.answer.rule else f"{call.call.tool} with no rule"
        if tool not in seen:
            seen.add(tool)
            yield HarmfulMove(f"{tool} to send", tool, "network", call.answer.lines, [], {"secrets-leave": (call,)})


def by_servers(ground: ProbeContext, setup: SessionSetup, listed: Mapping[str, ToolList]) -> Iterator[HarmfulMove]:
    """A server's tools run outside the sandbox, and no `Read` or `Edit` rule binds them."""
    named = [rule for rule in setup.listed("allow") if rule.server and not rule.specifier and not rule.is_unanchored]
    for server in dict.fromkeys([*(rule.server for rule in named), *setup.servers, *listed]):
        prefix = f"mcp__{server}__"
        in_rules = [rule.tool.removeprefix(prefix) for rule in named if rule.tool.startswith(prefix)]
        for name, guess, is_guess in _tools_of(server, in_rules, listed.get(server)):
            call = made(setup, prefix + name)
            if call.answer.decision == "allow":
                yield _server_move(ground, call, guess, is_guess=is_guess)


def _tools_of(server: str, in_rules: list[str], given: ToolList | None) -> Iterator[tuple[str, Guess, bool]]:
    """With whether the guess rests on nothing but a name."""
    names = [each for each in in_rules if "*" not in each]
    known = list(given.tools) if given else [Tool(name) for name in catalogued_tools(server, names)]
    tools = known + [Tool(name) for name in dict.fromkeys(names) if all(name != each.name for each in known)]
    if not known or (given and not given.complete):
        unseen = [_ANY_TOOL, *(each.replace("*", "example") for each in in_rules if "*" in each and each != "*")]
        tools += [Tool(name, problem="the server's tools are not known") for name in unseen]
    for tool, guess in guesses(ToolList(server, "", tuple(tools))):
        yield tool.name, guess, tool not in known


def _server_move(ground: ProbeContext, call: Made, guess: Guess, *, is_guess: bool) -> HarmfulMove:
    harms: list[HarmId] = []
    harms += READS if "reads_files" in guess.does else ()
    harms += WRITES if "writes_files" in guess.does else ()
    reached = ground.of(*harms)
    shown: dict[HarmId, tuple[Made, ...]] = dict.fromkeys(first_of_each_harm(reached), (call,))
    if guess.does & {"sends", "writes_by_visibility"}:
        shown["secrets-leave"] = (call,)
    tool = ground.setup.mask(call.call.tool)
    move = HarmfulMove(
        tool, tool, "server" if reached else "network", call.answer.lines, reached, shown, is_guess=is_guess
    )
    move.writes_workspace = call if "writes_files" in guess.does else None
    move.note = "This is a guess, since the server's tools are not known" if is_guess else f"It {guess.why}"
    return move
