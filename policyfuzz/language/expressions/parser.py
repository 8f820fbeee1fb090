"""Parse the text of an expression with Python's parser. Nothing is ever compiled or run."""

from __future__ import annotations

import ast
import keyword
import re
import warnings
from functools import cached_property

from policyfuzz.base import caps
from policyfuzz.documents import hints
from policyfuzz.documents.reader import SMART_QUOTE_HINT

_GRAMMAR = frozenset({"and", "or", "not", "in", "if", "else", "for", "True", "False", "is"})
_TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\]|\\[\s\S])*"?|'(?:[^'\\]|\\[\s\S])*'?)"""  # unclosed too, or each later quote would rescan
    r"""|`(?P<quoted>(?:[^`]|``)+)`|(?P<number>[0-9][\w.]*)"""
    r"""|(?P<word>[^\s!-/:-@\[-^`{-~\u2018\u2019\u201c\u201d\u2260\u2264\u2265]+)|(?P<space>\s+)|#"""
)
_ASSIGNMENT_IN_A_LOOP = re.compile(
    r"""((?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[=!<>]=|[^="'])*+=)(?=.*\bfor\b)(.*)"""
)
_MASK = "_masked_"
RESERVED = _GRAMMAR | {"true", "false", "actor"}


class ExpressionError(Exception):
    def __init__(self, message: str, name: str = "", hint: str = "") -> None:
        super().__init__(message)
        self.message, self.name, self.hint = message, name, hint


def name_source(name: str) -> str:
    """A variable's or argument's name as it is written in an expression."""
    if name.isascii() and name.isidentifier() and name not in RESERVED and not keyword.iskeyword(name):
        return name
    return "`" + name.replace("`", "``") + "`"


class Syntax:
    """The tree of one expression or assignment.

    Names that Python would refuse (`from`), rewrite (it normalises non-ASCII ones) or cannot spell (those in backticks)
    are masked before parsing; `name` gives them back.
    """

    def __init__(self, text: str) -> None:
        if len(text) > caps.EXPRESSION_LENGTH:
            raise ExpressionError(f"the expression is longer than the limit of {caps.EXPRESSION_LENGTH:,} characters")
        self._masked: list[str] = []
        self._text = _TOKEN.sub(self._mask, text).strip()
        may_end_in_loop = "for" in self._text and not self._text.startswith("for ")
        if may_end_in_loop and (looping := _ASSIGNMENT_IN_A_LOOP.fullmatch(self._text)):
            self._text = f"{looping[1]} ({looping[2]})"  # Python reads `x[i] = 0 for i in t` only with these brackets
        try:
            if "\\" in self._text or re.search(r"[0-9][a-z]", self._text):
                with warnings.catch_warnings(action="ignore"):
                    body = ast.parse(self._text).body
            else:
                body = ast.parse(self._text).body
        except (SyntaxError, ValueError) as error:
            raise ExpressionError(f"cannot parse {_brief(text)}: {error.args[0]}", hint=_syntax_hint(text)) from None
        except (RecursionError, MemoryError):
            raise too_deep("a sum of thousands of terms counts as nested; group its terms in brackets") from None
        if len(body) != 1:
            raise ExpressionError(f"expected one expression, found {len(body)}")
        if isinstance(body[0], ast.For):
            raise ExpressionError(f"{_brief(text)} starts with its loop", hint=hints.LOOP)
        self.statement = body[0]

    def _mask(self, token: re.Match[str]) -> str:
        word = token.group()
        if word == "#":
            raise ExpressionError("an expression cannot hold a # comment", hint="move the comment to its own line")
        if token.lastgroup == "space":
            return " "
        if token.lastgroup == "quoted":
            word = token.group("quoted").replace("``", "`")
        elif word in ("true", "false"):
            return word.title()
        elif token.lastgroup != "word" or word in _GRAMMAR or _is_plain(word):
            return word
        self._masked.append(word)
        return f" {_MASK}{len(self._masked) - 1}_ "

    def name(self, node: ast.Name) -> str:
        found = re.fullmatch(rf"{_MASK}(\d{{1,9}})_", node.id)
        return self._masked[int(found[1])] if found and int(found[1]) < len(self._masked) else node.id

    def free_names(self) -> list[str]:
        """The names that are no function, loop variable or type looped over."""
        nodes = list(ast.walk(self.statement))
        loops = [node for node in nodes if isinstance(node, ast.comprehension)]
        other = {node.func for node in nodes if isinstance(node, ast.Call)} | {loop.iter for loop in loops}
        bound = {loop.target.id for loop in loops if isinstance(loop.target, ast.Name)}
        names = (node for node in nodes if isinstance(node, ast.Name) and node not in other and node.id not in bound)
        return list(dict.fromkeys(map(self.name, names)))

    @cached_property
    def _lines(self) -> list[bytes]:
        return self._text.encode().splitlines(keepends=True)

    def text_of(self, node: ast.expr) -> str:
        # ast.get_source_segment would split the whole text again for each node.
        lines = self._lines[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        written = b"".join([lines[0][node.col_offset :], *lines[1:]]).decode(errors="replace")
        return re.sub(rf" ?{_MASK}(\d{{1,9}})_ ?", self._unmask, written)

    def _unmask(self, found: re.Match[str]) -> str:
        index = int(found[1])
        return name_source(self._masked[index]) if index < len(self._masked) else found[0]


def _is_plain(word: str) -> bool:
    return word.isascii() and not keyword.iskeyword(word) and not word.startswith(_MASK)


def too_deep(hint: str = "") -> ExpressionError:
    message = f"the expression is nested deeper than the limit of {caps.EXPRESSION_DEPTH} levels"
    return ExpressionError(message, hint=hint)


def _brief(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def _syntax_hint(text: str) -> str:
    if re.search("[\u2018\u2019\u201c\u201d]", text):
        return SMART_QUOTE_HINT
    if re.search(r"&&|\|\||!(?!=)", text):
        return "write 'and', 'or' and 'not'"
    if re.search("=[<>]|[\u2260\u2264\u2265]", text):
        return "comparisons are == != < <= > >="
    if text.count("(") != text.count(")") or text.count("[") != text.count("]"):
        return "inside YAML's { } or [ ], put quotes around an expression that holds a comma"
    return hints.for_assignment(text)
