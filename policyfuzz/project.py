"""A project and its verbs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policyfuzz.checking import findings
from policyfuzz.checking.check import check
from policyfuzz.checking.result import Result
from policyfuzz.checking.settings import Settings
from policyfuzz.display import Displayed
from policyfuzz.errors import Diagnostic, UsageError
from policyfuzz.examples import example_folder
from policyfuzz.language.building import build_dict, build_documents
from policyfuzz.language.loading import PathLike, load_spec
from policyfuzz.language.reading import parse_text
from policyfuzz.language.spec import Spec
from policyfuzz.repair.options import repair_options
from policyfuzz.repair.outcome import Repair
from policyfuzz.simulator.session import Simulator


@dataclass(frozen=True, repr=False, eq=False)
class Project(Displayed):
    """A validated model with its permissions, rules and goals. It never changes; an edit returns a new one."""

    spec: Spec

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Project:
        """Build a project from the data that a project file would hold."""
        return cls(build_dict(data))

    def to_dict(self) -> dict[str, Any]:
        return self.spec.to_dict()

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self.spec.warnings

    def check(self, **settings: Any) -> Result:
        """Find the shortest way to break each rule and reach each goal, or prove that there is none.

        The keywords mirror the flags of `policyfuzz test`: engine, reduce, max_depth, max_states, max_transitions,
        timeout, effort and fail_on_inconclusive. An interrupt gives an INCONCLUSIVE result with what was found.
        """
        return check(self.spec, Settings.from_keywords(settings))

    def repair(
        self,
        *,
        edits: str | Iterable[str] | None = None,
        max_edits: int | None = None,
        max_removals: int | None = None,
        max_candidates: int | None = None,
        transition_budget: int | None = None,
        alternatives: int = 3,
        **settings: Any,
    ) -> Repair:
        """Find the fewest permission edits that make the project VERIFIED and keep every goal reachable.

        `edits` chooses among remove, narrow, cap, gate and ask. The other keywords are those of `check`.
        """
        from policyfuzz.repair.search import repair  # loads Z3

        options = repair_options(edits, max_edits, max_removals, max_candidates, transition_budget, alternatives)
        return repair(self.spec, options, Settings.from_keywords(settings))

    def simulator(self, **limits: Any) -> Simulator:
        """Step, replay and judge calls. The limits are max_steps, max_calls, timeout and max_output_bytes."""
        return Simulator(self.spec, **limits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Project) and self.spec.sections == other.spec.sections

    def __hash__(self) -> int:
        return hash(tuple(self.spec.rules))


def load(*paths: PathLike, permissions: PathLike | None = None) -> Project:
    """Read a project folder or its files. `permissions` names a file that replaces what is enforced."""
    flat = [each for path in paths for each in (path if isinstance(path, list | tuple) else [path])]
    for path in [*flat, *filter(None, [permissions])]:
        if not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise UsageError(f"load takes paths, not a {type(path).__name__}; for data use Project.from_dict")
    return Project(load_spec(flat, permissions))


def loads(text: str) -> Project:
    """Read a project from YAML or JSON text."""
    if not isinstance(text, str):
        raise UsageError(f"loads takes text, not a {type(text).__name__}")
    return Project(build_documents([parse_text(text, "<text>")]))


def example(name: str = "starter") -> Project:
    """A built-in project."""
    return load(example_folder(name))


def reproduce(finding: PathLike, *, policy: PathLike | None = None) -> findings.Reproduction:
    """Replay a finding's file against the project stored in it, or against `policy`, a file or a project folder."""
    return findings.reproduce(Path(finding), None if policy is None else Path(policy))
