"""What `returns` reads from a result."""

from datetime import UTC, datetime

import policyfuzz as pf
from policyfuzz.runtime.arguments import Untranslated
from policyfuzz.runtime.returns import revealed_by

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)
PROJECT = """
version: 1
types: {order: any, text: any}
state: {x: {type: 'TYPE', per: order, unknown: true, volatile: true}}
actions: {look: {args: {id: order}, returns: RETURNS}}
rules: [{id: r, kind: forbidden_action, action: look}]
"""


def revealed(kind, returns, data):
    model = pf.loads(PROJECT.replace("TYPE", kind).replace("RETURNS", returns)).spec.model
    return {each.key[0]: each.value for each in revealed_by(model, model.actions["look"], {"id": "o"}, data, NOW)}


def test_members_are_counted_with_or_without_a_pattern():
    data = {"paid": [{"by": "gift_1"}, {"by": "card_1"}, {"by": "gift_2"}]}
    assert revealed("0..9", '{"x[id]": {from: paid, count: true}}', data) == {"o": 3}
    assert revealed("0..9", '{"x[id]": {from: "paid[].by", count: true, matching: "gift_*"}}', data) == {"o": 2}
    assert revealed("0..9", '{"x[id]": {from: "paid[]", count: true}}', {"paid": []}) == {"o": 0}


def test_an_age_is_rounded_up_at_each_moment():
    since = revealed("0..99", '{"x[id]": {from: made, age: hours}}', {"made": "2027-01-01T12:00:00"})["o"]
    assert (since.at(NOW), since.at(NOW.replace(second=1))) == (24, 25)


def test_a_list_reveals_a_cell_for_each_member():
    data = [{"user": "ann", "orders": [{"id": 1}, {"id": 2}]}, {"user": "ben", "orders": [{"id": 3}, {}]}]
    returns = '{"x[o]": {from: "[].user", each: {o: "[].orders[].id"}}}'
    assert revealed("text", returns, data) == {"1": "ann", "2": "ann", "3": "ben"}


def test_lists_with_the_same_chosen_fields_are_the_same_id():
    returns = '{"x[id]": {from: "legs[]", fields: [day, flight]}}'
    one, same, other = ({"legs": [{"flight": "H1", "day": day, "price": n}]} for day, n in ((1, 5), (1, 6), (2, 5)))
    assert revealed("text", returns, one) == revealed("text", returns, same) != revealed("text", returns, other)


def test_null_is_none_but_a_missing_field_reveals_nothing():
    assert revealed("text?", '{"x[id]": owner}', {"owner": None}) == {"o": None}
    assert revealed("text?", '{"x[id]": "legs[1].to"}', {"legs": [{"to": "A"}]}) == {"o": None}
    assert isinstance(revealed("text?", '{"x[id]": owner}', {"ownr": "ann"})["o"], Untranslated)


def test_a_result_that_cannot_be_read_does_not_reveal_none():
    model = pf.loads("""
    version: 1
    state: {hold: {type: "bool?", unknown: true}}
    actions: {look: {returns: {hold: account.hold}}}
    rules: [{id: r, kind: forbidden_action, action: look}]
    """).spec.model

    def value(data):
        return revealed_by(model, model.actions["look"], {}, data, NOW)[0].value

    assert value({"account": None}) is None
    assert value(None) is not None
