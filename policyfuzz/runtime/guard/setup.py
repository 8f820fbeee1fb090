"""A project with the host's options, checked once for any number of guards."""

from __future__ import annotations

import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Unpack

from policyfuzz.base import canonical
from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.language.enforcement import enforcement_data
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import Value, value_text
from policyfuzz.runtime.guard.decision import OPEN, Decider
from policyfuzz.runtime.guard.host import GuardKeywords, Host, checked_assumptions
from policyfuzz.runtime.translation import Translator
from policyfuzz.simulator.ids import counted_types

_PROJECTS = 16  # for so many, what takes time is worked out once and not for each conversation


class Setup:
    def __init__(self, spec: Spec, **options: Unpack[GuardKeywords]) -> None:
        for name in options.keys() - (known := GuardKeywords.__annotations__).keys():
            raise UsageError(f"a guard has no option {name!r}; {suggest(name, known)}")
        self.spec, self.decider = spec, _decider(spec)
        self.counted_types = counted_types(self.decider.enforced)
        self._assume = assume = checked_assumptions(spec.model, options.get("assume"))
        left_open = {
            tool: {name: OPEN, **assume.get(tool, {})}
            for tool, name in self.decider.open_audiences.items()
            if name not in assume and name not in assume.get(tool, {})
        }
        assume |= left_open
        self.host = Host(spec.model, options.get("start"), leave_audiences_open=bool(left_open))
        self.folder = None if (watch := options.get("watch")) is None else _made_folder(watch)

    def translator(self, tool: str, actor: str | None) -> Translator:
        """Two agents may each have a tool of this name. An action's id stands for that one action of its tool."""
        model = self.spec.model
        actions = model.tools.get(tool) or ([model.actions[tool]] if tool in model.actions else [])
        own = [each for each in actions if actor in each.by] or actions
        return Translator({tool: own} if own else {}, {}, self._assume, "")

    @cached_property
    def fingerprint(self) -> str:
        return _fingerprint(self.spec)

    @cached_property
    def classes(self) -> dict[str, Value]:
        arguments = (how for action in self.spec.model.actions.values() for how in action.real_args.values())
        return {value_text(name): name for how in arguments for name, _ in how.classes}


_decider = lru_cache(_PROJECTS)(Decider)


@lru_cache(_PROJECTS)
def _fingerprint(spec: Spec) -> str:
    return canonical.digest(json.dumps(spec.to_dict() | enforcement_data(spec), sort_keys=True))


def _made_folder(watch: Any) -> Path:
    if watch == "":  # as from a setting that was left unset, which must not switch the guard off
        raise UsageError("`watch` is empty; give the folder for the recorded jobs, or None for a guard that refuses")
    try:
        Path(watch).mkdir(parents=True, exist_ok=True)
    except (TypeError, OSError) as error:
        raise UsageError(f"`watch` is the folder for the recorded jobs: {error}") from None
    return Path(watch).absolute()
