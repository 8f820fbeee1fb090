"""Repair where there are many conversations, and where calls can fail."""

import contextlib
import itertools
import json
import random
from collections import deque
from dataclasses import replace
from pathlib import Path

import pytest
from support import FIXTURES, naive, project
from support.generate import ChatGenerator
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.repair.cost import cost_of
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import State

pytestmark = pytest.mark.slow

CHATS = FIXTURES / "conversations"
REFUND = {"refund": {"args": {"amount": "1..100"}}}
LIMIT = 6000  # attempts in one search of the simulator


def total(**keys):
    return {"id": "total", "kind": "cumulative_limit", "action": "refund", "field": "amount", "limit": 100} | keys


def refunds(rule, *budgets):
    listed = [{"tool": "refund", "charge": "amount", "limit": 100} | each for each in budgets]
    return project(conversations="any", actions=REFUND, budgets=listed, rules=[rule])


def budgets_of(repair):
    return [(each.limit.written, each.scope) for each in repair.project.spec.budgets]


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("cap-for-each-chat", "Add budget in-all-cap, which holds the total amount of calls of refund to 250"),
        ("second-chat-publishes", 'holds("secret", "notes")'),
        ("sign-in-is-shared", "Deny calls of transfer when not signed_in."),
        ("failed-read-still-reads", 'Deny calls of post when holds("secret").'),
    ],
)
def test_each_example_gets_one_edit_that_loses_nothing(name, sentence):
    repair = pf.load(CHATS / f"{name}.yaml").repair(alternatives=0)

    [edit] = repair.edits
    assert sentence in edit.sentence
    assert (repair.status, repair.best.cost.loses_work, repair.minimal) == ("FOUND", False, True)


@pytest.mark.parametrize("scope", ["shared", "conversation"])
def test_a_new_budget_has_the_scope_of_its_rule(scope):
    repair = refunds(total(scope=scope)).repair(alternatives=0)

    assert budgets_of(repair) == [(100, scope)]
    assert repair.best.cost.loses_work is False
    assert ("in each conversation" in repair.edits[0].sentence) == (scope == "conversation")
    assert ("scope: conversation" in repair.best.to_yaml()) == (scope == "conversation")


@pytest.mark.parametrize("keep", ["work", "edits"])
def test_a_budget_of_the_wrong_scope_is_made_shared(keep):
    repair = refunds(total(), {"scope": "conversation"}).repair(keep=keep, alternatives=0)

    assert [each.sentence for each in repair.edits] == ["Make budget b1 keep one total for all conversations."]
    assert budgets_of(repair) == [(100, "shared")]


def test_a_budget_that_calls_reset_is_joined_by_a_shared_one():
    budget = {"tool": "refund", "charge": "amount", "limit": 100, "scope": "conversation", "reset_by": "close"}
    broken = project(conversations="any", actions=REFUND | {"close": {}}, budgets=[budget], rules=[total()])

    assert budgets_of(broken.repair(alternatives=0)) == [(100, "conversation"), (100, "shared")]


def test_lowering_a_shared_budget_to_the_limit_of_one_conversation_is_known_to_lose_work():
    broken = refunds(total(scope="conversation"), {"limit": 500})
    lowered = broken.with_budget("b1", limit=100)

    assert budgets_of(broken.repair(alternatives=0)) == [(500, "shared"), (100, "conversation")]
    cost = cost_of(broken.spec, lowered.spec, Run.start(broken.spec, Settings()))
    assert "in conversation_2 is refused after" in cost.sentence


def vault(when):
    return project(
        conversations="any",
        state={"locked": {"type": "bool", "scope": "shared"}, "inside": {"type": "bool", "scope": "conversation"}},
        actions={"enter": {"effects": "inside = true"}, "lock": {"effects": "locked = true"}},
        rules=[{"id": "trapped", "kind": "forbidden_state", "when": when}],
    )


def test_a_state_that_another_conversation_can_bring_about_gets_no_condition_that_claims_to_be_exact():
    repair = vault("locked and inside").repair(edits="deny", alternatives=0)

    assert repair.status == "FOUND"
    assert "would break" not in repair.edits[0].takes_away
    assert [step.action for step in repair.best.cost.refused] == ["lock"]
    assert not repair.minimal


def test_a_state_that_every_new_conversation_is_in_is_closed_without_loss():
    repair = vault("locked and not inside").repair(edits="deny", alternatives=0)

    assert (repair.status, repair.best.cost.loses_work) == ("FOUND", False)


@pytest.mark.parametrize("prefer", ["deny", "ask"])
def test_a_state_that_only_a_failure_brings_about_is_denied_since_no_approver_foresees_it(prefer):
    broken = project(
        repair={"prefer": "ask"} if prefer == "ask" else {},
        stores={"records": {"labels": "secret"}},
        state={"logged": "bool"},
        actions={
            "open": {"reads": "records", "effects": "logged = true", "fails_when": {"matches": "Error*"}},
            "log": {"effects": "logged = true"},
        },
        rules=[{"id": "unlogged", "kind": "forbidden_state", "when": 'holds("secret", "agent") and not logged'}],
    )

    repair = broken.repair(alternatives=0)

    assert [each.sentence for each in repair.edits] == ["Deny calls of open when not logged."]
    assert repair.best.cost.loses_work


def test_edits_keep_a_scope_and_with_budget_sets_one():
    edited = refunds(total(), {"scope": "conversation"}).with_budget("b1", limit=90).deny("refund", when="amount > 80")

    assert edited.check().verdict == "COUNTEREXAMPLE"
    assert edited.with_budget("b1", scope="shared").check().verdict == "VERIFIED"


def test_the_written_permissions_keep_the_key_that_only_the_old_ones_had(run):
    Path("model.yaml").write_text(json.dumps({"version": 1, "actions": REFUND, "rules": [total()]}))
    budget = {"tool": "refund", "charge": "amount", "limit": 100, "scope": "conversation"}
    Path("permissions.yaml").write_text(json.dumps({"version": 1, "conversations": "any", "budgets": [budget]}))

    assert run("repair", ".", "--output", "out").code == 0

    assert pf.load("model.yaml", "out/permissions.yaml").spec.model.has_conversations
    assert pf.load(".", permissions="out/permissions.yaml").check()
    assert pf.load("model.yaml", permissions="permissions.yaml").check().verdict == "COUNTEREXAMPLE"


def loses_work(before, after, conversations):
    """Search every harmless sequence for a call that is now refused, or meets a new prompt."""
    before, after = replace(before, goals={}), replace(after, rules={}, goals={})
    calls = [replace(call, approved=True) for call in naive.all_calls(before, conversations)]
    queue = deque(seen := {(State(before.model), State(after.model))})
    while queue:
        old_state, new_state = queue.popleft()
        for call in calls:
            old, tried = (attempt(before, old_state, each, ()) for each in (call, replace(call, failed=False)))
            if not old or not tried:
                continue
            new = attempt(after, new_state, call, ())
            if not new.happened or new.asked > old.asked:
                return True
            if (pair := (old.after, new.after)) not in seen:
                seen.add(pair)
                queue.append(pair)
        if len(seen) * len(calls) > LIMIT:
            raise naive.TooLargeError
    return False


def repaired_with_truth(seed):
    """A small broken project's repair, and by exhaustive search whether a rule still breaks and work is lost."""
    for number in itertools.count():
        rng = random.Random(f"repair {seed}/{number}")
        document = ChatGenerator(rng).document() | {"goals": []}
        document["rules"] = rng.sample(document["rules"], 2)
        with contextlib.suppress(pf.ProjectError, naive.TooLargeError):
            spec = (broken := pf.Project.from_dict(document)).spec
            lengths = [[naive.rule_length(spec, key, LIMIT, count) for key in spec.rules] for count in (1, 2)]
            if 0 in lengths[1] or not any(lengths[1]) or (seed % 2 and lengths[0] == lengths[1]):
                continue
            kinds = "remove,narrow,cap,gate,ask,deny" if seed % 4 > 1 else None  # With `enforce`, few fixes lose work.
            repair = broken.repair(keep=["work", "work", "edits"][seed % 3], edits=kinds, alternatives=0)
            if repair.status != "FOUND":
                return repair, None, None
            fixed, counts = repair.project.spec, (1, 2, 3)
            breaks = [naive.rule_length(fixed, key, LIMIT, count) for key in fixed.rules for count in counts]
            return repair, breaks, any(loses_work(spec, fixed, count) for count in counts)
    raise AssertionError


@seeded(24, quick=3, found=0.6, lossless=0.25, lossy=0.08)
def test_a_repair_and_its_cost_are_true_of_one_to_three_conversations(seed, tally):
    repair, breaks, is_lossy = repaired_with_truth(seed)

    assert repair.status != "INCONCLUSIVE" or "MAX_CANDIDATES" not in repair.reasons
    if breaks is not None:
        cost = repair.best.cost
        assert set(breaks) == {None}
        needs_more = any(len({step.conversation for step in lost}) > 3 for lost in (cost.refused, cost.prompted))
        assert cost.loses_work in (is_lossy, None) or (needs_more and cost.loses_work)
        tally("found", lossless=cost.loses_work is False, lossy=cost.loses_work)
