"""All the real tool lists together, and three copies of each: import, check and repair as whole commands."""

import shutil
from pathlib import Path

from bench.measure import command, table

LISTS = Path(__file__).parents[3] / "shared" / "corpus" / "mcp"


def _review(folder, lists):
    command(folder, "review", ".", *(f"--server={path.stem}" for path in lists))


def reviewed_draft(folder, lists):
    command(folder.parent, "import", *lists, "--output", folder)
    _review(folder, lists)
    return folder


def _commands(scratch, copies):
    folder = scratch / f"copies-{copies}"
    folder.mkdir()
    lists = [
        Path(shutil.copy(path, folder / f"{path.stem}-{copy}.json"))
        for path in sorted(LISTS.glob("*.json"))
        for copy in range(copies)
    ]
    runs = {"import": command(folder, "import", *lists, "--output", "agent")}
    _review(folder / "agent", lists)
    runs["test"] = command(folder, "test", "agent")
    runs["repair --alternatives 0"] = command(folder, "repair", "agent", "--alternatives", 0, "--output", "best")
    runs["repair"] = command(folder, "repair", "agent", "--output", "all")
    assert "Repair: FOUND" in runs["repair"].out and "loses no harmless work" in runs["repair"].out
    return runs


def run(scratch):
    if not LISTS.exists():
        print("The corpus of real tool lists is not here.\n")
        return
    once, thrice = _commands(scratch, 1), _commands(scratch, 3)
    rows = (
        (f"`{name}`", ran.cpu, ran.megabytes, thrice[name].cpu, thrice[name].megabytes) for name, ran in once.items()
    )
    table(["Command", "CPU (s)", "MB", "Three copies: CPU (s)", "MB"], rows)
