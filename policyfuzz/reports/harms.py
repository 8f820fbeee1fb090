"""The broken rules in the order in which a reviewer should read them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from policyfuzz.checking.result import Finding, Result
from policyfuzz.checking.routes import Route, RouteStatus
from policyfuzz.checking.witness import Witness
from policyfuzz.reports import routes


@dataclass(frozen=True)
class Harm:
    """A finding as a report shows it.

    Attributes:
        witness: That of `new_route` if there is one, since the finding's own may take a route that is accepted.
        new_route: The shortest of its routes that the baseline does not accept.
        is_accepted: Whether the baseline accepts every route of it that was found.
    """

    finding: Finding
    witness: Witness
    routes: Sequence[Route]
    new_route: Route | None
    is_accepted: bool

    @property
    def label(self) -> str:
        return "NEW ROUTE" if self.new_route else "ACCEPTED RISK" if self.is_accepted else "COUNTEREXAMPLE"

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(route.accepted for route in self.routes if route.accepted and not route.prompt))


def harms(result: Result) -> list[Harm]:
    """New routes first and accepted risks last; among equals, the most severe first."""
    of_rule = routes.by_rule(result.routes, result)
    shortest_new = {route.rule: route for route in reversed(result.baseline.new if result.baseline else ())}
    found = []
    for finding in result.findings:
        own, new = of_rule.get(finding.rule, []), shortest_new.get(finding.rule)
        excused = any(route.accepted is not None and route.status == RouteStatus.OPEN for route in own)
        found.append(Harm(finding, result.route(new) if new else finding.witness, own, new, excused and not new))
    return sorted(found, key=lambda each: (not each.new_route, each.is_accepted, routes.gravity(each.finding.severity)))


def by_severity(result: Result) -> list[Finding]:
    """For where no route is shown, so that none has to be searched for."""
    return sorted(result.findings, key=lambda finding: routes.gravity(finding.severity))
