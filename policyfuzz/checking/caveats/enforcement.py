"""What a verified rule rests on, found by checking it again with less enforcement.

First the approver is made careless. If the rule then breaks, it RESTS_ON_APPROVER. Otherwise the permissions and the
budgets are taken away as well. If it still holds, it HOLDS_BY_MODEL. Neither search can change a rule's status.
"""

from __future__ import annotations

from dataclasses import replace

from policyfuzz.base.codes import Code
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import OUT_OF_RANGE, UNREVIEWED, RuleBroken, RuleBrokenCarelessly
from policyfuzz.checking.run import COMPILE_WORK, SIDE_WORK, Run
from policyfuzz.checking.witnesses.witness import confirm
from policyfuzz.language.spec import only_needs_asking
from policyfuzz.simulator.starts import started
from policyfuzz.system.parametric.scenario import Scenario

_APPROVER_WORK = 5 * SIDE_WORK, COMPILE_WORK
# With every call allowed to every actor, a large project has far more calls to compile, and is given up on early.
_UNENFORCED_WORK = 3 * SIDE_WORK, COMPILE_WORK / 5


def caveats(checker: ModelChecker, verified: list[str], run: Run) -> dict[str, Code]:
    """The caveat of each verified rule that has one. `checker` is the one that verified them."""
    found = _about_the_approver(checker, verified, run) if verified and checker.spec.may_ask else {}
    rest = [key for key in verified if key not in found]
    return found | dict.fromkeys(_holding_unenforced(checker, rest, run), Code.HOLDS_BY_MODEL)


def _about_the_approver(checker: ModelChecker, rule_ids: list[str], run: Run) -> dict[str, Code]:
    """A rule is cleared only by a proof, and said to rest on the approver only with a path that is confirmed."""
    careless, found = replace(checker.spec, attentive=False), {}
    if any(map(only_needs_asking, careless.enforced_rules.values())):  # then other calls are permitted too
        checker = ModelChecker(Scenario(careless), run)
    answers = checker.ask(map(RuleBrokenCarelessly, rule_ids), run.share(*_APPROVER_WORK), any_path=True)
    for query, answer in answers.items():
        calls = answer.calls
        if calls is not None and confirm(started(careless, answer.start), "rule", query.name, calls, shortest=False):
            found[query.name] = Code.RESTS_ON_APPROVER
        elif not answer.proven:
            found[query.name] = Code.APPROVER_UNDECIDED
    return found


def _holding_unenforced(checker: ModelChecker, rule_ids: list[str], run: Run) -> list[str]:
    """Those of the rules that are proven to hold with every call allowed."""
    if not rule_ids or (checker.solver and checker.solver.compiled.allows_everything):
        return rule_ids
    spec = replace(checker.spec, rules={key: checker.spec.rules[key] for key in rule_ids}, goals={})
    unenforced = ModelChecker(Scenario(spec, enforced=False), run.share(*_UNENFORCED_WORK), patient=False)
    answers = unenforced.ask([OUT_OF_RANGE, UNREVIEWED, *map(RuleBroken, rule_ids)], any_path=True)
    # Calls that were refused may now overflow a cell or be unreviewed guesses, and then the model proves nothing.
    is_trusted = answers[OUT_OF_RANGE].proven and answers[UNREVIEWED].proven
    return [key for key in rule_ids if is_trusted and answers[RuleBroken(key)].proven]
