"""Tests on generated inputs. A seed may give an input on which nothing could go wrong, so each test counts the others.

    @seeded(40, proof=0.3)
    def test_a_proof_is_true(seed, tally):
        ...
        tally(proof=is_proven)

This tries 40 seeds, and fails unless 30% of them led to a proof. POLICYFUZZ_SEEDS=20 tries twenty times as many.
"""

import functools
import inspect
import os
from collections import Counter

import pytest


def seeded(count, *, quick=None, **shares):
    """Make two tests of one: the first `quick` seeds (by default a tenth), and the rest, which is marked slow.

    The first are too few to have a share, so they need only have exercised something.
    """
    assert shares and all(shares.values()), "say what the seeds must exercise"
    quick = max(1, count // 10) if quick is None else quick
    every = range(count * int(os.environ.get("POLICYFUZZ_SEEDS", "1")))
    first, rest = every[:quick], every[quick:]
    batches = [pytest.param(first, id="first seeds")] if first else []
    batches += [pytest.param(rest, id="other seeds", marks=pytest.mark.slow)] if rest else []

    def decorate(test):
        @functools.wraps(test)
        def run(seeds, **fixtures):
            counts = Counter(name for seed in seeds for name in _exercised_by(test, seed, fixtures))
            assert counts, f"none of {len(seeds)} seeds exercised the test"
            if seeds == (rest or first):
                too_rare = {name: counts[name] for name, share in shares.items() if counts[name] < share * len(seeds)}
                assert not too_rare, f"too few of {len(seeds)} seeds exercised the test: {too_rare}"

        # pytest reads the signature to learn which fixtures to pass.
        names = ["seeds", *(name for name in inspect.signature(test).parameters if name not in ("seed", "tally"))]
        run.__signature__ = inspect.Signature([inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in names])
        return pytest.mark.parametrize("seeds", batches)(run)

    return decorate


def _exercised_by(test, seed, fixtures):
    """Run one seed, with a folder and patches of its own, and name what it exercised."""
    exercised = set()

    def tally(*names, **conditions):
        exercised.update(names, (name for name, holds in conditions.items() if holds))

    with pytest.MonkeyPatch.context() as patch:
        own = {"monkeypatch": patch} if "monkeypatch" in fixtures else {}
        if "tmp_path" in fixtures:
            own["tmp_path"] = fixtures["tmp_path"] / f"seed-{seed}"
            own["tmp_path"].mkdir()
        try:
            test(seed=seed, tally=tally, **fixtures | own)
        except Exception as error:
            error.add_note(f"The seed was {seed}.")
            raise
    print(f"seed {seed} exercised:", *sorted(exercised))
    return exercised
