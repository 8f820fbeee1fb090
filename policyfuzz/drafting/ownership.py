"""Guess, from a support agent's tool definitions, whose records each call names and which results show an owner."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import join_words
from policyfuzz.drafting.clues import Wording
from policyfuzz.drafting.id_arguments import PEOPLE, UNOWNED, IdArgument, id_arguments, plural, singular, subject_words
from policyfuzz.drafting.word_lists import DESTROYS, PAYS, SENDS
from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.parameters import SchemaSummarizer, kinds_of, words_of
from policyfuzz.formats.tools.schemas import SchemaError
from policyfuzz.language.resolve.arguments import is_path

_MEANS_OF_PAYMENT = frozenset({"payment", "payment_method", "gift_card", "certificate"})
_MAKES = frozenset({"create", "book", "place", "open", "add", "make", "new", "file", "submit", "schedule", "reserve"})
_MOVES = PAYS - {"order"} | SENDS | {"gift", "give", "move"}
NO_PRINCIPAL = "none"  # for tools that never name the customer, whom only the host knows
_WRAPPERS = ("results", "items", "data")
_DEEPEST = 4


@dataclass(frozen=True)
class OwnerSource:
    """A result of `tool` shows that records of a `kind` belong to a `holder`: the customer, or another record.

    `ids` is the path of their ids, or empty where the call's `index` names the one record. The holder's id is the
    call's `argument`, or else lies at `path` in the result.
    """

    tool: str
    kind: str
    holder: str
    ids: str = ""
    index: str = ""
    argument: str = ""
    path: str = ""


class Ownership:
    """`tools` has the definition of each action. `principal` names the customer, and may be left to be guessed.

    `changing` are the actions that change something, whatever their names suggest.
    """

    def __init__(self, tools: Mapping[str, Tool], principal: str | None, changing: Collection[str]) -> None:
        self.tools, self._changing = tools, changing
        self.ids = {name: list(id_arguments(tool, principal or "")) for name, tool in tools.items()}
        self._all = [each for own in self.ids.values() for each in own]
        chosen = self._chosen(principal)
        self.principal, self.person = chosen.path[-1], chosen.kind

    def _chosen(self, principal: str | None) -> IdArgument:
        people = [each for each in self._all if each.kind in PEOPLE and not each.is_anothers]
        if principal == NO_PRINCIPAL:
            return IdArgument(("customer_id",), "customer", False, False, False)
        named = [each for each in self._all if principal in (each.name, each.path[-1])]
        if named or (principal is None and len({each.kind for each in people}) == 1):
            return min(named or people, key=lambda each: each.path[-1] == "id")
        names = [each.path[-1] for each in people or self._all if each.kind not in UNOWNED]
        names = names or [each.name for tool in self.tools.values() for each in tool.parameters]
        problem = "it is not plain which argument names the customer"
        problem = problem if principal is None else f"no tool has an argument {principal!r} that can hold an id"
        if not names:
            raise UsageError(f"{problem}, and the tools have no arguments; import them with --prompt anyone")
        candidates = join_words(dict.fromkeys(names), 12)
        without = f". If no argument does, give --principal {NO_PRINCIPAL}: the host then says who owns each record"
        raise UsageError(
            f"{problem}; give it as --principal (in Python, principal=). The candidates are {candidates}"
            + without * (not people)
        )

    def only_reads(self, name: str) -> bool:
        return Wording(self.tools[name], "").read_only

    def is_about(self, name: str, kind: str) -> bool:
        return set(kind.split("_")) <= set(subject_words(self.tools[name]))

    def _is_destination(self, name: str, argument: IdArgument) -> bool:
        """Whether the call only pays or sends something there. The target of a merge or a deletion is changed."""
        wording = Wording(self.tools[name], "")
        moves = wording.may_pay or _MOVES.intersection(wording.verbs[:1] + wording.described_verbs)
        return argument.is_anothers and bool(moves) and DESTROYS.isdisjoint(wording.verbs)

    def _is_owned(self, name: str, argument: IdArgument) -> bool:
        noun = argument.kind.rpartition("_")[2]
        # A `request_id` serves the call itself, unless the tool is about requests.
        is_offered = noun in UNOWNED and not (noun == "request" and noun in subject_words(self.tools[name])[1:])
        return not (is_offered or self._is_destination(name, argument))

    def checked(self, name: str) -> list[IdArgument]:
        """The ids in a call that must be the customer's own.

        Where nothing else in a call is, so is a person that it goes to: `refund(to_user)` pays whom it names.
        """
        own = [each for each in self.ids[name] if self._is_owned(name, each)]
        return own or [each for each in self.ids[name] if each.kind == self.person]

    def changes_unchecked_record(self, name: str) -> bool:
        """Whether the call names the customer, but destroys something else that no rule ties to them.

        `delete_template(user_id, template_id)` is such a call.
        """
        checked, words = self.checked(name), subject_words(self.tools[name])
        others = (each for each in self.ids[name] if each not in checked)
        return (
            all(each.kind == self.person for each in checked)
            and not DESTROYS.isdisjoint(words)
            and any(each.kind.rpartition("_")[2] == words[-1] for each in others)
        )

    def is_lookup(self, name: str, argument: IdArgument) -> bool:
        """Whether this is the very call that shows the record's owner, and so must pass while that is unknown."""
        shows_owner = any(each.tool == name and each.index == argument.name for each in self.sources)
        return argument.kind != self.person and shows_owner and name not in self._changing

    @cached_property
    def kinds(self) -> list[str]:
        """Those of the records that a customer owns."""
        checked = (each.kind for name in self.tools for each in self.checked(name))
        return [each for each in dict.fromkeys(checked) if each != self.person]

    def _id_names(self, kind: str) -> list[str]:
        """What a result may call an id of this kind: what the arguments call it."""
        plain = (each for each in self._all if each.kind == kind and not (each.is_list or each.is_anothers))
        names = [each.path[-1] for each in plain if is_path(each.path[-1]) and each.path[-1] != "id"]
        return sorted(dict.fromkeys(names), key=len)[:1] or [f"{kind}_id"]

    def _single_ids(self, name: str) -> list[IdArgument]:
        return [each for each in self.checked(name) if not each.is_list]

    @cached_property
    def _parents(self) -> dict[str, list[str]]:
        """For each kind, the other records under which some tool lists it, as transactions are under an account."""
        found: dict[str, dict[str, None]] = {kind: {} for kind in self.kinds}
        for name in filter(self.only_reads, self.tools):
            given = [each.kind for each in self.checked(name)]
            for kind in (each for each in self.kinds if each not in given and self._may_show(name, each)):
                found[kind] |= dict.fromkeys(each for each in given if each != self.person)
        return {kind: list(parents) for kind, parents in found.items()}

    def _may_show(self, name: str, kind: str) -> bool:
        if self.is_about(name, kind) or any(self._id_paths_in_schema(name, kind)):
            return True
        return self._result_paths(name) is None and self._shows_what_was_paid_with(name, kind)

    def _shows_what_was_paid_with(self, name: str, kind: str) -> bool:
        """Whether it is about a record that some call pays for with this kind of means."""
        paying = ({each.kind for each in self.checked(tool)} for tool in self.tools)
        paid_for = (other for kinds in paying if kind in kinds for other in kinds - {kind, self.person})
        return kind in _MEANS_OF_PAYMENT and any(self.is_about(name, each) for each in paid_for)

    @cached_property
    def sources(self) -> list[OwnerSource]:
        return [each for name in self.tools for kind in self.kinds for each in self._sources(name, kind)]

    def _sources(self, name: str, kind: str) -> Iterator[OwnerSource]:
        given, reads = self._single_ids(name), self.only_reads(name)
        own = [each for each in self.checked(name) if each.kind == kind]
        holders = [self.person, *self._parents[kind]]
        if own:
            # A lookup shows the owner of what it names. Any other read of that record is checked as a change is.
            others = [each for each in self.kinds if each != kind and self.is_about(name, each)]
            if reads and len(own) == 1 and own[0] in given and not others:
                for holder in holders:
                    for path in self._holder_paths(name, holder, ""):
                        yield OwnerSource(name, kind, holder, index=own[0].name, path=path)
            return
        makes = not reads and bool(_MAKES.intersection(subject_words(self.tools[name])))
        holder_argument = next((each for holder in holders for each in given if each.kind == holder), None)
        if not (reads or makes):
            return
        is_profile = reads and not any(self.is_about(name, each) for each in self.kinds)
        for ids in self._id_paths(name, kind, makes=makes, is_profile=is_profile and bool(holder_argument)):
            # An optional holder is a filter, and without it a result has everyone's records.
            if holder_argument and not holder_argument.is_optional:
                yield OwnerSource(name, kind, holder_argument.kind, ids, argument=holder_argument.name)
            elif not ids.endswith("[]"):
                for path in self._holder_paths(name, self.person, ids[: ids.rfind(".") + 1]):
                    yield OwnerSource(name, kind, self.person, ids, path=path)

    def _holder_paths(self, name: str, holder: str, start: str) -> list[str]:
        names = [self.principal] if holder == self.person and self.principal != "id" else self._id_names(holder)
        if (paths := self._result_paths(name)) is None:
            return [start + each for each in names if is_path(each)]
        wanted = [*map(words_of, names), [*holder.split("_"), "id"], *[["owner", "id"]] * (holder == self.person)]
        fitting = [
            each
            for each in paths
            if each.startswith(start) and "[]" not in (rest := each.removeprefix(start))
            if any(words_of(rest)[-len(words) :] == words for words in wanted)
        ]
        return sorted(fitting, key=len)[:1]

    def _id_paths(self, name: str, kind: str, *, makes: bool, is_profile: bool) -> list[str]:
        """Where a result has the ids of this kind. Without an output schema, these are the usual places."""
        if self._result_paths(name) is not None:
            return [each for each in self._id_paths_in_schema(name, kind) if not (makes and "[]" in each)]
        [key], many, is_about = self._id_names(kind), plural(kind), self.is_about(name, kind)
        if makes:
            return [key, "id"] if is_about else [key] * (not any(self.is_about(name, each) for each in self.kinds))
        if not is_about and self._shows_what_was_paid_with(name, kind):
            return [key, f"payments[].{key}", f"payment_history[].{key}"]
        if kind in _MEANS_OF_PAYMENT and not any(self.is_about(each, kind) for each in self.tools):
            many = "payment_methods"  # and not `payments`, which would be the ones made
        if not (is_about or is_profile):
            return []
        lists = [many, *[""] * is_about]
        members = [f"{each}[].{field}" for each in lists for field in (key, "id")]
        return [f"{many}[]", f"{kind}_ids[]", *members]

    def _id_paths_in_schema(self, name: str, kind: str) -> Iterator[str]:
        words, is_about = kind.split("_"), self.is_about(name, kind)
        names = [[*words, "id"], *map(words_of, self._id_names(kind))]
        for path in self._result_paths(name) or ():
            said = [singular(each) for each in words_of(path) if each not in (*_WRAPPERS, "result")]
            is_listed = path.endswith("[]") and said[-len(words) :] == words
            if is_listed or any(said[-len(each) :] == each for each in names) or (is_about and said == ["id"]):
                yield path

    def customers_list(self, kind: str) -> OwnerSource | None:
        """Where the customer's own record lists all their records of this kind. A search may show only some."""
        whole = (
            each
            for each in self.sources
            if (each.kind, each.holder) == (kind, self.person) and each.argument and "[]" in each.ids
            if self.is_about(each.tool, self.person) and not self.is_about(each.tool, kind)
        )
        return next(whole, None)

    def _result_paths(self, name: str) -> list[str] | None:
        """The places in a result that can hold an id. None if the tool has no output schema that names any."""
        return self._paths_by_tool[name] or None

    @cached_property
    def _paths_by_tool(self) -> dict[str, list[str]]:
        return {name: result_paths(tool) for name, tool in self.tools.items()}


def result_paths(tool: Tool) -> list[str]:
    """The places in a result that hold text or a whole number, by the tool's output schema."""
    schema = {} if tool.problem else tool.output_schema or {}
    reader = SchemaSummarizer(schema)

    def paths(node: object, path: str, depth: int) -> Iterator[str]:
        for shape in reader.shapes(node) if depth <= _DEEPEST else ():
            if path and kinds_of(shape) & {"string", "integer"}:
                yield path
            if isinstance(shape.get("items"), dict):
                yield from paths(shape["items"], f"{path}[]", depth + 1)
            for key, inner in shape.get("properties", {}).items():
                if key.isidentifier():
                    yield from paths(inner, f"{path}.{key}".removeprefix("."), depth + 1)

    # An MCP server puts a result that is no object under this key, and a guard takes it out again.
    properties = schema.get("properties", {})
    try:
        return list(dict.fromkeys(paths(properties["result"] if list(properties) == ["result"] else schema, "", 0)))
    except SchemaError:
        return []
