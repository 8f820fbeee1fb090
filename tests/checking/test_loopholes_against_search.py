"""Each kind of loophole, and each claim that there is none, against a plain search over the simulator."""

import contextlib
import itertools
import json
import random
import re
from functools import cache

import pytest
from support import FIXTURES
from support.loophole_projects import THEMES, LoopholeGenerator
from support.naive import TooLargeError
from support.seeds import seeded
from support.ways_round import World, shortest_loopholes

import policyfuzz as pf

WORKED = FIXTURES / "ways-round"
EXPECTED = json.loads((WORKED / "expected.json").read_text())


def key_of(loophole):
    return loophole.kind, loophole.entry, loophole.tool


@pytest.mark.parametrize("name", EXPECTED)
def test_a_worked_project_gives_its_answers(name):
    result = pf.load(WORKED / name).loopholes()

    assert sorted([*key_of(each), len(each.witness)] for each in result) == EXPECTED[name]
    assert not result.undecided and result.exit_code == (1 if EXPECTED[name] else 0)


def plain_search(document, ids, conversations, limit):
    """The answers of the narrow reading and of the wide one, over all worlds up to this size."""
    is_open, readings = document["types"]["item"] == "any", ({}, {})
    # More conversations never take a path away, but more ids can, as with `all(...)`.
    for count in range(ids, 0, -1) if is_open else [None]:
        listed = document | ({"types": {"item": [f"item_{n + 1}" for n in range(count)]}} if is_open else {})
        world = World(pf.Project.from_dict(listed).spec, conversations, limit)
        for found, narrow in zip(readings, (True, False), strict=True):
            for key, length in shortest_loopholes(world, narrow=narrow).items():
                found[key] = min(length, found.get(key, length))
    return readings


@cache
def generated(seed):
    """A project that the plain search can finish, with its answers. Some have three ids, or three conversations."""
    ids, conversations = [(2, 2), (3, 2), (2, 3)][seed % 3]
    for number in itertools.count():
        document = LoopholeGenerator(random.Random(f"loopholes {seed}/{number}"), THEMES[seed % 4]).document()
        with contextlib.suppress(TooLargeError):
            return document, *plain_search(document, ids, conversations, limit=2000)


def check_the_witness(project, loophole):
    """It replays, and its way round is one actor's own unprompted calls, in which nothing else changes."""
    witness, spec = loophole.witness, project.spec
    trace = project.simulator(start=witness.start).replay(witness.to_dict()["steps"])
    assert all(step.happened for step in project.simulator(start=witness.start).replay(witness.calls).steps)
    assert len(trace.steps) == len(witness) and all(step.happened for step in trace.steps)
    asking = {entry.id for entry in spec.entries if entry.effect == "ask"}
    meant = {name for each in (*spec.entries, *spec.budgets) if each.id == loophole.entry for name in each.unlocked_by}
    way_round = trace.steps[loophole.moment :]
    assert way_round and all(step.actor == loophole.actor and asking.isdisjoint(step.permissions) for step in way_round)
    assert meant.isdisjoint(step.action for step in way_round[:-1])
    assert not any(step.facts for step in way_round[1:]) and not any(step.facts_after for step in way_round)


def compare(result, document, narrow, wide):
    """Fail on a loophole that is missed, made up or too long."""
    found, undecided = {key_of(each): each for each in result}, set(map(key_of, result.undecided))
    assert len(found) == len(result.found) and found.keys().isdisjoint(map(key_of, result.absent))
    assert narrow.keys() <= found.keys() | undecided, ("missed", narrow, document)
    assert result.exit_code == (1 if found else 3 if undecided or result.reasons else 0)
    for key, loophole in found.items():
        length = len(loophole.witness)
        assert length <= narrow.get(key, length) or not loophole.witness.shortest, ("too long", key, narrow, document)
        if length < wide.get(key, length + 1):  # It may need a larger world than has been searched.
            try:
                _, wide = plain_search(document, 3, 4, limit=30_000)
            except TooLargeError:
                if re.search("item_3|conversation_3", json.dumps(loophole.to_dict())):
                    continue
            assert length >= wide.get(key, length + 1), ("made up", key, length, wide, document)


@seeded(120, quick=4, unlock=0.15, split=0.05, reset=0.08, detour=0.1, none=0.2, setup=0.05, exact=0.8)
def test_the_loopholes_are_those_of_the_plain_search(seed, tally):
    document, narrow, wide = generated(seed)
    project = pf.Project.from_dict(document)

    result = project.loopholes(effort=0.1)

    compare(result, document, narrow, wide)
    for loophole in result:
        check_the_witness(project, loophole)
        tally(loophole.kind, setup=loophole.moment > 0 and loophole.kind != "reset")
    is_decided = not result.undecided and all(each.witness.shortest for each in result)
    tally(none=result.exit_code == 0, exact=is_decided and narrow == wide)


def misread(old, new):
    """A search with this fault answers as a sound one does for the project with this change."""
    return lambda document: json.loads(json.dumps(document).replace(old, new))


def without(key):
    def drop(document):
        return json.loads(json.dumps(document), object_hook=lambda each: {k: v for k, v in each.items() if k != key})

    return drop


FAULTS = {
    "unlocked_by is ignored": without("unlocked_by"),
    "a ghost counts as a change": without("ghost"),
    "requires is ignored": without("requires"),
    "nothing clears a total": without("reset_by"),
    "a budget has one total for all keys": without("per"),
    "an ask stops nothing": misread('"effect": "ask"', '"effect": "allow"'),
    "another actor's call is the agent's own": misread('"roles": "clerk"', '"roles": ["clerk", "manager"]'),
    "a new conversation changes nothing": misread('"scope": "conversation"', '"scope": "shared"'),
    "a budget of calls counts amounts": misread('"charge": 1', '"charge": "amount"'),
    "an unknown cell starts as false": misread('"unknown": true}', '"initial": false}'),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    with pytest.raises(AssertionError, match=r"missed|made up|too long"):
        for seed in range(120):
            document, narrow, wide = generated(seed)
            with contextlib.suppress(pf.ProjectError, TooLargeError):
                if (changed := FAULTS[name](document)) != document:
                    compare(pf.Project.from_dict(changed).loopholes(effort=0.1), document, narrow, wide)


def test_a_witness_replays_though_an_approved_call_of_its_setup_breaks_a_rule():
    document = pf.load(WORKED / "reopen-then-edit.yaml").to_dict()
    document["rules"].append({"id": "never", "kind": "forbidden_action", "action": "approve"})
    project = pf.Project.from_dict(document)

    (loophole,) = project.loopholes()

    check_the_witness(project, loophole)
