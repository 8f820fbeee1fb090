"""A project, its verbs, and the functions that load one.

Each verb imports its layer when it is called, so that loading a project does not load the engines or pandas.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policyfuzz.base.canonical import to_json
from policyfuzz.base.diagnostics import Diagnostic
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import UsageError
from policyfuzz.base.examples import example_files
from policyfuzz.base.files import PathLike, require_new, write_atomically
from policyfuzz.formats.loading import load_spec, spec_from_data, spec_from_texts
from policyfuzz.formats.permissions import read_permissions
from policyfuzz.language import editing, writing
from policyfuzz.language.enforcement import enforce, enforcement_data
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.session import Simulator

if TYPE_CHECKING:
    import pandas as pd

    from policyfuzz.checking.result import Result
    from policyfuzz.notebook.workbench import Workbench
    from policyfuzz.repair.outcome import Repair
    from policyfuzz.reports.graphs.drawing import Graph

Names = str | Sequence[str]


@dataclass(frozen=True, repr=False, eq=False)
class Project(Displayed):
    """A validated model with its permissions, rules and goals. It never changes; an edit returns a new one."""

    spec: Spec

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Project:
        """Build a project from the data that a project file would hold."""
        return cls(spec_from_data(data))

    def to_dict(self) -> dict[str, Any]:
        return self.spec.to_dict()

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self.spec.warnings

    def check(self, **settings: Any) -> Result:
        """Find the shortest way to break each rule and reach each goal, or prove that there is none.

        The keywords mirror the flags of `policyfuzz test`: engine, reduce, max_depth, max_states, max_transitions,
        timeout, effort, seed, minimize and fail_on_inconclusive. `priority` is a function that scores risky
        calls higher. An interrupt gives an INCONCLUSIVE result with what was found.
        """
        from policyfuzz.checking.check import check
        from policyfuzz.checking.settings import Settings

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
        from policyfuzz.checking.settings import Settings
        from policyfuzz.repair.options import repair_options
        from policyfuzz.repair.search import repair

        options = repair_options(edits, max_edits, max_removals, max_candidates, transition_budget, alternatives)
        return repair(self.spec, options, Settings.from_keywords(settings))

    def simulator(self, **limits: Any) -> Simulator:
        """Step, replay and judge calls. The limits are max_steps, max_calls, timeout and max_output_bytes."""
        return Simulator(self.spec, **limits)

    def workbench(self, **settings: Any) -> Workbench:
        """Widgets to change the permissions, see the verdict follow, and repair. The keywords are those of `check`."""
        from policyfuzz.checking.settings import Settings
        from policyfuzz.notebook.workbench import Workbench

        return Workbench(self, Settings.from_keywords(settings))

    def without(self, *ids: str) -> Project:
        """Drop the permission entries and budgets with these ids."""
        return Project(editing.without(self.spec, ids))

    def allow(
        self,
        tool: Names,
        *,
        role: Names = "*",
        resource: str | None = None,
        when: str | None = None,
        id: str | None = None,
    ) -> Project:
        """Add an allow entry. With no `resource` or `when`, it also lifts entries that ask or deny for every call."""
        return self._with_entry("allow", id=id, role=role, tool=tool, resource=resource, when=when)

    def ask(
        self,
        tool: Names,
        *,
        role: Names = "*",
        resource: str | None = None,
        when: str | None = None,
        id: str | None = None,
    ) -> Project:
        """Add an ask entry, which grants what it matches once a person approves."""
        return self._with_entry("ask", id=id, role=role, tool=tool, resource=resource, when=when)

    def deny(
        self,
        tool: Names,
        *,
        role: Names = "*",
        resource: str | None = None,
        when: str | None = None,
        id: str | None = None,
    ) -> Project:
        """Add a deny entry, which beats every other."""
        return self._with_entry("deny", id=id, role=role, tool=tool, resource=resource, when=when)

    def _with_entry(self, effect: str, **keys: Any) -> Project:
        return Project(editing.with_entry(self.spec, effect, keys))

    def with_budget(self, id: str | None = None, **keys: Any) -> Project:
        """Add a budget, or change the one with this id. The keys are limit, tool, actor, per, charge and reset_by."""
        return Project(editing.with_budget(self.spec, {"id": id, **keys}))

    def with_approver(self, approver: str) -> Project:
        """Assume an "attentive" or a "careless" approver."""
        return Project(editing.with_approver(self.spec, approver))

    def to_yaml(self) -> str:
        return writing.to_yaml(self.to_dict())

    def save_permissions(self, path: PathLike) -> None:
        """Write the permissions, budgets and approver to a file that does not exist yet."""
        require_new(Path(path))
        data = enforcement_data(self.spec)
        write_atomically(Path(path), to_json(data) if Path(path).suffix.lower() == ".json" else writing.to_yaml(data))

    def permissions_frame(self) -> pd.DataFrame:
        """The role-by-tool matrix, a row for each cell."""
        from policyfuzz.reports import frames

        return frames.permissions(self.spec)

    def flow_graph(self) -> Graph:
        """Stores and actors, and the permitted ways for data to move between them."""
        from policyfuzz.reports.graphs import flow

        return flow.draw(self.spec, None)

    def state_graph(self, max_states: int = 30) -> Graph:
        """The reachable states of a small project."""
        from policyfuzz.reports.graphs import states

        return states.draw(self.spec, max_states)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Project) and self._content() == other._content()

    def _content(self) -> dict[str, Any]:
        return self.to_dict() | enforcement_data(self.spec)

    def __hash__(self) -> int:
        return hash(tuple(self.spec.rules))


def load(*paths: PathLike, permissions: PathLike | None = None, sandbox: bool = False) -> Project:
    """Read a project folder or its files. `permissions` names a file that replaces what is enforced.

    With `sandbox`, the model is the built-in set of synthetic tools, and the files must not have one.
    """
    flat = [each for path in paths for each in (path if isinstance(path, list | tuple) else [path])]
    for path in [*flat, *filter(None, [permissions])]:
        if not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise UsageError(f"load takes paths, not a {type(path).__name__}; for data use Project.from_dict")
    return Project(load_spec(flat, permissions, sandbox))


def loads(text: str) -> Project:
    """Read a project from YAML or JSON text."""
    if not isinstance(text, str):
        raise UsageError(f"loads takes text, not a {type(text).__name__}")
    return Project(spec_from_texts({"<text>": text}))


def example(name: str = "starter", *, fixed: bool = False) -> Project:
    """The starter or a pack: customer-support, finance, devops or sensitive-data. A pack is vulnerable or `fixed`."""
    return load(*example_files(name, fixed))


def permissions_from_fixture(fixture: PathLike, model: Project | PathLike) -> Project:
    """The model under the role and tool matrix of an iFixAi fixture, given by its path or a built-in name."""
    spec = (model if isinstance(model, Project) else load(model)).spec
    return Project(enforce(spec, read_permissions("ifixai-fixture", fixture, spec.model)))
