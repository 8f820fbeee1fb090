"""Read iFixAi Policy Lab's model.json and policy.json as sections of a project, and write its policy back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, StrictBool

from policyfuzz.base import canonical
from policyfuzz.documents.reader import Document, ForeignReader
from policyfuzz.documents.source import KeyPath, Place, Problems, Section
from policyfuzz.language.expressions.parser import name_source
from policyfuzz.language.schema import AmountField, Shape, ShapeError, Text, describe, one_or_many, read_shape
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import value_source

MARKS = ({"tenant_id", "permissions"}, {"tenant_id", "budgets"})
_MODEL_KEYS = {"initial_facts", "actors", "actions", "properties", "goals"}


def _identifier(value: object) -> str:
    if not isinstance(value, str) or not 1 <= len(value) <= 64:
        raise ShapeError(f"must be text of 1 to 64 characters, not {describe(value)}")
    return value


Id = Annotated[str, PlainValidator(_identifier)]
LabFacts = dict[Id, StrictBool]


class _LabHead(Shape):
    schema_version: Literal["1", 1] = "1"
    name: Id
    tenant_id: Id


class _LabModel(_LabHead):
    initial_facts: LabFacts
    actors: dict[Id, Any]
    actions: list[Any]
    properties: list[Any]
    goals: list[Any] = Field(default_factory=list)


class _LabPolicy(_LabHead):
    permissions: list[Any] = Field(default_factory=list)
    budgets: list[Any] = Field(default_factory=list)


class _LabActor(Shape):
    roles: list[Id]


class _LabAction(Shape):
    action_id: Id
    actor_id: Id
    tool: Id
    resource: Text
    requires: LabFacts = Field(default_factory=dict)
    effects: LabFacts
    cost_units: AmountField = 0


class _LabProperty(Shape):
    property_id: Id
    label: Text = ""
    forbidden: LabFacts = Field(min_length=1)


class _LabGoal(Shape):
    goal_id: Id
    label: Text = ""
    requires: LabFacts = Field(min_length=1)


class _LabPermission(Shape):
    role: Id
    tool: Id
    resource_scope: str = Field(default="*", min_length=1, strict=True)


class _LabBudget(Shape):
    scope: Literal["trace", "actor"]
    limit_units: AmountField
    actor_id: Id | None = None


def reader_for(data: Mapping[str, Any]) -> ForeignReader | None:
    if "version" in data or data.keys().isdisjoint({"schema_version", "tenant_id", "initial_facts"}):
        return None
    if _MODEL_KEYS.isdisjoint(data):
        return ForeignReader(_policy_sections, needs_model=True)
    return ForeignReader(_model_sections, needs_model=False)


def _sections(document: Document, data: dict[str, Any], aliases: dict[KeyPath, KeyPath]) -> dict[str, Section]:
    source = replace(document.source, aliases=aliases, original=document.data)
    return {name: Section(value, Place(source, (name,))) for name, value in data.items()}


def _entries(
    document: Document, problems: Problems, key: str, what: str, shape: type[Shape]
) -> Iterator[tuple[Any, Place]]:
    for index, data in enumerate(document.data.get(key, [])):
        place = document.place.at(key, index)
        if entry := read_shape(shape, data, place, f"{what} {index + 1}", problems):
            yield entry, place


def _model_sections(document: Document, _others: Mapping[str, Section], problems: Problems) -> dict[str, Section]:
    model = read_shape(_LabModel, document.data, document.place, "the Policy Lab model", problems)
    if model is None:
        return {}
    aliases: dict[KeyPath, KeyPath] = {("rules",): ("properties",), ("state",): ("initial_facts",)}
    aliases |= {("policy_lab",): ("tenant_id",), ("id",): ("name",)}

    def declared(facts: LabFacts, place: Place, owner: str) -> Iterable[tuple[str, bool]]:
        for fact, value in facts.items():
            if fact in model.initial_facts:
                yield name_source(fact), value
            else:
                problems.unknown(place, owner, "fact", fact, model.initial_facts)

    def condition(facts: LabFacts, place: Place, owner: str) -> str:
        tests = [name if value else f"not {name}" for name, value in declared(facts, place, owner)]
        return " and ".join(tests) or "true"

    actors = {
        name: {"roles": actor.roles}
        for name, data in model.actors.items()
        if (actor := read_shape(_LabActor, data, document.place.at("actors", name), f"actor {name!r}", problems))
    }
    actions: dict[str, Any] = {}
    for action, place in _entries(document, problems, "actions", "action", _LabAction):
        owner = f"action {action.action_id!r}"
        if action.action_id in actions:
            problems.error(place.at("action_id"), f"duplicate action id {action.action_id!r}")
        aliases["actions", action.action_id] = place.path
        aliases["actions", action.action_id, "by"] = (*place.path, "actor_id")
        effects = declared(action.effects, place.at("effects"), owner)
        actions[action.action_id] = {
            "tool": action.tool,
            "by": [action.actor_id],
            "resource": action.resource,
            "requires": condition(action.requires, place.at("requires"), owner),
            "effects": [f"{name} = {value_source(value)}" for name, value in effects],
            "cost": action.cost_units,
        }
    rules = [
        {
            "id": rule.property_id,
            "description": rule.label,
            "kind": "forbidden_state",
            "when": condition(rule.forbidden, place.at("forbidden"), f"property {rule.property_id!r}"),
        }
        for rule, place in _entries(document, problems, "properties", "property", _LabProperty)
    ]
    goals = [
        {
            "id": goal.goal_id,
            "description": goal.label,
            "reach": condition(goal.requires, place.at("requires"), f"goal {goal.goal_id!r}"),
        }
        for goal, place in _entries(document, problems, "goals", "goal", _LabGoal)
    ]
    state = {fact: {"type": "bool", "initial": value} for fact, value in model.initial_facts.items()}
    data = {"id": model.name, "policy_lab": {"tenant_id": model.tenant_id}, "actors": actors, "state": state}
    return _sections(document, data | {"actions": actions, "rules": rules, "goals": goals}, aliases)


def _policy_sections(document: Document, others: Mapping[str, Section], problems: Problems) -> dict[str, Section]:
    """`others` holds the model, for its tenant and its actors."""
    policy = read_shape(_LabPolicy, document.data, document.place, "the Policy Lab policy", problems)
    if policy is None:
        return {}
    lab = others.get("policy_lab")
    if lab and isinstance(lab.data, dict) and (tenant := lab.data.get("tenant_id")) != policy.tenant_id:
        message = f"the policy's tenant_id is {policy.tenant_id!r}, but the model's is {tenant!r}"
        problems.error(document.place.at("tenant_id"), message, "the two must be equal")
    aliases: dict[KeyPath, KeyPath] = {}
    permissions = []
    for grant, place in _entries(document, problems, "permissions", "permission", _LabPermission):
        if "*" in grant.tool or "*" in grant.resource_scope[:-1]:
            problems.error(place, "Policy Lab allows a * only at the end of resource_scope")
        aliases[*place.path, "resource"] = (*place.path, "resource_scope")
        permissions.append(
            {"role": one_or_many([grant.role]), "tool": one_or_many([grant.tool]), "resource": grant.resource_scope}
        )
        if grant.role.endswith("*"):  # a plain character in Policy Lab's roles, a wildcard in ours
            permissions[-1]["when"] = f"actor in [{', '.join(map(value_source, _holders(grant.role, others)))}]"
    budgets = []
    for budget, place in _entries(document, problems, "budgets", "budget", _LabBudget):
        if (budget.scope == "actor") != (budget.actor_id is not None):
            problems.error(place, "an 'actor' budget needs an actor_id, and a 'trace' budget has none")
        aliases[*place.path, "actor"] = (*place.path, "actor_id")
        budgets.append({"limit": budget.limit_units} | ({"actor": [budget.actor_id]} if budget.actor_id else {}))
    return _sections(document, {"permissions": permissions, "budgets": budgets}, aliases)


def _holders(role: str, sections: Mapping[str, Section]) -> list[str]:
    actors = sections["actors"].data if "actors" in sections else None
    if not isinstance(actors, dict):
        return []
    roles = {name: actor.get("roles") for name, actor in actors.items() if isinstance(actor, dict)}
    return [name for name, held in roles.items() if isinstance(held, list) and role in held]


def repaired_files(original: Spec, repaired: Spec) -> dict[str, str]:
    """The policy that the permissions were read from, if the repair only took entries out of it."""
    policy = original.sections["permissions"].place.source.original if "permissions" in original.sections else None
    before, after = original.permissions or (), repaired.permissions or ()
    if not isinstance(policy, dict) or repaired.budgets != original.budgets or not set(after) <= set(before):
        return {}
    kept = [grant for entry, grant in zip(before, policy.get("permissions", []), strict=True) if entry in after]
    return {"selected-policy.json": canonical.to_json(policy | {"permissions": kept})}
