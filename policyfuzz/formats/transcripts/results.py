"""What a log holds of a call's result: the tool's own answer, out of the wrapping that each format puts around it."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from policyfuzz.formats.tools.outcomes import Outcome, outcome_of, result_data
from policyfuzz.formats.tools.sources import members, text_of
from policyfuzz.formats.transcripts.vocabulary import INERT_TYPES, MEDIA_KEYS, TEXT_TYPES, Fields, kind_of, listed
from policyfuzz.language.spec import Action

_ANSWER_KEYS = ("content", "output", "result", "response")
_ERROR_STATES = ("error", "failed", "output-error")
_ERROR_OUTPUTS = ("error-text", "error-json", "execution-denied")  # of the AI SDK
_BOX_KEYS = ("result", "output", "content", "error")
# What the guard tells an agent. Only its own sentences count: any other could be an outsider's text that a tool read.
_REFUSAL = re.compile(
    r"This call was not made: (a person refused this call|a permission denies it|no permission allows it"
    r"|it would go over a budget|it needs a person's approval|the policy has no such tool"
    r"|something that the tool requires is not true|it would take a value out of its range"
    r"|it depends on something that the guard does not know)\."
)


@dataclass(frozen=True, slots=True)
class RecordedResult:
    """`value` is None if the log does not show it. `is_error` is the framework's own status, as after an exception.

    `may_be_boxed` says that the format wants an object, so that any other answer is put under a key.
    """

    value: Any = None
    is_error: bool = False
    may_be_boxed: bool = False
    is_refusal: bool = False  # the framework says that a person or a guard refused the call

    def outcome(self, action: Action) -> Outcome:
        result = self._unboxed([action.outcome.path[:1]] if action.outcome else [])
        if result.is_error or (result.value is None and action.can_fail):
            return Outcome.NEITHER
        return outcome_of(action, result.value)

    def data(self, action: Action) -> Any:
        """A successful result as the plain data in which `returns` looks for cells."""
        return result_data(action, self._unboxed([each.value.paths[0][:1] for each in action.returns]).value)

    def _unboxed(self, heads: Collection[tuple[str, ...]]) -> RecordedResult:
        """A key at which one of the model's paths begins is no box."""
        if self.may_be_boxed and isinstance(self.value, dict) and len(self.value) == 1:
            [(key, value)] = self.value.items()
            if key in _BOX_KEYS and (key,) not in heads:
                return RecordedResult(value, is_error=key == "error")
        return self


NO_RESULT = RecordedResult()


def result_in(node: Fields) -> RecordedResult:
    """From a tool's message or part, or from a call that carries its own result."""
    key = next((each for each in _ANSWER_KEYS if each in node), "")
    value = node.get(key)
    is_error = bool(node.get("isError") or node.get("errorText") or node.get("error"))
    is_error |= kind_of(node) == "tool-error" or any(node.get(each) in _ERROR_STATES for each in ("status", "state"))
    is_error |= node.get("outcome") in ("failed", "denied")  # Pydantic AI
    if key == "output" and isinstance(value, dict) and value.keys() <= {"type", "value", "reason", "providerOptions"}:
        is_error |= kind_of(value) in _ERROR_OUTPUTS
        value = value.get("value") if kind_of(value) in ("text", "json", "content") else value
    is_refusal = node.get("outcome") == "denied" or (is_error and kind_of(members(value)) == "execution-denied")
    value = _without_blocks(value)
    is_refusal |= isinstance(value, str) and bool(_REFUSAL.fullmatch(value))
    return RecordedResult(value, is_error, may_be_boxed=key == "response", is_refusal=is_refusal)


def text_result(text: str, *, is_error: bool = False) -> RecordedResult:
    return RecordedResult(text, is_error, is_refusal=bool(_REFUSAL.fullmatch(text)))


def mcp_result(result: Fields) -> RecordedResult:
    """Only the parts that the protocol defines, so that a server's additions cannot make it look like plain data."""
    texts = [each for each in listed(result.get("content")) if kind_of(members(each)) == "text"]
    return RecordedResult(
        {key: result[key] for key in ("isError", "structuredContent") if key in result} | {"content": texts}
    )


def _without_blocks(value: Any) -> Any:
    """The text or the data in a list of content blocks, or None if it has data beside something else."""
    blocks = [members(each) for each in value] if isinstance(value, list) else []
    if any(each.keys() == {"json"} for each in blocks):
        return blocks[0]["json"] if len(blocks) == 1 else None
    # Bedrock's blocks have no type, and are known by their one field.
    kinds = [next(iter(each)) if len(each) == 1 else kind_of(each) for each in blocks]
    if TEXT_TYPES.intersection(kinds) and all(kind in TEXT_TYPES | INERT_TYPES | MEDIA_KEYS for kind in kinds):
        return "\n".join(text_of(each["text"]) for each in blocks if "text" in each)
    return value


def agreed(earlier: RecordedResult | None, later: RecordedResult) -> RecordedResult:
    """Where a log gives one call two different results, it shows neither."""
    if earlier is None or earlier == later:
        return later
    return RecordedResult(is_error=earlier.is_error or later.is_error)
