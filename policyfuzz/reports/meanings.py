"""What a project says, in words: its rules, its goals and the parts of its model."""

from __future__ import annotations

import json
from collections import Counter
from typing import assert_never

from policyfuzz.base.text import count, join_words
from policyfuzz.language import matrix
from policyfuzz.language import spec as entries
from policyfuzz.language.lints.server_patterns import server_of_action
from policyfuzz.language.outcomes import OutcomeTest
from policyfuzz.language.real_arguments import RealArgument, path_text
from policyfuzz.language.spec import Action, Model, Permission, Returned, Spec, Variable, actions_that_can_break
from policyfuzz.language.templates import Template
from policyfuzz.language.values import Type, value_text

ALL = 10**9  # as the most names in a list
_MOST_ALTERNATIVES = 3


def _pattern(pattern: entries.Pattern, most: int) -> str:
    names = pattern.actions
    if len(names) <= _MOST_ALTERNATIVES:
        calls = " or ".join(names)
    else:
        calls = f"any of {count(len(names), 'action')} ({join_words(names, most)})"
    return calls + ("" if pattern.when.text == "true" else f" when {pattern.when.text}")


def meaning(entry: entries.Rule | entries.Goal, most: int = 6) -> str:
    """A rule or a goal with every key that bears on it. A list of over `most` names ends in a count."""
    return _within_its_scope(entry, most) + ", within one conversation" * (entry.scope == "conversation")


def _within_its_scope(entry: entries.Rule | entries.Goal, most: int) -> str:
    def calls(pattern: entries.Pattern) -> str:
        return _pattern(pattern, most)

    if isinstance(entry, entries.Goal):
        start = "Possible, if approved: " if entry.if_approved else "Possible: "
        return start + (entry.reach.text if entry.reach else ", then ".join(map(calls, entry.workflow)))
    keys = join_words(entries.keys_of(entry), most)
    match entry:
        case entries.ForbiddenAction():
            return f"Never {calls(entry.pattern)}"
        case entries.ForbiddenState():
            return f"Never {entry.when.text}"
        case entries.CumulativeLimit():
            what = f"total {entry.field}" if entry.field else "number"
            scope = (f" for each {keys}" if keys else "") + (f" in each {entry.period}" if entry.period else "")
            return f"The {what} of {calls(entry.pattern)} stays at most {entry.limit}{scope}"
        case entries.SensitiveDataFlow():
            steered = f" together with {entry.influenced_by}" if entry.influenced_by else ""
            stores = f"any of {count(len(entry.to), 'store')} ({join_words(entry.to, most)})"
            watched = stores if len(entry.to) > _MOST_ALTERNATIVES else " or ".join(entry.to)
            return f"{entry.label} never reaches {watched or 'an external store'}{steered}"
        case entries.CapabilityCombination():
            who = "The actors together never use" if entry.across_actors else "No actor uses"
            return f"{who} all of {join_words(entry.capabilities, most)}"
        case entries.SequenceRestriction():
            unless = f", unless {calls(entry.unless)} comes between" if entry.unless else ""
            return "Never " + ", then ".join(map(calls, entry.sequence)) + (f" for one {keys}" if keys else "") + unless
        case entries.ApprovalRequired():
            if entry.approved_by is None:
                return f"{calls(entry.pattern)} needs a person's approval"
            who = "another actor" if entry.independent else "any actor"
            approval = f"an earlier {calls(entry.approved_by)} by {who}" + (f" for the same {keys}" if keys else "")
            use = "can be used again" if entry.reusable else "is used only once"
            revoked = f", and is withdrawn by {calls(entry.revoked_by)}" if entry.revoked_by else ""
            return f"{calls(entry.pattern)} needs {approval}; an approval {use}{revoked}"
        case _:
            assert_never(entry)


def if_it_breaks(entry: Permission, most: int = 6) -> str:
    """The part of an entry's condition that its `breaks` gives, or "" if it has none."""
    return _would_break([rule.id for rule in entry.breaks], most) if entry.breaks else ""


def _would_break(rules: list[str], most: int) -> str:
    named = " or ".join(rules) if len(rules) <= _MOST_ALTERNATIVES else f"any of {join_words(rules, most)}"
    return f"if it would break {named}"


def enforcement(spec: Spec, role: str, tool: str, most: int = 3) -> list[str]:
    """What the entries with `breaks` do to a cell of the matrix, naming only the rules that this tool can break."""
    actions, told = {action.id for action in spec.model.tools[tool]}, []
    for effect, word in (("deny", "denied"), ("ask", "asked about")):
        listed = [entry for entry in matrix.rule_entries(spec, role, tool) if entry.effect == effect]
        rules = {rule.id: rule for entry in listed for rule in entry.breaks}
        ids = [key for key, rule in rules.items() if actions.intersection(actions_that_can_break(rule, spec.model))]
        is_partial = any(entry.when.text != "true" or entry.resource != "*" or entry.servers for entry in listed)
        if ids:
            told.append(f"{'may be ' * is_partial}{word} {_would_break(ids, most)}")
    return told


def values(kind: Type, most: int = 40) -> str:
    if kind.kind in ("bool", "open") or isinstance(kind.values, range):
        return str(kind)
    if kind.element is not kind:
        return ("any set of {}" if kind.kind == "set" else "{} or none").format(values(kind.element, most))
    more = [f"and {kind.size - most:,} more"] if kind.size > most else []
    return "[" + ", ".join([*map(value_text, kind.values[:most]), *more]) + "]"


def arguments(action: Action) -> list[str]:
    return [f"{name}: {values(kind)}" for name, kind in action.args.items()]


def _as_written(store: Template) -> str:
    return store.fill({name: f"{{{name}}}" for name in store.fields})


def doings(action: Action) -> list[str]:
    """All that the model says a call needs and does."""
    told = [f"requires {each.text}" for each in action.requires] + [each.text for each in action.effects]
    lists = {
        "reads": list(map(_as_written, action.reads)),
        "writes": list(map(_as_written, action.writes)),
        "copies": [f"{_as_written(source)} to {_as_written(target)}" for source, target in action.copies],
        "redacts": sorted(action.redacts),
        "uses": list(action.capabilities),
    }
    told += [f"{verb} {join_words(names, ALL)}" for verb, names in lists.items() if names]
    told += ["forgets what the actor has read"] * action.forgets
    told += [_outcome(action.outcome)] if action.outcome else []
    return told + list(map(_revealed, action.returns))


def result_paths(action: Action) -> list[str]:
    """What the action's result is taken to reveal, and where in it."""
    return [_revealed(each) for each in action.returns]


def _revealed(returned: Returned) -> str:
    each = "".join(f", for each {name} in {_real_value(how)}" for name, how in returned.each.items())
    source = f"its argument {returned.argument}" if returned.argument else _real_value(returned.value)
    return f"reveals {returned.text} from {source}{each}" + ", if present" * returned.if_present


def _real_value(how: RealArgument) -> str:
    where = " or ".join(filter(None, map(path_text, how.paths))) or "the result"
    if how.count:
        return f"the number of {where}" + (f" that match {' or '.join(how.matching)}" if how.matching else "")
    if how.fields:
        return f"the {join_words(map(path_text, how.fields), ALL)} of {where}"
    return f"the {how.age} since {where}" if how.age else where


def _outcome(test: OutcomeTest) -> str:
    if test.is_any_result:
        return "succeeds whenever it returns"
    subject = "the result" + (f"'s {path_text(test.path)}" if test.path else "")
    if test.present is not None:
        passes = "is present" if test.present else "is missing or empty"
    else:
        shown = (json.dumps(each, ensure_ascii=False) for each in test.equals or test.matches)
        passes = f"{'is' if test.equals else 'matches'} {' or '.join(shown)}"
    return f"{'succeeds' if test.means_success else 'fails'} when {subject} {passes}"


def cells(variable: Variable) -> str:
    over = " and ".join(kind.open_name or values(kind) for kind in variable.per)
    each = f", one for each {'' if variable.per[0].open_name else 'of '}{over}" if variable.per else ""
    return values(variable.type) + each + ", constant" * variable.constant + ", bookkeeping only" * variable.ghost


def start(variable: Variable) -> str:
    if variable.unknown:
        return "any value" + ", and may change between any two calls" * variable.volatile
    others = (f"{', '.join(map(value_text, key))}: {value_text(value)}" for key, value in variable.overrides.items())
    return value_text(variable.default) + (f", except {join_words(others, 12)}" if variable.overrides else "")


def tools_by_server(model: Model) -> str:
    """How many tools each server has, or "" if the model names no server."""
    sizes = Counter(server_of_action(actions[0]) for actions in model.tools.values())
    return ", ".join(f"{name or 'other'} {size:,}" for name, size in sizes.most_common()) if any(sizes) else ""
