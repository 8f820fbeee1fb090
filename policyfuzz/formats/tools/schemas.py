"""Turn each vendor's dialect into plain JSON Schema, and find what makes a schema unusable."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from policyfuzz.base.errors import ProjectError
from policyfuzz.base.text import percent_decoded
from policyfuzz.formats.tools.credentials import REDACTED, is_plain_word, is_secret_name, redact, redact_data
from policyfuzz.formats.tools.sources import camel, parse_json

MAX_SUBSCHEMAS = 50_000
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_NAMED = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_LISTED = {"anyOf", "oneOf", "allOf", "prefixItems"}
_SINGLE = {"items", "additionalItems", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"}
_SINGLE |= {"contains", "propertyNames", "not", "if", "then", "else"}
_COUNTS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}
_BOUNDS = {"minimum", "maximum", "multipleOf"}
SAMPLES = {"default", "example", "examples"}
# Keywords whose text decides which values are valid. Masking any of it would make another schema.
CONSTRAINTS = {"enum", "const", "required", "pattern", "dependentRequired", "dependencies", "type", "format"}
CONSTRAINTS |= {"$ref", "$dynamicRef", "$anchor", "$dynamicAnchor"}
_LONGEST_CHOICE = 11
_DIALECT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?")


class SchemaError(Exception):
    """The message says why a schema cannot be used."""


def plain_schema(schema: object, *, openapi: bool = False) -> dict[str, Any]:
    """A checked copy without credentials. `openapi` marks Gemini's subset, which has spellings of its own."""
    root = plain_part(schema, openapi)
    is_draft_4 = dialect(root) == "draft-04"
    nodes: list[Any] = [node for _, node in walk(root)]
    checked, followed = set(map(id, nodes)), set()
    for node in nodes:  # The list grows as references lead to further parts.
        if len(nodes) > MAX_SUBSCHEMAS:
            raise SchemaError(f"it has more than {MAX_SUBSCHEMAS:,} parts")
        if not is_draft_4:  # There the Boolean form is the only valid one.
            make_bounds_numeric(node)
        for reference in [node[key] for key in ("$ref", "$dynamicRef") if key in node and node[key] not in followed]:
            followed.add(reference)
            with suppress(SchemaError):
                if isinstance(target := resolve(root, reference), bool) or id(target) in checked:
                    continue
            parts = [part for _, part in walk(_adopt(root, schema, reference, openapi))]
            nodes += parts
            checked.update(map(id, parts))
    return root


def _adopt(root: dict[str, Any], original: Any, reference: str, openapi: bool) -> Any:
    """A part under an unknown keyword, such as OpenAPI's `components`, was copied as data. Copy it as a schema."""
    part = _plain(resolve(original, reference), reference, openapi, is_secret_name(reference))
    above, _, step = reference.rpartition("/")
    holder = _lookup(root, above) if "#" in above else None
    step = percent_decoded(step).replace("~1", "/").replace("~0", "~")
    if isinstance(holder, dict):
        holder[step] = part
    elif isinstance(holder, list):
        holder[int(step)] = part
    return resolve(root, reference)


def make_bounds_numeric(node: dict[str, Any]) -> dict[str, Any]:
    """In draft 4 and OpenAPI 3.0, `exclusiveMinimum` is a flag on `minimum`. Later drafts make it the bound itself."""
    for closed, opened in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(opened), bool) and node.pop(opened) and closed in node:
            node[opened] = node.pop(closed)
    return node


def plain_part(schema: object, openapi: bool = False) -> dict[str, Any]:
    """As `plain_schema`, for a part whose references point into some larger schema."""
    if not isinstance(schema, dict):
        raise SchemaError("it is not a JSON object")
    return dict(_plain(schema, "#", openapi, secret=False))


def unread_keys(root: Mapping[str, Any]) -> list[str]:
    """In a schema that declares no arguments, the keys that may hold them in some notation other than JSON Schema."""
    if root.get("properties") or root.keys() & {"$ref", *_LISTED}:
        return []
    keywords = _NAMED | _SINGLE | _COUNTS | SAMPLES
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
        if not unset and not (secret and key in SAMPLES):
            node[key] = _keyword(key, value, f"{path}/{key}", openapi, secret)
            if _needs_masking(key, node[key], path, secret):
                raise SchemaError(f"{path}/{key} seems to hold a credential, and cannot be kept without it")
    if isinstance(node.get("$ref"), str) and node["$ref"].startswith("#/defs/"):
        node["$ref"] = node["$ref"].replace("#/defs/", "#/$defs/", 1)
    if node.get("type") == [] or (openapi and "anyOf" in node):
        node.pop("type", None)  # Gemini's SDK writes OBJECT beside any union
    if openapi:
        node.pop("propertyOrdering", None)
        if node.get("type") in ("integer", "number") and "enum" in node:
            node["enum"] = [_decoded(each) for each in node["enum"]]
    if True not in [node.pop(key, None) is True for key in ("nullable", "x-nullable")]:
        return node
    return {"type": "null"} if openapi and not node else _or_null(node)  # Gemini's SDK writes None that way


def _needs_masking(key: str, value: Any, path: str, secret: bool) -> bool:
    """Whether a keyword that decides what is valid holds a credential. `secret` is set within one such as `api_key`."""
    if key in _NAMED:
        return any(REDACTED in name for name in value)
    if key not in CONSTRAINTS or key == "dependencies":
        return False
    if REDACTED in str(value):  # An earlier step knew the secret itself.
        return True
    if key in ("$ref", "$dynamicRef", "format"):
        return not str(value).startswith("#") and redact_data(value) != value
    if key not in ("enum", "const"):
        return False
    if redact_data(value) != value:
        return True
    if key == "const":
        return secret and isinstance(value, str) and (is_secret_name(path) or not is_plain_word(value))
    # Short choices and words are no secrets: the `token` of a wallet tool is the name of a coin.
    is_choice = len(value) > 1
    return secret and any(
        len(each) > _LONGEST_CHOICE and not (is_choice and is_plain_word(each)) for each in map(str, value)
    )


def _keyword(key: str, value: Any, path: str, openapi: bool, secret: bool) -> Any:
    if key in _NAMED and isinstance(value, dict):
        return {
            name: _plain(each, f"{path}/{name}", openapi, secret or is_secret_name(name))
            for name, each in value.items()
        }
    if key == "dependencies" and isinstance(value, dict):
        return {
            name: each if isinstance(each, list) else _plain(each, f"{path}/{name}", openapi, secret)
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
    return value if key in CONSTRAINTS else redact_data({key: value})[key]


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
    if node.keys() & {"$ref", "allOf", "oneOf", "const", "not"}:
        # What references point into stays where it is.
        outer = {key: node.pop(key) for key in ("$schema", "$id", "$defs", "definitions", "components") if key in node}
        return outer | {"anyOf": [node, {"type": "null"}]}
    if "type" in node:
        node["type"] = list(dict.fromkeys([*types_of(node), "null"]))
    if "enum" in node and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]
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
        if (key in _NAMED or key == "dependencies") and isinstance(value, Mapping):
            yield from (((key, name), each) for name, each in value.items())
        elif isinstance(value, list) and (key in _LISTED or key == "items"):
            yield from (((key, str(index)), each) for index, each in enumerate(value))
        elif key in _SINGLE:
            yield (key,), value


def resolve(root: Mapping[str, Any], reference: str) -> Any:
    """The schema that a reference inside the schema points at."""
    if not isinstance(target := _lookup(root, reference), Mapping | bool):
        raise SchemaError(f"{redact(reference)[:200]} does not resolve from the root")
    return target


def _lookup(root: Mapping[str, Any], reference: str) -> Any:
    """The registry holds this schema alone, so nothing is fetched."""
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
        return Registry().with_resource("", resource).resolver().lookup(f"#{fragment}").contents
    except (Unresolvable, TypeError, ValueError):  # the last two: a pointer that goes on past a list or a number
        return None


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
