"""How one check is run."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, TypedDict

from policyfuzz.base.errors import UsageError, require_count
from policyfuzz.base.suggestions import suggest
from policyfuzz.engines.registry import ENGINES, EngineName
from policyfuzz.language.spec import Limits
from policyfuzz.simulator.steps import Call


class CheckKeywords(TypedDict, total=False):
    """The fields of `Settings`, for editors and type checkers. A test keeps the two alike."""

    engine: EngineName
    reduce: bool
    max_depth: int | None
    max_states: int | None
    max_transitions: int | None
    timeout: float | None
    effort: float
    seed: int | None
    minimize: bool
    priority: Callable[[Call], float] | None
    fail_on_inconclusive: bool


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords that a check ran with, as attributes. `Project.check` says what each means.

    A limit of None falls back on the project's `limits`, then on the default.
    """

    engine: EngineName = "auto"
    reduce: bool = True
    max_depth: int | None = None
    max_states: int | None = None
    max_transitions: int | None = None
    timeout: float | None = None
    effort: float = 1
    seed: int | None = None
    minimize: bool = True
    priority: Callable[[Call], float] | None = None
    fail_on_inconclusive: bool = False

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise UsageError(f"unknown engine {self.engine!r}; {suggest(str(self.engine), ENGINES)}")
        for name, least in (("max_depth", 0), ("max_states", 1), ("max_transitions", 1)):
            require_count(name, getattr(self, name), least, optional=True)
        if self.seed is not None and type(self.seed) is not int:
            raise UsageError(f"seed must be a whole number, not {self.seed!r}")
        if self.priority is not None and not callable(self.priority):
            raise UsageError("priority must be a function from a call to a number")
        for name in ("timeout", "effort"):
            value = getattr(self, name)
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if not (value is None and name == "timeout") and not (is_number and 0 <= value < math.inf):
                raise UsageError(f"{name} must be a number of at least 0, not {value!r}")
        for name in ("reduce", "minimize", "fail_on_inconclusive"):
            if not isinstance(getattr(self, name), bool):
                raise UsageError(f"{name} must be True or False, not {getattr(self, name)!r}")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Settings:
        """Settings from a caller's keywords. Raises `UsageError`, with a hint, for a name that is not known."""
        known = [each.name for each in fields(cls)]
        for name in keywords:
            if name not in known:
                hint = f"write {name[3:]}=False" if name in ("no_reduce", "no_minimize") else suggest(name, known)
                raise UsageError(f"unknown setting {name!r}; {hint}")
        return cls(**keywords)

    def over(self, limits: Limits) -> Settings:
        """These settings, with each limit that is None taken from a project's `limits`."""
        return replace(self, **{name: value for name, value in asdict(limits).items() if getattr(self, name) is None})
