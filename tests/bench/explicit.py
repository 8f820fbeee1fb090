"""The explicit engine, with nothing sliced away, beside Policy Lab and SPIN."""

from functools import partial

import policyfuzz as pf
from bench import peers
from bench.measure import best_of, command, table, write_family
from policyfuzz.engines import explicit
from policyfuzz.engines.protocol import Effort
from policyfuzz.system.questions import Compiled

SETTINGS = {"engine": "explicit", "reduce": False}


def _search_seconds(project, runs):
    """The engine alone: every state listed, every rule and goal tested, and the paths rebuilt."""
    compiled, spec = Compiled(project.spec), project.spec
    questions = [*map(compiled.rule, spec.rules.values()), *map(compiled.goal, spec.goals.values())]
    effort = Effort(work=10**15, checkpoint=lambda: None, run_to_end=True)
    return best_of(runs, lambda: explicit.search(compiled.careless, [each.target for each in questions], effort))[0]


def _times(search, whole, peer, theirs):
    return peer, theirs, search, theirs / search, whole, theirs / whole


def _beside_lab(scratch):
    from ifixai.policy_lab import explore_policy

    for family, size in (("tickets", 7), ("tangle", 14)):
        folder = write_family(scratch, family, size)
        project, inputs, rounds = pf.load(folder), peers.lab_inputs(folder), []
        for _ in range(7):  # in turns, so that a busy moment of the machine hits both
            ours, result = best_of(3, partial(project.check, **SETTINGS))
            theirs, report = best_of(1, partial(explore_policy, *inputs))
            rounds.append((_search_seconds(project, 3), ours, theirs))
        search, ours, theirs = map(min, zip(*rounds, strict=True))
        assert (result.verdict, result.stats["states"]) == (report.decision, report.states_discovered)
        yield f"{family} {size}", f"{report.states_discovered:,}", *_times(search, ours, "Policy Lab", theirs), "-"


def _beside_spin(scratch):
    for family, size in (("tickets", 11), ("tangle", 22)):
        folder = write_family(scratch, family, size)
        memory = command(folder, "test", "--engine", "explicit", "--no-reduce").megabytes
        project, rounds = pf.load(folder), []
        for _ in range(3):  # in turns and equally often, or the whole check can seem faster than its own search
            ours, result = best_of(1, partial(project.check, **SETTINGS))
            rounds.append((_search_seconds(project, 1), ours))
        search, ours = map(min, zip(*rounds, strict=True))
        states = result.stats["states"]
        theirs, their_states = peers.spin(folder) or (float("nan"), states)
        assert (result.verdict, states) == ("VERIFIED", their_states)
        yield f"{family} {size}", f"{states:,}", *_times(search, ours, "SPIN `pan`", theirs), memory


def run(scratch):
    header = ["Project", "States", "Peer", "Peer (s)", "Search (s)", "Ratio", "Whole check (s)", "Ratio", "Peak (MB)"]
    large = list(_beside_spin(scratch))  # first, while this process is small: a child starts at its parent's size
    table(header, [*_beside_lab(scratch), *large])
