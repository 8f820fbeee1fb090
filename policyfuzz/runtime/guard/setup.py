"""A project with the host's options, checked once for any number of guards."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Unpack

from policyfuzz.base import canonical
from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.formats.tools.calls import RecordedCall
from policyfuzz.language.enforcement import enforcement_data
from policyfuzz.language.expressions.tree import LOOPS, Node
from policyfuzz.language.spec import Action, Spec
from policyfuzz.language.values import Value, value_text
from policyfuzz.runtime.arguments import Members
from policyfuzz.runtime.guard import limits
from policyfuzz.runtime.guard.arguments import plain_data
from policyfuzz.runtime.guard.decision import OPEN, Decider
from policyfuzz.runtime.guard.host import GuardKeywords, Host, checked_assumptions
from policyfuzz.runtime.guard.operations import CallOut, Steps
from policyfuzz.runtime.translation import Translator
from policyfuzz.simulator.ids import counted_types
from policyfuzz.simulator.rulings import Objection
from policyfuzz.simulator.session import as_call
from policyfuzz.simulator.set_sizes import counted_sets
from policyfuzz.simulator.steps import Call

_PROJECTS = 16  # for so many, what takes time is worked out once and not for each conversation


class Setup:
    def __init__(self, spec: Spec, **options: Unpack[GuardKeywords]) -> None:
        for name in options.keys() - (known := GuardKeywords.__annotations__).keys():
            raise UsageError(f"a guard has no option {name!r}; {suggest(name, known)}")
        self.spec, self.decider = spec, _decider(spec)
        self.counted_types = counted_types(self.decider.enforced)
        self.tools_that_test_labels, self._counted_sets = _by_tool(spec)
        self.helping_labels = _helping_labels(spec)
        self.revealed_variables, self.tools_with_ages = _revealed_variables(spec), _tools_with_ages(spec)
        self.budgets = {each.id: each for each in spec.budgets}
        self._translators: dict[tuple[str, str | None], Translator] = {}
        self._assume = assume = checked_assumptions(spec.model, options.get("assume"))
        left_open = {
            tool: {name: OPEN, **assume.get(tool, {})}
            for tool, name in self.decider.open_audiences.items()
            if name not in assume and name not in assume.get(tool, {})
        }
        assume |= left_open
        self.host = Host(spec.model, options.get("start"), leave_audiences_open=bool(left_open))
        if options.get("watch") is None:
            self.host.require_sign_ins()
        self.foreseen_cells = _foreseen_cells(spec, frozenset(self.host.functions))
        self.folder = None if (watch := options.get("watch")) is None else _made_folder(watch)

    def translator(self, tool: str, actor: str | None, real: Mapping[str, Any]) -> Steps[Translator]:
        """For one call. The functions in `assume` are asked now, outside any transaction."""
        if (known := self._translators.get((tool, actor))) is not None:
            return known
        actions, own = self.actions_of(tool, actor), self._assume.get(tool)
        assumed, is_fixed = {}, True
        for name in dict.fromkeys(name for action in actions for name in action.args):
            given = own if isinstance(own, Mapping) and name in own else self._assume
            if callable(given.get(name)):
                # It gets arguments of its own, so that it cannot change those that the guard goes on to read.
                assumed[name], is_fixed = (yield CallOut(given[name], (tool, plain_data(real)))), False
            elif name in given and not isinstance(given[name], Mapping):
                assumed[name] = given[name]
        translator = Translator({tool: actions} if actions else {}, {}, {tool: assumed} if assumed else {}, "")
        if is_fixed and actions and (actor is None or actor in self.spec.model.actors):
            self._translators[tool, actor] = translator
        return translator

    def actions_of(self, tool: str, actor: str | None = None) -> list[Action]:
        """Two agents may each have a tool of this name. An action's id stands for that one action of its tool."""
        model = self.spec.model
        actions = model.tools.get(tool) or ([model.actions[tool]] if tool in model.actions else [])
        return actions if actor is None else [each for each in actions if actor in each.by] or actions

    def translated(
        self,
        translator: Translator,
        real: RecordedCall,
        actor: str | None,
        approved: bool | None,
        members: Members,
        now: datetime,
    ) -> tuple[list[Call], list[Objection]]:
        """The model's calls for a real one, and what speaks against it whatever the state is."""
        model, tool = self.spec.model, real.name
        local = now.astimezone(model.timezone) if tool in self.tools_with_ages else None
        calls, objections = translator.translate(real, members, now=local)
        is_an_action = tool not in model.tools and tool in model.actions
        if is_an_action:
            calls = [Call(tool, each.args, actor, approved) for each in calls]
        elif actor is not None or approved is not None:
            calls = [Call(each.action, each.args, actor, approved, each.tool) for each in calls]
        if translator.assume:  # the host may give a set as a list, or an enum for its value
            calls = list(map(as_call, calls))
        if counted := self._counted_sets.get(tool):
            objections += limits.miscounts(counted, calls[0], real.arguments)
        return calls, objections

    @property
    def has_assuming_functions(self) -> bool:
        given = self._assume.values()
        return any(callable(each) for one in given for each in (one.values() if isinstance(one, Mapping) else [one]))

    @cached_property
    def rules_for_approvers(self) -> frozenset[str]:
        """The rules of which a person may be told, when they are asked about a call."""
        spec = self.spec
        asked = {name for entry in spec.entries if entry.effect == "ask" and spec.attentive for name in entry.actions}
        return frozenset(rule.id for name in asked for rule in spec.rules_for(name))

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.spec)

    @cached_property
    def classes(self) -> dict[str, Value]:
        arguments = (how for action in self.spec.model.actions.values() for how in action.real_args.values())
        return {value_text(name): name for how in arguments for name, _ in how.classes}


_decider = lru_cache(_PROJECTS)(Decider)


@lru_cache(_PROJECTS)
def fingerprint_of(spec: Spec) -> str:
    return canonical.ascii_digest(spec.to_dict() | enforcement_data(spec))


def fingerprints_that_fit(spec: Spec) -> set[str]:
    """The project's own, and those that it had before it said what is shared, how calls fail and what is meant.

    Those keys change the meaning of nothing that one conversation has saved. The built-in projects have gained them
    since release 0.2.0, and `pf.Guards` or `loopholes` tells users to add them to their own.
    """
    data = spec.to_dict() | enforcement_data(spec)
    data.pop("conversations", None)
    for name in ("state", "stores", "actions", "permissions", "budgets", "rules", "goals"):
        entries = data.get(name) or ()
        for entry in entries.values() if isinstance(entries, dict) else entries:
            for key in ("scope", "succeeds_when", "fails_when", "unlocked_by") if isinstance(entry, dict) else ():
                entry.pop(key, None)
    # A variable that was written as a bare type had to become a mapping to take its scope.
    state = (data.get("state") or {}).items()
    short = {name: each["type"] if isinstance(each, dict) and list(each) == ["type"] else each for name, each in state}
    return {fingerprint_of(spec), canonical.ascii_digest(data), canonical.ascii_digest(data | {"state": short})}


@lru_cache(_PROJECTS)
def _by_tool(spec: Spec) -> tuple[set[str], dict[str, list[tuple[Action, str]]]]:
    """The tools whose decisions or effects test labels, and each tool's sets of classes whose members are counted."""
    testing, counted = set(), dict[str, list[tuple[Action, str]]]()
    for action in spec.model.actions.values():
        names = {action.tool} | ({action.id} - spec.model.tools.keys())
        if limits.tests_labels(spec, action):
            testing |= names
        for argument in counted_sets(spec, action):
            for name in names:
                counted.setdefault(name, []).append((action, argument))
    return testing, counted


@lru_cache(_PROJECTS)
def _revealed_variables(spec: Spec) -> set[str]:
    return {each.cell.value for action in spec.model.actions.values() for each in action.returns}


@lru_cache(_PROJECTS)
def _tools_with_ages(spec: Spec) -> set[str]:
    aged = (each for each in spec.model.actions.values() if any(how.age for how in each.real_args.values()))
    return {name for each in aged for name in (each.tool, each.id)}


@lru_cache(_PROJECTS)
def _helping_labels(spec: Spec) -> dict[str, set[str]]:
    """For each action that holding a label may help, those labels."""
    return {name: labels for name, each in spec.model.actions.items() if (labels := limits.helping_labels(spec, each))}


@lru_cache(_PROJECTS)
def _foreseen_cells(spec: Spec, asked: frozenset[str]) -> dict[str, list[Node]]:
    """For each tool of one action, the constant cells that the host is `asked` for in every call, by its arguments."""
    found = dict[str, list[Node]]()
    for tool, (action, *others) in spec.model.tools.items() if asked else ():
        nodes = [
            entry.when.root
            for entry in spec.permissions_by_action[action.id]
            if not others and entry.resource == "*" and all(each in entry.actors for each in action.by.values)
        ]
        while nodes:
            node = nodes.pop()
            nodes += () if node.op in ("if", *LOOPS) else node.operands  # those may skip an operand
            if node.op == "cell" and node.value in asked:
                variable = spec.model.state[node.value]
                is_by_arguments = all(each.op == "name" and each.value in action.args for each in node.operands)
                if variable.constant and variable.unknown and is_by_arguments:
                    found.setdefault(tool, []).append(node)
    return found


def _made_folder(watch: Any) -> Path:
    if watch == "":  # as from a setting that was left unset, which must not switch the guard off
        raise UsageError("`watch` is empty; give the folder for the recorded jobs, or None for a guard that refuses")
    try:
        Path(watch).mkdir(parents=True, exist_ok=True)
    except (TypeError, OSError) as error:
        raise UsageError(f"`watch` is the folder for the recorded jobs: {error}") from None
    return Path(watch).absolute()
