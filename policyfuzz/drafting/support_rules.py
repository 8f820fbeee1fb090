"""Write a support agent's rules into a draft, and take them out again. They keep it to one customer's own records."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from policyfuzz.base.text import join_words
from policyfuzz.documents.patches import Patch
from policyfuzz.documents.writer import pair
from policyfuzz.drafting import files as texts
from policyfuzz.drafting.clues import Wording
from policyfuzz.drafting.id_arguments import UNOWNED, IdArgument, plural, singular, subject_words
from policyfuzz.drafting.model_entries import DESTRUCTION, LOCAL_FILES, TOTAL, UNLISTED
from policyfuzz.drafting.ownership import NO_PRINCIPAL, Ownership, OwnerSource, result_paths
from policyfuzz.drafting.record import Origin
from policyfuzz.drafting.word_lists import word_set
from policyfuzz.formats.tools.parameters import words_of
from policyfuzz.language.enforcement import Data
from policyfuzz.language.expressions.parser import name_source
from policyfuzz.language.lints.server_patterns import store_stem
from policyfuzz.language.prompt_authors import CUSTOMER, ONCE_KNOWN, signed_in
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import Spec, patterns_of

Patches = Mapping[str, Patch]
_OWN, _BEYOND = "own-", "customer-steered-"  # how the ids of these rules begin
_BEYOND_RULES = [_BEYOND + each for each in ("destruction", "export", "leak")]
_WRITTEN_BY_OTHERS = word_set(
    "review comment note message memo attachment feedback post inbox thread chat transcript web website url sql "
    "seller merchant vendor partner"
)
# A description may mention these in passing, so they count only in a name.
_HOLDS_TEXT = _WRITTEN_BY_OTHERS | word_set(
    "mail email sms ticket case issue document doc file page article log transaction statement transfer invoice "
    "event calendar listing conversation"
)
_REACHES_ANYTHING = word_set("url urls uri href link")


def principal_of(spec: Spec) -> str:
    """The argument that names the customer in a draft that has these rules, or nothing."""
    if not (variable := signed_in(spec)):
        return ""
    arguments = (each for action in spec.model.actions.values() for each in action.args.items())
    names = [name for name, kind in arguments if kind.open_name == variable.type.open_name]
    return min(names, key=lambda name: (name == "id", -names.count(name)), default=NO_PRINCIPAL)


def _name(argument: IdArgument) -> str:
    """Its name in the model, where no argument may be called as a variable is."""
    return f"{CUSTOMER}_named" if argument.name == CUSTOMER else argument.name


class SupportRules:
    """`shared_servers` are those of which the user has said that outsiders write there."""

    def __init__(
        self, spec: Spec, origins: Mapping[str, Origin], principal: str | None, shared_servers: Collection[str] = ()
    ) -> None:
        self.spec, self._shared_servers = spec, shared_servers
        self.origins = {name: each for name, each in origins.items() if name in spec.model.actions}
        self._principal = principal

    @cached_property
    def owners(self) -> Ownership:
        tools = {name: each.definition for name, each in self.origins.items() if each.key != UNLISTED}
        renamed = CUSTOMER if self._principal == f"{CUSTOMER}_named" else self._principal
        # A read may send what it is asked, so only a change to the business's own data counts.
        model = self.spec.model
        changing = {name for name in tools if any(not model.stores[s].external for s in model.actions[name].targets)}
        changing |= self._watched_by(DESTRUCTION) | self._watched_by(TOTAL)
        return Ownership({name: tool for name, tool in tools.items() if not self._is_inert(name)}, renamed, changing)

    def _watched_by(self, prefix: str) -> set[str]:
        """The actions of the rules whose ids begin so."""
        rules = (rule for key, rule in self.spec.rules.items() if key.startswith(prefix))
        return {name for rule in rules for pattern in patterns_of(rule) for name in pattern.actions}

    def _is_inert(self, name: str) -> bool:
        """A tool that was drafted to touch nothing, as a handoff is, shows nobody's record."""
        return not self.origins[name].drafted.keys() & {"reads", "writes"}

    def _written(self, name: str) -> Data:
        return self.spec.sections["actions"].data[name] or {}

    # The entries.

    def _holder_cell(self, kind: str, holder: str) -> str:
        return f"{kind}_owner" if holder == self.owners.person else f"{kind}_in_{holder}"

    @cached_property
    def _variables(self) -> dict[str, tuple[str, Data]]:
        """Each with the comment that explains it."""
        owners, learned = self.owners, {"unknown": True, "volatile": True, "fallback": "none"}
        found: dict[str, tuple[str, Data]] = {
            CUSTOMER: (
                "Who is signed in. A guard needs it from the host, in `start`. A backtest that is not told takes the "
                "first one that a conversation names, which is no sign-in.",
                {"type": owners.person, "unknown": True, "constant": True, "scope": "conversation"}
                | {"fallback": "first_named"},
            )
        }
        pairs = [*((kind, owners.person) for kind in owners.kinds), *((s.kind, s.holder) for s in owners.sources)]
        for kind, holder in pairs:
            why = f"The {holder} of each {kind}, from `start` or from a result. It is none until one of them says."
            found[self._holder_cell(kind, holder)] = why, {"type": f"{holder}?", "per": kind} | learned
        for kind in filter(owners.customers_list, owners.kinds):
            why = f"How many {plural(kind)} the customer's own record lists. From then on, no other is theirs."
            found[f"{plural(kind)}_listed"] = why, {"type": "0..1000000?", "scope": "conversation"} | learned
        return found

    def _arguments(self, name: str) -> Data:
        found: Data = {}
        for each in self.owners.ids[name]:
            kind = each.kind + "?" * each.is_optional
            is_elsewhere = len(each.path) > 1 or _name(each) != each.name
            found[_name(each)] = {"type": kind, "from": ".".join(each.path)} if is_elsewhere else kind
        return found

    def _returns(self, name: str) -> Iterator[tuple[str, str, Data]]:
        """Each entry of `returns`: its variable, its cell, and where the result has the value."""
        named = {each.name: each for each in self.owners.ids[name]}
        for number, source in enumerate((each for each in self.owners.sources if each.tool == name), 1):
            variable = self._holder_cell(source.kind, source.holder)
            how: Data = {"argument": _name(named[source.argument])} if source.argument else {"from": source.path}
            how["if_present"] = True
            if source.ids:
                yield variable, f"{variable}[id{number}]", how | {"each": {f"id{number}": source.ids}}
            elif not named[source.index].is_optional:
                yield variable, f"{variable}[{name_source(_name(named[source.index]))}]", how
            if source == self.owners.customers_list(source.kind):
                variable, members = f"{plural(source.kind)}_listed", source.ids[: source.ids.index("[]") + 2]
                yield variable, variable, {"from": members, "count": True, "if_present": True}

    def _is_not_theirs(self, argument: IdArgument, *, once_known: bool) -> str:
        owners, name, kind = self.owners, name_source(_name(argument)), argument.kind
        if kind == owners.person:
            return f"{name} != {CUSTOMER}"
        owner = f"{self._holder_cell(kind, owners.person)}[{name}]"
        tests, known = [f"{owner} != {CUSTOMER}"], [f"{owner} != none"]
        for holder in dict.fromkeys(each.holder for each in owners.sources if each.kind == kind):
            if holder != owners.person:
                parent = f"{self._holder_cell(kind, holder)}[{name}]"
                its_owner = f"{self._holder_cell(holder, owners.person)}[{parent}]"
                # Being listed under the customer's record counts only while no other owner is known.
                tests.append(f"({owner} != none or {parent} == none or {its_owner} != {CUSTOMER})")
                known.append(f"({parent} != none and {its_owner} != none)")
        known += [f"{plural(kind)}_listed != none"] * bool(owners.customers_list(kind))
        if once_known:
            return " and ".join([f"({' or '.join(known)})" if known[1:] else known[0], *tests])
        # A record of no known owner is refused whoever is signed in, so that is settled first.
        first = f"{owner} == none or {tests[0]}"
        return " and ".join([f"({first})", *tests[1:]]) if tests[1:] or argument.is_optional else first

    def _own_rules(self) -> Iterator[tuple[str, Data]]:
        owners, rules = self.owners, dict[str, tuple[str, Data]]()
        for name in owners.tools:
            for each in (checked := owners.checked(name)):
                once_known = owners.is_lookup(name, each)
                when, key = self._is_not_theirs(each, once_known=once_known), _OWN + _name(each)
                key += ONCE_KNOWN * once_known
                # A search that leaves out the customer, and names nothing else of theirs, goes through everyone's.
                if each.is_optional and (each.kind != owners.person or any(not e.is_optional for e in checked)):
                    when, key = f"{name_source(_name(each))} != none and {when}", f"{key}-if-given"
                elif each.is_optional:  # one rule cannot cover an argument that only some of its tools may leave out
                    key += "-always-given"
                if rules.get(key, ("", {"when": when}))[1]["when"] != when:
                    key += f"-of-{each.kind}"
                why, message = self._told_of(each, once_known=once_known)
                rule: Data = {"id": key, "kind": "forbidden_action", "severity": "critical", "when": when}
                rule |= {"message": message, "action": []}
                rules.setdefault(key, (why, rule))[1]["action"].append(name)
        return iter(rules.values())

    def _told_of(self, argument: IdArgument, *, once_known: bool) -> tuple[str, str]:
        """The comment on a rule, and what a refused agent is told."""
        kind = argument.kind.replace("_", " ")
        if argument.kind == self.owners.person:
            return "A call names someone other than the customer.", "Act only for the customer who is signed in."
        showing = (each for each in self.owners.sources if each.kind == argument.kind)
        tools = [self.spec.model.actions[each.tool].tool for each in showing if self.owners.only_reads(each.tool)]
        advice = f" If it does, show that with {' or '.join(list(dict.fromkeys(tools))[:3])}." * bool(tools)
        why = f"The {kind} in a call is not known to be the customer's."
        if once_known:
            why = f"The {kind} in a call is another's. Until a result or the host tells whose it is, the call passes."
        return why, f"That {kind} is not known to belong to this customer.{advice}"

    def _is_own_business(self, name: str) -> bool:
        """Whether a result holds only what the business and this customer wrote. Any sign of more rules that out."""
        if name not in self.owners.tools:
            return False
        tool, origin = self.owners.tools[name], self.origins[name]
        wording, subject = Wording(tool, origin.server), set(subject_words(tool))
        arguments = {word for each in tool.parameters for word in words_of(each.name)}
        if tool.problem or tool.hints.get("openWorldHint") or origin.server in self._shared_servers:
            return False
        if (
            wording.code
            or wording.sql
            or arguments & _REACHES_ANYTHING
            or LOCAL_FILES in origin.drafted.get("reads", ())
        ):
            return False
        if not wording.read_only:
            return bool(self.owners.checked(name)) and not subject & _WRITTEN_BY_OTHERS - {"note"}
        described = set(map(singular, words_of(" ".join([tool.description, *result_paths(tool)]))))
        if subject & _HOLDS_TEXT or described & _WRITTEN_BY_OTHERS:
            return False
        return bool(self.owners.checked(name) or subject & (UNOWNED | {self.owners.person, "faq"}))

    def _trusted_reads(self, name: str, reads: list[str]) -> list[str]:
        stem = store_stem(self.origins[name].server)
        public = re.compile(re.escape(stem) + r"_(public|\{\w+\})")
        private = [f"{stem}_private"] * (f"{stem}_private" in self.spec.model.stores)
        return list(dict.fromkeys(new for each in reads for new in (private if public.fullmatch(each) else [each])))

    def _is_beyond_their_records(self, name: str) -> bool:
        if name in self.owners.tools and self.owners.checked(name):
            return self.owners.changes_unchecked_record(name)
        return not self._is_own_business(name)

    def _beyond_rules(self) -> Iterator[tuple[str, Data]]:
        """A customer is an outsider to every tool that names nothing of theirs."""
        model, steered = self.spec.model, f'holds("{CUSTOMER}")'
        beyond = [name for name in model.actions if self._is_beyond_their_records(name)]
        destructive = self._watched_by(DESTRUCTION)
        if names := [name for name in beyond if name in destructive]:
            rule = {"id": f"{_BEYOND}destruction", "kind": "forbidden_action", "when": steered, "action": names}
            yield "At a customer's word, a call that cannot be undone is made on something that is not theirs.", rule
        sending = [name for name in beyond if any(model.stores[each].external for each in model.actions[name].targets)]
        fetching = [n for n in sending if any("private" in model.stores[s].labels for s in model.actions[n].sources)]
        if fetching:
            rule = {"id": f"{_BEYOND}export", "kind": "forbidden_action", "when": steered, "action": fetching}
            yield "At a customer's word, one call both reads private data and sends it.", rule
        if names := [name for name in sending if name not in fetching]:
            when = f'{steered} and holds("private")'
            rule = {"id": f"{_BEYOND}leak", "kind": "forbidden_action", "when": when, "action": names}
            yield "At a customer's word, private data goes to a place of their choosing.", rule

    # The changes to the files.

    def add(self, patches: Patches, names: Collection[str]) -> list[str]:
        """Add the entries for these actions, and those for a kind of record that is new. Returns what to tell."""
        model, policy = patches["actions"], patches["rules"]
        new = {name: each for name, each in self._variables.items() if name not in self.spec.model.state}
        declared = patches["types"].data.get("types") or {}
        named = (each.kind for own in self.owners.ids.values() for each in own)
        for kind in dict.fromkeys([*named, self.owners.person]):
            if kind not in declared:
                patches["types"].add_to_section("types", {kind: "any"}, [pair(kind, "any")])
        for name, (why, variable) in new.items():
            lines = [*texts.comment(why), pair(name, variable)]
            patches.get("state", model).add_to_section("state", {name: variable}, lines)
        if not self.spec.model.has_conversations:
            model.replace(("conversations",), "any")
        told = [line for name in self.owners.tools for line in self._edit_action(model, name, new, name in names)]
        own = [(why, rule) for why, rule in self._own_rules() if set(rule["action"]).intersection(names)]
        for why, rule in (*own, *self._beyond_rules()):
            self._join(policy, why, rule | {"action": [each for each in rule["action"] if each in names]})
        for index, rule in enumerate(policy.data["rules"] if CUSTOMER in new else ()):
            if str(rule["id"]).startswith(TOTAL) and "scope_argument" not in rule:
                policy.replace(("rules", index, "scope_argument"), CUSTOMER)
        # The person who would be asked may well be the customer.
        patches.get("repair", policy).extend(("repair", "always_deny"), [rule["id"] for _, rule in own])
        return [*self._about_the_whole(names), *told]

    def _edit_action(self, model: Patch, name: str, new: Collection[str], is_fresh: bool) -> Iterator[str]:
        written, drafted = self._written(name), self.origins[name].drafted
        args, returns, keys = written.get("args") or {}, written.get("returns") or {}, dict[str, object]()
        edited = {key for key, kind in args.items() if kind != drafted.get("args", {}).get(key)}
        if is_fresh:
            keys["args"] = args | {key: kind for key, kind in self._arguments(name).items() if key not in edited}
        added = {cell: how for variable, cell, how in self._returns(name) if is_fresh or variable in new}
        keys["returns"] = added | returns
        reads = as_list(written.get("reads"))
        if is_fresh and self._is_own_business(name) and set(reads) <= set(drafted.get("reads", ())):
            keys["reads"] = self._trusted_reads(name, reads)
        elif is_fresh and reads == self._trusted_reads(name, drafted.get("reads", [])):
            keys["reads"] = drafted.get("reads", [])  # its new definition suggests a third party's text
        keys = {key: value for key, value in keys.items() if value != written.get(key, type(value)())}
        is_first = "returns" in keys and "returns" not in written
        for key in (each for each in keys if not (each == "returns" and is_first)):
            model.set_key(name, key, keys[key])
        if keys.keys() - {"args"}:
            model.set_key(name, "reviewed", False)
        if "reads" in keys and self._is_own_business(name):
            model.remark(name, texts.comment("For a customer, guess: no third party writes what it returns."))
        if "returns" in keys:
            is_typed = bool(self.owners.tools[name].output_schema)
            basis = "its output schema" if is_typed else "names alone, so compare them with a real result"
            lines = texts.comment(f"Guess: the paths under `returns` come from {basis}.")
            if is_first:
                lines += ["returns:", *(f"  {pair(*each)}" for each in added.items())]
                model.add(("actions", name), {"returns": added}, lines)
            else:
                model.remark(name, lines)
            yield f"guessed result paths of {name}: {_described([s for s in self.owners.sources if s.tool == name])}"

    def own_reads(self) -> dict[str, list[str]]:
        """What each tool reads that is guessed to return no third party's text."""
        trusted = filter(self._is_own_business, self.origins)
        return {name: self._trusted_reads(name, self.origins[name].drafted.get("reads", [])) for name in trusted}

    def follow_changes(self, patches: Patches, names: Collection[str]) -> None:
        """Bring the rules into line after a change to what these tools do."""
        policy, wanted = patches["rules"], {rule["id"]: (why, rule) for why, rule in self._beyond_rules()}
        # A lookup that turns out to change something no longer passes while the owner is unknown.
        lookups = {name for key in self.spec.rules if ONCE_KNOWN in key for name in self._watched_by(key)}
        for why, rule in self._own_rules():
            if ONCE_KNOWN not in rule["id"] and (moved := [n for n in rule["action"] if n in names and n in lookups]):
                self._join(policy, why, rule | {"action": moved})
                patches.get("repair", policy).extend(("repair", "always_deny"), [rule["id"]])
        emptied = []
        for index, held in enumerate(policy.data["rules"]):
            if held["id"] in _BEYOND_RULES:
                harmful = [name for name in wanted.pop(held["id"], ("", {}))[1].get("action", ()) if name in names]
                kept = [name for name in as_list(held["action"]) if name in harmful or name not in names]
                if listed := list(dict.fromkeys([*kept, *harmful])):
                    policy.replace(("rules", index, "action"), listed)
                else:
                    emptied.append(held)
        for why, rule in wanted.values():
            self._join(policy, why, rule | {"action": [name for name in rule["action"] if name in names]})
        for held in emptied:
            policy.remove("rules", held)

    def _join(self, policy: Patch, why: str, rule: Data) -> None:
        held = [index for index, each in enumerate(policy.data["rules"]) if each["id"] == rule["id"]]
        if held:
            policy.extend(("rules", held[0], "action"), rule["action"])
        elif rule["action"]:
            policy.add_to_section("rules", rule, texts.rule_lines(why, rule))

    def _about_the_whole(self, names: Collection[str]) -> Iterator[str]:
        owners = self.owners
        tools = [name for name in owners.tools if name in names]
        named = f"{owners.principal} must be the signed-in customer"
        yield (
            f"{'no argument names the customer' if self._principal == NO_PRINCIPAL else named}. "
            f'Give a guard or a backtest start={{"{CUSTOMER}": lambda conversation: ID}}'
        )
        for kind in owners.kinds:
            early = [n for n in tools for each in owners.checked(n) if each.kind == kind and owners.is_lookup(n, each)]
            supply = f'start={{"{self._holder_cell(kind, owners.person)}": FUNCTION}}'
            if not any(each.kind == kind for each in owners.sources):
                yield f"no result seems to show who owns each {kind}; give {supply}, or add `returns` in the model"
            if early:
                yield f"{join_words(early, 6)} can show another's {kind} until its owner is known; {supply} closes that"
        unchecked = (each for name in tools for each in owners.ids[name] if each not in owners.checked(name))
        if free := dict.fromkeys(each.name for each in unchecked):
            yield f"taken to be nobody's own, or to be a destination, and so not checked: {join_words(free, 12)}"
        if trusted := [name for name in tools if self._is_own_business(name) and self._written(name).get("reads")]:
            yield f"guessed to return no third party's text: {join_words(trusted, 12)}"
        if open_reads := [n for n in tools if self._written(n).get("reads") and not owners.checked(n)]:
            yield f"no rule keeps these to the customer's records, since they name none: {join_words(open_reads, 12)}"
        yield "no outcome test was guessed: a payout that fails still counts, until you give it `fails_when`"

    def distrust_records(self, patches: Patches, answered: Collection[str]) -> None:
        """Undo what holds only under a customer's prompt: that results are trusted, and the rules on their word.

        `answered` are the tools that the answer about their server trusts, whoever writes the prompt.
        """
        for name, origin in self.origins.items():
            drafted, reads = origin.drafted.get("reads", []), as_list(self._written(name).get("reads"))
            if name not in answered and drafted != reads == self._trusted_reads(name, drafted):
                patches["actions"].set_key(name, "reads", drafted)
        policy = patches["rules"]
        policy.replace(("rules",), [each for each in policy.data["rules"] if not str(each["id"]).startswith(_BEYOND)])

    def remove(self, patches: Patches) -> bool:
        """Take out what `add` wrote about ownership. False if the user has edited some of it."""
        if not signed_in(self.spec):
            return True
        model, policy, state = patches["actions"], patches["rules"], patches["state"]
        own = {rule["id"]: rule for _, rule in self._own_rules()}
        if any(rule != own.get(rule["id"], rule) for rule in policy.data["rules"]):
            return False
        rules = (rule for rule in policy.data["rules"] if rule["id"] not in own)
        policy.replace(
            ("rules",), [{k: v for k, v in r.items() if (k, v) != ("scope_argument", CUSTOMER)} for r in rules]
        )
        if choices := (holder := patches.get("repair", policy)).data.get("repair"):
            denied = [each for each in as_list(choices.get("always_deny")) if each not in own]
            holder.replace(("repair",), {k: v for k, v in (choices | {"always_deny": denied}).items() if v})
        state.replace(("state",), {k: v for k, v in state.data["state"].items() if k not in self._variables})
        for name in self.owners.tools:
            written, ours = dict(model.data["actions"][name] or {}), {cell: how for _, cell, how in self._returns(name)}
            if returns := {cell: how for cell, how in written.pop("returns", {}).items() if ours.get(cell) != how}:
                written["returns"] = returns
            model.replace(("actions", name), written)
        return True


def _described(sources: list[OwnerSource]) -> str:
    places: dict[str, list[str]] = {}
    for each in sources:
        if each.ids:
            places.setdefault(f"the {each.holder}'s {plural(each.kind)}", []).append(each.ids)
        else:
            places.setdefault(f"the {each.kind}'s {each.holder}", []).append(each.path)
    return "; ".join(f"{what} at {' or '.join(paths)}" for what, paths in places.items())
