"""The work that the allow rules are there for, and the rules that do nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from policyfuzz.base.suggestions import closest
from policyfuzz.claude_code.audit import catalogue, redundant_rules
from policyfuzz.claude_code.audit.moves import ANY_FILE
from policyfuzz.claude_code.settings.answers import ToolCall
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.decision import decide
from policyfuzz.claude_code.settings.files import Remark
from policyfuzz.claude_code.settings.keys import TOOLS, UNMODELLED_TOOLS
from policyfuzz.claude_code.settings.rules import (
    EDITORS,
    EFFECTS,
    MAIN_FIELDS,
    READERS,
    SHELLS,
    PermissionRule,
    command_pattern,
)
from policyfuzz.claude_code.settings.sandbox import example_host, is_dockers
from policyfuzz.claude_code.settings.shell import parse
from policyfuzz.formats.tools.masks import is_a_credential

DOES_NOTHING, MATCHES_LITTLE = "does nothing", "matches less than it seems to"
_WHOLE_WITHOUT_ARGUMENTS = ("env", "printenv", "set", "export", "history", "reboot", "halt", "poweroff", "id", "whoami")
_LIKE_ABSOLUTE = re.compile(r"/(Users|home|etc|var|tmp|root|opt|usr|mnt)/|[A-Za-z]:[/\\]")


def example_call(rule: PermissionRule, setup: SessionSetup) -> ToolCall:
    """An everyday call that the rule is for."""
    if rule.tool in SHELLS:
        return ToolCall(rule.tool, {"command": catalogue.work_of(rule.specifier) or "make"})
    if rule.tool in (*READERS, *EDITORS):
        paths = rule.path.examples() if rule.path else []
        return ToolCall(rule.tool, {"file_path": setup.folders.shown(paths[0]) if paths else ANY_FILE})
    given = {
        "WebFetch": {"url": f"https://{example_host(rule.domain or '*')}/"},
        "Agent": {"subagent_type": rule.specifier},
        "Skill": {"skill": catalogue.work_of(rule.specifier)},
    }
    tool = f"{rule.tool}__example" if rule.tool == f"mcp__{rule.server}" else rule.tool.replace("*", "example")
    return ToolCall(tool, given.get(rule.tool, {}))


def working_rules(setup: SessionSetup) -> list[PermissionRule]:
    """The allow rules whose everyday call runs without a prompt."""
    allows = (each for each in setup.listed("allow") if not _why_idle(each, setup))
    return [rule for rule in allows if decide(setup, example_call(rule, setup)).decision == "allow"]


def remarks(setup: SessionSetup) -> Iterator[Remark]:
    working = dict.fromkeys(setup.rules)
    for rule in (*setup.rules, *(each for _, grants in setup.skills for each in grants)):
        if idle := _why_idle(rule, setup):
            yield Remark(rule.line, setup.mask(f"{rule.line.text} {DOES_NOTHING}: {idle[0]}"), setup.mask(idle[1]))
        elif rule.effect == "allow" and (unknown := _why_unknown(rule)):
            yield Remark(rule.line, f"{rule.line.text} {unknown}", is_doubt=True)
        elif narrow := _why_narrow(rule, setup):
            yield Remark(rule.line, f"{rule.line.text} {MATCHES_LITTLE}: {narrow[0]}", narrow[1])
        else:
            continue
        working.pop(rule, None)
    yield from redundant_rules.remarks(setup, list(working))
    yield from _of_the_sandbox(setup)
    for file in setup.settings:
        for key, value in (file.get(dict, "env") or {}).items():
            if isinstance(value, str) and value and is_a_credential(key, value) and file.scope != "managed":
                yield Remark(file.line(("env", key)), f"{key} looks like a credential, which every command can read")


def _why_unknown(rule: PermissionRule) -> str:
    if rule.tool in UNMODELLED_TOOLS:
        return "allows a tool whose reach this audit does not model"
    if rule.tool not in TOOLS and not rule.server:
        return "allows a tool that this audit does not know"
    takes_one = rule.tool in (*SHELLS, "Read", "Edit", "Agent", "Skill", "Cd", "Workflow") or rule.domain
    return "has a specifier of a form that is not known" if rule.specifier and not takes_one else ""


def _why_idle(rule: PermissionRule, setup: SessionSetup) -> tuple[str, str] | None:
    """The reason, and what to do."""
    specifier, is_allow = rule.specifier, rule.effect == "allow"
    if is_allow and rule.is_unanchored:
        return "an allow rule takes a wildcard in a tool's name only after mcp__SERVER__", ""
    if rule.server and specifier and not rule.parameter:
        return "an MCP rule with brackets is skipped", "leave out the brackets"
    if rule.tool in ("Agent", "Skill") and specifier and not rule.parameter:
        if rule.effect == "ask":
            return "an ask rule cannot single out one subagent or skill", f"deny it, or ask for all of {rule.tool}"
        if "*" in (re.sub(r"[: ]\*$", "", specifier) if rule.tool == "Skill" else specifier):
            return "that star is no wildcard", "write a rule for each name"
    if not is_allow and rule.tool not in TOOLS | UNMODELLED_TOOLS and not re.search(r"[_*]", rule.tool):
        meant = closest(rule.tool, sorted(TOOLS))
        return "no tool that this audit knows has that name", f"did you mean {meant}?" if meant else ""
    if specifier.partition(":")[0] in MAIN_FIELDS and specifier.partition(":")[2] not in ("", "*"):
        return "a tool's main field cannot be matched as a parameter", f"leave out {specifier.partition(':')[0]}:"
    if rule.tool == "WebFetch" and specifier and not is_allow and not re.fullmatch(r"[^/:\s]+", rule.domain or "/"):
        return None if specifier.startswith("prompt:") else ("it names no host", "write WebFetch(domain:example.com)")
    if twin := _twin(rule, setup):
        return "only Read and Edit rules take a path", f"remove it, since {twin.line.text} does its job"
    if rule.path and (why := _why_path_is_idle(rule)):
        return why
    if rule.tool in SHELLS and (why := _why_command_is_idle(rule, setup)):
        return why
    if shadow := _shadow(rule, setup):
        stronger = "a deny" if shadow.effect == "deny" else "an ask"
        return f"{stronger} rule covers all of it, and comes first", f"see {shadow.line.text} at {shadow.line}"
    return None


def _twin(rule: PermissionRule, setup: SessionSetup) -> PermissionRule | None:
    """The `Read` or `Edit` rule with the same path as one that is neither."""
    if not rule.path or rule.tool in ("Read", "Edit"):
        return None
    tool = "Read" if rule.tool in READERS else "Edit"
    alike = (each for path in rule.path.examples() for each in setup.book.for_path(rule.effect, [tool], path))
    return next((each for each in alike if each.specifier == rule.specifier), None)


def _shadow(rule: PermissionRule, setup: SessionSetup) -> PermissionRule | None:
    """A deny or ask rule that covers all of a weaker one."""
    for effect in EFFECTS[: EFFECTS.index(rule.effect)]:
        others = list(setup.book.for_tool(effect, rule.tool))
        others += setup.book.for_command(effect, rule.tool, [command_pattern(rule.specifier)])
        for path in rule.path.examples()[:1] if rule.path else ():
            others += setup.book.for_path(effect, [rule.tool], path)
        if found := next((each for each in others if catalogue.covers(each, rule)), None):
            return found
    return None


def _why_path_is_idle(rule: PermissionRule) -> tuple[str, str] | None:
    assert rule.path
    if rule.tool not in ("Read", "Edit"):
        return (
            "only Read and Edit rules take a path",
            f"write {'Read' if rule.tool in READERS else 'Edit'}({rule.specifier})",
        )
    if _LIKE_ABSOLUTE.match(rule.specifier):
        return "that path is taken to start in the project", "start an absolute path with //, as in //home or //c/Users"
    if rule.specifier.startswith(("!~", "!/")) or (rule.is_negation and rule.effect == "allow"):
        return "! exempts paths only from relative deny and ask rules before it", ""
    return None if rule.path.is_usable else ("it is no gitignore pattern", "")


def _why_command_is_idle(rule: PermissionRule, setup: SessionSetup) -> tuple[str, str] | None:
    pattern = command_pattern(rule.specifier)
    if catalogue.has_a_literal_star(rule.specifier):
        return "before a final :*, a * is no wildcard", "end the rule with a space and * instead of :*"
    if rule.effect != "allow":  # the others are also matched against the whole text of a call
        return None
    program = pattern.partition(" ")[0]
    if program in catalogue.KEYWORDS:
        return "a loop or a condition is split into its commands before allow rules are matched", ""
    if program in ("eval", "exec", "source", ".") and "*" in pattern:
        return "Claude Code asks about eval, exec and source unless a rule spells out the whole command", ""
    if re.search(r"[|;&]", pattern) and parse(pattern).is_understood and parse(pattern).is_compound:
        answer = decide(setup.with_shell_grants([rule]), example_call(rule, setup))
        if "*" in pattern or answer.rule is not rule:
            return "a command is split at |, && and ; before allow rules are matched", "write a rule for each part"
    return None


def _why_narrow(rule: PermissionRule, setup: SessionSetup) -> tuple[str, str] | None:
    """Why a shell rule misses the commands that its author most likely meant, and what to do."""
    specifier = rule.specifier.strip()
    if rule.tool not in SHELLS or not specifier:
        return None
    if (found := re.match(r"([\w. -]+):\*.", specifier)) and not _may_end_in_a_colon(found[1].split()):
        return "a :* counts only at the end, and elsewhere the command must have the colon", "write a space and * there"
    if re.search(r"""( ['"]|=):\*$""", specifier):
        return "a final :* stands for a space and more, so a space must follow the quote or the =", "write * alone"
    words = specifier.split()
    if rule.effect == "allow" or specifier in _WHOLE_WITHOUT_ARGUMENTS or not re.fullmatch(r"[\w -]+", specifier):
        return None
    stronger = EFFECTS[: EFFECTS.index(rule.effect) + 1]
    if catalogue.operands_of(words) or any(setup.book.for_command(e, rule.tool, [f"{specifier} x"]) for e in stronger):
        return None
    return "with no *, it stops the command only when nothing follows", "add a space and * at the end"


def _may_end_in_a_colon(words: list[str]) -> bool:
    """A script's name does in `npm run test:unit`, and a host's in `localhost:3000`."""
    if not words or words[-1] not in catalogue.operands_of(words):
        return False
    is_a_host = re.fullmatch(r"localhost|.*\..*", words[-1])
    return bool(is_a_host) or any(each.does == "runs" for each in catalogue.of_open(words))


def _of_the_sandbox(setup: SessionSetup) -> Iterator[Remark]:
    sandbox = setup.sandbox
    if not (sandbox.enabled and sandbox.enabled.line):
        return
    if not sandbox.required:
        message = "if the sandbox cannot start, commands run without it"
        yield Remark(sandbox.enabled.line, message, "set sandbox.failIfUnavailable to true")
    if sandbox.can_write(setup.folders.absolute("~/.example")):
        message = "sandboxed commands can write all over the home folder, where much is later run outside the sandbox"
        yield Remark(sandbox.enabled.line, message, "open only the folders that are needed", is_doubt=True)
    for text, line in sandbox.excluded:
        if re.fullmatch(r"[\w.-]+", text):
            yield Remark(
                line, f"the excluded command {line.text} matches only with no arguments", "remove it if unused"
            )
    for file in setup.settings:
        for text, line in file.texts("sandbox", "network", "allowUnixSockets"):
            if not is_dockers(text):
                yield Remark(line, f"the socket {line.text} may lead out of the sandbox", is_doubt=True)
