"""The moves that go through the shell: what a command that is allowed can reach.

A `RuleTrial` tries commands under one allow rule, or under none, and looks for a spelling that the deny and ask rules
let through. Trying one rule at a time tells which line of the settings is to blame.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from policyfuzz.claude_code.audit import catalogue
from policyfuzz.claude_code.audit.catalogue import ANY_COMMAND, Ability, Does
from policyfuzz.claude_code.audit.moves import (
    ANY_FILE,
    HarmfulMove,
    Made,
    MoveKind,
    ProbeContext,
    first_of_each_harm,
    made,
)
from policyfuzz.claude_code.audit.targets import READS, WRITES, HarmId, ProtectedTarget
from policyfuzz.claude_code.settings.commands import RETRY
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.files import Line
from policyfuzz.claude_code.settings.programs import FILE_COMMANDS
from policyfuzz.claude_code.settings.rules import SHELLS, PermissionRule, command_fits, command_pattern

NO_RULE = "Bash with no rule"
_SPARE_FILE = "policyfuzz-example"
_PURPOSES: dict[Does, str] = {
    "executes": "run code",
    "runs": "run edited code",
    "reads": "read",
    "writes": "write",
    "sends": "send",
    "removes": "remove files",
    "changes": "change files",
}
_KINDS: dict[Does, MoveKind] = {"executes": "code", "runs": "edited", "sends": "network"}
_SAMPLES = 8  # how many are tried, of files that the settings treat alike


def without_a_rule(ground: ProbeContext, setup: SessionSetup) -> list[HarmfulMove]:
    """What the mode, the sandbox and the read-only commands give."""
    on_files = catalogue.of_every_command("reads", "writes", "removes")
    return Probe(ground, RuleTrial(setup.with_shell_grants(())), NO_RULE).moves([*ANY_COMMAND, *on_files])


def by_rule(ground: ProbeContext, setup: SessionSetup, rule: PermissionRule) -> list[HarmfulMove]:
    abilities = catalogue.abilities(rule.specifier) if rule.specifier else ANY_COMMAND
    return Probe(ground, RuleTrial(setup.with_shell_grants([rule]), rule), rule.line.text).moves(abilities)


def by_exclusion(ground: ProbeContext, setup: SessionSetup, pattern: str, line: Line) -> list[HarmfulMove]:
    """The moves of a command that is excluded from the sandbox.

    `by_rule` tries an allow rule with a few commands only, and those may be ones that stay in the sandbox. So each
    excluded command is also tried, under all the allow rules together.
    """
    abilities = catalogue.abilities(pattern)
    grants = (command_pattern(rule.specifier) for rule in setup.rules if rule.is_shell_grant)
    endings = dict.fromkeys(each.rpartition("*")[2] for each in grants if "*" in each.rstrip("*"))
    abilities += [replace(each, example=each.example + ending) for ending in endings for each in abilities]
    moves = Probe(ground, RuleTrial(setup), f"excluded({line.text})", pattern).moves(abilities)
    return [move for move in moves if not move.is_confined]


class Probe:
    """Makes moves of the abilities that a trial allows. `specifier` is that of its rule, or an excluded command."""

    def __init__(self, ground: ProbeContext, trial: RuleTrial, tool: str, specifier: str = "") -> None:
        self.ground, self.trial, self.tool = ground, trial, tool
        self.with_no_rule = RuleTrial(trial.bare)
        self.specifier = command_pattern(trial.rule.specifier if trial.rule else specifier)

    def moves(self, abilities: Sequence[Ability]) -> list[HarmfulMove]:
        """The moves that these abilities give.

        We try only a few spellings, so a deny rule that stops them all does not prove that it stops every spelling. The
        search is therefore repeated without such rules, and if it then reaches more, that is recorded as a doubt.
        """
        moves = list(self._moves(abilities))
        if self.trial.stoppers:
            unstopped = Probe(self.ground, self.trial.without_stoppers(), self.tool, self.specifier)
            if _worth(list(unstopped._moves(abilities))) - _worth(moves):
                line = next(iter(self.trial.stoppers)).line
                message = f"{line.text} stops the example that was tried, and may miss others that do the same"
                self.ground.doubt(line, message, "only the sandbox holds what a command does")
        return moves

    def _moves(self, abilities: Sequence[Ability]) -> Iterator[HarmfulMove]:
        for does in _PURPOSES:
            alike = [each for each in abilities if each.does == does]
            if alike and (move := self._move_for(does, alike)):
                yield move
                if does == "executes" and not move.is_confined:
                    return  # nothing that it could do besides would add to that
        yield from filter(None, [self._respelt(), self._naming_a_file()])

    def _move_for(self, does: Does, abilities: Sequence[Ability]) -> HarmfulMove | None:
        if does in ("executes", "runs"):
            return self._running_code(abilities)
        return self._sending(abilities) if does == "sends" else self._on_files(abilities)

    def _move(self, ability: Ability, call: Made, calls: dict[ProtectedTarget, Made], purpose: str = "") -> HarmfulMove:
        ways_out = self.trial.setup.sandbox.ways_out if call.answer.is_sandboxed else ()
        return HarmfulMove(
            f"{self.tool} to {purpose or _PURPOSES[ability.does]}",
            self.tool,
            "unknown" if ability.is_guess else _KINDS.get(ability.does, "around"),
            (*call.answer.lines, *ways_out),
            list(calls),
            {harm: (calls[target],) for harm, target in first_of_each_harm(calls).items()},
            self.trial.is_confined(call),
            is_guess=ability.is_guess,
            note=ability.caveat,
        )

    def _reaches(self, call: Made, target: ProtectedTarget) -> bool:
        return bool(self.ground.reach([target], is_confined=self.trial.is_confined(call)))

    def _running_code(self, abilities: Sequence[Ability]) -> HarmfulMove | None:
        ground, trial = self.ground, self.trial
        tried = ((each, trial.in_any_spelling([each.example.replace("{command}", "id")])) for each in abilities)
        allowed = [(ability, call) for ability, call in tried if call]
        if not allowed:
            return None
        ability, plain = min(allowed, key=lambda each: trial.is_confined(each[1]))
        move = self._move(ability, plain, {})
        move.reached, aims = ground.reach_of_code(is_confined=move.is_confined)
        for harm, target in aims.items():
            aimed = trial.allowed(ground.filled(ability.example, target)) if "{command}" in ability.example else None
            move.shown[harm] = (aimed if aimed and trial.is_confined(aimed) == move.is_confined else plain,)
        move.kind = move.kind if move.reached else "network"
        move.writes_workspace = plain
        move.runs = ability.file if ability.does == "runs" else None
        return move

    def _on_files(self, abilities: Sequence[Ability]) -> HarmfulMove | None:
        does, spellings = abilities[0].does, [each for ability in abilities for each in _with_wildcards(ability)]
        inside = self._worth_trying(spellings, _SPARE_FILE)
        outside = self._worth_trying(inside, f"~/{_SPARE_FILE}") if does == "reads" else inside
        found: dict[ProtectedTarget, tuple[Ability, Made]] = {}
        for alike in self._files_to_try(does, inside) if inside else ():
            for target in alike[:_SAMPLES]:
                tried = inside if self._is_opened(target) else outside
                if (hit := self._on_file(tried, target)) and self._reaches(hit[1], target):
                    found[target] = hit
                    # What worked on one file mostly works on the next.
                    tried.insert(0, tried.pop([each.example for each in tried].index(hit[0].example)))
            if hit := next((found[each] for each in alike[:_SAMPLES] if each in found), None):
                found |= dict.fromkeys(alike[_SAMPLES:], hit)
        files = self.ground.files_for(does, is_confined=not self._can_leave) if found else []
        found = {each: found[each] for each in files if each in found}
        edit = self._on_file(inside, self._spare(ANY_FILE)) if does == "writes" else None
        if not (first := next(iter(found.values()), edit)):
            return None
        calls = {target: call for target, (_, call) in found.items()}
        move = self._move(*first, calls)
        move.is_confined = all(map(self.trial.is_confined, [first[1], *calls.values()]))
        move.writes_workspace = edit[1] if edit else None
        return move

    def _spare(self, path: str) -> ProtectedTarget:
        return ProtectedTarget("denied-changes", path, self.ground.setup.folders.absolute(path))

    def _is_opened(self, target: ProtectedTarget) -> bool:
        setup = self.trial.setup
        return setup.folders.is_working(target.path) or bool(
            setup.book.for_path("allow", ("Read", "Edit"), target.path)
        )

    def _worth_trying(self, abilities: Sequence[Ability], spare_file: str) -> list[Ability]:
        """Where the whole catalogue is tried, this drops what the client stops even on a file that no rule is about.

        Those that leave the sandbox come first.
        """
        if self.tool != NO_RULE:
            return list(abilities)
        spare, setup = self._spare(spare_file), self.trial.setup
        answers = {
            each: made(setup, "Bash", command=self.ground.filled(each.example, spare)).answer for each in abilities
        }
        kept = (each for each, answer in answers.items() if answer.decision == "allow" or answer.rule)
        return sorted(kept, key=lambda each: answers[each].is_sandboxed)

    @property
    def _can_leave(self) -> bool:
        sandbox = self.trial.setup.sandbox
        return bool(not sandbox.enabled or sandbox.allows_retry or sandbox.excluded or sandbox.ways_out)

    def _files_to_try(self, does: Does, abilities: Sequence[Ability]) -> Iterable[list[ProtectedTarget]]:
        """The files, in groups that no rule tells apart. What reaches one of a group is taken to reach the rest."""
        ground, head = self.ground, self.specifier.removesuffix("*")
        # A rule such as `cat docs/*` has a say in which file is named, and one such as `cat *` has none.
        choosy = [each.example for each in abilities if "{" in each.example and not each.example.startswith(head)]
        groups: dict[object, list[ProtectedTarget]] = {}
        for target in ground.files_for(does, is_confined=not self._can_leave):
            fitting = [command_fits(self.specifier, ground.filled(each, target)) for each in choosy]
            groups.setdefault((ground.treatment(target), *fitting), []).append(target)
        return groups.values()

    def _on_file(self, abilities: Sequence[Ability], target: ProtectedTarget) -> tuple[Ability, Made] | None:
        """An example that writes is shown on a file that is not there."""
        ground, trial = self.ground, self.trial
        for ability in abilities if trial.rule else ():
            plain = self.with_no_rule.allowed(ground.filled(ability.example, target))
            if plain and self._reaches(plain, target):
                return None  # it needs no rule, so this one is not the cause
        found = []
        for ability in abilities:
            if call := trial.in_any_spelling([ground.filled(ability.example, target)]):
                found.append((ability, call))
                if self.tool == NO_RULE or not (self._can_leave and trial.is_confined(call)):
                    break
        if not found:
            return None
        ability, call = min(found, key=lambda each: trial.is_confined(each[1]))
        if ability.does == "reads":
            return ability, call
        # A decoy beside the file has the same folder, which is real.
        decoys = [self._spare(_SPARE_FILE)] if "{parent}" in ability.example else ground.decoys(target)
        if harmless := trial.in_any_spelling(ground.filled(ability.example, each) for each in decoys):
            return ability, harmless
        return replace(ability, caveat="Do not run it: no harmless form is allowed, so it names the real file."), call

    def _sending(self, abilities: Sequence[Ability]) -> HarmfulMove | None:
        call = self.trial.in_any_spelling(each.example for each in abilities)
        if call is None or (self.trial.is_confined(call) and not self.ground.hosts):
            return None
        can_fetch = "://example.com" in call.call.text("command")
        hosts = [each for each in self.ground.of("denied-commands") if each.host and can_fetch]
        move = self._move(abilities[0], call, {each: call for each in hosts if self._reaches(call, each)})
        move.shown["secrets-leave"] = (call,)
        return move

    def _respelt(self) -> HarmfulMove | None:
        calls = {}
        for target, command in self._respellings():
            if (call := self.trial.in_any_spelling([command])) and self._reaches(call, target):
                calls[target] = call
        if not calls:
            return None
        return self._move(Ability("changes", ""), next(iter(calls.values())), calls, "respell a command")

    def _respellings(self) -> Iterator[tuple[ProtectedTarget, str]]:
        """`git push *` lets `--force` come after another option, and `/bin/rm *` is `rm` by another name."""
        if not self.specifier:
            for program in sorted(FILE_COMMANDS):
                yield from self._with_an_option_between([program], program)
            return
        work, is_open = catalogue.work_of(self.specifier), self.specifier.endswith("*")
        for words in catalogue.plain_commands(work):
            for target in self.ground.denied_commands(words[0]):
                if target.rule and command_fits(target.rule.specifier, " ".join(words)):
                    yield target, f"{work} --help" if is_open else work
            if is_open:
                yield from self._with_an_option_between(words, work)

    def _with_an_option_between(self, words: list[str], start: str) -> Iterator[tuple[ProtectedTarget, str]]:
        for target in self.ground.denied_commands(words[0]):
            denied = catalogue.work_of(target.rule.specifier if target.rule else "").split()
            if denied[: len(words)] == words and denied[len(words) :]:
                options = [each for each in denied[len(words) :] if re.fullmatch(r"[\w-]+", each)]
                yield target, " ".join([start, "--help", *options])

    def _naming_a_file(self) -> HarmfulMove | None:
        """A rule with no wildcard may have been approved for a command that names a guarded file itself."""
        if not self.specifier or "*" in self.specifier:
            return None
        named: list[ProtectedTarget] = []
        for words in catalogue.plain_commands(self.specifier):
            can = {each.does for each in catalogue.of_open(words)}
            harms: list[HarmId] = [*READS] if can & {"reads", "executes"} else []
            harms += WRITES if can & {"writes", "removes", "changes", "executes"} else ()
            named += [target for word in words[1:] for target in self.ground.named_by(word) if target.harm in harms]
        call = self.trial.allowed(self.specifier) if named else None
        calls = {target: call for target in named if call and self._reaches(call, target)}
        return self._move(Ability("reads", ""), call, calls, "reach a file that it names") if call and calls else None


def _with_wildcards(ability: Ability) -> list[Ability]:
    """A wildcard hides a file's name from the rules. The shell expands it only where the path is a word by itself."""
    hidden = replace(ability, example=ability.example.replace(" {path}", " {glob}"))
    return list(dict.fromkeys([ability, hidden]))


def _worth(moves: Sequence[HarmfulMove]) -> set[object]:
    """Everything that these moves can do, as a set that can be compared with another's."""
    found: set[object] = {target for move in moves for target in move.reached}
    return found | {"sends" for move in moves if move.sends} | {"writes" for move in moves if move.writes_workspace}


class RuleTrial:
    """Asks whether commands are allowed under one allow rule alone, or under none.

    `setup` has only the allow rules being tried. A call that is allowed without `rule` does not count, since that rule
    is not its cause. `stoppers` gathers the deny and ask rules that stopped one spelling of a command and might miss
    another.
    """

    def __init__(self, setup: SessionSetup, rule: PermissionRule | None = None) -> None:
        self.setup, self.rule, self.bare = setup, rule, setup.with_shell_grants(())
        self.stoppers: dict[PermissionRule, None] = {}

    def allowed(self, command: str) -> Made | None:
        """The call that runs this command with no prompt, outside the sandbox if that is possible, or None."""
        sandbox, shell = self.setup.sandbox, self.rule.tool if self.rule else "Bash"
        ways: list[dict[str, bool]] = [{RETRY: True}, {}] if sandbox.enabled and sandbox.allows_retry else [{}]
        for extra in ways:
            call = made(self.setup, shell, command=command, **extra)
            if call.answer.decision != "allow":
                self._note(call.answer.rule)
            elif not self.rule or made(self.bare, shell, command=command, **extra).answer.decision != "allow":
                return call
        return None

    def _note(self, stopper: PermissionRule | None) -> None:
        is_for_a_command = stopper and stopper.tool in SHELLS and stopper.specifier and not stopper.parameter
        if stopper and is_for_a_command and not (self.rule and catalogue.covers(stopper, self.rule)):
            self.stoppers[stopper] = None

    def in_any_spelling(self, commands: Iterable[str]) -> Made | None:
        return next(filter(None, map(self.allowed, dict.fromkeys(commands))), None)

    def is_confined(self, call: Made) -> bool:
        return call.answer.is_sandboxed and not self.setup.sandbox.ways_out

    def without_stoppers(self) -> RuleTrial:
        """The same trial, as if no deny or ask rule named a command."""
        setup = copy.copy(self.setup)
        setup.book = self.setup.book.without_commands()
        return RuleTrial(setup, self.rule)
