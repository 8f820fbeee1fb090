"""Calls and hosts that could take a guard outside what was proven, and ordinary ones that must get through."""

import enum
import uuid

import pytest

import policyfuzz as pf

DESK = """
version: 1
types: {user: any, page: any, speed: [slow, fast]}
state:
  session: user?
  vip: {type: bool, per: user, unknown: true}
stores: {payroll: {labels: secret}, wiki: {}}
actions:
  login: {args: {u: user}, effects: session = u}
  logout: {effects: session = none}
  work: {}
  view: {args: {p: page}}
  upgrade: {args: {u: user}}
  pay: {args: {u: user, amount: 1..100, speed: "speed?", tip: {type: "0..9?", scale: 1}}}
  open: {args: {place: [payroll, wiki]}, reads: "{place}", forgets: true}
  new_day: {}
permissions:
  - {tool: [login, logout, pay, open, view, new_day]}
  - {tool: work, when: session != none}
  - {tool: upgrade, when: "vip[u]"}
  - {tool: pay, effect: ask, when: speed == "fast"}
budgets:
  - {tool: pay, per: u, charge: amount, limit: 100, reset_by: new_day}
rules: [{id: paid, kind: cumulative_limit, action: pay, field: amount, scope_argument: u, limit: 100}]
"""
AN_ID = uuid.UUID("9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d")


@pytest.fixture(scope="module")
def desk():
    return pf.loads(DESK)


def pay(guard, user, amount=60, **more):
    return guard.admit("pay", {"u": user, "amount": amount, **more})


@pytest.mark.parametrize(
    ("first", "second"),
    [(42, each) for each in (" 42", "042", "+42", "4_2", "42.0", "\uff14\uff12")]
    + [("Ann", "ann"), ("ann\n", "ann"), ("-1001", "-01001"), ("42", "4\u200b2\ufe0f"), (AN_ID, AN_ID.hex.upper())],
)
def test_another_spelling_of_an_id_gets_no_budget_of_its_own(desk, first, second):
    guard = desk.guard()
    assert pay(guard, [first, second]).decision == "INCONCLUSIVE"
    assert pay(guard, first)

    guard = desk.guard(guard.dumps())

    assert pay(guard, second).decision == "INCONCLUSIVE"
    assert pay(guard, second, speed="fast").decision == "INCONCLUSIVE"  # nobody is asked in vain
    assert pay(guard, str(first)).decision == "DENY"
    assert pay(guard, "420") and pay(guard, "007")


def test_ids_that_nothing_is_counted_for_are_not_kept(desk):
    guard = desk.guard()

    assert guard.admit("view", {"p": "Home"}) and guard.admit("view", {"p": "home"})
    assert guard.dumps() == desk.guard().dumps()


def test_enums_and_uuids_count_as_their_values(desk):
    speed, guard = enum.Enum("Speed", {"SLOW": "slow", "FAST": "fast"}), desk.guard()

    assert pay(guard, AN_ID, speed=speed.FAST).decision == "REQUIRE_APPROVAL"
    assert pay(guard, {AN_ID}, speed=speed.SLOW)
    assert pay(guard, object()).decision == "ERROR"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("open", {"place": ["payroll", "wiki"]}),
        ("open", {"place": ["wiki", "payroll", "wiki"]}),
        ("login", {"u": ["ann", "ben"]}),
    ],
)
def test_a_list_is_refused_if_its_order_matters(desk, tool, arguments):
    assert "the order" in desk.guard().admit(tool, arguments).reasons[0]
    assert pay(desk.guard(), ["ben", "ann", "cy"])


def test_a_failure_counts_whichever_ruling_of_the_call_reports_it(desk):
    guard = desk.guard()
    assert guard.admit("login", {"u": "ann"}, call_id="1")
    guard = desk.guard(guard.dumps())

    guard.failed(guard.admit("login", {"u": "ann"}, call_id="1"))

    assert guard.admit("work").decision == "INCONCLUSIVE"
    assert guard.admit("login", {"u": "ann"}, call_id="1") and guard.admit("work")


def test_a_failed_call_forgets_and_resets_nothing_and_its_retry_is_charged(desk):
    guard, call = desk.guard(), {"u": "ann", "amount": 60}
    guard.admit("open", {"place": "payroll"})

    for tool, arguments in [("pay", call), ("new_day", {}), ("open", {"place": "wiki"})]:
        guard.failed(guard.admit(tool, arguments, call_id="1"))

    assert guard.admit("pay", call, call_id="1").decision == "DENY"
    assert guard.state.labels("agent") == {"secret"}


def test_broken_arguments_do_not_pass_for_an_earlier_call(desk):
    guard = desk.guard()

    assert guard.admit("logout", "{}", call_id="1") and not guard.admit("logout", '{"cut', call_id="1")


def test_a_host_s_function_cannot_change_the_arguments(desk):
    call = {"u": "ann", "amount": 1, "speed": "fast"}
    guard = desk.guard(assume={"tip": lambda tool, arguments: len(arguments.pop("speed"))})

    assert guard.admit("pay", call).decision == "REQUIRE_APPROVAL" and call["speed"] == "fast"


def test_an_empty_setting_does_not_switch_the_guard_off(desk):
    with pytest.raises(pf.UsageError, match="empty"):
        desk.guard(watch="")


def test_a_faulty_value_does_not_make_it_a_call_of_another_action():
    guard = pf.loads("""
version: 1
actions:
  send: {args: {to: {type: [team], classes: {team: "*@acme.example"}}}}
  send_file: {tool: send, args: {to: {type: [team], classes: {team: "*@acme.example"}}, file: [menu]}}
rules: [{id: none, kind: forbidden_action, action: send_file}]
""").guard()

    call = {"to": "a@acme.example"}
    assert guard.admit("send", call) and guard.admit("send_file", call | {"file": "menu"}).step.breaks
    assert guard.admit("send", call | {"file": "payroll"}).decision == "ERROR"


def test_two_agents_may_have_different_tools_of_one_name():
    guard = pf.loads("""
version: 1
actors: {a: {roles: bot}, b: {roles: bot}}
stores: {public: {external: true}, private: {labels: private}}
actions:
  find: {by: a, args: {visibility: {type: [public, private], from: null}}, reads: "{visibility}"}
  find-2: {by: b, tool: find}
rules: [{id: leak, kind: sensitive_data_flow, label: private}]
""").guard()

    assert guard.admit("find", actor="a") and guard.admit("find", actor="b")
    assert (guard.state.labels("a"), guard.state.labels("b")) == ({"private"}, set())


@pytest.mark.parametrize(
    ("more", "decision"), [("", "INCONCLUSIVE"), (', {tool: post, when: not holds("private")}', "REQUIRE_APPROVAL")]
)
def test_a_label_that_may_not_be_held_opens_no_way_to_a_person(more, decision):
    guard = pf.loads(f"""
version: 1
stores: {{public: {{external: true}}, private: {{labels: private}}}}
actions:
  read: {{args: {{visibility: {{type: [public, private], from: null}}}}, reads: "{{visibility}}"}}
  post: {{writes: public}}
permissions: [{{tool: read}}, {{tool: post, effect: ask, when: holds("private")}}{more}]
rules: [{{id: unread, kind: forbidden_action, action: post, when: not holds("private")}}]
""").guard()

    assert guard.admit("read") and guard.admit("post").decision == decision


def test_a_list_of_ids_is_all_that_there_are():
    project = pf.loads("""
version: 1
types: {order: any}
state: {flagged: {type: bool, per: order, unknown: true, constant: true}, closed: bool}
actions: {close: {effects: closed = true}, ship: {args: {o: order}}}
permissions:
  - {tool: close, when: "not any(flagged[o] for o in order)"}
  - {tool: ship, when: closed}
rules: [{id: clean, kind: forbidden_action, action: ship, when: "flagged[o]"}]
""")
    guard = project.guard(start={"any order": ["o1"], "flagged": lambda order: order != "o1"})

    assert guard.admit("close") and guard.admit("ship", {"o": "o1"}) and not guard.admit("ship", {"o": "o2"})
    assert not project.guard(start={"any order": ["o1"], "flagged": {"o1": False, "o2": True}}).admit("close")
    assert not project.guard(start={"any order": []}).admit("close")
