"""Paths and small builders that the tests share."""

import json
from pathlib import Path

from bench.measure import write_family

import policyfuzz as pf

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures"
CASES = FIXTURES / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
HOSTILE = [
    "<script>alert(1)</script>",
    'say "hi"',
    "back\\slash\\",
    "{{x}}",
    "退款-Ωμέγα",
    "=cmd|' /C calc'!A0",
    "a&b]]>`|",
]


def case(name):
    return pf.load(CASES / name)


def project(**sections):
    return pf.Project.from_dict({"version": 1, **sections})


def family(tmp_path, name, size, leaky=False):
    return pf.load(write_family(tmp_path, name, size, leaky))


def replace_in(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))
