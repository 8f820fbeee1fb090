"""Turn a real call into the model's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.formats.tools.amounts import uncounted
from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.providers import FORMATS, wire_name
from policyfuzz.formats.tools.validation import check_tool_arguments
from policyfuzz.language.real_arguments import path_text
from policyfuzz.language.spec import Action
from policyfuzz.runtime.arguments import (
    NO_AGE,
    NO_MEMBERS,
    Members,
    Translated,
    Translation,
    Untranslated,
    translate_arguments,
)
from policyfuzz.simulator.rulings import Decision, Objection
from policyfuzz.simulator.steps import Call
from policyfuzz.simulator.unknowns import UnknownValue

Tools = Mapping[str, Tool]


def require_tools(tools: object) -> None:
    if tools is not None and not (
        isinstance(tools, Mapping) and all(isinstance(each, Tool) for each in tools.values())
    ):
        raise UsageError("`tools` must map names to definitions: {tool.name: tool for tool in read_tools(...).tools}")


class Translator:
    """Turns a real call into the model's, with the objections that the simulator cannot see."""

    def __init__(
        self, actions: Mapping[str, list[Action]], tools: Tools, assume: Mapping[str, Any], server: str
    ) -> None:
        self.actions, self.tools, self.assume, self.server = actions, tools, assume, server
        self._counted = {name: _counted_paths(each) for name, each in actions.items()}
        self.meanings: dict[str, list[str]] = {}
        for name in dict.fromkeys([*actions, *tools]):
            spellings = {name}
            if tool := tools.get(name):
                spellings |= {tool.name, *(wire_name(tool, format) for format in FORMATS.values())}
                if name.endswith(f".{tool.name}"):
                    joined = f"{name.removesuffix(f'.{tool.name}')}__{tool.name}"
                    spellings |= {joined, f"mcp__{joined}"}
            for spelling in spellings:
                self.meanings.setdefault(spelling, []).append(name)

    def translate(
        self, recorded: RecordedCall, members: Members = NO_MEMBERS, now: datetime | None = None
    ) -> tuple[list[Call], list[Objection]]:
        """There are several calls where a list stands for one value of the model's. `now` is in the project's zone."""
        name, objections = self._name(recorded)
        if recorded.is_hidden and name in self.actions:
            unknown = {key: UnknownValue(recorded.problem) for action in self.actions[name] for key in action.args}
            return [Call("", unknown, tool=name)], [*objections, (Decision.INCONCLUSIVE, recorded.problem)]
        tool, assumed = self.tools.get(name), self._assumed(name, recorded.arguments)
        if recorded.problem:
            objections.append((Decision.ERROR, recorded.problem))
        elif tool and tool.problem:
            objections.append((Decision.INCONCLUSIVE, f"the call cannot be checked: {tool.problem}"))
        elif tool:
            objections += [(Decision.ERROR, problem) for problem in check_tool_arguments(tool, recorded.arguments)]
        if assumed and not tool:
            objections += self._contradictions(name, recorded.arguments, assumed)
        if unseen := uncounted(tool, recorded.arguments, self._counted.get(name, ())):
            objections.append((Decision.INCONCLUSIVE, f"the model does not count what {', '.join(unseen)} may add"))
        shown = name if name in self.actions else redact(name) or "(no name)"
        action, translation, unsure = self._arguments(name, recorded.arguments, assumed, members, now)
        calls = [
            Call(action, {key: self._shown(name, key, value) for key, value in each.items()}, tool=shown)
            for each in translation.combinations()
        ]
        return calls, objections + unsure

    def _name(self, recorded: RecordedCall) -> tuple[str, list[Objection]]:
        name, scope = recorded.name, recorded.scope
        found, objections = self.meanings.get(name, []), []
        if scope:
            scoped = self.meanings.get(f"{scope}.{name}") or [
                each for each in found if each in self.tools and self.tools[each].namespace == scope
            ]
            if found and not scoped and scope != self.server:
                reason = (
                    f"the call names {redact(scope)!r}, and nothing shows that the project's {name!r} belongs to it"
                    "; if it does, pass that name as `server`"
                )
                objections.append((Decision.INCONCLUSIVE, reason))
            found = scoped or found
        elif len(found) > 1:
            found = [each for each in found if each not in self.tools or not self.tools[each].namespace] or found
        if len(found) > 1:
            return name, [(Decision.ERROR, f"the name {name!r} could mean any of {', '.join(found)}")]
        return found[0] if found else name, objections

    def _assumed(self, name: str, real: Mapping[str, Any]) -> dict[str, Any]:
        """A function works the value out from the real call."""
        if not self.assume:
            return {}
        own, assumed = self.assume.get(name), {}
        for key in dict.fromkeys(key for action in self.actions.get(name, []) for key in action.args):
            given = own if isinstance(own, Mapping) and key in own else self.assume
            if key in given and not isinstance(given[key], Mapping):
                assumed[key] = given[key](name, real) if callable(given[key]) else given[key]
        return assumed

    def _contradictions(self, name: str, real: Mapping[str, Any], assumed: Mapping[str, Any]) -> list[Objection]:
        """Object where the real call and `assume` give an argument different values.

        Without a definition, nothing shows whether the real tool heeds an argument or the agent only claims it.
        """
        differing = [
            key
            for action in self.actions.get(name, [])
            for key, values in translate_arguments(action, real, assumed).values.items()
            # An argument whose place the model gives is known to be real.
            if key in assumed and key not in action.real_args and any(each != assumed[key] for each in values)
        ]
        return [
            (Decision.INCONCLUSIVE, f"the call and `assume` differ on {key!r}; pass `tools` to show which holds")
            for key in dict.fromkeys(differing)
        ]

    def _arguments(
        self, name: str, real: Mapping[str, Any], assumed: Mapping[str, Any], members: Members, now: datetime | None
    ) -> tuple[str, Translation, list[Objection]]:
        """The action too, where it is the only one of its tool that these values can be meant for."""
        declared = None
        if tool := self.tools.get(name):
            # The agent must not get to claim an argument, such as `visibility`, that the real tool would ignore.
            properties = (tool.input_schema or {}).get("properties", {})
            defaults = {key: each.get("default") for key, each in properties.items() if isinstance(each, Mapping)}
            declared = real = {each.name: real.get(each.name, defaults.get(each.name)) for each in tool.parameters}
        actions = self.actions.get(name, [])
        every = [
            (action, translate_arguments(action, real, assumed, declared=declared, members=members, now=now))
            for action in actions
        ]
        if len(every) == 1:
            return "", every[0][1], _objections(*every[0])
        complete = [(action, each) for action, each in every if action.args.keys() == each.values.keys()] or every
        sound = [(action, each) for action, each in complete if not each.problems]
        # A faulty value must not turn the call into one of an action that does not read it.
        faulty = [each.problems for _, each in complete if each.problems]
        if not any(all(keys.keys() & action.args.keys() for keys in faulty) for action, _ in sound):
            sound = []
        is_mapped = any(action.real_args for action in actions)
        joined, objections = Translation(), []
        for action, translation in sound if sound and is_mapped else [*sound, *complete]:
            for key, values in translation.values.items():
                if joined.values.setdefault(key, values) != values and not translation.problems:
                    objections.append((Decision.INCONCLUSIVE, f"the actions of {name!r} read {key!r} differently"))
            objections += _objections(action, translation)
        only = sound[0][0].id if is_mapped and len(sound) == 1 < len(actions) else ""
        return only, joined, list(dict.fromkeys(objections))

    def _shown(self, name: str, key: str, value: Translated) -> object:
        """An untranslated value as it came, unless the simulator could take it for one of the model's."""
        if type(value) is int:
            return value
        if value is NO_AGE:
            return UnknownValue(f"the real value of {key!r} {NO_AGE.reason}")
        real = value.value if isinstance(value, Untranslated) else value
        fits = False
        for action in self.actions[name]:
            fits = fits or (key in action.args and real in action.args[key])
        if not isinstance(value, Untranslated):
            return redact(real) if isinstance(real, str) and not fits else real
        if isinstance(real, str) and not fits:
            return redact(real)
        if (type(real) is int and not fits) or (type(real) is float and not real.is_integer()):
            return real
        if isinstance(real, str | int | float):
            return _Unfit(redact(repr(real)))
        return _Unfit("a mapping" if isinstance(real, Mapping) else "a list" if isinstance(real, list | tuple) else "?")


@dataclass(frozen=True)
class _Unfit:
    """Words for a value, which no type contains."""

    text: str

    def __repr__(self) -> str:
        return self.text


def _counted_paths(actions: list[Action]) -> list[str]:
    """Where a real call has the numbers that the model reads."""
    return [
        path
        for action in actions
        for key, kind in action.args.items()
        if kind.element.kind == "int"
        for path in (map(path_text, action.real_args[key].paths) if key in action.real_args else [key])
    ]


def _objections(action: Action, translation: Translation) -> list[Objection]:
    """The simulator refuses an untranslated value too, but cannot say why it is one."""
    if not (action.real_args or translation.doubts):
        return []
    objections = [
        (Decision.ERROR, f"the real value of {key!r} {problem.reason}")
        for key, problem in translation.problems.items()
        if key in action.real_args and problem is not NO_AGE
    ]
    for key, how in action.real_args.items():
        if key not in translation.values and not how.paths:
            objections.append((Decision.ERROR, f"no real call has {key!r}, so it must come from `assume`"))
        elif key not in translation.values:
            places = " or ".join(repr(path_text(path)) for path in how.paths)
            objections.append((Decision.ERROR, f"the model takes {key!r} from {places}, where the call has nothing"))
    return objections + [
        (Decision.INCONCLUSIVE, f"the real value of {key!r} can be read in more than one way, so its class is unsure")
        for key in translation.doubts
    ]
