"""Tell leaks apart by marking labels, as in taint tracking with one colour for each origin.

A *mark* is an extra label that travels wherever labels do. Its name has a character that no project can contain, so no
condition can test for it. A marked project therefore allows exactly the same calls as the original, and asking whether
a leak can carry some mark asks where its data came from.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from policyfuzz.language.spec import Action, Model, SensitiveDataFlow, Spec, Store
from policyfuzz.language.templates import Template


@dataclass(frozen=True)
class SourceMark:
    """Follows the rule's label from one store or actor that starts with it."""

    holder: str

    @property
    def name(self) -> str:
        return f"\0{self.holder}\0"


@dataclass(frozen=True)
class ReaderMark:
    """Is put on whatever one action takes from a store that starts with the label."""

    action: str
    label: str

    @property
    def name(self) -> str:
        return f"\0{self.action}\0{self.label}"


def marked(spec: Spec, rule: SensitiveDataFlow, marks: Iterable[SourceMark | ReaderMark]) -> Spec:
    """The project with these marks, and with this rule alone."""
    model, marks = spec.model, list(marks)
    if sources := {each.holder: each.name for each in marks if isinstance(each, SourceMark)}:
        model = _with_source_marks(model, rule.label, sources)
    if readers := [each for each in marks if isinstance(each, ReaderMark)]:
        model = _with_reader_marks(model, rule, readers)
    return spec.with_only(rule, model)


def _with_source_marks(model: Model, label: str, marks: Mapping[str, str]) -> Model:
    """Each holder starts with its mark. Redacting the label redacts the marks, so they never outlive it."""
    stores = {
        key: replace(each, labels=each.labels | {marks[key]}) for key, each in model.stores.items() if key in marks
    }
    actors = {
        key: replace(
            each,
            context=each.context | {marks[key]},
            prompt=each.prompt | {marks[key]} if label in each.prompt else each.prompt,
        )
        for key, each in model.actors.items()
        if key in marks
    }
    redacting = (each for each in model.actions.values() if label in each.redacts)
    actions = {each.id: replace(each, redacts=each.redacts.union(marks.values())) for each in redacting}
    return replace(
        model,
        stores={**model.stores, **stores},
        actors={**model.actors, **actors},
        actions={**model.actions, **actions},
    )


def _with_reader_marks(model: Model, rule: SensitiveDataFlow, marks: Iterable[ReaderMark]) -> Model:
    """Beside each of its stores, the action also reads a twin that nothing else reads and that holds only the mark."""
    stores, actions = dict(model.stores), dict(model.actions)
    for mark in marks:
        original = model.actions[mark.action]
        for name in original.sources:
            held = frozenset([mark.name] if mark.label in model.stores[name].labels else [])
            stores[name + mark.name] = Store(id=name + mark.name, labels=held, external=False, place=rule.place)
        actions[mark.action] = _reading_twins(actions[mark.action], original, mark.name)
    return replace(model, stores=stores, actions=actions)


def _reading_twins(action: Action, original: Action, suffix: str) -> Action:
    def twin(template: Template) -> Template:
        return Template((*template.parts[:-1], template.parts[-1] + suffix))

    copies = tuple((twin(source), target) for source, target in original.copies)
    return replace(action, reads=action.reads + tuple(map(twin, original.reads)), copies=action.copies + copies)
