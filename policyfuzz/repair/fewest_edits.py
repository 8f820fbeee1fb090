"""The search for the fewest edits, by the implicit hitting set method.

There are too many witnesses to list, so they are found as they are needed. Take the smallest set of edits that stops
every witness seen so far, and check it. If a rule can still be broken, the new witness says "one of these edits is
needed". If a goal is blocked, that says "not all of these edits". Either fact rules out the set just tried, and the
loop repeats. Since edits are monotone (see `edits.py`), both facts hold of every repair. So the first set that passes
is a smallest one, unless a smaller set was skipped as undecided; `HittingSet.is_minimal` checks for that.

See Moreno-Centeno and Karp, "The implicit hitting set approach to solve combinatorial optimization problems with an
application to multigenome alignment", Operations Research 61(2), 2013.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

from policyfuzz.base.codes import Code
from policyfuzz.checking.queries import Property
from policyfuzz.engines.protocol import StoppedError
from policyfuzz.repair.candidates import CandidateEdits
from policyfuzz.repair.edits import AnyEdit
from policyfuzz.repair.hitting_set import EditSet, HittingSet, edits_in, unbound
from policyfuzz.repair.trials import Trial, Trials

_MOST_UNDECIDED = 8  # sets of edits whose check is cut off, before the search gives up
_MOST_TIES = 6  # other fixes of the same size, to compare by the work that they lose
_MOST_BLOCKED = 8  # goals to learn from after one check, since each takes searches of its own


class FewestEdits:
    """One run of the search. The edits in `base` are made in any case, and the search adds to them.

    `undecided` holds, for each set that could be neither confirmed nor refuted, the reasons why its check stopped.
    """

    def __init__(self, trials: Trials, base: EditSet = ()) -> None:
        self.trials, self.base, options = trials, base, trials.options
        read = (edit for rule in trials.open_rules for edits in trials.rule_edits.ways(rule) for edit in edits)
        conditions = [edit for edit in dict.fromkeys(read) if edit.fit != "wide"]
        self.candidates = CandidateEdits(trials.spec, options.kinds, [edit for edit in conditions if edit not in base])
        self.sets = HittingSet(None if options.max_edits is None else options.max_edits - len(base), trials.clock)
        self.undecided: list[set[Code]] = []
        self._tries: Counter[frozenset[AnyEdit]] = Counter()
        self._before: Trial | None = None

    def next_fix(self, ties: Sequence[EditSet] = ()) -> Trial | None:
        """The next set of edits that passes its check, or None. With `ties`, another that is as small as those."""
        while len(self.undecided) < _MOST_UNDECIDED and (edits := self.sets.best(ties)) is not None:
            if trial := self._try(self._with_bounds(edits)):
                return self._with_highest_bounds(trial)
        return None

    def ties(self, first: Trial) -> Iterator[Trial]:
        """Fixes with as many prompts and edits, those with exact conditions first."""
        known = [self._own(first)]
        while len(known) <= _MOST_TIES and (trial := self.next_fix(known)):
            known.append(self._own(trial))
            yield trial

    def others(self, first: EditSet) -> Iterator[Trial]:
        """Fixes that each differ from all before them."""
        self.sets.differ_from(tuple(edit for edit in first if edit not in self.base))
        while trial := self.next_fix():
            yield trial
            self.sets.differ_from(self._own(trial))

    def _own(self, trial: Trial) -> EditSet:
        return trial.edits[len(self.base) :]

    def _with_bounds(self, edits: EditSet, floor: EditSet = ()) -> EditSet:
        """The highest bound that the witnesses allow is often right. Every second try bisects, in case it is not."""
        self._tries[key := frozenset(map(unbound, edits))] += 1
        return self.sets.with_bounds(edits, halfway=self._tries[key] % 2 == 0, floor=floor)

    def _with_highest_bounds(self, trial: Trial) -> Trial:
        """Raise the bounds of a fix while it still passes. If the work runs out, the last fix that passed stands."""
        undecided = len(self.undecided)
        with contextlib.suppress(StoppedError):
            while len(self.undecided) == undecided:
                edits = self._own(trial)
                if self.sets.with_bounds(edits, halfway=False, floor=edits) == edits:
                    break
                if (higher := self._with_bounds(edits, floor=edits)) != edits:
                    trial = self._try(higher) or trial
        return trial

    def _try(self, edits: EditSet) -> Trial | None:
        """Check the edits, and record what a failure proves. Gives the trial only if it passed."""
        trial = self.trials.candidate(self.base + edits)
        if trial.spec:
            self._before = self._before or trial
            for asked in trial.harms:
                self.sets.require(asked, self.candidates.ways_to_stop(trial.witnesses[asked]))
        for asked in trial.blocked[:_MOST_BLOCKED]:
            for part in self._blocking(edits, asked):
                self.sets.forbid(asked, part)
        if trial.stops and not trial.harms and not trial.blocked:
            self.sets.skip(edits)
            self.undecided.append(trial.stops)
        return trial if trial.passes else None

    def _blocking(self, edits: EditSet, asked: Property) -> list[EditSet]:
        """Small subsets of the edits, each proven to block the goal by itself.

        The smaller the subset, the more sets it rules out. The edits that stop a known path to the goal are tried
        first.
        """

        def blocks(some: EditSet) -> bool:
            return self.trials.blocks(self.base + some, asked)

        if len(edits) > 1 and self._before and (path := self._before.witnesses.get(asked)):
            in_the_way = set(edits_in(self.candidates.ways_to_stop(path)))
            suspects = tuple(edit for edit in edits if unbound(edit) in in_the_way)
            if alone := [(edit,) for edit in suspects if blocks((edit,))]:
                return list(alone)
            edits = suspects if 1 < len(suspects) < len(edits) and blocks(suspects) else edits
        for edit in edits:
            if len(edits) > 1 and blocks(rest := tuple(each for each in edits if each != edit)):
                edits = rest
        return [edits]
