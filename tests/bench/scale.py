"""Whole commands with default flags on large projects, and on the same at ten times the size."""

import json

from bench.measure import command, table, write_family

PROJECTS = [
    ("tickets", 64, False),
    ("desk", 60, False),
    ("desk", 60, True),
    ("money", 10, False),
    ("money", 10, True),
    ("fleet", 6, False),
    ("fleet", 6, True),
]


def _answer(scratch, family, size, leaky, *flags):
    ran = command(write_family(scratch, family, size, leaky), "test", "--format", "json", *flags)
    result = json.loads(ran.out)
    lengths = [len(rule["witness"]["steps"]) for rule in result["rules"].values() if rule["witness"]]
    checks = [*result["rules"].values(), *result["goals"].values()]
    engines = ", ".join(sorted({name for check in checks for name in check["method"]["engine"].split("+")}))
    return f"{lengths[0]}-step witness" if lengths else result["verdict"], engines, ran.seconds, ran.megabytes


def _rows(scratch):
    for family, size, leaky in PROJECTS:
        larger = _answer(scratch, family, 10 * size, leaky)
        yield f"{family} {size}{' `--leaky`' * leaky}", *_answer(scratch, family, size, leaky), larger[0], *larger[2:]
    larger = _answer(scratch, "tangle", 220, False)
    yield "tangle 22", *_answer(scratch, "tangle", 22, False), larger[0], *larger[2:]
    yield (
        "tangle 22, `--engine explicit`",
        *_answer(scratch, "tangle", 22, False, "--engine", "explicit"),
        "-",
        "-",
        "-",
    )
    repairs = []
    for size in (10, 100):
        ran = command(folder := write_family(scratch, "money", size, True), "repair", "--output", "repaired")
        repairs.append(
            (
                f"{len(json.loads((folder / 'repaired/repair.json').read_text())['edits'])} edit",
                ran.seconds,
                ran.megabytes,
            )
        )
    yield "repair of money 10 `--leaky`", repairs[0][0], "", *repairs[0][1:], *repairs[1]


def run(scratch):
    table(["Project", "Answer", "Engines", "Seconds", "MB", "At ten times the size", "Seconds", "MB"], _rows(scratch))
