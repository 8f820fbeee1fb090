"""Warnings for entries that do less than they seem to."""

import itertools
import random
import shutil

import pytest
from support import ROOT

import policyfuzz as pf

FIXTURES = ROOT / "fixtures"


def shop(*permissions, **more):
    pay = {"args": {"to": ["ann", "bob"], "amount": "1..1000000"}, "resource": "acct:{to}"}
    return pf.Project.from_dict(
        {
            "version": 1,
            "actors": {"clerk": {"roles": "clerk"}, "boss": {"roles": "boss"}},
            "state": {"open": "bool"},
            "actions": {"pay": pay, "look": {"effects": "open = true"}},
            "permissions": list(permissions),
            "rules": [{"id": "never", "kind": "forbidden_action", "action": "pay"}],
        }
        | more
    )


def messages(project):
    return [warning.message for warning in project.warnings]


def test_an_allow_under_an_ask_is_warned_of_by_both_names(run):
    path = FIXTURES / "faults" / "allow-under-ask.yaml"

    (warning,) = pf.load(path).warnings

    assert ("'allow-list'" in warning.message, "'everything-else' (ask)" in warning.message) == (True, True)
    assert warning.where.line == 6
    assert run("test", str(path), "--fail-on-inconclusive").code == 3


@pytest.mark.parametrize(
    ("allow", "stricter"),
    [
        ({"tool": "*"}, [{"tool": "pay"}, {"tool": "look"}]),
        ({}, [{"role": "clerk"}, {"role": "boss"}]),
        ({}, [{"resource": "acct:ann"}, {"resource": "acct:bob"}]),
        ({"resource": "acct:a*"}, [{"resource": "acct:*"}]),
        ({"when": "amount <= 50"}, [{"when": "amount < 100"}]),
        ({}, [{"when": "amount <= 100"}, {"when": "amount > 100"}]),
        ({"when": "open and amount < 5"}, [{"when": "open"}]),
    ],
)
def test_entries_that_together_cover_an_allow_are_all_named(allow, stricter):
    others = [{"id": f"s{number}", "tool": "pay", "effect": "deny"} | each for number, each in enumerate(stricter)]

    (message,) = messages(shop({"id": "a", "tool": "pay"} | allow, *others))

    assert all(repr(each["id"]) in message for each in others)


def test_an_allow_is_warned_of_only_if_no_call_goes_through_it():
    rng, warned = random.Random(12), 0
    tests = ["true", "true", "amount <= 5", "amount > 5", "amount > 6", "amount in [5, 6]", 'to == "ann"', "open"]
    tests += ["not open", "amount < 3 or amount > 5", 'actor == "boss"', "amount + 1 > 5", "open and amount != 6"]

    def entry(effect):
        role, resource = rng.choice(["*", "*", "clerk", "boss"]), rng.choice(["*", "acct:*", "acct:ann", "acct:b*"])
        return {"tool": "pay", "role": role, "resource": resource, "when": rng.choice(tests), "effect": effect}

    def hits(each, actor, to, amount, is_open):
        names = {"actor": actor, "to": to, "amount": amount, "open": is_open, "true": True}
        in_scope = each["role"] in ("*", actor) and f"acct:{to}".startswith(each["resource"].rstrip("*"))
        return in_scope and eval(each["when"], names)

    for _ in range(300):
        allow, stricter = entry("allow"), [entry(rng.choice(["ask", "deny"])) for _ in range(rng.randint(1, 5))]
        if any("does nothing" in message for message in messages(shop(allow, *stricter))):
            warned += 1
            for call in itertools.product(["clerk", "boss"], ["ann", "bob"], range(1, 10), [False, True]):
                assert not hits(allow, *call) or any(hits(each, *call) for each in stricter), (allow, stricter)
    assert 50 < warned < 250


def test_a_broad_allow_with_exceptions_and_our_own_edits_give_no_warning():
    assert messages(shop({"tool": "*"}, {"tool": "pay", "effect": "ask"})) == []
    project = shop({"tool": "pay"}, {"tool": "look"})
    for edited in (project.deny("pay"), project.deny(["pay", "look"]), project.ask("pay"), project.repair().project):
        assert messages(pf.loads(edited.to_yaml())) == []


def test_each_of_thousands_of_entries_on_one_tool_is_decided():
    actions = {"pay": {"args": {"n": "0..9999"}, "resource": "acct:{n}"}}
    allows = [{"resource": f"acct:{number}"} for number in range(1500)]
    denies = [{"resource": f"acct:{number}", "effect": "deny"} for number in range(1490, 2990)]

    assert len(shop(*allows, *denies, actions=actions).warnings) == 10


@pytest.mark.parametrize(
    "entries",
    [
        'permissions: [{tool: "*"}, {id: x, tool: "github.*", effect: deny}]',
        'budgets: [{id: x, tool: "github.*", limit: 3, charge: 1}]',
    ],
)
@pytest.mark.parametrize("is_old", [True, False])
def test_a_pattern_that_misses_the_server_it_names_is_warned_of(tmp_path, entries, is_old):
    old, folder = FIXTURES / "drafts" / "0.1.0", tmp_path / "draft"
    if is_old:
        shutil.copytree(old / "draft", folder)
    else:
        pf.import_tools(old / "office.json", old / "github.json", output=folder)
    (folder / "permissions.yaml").write_text(f"version: 1\n{entries}\n")

    (message,) = messages(pf.load(folder))

    assert "'github.*'" in message
    assert "1 of the 4 tools" in message
    assert "'issue_read'" in message


def test_a_server_is_known_by_tools_that_use_only_local_files():
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("read_file", "write_file")]
    project = pf.import_tools(servers={"filesystem": tools, "other": tools[:1]}).project

    assert "it misses 'write_file'" in messages(project.deny("filesystem.*"))[0]
    assert messages(project.deny(["filesystem.*", "write_file"])) == []


def test_a_pattern_that_matches_none_of_its_server_says_why():
    project = pf.import_tools(FIXTURES / "drafts" / "0.1.0" / "github.json").project

    with pytest.raises(pf.ProjectError, match="server: github"):
        project.deny("github.*")
