"""A drafted project: its files, where each action came from, and how to confirm or update it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from policyfuzz.base import canonical
from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.files import PathLike, write_new_folder
from policyfuzz.base.journal import require_whole, write_together
from policyfuzz.base.suggestions import suggest
from policyfuzz.drafting import texts
from policyfuzz.drafting.modelling import UNLISTED, Drafted, guess_warnings, name_tools, starter_rules
from policyfuzz.drafting.patching import Patch, encode_like
from policyfuzz.drafting.revising import corrected, revision_warnings
from policyfuzz.formats.loading import project_files, spec_from_texts
from policyfuzz.formats.tools.definitions import Parameter, Tool, ToolList
from policyfuzz.language.enforcement import Data, unused_id
from policyfuzz.language.frozen import FrozenMap
from policyfuzz.language.reading import read_file, read_text
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import Spec
from policyfuzz.language.writing import inline, pair
from policyfuzz.project import Project

if TYPE_CHECKING:
    from policyfuzz.notebook.review import ReviewTable

RECORD = "imported-tools.json"
NO_CHANGE = "nothing changed"


@dataclass(frozen=True)
class Origin:
    """Where an action came from, and why it was drafted as it was."""

    server: str
    key: str
    fingerprint: str
    why: str
    definition: Tool
    drafted: Data  # the action as it was drafted, which tells whether the user has edited it

    @staticmethod
    def of(each: Drafted) -> Origin:
        return Origin(each.server, each.key, each.fingerprint, each.guess.why, each.tool, each.action())


@dataclass(frozen=True, repr=False, eq=False)
class Draft(Displayed):
    """A project guessed from tool definitions. Get one from `import_tools` or `open_draft`.

    It never changes: `review` gives a new one, and `save` writes it. `files` holds the text of each file by name,
    `warnings` what to look at, and `changes` what the last update or review did.
    """

    files: Mapping[str, str]
    origins: Mapping[str, Origin]
    warnings: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    _folder: Path | None = None
    _on_disk: dict[str, str] = field(default_factory=dict)  # as last read or written; shared by the drafts of a folder

    @cached_property
    def spec(self) -> Spec:
        """The files in policyfuzz's internal form. Programs should use `project`."""
        return spec_from_texts(self.files)

    @property
    def project(self) -> Project:
        """The drafted project, ready to check. Nothing is VERIFIED while an unreviewed action is permitted."""
        return Project(self.spec)

    @property
    def tools(self) -> dict[str, Tool]:
        """The definition behind each action, for `export_calls` and `judge_transcript`."""
        return {name: origin.definition for name, origin in self.origins.items() if origin.key != UNLISTED}

    @property
    def servers(self) -> dict[str, list[str]]:
        """The names of the actions that came from each server."""
        grouped: dict[str, list[str]] = {}
        for name, origin in self.origins.items():
            names = grouped.setdefault(origin.server, [])
            if name in self.spec.model.actions:
                names.append(name)
        return grouped

    @property
    def unreviewed(self) -> list[str]:
        """The actions that are still guesses, to confirm with `review`."""
        return [action.id for action in self.spec.model.actions.values() if not action.reviewed]

    def review(self, server: str | None = None, *, tools: Iterable[str] | str = (), reviewed: bool = True) -> Draft:
        """Confirm the guesses for a server, or for some tools.

        A tool without a usable definition is confirmed only by name, and the stand-in for unlisted tools never.
        """
        names, actions = [tools] if isinstance(tools, str) else list(tools), self.spec.model.actions
        if server is not None and server not in self.servers:
            raise UsageError(f"unknown server {server!r}; {suggest(server, self.servers)}")
        for name in names:
            if name not in actions:
                raise UsageError(f"unknown tool {name!r}; {suggest(name, actions)}")
            if reviewed and name in self.origins and self.origins[name].key == UNLISTED:
                raise UsageError(f"{name} {self.origins[name].why}")
        names += [name for name in self.servers.get(server or "", ()) if not self.origins[name].definition.problem]
        patches = self._patches()
        changing = [name for name in dict.fromkeys(names) if actions[name].reviewed != reviewed]
        for name in changing:
            patches["actions"].set_key(name, "reviewed", reviewed)
        return self._patched(
            patches, changes=(f"{len(changing)} marked as {'reviewed' if reviewed else 'unreviewed'}",)
        )

    def review_table(self) -> ReviewTable:
        """Widgets to read each guess and confirm it."""
        from policyfuzz.notebook.review import ReviewTable

        return ReviewTable(self)

    def save(self, folder: PathLike | None = None) -> None:
        """Write to a new folder, or back to the one it was opened from if nobody has changed that since."""
        files = {**self.files, RECORD: _record_text(self.origins)}
        if folder is None and self._folder is None:
            raise UsageError("name a new folder to save the draft in")
        if folder is not None and (self._folder is None or Path(folder).resolve() != self._folder.resolve()):
            write_new_folder(Path(folder), files, private=False)
            return
        assert self._folder is not None
        stored = _stored_texts(self._folder, _read_origins(self._folder))
        for name in {**stored, **self._on_disk}:
            if stored.get(name) != self._on_disk.get(name):
                raise UsageError(f"{self._folder / name} has changed since the draft was opened; open it again")
        changed = {
            name: encode_like((self._folder / name).read_bytes(), stored[name], text)
            for name, text in files.items()
            if stored[name] != text
        }
        write_together(self._folder, changed, self.changes)
        self._on_disk.update(files)

    def __repr__(self) -> str:
        from policyfuzz.reports import text

        return text.joined(text.draft_lines(self))

    def _patches(self) -> dict[str, Patch]:
        """For each section, the file that holds it or would."""
        patches = [Patch(name, text) for name, text in self.files.items()]
        holding = {section: patch for patch in patches for section in patch.data}
        return {"stores": holding["actions"], "goals": holding["rules"]} | holding

    def _patched(self, patches: Mapping[str, Patch], **fields: Any) -> Draft:
        edited = {patch.name: patch.text for patch in patches.values() if patch.is_changed}
        draft = replace(self, files=FrozenMap({**self.files, **edited}), **fields)
        _ = draft.spec  # never hand over files that do not load
        return draft

    def _is_as_drafted(self, name: str) -> bool:
        written = self.spec.sections["actions"].data[name] or {}
        return name in self.origins and written | {"reviewed": False} == self.origins[name].drafted

    def updated(self, lists: Sequence[ToolList]) -> Draft:
        """Keep every edit. Add new tools, and mark those whose definition changed as unreviewed."""
        spec, patches = self.spec, self._patches()
        tools = name_tools(lists, {(o.server, o.key): name for name, o in self.origins.items()}, spec.model.actions)
        # A changed tool whose action was renamed or deleted is drafted again, so that the change is not lost.
        stale = [
            each
            for each in tools
            if each.name not in self.origins or self.origins[each.name].fingerprint != each.fingerprint
        ]
        guessed_anew = [each for each in corrected(tools, self.origins, spec) if each not in stale]
        stale += guessed_anew
        stale += [
            each for each in tools if each.key == UNLISTED and each not in stale and each.name not in spec.model.actions
        ]
        new = [each for each in stale if each.name not in spec.model.actions]
        changed = [each.name for each in stale if each.name in spec.model.actions]
        changed += [each.name for each in tools if each.key == UNLISTED and each.name in spec.model.actions]
        for action in spec.model.actions.values():
            if action.reviewed and (action.id in changed or action.tool in changed):
                patches["actions"].set_key(action.id, "reviewed", False)
        revised = [each for each in stale if each.name in spec.model.actions]
        redrafted = [each for each in revised if self._is_as_drafted(each.name)]
        for each in revised:
            cause = "An earlier version guessed otherwise" if each in guessed_anew else "The definition changed"
            patches["actions"].remark(each.name, texts.comment(f"{cause}. New guess: {each.guess.why}"))
            for key, value in each.action().items() if each in redrafted else ():
                if key != "reviewed":
                    patches["actions"].set_key(each.name, key, _merged(self.origins[each.name].drafted.get(key), value))
        _add_tools([*new, *redrafted], spec, patches)
        listed, servers = {each.name for each in tools}, {each.server for each in lists}
        gone = [
            name
            for name, o in self.origins.items()
            if o.server in servers and name not in listed and name in spec.model.actions
        ]
        changes = [
            *(f"new: {each.name}" for each in new),
            *(f"changed, so unreviewed: {name}" for name in dict.fromkeys(changed)),
        ]
        changes += [
            f"your edits to {each.name} were kept; the new guess is: {each.guess.why}"
            for each in revised
            if each not in redrafted
        ]
        if guessed_anew:
            changes.append(f"{len(guessed_anew)} of these kept their definition, but this version guesses otherwise")
        changes += [f"no longer listed, and kept until you delete it: {name}" for name in gone]
        origins = FrozenMap({**self.origins, **{each.name: Origin.of(each) for each in tools}})
        warnings = _warnings(lists, tools) + revision_warnings(tools, self.origins, spec)
        return self._patched(patches, origins=origins, warnings=warnings, changes=tuple(changes or [NO_CHANGE]))


def _merged(old: Any, new: Any) -> Any:
    """Nothing is taken away, since a rule or a permission may name it."""
    if isinstance(old, list):
        return list(dict.fromkeys(old + new))
    return old | new if isinstance(old, dict) else new


def _add_tools(new: Sequence[Drafted], spec: Spec, patches: Mapping[str, Patch]) -> None:
    for name, store in dict(store for each in new for store in each.stores()).items():
        if name not in spec.model.stores:
            patches["stores"].add_to_section("stores", {name: store}, [pair(name, store)])
    for each in (each for each in new if each.name not in spec.model.actions):
        patches["actions"].add_to_section("actions", {each.name: each.action()}, texts.action_lines(each))
        if each.goal()["id"] not in spec.goals:
            patches["goals"].add_to_section("goals", each.goal(), [f"- {inline(each.goal())}"])
    policy = patches["rules"]
    for why, rule in starter_rules(new):
        index = list(spec.rules).index(rule["id"]) if rule["id"] in spec.rules else None
        written = {} if index is None else policy.data["rules"][index]
        missing = [name for name in rule.get("action", ()) if name not in as_list(written.get("action"))]
        if not missing:
            continue
        # A rule that the user has narrowed may name arguments that these tools lack.
        if index is None or any(
            written.get(key) != rule.get(key) for key in ("kind", "when", "field", "scope_argument")
        ):
            rule |= {"id": unused_id(rule["id"], spec.rules), "action": missing}
            policy.add_to_section("rules", rule, texts.rule_lines(why, rule))
        elif isinstance(written["action"], list):
            for name in missing:
                policy.add(("rules", index, "action"), name, [f"- {inline(name)}"])
        else:
            policy.replace(("rules", index, "action"), [written["action"], *missing])


def _warnings(lists: Sequence[ToolList], tools: Sequence[Drafted]) -> tuple[str, ...]:
    reading = tuple(f"{listed.server}: {warning.message}" for listed in lists for warning in listed.warnings)
    return reading + guess_warnings(tools)


def new_draft(lists: Sequence[ToolList]) -> Draft:
    tools = name_tools(lists, {}, ())
    files = {
        "model.yaml": texts.model_text(tools),
        "permissions.yaml": texts.PERMISSIONS,
        "policy.yaml": texts.policy_text(tools),
    }
    origins = FrozenMap({each.name: Origin.of(each) for each in tools})
    draft = Draft(FrozenMap(files), origins, _warnings(lists, tools))
    _ = draft.spec
    return draft


def open_draft(folder: PathLike) -> Draft:
    """The draft in a folder that `import` wrote, with the user's edits."""
    folder = Path(folder)
    origins = _read_origins(folder)
    stored = _stored_texts(folder, origins)
    files = {name: text for name, text in stored.items() if name != RECORD}
    return Draft(FrozenMap(files), FrozenMap(origins), _folder=folder, _on_disk=stored)


def _record_text(origins: Mapping[str, Origin]) -> str:
    return canonical.to_json({"version": 1, "tools": {name: asdict(origin) for name, origin in origins.items()}})


def _stored_texts(folder: Path, origins: Mapping[str, Origin]) -> dict[str, str]:
    """The record is given as we would write it, so that only a change of its data makes us write it again."""
    return {path.name: read_text(path) for path in project_files(folder)[0]} | {RECORD: _record_text(origins)}


def _read_origins(folder: Path) -> dict[str, Origin]:
    require_whole(folder)
    origins = None
    record = read_file(folder / RECORD).data
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        origins = (
            {name: _origin(**entry) for name, entry in record["tools"].items()} if record["version"] == 1 else None
        )
    if origins is None:
        raise ProjectError(
            Diagnostic("this record of imported tools is damaged or too new", Location(str(folder / RECORD)))
        )
    return origins


def _origin(definition: dict[str, Any], **fields: Any) -> Origin:
    parameters = tuple(Parameter(**each | {"choices": tuple(each["choices"])}) for each in definition["parameters"])
    return Origin(definition=replace(Tool(**definition), parameters=parameters), **fields)
