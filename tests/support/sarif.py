"""The shape of a SARIF log: the part that policyfuzz writes, and the official schema too if the corpus has it."""

import functools
import json

import jsonschema

from support.corpus import CORPUS

TEXT = {"type": "string"}


def _object(required="", **properties):
    return {"type": "object", "properties": properties, "required": required.split(), "additionalProperties": False}


def _list(items, **more):
    return {"type": "array", "items": items, **more}


def _from(least):
    return {"type": "integer", "minimum": least}


MESSAGE, BAG = _object("text", text=TEXT), {"type": "object"}
LEVEL = {"enum": ["none", "note", "warning", "error"]}
REGION = _object(startLine=_from(1), startColumn=_from(1), endLine=_from(1), endColumn=_from(1))
PLACE = _object("artifactLocation", artifactLocation=_object(uri=TEXT), region=REGION)
LOCATION = _object(physicalLocation=PLACE, message=MESSAGE)
THREAD = _object("locations", locations=_list(_object(executionOrder=_from(0), location=LOCATION), minItems=1))
RULE = _object(
    "id", id=TEXT, name=TEXT, shortDescription=MESSAGE, fullDescription=MESSAGE, help=MESSAGE, properties=BAG
)
SUPPRESSION = _object(
    "kind", kind={"enum": ["inSource", "external"]}, status={"enum": ["accepted"]}, justification=TEXT
)
RESULT = _object(
    "message",
    ruleId=TEXT,
    ruleIndex=_from(0),
    level=LEVEL,
    message=MESSAGE,
    locations=_list(LOCATION),
    codeFlows=_list(_object("threadFlows", message=MESSAGE, threadFlows=_list(THREAD, minItems=1))),
    suppressions=_list(SUPPRESSION, uniqueItems=True),
    partialFingerprints={"type": "object", "additionalProperties": TEXT},
    properties=BAG,
)
INVOCATION = _object(
    "executionSuccessful",
    executionSuccessful={"type": "boolean"},
    exitCode=_from(0),
    toolExecutionNotifications=_list(_object("message", level=LEVEL, message=MESSAGE)),
)
RUN = _object(
    "tool",
    tool=_object("driver", driver=_object("name", name=TEXT, version=TEXT, rules=_list(RULE, uniqueItems=True))),
    columnKind={"enum": ["utf16CodeUnits", "unicodeCodePoints"]},
    invocations=_list(INVOCATION),
    results=_list(RESULT),
    properties=BAG,
)
LOG = _object("version runs", version={"enum": ["2.1.0"]}, runs=_list(RUN), **{"$schema": TEXT})


@functools.cache
def _validators():
    official = [json.loads(path.read_bytes()) for path in CORPUS.glob("schemas/sarif-schema-2.1.0.json")]
    return [jsonschema.Draft4Validator(schema) for schema in (LOG, *official)]


def schema_errors(text):
    return [error.message for validator in _validators() for error in validator.iter_errors(json.loads(text))]
