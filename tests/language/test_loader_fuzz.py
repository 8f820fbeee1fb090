"""Any input gives a project or a PolicyFuzzError, and a project that loads can be checked and printed."""

import copy
import json
import random
import sys

import pytest
from support import CASES, FIXTURES, HOSTILE, project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.documents.reader import read_file

FILES = sorted([*CASES.glob("*/project.yaml"), *FIXTURES.glob("valid/*"), *FIXTURES.glob("boundary/*")])
DATA = [read_file(path).data for path in FILES]
SCRAPS = [
    *"\t\n\r\0\x85\xa0\ufeff\u2028\u201c\xe9\U0001f600 #&*!|>%@`'\"\\{}[],:-?=.0",
    *(
        "<<: ",
        "&a ",
        "*a",
        "---\n",
        "!!str ",
        "!!python/object:os.system ",
        "null",
        "1e999",
        "..",
        "\\ud800",
        ": ",
        "- ",
    ),
]
VALUES = [
    *(
        None,
        True,
        False,
        0,
        -1,
        2,
        1.5,
        10**30,
        10**31,
        float("nan"),
        float("inf"),
        [],
        {},
        [[]],
        [None],
        [{}],
        {"": 1},
    ),
    *("", " ", "*", "a*", "{", "{actor}", "actor", "agent", "bool", "0..0", "-3..3", f"0..{10**30}", "true", "\ud800"),
    *([1, "a"], [True], {1: 2}, {None: None}, {(1,): 2}, (1, 2), {1}, b"x", "\0", "a\nb", *HOSTILE),
]
ATOMS = [
    "n",
    "flag",
    "paid[c]",
    "paid",
    "c",
    "k",
    "actor",
    '"a"',
    '"secret"',
    "0",
    "1",
    "-2",
    "1.0",
    "true",
    "`n`",
    "é",
]
FORMS = [
    *(f"{{}} {op} {{}}" for op in ("+", "-", "*", "==", "!=", "<", ">=", "and", "or", "in", "is", "/", "**", ",", ";")),
    *(
        "({})",
        "not {}",
        "-{}",
        "{} if {} else {}",
        "{} in [{}, {}]",
        "{} not in []",
        "min({}, {})",
        "max({})",
        "{}[{}]",
    ),
    *("holds({})", "holds({}, {})", "sum({} for c in t)", "any({} for k in t if {})", "all({} for c in bool)"),
    *("[{} for {} in {}]", "lambda: {}", "({} := {})", "f'{{{}}}'", "{}.real", "{}({})", "*{}", "{} < {} < {}"),
]


def survives(load, source):
    """Whether it loads. Any exception but a refusal fails the test."""
    try:
        try:
            loaded = load(source)
        except pf.ProjectError as error:
            assert str(error).encode()
            return False
        result = loaded.check(effort=0.001) if loaded.spec.rules else loaded.loopholes(effort=0.001)
        assert all(text.encode() for text in (repr(loaded), repr(result), result.to_json()))
        assert pf.loads(loaded.to_yaml()) == loaded
    except Exception as error:
        error.add_note(f"input: {source!a}")
        raise
    return True


def mutated_text(rng, text):
    for _ in range(rng.randint(1, 2)):
        at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        insert = rng.choice([rng.choice(SCRAPS), rng.choice(SCRAPS), "", text[other : other + rng.randint(1, 30)]])
        text = text[:at] + insert + text[at + rng.choice([0, 0, 1, 5, 40]) :]
    return text


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from slots(data[key])


def mutated_data(rng, original):
    data = copy.deepcopy(original)
    for _ in range(rng.randint(1, 2)):
        parent, key = rng.choice(list(slots(data)))
        donor, donor_key = rng.choice(list(slots(rng.choice([data, rng.choice(DATA)]))))
        value = copy.deepcopy(rng.choice([donor[donor_key], rng.choice(VALUES)]))
        match rng.randrange(5):
            case 0:
                del parent[key]
            case 1:
                parent[key] = [parent[key]]
            case 2 if isinstance(parent, dict):
                parent[donor_key] = value
            case _:
                parent[key] = value
    return data


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS)
    return rng.choice(FORMS).format(*(expression(rng, depth - 1) for _ in range(3)))


def with_action(**keys):
    return {
        "version": 1,
        "types": {"t": ["a", "b"]},
        "state": {"n": "0..3", "flag": "bool", "paid": {"type": "0..2", "per": "t"}},
        "stores": {"a": {"labels": "secret"}},
        "actions": {"pay": {"args": {"c": "t", "k": "0..2"}, "reads": "a", "effects": "flag = true", **keys}},
        "rules": [{"id": "r", "kind": "forbidden_state", "when": "flag and n > 1"}],
    }


@seeded(3, loaded=1, refused=1)
def test_mutated_text(seed, tally):
    rng = random.Random(seed)
    texts = [path.read_text(encoding="utf-8") for path in FILES] + [json.dumps(data) for data in DATA]

    for _ in range(150):
        tally("loaded" if survives(pf.loads, mutated_text(rng, rng.choice(texts))) else "refused")


@seeded(3, loaded=1, refused=1)
def test_mutated_data(seed, tally):
    rng = random.Random(seed)

    for _ in range(150):
        tally("loaded" if survives(pf.Project.from_dict, mutated_data(rng, rng.choice(DATA))) else "refused")


@seeded(1, loaded=1, refused=1)
def test_mutated_policy_lab_files(seed, tally, tmp_path):
    rng = random.Random(seed)
    files = {path.name: json.loads(path.read_text()) for path in sorted((CASES / "lab-refund").iterdir())}

    def load(contents):
        for name, content in contents.items():
            (tmp_path / name).write_bytes(content)
        return pf.load(tmp_path)

    def mutated():
        name = rng.choice(list(files))
        changed = files | {name: mutated_data(rng, files[name])}
        contents = {name: json.dumps(data, default=repr, skipkeys=True).encode() for name, data in changed.items()}
        return contents | {name: rng.randbytes(2) + contents[name]} if rng.random() < 0.1 else contents

    for _ in range(200):
        tally("loaded" if survives(load, mutated()) else "refused")


@seeded(3, loaded=1, refused=1)
def test_random_expressions(seed, tally):
    rng = random.Random(seed)

    def action():
        text = expression(rng, rng.randint(1, 3))
        text = mutated_text(rng, text) if rng.random() < 0.2 else text
        effects = [{"effects": f"{target} {text}"} for target in ("n =", "paid[c] +=", "flag =")]
        return with_action(**rng.choice([{"requires": text}, {"cost": text}, *effects]))

    for _ in range(250):
        tally("loaded" if survives(pf.Project.from_dict, action()) else "refused")


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        "flag or {}",
        "(lambda: {})()",
        "any({} for c in t)",
        "any(flag for c in {})",
        "f'{{{}}}' == c",
        "c in [{}]",
        "paid[{}] > 0",
        "n = 1; {}",
    ],
)
@pytest.mark.parametrize("key", ["requires", "effects", "cost"])
def test_no_expression_runs_code(monkeypatch, form, key):
    monkeypatch.setattr(sys, "ran", [], raising=False)
    monkeypatch.setattr("builtins.mark", lambda: sys.ran.append(1), raising=False)

    for call in ("mark()", '__import__("sys").ran.append(1)', 'eval("mark()")'):
        with pytest.raises(pf.ProjectError):
            pf.Project.from_dict(with_action(**{key: form.format(call)}))

    assert sys.ran == []


@seeded(3, covered=1, uncovered=1)
def test_indexed_patterns_cover_what_listing_every_resource_would(seed, tally):
    rng = random.Random(seed)
    args = {"n": range(-2, 13), "w": ["a", "ab", "b", "b1", "1"]}

    def word(pieces):
        return "".join(rng.choices(pieces, k=rng.randint(1, 3)))

    def matches(pattern, name):
        return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern

    def pattern_for(name):
        return rng.choice([name, name[: rng.randint(0, len(name))] + "*"])

    written = {f"{word('ab')}{i}": word(["a", "b", "1", "{n}", "{w}"]) for i in range(40)}
    listed = {tool: [text.format(n=n, w=w) for n in args["n"] for w in args["w"]] for tool, text in written.items()}
    permissions = [
        {
            "tool": pattern_for(rng.choice(list(written))),
            "resource": pattern_for(rng.choice(rng.choice([*listed.values()]))),
        }
        for _ in range(100)
    ]
    actions = {tool: {"args": {"n": "-2..12", "w": args["w"]}, "resource": text} for tool, text in written.items()}

    loaded = project(
        actions=actions, permissions=permissions, rules=[{"id": "r", "kind": "forbidden_state", "when": "false"}]
    )

    for entry in loaded.spec.permissions:
        tools = (tool for tool in listed if matches(entry.tools[0], tool))
        assert sorted(entry.actions) == sorted(t for t in tools if any(matches(entry.resource, r) for r in listed[t]))
        tally(covered=entry.actions, uncovered=not entry.actions)
