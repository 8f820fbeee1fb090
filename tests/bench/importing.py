"""All the real tool lists together, and three copies of each: import, check and repair as whole commands."""

import shutil
import time
from pathlib import Path

import policyfuzz as pf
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


def _cpu(work):
    started = time.process_time()
    value = work()
    return time.process_time() - started, value


def _with_and_without_conversations(name, project):
    """A row for checking the project, and one for repairing it if it needs that."""
    document = {key: section for key, section in project.to_dict().items() if key != "conversations"}
    projects = [pf.Project.from_dict(document | extra) for extra in ({}, {"conversations": "any"})]
    projects[0].check()  # The engines' libraries are loaded before anything is timed.
    (one, alone), (many, together) = (_cpu(each.check) for each in projects)
    undecided = [sum(route.status == "UNDECIDED" for route in each.routes) for each in (alone, together)]
    assert alone.verdict == together.verdict and undecided[1] <= undecided[0]
    yield f"Check {name}", one, many, many / one
    if not alone:
        (one, _), (many, repair) = (_cpu(lambda each=each: each.repair(alternatives=0)) for each in projects)
        assert repair.status == "FOUND"
        yield f"Repair {name}", one, many, many / one


def _conversation_rows(folder):
    yield from _with_and_without_conversations("as imported", pf.load(folder / "agent"))
    shutil.copytree(folder / "agent", folder / "repaired")
    shutil.copy(folder / "best" / "permissions.yaml", folder / "repaired")
    yield from _with_and_without_conversations("as repaired", pf.load(folder / "repaired"))


def run(scratch):
    if not LISTS.exists():
        print("The corpus of real tool lists is not here.\n")
        return
    once, thrice = _commands(scratch, 1), _commands(scratch, 3)
    rows = (
        (f"`{name}`", ran.cpu, ran.megabytes, thrice[name].cpu, thrice[name].megabytes) for name, ran in once.items()
    )
    table(["Command", "CPU (s)", "MB", "Three copies: CPU (s)", "MB"], rows)
    table(
        ["Draft", "One conversation: CPU (s)", "Any number: CPU (s)", "Ratio"], _conversation_rows(scratch / "copies-1")
    )
