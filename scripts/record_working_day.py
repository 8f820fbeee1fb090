"""Have a real Claude Code test and commit small npm, uv and cargo projects, under the settings that `--fix` writes.

    python scripts/record_working_day.py CLIENT

CLIENT and the limits are those of scripts/record_client.py. npm, uv and cargo must be on PATH. No project needs the
network. What happened is written to fixtures/claude-code/working-day.json, and the exit code is 1 if a step did not go
as the fix had said. tests/claude_code/test_working_day.py fails when the fix has changed since then.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from client_stand_ins import ModelServer, ScriptedCall
from record_client import converse, enter_namespace, install_programs, options

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.working_day import DAYS, RECORD, Day, apply_fix, lay_out, lines_of, went_as_said


def install_tools(folder: Path, names: tuple[str, ...]) -> None:
    """Link the real programs. rustup's own links need its home folder, so its toolchain is linked instead."""
    for name in names:
        path = shutil.which(name) or sys.exit(f"{name} is not on PATH.")
        if name in ("cargo", "rustc", "rustdoc") and shutil.which("rustup"):
            path = subprocess.run(["rustup", "which", name], check=True, capture_output=True, text=True).stdout.strip()
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(path)


def observe(client: Path, model: ModelServer, root: Path, day: Day) -> dict[str, Any]:
    lay_out(root, day)
    install_programs(root / "bin", real=["python3", "rm"], stubs=[])
    install_tools(root / "bin", day.programs)
    (root / "tmp").mkdir()
    own_home, os.environ["HOME"] = os.environ["HOME"], f"{root}/home/user"
    lines = lines_of(apply_fix(root, day))
    os.environ["HOME"] = own_home
    calls = [ScriptedCall(f"toolu_{n}", "Bash", {"command": step.command}) for n, step in enumerate(day.steps)]
    model.calls = list(calls)
    output = converse([str(client), *options([{"tool": "Bash", "mode": None}])], root, model.url, seconds=300)
    steps = []
    for step, call in zip(day.steps, calls, strict=True):
        decision, text = output.decision(call.id)
        has_worked = decision == "allow" and not output.results[call.id].get("is_error")
        steps.append({"command": step.command, "worked": has_worked, "output": text.replace(str(root), "")[-400:]})
    return {"client_version": output.start.get("claude_code_version"), "fix": lines, "steps": steps}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("client", type=Path, help="a copy of the client that is kept for this")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    client = parser.parse_args().client.resolve()
    if not client.is_file():
        parser.error(f"{client} is not a file")
    enter_namespace()
    model, record, surprises = ModelServer(), {}, 0
    for name, day in DAYS.items():
        with tempfile.TemporaryDirectory() as scratch:
            record[name] = observe(client, model, Path(scratch).resolve(), day)
        for step, seen in zip(day.steps, record[name]["steps"], strict=True):
            if not went_as_said(step, seen):
                surprises += 1
                print(f"{name}: {step.command} gave {seen['output']!r}")
    RECORD.write_text(json.dumps(record, indent=1) + "\n")
    total = sum(len(day.steps) for day in DAYS.values())
    print(f"{total - surprises} of {total} steps went as the fix said")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
