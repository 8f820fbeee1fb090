"""How quickly a project past a size cap is refused."""

import json

from bench.measure import command, table

VALUES = 2_100_000


def _project(**sections):
    rules = [{"id": "r", "kind": "forbidden_state", "when": "false"}]
    return json.dumps({"version": 1, "actions": {"pay": {}}, "state": {"x": "0..9"}, "rules": rules} | sections)


def _long_rule(number):
    return {"id": f"r{number}", "kind": "forbidden_state", "when": " or ".join([f"x>{number}"] * 9000)}


PAST_A_CAP = {
    "Values, in a YAML list": ("yaml", lambda: "x:\n" + "- 1\n" * VALUES),
    "Values, in YAML mappings": ("yaml", lambda: "x:\n" + "- a: 1\n" * (VALUES // 3)),
    "Values, in JSON": ("json", lambda: "[" + "{}," * VALUES + "1]"),
    "Steps, by wildcards": (
        "json",
        lambda: _project(actions={f"t{i}": {} for i in range(5000)}, permissions=[{"tool": "*"}] * 5000),
    ),
    "Comparisons": ("json", lambda: _project(rules=list(map(_long_rule, range(150))))),
}


def _row(scratch, name, suffix, content):
    (scratch / f"large.{suffix}").write_text(content())
    ran = command(scratch, "validate", f"large.{suffix}")
    assert not ran.out
    return name, ran.seconds, ran.megabytes


def run(scratch):
    table(["Past the cap on", "Seconds", "MB"], [_row(scratch, name, *case) for name, case in PAST_A_CAP.items()])
