import json
from pathlib import Path

import pytest
from support.traffic import ASKS, FINE, HUGE, OPEN, SHOP, chat, shop, write_lines


@pytest.fixture
def backtest(run):
    def backtest(chats, *flags, project=None):
        Path("shop.yaml").write_text((project or shop()).to_yaml())
        return run("backtest", "shop.yaml", write_lines(Path("log.jsonl"), chats), *flags)

    return backtest


@pytest.mark.parametrize(
    ("chats", "flags", "code"),
    [
        ([FINE], [], 0),
        ([FINE, HUGE, OPEN], [], 1),
        ([FINE, OPEN], [], 3),
        ([], [], 3),
        ([ASKS], [], 3),
        ([ASKS], ["--prompts", "pass"], 0),
        ([ASKS, OPEN], ["--prompts", "pass"], 3),
        ([ASKS, OPEN], ["--prompts", "fail"], 1),
    ],
)
def test_the_exit_code_is_the_same_in_every_format(backtest, chats, flags, code):
    assert backtest(chats, *flags).code == backtest(chats, *flags, "--format", "json").code == code
    sarif = json.loads(backtest(chats, *flags, "--format", "sarif").out)["runs"][0]
    assert sarif["invocations"][0]["exitCode"] == code
    assert any(each["level"] == "error" for each in sarif["results"]) == bool(code)


def test_a_start_file_settles_what_was_undecided(backtest):
    for vip, code in (("true", 0), ("false", 1), ("maybe", 2)):
        Path("start.yaml").write_text(f"vip: {vip}\n")
        assert backtest([OPEN], "--start", "start.yaml").code == code


def test_assume_gives_an_argument_that_only_the_model_has(backtest):
    look = {"args": {"safe": {"type": "bool", "from": None}}}
    rules = [{"id": "r", "kind": "forbidden_action", "action": "look", "when": "not safe"}]
    project, chats = shop(actions={"look": look}, permissions=[{"tool": "look"}], rules=rules), [chat("a", "look")]

    codes = [
        backtest(chats, *flags, project=project).code
        for flags in ([], ["--assume", "safe=true"], ["--assume", "safe=false"])
    ]

    assert codes == [1, 0, 1]


def test_conversations_share_a_budget_unless_they_are_separate(backtest):
    project = shop(budgets=[{"id": "cap", "tool": "refund", "charge": "amount", "limit": 100, "period": "day"}])
    chats, now = [chat("a", 60), chat("b", 60)], ["--now", "2027-01-02T10:00"]

    shared = backtest(chats, *now, project=project)

    assert shared.code == 1 and "budget cap  1 would be refused" in shared.out
    assert backtest(chats, *now, "--separate", project=project).code == 0


def test_other_permissions_and_one_conversation(backtest):
    shop().deny("look").save_permissions("strict.yaml")

    ran = backtest([FINE, HUGE], "--permissions", "strict.yaml", "--conversation", "fine")

    assert ran.code == 1 and "1. REFUSED look()" in ran.out and "2. refund(amount=20)" in ran.out


def test_repair_takes_the_same_traces_and_flags_as_jobs(run):
    Path("shop.yaml").write_text(shop(permissions=SHOP["permissions"][:-1], approver="careless").to_yaml())
    Path("start.yaml").write_text("vip: true")
    log = write_lines(Path("log.jsonl"), [FINE, OPEN, chat("no calls"), chat("stranger", "dance", "look")])

    ran = run("repair", "shop.yaml", "--jobs", log, "--start", "start.yaml", "--output", "fixed")

    jobs = json.loads(Path("fixed/repair.json").read_text())["jobs"]
    assert ran.code == 0 and {name: each["outcome"] for name, each in jobs.items()} == dict.fromkeys(
        ["fine", "open", "stranger"], "runs"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--now", "yesterday"], "no ISO 8601 time"),
        (["--assume", "safe"], "NAME=VALUE"),
        (["--output", "log.jsonl"], "would be written over or into log.jsonl"),
        (["--output", "shop.yaml"], "project's own files"),
        (["--conversation", "nobody"], "no conversation is named"),
        (["missing.jsonl"], "no such file"),
    ],
)
def test_bad_input_exits_2_and_says_what_is_wrong(backtest, flags, message):
    ran = backtest([FINE], *flags)

    assert ran.code == 2 and message in ran.err


def test_a_start_file_can_give_one_value_for_every_cell_that_its_table_leaves_out(backtest):
    project = shop(
        types={"order": "any"},
        state={"late": {"type": "bool", "per": "order", "unknown": True, "volatile": True}},
        actions={"credit": {"args": {"order": "order"}}},
        permissions=[{"tool": "credit", "when": "late[order]"}],
        rules=[{"id": "r", "kind": "forbidden_action", "action": "credit", "when": "not late[order]"}],
    )

    def code(start, order):
        Path("start.yaml").write_text(start)
        return backtest([chat("a", ("credit", {"order": order}))], "--start", "start.yaml", project=project).code

    assert code("late: {other: true}", "b") != 0  # an id, like any text
    assert [code("{late: {a: false}, other late: true}", order) for order in "ab"] == [1, 0]
    assert [code(f"other late: {value}", "b") for value in ("true", "false", "maybe")] == [0, 1, 2]
