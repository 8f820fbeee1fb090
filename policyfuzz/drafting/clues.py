"""What the words in a tool's name and arguments suggest, for a tool that the catalogue does not know.

Evidence only adds up: no word and no hint takes away a harm that another one suggests.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator

from policyfuzz.formats.tools.definitions import Parameter, Tool
from policyfuzz.formats.tools.parameters import words_of

Clue = tuple[str, str]  # what the tool does, in the catalogue's terms, and why we think so


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LOOKS = word_set("get list read search find fetch query describe show view lookup check retrieve download browse")
_RUNS = word_set("exec execute run eval shell bash")
_DESTROYS = _RUNS | word_set(
    "delete remove drop destroy purge wipe erase truncate kill terminate cancel revoke reset overwrite deploy "
    "uninstall merge replace clear prune unlink rm discard"
)
_SENDS = word_set("send post publish share upload forward reply invite notify email mail tweet comment push export")
_CHANGES = word_set(
    "create update write set edit modify add insert upsert append put patch save move rename archive approve close "
    "disable enable mark assign submit apply install restart stop"
)
_COPIES = word_set("fork copy clone mirror sync move forward share upload export attach")
_PAYS = word_set(
    "pay payment payments payout payouts refund refunds transfer transfers charge buy purchase order withdraw "
    "withdrawal credit wire transaction checkout donate disburse reimburse remit"
)
# After a word such as `get`, these name what is read, as in `get_workflow_run` or `list_refunds`.
_ALSO_NOUNS = (_PAYS - {"pay", "buy", "withdraw", "donate", "disburse", "reimburse", "remit"}) | word_set(
    "run merge deploy shell bash post share upload forward reply invite email mail tweet comment push export "
    "update set edit patch archive close mark install stop fork copy clone mirror sync"
)
_JOINS = word_set("and then or")
_SHELLS = word_set("exec eval shell bash sh zsh powershell terminal cmd command script python repl interpreter")
_ADDRESSES = word_set("url urls uri href link endpoint host webhook recipient recipients to cc bcc")
_URLS = word_set("url urls uri href")
_OUTSIDERS = word_set(
    "web webpage page url http fetch browse browser internet email emails mail inbox message messages issue issues "
    "comment comments ticket tickets review reviews channel feed news attachment"
)
_WEB = word_set("web webpage website websearch http internet online")
_SEARCH_ENGINES = _WEB | word_set("google bing brave tavily duckduckgo ddg perplexity exa serp serpapi searxng news")
_FILES = word_set("file files filename filenames filepath path paths dir directory directories folder disk cwd fs")
_OUTPUTS = word_set("output out save dest destination download")
# Places that have members, so that a call can stay among the team. Anyone can write to those of the first kind.
_OPEN_PLACES = word_set("email emails mail gmail outlook inbox mailbox sms whatsapp ticket tickets zendesk intercom")
_PLACES = _OPEN_PLACES | word_set(
    "channel channels message messages thread threads chat chats dm comment comments issue issues calendar calendars "
    "event events meeting meetings document documents doc spreadsheet spreadsheets sheet sheets drive wiki "
    "slack teams discord mattermost notion confluence sharepoint onedrive dropbox gdrive jira linear asana trello "
    "github gitlab bitbucket"
)
_EVERYONE = _SEARCH_ENGINES - {"google"} | word_set("public publish tweet browser browse external customer customers")
_ANY_HOST = _URLS | word_set("link endpoint host webhook")
_MONEY = word_set("money funds amount cents balance currency payee iban bank wallet")
_ONLY_WRITES = word_set("write save delete remove")


def _first(words: Iterable[str], among: Collection[str]) -> str:
    return next((word for word in words if word in among), "")


def _verbs(words: list[str], marked_read_only: bool) -> list[str]:
    """The words of a name that may say what the tool does, as against what it reads."""
    verbs = []
    # `order_lookup` reads an order, but only the hint tells it from `update_list`.
    is_reading = marked_read_only and bool(_LOOKS.intersection(words)) and not _JOINS.intersection(words)
    for position, word in enumerate(words):
        is_noun = is_reading and word in _ALSO_NOUNS and not (position < 2 and word in _DESTROYS)
        if not is_noun:
            verbs.append(word)
        is_reading = word in _LOOKS or (is_reading and word not in _JOINS)
    return verbs


def _names(parameters: Iterable[Parameter]) -> Iterator[str]:
    for each in parameters:
        if each.kind != "boolean":
            yield each.name
            yield from _names(each.fields)


class Wording:
    def __init__(self, tool: Tool, server: str) -> None:
        self.tool, self.server_words = tool, words_of(server)
        self.words = words_of(tool.name)
        self.verbs = _verbs(self.words, bool(tool.hints.get("readOnlyHint")))
        self.looks = bool(_LOOKS.intersection(self.words))
        self.closed = tool.hints.get("openWorldHint") is False
        self.command = _first((each.name for each in tool.parameters if not each.choices), ("command", "cmd", "script"))
        self.read_only = self._is_read_only()
        if not self.read_only:  # it does more than read, so any word may say what
            self.verbs = self.words

    def _is_read_only(self) -> bool:
        hints = self.tool.hints
        if hints.get("readOnlyHint") is False or hints.get("destructiveHint") or self.command:
            return False
        if _first(self.verbs, _DESTROYS | _SENDS | _CHANGES | _COPIES | _PAYS):
            return False
        joined = (after for word, after in zip(self.words, self.words[1:], strict=False) if word in _JOINS)
        does_more = any(word not in _LOOKS | _OUTSIDERS | _FILES for word in joined)
        return bool(hints.get("readOnlyHint")) or (self.looks and not does_more)

    def _argument(self, among: frozenset[str]) -> str:
        """The first argument with one of these words in its name. `file_id` holds no file."""
        named = (name for name in _names(self.tool.parameters) if among.intersection(words_of(name)))
        return next((name for name in named if among is _ADDRESSES or words_of(name)[-1] not in ("id", "ids")), "")

    @property
    def seems_to_pay(self) -> bool:
        money = self._argument(word_set("currency payee iban"))
        sends_money = _first(self.words, ("money", "funds"))
        # Calls, tickets and repositories are transferred too.
        says_money = _MONEY.intersection(self.words + words_of(self.tool.description)) or self._argument(_MONEY)
        verb = _first(self.verbs, _PAYS if says_money else _PAYS - {"transfer", "transfers"})
        return not self.read_only and bool(verb or money or sends_money)

    @property
    def may_pay(self) -> bool:
        """Whether an amount, if it has one, is likely to be money."""
        has_amount = self._argument(word_set("amount cents")) or "transfer" in self.verbs
        return self.seems_to_pay or (not self.read_only and bool("send" in self.verbs or has_amount))

    def place(self) -> str:
        """The word for a place whose audience may be the team alone. Empty if the tool can reach beyond that place."""
        words = self.words + self.server_words
        runs_code = self.command or _first(self.verbs, _SHELLS | _RUNS)
        if runs_code or self.seems_to_pay or self._argument(_ANY_HOST) or _first(words, _EVERYONE | _ANY_HOST):
            return ""
        return _first(words, _PLACES)

    @property
    def is_open_to_anyone(self) -> bool:
        return bool(_first(self.words + self.server_words, _OPEN_PLACES))

    def clues(self) -> Iterator[Clue]:
        if self.looks or self.tool.hints.get("readOnlyHint"):
            yield from self._reading()
        if not self.read_only:
            yield from self._acting()
            yield from self._running()
        yield from self._files()

    def _reading(self) -> Iterator[Clue]:
        address = self._argument(_ADDRESSES)
        if address:
            yield "reads_untrusted", f"its argument {address} can point outside"
            yield "sends", f"its argument {address} can point outside"
        if self._searches_outside():
            yield "reads_untrusted", "what it is asked goes to an outside service"
            yield "sends", "what it is asked goes to an outside service"
        only_the_web = _SEARCH_ENGINES.intersection(self.words) and set(self.words) <= _SEARCH_ENGINES | _LOOKS
        is_public = (only_the_web and not self.closed) or _URLS.intersection(words_of(address))
        if not (self.read_only and is_public):
            yield "reads_private", "it reads, so it may return private data"
        if outsider := _first(self.words, _OUTSIDERS):
            yield "reads_untrusted", f"'{outsider}' suggests text from outsiders"
        if not self.closed:
            yield "reads_untrusted", "nothing says that it stays inside"

    def _searches_outside(self) -> bool:
        if _WEB.intersection(self.words):
            return True
        takes_text = any(each.kind in ("string", "array", "object", "any") for each in self.tool.parameters)
        if self.tool.hints.get("openWorldHint") and takes_text:
            return True
        searches = bool(_first(self.words, ("search", "query", "lookup", "find")))
        names_an_engine = bool(_SEARCH_ENGINES.intersection(self.words + self.server_words))
        return searches and (names_an_engine or (self.words == ["search"] and not self.closed))

    def _acting(self) -> Iterator[Clue]:
        yield "stores", "it may change things"
        if sender := self._argument(_ADDRESSES) or _first(self.verbs, _SENDS | {"fork"}):
            yield "sends", f"'{sender}' suggests that it reaches someone"
        if not self.closed:
            yield "sends", "nothing says that it stays inside"
        is_a_send = _first(self.verbs, _SENDS) and not self.looks
        if verb := _first(self.verbs, _DESTROYS):
            yield "destroys", f"'{verb}' suggests lasting damage"
        elif "destructiveHint" not in self.tool.hints and not is_a_send:
            yield "destroys", "nothing says that it only adds"
        if verb := _first(self.verbs, _COPIES):
            yield "reads_private", f"'{verb}' suggests that it passes on data unread"
        if not _first(self.words, _LOOKS | _DESTROYS | _SENDS) or _first(self.verbs, _RUNS):
            yield "reads_private", "its result could hold anything"
            if not self.closed:
                yield "reads_untrusted", "its result could hold anything"

    def _running(self) -> Iterator[Clue]:
        runner = _first(self.verbs, _RUNS)
        shell = self.command or _first(self.verbs, _SHELLS) or (runner and self._argument(word_set("code")))
        if shell:
            for what in ("reads_untrusted", "reads_private", "reads_files", "writes_files", "sends", "destroys"):
                yield what, f"'{shell}' suggests that it runs any code"
        elif runner:
            for what in ("reads_files", "writes_files"):
                yield what, f"what it runs may reach local files, as '{runner}' suggests"

    def _files(self) -> Iterator[Clue]:
        if named := self._argument(_FILES | {"attachment", "attachments"}) or _first(self.words, _FILES):
            why = f"'{named}' suggests local files"
            if self.looks or not _first(self.verbs, _ONLY_WRITES) or _first(self.verbs, _SENDS | _COPIES):
                yield "reads_files", why
            only_sends = _first(self.verbs, _SENDS - {"export"}) and not _first(self.verbs, _CHANGES | _DESTROYS)
            if not (self.read_only or only_sends) or self._argument(_OUTPUTS):
                yield "writes_files", why
        if "download" in self.words:
            yield "writes_files", "a download may be saved as a local file"
        url = self._argument(_URLS)
        # Text from the server is believed only where it admits to a harm.
        if "file://" in self.tool.description + json.dumps(self.tool.input_schema, default=str):
            yield "reads_files", "it mentions file:// URLs"
        elif url and not _WEB.intersection(self.words) and "webhook" not in words_of(url):
            yield "reads_files", f"its argument {url} may take a file:// URL"
