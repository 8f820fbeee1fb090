"""Where a model converted from another format keeps that format's rules. A top-level key in the project says which."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    has_free_roles: bool = False  # an actor may have no role, and a role may end in *
    has_plain_names: bool = False  # braces in a resource are text, and a variable may be called actor
    allows_idle_entries: bool = False  # an unknown name in a permission only warns, and a free budget does not


_BY_KEY = {"policy_lab": Conventions(has_free_roles=True, has_plain_names=True, allows_idle_entries=True)}


def conventions_of(sections: Collection[str]) -> Conventions:
    return next((each for key, each in _BY_KEY.items() if key in sections), Conventions())
