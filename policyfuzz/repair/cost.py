"""What a fix costs. *Harmless work* is any sequence of calls that was permitted and breaks no rule.

It may span any number of conversations, where the project has them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from policyfuzz.base.frozen import FrozenMap
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import WorkLost
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.witnesses.plainest import rounder_values
from policyfuzz.language.spec import CumulativeLimit, Permission, Spec, only_needs_asking
from policyfuzz.repair.candidates import mirrors
from policyfuzz.simulator.jobs import steps_of
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.steps import Call, Step
from policyfuzz.system.parametric.scenario import Scenario

_SHOWN_CALLS = 6


@dataclass(frozen=True)
class Cost:
    """The harmless work that a fix loses: sequences that were permitted and break no rule.

    `refused` is the shortest one that is now refused, and `prompted` the shortest that meets a new prompt, each at its
    last call. They are empty if none was found. `is_decided` says that there then is none.
    """

    refused: tuple[Step, ...] = ()
    prompted: tuple[Step, ...] = ()
    is_decided: bool = False

    @property
    def loses_work(self) -> bool | None:
        """False only if it is proven that nothing is lost. None if that could not be decided."""
        if self.refused or self.prompted:
            return True
        return False if self.is_decided else None

    @property
    def sentence(self) -> str:
        """The cost in words."""
        if not self.loses_work:
            return "loses no harmless work" if self.is_decided else "undecided whether it loses harmless work"
        losses = (("is refused", self.refused), ("meets a new prompt", self.prompted))
        return "loses harmless work: " + "; and ".join(_in_words(steps, fate) for fate, steps in losses if steps)

    def to_dict(self) -> dict[str, Any]:
        """JSON data, with the lost sequences as steps under the old permissions."""
        lost = {
            "refused": [each.to_dict() for each in self.refused],
            "prompted": [each.to_dict() for each in self.prompted],
        }
        return {"loses_work": self.loses_work, "sentence": self.sentence} | lost


def _in_words(steps: Sequence[Step], fate: str) -> str:
    is_spread = len({step.conversation for step in steps}) > 1
    *earlier, last = (
        f"{'a failed ' * step.failed}{step.call}{f' in {step.conversation}' * is_spread}" for step in steps
    )
    if len(earlier) > _SHOWN_CALLS:
        earlier[2:-1] = [f"{len(earlier) - 3:,} more calls"]
    who = f" by {steps[-1].actor}" if len(steps[-1].before._model.actors) > 1 else ""
    return f"{last}{who} {fate}" + (f" after {', then '.join(earlier)}" if earlier else "")


def cost_of(before: Spec, after: Spec, run: Run) -> Cost:
    """Search a product of the two: calls are made under the old permissions, and the new ones only judge each call.

    A proof that they never differ on harmless work says that nothing is lost. A path counts only once the simulator
    has confirmed it; if it does not, the cost is left undecided.
    """
    totals = [rule for rule in before.rules.values() if isinstance(rule, CumulativeLimit)]
    # A budget that was there already refuses nothing new, and one that mirrors a rule refuses nothing harmless.
    changed = tuple(
        each for each in after.budgets if each not in before.budgets and not any(mirrors(each, rule) for rule in totals)
    )
    entries = after.permissions and tuple(each for each in after.permissions if not _stops_only_harm(each, before))
    rival = replace(after, permissions=entries, budgets=changed, rules={}, goals={})
    scenario = Scenario(replace(before, goals={}), rival, looks_after_calls=True)
    # The settings of the repair are meant for its rules. A limit on depth, say, would leave every cost undecided.
    checker = ModelChecker(scenario, run.with_settings(Settings()))
    answers = checker.ask([WorkLost(to_a_prompt=False), WorkLost(to_a_prompt=True)]).values()
    lost = []
    for answer in answers:
        old, new = (started(each, answer.start, answer.calls or ()) for each in (before, after))
        lost.append(_with_round_numbers(old, new, _confirmed(old, new, answer.calls or ())))
    return Cost(lost[0], lost[1], all(answer.proven for answer in answers))


def _stops_only_harm(entry: Permission, before: Spec) -> bool:
    """Whether the entry is new and matches only calls that broke a rule, so that no search need follow it."""
    are_harms = all(rule.id in before.rules and not only_needs_asking(rule) for rule in entry.breaks)
    return bool(entry.breaks) and are_harms and entry not in before.entries


def _confirmed(before: Spec, after: Spec, calls: Sequence[Call]) -> tuple[Step, ...]:
    """The steps of a lost sequence, if the simulator agrees that it is harmless and lost."""
    steps = steps_of(before, calls)
    is_harmless = all(step.happened and not step.breaks for step in steps)
    if is_harmless and is_lost(steps, after):
        return tuple(replace(step, approved=None) for step in steps)
    return ()


def _with_round_numbers(before: Spec, after: Spec, lost: tuple[Step, ...]) -> tuple[Step, ...]:
    """A sequence that is lost in the same way, with 30000 where an engine chose 32767."""

    def fates(steps: Sequence[Step]) -> list[tuple[bool, bool]]:
        return [(step.happened, step.asked) for step in steps_of(after, [step.call for step in steps])]

    for position, step in enumerate(lost if len(lost) <= _SHOWN_CALLS else ()):
        for name, kind in () if step.period else before.model.actions[step.action].args.items():
            for value in rounder_values(step.args[name], kind):
                calls = [each.call for each in lost]
                calls[position] = replace(calls[position], args=FrozenMap({**calls[position].args, name: value}))
                if (rounder := _confirmed(before, after, calls)) and fates(rounder) == fates(lost):
                    lost = rounder
                    break
    return lost


def is_lost(steps: Sequence[Step], after: Spec) -> bool:
    """Whether steps that happened under the old permissions are now refused, or meet a new prompt."""
    after = started(after, steps[0].before._model.start) if steps else after
    now = steps_of(after, [step.bare_call for step in steps])
    return any(not new.happened or new.asked > old.asked for old, new in zip(steps, now, strict=False))
