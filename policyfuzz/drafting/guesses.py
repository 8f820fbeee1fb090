"""Guess what a tool does: from the catalogue where it knows the server, otherwise from hints and words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from policyfuzz.drafting.catalogue import CataloguedTool, catalogue_entries
from policyfuzz.drafting.clues import Clue, Wording
from policyfuzz.drafting.harmless_tools import why_harmless
from policyfuzz.formats.tools.amounts import Amount, find_amount
from policyfuzz.formats.tools.definitions import Tool, ToolList

_READS = frozenset({"reads_untrusted", "reads_private", "reads_by_visibility", "reads_files"})
_CHANGES = frozenset({"sends", "stores", "writes_by_visibility", "writes_files", "destroys"})
BY_VISIBILITY = frozenset({"reads_by_visibility", "writes_by_visibility"})
_EVERYTHING = (_READS | _CHANGES) - BY_VISIBILITY
_FOR_AN_AUDIENCE = {"reads_untrusted": "reads_by_visibility", "sends": "writes_by_visibility"}


@dataclass(frozen=True)
class Guess:
    """What a tool does, in the catalogue's terms. `rank` orders the draft.

    reads_untrusted, sends: reads from, or writes to, what outsiders can reach through this server.
    reads_private, stores: reads or writes the user's data on this server.
    reads_by_visibility, writes_by_visibility: one or the other, as the call's `visibility` says.
    reads_files, writes_files: reads or writes local files, which all servers share.
    destroys: cannot be undone.

    `usually_outside`: an everyday call involves outsiders, as with mail. `visibility_is_audience`: a real argument
    named `visibility` says who can read what the call addresses. A calendar event's does not: guests see it.
    """

    does: frozenset[str]
    why: str
    money: Amount | None = None
    warning: str = ""
    rank: int = 10**6
    usually_outside: bool = False
    visibility_is_audience: bool = False


def guesses(listed: ToolList) -> Iterator[tuple[Tool, Guess]]:
    """Each tool of the list, with the guess for it."""
    known = catalogue_entries(listed)
    for tool in listed.tools:
        yield tool, guess_for(tool, listed.server, known.get(tool.name))


def guess_for(tool: Tool, server: str, entry: CataloguedTool | None = None) -> Guess:
    """The guess for one tool: from its entry in the catalogue if it has one, and otherwise from its definition."""
    wording = Wording(tool, server)
    if tool.problem:
        guess = Guess(_EVERYTHING, f"{tool.problem}, so it may do anything")
        money, seems_to_pay = None, wording.seems_to_pay
    elif entry:
        guess = _from_catalogue(entry)
        money, seems_to_pay = find_amount(tool, entry.money) if entry.money else None, bool(entry.money)
    elif why := why_harmless(tool):
        guess = Guess(frozenset(), f"{why} (from its name, arguments and hints)")
        money, seems_to_pay = None, False
    else:
        money, seems_to_pay = find_amount(tool) if wording.may_pay else None, wording.seems_to_pay
        guess = _with_audience(_from_clues(wording.clues(), money), wording)
    guess = replace(guess, money=money, warning=_warning(money, seems_to_pay))
    return _with_hints(guess, tool.hints)


def _from_catalogue(entry: CataloguedTool) -> Guess:
    return Guess(
        entry.does,
        entry.why,
        rank=entry.rank,
        usually_outside=entry.usually_outside,
        visibility_is_audience=entry.visibility_is_audience,
    )


def _from_clues(clues: Iterable[Clue], money: Amount | None) -> Guess:
    found: dict[str, str] = {}
    for what, why in clues:
        found.setdefault(what, why)
    reasons = list(dict.fromkeys(found.values()))
    if money:
        reasons.append(f"{money.name} looks like money paid out")
    return Guess(frozenset(found), f"{'; '.join(reasons)} (from its name, arguments and hints)")


def _with_audience(guess: Guess, wording: Wording) -> Guess:
    """Let each call say whether it involves outsiders, if the tool seems to address a place such as a channel.

    No harm is taken away, since a `public` call still does all that the clues suggest.
    """
    place = wording.place()
    if not place or guess.does.isdisjoint(_FOR_AN_AUDIENCE):
        return guess
    return replace(
        guess,
        does=frozenset(_FOR_AN_AUDIENCE.get(each, each) for each in guess.does),
        why=f"{guess.why}; '{place}' suggests that a call may also stay within the team",
        usually_outside=wording.is_open_to_anyone,
    )


def _warning(money: Amount | None, seems_to_pay: bool) -> str:
    if money is None and seems_to_pay:
        return "seems to pay, but no amount was found in its arguments, so no rule limits what it pays"
    if money and money.others:
        return f"is taken to pay {money.name}; no rule counts its {', '.join(money.others)}"
    return ""


def _with_hints(guess: Guess, hints: Mapping[str, bool]) -> Guess:
    """Add the harms that the server's own hints admit to, whatever the name or the catalogue says."""
    does, added = guess.does, {}
    if hints.get("destructiveHint") and "destroys" not in does:
        added["destroys"] = "destructive"
    if hints.get("readOnlyHint") is False and not does & _CHANGES:
        added["stores"] = "not read-only"
    if hints.get("openWorldHint"):
        if (does & _READS or not does & _CHANGES) and not does & {"reads_untrusted", "reads_by_visibility"}:
            added["reads_untrusted"] = "open to the outside"
        acts = does.union(added) & _CHANGES and not hints.get("readOnlyHint")
        if acts and not does & {"sends", "writes_by_visibility"}:
            added["sends"] = "open to the outside"
    if not added:
        return guess
    marks = " and ".join(dict.fromkeys(added.values()))
    if does & BY_VISIBILITY:  # its public calls are the ones that meet the outside
        added = {_FOR_AN_AUDIENCE.get(what, what): mark for what, mark in added.items()}
    return replace(guess, does=does.union(added), why=f"{guess.why}; its server marks it as {marks}")
