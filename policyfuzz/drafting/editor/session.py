"""A draft as its editor sees it: changed step by step, kept in line with its folder, and saved."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from policyfuzz.drafting.corrections import Behaviour, DraftedTool
from policyfuzz.drafting.draft import Draft
from policyfuzz.drafting.merge import Conflict, Side, Version, three_way_merge


class EditorSession:
    """The editor without its widgets.

    Its state is kept in the draft's workspace, so that saving any draft made from the same one writes the decisions
    too.
    """

    def __init__(self, draft: Draft) -> None:
        self.workspace, self._draft, self._saved = draft._workspace, draft, draft
        self.take(draft)

    def take(self, draft: Draft) -> None:
        """Add what was done to the draft in code."""
        self.workspace.edited = self.workspace.with_edits(draft._version)

    @property
    def draft(self) -> Draft:
        assert self.workspace.edited
        self._draft = self._draft._at(self.workspace.edited)
        return self._draft

    def subject(self, name: str) -> DraftedTool:
        return self.draft._subject(name)

    def change(self, change: Callable[[Draft], Draft]) -> None:
        self._draft = change(self.draft)
        self.workspace.edit(self._draft._version)

    def catch_up(self, choices: dict[Conflict, Side] | None = None) -> bool:
        """Merge what has changed in the folder, and say whether anything had.

        This comes after a change, never before: a click is about what the user saw, and may clash with the folder.
        """
        before = self.draft._version
        self.workspace.edited = self.workspace.with_folder(before, choices)
        return self.workspace.edited.files != before.files

    def save(self, folder: Path | None) -> None:
        self.draft.save(folder)

    def take_over(self, earlier: EditorSession) -> None:
        """Make the changes that another editor of the same folder has not saved."""
        assert earlier.workspace.stored
        ours, now = earlier.draft._version, self.draft._version
        self.workspace.edit(Version(*three_way_merge(earlier.workspace.stored, ours, now, "the folder"), (now,)))

    @property
    def is_saved(self) -> bool:
        return self.workspace.stored is not None and self.workspace.stored.files == self.draft.files

    def saved_behaviour(self, name: str) -> Behaviour | None:
        """What the tool does according to the folder, or as it was drafted if there is no folder yet."""
        # A stored version that has not been merged yet is passed over, since it may not even load.
        if self.workspace.stored and self.workspace.stored in self.draft._version.history():
            self._saved = self.draft if self.is_saved else self._saved._at(self.workspace.stored)
        return self._saved._subject(name).behaviour if name in self._saved.spec.model.actions else None
