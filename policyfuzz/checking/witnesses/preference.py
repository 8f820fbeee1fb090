"""How `seed` and `priority` choose among equally short witnesses."""

from __future__ import annotations

import itertools
import math
import numbers
from dataclasses import replace

from policyfuzz.base import canonical
from policyfuzz.base.errors import UsageError
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.witnesses.witness import Witness, confirm
from policyfuzz.simulator.steps import Call
from policyfuzz.system.calls import CallFamily

_CALLS_PER_FAMILY = 8
_REPLAYED_STEPS = 20_000


class Preference:
    """Ranks calls: the highest priority first, and within a priority in an order that the seed fixes."""

    def __init__(self, settings: Settings) -> None:
        self.seed, self.priority = settings.seed, settings.priority

    def __bool__(self) -> bool:
        return self.seed is not None or self.priority is not None

    def rank(self, call: Call) -> tuple[float, str]:
        score = self.priority(call) if self.priority else 0
        if not isinstance(score, numbers.Real) or math.isnan(score):
            raise UsageError(f"priority must give a number, not {score!r}")
        return -float(score), "" if self.seed is None else canonical.digest([self.seed, call.actor, str(call)])

    def samples(self, family: CallFamily) -> list[Call]:
        ends = itertools.product(*(dict.fromkeys((domain[-1], domain[0])) for domain in family.params))
        return [
            Call(family.action.id, family.arguments(each), family.actor, failed=family.success is not None)
            for each in itertools.islice(ends, _CALLS_PER_FAMILY)
        ]

    def family_rank(self, family: CallFamily) -> tuple[float, str]:
        return min(map(self.rank, self.samples(family)))

    def improve(self, witness: Witness, families: tuple[CallFamily, ...]) -> Witness:
        """Swap each call for the best-ranked one with which the simulator still confirms a witness of this length."""
        ranked = sorted(
            ((self.rank(call), call) for family in families for call in self.samples(family)), key=lambda pair: pair[0]
        )
        tries = _REPLAYED_STEPS // max(1, len(witness)) ** 2
        for position in range(len(witness)):
            calls = witness.calls
            if calls[position].period:
                continue
            present = self.rank(calls[position])
            for call in (call for rank, call in ranked[:tries] if rank < present):
                swapped = [
                    *calls[:position],
                    replace(calls[position], action=call.action, args=call.args, actor=call.actor, failed=call.failed),
                    *calls[position + 1 :],
                ]
                if better := confirm(witness._spec, witness.kind, witness.id, swapped, shortest=True):
                    witness = better
                    break
        return witness
