"""Whether a project's proof covers what `pf.Guards` is about to do: serve many conversations, with calls that fail."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import join_words
from policyfuzz.language.expressions.tree import Node
from policyfuzz.language.resolve.state import SCOPE_HINT, unscoped_variables
from policyfuzz.language.spec import (
    Budget,
    Entry,
    Rule,
    RuleEntry,
    SensitiveDataFlow,
    Spec,
    Store,
    Variable,
    averting_pattern,
    expressions_of,
    has_history,
)

_MOST_LINES = 20


class _ChangingInputs(NamedTuple):
    """What the permissions, enforced rules and budgets read that a call can change, directly or through effects."""

    variables: set[str]
    has_labels: bool


def remembers(spec: Spec) -> bool:
    """Whether a decision can depend on earlier calls."""
    reveals = any(action.returns for action in spec.model.actions.values())
    return bool(spec.budgets or reveals or _histories(spec)) or any(_dependencies(spec))


def _histories(spec: Spec) -> list[Rule]:
    return [rule for rule in spec.enforced_rules.values() if has_history(rule)]


def require_covered(spec: Spec) -> None:
    if lines := list(missing_lines(spec)):
        more = [f"and {len(lines) - _MOST_LINES} more"] * (len(lines) > _MOST_LINES)
        raise UsageError(
            "a check of this project does not cover many conversations whose calls can fail. "
            "Add these lines, and check it again:\n" + "\n".join(f"  {each}" for each in lines[:_MOST_LINES] + more)
        )


def missing_lines(spec: Spec) -> Iterator[str]:
    """Each thing that the model must say before `pf.Guards` takes the project, with where to say it."""
    model, (variables, has_labels) = spec.model, _dependencies(spec)
    scoped: list[Variable | Store | Budget | RuleEntry]
    scoped = [*model.state.values(), *model.stores.values(), *spec.budgets, *spec.rules.values()]
    own = [each for each in scoped if each.scope == "conversation"]
    if not model.has_conversations and (variables or has_labels or own):
        read = join_words([*sorted(variables), *["labels"] * has_labels]) if variables or has_labels else ""
        why = f"the permissions or budgets read {read}" if read else f"{own[0].id!r} has 'scope: conversation'"
        yield f"at the top of the model, 'conversations: any', since {why}"
        for variable, _ in unscoped_variables(model, spec.sections):
            yield f"{_where(variable)}: in the variable {variable.id!r}, {SCOPE_HINT}"
    for action in model.actions.values():
        assigned = sorted(variables.intersection(effect.target.value for effect in action.effects))
        # If a failure passed for a success, it would give an approval or restart a sequence.
        helped = [rule.id for rule in _histories(spec) if (each := averting_pattern(rule)) and action.id in each.covers]
        if (assigned or helped) and action.outcome is None:
            does = f"assigns {join_words(assigned)}" if assigned else f"lets calls pass {join_words(helped)}"
            yield (
                f"{_where(action)}: in the action {action.id!r}, which {does}, a test of its "
                "result, such as 'succeeds_when: {from: ok, is: true}' or 'fails_when: {matches: \"Error*\"}'; "
                "or 'succeeds_when: returns' if it raises whenever it fails"
            )


def _where(entry: Entry) -> str:
    location = entry.place.location(key=True)
    return f"{location.file}:{location.line}" if location.line else location.file


def _dependencies(spec: Spec) -> _ChangingInputs:
    actions = spec.model.actions
    roots: list[Node] = [entry.when.root for entry in spec.entries]
    for entry in (each for each in spec.entries if each.resource != "*"):
        roots += [node for name in entry.actions for node in actions[name].lookups.values()]
    for budget in spec.budgets:
        roots += [budget.limit.expression.root, *budget.per.values()]
        roots += [budget.reset_by.when.root] if budget.reset_by else []
    roots += [node for rule in spec.enforced_rules.values() for node in expressions_of(rule)]
    has_labels = any(isinstance(rule, SensitiveDataFlow) for rule in spec.enforced_rules.values())
    roots += [each for action in actions.values() for each in action.lookups.values() if has_labels]
    assigning: dict[str, list[Node]] = {}
    for effect in (effect for action in actions.values() for effect in action.effects):
        assigning.setdefault(effect.target.value, []).extend(effect.parts)
    variables = set[str]()
    while roots:
        for node in roots.pop().walk():
            if node.op == "holds" and not has_labels:  # a cell may choose the store that a call reads or writes
                has_labels = True
                roots += [each for action in actions.values() for each in action.lookups.values()]
            elif node.op == "cell" and node.value in assigning and node.value not in variables:
                variables.add(node.value)
                roots += assigning[node.value]
    return _ChangingInputs(variables, has_labels)
