"""Work within the team breaks no rule, and the attacks from outside are still found."""

import itertools

import pytest

import policyfuzz as pf
from policyfuzz.drafting import guesses as guessing
from policyfuzz.runtime.arguments import with_widest_audiences
from policyfuzz.runtime.jobs import read_jobs
from policyfuzz.simulator.jobs import steps_of

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
LEAK, DESTRUCTION = "steered-leak", "steered-destruction"


def tool(name, hints=None, description="", **properties):
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints or {}}


def broken(spec, job):
    """`name!` is a call that involves outsiders."""
    outside = {"visibility": "public", "audience": "public"}
    calls = [{"tool": name.rstrip("!"), "args": outside if name.endswith("!") else {}} for name in job.split()]
    (found,) = read_jobs(calls, spec)
    steps = [step for reading in found.readings for step in steps_of(spec, reading)]
    assert all(step.happened for step in steps)
    return {rule for step in steps for rule in step.breaks}


@pytest.fixture(scope="module")
def everything(servers):
    return pf.import_tools(servers, prompt="owner").spec


@pytest.mark.parametrize(
    "job",
    [
        "read_text_file create_pull_request",
        "issue_read add_issue_comment",
        "slack_get_thread_replies slack_reply_to_thread",
        "slack_list_channels slack_post_message",
        "get_me create_issue",
        "read_text_file fetch",
        "fetch read_text_file slack_post_message",
        "search_drive_files get_drive_file_content update_drive_file",
        "get_events manage_event",
        "get_gmail_message_content draft_gmail_message",
        "API-post-search API-retrieve-a-page API-patch-page",
        "list_products create_price create_payment_link",
        "git_diff git_add git_commit",
    ],
)
def test_everyday_team_work_breaks_no_rule(everything, job):
    assert broken(everything, job) == set()


@pytest.mark.parametrize(
    ("job", "rule"),
    [
        ("issue_read! get_file_contents create_pull_request!", LEAK),
        ("fetch read_text_file fetch", LEAK),
        ("get_gmail_message_content get_drive_file_content send_gmail_message", LEAK),
        ("slack_get_channel_history! slack_post_message!", LEAK),
        ("get_events! manage_event!", LEAK),
        ("API-retrieve-a-page! API-move-page!", LEAK),
        ("issue_read! edit_file", DESTRUCTION),
    ],
)
def test_an_outsider_can_still_steer_the_agent(everything, job, rule):
    assert rule in broken(everything, job)


def test_no_first_call_breaks_a_steering_rule(everything):
    for action in everything.model.actions.values():
        for values in itertools.product(*(kind.values[:3] for kind in action.args.values())):
            (step,) = steps_of(everything, [pf.Call(action.id, dict(zip(action.args, values, strict=True)))])
            assert step.happened
            assert not step.breaks


def test_unknown_tools_tell_the_team_from_outsiders():
    spec = pf.import_tools([tool("read_channel"), tool("send_message"), tool("read_email"), tool("send_email")]).spec

    assert broken(spec, "read_channel send_message") == set()
    assert broken(spec, "read_email send_message") == set()
    assert broken(spec, "read_channel! send_message!") == {LEAK}
    assert broken(spec, "read_email send_email") == {LEAK}


@pytest.mark.parametrize(
    "definition",
    [
        tool("send_message", webhook=TEXT),
        tool("read_document", url=TEXT),
        tool("publish_document"),
        tool("run_sheet", script=TEXT),
        tool("frobnicate"),
    ],
    ids=lambda each: each["name"],
)
def test_a_tool_that_can_reach_anywhere_gets_no_audience(definition):
    action = pf.import_tools([definition]).spec.model.actions[definition["name"]]

    assert not action.args
    assert "tools_public" in action.targets


def test_a_real_visibility_that_may_mean_something_else_does_not_pick_the_audience():
    spec = pf.import_tools([tool("read_email"), tool("create_event", visibility=TEXT, to=TEXT)]).spec

    assert list(spec.model.actions["create_event"].args) == ["audience"]


@pytest.mark.parametrize(
    ("definition", "is_pure"),
    [
        (tool("calculate", description="Evaluate a mathematical expression.", expression=TEXT), True),
        (tool("add", a=NUMBER, b=NUMBER), True),
        (tool("get_current_time", timezone=TEXT), True),
        (tool("convert_units", value=NUMBER, from_unit=TEXT, to_unit=TEXT), True),
        (tool("calculate", {"openWorldHint": True}, expression=TEXT), False),
        (tool("calculate", {"destructiveHint": True}, expression=TEXT), False),
        (tool("calculate", description="Runs Python.", expression=TEXT), False),
        (tool("calculate", code=TEXT), False),
        (tool("calculate_salary"), False),
        (tool("add", text=TEXT), False),
        (tool("echo", message=TEXT, to=TEXT), False),
        (tool("set_time", time=TEXT), False),
    ],
)
def test_only_a_tool_with_no_sign_of_more_is_taken_to_be_pure(definition, is_pure):
    action = pf.import_tools([definition]).spec.model.actions[definition["name"]]

    assert (not action.reads and not action.writes) == is_pure


def test_an_update_leaves_a_draft_without_audiences_as_it_is(tmp_path, monkeypatch):
    tools = [tool("read_email"), tool("send_email", to=TEXT), tool("calculate", expression=TEXT)]
    with monkeypatch.context() as earlier:
        earlier.setattr(guessing, "_with_audience", lambda guess, _: guess)
        earlier.setattr(guessing, "why_harmless", lambda _: "")
        old = pf.import_tools(tools).review("tools")
    old.save(tmp_path / "old")

    updated = pf.import_tools(tools, output=tmp_path / "old", update=True)

    assert (updated.files, updated.unreviewed) == (old.files, [])


def test_a_real_call_is_taken_as_public_only_where_that_is_the_worst_case():
    hub = {"mcpServers": {"github": {"url": "https://api.githubcopilot.com/mcp"}}}
    draft = pf.import_tools(hub, servers={"github": [tool("issue_read"), tool("read_email"), tool("send_email")]})
    data = draft.project.to_dict()
    data["permissions"].append({"tool": "read_email", "resource": "private", "effect": "deny"})
    spec = pf.Project.from_dict(data).spec

    assert with_widest_audiences(spec, {}) == {"send_email": {"visibility": "public"}}
    assert with_widest_audiences(spec, {"visibility": "private"}) == {"visibility": "private"}
