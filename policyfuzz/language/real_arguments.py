"""How a real call's value becomes the model's: what `from`, `scale`, `classes` and `otherwise` say."""

from __future__ import annotations

from dataclasses import dataclass

from policyfuzz.language.value_patterns import ValuePattern
from policyfuzz.language.values import Value

EACH = "[]"
Path = tuple[str, ...]
"""The keys on the way to a value, with `EACH` for the members of a list."""


def steps_of(text: str) -> Path:
    return tuple(text.replace(EACH, f".{EACH}").split("."))


def path_text(path: Path) -> str:
    return ".".join(path).replace(f".{EACH}", EACH)


@dataclass(frozen=True)
class RealArgument:
    """`paths` is empty for an argument that only the model has. `otherwise` is None where there is none."""

    paths: tuple[Path, ...]
    scale: int | None = None
    classes: tuple[tuple[Value, tuple[ValuePattern, ...]], ...] = ()
    otherwise: Value = None
