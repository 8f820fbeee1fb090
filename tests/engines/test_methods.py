"""Algebra, boxes, packing and clusters on small random systems, against a search that makes every call everywhere."""

import importlib
import math
import random
from dataclasses import replace
from operator import mul, sub

import pytest
from support import naive
from support.seeds import seeded
from support.terms import condition, number
from system.test_slicing import enabled, free_of_charge, meets, random_question, reachable, shortest, starts

from policyfuzz.base.codes import Code
from policyfuzz.engines import arithmetic, coverability, explicit, symbolic
from policyfuzz.engines import portfolio as auto
from policyfuzz.engines.coverability.boxes import Boxes
from policyfuzz.engines.coverability.search import never_met
from policyfuzz.engines.incidence import incidence_matrix, never_raised
from policyfuzz.engines.mutexes.groups import pack
from policyfuzz.engines.place_invariants import linear_invariants, positive_sums
from policyfuzz.engines.protocol import SECOND, Effort, Found, GaveUp, Proof, Stats, conclude
from policyfuzz.engines.symbolic import relations
from policyfuzz.engines.symbolic.space import TooManyNodesError
from policyfuzz.system import terms as t
from policyfuzz.system.transitions import ALL_SHARED, IntVariable, Move, System, Target

EFFORT = Effort(10 * SECOND, lambda: None)
QUICK = replace(EFFORT, work=SECOND // 4)  # the memory set aside for diagrams follows the work


def reads_of(variables):
    return [t.var(n, each.low, each.high) for n, each in enumerate(variables)]


def in_range(variables, tests, updates, params=()):
    ranges = [t.between(value, *variables[n][:2]) for n, value in updates.items()]
    return Move(params, t.all_of([*tests, *ranges]), tuple(updates.items()))


def counters(seed):
    """Tokens that are passed on, made, transferred and reset, with caps that bind and some tests for zero."""
    rng = random.Random(seed)
    lows = [rng.choice([0, 0, 0, -1, 2]) for _ in range(5)]
    variables = tuple(
        IntVariable(low, low + rng.randint(1, 4), rng.choice([low] * 6 + [low + 1] * 5 + [None])) for low in lows
    )
    counts = [t.subtract(read, low) for read, low in zip(reads_of(variables), lows, strict=True)]

    def move():
        a, b, c, d = rng.sample(range(5), 4)
        updates = {a: t.subtract(counts[a], 1), b: t.add(counts[b], rng.choice([1, 1, 1, 2]))}
        transfer, capped = {c: 0, d: t.add(counts[c], counts[d])}, {c: t.add(counts[c], 1)}
        updates |= rng.choice([{}, {}, {}, transfer, transfer, {c: 0}, capped])
        updates = {n: t.add(value, lows[n]) for n, value in updates.items()}
        if rng.random() < 0.15:
            updates[b] = t.minimum(updates[b], variables[b].high)
        return in_range(variables, rng.choice([[], [], [t.at_most(1, counts[d])], [t.equal(counts[d], 0)]]), updates)

    def enough():
        a, b, c = rng.sample(counts, 3)
        return t.and_(t.at_most(rng.randint(1, 2), a), t.at_most(rng.randint(0, 2), rng.choice([b, t.add(b, c)])))

    lasts = (Move((), enough()),) if rng.random() < 0.3 else ()
    return System(variables, tuple(move() for _ in range(rng.randint(2, 6))), ALL_SHARED), Target(enough(), lasts)


def flags(seed):
    """Things that are each in one place, loose flags, and now and then a move that breaks the pattern."""
    rng = random.Random(seed)
    places = [[0, 1, 2], [3, 4, 5, 6]]
    variables = tuple(IntVariable(0, 1, None if rng.random() < 0.02 else int(n in (0, 3))) for n in range(9))
    reads = reads_of(variables)

    def literal():
        return rng.choice([read := rng.choice(reads), read, t.not_(read)])

    def move():
        here, there = rng.sample(rng.choice(places), 2)
        updates = {here: 0} | ({there: 1} if rng.random() < 0.9 else {})
        updates |= {rng.choice([7, 8]): rng.randint(0, 1)} if rng.random() < 0.5 else {}
        updates |= {rng.randrange(9): rng.choice([0, 0, 1, literal()])} if rng.random() < 0.15 else {}
        tests = [reads[here], *rng.choice([[], [], [literal()], [t.or_(literal(), literal())]])]
        return in_range(variables, tests, updates)

    def aim():
        return t.and_(rng.choice(reads[1:3]), rng.choice(reads[4:]), rng.choice([t.TRUE, literal()]))

    lasts = (Move((), aim()),) if rng.random() < 0.3 else ()
    return System(variables, tuple(move() for _ in range(rng.randint(6, 16))), ALL_SHARED), Target(aim(), lasts)


def refunds(seed):
    """One call picks any set of items, changes their status and adds up their prices. Some forget a test."""
    rng = random.Random(seed)
    last = rng.choice([1, 2])
    variables = (*[IntVariable(0, last, rng.choice([0] * 9 + [None])) for _ in range(3)], IntVariable(0, 12, 0))
    *statuses, total = reads_of(variables)
    picked, prices = [t.param(n, 0, 1) for n in range(3)], [rng.randint(1, 3) for _ in range(3)]

    def move(before, after, sign):
        tests = [t.or_(t.not_(p), t.equal(s, before)) for p, s in zip(picked, statuses, strict=True)]
        paid = t.add(total, *(t.ite(p, sign * price, 0) for p, price in zip(picked, prices, strict=True)))
        updates = {n: t.ite(picked[n], after, statuses[n]) for n in range(3)} | {
            3: rng.choice([paid, t.minimum(paid, 5)])
        }
        return in_range(variables, [test for test in tests if rng.random() < 0.93], updates, (range(2),) * 3)

    moves = [move(0, 1, 1), move(1, 0, -1), move(1, last, 0)][: rng.randint(1, 3)]
    return System(variables, tuple(moves), ALL_SHARED), Target(t.at_most(sum(prices) + rng.randint(0, 1), total))


def fees(seed):
    """Refunds with a fee or a bonus, and write-offs, so that the total is at best bounded by the flags."""
    rng = random.Random(seed)
    begins = [rng.choice([0] * 9 + [None]), 0]
    variables = (
        *[IntVariable(0, 1, each) for each in begins],
        IntVariable(0, 9, 0),
        IntVariable(0, 2, rng.randint(0, 2)),
    )
    *done, total, tip = reads_of(variables)
    picked, prices = [t.param(n, 0, 1) for n in range(2)], [rng.randint(1, 3) for _ in range(2)]

    def move():
        fee, is_done = rng.choice([0, 0, 1, -1]), int(rng.random() < 0.85)
        tests = [t.or_(t.not_(p), t.equal(d, 1 - is_done)) for p, d in zip(picked, done, strict=True)]
        paid = t.add(total, *(t.ite(picked[n], (prices[n] - fee) * (2 * is_done - 1), 0) for n in range(2)))
        paid = rng.choice([paid] * 5 + [total, total, t.minimum(paid, 5), t.add(paid, t.subtract(tip, 1))])
        updates = {n: t.ite(picked[n], is_done, done[n]) for n in range(2)} | {2: paid}
        return in_range(variables, tests if rng.random() < 0.75 else [], updates, (range(2),) * 2)

    return System(variables, (move(), move()), ALL_SHARED), Target(t.at_most(sum(prices) + rng.randint(0, 1), total))


SHAPES = pytest.mark.parametrize("shape", [counters, flags, refunds, fees, random_question])


def judged(system, target, outcome):
    """The kind of the outcome, which must be right."""
    expected = shortest(system, target)
    if isinstance(outcome, Found):
        assert any(meets(system, target, outcome.path, start) for start in starts(system))
        assert len(outcome.path) == len(expected) or not outcome.shortest
    assert expected is None or not isinstance(outcome, Proof)
    return type(outcome)


@SHAPES
@seeded(150, invariant=0.2)
def test_what_algebra_finds_holds_in_every_reachable_state(seed, tally, shape):
    system, _ = shape(seed)
    invariants, states = linear_invariants(system, free_of_charge), reachable(system)

    assert all(t.value_of(each, state, ()) for each in invariants for state in states), seed
    for weights in positive_sums(system, free_of_charge):
        totals = {state: sum(weight * state[n] for n, weight in weights.items()) for state in states}
        assert min(weights.values()) > 0
        assert max(totals.values()) == max(totals[start] for start in starts(system)), seed
    tally(invariant=invariants)


@pytest.mark.parametrize("shape", [counters, refunds, fees])
@seeded(40, claim=0.5)
def test_a_sum_whose_gains_are_outweighed_is_raised_by_no_call(seed, tally, shape):
    rng, (system, _) = random.Random(seed), shape(seed)
    states = [tuple(rng.randint(each.low, each.high) for each in system.variables) for _ in range(30)]
    for move in system.moves:
        changes = incidence_matrix(
            System(system.variables, (move,), ALL_SHARED), reads_of(system.variables), free_of_charge
        )
        steps = {tuple(map(sub, after, state)) for state in states for after in enabled([move], state).values()}
        for weights in ([rng.randint(-3, 1) for _ in system.variables] for _ in range(30)):
            if never_raised(dict(enumerate(weights)), changes, free_of_charge):
                tally(claim=steps)
                assert all(sum(map(mul, weights, step)) <= 0 for step in steps), seed


@pytest.mark.parametrize("most_products", [1, 16])
@seeded(200, enabled=0.35)
def test_the_rows_of_a_move_add_up_to_what_it_changes(seed, tally, most_products, monkeypatch):
    monkeypatch.setattr("policyfuzz.engines.incidence._MOST_PRODUCTS", most_products)
    variables = (IntVariable(0, 1, None), IntVariable(0, 1, None), IntVariable(-1, 2, None))
    ranges = {n: each[:2] for n, each in enumerate(variables)}
    rng = random.Random(seed)
    guard, flag, count = (kind(rng, ranges, {}, 2)[0] for kind in (condition, condition, number))
    system = System(variables, (move := in_range(variables, [guard], {0: flag, 2: count}),), ALL_SHARED)
    changes = incidence_matrix(system, reads_of(variables), free_of_charge)

    for state in (state for state in starts(system) if t.value_of(move.guard, state, ())):
        tally("enabled")
        after = list(state)
        for product, row in changes.moves[0].items():
            for n, factor in row:
                after[n] += factor * math.prod(t.value_of(term, state, ()) for term in product)
        for n, real in enumerate(move.apply(state, ())):
            assert real == after[n] or (n in changes.capped and real < after[n]), seed


def test_one_loss_does_not_outweigh_two_gains():
    variables = (IntVariable(0, 1, None), IntVariable(0, 1, None), IntVariable(0, 9, 5))
    a, b, total = reads_of(variables)
    system = System(variables, (in_range(variables, [], {2: t.add(total, a, b, -1)}),), ALL_SHARED)

    assert not never_raised({2: 1}, incidence_matrix(system, [a, b, total], free_of_charge), free_of_charge)


@SHAPES
@seeded(40, witness=0.1, proof=0.05)
def test_what_is_left_out_for_being_too_large_costs_no_answer_its_truth(seed, tally, shape, monkeypatch):
    limits = {
        "coverability.boxes._MOST_BOXES": 1,
        "incidence._MOST_PRODUCTS": 1,
        "mutexes.pairs._MOST_FACTS": 9,
        "place_invariants._MOST_SUMS": 0,
    }
    for name, limit in limits.items():
        monkeypatch.setattr(f"policyfuzz.engines.{name}", limit)
    system, target = shape(seed)
    packed, states = pack(system, [target], free_of_charge), reachable(system)
    ((outcome, _),) = packed.restore(coverability.search(packed.system, packed.targets, EFFORT).outcomes)

    judged(system, target, outcome)
    for invariant in linear_invariants(system, free_of_charge):
        assert all(t.value_of(invariant, state, ()) for state in states), seed
    tally(witness=isinstance(outcome, Found), proof=isinstance(outcome, Proof))


@seeded(300, inside=0.35, outside=0.3)
def test_boxes_hold_just_the_states_of_a_small_condition(seed, tally):
    variables = (IntVariable(0, 1, None), IntVariable(-1, 2, None), IntVariable(1, 4, None))
    ranges = {n: each[:2] for n, each in enumerate(variables)}
    rng = random.Random(seed)
    term, meaning = rng.choice([condition, number])(rng, ranges, {}, 1)
    sign, bound = rng.choice([(1, 1), (-1, 0), (1, 3), (-1, -2)])
    union = Boxes(variables, free_of_charge).at_least(term, sign, bound)

    for state in starts(System(variables, (), ALL_SHARED)):
        sides = [room for n, value in enumerate(state) for room in (value - ranges[n][0], ranges[n][1] - value)]
        is_held = any(all(sides[side] >= least for side, least in box.items()) for box in union)
        tally(inside=is_held, outside=not is_held)
        assert is_held == (sign * meaning(state, ()) >= bound), seed


@SHAPES
@seeded(150, witness=0.15, proof=0.15, decided=0.86)
def test_the_boxes_engine_is_right_and_decides_most(seed, tally, shape):
    system, target = shape(seed)
    ((outcome, _),) = coverability.search(system, [target], EFFORT).outcomes
    judged(system, target, outcome)
    tally(witness=isinstance(outcome, Found), proof=isinstance(outcome, Proof), decided=not isinstance(outcome, GaveUp))


@SHAPES
@seeded(150, proof=0.15)
def test_following_the_peaks_proves_only_what_is_true(seed, tally, shape):
    system, target = shape(seed)
    tally(proof=shape in (refunds, fees))  # The method may prove nothing of these, but must not err on them.
    if never_met(system, {0: target}, 1 + seed % 3, free_of_charge):
        tally("proof")
        assert shortest(system, target) is None, seed


@SHAPES
@seeded(150, fewer_variables=0.15, fewer_moves=0.15)
def test_packing_keeps_the_shortest_paths_and_adds_none(seed, tally, shape):
    system, target = shape(seed)
    packed = pack(system, [target], free_of_charge)
    path = shortest(packed.system, packed.targets[0])

    ((outcome, _),) = packed.restore([(Proof() if path is None else Found(path, shortest=True), Stats("plain"))])

    judged(system, target, outcome)
    assert not packed.has_every_state or len(reachable(packed.system)) == len(reachable(system)), seed
    if path:
        # Only systems of flags are sure to shrink.
        tally(fewer_variables=shape is not flags or len(packed.system.variables) < len(system.variables))
        tally(fewer_moves=shape is not flags or not packed.has_every_state)


@SHAPES
@seeded(15, witness=0.15, proof=0.1)
def test_the_arithmetic_engine_is_right(seed, tally, shape):
    system, target = shape(seed)
    ((outcome, _),) = arithmetic.search(system, [target], EFFORT).outcomes

    assert judged(system, target, outcome) is not GaveUp, seed
    tally(witness=isinstance(outcome, Found), proof=isinstance(outcome, Proof))


@pytest.fixture
def clustered_levels(monkeypatch):
    """Bundles from the first level on, and no chaining, which uses none."""
    module = importlib.import_module("policyfuzz.engines.symbolic.search")
    monkeypatch.setattr(module, "_WORK_BEFORE_CLUSTERING", 0)
    monkeypatch.setattr(module.SymbolicSearch, "_chain", lambda _: iter(()))


@SHAPES
@pytest.mark.parametrize("most_nodes", [25, 2000])
@seeded(25, witness=0.1, proof=0.1)
def test_levels_by_clusters_give_the_shortest_paths(seed, tally, shape, most_nodes, monkeypatch, clustered_levels):
    monkeypatch.setattr(relations, "_MOST_NODES", most_nodes)
    system, target = shape(seed)
    ((outcome, stats),) = symbolic.search(system, [target], replace(QUICK, run_to_end=seed % 2 == 0)).outcomes

    assert judged(system, target, outcome) is not GaveUp, seed
    assert not stats.complete or stats.states == len(reachable(system)), seed
    tally(witness=isinstance(outcome, Found), proof=isinstance(outcome, Proof))


@seeded(30, witness=0.15, proof=0.3)
def test_no_move_is_lost_if_the_nodes_run_out_while_moves_are_clustered(seed, tally, monkeypatch, clustered_levels):
    def refuse(*_):
        raise TooManyNodesError

    monkeypatch.setattr(relations.Cluster, "joined", refuse)
    system, target = flags(seed)
    ((outcome, _),) = symbolic.search(system, [target], QUICK).outcomes

    assert judged(system, target, outcome) is not GaveUp, seed
    tally(witness=isinstance(outcome, Found), proof=isinstance(outcome, Proof))


def scrambled(size):
    """Sets of flags are swapped for each other: few states, with many calls in each."""
    variables = tuple(IntVariable(0, 1, 0) for _ in range(size))
    reads, picked = reads_of(variables), [t.param(n, 0, 1) for n in range(size)]
    updates = {n: t.ite(picked[n], t.not_(reads[n - 1]), reads[n - 1]) for n in range(size)}
    move = in_range(variables, [t.equal(t.add(*picked), 2)], updates, (range(2),) * size)
    return System(variables, (move,), ALL_SHARED), Target(t.equal(t.add(*reads), 3))


@pytest.mark.parametrize(("spare", "kind"), [(1.05, Proof), (0.2, GaveUp)])
def test_auto_gives_listing_all_the_work_last_unless_that_is_plainly_too_little(spare, kind, monkeypatch):
    system, target = scrambled(12)
    effort = replace(EFFORT, work=int(explicit.search(system, [target], EFFORT).work * spare), overtime=True)
    listings = []

    def engine_named(name):
        def search(system, targets, effort):
            if name != "explicit":
                return conclude({}, 1, GaveUp(Code.MAX_WORK), Stats(name, work=effort.work))
            listings.append(effort.work)
            return explicit.search(system, targets, effort)

        return search

    monkeypatch.setattr(auto, "engine_named", engine_named)
    search = auto.search(system, [target], effort)

    assert type(search.outcomes[0][0]) is kind
    assert (listings[-1] == effort.work) == (kind is Proof)
    assert search.work <= effort.work


@pytest.mark.parametrize("engine", ["explicit", "symbolic", "boxes"])
@seeded(40, witness=0.2, proof=0.4)
def test_auto_answers_for_the_system_it_was_given_after_packing(seed, tally, engine, monkeypatch):
    monkeypatch.setattr(auto, "_turns", lambda *_: [("pack", 1, None), (engine, 1, None), ("explicit", 1, None)])
    monkeypatch.setattr(auto, "_MANY_FLAGS", 0)
    system, targets = flags(seed)[0], [flags(seed)[1], flags(seed + 1)[1]]
    states = reachable(system)

    for target, (outcome, stats) in zip(targets, auto.search(system, targets, EFFORT).outcomes, strict=True):
        assert judged(system, target, outcome) is not GaveUp, seed
        assert not stats.complete or stats.states == len(states), seed
        assert all(any(t.value_of(system.moves[n].guard, each, ()) for each in states) for n in stats.fired or ())
        tally(witness=isinstance(outcome, Found), proof=isinstance(outcome, Proof))


@seeded(60, witness=0.25, proof=0.35)
def test_generated_projects_give_the_naive_answers_when_packing_and_boxes_go_first(seed, tally, monkeypatch):
    turns = [("pack", 1, None), ("boxes", 1, SECOND // 20), ("explicit", 1, None)]
    monkeypatch.setattr(auto, "_turns", lambda *_: turns)
    monkeypatch.setattr(auto, "_MANY_FLAGS", 0)
    project, expected = naive.small_project(f"boxes {seed}")

    assert naive.summary(project.check()) == expected, project.to_dict()
    tally(*naive.kinds_of_answer(expected))
