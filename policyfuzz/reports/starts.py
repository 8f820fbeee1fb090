"""In words: where a witness starts, which volatile values it meets, and which starts a proof covers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from policyfuzz.base.text import count, join_words
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import value_text
from policyfuzz.simulator.starts import IDS, WITHIN, Start
from policyfuzz.simulator.state import cell_name
from policyfuzz.simulator.steps import Step


def covers(spec: Spec) -> str:
    """Which starts and how many conversations a proof covers, or "" for a project that has only one of each."""
    types, unknowns = spec.model.open_types, spec.model.unknowns
    told = [f"for any number of {join_words(types)} ids"] if types else []
    told += [f"from any starting {join_words(unknowns)}"] if unknowns else []
    if volatile := [name for name in unknowns if spec.model.state[name].volatile]:
        told.append(f"whatever {join_words(volatile)} may become between calls")
    return ", ".join(told + ["in any number of conversations"] * spec.model.has_conversations)


def facts(start: Start) -> list[str]:
    return list(_facts(start))


def _facts(start: Start) -> Iterator[str]:
    for name, given in start.items():
        if isinstance(given, list | tuple):
            yield f"{count(len(given), f'{name.removeprefix(IDS)} id')} in all"
        elif name.startswith(WITHIN) and isinstance(given, Mapping):
            yield from (f"{fact} {name}" for fact in _facts(given))
        else:
            yield from _cells(name, (), given)


def _cells(name: str, index: tuple[str, ...], given: object) -> Iterator[str]:
    if isinstance(given, Mapping):
        for key, inner in given.items():
            yield from _cells(name, (*index, key), inner)
    else:
        yield f"{cell_name(name, index)} is {value_text(given)}"  # type: ignore[arg-type]


def met(step: Step) -> list[str]:
    """The values that volatile cells took just before a step."""
    return facts(step.facts)


def in_words(start: Start, most: int = 12) -> str:
    return join_words(_facts(start), most)


def of(witness: Witness, most: int = 12) -> str:
    """What must be true when the witness starts, or "" if it works from any start."""
    return in_words(witness._start, most)
