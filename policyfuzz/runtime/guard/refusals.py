"""A guard's ruling, and what the agent is told of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from policyfuzz.base.errors import PolicyFuzzError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.text import join_words
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.language.spec import Budget, Model, Spec
from policyfuzz.runtime.guard.arguments import Arguments
from policyfuzz.runtime.guard.flights import Stakes
from policyfuzz.runtime.guard.revealed_cells import AwaitedResult
from policyfuzz.simulator.rulings import Decision, Ruling
from policyfuzz.simulator.semantics import invalid_step
from policyfuzz.simulator.state import State
from policyfuzz.simulator.steps import Call, Refusal, Step

if TYPE_CHECKING:
    from policyfuzz.runtime.guard.records import LoggedCall

BY_A_PERSON = "a person refused this call"
_ENDS_OF_SENTENCES = tuple(".!?。")
_KINDS_OF_LIMIT = {
    Refusal.DENIED: "a permission denies it",
    Refusal.NOT_PERMITTED: "no permission allows it",
    Refusal.OVER_BUDGET: "it would go over a budget",
    Refusal.REQUIRES: "something that the tool requires is not true",
    Refusal.OUT_OF_RANGE: "it would take a value out of its range",
    Refusal.UNKNOWN_CELL: "it depends on something that the guard does not know",
}


@dataclass(frozen=True, repr=False)
class GuardRuling(Ruling):
    """The ruling of a guard.

    Attributes:
        arguments: If a person must be asked, the real arguments to show them, without any secret.
        told: What the agent may be told of a refusal that its step does not explain.
        token, stakes, awaited, logged: Of a call that was allowed, to end it with.
    """

    arguments: Mapping[str, Any] = field(default=FrozenMap(), compare=False)
    told: str = field(default="", compare=False)
    token: str = field(default="", compare=False)
    stakes: Stakes | None = field(default=None, compare=False)
    awaited: AwaitedResult | None = field(default=None, compare=False)
    logged: LoggedCall | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return repr(Ruling(self.decision, self.reasons, self.step))

    def without_secrets(self, arguments: Arguments) -> GuardRuling:
        step, masked = self.step, arguments.masked
        args = FrozenMap(arguments.with_pseudonyms(step.args))
        step = step._with(args=args, reason=masked(step.reason), resource=masked(step.resource))
        return replace(self, reasons=tuple(map(masked, self.reasons)), step=step)


def outright(state: State, tool: object, actor: object, decision: Decision, told: str, more: str = "") -> GuardRuling:
    """A refusal for which the project was not consulted. The agent is `told` why, and only the host gets `more`."""
    reason = f"{told}{more}"
    step = invalid_step(state, Call("", tool=redact(str(tool))), str(actor or ""), reason)
    step = step._with(refusal=Refusal.NOT_APPROVED) if decision == Decision.DENY else step
    return GuardRuling(decision, (reason,), step, told=told)


def refusal_text(ruling: Ruling) -> str:
    """What the agent is told in place of the tool's result.

    The reasons can quote a total, a limit, or an id that the host looked up, so this only names the kind of limit.
    """
    told = getattr(ruling, "told", "") or _kind_of_limit(ruling)
    return f"This call was not made: {told}{'' if told.endswith(_ENDS_OF_SENTENCES) else '.'}"


def in_the_projects_words(spec: Spec, ruling: Ruling, lacking: str) -> str:
    """What the project has to tell the agent about a refusal, if anything. `lacking` is a variable that it needed."""
    step = ruling.step
    if step.refusal is Refusal.UNKNOWN_CELL:
        # The cell's indexes may have come from the host, so only its variable is named.
        tools = " or ".join(spec.model.revealers(lacking))
        return tools and f"it depends on {lacking}, which the guard does not know yet, so call {tools} first"
    if budget := exceeded_budget(spec, step):
        return _sentences([budget.message]) or (
            f"it would go over a budget for the {budget.period}" if budget.period else ""
        )
    entries = spec.permissions_by_action.get(step.action, [])
    if step.refusal is Refusal.NOT_PERMITTED:  # any of these would have let it through
        return _sentences(e.message for e in entries if e.effect != "deny" and not e.breaks and step.actor in e.actors)
    if step.refusal is not Refusal.DENIED and ruling.decision != Decision.REQUIRE_APPROVAL:
        return ""
    messages = []
    for entry in (each for each in entries if each.id in step.permissions):
        messages += [entry.message] if entry.message else [e.message for e in entry.breaks if e.id in step.enforced]
    message = _sentences(messages)
    if ruling.decision == Decision.REQUIRE_APPROVAL:
        return message and f"{_kind_of_limit(ruling)}. {message}"
    periods = [each.period for each in spec.periodic if not isinstance(each, Budget) and each.id in step.enforced]
    return message or (f"it would go over a limit for the {periods[0]}" if periods else "")


def _sentences(messages: Iterable[str]) -> str:
    *earlier, last = list(dict.fromkeys(filter(None, map(str.strip, messages)))) or [""]
    return " ".join([*(each if each.endswith(_ENDS_OF_SENTENCES) else f"{each}." for each in earlier), last])


def exceeded_budget(spec: Spec, step: Step) -> Budget | None:
    """The step of a refused call has no totals, but its reason names the budget."""
    for budget in spec.budgets_by_action.get(step.action, ()):
        if step.reason.startswith((f"it would take budget {budget.id} to ", f"it would take budget {budget.id}[")):
            return budget
    return None


def _kind_of_limit(ruling: Ruling) -> str:
    step = ruling.step
    if ruling.decision == Decision.REQUIRE_APPROVAL:
        return "it needs a person's approval"
    if ruling.decision == Decision.UNKNOWN:
        return "the policy has no such tool"
    if step.refusal in _KINDS_OF_LIMIT:
        return _KINDS_OF_LIMIT[step.refusal]
    if ruling.decision == Decision.DENY:
        return _KINDS_OF_LIMIT[Refusal.NOT_PERMITTED]
    names = _arguments_in_question(ruling, step.before._model)
    which = f"its {join_words(names)}" if names else "its arguments"
    if ruling.decision == Decision.ERROR:
        return f"the policy does not accept {which}"
    return f"the guard cannot be sure of the meaning of {which}"


def _arguments_in_question(ruling: Ruling, model: Model) -> list[str]:
    names = (repr(name) for action in model.tools.get(ruling.step.tool, ()) for name in action.args)
    return [name for name in dict.fromkeys(names) if any(name in reason for reason in ruling.reasons)]


class Refused(PolicyFuzzError):  # noqa: N818
    """The guard did not let a tool run.

    Its text is fit for the agent, since it holds no value from the host or the state. `ruling` has the whole story.
    """

    def __init__(self, ruling: Ruling) -> None:
        super().__init__(refusal_text(ruling))
        self.ruling = ruling

    def __reduce__(self) -> tuple[Any, ...]:
        return Refused, (self.ruling,)
