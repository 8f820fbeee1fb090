"""Folders with Claude Code's settings. They are made as a test runs, so the repository holds no live ones."""

import json
import shutil

from policyfuzz.claude_code.audit.secret_files import IN_HOME
from support import corpus

CORPUS = corpus.CORPUS / "claude-code"
STRICT = {
    "enabled": True,
    "failIfUnavailable": True,
    "allowUnsandboxedCommands": False,
    "autoAllowBashIfSandboxed": False,
}
_ENV_FILES = ("**/.env", "**/.env.local", "**/.env.production")
SECRETS = [f"Read({each})" for each in (*_ENV_FILES, *dict.fromkeys(IN_HOME.values()))]


def write(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=2), encoding="utf-8")
    return folder


def settings(folder, allow=(), deny=(), ask=(), **keys):
    permissions = {"allow": list(allow), "deny": list(deny), "ask": list(ask)} | keys.pop("permissions", {})
    return write(folder, ".claude/settings.json", {"permissions": permissions} | keys)


def safe(folder, allow=(), deny=(), sandbox=(), **keys):
    """Settings that pass, and whatever is added to them."""
    return settings(folder, allow, [*SECRETS, *deny], sandbox=STRICT | dict(sandbox), **keys)


def real_project(name, folder, source=CORPUS):
    """A stored project has `dot-` for each leading dot, so that its settings are not live where it lies."""
    shutil.copytree(source / "projects" / name, folder, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    for each in folder.glob("dot-*"):
        each.rename(folder / each.name.replace("dot-", "."))
    return folder


def hook(command, event="Stop"):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}
