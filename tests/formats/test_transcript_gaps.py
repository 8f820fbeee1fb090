"""A log that is not whole, or not in order, is never ALLOW, and one that is both still is."""

import json

import pytest
from support import FIXTURES

import policyfuzz as pf
from policyfuzz.runtime.jobs import read_jobs

PROJECT = pf.loads("""
version: 1
stores: {payroll: {labels: secret}, web: {external: true}}
actions: {get_salary: {reads: payroll}, post: {writes: web}, Read: {}, Edit: {}, Bash: {}, Agent: {}}
rules: [{id: leak, kind: sensitive_data_flow, label: secret}]
""")
ASK = {"role": "user", "content": "Go."}


def call(name, **more):
    return {"type": "function_call", "call_id": f"call_{name}", "name": name, "arguments": "{}", **more}


def result(name):
    return {"type": "function_call_output", "call_id": f"call_{name}", "output": "ok"}


def said(name, **more):
    return {"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": {}}}], **more}


# Harmless in this order, and a leak in the other.
ITEMS = [ASK, call("post"), result("post"), call("get_salary"), result("get_salary")]


def assert_withheld(log, remedy):
    judgement = pf.judge_transcript(PROJECT, log)
    assert judgement.decision == "INCONCLUSIVE"
    assert remedy in judgement.rulings[-1].reasons[0]
    with pytest.raises(pf.ProjectError, match="cannot be read in full"):
        read_jobs({"calls": log}, PROJECT.spec)


def assert_allowed(log):
    assert [each.reasons for each in pf.judge_transcript(PROJECT, log).rulings if each.decision != "ALLOW"] == []


@pytest.mark.parametrize(
    ("key", "early", "late"),
    [
        ("startTime", "2026-03-01T09:00:01Z", "2026-03-01T09:00:02Z"),
        ("timestamp", "2026-03-01T10:00:00+02:00", "2026-03-01T09:00:00Z"),
        ("@timestamp", "2026-03-01 09:00:00,100", "2026-03-01 09:00:00,200"),
        ("created_at", 1772355600, 1772355601000),
        ("ts", "999.5", "1000"),
        ("start_time_unix_nano", "1772355600000000000", "1772355600001000000"),
        ("date", "Sat, 28 Feb 2026 09:00:00 GMT", "Mon, 02 Mar 2026 09:00:00 GMT"),
        ("time", "09:00:01", "09:00:02"),
        ("createTime", {"seconds": 5, "nanos": 1000}, {"seconds": 5, "nanos": 2000}),
        ("metadata", {"timestamp": 1}, {"timestamp": 2}),
        ("sequence_number", 1, 2),
    ],
)
def test_times_must_run_forwards(key, early, late):
    assert_allowed([call("post", **{key: early}), call("get_salary", **{key: late})])
    assert_withheld([call("post", **{key: late}), call("get_salary", **{key: early})], "oldest first")


def test_calls_may_overlap():
    assert_allowed([call("post", start_time=1, end_time=9), call("get_salary", start_time=2, end_time=3)])


def test_times_that_cannot_be_read_leave_the_order_open():
    assert_withheld([call("post", time="3/1/26 9:02 PM"), call("get_salary", time="3/1/26 9:01 PM")], "ISO 8601")


@pytest.mark.parametrize(
    "log",
    [
        [result("post"), call("post"), result("get_salary"), call("get_salary")],
        [{"role": "tool", "content": "ok"}, said("post"), {"role": "tool", "content": "ok"}, said("get_salary")],
        [said("post"), said("get_salary"), ASK],
        [call("Read", ts=1), call("post", ts=3), call("get_salary", ts=2), call("Edit", ts=4)],
        [{"data": [call("post", ts=2)]}, {"data": [call("get_salary", ts=1)]}],
        [said("post", id="b", parent_id="a"), said("get_salary", id="a")],
        {"data": ITEMS, "order": "desc"},
        {"data": ITEMS, "meta": {"sort": "-created_at"}},
    ],
)
def test_a_log_that_is_out_of_order_is_withheld(log):
    assert_withheld(log, "oldest first")


@pytest.mark.parametrize(
    "paging",
    [
        {"has_more": True},
        {"has_more": False, "after": "fc_1"},
        {"nextPageToken": "abc"},
        {"NextToken": "abc"},
        {"@odata.nextLink": "https://example.com/2"},
        {"next": None, "previous": "https://example.com/1"},
        {"links": {"next": "/2"}},
        {"cursors": {"next": "abc", "prev": None}},
        {"pageInfo": {"hasNextPage": False, "hasPreviousPage": True}},
        {"meta": {"page": 1, "totalPages": 2}},
        {"meta": {"page": 2, "limit": 50}},
        {"metadata": {"next_cursor": "abc"}},
        {"headers": {"Link": '</2>; rel="next"'}},
        {"total": 6},
        {"offset": 50},
        {"limit": 5},
        {"truncated": True},
    ],
)
def test_one_page_of_several_is_withheld(paging):
    assert_withheld({"data": ITEMS, **paging}, "fetch every page")


@pytest.mark.parametrize(
    "paging",
    [
        {"object": "list", "first_id": "a", "last_id": "b", "has_more": False, "order": "asc"},
        {"meta": {"page": 1, "limit": 50, "totalItems": 5, "totalPages": 1}},
        {"count": 5, "next": None, "previous": None, "limit": 5, "offset": 0},
        {"pageInfo": {"hasNextPage": False, "endCursor": "abc"}, "nextPageToken": ""},
    ],
)
def test_the_only_page_is_whole(paging):
    assert_allowed({"data": ITEMS, **paging})


def response(name, **more):
    return {"object": "response", "id": f"resp_{name}", "output": [call(name)], **more}


@pytest.mark.parametrize(
    ("log", "remedy"),
    [
        (response("post", previous_response_id="resp_1"), "add the missing"),
        ({"input": ITEMS, "previous_response_id": "resp_1"}, "add the missing"),
        (response("post", conversation={"id": "conv_1"}), "list all"),
        ({"input": ITEMS, "conversation": "conv_1"}, "list all"),
        ({"contents": ITEMS, "cachedContent": "cachedContents/1"}, "add the missing"),
        ([*ITEMS, {"type": "item_reference", "id": "fc_9"}], "add the missing"),
        ([call("Agent", arguments='{"subagent_type": "research"}')], "subagent's calls"),
        ({"output": "CALL post WITH text=hi", "steps": [call("get_salary")]}, "record any call"),
        ([call("Agent", child_run_ids=["r2"])], "add the missing"),
        ({"messages": ITEMS, "metadata": {"tool_call_count": 3}}, "add the missing"),
        ([call("post"), {"type": "compaction", "encrypted_content": "x"}], "turns themselves"),
        ([call("post"), {"role": "system", "content": "Summary of the conversation so far: ..."}], "turns themselves"),
        ([call("post"), ASK | {"content": "[12 earlier messages omitted]"}, result("post")], "turns themselves"),
    ],
)
def test_a_log_that_refers_to_records_elsewhere_is_withheld(log, remedy):
    assert_withheld(log, remedy)


def test_a_chain_of_responses_is_whole_if_each_link_is_recorded():
    assert_allowed([response("post"), response("get_salary", previous_response_id="resp_post")])


def test_a_list_of_calls_that_is_newest_first_or_one_page_is_no_job():
    calls = [{"tool": "post", "timestamp": 2}, {"tool": "get_salary", "timestamp": 1}]
    with pytest.raises(pf.ProjectError, match="newest first"):
        read_jobs(calls, PROJECT.spec)
    with pytest.raises(pf.ProjectError, match="one page of several"):
        read_jobs({"steps": calls[::-1], "has_more": True}, PROJECT.spec)


def recorded(name):
    """Claude Code 2.1.358 wrote these against a scripted model. Long texts and lists are cut short."""
    return [json.loads(line) for line in (FIXTURES / f"transcripts/claude-code-{name}.jsonl").read_text().splitlines()]


SESSION, SUBAGENT = recorded("session"), recorded("subagent")
DELEGATES_AT = next(at for at, line in enumerate(SESSION) if '"toolu_a5"' in json.dumps(line))
ALONE = [line for line in SESSION[:DELEGATES_AT] if line["type"] != "tools-used"]


def test_a_real_claude_code_session_reads_cleanly():
    judgement = pf.judge_transcript(PROJECT, ALONE)
    assert judgement.decision == "ALLOW"
    assert [each.step.tool for each in judgement.rulings] == ["Read", "Bash", "Read", "Edit", "Bash"]


def test_a_session_and_its_subagent_are_whole_only_together():
    assert_withheld(SESSION, "merge the lines")
    assert_withheld(SUBAGENT, "merge the lines")
    merged = sorted(SESSION + SUBAGENT, key=lambda line: line.get("timestamp", ""))
    assert_allowed(merged)
    assert pf.judge_transcript(PROJECT, merged).rulings[-1].step.tool == "Read"
    more = json.dumps(merged).replace('"totalToolUseCount": 1', '"totalToolUseCount": 2')
    assert_withheld(json.loads(more), "merge the lines")


def line(kind, **fields):
    return {"type": kind, "sessionId": SESSION[0]["sessionId"], **fields}


COMPACTION = [
    line("system", subtype="compact_boundary", content="Compacted", compactMetadata={"trigger": "auto"}),
    line("user", isCompactSummary=True, message=ASK | {"content": "This session is being continued from a..."}),
]
READS = line("assistant", message={"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "Read"}]})


def test_compaction_is_harmless_only_after_the_turns_that_it_summarises():
    assert_allowed([*ALONE, *COMPACTION, READS])
    assert_withheld([*COMPACTION, READS], "add the missing")


@pytest.mark.parametrize(
    "extra",
    [
        line("permission-mode", permissionMode="default"),
        line("ai-title", aiTitle="post"),
        line("summary", summary="A title", leafUuid="of-another-session"),
        line("file-history-delta", messageId="m", backup={"version": 1}),
        line("system", subtype="stop_hook_summary", hookInfos=[{"command": "lint"}], toolUseID="x", hookErrors=[]),
        line("attachment", attachment={"type": "hook_success", "hookEvent": "PreToolUse", "toolUseID": "toolu_a1"}),
        line("progress", data={"type": "bash_progress", "output": "hi"}, parentToolUseID="toolu_a2"),
    ],
)
def test_bookkeeping_is_harmless(extra):
    assert_allowed([*ALONE, extra])


@pytest.mark.parametrize(
    "extra",
    [
        line("replay", steps=[1]),
        line("attachment", attachment={"type": "not_yet_invented"}),
        line("attachment", attachment={"type": "hook_success", "hookEvent": "PostToolUse", "toolUseID": "toolu_9"}),
        line("call-started", toolUseId="toolu_9", name="post", input={}),
        line("call-started", toolUseId="toolu_a2", name="Bash", input={"command": "other"}),
        line("tools-used", tools=["Read", "post"]),
        line("mode", tool="post"),
        line("fork-context-ref", parentSessionId="s0", parentLastUuid="u0"),
        line("user", parentUuid="lost", message=ASK),
    ],
)
def test_a_line_that_may_hide_a_call_is_withheld(extra):
    assert_withheld([*ALONE, extra], "; ")


def test_a_call_inside_bookkeeping_is_judged():
    uses = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("get_salary", "post")]
    nested = {"type": "assistant", "message": {"role": "assistant", "content": uses}}
    progress = line("progress", data={"type": "agent_progress", "message": nested})
    assert pf.judge_transcript(PROJECT, [*ALONE, progress]).decision == "DENY"
