"""What a tool's name, arguments and description suggest, for a tool that the catalogue does not know.

Evidence only adds up: no word and no hint takes away a harm that another one suggests. A hint counts in a tool's favour
only where the words say nothing.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from policyfuzz.drafting import word_lists as lists
from policyfuzz.drafting.code_runners import free_arguments, sign_of_code, sign_of_sql
from policyfuzz.drafting.tool_verbs import ToolVerbs, first_sentence
from policyfuzz.drafting.word_lists import first_among, word_set
from policyfuzz.formats.tools.definitions import Parameter, Tool
from policyfuzz.formats.tools.parameters import words_of

Clue = tuple[str, str]  # what the tool does, in the catalogue's terms, and why we think so

_OUTPUTS = word_set("output out save dest destination download")
_ONLY_WRITES = word_set("write save delete remove")
_EVERYONE = lists.SEARCH_ENGINES - {"google"} | word_set(
    "public publish tweet browser browse external customer customers"
)
# As the last word of an argument, these make it a fact about an address, and no address.
_ABOUT_AN_ADDRESS = word_set("id ids type types filter pattern contains regex")
_PREPOSITIONS = word_set("by for of in from with")
_ASPECTS = word_set("all info information detail details summary")
_SAYS_IT_USES_THE_WEB = re.compile(
    r"\b(search\w*|surf\w*|brows\w+|from|on|across) the (web|internet)\b|\b(web|internet|online|google) search"
    r"|\bsearch engine|\bsearch\w* online|\b(from|fetch\w*|scrap\w+|crawl\w*)( \S+){0,3}? (urls?|web ?(page|site)s?)\b",
    re.IGNORECASE,
)
_DESCRIBES_A_URL = re.compile(r"(the|an?)? ?(\w+ )?urls? (to|of)\b", re.IGNORECASE)
_ADMITS_OUTSIDERS = re.compile(r"untrusted|prompt injection|user[- ](generated|provided|submitted)", re.IGNORECASE)


def _names(parameters: Iterable[Parameter]) -> Iterator[str]:
    for each in parameters:
        if each.kind != "boolean":
            yield each.name
            yield from _names(each.fields)


class Wording:
    """What the definition of one tool suggests."""

    def __init__(self, tool: Tool, server: str) -> None:
        self.tool, self.server_words = tool, words_of(server)
        verbs = ToolVerbs(tool, server)
        self.words, self.looks = verbs.words, verbs.looks
        self.code, self.sql = sign_of_code(tool, verbs), sign_of_sql(tool, verbs, server)
        self.read_only = verbs.only_reads() and not (self.code or self.sql)
        # If it does more than read, any word may say what.
        self.verbs = [] if self.read_only else self.words
        self.described_verbs = sorted(verbs.verbs_in_description())
        # Makers mean by this hint that the service is their own. It says nothing of who wrote the data there.
        self.closed = tool.hints.get("openWorldHint") is False

    def _argument(self, among: frozenset[str]) -> str:
        """The first argument with one of these words in its name. `file_id` holds no file."""
        named = (name for name in _names(self.tool.parameters) if among.intersection(words_of(name)))
        return next((name for name in named if words_of(name)[-1] not in ("id", "ids")), "")

    def _host_argument(self) -> str:
        """The first argument that can name any host."""
        for each in free_arguments(self.tool.parameters):
            words = words_of(each.name)
            if lists.HOSTS.intersection(words) and words[-1] not in _ABOUT_AN_ADDRESS:
                return each.name
            if _DESCRIBES_A_URL.match(each.description):
                return each.name
        properties = (self.tool.input_schema or {}).get("properties")
        for name, schema in properties.items() if isinstance(properties, dict) else ():
            # A switch such as `isUrl` turns another argument into one.
            if words_of(name) == ["is", "url"] or (isinstance(schema, dict) and schema.get("format") in ("uri", "url")):
                return str(name)
        return ""

    @property
    def seems_to_pay(self) -> bool:
        money = self._argument(word_set("currency payee iban")) or first_among(self.words, ("money", "funds"))
        # Calls and tickets are transferred too, branches are checked out, and a database has transactions.
        says_money = lists.MONEY.intersection(self.words + words_of(self.tool.description))
        vague = () if says_money or self._argument(lists.MONEY) else ("transfer", "transfers", "checkout")
        verb = not self.sql and first_among(self.verbs, lists.PAYS.difference(vague))
        return not self.read_only and bool(verb or money)

    @property
    def may_pay(self) -> bool:
        """Whether an amount, if it has one, is likely to be money."""
        has_amount = self._argument(word_set("amount cents notional"))
        if self.sql:
            return self.seems_to_pay
        return self.seems_to_pay or (
            not self.read_only and bool(first_among(self.verbs, lists.PAYS | {"send"}) or has_amount)
        )

    def place(self) -> str:
        """The word for a place whose audience may be the team alone. Empty if the tool can reach beyond that place."""
        words = self.words + self.server_words
        runs_code = self.code or self.sql or first_among(self.verbs, lists.RUNS)
        reaches_anyone = self._argument(lists.HOSTS) or first_among(words, _EVERYONE | lists.HOSTS)
        if runs_code or self.seems_to_pay or reaches_anyone or self._uses_the_web():
            return ""
        return first_among(words, lists.PLACES)

    @property
    def is_open_to_anyone(self) -> bool:
        return bool(first_among(self.words + self.server_words, lists.OPEN_PLACES))

    def clues(self) -> Iterator[Clue]:
        yield from self._running()
        yield from self.reaching_out()
        if self.read_only or self.looks or self.tool.hints.get("readOnlyHint"):
            yield from self._reading()
        if not self.read_only:
            yield from self._acting()
            yield from self._result_of_acting()
        yield from self._files()

    def _running(self) -> Iterator[Clue]:
        anything = ("reads_untrusted", "reads_private", "sends", "destroys")
        files = ("reads_files", "writes_files")
        if self.code:
            yield from ((what, f"'{self.code}' suggests that it runs any code") for what in anything + files)
        elif self.sql:
            why = f"'{self.sql}' suggests that it runs any query, on data that outsiders may write and read"
            yield from ((what, why) for what in anything)
        if runner := first_among(self.verbs, lists.RUNS):
            yield from ((what, f"what it runs may do anything, as '{runner}' suggests") for what in anything + files)

    def reaching_out(self) -> Iterator[Clue]:
        if address := self._host_argument():
            why = f"its argument {address} can point outside"
        elif self._uses_the_web():
            why = "what it is asked goes to an outside service"
        else:
            return
        yield "reads_untrusted", why
        yield "sends", why

    def _uses_the_web(self) -> bool:
        """Whether what it is asked goes to a search engine or to any site, and not only to the service's own API."""
        texts = [each for each in free_arguments(self.tool.parameters) if words_of(each.name)[-1:] != ["id"]]
        if self.tool.parameters and not texts:
            return False
        if lists.WEB.intersection(self.words) or _SAYS_IT_USES_THE_WEB.search(first_sentence(self.tool.description)):
            return True
        if not first_among(self.words, ("search", "query", "lookup", "find")):
            # With no word for what it reads, `ask(question)` on an open service may ask anyone.
            is_vague = self.read_only and not self.looks and self._argument(word_set("query question prompt topic"))
            return bool(is_vague and self.tool.hints.get("openWorldHint"))
        if lists.PLACES.intersection(self.words):  # a search engine's maker may also keep your mail
            return False
        is_asked = "search" in self.words or self._argument(word_set("query q keywords"))
        if lists.SEARCH_ENGINES.intersection(self.words + (self.server_words if is_asked else [])):
            return True
        names_its_scope = (lists.PLACES | lists.OWN_SETUP).intersection(words_of(first_sentence(self.tool.description)))
        return self.words == ["search"] and not (self.closed or names_its_scope)

    def _reading(self) -> Iterator[Clue]:
        engines = lists.SEARCH_ENGINES
        only_the_web = engines.intersection(self.words) and set(self.words) <= engines | lists.LOOKS
        is_public = (only_the_web and not self.closed) or lists.URLS.intersection(words_of(self._host_argument()))
        if not (self.read_only and is_public):
            yield "reads_private", "it reads, so it may return private data"
        if text := self._stored_text():
            yield "reads_untrusted", f"'{text}' suggests text from outsiders"
        elif not (self.closed and self._subject() in lists.OWN_SETUP):
            yield "reads_untrusted", "nothing says who wrote what it returns"

    def _stored_text(self) -> str:
        admitted = _ADMITS_OUTSIDERS.search(self.tool.description)
        return first_among(self.words, lists.STORED_TEXT) or (admitted[0] if admitted else "")

    def _subject(self) -> str:
        """The word for what is read: `roles` in `list_user_roles`, and `dashboard` in `get_dashboard_by_uid`."""
        end = next((at for at, word in enumerate(self.words) if word in _PREPOSITIONS), len(self.words))
        nouns = [word for word in self.words[:end] if word not in lists.LOOKS | _ASPECTS]
        return nouns[-1] if nouns and lists.JOINS.isdisjoint(self.words) else ""

    def _acting(self) -> Iterator[Clue]:
        yield "stores", "it may change things"
        addressed = (
            name for name in _names(self.tool.parameters) if (lists.RECIPIENTS | lists.HOSTS) & set(words_of(name))
        )
        reaching = lists.SENDS | lists.PLACES | lists.AUTOMATIONS | {"fork", "deploy"}
        if sender := next(addressed, "") or first_among(self.verbs + self.described_verbs, reaching):
            yield "sends", f"'{sender}' suggests that it reaches someone"
        elif not self.closed:
            yield "sends", "nothing says that it stays inside"
        edits = first_among(self.verbs, lists.CHANGES - lists.ADDS)
        is_a_send = first_among(self.verbs, lists.SENDS - {"push"}) and not (self.looks or edits)
        if verb := first_among(self.verbs + self.described_verbs, lists.DESTROYS):
            yield "destroys", f"'{verb}' suggests lasting damage"
        elif "destructiveHint" not in self.tool.hints and not is_a_send and not self._only_adds():
            yield "destroys", "nothing says that it only adds"
        if verb := first_among(self.verbs, lists.COPIES):
            yield "reads_private", f"'{verb}' suggests that it passes on data unread"

    def _only_adds(self) -> bool:
        """Whether it makes a new record, which replaces nothing and commits the user to nothing."""
        verbs = lists.ACTS.intersection(self.words + self.described_verbs)
        arguments = {word for each in self.tool.parameters for word in words_of(each.name)}
        if not lists.ADDS.intersection(self.words) or not verbs <= lists.ADDS or lists.JOINS.intersection(self.words):
            return False
        may_replace = arguments & (lists.FILES | lists.HOSTS | word_set("overwrite replace force upsert"))
        commits = (lists.COMMITMENTS | lists.AUTOMATIONS | lists.FILES).intersection(self.words)
        return not (self.may_pay or may_replace or commits)

    def _result_of_acting(self) -> Iterator[Clue]:
        if self.looks or first_among(self.words, lists.DESTROYS | lists.SENDS - {"export"}):
            return  # the first is judged as a read, and the others return a receipt
        yield "reads_private", "its result could hold anything"
        returns_what_it_wrote = self.closed and first_among(self.words, lists.CHANGES | lists.PAYS)
        if self._stored_text() or not returns_what_it_wrote:
            yield "reads_untrusted", "its result could hold anything"

    def _files(self) -> Iterator[Clue]:
        verbs = self.verbs
        if named := self._argument(lists.FILES | {"attachment", "attachments"}) or first_among(self.words, lists.FILES):
            why = f"'{named}' suggests local files"
            if self.looks or not first_among(verbs, _ONLY_WRITES) or first_among(verbs, lists.SENDS | lists.COPIES):
                yield "reads_files", why
            changes = first_among(verbs, lists.CHANGES | lists.DESTROYS)
            only_sends = first_among(verbs, lists.SENDS - {"export"}) and not changes
            if not (self.read_only or only_sends) or self._argument(_OUTPUTS):
                yield "writes_files", why
        if "download" in self.words:
            yield "writes_files", "a download may be saved as a local file"
        url = self._argument(lists.URLS)
        if "file://" in self.tool.description + json.dumps(self.tool.input_schema, default=str):
            yield "reads_files", "it mentions file:// URLs"
        elif url and not lists.WEB.intersection(self.words) and "webhook" not in words_of(url):
            yield "reads_files", f"its argument {url} may take a file:// URL"
