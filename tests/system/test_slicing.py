"""Slicing and narrowing on small random systems, against a plain search that makes every call in every state."""

import itertools
import random

from support.seeds import seeded
from support.terms import condition, number

from policyfuzz.system import slicing
from policyfuzz.system import terms as t
from policyfuzz.system.parameters import narrow
from policyfuzz.system.slicing import Slicer, constants
from policyfuzz.system.transitions import ALL_SHARED, Firing, IntVariable, Move, MovePath, System, Target

BOUNDS = {0: (0, 1), 1: (0, 1), 2: (0, 2), 3: (0, 3)}


def free_of_charge(_):
    pass


def random_move(rng):
    """It reads few variables, so that there is something to slice away."""
    written = rng.sample(sorted(BOUNDS), rng.choice([1, 1, 2]))
    reads = {n: BOUNDS[n] for n in rng.choice([written, written, rng.sample(sorted(BOUNDS), 1)])}
    params = dict.fromkeys(range(rng.randint(0, 2)), (0, 4))
    steps = {n: t.add(t.var(n, *BOUNDS[n]), 1) for n in written}
    updates = tuple((n, rng.choice([steps[n], number(rng, reads, params, 1)[0]])) for n in written)
    in_range = [t.between(value, *BOUNDS[n]) for n, value in updates]
    tests = [condition(rng, reads, params, 1)[0] for _ in range(rng.randint(0, 2))]
    return Move(tuple(rng.choice([range(5), (0, 3, 4)]) for _ in params), t.all_of(tests + in_range), updates)


def random_question(seed):
    rng = random.Random(seed)
    variables = tuple(IntVariable(low, high, None if rng.random() < 0.05 else 0) for low, high in BOUNDS.values())
    system = System(variables, tuple(random_move(rng) for _ in range(rng.randint(3, 9))), ALL_SHARED)
    tests = [t.equal(t.var(n, *BOUNDS[n]), rng.randint(1, BOUNDS[n][1])) for n in rng.sample(sorted(BOUNDS), 2)]
    last = random_move(rng)
    lasts = (Move(last.params, t.and_(last.guard, t.equal(t.var(3, 0, 3), 2))),) if rng.random() < 0.3 else ()
    return system, Target(rng.choice([t.all_of, t.any_of])(tests), lasts)


def starts(system):
    return itertools.product(*(range(low, high + 1) if at is None else [at] for low, high, at in system.variables))


def enabled(moves, state):
    return {
        Firing(index, params): tuple(move.apply(state, params))
        for index, move in enumerate(moves)
        for params in itertools.product(*move.params)
        if t.value_of(move.guard, state, params)
    }


def reachable(system):
    """Each state with a shortest way to it."""
    ways = dict.fromkeys(starts(system), ())
    queue = list(ways)
    for state in queue:
        for firing, after in enabled(system.moves, state).items():
            if after not in ways:
                ways[after] = (*ways[state], firing)
                queue.append(after)
    return ways


def shortest(system, target):
    ways = reachable(system)
    paths = [MovePath(way) for state, way in ways.items() if t.value_of(target.condition, state, ())]
    paths += [MovePath(way, last) for state, way in ways.items() for last in enabled(target.last_moves, state)]
    return min(paths, key=len, default=None)


def meets(system, target, path, state):
    for firing in path.moves:
        if (state := enabled(system.moves, state).get(firing)) is None:
            return False
    return path.last in enabled(target.last_moves, state) if path.last else t.value_of(target.condition, state, ())


def plan_for(system, target):
    return Slicer(system, constants(system, free_of_charge), free_of_charge).plan(target)


@seeded(400, any_met=0.04, all_met=0.02, all_unmet=0.01)
def test_slices_give_a_real_path_of_the_shortest_length_exactly_when_there_is_one(seed, tally):
    system, target = random_question(seed)
    expected, plan = shortest(system, target), plan_for(system, target)
    paths = [each.restore(path) for each in plan.slices if (path := shortest(each.system, each.target)) is not None]
    if plan.needs == "all":
        paths = [MovePath(sum((path.moves for path in paths), ()))] if len(paths) == len(plan.slices) else []

    assert bool(paths) == (expected is not None), seed
    if paths:
        best = min(paths, key=len)
        assert len(best) == len(expected), seed
        assert any(meets(system, target, best, start) for start in starts(system)), seed
    if len(plan.slices) > 1:
        tally(f"{plan.needs}_{'met' if paths else 'unmet'}")


@seeded(300, merged_0=0.1, merged_1=0.1, merged_2=0.05)
def test_merged_last_moves_are_told_apart_again(seed, tally, monkeypatch):
    monkeypatch.setattr(slicing, "LEAST_MERGED", 2)
    rng, (system, _) = random.Random(seed), random_question(seed)
    lasts = tuple(
        Move(shared.params, t.and_(t.equal(t.var(3, 0, 3), value), shared.guard))
        for shared in (random_move(rng), random_move(rng))
        for value in rng.choices(range(4), k=3)
    )
    target = Target(last_moves=lasts)
    expected, slices = shortest(system, target), plan_for(system, target).slices
    paths = [each.restore(path) for each in slices if (path := shortest(each.system, each.target)) is not None]

    assert min(map(len, paths), default=None) == (expected and len(expected)), seed
    for path in paths:
        assert any(meets(system, target, path, start) for start in starts(system)), seed
        for first, each in slices[0].mergers.items():
            if path.last.move in each.positions.values():
                tally(f"merged_{path.last.move - first}")


@seeded(200, constant=0.35)
def test_a_constant_has_its_value_in_every_reachable_state(seed, tally):
    system, _ = random_question(seed)
    fixed = constants(system, free_of_charge)

    assert all(state[n] == value for state in reachable(system) for n, value in fixed.items()), seed
    tally(constant=fixed)


def test_flags_that_wait_for_each_other_are_constant_until_one_can_start():
    first, second = t.var(0, 0, 1), t.var(1, 0, 1)
    flags, waiting = (IntVariable(0, 1, 0),) * 2, (Move((), first, ((1, 1),)), Move((), second, ((0, 1),)))

    assert constants(System(flags, waiting, ALL_SHARED), free_of_charge) == {0: 0, 1: 0}
    assert constants(System(flags, (*waiting, Move((), t.TRUE, ((0, 1),))), ALL_SHARED), free_of_charge) == {}


def test_a_slice_keeps_what_a_guard_reads_and_drops_the_rest():
    moves = (Move((), t.TRUE, ((0, 1),)), Move((), t.var(0, 0, 1), ((1, 1),)), Move((), t.var(1, 0, 1), ((2, 1),)))

    (only,) = plan_for(System((IntVariable(0, 1, 0),) * 3, moves, ALL_SHARED), Target(t.var(1, 0, 1))).slices

    assert (sorted(only.variables), [index for index, _ in only.moves]) == ([0, 1], [0, 1])


@seeded(300, enabled=0.3, narrowed=0.15)
def test_a_narrowed_move_leads_to_the_same_states_by_calls_of_the_original(seed, tally):
    states = list(itertools.product(*(range(low, high + 1) for low, high in BOUNDS.values())))
    move = random_move(random.Random(seed))
    narrowed = narrow(move)
    for state in states:
        whole, kept = enabled([move], state), enabled([narrowed.move] if narrowed else [], state)

        assert set(kept.values()) == set(whole.values()), seed
        for firing, after in kept.items():
            assert whole[Firing(0, narrowed.original_params(firing.params))] == after, seed
        tally(enabled=kept, narrowed=len(kept) < len(whole))


def test_a_wide_amount_that_is_only_compared_keeps_one_value_for_each_stretch():
    amount = t.param(0, 1, 10**9)
    move = Move((range(1, 10**9 + 1),), t.TRUE, ((0, t.at_most(amount, 100)), (1, t.equal(amount, 5000))))

    assert narrow(move).move.params == ((1, 100, 101, 5000, 5001),)


def test_an_amount_that_is_added_keeps_every_value_that_the_guard_allows():
    amount = t.param(0, 1, 1000)
    move = Move((range(1, 1001),), t.at_most(amount, 100), ((0, t.add(t.var(0, 0, 5000), amount)),))

    assert narrow(move).move.params == (range(1, 101),)
