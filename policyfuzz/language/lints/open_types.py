"""Point out listed types that are used only as ids, and so could be `any`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from policyfuzz.base.errors import ProjectError
from policyfuzz.base.text import join_words
from policyfuzz.documents.reader import from_python
from policyfuzz.language.resolve import project
from policyfuzz.language.spec import Spec, keys_of
from policyfuzz.language.values import Type

_MOST_CHOICES = 50  # a longer list is hardly one of statuses
_MOST_TRIED = 6  # each loads the project again


def could_be_open(spec: Spec) -> Iterator[str]:
    """A note for each. The loader is the judge: it refuses whatever singles out an id."""
    used = [each.element for action in spec.model.actions.values() for each in action.args.values()]
    listed = {name: each for name, each in spec.model.types.items() if each.kind == "name" and each in used}
    identifying = _identifying(spec)
    listed = {name: each for name, each in listed.items() if each in identifying or each.size > _MOST_CHOICES}
    for name in sorted(listed, key=lambda each: -listed[each].size)[:_MOST_TRIED]:
        unknown = _naming_values(spec, listed[name])
        if not _is_the_caller(spec, listed[name]) and _loads(_opened(spec, name, unknown), len(spec.warnings)):
            starts = f", and give {join_words(unknown)} 'unknown: true' in place of a start" if unknown else ""
            advice = f"To check any number of them, write '{name}: any'{starts}."
            yield f"The values of {name} are used only as ids. {advice}"


def _identifying(spec: Spec) -> list[Type]:
    """Something is kept for each of their values, or a table looks one up. A status or a priority is neither."""
    state = spec.model.state.values()
    keys = [*(budget.per for budget in spec.budgets), *map(keys_of, spec.rules.values())]
    return [
        *(index for variable in state for index in variable.per),
        *(variable.type.element for variable in state if variable.constant and variable.per),
        *(key.type.element for each in keys for key in each.values()),
    ]


def _is_the_caller(spec: Spec, listed: Type) -> bool:
    return any(each in spec.model.actors for each in listed.values)


def _naming_values(spec: Spec, listed: Type) -> list[str]:
    """The variables whose start names one of the values."""
    return [
        name
        for name, each in spec.model.state.items()
        if not each.unknown and (each.type == listed or (each.overrides and listed in (each.type.element, *each.per)))
    ]


def _opened(spec: Spec, name: str, unknown: list[str]) -> dict[str, Any]:
    data = spec.to_dict()
    data["types"][name] = "any"
    for variable in unknown:
        written = data["state"][variable]
        shape = written if isinstance(written, dict) else {"type": written}
        data["state"][variable] = {key: each for key, each in shape.items() if key != "initial"} | {"unknown": True}
    return data


def _loads(data: dict[str, Any], warnings: int) -> bool:
    try:
        opened = project.build_documents([from_python(data, "<opened>")])
    except ProjectError:
        return False
    return len(opened.warnings) <= warnings
