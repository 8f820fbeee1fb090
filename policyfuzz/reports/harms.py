"""What is wrong, in the order in which a reviewer should read it, and what to do about it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from policyfuzz.base.text import join_words
from policyfuzz.checking.result import Check, Finding, Result
from policyfuzz.checking.routes.routes import Route, RouteStatus
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.language.spec import Rule
from policyfuzz.reports import routes


@dataclass(frozen=True)
class Harm:
    """A finding as a report shows it.

    Attributes:
        new: Its routes that the baseline does not accept, shortest first.
        accepted: Those that it does.
    """

    finding: Finding
    result: Result
    new: list[Route]
    accepted: list[Route]

    @property
    def rule(self) -> Rule:
        return self.result.spec.rules[self.finding.rule]

    @property
    def witness(self) -> Witness:
        """The witness of a new route if there is one, since the finding's own may take a route that is accepted."""
        return self.result.route(self.new[0]) if self.new else self.finding.witness

    @property
    def is_accepted(self) -> bool:
        return not self.new and any(route.status == RouteStatus.OPEN for route in self.accepted)

    @property
    def label(self) -> str:
        return "NEW ROUTE" if self.new else "ACCEPTED RISK" if self.is_accepted else "COUNTEREXAMPLE"

    @property
    def exposure(self) -> str:
        if len(self.routes) == 1 and self.routes[0].status == RouteStatus.OPEN:
            return f"{routes.tally(self.routes, self.result)}: {routes.ends(self.routes[0])}"
        return routes.tally(self.routes, self.result)

    @cached_property
    def routes(self) -> list[Route]:
        return [route for route in self.result.routes if route.rule == self.finding.rule]


def harms(result: Result) -> list[Harm]:
    """New routes first and accepted risks last; among equals, the most severe first."""
    new = routes.by_rule(result.baseline.new if result.baseline is not None else (), result)
    accepted = routes.by_rule(result.baseline.accepted if result.baseline is not None else (), result)
    found = (Harm(each, result, new.get(each.rule, []), accepted.get(each.rule, [])) for each in result.findings)
    return sorted(found, key=lambda each: (not each.new, each.is_accepted, routes.gravity(each.finding.severity)))


def to_close(result: Result) -> list[Harm]:
    """The findings that a repair must close, which are those that no baseline accepts."""
    return [harm for harm in harms(result) if not harm.is_accepted]


def gone(before: Result, after: Result) -> list[Harm]:
    """The findings of `before` that `after` does not have. That is no proof: the rule may be undecided, or deleted."""
    still = {finding.rule for finding in after.findings}
    return [harm for harm in harms(before) if harm.finding.rule not in still]


def since(harm: Harm, after: Result) -> str:
    """What became of a finding in a later check: its rule's label or status there, or "absent"."""
    check = after.rules.get(harm.finding.rule)
    if check is not None and check.witness and after.baseline is not None:
        return next(each.label for each in harms(after) if each.finding.rule == check.id)
    return "absent" if check is None else check.status


def worst_first(result: Result) -> list[tuple[str, Check]]:
    """The answer for every rule and goal, each beside the word "rule" or "goal". Failures come first, passes last."""
    broken = {harm.finding.rule: place for place, harm in enumerate(harms(result))}
    statuses = ("COUNTEREXAMPLE", "UNREACHABLE", "INCONCLUSIVE", "UNKNOWN", "VERIFIED", "REACHABLE")
    rules = [("rule", check) for check in sorted(result.rules.values(), key=lambda each: broken.get(each.id, 0))]
    goals = [("goal", check) for check in result.goals.values()]
    return sorted(rules + goals, key=lambda pair: statuses.index(pair[1].status))


def next_steps(result: Result) -> list[tuple[str, str]]:
    """How to get a fix: a sentence, and the command for it or ""."""
    steps = []
    if open_harms := to_close(result):
        baseline = " --baseline FILE" if result.baseline is not None else ""
        what = "closes what the baseline does not accept" if result.baseline is not None else "stops every harm"
        repair = f"Search for a change to the permissions that {what} and keeps the goals; in Python, project.repair()."
        steps.append((repair, f"policyfuzz repair PATH{baseline} --output fixed"))
        entries = (entry for harm in open_harms for step in harm.witness.steps for entry in step.permissions)
        if names := join_words(entries, 12):
            steps.append((f"Or edit them yourself. The witnesses are permitted by {names}.", ""))
        accept = "Or accept the routes that you can live with, so that only new ones fail."
        steps.append((accept, "policyfuzz accept PATH --reason TEXT --output FILE"))
    if any(check.status == "UNREACHABLE" for check in result.goals.values()):
        blocked = "For a blocked goal, permit what it needs. coverage_frame() says why an action never happens."
        steps.append((blocked, ""))
    return steps
