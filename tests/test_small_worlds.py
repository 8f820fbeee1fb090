"""Proofs, routes, repairs and the guard on generated projects, against exhaustive searches with a few ids."""

import contextlib
import itertools
import random
from collections import deque

import pytest
from support import internals, many, naive, nested, worlds
from support.routes import open_routes
from support.seeds import seeded

import policyfuzz as pf

EFFORT = 0.05  # less work gives fewer answers, never other ones
MOST_CALLS = 6000  # that a naive search may try in one world
MOST_STARTS = 16


def drawn_project(family, seed, make, rules):
    rng = random.Random(f"{family} {seed}")
    return rng, nested.first_valid(make, rng, rules)


@pytest.fixture
def statuses_only(monkeypatch):
    internals.skip_side_questions(monkeypatch)


def claims(document, truth):
    """Check the project, hold the result to the truth, and name the kinds of claim that were tested."""
    result = pf.Project.from_dict(document).check(effort=EFFORT)
    worlds.assert_no_claim_is_wrong(result, {}, (truth.lengths, truth.overflows), document)
    tested = {"late_breach"} if any(truth.first_world.values()) else set()
    for key, check in {**result.rules, **result.goals}.items():
        if check.status in worlds.PROOFS and check.method.engine != "reduction":
            tested |= {"proof", f"proof_by_{check.method.engine}"}
        if check.witness and check.witness.shortest and truth.lengths[key]:
            tested.add("shortest")
    return tested


def with_a_goal(document):
    """The last rule becomes a goal, if it can and is not the only one."""
    *others, last = document["rules"]
    if not others or last["kind"] not in ("forbidden_state", "forbidden_action"):
        return document
    call = {"action": last.get("action"), "when": last["when"]}
    goal = {"workflow": ["a", call]} if "action" in last else {"reach": last["when"]}
    return document | {"rules": others, "goals": [{"id": "goal"} | goal]}


@seeded(22, quick=0, proof=0.05, shortest=0.5, late_breach=0.3)
def test_claims_about_open_types_hold_with_one_to_four_ids(seed, tally, statuses_only):
    rng, drawn = drawn_project("open", seed, nested.open_project, 12)
    document = with_a_goal(worlds.sharpened(rng, drawn, 4, broken=3, holding=2))

    tally(*claims(document, worlds.breaches(document, 4)))


@seeded(16, quick=0, proof=0.4, shortest=0.25, late_breach=0.3)
def test_claims_about_totals_over_ids_hold_with_one_to_four_ids(seed, tally, statuses_only):
    _, document = drawn_project("sums", seed, nested.sums_project, 4)
    tally(*claims(document, worlds.breaches(document, 4)))


@seeded(16, quick=0, proof_by_abstraction=0.2, shortest=0.4)
def test_claims_about_pools_hold_when_every_name_is_listed(seed, tally, statuses_only):
    rng, drawn = drawn_project("pool", seed, nested.pool_project, 8)
    document = worlds.sharpened(rng, drawn, 1, broken=3, holding=2)
    truth = worlds.breaches(document, 1, reduce=True)
    # This action does nothing, but has so many calls that `auto` turns to pools.
    document["types"]["padding"] = [f"pad{n}" for n in range(18)]
    document["actions"]["pad"] = {"args": {"one": "padding", "other": "padding"}}

    tally(*claims(document, truth))


@seeded(12, proof_by_boxes=0.3, proof_by_arithmetic=0.3, shortest=0.6)
def test_claims_about_counters_hold_whichever_method_goes_first(seed, tally, statuses_only, monkeypatch):
    rng, drawn = drawn_project("counters", seed, nested.counter_project, 14)
    document = worlds.sharpened(rng, drawn, 1, broken=4, holding=2)
    truth, tested = worlds.breaches(document, 1), set()

    for method in ("boxes", "arithmetic", "pack"):
        with monkeypatch.context() as patch:
            internals.give_first_turn(method, patch)
            tested |= claims(document, truth)
    tally(*tested)


def starts_in_small_worlds(*documents):
    """The specs of these projects, side by side, for some starts in each world of up to three ids."""
    for sizes in worlds.sizes_of(documents[0], 3):
        starts = (many.every_start(worlds.listed_spec(each, sizes)) for each in documents)
        yield from itertools.islice(zip(*starts, strict=True), MOST_STARTS)


@seeded(6, quick=0, routes_found_and_ruled_out=0.3)
def test_a_baseline_misses_no_route_that_a_small_world_has(seed, tally, tmp_path):
    rng, drawn = drawn_project("routes", seed, nested.open_project, 8)
    document = worlds.sharpened(rng, drawn, 2, broken=2, holding=0)
    project, file = pf.Project.from_dict(document), tmp_path / "accepted.yaml"
    if "OUT_OF_RANGE" in (first := project.check(effort=EFFORT)).reasons:
        return  # nothing is claimed
    accepted = pf.accept(first, reason="known", output=file)
    found = project.check(effort=EFFORT, baseline=file).baseline
    claimed = {(each.rule, each.action) for each in (*accepted, *found.new, *found.undecided)}

    real = set()
    with contextlib.suppress(naive.TooLargeError):
        for (spec,) in starts_in_small_worlds(document):
            real |= {(key.rule, key.by) for key in open_routes(spec, MOST_CALLS)}

    assert real <= claimed, document
    could_be = set(itertools.product(first.rules, document["actions"]))
    tally(routes_found_and_ruled_out=bool(real and could_be - claimed))


def harmless_steps(before, after):
    """Each step of a run that breaks no rule, beside the same call's step after the repair."""
    calls, start = naive.all_calls(before), (pf.State(before.model), pf.State(after.model))
    seen, queue = {start}, deque([start])
    while queue:
        state, repaired_state = queue.popleft()
        for call in calls:
            if (step := internals.attempt(before, state, call, ())).happened and not step.breaks:
                repaired = internals.attempt(after, repaired_state, call, ())
                yield step, repaired
                if (states := (step.after, repaired.after)) not in seen:
                    seen.add(states)
                    queue.append(states)
        if len(seen) * len(calls) > MOST_CALLS:
            raise naive.TooLargeError


@seeded(6, quick=0, repaired=0.3, work_kept=0.05)
def test_a_repair_holds_in_small_worlds_and_loses_no_work_unless_it_says_so(seed, tally):
    rng, drawn = drawn_project("repair", seed, nested.open_project, 8)
    lengths = worlds.breaches(drawn, 2, reduce=True).lengths
    document = worlds.with_rules(drawn, sorted(filter(lengths.get, lengths), key=lambda key: -lengths[key])[:2])
    keep = rng.choice(["work", "work", "edits"])

    repair = pf.Project.from_dict(document).repair(keep=keep, effort=EFFORT, alternatives=0)

    if repair.status != "FOUND" or not repair.edits:
        return
    fixed = document | {key: repair.project.to_dict().get(key, []) for key in ("permissions", "budgets")}
    assert not worlds.breaches(fixed, 3).first_world, (document, repair.edits)
    tally("repaired")
    compared = 0
    with contextlib.suppress(naive.TooLargeError):
        for specs in starts_in_small_worlds(document, fixed) if repair.best.cost.loses_work is False else ():
            for step, repaired in harmless_steps(*specs):
                assert repaired.happened and repaired.asked <= step.asked, (step.call, document, repair.edits)
                compared += 1
    tally(work_kept=compared > 0)


def play_under_a_guard(rng, document):
    """Random calls in one world, past restarts and failed tools. Yields the name of each thing that happens."""
    project = pf.Project.from_dict(document)
    spec = worlds.listed_spec(document, rng.choice(worlds.sizes_of(document, 4)))
    cells = {cell: rng.choice(values) for cell, values in many.unknown_cells(spec).items()}
    start = {name: lambda *index, name=name: cells[name, index] for name, _ in cells}
    if rng.random() < 0.4:
        start |= {f"any {name}": list(spec.model.types[name].values) for name in project.spec.model.open_types}
    guard, world = project.guard(start=start), internals.started_with(spec, cells)
    state = pf.State(world.model)
    for call in rng.choices(naive.all_calls(spec), k=25):
        ruling = guard.admit(call.action, call.args)
        if was_asked := ruling.decision == "REQUIRE_APPROVAL":
            ruling = guard.admit(call.action, call.args, approved=True)
        yield "allowed" if ruling else "refused"
        if ruling:
            step = internals.attempt(world, state, call, ())
            assert step.happened and step.asked <= was_asked, (call, step.reason, document)
            if has_failed := not cells and rng.random() < 0.1:
                guard.failed(ruling)
                yield "failed"
            if not has_failed or rng.random() >= 0.5:  # a tool may fail before or after it acts
                state = step.after
        if rng.random() < 0.15:
            guard = project.guard(guard.dumps(), start=start)


@seeded(50, allowed=0.7, refused=0.5, failed=0.2)
def test_what_a_guard_allows_is_permitted_in_a_world_with_those_ids(seed, tally):
    rng, document = drawn_project("guard", seed, nested.open_project, 1)
    tally(*{event for _ in range(6) for event in play_under_a_guard(rng, document)})


def test_a_loop_under_a_guard_visits_an_id_that_only_the_host_has_named():
    rng, document = drawn_project("guard", 2126, nested.open_project, 1)  # This seed draws such a loop.

    assert "refused" in {event for _ in range(6) for event in play_under_a_guard(rng, document)}
