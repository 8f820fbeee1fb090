"""Find the verbs of a tool's name, and tell from them and from its description whether it only reads.

Many words are both noun and verb, so their position decides: `get_run` reads, and `run_query` does not.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from policyfuzz.drafting import word_lists as lists
from policyfuzz.drafting.word_lists import word_set
from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.parameters import words_of

_PREAMBLE = re.compile(
    r"(\s*(<\w+>|\[[^\]\n]*\]|[*#]+"
    r"|(use (this|it)( tool)? to|useful for|(this |a )?tools?( to| for| that| will)|this tool)\b))*\s*",
    re.IGNORECASE,
)
_DESCRIBES_A_READ = lists.LOOKS | word_set("look display calculate returns reports")
_VERBS = lists.LOOKS | lists.ACTS | lists.OTHER_VERBS | word_set("look display calculate evaluate")
_KNOWN_NOUNS = lists.PLACES | lists.STORED_TEXT | lists.OWN_SETUP | lists.SEARCH_ENGINES | lists.FILES
_BEFORE_AN_OBJECT = re.compile(r"\b([a-z]+) (?:an?|the|it|them|one)\b")
_SELECTORS = word_set("action operation op method")


def first_sentence(description: str) -> str:
    """The sentence that says what a tool does, without markup or an opening such as "Use this tool to"."""
    text = _PREAMBLE.sub("", description[:1000], count=1)
    return re.split(r"[.!?](?:\s|$)|\n\s*\n", text, maxsplit=1)[0]


def _plain_form(word: str) -> str:
    """`fetch` for `fetches` or `fetching`, and any other word as it is."""
    endings = (("", ""), ("s", ""), ("es", ""), ("ies", "y"), ("ing", ""), ("ing", "e"))
    forms = (word.removesuffix(ending) + plain for ending, plain in endings if word.endswith(ending))
    return lists.first_among(forms, _VERBS) or word


class ToolVerbs:
    """`words` are those of the name, and `acting` those of them that say that the tool does more than read."""

    def __init__(self, tool: Tool, server: str) -> None:
        self._tool, self._server_words = tool, words_of(server)
        self.words = words_of(tool.name)
        self._sentence = first_sentence(tool.description)
        self.described_as = _plain_form(next(iter(words_of(self._sentence)), ""))
        self._is_marked_a_read = bool(tool.hints.get("readOnlyHint"))
        # "Returns" describes a read, unless returning is what the name says that the tool does.
        is_own_verb = self.described_as not in lists.LOOKS and self.words[:1] == [self.described_as.removesuffix("s")]
        self._is_said_to_read = self._is_marked_a_read or (self.described_as in _DESCRIBES_A_READ and not is_own_verb)
        self._look = next((at for at in range(len(self.words)) if self._is_looking_verb(at)), None)
        self.looks = self._look is not None
        self.acting = list(self._acting_words())

    def only_reads(self) -> bool:
        hints = self._tool.hints
        if self.acting or hints.get("readOnlyHint") is False or hints.get("destructiveHint"):
            return False
        # A word that may be a noun is a verb if an object follows, as in "Find a slot, or book one".
        with_object = {_plain_form(word) for word in _BEFORE_AN_OBJECT.findall(self._sentence.lower())}
        if self.verbs_in_description() - ((lists.ALSO_NOUNS | lists.OTHER_VERBS) - with_object):
            return False
        if self._is_marked_a_read:
            return True
        joined = (after for word, after in zip(self.words, self.words[1:], strict=False) if word in lists.JOINS)
        if any(word not in lists.LOOKS | _KNOWN_NOUNS and not word.endswith("s") for word in joined):
            return False
        if self._look is None:  # as in `cluster_health`
            is_described = self._is_said_to_read and "new" not in words_of(self._sentence)
            return is_described and not self.verbs_in_description() and self._every_operation_reads()
        return self._look < len(self.words) - 1 or self._every_operation_reads()

    def verbs_in_description(self) -> set[str]:
        """The acting verbs that begin the description, or are joined on, as in "Fetches and deletes"."""
        joined = re.findall(r"(?:,|\b(?:and|or|then))\s+(?=([a-z]+))", self._sentence.lower())
        # Even a plain read is often said to "execute a search".
        return {self.described_as, *map(_plain_form, joined)} & (lists.ACTS | lists.OTHER_VERBS) - lists.RUNS

    def _every_operation_reads(self) -> bool:
        """Whether an argument that picks the operation, if there is one, offers nothing but reads."""
        selectors = (each for each in self._tool.parameters if each.name.lower() in _SELECTORS)
        return all(
            each.choices and all(lists.LOOKS.intersection(words_of(str(choice))[:1]) for choice in each.choices)
            for each in selectors
        )

    def _is_looking_verb(self, position: int) -> bool:
        word, before, after = self.words[position], self.words[:position], self.words[position + 1 :]
        if word not in lists.LOOKS or (word == "check" and after[:1] in (["in"], ["out"])):
            return False
        if word in lists.LOOKS_ONLY_AS_VERB or self._is_said_to_read:
            return True
        # What comes before is either a prefix, as in `acme_list_users`, or the real verb, as in `finish_list_item`.
        unknown = set(before) - _KNOWN_NOUNS - set(self._server_words)
        if self.described_as in unknown or (before and self.described_as in lists.OTHER_VERBS):
            return False
        return not unknown or word in ("search", "lookup") or (word in ("list", "read") and bool(after))

    def _acting_words(self) -> Iterator[str]:
        is_after_look = False
        may_begin_with_noun = self._is_marked_a_read or (self.looks and self._is_said_to_read)
        for position, word in enumerate(self.words):
            if is_after_look:
                if word in lists.ACTS - lists.ALSO_NOUNS:
                    yield word
            elif word in lists.MOSTLY_NOUNS and may_begin_with_noun and lists.JOINS.isdisjoint(self.words):
                continue
            elif word in lists.ACTS or (word in lists.OTHER_VERBS and not may_begin_with_noun):
                yield word
            is_after_look = position == self._look or (is_after_look and word not in lists.JOINS)
