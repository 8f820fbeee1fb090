"""A drafted project: its files, where each action came from, and how to confirm or update it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import warn

from policyfuzz.base.display import Displayed
from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents.patches import Patch
from policyfuzz.documents.reader import parse_text
from policyfuzz.documents.writer import inline, pair
from policyfuzz.drafting import files as texts
from policyfuzz.drafting.answers import DraftedServer, answer_named
from policyfuzz.drafting.corrections import DraftedTool, join_rule
from policyfuzz.drafting.merge import Version
from policyfuzz.drafting.model_entries import (
    UNLISTED,
    GuessedTool,
    guess_warnings,
    name_tools,
    server_name,
    starter_rules,
)
from policyfuzz.drafting.outdated_guesses import guessed_otherwise, in_earlier_units
from policyfuzz.drafting.policy_arguments import with_policy_arguments
from policyfuzz.drafting.record import Origin
from policyfuzz.drafting.support_rules import SupportRules, principal_of
from policyfuzz.drafting.workspace import Workspace, link_from
from policyfuzz.formats.project_files import linked_permissions, project_files, spec_from_texts, still_unread
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.language.prompt_authors import (
    AUTHORS,
    ONLY_ACTORS,
    Author,
    author_of,
    author_sentence,
    let_goals_be_approved,
    require_author,
    set_author,
    with_author,
)
from policyfuzz.language.resolve.project import require_rules
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import Spec
from policyfuzz.project import Project

if TYPE_CHECKING:
    from policyfuzz.drafting.editor.screen import ReviewTable
    from policyfuzz.drafting.questions import ReviewQuestions

NO_CHANGE = "nothing changed"


@dataclass(frozen=True, repr=False, eq=False)
class Draft(Displayed):
    """A project guessed from tool definitions. Get one from `import_tools`, `import_agent` or `open_draft`.

    It never changes: `review` and `correct` give a new one, and `save` writes it. `files` holds the text of each file
    by name, `warnings` what to look at, and `changes` what the last update or review did.
    """

    files: Mapping[str, str]
    origins: Mapping[str, Origin]
    warnings: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    _parent: Version | None = None
    _workspace: Workspace = field(default_factory=Workspace)

    @cached_property
    def spec(self) -> Spec:
        """The files in policyfuzz's internal form. Programs should use `project`."""
        require_rules(spec := spec_from_texts(self.files, self._workspace.folder))
        return spec

    @property
    def project(self) -> Project:
        """The drafted project, ready to check. Nothing is VERIFIED while an unreviewed action is permitted."""
        history = self._version.history()
        if any(after not in history for _, after in self._workspace.undoable):
            message = "this draft lacks what was decided in its editor; `draft.review_table().draft` has that"
            warn(message, stacklevel=2)
        folder = self._workspace.folder
        unread = still_unread(project_files(folder)[1], self.spec) if folder and folder.is_dir() else ()
        return Project(replace(self.spec, other_warnings=(*self.spec.other_warnings, *unread)) if unread else self.spec)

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

    @property
    def unread(self) -> dict[str, str]:
        """The unconfirmed actions of which something could not be read, each with the reason."""
        origins = self.origins
        return {name: origins[name].unread for name in self.unreviewed if name in origins and origins[name].unread}

    @property
    def prompt(self) -> Author:
        """Who the model takes to write the prompt: "anyone", "customer" or "owner"."""
        return author_of(self.spec)

    @property
    def prompt_notice(self) -> str:
        """What is assumed of the prompt, and how to change it."""
        others = "|".join(each for each in AUTHORS if each != self.prompt)
        return f"{author_sentence(self.spec)} If that is wrong, import with --prompt {others} (in Python, prompt=)."

    def with_prompt(self, prompt: Author, principal: str | None = None) -> Draft:
        """Change who is assumed to write the prompt, and keep every edit.

        For a customer, `principal` is the argument that names them. It may be left out where only one could.
        """
        author, held = require_author(prompt, principal), principal_of(self.spec)
        if author == self.prompt and (author != "customer" or (held and principal in (None, held))):
            return replace(self, changes=(NO_CHANGE,))
        draft = self._without_support_rules() if held or self.prompt == "customer" else replace(self, changes=())
        patches = draft._patches()
        set_author(patches.get("actors", patches["actions"]), draft.spec, author)
        let_goals_be_approved(patches["goals"])
        draft = draft._patched(patches, changes=(f"the prompt is now written by: {author}", *draft.changes))
        return draft._with_support_rules(principal or held or None, draft.origins) if author == "customer" else draft

    def _with_support_rules(self, principal: str | None, names: Collection[str]) -> Draft:
        """With a support agent's rules for these actions."""
        patches = self._patches()
        told = SupportRules(self.spec, self.origins, principal, self._shared_servers).add(patches, names)
        return self._patched(patches, warnings=tuple(dict.fromkeys([*told, *self.warnings])))

    def _without_support_rules(self) -> Draft:
        rules, patches = SupportRules(self.spec, self.origins, principal_of(self.spec) or None), self._patches()
        servers = (DraftedServer(name, self.spec, self.origins, {}) for name in self.servers)
        rules.distrust_records(patches, [tool for each in servers for tool in each.trusted_by_the_answer])
        draft = self._patched(patches, changes=(), warnings=())
        if rules.remove(patches := draft._patches()):
            with suppress(ProjectError):  # something that the user wrote names a part of them
                return draft._patched(patches)
        return replace(draft, changes=("the rules on a customer's own records stay, since you have edited them",))

    @property
    def answers(self) -> dict[str, str]:
        """The answer that was given about each server that has one."""
        return {name: server.answer.word for name, server in self._servers.items() if server.answer}

    def questions(self) -> ReviewQuestions:
        """Check the draft, and list what is left to review. What the verdict hangs on comes first."""
        from policyfuzz.drafting.questions import questions_about

        return questions_about(self, str(self._workspace.folder or "DIR"))

    def answer(self, server: str, answer: str | None) -> Draft:
        """Rewrite and confirm a server's guesses by one answer, or with None take the answer back.

        It is "ours", "outsiders-write", "reaches-outside" or "both". `changes` of the new draft says what it did, and
        names the tools that it cannot speak for, such as one that takes any URL.
        """
        return self._with_answers({server: answer})

    def _with_answers(self, answers: Mapping[str, str | None]) -> Draft:
        patches, changes = self._patches(), []
        for server, word in answers.items():
            if server not in self._servers:
                raise UsageError(f"unknown server {server!r}; {suggest(str(server), self._servers)}")
            changes += self._servers[server].give(None if word is None else answer_named(word), patches)
        draft = self._patched(patches, changes=tuple(changes))
        return draft._with_writers_watched([tool for server in answers for tool in self._servers[server].tools])

    def _with_writers_watched(self, tools: Collection[str]) -> Draft:
        """A support agent's rules list the tools that send or change something, so they follow a change to these."""
        if self.prompt != "customer" or not (principal := principal_of(self.spec)):
            return self
        patches = self._patches()
        SupportRules(self.spec, self.origins, principal, self._shared_servers).follow_changes(patches, tools)
        return self._patched(patches)

    @property
    def _shared_servers(self) -> list[str]:
        return [name for name, server in self._servers.items() if server.answer and server.answer.outsiders_write]

    def _with_answered_harms(self, tools: Collection[str]) -> Draft:
        """After an update, these new or changed tools have the harms that their server's answer admits to."""
        if not tools or not self.answers:
            return self
        patches = self._patches()
        for server in self._servers.values():
            server.add_harms_to(tools, patches)
        return self._patched(patches)._with_writers_watched(tools)

    @cached_property
    def _servers(self) -> dict[str, DraftedServer]:
        principal = principal_of(self.spec) if self.prompt == "customer" else ""
        own_reads: dict[str, list[str]] = {}
        with suppress(UsageError):  # The user has renamed the principal, so those reads count as corrections.
            own_reads = SupportRules(self.spec, self.origins, principal).own_reads() if principal else {}
        return {name: DraftedServer(name, self.spec, self.origins, own_reads) for name in self.servers}

    def review(self, server: str | None = None, *, tools: Iterable[str] | str = (), reviewed: bool = True) -> Draft:
        """Confirm the guesses for a server, or for some tools.

        A tool in `unread` is confirmed only by name, and the stand-in for unlisted tools never.
        """
        names, actions = [tools] if isinstance(tools, str) else list(tools), self.spec.model.actions
        if server is not None and server not in self.servers:
            raise UsageError(f"unknown server {server!r}; {suggest(server, self.servers)}")
        for name in names:
            if name not in actions:
                raise UsageError(f"unknown tool {name!r}; {suggest(name, actions)}")
            if reviewed and name in self.origins and self.origins[name].key == UNLISTED:
                raise UsageError(f"{name} {self.origins[name].why}")
        names += [name for name in self.servers.get(server or "", ()) if not self.origins[name].unread]
        patches = self._patches()
        changing = [name for name in dict.fromkeys(names) if actions[name].reviewed != reviewed]
        for name in changing:
            patches["actions"].set_key(name, "reviewed", reviewed)
        return self._patched(
            patches, changes=(f"{len(changing)} marked as {'reviewed' if reviewed else 'unreviewed'}",)
        )

    def correct(
        self,
        tool: str,
        *,
        reads: Iterable[str] | str | None = None,
        writes: Iterable[str] | str | None = None,
        destroys: bool | None = None,
        pays: str | None = None,
        description: str | None = None,
        why: str | None = None,
    ) -> Draft:
        """Change what a tool is taken to do. What is left out stays, and so does whether it is confirmed.

        `reads` and `writes` name stores, `destroys` says that a call cannot be undone, and `pays` names the argument
        that holds the amount, or is empty. `description` and `why` are remarks for whoever reads the model.
        """
        if tool not in self.spec.model.actions:
            raise UsageError(f"unknown tool {tool!r}; {suggest(str(tool), self.spec.model.actions)}")
        if not isinstance(destroys, bool | None) or not all(
            isinstance(each, str | None) for each in (pays, why, description)
        ):
            raise UsageError("destroys is True or False, and pays, description and why are text")
        given: dict[str, Any] = {"destroys": destroys, "pays": pays, "description": description, "why": why}
        for key, stores in (("reads", reads), ("writes", writes)):
            given[key] = (
                None if stores is None else tuple(dict.fromkeys([stores] if isinstance(stores, str) else stores))
            )
        subject = self._subject(tool)
        wanted = replace(subject.behaviour, **{key: value for key, value in given.items() if value is not None})
        draft = self._with_files(subject.corrected(self.files, wanted), changes=(f"corrected: {tool}",))
        return draft if (reads, writes, destroys, pays) == (None,) * 4 else draft._with_writers_watched([tool])

    def review_table(self) -> ReviewTable:
        """An editor in which to read, correct and confirm the guesses. Asking again gives it back as it was left."""
        from policyfuzz.drafting.editor.screen import editor_of

        return editor_of(self)

    def save(self, folder: PathLike | None = None) -> None:
        """Write to a new folder, or back to its own, together with all that was decided in its editor.

        Changes made to its own folder meanwhile are merged. If both changed one thing, this raises and writes nothing.
        """
        if folder is None and self._workspace.folder is None:
            raise UsageError("name a new folder to save the draft in")
        self._workspace.save(self._version, None if folder is None else Path(folder), self.changes)

    def _subject(self, name: str) -> DraftedTool:
        return DraftedTool(self.spec, name, self.origins.get(name))

    @cached_property
    def _version(self) -> Version:
        parent = self._parent
        if parent and parent.origins is self.origins and parent.files == self.files:
            return parent
        return Version(self.files, self.origins, (parent,) if parent else ())

    def _at(self, version: Version) -> Draft:
        if version is self._version:
            return self
        return replace(self, files=version.files, origins=version.origins, changes=(), _parent=version)

    def _patches(self) -> dict[str, Patch]:
        """For each section, the file that holds it or would."""
        patches = [Patch(name, text) for name, text in self.files.items()]
        holding = {section: patch for patch in patches for section in patch.data}
        return {"stores": holding["actions"], "types": holding["actions"], "goals": holding["rules"]} | holding

    def _patched(self, patches: Mapping[str, Patch], **fields: Any) -> Draft:
        edited = {patch.name: patch.text for patch in patches.values() if patch.is_changed}
        return self._with_files({**self.files, **edited}, **fields)

    def _with_files(self, files: Mapping[str, str], **fields: Any) -> Draft:
        draft = replace(self, files=FrozenMap(files), _parent=self._version, **fields)
        _ = draft.spec  # never hand over files that do not load
        return draft

    def _is_as_drafted(self, name: str) -> bool:
        if name not in self.origins:
            return False
        written = self._servers[self.origins[name].server].as_before_the_answer(name)
        return written | {"reviewed": False} == self.origins[name].drafted

    def updated(
        self, lists: Sequence[ToolList], add_facts: Callable[[GuessedTool], GuessedTool] | None = None
    ) -> Draft:
        """Keep every edit. Add new tools, and mark those whose definition changed as unreviewed.

        `add_facts` adds to each tool what is known of it besides its definition.
        """
        spec, patches = self.spec, self._patches()
        tools = name_tools(lists, {(o.server, o.key): name for name, o in self.origins.items()}, spec.model.actions)
        if link := linked_permissions(patches.get("permissions", patches["actions"]).data):
            tools = with_policy_arguments(tools, (self._workspace.folder or Path()) / link)
        tools = in_earlier_units(map(add_facts, tools) if add_facts else tools, self.origins, spec)
        # A changed tool whose action was renamed or deleted is drafted again, so that the change is not lost.
        stale = [
            each
            for each in tools
            if each.name not in self.origins or self.origins[each.name].fingerprint != each.fingerprint
        ]
        reread = [each for each in tools if each not in stale and _policy_differs(each, self.origins[each.name])]
        stale += reread
        guessed_anew = [each for each in guessed_otherwise(tools, self.origins, spec) if each not in stale]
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
            if each.name in self.origins:
                self._servers[self.origins[each.name].server].restore_guess(each.name, patches["actions"])
            cause = "An earlier version guessed otherwise" if each in guessed_anew else "The definition changed"
            cause = "The Cedar policy changed" if each in reread else cause
            patches["actions"].remark(each.name, texts.comment(f"{cause}. New guess: {each.guess.why}"))
            for key, value in each.action().items() if each in redrafted else ():
                if key != "reviewed":
                    patches["actions"].set_key(each.name, key, _merged(self.origins[each.name].drafted.get(key), value))
        _add_tools([*new, *redrafted], spec, patches)
        origins = {**self.origins, **{each.name: Origin.of(each) for each in tools}}
        # What stays in the file stays in the record too, or it would later pass for the user's edit.
        for each in (each for each in tools if each not in stale):
            origins[each.name] = replace(origins[each.name], drafted=self.origins[each.name].drafted)
        given_servers = self._with_servers(origins, patches["actions"]) if stale else {}
        origins |= given_servers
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
        if given_servers:
            changes.append(f"{len(given_servers)} of the earlier actions now say their server")
        changes += [f"no longer listed, and kept until you delete it: {name}" for name in gone]
        told = _warnings(lists, tools)
        draft = self._patched(patches, origins=FrozenMap(origins), warnings=told, changes=tuple(changes or [NO_CHANGE]))
        names = [each.name for each in stale]
        if names and self.prompt == "customer":
            draft = draft._with_support_rules(principal_of(spec) or None, names)
        return draft._with_answered_harms(names)

    def _linked_to(self, policy: Path) -> Draft:
        """With this Cedar file as its permissions, unless that would discard entries that the user wrote."""
        patches, folder = self._patches(), self._workspace.folder
        patch = patches.get("permissions", patches["actions"])
        as_drafted = parse_text(texts.PERMISSIONS, "permissions.yaml").data["permissions"]
        if not linked_permissions(patch.data) and patch.data.get("permissions", as_drafted) != as_drafted:
            raise UsageError(
                f"{patch.name} has permissions of its own; delete them to use {policy.name} in their place"
            )
        link = link_from(folder, policy) if folder else str(policy.absolute())
        if patch.text == texts.PERMISSIONS:  # its comment would no longer be true
            return self._with_files({**self.files, patch.name: texts.linked_permissions_text(link)})
        patch.replace(("permissions",), link)
        return self._patched(patches)

    def _with_servers(self, origins: Mapping[str, Origin], model: Patch) -> dict[str, Origin]:
        """Give `server` to each imported action that lacks it, and return their new origins.

        Otherwise a rule or a denial that names the server would silently cover only the tools that this update adds.
        """
        named = {}
        for name, origin in self.origins.items():
            action = self.spec.model.actions.get(name)
            if action and not action.server and "server" not in origin.drafted:
                model.set_key(name, "server", server := server_name(origin.server))
                named[name] = replace(origins[name], drafted=origins[name].drafted | {"server": server})
        return named


def _policy_differs(each: GuessedTool, origin: Origin) -> bool:
    """Whether a Cedar policy needs other arguments of the tool than it was drafted with."""
    return any(origin.drafted.get("args", {}).get(name) != kind for name, kind in each.policy_args.items())


def _merged(old: Any, new: Any) -> Any:
    """A key's old value joined with the new one. Nothing is taken away, since a rule or a permission may name it."""
    if isinstance(old, list):
        return list(dict.fromkeys(old + as_list(new)))
    return old | new if isinstance(old, dict) else new


def _add_tools(new: Sequence[GuessedTool], spec: Spec, patches: Mapping[str, Patch]) -> None:
    for name, kind in _types_of(new).items():
        if (held := (patches["types"].data.get("types") or {}).get(name)) is None:
            patches["types"].add_to_section("types", {name: kind}, [pair(name, kind)])
        elif isinstance(held, list) and isinstance(kind, list):
            patches["types"].replace(("types", name), kind)
    for name, store in dict(store for each in new for store in each.stores()).items():
        if name not in spec.model.stores:
            patches["stores"].add_to_section("stores", {name: store}, [pair(name, store)])
    for each in (each for each in new if each.name not in spec.model.actions):
        patches["actions"].add_to_section("actions", {each.name: each.action()}, texts.action_lines(each))
        if each.has_goal and each.goal()["id"] not in spec.goals:
            patches["goals"].add_to_section("goals", each.goal(), [f"- {inline(each.goal())}"])
    for why, rule in starter_rules(new):
        join_rule(patches["rules"], why, rule, spec)


def _warnings(lists: Sequence[ToolList], tools: Sequence[GuessedTool]) -> tuple[str, ...]:
    reading = tuple(f"{listed.server}: {warning.message}" for listed in lists for warning in listed.warnings)
    return reading + guess_warnings(tools)


def _types_of(tools: Sequence[GuessedTool]) -> dict[str, Any]:
    return {name: kind for each in tools for name, kind in each.types.items()}


def new_draft(lists: Sequence[ToolList], policy: Path | None = None) -> Draft:
    """`policy` is a Cedar file. The draft names it and holds no copy, so that the two cannot drift apart."""
    tools, permissions = name_tools(lists, {}, ()), texts.PERMISSIONS
    if policy:
        tools, permissions = with_policy_arguments(tools, policy), texts.linked_permissions_text(str(policy.absolute()))
    model = texts.model_text(tools, with_author(ONLY_ACTORS, "anyone"), _types_of(tools))
    return draft_from(tools, lists, {"model.yaml": model, "permissions.yaml": permissions})


def draft_from(tools: Sequence[GuessedTool], lists: Sequence[ToolList], files: Mapping[str, str]) -> Draft:
    """These files, with the starter policy for the tools."""
    files = {**files, "policy.yaml": texts.policy_text(tools)}
    origins = FrozenMap({each.name: Origin.of(each) for each in tools})
    first = Version(FrozenMap(files), origins)
    draft = Draft(first.files, origins, _warnings(lists, tools), _parent=first)
    _ = draft.spec
    return draft


def with_asked_prompt(draft: Draft, prompt: Author | None, principal: str | None, *, is_new: bool) -> Draft:
    """An import's draft, with the author that the import was told. Without one, it stays as it is."""
    author = require_author(draft.prompt if prompt is None else prompt, principal)
    if prompt is None and principal is None:
        return draft
    changed = draft.with_prompt(author, principal)
    told = [each for each in (*draft.changes, *changed.changes) if each != NO_CHANGE]
    warnings = tuple(dict.fromkeys([*changed.warnings, *draft.warnings]))
    return replace(changed, warnings=warnings, changes=() if is_new else tuple(told or [NO_CHANGE]))


def open_draft(folder: PathLike) -> Draft:
    """The draft in a folder that `import` wrote, with the user's edits."""
    workspace = Workspace(Path(folder).absolute())
    stored = workspace.read()
    return Draft(stored.files, stored.origins, _parent=stored, _workspace=workspace)
