"""Past a cap comes a clear refusal, and below the caps loading stays cheap. Both run with little memory and time."""

import json
import random
import subprocess
import sys

import pytest
import yaml
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.documents import sizes as sizing

pytest.importorskip("resource")

# The limits stop a regression from taking the machine down. They are far above what any case needs.
CONFINED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.project_files import load_spec
for path in sys.stdin:
    try:
        print("loaded with", len(load_spec([path.strip()]).warnings), "warnings", flush=True)
    except ProjectError as error:
        print(str(error)[-2000:].encode('unicode_escape').decode(), flush=True)
"""
MANY = range(2000)
TOOLS = {f"tool_{i}_call": {} for i in MANY}
FIELDS = [f"f{i}" for i in range(16)]


def text(**sections):
    rules = [{"id": "r", "kind": "forbidden_state", "when": "false"}]
    return json.dumps({"version": 1, "actions": {"pay": {}}, "rules": rules} | sections)


def condition(when, **sections):
    return text(state={"x": "0..9"}, rules=[{"id": "r", "kind": "forbidden_state", "when": when}], **sections)


def bomb(first, entry):
    lines = (f"a{i + 1}: &a{i + 1} " + entry.format(", ".join([f"*a{i}"] * 9)) for i in range(30))
    return "\n".join([f"a0: &a0 {first}", *lines])


def nested(template, depth, core):
    for _ in range(depth):
        core = template.format(core)
    return core


def with_fields(names, **sections):
    action = {"args": dict.fromkeys(names, "0..999999"), "resource": "".join(f"{{{name}}}" for name in names)}
    return text(actions={"pay": action}, **sections)


PAST = {
    "file size": (lambda: "#" * (16 * 2**20 + 1), "16 MiB"),
    "JSON nesting": (lambda: "[" * 100_000 + "]" * 100_000, "64 levels"),
    "YAML nesting": (lambda: "a: " + "[" * 100_000, "64 levels"),
    "block nesting": (lambda: "- " * 100_000, "64 levels"),
    "nesting by aliases": (
        lambda: "a0: &a0 1\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(999)),
        "64 l",
    ),
    "alias bomb": (lambda: bomb("x", "[{}]"), "2,000,000 values"),
    "merge bomb": (lambda: bomb("{x: 1}", "{{<<: [{}]}}"), "2,000,000 values"),
    "alias of a long text": (lambda: f"a: &a {'é' * 10**6}\nb: [{'*a, ' * 5000}]", "32,000,000 characters"),
    "alias of itself": (lambda: "a: &a [*a]", "names no earlier anchor"),
    "digits": (lambda: '{"version": ' + "9" * 10**6 + "}", "300 digits"),
    "integer": (lambda: condition(f"x < {10**31}"), "10^30"),
    "expression length": (lambda: condition("x > 1 or " * 12_000 + "true"), "100,000 characters"),
    "expression depth": (lambda: condition("not " * 51 + "true"), "50 levels"),
    "parser depth": (lambda: condition("-" * 90_000 + "x > 1"), "50 levels"),
    "parentheses": (lambda: condition("(" * 40_000 + "x" + ")" * 40_000), "too many nested parentheses"),
    "a long sum": (lambda: condition("+".join("x" * 40_000) + " > 1"), "group its terms"),
    "attribute chain": (lambda: condition("x" + ".x" * 40_000), "50 levels"),
    "unclosed quotes": (lambda: condition('"' + '\\"' * 49_000), "unterminated string"),
    "loops": (lambda: condition("any(x == a for a in t for b in t)", types={"t": "1..1000"}), "200,000 terms"),
    "nested chains": (lambda: condition(nested("true == ({}) == true", 40, "x > 1")), "200,000 terms"),
    "cells": (lambda: text(state={"s": {"type": "bool", "per": ["1..1000", "1..1000"]}}), "200,000 cells"),
    "indexes": (lambda: text(state={"s": {"type": "bool", "per": ["bool"] * 100_000}}), "32 indexes"),
    "totals": (lambda: with_fields(FIELDS, budgets=[{"limit": 1, "per": FIELDS}]), "200,000 totals"),
    "stores": (lambda: text(actions={"pay": {"args": {"a": "0..999999"}, "reads": "s{a}"}}), "200,000 stores"),
    "calls": (lambda: text(actors={f"a{i}": {"roles": "r"} for i in range(300)}, actions=TOOLS), "500,000 pairs"),
    "fields": (lambda: with_fields([*FIELDS, "more"]), "16 fields"),
    "type aliases": (lambda: text(types={f"t{i}": f"t{i + 1}" for i in MANY}), "64 other types"),
    "ways to split a resource": (lambda: with_fields(FIELDS, permissions=[{"resource": "1" * 60 + "x"}]), "000 steps"),
    "errors": (
        lambda: text(actions=TOOLS, permissions=[{"tool": f"tool_{i}_cal"} for i in MANY]),
        "did you mean 'tool_99_call'?\\nstopped after 100 errors",
    ),
}
BELOW = {
    "prefixes": (lambda: text(actions=TOOLS, permissions=[{"tool": f"tool_{i}_*"} for i in MANY]), 0),
    "a resource for each tool": (
        lambda: text(
            actions={name: {"args": {"n": "1..9"}, "resource": name + "/{n}"} for name in TOOLS},
            permissions=[{"resource": f"{name}/*"} for name in TOOLS],
        ),
        0,
    ),
    "a permission for each value": (
        lambda: text(
            actions={"pay": {"args": {"to": list(TOOLS)}, "resource": "to/{to}"}},
            permissions=[{"resource": f"to/{name}"} for name in TOOLS],
        ),
        0,
    ),
    "one large type in every tool": (
        lambda: text(
            types={"t": list(TOOLS)},
            state={"seen": {"type": "bool", "per": "t"}},
            stores=TOOLS,
            actions={name: {"args": {"a": "t"}, "requires": "seen[a]", "reads": "{a}"} for name in TOOLS},
        ),
        0,
    ),
    "warnings on one long line": (
        lambda: text(
            description="x" * 10**6,
            policy_lab={"tenant_id": "t"},
            actions=TOOLS,
            permissions=[{"tool": f"tool_{i}_cal"} for i in MANY],
        ),
        len(MANY),
    ),
    "warnings in one expression": (lambda: condition(" or ".join(["1==2"] * 12_000)), 1),
    "a long chain": (lambda: condition("<=".join("x" * 20_000)), 0),
    "a long merge": (
        lambda: f"<<: {text(actions=None)}\nactions:\n  <<:\n" + "".join(f"  - a{i}:\n" for i in range(10_000)),
        0,
    ),
}


@pytest.fixture(scope="module")
def load_confined(tmp_path_factory):
    """One process loads case after case, and is replaced if a case kills it."""
    path, workers = tmp_path_factory.mktemp("caps") / "project.yaml", []

    def load(content):
        if not workers or workers[-1].poll() is not None:
            command = [sys.executable, "-c", CONFINED]
            workers.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        path.write_text(content, encoding="utf-8")
        print(path, file=workers[-1].stdin, flush=True)
        return workers[-1].stdout.readline() or f"the process ended with {workers[-1].wait()}"

    yield load
    for worker in workers:
        with worker:
            worker.kill()


@pytest.mark.slow
@pytest.mark.parametrize("name", PAST)
def test_past_a_cap_the_error_names_it(load_confined, name):
    make, cause = PAST[name]

    printed = load_confined(make())

    assert cause in printed
    assert "project.yaml" in printed


@pytest.mark.slow
@pytest.mark.parametrize("name", BELOW)
def test_below_the_caps_a_large_project_loads(load_confined, name):
    make, warnings = BELOW[name]

    assert load_confined(make()) == f"loaded with {warnings} warnings\n"


@pytest.mark.parametrize(("section", "entry"), [("permissions", {"tool": "*"}), ("budgets", {"limit": 1, "charge": 1})])
def test_wildcards_times_tools_count_as_steps(run, tmp_path, monkeypatch, section, entry):
    monkeypatch.setattr("policyfuzz.base.caps.STEPS", 50_000)
    (tmp_path / "project.json").write_text(text(actions=TOOLS, **{section: [entry] * 30}))

    ran = run("validate")

    assert ran.code == 2
    assert "project.json:1:" in ran.err
    assert "limit of 50,000 steps" in ran.err


def test_too_many_comparisons_are_refused_before_any_is_parsed(monkeypatch):
    monkeypatch.setattr("policyfuzz.base.caps.COMPARISONS", 3)
    rules = [{"id": name, "kind": "forbidden_state", "when": "1 <= 2 or 1 != ("} for name in "ab"]

    with pytest.raises(pf.ProjectError, match="limit of 3 comparisons"):
        pf.loads(text(rules=rules))


def count_values(data):
    if isinstance(data, dict):
        return 1 + len(data) + sum(map(count_values, data.values()))
    return 1 + sum(map(count_values, data)) if isinstance(data, list) else 1


def random_data(rng, depth):
    kind = rng.randrange(3) if depth else 0
    if kind == 0:
        return rng.choice([1, None, "", "a, [b]: {c}", 'say "[" \\', "- x", "---"])
    items = [random_data(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if kind == 1 else {f"k:{number}": item for number, item in enumerate(items)}


@pytest.mark.parametrize("cap", [5, 10**6])
@seeded(300, many_values=0.15)
def test_measuring_a_text_never_finds_more_values_than_it_holds(seed, tally, cap, monkeypatch):
    monkeypatch.setattr("policyfuzz.base.caps.VALUES", cap)
    data = [random_data(random.Random(seed), 4)]
    values = count_values(data)
    assert sizing.json_size(json.dumps(data, indent=seed % 2 or None)).values == values
    assert min(values, cap + 1) <= sizing.yaml_size(yaml.dump(data, default_flow_style=seed % 2)).values <= values
    tally(many_values=values > 5)


@pytest.mark.parametrize(
    "content",
    ["[" + "1," * 500 + "1]", "a:\n" + "- b: 1\n" * 200, f"a: &a [{'1,' * 300}]\nb: *a", "a: " + "[" * 70 + "]" * 70],
)
def test_a_large_text_past_a_cap_is_refused_before_its_data_is_built(content, monkeypatch):
    monkeypatch.setattr("policyfuzz.base.caps.VALUES", 500)
    monkeypatch.setattr(sizing, "LARGE_TEXT", 10)
    monkeypatch.delattr("policyfuzz.documents.reader._parse_json")
    monkeypatch.delattr("policyfuzz.documents.reader._YamlBuilder")

    with pytest.raises(pf.ProjectError, match=r"limit of (500 values|64 levels)"):
        pf.loads(content)
