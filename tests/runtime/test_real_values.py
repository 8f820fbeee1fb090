"""One real value becomes the model's, or is refused."""

import pickle
import random
from decimal import Decimal

import pytest
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.runtime.arguments import Untranslated, translate_arguments

REFUSED, UNSURE = "refused", "unsure"
NEVER = {"id": "never", "kind": "forbidden_action", "action": "act"}


def action_with(argument):
    data = {"version": 1, "actions": {"act": {"args": {"x": argument}}}, "rules": [NEVER]}
    return pf.Project.from_dict(data).spec.model.actions["act"]


def translated(argument, real):
    found = translate_arguments(action_with(argument), real)
    return REFUSED if found.problems else UNSURE if found.doubts else found.values.get("x")


def in_class(pattern, value):
    found = translated({"type": ["in", "out"], "classes": {"in": pattern}, "otherwise": "out"}, {"x": value})
    return found if found in (REFUSED, UNSURE) else found[0]


CENTS = {"type": "0..100000000", "scale": 100}


@pytest.mark.parametrize(
    ("real", "cents"),
    [(19.99, 1999), ("19.99", 1999), (1e2, 10000), ("1e2", 10000), (7, 700), ("12.500", 1250), (Decimal("0.07"), 7)],
)
def test_a_decimal_is_scaled_exactly(real, cents):
    assert translated(CENTS, {"x": real}) == (cents,)


def test_no_float_loses_a_cent():
    action = action_with(CENTS)
    for cents in range(0, 100_000, 7):
        assert translate_arguments(action, {"x": cents / 100}).values["x"] == (cents,)


@pytest.mark.parametrize(
    "real",
    [
        *(12.505, 0.1 + 0.2, "12,50", "1.000", "$5", " 5", "5\n", "1_0", "\u0665", "", "NaN", "1e999999999", True, -1),
        *(float("nan"), float("inf"), 1e300, Decimal("sNaN"), Decimal("1e-999999"), {}, [], [[1]], [1, None], b"1"),
    ],
    ids=repr,
)
def test_what_is_no_whole_number_of_the_type_is_refused(real):
    assert translated(CENTS, {"x": real}) == REFUSED


@pytest.mark.parametrize(
    ("argument", "real", "expected"),
    [
        (CENTS | {"from": "money.amount"}, {"money": {"amount": 2}, "x": 1, "money.amount": 1}, (200,)),
        (CENTS | {"from": "money.amount"}, {"x": 1, "money.amount": 1}, None),
        (CENTS | {"from": "items[].price"}, {"items": [{"price": 1.1}, {"price": "2.2"}]}, (330,)),
        (CENTS | {"from": "items[].price"}, {"items": [{"price": 9}, {"price": -8}]}, REFUSED),
        (CENTS | {"from": "items[].price"}, {"items": [{"price": 9}, {}]}, REFUSED),
        (CENTS | {"from": ["amount", "tip"]}, {"amount": 10, "tip": 0.5}, (1050,)),
        ({"type": "1..5", "from": "items[].id"}, {"items": [{"id": 1}, {"id": 2}]}, (1, 2)),
        ({"type": ["a", "b"], "from": ["to", "cc"]}, {"to": "a", "cc": ["b", "a"]}, ("a", "b", "a")),
        ({"type": ["a", "b"], "from": None}, {"x": "a"}, None),
        ("bool?", {}, (None,)),
        ("bool?", {"x": None}, (None,)),
        ("bool?", {"x": 0}, REFUSED),
        ({"type": "bool?", "from": "a.b"}, {"a": {}}, (None,)),
        ({"type": "bool?", "from": "a.b"}, {"a": '{"b": true}'}, REFUSED),
        ({"type": "bool?", "from": None}, {}, None),
        ({"set": ["a", "b"]}, {"x": ["b", "a"]}, (("a", "b"),)),
        ({"set": ["a", "b"]}, {"x": []}, ((),)),
        ({"set": ["a", "b"]}, {"x": ["a", "a"]}, REFUSED),
        ({"set": ["a", "b"]}, {"x": "a"}, REFUSED),
        ({"set": ["a", "b"]}, {}, None),
        ({"set": ["a", "b"], "from": "items[].id"}, {"items": [{"id": "b"}]}, (("b",),)),
        ({"set": ["a", "b"], "classes": {"a": "1*"}, "otherwise": "b"}, {"x": [10, "11"]}, (("a",),)),
        ({"type": ["a", "b"], "classes": {"a": "x*", "b": "xy"}}, {"x": "xy"}, ("a",)),
        ({"type": ["a", "b"], "classes": {"a": "x*"}}, {"x": "a"}, REFUSED),
        ({"type": "bool", "classes": {"true": "x*"}, "otherwise": False}, {"x": ["x", "y"]}, (True, False)),
        ("bool", {"x": [True] * 1001}, REFUSED),
    ],
)
def test_paths_lists_sets_and_optional_values(argument, real, expected):
    assert translated(argument, real) == expected


CASES = {
    "*@acme.example": {
        "in": ["a@acme.example", "A.b+c@ACME.Example"],
        "out": ["e@evil.example", "a@acme.example.evil.example", "a@x.acme.example", "a@acmeXexample", "in", ""],
        UNSURE: [
            *("Eve <e@evil.example>", "a@acme.example@evil.example", "e@evil.example@acme.example", "a@acme.example\n"),
            *("a@acme.example, e@evil.example", "e@evil.example,a@acme.example", "eve,a@acme.example", "@acme.example"),
            *("e%evil.example@acme.example", '"e@evil.example"@acme.example', "a@\u0430cme.example", "a@acme.example."),
            *("https://evil.example/ a@acme.example", "e\uff20evil.example"),
        ],
    },
    "boss@acme.example": {"in": ["boss@Acme.example"], "out": ["boss2@acme.example"], UNSURE: ["BOSS@acme.example"]},
    "https://acme.example/*": {
        "in": ["https://acme.example", "HTTPS://ACME.example:443/a/b?c=@d", "https://acme.example/a/../b"],
        "out": ["https://acme.example.evil.example/", "http://acme.example/", "https://evil.example/acme.example/"],
        UNSURE: [
            *("https://acme.example@evil.example/", "https://acme.example\\@evil.example/", "acme.example/a"),
            *("https://acme.example:8443/", "https://acme.example:x@evil.example/", "https:///acme.example/"),
            *("https://acme.example./", "//acme.example/", "https://acme%2eexample/", "https://acme.example/\nx"),
        ],
    },
    "https://*.acme.example/*": {
        "in": ["https://a.b.acme.example/"],
        "out": ["https://evil.example/.acme.example/", "https://evil.example?.acme.example/", "https://acme.example/"],
        UNSURE: ["https://evil.example\\.acme.example/", "https://evil.example@a.acme.example/"],
    },
    "https://acme.example*": {"out": ["https://acme.example/a"], UNSURE: ["https://acme.example.evil.example"]},
    "*://127.0.0.1:*/*": {"in": ["http://127.0.0.1:81/"], UNSURE: ["http://0x7f.1/", "http://2130706433/"]},
    "https://hub.example/acme/*": {
        "in": ["https://hub.example/acme/a"],
        "out": ["https://hub.example/evil/acme/"],
        UNSURE: [f"https://hub.example/{each}" for each in ("acme/../evil", "acme/%2e%2e/evil", "%61cme/a", "ACME/a")],
    },
    "*.acme.example": {
        "in": ["a.b.acme.example"],
        "out": ["e@evil.acme.example", "https://evil.example/.acme.example"],
        UNSURE: ["evil.example/.acme.example", "localhost#.acme.example", "evil.example,a.acme.example"],
    },
    "src/*": {"in": ["src/a/b.py"], "out": ["docs/src/a"], UNSURE: ["src/../x", "src/..\\x", "./src/a", "src/a\nb"]},
    "*.md": {"in": ["docs/a b.md"], "out": ["a.mdx"]},
    "#W[1]?*": {"in": ["#W[1]?23"], "out": ["#W123"]},
    "*a*a*a*a*a*a*a*a*b": {"out": ["a" * 20_000]},
}


@pytest.mark.parametrize("pattern", CASES)
def test_a_pattern_matches_only_what_every_program_reads_alike(pattern):
    expected = {value: answer for answer, values in CASES[pattern].items() for value in values}

    assert {value: in_class(pattern, value) for value in expected} == expected


@seeded(10, untranslated=0.5, translated=0.5)
def test_nothing_strange_raises_or_passes_for_a_value(seed, tally):
    odd = [None, True, 1, 1.5, 10**5000, float("nan"), "", "a", "\ud800@b", "a://%", b"a", object(), {1}, Decimal(1)]
    rng = random.Random(seed)

    def value(depth):
        shape = rng.randrange(3) if depth else 0
        if shape == 0:
            return rng.choice(odd)
        return [value(depth - 1) for _ in range(rng.randrange(3))] if shape == 1 else {"x": value(depth - 1)}

    classes = {"classes": {"a": ["*@b", "a://*/*", "a*"]}, "otherwise": "b"}
    kinds = [CENTS, {"type": "bool?"}, {"set": "1..3"}, {"type": ["a", "b"]} | classes, {"set": ["a", "b"]} | classes]
    for action in (action_with(kind | {"from": path}) for kind in kinds for path in ("x", "x.x", "x[].x", "x[][]")):
        for _ in range(30):
            for each in translate_arguments(action, {"x": value(3)}).values.get("x", ()):
                assert isinstance(each, Untranslated) or each in action.args["x"]
                tally("untranslated" if isinstance(each, Untranslated) else "translated")


def test_an_action_with_a_mapping_hashes_and_pickles():
    action = action_with({"type": ["a", "b"], "classes": {"a": ["*@b", "https://b/*", "c*"]}})

    assert hash(pickle.loads(pickle.dumps(action.real_args))) == hash(action.real_args)


@pytest.mark.parametrize(
    ("kind", "line", "words"),
    [
        ("0..9", "scale: 0.01", "write scale: 100"),
        ("0..9", "scale: 0", "at least 1"),
        ("0..9", "form: a", "did you mean 'from'"),
        ("0..9", "from: a..b", "not a path"),
        ("0..9", "from: 'items[x].a'", "items[].amount"),
        ("0..9", "from: $.a", "not a path"),
        ("0..9", "from: 7", "not a path"),
        ("0..9", "from: none", "from: null"),
        ("0..9", "from: []", "from: null"),
        ("0..9\n        from: null", "scale: 100", "no real call has it"),
        ("0..9\n        classes: {1: a}", "scale: 100", "'classes' too"),
        ("0..99999", "classes: {1: a}", "too many values"),
        ("[team, world]", "scale: 100", "not a number"),
        ("[team, world]", "otherwise: world", "no 'classes'"),
        ("[team, world]\n        classes: {team: a}", "otherwise: wrold", "did you mean 'world'"),
        ("[team, world]", "classes: {taem: a}", "did you mean 'team'"),
        ("[team, world]", "classes: [a]", "needs a mapping"),
        ("[team, world]", "classes: {team: [true]}", "must be text"),
        ("[team, world]", "classes: {team: a, world: a}", "'team' has too"),
        ("[team, world]", r"classes: {team: '.*@acme\.example'}", "regular expression"),
        ("[team, world]", "classes: {team: '*@a.example, *@b.example'}", "put brackets"),
        ("[team, world]", "classes: {team: 'https://me@a.example/*'}", "not a plain URL"),
    ],
)
def test_a_misuse_is_an_error_at_its_line_with_a_hint(kind, line, words):
    head = f"version: 1\nactions:\n  act:\n    args:\n      x:\n        type: {kind}\n        {line}"
    with pytest.raises(pf.ProjectError) as caught:
        pf.loads(head + "\nrules: [{id: never, kind: forbidden_action, action: act}]\n")

    (error,) = caught.value.diagnostics
    assert (error.where.line, bool(error.hint)) == (head.count("\n") + 1, True)
    assert words in error.message + error.hint
