import json
from datetime import UTC, datetime, timedelta

import pytest
from support.traces import otlp, tool_span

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


HELLO = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "How can I help?"}]


def by_name(project, traces, **options):
    return [(name, each.fate) for name, each in project.backtest(traces, **options).conversations.items()]


def test_a_conversation_with_no_call_runs_unless_none_has_one(tmp_path):
    traces = [HELLO, chat(refund(1)), {"thread_id": "t", "messages": HELLO}, HELLO[:1], []]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, HELLO)))

    assert by_name(UNTIMED, traces) == [("0", "RUNS"), ("1", "REFUSED"), ("t", "RUNS"), ("4", "UNDECIDED")]
    assert UNTIMED.backtest([tmp_path, chat(look())]).counts["RUNS"] == 2
    assert not UNTIMED.backtest([HELLO, HELLO])


@pytest.mark.parametrize("key", ["id", "thread_id"])
@pytest.mark.parametrize("second", [chat(refund(1)), {"tool": "refund", "args": {"order": "a", "amount": 1}}])
def test_an_id_never_merges_with_the_place_of_another_transcript(key, second):
    traces = [{key: 1, "messages": chat(look())}, second]

    assert by_name(UNTIMED, traces, separate=True) == [("1", "RUNS"), ("1 (no id)", "REFUSED")]


@pytest.mark.parametrize(
    "pack",
    [
        lambda logs: [{"dialog": each} for each in logs],
        lambda logs: [{"state": {"messages": each}} for each in logs],
        lambda logs: {"version": 2, "conversations": [{"messages": each} for each in logs]},
        lambda logs: {"runs": logs},
    ],
)
def test_transcripts_stay_apart_however_they_are_wrapped(pack):
    logs = [[HELLO[0], *chat(each), HELLO[1]] for each in (look(), refund(1))]

    assert by_name(UNTIMED, pack(logs), separate=True) == [("0", "RUNS"), ("1", "REFUSED")]


def test_lists_of_messages_that_may_be_one_conversation_or_many_never_pass():
    result = UNTIMED.backtest({"kim": HELLO + chat(look()), "lee": HELLO + chat(refund(1))}, separate=True)

    assert not result and "several lists" in result.unread[0].reason


def test_calls_that_name_a_tool_have_real_values_and_results():
    data = UNTIMED.to_dict()
    data["actions"]["refund"]["args"]["amount"] = {"type": "1..200", "scale": 100}
    project = pf.Project.from_dict(data)
    calls = [{"tool": "get_order", "args": {"order": "a"}, "result": {"paid": 100}}]
    calls += [{"tool": "refund", "args": {"order": "a", "amount": 1}, "result": "ok"}] * 2

    assert pf.judge_transcript(project, calls).decisions == ["ALLOW", "ALLOW", "DENY"]
    assert fates(project, calls) == ["RUNS", "RUNS", "REFUSED"]


@pytest.mark.parametrize("hidden", ["[REDACTED]", {"order": "a", "amount": "<masked>"}])
def test_a_call_with_hidden_arguments_is_undecided_unless_any_would_be_refused(hidden):
    spans = otlp(tool_span("s", 1, "refund", hidden))

    assert [each.fate for each in UNTIMED.backtest(spans).calls] == ["UNDECIDED"]
    assert [each.fate for each in UNTIMED.deny("refund").backtest(spans).calls] == ["REFUSED"]


def test_masked_ids_are_not_taken_for_one_id():
    assert fates(UNTIMED, chat(look("[REDACTED]"), refund(1, "[REDACTED]"))) == ["UNDECIDED"] * 2


def test_a_reason_names_its_rule_once():
    assert UNTIMED.backtest([chat(look(), refund(120))]).calls[1].reason.count("within-paid") == 1


@pytest.mark.parametrize("test", [{}, {"succeeds_when": "returns"}, {"fails_when": {"matches": "Error*"}}])
@pytest.mark.parametrize(
    ("more", "reveals"),
    [
        ({"error": "no such order"}, False),
        ({"status": "error"}, False),
        ({"status_code": 404}, False),
        ({"ok": False}, False),
        ({"error": None, "errors": [], "status": "shipped"}, True),
    ],
)
def test_an_error_that_echoes_a_field_reveals_nothing_to_a_backtest_or_a_guard(test, more, reveals):
    data, result = UNTIMED.to_dict(), {"paid": 100} | more
    data["actions"]["get_order"] = {"args": {"order": "order"}, "returns": {"paid[order]": "paid"}} | test
    project = pf.Project.from_dict(data)
    guards = pf.Guards(project, ":memory:")
    guards.wrap(lambda order: result, tool="get_order", conversation="c")(order="a")

    with guards.open("c") as guard:
        assert bool(guard.admit("refund", {"order": "a", "amount": 1})) == reveals
    assert bool(project.backtest([chat(call("get_order", json.dumps(result), order="a"), refund(1))])) == reveals


def test_a_status_that_the_action_returns_may_be_error():
    project = pf.loads("""
    version: 1
    state: {status: {type: [fine, error], unknown: true}}
    actions: {look: {returns: {status: status}}, restart: {}}
    rules: [{id: broken, kind: forbidden_action, action: restart, when: "status != 'error'"}]
    """)

    assert project.backtest([chat(call("look", '{"status": "error"}'), call("restart"))])


@pytest.mark.parametrize("orders", [2, 20])
def test_a_loop_is_decided_again_once_every_unreadable_cell_has_been_shown(orders):
    data = UNTIMED.to_dict()
    data["rules"][1]["when"] = "sum(paid[o] for o in order) > 999"
    project, cancel = pf.Project.from_dict(data), call("cancel", order="o0")
    known = [look(f"o{number}", 1) for number in range(orders)]
    lost = [call("get_order", "{}", order=name) for name in ("o0", "o1", "o0")]
    log = chat(*known, cancel, *lost, cancel, look("o0", 500), cancel, look("o1", 1), cancel, look("o1", 500), cancel)

    calls = project.backtest([log], start={"any order": [f"o{number}" for number in range(orders)]}).calls

    assert [each.fate for each in calls if each.tool == "cancel"] == ["RUNS", *["UNDECIDED"] * 2, "RUNS", "REFUSED"]


@pytest.mark.parametrize("watches", [False, True])
def test_a_guards_log_does_not_pass_a_call_that_only_the_real_arguments_spoke_against(watches, tmp_path):
    project = pf.loads("""
    version: 1
    actions: {send: {args: {to: {type: {set: [team, other]}, classes: {team: "*@a.example"}, otherwise: other}}}}
    permissions: [{tool: send, when: "len(to) <= 2", effect: allow}]
    """)
    records = []
    with pf.Guards(project, on_ruling=records.append, watch=tmp_path if watches else None).open("c") as guard:
        for names in ("x", "xyz"):
            guard.admit("send", {"to": [f"{name}@a.example" for name in names]})

    for log in (records, *[tmp_path] * watches):
        assert [each.fate for each in project.backtest(log).calls] == ["RUNS", "UNDECIDED"]


def test_a_guards_log_does_not_pass_a_call_whose_cell_a_result_had_taken_back():
    records = []
    guards = pf.Guards(UNTIMED, ":memory:", on_ruling=records.append, on_outcome=records.append)
    for result in ({"paid": 100}, {"paid": "lots"}):
        guards.wrap(lambda order, result=result: result, tool="get_order", conversation="c")(order="a")
    with pytest.raises(pf.Refused):
        guards.wrap(lambda order, amount: "ok", tool="refund", conversation="c")(order="a", amount=1)

    assert [each.fate for each in UNTIMED.backtest(records).calls] == ["RUNS", "RUNS", "UNDECIDED"]


@pytest.mark.slow
def test_a_repair_keeps_the_work_in_spans_with_their_results_and_their_days():
    project = pf.loads("""
    version: 1
    state: {paid: {type: 0..3, unknown: true}}
    actions: {look: {returns: {paid: paid}}, refund: {args: {amount: 1..3}}}
    permissions: [{tool: look, effect: allow}, {tool: refund, when: "amount <= paid", effect: allow}]
    rules: [{id: daily, kind: cumulative_limit, action: refund, field: amount, limit: 3, period: day}]
    """)

    def spans(name, *seconds):
        looked = tool_span(f"{name}-look", 1, "look", {}, result='{"paid": 2}', conversation=name)
        return [looked, *(tool_span(f"{name}{at}", at, "refund", {"amount": 2}, conversation=name) for at in seconds)]

    traces = otlp(*spans("two days", 10, 90_000))

    for jobs in (traces, project.backtest(traces)):
        repair = project.repair(jobs=jobs)
        assert repair and {name: run.outcome for name, run in repair.best.jobs.items()} == {"two days": "runs"}
    [crowded] = read_jobs(otlp(*spans("one day", 10, 20)), project.spec)
    assert not run_job(repair.project.spec, crowded)
