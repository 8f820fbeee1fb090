"""What is proven is what runs: under many workers, with tools that fail and workers that die, nothing does harm."""

import time

import pytest
from support.deployment import LATER_PARTS, Deployment
from support.seeds import seeded

from policyfuzz.runtime.guard import databases, revealed_cells
from policyfuzz.runtime.guard.flights import Flight, Footprint
from policyfuzz.runtime.guard.store import Transaction

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(databases, "GRACE", 0.05)


@seeded(14, quick=1, unsafe_twin=0.15, busy=0.7, overlapped=0.6, failed=0.5, raised=0.7, killed=0.8, asked=0.07)
def test_the_tools_of_a_verified_project_really_do_no_harm(seed, tally, new_store, tmp_path):
    deployment = Deployment(seed, tmp_path)

    world = deployment.run(new_store())

    counts = world.counts
    print(f"project {deployment.tried} was verified, and under it:", dict(counts))
    assert not world.harms, deployment.document
    assert counts["acted"] >= 5 and counts["replayed"] >= 5 and not counts["ERROR"]
    tally(unsafe_twin=deployment.tried > 1, busy=counts["looked"] >= 30, overlapped=counts["overlapped"] >= 5)
    tally(**{name: counts[name] for name in ("failed", "raised", "killed", "asked")})


@pytest.mark.slow
@pytest.mark.parametrize("part", LATER_PARTS)
def test_enforced_rules_periods_and_results_really_prevent_harm(part, new_store, tmp_path):
    worlds = [Deployment(seed, tmp_path, [part]).run(new_store()) for seed in range(2)]

    assert not any(world.harms or world.counts["ERROR"] for world in worlds)
    assert all(world.counts["acted"] >= 5 for world in worlds)


def let_conflicting_calls_overlap(monkeypatch):
    monkeypatch.setattr(Footprint, "disturbs", lambda *_: False)


def let_go_of_the_database_between_reading_and_writing(monkeypatch):
    commit = Transaction.commit

    def commit_later(rows):
        rows.database.execute("COMMIT")
        time.sleep(0.002)
        rows.database.begin(time.monotonic() + 60)
        commit(rows)

    monkeypatch.setattr(Transaction, "commit", commit_later)


def believe_a_slow_read(monkeypatch):
    monkeypatch.setattr(revealed_cells, "_is_outdated", lambda *_: False)


def apply_effects_at_the_beginning(monkeypatch):
    save = Flight.save

    def save_with_effects(flight, rows):
        save(flight, rows)
        for place, value in flight.stakes.cells.items():
            rows.put(place, [value])

    monkeypatch.setattr(Flight, "save", save_with_effects)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "part"),
    [
        (let_conflicting_calls_overlap, "parcels"),
        (let_conflicting_calls_overlap, "secrets"),
        (let_conflicting_calls_overlap, "wires"),
        (let_conflicting_calls_overlap, "enforced parcels"),
        (believe_a_slow_read, "tracked parcels"),
        (let_go_of_the_database_between_reading_and_writing, "refunds"),
        (apply_effects_at_the_beginning, "sessions"),
    ],
)
def test_a_guard_with_a_fault_is_caught(fault, part, new_store, tmp_path, monkeypatch):
    """One or two seeds are usually enough. The others are there for a machine on which little overlaps."""
    fault(monkeypatch)

    assert any(Deployment(seed, tmp_path, [part]).run(new_store()).harms for seed in range(40))
