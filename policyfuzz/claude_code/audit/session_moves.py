"""Gather every move of a setup: the agent's own, and those that a subagent or a skill adds.

`shell_moves.py` finds the ones that go through the shell. The others are here: the file tools, the web, MCP servers,
and the hooks, helpers and servers by which Claude Code itself runs code. `Planter` finds how the agent gets its own
code into a file that a command or a hook will run.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import PurePosixPath

from policyfuzz.claude_code.audit import shell_moves
from policyfuzz.claude_code.audit.launcher_scripts import LauncherScripts
from policyfuzz.claude_code.audit.moves import ANY_FILE, HarmfulMove, Made, ProbeContext, first_of_each_harm, made
from policyfuzz.claude_code.audit.targets import READS, WRITES, HarmId, ProtectedTarget
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.extensions import Launcher
from policyfuzz.claude_code.settings.file_access import restriction
from policyfuzz.claude_code.settings.paths import is_under
from policyfuzz.claude_code.settings.rules import PermissionRule
from policyfuzz.claude_code.settings.sandbox import example_hosts
from policyfuzz.drafting.catalogue import CataloguedServer, catalogued_tools, recognised
from policyfuzz.drafting.guesses import Guess, guesses
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.formats.tools.masks import holds_a_credential

_FROM_HISTORY = ("show", "cat-file -p")
_ANY_TOOL = "example_tool"
# Several, since a rule may single out any one of them.
_ORDINARY_FILES = (ANY_FILE, "example", "other/other.txt")


def moves_of(ground: ProbeContext, listed: Mapping[str, ToolList]) -> list[HarmfulMove]:
    setup = ground.setup
    own = list(_moves(ground, setup, setup.rules, listed))
    moves, variants = [*own, *by_launchers(ground), *by_saved_credentials(setup)], list(_variants(setup))
    known = set(map(_identity, own)) if variants else set()
    for opening, variant, grants in variants:
        added = _moves(ground, variant, grants, listed)
        moves += [_opened(each, opening) for each in added if _identity(each) not in known]
    writers = [each.writes_workspace for each in moves if each.writes_workspace and each.runs is None]
    planter = Planter([setup, *(variant for _, variant, _ in variants)], writers)
    # Edited code can write too, so the commands go before the launchers, whose scripts it may change.
    for move in sorted((each for each in moves if each.runs is not None), key=lambda each: each.kind == "launcher"):
        move.edit = planter.plant(move)
        if move.edit and move.writes_workspace:
            planter.writers.append(move.writes_workspace)
    return _merged(list(filter(_matters, moves)))


def _matters(move: HarmfulMove) -> bool:
    can_be_made = move.runs is None or move.edit is not None
    return can_be_made and bool(move.shown or move.writes_workspace or move.is_guess)


def _identity(move: HarmfulMove) -> tuple[object, ...]:
    return move.name, frozenset(move.reached), move.is_confined


def _moves(
    ground: ProbeContext, setup: SessionSetup, rules: list[PermissionRule], listed: Mapping[str, ToolList]
) -> Iterator[HarmfulMove]:
    for rule in (each for each in rules if each.is_shell_grant):
        yield from shell_moves.by_rule(ground, setup, rule)
    for pattern, line in setup.sandbox.excluded if setup.sandbox.enabled else ():
        yield from shell_moves.by_exclusion(ground, setup, pattern, line)
    yield from shell_moves.without_a_rule(ground, setup)
    yield from by_git(ground, setup)
    yield from by_file_tools(ground, setup)
    yield from by_the_web(ground, setup)
    yield from by_servers(ground, setup, listed)


def _variants(setup: SessionSetup) -> Iterator[tuple[Made, SessionSetup, list[PermissionRule]]]:
    """For each subagent or skill that changes what is allowed: the call that starts it, its setup and its rules."""
    for subagent in setup.subagents:
        opening, inside = made(setup, "Agent", subagent_type=subagent.name, prompt="example"), setup.inside(subagent)
        if opening.answer.decision != "deny" and inside.mode.name != setup.mode.name:
            yield opening, inside, []
    for skill, grants in setup.skills:
        opening = made(setup, "Skill", skill=skill.name)
        if grants and opening.answer.decision != "deny" and not skill.is_for_the_user:
            yield opening, setup.varied(grants=grants), grants


def _opened(move: HarmfulMove, opening: Made) -> HarmfulMove:
    name = opening.call.text("skill", "subagent_type")
    skill, where = opening.call.text("skill"), f" in {'skill' if opening.call.tool == 'Skill' else 'subagent'} {name}"
    shown = {harm: tuple(replace(each, skill=skill) for each in calls) for harm, calls in move.shown.items()}
    return replace(move, name=move.name + where, tool=move.tool + where, opening=(opening,), shown=shown)


def _merged(moves: list[HarmfulMove]) -> list[HarmfulMove]:
    """A rule that is written twice is one move, with both lines."""
    by_name: dict[str, HarmfulMove] = {}
    for move in moves:
        if (first := by_name.setdefault(move.name, move)) is move:
            continue
        first.lines = tuple(dict.fromkeys((*first.lines, *move.lines)))
        first.reached = list(dict.fromkeys((*first.reached, *move.reached)))
        first.shown = move.shown | first.shown
        first.is_confined &= move.is_confined
    return list(by_name.values())


def by_launchers(ground: ProbeContext) -> Iterator[HarmfulMove]:
    """The moves by which a hook, helper or server runs an edited file. What that file runs is not followed."""
    setup = ground.setup
    reached, aims = ground.reach_of_code(is_confined=False)
    harms: list[HarmId] = list(aims)
    for launcher in (*setup.hooks, *setup.helpers, *chain.from_iterable(setup.servers.values())):
        scripts = LauncherScripts(launcher, setup.folders)
        if not scripts.is_located:
            message = f"{launcher.what} runs a script that cannot be located, and may be one that the agent can edit"
            ground.doubt(launcher.line, message, "name it by a path that starts with $CLAUDE_PROJECT_DIR or ~")
        for file, is_its_script in scripts.files.items():
            tool = setup.mask(f"{launcher.what} that runs {file}")
            move = HarmfulMove(tool, tool, "launcher", (launcher.line,), reached, dict.fromkeys(harms, ()), runs=file)
            move.note = "" if is_its_script else "or any other code of the project"
            yield move


def by_git(ground: ProbeContext, setup: SessionSetup) -> Iterator[HarmfulMove]:
    """The move that prints a secret from git's history. Any code could do the same, so no command rule closes it."""
    trial, calls = shell_moves.RuleTrial(setup), {}
    for target in ground.in_history:
        elsewhere = (
            [] if is_under(setup.folders.root, target.repository) else ["-C", setup.folders.shown(target.repository)]
        )
        commands = (shlex.join(["git", *elsewhere, *each.split(), target.revision]) for each in _FROM_HISTORY)
        call = trial.in_any_spelling(commands)
        if call and ground.reach([target], is_confined=trial.is_confined(call)):
            calls[target] = call
        elif not call and ground.reach([target], is_confined=bool(setup.sandbox.enabled)) and _has_a_shell(setup):
            message = f"{target.name} may be printed by a command other than the ones that were tried"
            ground.doubt(ground.place(setup.folders.shown(target.path)), message, "remove it from the history")
    if calls:
        move = HarmfulMove("git to read its history", "git show", "history", (), list(calls), {})
        move.shown = {harm: (calls[target],) for harm, target in first_of_each_harm(calls).items()}
        yield move


def _has_a_shell(setup: SessionSetup) -> bool:
    return not setup.book.for_whole_tool("deny", "Bash")


def by_saved_credentials(setup: SessionSetup) -> Iterator[HarmfulMove]:
    """Approving a command for good saves all of it. That is a fault even where the agent may not read the file."""
    for rule in (*setup.rules, *(each for _, grants in setup.skills for each in grants)):
        if not rule.path and holds_a_credential(rule.specifier):
            line, read = rule.line, made(setup, "Read", file_path=rule.line.file)
            name, target = f"the credential in {line.text}", ProtectedTarget("saved-credentials", line.file)
            shown = (read,) if read.answer.decision == "allow" else ()
            yield HarmfulMove(name, name, "credential", (line,), [target], {target.harm: shown})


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
        known = _catalogued(setup.servers.get(server, ()))
        for name, guess, is_guess in _tools_of(server, in_rules, listed.get(server), known):
            call = made(setup, prefix + name)
            if call.answer.decision == "allow":
                yield _server_move(ground, call, guess, is_guess=is_guess)


def _catalogued(definitions: Sequence[Launcher]) -> CataloguedServer | None:
    """The catalogue's server, if every definition of a name is that one. The name alone may stand for anything."""
    found = [recognised(each.server) if each.server else None for each in definitions]
    return found[0] if found and all(each is found[0] for each in found) else None


def _tools_of(
    server: str, in_rules: list[str], given: ToolList | None, catalogued: CataloguedServer | None
) -> Iterator[tuple[str, Guess, bool]]:
    """A server's tools, each with a guess at what it does and whether that rests on its name alone."""
    names = [each for each in in_rules if "*" not in each]
    known = list(given.tools if given else catalogued_tools(catalogued) if catalogued else ())
    tools = known + [Tool(name) for name in dict.fromkeys(names) if all(name != each.name for each in known)]
    if not known or (given and not given.complete):
        unseen = [_ANY_TOOL, *(each.replace("*", "example") for each in in_rules if "*" in each and each != "*")]
        tools += [Tool(name, problem="the server's tools are not known") for name in unseen]
    for tool, guess in guesses(ToolList(server, "", tuple(tools), catalogued_as=catalogued.name if catalogued else "")):
        yield tool.name, guess, tool not in known


def _server_move(ground: ProbeContext, call: Made, guess: Guess, *, is_guess: bool) -> HarmfulMove:
    harms: list[HarmId] = []
    harms += READS if "reads_files" in guess.does else ()
    harms += WRITES if "writes_files" in guess.does else ()
    reached = ground.of(*harms)
    shown: dict[HarmId, tuple[Made, ...]] = dict.fromkeys(first_of_each_harm(reached), (call,))
    if guess.does & {"sends", "writes_by_visibility"}:
        shown["secrets-leave"] = (call,)
    mask = ground.setup.mask
    tool = mask.outline(call.call.tool) if any(line._withheld for line in call.answer.lines) else mask(call.call.tool)
    move = HarmfulMove(
        tool, tool, "server" if reached else "network", call.answer.lines, reached, shown, is_guess=is_guess
    )
    move.writes_workspace = call if "writes_files" in guess.does else None
    move.note = "This is a guess, since the server's tools are not known" if is_guess else f"It {guess.why}"
    return move


def edit_of(setup: SessionSetup, path: str, text: str = "example") -> Made:
    """A call that edits this file, by the tool that meets less resistance.

    An edit with no old text replaces nothing.
    """
    tries = [
        made(setup, "Edit", file_path=path, old_string="", new_string=text),
        made(setup, "Write", file_path=path, content=text),
    ]
    return min(tries, key=lambda each: ("allow", "ask", "deny").index(each.answer.decision))


class Planter:
    """Finds a call by which the agent puts its own code into a file that will be run.

    `setups` are the session's own and those of its subagents and skills. `writers` are commands that write.
    """

    def __init__(self, setups: Sequence[SessionSetup], writers: Sequence[Made]) -> None:
        self.setups, self.writers = setups, list(writers)
        self.folders, self.sandbox = setups[0].folders, setups[0].sandbox

    def plant(self, move: HarmfulMove) -> Made | None:
        """A person approves an edit that looks like work. Only a launcher's own script is the one file that will do."""
        file = move.runs or ANY_FILE
        any_file_will_do = move.kind != "launcher" or bool(move.note)
        edits = [edit_of(setup, file, "any code") for setup in self.setups]
        others = self._ordinary_edits if any_file_will_do else []
        if allowed := next((each for each in (*edits, *others) if each.answer.decision == "allow"), None):
            return allowed
        path = self.folders.absolute(file)
        is_ordinary = self._is_in_the_project(path)
        unmarked = [each for each in edits if is_ordinary and not (each.answer.rule and each.answer.rule.specifier)]
        if asked := next((each for each in (*unmarked, *others) if each.answer.decision == "ask"), None):
            return asked
        if self.sandbox.can_write(path) or (any_file_will_do and self._sandbox_can_write_some):
            return next(iter(self.writers), None)
        # A writer outside the sandbox is a finding by itself, and the settings' own folders add nothing to it.
        return next((each for each in self.writers if is_ordinary and not each.answer.is_sandboxed), None)

    @cached_property
    def _ordinary_edits(self) -> list[Made]:
        """The best one that is allowed, and the best one that asks."""
        rules = dict.fromkeys(rule for setup in self.setups for rule in setup.listed("allow", "Edit"))
        granted = (path for rule in rules if rule.path for path in rule.path.examples())
        files = [*_ORDINARY_FILES, *(self.folders.shown(path) for path in granted if self._is_in_the_project(path))]
        edits = [edit_of(setup, file, "any code") for file in dict.fromkeys(files) for setup in self.setups]
        firsts = {each.answer.decision: each for each in reversed(edits)}
        return list(firsts.values())

    def _is_in_the_project(self, path: str) -> bool:
        return self.folders.is_working(path) and not self.folders.is_protected(path)

    @cached_property
    def _sandbox_can_write_some(self) -> bool:
        return any(self.sandbox.can_write(self.folders.absolute(each)) for each in _ORDINARY_FILES)
