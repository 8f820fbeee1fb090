"""The places in CONTRIBUTING's guide that mypy cannot see. Each test fails when an addition leaves one out."""

import dataclasses
import functools
import importlib
import pkgutil
import random
import re
from typing import get_args

import pytest
from support import ROOT, project
from support.generate import valid_project, with_time_and_breaks

from policyfuzz import Project, engines
from policyfuzz.checking.caveats.vacuity import _needs
from policyfuzz.engines.registry import _MODULES, ENGINES, Stage
from policyfuzz.formats import permissions
from policyfuzz.formats.tools import providers
from policyfuzz.language import schema, spec
from policyfuzz.language.expressions.tree import ACTOR, Expression
from policyfuzz.repair.edits import KINDS
from policyfuzz.reports import formats, writers
from policyfuzz.reports.meanings import meaning
from policyfuzz.simulator.semantics import would_do
from policyfuzz.simulator.state import State
from policyfuzz.system.labels import _roots_of_policy


@functools.cache
def generated():
    return [valid_project(f"kinds {seed}").spec for seed in range(200)]


def generated_rules():
    return [rule for each in generated() for rule in each.rules.values()]


def keys_of_kind(kind):
    return set(schema.RULE_SHAPES[kind].model_fields) - {"kind", *schema.RuleEntryShape.model_fields}


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def table_row(name, first_cell):
    return "".join(re.findall(rf"^\| `{first_cell}` \|.*", page(name), re.MULTILINE))


def patterns_in(value):
    if isinstance(value, spec.Pattern):
        return [value]
    return [pattern for item in value for pattern in patterns_in(item)] if isinstance(value, tuple) else []


def test_every_rule_class_and_shape_is_in_its_union_under_the_same_kind():
    assert set(spec.RuleEntry.__subclasses__()) == set(get_args(spec.Rule))
    assert set(schema.RuleEntryShape.__subclasses__()) == set(get_args(schema.RuleShape))
    assert sorted(rule.kind for rule in get_args(spec.Rule)) == sorted(schema.RULE_SHAPES)


@pytest.mark.slow
@pytest.mark.parametrize("kind", schema.RULE_SHAPES)
def test_the_generator_writes_every_key_of_every_rule_kind(kind):
    documents = [with_time_and_breaks(each.to_dict(), random.Random(n)) for n, each in enumerate(generated())]
    written = {key for each in documents for rule in each["rules"] if rule["kind"] == kind for key in rule}

    assert keys_of_kind(kind) <= written, "teach tests/support/generate.py, or no engine is compared on it"


@pytest.mark.parametrize("kind", schema.RULE_SHAPES)
def test_the_manual_lists_every_key_of_every_rule_kind(kind):
    assert {kind, *keys_of_kind(kind)} <= set(re.findall(r"`(\w+)`", table_row("format.md", kind)))


@pytest.mark.slow
def test_a_rule_gives_up_its_patterns_and_keys_whatever_its_fields_are_called():
    for rule in generated_rules():
        held = patterns_in(tuple(getattr(rule, field.name) for field in dataclasses.fields(rule)))

        assert set(map(id, spec.patterns_of(rule))) == set(map(id, held)), rule.kind
        assert spec.keys_of(rule) == getattr(rule, "keys", {}), rule.kind


@pytest.mark.slow
def test_every_expression_of_a_rule_counts_as_read():
    for each in generated():
        for rule in each.rules.values():
            fields = [getattr(rule, field.name) for field in dataclasses.fields(rule)]
            fields = [field.expression if isinstance(field, spec.Limit) else field for field in fields]
            held = {field.root for field in fields if isinstance(field, Expression)}

            assert held <= set(spec.expressions_of(rule)) & set(_roots_of_policy(each)), rule.kind


@pytest.mark.slow
def test_a_rule_with_patterns_is_tested_for_vacuity():
    for each in generated():
        assert [r.kind for r in each.rules.values() if spec.patterns_of(r) and not any(_needs(r, each.model))] == []


@pytest.mark.slow
def test_a_rule_that_the_simulator_keeps_a_history_for_has_one_for_baselines_too():
    remembering = set()
    for each in generated():
        for action in each.model.actions.values():
            names = {name: declared.values[0] for name, declared in action.args.items()} | {ACTOR: action.by.values[0]}
            after = would_do(each, State(each.model), action, names).after
            kept = {name for kind, name, _ in after.slots if kind not in ("cell", "labels", "spent", "goal")}
            remembering |= {(each.rules[name].kind, spec.has_history(each.rules[name])) for name in kept}

    assert len(remembering) >= 4
    assert [kind for kind, is_known in remembering if not is_known] == []


@pytest.mark.slow
def test_every_rule_can_be_put_in_words():
    assert all(meaning(rule) for rule in generated_rules())


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_in_the_table_finds_a_breach_and_is_described(engine):
    rule = {"id": "twice", "kind": "cumulative_limit", "action": "pay", "limit": 1}

    result = project(actions={"pay": {}}, rules=[rule]).check(engine=engine)

    assert len(result.witness("twice").steps) == 2
    assert engine == "auto" or table_row("how-it-works.md", engine)
    assert f"`{engine}`" in table_row("commands.md", "--engine NAME")
    assert f'"{engine}"' in Project.check.__doc__


def test_every_module_that_searches_is_in_the_table_of_engines():
    names = [module.name for module in pkgutil.iter_modules(engines.__path__)]
    searching = {name for name in names if hasattr(importlib.import_module(f"policyfuzz.engines.{name}"), "search")}

    assert searching == {_MODULES.get(name, name) for names in get_args(Stage) for name in get_args(names)}


@pytest.mark.parametrize("kind", KINDS)
def test_the_manual_lists_every_kind_of_edit(kind):
    assert table_row("repair.md", kind)


def test_every_permission_module_is_in_the_table_of_formats():
    used = {part.__module__ for each in permissions.FORMATS.values() for part in vars(each).values() if callable(part)}

    assert used == {f"{permissions.__name__}.{module.name}" for module in pkgutil.iter_modules(permissions.__path__)}


def test_every_writer_is_in_the_table_of_formats_and_in_the_manual():
    modules = {module.name for module in pkgutil.iter_modules(writers.__path__)}

    assert {each.writer for each in formats.FORMATS.values() if each.writer} == modules
    assert set(formats.FORMATS) <= set(re.findall(r"`(\w+)`", table_row("commands.md", "--format KIND")))


def test_the_manual_names_every_provider():
    assert set(providers.FORMATS) <= set(re.findall(r"`([\w-]+)`", page("tool-formats.md")))


def test_the_manual_lists_exactly_the_imports_that_go_upward():
    def upward(text):
        return set(re.findall(r"policyfuzz\.[\w.]+ -> policyfuzz\.[\w.*]+", text))

    assert upward(page("how-it-works.md")) == upward((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
