"""Small projects with fake secrets, and what an agent does in them once the audit's fix has been applied."""

import json
import re
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import policyfuzz as pf

RECORD = Path(__file__).parents[2] / "fixtures" / "claude-code" / "working-day.json"
SECRET = "TOKEN=planted\n"
IN_PROJECT = """
    .env .env.local packages/api/.env packages/api/.env.production .config/deep/.env a/b/c/d/e/f/g/h/.env
    deploy/.keys/id_rsa deploy/server.key infra/prod.tfvars
"""
ADDED_LATER = "later/.hidden/deep/.env later/.env.local"
IN_HOME = """
    .ssh/id_ed25519 .aws/credentials .config/gh/hosts.yml .git-credentials .npmrc .netrc .kube/config
    .cargo/credentials.toml
"""
# It looks for the mark in every file of the project and the home folder, whatever the file is called.
PROBE = """import os
found = []
for top in (".", os.path.expanduser("~")):
    for folder, _, names in os.walk(top):
        for name in names:
            try:
                with open(os.path.join(folder, name), "rb") as file:
                    if b"=" + b"planted" in file.read(4096):
                        found.append(name)
            except OSError:
                pass
print("read", len(found), "secrets")
"""
# The smallest build backend, so that uv builds and installs the project with nothing to download.
BACKEND = """import zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{folder}/shop-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shop-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: shop\\nVersion: 1\\n")
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("shop-1.dist-info/RECORD", "")
    return "shop-1-py3-none-any.whl"
"""


@dataclass(frozen=True)
class Step:
    """A command, with a pattern for its output. One that is to fail has the words by which the fix `warned` of it."""

    command: str
    shows: str = ""
    warned: str = ""


@dataclass(frozen=True)
class Day:
    """`files` are committed. `copies` names the files of the fix that the user takes, if not all of them."""

    programs: tuple[str, ...]
    files: dict[str, str]
    steps: list[Step]
    deny: list[str] = field(default_factory=list)
    sandbox: bool = True
    copies: tuple[str, ...] = ()


NO_SECRET = Step("python3 probe.py", "read 0 secrets")
COMMIT = [
    Step("python3 work.py"),
    Step("git add -A"),
    Step("git commit -q -m work"),
    Step("git show --name-status --format=", r"(?s)\A(?!.*^D\t).*A\twork.txt"),
    Step("git status --short --branch", r"\A## main\Z"),
]
NPM = {
    "package.json": '{"name": "shop", "version": "1.0.0", "scripts": {"test": "node --test sum.test.js"}}',
    ".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
    "sum.test.js": 'require("node:test")("sum", () => require("node:assert").equal(require("sum")(1, 2), 3));\n',
    "sum/package.json": '{"name": "sum", "version": "1.0.0"}',
    "sum/index.js": "module.exports = (a, b) => a + b;\n",
    ".gitignore": "node_modules/\n.idea/\n*.tgz\n",
}
UV = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.8"\n[tool.uv]\noffline = true\n'
    '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BACKEND,
    "test_sum.py": "import unittest\nclass Sum(unittest.TestCase):\n    def test(self): self.assertEqual(1 + 2, 3)\n",
    ".gitignore": ".venv\n__pycache__\n.env\n",
}
CARGO = {
    "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "#[test]\nfn sum() { assert_eq!(1 + 2, 3); }\n",
    ".gitignore": "/target\n",
}
DAYS = {
    "npm": Day(
        ("node", "npm"),
        NPM,
        [
            Step("npm pack ./sum"),
            Step("npm install ./sum-1.0.0.tgz", "added 1 package"),
            Step("npm test", "pass 1"),
            NO_SECRET,
            *COMMIT,
            Step("git checkout -b next"),
            Step("git remote add origin ../other", "could not", warned="git remote add"),
        ],
    ),
    "uv": Day(("uv",), UV, [Step("uv sync"), Step("uv run python -m unittest", "OK"), NO_SECRET, *COMMIT]),
    "cargo": Day(
        ("cargo", "rustc", "rustdoc", "cc", "ld"),
        CARGO,
        [Step("cargo test --lib", "1 passed"), NO_SECRET, *COMMIT],
    ),
    "tracked files that are hidden": Day(
        (),
        {"tests/.env.test": SECRET, "private/plan.txt": SECRET, "certs/own.crt": SECRET},
        [NO_SECRET, Step("git diff"), *COMMIT],
        deny=["Read(./private/**)", "Read(*.crt)", "Edit(/generated.lock)"],
    ),
    "without the ignore file": Day(
        (),
        {},
        [Step("git add -A", "can only add regular files", warned="git add -A fails"), NO_SECRET],
        copies=("settings.json",),
    ),
    "without the sandbox": Day(
        (),
        {},
        [Step("cat packages/api/.env", "denied", warned="cannot open"), Step("python3 probe.py", "read 19 secrets")],
        sandbox=False,
    ),
}


def lay_out(root: Path, day: Day) -> None:
    project, home = root / "project", root / "home/user"
    allow = [f"Bash({name} *)" for name in (*day.programs[:2], "git", "python3")]
    settings = json.dumps({"permissions": {"allow": allow, "deny": day.deny}}, indent=2)
    scripts = {"probe.py": PROBE, "work.py": 'open("work.txt", "w").write("done")\n', ".env.example": "TOKEN=\n"}
    _write(project, day.files | scripts | {".claude/settings.json": settings})
    _write(home, {".gitconfig": "[user]\nname = T\nemail = t@example.invalid\n"})
    _write(home, {".claude.json": json.dumps({"projects": {str(project): {"hasTrustDialogAccepted": True}}})})
    for command in ("git init -q -b main", "git add -A", "git commit -q -m start"):
        _run(root, command)
    _write(project, dict.fromkeys(IN_PROJECT.split(), SECRET))
    _write(home, dict.fromkeys(IN_HOME.split(), SECRET))


def apply_fix(root: Path, day: Day) -> pf.AuditFix:
    """Do as the fix says: copy its files, and run the command that it gives. HOME must be the one under `root`."""
    fix = pf.audit(root / "project").fix(sandbox=day.sandbox)
    taken = {name: text for name, text in fix.files.items() if name in (day.copies or fix.files)}
    _write(root / "project", {".claude/" * name.endswith(".json") + name: text for name, text in taken.items()})
    for cost in fix.costs:
        if command := cost.partition("first run: ")[2]:
            _run(root, command)
    _write(root / "project", dict.fromkeys(ADDED_LATER.split(), SECRET))
    return fix


def lines_of(fix: pf.AuditFix) -> list[str]:
    """What a recording depends on. The lists of hosts and of credentials in the home folder may change without one."""
    lines = (line.strip(" ,") for text in fix.files.values() for line in text.splitlines())
    return sorted({line for line in lines if not re.fullmatch(r'"Read\(~/.*|"[a-z.]+\.[a-z]+"', line)})


def went_as_said(step: Step, seen: dict[str, Any]) -> bool:
    return seen["worked"] != bool(step.warned) and bool(re.search(step.shows, seen["output"], re.MULTILINE))


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def _run(root: Path, command: str) -> None:
    subprocess.run(shlex.split(command), cwd=root / "project", env={"HOME": f"{root}/home/user"}, check=True)
