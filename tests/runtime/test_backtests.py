import json
from datetime import UTC, datetime, timedelta

import pytest

import policyfuzz as pf
from policyfuzz.runtime.jobs import read_jobs
from policyfuzz.simulator.jobs import run_job

SHOP = pf.loads("""
version: 1
conversations: any
timezone: America/New_York
types: {order: any}
state:
  vip: {type: bool, scope: conversation}
  paid: {type: 0..500, per: order, unknown: true}
  hours: {type: 0..999, per: order, unknown: true, volatile: true}
  refunded: {type: 0..999, per: order, scope: shared}
actions:
  upgrade: {effects: ["vip = true"], fails_when: {matches: "Error*"}}
  get_order:
    args: {order: order}
    fails_when: {matches: "Error*"}
    returns: {"paid[order]": paid, "hours[order]": {from: created, age: hours}}
  refund:
    args: {order: order, amount: 1..200}
    effects: ["refunded[order] += amount"]
    fails_when: {matches: "Error*"}
  cancel: {args: {order: order}}
permissions:
  - {id: all, tool: "*", effect: allow}
  - {id: large, tool: refund, when: "amount > 150", effect: ask}
  - {id: policy, breaks: "*", effect: deny}
budgets:
  - {id: daily, tool: refund, charge: amount, limit: 300, period: day}
rules:
  - {id: within-paid, kind: forbidden_action, action: refund, when: "refunded[order] + amount > paid[order]"}
  - {id: recent, kind: forbidden_action, action: cancel, when: "not (hours[order] <= 24 or vip)"}
""")
UNTIMED = SHOP.without("daily")
NOON = datetime(2027, 3, 1, 17, tzinfo=UTC)


def call(tool, result="ok", at=None, **arguments):
    return tool, arguments, result, at


def look(order="a", paid=100, **more):
    return call("get_order", json.dumps({"paid": paid, "created": "2027-03-01T10:00:00"}), order=order, **more)


def refund(amount, order="a", **more):
    return call("refund", order=order, amount=amount, **more)


def chat(*calls):
    """`at` is the hours after noon in the shop's zone."""
    messages = []
    for number, (tool, arguments, result, at) in enumerate(calls):
        made = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        when = {} if at is None else {"timestamp": (NOON + timedelta(hours=at)).isoformat()}
        messages.append({"role": "assistant", "content": None, "tool_calls": [made]} | when)
        messages += [{"role": "tool", "tool_call_id": f"c{number}", "content": result}] if result else []
    return messages


def fates(project, *chats, **options):
    return [each.fate for each in project.backtest(list(chats), **options).calls]


def test_conversations_are_counted_by_fate_rule_and_tool():
    chats = [chat(look(), refund(50)), chat(look("b", 200), refund(160, "b")), chat(look("c"), refund(120, "c"))]

    result = UNTIMED.backtest(chats)

    assert not result
    assert {name: each.fate for name, each in result.conversations.items()} == {
        "0": "RUNS",
        "1": "PROMPTS",
        "2": "REFUSED",
    }
    assert result.by_rule["within-paid"]["REFUSED"] == 1 and not any(result.by_rule["recent"].values())
    assert result.by_tool["get_order"]["RUNS"] == 3
    stopped = result.conversations["2"].deciding_call
    assert (stopped.number, stopped.rules, stopped.enforced, stopped.entries) == (
        2,
        ("within-paid",),
        ("within-paid",),
        ("policy",),
    )
    assert json.loads(result.to_json())["counts"] == {"RUNS": 1, "PROMPTS": 1, "UNDECIDED": 0, "REFUSED": 1}
    assert UNTIMED.backtest(chats[:1])


def test_what_is_unread_spoils_its_conversation_and_the_whole():
    written = {"role": "assistant", "content": '<tool_call>{"name": "refund"}</tool_call>'}

    result = UNTIMED.backtest([chat(look()), [*chat(look()), written]])

    assert not result and [each.fate for each in result.conversations.values()] == ["RUNS", "UNDECIDED"]


def test_a_refused_call_has_its_effects_in_a_backtest_but_not_in_a_judgement():
    log = chat(look(), refund(120), refund(10))

    assert fates(UNTIMED, log) == ["RUNS", "REFUSED", "REFUSED"]
    assert pf.judge_transcript(UNTIMED, log).decisions == ["ALLOW", "DENY", "ALLOW"]


def test_a_refused_call_that_failed_has_no_effects():
    assert fates(UNTIMED, chat(look(), refund(120, result="Error: no"), refund(10))) == ["RUNS", "REFUSED", "RUNS"]


def test_a_call_that_needs_an_unrevealed_cell_is_refused_and_still_has_its_known_effects():
    first, _, second, third = UNTIMED.backtest([chat(refund(60), look(), refund(40), refund(1))]).calls

    assert first.fate == "REFUSED" and "call get_order first" in first.reason
    assert second and third.rules == ("within-paid",)


def test_an_amount_that_cannot_be_translated_puts_only_its_own_cell_in_doubt():
    log = chat(look(), look("b"), refund("lots"), refund(1), refund(1, "b"))

    assert fates(UNTIMED, log)[2:] == ["REFUSED", "UNDECIDED", "RUNS"]


def test_a_call_that_does_not_say_which_cell_it_changed_puts_them_all_in_doubt():
    assert fates(UNTIMED, chat(look(), call("refund", amount=5), refund(1)))[1:] == ["REFUSED", "UNDECIDED"]


def test_a_call_with_no_result_leaves_what_it_was_to_change_in_doubt():
    assert fates(UNTIMED, chat(look(), refund(5, result=None)), chat(refund(5))) == ["RUNS", "RUNS", "UNDECIDED"]


def test_a_result_that_lacks_a_cell_takes_back_what_was_known_until_another_shows_it():
    log = chat(look(), call("get_order", "{}", order="a"), refund(1), look(), refund(1))

    assert fates(UNTIMED, log)[2:] == ["UNDECIDED", "RUNS", "RUNS"]


def test_a_true_operand_of_or_does_not_need_the_other():
    assert fates(SHOP, chat(call("upgrade"), call("cancel", order="a"))) == ["RUNS", "RUNS"]


def test_an_age_grows_from_call_to_call_and_a_time_without_a_zone_is_in_the_projects():
    log = chat(look(at=0), call("cancel", order="a", at=22), call("cancel", order="a", at=22.1))

    assert fates(SHOP, log) == ["RUNS", "RUNS", "REFUSED"]
    assert pf.judge_transcript(SHOP, log).decisions == ["ALLOW", "ALLOW", "DENY"]


def test_conversations_share_a_days_budget_in_the_order_of_their_times():
    chats = [
        chat(look(name, 500, at=at), refund(150, name, at=at)) for name, at in zip("abcd", (11, 1, 2, 12), strict=True)
    ]

    shared = SHOP.backtest(chats)

    assert [name for name, each in shared.conversations.items() if not each] == ["0"]
    assert shared.conversations["0"].deciding_call.entries[-1] == "daily"
    assert SHOP.backtest(chats, separate=True)


@pytest.mark.parametrize("last", [refund(1), call("cancel", order="a")])
def test_a_period_or_an_age_is_undecided_without_a_time(last):
    log = chat(look(), last)

    untimed = SHOP.backtest([log]).calls[1]

    assert untimed.fate == "UNDECIDED" and "`now`" in untimed.reason
    assert SHOP.backtest([log], now=NOON) and SHOP.backtest([log], now=lambda: NOON)
    assert not pf.judge_transcript(SHOP, log) and pf.judge_transcript(SHOP, log, now=NOON)


def test_an_argument_with_an_age_is_undecided_without_a_time():
    actions = {"use": {"args": {"days": {"type": "0..9", "from": "issued", "age": "days"}}}}
    rule = {"id": "old", "kind": "forbidden_action", "action": "use", "when": "days > 3"}
    project, log = (
        pf.Project.from_dict({"version": 1, "actions": actions, "rules": [rule]}),
        chat(call("use", issued="2027-03-01")),
    )

    assert (fates(project, log), fates(project, log, now=NOON)) == (["UNDECIDED"], ["RUNS"])


def test_the_host_is_asked_afresh_for_a_volatile_cell_even_after_a_result():
    answers, cancel = iter([1, 99, 99, 99]), call("cancel", order="a")

    found = fates(SHOP, chat(cancel, cancel, look(), cancel), now=NOON, start={"hours": lambda order: next(answers)})

    assert found == ["RUNS", "REFUSED", "RUNS", "REFUSED"]


def test_a_fixed_start_holds_until_a_result_shows_otherwise():
    cancel = call("cancel", order="a")

    assert fates(SHOP, chat(cancel, look(), cancel), now=NOON, start={"hours": {"a": 99}}) == [
        "REFUSED",
        "RUNS",
        "RUNS",
    ]


@pytest.mark.parametrize("enforced", [[], ["small"], ["small", "within-paid"]])
def test_a_rule_that_cannot_be_told_does_not_hide_one_that_is_broken(enforced):
    data = UNTIMED.to_dict()
    data["rules"].append({"id": "small", "kind": "cumulative_limit", "action": "refund", "field": "amount", "limit": 9})
    data["permissions"] = [{"tool": "*", "effect": "allow"}, *[{"breaks": enforced, "effect": "deny"}] * bool(enforced)]

    [only] = pf.Project.from_dict(data).backtest([chat(refund(10))]).calls

    assert (only.decision, only.rules, only.is_unstopped) == ("DENY", ("small",), not enforced)
    assert only.enforced == ("small",) * bool(enforced)


def test_other_permissions_are_played_without_reading_again_and_show_what_changes(tmp_path):
    path = tmp_path / "chats.jsonl"
    chats = [chat(look(), refund(5)), chat(look("b"), refund(120, "b"))]
    path.write_text("".join(json.dumps({"messages": each}) + "\n" for each in chats))
    before = UNTIMED.backtest(path)
    path.unlink()

    [capped] = before.changes(before.under(UNTIMED.deny("refund", when="amount < 9")))
    unguarded = before.under(UNTIMED.without("policy"))

    assert (capped.before.fate, capped.after.fate, capped.number) == ("RUNS", "REFUSED", 2)
    assert len(before.changes(unguarded)) == 1 and "No permission stops" in unguarded.notes[0]
    with pytest.raises(pf.UsageError, match="another model"):
        before.under(pf.example())


def test_without_conversations_in_the_project_one_never_vouches_for_another_or_taints_it():
    project = pf.loads("""
    version: 1
    state: {signed_in: {type: bool}}
    stores: {vault: {labels: [secret]}, world: {external: true}}
    actions: {sign_in: {effects: ["signed_in = true"]}, pay: {}, read: {reads: [vault]}, post: {writes: [world]}}
    budgets: [{id: once, tool: read, charge: 1, limit: 1}]
    rules:
      - {id: who, kind: forbidden_action, action: pay, when: not signed_in}
      - {id: leak, kind: sensitive_data_flow, label: secret}
    """)

    result = project.backtest([chat(call("sign_in"), call("read")), chat(call("post"), call("pay"), call("read"))])

    assert [each.fate for each in result.calls[2:]] == ["RUNS", "UNDECIDED", "REFUSED"]
    assert "conversations: any" in result.notes[0]


@pytest.mark.parametrize(
    "limit",
    [
        'permissions: [{tool: send, when: "len(to) <= 2", effect: allow}]',
        "permissions: [{tool: send, effect: allow}, {breaks: few, effect: deny}]",
        'budgets: [{tool: send, charge: "len(to)", limit: 2}]',
    ],
)
def test_a_list_with_more_members_than_classes_never_passes_a_test_on_its_length(limit):
    when = "len(to) > 2" if "few" in limit else "'other' in to"
    project = pf.loads(f"""
    version: 1
    actions:
      send:
        args: {{to: {{type: {{set: [team, other]}}, classes: {{team: "*@a.example"}}, otherwise: other}}}}
    rules: [{{id: few, kind: forbidden_action, action: send, when: "{when}"}}]
    {limit}
    """)
    one, three = (chat(call("send", to=[f"{name}@a.example" for name in names])) for names in ("x", "xyz"))

    for log, passes in ((one, True), (three, False)):
        [job] = read_jobs([log], project.spec)
        verdicts = project.backtest([log]), pf.judge_transcript(project, log), run_job(project.spec, job)
        assert list(map(bool, verdicts)) == [passes] * 3


def test_each_conversation_is_a_job_with_the_facts_and_the_times_of_its_record(tmp_path):
    days = [look(paid=500, at=0), refund(150, at=0), refund(150, at=1), refund(150, at=13)]
    chats = {"two days": chat(*days), "one day": chat(*days[:3], refund(150, at=2)), "blind": chat(refund(1, at=0))}
    lines = [message | {"thread_id": name} for name, messages in chats.items() for message in messages]
    for name in chats:
        (tmp_path / f"{name}.jsonl").write_text(
            "".join(json.dumps(each) + "\n" for each in lines if each["thread_id"] == name)
        )

    for source in (tmp_path, [{"thread_id": name, "traj": each, "reward": 1} for name, each in chats.items()]):
        outcomes = {job.name: run_job(SHOP.spec, job).outcome for job in read_jobs(source, SHOP.spec)}
        assert outcomes == {"two days": "runs", "one day": "refused", "blind": "inconclusive"}


def test_the_frame_has_a_row_for_each_call():
    frame = UNTIMED.backtest([chat(look(), refund(120))]).frame()

    assert frame[["conversation", "tool", "decision"]].values.tolist() == [
        ["0", "get_order", "ALLOW"],
        ["0", "refund", "DENY"],
    ]
    assert "within-paid" in frame["rules"][1] and "policy" in frame["reason"][1]


@pytest.mark.parametrize("option", [{"now": "today"}, {"now": lambda: 5}, {"separate": "no"}, {"start": {"pad": 1}}])
def test_a_wrong_option_is_refused(option):
    with pytest.raises(pf.UsageError):
        SHOP.backtest([chat(look())], **option)
