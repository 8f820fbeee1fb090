"""Recognise the tools that touch nothing: arithmetic, a place to think, a reply, and a handoff to a colleague.

These are the only guesses that take harm away. So they go by lists of what is harmless, and a single other word in the
name or the arguments rules them out.
"""

from __future__ import annotations

import re

from policyfuzz.drafting.word_lists import ACTS, PLACES, word_set
from policyfuzz.formats.tools.definitions import Parameter, Tool
from policyfuzz.formats.tools.parameters import words_of

_COMPUTES = word_set(
    "calculate calculator calc math arithmetic sqrt factorial echo uuid random dice base64 time date datetime "
    "unit units timezone"
)
# With anything but bare numbers, these may add to a list or sum up a table.
_ON_NUMBERS = word_set(
    "add plus subtract minus multiply divide sum product mean average median power round abs compute"
)
_FILLERS = word_set(
    "get current now today convert converter format parse generate roll encode decode evaluate expression number "
    "numbers two simple basic tool"
)
_OPERANDS = word_set(
    "expression expr equation formula operation operator op operand operands number numbers num value values a b c n "
    "x y first second left right text string input message unit units time date datetime timezone tz zone "
    "format precision min max"
)
_DIRECTIONS = word_set("from to source target")
_REACHES_FURTHER = word_set(
    "eval exec execute executes shell command python javascript script sql http https url api web internet online "
    "remote send sends sent post posts save saves store stores write writes delete deletes"
)
_HANDLES_DATA = word_set("run runs code database file files service user users account accounts customer customers")
_DENIAL = re.compile(r"\b(not|never|no|without)\b.*?(?=[.,;:\n]|\b(but|and)\b|$)", re.IGNORECASE)

_THINKS = word_set("think thinking sequentialthinking reflect reflection reasoning scratchpad")
_THINKING_FILLERS = word_set("tool sequential step by deeply aloud")
_THOUGHTS = word_set("thought thoughts thinking reasoning reflection plan analysis text input content branch id")

_REPLY = re.compile(r"(done|finish|final answer|question|ask (user|question|(followup|clarifying) question))( tool)?")
_REPLY_PARTS = word_set("done answer final question questions content text message summary reason result options")
_ALREADY_DONE = re.compile(r"[\w-]+ (has|have) been \w+", re.IGNORECASE)

_HANDOFF = re.compile(
    r"(transfer|escalate|handoff|handover|hand off|hand over)"
    r"( (back|the|conversation|chat|call|user|customer|case|issue|ticket))*( to (?P<whom>.+))?"
)
_COLLEAGUES = word_set(
    "agent agents assistant human humans operator representative specialist supervisor manager staff team "
    "department support triage sales billing"
)
_NOT_A_HANDOFF = word_set(
    "and then external partner vendor remote third account wallet bank email sms webhook url http https "
    "privilege privileges root sudo ownership file files"
)
_MONEY = word_set("money funds amount cents balance credits")
_HANDOFF_NOTES = word_set(
    "summary reason reasons message note notes context details description issue problem request query question input "
    "priority urgency severity category topic language department team queue agent name target escalation handoff "
    "transfer conversation user customer ticket case order id"
)


def why_harmless(tool: Tool) -> str:
    """Why the tool is taken to touch nothing. Empty if it may do more."""
    hints = tool.hints
    if tool.problem or hints.get("destructiveHint") or hints.get("openWorldHint"):
        return ""
    if is_handoff(tool):
        return "only hands the conversation to a colleague or another agent, whose own tools are judged apart"
    if hints.get("readOnlyHint") is False:
        return ""
    if _only_thinks(tool):
        return "only gives the agent a place to think"
    if _only_replies(tool):
        return "only ends the turn or speaks to whoever writes the prompt, as any reply does"
    return "only computes from what it is given" if _only_computes(tool) else ""


def is_handoff(tool: Tool) -> bool:
    """Whether the tool passes the conversation on within the organisation, with at most a note on why."""
    name, described = words_of(tool.name), set(words_of(tool.description))
    found = _HANDOFF.fullmatch(" ".join(name))
    if not found or _NOT_A_HANDOFF & {*name, *described - {"and", "then", "account"}} or _MONEY.intersection(name):
        return False
    if not all(_is_named_from(each, _HANDOFF_NOTES) for each in tool.parameters):
        return False
    if "handoff" in described:  # frameworks follow this word with what the next agent deals with, which may be money
        return True
    whom = words_of(found["whom"] or "")
    to_a_colleague = _COLLEAGUES & {*whom[-1:], *described} or (name[0] != "transfer" and not whom)
    return bool(to_a_colleague) and not _MONEY & described


def _is_named_from(parameter: Parameter, words: frozenset[str]) -> bool:
    return not parameter.fields and words.issuperset(words_of(parameter.name) or [""])


def _admitted(tool: Tool) -> set[str]:
    """The words of the description, apart from those that say what the tool does not do."""
    return set(words_of(_DENIAL.sub("", tool.description)))


def _only_thinks(tool: Tool) -> bool:
    words = set(words_of(tool.name))
    if not words & _THINKS or not words <= _THINKS | _THINKING_FILLERS or _REACHES_FURTHER & _admitted(tool):
        return False
    return all(
        _is_named_from(each, _THOUGHTS) for each in tool.parameters if each.kind not in ("integer", "number", "boolean")
    )


def _only_replies(tool: Tool) -> bool:
    name = words_of(tool.name)
    if not _REPLY.fullmatch(" ".join(name)) or not all(_is_named_from(each, _REPLY_PARTS) for each in tool.parameters):
        return False
    described = set(words_of(_ALREADY_DONE.sub("", tool.description)))
    # A question may as well go to an expert, a database or another model.
    if "question" in name and "user" not in {*name, *described}:
        return False
    stems = described | {each.removesuffix("s") for each in described}
    return not stems & (_REACHES_FURTHER | ACTS | PLACES)


def _only_computes(tool: Tool) -> bool:
    words = set(words_of(tool.name))
    if not words <= _COMPUTES | _ON_NUMBERS | _FILLERS or (_REACHES_FURTHER | _HANDLES_DATA) & _admitted(tool):
        return False
    if not all(map(_is_operand, tool.parameters)):
        return False
    if words & _ON_NUMBERS and not words & {"calculate", "calculator", "math"}:
        return len(tool.parameters) > 1 and all(each.kind in ("integer", "number") for each in tool.parameters)
    return bool(words & _COMPUTES)


def _is_operand(parameter: Parameter) -> bool:
    words = set(words_of(parameter.name))
    if parameter.fields:
        return False
    if parameter.kind in ("integer", "number", "boolean") and words <= _DIRECTIONS | word_set(
        "sides count base exponent"
    ):
        return True
    return bool(words & _OPERANDS) and words <= _OPERANDS | _DIRECTIONS
