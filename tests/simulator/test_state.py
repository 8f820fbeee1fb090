"""A state with many changed slots shares most of them with the state before, which must not show."""

import random

from support import project

from policyfuzz.simulator.state import State

LAMPS = project(
    types={"lamp": "0..299"},
    state={"level": {"type": "0..2", "per": "lamp"}},
    actions={"dim": {"args": {"lamp": "lamp", "to": "0..2"}, "effects": "level[lamp] = to"}},
    rules=[{"id": "never", "kind": "forbidden_action", "action": "dim", "when": "to > 1"}],
)


def test_a_long_run_keeps_every_cell_and_reports_each_change():
    rng, simulator, levels = random.Random(1), LAMPS.simulator(), dict.fromkeys(range(300), 0)
    for _ in range(1000):
        lamp, to = rng.randrange(300), rng.randrange(3)

        step = simulator.step("dim", {"lamp": lamp, "to": to})

        assert [(each.before, each.after) for each in step.changes] == [(levels[lamp], to)] * (levels[lamp] != to)
        levels[lamp] = to
        assert step.after.slots == {("cell", "level", (each,)): level for each, level in levels.items() if level}


def test_states_are_equal_however_they_were_reached():
    start, slots = State(LAMPS.spec.model), [("cell", "level", (lamp,)) for lamp in range(300)]

    undone = start.updated(dict.fromkeys(slots, 1)).updated(dict.fromkeys(slots[1:5], 0))
    direct = start.updated(dict.fromkeys([slots[0], *slots[5:]], 1))

    assert undone == direct != start
    assert hash(undone) == hash(direct)
    assert undone.updated(dict.fromkeys(slots, 0)) == start
