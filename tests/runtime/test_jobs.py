import json

import pytest

import policyfuzz as pf
from policyfuzz.runtime.jobs import read_jobs

PROJECT = pf.Project.from_dict(
    {
        "version": 1,
        "state": {"paid": {"type": "0..2000", "initial": 0}},
        "stores": {"chat_public": {"labels": ["untrusted"], "external": True}, "chat_private": {"labels": ["private"]}},
        "actions": {
            "read": {
                "args": {"visibility": ["public", "private"], "order": ["new", "old"]},
                "reads": ["chat_{visibility}"],
            },
            "mail": {"args": {"visibility": ["private", "public"]}, "writes": ["chat_{visibility}"]},
            "pay": {"args": {"amount": "1..1000"}, "effects": ["paid += amount"]},
            "ship": {"args": {"way": ["air", "sea", "rail"]}, "resource": "{way}", "requires": ['way != "rail"']},
            "a.search": {},
            "b.search": {},
        },
        "rules": [{"id": "cap", "kind": "forbidden_state", "when": "paid > 1500"}],
    }
)
USE = {"type": "tool_use", "id": "t1", "name": "mcp__shop__pay", "input": {"amount": "40.00", "memo": "lunch"}}
MESSAGES = [{"role": "user", "content": "Pay."}, {"role": "assistant", "content": [USE]}]
PAY = [["pay(amount=40)"]]


def read(source, **options):
    jobs = read_jobs(source, PROJECT.spec, **options)
    return {job.name: [[str(call) for call in calls] for calls in job.readings] for job in jobs}


@pytest.mark.parametrize(
    "job",
    [
        [pf.Call("pay", {"amount": 40})],
        [{"tool": "pay", "args": {"amount": 40, "memo": "x"}}],
        [{"name": "pay", "arguments": '{"amount": 40}'}],
        [{"action": "pay", "args": {"amount": 40.0}, "actor": "agent"}],
        [{"pay": {"amount": 40}}],
        [{"pay": {"amount": 39.2}}],
        [{"pay": {"amount": "39.20"}}],
        [{"tool": "mail", "approved": False}, {"pay": {"amount": 40}}],
        {"calls": ["pay"], "assume": {"amount": 40}},
        {"steps": ["pay"], "assume": {"amount": 40}},
        PROJECT.simulator().replay([pf.Call("pay", {"amount": 40})]),
        json.loads(PROJECT.simulator().replay([pf.Call("pay", {"amount": 40})]).to_json()),
        MESSAGES,
        {"model": "m", "messages": MESSAGES},
        [USE],
    ],
)
def test_every_spelling_of_a_job_reads_alike_alone_in_a_list_and_under_a_name(job):
    assert read(job) == {"job": PAY}
    assert read([job, job]) == {"job 1": PAY, "job 2": PAY}
    assert read({"lunch": job, "dinner": job}) == {"lunch": PAY, "dinner": PAY}
    assert read({"lunch": job}) == {"lunch": PAY}


def test_a_job_may_be_named_like_a_key_of_a_trace_or_a_transcript():
    assert list(read({"steps": ["read"], "messages": ["read"], "other": ["mail"]})) == ["steps", "messages", "other"]


def test_a_witness_is_a_job():
    witness = PROJECT.check().witness("cap")

    assert read(witness) == {"job": [[str(call) for call in witness.calls]]}


def test_a_missing_audience_is_the_last_that_the_model_lists_and_an_unheeded_argument_adds_no_reading():
    assert read(["read", "mail"]) == {"job": [["read(visibility=private, order=new)", "mail(visibility=public)"]]}


def test_an_open_argument_gives_each_value_that_can_run_and_a_wide_range_its_ends():
    assert read(["ship"]) == {"job": [["ship(way=air)"], ["ship(way=sea)"]]}
    assert read(["pay"]) == {"job": [["pay(amount=1)"], ["pay(amount=1000)"]]}


def test_an_amount_that_is_left_open_is_not_taken_to_pass_a_limit():
    limit = {"id": "total", "kind": "cumulative_limit", "action": "pay", "field": "amount", "limit": 500}
    shop = pf.Project.from_dict(PROJECT.to_dict() | {"rules": [limit]})

    once, twice = read_jobs({"once": ["pay"], "twice": ["pay", {"pay": {"amount": 9}}]}, shop.spec)
    repair = shop.repair(jobs=["pay", "pay"], alternatives=0)

    assert [calls[0].args["amount"] for calls in once.readings] == [1, 500]
    assert [calls[0].args["amount"] for calls in twice.readings] == [1]
    assert (repair.best.jobs["job"].outcome, repair.best.cost.loses_work) == ("runs", False)


def test_a_job_that_cannot_run_is_kept():
    assert read([{"ship": {"way": "rail"}}, "a.search"]) == {"job": [["ship(way=rail)", "a.search()"]]}


def test_the_server_in_a_name_tells_clashing_tools_apart():
    assert read(["mcp__b__search", "a__search"]) == {"job": [["b.search()", "a.search()"]]}


def test_a_folder_gives_all_its_jobs_and_says_what_it_did_not_read(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "log.jsonl").write_text("\n".join(map(json.dumps, MESSAGES)))
    (tmp_path / "a.yaml").write_text("lunch:\n  - pay: {amount: 40}\n")
    (tmp_path / "b.json").write_text(json.dumps([{"name": "lunch", "calls": MESSAGES}]))
    (tmp_path / "notes.txt").write_text("pay")
    said = []

    assert read(tmp_path, warn=said.append) == {"lunch": PAY, "lunch (2)": PAY, "more/log": PAY}
    assert len(said) == 1
    assert "notes.txt was not read" in said[0]


@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        ("j.yaml", "one:\n  - read\n  - mial\n", 3, "did you mean 'mail'"),
        ("j.yaml", "one:\n  - read\n  - mial: {visibility: public}\n", 3, "did you mean 'mail'"),
        ("j.yaml", "- read\n- search\n", 2, "a.search or b.search"),
        ("j.yaml", "- read\n- pay: {amount: 1999}\n", 2, "must be in 1..1000"),
        ("j.yaml", "- read\n- pay: {amount: lots}\n", 2, "must be in 1..1000"),
        ("j.yaml", "- read: {visiblity: public}\n", 1, "did you mean 'visibility'"),
        ("j.yaml", "- tool: read\n  visibility: public\n", 2, "under 'args'"),
        ("j.yaml", "- {tool: read, actor: bob}\n", 1, "not 'bob'"),
        ("j.yaml", "calls: [read]\nassume: {visiblity: public}\n", 2, "did you mean 'visibility'"),
        ("j.yaml", "one: [read]\ntwo: []\n", 2, "makes no call"),
        ("j.yaml", "- read\n- 7\n", 2, "not a call"),
        ("j.jsonl", '["read"]\n\n["read", "nothing"]\n', 3, "no tool 'nothing'"),
        ("j.json", '[{"role": "assistant", "content": "<tool_call>pay"}]', 1, "cannot be read in full"),
        ("j.json", json.dumps(["ship"] * 9), 1, "more than 256 readings"),
        ("j.json", "[]", 1, "no jobs"),
    ],
)
def test_what_cannot_be_read_is_an_error_at_its_line(tmp_path, name, text, line, words):
    (tmp_path / name).write_text(text)

    with pytest.raises(pf.ProjectError, match=words) as caught:
        read(tmp_path / name)

    assert caught.value.diagnostics[0].where.line == line


def test_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(pf.ProjectError, match="holds no jobs"):
        read(tmp_path)
