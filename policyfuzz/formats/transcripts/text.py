"""Notice a call that a model wrote as text. It is not parsed: only the agent's own parser knows what it ran."""

from __future__ import annotations

import re
from collections.abc import Collection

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


def markup_in(text: str) -> str:
    """The first mark that a model's template puts around a call, or nothing."""
    found = _MARKUP.search(text)
    return found[0] if found else ""


def call_in(text: str, tools: Collection[str]) -> str:
    """What in the text looks like a call, or nothing."""
    if mark := markup_in(text):
        return repr(mark)
    if _REACT.search(text):
        return "an 'Action:' line"
    if _CALL_KEY.search(text) or (_NAME_KEY.search(text) and _ARGUMENTS_KEY.search(text)):
        return "an object shaped like a call"
    for pattern in _AROUND_A_TOOL:
        for found in pattern.finditer(text):
            for name in (found["word"], found["word"].rpartition(".")[2]):
                if name in tools:
                    return f"a use of {name!r}"
    return ""
