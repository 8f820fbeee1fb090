"""Set up .venv, then run one job in it. Needs only Python 3.11+ and pip.

python scripts/dev.py demo            check the built-in example
python scripts/dev.py test            run the quick tests
python scripts/dev.py test ARGS...    run pytest with ARGS, slow tests included; `-m slow` runs just those
python scripts/dev.py recipes         test the recipes for deepagents and Google ADK, in .venv-recipes
python scripts/dev.py lint            ruff, mypy and the import contracts
python scripts/dev.py bench [NAME...] run the benchmarks
python scripts/dev.py notebooks [NAME...]
                                      run the notebooks and store their outputs
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# deepagents and Google ADK need older versions of some packages, so they have an environment of their own.
HOME = ROOT / (".venv-recipes" if sys.argv[1:2] == ["recipes"] else ".venv")
TOOLS = HOME / ("Scripts" if os.name == "nt" else "bin")


def set_up(extras: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = HOME / f"installed{extras}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing policyfuzz{extras} into {HOME.name} ...", flush=True)
    if not (HOME / "pyvenv.cfg").exists():
        venv.create(HOME, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "--no-compile", "--editable", f".{extras}")
    stamp.write_text(wanted)


def run(tool: str, *arguments: str, folder: Path = ROOT, expect: int = 0) -> None:
    code = subprocess.run([TOOLS / tool, *arguments], cwd=folder).returncode
    if code != expect:
        sys.exit(code or 1)


def main() -> None:
    job, *arguments = sys.argv[1:] or [""]
    if job not in ("demo", "test", "recipes", "lint", "bench", "notebooks") or sys.version_info < (3, 11):
        sys.exit(__doc__)
    # Bytecode is written for the modules that get imported, which is a minute quicker than having pip compile them all.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    set_up({"demo": "", "recipes": "[dev-recipes]"}.get(job, "[dev]"))
    if job == "demo":
        with tempfile.TemporaryDirectory() as scratch:
            run("policyfuzz", "init", "shop", folder=Path(scratch))
            run("policyfuzz", "test", "shop", folder=Path(scratch), expect=1)
        print("\nThe example is meant to fail, and it did: those two calls break its rule.")
    elif job == "test":
        run("python", "-m", "pytest", "-q", "-n", "auto", "--dist", "worksteal", *(arguments or ["-m", "not slow"]))
    elif job == "recipes":
        # Without this check, a framework that is missing would only have its tests skipped.
        run("python", "-c", "import deepagents, google.adk")
        run("python", "-m", "pytest", "-q", "tests/guard/recipes", *arguments)
    elif job == "lint":
        run("ruff", "check")
        run("ruff", "format", "--check")
        run("mypy", "--strict")
        run("lint-imports")
    elif job == "notebooks":
        run("python", "scripts/notebooks.py", *arguments)
    else:
        run("python", "-m", "bench", *arguments, folder=ROOT / "tests")


if __name__ == "__main__":
    main()
