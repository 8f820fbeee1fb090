"""Answers about whole servers, and what each does to the guesses for that server's tools.

An answer settles two things: whether outsiders write what the server returns, and whether what is written to it can
leave. It is kept as a sentence in the description of the server's private store. What it makes of a tool follows from
that sentence and the recorded guess alone, so it can be changed or taken back, and a correction can be told from it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import count, join_words
from policyfuzz.documents.patches import Patch
from policyfuzz.documents.writer import pair
from policyfuzz.drafting import word_lists as lists
from policyfuzz.drafting.clues import Wording
from policyfuzz.drafting.model_entries import store_for
from policyfuzz.drafting.record import Origin
from policyfuzz.drafting.word_lists import first_among
from policyfuzz.language.enforcement import Data
from policyfuzz.language.lints.server_patterns import store_stem
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import Spec


@dataclass(frozen=True)
class ServerAnswer:
    word: str
    meaning: str
    outsiders_write: bool
    reaches_outside: bool


ANSWERS = {
    each.word: each
    for each in (
        ServerAnswer("ours", "only we write its data, and nothing leaves by it", False, False),
        ServerAnswer("outsiders-write", "outsiders can write here, but nothing leaves by it", True, False),
        ServerAnswer("reaches-outside", "only we write its data, but it can reach outside", False, True),
        ServerAnswer("both", "outsiders can write here, and it can reach outside", True, True),
    )
}


def answer_named(word: str) -> ServerAnswer:
    if not isinstance(word, str) or word not in ANSWERS:
        raise UsageError(f"unknown answer {word!r}; {suggest(str(word), ANSWERS)}")
    return ANSWERS[word]


class _Flows(NamedTuple):
    """The stores that a tool reads and writes, as its action names them."""

    reads: tuple[str, ...]
    writes: tuple[str, ...]

    @staticmethod
    def of(action: Data | None) -> _Flows:
        return _Flows(*(tuple(map(str, as_list((action or {}).get(key)))) for key in _Flows._fields))


class DraftedServer:
    """One server of a draft, with its tools and the answer that has been given about it."""

    def __init__(
        self, name: str, spec: Spec, origins: Mapping[str, Origin], own_reads: Mapping[str, list[str]]
    ) -> None:
        """`own_reads` is what some tools are guessed to read instead, since a customer writes the prompt."""
        self.name, self.spec = name, spec
        self.tools = {key: each for key, each in origins.items() if each.server == name and key in spec.model.actions}
        self._public, self._private = f"{store_stem(name)}_public", f"{store_stem(name)}_private"
        self._guesses = {key: _Flows.of(each.drafted) for key, each in self.tools.items()}
        for key in self.tools.keys() & own_reads.keys():
            self._guesses[key] = self._guesses[key]._replace(reads=tuple(own_reads[key]))
        store = spec.model.stores.get(self._private)
        self._description = store.description if store else ""
        self.answer = next((each for each in ANSWERS.values() if self._sentence(each) in self._description), None)

    def _sentence(self, answer: ServerAnswer) -> str:
        return f"Answered for {store_stem(self.name)}: {answer.meaning}."

    def _written(self, tool: str) -> Data:
        return self.spec.sections["actions"].data[tool] or {}

    def _outside(self, stores: Collection[str]) -> list[str]:
        """Those of the server's stores that may involve outsiders, such as `mail_public` or `mail_{visibility}`."""
        return [each for each in stores if each == self._public or each.startswith(f"{store_stem(self.name)}_{{")]

    def meeting_outsiders(self) -> tuple[list[str], list[str]]:
        """The tools that are now taken to return an outsider's text, and those that are taken to send."""
        actions, stores = self.spec.model.actions, self.spec.model.stores
        read = {key: actions[key].stores(actions[key].reads) for key in self.tools}
        return (
            [key for key in self.tools if any("untrusted" in stores[each].labels for each in read[key])],
            [key for key in self.tools if any(stores[each].external for each in actions[key].targets)],
        )

    @cached_property
    def likely_answer(self) -> ServerAnswer:
        """The answer that agrees with the guesses."""
        found = tuple(map(bool, self.meeting_outsiders()))
        return next(each for each in ANSWERS.values() if (each.outsiders_write, each.reaches_outside) == found)

    def exception(self, tool: str, answer: ServerAnswer) -> str:
        """Why this answer does not confirm the tool. Empty if it does."""
        has_paths = self.spec.model.actions[tool].returns
        return self._standing_sign(tool, answer) or ("the paths in its result are guessed" if has_paths else "")

    @property
    def trusted_by_the_answer(self) -> list[str]:
        """The tools that return no outsider's text, by the answer that has been given."""
        if self.answer is None or self.answer.outsiders_write:
            return []
        return [tool for tool in self.tools if not self._standing_sign(tool, self.answer)]

    def _standing_sign(self, tool: str, answer: ServerAnswer) -> str:
        """A sign of harm that this answer cannot speak for, or nothing."""
        origin, guess = self.tools[tool], self._guesses[tool]
        if origin.unread:
            return origin.unread
        # The signs are read from the definition, so they count for a catalogued tool too.
        wording = Wording(origin.definition, self.name)
        if sign := wording.code or wording.sql or first_among(wording.verbs, lists.RUNS):
            return f"'{sign}' suggests that it runs whatever it is given"
        if answer.outsiders_write and answer.reaches_outside and self._with_harms(guess, answer).writes:
            return ""  # The answer admits to all that a URL can do, and takes nothing from the guess.
        for _, why in wording.reaching_out():
            return why
        # Someone who names one danger has not always thought about the other, so a plain sign of that one stands.
        sign = ""
        if answer.outsiders_write and not answer.reaches_outside and self._outside(guess.writes):
            arguments = [each.name for each in origin.definition.parameters]
            sign = first_among(wording.verbs, lists.SENDS) or first_among(arguments, lists.RECIPIENTS)
        elif answer.reaches_outside and not answer.outsiders_write and self._outside(guess.reads):
            sign = first_among(wording.words, lists.OPEN_PLACES)
        return sign and f"'{sign}' suggests that it meets outsiders"

    def _with_harms(self, flows: _Flows, answer: ServerAnswer | None) -> _Flows:
        """The flows with the harms that the answer admits to.

        If no tool is guessed to read, or none to write, the guesses do not show where that happens. Then all tools do.
        """

        def widened(key: str, admitted: bool) -> tuple[str, ...]:
            stores: tuple[str, ...] = getattr(flows, key)
            takes_part = stores or not any(getattr(each, key) for each in self._guesses.values())
            return (*stores, self._public) if admitted and takes_part and not self._outside(stores) else stores

        if answer is None:
            return flows
        return _Flows(widened("reads", answer.outsiders_write), widened("writes", answer.reaches_outside))

    def _under(self, tool: str, answer: ServerAnswer | None) -> _Flows:
        """What the answer makes of the guess. From a tool that it cannot speak for, it takes nothing away."""
        reads, writes = flows = self._with_harms(self._guesses[tool], answer)
        if answer is None or self._standing_sign(tool, answer):
            return flows

        def kept_inside(stores: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(self._private if self._outside([each]) else each for each in stores))

        if not answer.reaches_outside:
            writes = kept_inside(writes)
        elif not answer.outsiders_write and self._outside(writes):
            # Reads now go to the private store, and must still find what a steered agent has written.
            writes = tuple(dict.fromkeys((*writes, self._private)))
        return _Flows(reads if answer.outsiders_write else kept_inside(reads), writes)

    def _corrected_keys(self, tool: str) -> list[str]:
        """Those of `reads` and `writes` that hold the user's own words, which no answer overwrites."""
        now, ours = _Flows.of(self._written(tool)), [self._under(tool, self.answer)]
        if not self.spec.model.actions[tool].reviewed:  # An update may have brought it after the answer was given.
            ours += [self._guesses[tool], self._with_harms(self._guesses[tool], self.answer)]
        return [key for key in now._fields if all({*getattr(now, key)} != {*getattr(each, key)} for each in ours)]

    def as_before_the_answer(self, tool: str) -> Data:
        """The action as it is written, but with the guess in place of what the answer made of it."""
        written = dict(self._written(tool))
        for key in set(_Flows._fields).difference(self._corrected_keys(tool)) if self.answer else ():
            written.pop(key, None)
            if key in self.tools[tool].drafted:
                written[key] = self.tools[tool].drafted[key]
        return written

    def restore_guess(self, tool: str, model: Patch) -> None:
        """The answer was not about the definition that the tool has now, so what it took away comes back."""
        for key, stores in self.as_before_the_answer(tool).items():
            if stores != self._written(tool).get(key):
                model.set_key(tool, key, stores)

    def give(self, answer: ServerAnswer | None, patches: Mapping[str, Patch]) -> list[str]:
        """Write the answer, or with None take the present one back. Gives sentences that say what changed."""
        if answer is None and self.answer is None:
            raise UsageError(f"there is no answer about {self.name} to take back")
        moves: dict[str, tuple[_Flows, _Flows]] = {}
        corrected, confirmed, waiting = [], [], []
        for tool in self.tools:
            now, keys = _Flows.of(self._written(tool)), self._corrected_keys(tool)
            new = self._under(tool, answer)._replace(**{key: getattr(now, key) for key in keys})
            # A correction may rule out what this answer admits to. Only the user can say which of the two holds.
            is_at_odds = self._with_harms(new, answer) != new
            if answer and not is_at_odds and not self.exception(tool, answer):
                reviewed = True
                confirmed.append(tool)
            else:
                was_covered = self.answer is not None and not self.exception(tool, self.answer)
                is_in_doubt = answer != self.answer and (was_covered or is_at_odds or new != now)
                reviewed = self.spec.model.actions[tool].reviewed and not is_in_doubt
                waiting += [tool] * (not reviewed)
            corrected += [tool] * bool(keys)
            moves[tool] = now, new
            self._write(tool, new, reviewed, patches)
        self._record(answer, patches["stores"])
        self._add_stores([new for _, new in moves.values()], patches["stores"])
        if answer is None:
            said = [f"the answer is taken back, which leaves {count(len(waiting), 'tool')} unconfirmed"]
        else:
            said = [f"{answer.meaning}; {count(len(confirmed), 'tool')} confirmed"]
        groups = [*self._differences(moves), ("kept as you corrected", corrected)]
        groups.append(("left for you to confirm by name", waiting if answer else []))
        said += [f"{words} ({len(names)}): {join_words(names, 5)}" for words, names in groups if names]
        return [f"{self.name}: {each}" for each in said]

    def add_harms_to(self, tools: Collection[str], patches: Mapping[str, Patch]) -> None:
        """Give new or changed tools the harms that the answer admits to. They lose none, and stay unconfirmed."""
        own = [tool for tool in tools if tool in self.tools] if self.answer else []
        flows = [self._with_harms(_Flows.of(self._written(tool)), self.answer) for tool in own]
        for tool, new in zip(own, flows, strict=True):
            self._write(tool, new, False, patches)
        self._add_stores(flows, patches["stores"])

    def _differences(self, moves: Mapping[str, tuple[_Flows, _Flows]]) -> Iterator[tuple[str, list[str]]]:
        for key, harm in (("reads", "return outsiders' text"), ("writes", "send outside")):
            does = {tool: [bool(self._outside(getattr(each, key))) for each in both] for tool, both in moves.items()}
            yield f"now taken to {harm}", [tool for tool, (old, new) in does.items() if new > old]
            yield f"no longer taken to {harm}", [tool for tool, (old, new) in does.items() if new < old]

    def _write(self, tool: str, flows: _Flows, reviewed: bool, patches: Mapping[str, Patch]) -> None:
        action = dict(self._written(tool))
        for key, old, new in zip(flows._fields, _Flows.of(action), flows, strict=True):
            if new != old:
                action[key] = list(new)
                if not new:
                    del action[key]
        if reviewed != self.spec.model.actions[tool].reviewed:
            action["reviewed"] = reviewed
        if action != self._written(tool):
            patches["actions"].replace(("actions", tool), action)

    def _record(self, answer: ServerAnswer | None, model: Patch) -> None:
        own_words = self._description.replace(self._sentence(self.answer), "") if self.answer else self._description
        description = f"{own_words.strip()} {self._sentence(answer) if answer else ''}".strip()
        if self._private not in self.spec.model.stores:
            store = store_for("private") | {"description": description}
            model.add_to_section("stores", {self._private: store}, [pair(self._private, store)])
        elif answer != self.answer:
            store = (model.data["stores"][self._private] or {}) | {"description": description}
            if not description:
                del store["description"]
            model.replace(("stores", self._private), store)

    def _add_stores(self, flows: list[_Flows], model: Patch) -> None:
        is_used = any(self._public in each.reads + each.writes for each in flows)
        if is_used and self._public not in self.spec.model.stores:
            store = store_for("public")
            model.add_to_section("stores", {self._public: store}, [pair(self._public, store)])
