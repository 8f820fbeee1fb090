"""Periods, volatile cells, `breaks` and lists as scopes, in every kind of search, against searches of the simulator."""

import contextlib
import itertools
import random
from dataclasses import replace

import pytest
from support import many, naive, project
from support.generate import BusinessGenerator, ChatGenerator, Generator, with_open_type, with_time_and_breaks
from support.internals import attempt, skip_side_questions
from support.routes import open_routes
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import WorkLost
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.language import periods
from policyfuzz.system import calls, questions
from policyfuzz.system.conversations import counters, interleaving
from policyfuzz.system.parametric.scenario import Scenario

PROOFS = ("VERIFIED", "UNREACHABLE")
LIMIT = 800  # attempts in one search of the simulator
MODES = [
    {"engine": engine, "reduce": reduce}
    for engine in ("explicit", "symbolic", "arithmetic")
    for reduce in (True, False)
]


@pytest.fixture(autouse=True)
def short_calendar(monkeypatch):
    """Days of two hours and months of three days, so that a small search meets their ends."""
    monkeypatch.setitem(periods.MOST_WITHIN_NEXT, "hour", 2)
    monkeypatch.setitem(periods.MOST_WITHIN_NEXT, "day", 3)


def ignore(*_, **__):
    """In place of a tally."""


def first_small(seed, generate, reference):
    """Facts and clocks multiply the work, so the first project that is small enough would seldom have them."""
    is_wanted = (has_facts, needs_a_wait, bool, lambda document: "paced" in str(document["rules"]))[seed % 4]
    for number in itertools.count():
        rng = random.Random(f"time {seed}/{number}")
        with contextlib.suppress(pf.ProjectError, naive.TooLargeError):
            if is_wanted(document := with_time_and_breaks(generate(rng), rng)):
                made = pf.Project.from_dict(document)
                return made, reference(made)


def has_facts(document):
    return any(each.get("volatile") for each in document["state"].values())


def needs_a_wait(document):
    """Whether the generated rule about a pace can be broken, but only once time has passed."""
    rules = [rule for rule in document["rules"] if rule["id"] == "paced"]
    if not rules or len({each.get("period") for each in (*rules, *document["budgets"])} - {None}) < 2:
        return False
    ids = {name: ["one", "two"] for name, declared in document.get("types", {}).items() if declared == "any"}
    spec = pf.Project.from_dict(document | {"types": document.get("types", {}) | ids}).spec
    timeless = replace(spec, budgets=tuple(replace(each, period=None) for each in spec.budgets))
    return naive.rule_length(timeless, "paced", 400, 2) is None and naive.rule_length(spec, "paced", 400, 2) is not None


def lengths_in(worlds):
    """By rule and goal, the shortest witness in any of these projects, each with its number of conversations."""
    first = worlds[0][0]
    found = {key: [naive.rule_length(spec, key, LIMIT, count) for spec, count in worlds] for key in first.rules}
    found |= {key: [naive.goal_length(spec, key, LIMIT, count) for spec, count in worlds] for key in first.goals}
    return {key: min((each for each in own if each is not None), default=None) for key, own in found.items()}


def in_conversations(made):
    counts = (1, 2) if made.spec.model.unknowns else (1, 2, 3)
    return lengths_in([(made.spec, count) for count in counts])


def in_small_worlds(made, sizes, counts=(1,)):
    specs = [pf.Project.from_dict(many.listed(made.to_dict(), *size)).spec for size in sizes]
    starts = [each for spec in specs for each in itertools.islice(many.every_start(spec), 9)]
    # A cell that can overflow withholds every proof, so such a project would put little to the test.
    if len(starts) > 8 or any(naive.overflows(spec, LIMIT) for spec in starts):
        raise naive.TooLargeError
    return lengths_in([(spec, count) for spec in starts for count in counts])


def checked_against(made, result, truth, tally):
    """Fail on a wrong claim, and on a witness that a user's own replay does not confirm."""
    for key, check in {**result.rules, **result.goals}.items():
        context, witness = (key, truth[key], check, made.to_dict()), check.witness
        assert check.status not in PROOFS or truth[key] is None, context
        tally(proof=check.status in PROOFS, missed=not witness and truth[key] is not None)
        if witness:
            assert not witness.shortest or truth[key] is None or len(witness) <= truth[key], context
            minded = {"rule": key} if key in result.rules else {}
            trace = made.simulator(start=witness.start).replay(witness.to_dict()["steps"], **minded)
            assert key in (trace.broken if minded else trace.reached), context
            steps = witness.steps
            tally("witness")
            tally(wait=any(step.period for step in steps), facts=any(step.facts or step.facts_after for step in steps))
    tally(breaks=bool(made.spec.enforced_rules))


@seeded(24, quick=2, proof=0.3, wait=0.2, facts=0.05, breaks=0.25)
def test_every_engine_agrees_with_the_naive_search(seed, tally):
    def generate(rng):
        return rng.choice([Generator, BusinessGenerator])(rng).document()

    made, expected = first_small(seed, generate, lambda made: naive.answers(made.spec, LIMIT))
    truth = {
        key: each if isinstance(each, int) else None for key, each in (expected["rules"] | expected["goals"]).items()
    }

    for settings in ({}, MODES[seed % 6]):
        result = made.check(**settings)
        assert naive.summary(result) == expected, (settings, made.to_dict())
        checked_against(made, result, truth, tally)
    with contextlib.suppress(naive.TooLargeError):
        found = {route._key for route in made.check().routes}
        assert open_routes(made.spec, LIMIT).keys() <= found, made.to_dict()


def check_conversations(seed, tally):
    made, truth = first_small(seed, lambda rng: ChatGenerator(rng).document(), in_conversations)
    for settings in ({}, MODES[seed % 6]):
        checked_against(made, made.check(effort=0.02, **settings), truth, tally)


@seeded(18, quick=2, proof=0.3, wait=0.15, facts=0.04, breaks=0.25)
def test_what_is_claimed_for_any_number_of_conversations_holds_for_a_few(seed, tally, monkeypatch):
    skip_side_questions(monkeypatch)
    check_conversations(seed, tally)


@seeded(16, quick=2, proof=0.3, wait=0.15, facts=0.05, breaks=0.25)
def test_what_is_claimed_for_any_number_of_ids_holds_for_a_few(seed, tally, monkeypatch):
    skip_side_questions(monkeypatch)
    sizes = [(1, 1), (2, 1), (1, 2), (2, 2)][: 4 - seed % 2]
    made, truth = first_small(seed, lambda rng: many.generated(rng.random()), lambda made: in_small_worlds(made, sizes))

    checked_against(made, made.check(effort=0.02), truth, tally)


@seeded(10, quick=0, proof=0.2, wait=0.15, breaks=0.25)
def test_what_is_claimed_for_any_number_of_both_holds_for_a_few(seed, tally, monkeypatch):
    skip_side_questions(monkeypatch)
    made, truth = first_small(
        seed,
        lambda rng: with_open_type(ChatGenerator(rng).document(), rng),
        lambda made: in_small_worlds(made, [(1,), (2,)], counts=(1, 2)),
    )

    checked_against(made, made.check(effort=0.02), truth, tally)


@seeded(20, quick=1, lost=0.1, kept=0.2)
def test_the_work_that_enforcing_a_rule_loses_is_found(seed, tally):
    """The first rule is enforced only afterwards, and is not one that the harmless work must keep."""

    def reference(made):
        document = made.to_dict()
        entry = {"breaks": document["rules"][0]["id"], "effect": "deny"}
        after = pf.Project.from_dict(document | {"permissions": [*document["permissions"], entry]}).spec
        after = replace(after, rules=dict(list(after.rules.items())[seed % 4 > 0 :]))
        before = replace(made.spec, rules=after.rules)
        return before, after, loses_work(before, after)

    _, (before, after, loses) = first_small(seed, lambda rng: ChatGenerator(rng).document(), reference)
    query, run = WorkLost(to_a_prompt=False), Run.start(after, Settings())

    answer = ModelChecker(Scenario(before, rival=after), run).ask([query])[query]

    assert not (loses and answer.proven), after.to_dict()
    tally(lost=loses, kept=answer.proven)


def loses_work(before, after):
    """Whether, in two conversations, harmless calls lead to a harmless one that only `after` refuses."""
    every, start = naive.all_calls(before, 2), pf.State(before.model)
    seen, pending = {naive.identity(after, start)}, [start]
    while pending:
        state = pending.pop()
        for call in (each for each in every if not each.failed):
            harmless = attempt(before, state, call, ())
            if harmless and not any(naive.broken_at_start(rule, harmless.before) for rule in before.rules.values()):
                if not (step := attempt(after, state, call, ())).happened:
                    return True
                if (key := naive.identity(after, step.after)) not in seen:
                    seen.add(key)
                    pending.append(step.after)
        if len(seen) * len(every) > LIMIT:
            raise naive.TooLargeError
    return False


VOLATILE = {"type": "bool", "unknown": True, "volatile": True}
OWN, SHARED = {"type": "bool", "scope": "conversation"}, {"type": "bool", "scope": "shared"}
ENTER_AND_CLOSE = {
    "conversations": "any",
    "state": {"inside": OWN, "closed": SHARED},
    "actions": {
        "enter": {"requires": "not closed", "effects": "inside = true"},
        "close": {"requires": "not inside", "effects": "closed = true"},
    },
    "rules": [{"id": "locked-in", "kind": "forbidden_state", "when": "inside and closed"}],
}

# Forms that generated projects seldom have, each with the length of its rule's shortest witness.
RARE = {
    "a fact changes after the entry has tested it": (
        1,
        {
            "state": {"recalled": VOLATILE, "shipped": {"type": "bool"}},
            "actions": {"ship": {"effects": "shipped = true"}},
            "permissions": [{"tool": "*"}, {"breaks": "*", "effect": "deny"}],
            "rules": [{"id": "r", "kind": "forbidden_state", "when": "shipped and recalled"}],
        },
    ),
    "a fact changes after the approver has seen it": (
        1,
        {
            "types": {"user": "any"},
            "state": {"banned": VOLATILE | {"per": "user"}, "admin": {"type": "bool", "per": "user"}},
            "actions": {"grant": {"args": {"u": "user"}, "effects": "admin[u] = true"}},
            "permissions": [{"tool": "*", "effect": "ask"}],
            "rules": [{"id": "r", "kind": "forbidden_state", "when": "any(admin[x] and banned[x] for x in user)"}],
        },
    ),
    "a sum of volatile cells changes between two calls": (
        2,
        {
            "types": {"user": "any"},
            "state": {"online": VOLATILE | {"per": "user"}, "armed": {"type": "bool"}},
            "actions": {
                "arm": {"requires": "sum(online[x] for x in user) == 0", "effects": "armed = true"},
                "fire": {},
            },
            "permissions": [{"tool": "arm"}, {"tool": "fire", "when": "armed"}],
            "rules": [
                {"id": "r", "kind": "forbidden_action", "action": "fire", "when": "sum(online[x] for x in user) > 4"}
            ],
        },
    ),
    "an entry asks about a breach in another conversation, and so grants the call": (
        2,
        ENTER_AND_CLOSE
        | {"approver": "careless", "permissions": [{"tool": "enter"}, {"breaks": "locked-in", "effect": "ask"}]},
    ),
    "an entry refuses a breach in another conversation": (
        None,
        ENTER_AND_CLOSE | {"permissions": [{"tool": "*"}, {"breaks": "locked-in", "effect": "deny"}]},
    ),
    "midnight clears the totals of two conversations at once": (
        5,
        {
            "conversations": "any",
            "state": {
                "seats": {"type": "0..2", "scope": "shared"},
                "uses": {"type": "0..2", "scope": "conversation"},
                "done": {"type": "0..2", "scope": "shared"},
            },
            "actions": {
                "use": {
                    "requires": ["uses < 2", "uses == 0 or seats == 2", "uses == 1 or seats < 2"],
                    "effects": ["uses += 1", "seats = min(2, seats + 1)", "done = min(2, done + uses)"],
                }
            },
            "budgets": [{"tool": "use", "charge": 1, "limit": 1, "period": "day", "scope": "conversation"}],
            "rules": [{"id": "r", "kind": "forbidden_state", "when": "done == 2"}],
        },
    ),
}


@pytest.mark.parametrize("name", RARE)
def test_rare_forms_give_their_answers(name):
    length, sections = RARE[name]
    made = project(**sections)

    result = made.check()

    (key, check), *_ = result.rules.items()
    assert (len(check.witness) if check.witness else check.status) == (length or "VERIFIED")
    checked_against(made, result, {key: length}, ignore)


def only_in_the_first_slot(self, slot, move, *, is_successor=False, original=interleaving.Interleaving.move_in):
    return original(self, slot, move._replace(is_wait=False), is_successor=is_successor)


def never_elsewhere(self, guard, updates=(), original=calls.CallFamily.move):
    return original(self, calls.t.Substitution(dict.fromkeys(self.guesses, 0))(guard), dict(updates))


def without_new_facts(self, guard, updates=()):
    return calls.Move(self.params, guard, tuple(dict(updates).items()))


UNSOUND = {
    "a wait clears one conversation's totals": (interleaving.Interleaving, "move_in", only_in_the_first_slot),
    "time stands still": (questions, "wait_move", lambda *_: questions.Move((), 1, (), is_wait=True)),
    "a rule is never broken elsewhere": (calls.CallFamily, "move", never_elsewhere),
    "a volatile cell keeps its value": (calls.CallFamily, "move", without_new_facts),
    "a wait leaves the counters": (counters.Counters, "after_wait", lambda *_: iter(())),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", UNSOUND)
def test_an_unsound_change_is_caught(name, monkeypatch):
    monkeypatch.setattr(*UNSOUND[name])

    with pytest.raises((AssertionError, pf.PolicyFuzzError)):
        for form in RARE:
            test_rare_forms_give_their_answers(form)
        for seed in range(30):
            check_conversations(seed, ignore)
