"""The questions with which the editor opens: who writes the prompt, and one about each server."""

from __future__ import annotations

from collections.abc import Callable

import ipywidgets as w

from policyfuzz.drafting.answers import ANSWERS, DraftedServer
from policyfuzz.drafting.draft import Draft
from policyfuzz.drafting.questions import GuessWeights, server_guess
from policyfuzz.language.prompt_authors import AUTHORS, author_sentence
from policyfuzz.notebook import controls as c

DraftChanger = Callable[[Callable[[Draft], Draft]], None]

_NO_ANSWER = "(no answer)"
_WORDS = {_NO_ANSWER: None} | {each.meaning: each.word for each in ANSWERS.values()}


class PromptLine(w.HBox):  # type: ignore[misc]
    def __init__(self, change: DraftChanger) -> None:
        def choose(author: str) -> None:
            c.show(self.principal, author == "customer")  # It stays if the choice is refused for want of it.
            principal = self.principal.value.strip() if author == "customer" else ""
            change(lambda draft: draft.with_prompt(author, principal or None))  # type: ignore[arg-type]

        self.author = c.dropdown("Who writes the prompt", AUTHORS, choose, seen=True)
        self.principal = c.text_box(
            "The argument that names the customer", lambda _: choose("customer"), placeholder="argument for their id"
        )
        self.meaning = c.prose()
        c.show(self.principal, False)
        super().__init__([self.author, self.principal, self.meaning], layout={"align_items": "center"})
        self.add_class("pf-form")

    def display(self, draft: Draft) -> None:
        self.meaning.value = c.text(author_sentence(draft.spec), "opacity:.75")
        c.set_value(self.author, draft.prompt)


class ServerRow(w.VBox):  # type: ignore[misc]
    def __init__(self, name: str, change: DraftChanger) -> None:
        self.name, self._change = name, change
        self._told: tuple[str | None, str] = None, ""  # the last answer given here, and what it changed
        self.answer = c.dropdown(f"Answer about {name}", list(_WORDS), self._give, width=390)
        self.head, self.effect = c.prose(), c.prose()
        line = w.HBox([self.head, self.answer], layout={"align_items": "center", "overflow": "visible"})
        super().__init__([line, self.effect], layout={"overflow": "visible"})
        self.add_class("pf-ruled").add_class("pf-server")

    def _give(self, chosen: str) -> None:
        def answered(draft: Draft) -> Draft:
            new = draft.answer(self.name, _WORDS[chosen])
            lines = (c.text(each.removeprefix(f"{self.name}: ")) for each in new.changes)
            self._told = _WORDS[chosen], "<br>".join(lines)
            return new

        self._change(answered)

    def display(self, server: DraftedServer, weights: GuessWeights | None) -> None:
        word = server.answer and server.answer.word
        waiting = sum(not server.spec.model.actions[tool].reviewed for tool in server.tools)
        facts = [f"{waiting} unconfirmed" if waiting else "confirmed", weights.of_server(server) if weights else ""]
        self.head.value = (
            c.text(self.name, "font-weight:700;margin-right:10px")
            + c.text(" \u00b7 ".join(filter(None, facts)))
            + "<br>"
            + c.text(server_guess(server), "opacity:.75")
        )
        self.effect.value = f'<div style="margin-left:16px">{self._told[1]}</div>'
        c.show(self.effect, self._told[1] and self._told[0] == word)  # After Undo, it is no longer true.
        c.set_value(self.answer, next(label for label, each in _WORDS.items() if each == word))


class ServerList(w.VBox):  # type: ignore[misc]
    """The order is settled by the first check, so that no row moves away after an answer."""

    def __init__(self, change: DraftChanger, redraw: Callable[[], None]) -> None:
        self._order: dict[str, int] = {}
        self.pager = c.Pager("servers", c.ROWS, redraw)
        self.rows: c.Rows[str, ServerRow] = c.Rows(lambda name: ServerRow(name, change))
        super().__init__([self.pager, self.rows])

    def sort_by(self, draft: Draft, weights: GuessWeights) -> None:
        self._order = {name: weights.server_weight(server) for name, server in draft._servers.items()}

    def display(self, draft: Draft, weights: GuessWeights | None) -> None:
        names = sorted(draft._servers, key=lambda name: -self._order.get(name, 0))
        for row in self.rows.display(self.pager.select(names)):
            row.display(draft._servers[row.name], weights)
