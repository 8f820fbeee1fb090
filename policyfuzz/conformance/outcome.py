"""What running real code beside the model showed."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from enum import auto
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.codes import NamedEnum
from policyfuzz.base.display import Displayed
from policyfuzz.language.values import Value
from policyfuzz.simulator.steps import Step

Seen = Value | tuple[str, ...] | None


class ExecutionStatus(NamedEnum):
    MATCHED = auto()
    MODEL_MISMATCH = auto()
    EXECUTION_ERROR = auto()
    INCONCLUSIVE = auto()


@dataclass(frozen=True)
class Mismatch:
    """`expected` is None for a name that the model lacks, and `seen` for one that the observer left out."""

    cell: str
    expected: Seen
    seen: Seen

    def __str__(self) -> str:
        expected = "not in the model" if self.expected is None else f"expected {self.expected!r}"
        return f"{self.cell}: {expected}, " + ("not reported" if self.seen is None else f"seen {self.seen!r}")


@dataclass(frozen=True, repr=False)
class Execution(Displayed):
    """One sequence run on real code. `steps` is the model's account of the calls that the code was given."""

    status: ExecutionStatus
    message: str
    steps: tuple[Step, ...] = ()
    observed: tuple[str, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()
    error: str | None = None  # only a type's name, since an exception's text can hold secrets

    def __bool__(self) -> bool:
        return self.status == ExecutionStatus.MATCHED

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": 1,
            "status": str(self.status),
            "message": self.message,
            "steps": [step.to_dict() for step in self.steps],
            "observed": list(self.observed),
            "mismatches": [asdict(each) for each in self.mismatches],
            "error": self.error,
        }

    def to_json(self) -> str:
        return canonical.to_json(self.to_dict())


@dataclass(frozen=True, repr=False)
class Conformance(Displayed):
    """Many generated sequences run on real code. The counts leave out the runs made while shrinking."""

    status: ExecutionStatus
    message: str
    seed: int
    runs: int = 0
    calls: int = 0
    refused: int = 0
    observed: tuple[str, ...] = ()
    never_happened: tuple[str, ...] = ()
    disagreement: Execution | None = None

    def __bool__(self) -> bool:
        return self.status == ExecutionStatus.MATCHED

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "version": 1,
            "status": str(self.status),
            "observed": list(self.observed),
            "never_happened": list(self.never_happened),
            "disagreement": None if self.disagreement is None else self.disagreement.to_dict(),
        }

    def to_json(self) -> str:
        return canonical.to_json(self.to_dict())
