"""Write schemas/*.schema.json. Run it after changing the shape of a project, a result, a finding or a bundle.

Each file stands alone, so that an editor or a validator needs no network to follow a reference.
"""

import json
from pathlib import Path
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from policyfuzz.checking.caveats.causes import GroundKind
from policyfuzz.checking.result import GoalStatus, RuleStatus, Verdict
from policyfuzz.checking.routes.routes import RouteStatus
from policyfuzz.checking.settings import ENGINES
from policyfuzz.evidence import bundle, findings
from policyfuzz.language import schema as shapes
from policyfuzz.simulator.steps import Refusal

Json = dict[str, Any]

FOLDER = Path(__file__).resolve().parent.parent / "schemas"
TEXT, FLAG, INTEGER, NULL = ({"type": name} for name in ("string", "boolean", "integer", "null"))
COUNT = {"type": "integer", "minimum": 0}
VALUE = {"type": ["string", "integer", "boolean"]}
DIGEST = {"type": "string", "pattern": "^[0-9a-f]{64}$"}


def ref(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def either(*options: Json) -> Json:
    return {"anyOf": list(options)}


def array(items: Json) -> Json:
    return {"type": "array", "items": items}


def mapping(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def one_of(values: Any) -> Json:
    return {"enum": [str(value) for value in values]}


def record(optional: Json | None = None, /, **required: Json) -> Json:
    """Open to further keys, because a later release may add some within version 1."""
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def document(title: str, description: str, body: Json, definitions: Json) -> Json:
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title, "description": description}
    return head | body | {"definitions": definitions}


class _ForEditors(GenerateJsonSchema):
    """Without titles made from Python names, and without defaults, which here stand for "not given"."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Any:
        return self.generate_inner(schema["schema"])


def project_parts() -> tuple[Json, Json]:
    """A project file, and the definitions it needs. Any section may be missing, since it may be in another file."""
    entries = [
        *(shapes.ActorShape, shapes.VariableShape, shapes.StoreShape, shapes.ActionShape, shapes.PermissionShape),
        *(
            shapes.ArgumentShape,
            shapes.ReturnedShape,
            shapes.BudgetShape,
            *shapes.RULE_SHAPES.values(),
            shapes.GoalShape,
            shapes.LimitsShape,
            shapes.RepairShape,
            shapes.PolicyLabShape,
        ),
    ]
    _, generated = models_json_schema(
        [(shape, "validation") for shape in entries], ref_template="#/definitions/{model}", schema_generator=_ForEditors
    )
    definitions = generated["$defs"]
    for definition in definitions.values():
        del definition["title"]
    argument = either(shapes.TYPE_SCHEMA, ref("ArgumentShape"))
    definitions["ActionShape"]["properties"]["args"]["additionalProperties"] = argument
    definitions["ActionShape"]["properties"]["returns"]["additionalProperties"] = either(TEXT, ref("ReturnedShape"))
    definitions["ArgumentShape"]["oneOf"] = [{"required": ["type"]}, {"required": ["set"]}]
    definitions["ArgumentShape"]["dependencies"] = {"otherwise": ["classes"]}
    definitions["ArgumentShape"]["dependencies"] |= {"matching": ["count"]}
    definitions["ReturnedShape"]["properties"]["from"] = TEXT
    definitions["ReturnedShape"]["properties"]["each"]["additionalProperties"] = either(TEXT, ref("ReturnedShape"))
    definitions["ReturnedShape"] |= {"required": ["from"], "dependencies": definitions["ArgumentShape"]["dependencies"]}
    definitions["GoalShape"]["oneOf"] = [{"required": ["reach"]}, {"required": ["workflow"]}]
    definitions["ApprovalRequiredShape"]["properties"]["match"] = either(VALUE, array(VALUE))
    # Choosing by kind lets an editor name the one wrong key, where anyOf would list seven mismatches.
    definitions["Rule"] = record(kind=one_of(shapes.RULE_SHAPES)) | {
        "allOf": [
            {"if": record(kind={"const": kind}), "then": ref(shape.__name__)}
            for kind, shape in shapes.RULE_SHAPES.items()
        ]
    }
    sections = {
        "types": mapping(either(shapes.TYPE_SCHEMA, shapes.SET_SCHEMA)),
        "actors": mapping(ref("ActorShape")),
        "state": mapping(either(ref("VariableShape"), shapes.TYPE_SCHEMA)),
        "stores": mapping(either(ref("StoreShape"), NULL)),
        "actions": mapping(either(ref("ActionShape"), NULL)),
        "permissions": array(ref("PermissionShape")),
        "budgets": array(ref("BudgetShape")),
        "rules": array(ref("Rule")),
        "goals": array(ref("GoalShape")),
        "unlocked_by": mapping(definitions["PermissionShape"]["properties"]["unlocked_by"]),
    }
    label = {"type": ["string", "number", "boolean", "null"]}
    optional = {"$schema": TEXT, "id": label, "description": label}
    optional |= {name: section | {"type": [section["type"], "null"]} for name, section in sections.items()}
    optional["permissions"] |= {"type": ["array", "string", "null"], "pattern": r"\.cedar$"}  # or a file's path
    optional |= {
        "conversations": {"const": "any"},
        "timezone": TEXT,
        "default": {"enum": ["deny", "ask", "allow", None]},
        "approver": {"enum": ["attentive", "careless", None]},
        "limits": either(ref("LimitsShape"), NULL),
        "repair": either(ref("RepairShape"), NULL),
        "policy_lab": ref("PolicyLabShape"),
    }
    return record(optional, version={"enum": [1, "1"]}) | {"additionalProperties": False}, definitions


def witness_definitions() -> Json:
    held = either(VALUE, NULL, array(VALUE))  # a list is a set, or labels
    total = record(id=TEXT, key=array(held), before=INTEGER, after=INTEGER, limit=INTEGER)
    step = record(
        {"approved": FLAG, "conversation": TEXT, "failed": FLAG, "refusal": one_of(Refusal), "reason": TEXT}
        | dict.fromkeys(("facts", "facts_after"), mapping(ref("StartValue"))),
        actor=TEXT,
        action=TEXT,
        args=mapping(held),
        tool=TEXT,
        resource=TEXT,
        cost=COUNT,
        permissions=array(TEXT),
        asked=FLAG,
        changes=array(record(name=TEXT, before=held, after=held)),
        budgets=array(ref("Total")),
        totals=array(ref("Total")),
        breaks=array(TEXT),
    )
    start = either(held, mapping(ref("StartValue")))  # a list is the ids of an open type
    witness = record({"start": mapping(ref("StartValue"))}, shortest=FLAG, explanation=TEXT, steps=array(ref("Step")))
    return {"Total": total, "Step": step, "StartValue": start, "Witness": witness}


def finding_keys() -> Json:
    return {
        "id": {"type": "string", "pattern": "^PF-[0-9]{6,}$"},
        "rule": TEXT,
        "kind": one_of(shapes.RULE_SHAPES),
        "severity": one_of(["low", "medium", "high", "critical"]),
        "explanation": TEXT,
        "fingerprint": {"type": "string", "pattern": "^[0-9a-f]{16}$"},
    }


def audit() -> Json:
    line, text = record(file=TEXT, line=COUNT, text=TEXT), either(TEXT, NULL)
    call = record(
        tool_name=TEXT,
        tool_input={"type": "object"},
        decision=one_of(["allow", "ask", "deny"]),
        reason=TEXT,
        rule=text,
        file=text,
        line=either(COUNT, NULL),
        lines=array(line),
        sandboxed=FLAG,
    )
    told = dict.fromkeys(("id", "title", "severity", "explanation", "advice", "fingerprint"), TEXT)
    finding = record(calls=array(call), harms=mapping(array(TEXT)), lines=array(line), accepted=text, **told)
    return record(mode=TEXT, documented=TEXT, files=array(TEXT), assumptions=array(TEXT), findings=array(finding))


def result_body() -> Json:
    witness, count = either(ref("Witness"), NULL), either(COUNT, NULL)
    method = record(engine=TEXT, slices=COUNT, variables=COUNT, bits=COUNT, states=count)
    check = {"reasons": array(TEXT), "method": method, "witness": witness}
    warning = record(severity=TEXT, message=TEXT, hint=TEXT, file=either(TEXT, NULL), line=count, column=count)
    name = either(TEXT, NULL)
    route = record(
        {"widened": array(TEXT)},  # not in 0.2.0
        **dict.fromkeys(("source", "action", "tool", "sink", "accepted"), name),
        **dict.fromkeys(("rule", "source_server", "server"), TEXT),
        status=one_of(RouteStatus),
        prompt=FLAG,
        steps=count,
        permissions=array(TEXT),
    )
    requires = array(record(action=TEXT, condition=TEXT))
    ground = record(kind=one_of(get_args(GroundKind)), vacuous=FLAG, message=TEXT, requires=requires)
    why = {"holds_because": either(ground, NULL)}  # not in 0.1.0
    baseline = record(new=array(route), witness=witness, accepted=COUNT, undecided=COUNT, stale=array(TEXT))
    covers = record({"any_number_of_conversations": FLAG}, any_number_of=array(TEXT), any_start_of=array(TEXT))
    later = {"routes": array(route), "route_count": COUNT, "baseline": either(baseline, NULL), "covers": covers}
    return record(
        later | {"audit": audit()},  # these are not in 0.1.0
        version={"const": 1},
        verdict=one_of(Verdict),
        exit_code={"enum": [0, 1, 3]},
        reasons=array(TEXT),
        details=array(record(code=TEXT, message=TEXT, witness=witness)),
        rules=mapping(record(why, status=one_of(RuleStatus), caveats=array(TEXT), **check)),
        goals=mapping(record(status=one_of(GoalStatus), **check)),
        findings=array(record(**finding_keys())),
        exposure=mapping(record(**dict.fromkeys(("brings_in", "reads", "sends", "undecided"), array(TEXT)))),
        warnings=array(warning),
        notes=array(TEXT),
        stats=record(
            {"states_at_unknown_depth": COUNT, "partial": FLAG},  # not in 0.1.0
            searches=COUNT,
            states=count,
            states_per_depth=array(count),
            calls_examined=count,
            calls_enabled=count,
            never_enabled=array(TEXT),
            not_known_to_be_enabled=array(TEXT),
        ),
    )


def bundle_body() -> Json:
    file, count = record(name=TEXT, text=TEXT), either(COUNT, NULL)
    amount = {"type": "number", "minimum": 0}
    return record(
        format={"const": bundle.FORMAT},
        version={"const": 1},
        policyfuzz=TEXT,
        build=TEXT,
        inputs=record({"baseline": file}, files=array(file), permissions=either(file, NULL), not_read=array(TEXT)),
        settings=record(
            engine=one_of(ENGINES),
            reduce=FLAG,
            max_depth=count,
            max_states=count,
            max_transitions=count,
            timeout=either(amount, NULL),
            effort=amount,
            fail_on_inconclusive=FLAG,
        ),
        stopped=either(record(reason=one_of(["TIMEOUT", "INTERRUPTED"]), checkpoint=COUNT), NULL),
        notes=array(TEXT),
        report={"allOf": [ref("Result"), record(inputs_digest=DIGEST)]},
        digest=DIGEST,
    )


def files() -> dict[str, str]:
    (project, of_project), of_witness = project_parts(), witness_definitions()
    finding = record(
        {"owner": TEXT, "whole_project": either(TEXT, NULL)},  # not in version 1
        format={"const": findings.FORMAT},
        version={"enum": [1, findings.VERSION]},
        **finding_keys(),
        witness=ref("Witness"),
        project=ref("Project"),
        digest=DIGEST,
    )
    made = {
        "project": ("A project, or one file of a project folder.", project, of_project),
        "result": ("What 'policyfuzz test --format json' prints.", result_body(), of_witness),
        "finding": ("One broken rule, with its project.", finding, of_witness | {"Project": project} | of_project),
        "bundle": ("The inputs, limits and report of a check.", bundle_body(), of_witness | {"Result": result_body()}),
    }
    return {
        f"{name}.schema.json": json.dumps(document(f"policyfuzz {name}", *parts), indent=2, sort_keys=True) + "\n"
        for name, parts in made.items()
    }


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
