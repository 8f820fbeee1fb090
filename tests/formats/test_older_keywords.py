"""Schemas that were made from OpenAPI 3.0 or draft 4, and constraints that masking must leave alone."""

import copy

import pytest

import policyfuzz as pf
from policyfuzz.runtime.export import with_placeholders

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
FLAGS = {"minimum": 0, "exclusiveMinimum": True, "maximum": 5, "exclusiveMaximum": True}


def tool_with(amount, **root):
    schema = {"type": "object", "properties": {"amount": amount}, "required": ["amount"], **root}
    before = copy.deepcopy(schema)
    (tool,) = pf.read_tools([{"name": "refund", "inputSchema": schema}]).tools
    assert schema == before
    return tool


def valid(tool, *values):
    return [each for each in values if not pf.check_tool_arguments(tool, {"amount": each})]


@pytest.mark.parametrize("root", [{}, DRAFT_4])
@pytest.mark.parametrize("bounds", [FLAGS, {"exclusiveMinimum": 0, "exclusiveMaximum": 5}])
@pytest.mark.parametrize("by_reference", [False, True])
def test_both_forms_of_an_exclusive_bound_mean_the_same_in_any_dialect(root, bounds, by_reference):
    def read(kind):
        amount = {"type": kind, **bounds}
        if not by_reference:
            return tool_with(amount, **root)
        return tool_with({"$ref": "#/components/schemas/Token"}, components={"schemas": {"Token": amount}}, **root)

    number, integer = read("number"), read("integer")

    assert valid(number, 0, 0.5, 1, 4.5, 5) == [0.5, 1, 4.5]
    assert (integer.parameters[0].minimum, integer.parameters[0].maximum) == (1, 4)
    assert not pf.check_tool_arguments(number, with_placeholders(number.input_schema, {}))


def test_a_false_or_lone_flag_bounds_nothing():
    assert valid(tool_with({"minimum": 0, "exclusiveMinimum": False, "exclusiveMaximum": True}), -1, 0, 9) == [0, 9]


def test_a_flag_belongs_to_the_bound_beside_it():
    tool = tool_with({"type": "integer", "minimum": 3, "allOf": [FLAGS]}, **DRAFT_4)

    assert tool.parameters[0].minimum == 3


@pytest.mark.parametrize("key", ["nullable", "x-nullable"])
@pytest.mark.parametrize(
    "amount",
    [{"type": "integer"}, {"const": 1}, {"enum": [1]}, {"allOf": [{"type": "integer"}]}, {"oneOf": [{"const": 1}]}],
)
def test_nullable_adds_null_and_nothing_else(key, amount):
    inline = tool_with(amount | {key: True})
    referred = tool_with({"$ref": "#/components/schemas/A"}, components={"schemas": {"A": amount | {key: True}}})

    assert valid(inline, None, 1, "x") == valid(referred, None, 1, "x") == [None, 1]


def test_tuples_and_dependencies_are_checked_when_no_dialect_is_named():
    pair = tool_with({"items": [{"type": "integer"}], "additionalItems": False})
    assert valid(pair, [1], ["x"], [1, 2]) == [[1]]
    for key in ("dependencies", "dependentRequired"):
        login = tool_with({key: {"password": ["user"]}})
        assert valid(login, {"password": 1}, {"password": 1, "user": 1}) == [{"password": 1, "user": 1}]


def test_choices_within_an_argument_named_like_a_secret_are_kept():
    kinds = {"kind": {"const": "bearer"}, "flow": {"enum": ["client_credentials", "implicit"]}}
    amount = {"properties": {"credentials": {"properties": kinds}}}

    assert tool_with(amount).input_schema["properties"]["amount"] == amount


@pytest.mark.parametrize(
    "amount", [{"enum": ["postgres://me:swordfish@db"]}, {"properties": {"password": {"const": "swordfish"}}}]
)
def test_a_constraint_that_holds_a_credential_is_a_problem_and_not_another_constraint(amount):
    tool = tool_with(amount)

    assert "credential" in tool.problem and "swordfish" not in repr(tool)
