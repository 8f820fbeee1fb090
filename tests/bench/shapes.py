"""Everyday shapes at large sizes, as whole commands with default flags. Each answer is known by construction.

Words after the name choose the rows that have one of them: python -m bench shapes tenants tools
"""

import json
import shutil
from functools import partial
from pathlib import Path

from bench import make_shapes
from bench.importing import LISTS
from bench.measure import command, table, write_family

ADDITIONS = Path(__file__).parents[3] / "shared" / "additions"
RETAIL = Path(__file__).parents[2] / "fixtures" / "retail"
SIZES = {"orders": 1000, "tenants": 300, "rbac": 500, "transfers": 500, "invoices": 5000, "chain": 100, "mesh": 100}
OTHER_SIZES = (30, 77, 2000)
LARGEST = {"tenants": 300, "chain": 100, "mesh": 100}  # these grow with the square of their size; 2,000 is too many
TOOLS, COPIES = 3460, 10


def _answer(rule):
    """The status, or for a witness that is known to be shortest its length."""
    return len(rule["witness"]["steps"]) if rule["witness"] and rule["witness"]["shortest"] else rule["status"]


def _tested(folder, project, expected, *flags):
    """`expected` has the answer for some rules. If it has none, every rule must hold and every goal be reached."""
    ran = command(folder, "test", project, *flags, "--format", "json")
    assert ran.out, "it does not load"
    result = json.loads(ran.out)
    answers = {name: _answer(result["rules"][name]) for name in expected}
    assert answers == expected, f"{answers}, not {expected}"
    assert expected or result["verdict"] == "VERIFIED", result["verdict"]
    words = (f"{each}-step witness" if isinstance(each, int) else each for each in answers.values())
    return ", ".join(words) or "VERIFIED", [ran]


def _shape(family, size, leaky, folder):
    (folder / "project.json").write_text(json.dumps(make_shapes.make(family, size, leaky)))
    return _tested(folder, "project.json", {"harm": make_shapes.steps(family, size)} if leaky else {})


def _family(family, size, expected, folder):
    return _tested(folder, write_family(folder, family, size, leaky=bool(expected)), expected)


def _repaired_retail(folder):
    assert "Repair: FOUND" in command(folder, "repair", RETAIL, "--keep", "work", "--output", "repaired").out
    return _tested(folder, RETAIL, {}, "--permissions", "repaired/permissions.yaml")


def _imported(folder, lists):
    runs = [command(folder, "import", *lists, "--output", "agent")]
    runs.append(command(folder, "test", "agent", "--format", "html"))
    assert "COUNTEREXAMPLE" in runs[-1].out, "no leak was reported"
    return "COUNTEREXAMPLE", runs


def _generated_tools(folder):
    (folder / "tools.json").write_text(json.dumps(make_shapes.make("tools", TOOLS)))
    return _imported(folder, ["tools.json"])


def _real_tools(folder):
    lists = sorted(LISTS.glob("*.json"))
    return _imported(
        folder, [shutil.copy(each, folder / f"{each.stem}-{n}.json") for each in lists for n in range(COPIES)]
    )


def _cases():
    """The name of each row, and what measures it in an empty folder."""
    for path in sorted(ADDITIONS.glob("any-*.yaml")):
        expected = json.loads((ADDITIONS / "expected.json").read_text())[path.name]
        yield path.stem, partial(_tested, project=path, expected=expected)
    for family, usual in SIZES.items():
        for size in sorted({usual, *(min(each, LARGEST.get(family, each)) for each in OTHER_SIZES)}):
            yield f"{family} {size:,}", partial(_shape, family, size, False)
            yield f"{family} {size:,} `--leaky`", partial(_shape, family, size, True)
    yield "desk 600", partial(_family, "desk", 600, {})
    yield "fleet 60 `--leaky`", partial(_family, "fleet", 60, {"no-leak": 2 * 59})
    yield "retail, repaired", _repaired_retail
    yield f"{TOOLS:,} generated tools: import, then test to HTML", _generated_tools
    if LISTS.exists():
        yield f"{COPIES} copies of the real tools: import, then test to HTML", _real_tools


def run(scratch, *words):
    chosen = [(name, measure) for name, measure in _cases() if not words or any(word in name for word in words)]
    assert chosen, f"no row has any of {words}"
    wrong = []

    def rows():
        for number, (name, measure) in enumerate(chosen):
            (folder := scratch / str(number)).mkdir()
            try:
                answer, runs = measure(folder)
            except AssertionError as error:  # the other rows are still worth having
                wrong.append(name)
                yield name, f"WRONG: {error}", "-", "-", "-"
            else:
                seconds, cpu = sum(ran.seconds for ran in runs), sum(ran.cpu for ran in runs)
                yield name, answer, seconds, cpu, max(ran.megabytes for ran in runs)

    table(["Project", "Answer", "Seconds", "CPU (s)", "MB"], rows())
    assert not wrong, f"wrong answers: {', '.join(wrong)}"
