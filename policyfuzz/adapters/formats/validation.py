"""Check a value against a schema. Messages name places and keywords, never values, which may be credentials."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from typing import Any

from policyfuzz.adapters.definitions import Tool
from policyfuzz.adapters.formats.credentials import redact
from policyfuzz.adapters.formats.schemas import SchemaError, dialect

_REFERENCES = 100_000
_REPORTED = 5


def check_tool_arguments(tool: Tool, arguments: object) -> list[str]:
    """Why these arguments do not fit the tool. The list is empty only if they were checked and fit."""
    if tool.input_schema is None:
        return [f"the arguments cannot be checked: {tool.problem or 'the tool has no schema'}"]
    if not isinstance(arguments, Mapping):
        return ["the arguments are not a JSON object"]
    return value_problems(tool.input_schema, dict(arguments), "arguments")


def value_problems(schema: Mapping[str, Any], value: Any, subject: str) -> list[str]:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        validator = _bounded_validator(dialect(schema))
        # A reference to a root that has $schema would switch back to the unbounded validator.
        bare = {key: each for key, each in schema.items() if key != "$schema"}
        errors = validator(bare, registry=Registry()).iter_errors(value)  # an empty registry fetches nothing
        return [redact(_message(error, subject)) for error in itertools.islice(errors, _REPORTED)]
    except (SchemaError, RecursionError):
        reason = "its references expand too far"
    except re.error:
        reason = "it has a pattern that Python cannot read"
    except (Unresolvable, jsonschema.exceptions.UnknownType, ArithmeticError, AttributeError, TypeError, ValueError):
        reason = "it is not valid in its dialect"
    return [f"the {subject} cannot be checked against the schema: {reason}"]


def _bounded_validator(name: str) -> Any:
    import jsonschema

    base: Any = {
        "draft-04": jsonschema.Draft4Validator,
        "draft-06": jsonschema.Draft6Validator,
        "draft-07": jsonschema.Draft7Validator,
        "draft/2019-09": jsonschema.Draft201909Validator,
        "draft/2020-12": jsonschema.Draft202012Validator,
    }[name]
    followed = itertools.count()

    def follow(*arguments: Any) -> Any:
        if next(followed) > _REFERENCES:
            raise SchemaError
        return base.VALIDATORS["$ref"](*arguments)

    extend: Any = jsonschema.validators.extend
    return extend(base, {"$ref": follow})


def _message(error: Any, subject: str) -> str:
    place = ".".join(map(str, (subject, *error.absolute_path)))[:200]
    if error.validator == "required":
        return f"{place}: {error.message}"
    if error.validator == "type":
        return f"{place} must be of type {error.validator_value}"
    if error.validator is None:
        return f"{place} holds something that must never be sent"
    return f"{place} breaks the schema's {error.validator}"
