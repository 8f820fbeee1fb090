"""Which arguments of a tool hold an id, and of what kind of thing. It goes by the English words in their names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from policyfuzz.drafting.word_lists import word_set
from policyfuzz.formats.tools.definitions import Parameter, Tool
from policyfuzz.formats.tools.parameters import SchemaSummarizer, kinds_of, words_of
from policyfuzz.language.real_arguments import EACH
from policyfuzz.language.resolve.arguments import is_path

# An argument that is named for one of these holds its id.
_THINGS = word_set(
    "account booking card client customer employee invoice order patient payment reservation subscription tenant "
    "ticket user"
)
_NOT_TYPE_NAMES = word_set("actor any bool")
PEOPLE = word_set("user customer client member patient subscriber guest shopper policyholder student")
# What a business offers to all, and the ids that a call has for its own sake.
UNOWNED = word_set(
    "flight airport airline product item variant sku catalog catalogue inventory plan tariff store branch atm location "
    "hotel room category offer promo promotion coupon route train station rate fare price excursion slot department "
    "agent template request idempotency correlation trace"
)
_NUMBERED = _THINGS | PEOPLE | word_set("confirmation policy claim line loan bill contract tracking case phone flight")
_NUMBER_WORDS = word_set("number no num ref reference code")
_RECORDS = _NUMBERED - PEOPLE - UNOWNED - word_set("phone line policy confirmation tracking")
_REFERENCES = word_set("number ref reference confirmation identifier")
_OWN_NAMES = {"pnr": "booking", "msisdn": "line", "iban": "account", "username": "user"}
_ROLES = word_set(
    "from to source src target destination dest new old current original other recipient payee beneficiary receiver"
)
_ANOTHERS = word_set("to destination dest target recipient payee beneficiary receiver")
_DETAILS = word_set("detail info information status data record by id for of all my the a an")
_BARE = word_set("id uuid")


def id_type(parameter: Parameter) -> str:
    """The open type of an argument that holds one id, or nothing."""
    if parameter.kind not in ("string", "integer") or parameter.choices or parameter.name == "actor":
        return ""
    return _type_name(_kind(words_of(parameter.name)))


def _kind(words: Sequence[str]) -> str:
    *kind, last = words or [""]
    if last in _BARE:
        return "_".join(kind[-1:] if kind[-1:] and kind[-1] in _THINGS else kind) or "id"
    if last in ("number", "no", "ref") and kind and kind[-1] in _THINGS:
        return kind[-1]
    return last if last in _THINGS and kind in ([], ["from"], ["to"]) else ""


def _type_name(kind: str) -> str:
    return f"{kind}_id" if kind in _NOT_TYPE_NAMES else kind


def singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith(("sses", "ches", "shes", "xes")):
        return word[:-2]
    return word if word.endswith(("ss", "us")) else word.removesuffix("s")


def plural(word: str) -> str:
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")


def subject_words(tool: Tool) -> list[str]:
    """The words of a tool's name, in the singular, without what it goes by: `find_user_by_email` is about a user."""
    words = words_of(tool.name)
    return list(map(singular, words[: words.index("by")] if "by" in words[1:] else words))


@dataclass(frozen=True)
class IdArgument:
    """An id in a call, at `path`. One that `is_anothers` says where something goes, as a payee's account does."""

    path: tuple[str, ...]
    kind: str
    is_optional: bool
    is_list: bool
    is_anothers: bool

    @property
    def name(self) -> str:
        return "_".join(self.path).replace(EACH, "")


def id_arguments(tool: Tool, principal: str = "") -> Iterator[IdArgument]:
    """Every id in a call, also in lists and objects. An argument called `principal` is one, whatever its name."""
    schema = {} if tool.problem else tool.input_schema or {}
    reader = SchemaSummarizer(schema)
    shapes = {name: reader.shapes(each) for name, each in schema.get("properties", {}).items()}
    # A strict schema requires every argument, and lets the optional ones be null.
    nullable = {name for name, own in shapes.items() if any("null" in kinds_of(each) for each in own)}
    members = {
        name: reader.fields(reader.shapes(each["items"]), 2)
        for name, own in shapes.items()
        for each in own
        if name.isidentifier() and isinstance(each.get("items"), dict)
    }
    plain_lists = {
        name
        for name, own in shapes.items()
        for each in own
        if isinstance(each.get("items"), dict)
        if any(kinds_of(member) & {"string", "integer"} for member in reader.shapes(each["items"]))
    }

    def found(parameters: Sequence[Parameter], path: tuple[str, ...], is_optional: bool) -> Iterator[IdArgument]:
        for each in parameters:
            inner, may_lack = (*path, each.name), is_optional or not each.required or each.name in nullable
            words = words_of(each.name)
            if each.fields and is_path(each.name) and "." not in each.name:
                yield from found(each.fields, inner, may_lack)
            elif not path and (fields := members.get(each.name)):
                listed = found(fields, (each.name + EACH,), True)
                # Each value in a list is judged as a call of its own, so only those that may matter are kept.
                yield from (replace(one, is_list=True) for one in listed if one.kind.rpartition("_")[2] not in UNOWNED)
            elif each.kind in ("string", "integer", "array", "any") and not each.choices and each.name != "actor":
                is_list = each.kind == "array"
                kind = _record_kind([*words[:-1], singular(words[-1])] if words and is_list else words, tool, path)
                is_named_as_ids = not words or singular(words[-1]) in _BARE | _NUMBER_WORDS
                if is_list and not is_named_as_ids and (path or each.name not in plain_lists):
                    kind = ""  # a list such as `orders` may hold whole records
                if kind := kind or ("_".join(words) or "person") * (each.name == principal):
                    yield IdArgument(inner, _type_name(kind), may_lack, is_list, bool(_ANOTHERS & {*words, *path}))

    return found(tool.parameters, (), False)


def _record_kind(words: Sequence[str], tool: Tool, path: Sequence[str]) -> str:
    """As `_kind`, with more names for an id, and one kind for `order_id`, `new_order_no` and `get_order(id)`."""
    plain = [each for each in words if each not in _ROLES] or list(words)
    if len(plain) == 1 and plain[0] in _OWN_NAMES:
        return _OWN_NAMES[plain[0]]
    if len(plain) > 1 and plain[-1] in _NUMBER_WORDS and plain[-2] in _NUMBERED:
        return plain[-2]
    records = [each for each in subject_words(tool)[1:] if each in _RECORDS]
    if records and len(plain) == 1 and plain[0] in (*records, *_REFERENCES):  # as in `cancel_order(reference)`
        return plain[0] if plain[0] in records else records[0]
    if (kind := _kind(plain)) != "id":
        return kind
    if roles := [each for each in words if each in _ANOTHERS]:
        return roles[0]
    holder = [singular(each) for step in path[-1:] for each in words_of(step)]
    nouns = [each for each in subject_words(tool)[1:] if each not in _DETAILS]
    known = [each for each in (*holder, *nouns) if each in _NUMBERED | UNOWNED]
    return next(iter([*known, *nouns[-1:]]), "record")
