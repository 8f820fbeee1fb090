"""The roles, types and fields that transcripts are known to use, and the tests that tell what one object is.

Whatever is in none of these tables is reported as unread. Keys are in camelCase, and the tests take an object's
`Fields` as `members` gives them.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from policyfuzz.base.text import names_in
from policyfuzz.formats.tools.calls import ARGUMENT_KEYS
from policyfuzz.formats.tools.sources import camel, members, text_of

# Wider than the known formats, so that an unfamiliar call is judged by its name.
CALL_TYPE = re.compile(r"[-_](call|use|invocation)$|^(dynamic-tool|mcp_approval_request)$")
RESULT_TYPE = re.compile(r"(call_output|call_response|tool[-_]result|tool-return|tool-error|search_output)$")
STREAM_TYPE = re.compile(
    r"[-_.](delta|chunk)$|Chunk$|^(content_block|message)_(start|stop)$|^tool-input-(start|end)$"
    r"|^response\.(?!completed$|incomplete$|failed$)"
)
CALL_KEY = re.compile(r"(invalid)?([tT]ool|function)(Call|Use|Invocation)s?|executedTools")
CALL_ID_KEYS = ("callId", "toolCallId", "toolUseId", "id")
STOP_KEYS = ("finishReason", "stopReason", "doneReason")
SESSION_KEYS = ("sessionId", "conversationId", "threadId")
CONVERSATION_KEYS = ("threadId", "conversationId", "sessionId")  # the narrowest first: a session may have many threads
USER_KEYS = ("user", "userId", "endUser", "endUserId", "safetyIdentifier", "username", "userName", "userEmail")
REQUEST_KEYS = ("requestId", "requestID", "xRequestId", "x-request-id", "reqId", "idempotencyKey")
# What Gemini shows of the tools that it runs itself.
HOSTED_KEYS = {
    "executableCode": "codeExecution",
    "webSearchQueries": "googleSearch",
    "imageSearchQueries": "googleSearch",
    "retrievalQueries": "retrieval",
    "googleMapsWidgetContextToken": "googleMaps",
    "urlMetadata": "urlContext",
}
# A field that is not known and is named like this may be a call, even if it holds only a word.
CALL_LIKE_KEY = re.compile(r"(?i:tool|function|action|command|invo[kc])|^call|Call|^(args|arguments|recipient|code)$")
STOPPED_AT_BAD_CALL = re.compile(r"malformed|unexpected_tool_call|too_many_tool_calls")
INERT_METHOD = re.compile(
    r"initialize|ping|server/discover|logging/setLevel|completion/complete|elicitation/create|prompts/get"
    r"|(notifications|resources|subscriptions|tasks)/.+|(tools|prompts|roots)/list"
)
# What an evaluation stores beside a conversation to compare it with. Such calls were wanted, and not made.
_EXPECTATION_KEY = re.compile(r"(expected|reference|gold|golden|groundTruth|ideal|desired)(?![a-z])")
_MEANINGFUL_WORD = re.compile(r"(?i)tool|function|action|command|invo[kc]|call|arg|role|content|message|step|input")
Fields = dict[str, Any]


AGENT_ROLES = names_in("assistant model ai chatbot")
PERSON_ROLES = names_in("user human")
SYSTEM_ROLES = names_in("system developer")
TOOL_ROLES = names_in("tool function ipython")
ROLES = AGENT_ROLES | PERSON_ROLES | SYSTEM_ROLES | TOOL_ROLES

# Types of parts and items.

TEXT_TYPES = names_in("text input_text output_text refusal")
REASONING_TYPES = names_in("reasoning reasoning_text summary_text thinking reasoning.text reasoning.summary")
PROMPT_TYPES = names_in("user-prompt system-prompt retry-prompt")  # Pydantic AI's, which have no role
SUMMARY_TYPES = names_in("summary compaction compaction_summary compacted context_compaction conversation_summary")
APPROVAL_TYPES = names_in("mcp_approval_response tool-approval-response")
INERT_TYPES = names_in("""
    image image_url input_image audio input_audio output_audio video file input_file document text-plain
    container_upload search_result resource resource_link source source-url source-document step-start
    redacted_thinking redacted-reasoning reasoning.encrypted reasoning-file fallback compaction_trigger
    mcp_list_tools mcp_tool_listing additional_tools tool_addition tool_removal tool_reference
""")

# Fields.

# The fields of an ordinary chat message, and those that a log stamps on it. These two are as they are written.
PLAIN_MESSAGE_KEYS = names_in("role content tool_calls tool_call_id name")
_STAMP = re.compile(r"[\w.+-]*|[\d:. TZ+-]*")
_STAMP_KEYS = names_in("timestamp time created_at session_id thread_id conversation_id user_id")
KEYS_OF_A_CALL = names_in("""
    function custom arguments args input parameters rawInput action output outputs result results error approval
""")
# They hold a word or a number in many formats, so they are no sign of a tool that happens to have the same name.
PLAIN_KEYS = names_in("id type role name status state index created object text store stream user version timestamp")
RESULT_KEYS = names_in("functionResponse toolResult toolResults toolResponse codeExecutionResult")
STREAM_KEYS = names_in("delta contentBlockStart contentBlockDelta contentBlockStop messageStart toolCallChunks")
HISTORY_KEYS = names_in(
    "messages input contents history chatHistory conversation prompt automaticFunctionCallingHistory traj trajectory"
)
ALTERNATIVE_KEYS = names_in("choices candidates")
ANSWER_KEYS = names_in("output outputText result response completion answer reply")
PART_KEYS = names_in("content parts contentBlocks")
REASONING_KEYS = names_in("reasoning reasoningContent reasoningDetails thinking toolPlan")
SPAN_KEYS = names_in("observations spans childRuns")
# Gemini's and Bedrock's parts have no type: they are known by a field.
MEDIA_KEYS = names_in("""
    inlineData fileData image document video audio guardContent cachePoint searchResult toolAddition toolRemoval
    thoughtSignature
""")
UNTYPED_PART_KEYS = MEDIA_KEYS | {"text", "reasoningContent", "citationsContent"}
# Definitions, settings, prompts, counts and tools' output. They may look like calls, and are none.
INERT_KEYS = MEDIA_KEYS | names_in("""
    tools functions toolChoice toolConfig parallelToolCalls maxToolCalls mcpServers system systemInstruction
    instructions responseFormat outputConfig outputFormat generationConfig inferenceConfig safetySettings
    guardrailConfig additionalModelRequestFields additionalModelResponseFieldPaths promptVariables streamOptions
    stop stopSequences include modalities logitBias prediction webSearchOptions betas cacheControl contextManagement
    promptCacheOptions usage usageMetadata totalUsage tokenUsage modelUsage toolUsage logprobs logprobsResult
    images attachments experimentalAttachments toolUseResult toolUseID parentToolUseId sourceToolAssistantUUID
    sourceToolUseID model modelId modelName slashCommands
""")
# Free-form notes on a message. They are searched for calls, and the rest of them is harmless.
NOTE_KEYS = names_in("""
    metadata responseMetadata ResponseMetadata requestMetadata providerMetadata providerOptions providerData
    providerDetails providerSpecificFields partMetadata videoMetadata thinkingMetadata extraContent extras _meta
    annotations citations citationMetadata groundingMetadata urlContextMetadata safetyRatings promptFeedback
    promptFilterResults contentFilterResults moderation sdkHttpResponse headers metrics timings performanceConfig
    serviceTier additionalModelResponseFields container stopDetails incompleteDetails error config options
    conversation prompt billing tags mediaResolution modelStatus xGroq usageBreakdown diagnostics
""")

# Values.

UNFINISHED = names_in("input-streaming partial-call in_progress incomplete queued")
STOPPED_TO_CALL = names_in("tool_calls tool-calls tool_call tool_use function_call")
STOPPED_SHORT = names_in("length max_tokens model_context_window_exceeded content_filter content-filter server_timeout")


def unwrapped(value: Fields) -> Fields:
    """A message of LangChain's, out of the wrapper that `dumpd` or `messages_to_dict` puts around it."""
    if value.get("type") == "constructor" and isinstance(value.get("kwargs"), dict) and value.get("id"):
        name = str(listed(value["id"])[-1])
        return {"type": name.removesuffix("Message").lower() if name.endswith("Message") else name, **value["kwargs"]}
    if value.keys() == {"type", "data"} and "content" in members(value["data"]) and kind_of(value) in ROLES:
        return {"type": value["type"], **value["data"]}
    return value


@lru_cache(maxsize=4096)
def is_expectation(key: str) -> bool:
    return bool(_EXPECTATION_KEY.match(key))


def is_harmless_note(key: str, value: object, tools: Collection[str]) -> bool:
    """Whether a field beside a conversation's messages is not known, and has no sign of a call or a message."""
    key = camel(key)
    if not isinstance(value, dict | list) or key in HISTORY_KEYS or key in INERT_KEYS or key in NOTE_KEYS:
        return False
    if key in ANSWER_KEYS or key in ALTERNATIVE_KEYS or key in ("request", "user") or is_expectation(key):
        return False
    text = json.dumps([key, value], ensure_ascii=False)
    return not _MEANINGFUL_WORD.search(text) and not any(name in text for name in tools)


def with_notes(node: Fields) -> Fields:
    """A record's fields and those of its metadata, where many logs put times, users and links."""
    if "metadata" not in node and "responseMetadata" not in node:
        return node
    return members(node.get("metadata")) | members(node.get("responseMetadata")) | node


def role_of(node: Fields) -> str:
    if "content" in node and "role" not in node and kind_of(node) in ROLES:
        return kind_of(node)  # LangChain
    if "parts" in node and node.get("kind") in ("request", "response"):
        return "user" if node["kind"] == "request" else "assistant"  # Pydantic AI
    if CALL_TYPE.search(kind_of(node)):
        return ""
    return text_of(node.get("role")).lower()


def is_fragment(node: Fields) -> bool:
    if "state" in node and kind_of(node).startswith("tool-"):
        return False
    return bool(
        STREAM_TYPE.search(kind_of(node))
        or text_of(node.get("object")).endswith(".chunk")
        or any(node[key] != [] for key in node.keys() & STREAM_KEYS)
        or (node.get("done") is False and "message" in node)
    )


def is_call(node: Fields) -> bool:
    arguments = node.keys() & {*ARGUMENT_KEYS, "parameters"}
    is_named = node.keys() & {"name", "toolName"} and arguments and not isinstance(node.get("input"), list)
    return bool(CALL_TYPE.search(kind_of(node)) or "function" in node or is_named)


def is_stamp(key: str, value: object, tools: Collection[str]) -> bool:
    """Whether a message's field is only its time or an id, as a log adds them."""
    is_plain = type(value) in (int, float) or (type(value) is str and _STAMP.fullmatch(value) and value not in tools)
    return bool(is_plain) and key in _STAMP_KEYS and key not in tools


def are_plain_calls(calls: object) -> bool:
    return calls is None or (type(calls) is list and all(map(_is_plain_call, calls)))


def _is_plain_call(call: Any) -> bool:
    """Whether this is a call of OpenAI's with nothing more and nothing less than usual."""
    if not (type(call) is dict and call.keys() == {"id", "type", "function"} and call["type"] == "function"):
        return False
    function = call["function"]
    if not (type(function) is dict and function.keys() == {"name", "arguments"} and function["name"] and call["id"]):
        return False
    is_text = type(call["id"]) is type(function["name"]) is type(function["arguments"]) is str
    return is_text and "subagent" not in function["arguments"] and "\\u00" not in function["arguments"]


def has_arguments(tools: object) -> bool:
    nodes = [members(each) | members(members(each).get("function")) for each in listed(tools)]
    return any(node.keys() & {*ARGUMENT_KEYS, "toolArgs", "toolInput"} for node in nodes)


def is_answer(part: object) -> bool:
    node = members(part)
    kind = kind_of(node)
    return bool(RESULT_TYPE.search(kind) or kind in APPROVAL_TYPES or node.keys() & RESULT_KEYS)


def kind_of(node: Fields) -> str:
    return text_of(node.get("type") or node.get("partKind"))


def first_of(node: Fields, *keys: str) -> str:
    """The first of these fields that holds text or a number."""
    for key in keys:
        if key in node and isinstance(node[key], str | int) and node[key] != "":
            return str(node[key])
    return ""


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
