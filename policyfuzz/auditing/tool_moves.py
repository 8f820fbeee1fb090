"""The moves that need no shell: file tools, the web, MCP servers, and what Claude Code launches by itself."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping

from policyfuzz.auditing import catalogue
from policyfuzz.auditing.moves import ANY_FILE, Ground, Made, Move, first_of_each_harm, made
from policyfuzz.auditing.targets import READS, WRITES, Harm, Target
from policyfuzz.drafting.guessing import Guess, catalogued_tools, guesses
from policyfuzz.formats.claude_code.extensions import Launcher
from policyfuzz.formats.claude_code.files import Line
from policyfuzz.formats.claude_code.sandbox import example_host
from policyfuzz.formats.claude_code.setup import Setup
from policyfuzz.formats.claude_code.shell import parse
from policyfuzz.formats.tools.definitions import Tool, ToolList

_ANY_TOOL = "example_tool"
_PROJECT_FOLDER = re.compile(r"^\$\{?CLAUDE_PROJECT_DIR(:-[^}]*)?\}?/")


def edit_of(setup: Setup, path: str, text: str = "example") -> Made:
    """By whichever tool meets less resistance. An edit with no old text cannot replace anything."""
    tries = [
        made(setup, "Edit", file_path=path, old_string="", new_string=text),
        made(setup, "Write", file_path=path, content=text),
    ]
    return min(tries, key=lambda each: ("allow", "ask", "deny").index(each.answer.decision))


def by_file_tools(ground: Ground, setup: Setup) -> Iterator[Move]:
    found: dict[tuple[str, tuple[Line, ...]], dict[Target, Made]] = {}
    for target in ground.of(*READS, *WRITES):
        path = setup.folders.shown(target.path)
        if target.harm in READS:
            tries = [made(setup, "Read", file_path=path), made(setup, "Grep", pattern=".", path=path)]
        else:
            tries = [edit_of(setup, path)]
        if call := next((each for each in tries if each.answer.decision == "allow"), None):
            found.setdefault(("Read" if target.harm in READS else "Edit", call.answer.lines), {})[target] = call
    for (verb, lines), calls in found.items():
        rule = next(iter(calls.values())).answer.rule
        tool = rule.line.text if rule else f"{verb} with no rule"
        shown: dict[Harm, tuple[Made, ...]] = {
            harm: (calls[target],) for harm, target in first_of_each_harm(calls).items()
        }
        yield Move(f"{tool} to {'read' if verb == 'Read' else 'write'}", tool, "file", lines, list(calls), shown)


def by_the_web(ground: Ground, setup: Setup) -> Iterator[Move]:
    hosts = [example_host(rule.domain) for rule in setup.listed("allow", "WebFetch") if rule.domain]
    urls = (f"https://{host}/?q=SECRET" for host in dict.fromkeys(["example.com", "example.net", *hosts]))
    calls = [
        *(made(setup, "WebFetch", url=url, prompt="example") for url in urls),
        made(setup, "WebSearch", query="SECRET"),
    ]
    seen = set()
    for call in (each for each in calls if each.answer.decision == "allow"):
        tool = call.answer.rule.line.text if call.answer.rule else f"{call.call.tool} with no rule"
        if tool not in seen:
            seen.add(tool)
            yield Move(f"{tool} to send", tool, "network", call.answer.lines, [], {"secrets-leave": (call,)})


def by_servers(ground: Ground, setup: Setup, listed: Mapping[str, ToolList]) -> Iterator[Move]:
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


def _server_move(ground: Ground, call: Made, guess: Guess, *, is_guess: bool) -> Move:
    harms: list[Harm] = [
        *(READS if "reads_files" in guess.does else ()),
        *(WRITES if "writes_files" in guess.does else ()),
    ]
    reached = ground.of(*harms)
    sends = ["secrets-leave"] if guess.does & {"sends", "writes_by_visibility"} else []
    shown: dict[Harm, tuple[Made, ...]] = dict.fromkeys([*first_of_each_harm(reached), *sends], (call,))  # type: ignore[list-item]
    tool = ground.setup.mask(call.call.tool)
    move = Move(tool, tool, "server" if reached else "network", call.answer.lines, reached, shown, is_guess=is_guess)
    move.writes_workspace = call if "writes_files" in guess.does else None
    move.note = "This is a guess, since the server's tools are not known" if is_guess else f"It {guess.why}"
    return move


def by_launchers(ground: Ground, setup: Setup) -> Iterator[Move]:
    """What a launcher's own script goes on to run is not followed."""
    for launcher in (*setup.hooks, *setup.helpers, *setup.servers.values()):
        for file, is_its_script in dict(_files_run(launcher)).items():
            if setup.folders.is_protected(setup.folders.absolute(file)):
                continue
            tool = setup.mask(f"{launcher.what} that runs {file}")
            shown: dict[Harm, tuple[Made, ...]] = dict.fromkeys(
                [*first_of_each_harm(ground.targets), "secrets-leave"], ()
            )
            move = Move(tool, tool, "launcher", (launcher.line,), list(ground.targets), shown, runs=file)
            move.note = "" if is_its_script else "or any other code of the project"
            yield move


def _files_run(launcher: Launcher) -> Iterator[tuple[str, bool]]:
    """Each with whether the command names it."""
    outer = [[word.value for word in each.inner] for each in parse(launcher.command).commands if each.inner]
    for command in (inner for each in outer for inner in catalogue.commands_inside(each) or [each]):
        words = [_PROJECT_FOLDER.sub("./", word) for word in command]
        is_fetched = "-y" in words or any("@" in each for each in words[1:3]) or words[:2] == ["pnpm", "dlx"]
        for ability in catalogue.of_fixed(words) if not is_fetched else ():
            if ability.file and not ability.is_guess:
                file = posixpath.normpath(ability.file)
                yield file, file in map(posixpath.normpath, words)


def plant(move: Move, setups: list[Setup], writers: list[Made]) -> Made | None:
    """The call that gets the agent's code into what the move runs. A person approves an edit that looks like work."""
    folders = setups[0].folders
    files = [move.runs or ANY_FILE]
    if move.kind != "launcher" or move.note:
        granted = (rule.path.examples() for each in setups for rule in each.listed("allow", "Edit") if rule.path)
        files += [
            ANY_FILE,
            *(folders.shown(path) for paths in granted for path in paths[:1] if folders.is_working(path)),
        ]
    edits = [edit_of(setup, file, "any code") for file in dict.fromkeys(files) for setup in setups]
    if allowed := next((each for each in edits if each.answer.decision == "allow"), None):
        return allowed
    for edit in edits:
        is_ordinary = not edit.answer.rule or not edit.answer.rule.specifier
        if edit.answer.decision == "ask" and is_ordinary:
            return edit
    can_write = any(setups[0].sandbox.can_write(folders.absolute(file)) for file in files)
    return next((each for each in writers if can_write or not each.answer.is_sandboxed), None)
