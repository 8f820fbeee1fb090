"""Install the last commit as a stranger would, and use it outside the clone with no Graphviz on the path.

python scripts/check_install.py [PYTHON...]

For each Python (by default this one), a wheel and a git URL each go into a new environment. Needs git, and pip's index
for the dependencies. Uncommitted changes are not checked.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHIPPED_ELSEWHERE = {"fixtures/packs/": "policyfuzz/data/packs/"}
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("read_email", "get_salary", "send_email")]
COMMANDS = {
    "version": 0,
    "init shop": 0,
    "test shop --format html --output report.html": 1,
    "reproduce findings/PF-000001.json": 0,
    "test shop --engine symbolic": 1,
    "repair shop --output fixed": 0,
    "test shop --permissions fixed/permissions.yaml": 0,
    "replay fixed/bundle.json --output replayed": 0,
    "init pack --example finance-fixed": 0,
    "test pack": 0,
    "import tools.json --output draft": 0,
    "test draft": 1,
}
DRAW = """
import shutil, sys
from pathlib import Path
import policyfuzz as pf

assert shutil.which("dot") is None
assert Path(pf.__file__).resolve().is_relative_to(Path(sys.prefix).resolve()), pf.__file__
assert all(getattr(pf, name) for name in pf.__all__)
result = pf.load("shop").check()
result.witness().graph().save("witness.svg")
assert "refund" in Path("witness.svg").read_text(encoding="utf-8")
assert "data:image/svg+xml" in Path("report.html").read_text(encoding="utf-8")
assert len(result.findings_frame()) == 1
pf.load("shop").workbench().result.witness()
"""


def run(*command: str | Path, folder: Path, expect: int = 0, environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode != expect or "Traceback" in done.stderr:
        words = " ".join(map(str, command))
        sys.exit(f"{words}\nexited {done.returncode}, and should exit {expect}\n{done.stdout}{done.stderr}")
    return done.stdout


def new_environment(python: str, home: Path) -> Path:
    """Give the folder of the environment's programs."""
    run(python, "-m", "venv", home, folder=Path.cwd())
    return home / ("Scripts" if os.name == "nt" else "bin")


def build_wheel(scratch: Path) -> Path:
    clone = scratch / "clone"
    run("git", "clone", "--quiet", ROOT, clone, folder=scratch)
    tools = new_environment(sys.executable, scratch / "builder")
    run(tools / "python", "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, clone, folder=scratch)
    (wheel,) = scratch.glob("policyfuzz-*.whl")
    wanted = {"policyfuzz/py.typed", *run("git", "ls-files", "policyfuzz", folder=clone).splitlines()}
    for source, target in SHIPPED_ELSEWHERE.items():
        wanted |= {
            name.replace(source, target, 1) for name in run("git", "ls-files", source, folder=clone).splitlines()
        }
    with zipfile.ZipFile(wheel) as archive:
        if missing := wanted - set(archive.namelist()):
            sys.exit(f"the wheel lacks {', '.join(sorted(missing))}")
    print(f"ok  {wheel.name} holds all {len(wanted)} files of the package", flush=True)
    return wheel


def try_install(python: str, source: str, folder: Path) -> str:
    """Give the version of Python that it worked on."""
    tools = new_environment(python, folder / "environment")
    run(tools / "python", "-m", "pip", "install", "--no-compile", source, folder=folder)
    bare = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")} | {"PATH": str(tools)}
    (folder / "tools.json").write_text(json.dumps({"tools": TOOLS}))
    for command, code in COMMANDS.items():
        run(tools / "policyfuzz", *command.split(), folder=folder, expect=code, environment=bare)
    run(tools / "python", "-c", DRAW, folder=folder, environment=bare)
    return run(tools / "python", "--version", folder=folder).strip()


def main() -> None:
    if any(argument.startswith("-") for argument in sys.argv[1:]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        sources = {"wheel": str(build_wheel(Path(scratch))), "git URL": f"git+{Path(scratch, 'clone').as_uri()}"}
        for python in sys.argv[1:] or [sys.executable]:
            for kind, source in sources.items():
                with tempfile.TemporaryDirectory() as folder:
                    print(f"ok  {kind} on {try_install(python, source, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
