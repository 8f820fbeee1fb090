"""Drafts of well-known servers get repairs that a team could ship."""

import json
import random

import pytest
from support import FIXTURES

import policyfuzz as pf
from policyfuzz.runtime.jobs import read_jobs
from policyfuzz.simulator.jobs import run_job, steps_of

JOBS = FIXTURES / "tools" / "everyday-jobs.yaml"


def reviewed(folder, *servers):
    draft = pf.import_tools(*(folder / f"{name}.json" for name in servers), prompt="owner")
    for name in servers:
        draft = draft.review(name)
    return draft.project


@pytest.fixture(scope="module")
def repair(servers):
    return reviewed(servers, "github", "filesystem", "slack", "fetch", "postgres").repair(alternatives=0)


def outcomes(spec, jobs):
    return {job.name: run_job(spec, job).outcome for job in read_jobs(jobs, spec)}


def test_a_bare_repair_keeps_eight_everyday_jobs(repair):
    after = outcomes(repair.best.spec, JOBS)

    assert (repair.status, len(after)) == ("FOUND", 8)
    assert {name: outcome for name, outcome in after.items() if outcome != "runs"} == {
        "fix a public issue": "prompts",
        "two queries": "prompts",
    }


def test_just_the_calls_that_break_a_rule_meet_a_prompt(repair):
    rng, actions, prompts = random.Random(0), list(repair.spec.model.actions.values()), 0
    for _ in range(300):
        calls = [
            pf.Call(action.id, {name: rng.choice(kind.values) for name, kind in action.args.items()})
            for action in rng.choices(actions, k=5)
        ]
        for before, after in zip(steps_of(repair.spec, calls), steps_of(repair.best.spec, calls), strict=True):
            assert after.happened and after.asked == bool(before.breaks)
            prompts += after.asked

    assert prompts > 50
    assert repair.best.cost.loses_work is False


def test_a_transcript_with_real_arguments_is_a_job(repair):
    def transcript(*calls):
        uses = [
            {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for number, (name, arguments) in enumerate(calls)
        ]
        return [{"role": "user", "content": "Go."}, *({"role": "assistant", "tool_calls": [use]} for use in uses)]

    issue = {"owner": "acme", "repo": "shop", "issue_number": 7}
    fixing = transcript(("mcp__github__issue_read", issue | {"method": "get"}), ("edit_file", {"path": "a.py"}))
    jobs = {"private": fixing, "public": {"calls": fixing, "assume": {"visibility": "public"}}}

    assert outcomes(repair.best.spec, jobs) == {"private": "runs", "public": "prompts"}


@pytest.mark.parametrize(
    ("names", "running", "prompting"),
    [
        (("stripe", "supabase"), ["create_refund", "list_tables execute_sql"], ["list_payment_intents create_refund"]),
        (("google-workspace", "notion"), ["get_events manage_event"], ["get_gmail_message_content send_gmail_message"]),
        (("kubernetes", "slack"), ["kubectl_logs slack_post_message"], ["kubectl_logs kubectl_delete"]),
    ],
)
def test_other_servers_lose_no_harmless_work(servers, names, running, prompting):
    found = reviewed(servers, *names).repair(jobs={job: job.split() for job in running + prompting}, alternatives=0)

    assert (found.status, found.best.cost.loses_work) == ("FOUND", False)
    assert [run.outcome for run in found.best.jobs.values()] == ["runs"] * len(running) + ["prompts"] * len(prompting)
