"""The budget of work, and how it is shared out.

Work is counted, never timed, so that a busy machine gives the same report as an idle one. One unit is roughly a
nanosecond. Engines count their own steps in these units. Code that handles terms, such as the compiler, counts terms
instead, and `WorkBudget.spend` converts them.

No answer depends on a budget being right. Whatever runs out of work is reported as undecided.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from policyfuzz.base.codes import Code
from policyfuzz.engines.protocol import SECOND, Effort, StoppedError

UNLIMITED = 10**40
# Compiling or slicing a term builds new ones, which takes about ten times as long as an engine needs to read one.
_WORK_PER_TERM_BUILT, _WORK_PER_TERM_READ = 10_000, 900
_LEAST_PART = SECOND // 200
_MOST_PARTS = 4


class OutOfWorkError(StoppedError):
    """A budget cannot pay for the next step."""

    def __init__(self, reason: Code = Code.MAX_WORK, limit: int | None = None) -> None:
        super().__init__(reason, limit)


class WorkBudget:
    """An amount of work. A part of it is a budget too, and whatever the part spends is also charged to the whole.

    Attributes:
        limit: How much may be spent.
        spent: How much has been charged so far, to this budget or to a part of it.
        done: How much of that was really done. A search that is remembered is charged, but not done again.
    """

    def __init__(self, limit: float = UNLIMITED, checkpoint: Callable[[], None] = lambda: None) -> None:
        self.limit, self.spent, self.done = int(limit), 0, 0
        self._checkpoint, self._work_per_term = checkpoint, _WORK_PER_TERM_BUILT
        self._whole: WorkBudget | None = None

    @classmethod
    def of_engine(cls, effort: Effort) -> WorkBudget:
        """The work of one search, for an engine that divides it among several methods."""
        budget = cls(effort.work, effort.checkpoint)
        budget._work_per_term = _WORK_PER_TERM_READ
        return budget

    @property
    def left(self) -> int:
        """Negative once a search has gone past the limit, which engines do by a little."""
        return self.limit - self.spent

    def charge(self, work: int, *, remembered: bool = False) -> None:
        """Record work that is already over. This never stops anything."""
        budget: WorkBudget | None = self
        while budget is not None:
            budget.spent += work
            budget.done += 0 if remembered else work
            budget = budget._whole

    def spend(self, terms: int) -> None:
        """Pay for handling some terms. Raises `StoppedError` if the work or the time has run out."""
        self._checkpoint()
        work, left = terms * self._work_per_term, self.limit - self.spent
        if work > left:
            self.charge(max(left, 0))  # The step is refused, so the whole is charged no more than this part had.
            raise OutOfWorkError
        self.charge(work)

    def part(self, work: float) -> WorkBudget:
        """A budget of this size, whose spending counts here too."""
        part = WorkBudget(work, self._checkpoint)
        part._work_per_term, part._whole = self._work_per_term, self
        return part

    def part_for_one_of(self, searches: int) -> WorkBudget:
        """The part for the next of so many searches, so that a hopeless one leaves work for those after it.

        Most searches need very little, so each may take a quarter of what is left however many there are. For the same
        reason each still gets a moment when the budget is only just overdrawn.
        """
        return self.part(max(self.left // min(searches, _MOST_PARTS), _LEAST_PART if self.left > -SECOND else 0))

    @contextlib.contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Let the block use this fraction of what is left. If that runs out, carry on after the block."""
        outer, self.limit = self.limit, self.spent + int(self.left * fraction)
        try:
            with contextlib.suppress(OutOfWorkError):
                yield
        finally:
            self.limit = outer
