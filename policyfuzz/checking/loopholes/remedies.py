"""A loophole's two ways on: the rule that makes a check report it, and the `unlocked_by` line that says it is meant."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from policyfuzz.base.errors import InternalError, ProjectError, UsageError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.checking.loopholes.proposals import Choice, Proposal, choices, entry_of
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.preconditions.constructors import TooLongError
from policyfuzz.checking.queries import Property, RuleBroken
from policyfuzz.checking.run import COMPILE_WORK, SEARCH_WORK, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import Answer
from policyfuzz.checking.witnesses.witness import play
from policyfuzz.language.enforcement import Data, unused_id
from policyfuzz.language.permission_edits import with_unlocked_by, written_entries
from policyfuzz.language.resolve.project import resolve_rules, with_rules, written_rules
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import Budget, Rule, Spec, expressions_of
from policyfuzz.simulator.starts import started

if TYPE_CHECKING:
    from policyfuzz.checking.loopholes.outcome import Loophole

_EFFORT = 0.002  # to rule out the ways round that the witness does not take; the rule of an undecided one is kept
_SEARCHED_SIZE = 500  # a larger project takes too long even to compile, while its report is waiting
_REMARKS = ("id", "description", "message", "allow_vacuous")


@dataclass(frozen=True)
class Remedies:
    """`rules` forbid the loophole, and the witness breaks the first. `unlocked_by` has the names that accept it.

    `section` holds what takes those names: "permissions", "budgets", or "rules" for a rule that the entry enforces. It
    is empty for the default, which takes none.
    """

    rules: tuple[Data, ...]
    unlocked_by: tuple[str, ...]
    section: str


def remedies_for(loophole: Loophole) -> Remedies:
    spec, entry, proposals = loophole._spec, entry_of(loophole), _proposals(loophole)
    wanted = [*(each.rule for each in proposals), *(rule for each in loophole.others for rule in each._remedies.rules)]
    rules = tuple(_under_new_ids(wanted, spec.followed_rules))
    if entry is None or entry is spec.default:
        return Remedies(rules, (), "")
    section = "rules" if loophole.enforced else "budgets" if isinstance(entry, Budget) else "permissions"
    written = written_entries(spec, section).get(loophole.enforced or entry.id, {}).get("unlocked_by")
    names = [*map(str, as_list(written)), *(name for each in proposals for name in each.by)]
    return Remedies(rules, tuple(dict.fromkeys(names)), section)


def entry_enforcing_rules_of(loophole: Loophole) -> str:
    """The id of an entry with `breaks: "*"` that stops the witness as soon as the loophole's rules are added, or ""."""
    spec, witness = loophole._spec, loophole.witness
    entries = written_entries(spec, "permissions")
    if not (enforcing := [key for key, each in entries.items() if "*" in as_list(each.get("breaks"))]):
        return ""
    ruled = started(with_rules_for(spec, [loophole]), witness.start, witness.calls)
    steps = play(ruled, "project", "", witness.calls)
    stopped = (step for step in steps if step.enforced and (not step.happened or (step.asked and spec.attentive)))
    new = (step for step in stopped if not spec.enforced_rules.keys() >= {*step.enforced})
    return next((key for step in new for key in enforcing if key in step.permissions), "")


def _proposals(loophole: Loophole) -> list[Proposal]:
    """Those of the first choice that fits the witness, without the rules that nothing can break."""
    for choice in choices(loophole):
        loaded = list(_loaded(choice, loophole._spec))
        if shown := [each for each in loaded if _is_broken_by_witness(each[1], loophole)]:
            others = _breakable([each for each in loaded if each not in shown], loophole)
            return [*(proposal for proposal, _ in shown), *others]
    raise InternalError(f"no rule fits the {loophole.kind} of {loophole.entry!r}")


def _loaded(choice: Choice, spec: Spec) -> Iterator[tuple[Proposal, Rule]]:
    """The proposals that can be written and are valid, each with its rule under an id that no project has."""
    for number, way in enumerate(choice):
        name = unused_id(f"proposal {number}", spec.followed_rules)
        for propose in way:
            with contextlib.suppress(ProjectError, TooLongError, RecursionError):
                if proposal := propose():
                    yield proposal, resolve_rules(spec, [proposal.rule | {"id": name}])[name]
                break


def _is_broken_by_witness(rule: Rule, loophole: Loophole) -> bool:
    """An attentive approver would refuse a breach, so only an unprompted one counts."""
    witness = loophole.witness
    steps = play(witness._spec.with_only(rule), "project", "", witness.calls)
    return any(rule.id in step.breaks and not step.asked for step in steps)


def _breakable(loaded: Sequence[tuple[Proposal, Rule]], loophole: Loophole) -> Iterator[Proposal]:
    spec = loophole._spec
    if not loaded:
        return
    checked = replace(spec, rules=FrozenMap({rule.id: rule for _, rule in loaded}), goals=FrozenMap(), baseline=None)
    answers: dict[Property, Answer] = {RuleBroken(key): Answer() for key in checked.rules}
    if _size_of(spec) <= _SEARCHED_SIZE:
        run = Run.start(checked, Settings(effort=_EFFORT)).share(SEARCH_WORK, COMPILE_WORK)
        answers = ModelChecker.for_verdict(checked, run).decide(list(answers), any_path=True)
    for proposal, rule in loaded:
        if (answer := answers[RuleBroken(rule.id)]).witness:
            yield proposal
        elif not answer.proven and not proposal.is_far_fetched:
            # It is only a precaution, so it must not withhold a pass if it can never apply.
            yield proposal._replace(rule=proposal.rule | {"allow_vacuous": True})


def _size_of(spec: Spec) -> int:
    """The terms in the effects and in what is enforced, with which the time to compile grows."""
    roots = [part for action in spec.model.actions.values() for each in action.effects for part in each.parts]
    roots += [each.when.root for each in spec.entries]
    roots += [node for rule in spec.enforced_rules.values() for node in expressions_of(rule)]
    return sum(1 for root in roots for _ in root.walk())


def _meaning(rule: Data) -> Data:
    return {key: value for key, value in rule.items() if key not in _REMARKS}


def _under_new_ids(rules: Iterable[Data], taken: Iterable[str], present: Iterable[Data] = ()) -> list[Data]:
    """Each rule once, under an id of its own, unless one that says the same is `present`."""
    names, said, kept = set(taken), [_meaning(each) for each in present], []
    for rule in rules:
        if _meaning(rule) not in said:
            said.append(_meaning(rule))
            names.add(name := unused_id(rule["id"], names))
            kept.append(rule | {"id": name})
    return kept


def rules_to_add(spec: Spec, loopholes: Iterable[Loophole]) -> list[Data]:
    """The rules of these loopholes that the project does not have yet."""
    wanted = (rule for each in loopholes for rule in each.rule["rules"])
    return _under_new_ids(wanted, spec.followed_rules, written_rules(spec))


def same_rules(spec: Spec, loopholes: Iterable[Loophole]) -> list[str]:
    """The ids under which the project has rules of these loopholes."""
    wanted = [_meaning(rule) for each in loopholes for rule in each.rule["rules"]]
    return [str(each["id"]) for each in written_rules(spec) if _meaning(each) in wanted]


def with_rules_for(spec: Spec, loopholes: Iterable[Loophole]) -> Spec:
    return with_rules(spec, rules_to_add(spec, loopholes))


def with_meant(spec: Spec, loopholes: Iterable[Loophole]) -> Spec:
    """The project with the `unlocked_by` line of each loophole."""
    for each in (own for loophole in loopholes for own in loophole._for_each_rule):
        spec = with_unlocked_by(spec, _section_of(each), each.enforced or each.entry, each.unlocked_by)
    return spec


def named(loopholes: Sequence[Loophole], names: Collection[str]) -> list[Loophole]:
    """Those whose entry, or the rule that it enforces, has one of these ids."""
    known = dict.fromkeys(name for each in loopholes for name in (each.entry, each.enforced) if name)
    if unknown := next((name for name in names if name not in known), None):
        raise UsageError(
            f"no loophole was found for {unknown!r}, so nothing was written. {suggest(unknown, known)}".strip()
        )
    return [each for each in loopholes if each.entry in names or each.enforced in names]


def _section_of(loophole: Loophole) -> str:
    if not loophole._remedies.section:
        raise UsageError(
            f"no entry stops {loophole.tool}, so none can say 'unlocked_by'. If {loophole.actor} may do what it does, "
            "allow the tool. Otherwise give it an entry with 'effect: deny', and look for loopholes again"
        )
    return loophole._remedies.section
