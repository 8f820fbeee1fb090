"""The abstractions that together stand for every number of values.

A loop can tell a world that is smaller than a cast from a larger one, so the smaller ones come one by one. All the ids
of a small type are then followed. Listing them instead would change what a call demands of the other pools.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from policyfuzz.system.worlds.abstraction import Abstractable, Cast, looped_pools
from policyfuzz.system.worlds.demand import NoAbstractionError
from policyfuzz.system.worlds.small import with_ids

_MOST_WORLDS = 40
_MOST_VALUES = 12  # of one pool


def covering(project: Abstractable, cast: Cast) -> Iterator[tuple[Abstractable, Cast]]:
    looped = looped_pools(project.original, project.pools)
    sizes = {pool: range(cast.size(pool)) for pool in looped if pool.open_name}  # 0 is for the cast's size and more
    if (
        any(len(pool.members) < cast.size(pool) for pool in looped if pool.members)
        or any(cast.size(pool) > _MOST_VALUES for pool in project.pools)
        or math.prod(map(len, sizes.values())) > _MOST_WORLDS
    ):
        raise NoAbstractionError
    for choice in itertools.product(*sizes.values()):
        small = {pool: size for pool, size in zip(sizes, choice, strict=True) if size}
        if small and len(small) == len(project.pools):  # with no other pool, it can be exact
            counts = {pool.open_name: size for pool, size in small.items()}
            yield Abstractable(with_ids(project.original, counts), []), Cast(Counter(), Counter())
        else:
            passing = Counter({pool: count for pool, count in cast.passing.items() if pool not in small})
            yield project, Cast(Counter({**cast.followed, **small}), passing)
