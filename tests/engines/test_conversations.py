"""Any number of conversations, and calls that fail, against searches of the simulator with one, two and three."""

import contextlib
import itertools
import random
from collections import deque
from dataclasses import replace

import pytest
from support import many, naive, project
from support.generate import BusinessGenerator, ChatGenerator, Generator, with_conversations, with_open_type
from support.internals import attempt, skip_side_questions, started_with
from support.routes import open_routes
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.witnesses.witness import confirm
from policyfuzz.engines import conversations
from policyfuzz.repair.cost import cost_of
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.state import ConversationKey
from policyfuzz.system import compiler
from policyfuzz.system.calls import CallFamily
from policyfuzz.system.conversations import conditions, cutoffs, interleaving

COUNTS = (1, 2, 3)
PROOFS = ("VERIFIED", "UNREACHABLE")
LIMIT = 2500  # attempts in one search of the simulator


def ignore(*_, **__):
    """In place of a tally."""


def documents(seed):
    """Most are aimed at conversations, and the others use every feature of the format."""
    for number in itertools.count():
        rng = random.Random(f"conversations {seed}/{number}")
        if seed % 4:
            yield ChatGenerator(rng).document()
        else:
            yield with_conversations(rng.choice([Generator, BusinessGenerator])(rng, guesses=False).document(), rng)


def first_small(candidates, reference):
    """The first project that loads and of which `reference` can tell, with what it tells."""
    for document in candidates:
        with contextlib.suppress(pf.ProjectError, naive.TooLargeError):
            made = pf.Project.from_dict(document)
            if (truth := reference(made.spec)) is not None:
                return made, truth
    raise AssertionError("no project was small enough")


def shortest_lengths(specs, count):
    """By rule and goal, the shortest witness in any of these projects with so many conversations, or None."""
    found = {key: [naive.rule_length(spec, key, LIMIT, count) for spec in specs] for key in specs[0].rules}
    found |= {key: [naive.goal_length(spec, key, LIMIT, count) for spec in specs] for key in specs[0].goals}
    return {key: min((each for each in own if each is not None), default=None) for key, own in found.items()}


def lengths_by_count(spec, *, must_differ=False):
    alone, pair = shortest_lengths([spec], 1), shortest_lengths([spec], 2)
    return None if must_differ and alone == pair else {1: alone, 2: pair, 3: shortest_lengths([spec], 3)}


def checked_against(result, truth, tally, *, is_exact=True):
    """Fail on any claim that is wrong. With `is_exact`, also on a witness that is missed or that could be better."""
    for key, check in {**result.rules, **result.goals}.items():
        real = {count: lengths[key] for count, lengths in truth.items() if lengths[key] is not None}
        context = (key, real, check, result.spec.to_dict())
        if check.status in PROOFS:
            assert not real, context
            tally("proof", by_abstraction=check.method.engine == "abstraction")
        elif (witness := check.witness) is None:
            assert not (real and is_exact), context
            tally(undecided="MANY_CONVERSATIONS" in check.reasons)
        else:
            used = list(dict.fromkeys(step.conversation for step in witness.steps))
            assert used == naive.conversation_names(len(used)), context
            if witness.shortest or (is_exact and real):
                assert all(len(witness) <= length for length in real.values()), context
            if is_exact and used and len(used) <= max(truth):
                assert len(used) == min(count for count in real if real[count] == len(witness)), context
            tally("witness", several=len(used) > 1, failure=any(step.failed for step in witness.steps))


def check_verdicts(seed, tally):
    made, truth = first_small(documents(seed), lambda spec: lengths_by_count(spec, must_differ=seed % 2))
    checked_against(made.check(), truth, tally)
    return made, truth


@seeded(50, quick=3, witness=0.6, proof=0.4, by_abstraction=0.15, several=0.3, failure=0.01)
def test_verdicts_and_witnesses_are_those_of_the_simulator(seed, tally, monkeypatch):
    skip_side_questions(monkeypatch)
    made, truth = check_verdicts(seed, tally)

    engine = ["explicit", "symbolic", "arithmetic", "fuzz", "auto"][seed % 5]
    result = made.check(engine=engine, reduce=seed % 3 > 0 and engine != "auto", effort=0.01)

    checked_against(result, truth, ignore, is_exact=False)


@seeded(20, quick=2, proof=0.4, by_abstraction=0.1)
def test_views_alone_prove_nothing_false(seed, tally, monkeypatch):
    """With searches of one conversation only, no witness can hide a false proof."""
    skip_side_questions(monkeypatch)
    made, truth = first_small(documents(4 * seed + 1), lambda spec: lengths_by_count(spec, must_differ=True))
    monkeypatch.setattr(conversations._ConversationSearch, "_bound_by_environment", lambda _: None)
    monkeypatch.setattr(conversations._ConversationSearch, "_worth_trying", lambda *_: [])
    monkeypatch.setattr(conversations._ConversationSearch, "_may_need_many", lambda *_: False)

    checked_against(made.check(), truth, tally, is_exact=False)


@seeded(30, quick=2, proof=0.4, by_abstraction=0.1)
def test_counters_alone_prove_nothing_false(seed, tally, monkeypatch):
    skip_side_questions(monkeypatch)
    made, truth = first_small(documents(4 * seed + 1), lambda spec: lengths_by_count(spec, must_differ=True))
    for turn in ("_prove_by_shared_state", "_bound_by_environment", "_prove_by_views"):
        monkeypatch.setattr(conversations._ConversationSearch, turn, ignore)
    monkeypatch.setattr(conversations._ConversationSearch, "_worth_trying", lambda *_: [])
    monkeypatch.setattr(conversations._ConversationSearch, "_may_need_many", lambda *_: False)

    checked_against(made.check(), truth, tally, is_exact=False)


def seats(taking, giving_back):
    """Each conversation may hold one of six seats."""
    return project(
        conversations="any",
        state={"taken": {"type": "0..6", "scope": "shared"}, "has": {"type": "bool", "scope": "conversation"}},
        actions={
            "book": {"requires": "not has", "effects": ["has = true", "taken = min(6, taken + 1)"]},
            "cancel": {"effects": ["has = false", "taken = max(0, taken - 1)"]},
        },
        permissions=[{"tool": "book", "when": taking}, {"tool": "cancel", "when": giving_back}],
        rules=[{"id": "counted", "kind": "forbidden_state", "when": "has and taken == 0"}],
    )


def test_a_shared_count_of_the_conversations_that_hold_a_seat_is_proven_right():
    assert seats("taken < 6", "has").check().verdict == "VERIFIED"


@pytest.mark.parametrize(("taking", "giving_back", "length"), [("taken < 6", "true", 2), ("true", "has", 13)])
def test_a_count_that_drifts_is_caught_however_many_conversations_that_takes(taking, giving_back, length):
    """The second needs a seventh booking, which the count misses, and then six cancellations."""
    rule = seats(taking, giving_back).check().rules["counted"]

    assert rule.status == "COUNTEREXAMPLE"
    assert (len(rule.witness), rule.witness.shortest) == (length, True)


@pytest.mark.parametrize("stock", [4, 20])
def test_stock_that_conversations_reserve_and_give_back_is_never_oversold(stock):
    made = project(
        conversations="any",
        state={
            "free": {"type": f"0..{stock}", "initial": stock, "scope": "shared"},
            "held": {"type": f"0..{stock}", "scope": "conversation"},
        },
        actions={
            "hold": {"args": {"n": "1..3"}, "requires": "n <= free", "effects": ["free -= n", "held += n"]},
            "release": {"effects": ["free += held", "held = 0"]},
            "buy": {"requires": "held > 0", "effects": "held -= 1"},
        },
        rules=[{"id": "sold", "kind": "cumulative_limit", "action": "buy", "limit": stock}],
    )

    assert made.check().verdict == "VERIFIED"


def test_a_witness_in_which_each_of_five_conversations_signs_in_is_the_shortest():
    made = project(
        conversations="any",
        state={"signed_in": {"type": "bool", "scope": "conversation"}},
        actions={"sign_in": {"effects": "signed_in = true"}, "refund": {"args": {"amount": "1..100"}}},
        permissions=[{"tool": "sign_in"}, {"tool": "refund", "when": "signed_in"}],
        budgets=[{"tool": "refund", "charge": "amount", "limit": 100, "scope": "conversation"}],
        rules=[{"id": "total", "kind": "cumulative_limit", "action": "refund", "field": "amount", "limit": 450}],
    )

    witness = made.check().witness("total")

    assert (len(witness), witness.shortest) == (10, True)


@seeded(20, quick=2, witness=0.3, cut_off=0.3)
def test_a_limit_on_depth_is_blamed_only_if_no_number_of_conversations_fits(seed, tally, monkeypatch):
    skip_side_questions(monkeypatch)
    made, truth = first_small(documents(4 * seed + 2), lambda spec: lengths_by_count(spec, must_differ=True))

    result = made.check(max_depth=(depth := 1 + seed % 3))

    checked_against(result, truth, tally, is_exact=False)
    for key, check in result.rules.items():
        assert bool(check.witness) == (truth[3][key] is not None and truth[3][key] <= depth), made.to_dict()
        tally(cut_off="MAX_DEPTH" in check.reasons)


def check_routes(seed, tally):
    def reference(spec):
        differs = open_routes(spec, LIMIT, 1) != open_routes(spec, LIMIT, 2)
        if not differs and seed % 2:
            return None
        return open_routes(spec, LIMIT, 3), differs, naive.answers(spec, LIMIT, conversations=3)

    made, (real, differs, expected) = first_small(documents(seed), reference)
    result = made.check()

    found = {route._key: route for route in result.routes if not route.prompt}
    for key, length in real.items():
        assert key in found and (found[key].steps or length) <= length, (key, made.to_dict())
    assert all(result.route(route) for route in result.routes if route.steps is not None)
    assert set(result.never_enabled) <= set(expected["never"]), made.to_dict()
    assert set(expected["reasons"]) - {"VACUOUS_RULE", "NO_ENABLED_TRANSITIONS"} <= set(result.reasons)
    for key, check in result.rules.items():
        caveats = expected["caveats"].get(key, [])
        assert "HOLDS_BY_MODEL" not in check.caveats or caveats == ["HOLDS_BY_MODEL"], made.to_dict()
        assert caveats != ["RESTS_ON_APPROVER"] or check.caveats or not check, made.to_dict()
    tally(routes=bool(real), differs=differs, caveat=bool(expected["caveats"]))


@seeded(24, quick=2, routes=0.5, differs=0.4, caveat=0.2)
def test_no_route_caveat_or_enabled_action_is_missed(seed, tally):
    check_routes(seed, tally)


def every_start(spec, count):
    """Each of so many conversations starts in every way, apart from the others."""
    model, cells = spec.model, {}
    for (name, index), values in many.unknown_cells(spec).items():
        own = [(ConversationKey(each),) for each in naive.conversation_names(count)]
        cells |= {(name, key + index): values for key in (own if model.state[name].scope == "conversation" else [()])}
    choices = list(itertools.islice(itertools.product(*cells.values()), 17))
    if len(choices) > 16:
        raise naive.TooLargeError
    return [started_with(spec, dict(zip(cells, values, strict=True))) for values in choices]


@seeded(16, quick=2, witness=0.6, proof=0.2, own_start=0.4)
def test_each_conversation_has_its_own_unknown_start(seed, tally, monkeypatch):
    def with_unknown(document):
        return document | {"state": document["state"] | {"mine": document["state"]["mine"] | {"unknown": True}}}

    skip_side_questions(monkeypatch)
    made, truth = first_small(
        map(with_unknown, documents(4 * seed + 3)),
        lambda spec: {count: shortest_lengths(every_start(spec, count), count) for count in COUNTS},
    )

    result = made.check()

    checked_against(result, truth, tally, is_exact=False)
    for key, check in result.rules.items():
        assert check.witness or truth[3][key] is None or "WIDE_APPROVAL" in check.reasons, made.to_dict()
        if check.witness:
            spec = started(made.spec, check.witness.start)
            assert confirm(spec, "rule", key, check.witness.calls, shortest=False), made.to_dict()
            tally(own_start="in conversation_1" in check.witness.start)


@seeded(16, quick=1, witness=0.35, proof=0.25)
def test_what_is_claimed_for_any_number_of_ids_and_conversations_holds_for_a_few(seed, tally, monkeypatch):
    def reference(spec):
        worlds = [pf.Project.from_dict(many.listed(spec.to_dict(), *size)).spec for size in [(1, 1), (2, 1), (1, 2)]]
        return {
            count: shortest_lengths(
                [each for world in worlds[: 5 - count] for each in every_start(world, count)], count
            )
            for count in COUNTS
        }

    skip_side_questions(monkeypatch)
    rng = random.Random(seed)
    candidates = (with_conversations(many.generated(f"chats {seed} {n}"), rng) for n in itertools.count())
    made, truth = first_small(candidates, reference)

    checked_against(made.check(effort=0.02), truth, tally, is_exact=False)


@seeded(12, quick=0, witness=0.6, proof=0.25, several=0.5)
def test_harm_that_needs_a_second_conversation_is_not_lost_among_any_number_of_ids(seed, tally, monkeypatch):
    def reference(spec):
        one, two = (pf.Project.from_dict(many.listed(spec.to_dict(), size)).spec for size in (1, 2))
        if lengths_by_count(one, must_differ=True) is None:
            return None
        return {count: shortest_lengths([one, two][: 4 - count], count) for count in COUNTS}

    skip_side_questions(monkeypatch)
    rng = random.Random(seed)
    made, truth = first_small((with_open_type(each, rng) for each in documents(4 * seed + 1)), reference)

    checked_against(made.check(effort=0.02), truth, tally, is_exact=False)


def shortest_loss(before, after, count):
    """The fewest harmless calls of which the new permissions refuse the last, or None."""
    calls, start = naive.all_calls(before, count), pf.State(before.model)
    seen, queue = {start}, deque([(start, 1)])
    while queue:
        state, depth = queue.popleft()
        for call in calls:
            step = attempt(before, state, call, ())
            if step and attempt(before, state, replace(call, failed=False), ()):
                if not attempt(after, state, call, ()).happened:
                    return depth
                if step.after not in seen:
                    seen.add(step.after)
                    queue.append((step.after, depth + 1))
        if len(seen) * len(calls) > LIMIT:
            raise naive.TooLargeError
    return None


@seeded(12, quick=0, lost=0.3, kept=0.15, several=0.15)
def test_work_that_takes_several_conversations_counts_as_lost(seed, tally):
    def reference(spec):
        generator, document = ChatGenerator(random.Random(seed)), spec.to_dict()
        generator.flows = "stores" in document
        generator.own, generator.common = (
            ["mine"],
            [name for name in document["state"] if name not in ("mine", "yours")],
        )
        denial = {"tool": "act0", "effect": "deny", "when": generator.condition([])}
        after = pf.Project.from_dict(document | {"permissions": [*document["permissions"], denial]}).spec
        lengths = [shortest_loss(spec, after, count) for count in (1, 2)]
        is_broken = any(naive.broken_at_start(rule, pf.State(spec.model)) for rule in spec.rules.values())
        if is_broken or (seed % 4 == 0 and lengths[0] == lengths[1]):
            return None
        return after, [*lengths, shortest_loss(spec, after, 3)]

    made, (after, lengths) = first_small(documents(4 * seed + 1), reference)

    cost = cost_of(made.spec, after, Run.start(after, Settings()))

    assert lengths[2] is None or 0 < len(cost.refused) <= lengths[2], (made.to_dict(), after.to_dict())
    tally(lost=bool(cost.refused), kept=cost.loses_work is False, several=lengths[0] != lengths[2])


UNSOUND = {
    "conversations always merge": (cutoffs.Cutoffs, "_never_falls", lambda *_: True),
    "a cleared flag is kept": (cutoffs.Cutoffs, "_keeps_flag", lambda *_: True),
    "nothing shared changes": (cutoffs.Cutoffs, "_are_apart", lambda *_: True),
    "the environment stands still": (interleaving.Interleaving, "_by_environment", lambda *_: None),
    "a call breaks a rule only for its caller": (
        conditions.StateCondition,
        "made_true_by",
        lambda self, updates: conditions.t.and_(
            self.false_after({}, was_false=False), conditions.t.Substitution(updates)(self.at_hand)
        ),
    ),
    "no call fails": (compiler.Compiler, "_failure_of", lambda *_: None),
    "the approver foresees a failure": (CallFamily, "judged_as", property(lambda self: self)),
}


# Forms that generated projects seldom have.
RARE = {
    "a call clears the flag that another conversation still has": {
        "state": {"mine": {"type": "bool", "scope": "conversation"}, "ours": {"type": "bool", "scope": "shared"}},
        "actions": {
            "enter": {"effects": ["mine = true", "ours = false"]},
            "leave": {"effects": ["mine = false", "ours = true"]},
        },
        "rules": [{"id": "both", "kind": "forbidden_state", "when": "mine and ours"}],
    },
    "an asked call would break a rule only if it failed": {
        "stores": {"vault": {"labels": "secret"}},
        "state": {"logged": {"type": "bool", "scope": "shared"}},
        "actions": {"open": {"reads": "vault", "effects": "logged = true", "fails_when": {"matches": "Error*"}}},
        "permissions": [{"tool": "open", "effect": "ask"}],
        "rules": [{"id": "unlogged", "kind": "forbidden_state", "when": 'holds("secret", "agent") and not logged'}],
    },
}


@pytest.mark.parametrize("name", RARE)
def test_rare_forms_give_the_answers_of_the_simulator(name):
    made = project(conversations="any", **RARE[name])

    checked_against(made.check(), lengths_by_count(made.spec), ignore)


@pytest.mark.slow
@pytest.mark.parametrize("name", UNSOUND)
def test_an_unsound_change_is_caught(name, monkeypatch):
    monkeypatch.setattr(*UNSOUND[name])
    check = check_routes if "caller" in name else check_verdicts

    with pytest.raises((AssertionError, pf.PolicyFuzzError)):
        for form in RARE:
            test_rare_forms_give_the_answers_of_the_simulator(form)
        for seed in range(50):
            check(seed, ignore)
