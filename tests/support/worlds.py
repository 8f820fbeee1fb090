"""What is true of a project in each small world, where its open types are listed, and whether a result agrees."""

from typing import NamedTuple

import pytest

import policyfuzz as pf
from support import internals, many

PROOFS = ("VERIFIED", "UNREACHABLE")
_LISTING = {"engine": "explicit", "max_states": 60_000, "max_transitions": 3_000_000, "effort": 0.01}


def sizes_of(document, most):
    """How many users and orders each world has, smallest first."""
    count = sum(each == "any" for each in document["types"].values())
    uneven = [(1, 1), (2, 1), (1, 2), (2, 2), (1, 3), (3, 1), (2, 3), (3, 3)]
    return [[()], [(n + 1,) for n in range(most)], [each for each in uneven if sum(each) <= most + 2]][count]


def listed_spec(document, sizes):
    return pf.Project.from_dict(many.listed(document, *sizes)).spec


class Breaches(NamedTuple):
    """By the id of a rule or goal."""

    lengths: dict  # the fewest steps in any world, or None
    first_world: dict  # the position of the first world with a witness
    holding: set  # no world has a witness, and in some a search was needed to show that
    overflows: bool


def breaches(document, most, *, reduce=False):
    """By the explicit engine, which is held to the naive search and is quick enough for these."""
    lengths, first_world, searched, overflows = {}, {}, set(), False
    for position, sizes in enumerate(sizes_of(document, most)):
        with pytest.MonkeyPatch.context() as patch:
            internals.skip_side_questions(patch)
            result = pf.Project.from_dict(many.listed(document, *sizes)).check(**_LISTING, reduce=reduce)
        overflows |= "OUT_OF_RANGE" in result.reasons
        for key, check in {**result.rules, **result.goals}.items():
            own = lengths.setdefault(key, [])
            if check.witness:
                own.append(len(check.witness))
                first_world.setdefault(key, position)
            elif check.status in PROOFS and check.method.engine != "reduction":
                searched.add(key)
    shortest = {key: min(own, default=None) for key, own in lengths.items()}
    return Breaches(shortest, first_world, searched - first_world.keys(), overflows)


def with_rules(document, keys):
    return document | {"rules": [each for each in document["rules"] if each["id"] in keys] or document["rules"][:1]}


def sharpened(rng, document, most, *, broken, holding):
    """Keep so many rules that hold, and so many that are broken latest: only with many ids, or after many steps.

    Most random rules are broken at once or never, and a false proof would not show on those.
    """
    found = breaches(document, most, reduce=True)
    late = sorted(found.first_world, key=lambda key: -2 * found.first_world[key] - found.lengths[key])
    held = rng.sample(sorted(found.holding), min(holding, len(found.holding)))
    return with_rules(document, [*late[:broken], *held])


def assert_no_claim_is_wrong(result, bounds, truth, document):
    real, overflows = truth
    for key, check in {**result.rules, **result.goals}.items():
        if check.status in PROOFS:
            assert real[key] is None and not overflows, (key, document)
        elif real[key] is not None:
            least = len(check.witness) if check.witness and check.witness.shortest else bounds.get(key, 0)
            assert real[key] >= max(least, bounds.get(key, 0)), (key, document)
