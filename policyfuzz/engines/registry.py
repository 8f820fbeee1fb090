"""The engines, by the names that flags and results use. Each is a module of this package with a function `search`."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from policyfuzz.engines.protocol import Effort, Engine, Search
    from policyfuzz.system.transitions import System, Target

EngineName = Literal["auto", "explicit", "symbolic", "arithmetic", "fuzz"]
Stage = EngineName | Literal["boxes"]  # `auto` also has an engine that suits too few systems to be chosen by name
ENGINES: tuple[EngineName, ...] = get_args(EngineName)
_MODULES = {"auto": "portfolio", "boxes": "coverability"}  # where the method has another name than the flag's value


def engine_named(name: Stage) -> Engine:
    """The engine, wrapped so that running out of time, memory or stack while it starts is an outcome and not a crash.

    It is imported only now, since its library is slow to load and the command line reads `ENGINES` for `--help`.
    """
    from policyfuzz.engines.protocol import CUT_SHORT, Stats, conclude, gave_up

    engine: Engine = importlib.import_module(f"policyfuzz.engines.{_MODULES.get(name, name)}").search

    def guarded(system: System, targets: Sequence[Target], effort: Effort) -> Search:
        try:
            return engine(system, targets, effort)
        except CUT_SHORT as error:  # while it was setting up, so it has nothing to keep
            return conclude({}, len(targets), gave_up(error), Stats(name))

    return guarded
