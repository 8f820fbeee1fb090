"""The moves that go through the shell."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Iterator, Sequence

from policyfuzz.auditing import catalogue
from policyfuzz.auditing.catalogue import ANY_COMMAND, Ability
from policyfuzz.auditing.moves import ANY_FILE, Ground, Kind, Made, Move, first_of_each_harm, made
from policyfuzz.auditing.targets import READS, WRITES, Harm, Target
from policyfuzz.formats.claude_code.commands import RETRY
from policyfuzz.formats.claude_code.files import Line
from policyfuzz.formats.claude_code.rules import SHELLS, Rule, command_pattern
from policyfuzz.formats.claude_code.setup import Setup
from policyfuzz.formats.claude_code.shell import parse

NO_RULE = "Bash with no rule"
_READ_ONLY = ("grep", "cat", "head", "tail", "diff", "git diff", "git grep", "git blame")
_PURPOSES = {"executes": "run code", "runs": "run edited code", "reads": "read", "writes": "write", "sends": "send"}
_PURPOSES["changes"] = "change files"


def with_shell_rules(setup: Setup, rules: Iterable[Rule]) -> Setup:
    """With no other allow rule for the shell, so that each move is put down to its own rule."""
    other = copy.copy(setup)
    other.rules = [*(each for each in setup.rules if not is_shell_grant(each)), *rules]
    return other


def is_shell_grant(rule: Rule) -> bool:
    return rule.effect == "allow" and rule.tool in SHELLS


def without_a_rule(ground: Ground, setup: Setup) -> Iterator[Move]:
    """What the mode, the sandbox and the read-only commands give."""
    tried = (
        ANY_COMMAND
        + catalogue.of_commands(_READ_ONLY, "reads")
        + catalogue.of_commands(["cp", "mv"], "reads", "writes")
    )
    return Probe(ground, with_shell_rules(setup, ()), NO_RULE).moves(tried)


def by_rule(ground: Ground, setup: Setup, rule: Rule) -> Iterator[Move]:
    probe = Probe(ground, with_shell_rules(setup, [rule]), rule.line.text, rule)
    yield from probe.moves(catalogue.abilities(rule.specifier) if rule.specifier else ANY_COMMAND)
    yield from probe.named_secrets()


def by_exclusion(ground: Ground, setup: Setup, pattern: str, line: Line) -> Iterator[Move]:
    """A wide rule is tried with a few commands only, and those may well stay in the sandbox."""
    wide = [each for each in setup.rules if is_shell_grant(each) and not catalogue.fixed_words(each.specifier)]
    probe = Probe(ground, with_shell_rules(setup, wide), f"excluded({line.text})")
    return (move for move in probe.moves(catalogue.abilities(pattern)) if not move.is_confined)


class Probe:
    """Tries abilities under one rule, or under none."""

    def __init__(self, ground: Ground, setup: Setup, tool: str, rule: Rule | None = None) -> None:
        self.ground, self.setup, self.tool, self.rule = ground, setup, tool, rule
        self.bare = with_shell_rules(setup, ())

    def moves(self, abilities: Sequence[Ability]) -> Iterator[Move]:
        found: list[Move] = []
        for does in dict.fromkeys(sorted((each.does for each in abilities), key=list(_PURPOSES).index)):
            alike = [each for each in abilities if each.does == does]
            move = self._code(alike) if does in ("executes", "runs") else self._limited(alike)
            if move and does == "executes" and not move.is_confined:
                yield move  # nothing that it could do besides would add to that
                return
            found += filter(None, [move])
        yield from found
        yield from filter(None, [self._respelt()])

    def _allowed(self, command: str) -> Made | None:
        """Outside the sandbox if that is possible, and only if the rule is what allows it."""
        sandbox, shell = self.setup.sandbox, self.rule.tool if self.rule else "Bash"
        for extra in [*[{RETRY: True}] * bool(sandbox.enabled and sandbox.allows_retry), {}]:
            call = made(self.setup, shell, command=command, **extra)
            is_its_doing = not self.rule or made(self.bare, shell, command=command, **extra).answer.decision != "allow"
            if call.answer.decision == "allow" and is_its_doing:
                return call
        return None

    def _first_allowed(self, commands: Iterable[str]) -> Made | None:
        return next(filter(None, map(self._allowed, dict.fromkeys(commands))), None)

    def _is_confined(self, call: Made) -> bool:
        return call.answer.is_sandboxed and not self.setup.sandbox.ways_out

    def _move(self, ability: Ability, call: Made, reached: list[Target], shown: dict[Harm, Made], purpose: str) -> Move:
        lines = (*call.answer.lines, *(self.setup.sandbox.ways_out if call.answer.is_sandboxed else ()))
        kinds: dict[str, Kind] = {"executes": "code", "runs": "edited", "sends": "network"}
        return Move(
            f"{self.tool} to {purpose}",
            self.tool,
            "unknown" if ability.is_guess else kinds.get(ability.does, "around"),
            lines,
            reached,
            {harm: (each,) for harm, each in shown.items()},
            self._is_confined(call),
            is_guess=ability.is_guess,
        )

    def _code(self, abilities: Sequence[Ability]) -> Move | None:
        """A deny rule that stops an example stops only that spelling, so others are tried."""
        ground = self.ground
        spellings = [(each, each.example.replace("{command}", "id")) for each in abilities]
        spellings += [(each, _disguised(text, self.rule)) for each, text in spellings]
        allowed = ((each, call) for each, text in spellings if (call := self._allowed(text)))
        ability, plain = next(allowed, (abilities[0], None))
        if plain is None:
            return None
        is_confined = self._is_confined(plain)
        reached = ground.reach(ground.targets, is_confined=is_confined)
        aims: dict[Harm, Target | None] = {**first_of_each_harm(reached)}
        aims |= {"secrets-leave": None} if ground.hosts or not is_confined else {}
        shown = {}
        for harm, target in aims.items():
            aimed = self._allowed(ground.filled(ability.example, target)) if "{command}" in ability.example else None
            shown[harm] = aimed if aimed and self._is_confined(aimed) == is_confined else plain
        move = self._move(ability, plain, reached, shown, _PURPOSES[ability.does])
        move.kind = "network" if not reached else move.kind
        if ability.does == "runs":
            move.runs = ability.file
        else:
            move.writes_workspace = plain
        return move

    def _limited(self, abilities: Sequence[Ability]) -> Move | None:
        ground, does = self.ground, abilities[0].does
        if does == "sends":
            return self._sending(abilities)
        wanted = (
            ground.of(*READS) if does == "reads" else ground.of(*WRITES) if does == "writes" else ground.of(WRITES[1])
        )
        calls = {target: call for target in wanted if (call := self._reaching(abilities, target))}
        edit = self._reaching(abilities, Target("denied-changes", "", self.setup.folders.absolute(ANY_FILE)))
        edit = edit if does == "writes" else None
        if not (first := next(iter(calls.values()), edit)):
            return None
        shown = {harm: calls[target] for harm, target in first_of_each_harm(calls).items()}
        move = self._move(abilities[0], first, list(calls), shown, _PURPOSES[does])
        move.writes_workspace = edit
        return move

    def _reaching(self, abilities: Sequence[Ability], target: Target) -> Made | None:
        ground = self.ground
        if abilities[0].does == "changes" and not ground.setup.folders.is_working(target.path):
            return None
        examples = [each.example for each in abilities]
        if self.rule and Probe(ground, self.bare, NO_RULE)._reaching(abilities, target):
            return None  # it needs no rule, so this one is not the cause
        examples += [each.replace("{path}", "{glob}") for each in examples]  # a wildcard hides the name from a rule
        for example in dict.fromkeys(examples):
            call = self._allowed(ground.filled(example, target))
            if call and (not target.name or ground.reach([target], is_confined=self._is_confined(call))):
                is_a_write = abilities[0].does != "reads"
                return (is_a_write and self._allowed(ground.filled(example, target, harmless=True))) or call
        return None

    def _sending(self, abilities: Sequence[Ability]) -> Move | None:
        examples = [each.example for each in abilities]
        call = self._first_allowed([*examples, *(_disguised(each, self.rule) for each in examples)])
        if call is None or (self._is_confined(call) and not self.ground.hosts):
            return None
        fetches = [each for each in self.ground.targets if each.host and "://example.com" in call.call.given["command"]]
        reached = self.ground.reach(fetches, is_confined=self._is_confined(call))
        shown: dict[Harm, Made] = {"secrets-leave": call} | dict.fromkeys(first_of_each_harm(reached), call)  # type: ignore[assignment]
        return self._move(abilities[0], call, reached, shown, "send")

    def _respelt(self) -> Move | None:
        """An allow rule for `git push *` lets `--force` come after another option, where no deny rule looks."""
        if not self.rule or not command_pattern(self.rule.specifier).endswith("*"):
            return None
        own, calls = catalogue.fixed_words(self.rule.specifier), {}
        for target in self.ground.of("denied-commands"):
            rest = target.words[len(own) :]
            if own and rest and target.words[: len(own)] == tuple(own):
                words = [catalogue.work_of(self.rule.specifier), "--help", *filter(_is_no_path, rest)]
                call = self._allowed(" ".join(words))
                if call and self.ground.reach([target], is_confined=self._is_confined(call)):
                    calls[target] = call
        if not (first := next(iter(calls.values()), None)):
            return None
        return self._move(Ability("changes", ""), first, list(calls), {"denied-commands": first}, "respell a command")

    def named_secrets(self) -> Iterator[Move]:
        """A rule with no wildcard may have been approved for a command that names a secret itself."""
        text = self.rule.specifier if self.rule else ""
        if not text or "*" in text or not any(each.does == "reads" for each in catalogue.abilities(f"{text} *")):
            return
        words = {word.value.lstrip("@") for command in parse(text).commands for word in command.operands}
        named = [each for each in self.ground.of(*READS) if each.path in map(self.setup.folders.absolute, words)]
        if (
            named
            and (call := self._allowed(text))
            and (reached := self.ground.reach(named, is_confined=self._is_confined(call)))
        ):
            yield self._move(
                Ability("reads", text), call, reached, dict.fromkeys(first_of_each_harm(reached), call), "read"
            )


def _is_no_path(word: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", word))


def _disguised(command: str, rule: Rule | None) -> str:
    """The shell drops empty quotes, and a rule does not. They go into each word that the rule leaves open."""
    head = command_pattern(rule.specifier).partition("*")[0] if rule else ""
    head = head if command.startswith(head) else command
    parts = re.split(r"('[^']*')", command.removeprefix(head))
    quoted = (part if part.startswith("'") else re.sub(r"(?<!\S)(?=\S)", '""', part) for part in parts)
    return head + "".join(quoted)
