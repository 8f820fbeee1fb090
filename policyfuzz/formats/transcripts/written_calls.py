"""Notice a call that a model wrote as text. It is not parsed: only the agent's own parser knows what it ran."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from policyfuzz.formats.transcripts.events import LogPlace, Named

# An opening mark is enough, since the rest may be cut off. Every repeat is bounded, so long text takes linear time.
_MARKUP = re.compile(
    r"</?(?:[\w-]{1,20}:)?(?:tool[-_]?(?:calls?|use|code|name)|function[-_]?calls?|use_mcp_tool|invoke)(?=[\s>=/]|$)"
    r"|<(?:function|tool)(?:=|>|\s{1,9}name\s?=)"
    r"|\[(?:TOOL_CALLS?|TOOL_REQUEST)\]|\bfunctools\[|<start_function_call>"
    r"|<[|\uff5c][^<>\s]{0,20}(?:tool|call|python_(?:tag|start)|action|invoke)[^<>\s]{0,30}>"
    r"|\bto=functions\.|<\|(?:channel|start)\|>[^<]{0,60}\bto=\w"
    r"|```[ ]?(?:tool|function)[-_]?(?:code|calls?|use)?\b",
    re.IGNORECASE,
)
_REACT = re.compile(
    r"^[ \t*#>-]{0,9}Action[ _]Input[ *\d]{0,5}:"
    r"|^[ \t*#>-]{0,9}Action[ *\d]{0,5}:[\s*`]{0,20}(?:[{\[]|[\w.-]{1,80}[(\[{]|[\w-]{1,40}[_.]\w{1,40}`?[ \r]{0,9}$)",
    re.MULTILINE | re.IGNORECASE,
)
# A key of JSON, YAML or a Python or JavaScript literal, which may itself be inside a JSON string.
_KEY = r"""(?:^[ \t-]{0,40}+|[{,]\s{0,40}+)\\?["']?(?:%s)\\?["']?[ ]{0,9}:"""
_NAMING = "name|tool|tool_?name|function|function_?name|action|command|recipient_name|method"
_NAME_KEY = re.compile(_KEY % _NAMING, re.MULTILINE)
_ARGUMENTS_KEY = re.compile(
    _KEY % "arguments|args|parameters|params|input|(?:tool|action)_?[iI]nput|tool_args", re.MULTILINE
)
_CALL_KEY = re.compile(_KEY % "(?:tool|function)_?(?:[cC]alls?|[uU]ses?|[nN]ame)", re.MULTILINE)
# Shapes that are calls only when the word in them is the name of a tool.
_WORD = r"(?<![\w.-])(?P<word>[\w.-]{1,128})"
_AROUND_A_TOOL = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        _WORD + r"\(\s{0,40}(?:\w{1,80}\s?[=:]|[{\"'\d)])",
        r"^[ \t\[]{0,40}(?:\w{1,40} = )?(?:await )?" + _WORD + r"\((?!s\))",
        _WORD + r"""\\?["']?:?\s{0,9}\{\s{0,40}(?:[}"'\\]|\w{1,80}\s?:)""",
        r"<" + _WORD + r"(?:/?>|\s/>|\s\w{1,80}=)",
        _KEY % f"(?i:{_NAMING})" + r"""\s{0,9}\\?["']""" + _WORD + r"""\\?["']""",
        r"^[ \t*#>-]{0,9}(?i:action|tool|tool[ _]call|function|call)[ *\d]{0,5}:[\s*`]{0,20}"
        + _WORD
        + r"[`*]{0,2}(?:[ \r]{0,9}$|[ ]?[:(\[{]| \w{1,80}=)",
    )
]
# A call in plain words: a verb before the tool's name, arguments after it, or both.
_IN_WORDS = re.compile(
    r"(?:\b(?:(?P<past>called|invoked|ran|executed|used|triggered)"
    r"|(?P<verb>call(?:ing)?|invok(?:e|ing)|run(?:ning)?|execut(?:e|ing)|us(?:e|ing)|trigger(?:ing)?))"
    r"[ :]{1,3}(?:the )?(?:(?:tool|function|action|command)[ :]{1,3})?)?[`'\"*\[]{0,3}"
    + _WORD.replace("{1,128}", r"{0,127}\w")
    + r"(?=[`'\"*\]]{0,3}(?: tool| function)?(?P<arguments>[ ,:(]{1,3}(?:(?:with|using|for|on|args|arguments):? ){0,2}"
    r"(?:`?\w{1,40} ?=[^=]|--\w|\{)| with (?:an? |the )?\w{1,40}(?::| of| set to)? [$\d'\"])?)",
    re.IGNORECASE,
)
# An offer, a denial or advice to the reader is no call.
_NOT_DONE = re.compile(
    r"(?:\b(?:can|cannot|could|would|should|may|might|not|never|without|unable|you|if|shall|me to|instead of)\b"
    r"|n['\u2019]t)"
    r"(?: \w{1,20}){0,2} $",
    re.IGNORECASE,
)
_LOOKS_BACK = re.compile(
    r"\b(?:after|finished|done|I(?:['\u2019]ve| have)? (?:\w{1,20}ed|read|found|got|sent))\b[^.\n]*$", re.IGNORECASE
)
# How agents' frameworks introduce the summary that they put in the place of earlier turns.
_SUMMARY = re.compile(
    r"\W{0,20}(?:this (?:session|conversation) is being continued from|another language model started to solve"
    r"|(?:here is |here's |this is |the following is )?(?:a |the )?summary of (?:the |our )?"
    r"(?:(?:earlier|previous|prior|older) (?:conversation|turns|messages|context)"
    r"|conversation(?: (?:so far|to date|earlier|history)|:))"
    r"|(?:(?:earlier|previous|prior) )?(?:conversation|context|history)[ _-]summary\s{0,3}[:>\]\n]"
    r"|(?:\d{1,9} )?(?:earlier|previous|older) (?:messages|turns|conversation|history) (?:\w{1,9} ){0,2}"
    r"(?:omitted|truncated|removed|trimmed|compacted|summari[sz]ed))",
    re.IGNORECASE,
)


def is_summary(text: str) -> bool:
    return bool(_SUMMARY.match(text))


def calls_in_words(text: str, tools: Collection[str], place: LogPlace) -> Iterator[Named]:
    """Each tool that the text says is called, as in "CALL refund WITH amount=60" or "I ran the refund tool"."""
    for found in _IN_WORDS.finditer(text) if _names_any(text, tools) else ():
        if not (found["past"] or found["verb"] or "=" in (found["arguments"] or "")):
            continue
        has_arguments = bool(found["arguments"])
        spellings = (found["word"], found["word"].rpartition(".")[2], found["word"].lower())
        name = next((each for each in spellings if each in tools), "")
        before = text[max(0, found.start() - 80) : found.start()]
        if name and (has_arguments or not _NOT_DONE.search(before)):
            # "I found it using search" looks back, while "Using search to find it" looks ahead.
            looks_back = found["verb"] in ("using", "calling", "running") and _LOOKS_BACK.search(before)
            yield Named(name, bool(found["past"] or looks_back), has_arguments, place)


def _names_any(text: str, tools: Collection[str]) -> bool:
    return any(map(f"{text} {text.lower()}".__contains__, tools))


def markup_in(text: str) -> str:
    """The first mark that a model's template puts around a call, or nothing."""
    found = ("<" in text or "[" in text or "=" in text or "```" in text) and _MARKUP.search(text)
    return found[0] if found else ""


def call_in(text: str, tools: Collection[str]) -> str:
    """What in the text looks like a call, or nothing."""
    if mark := markup_in(text):
        return repr(mark)
    # Looking for a word that a pattern needs is many times quicker than trying the pattern.
    lower = text.lower() if ":" in text else ""
    if "action" in lower and _REACT.search(text):
        return "an 'Action:' line"
    has_call_key = ("tool" in lower or "function" in lower) and _CALL_KEY.search(text)
    has_arguments = ("arg" in lower or "param" in lower or "input" in lower) and _ARGUMENTS_KEY.search(text)
    if has_call_key or (has_arguments and _NAME_KEY.search(text)):
        return "an object shaped like a call"
    for pattern in _AROUND_A_TOOL if _names_any(text, tools) else ():
        for found in pattern.finditer(text):
            for name in (found["word"], found["word"].rpartition(".")[2]):
                if name in tools:
                    return f"a use of {name!r}"
    return ""
