"""Walk through a witness, and try other calls on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import ipywidgets as w

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import printable
from policyfuzz.checking.result import Result
from policyfuzz.checking.witnesses.witness import Witness, minded_rules
from policyfuzz.language.baseline import RouteKey
from policyfuzz.language.periods import Period, wait_for
from policyfuzz.language.spec import Action, Variable
from policyfuzz.language.values import Type, Value, value_text
from policyfuzz.notebook import typed_values, views
from policyfuzz.notebook.controls import Rows, button, dropdown, prose, set_value, show, text_box
from policyfuzz.notebook.revision import RuleOrGoal
from policyfuzz.notebook.session import WorkbenchSession
from policyfuzz.notebook.walk import PlannedCall, Walk
from policyfuzz.reports import wording
from policyfuzz.simulator.steps import Call

_MOST_OPTIONS = 50
_ANSWERS = {"as assumed": None, "approve": True, "refuse": False}
_NO_WITNESS: RuleOrGoal = ("", "")
_ONE_ROUTE: RuleOrGoal = ("route", "")
_EARLIER: RuleOrGoal = ("earlier", "")
_WRAPPING = {"flex_flow": "row wrap"}


class _Form(w.HBox):  # type: ignore[misc]
    """A row of fields, each for a value of some type."""

    def __init__(self, parts: Sequence[w.Widget]) -> None:
        super().__init__(parts, layout=_WRAPPING)
        self.add_class("pf-form")

    @staticmethod
    def _field(name: str, kind: Type) -> w.DOMWidget:
        if kind.kind == "set":
            members = printable(str(kind.element).strip("[]"))
            return text_box(name, width=320, seen=True, placeholder=f"any of {members}")
        if kind.open_name:
            label = f"{name} (any {printable(kind.open_name)} id{', or none' * kind.may_be_none})"
            return text_box(label, width=150 + 8 * len(label), seen=True, value=value_text(kind.element.values[0]))
        if kind.size <= _MOST_OPTIONS:  # to a dropdown, None would mean that nothing is chosen
            options = [(printable(value_text(each)), "none" if each is None else each) for each in kind.values]
            return dropdown(name, options, lambda _: None, seen=True)
        label = f"{name} ({kind})" if isinstance(kind.values, range) else name
        return text_box(label, width=120 + 8 * len(label), seen=True, value=value_text(kind.values[0]))

    def _value(self, name: str, field: w.DOMWidget, kind: Type) -> Value:
        value: Value = field.value
        try:
            if kind.open_name:  # any text is an id, even "none"
                return typed_values.value(str(value), kind)
            return typed_values.value(value, kind) if isinstance(value, str) and value not in kind else value
        except UsageError as error:
            raise UsageError(f"\u201c{value}\u201d was refused for {name}: {error}") from None


class _CellForm(_Form):
    """The indexes of one cell of a volatile variable, and the value that it is to take."""

    def __init__(self, variable: Variable, send: Callable[[Callable[[Walk], Walk]], None]) -> None:
        self._variable = variable
        named = [(f"index {number}", kind) for number, kind in enumerate(variable.per, 1)]
        named = [("for", variable.per[0])] if len(named) == 1 else named
        self._fields = [(name, self._field(name, kind), kind) for name, kind in (*named, ("becomes", variable.type))]
        super().__init__([*(field for _, field, _ in self._fields), button("Set", partial(send, self._set))])

    def _set(self, walk: Walk) -> Walk:
        *index, value = (self._value(*each) for each in self._fields)
        return walk.setting((self._variable.id, tuple(index)), value)


class _CallForm(_Form):
    """The actor and the arguments of one action, and its outcome if it can fail."""

    def __init__(self, action: Action, send: Callable[[Callable[[], Call]], None]) -> None:
        self._action = action
        self._actor = self._field("Actor", action.by)
        self._fields = {name: self._field(name, kind) for name, kind in action.args.items()}
        self.answer = dropdown("If asked", list(_ANSWERS), lambda _: None, seen=True)
        self._outcome = dropdown("The call", ["succeeds", "fails"], lambda _: None, seen=True)
        outcome = [self._outcome] if action.can_fail else []
        go = button("Try", partial(send, self._call), button_style="primary")
        super().__init__([self._actor, *self._fields.values(), self.answer, *outcome, go])

    def _call(self) -> Call:
        args = {name: self._value(name, field, self._action.args[name]) for name, field in self._fields.items()}
        answer, failed = _ANSWERS[self.answer.value], self._outcome.value == "fails"
        return Call(self._action.id, args, self._actor.value, answer, failed=failed)


class StepsPanel(w.VBox):  # type: ignore[misc]
    """After an edit the same calls are played again, to show what becomes of them."""

    def __init__(self, session: WorkbenchSession) -> None:
        self._session = session
        spec = session.revision.spec
        self._walk = self._chosen = Walk(spec)  # the second is as it was before any call was tried
        self._about, self._is_begun = "", False
        self._drawn: Result | None = None
        self._pickers: Rows[tuple[RuleOrGoal, ...], w.Dropdown] = Rows(self._make_picker)
        self._topic = _NO_WITNESS
        self._moves = {
            name: button(name, partial(self._move, calls))
            for name, calls in (("First", None), ("Back", -1), ("Forward", 1), ("Last", 10**9))
        }
        self._again = button("Drop my calls", self._drop_tries)
        self._shown, self._error = prose().add_class("pf-outcome"), w.HTML()
        self._forms: Rows[str, _CallForm] = Rows(lambda name: _CallForm(spec.model.actions[name], self._try))
        actions = [(printable(name), name) for name in spec.model.actions]
        self._action = dropdown("Try from here", actions, lambda _: self._go(lambda walk: walk), seen=True)
        top = w.HBox([self._pickers, *self._moves.values(), self._again], layout=_WRAPPING)
        self._conversation = dropdown("Conversation", self._walk.conversations, lambda _: None, seen=True)
        where = [self._conversation] if spec.model.has_conversations else []
        trying = w.HBox([self._action, *where, self._forms], layout=_WRAPPING).add_class("pf-form")
        self._waits: Rows[Period, w.Button] = Rows(self._make_wait)
        self._waits.layout.flex_flow = "row wrap"
        super().__init__([top, trying, *self._volatile_forms(), self._waits, self._error, self._shown])

    def _make_wait(self, period: Period) -> w.Button:
        return button(f"Begin a new {period}", partial(self._go, lambda walk: walk.trying(Call(wait_for(period)))))

    def _volatile_forms(self) -> list[w.HBox]:
        state = self._walk.spec.model.state
        if not (names := [(printable(name), name) for name, variable in state.items() if variable.volatile]):
            return []
        forms: Rows[str, _CellForm] = Rows(lambda name: _CellForm(state[name], self._go))
        chooser = dropdown("Meanwhile", names, lambda name: forms.display([name]), seen=True)
        forms.display([chooser.value])
        return [w.HBox([chooser, forms], layout=_WRAPPING).add_class("pf-form")]

    def _make_picker(self, topics: tuple[RuleOrGoal, ...]) -> w.Dropdown:
        names = {
            _NO_WITNESS: "no witness",
            _ONE_ROUTE: "the chosen route",
            _EARLIER: "the calls from before the change",
        }
        options = [(names.get(topic) or printable(" ".join(topic)), topic) for topic in topics]
        return dropdown("Walk through", options, self._pick, width=380, seen=True)

    def _witnesses(self) -> dict[RuleOrGoal, Witness]:
        result = self._session.known.result
        return {} if result is None else {(each.kind, each.id): each for each in result.witnesses}

    def _begin(self, topic: RuleOrGoal, witness: Witness | None, *, approved: bool | None = None) -> None:
        revision, moves = self._session.revision, []
        if witness:  # the approver is the one that its search assumed
            minded = minded_rules(revision.checked, witness.kind, witness.id)
            moves = [PlannedCall(replace(step.bare_call, approved=approved), minded) for step in witness.steps]
        self._walk = self._chosen = Walk.of(revision.project, moves, witness.start if witness else {})
        self._topic, self._error.value = topic, ""
        self._about = wording.sentence(witness.explanation) if witness else "Try any call from the start."

    def _pick(self, topic: RuleOrGoal) -> None:
        with self._session.worker.lock:
            witness = self._witnesses().get(topic)
            self._is_begun = True
            self._begin(topic if witness else _NO_WITNESS, witness)
            self._draw()

    def show_route(self, key: RouteKey) -> None:
        known = self._session.known
        routes = known.result.routes if known.result is not None and known.has_routes else ()
        if (route := next((each for each in routes if each._key == key and each._witness), None)) is None:
            raise UsageError(f"an earlier change has put the route {key} in doubt; choose it again")
        self._is_begun = True
        self._begin(_ONE_ROUTE, route._witness, approved=True if route.prompt else None)
        self._draw()

    def _go(self, change: Callable[[Walk], Walk]) -> None:
        with self._session.worker.lock:
            try:
                self._walk, self._error.value, self._is_begun = change(self._walk), "", True
            except UsageError as error:
                self._error.value = views.problem(str(error))
            self._draw()

    def _move(self, calls: int | None) -> None:
        self._go(lambda walk: walk.at(0 if calls is None else walk.position + calls))

    def _try(self, call: Callable[[], Call]) -> None:
        conversation = self._conversation.value if self._walk.spec.model.has_conversations else None
        self._go(lambda walk: walk.trying(replace(call(), conversation=conversation)))

    def _drop_tries(self) -> None:
        self._go(lambda _: self._chosen)

    def display(self) -> None:
        revision, result = self._session.revision, self._session.known.result
        if self._walk.spec is not revision.project:
            self._walk = Walk.of(revision.project, self._walk.moves, self._walk.start).at(self._walk.position)
            self._chosen = Walk.of(revision.project, self._chosen.moves, self._chosen.start)
            if self._is_begun and self._walk.moves:
                self._topic, self._about = _EARLIER, "The same calls, played again after your change."
            elif not self._is_begun:
                self._begin(_NO_WITNESS, None)
        elif result is self._drawn and self._shown.value:
            return
        if not self._is_begun:
            self._begin(*next(iter(self._witnesses().items()), (_NO_WITNESS, None)))
        self._drawn = result
        self._draw()

    def _draw(self) -> None:
        walk = self._walk
        topics = tuple(dict.fromkeys([*self._witnesses(), self._topic, _NO_WITNESS]))
        [picker] = self._pickers.display([topics])
        set_value(picker, self._topic)
        self._moves["First"].disabled = self._moves["Back"].disabled = walk.position == 0
        self._moves["Forward"].disabled = self._moves["Last"].disabled = walk.position == len(walk.steps)
        has_tries = walk.moves != self._chosen.moves or bool(walk.pending)
        self._waits.display(walk.spec.periods)
        show(self._again, has_tries)
        chosen, self._conversation.options = self._conversation.value, walk.conversations
        set_value(self._conversation, chosen if chosen in walk.conversations else walk.conversations[0])
        [form] = self._forms.display([self._action.value])
        show(form.answer, any(entry.effect == "ask" for entry in walk.spec.permissions_by_action[self._action.value]))
        self._shown.value = views.walked(walk, "With calls of your own." if has_tries else self._about)
