"""Counts, ages, records and waits in an exported witness."""

import itertools
from datetime import UTC, datetime

import pytest

import policyfuzz as pf
from policyfuzz.runtime.arguments import translate_arguments

NOW = datetime(2027, 3, 14, 12, tzinfo=UTC)
PROJECT = pf.loads("""
version: 1
timezone: America/New_York
types: {route: any, airport: [jfk, sfo]}
state:
  price: {type: 0..9, unknown: true, volatile: true}
actions:
  book:
    args:
      party: {type: 0..3, from: passengers, count: true}
      payments: {type: 1..3, from: "pay[]", count: true}
      cards: {type: 0..3, from: "pay[].id", count: true, matching: "*card_*"}
      gifts: {type: 0..3, from: "pay[].id", count: true, matching: "gift_card_*"}
      total: {type: 0..500, from: "pay[].amount", scale: 100}
      first: {type: airport, from: "legs[0].at"}
      last: {type: airport, from: "legs[-1].at"}
      old: {type: 0..100, from: quoted_at, age: hours}
  change: {args: {to: {type: route, from: "flights[]", fields: [number, day.iso]}}}
rules:
  - {id: r, kind: forbidden_action, action: book}
""")
SCHEMA = {
    "type": "object",
    "properties": {
        "passengers": {"type": "array", "items": {"type": "object", "required": ["name"]}},
        **{name: {} for name in ("pay", "legs", "quoted_at")},
    },
}
TOOLS = {tool.name: tool for tool in pf.read_tools([{"name": "book", "input_schema": SCHEMA}]).tools}
BOOKING = {"party": 2, "payments": 1, "cards": 0, "gifts": 0, "total": 250, "first": "jfk", "last": "sfo", "old": 30}


def exported(*calls, **keys):
    return pf.export_calls(calls, "anthropic", project=PROJECT, **{"now": NOW} | keys)


def read_back(call):
    values = translate_arguments(PROJECT.spec.model.actions[call["name"]], call["input"], now=NOW).values
    return {name: value for name, (value,) in values.items()}


@pytest.mark.parametrize("tools", [None, TOOLS])
def test_an_exported_call_reads_back_as_the_same_values(tools):
    for party, (gifts, cards, payments) in itertools.product(
        (0, 3), itertools.combinations_with_replacement(range(4), 3)
    ):
        args = BOOKING | {"party": party, "gifts": gifts, "cards": cards, "payments": max(payments, 1)}

        assert read_back(*exported(pf.Call("book", args), tools=tools)) == args


def test_counted_members_get_the_shape_that_the_tool_wants():
    [call] = exported(pf.Call("book", BOOKING), tools=TOOLS)

    assert [list(each) for each in call["input"]["passengers"]] == [["name"], ["name"]]


def test_counts_that_no_list_has_are_refused():
    with pytest.raises(pf.UsageError, match="no real call of book"):
        exported(pf.Call("book", BOOKING | {"gifts": 2, "cards": 2}))


def test_an_age_needs_the_moment_of_the_call():
    with pytest.raises(pf.UsageError, match="give `now`"):
        exported(pf.Call("book", BOOKING), now=None)


def test_records_are_equal_where_their_ids_are():
    calls = exported(*(pf.Call("change", {"to": name}) for name in ("route_1", "route_2", "route_1")))
    first, second, third = map(read_back, calls)

    assert first == third != second
    assert exported(pf.Call("change", first)) == calls[:1]


def test_a_wait_and_a_fact_are_keys_of_the_next_call():
    change = pf.Call("change", {"to": "a"}, facts={"price": 3})

    first, second = exported(pf.Call("book", BOOKING), pf.Call("(next day)"), pf.Call("(next hour)"), change)

    assert first.keys().isdisjoint({"waits", "facts"})
    assert (second["waits"], second["facts"]) == (["day", "hour"], {"price": 3})
