"""Keep the text of uncommitted settings out of everything that an audit shows or writes.

The local, user's and managed settings are *private*. People approve commands with passwords in them, and a password can
be any word, so nothing here guesses which words are secret. There are two defences:

1. A private value is rebuilt from text that is public anyway: the name of a tool, and a command in the catalogue. All
   the rest becomes `[private]`. Values that then look alike are numbered, since a digest of a short password can be
   reversed by trying.
2. Any other text that passes through the mask loses each word that only private files have. This catches the part of
   a value that a message quotes.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from policyfuzz.documents.reader import read_file
from policyfuzz.formats.tools.masks import Mask

PRIVATE = "[private]"
_PACKAGE = Path(__file__).parents[1]
_DATA = _PACKAGE.parent / "data"
_RULE = re.compile(r"([^()\s]+)(?:\((.*)\))?", re.DOTALL)
_VARIABLES = re.compile(r"""(?:\w++=(?:"[^"]*+"|'[^']*+'|[^\s"'])*+\s++)*+""")
_WILDCARD = re.compile(r"[: ]\*\Z")
_RUN = re.compile(r"[^\s(),]+")  # a whole path or address
_QUOTED = re.compile(r"""(?<!\w)(['"])(?=[^'"]*\w).*\1""")
_LONGEST_COMMAND = 3  # words in a name of the catalogue
_LONGEST_NUMBER = 3  # digits of a line's number or a count, which reports are full of


class PrivacyMask(Mask):
    """A mask that also hides what only private files say. `project_files` lists paths, whose words are public."""

    def __init__(self, project_files: Callable[[], Iterable[str]] = tuple) -> None:
        super().__init__()
        self._project_files = project_files
        self._private_texts = ""
        self._private_words: set[str] = set()
        self._public_words: set[str] = set()
        self._committed: set[str] = set()
        self._private_paths: set[str] = set()
        self._alike: dict[str, dict[str, int]] = {}

    def note(self, data: object, *, is_private: bool) -> None:
        """Take in all the keys and values of a file, before any text of it is shown."""
        texts = set(_texts(data))
        if is_private:
            self._private_texts += "\n".join(["", *texts])
            self._private_words |= words_of(" ".join(texts))
        else:
            self.learn(data)  # never of a private file, or a gap in public text would give its password away
            self._committed |= texts
            self._public_words |= words_of(" ".join(texts))

    @functools.cached_property
    def _words_of_paths(self) -> set[str]:
        return words_of(" ".join(self._project_files()))

    def __call__(self, text: str) -> str:
        return super().__call__(self.hide(text))

    def hide(self, text: str, value: str = "") -> str:
        """The text without the words that only private files have, and without this `value`, whatever its words."""
        for piece in dict.fromkeys([value, _specifier(value)]):
            if piece and piece in text:
                text = re.sub(rf"(?<![\w\[]){re.escape(piece)}(?![\w\]])", PRIVATE, text)
        if not self._has_a_private_word(text):
            return text
        return _RUN.sub(self._hidden_run, text)

    def _hidden_run(self, run: re.Match[str]) -> str:
        body = run[0].rstrip(".:;")  # the rest is the punctuation of the sentence around it
        return PRIVATE + run[0].removeprefix(body) if self._has_a_private_word(body) else run[0]

    def is_quoted(self, path: str) -> bool:
        """Whether a private file has this path, and it is not one that every audit looks at."""
        return path in self._private_texts and _own_texts().isdisjoint([path, path.removeprefix("~/")])

    def note_path(self, specifier: str) -> None:
        """Take in a rule's specifier that was worked out from a private value."""
        if not _is_usual(specifier):
            self._private_paths.add(specifier)

    def is_private(self, entry: str) -> bool:
        """Whether writing this entry to a committed file would give away what a private one says."""
        return not self._private_paths.isdisjoint([entry, _specifier(entry)]) or self._has_a_private_word(entry)

    def _has_a_private_word(self, text: str) -> bool:
        words = self._private_words and (words_of(text) & self._private_words) - self._public_words
        return any(
            not (each.isdigit() and len(each) <= _LONGEST_NUMBER)
            and each not in _own_words()
            and each not in self._words_of_paths
            for each in words
        )

    def outline(self, value: str) -> str:
        """What may be shown of a private value, such as `Bash(psql [private 2]:*)`. No two values get the same."""
        shape = value if value in self._committed else self._shape(value.strip())
        if PRIVATE not in shape:
            return shape
        alike = self._alike.setdefault(shape, {})
        number = alike.setdefault(value, len(alike) + 1)
        return shape if number == 1 else shape.replace(PRIVATE, f"[private {number}]", 1)

    def _shape(self, value: str) -> str:
        if not (rule := _RULE.fullmatch(value)) or not (tool := self._tool(rule[1])):
            return command_shape(value)
        if rule[2] is None:
            return tool
        if tool in ("Bash", "Monitor", "PowerShell"):
            return f"{tool}({command_shape(rule[2])})"
        return f"{tool}({rule[2] if _is_usual(rule[2]) else PRIVATE})"

    def _tool(self, name: str) -> str:
        """A tool's name as it may be shown, or nothing if this is not one."""
        if not name.startswith("mcp__"):
            return name if name[0].isupper() and name.isalpha() and name in _tools() else ""
        parts = name.split("__", 2)[1:]
        return "__".join(["mcp", *(each if each in self._committed or each == "*" else PRIVATE for each in parts)])


def words_of(text: str) -> set[str]:
    """In lower case, as a host's name is once it has been read."""
    return set(re.findall(r"[^\W_]+", text.lower()))


def without_quotations(message: str) -> str:
    """A parser's message about a private file, whose words are not known since it could not be read."""
    return _QUOTED.sub(PRIVATE, message)


def is_catalogued(text: str) -> bool:
    """Whether the catalogue of commands names this command or file."""
    return text in _catalogue()


def _is_usual(path: str) -> bool:
    """Whether a rule's path is only wildcards and `.env`, or one that the audit itself knows, such as `~/.ssh/**`."""
    return bool(re.fullmatch(r"[*./~]*+(?:env[.*]*)?", path)) or ("/" in path and path in _own_texts())


def _specifier(value: str) -> str:
    rule = _RULE.fullmatch(value.strip())
    return rule[2] if rule and rule[2] and words_of(rule[2]) else ""


def command_shape(command: str) -> str:
    """Its program and subcommands, if the catalogue has them, and its final wildcard."""
    if not command.strip("* "):
        return command
    wildcard = found[0] if (found := _WILDCARD.search(command)) else ""
    variables = found[0] if (found := _VARIABLES.match(command)) else ""
    words = command.removesuffix(wildcard).removeprefix(variables).split()
    lengths = range(min(len(words), _LONGEST_COMMAND), 0, -1)
    known = next((length for length in lengths if is_catalogued(" ".join(words[:length]))), 0)
    if not known:
        return PRIVATE + wildcard
    return " ".join([*[PRIVATE] * bool(variables), *words[:known], *[PRIVATE] * (known < len(words))]) + wildcard


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, CodeType):
        yield from _texts(data.co_consts)
    elif isinstance(data, dict):
        yield from _texts([*data, *data.values()])
    elif isinstance(data, list | tuple | frozenset):
        for each in data:
            yield from _texts(each)
    elif isinstance(data, str | int | float):
        yield str(data)


def _tools() -> frozenset[str]:
    from policyfuzz.claude_code.settings import keys  # which reads files, and so imports this module

    return keys.TOOLS | keys.UNMODELLED_TOOLS


@functools.cache
def _catalogue() -> frozenset[str]:
    return frozenset(_texts(list(read_file(_DATA / "commands.yaml").data.values())))


@functools.cache
def _own_texts() -> frozenset[str]:
    """The string constants of the audit's code, from which its sentences are made.

    They are collected, and not listed, so that a new sentence is never garbled by a private rule that has its words.
    """
    loaders = (SourceFileLoader(path.stem, str(path)) for path in _PACKAGE.rglob("*.py"))
    return frozenset(text for each in loaders for text in _texts(each.get_code(each.name)))


@functools.cache
def _own_words() -> set[str]:
    catalogues = ((_DATA / name).read_text(encoding="utf-8") for name in ("commands.yaml", "stacks.yaml"))
    return words_of(" ".join([*_own_texts(), *catalogues]))
