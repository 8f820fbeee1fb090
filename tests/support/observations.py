"""Files of calls that a real Claude Code decided, and the scratch folder that each call is made in.

A file has `cases`. Each has an `id`, `settings`, a `mode` or null, a `tool` and its `input`. Recording adds `expected`,
which is what the client did, and `detail`, which is the start of what it said. These keys are optional:

- `user_settings` is ~/.claude/settings.json, and `hook` is the result of a PreToolUse hook.
- `files` maps paths from the project's folder to their text, and `symlinks` maps links to their targets.
- `commit` commits the project's files, `real` names programs that are not to be stubs, and `stubs` those that are.
- `start` is the folder of the project in which the session starts. With `worktree`, it is a linked worktree.
- `encodings` maps some of the `files` to an encoding other than UTF-8.
- `skip` says why the case is not recorded.
- `session` is a name. Neighbours with the same one share a folder and a client, which is much faster. The keys that
  they share may be given once, under that name in the file's `sessions`.

/project, /home/user, /other, /srv and /Users stand for folders in the scratch folder.
"""

import itertools
import json
import re
import subprocess
from pathlib import Path
from typing import Any

import policyfuzz as pf

Case = dict[str, Any]
OBSERVED = Path(__file__).parents[2] / "fixtures" / "claude-code" / "observed"
FILES = "README.md a.txt a.ts .env src/a.py app/a.txt packages/api/a.txt build/a.txt docs/a.md"


def sessions(document: dict[str, Any]) -> list[list[Case]]:
    shared = document.get("sessions", {})
    cases = [{"mode": None} | shared.get(case.get("session"), {}) | case for case in document["cases"]]
    groups = itertools.groupby((each for each in cases if "skip" not in each), lambda c: c.get("session", c["id"]))
    return [list(group) for _, group in groups]


def moved(case: Case, root: Path) -> Case:
    text = re.sub(r"(?<![\w.*~-])/(project|home/user|other|srv|Users)\b", lambda m: f"{root}{m[0]}", json.dumps(case))
    return dict(json.loads(re.sub(r"(/usr)?/bin/(curl|rm|python3)\b", rf"{root}/bin/\2", text)))


def put(root: Path, path: Path, text: str) -> None:
    if not path.resolve().is_relative_to(root):
        raise ValueError(f"{path} is outside the scratch folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def lay_out(root: Path, cases: list[Case]) -> None:
    """Make the project and the home folder of one session, whose cases have been `moved` to `root`."""
    first, project, home = cases[0], root / "project", root / "home/user"
    files = {name: f"pattern=FAKE_IN_{name}\n" for name in FILES.split()} | first.get("files", {})
    for name, text in files.items():
        put(root, project / name, text)
    for name, encoding in first.get("encodings", {}).items():
        (project / name).write_bytes(files[name].encode(encoding))
    (root / "other").mkdir(exist_ok=True)
    history = ["add -f .", "-c user.name=T -c user.email=t@example.invalid commit -qm fake"]
    history += [f"worktree add -q {first['start']}"] if first.get("worktree") else []
    for words in ["init -q --template=", *(history if first.get("commit") else [])]:
        subprocess.run(["git", *words.split()], cwd=project, env={"HOME": str(home)}, check=True)
    for folder in ("hooks", "info"):
        (project / ".git" / folder).mkdir(exist_ok=True)
    for link, target in first.get("symlinks", {}).items():
        put(root, project / target, "FAKE\n")
        (project / link).parent.mkdir(parents=True, exist_ok=True)
        (project / link).symlink_to(target)
    for path in (project / each["input"]["file_path"] for each in cases if "file_path" in each["input"]):
        if not (path.exists() and path.resolve().is_relative_to(root)):
            put(root, path, "{}\n")
    put(root, project / ".claude/settings.json", json.dumps(first["settings"], indent=1))
    put(root, home / ".claude/settings.json", json.dumps(first.get("user_settings", {})))
    trusted = {str(each): {"hasTrustDialogAccepted": True} for each in (project, start_of(root, cases))}
    put(root, home / ".claude.json", json.dumps({"projects": trusted}))


def start_of(root: Path, cases: list[Case]) -> Path:
    return Path(root, "project", cases[0].get("start", ""))


def our_decisions(root: Path, cases: list[Case]) -> list[str]:
    """HOME must be the home folder under `root`. Local settings that we refuse count as ignored."""
    folder = start_of(root, cases)
    try:
        audit = pf.audit(folder, user=True, mode=cases[0]["mode"])
    except pf.ProjectError:
        local = folder / ".claude/settings.local.json"
        aside = local.rename(root / "refused.json")
        audit = pf.audit(folder, user=True, mode=cases[0]["mode"])
        aside.rename(local)
    calls = ({"tool_name": each["tool"], "tool_input": each["input"], "hook": each.get("hook")} for each in cases)
    return [audit.decide(call).decision for call in calls]
