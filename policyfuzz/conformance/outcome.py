"""What running real code beside the model showed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import auto
from typing import Any, Literal

from policyfuzz.base import canonical
from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.codes import Status
from policyfuzz.base.display import Displayed
from policyfuzz.language.values import Value
from policyfuzz.simulator.steps import Step

Seen = Value | tuple[str, ...] | None


class ExecutionStatus(Status):
    """How real code compared with the model. Each equals its name as text.

    MATCHED: Every observation agreed.
    MODEL_MISMATCH: The code and the model disagreed.
    EXECUTION_ERROR: A function that was passed in raised, or returned work that it had not done yet.
    INCONCLUSIVE: Too little was run or observed to tell.
    """

    MATCHED = auto()
    MODEL_MISMATCH = auto()
    EXECUTION_ERROR = auto()
    INCONCLUSIVE = auto()


@inert_repr
@dataclass(frozen=True)
class Mismatch:
    """A `cell` on which the model and the real code disagree.

    `expected` is None for a name that the model lacks, and `seen` for one that the observer left out. Where one of
    them is instead the `none` of an optional cell, `none` says which: "expected" or "seen".
    """

    cell: str
    expected: Seen
    seen: Seen
    none: Literal["expected", "seen"] | None = None

    @property
    def reported(self) -> bool:
        """Whether the observer gave a value, which may be None."""
        return self.seen is not None or self.none == "seen"

    def __str__(self) -> str:
        in_model = self.expected is not None or self.none == "expected"
        expected = f"expected {self.expected!r}" if in_model else "not in the model"
        return f"{self.cell}: {expected}, " + (f"seen {self.seen!r}" if self.reported else "not reported")


@dataclass(frozen=True, repr=False)
class Execution(Displayed):
    """One sequence run on real code. It is truthy only if `status` is MATCHED.

    Attributes:
        status, message: The outcome, as an `ExecutionStatus` and in words.
        steps: The model's account of the calls that the code was given.
        observed: The names that were compared.
        mismatches: Where the code and the model disagreed.
        error: The name of the type of exception that the code raised, or None.
        start: The ids and unknown values that the run began with. Empty for a project with neither.
    """

    status: ExecutionStatus
    message: str
    steps: tuple[Step, ...] = ()
    observed: tuple[str, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()
    error: str | None = None  # only a type's name, since an exception's text can hold secrets
    start: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __bool__(self) -> bool:
        return bool(self.status)

    def to_dict(self) -> dict[str, Any]:
        """Every attribute, as JSON data."""
        return {
            "version": 1,
            "status": str(self.status),
            "message": self.message,
            "steps": [step.to_dict() for step in self.steps],
            "observed": list(self.observed),
            "mismatches": [
                {key: value for key, value in asdict(each).items() if key != "none" or value}
                for each in self.mismatches
            ],
            "error": self.error,
        } | ({"start": dict(self.start)} if self.start else {})

    def to_json(self) -> str:
        """Every attribute, as JSON text."""
        return canonical.to_json(self.to_dict())


@dataclass(frozen=True, repr=False)
class Conformance(Displayed):
    """Many generated sequences run on real code. It is truthy only if `status` is MATCHED, which is not a proof.

    Attributes:
        status, message: The outcome, as an `ExecutionStatus` and in words.
        seed: Generates the same sequences again.
        runs, calls, refused: How many sequences, calls and refusals there were, leaving out those made in shrinking.
        observed: The names that were compared.
        never_happened: The actions of which no call took effect.
        disagreement: The shrunk `Execution` that went wrong, or None.
    """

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
        return bool(self.status)

    def to_dict(self) -> dict[str, Any]:
        """Every attribute, as JSON data."""
        return vars(self) | {
            "version": 1,
            "status": str(self.status),
            "observed": list(self.observed),
            "never_happened": list(self.never_happened),
            "disagreement": None if self.disagreement is None else self.disagreement.to_dict(),
        }

    def to_json(self) -> str:
        """Every attribute, as JSON text."""
        return canonical.to_json(self.to_dict())
