"""From Cedar's policies to permission entries and budgets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from policyfuzz.base.text import join_words
from policyfuzz.documents.source import Place, Section, Source, Spans
from policyfuzz.formats.permissions.cedar.evaluator import evaluate_policy
from policyfuzz.formats.permissions.cedar.formulas import (
    CallCountGap,
    Truth,
    all_of,
    formula_text,
    gaps_in,
    implies,
    operands,
    simplified,
    with_gaps_as,
)
from policyfuzz.formats.permissions.cedar.policies import CedarFile, CedarPolicy, parts_of
from policyfuzz.formats.permissions.cedar.requests import CedarNames, CedarRequest, Mismatch, arguments_of, entities_in
from policyfuzz.formats.permissions.cedar.values import has_loose_classes
from policyfuzz.language.enforcement import Data, unused_id
from policyfuzz.language.real_arguments import Path, path_text
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import Model

_MISMATCHES: dict[Mismatch, str] = {
    "missing": "leaves out {0}, which the model takes as always there (have the permit require it with 'has', or "
    "make it optional in the model)",
    "text": "gives {0} as text (have the permit compare it, so that text is refused)",
    "decimal": "has {0} reach Cedar as a decimal (compare it with lessThan and its like, in the permit)",
    "long": "has {0} reach Cedar as a whole number (give it a 'scale' in the model if the tool takes fractions)",
}


@dataclass
class _PolicyOnTool:
    """What one policy says of the calls of one tool. `doubts` are the reasons why that may not be all."""

    policy: CedarPolicy
    request: CedarRequest
    truth: Truth
    doubts: list[str] = field(default_factory=list)
    most_calls: int | None = None

    def under(self, request: CedarRequest) -> Truth:
        return evaluate_policy(self.policy, replace(request, read={}, tested=set()))

    def reads(self, path: Path) -> bool:
        return any(path[:length] in self.request.read for length in range(1, len(path) + 1))


def translated(file: CedarFile, model: Model) -> dict[str, Section]:
    """The sections `permissions` and, if there are any, `budgets`. Each entry's place is that of its policy."""
    servers = {tool: actions[0].server for tool, actions in model.tools.items()}
    names = CedarNames(file.policies, servers, {name: actor.roles for name, actor in model.actors.items()})
    arguments = {tool: arguments_of(actions) for tool, actions in model.tools.items()}
    by_policy: list[list[_PolicyOnTool]] = []
    by_tool: dict[str, list[_PolicyOnTool]] = {}
    for policy in file.policies:
        by_policy.append([])
        for tool in names.candidates(policy):
            request = CedarRequest(names, tool, arguments[tool])
            truth = evaluate_policy(policy, request)
            if truth.true is not False or request.read:
                by_policy[-1].append(found := _PolicyOnTool(policy, request, truth))
                by_tool.setdefault(tool, []).append(found)
    for own in by_tool.values():
        _doubt_mismatches(own)
        _doubt_classes(own)
        _take_budgets(own)
    data: dict[str, list[Data]] = {"permissions": [], "budgets": []}
    spans: Spans = {}
    taken: set[str] = set()
    for policy, own in zip(file.policies, by_policy, strict=True):
        meant = {"unlocked_by": policy.unlocked_by} if policy.unlocked_by else {}
        for section, entries in (("permissions", _permissions(policy, own, names)), ("budgets", _budgets(own))):
            for entry in entries:
                wanted = f"{policy.id}:{entry['tool']}" if isinstance(entry["tool"], str) else policy.id
                taken.add(name := unused_id(wanted if policy.id in taken else policy.id, taken))
                spans[(section, len(data[section])), False] = policy.span
                data[section].append({"id": name} | entry | meant)
    place = Place(Source(file.source.name, file.source.text, spans))
    return {name: Section(own, place.at(name)) for name, own in data.items() if own or name == "permissions"}


def _doubt_mismatches(policies: Sequence[_PolicyOnTool]) -> None:
    """Doubt each policy that a real call could get round by not fitting the model, as "500" gets round `> 60`.

    Cedar skips a forbid that errors, and the tool may then convert the text, or fill in its default.
    """
    # A missing argument can lead a policy on to others, so those too are noted as read.
    for each in policies:
        evaluate_policy(each.policy, replace(each.request, may_lack=each.request.arguments))
    request = replace(policies[0].request, tested={path for each in policies for path in each.request.tested})
    ways = {path: request.mismatches(path) for path in request.arguments if any(each.reads(path) for each in policies)}
    # Arguments are changed one at a time while any of the others may be missing, which covers leaving out several.
    request.may_lack = {path for path, own in ways.items() if "missing" in own}
    usual = [each.under(request) if request.may_lack else each.truth for each in policies]
    for path, how in ((path, how) for path, own in ways.items() for how in own):
        unfit = replace(request, mismatch=(path, how))
        pairs = zip(policies, usual, strict=True)
        changes = [(each, before, each.under(unfit) if each.reads(path) else before) for each, before in pairs]
        if all(after.true is False for each, _, after in changes if each.policy.permits):
            continue
        if any(after.true is True for each, _, after in changes if not each.policy.permits):
            continue
        for each, before, after in changes:
            if each.policy.permits:
                is_safe = implies(after.true, before.true)
            elif request.names.runtime == "ToolHive":  # it refuses a call on which any policy errors
                is_safe = implies(after.false, before.false)
            else:
                is_safe = implies(before.true, after.true)
            if not is_safe:
                each.doubts.append(f"it may not stop a call that {_MISMATCHES[how].format(path_text(path))}")


def _doubt_classes(policies: Sequence[_PolicyOnTool]) -> None:
    for each in policies:
        for path in each.request.read:
            if (argument := each.request.arguments.get(path)) and has_loose_classes(argument.how):
                each.doubts.append(
                    f"Cedar matches {path_text(path)} letter by letter, so capitals, a second address or '..' in it "
                    "can get round a test that its classes pass"
                )


def _take_budgets(policies: Sequence[_PolicyOnTool]) -> None:
    """Move each limit on the count of calls that holds for every call of the tool out of its condition."""
    permits = [each for each in policies if each.policy.permits and each.truth.true is not False]
    for each in policies:
        formula = each.truth.true
        if not each.policy.permits and isinstance(formula, CallCountGap) and not formula.is_within:
            each.most_calls, each.truth = formula.limit, Truth.of(False)
        elif len(permits) == 1 and each is permits[0]:
            parts = operands(formula, "and")
            limits = [part for part in parts if isinstance(part, CallCountGap) and part.is_within]
            each.most_calls = min((part.limit for part in limits), default=None)
            each.truth = replace(each.truth, true=all_of(*(part for part in parts if part not in limits)))


def _budgets(tools: Sequence[_PolicyOnTool]) -> Iterator[Data]:
    for each in tools:
        if each.most_calls is not None:
            limit = {"charge": 1, "limit": each.most_calls, "per": "actor", "scope": "conversation"}
            yield {"tool": each.request.tool} | limit


def _permissions(policy: CedarPolicy, tools: Sequence[_PolicyOnTool], names: CedarNames) -> Iterator[Data]:
    """An entry for each set of tools on which the policy comes to the same condition."""
    named = dict.fromkeys(entities_in(part for test in policy.tests for part in parts_of(test)))
    unknown = [repr(each.id) for each in named if names.tools.get(each) == {}]
    of_all = [f"the model has no tool {join_words(unknown)}"] if unknown else []
    groups: dict[tuple[str, tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for each in tools:
        gaps = list(dict.fromkeys(gap.reason for gap in gaps_in(each.truth.true)))
        if gaps:
            taken_to = "allow all that it might" if policy.permits else "refuse only what it surely does"
            gaps.append(f"it is taken to {taken_to}, so a finding with such a call may rest on that")
        when = formula_text(simplified(with_gaps_as(each.truth.true, policy.permits)))
        # One condition can serve several tools only if their arguments are of the same kinds.
        arguments = each.request.arguments
        kinds = tuple(arguments[path].type.words for path in arguments if each.reads(path) and when != "false")
        reasons = (*of_all, *gaps, *each.doubts)
        if when != "false" or reasons or each.truth.defined is False:
            groups.setdefault((when, reasons, kinds), []).append(each.request.tool)
    if of_all and not groups:  # the entry matches nothing, and is there to say so
        groups["false", tuple(of_all), ()] = ["*"]
    for (when, reasons, _), covered in groups.items():
        entry: Data = {"tool": one_or_many(covered)} | ({} if when == "true" else {"when": when})
        entry |= {} if policy.permits else {"effect": "deny"}
        if when == "false" and not reasons:
            entry["description"] = "Cedar skips this policy, since it is an error for every call."
        where = "" if list(reasons) == of_all else f"for {join_words(covered, 3)}, "
        yield entry | ({"untranslated": where + "; ".join(reasons)} if reasons else {})
