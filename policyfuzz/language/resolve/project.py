"""Join documents into one set of sections, and resolve those into a `Spec`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from policyfuzz.base.codes import Code
from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents import hints
from policyfuzz.documents.reader import Document, from_python
from policyfuzz.documents.source import Problems, Section
from policyfuzz.language.expressions.scope import Scope
from policyfuzz.language.load_steps import require_few_comparisons
from policyfuzz.language.resolve.model import ModelResolver
from policyfuzz.language.resolve.permissions import EnforcementResolver
from policyfuzz.language.resolve.resolver import Resolver, Site
from policyfuzz.language.resolve.rules import PolicyResolver
from policyfuzz.language.schema import LimitsShape, PolicyLabShape, RepairShape, describe, read_shape
from policyfuzz.language.spec import UNLOCKED_BY, Limits, Model, RepairChoices, Rule, Spec

CONVERSATIONS = "conversations"  # it may stand in any file, so it belongs to none of the three parts below
TIMEZONE = "timezone"  # so may this
MODEL = ("types", "actors", "state", "stores", "actions")
ENFORCEMENT = ("default", "permissions", "budgets", "approver")
POLICY = ("rules", "goals")
_LABELS = ("id", "description")
_CHOICES = (UNLOCKED_BY, "limits", "repair")
SECTIONS = (*_LABELS, "policy_lab", CONVERSATIONS, TIMEZONE, *MODEL, *ENFORCEMENT, *POLICY, *_CHOICES)
_NO_MODEL = "put 'actions' in model.yaml or project.yaml, or try the policy on built-in tools with --sandbox"
_NO_RULES = "put at least one under 'rules', or look for ways round the permissions with: policyfuzz loopholes"


def sections_of(document: Document, others: Mapping[str, Section], problems: Problems) -> dict[str, Section]:
    """The sections of one file, whatever its name and its format."""
    data, place = document.data, document.place
    if not isinstance(data, dict):
        problem = "the file is empty" if data is None else f"the file must hold a mapping, not {describe(data)}"
        problems.error(place, problem, "a project file starts with 'version: 1'")
        return {}
    if document.reader:
        return document.reader.sections(document, others, problems)
    if "version" not in data:
        problems.error(place, "the file has no 'version'", "add 'version: 1'")
    elif data["version"] not in (1, "1") or data["version"] is True:
        problems.error(place.at("version"), f"version {describe(data['version'])} is not known", "write 'version: 1'")
    for key, value in data.items():
        if key not in (*SECTIONS, "version", "$schema"):
            hint = hints.CONSTANT if key in ("const", "consts", "constant", "constants", "tables") else ""
            hint = hint or suggest(key, (*SECTIONS, "version"))
            problems.error(place.at(key), f"unknown key {key!r}", hint, key=True)
        elif key in _LABELS and (
            isinstance(value, dict | list) or (isinstance(value, float) and not math.isfinite(value))
        ):
            problems.error(place.at(key), f"{key!r} must be text, not {describe(value)}")
    return {name: Section(data[name], place.at(name)) for name in SECTIONS if name in data}


def join(documents: Sequence[Document], problems: Problems) -> dict[str, Section]:
    sections: dict[str, Section] = {}
    for document in sorted(documents, key=lambda each: bool(each.reader and each.reader.needs_model)):
        for name, section in sections_of(document, sections, problems).items():
            if name not in sections:
                sections[name] = section
            elif name not in _LABELS and not (name in (CONVERSATIONS, TIMEZONE) and section == sections[name]):
                message = f"{name!r} is also given in {sections[name].place.source.name}"
                problems.error(section.place, message, "keep each section in one file", key=True)
    return sections


def replace_enforcement(sections: Mapping[str, Section], document: Document, problems: Problems) -> dict[str, Section]:
    """Take the permissions, budgets and approver from `document` alone. It cannot drop `conversations` or the zone."""
    kept = {name: section for name, section in sections.items() if name not in ENFORCEMENT}
    errors = problems.errors
    given = sections_of(document, kept, problems)
    if given.keys().isdisjoint(ENFORCEMENT) and problems.errors == errors:
        problems.error(document.place, "the file holds no permissions, budgets or approver")
    for name in given:
        if name in (*MODEL, *POLICY) and given[name].data and given[name] != kept.get(name):
            message = f"{name!r} was not read: this file replaces only permissions, budgets and the approver"
            hint = "move the section into the project, or delete it here"
            problems.warn(given[name].place, message, hint, reason=Code.NOT_READ)
    if TIMEZONE in given and TIMEZONE in kept and given[TIMEZONE] != kept[TIMEZONE]:
        here, there = describe(given[TIMEZONE].data), describe(kept[TIMEZONE].data)
        message = f"'timezone' is {here} here, but {there} in the project"
        problems.error(given[TIMEZONE].place, message, "rules and budgets share one calendar; delete it here")
    taken = [*ENFORCEMENT, UNLOCKED_BY, "limits"]
    taken += [name for name in (CONVERSATIONS, TIMEZONE) if given.get(name) != kept.get(name)]
    return kept | {name: given[name] for name in taken if name in given}


def build(sections: Mapping[str, Section], problems: Problems, origin: str) -> Spec:
    """Validate everything. Raises `ProjectError` with all that is wrong."""
    if "actions" not in sections:  # an earlier error is the likely cause
        problems.raise_errors()
    if "actions" not in sections or not sections["actions"].data:  # every name would be unknown
        where = sections["actions"].place.location(key=True) if "actions" in sections else Location(origin)
        problems.add(Diagnostic("the project has no model: it declares no actions", where, _NO_MODEL))
        problems.raise_errors()
    if marker := sections.get("policy_lab"):
        read_shape(PolicyLabShape, marker.data, marker.place, "'policy_lab'", problems)
    limits = sections.get("limits")
    given = read_shape(LimitsShape, limits.data, limits.place, "'limits'", problems) if limits else None
    repair = sections.get("repair")
    choices = read_shape(RepairShape, repair.data, repair.place, "'repair'", problems) if repair else None
    require_few_comparisons(sections.values())
    resolver = Resolver(sections, problems)
    model = ModelResolver(resolver).resolve()
    for tool in choices.never_ask if choices else ():
        if tool not in model.tools and tool not in resolver.faulty_actions.values():
            message = f"'never_ask' of 'repair' names unknown tool {tool!r}"
            problems.error(sections["repair"].place.at("never_ask"), message, suggest(tool, model.tools))
    policy = PolicyResolver(resolver, model)
    rules, goals = policy.rules(), policy.goals()
    for rule in choices.always_deny if choices and not problems.found else ():
        if rule not in rules:
            message = f"'always_deny' of 'repair' names unknown rule {rule!r}"
            problems.error(sections["repair"].place.at("always_deny"), message, suggest(rule, rules))
    spec = Spec(
        model=model,
        rules=rules,
        goals=goals,
        limits=Limits(**dict(given)) if given else Limits(),
        repair=RepairChoices(**dict(choices)) if choices else RepairChoices(),
        other_warnings=problems.in_order(),
        origin=origin,
        **_enforcement(resolver, model, rules),
    )
    problems.raise_errors()
    return spec


def require_rules(spec: Spec) -> None:
    """Refuse to check a project that has no rules, since it would pass whatever it allowed."""
    if not spec.rules:
        section = spec.sections.get("rules")
        where = section.place.location(key=True) if section else Location(spec.origin)
        error = Diagnostic("the project has no rules, so there is nothing to check", where, _NO_RULES)
        raise ProjectError(*spec.warnings, error)


def _enforcement(resolver: Resolver, model: Model, rules: Mapping[str, Rule]) -> dict[str, Any]:
    enforcement, earlier = EnforcementResolver(resolver, model, rules), set(resolver.problems.found)
    permissions = enforcement.permissions()
    budgets = enforcement.budgets()
    enforcement.warn_of_unknown_entries([each.id for each in (*(permissions or ()), *budgets)])
    return {
        "permissions": permissions,
        "default": enforcement.default(permissions or ()),
        "budgets": budgets,
        "attentive": enforcement.attentive(),
        "enforcement_warnings": tuple(each for each in resolver.problems.in_order() if each not in earlier),
        "sections": FrozenMap({name: resolver.sections[name] for name in SECTIONS if name in resolver.sections}),
    }


def _resolver_over(model: Model, sections: Mapping[str, Section], problems: Problems) -> Resolver:
    """For sections that are read again, in a model that stays as it is."""
    scope = Scope(model.types, model.state, dict.fromkeys(model.labels), dict.fromkeys([*model.actors, *model.stores]))
    return Resolver(sections, problems, scope, dict(model.actions))


def resolve_rules(spec: Spec, written: Sequence[Mapping[str, Any]]) -> Mapping[str, Rule]:
    """These rules alone, in the project's model. They are of our making, so even a warning raises `ProjectError`."""
    problems, document = Problems(), from_python({"rules": list(written)}, "<added rules>")
    sections = {**spec.sections, "rules": Section(document.data["rules"], document.place.at("rules"))}
    rules = PolicyResolver(_resolver_over(spec.model, sections, problems), spec.model).rules()
    if problems.found:
        raise ProjectError(*problems.in_order())
    return rules


def with_rules(spec: Spec, written: Sequence[Mapping[str, Any]]) -> Spec:
    """The project with these rules after its own. An entry with `breaks: "*"` enforces them too."""
    if not written:
        return spec
    return _with_policy(spec, [*written_rules(spec), *written], resolve_rules(spec, written))


def with_rule_unlocked_by(spec: Spec, rule_id: str, names: Sequence[str]) -> Spec:
    """The project in which a rule has these names under `unlocked_by`. It keeps its place in its file."""
    data = {str(each["id"]): each for each in written_rules(spec)}
    data[rule_id] = data[rule_id] | {UNLOCKED_BY: list(names)}
    rule, problems = spec.rules[rule_id], Problems()
    meant = _resolver_over(spec.model, spec.sections, problems).unlocking(Site(rule.place, rule_id), tuple(names))
    problems.raise_errors()
    return _with_policy(spec, list(data.values()), {rule_id: replace(rule, unlocked_by=meant)})


def written_rules(spec: Spec) -> list[dict[str, Any]]:
    return (spec.sections["rules"].data if "rules" in spec.sections else None) or []


def _with_policy(spec: Spec, data: list[Any], changed: Mapping[str, Rule]) -> Spec:
    problems = Problems()
    section = spec.sections.get("rules") or Section([], from_python({"rules": []}, "<added rules>").place.at("rules"))
    sections = {**spec.sections, "rules": replace(section, data=data)}
    resolver = _resolver_over(spec.model, sections, problems)
    enforcement = _enforcement(resolver, spec.model, {**spec.followed_rules, **changed})
    problems.raise_errors()
    return replace(spec, rules=FrozenMap({**spec.rules, **changed}), **enforcement)


def with_enforcement(spec: Spec, document: Document) -> Spec:
    """The same model and rules under the permissions, budgets and approver of `document`."""
    problems, model = Problems(), spec.model
    sections = replace_enforcement(spec.sections, document, problems)
    if any(sections.get(name) != spec.sections.get(name) for name in ("limits", CONVERSATIONS, TIMEZONE)):
        for notice in spec.unread:
            problems.add(notice)
        return replace(build(sections, problems, spec.origin), baseline=spec.baseline)
    notices = tuple(problems.found)  # these outlast later edits, which would not bring the section back
    changed = replace(spec, **_enforcement(_resolver_over(model, sections, problems), model, spec.followed_rules))
    problems.raise_errors()
    return replace(changed, other_warnings=tuple(dict.fromkeys(spec.other_warnings + notices)))


def _in_sandbox(sections: Mapping[str, Section], sandbox: Document, problems: Problems) -> dict[str, Section]:
    # Setting the user's model aside would give a verdict about other tools than the ones they wrote.
    if own := [name for name in MODEL if name in sections]:
        message = f"--sandbox supplies the model, but the project has its own: {', '.join(map(repr, own))}"
        hint = "leave out --sandbox, or name only the policy and permissions files"
        problems.error(sections[own[0]].place, message, hint, key=True)
    if problems.errors and (own or not sections):
        problems.raise_errors()
    return sections_of(sandbox, sections, problems) | dict(sections)


def build_documents(
    documents: Sequence[Document],
    permissions: Document | None = None,
    notices: Iterable[Diagnostic] = (),
    sandbox: Document | None = None,
) -> Spec:
    problems = Problems()
    for notice in notices:
        problems.add(notice)
    sections = join(documents, problems)
    if sandbox is not None:
        sections = _in_sandbox(sections, sandbox, problems)
    if permissions is not None:
        sections = replace_enforcement(sections, permissions, problems)
    return build(sections, problems, documents[0].source.name if documents else "the project")
