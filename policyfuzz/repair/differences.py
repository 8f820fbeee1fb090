"""Tell a real alternative from the same fix in other words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from policyfuzz.base import canonical
from policyfuzz.language.enforcement import enforcement_data
from policyfuzz.language.spec import Spec
from policyfuzz.repair.outcome import Fix
from policyfuzz.repair.trials import Trials
from policyfuzz.simulator.jobs import steps_of
from policyfuzz.simulator.starts import started
from policyfuzz.simulator.steps import Call, Step


def is_shown_to_differ(one: Fix, other: Fix, trials: Trials) -> bool:
    """Whether some sequence of calls is refused or prompted under just one of them."""
    # With no rules every call counts as work, so asking before a harmful call differs from denying it.
    first, second = (replace(fix.spec, rules={}, goals={}) for fix in (one, other))
    likely = [
        *(finding.witness.steps for finding in trials.before.findings),
        *(lost for fix in (one, other) for lost in (fix.cost.refused, fix.cost.prompted)),
    ]
    if any(_fates(first, steps) != _fates(second, steps) for steps in likely):
        return True
    return bool(trials.cost(first, second).loses_work or trials.cost(second, first).loses_work)


def _fates(spec: Spec, steps: Sequence[Step]) -> list[str]:
    spec = started(spec, steps[0].before._model.start) if steps else spec
    now = steps_of(spec, [Call(step.action, step.args, step.actor) for step in steps])
    return ["refused" if not step.happened else "prompts" if step.asked else "runs" for step in now]


def entries_of(spec: Spec) -> set[str]:
    """What is enforced, whatever the entries are called."""
    data = enforcement_data(spec)
    return {
        canonical.to_json(entry | {"id": section}) for section in ("permissions", "budgets") for entry in data[section]
    }
