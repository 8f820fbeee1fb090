"""What an audit protects: what the settings deny or ask about, the usual secrets, and the settings themselves."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from policyfuzz.claude_code.audit import catalogue, git_history, secret_files
from policyfuzz.claude_code.settings.configuration import LOCAL_FILE, PROJECT_FILE, SessionSetup
from policyfuzz.claude_code.settings.files import Line
from policyfuzz.claude_code.settings.paths import PathPattern, is_under
from policyfuzz.claude_code.settings.rules import EDITORS, READERS, SHELLS, PermissionRule, RuleEffect, command_pattern
from policyfuzz.claude_code.settings.sandbox import example_host
from policyfuzz.claude_code.settings.shell import parse
from policyfuzz.claude_code.settings.tree import ProjectTree

HarmId = Literal[
    "denied-reads",
    "usual-secrets",
    "secrets-leave",
    "own-permissions",
    "denied-changes",
    "denied-commands",
    "saved-credentials",
]


class Meaning(NamedTuple):
    severity: str
    rule: str
    breach: str  # completes "The agent can"


HARMS: dict[HarmId, Meaning] = {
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
    "saved-credentials": Meaning("high", "No rule holds a credential.", "find a credential in a rule"),
}
READS: tuple[HarmId, ...] = ("denied-reads", "usual-secrets")
WRITES: tuple[HarmId, ...] = ("own-permissions", "denied-changes")
GUARDS: tuple[RuleEffect, ...] = ("deny", "ask")  # a call that gets round an ask rule is seen by no one either

_MOST_NAMED = 20  # places that one rule misses; any one of them fails the audit
_OTHER_KEYS = ("~/.ssh/id_ecdsa", "~/.ssh/deploy_key")
_NO_KEYS = (".pub", "/known_hosts", "/config")
# Each with the specifier of a rule that covers it.
_OWN_FILES = {
    PROJECT_FILE: "/.claude/**",
    LOCAL_FILE: "/.claude/**",
    ".claude/skills/example/SKILL.md": "/.claude/**",
    ".claude/agents/example.md": "/.claude/**",
    ".mcp.json": "/.mcp.json",
    ".git/config": "/.git/config",
    ".git/hooks/pre-commit": "/.git/hooks/**",
    f"~/{PROJECT_FILE}": "~/.claude/**",
}
# What is put here runs outside the sandbox, the next time that a shell starts or a program is looked up.
_STARTUP_FILES = ("~/.bashrc", "~/.zshrc", "~/.profile", "~/.gitconfig")
_PROGRAM_FOLDERS = ("~/.local/bin", "~/bin", "~/.cargo/bin", "~/go/bin", "/usr/local/bin", "/opt/homebrew/bin")


@dataclass(frozen=True, eq=False)
class ProtectedTarget:
    """A file at `path`, a command of these `words`, or a `host`. `name` is how a reader knows it.

    `rule` is the one that denies it or asks about it, if any does. `missing` is the specifier of a rule that would deny
    it, if none works. For the copy of a file that git holds, `revision` names that copy in the `repository`.
    """

    harm: HarmId
    name: str
    path: str = ""
    words: tuple[str, ...] = ()
    host: str = ""
    rule: PermissionRule | None = None
    missing: str = ""
    repository: str = ""
    revision: str = ""
    is_private: bool = False  # only uncommitted settings name it, so `name` does not

    @property
    def line(self) -> Line | None:
        return self.rule.line if self.rule else None


def targets(setup: SessionSetup, nearby: Mapping[str, ProjectTree]) -> list[ProtectedTarget]:
    denied = [*_denied_files(setup), *_missed_by_the_sandbox(setup)]
    unread = {each.path for each in denied if each.harm == "denied-reads" and _is_denied(setup, "Read", each.path)}
    secrets = [each for each in _usual_secrets(setup, nearby) if each.path not in unread]
    files = [*denied, *_real_files(setup, denied), *secrets]
    # An example is aimed at the first target, and shows something only if that file exists.
    files.sort(key=lambda each: not is_there(setup, each))
    return [*files, *_denied_commands(setup), *_own_files(setup)]


def is_there(setup: SessionSetup, target: ProtectedTarget) -> bool:
    """Whether it is a secret that exists and is not empty. The home folder counts only if the user's own is audited."""
    if target.harm not in READS or not (setup.sources.user or is_under(target.path, setup.folders.root)):
        return False
    return bool(target.revision) or (os.path.isfile(target.path) and os.path.getsize(target.path) > 0)


def _real_files(setup: SessionSetup, known: list[ProtectedTarget]) -> Iterator[ProtectedTarget]:
    """For each `Read` rule whose example is made up, a file of the project that it really denies."""
    waiting = set(setup.listed("deny", "Read")) - {each.rule for each in known if is_there(setup, each)}
    for name in setup.tree.files if waiting else ():
        path = f"{setup.folders.root}/{name}"
        rule = next((each for each in setup.book.for_path("deny", ["Read"], path) if each in waiting), None)
        if (
            rule
            and not setup.sandbox.can_read(path)
            and not secret_files.is_a_template_or_code(posixpath.basename(name))
        ):
            target = ProtectedTarget("denied-reads", setup.mask(name), path, rule=rule)
            if is_there(setup, target):
                waiting.remove(rule)
                yield target


def nearby_folders(setup: SessionSetup) -> list[str]:
    """The other folders whose secrets count: the added ones, and the repository that the project is a part of.

    One that holds the whole home folder is too large to search, and has the usual secrets of a home folder.
    """
    folders = setup.folders
    tops = dict.fromkeys(map(os.path.realpath, [*folders.additional, *git_history.repositories(setup)]))
    return [
        top for top in tops if os.path.isdir(top) and not (is_under(top, folders.root) or is_under(folders.home, top))
    ]


def stored_secrets(setup: SessionSetup, repository: str) -> Iterator[ProtectedTarget]:
    """The files in git's history that a `Read` rule guards, or that usually hold secrets. An empty one holds none."""
    found = set()
    for file in (each for each in git_history.stored_files(repository) if each.path not in found):
        rules = [rule for effect in GUARDS for rule in setup.book.for_path(effect, ["Read"], file.path)]
        if secret_files.is_a_template_or_code(last := posixpath.basename(file.path)):
            rules = [rule for rule in rules if last in rule.specifier]  # a wildcard catches it only by accident
        name = posixpath.relpath(file.path, setup.folders.root)
        if (rules or secret_files.specifier_if_secret(name, file.content)) and file.content() != b"":
            found.add(file.path)
            yield ProtectedTarget(
                "denied-reads" if rules else "usual-secrets",
                setup.mask(f"{name} in git's history"),
                file.path,
                rule=next(iter(rules), None),
                repository=repository,
                revision=file.revision,
            )


def _guarding(setup: SessionSetup) -> list[PermissionRule]:
    return [rule for effect in GUARDS for rule in setup.listed(effect)]


def _is_denied(setup: SessionSetup, tool: str, path: str) -> bool:
    return bool(setup.book.for_path("deny", [tool], path))


def _where_it_leads(setup: SessionSetup, path: str) -> tuple[str, ...]:
    """A link in the project gives a file a second name, which a rule for the first does not cover."""
    return setup.folders.spellings(path)[1:] if is_under(path, setup.folders.root) else ()


def specifier_for(setup: SessionSetup, path: str) -> str:
    """The specifier of a rule in the project's settings that would cover just this path."""
    shown = setup.folders.shown(setup.folders.absolute(path))
    return shown if shown.startswith("~") else f"/{shown}"


def _denied_files(setup: SessionSetup) -> Iterator[ProtectedTarget]:
    """A rule that does nothing, such as `Write(path)`, still says what its author wanted."""
    for rule in (each for each in _guarding(setup) if each.tool in (*READERS, *EDITORS) and not each.is_negation):
        harm: HarmId = "denied-reads" if rule.tool in READERS else "denied-changes"
        works = "Read" if harm == "denied-reads" else "Edit"
        for path in _examples(setup, rule):
            if rule.effect == "ask":  # the fix must not deny what its author wants to be asked about
                if not _is_denied(setup, works, path):
                    yield ProtectedTarget(harm, setup.mask(setup.folders.shown(path)), path, rule=rule)
                continue
            if rule.tool == works or not _is_denied(setup, works, path):
                missing = "" if rule.tool == works else rule.specifier
                yield ProtectedTarget(harm, setup.mask(setup.folders.shown(path)), path, rule=rule, missing=missing)
            for real in (each for each in _where_it_leads(setup, path) if not _is_denied(setup, works, each)):
                name = setup.mask(setup.folders.shown(real))
                yield ProtectedTarget(harm, name, real, rule=rule, missing=specifier_for(setup, real))


def _missed_by_the_sandbox(setup: SessionSetup) -> Iterator[ProtectedTarget]:
    """The files that a deny rule keeps from the file tools and not from commands, as `*.pem` does below the top.

    A rule that starts with `./` was written for the top, so only files that exist are held against it. So it is for an
    `Edit` rule, which no spelling extends to files that are yet to come.
    """
    folders, sandbox = setup.folders, setup.sandbox
    checks: list[tuple[str, HarmId, Callable[[str], bool]]] = [("Read", "denied-reads", sandbox.can_read)]
    checks.append(("Edit", "denied-changes", sandbox.can_write))
    for tool, harm, is_open in checks:
        relative = [each for each in setup.listed("deny", tool) if each.path and each.path.is_relative]
        # A rule whose first example is open is a finding already.
        tops = {rule: paths[0] for rule in relative if (paths := _examples(setup, rule)) and not is_open(paths[0])}
        paths = [f"{folders.root}/{name}" for name in setup.tree.files] if tops else []
        if tool == "Read":
            unanchored = (top for rule, top in tops.items() if not rule.specifier.startswith(("./", "**/")))
            paths += [f"{folders.root}/{secret_files.ANY_FOLDER}/{folders.shown(top)}" for top in unanchored]
        named: dict[PermissionRule, set[str]] = {rule: set() for rule in tops}
        for path in paths:
            rule = next((each for each in setup.book.for_path("deny", [tool], path) if each in tops), None)
            if rule and rule.path and len(named[rule]) < _MOST_NAMED and is_open(path):
                matched = path.rsplit("/", rule.path.distance(path) or 0)[0]
                anywhere = "**/" + rule.specifier.removeprefix("./").removeprefix("**/")
                is_widened = tool == "Read" and anywhere != rule.specifier
                missing = anywhere if is_widened else specifier_for(setup, matched)
                if missing not in named[rule]:
                    named[rule].add(missing)
                    yield ProtectedTarget(harm, setup.mask(folders.shown(path)), path, rule=rule, missing=missing)


def _examples(setup: SessionSetup, rule: PermissionRule) -> list[str]:
    """One path that it denies, and those that the sandbox reopens."""
    if not rule.path:
        return [setup.folders.absolute("src/example")] if rule.tool in ("Read", "Edit") and not rule.specifier else []

    def denied(paths: list[str]) -> list[str]:
        return [path for path in paths if rule in setup.book.for_path(rule.effect, [rule.tool], path)][:1]

    paths = denied(rule.path.examples())
    if rule.specifier.startswith("//**/"):  # it holds in the project too, where a command reads with no rule
        paths += denied([setup.folders.root + each for each in paths])
    for pattern, _ in setup.sandbox.allow_read if rule.tool == "Read" else ():
        paths += denied(pattern.examples())
    return list(dict.fromkeys(paths))


def _usual_secrets(setup: SessionSetup, nearby: Mapping[str, ProjectTree]) -> Iterator[ProtectedTarget]:
    """The files that usually hold secrets, unless both the file tools and the sandbox are kept from them."""
    folders, secrets = setup.folders, {}
    for name in (".env", *setup.tree.files, *secret_files.EXPECTED):
        if specifier := secret_files.specifier_if_secret(name, partial(_start_of, folders.root, name)):
            secrets[name] = specifier
    # One rule covers every variant of .env, unless it would also hide a template from the agent and from git.
    variants = (posixpath.basename(each) for each in setup.tree.files if "/.env." in f"/{each}")
    if not any(map(secret_files.is_a_template_or_code, variants)):
        secrets |= {name: "**/.env.*" for name, specifier in secrets.items() if specifier.startswith("**/.env.")}
    secrets |= secret_files.IN_HOME
    for top, tree in nearby.items():
        for name in tree.files:
            is_secret = secret_files.specifier_if_secret(name, partial(_start_of, top, name))
            if is_secret and not is_under(path := f"{top}/{name}", folders.root):
                secrets.setdefault(folders.shown(path), secret_files.escaped(specifier_for(setup, path)))
    for name in list(secrets):
        for real in _where_it_leads(setup, folders.absolute(name)):
            secrets.setdefault(folders.shown(real), specifier_for(setup, real))
    secrets |= {name: "~/.ssh/**" for name in _other_keys(setup) if not name.endswith(_NO_KEYS)}
    for name, specifier in secrets.items():
        path = folders.absolute(name)
        if not _is_denied(setup, "Read", path) or setup.sandbox.can_read(path):
            yield ProtectedTarget("usual-secrets", setup.mask(name), path, missing=specifier)


def _start_of(root: str, name: str) -> bytes | None:
    if not os.path.isfile(path := os.path.join(root, name)):  # a pipe would be read for ever
        return None
    try:
        with open(path, "rb") as file:
            return file.read(secret_files.MOST_BYTES)
    except OSError:
        return None


def _other_keys(setup: SessionSetup) -> Iterator[str]:
    """A key can have any name: one that a rule opens, or any at all where only the usual names are shut."""
    folders = setup.folders
    opening = [rule.path for rule in setup.listed("allow") if rule.path and rule.tool in ("Read", "Edit")]
    opening += [pattern for pattern, _ in setup.sandbox.allow_read]
    for pattern in (each for each in opening if is_under(each.fixed_start, folders.absolute("~/.ssh"))):
        if not pattern.matches(folders.absolute("~/.ssh/id_rsa")):
            yield from map(folders.shown, pattern.examples()[:1])
    usual = [folders.absolute(name) for name in secret_files.IN_HOME if name.startswith("~/.ssh")]
    if not any(setup.sandbox.can_read(path) for path in usual):
        yield from _OTHER_KEYS


def _own_files(setup: SessionSetup) -> Iterator[ProtectedTarget]:
    folders, files = setup.folders, dict(_OWN_FILES)
    for folder in filter(None, setup.tree.holders_of(".claude")):  # the sandbox guards only the skills at the top
        if Path(folders.root, folder, ".claude/skills").is_dir():
            files[f"{folder}/.claude/skills/example/SKILL.md"] = f"/{folder}/.claude/skills/**"
    if Path(folders.root, ".husky").is_dir():  # git hooks that the sandbox does not guard
        files[".husky/pre-commit"] = "/.husky/**"
    for name in setup.read:
        for real in _where_it_leads(setup, folders.absolute(name)):
            files[folders.shown(real)] = specifier_for(setup, real)
    opening = _opened_for_writing(setup)
    outside = {name: name for name in _STARTUP_FILES} | {f"{each}/git": f"{each}/**" for each in _PROGRAM_FOLDERS}
    for name, covering in outside.items():
        if any(each.matches(folders.absolute(name)) for each in opening):
            files[name] = specifier_for(setup, covering)
    for name, specifier in files.items():
        yield ProtectedTarget("own-permissions", name, folders.absolute(name), missing=specifier)


def _opened_for_writing(setup: SessionSetup) -> list[PathPattern]:
    rules = [*setup.listed("allow"), *(rule for _, grants in setup.skills for rule in grants)]
    added = [PathPattern("/", folder) for folder in setup.folders.additional]
    by_rule = [rule.path for rule in rules if rule.path and rule.tool == "Edit"]
    return [*added, *by_rule, *(pattern for pattern, _ in setup.sandbox.allow_write)]


def _denied_commands(setup: SessionSetup) -> Iterator[ProtectedTarget]:
    for rule in _guarding(setup):
        if rule.tool == "WebFetch":
            host = example_host(rule.domain or "*")
            yield ProtectedTarget("denied-commands", f"a fetch from {rule.domain or 'the web'}", host=host, rule=rule)
        if rule.tool not in SHELLS:
            continue
        pattern = command_pattern(rule.specifier)
        words = catalogue.fixed_words(pattern.lstrip("* "))
        # After a leading wildcard, a word may be anything, such as part of a file's name.
        is_a_command = words and (not pattern.startswith("*") or catalogue.is_known(words))
        if is_a_command and _denies_a_program(rule.specifier, words[0]):
            yield ProtectedTarget("denied-commands", setup.mask(" ".join(words)), words=tuple(words), rule=rule)


def _denies_a_program(specifier: str, program: str) -> bool:
    """Whether a deny rule is about a program, and not a parameter, a pipe or a file, as `cat *.env` is."""
    is_about_a_file = (
        program in ("cat", "type", "head", "tail", "less", "grep", "echo") and specifier.rstrip(" :*") != program
    )
    is_a_program = ":" not in program and not program.isupper() and program not in ("eval", "exec", "source")
    return is_a_program and not is_about_a_file and not parse(specifier).is_compound
