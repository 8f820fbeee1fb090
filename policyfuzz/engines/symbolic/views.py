"""Prove a target unreachable for any number of conversations, by view abstraction.

See Abdulla, Haziza and Holík, "All for the price of few", 2013. With two slots it is thread-modular model checking
(Flanagan and Qadeer, 2003): each conversation is checked against others that are in states which one can really reach,
together with the shared state that goes with them. Three slots also keep what holds of any two conversations at once,
such as that they never both hold one lock.

A *sample* of a real state is its shared variables and the own variables of some different conversations, one for each
slot. There are always enough, since new ones count. A *view* is a sample with one slot left blank. The search grows one
set of samples, until no move adds to it, and it has every sample all of whose views are views of its members.

That set has every sample of every reachable state, by induction on the calls. It has those of the start. Take a sample
after a call. If the caller is in it, a move makes it from the sample of the same conversations before the call. If not,
put the caller into any one slot. By the first case the set has that sample, and it has the same view with that slot
blank. So all views of our sample are there, and therefore it is too. A test about every conversation is made of the
slots alone, which only lets more moves happen.

A target speaks of two conversations at most, so if it is ever met, it is met in some sample.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from policyfuzz.engines.protocol import Effort, Engine, Search
from policyfuzz.engines.symbolic.search import SymbolicSearch
from policyfuzz.system.conversations.interleaving import Interleaving
from policyfuzz.system.transitions import System, Target


def view_abstraction(interleaving: Interleaving) -> Engine:
    """An engine for the system of this interleaving, which has two slots or more. Only its proofs mean anything."""

    def search(system: System, targets: Sequence[Target], effort: Effort) -> Search:
        run = _ViewSearch(system, targets, effort)
        run.slots = interleaving.slots
        return run.result()

    return search


class _ViewSearch(SymbolicSearch):
    slots: list[list[int]]  # the variables of each

    def methods(self) -> list[Iterator[None]]:
        return [self._grow()]

    def _grow(self) -> Iterator[None]:
        space, samples, before = self.dd, self.start, None
        blanks = [space.every("now", slot) for slot in self.slots]
        relations = sorted(self.relations, key=lambda relation: -relation.depth)
        while samples != before:
            before = samples
            for relation in relations:
                samples = space.charge(samples | relation.image(samples), 2)
                yield
            views = [space.charge(samples.exists(blank)) for blank in blanks]
            samples = space.true
            for view in views:
                samples = space.charge(samples & view)
            for index in [index for index, aim in self.open.items() if (samples & aim.within[0]).satisfiable()]:
                del self.open[index]
                self.given_up += 1
            yield
        self._closed(samples)
