"""From tool lists to a draft."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from policyfuzz.base.errors import ProjectError, UsageError
from policyfuzz.base.files import PathLike
from policyfuzz.base.journal import recover
from policyfuzz.drafting.draft import NO_CHANGE, Draft, new_draft, open_draft, with_asked_prompt
from policyfuzz.drafting.model_entries import UNLISTED
from policyfuzz.drafting.sources import ImportSources, files_of, read_sources
from policyfuzz.formats.permissions import parser_for
from policyfuzz.formats.project_files import RECORD, has_project_name
from policyfuzz.language.prompt_authors import Author


def import_tools(
    *sources: Any,
    servers: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    update: bool = False,
    permissions: PathLike | None = None,
    prompt: Author | None = None,
    principal: str | None = None,
) -> Draft:
    """Draft a project from tool definitions.

    Each source is a file, a folder of them, a list of tool dicts or a `tools/list` result; `servers` gives
    sources by name. A client's configuration, such as `.mcp.json`, stands for its servers: each takes the list of its
    name, or else the catalogue's tools, and none is started or contacted.
    `output` is a new folder to write, or with `update` an earlier draft whose edits are kept.
    `permissions` is a Cedar file: the draft is checked under it, and keeps the arguments that it reads.
    `prompt` says who writes the agent's prompt: "anyone", "customer" or "owner". A new draft assumes anyone, and an
    update keeps what the draft has. For a customer, `principal` is the argument that names them.
    """
    policy = None if permissions is None else Path(permissions)
    if policy and not parser_for(policy.name):
        raise UsageError(f"import reads permissions from a .cedar file; give {policy.name} to 'test --permissions'")
    sources = tuple(each for source in sources for each in files_of(source))
    if update and output is not None:
        _require_apart([*sources, *(servers or {}).values()], Path(output))
    read = read_sources(sources, servers or {})
    if not read.given and not read.without_a_list:
        raise UsageError(
            "every server is disabled, so there is nothing to import"
            if read.configured
            else "name at least one tool list"
        )
    if update and output is None:
        raise UsageError("update needs the folder of the earlier draft as its output")
    draft = _updated(Path(output), read, policy) if update and output is not None else new_draft(read.lists(), policy)
    draft = with_asked_prompt(draft, prompt, principal, is_new=not update)
    if read.notes:
        draft = replace(draft, warnings=(*read.notes, *draft.warnings))
    if output is not None:
        draft.save(output)
    if output is None or not update:  # only an update can have been merged with other changes
        return draft
    saved = replace(open_draft(output), warnings=draft.warnings, changes=draft.changes)
    if list(saved.files.items()) == list(draft.files.items()):
        vars(saved)["spec"] = draft.spec  # loading the same files again would only take time
    return saved


def _updated(folder: Path, read: ImportSources, policy: Path | None) -> Draft:
    finished, earlier = recover(folder), open_draft(folder)
    lists = read.lists(earlier.origins.values())
    draft = (earlier._linked_to(policy) if policy else earlier).updated(lists)
    draft = _without_stand_ins(draft, {each.server for each in lists if each.complete and each.tools})
    # The run that was cut short never told the user what it changed.
    changes = [change for change in dict.fromkeys([*finished, *draft.changes]) if change != NO_CHANGE]
    return replace(draft, changes=tuple(changes or [NO_CHANGE]))


def _without_stand_ins(draft: Draft, servers: Collection[str]) -> Draft:
    """Delete the action that stood for the unseen tools of each of these servers, which have now been read."""
    for name, origin in draft.origins.items():
        if origin.key != UNLISTED or origin.server not in servers or name not in draft.spec.model.actions:
            continue
        patches = draft._patches()
        patches["actions"].remove("actions", name)
        for goal in patches["goals"].data.get("goals") or ():
            if goal.get("id") == f"use-{name}":
                patches["goals"].remove("goals", goal)
        changes = [each for each in draft.changes if not each.endswith(f": {name}")]
        # If the user's own rules or permissions name it, the files would not load. It then stays for them to delete.
        with contextlib.suppress(ProjectError, UsageError):
            draft = draft._patched(patches, changes=(*changes, f"deleted, since the server has now been read: {name}"))
    return draft


def _require_apart(sources: Sequence[Any], folder: Path) -> None:
    own = [path for path in folder.glob("*") if path.is_file() and (path.name == RECORD or has_project_name(path))]
    for source in sources:
        if isinstance(source, str | os.PathLike) and os.path.isfile(source) and any(p.samefile(source) for p in own):
            raise UsageError(f"{source} is one of the draft's own files, not a tool list to update it from")
