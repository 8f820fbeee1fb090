"""Tell whether a condition on the state is true in any of many conversations, without going over them all each time.

`State._where_true` is the definition, and a property test holds this file to it. The value in each conversation is kept
until a slot changes that was read for it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from policyfuzz.language.expressions.tree import LOOPS, Node, evaluate
from policyfuzz.simulator.loops import CannotTellError
from policyfuzz.simulator.state import ConversationKey, Slot, State

FEW_CONVERSATIONS = 16  # a plain pass over so few is as quick


class ConversationScan:
    """The values of one condition, in one state at a time.

    `reader` gives the state as a conversation sees it, and adds each slot that is then read to the list. `subject`
    gives the slot that a changed one is about, as a doubt is about a cell, or None if it is about all of that name.
    """

    def __init__(
        self,
        condition: Node,
        state: State,
        reader: Callable[[State, str, list[Slot]], State],
        subject: Callable[[Slot], Slot | None],
    ) -> None:
        self.condition, self._state, self._reader, self._subject = condition, state, reader, subject
        self._stale = set(state._candidates_for(condition))
        self._seen: set[str] = set()
        self._true: set[str] = set()
        self._doubts: dict[str, CannotTellError] = {}
        self._readers: dict[Slot, set[str]] = defaultdict(set)
        self._read_names: set[str] = set()
        # A loop's total may come from a view, which reads the cells on its own.
        loops = (node for node in condition.walk() if node.op in LOOPS and node.value[1].open_name)
        lookups = [node for loop in loops for node in loop.walk() if node.is_lookup]
        self._looped = {node.value for node in lookups if node.op == "cell"}
        self._loops_over_labels = any(node.op == "holds" for node in lookups)

    def is_true_somewhere(self, state: State) -> bool:
        """Raises `CannotTellError` if it is true in none for sure, and cannot be told in some."""
        self._outdate(self._state._stored_otherwise(state))
        self._state = state
        if state._conversation not in self._seen:
            self._stale.add(state._conversation)
        for name in sorted(self._stale):
            self._work_out(name)
        self._stale.clear()
        if self._doubts and not self._true:
            raise next(iter(self._doubts.values())).with_traceback(None)
        return bool(self._true)

    def _outdate(self, changed: Iterable[Slot]) -> None:
        for slot in changed:
            own = [str(each) for each in slot[2] if isinstance(each, ConversationKey)]
            self._stale.update(own)
            subject = self._subject(slot)
            is_looped = slot[1] in self._looped or (self._loops_over_labels and slot[0] != "cell")
            if not own and (is_looped or (self._looped and slot[0] == "now")):
                self._stale |= self._seen
            elif subject is not None:
                self._stale |= self._readers.pop(subject, set())
            elif not own and slot[1] in self._read_names:
                self._stale |= self._seen

    def _work_out(self, name: str) -> None:
        read: list[Slot] = []
        self._seen.add(name)
        self._true.discard(name)
        self._doubts.pop(name, None)
        try:
            if evaluate(self.condition, {}, self._reader(self._state, name, read)):
                self._true.add(name)
        except CannotTellError as error:
            self._doubts[name] = error.with_traceback(None)
        for slot in read:
            self._readers[slot].add(name)
            self._read_names.add(slot[1])
