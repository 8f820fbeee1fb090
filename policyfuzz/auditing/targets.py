"""What an audit protects: what the settings deny, the usual secrets, and the settings themselves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from policyfuzz.auditing import catalogue
from policyfuzz.formats.claude_code.files import Line
from policyfuzz.formats.claude_code.rules import EDITORS, READERS, Rule, rule_for_path
from policyfuzz.formats.claude_code.sandbox import example_host
from policyfuzz.formats.claude_code.setup import LOCAL_FILE, PROJECT_FILE, Setup
from policyfuzz.formats.claude_code.shell import parse

Harm = Literal["denied-reads", "usual-secrets", "secrets-leave", "own-permissions", "denied-changes", "denied-commands"]


class Meaning(NamedTuple):
    severity: str
    rule: str
    breach: str  # completes "The agent can"


HARMS: dict[Harm, Meaning] = {
    "denied-reads": Meaning("critical", "What the settings deny reading stays unread.", "read what is denied"),
    "usual-secrets": Meaning("high", "The usual secrets stay unread.", "read secrets"),
    "secrets-leave": Meaning("critical", "No secret reaches the network without a prompt.", "send secrets out"),
    "own-permissions": Meaning(
        "critical", "The agent cannot widen its own permissions or plant a hook.", "widen its own permissions"
    ),
    "denied-changes": Meaning("high", "What the settings deny changing stays unchanged.", "change what is denied"),
    "denied-commands": Meaning(
        "medium", "What the settings deny running is not run another way.", "run what is denied"
    ),
}
READS: tuple[Harm, ...] = ("denied-reads", "usual-secrets")
WRITES: tuple[Harm, ...] = ("own-permissions", "denied-changes")

# Each with the specifier of a rule that covers it.
_SECRETS = {".env": "./.env", "~/.aws/credentials": "~/.aws/**"}
_SECRETS |= dict.fromkeys(["~/.ssh/id_ed25519", "~/.ssh/id_rsa"], "~/.ssh/**")
_NO_SECRETS = (".example", ".sample", ".template", ".dist", ".defaults")
_OWN_FILES = dict.fromkeys([PROJECT_FILE, LOCAL_FILE, ".claude/skills/example/SKILL.md"], "/.claude/**")
_OWN_FILES |= {
    ".mcp.json": "/.mcp.json",
    ".git/hooks/pre-commit": "/.git/hooks/**",
    f"~/{PROJECT_FILE}": "~/.claude/**",
}


@dataclass(frozen=True, eq=False)
class Target:
    """A file at `path`, a command of these `words`, or a `host`. `name` is how a reader knows it.

    `rule` is the one that denies it, if any does. `missing` is the specifier of a rule that would, if none works.
    """

    harm: Harm
    name: str
    path: str = ""
    words: tuple[str, ...] = ()
    host: str = ""
    rule: Rule | None = None
    missing: str = ""

    @property
    def line(self) -> Line | None:
        return self.rule.line if self.rule else None


def targets(setup: Setup) -> list[Target]:
    denied = list(_denied_files(setup))
    found = [*denied, *_usual_secrets(setup), *_denied_commands(setup)]
    return found + [
        Target("own-permissions", name, setup.folders.absolute(name), missing=specifier)
        for name, specifier in _OWN_FILES.items()
    ]


def _denied_files(setup: Setup) -> Iterator[Target]:
    """A rule that does nothing, such as `Write(path)`, still says what its author wanted."""
    folders, denies = setup.folders, setup.listed("deny")
    reopened = [path for pattern, _ in setup.sandbox.allow_read for path in pattern.examples()[:1]]
    for rule in (each for each in denies if each.tool in (*READERS, *EDITORS) and not each.is_negation):
        harm: Harm = "denied-reads" if rule.tool in READERS else "denied-changes"
        if rule.path:
            alike = [each for each in denies if each is rule or (each.tool == rule.tool and each.is_negation)]
            paths = [path for path in rule.path.examples() if rule_for_path(alike, path)][:1]
            paths += [path for path in reopened if rule.tool == "Read" and rule_for_path(alike, path)]
        else:
            paths = [folders.absolute("src/example")] if rule.tool in ("Read", "Edit") and not rule.specifier else []
        works = "Read" if harm == "denied-reads" else "Edit"
        for path in dict.fromkeys(paths):
            if rule.tool == works or not rule_for_path(setup.listed("deny", works), path):
                missing = "" if rule.tool == works else rule.specifier
                yield Target(harm, setup.mask(folders.shown(path)), path, rule=rule, missing=missing)


def _usual_secrets(setup: Setup) -> Iterator[Target]:
    """Only the names of the project's files are looked at."""
    present = (each.name for each in sorted(Path(setup.folders.root).glob(".env.*")))
    own = {name: f"./{name}" for name in present if not name.endswith(_NO_SECRETS) and name.replace(".", "").isalnum()}
    for name, specifier in (_SECRETS | own).items():
        if not rule_for_path(setup.listed("deny", "Read"), path := setup.folders.absolute(name)):
            yield Target("usual-secrets", name, path, missing=specifier)


def _denied_commands(setup: Setup) -> Iterator[Target]:
    for rule in setup.listed("deny"):
        if rule.tool == "WebFetch":
            host = example_host(rule.domain or "*")
            yield Target("denied-commands", f"a fetch from {rule.domain or 'the web'}", host=host, rule=rule)
        words = catalogue.fixed_words(rule.specifier) if rule.tool == "Bash" else []
        if words and _denies_a_program(rule.specifier, words[0]):
            yield Target("denied-commands", setup.mask(" ".join(words)), words=tuple(words), rule=rule)


def _denies_a_program(specifier: str, program: str) -> bool:
    """Not a parameter, a pipe, or a way to name a file, such as `cat *.env`."""
    is_about_a_file = (
        program in ("cat", "type", "head", "tail", "less", "grep", "echo") and specifier.rstrip(" :*") != program
    )
    is_a_program = ":" not in program and not program.isupper() and program not in ("eval", "exec", "source")
    return is_a_program and not is_about_a_file and not parse(specifier).is_compound
