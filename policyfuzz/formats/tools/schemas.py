"""Turn each vendor's dialect into plain JSON Schema, and find what makes a schema unusable."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from policyfuzz.base.errors import ProjectError
from policyfuzz.formats.tools.credentials import is_secret_name, redact, redact_data
from policyfuzz.formats.tools.sources import camel, parse_json

MAX_SUBSCHEMAS = 50_000
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_NAMED = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_LISTED = {"anyOf", "oneOf", "allOf", "prefixItems"}
_SINGLE = {"items", "additionalItems", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"}
_SINGLE |= {"contains", "propertyNames", "not", "if", "then", "else"}
_COUNTS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}
_BOUNDS = {"minimum", "maximum", "multipleOf"}
_SAMPLES = {"default", "example", "examples"}
_DIALECT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?")


class SchemaError(Exception):
    """The message says why a schema cannot be used."""


def plain_schema(schema: object, *, openapi: bool = False) -> dict[str, Any]:
    """A checked copy without credentials. `openapi` marks Gemini's subset, which has spellings of its own."""
    root = plain_part(schema, openapi)
    dialect(root)
    nodes = [node for _, node in walk(root)]
    if len(nodes) > MAX_SUBSCHEMAS:
        raise SchemaError(f"it has more than {MAX_SUBSCHEMAS:,} parts")
    for reference in dict.fromkeys(node[key] for node in nodes for key in ("$ref", "$dynamicRef") if key in node):
        resolve(root, reference)
    return root


def plain_part(schema: object, openapi: bool = False) -> dict[str, Any]:
    """As `plain_schema`, for a part whose references point into some larger schema."""
    if not isinstance(schema, dict):
        raise SchemaError("it is not a JSON object")
    return dict(_plain(schema, "#", openapi, secret=False))


def unread_keys(root: Mapping[str, Any]) -> list[str]:
    """In a schema that declares no arguments, the keys that may hold them in some notation other than JSON Schema."""
    if root.get("properties") or root.keys() & {"$ref", *_LISTED}:
        return []
    keywords = _NAMED | _SINGLE | _COUNTS | _SAMPLES
    keywords |= {"type", "required", "enum", "const", "dependencies", "dependentRequired"}
    unread = []
    for key, value in root.items():
        if key in keywords or key.startswith(("$", "x-")):
            continue
        # Beside `type`, a plain value is an annotation. Without it, {"amount": "int"} is a table of arguments.
        is_table_row = "type" not in root and key not in ("title", "description")
        if is_table_row or (value and isinstance(value, dict | list)):
            unread.append(key)
    return unread


def dialect(root: Mapping[str, Any]) -> str:
    if "$schema" not in root:
        return "draft/2020-12"
    if found := _DIALECT.fullmatch(str(root["$schema"])):
        return found[1]
    raise SchemaError("its $schema names a dialect that is not supported")


def _plain(schema: object, path: str, openapi: bool, secret: bool) -> Any:
    if isinstance(schema, bool):
        return schema
    if not isinstance(schema, dict):
        raise SchemaError(f"{path} is not a schema")
    node: dict[str, Any] = {}
    for key, value in schema.items():
        key = camel(key) if openapi else key
        key = f"${key}" if key in ("ref", "defs") and f"${key}" not in schema else key
        unset = value is None and (openapi or key not in ("const", "default"))
        if not unset and not (secret and _shows_secret(key, value)):
            node[key] = _keyword(key, value, f"{path}/{key}", openapi, secret)
    if isinstance(node.get("$ref"), str) and node["$ref"].startswith("#/defs/"):
        node["$ref"] = node["$ref"].replace("#/defs/", "#/$defs/", 1)
    if node.get("type") == [] or (openapi and "anyOf" in node):
        node.pop("type", None)  # Gemini's SDK writes OBJECT beside any union
    if openapi:
        node.pop("propertyOrdering", None)
        if node.get("type") in ("integer", "number") and "enum" in node:
            node["enum"] = [_decoded(each) for each in node["enum"]]
    return _or_null(node) if node.pop("nullable", None) is True else node


def _shows_secret(key: str, value: object) -> bool:
    """Short choices are kept: the `token` of a wallet tool is the name of a coin."""
    listed = value if isinstance(value, list) else [value]
    return key in _SAMPLES or key == "const" or (key == "enum" and any(len(str(each)) > 11 for each in listed))


def _keyword(key: str, value: Any, path: str, openapi: bool, secret: bool) -> Any:
    if key in _NAMED and isinstance(value, dict):
        return {
            name: _plain(each, f"{path}/{name}", openapi, secret or is_secret_name(name))
            for name, each in value.items()
        }
    if (key in _LISTED or key == "items") and isinstance(value, list):
        return [_plain(each, f"{path}/{index}", openapi, secret) for index, each in enumerate(value)]
    if key in _SINGLE:
        return _plain(value, path, openapi, secret)
    if key == "type":
        return _type(value, path)
    if key == "enum" or key in _COUNTS:
        value = _decoded(value)  # LiteLLM writes an enum as text, and Gemini a count
    if (
        key in _NAMED | _LISTED
        or (key == "enum" and not isinstance(value, list))
        or (key == "required" and not (isinstance(value, list) and all(isinstance(each, str) for each in value)))
        or (key in _BOUNDS | _COUNTS and not is_number(value))
        or (key in ("exclusiveMinimum", "exclusiveMaximum") and not (is_number(value) or isinstance(value, bool)))
        or (key in ("$ref", "$dynamicRef", "pattern") and not isinstance(value, str))
    ):
        raise SchemaError(f"{path} has the wrong type")
    return value if key in ("required", "pattern") else redact_data({key: value})[key]


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _decoded(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value if '"' in value else value.replace("'", '"'))
    except ProjectError:
        return value


def _type(value: object, path: str) -> str | list[str]:
    listed = value.split(",") if isinstance(value, str) else value  # Ollama writes a union as "string, integer"
    if isinstance(listed, list):
        names = list(dict.fromkeys(str(each).strip().lower() for each in listed))
        if names == ["type_unspecified"]:
            return []
        if names and all(name in _TYPES for name in names):
            return names[0] if len(names) == 1 else names
    raise SchemaError(f"{path} is not a JSON Schema type")


def _or_null(node: dict[str, Any]) -> dict[str, Any]:
    if not node:
        return {"type": "null"}
    if "$ref" in node:
        return {"anyOf": [node, {"type": "null"}]}
    if "type" in node:
        node["type"] = list(dict.fromkeys([*types_of(node), "null"]))
    if "enum" in node and None not in node["enum"]:
        node["enum"].append(None)
    if "anyOf" in node:
        node["anyOf"].append({"type": "null"})
    return node


def types_of(node: Mapping[str, Any]) -> list[str]:
    declared = node.get("type", [])
    return [declared] if isinstance(declared, str) else list(declared)


def walk(node: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Mapping[str, Any]]]:
    """Every subschema with its path. References are not followed."""
    if isinstance(node, Mapping):
        yield path, node
        for steps, child in _children(node):
            yield from walk(child, (*path, *steps))


def _children(node: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in node.items():
        if key in _NAMED and isinstance(value, Mapping):
            yield from (((key, name), each) for name, each in value.items())
        elif isinstance(value, list) and (key in _LISTED or key == "items"):
            yield from (((key, str(index)), each) for index, each in enumerate(value))
        elif key in _SINGLE:
            yield (key,), value


def resolve(root: Mapping[str, Any], reference: str) -> Any:
    """What a reference inside the schema points at. The registry holds this schema alone, so nothing is fetched."""
    from referencing import Registry, Specification
    from referencing.exceptions import Unresolvable

    base, _, fragment = reference.partition("#")
    if base and base != root.get("$id"):
        raise SchemaError("a $ref points outside the schema, and is never fetched")
    if not fragment or fragment.startswith("/"):
        resource = Specification.OPAQUE.create_resource(root)  # a pointer needs no knowledge of keywords
    else:
        resource = _with_anchors(root)
    try:
        target = Registry().with_resource("", resource).resolver().lookup(f"#{fragment}").contents
    except (Unresolvable, TypeError, ValueError):  # the last two: a pointer that goes on past a list or a number
        target = None
    if not isinstance(target, Mapping | bool):
        raise SchemaError(f"{redact(reference)[:200]} does not resolve from the root")
    return target


def _with_anchors(root: Mapping[str, Any]) -> Any:
    """Servers mix the keywords of several drafts, so anchors are sought under all of them. The first of a name wins."""
    import referencing

    library: Any = referencing  # mypy cannot see the constructors of its classes
    anchors = [
        library.Anchor(node[key], library.Resource.opaque(node))
        for _, node in walk(root)
        for key in ("$anchor", "$dynamicAnchor")
        if isinstance(node.get(key), str)
    ]
    any_draft = library.Specification(
        name="any draft",
        id_of=lambda contents: None,
        subresources_of=lambda contents: [],
        anchors_in=lambda specification, contents: reversed(anchors),
        maybe_in_subresource=lambda segments, resolver, subresource: resolver,
    )
    return any_draft.create_resource(root)


def reachable(root: Mapping[str, Any]) -> list[Any]:
    """Every subschema that a validator can come to, including those that only a reference leads to."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import specification_with

    scheme = "https" if dialect(root).startswith("draft/") else "http"
    specification = specification_with(f"{scheme}://json-schema.org/{dialect(root)}/schema")
    # A validator that meets one of these faults reports it, and goes no further there.
    faults = (Unresolvable, AttributeError, TypeError, ValueError)
    found: dict[int, Any] = {}
    pending: list[tuple[Any, Any]] = []
    with suppress(*faults):
        pending.append((root, Registry().resolver_with_root(specification.create_resource(root))))
    while pending:
        node, resolver = pending.pop()
        if not isinstance(node, Mapping) or id(node) in found:
            continue
        found[id(node)] = node
        children = [child for _, child in _children(node)] + [node.get("contentSchema")]
        if isinstance(node.get("dependencies"), Mapping):
            children += node["dependencies"].values()
        for child in children:
            inner = resolver
            with suppress(*faults):
                inner = resolver.in_subresource(specification.create_resource(child))
            pending.append((child, inner))
        for key in node.keys() & {"$ref", "$dynamicRef"}:
            with suppress(*faults):
                resolved = resolver.lookup(node[key])
                pending.append((resolved.contents, resolved.resolver))
    return list(found.values())
