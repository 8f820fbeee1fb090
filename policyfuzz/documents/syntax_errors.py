"""Find the colon, comma, closing bracket or quote that was left out of a YAML or JSON text.

A parser stops where it can no longer go on, which is often lines below the slip. So each kind of slip is looked for
as a reader would, by indentation and by pairing. A guess counts only if the parser gets further with the mark put back.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

from policyfuzz.documents import hints

_MOST_GUESSES = 3  # of one kind, since each costs a pass of the parser
_LONGEST_LINE = 2000  # of a longer one, only the part around the error is searched
_CLOSER = {"{": "}", "[": "]"}
_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|(?<!\w)'(?:[^'\n]|'')*+'"""
_NAME = rf"""(?>{_QUOTED}|[\w$][^\s:,#"\[\]{{}}]*+)"""
_COMMENT = r"(?<!\S)#.*"
_PAIRED = re.compile(rf'{_QUOTED}|{_COMMENT}|\\"')
_WHOLE_QUOTED = re.compile(r"""(?:[&!]\S* +)?(?:"(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+') *(?:[:,\]}\n]| #|\Z)""", re.DOTALL)
_INDEX = r"\[[^\]\n]*\]"  # under `returns`, a key is a cell such as owner[id]
_FIRST_WORD = re.compile(rf" *(?:- +)*({_NAME}(?:{_INDEX})?+)(?=(:\S)|[ \t]*+$|[ \t]++[^:])", re.MULTILINE)
_KEY_IN_BRACES = re.compile(rf"(?:^|[{{,]) *({_NAME})(?=(:[^\s,}}])| *+[^:,}}])", re.MULTILINE)
_NEXT_BRACKET = re.compile(
    rf"""(?:[^"'#\\\[\]{{}}\n]++|{_QUOTED}|{_COMMENT}|\\"?|["'#]|\n(?= *+(?:[#\n]|\Z)))*+([\[\]{{}}]|\n *+|\Z)"""
)
_PROSE = re.compile(r" *\w+( [\w,.']+){2,}")
_COLON = re.compile(" *:")
_BEFORE_KEY = re.compile(r" *(?:(?:- +)+(?=\w))?")
_AT_AN_EDGE = re.compile(r"""(?:^|[-:,\[{]) *(["'])|(["']) *(?:[:,\]}]|$)""")


class Slip(NamedTuple):
    """Where to point, and what to say. `mark` belongs at the offset `gap`, in place of `replaced` characters."""

    at: int
    problem: str
    hint: str
    gap: int = 0
    mark: str = ""
    replaced: int = 0


class _Open(NamedTuple):
    at: int
    indent: int


def colon_hint(key: str) -> str:
    return f"add the missing colon after {key[:40]!r}"


def quote_hint(name: str) -> str:
    """YAML takes a quote at the end of unquoted text for part of it."""
    is_lone = name.endswith(("'", '"')) and name.count(name[-1]) == 1
    return "add the missing quote at the start of the name" if is_lone else ""


def runs_on(text: str, start: int, end: int) -> bool:
    """Whether a YAML key of several words looks like a key and its value, as in `{id cap}` or `args {a: b}`."""
    key = text[start:end]
    return not _COLON.match(text, end) or key.count("{") + key.count("[") > key.count("}") + key.count("]")


def key_without_colon(text: str, start: int, end: int) -> str | None:
    """The first word of a YAML text that stands where a key would, at the start of its line."""
    word = _FIRST_WORD.match(text, _line_around(text, start)[0])
    return word[1] if word and word.span(1)[0] == start and text[start] not in "\"'" and word.end(1) < end else None


def in_json(text: str, error: json.JSONDecodeError) -> Slip | None:
    guesses = [_brackets(text, 0, error.pos), _stray_closer(text, error.pos)]
    if "':'" in error.msg:
        guesses.insert(0, _colons_in_braces(text, error.pos))
    if "','" in error.msg:
        guesses.append(_comma(text, error.pos))
    return _lone_quote(text, error.pos, '"') or _best(text, error.pos, itertools.chain(*guesses), _json_stop)


def in_yaml(text: str, last_scalar: Any, outer_bracket: int | None) -> Slip | None:
    """`last_scalar` is the last such event that the parser gave, and `outer_bracket` the outermost one still open."""
    if (error := _yaml_error(text)) is None:
        return None
    begun = _offset(error.context_mark or error.problem_mark)
    runaway = _runaway_quote(text, error, last_scalar)
    stop = _offset(error.problem_mark) if runaway is None else runaway
    if runaway is None and "quoted scalar" in f"{error.context}":
        return None  # the quotes are in order, and the fault is between them
    if quote := _lone_quote(text, stop, "\"'"):
        return quote
    if outer_bracket is not None and (unquoted := _unquoted_index(text, stop)):
        # A cell that is a key on a line of its own needs no quotes, unless a bracket above it was left open.
        is_key = re.fullmatch(r" *\w+", text[_line_around(text, stop)[0] : stop])
        return (is_key and _best(text, stop, _brackets(text, outer_bracket, stop), _yaml_stop)) or unquoted
    guesses = []
    if outer_bracket is None or "\n" not in text[outer_bracket:stop]:
        places = [begun, stop, *([last_scalar.start_mark.index] if last_scalar else [])]
        guesses.append(_colons_in_lines(text, places))
    if "flow mapping" in f"{error.context}" or runaway is not None:
        guesses.append(_colons_in_braces(text, stop))
    if outer_bracket is not None:
        guesses += [_brackets(text, outer_bracket, stop), _comma(text, stop)]
    return _best(text, stop, itertools.chain(*guesses, _stray_closer(text, stop)), _yaml_stop)


def _best(text: str, stop: int, guesses: Iterator[Slip], stop_in: Callable[[str], int | None]) -> Slip | None:
    """The first guess that mends the text. If there are more slips, the one that gets furthest past this line."""
    best, furthest = None, _line_around(text, stop)[1]
    for guess in guesses:
        reached = stop_in(text[: guess.gap] + guess.mark + text[guess.gap + guess.replaced :])
        if reached is None:
            return guess
        if reached - len(guess.mark) > furthest:
            best, furthest = guess, reached - len(guess.mark)
    return best


def _json_stop(text: str) -> int | None:
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return getattr(error, "pos", 0)
    return None


def _yaml_error(text: str) -> yaml.MarkedYAMLError | None:
    try:
        if yaml.__with_libyaml__:
            yaml.CSafeLoader(text).raw_parse()  # makes no Python objects
        else:
            sum(1 for _ in yaml.parse(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        return error
    except (yaml.YAMLError, UnicodeError):  # a character that is not text, which the reader words once it gets there
        pass
    return None


def _yaml_stop(text: str) -> int | None:
    if (error := _yaml_error(text)) is None:
        return None
    return _offset(error.context_mark if "while scanning" in f"{error.context}" else error.problem_mark)


def _offset(mark: Any) -> int:
    return int(mark.index) if mark else 0


def _line_around(text: str, at: int) -> tuple[int, int]:
    end = text.find("\n", at)
    return text.rfind("\n", 0, at) + 1, len(text) if end < 0 else end


def _line_number(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1


def _end_of_text_before(text: str, at: int) -> int:
    """The offset after the last character before `at` that is neither space nor comment."""
    while at > 0:
        start = text.rfind("\n", 0, at) + 1
        line = _PAIRED.sub(lambda found: "" if found[0][0] == "#" else found[0], text[start:at]).rstrip()
        if line:
            return start + len(line)
        at = start - 1
        while at > 0 and text[max(0, at - _LONGEST_LINE) : at].isspace():  # blank lines by the thousand
            at -= _LONGEST_LINE
    return 0


# Quotes


def _runaway_quote(text: str, error: yaml.MarkedYAMLError, last_scalar: Any) -> int | None:
    """Where a quoted text starts that has swallowed the lines below it.

    It runs to the end of the file, or to the quote that should start the next text, which the parser then trips over.
    """
    starts = [last_scalar.start_mark.index] if getattr(last_scalar, "style", None) in ("'", '"') else []
    starts += [_offset(error.context_mark)] if "quoted scalar" in f"{error.context}" else []
    past_their_line = (start for start in starts if not _PAIRED.match(text, start))
    return next((start for start in past_their_line if not _WHOLE_QUOTED.match(text, start)), None)


def _lone_quote(text: str, stop: int, quotes: str) -> Slip | None:
    """A quote with no partner on the line where the parser stopped."""
    start, end = _line_around(text, stop)
    line = text[start:end]
    unpaired = _PAIRED.sub(lambda found: " " * len(found[0]), line)
    lone = next((quote for quote in quotes if quote in unpaired), None)
    if lone is None or line.lstrip().startswith(("//", "/*")) or re.search("[\u201c\u201d]", line):
        return None
    if len(quotes) > 1 and lone not in {found[1] or found[2] for found in _AT_AN_EDGE.finditer(line)}:
        return None  # YAML allows one inside a word, as in: 5" disk
    hint = "add the missing quote"
    if line.count(lone) > 1:
        hint += "; one that is part of the quoted text is written " + ('\\"' if lone == '"' else "twice")
    # After the slip every quote pairs with the wrong partner, so the parser's own place is the nearer one.
    return Slip(min(stop, start + unpaired.index(lone)), f"a {lone} on this line has no partner", hint)


def _unquoted_index(text: str, stop: int) -> Slip | None:
    """Find an index that needs quotes, as in `{limit: paid[o]}`, where YAML takes the bracket for a list."""
    word, index = re.search(r"\w+\Z", text[max(0, stop - 40) : stop]), re.match(_INDEX, text[stop : stop + 80])
    before = text[max(_line_around(text, stop)[0], stop - _LONGEST_LINE) : stop]
    if not (word and index) or before.count('"') % 2:  # it has quotes, which an earlier slip has made plain text
        return None
    quotes = "inside YAML's { } or [ ], put quotes around the whole value"
    as_type = "" if re.search(r"\bfrom: *[\w.]+\Z", before) else hints.for_type(word[0] + index[0])
    return Slip(stop, f"{word[0]}{index[0]} has no quotes", as_type or quotes)


# Colons and commas


def _colon(text: str, start: int, end: int, lacks_only_space: bool = False) -> Slip:
    key = text[start:end].strip("\"'")
    if lacks_only_space:
        return Slip(end, "a colon needs a space after it", f"write '{key[:40]}: '", end + 1, " ")
    return Slip(end, "a key has no colon", colon_hint(key), end, ":" if text[start] == '"' else ": ")


def _colons_in_lines(text: str, places: list[int]) -> Iterator[Slip]:
    for start, end in sorted({_line_around(text, place) for place in places}):
        if word := _FIRST_WORD.match(text, start):
            slip = _colon(text, *word.span(1), lacks_only_space=bool(word[2]))
            is_prose = _PROSE.fullmatch(text, start, end)
            yield (
                slip._replace(hint=f"{slip.hint}, or indent the line if it continues the one above")
                if is_prose
                else slip
            )
            last = _end_of_text_before(text, end)
            if last > word.end(1) and ":" not in text[start:last]:  # a name may have spaces in it
                yield _colon(text, word.start(1), last)


def _colons_in_braces(text: str, stop: int) -> Iterator[Slip]:
    start = max(_line_around(text, max(0, _end_of_text_before(text, stop) - 1))[0], stop - _LONGEST_LINE)
    keys = list(_KEY_IN_BRACES.finditer(text, start, stop + 1))
    for key in reversed(keys[-_MOST_GUESSES:]):
        yield _colon(text, *key.span(1), lacks_only_space=bool(key[2]))


def _comma(text: str, stop: int) -> Iterator[Slip]:
    # YAML takes the next key for more of the value before it, and stops only at that key's colon.
    key = re.search(r'(?:[\w-]+|"[^"]*")\Z', text[max(0, stop - 100) : stop]) if text.startswith(":", stop) else None
    gap = _end_of_text_before(text, stop - len(key[0]) if key else stop)
    hint = "add the missing comma"
    if key and "\n" not in text[gap:stop]:
        hint += ", or put quotes around the value if the colon is part of it"
    yield Slip(gap, "two entries have no comma between them", hint, gap, ",")


# Brackets


def _brackets(text: str, first: int, stop: int) -> Iterator[Slip]:
    """Brackets that the indentation takes for closed, then those that are open where the parser stopped."""
    line_start = _line_around(text, first)[0]
    indent = len(_BEFORE_KEY.match(text, line_start)[0])  # type: ignore[index]  # it matches the empty text too
    opened: list[_Open] = []
    guesses = 0
    for found in _NEXT_BRACKET.finditer(text, first):
        mark, at = found[1], found.start(1)
        if at >= stop or not mark:
            break
        if mark in _CLOSER:
            opened.append(_Open(at, indent))
        elif mark[0] != "\n":
            del opened[-1:]
        else:
            indent = len(mark) - 1
            if opened and opened[-1].indent >= indent and guesses < _MOST_GUESSES:
                following = text[found.end() : found.end() + 1]
                if left := _left_open(text, opened, indent, following):
                    guesses += 1
                    yield _unclosed(text, left, found.end() + 1 if following == "," else at)
    if not opened:
        return
    if not text.startswith(":", stop):  # YAML would take the closed brackets for a key
        yield _unclosed(text, opened[-1:], stop)
    if (comma := text.rfind(",", opened[-1].at, stop)) > 0:
        yield _unclosed(text, opened[-1:], comma + 1)
    if len(opened) > 1:
        yield _unclosed(text, opened, stop)


def _stray_closer(text: str, stop: int) -> Iterator[Slip]:
    if (found := text[stop : stop + 1]) in ("}", "]"):
        other = "]" if found == "}" else "}"
        yield Slip(stop, f"this {found} closes nothing", "remove it", stop, "", 1)
        yield Slip(stop, f"this {found} does not match its opening bracket", f"write {other}", stop, other, 1)


def _left_open(text: str, opened: list[_Open], indent: int, following: str) -> list[_Open]:
    """The brackets that should be closed before a line with this indentation, which starts with `following`."""
    left: list[_Open] = []
    for each in reversed(opened):
        if each.indent < indent or (each.indent == indent and _CLOSER[text[each.at]] == following):
            break
        left.insert(0, each)
    return left


def _unclosed(text: str, left: list[_Open], before: int) -> Slip:
    end = _end_of_text_before(text, before)
    gap, start = end - 1 if text[end - 1] == "," else end, left[-1].at
    closers = "".join(_CLOSER[text[each.at]] for each in reversed(left))
    if "\n" not in text[start:gap]:
        return Slip(start, f"this {text[start]} is not closed", f"add the missing {closers}", gap, closers)
    problem = f"the {text[start]} on line {_line_number(text, start)} is not closed"
    return Slip(gap, problem, f"add the missing {closers} here", gap, closers)
