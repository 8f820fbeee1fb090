"""Claude Code's session logs and its `stream-json` output: which lines are bookkeeping, and which calls they imply.

The format is not documented. The names come from logs of version 2.1.358 and from public descriptions of earlier ones.
A type that is not listed here is unread, like anything else that is not known.
"""

from __future__ import annotations

from collections import defaultdict

from policyfuzz.base.text import names_in
from policyfuzz.formats.tools.credentials import redact
from policyfuzz.formats.tools.sources import members, text_of
from policyfuzz.formats.transcripts.events import LogPlace, Unread
from policyfuzz.formats.transcripts.gaps import ADD_THEM
from policyfuzz.formats.transcripts.vocabulary import Fields, first_of, kind_of, listed

_BOOKKEEPING = names_in("""
    summary ai-title custom-title tag last-prompt task-summary agent-name agent-color agent-setting mode
    permission-mode pr-link frame-link worktree-state bridge-session relocated cost-state atis-latch queue-operation
    file-history-snapshot file-history-delta attribution-snapshot content-replacement speculation-accept
    marble-origami-commit marble-origami-snapshot fork-context-ref artifact-autoreact-ledger artifact-comment-monitor
    api-request api-request-route api-request-shape api-request-blob call-started tools-used
    rate_limit_event tool_progress tool_use_summary auth_status prompt_suggestion
""")
# Lines of these types are bookkeeping only if their subtype is one of these.
_SUBTYPES = {
    "attachment": names_in("""
        environment model date date_change session_context remote_session_change prompt_snapshot instructions
        output_style companion_intro file directory edited_text_file edited_image_file already_read_file pdf_reference
        compact_file_reference selected_lines_in_ide opened_file_in_ide nested_memory relevant_memories diagnostics
        mcp_resource agent_mention queued_command command_permissions structured_output read_truncation_notice
        skill_listing skill_discovery dynamic_skill invoked_skills deferred_tools_delta deferred_tools_record
        agent_listing_delta mcp_instructions_delta plan_mode plan_mode_reentry plan_mode_exit plan_file_reference
        auto_mode auto_mode_exit ultrathink_effort goal_status task_status todo todo_reminder task_reminder
        silent_turn_reminder total_tokens_reminder verify_plan_reminder compaction_reminder critical_system_reminder
        token_usage output_token_usage budget_usd max_turns_reached hook_success hook_cancelled hook_blocking_error
        hook_non_blocking_error hook_error_during_execution hook_additional_context hook_permission_decision
        hook_stopped_continuation hook_system_message async_hook_response
    """),
    "progress": names_in("""
        hook_progress bash_progress powershell_progress mcp_progress agent_progress skill_progress query_update
        search_results_received waiting_for_task
    """),
    "system": names_in("""
        init status informational local_command turn_duration away_summary bridge_status api_error api_retry
        compact_boundary microcompact_boundary stop_hook_summary hook_started hook_progress hook_response memory_saved
        scheduled_task_fire permission_retry permission_denied agents_killed session_state_changed thinking_tokens
        task_started task_progress task_updated task_notification
    """),
}
# The fields beside a message that describe it, or the result in it. Others are read like any unknown field.
_ENVELOPE = names_in("""
    toolUseResult toolResultParts toolResultMeta toolLimits toolDenialKind permissionDecision permissionDenials
    turnPosition origin todos imagePasteIds forkedFrom mcpMeta quotaLimits summarizeMetadata subagentStats
    attributionAgent attributionSkill attributionMcpTool attributionMcpServer agentName slug
""")
_DELEGATING_TOOLS = ("Agent", "Task", "Workflow")
_MERGE_THEM = "merge the lines of the session's log and of its subagents/agent-*.jsonl files, sorted by 'timestamp'"


def is_line(node: Fields) -> bool:
    kind = kind_of(node)
    if kind in ("user", "assistant"):
        return isinstance(node.get("message"), dict)
    if kind in ("system", "result"):
        return "subtype" in node
    # Another program's log may use a plain word such as "summary" for something else.
    is_distinct = "-" in kind or kind in node.keys() & _SUBTYPES or node.keys() & {"sessionId", "uuid", "leafUuid"}
    return bool((kind in _BOOKKEEPING or kind in _SUBTYPES) and is_distinct and "role" not in node)


def is_bookkeeping(line: Fields) -> bool:
    return kind_of(line) in _BOOKKEEPING or subtype_of(line) in _SUBTYPES.get(kind_of(line), ())


def subtype_of(line: Fields) -> str:
    return text_of(line.get("subtype")) or kind_of(_payload(line))


def without_envelope(line: Fields) -> Fields:
    """What remains to be read of a line. `SessionLog` checks a `call-started` line against the call that it repeats."""
    dropped = _ENVELOPE | {"name", "input"} if kind_of(line) == "call-started" else _ENVELOPE
    return {key: value for key, value in line.items() if key not in dropped}


class SessionLog:
    """Give `note` each line in order, then ask for the `gaps`: signs of calls that the log does not hold."""

    def __init__(self) -> None:
        self._calls: dict[str, Fields] = {}  # the tool_use blocks, by id
        self._delegated: dict[str, tuple[LogPlace, Fields]] = {}  # by the id of the call: what its result says
        self._calls_under: dict[str, set[str]] = defaultdict(set)  # by a subagent's id, or that of the call to it
        self._mentions: list[tuple[LogPlace, Fields]] = []  # of a call by its id, its name or both
        self._first_line: dict[bool, LogPlace] = {}  # by whether it is a subagent's
        self._spoken_in: set[str] = set()  # the sessions in which the model has answered
        self._cut: list[Unread] = []

    def note(self, line: Fields, place: LogPlace) -> None:
        kind, payload = kind_of(line), _payload(line)
        if kind in ("user", "assistant"):
            self._first_line.setdefault(line.get("isSidechain") is True, place)
            owner = first_of(line, "parentToolUseId", "agentId") or ("sidechain" if line.get("isSidechain") else "")
            self._note_message(line, owner, place)
        elif kind == "progress" and "message" in payload:
            self._note_message(members(payload["message"]), first_of(line, "parentToolUseID"), place)
        elif kind == "call-started":
            self._mentions.append((place, line | {"id": line.get("toolUseId")}))
        elif kind == "tools-used":
            self._mentions += [(place, {"name": name}) for name in listed(line.get("tools", []))]
        elif "ToolUse" in text_of(payload.get("hookEvent")) or subtype_of(line) in ("bash_progress", "mcp_progress"):
            self._mentions.append((place, {"id": line.get("parentToolUseID", payload.get("toolUseID"))}))
        elif "toolUseId" in line:
            self._mentions.append((place, {"id": line["toolUseId"]}))
        self._mentions += [
            (place, {"id": members(each).get("toolUseId")}) for each in listed(line.get("permissionDenials", []))
        ]
        if kind == "assistant":
            self._spoken_in.add(place.session)
        # Compaction leaves the earlier lines in the file. They are lost only if the log starts after it.
        is_compaction = line.get("isCompactSummary") or subtype_of(line) == "compact_boundary"
        if is_compaction and place.session not in self._spoken_in and not self._cut:
            self._cut = place.unread("a summary stands for earlier turns that are not in the log", ADD_THEM)

    def _note_message(self, line: Fields, owner: str, place: LogPlace) -> None:
        under_owner = self._calls_under[owner]
        result = members(line.get("toolUseResult"))
        for block in map(members, listed(members(line.get("message")).get("content"))):
            identifier = first_of(block, "toolUseId", "id")
            if kind_of(block) == "tool_use":
                self._calls[identifier] = block
                under_owner.add(identifier)
                if block.get("name") in _DELEGATING_TOOLS:
                    self._delegated.setdefault(identifier, (place, {}))
            elif kind_of(block) == "tool_result" and result.keys() & {"agentId", "totalToolUseCount"}:
                self._delegated[identifier] = (place, result)
            elif (
                kind_of(block) == "tool_result" and members(line.get("permissionDecision")).get("decision") == "reject"
            ):
                self._delegated.pop(identifier, None)

    def gaps(self) -> list[Unread]:
        found = [*self._cut, *self._missing_calls()[:1], *self._missing_subagents()]
        if self._first_line.keys() == {True}:
            found += self._first_line[True].unread("this is a subagent's log, without its session's", _MERGE_THEM)
        return found

    def _missing_calls(self) -> list[Unread]:
        found = []
        names = {text_of(each.get("name")) for each in self._calls.values()}
        for place, mention in self._mentions:
            call, name = self._calls.get(first_of(mention, "id")), first_of(mention, "name")
            if (call is None and first_of(mention, "id")) or (name and name not in names):
                found += place.unread("the line tells of a call that is not in the log", ADD_THEM)
            elif call and any(mention.get(key, call.get(key)) != call.get(key) for key in ("name", "input")):
                remedy = "copy this line's 'name' and 'input' into the call, since they are what ran"
                found += place.unread("the call was started with other arguments than the model gave", remedy)
        return found

    def _missing_subagents(self) -> list[Unread]:
        found = []
        unclaimed = len(self._calls_under.get("sidechain", ()))  # early versions wrote them inline, with no id
        claimed: dict[str, int] = defaultdict(int)  # a subagent that is resumed has several results
        for identifier, (place, result) in self._delegated.items():
            agent, count = first_of(result, "agentId"), result.get("totalToolUseCount")
            owner = next((each for each in (identifier, agent) if each and each in self._calls_under), "")
            if type(count) is not int:
                is_whole = bool(owner)
            elif owner:
                claimed[owner] += count
                is_whole = claimed[owner] <= len(self._calls_under[owner])
            else:
                is_whole, unclaimed = count <= unclaimed, max(0, unclaimed - count)
            if not is_whole:
                who = f"the subagent {redact(agent)[:60]!r}" if agent else "a subagent"
                found += place.unread(f"the calls of {who} are kept elsewhere", _MERGE_THEM)
        return found


def _payload(line: Fields) -> Fields:
    return members(line.get("attachment", line.get("data")))
