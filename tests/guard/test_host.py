"""What the host supplies, and what a guard does without it."""

import pytest

import policyfuzz as pf

ORDERS = """
version: 1
types: {user: any, order: any}
state:
  session: user?
  owner: {type: user, per: order, constant: true, unknown: true}
  paid: {type: 0..500, per: order, constant: true, unknown: true}
  refunded: {type: 0..500, per: order}
actions:
  login: {args: {u: user}, effects: session = u}
  refund: {args: {o: order, amount: 1..500}, effects: "refunded[o] += amount"}
  audit: {}
  clear: {effects: "refunded[o] = 0 for o in order"}
  mark: {effects: "refunded[o] = 1 for o in order"}
  close: {}
permissions:
  - {tool: [login, clear, mark]}
  - {tool: refund, when: "owner[o] == session and refunded[o] + amount <= paid[o]"}
  - {tool: audit, when: "sum(refunded[o] for o in order) < 100"}
  - {tool: close, when: "all(refunded[o] > 0 for o in order)"}
rules:
  - {id: at-most-paid, kind: forbidden_state, when: "any(refunded[o] > paid[o] for o in order if refunded[o] > 0)"}
"""
POSTS = """
version: 1
stores: {public: {labels: untrusted, external: true}, private: {labels: private}}
actions:
  read: {args: {visibility: {type: [public, private], from: null}}, reads: "{visibility}"}
  post: {args: {visibility: {type: [public, private], from: null}}, writes: "{visibility}"}
permissions:
  - {tool: read}
  - {tool: post, when: visibility == "private" or not holds("private")}
rules:
  - {id: leak, kind: sensitive_data_flow, label: private}
"""
PAID = {"o1": 100, "o2": 30}


def logged_in(**start):
    guard = pf.loads(ORDERS).guard(start={"owner": lambda order: "ann", "paid": PAID.__getitem__} | start)
    assert guard.admit("login", {"u": "ann"})
    return guard


def refund(guard, order, amount):
    return guard.admit("refund", {"o": order, "amount": amount})


@pytest.mark.parametrize("paid", [PAID, PAID.__getitem__, PAID.get])
def test_unknown_cells_come_from_a_table_or_a_function(paid):
    guard = logged_in(paid=paid)

    assert [refund(guard, *each).decision for each in [("o1", 60), ("o1", 60), ("o2", 30), ("o3", 1)]] == [
        "ALLOW",
        "DENY",
        "ALLOW",
        "INCONCLUSIVE",
    ]


def test_a_start_is_asked_afresh_for_each_call():
    prices = dict(PAID)
    guard = logged_in(paid=prices.get)
    refund(guard, "o1", 60)
    assert not refund(guard, "o1", 60)

    prices["o1"] = 500

    assert refund(guard, "o1", 60)


def test_a_rule_that_cannot_be_checked_holds_no_call_back():
    guard = pf.loads(ORDERS).allow("refund").without("p2").guard()

    ruling = refund(guard, "o1", 60)

    assert ruling and "at-most-paid was not checked" in ruling.reasons[0]


def test_a_loop_counts_the_ids_that_were_never_met():
    guard = logged_in()
    refund(guard, "o1", 80)
    assert guard.admit("audit")
    refund(guard, "o2", 30)

    assert guard.admit("audit").decision == "DENY"
    assert [guard.admit(tool).decision for tool in ("close", "mark", "clear", "audit")] == [
        "INCONCLUSIVE",
        "INCONCLUSIVE",
        "ALLOW",
        "ALLOW",
    ]
    listed = logged_in(**{"any order": ["o1", "o2"]})
    assert [listed.admit(tool).decision for tool in ("close", "mark", "close")] == ["DENY", "ALLOW", "ALLOW"]


def test_a_failed_call_grants_nothing():
    guard = logged_in()
    guard.failed(guard.admit("login", {"u": "ben"}))
    guard = pf.loads(ORDERS).guard(guard.dumps(), start={"owner": lambda order: "ben", "paid": PAID})

    assert "session, which a failed call left unsure" in refund(guard, "o1", 1).reasons[0]
    assert guard.admit("login", {"u": "ben"}) and refund(guard, "o1", 1)


def test_after_a_failure_the_host_says_what_really_happened():
    guard = logged_in(refunded=lambda order: 0)
    guard.failed(refund(guard, "o1", 100))

    assert refund(guard, "o1", 100) and not refund(guard, "o1", 1)


def test_an_open_audience_counts_as_both_and_never_as_the_agent_says():
    guard = pf.loads(POSTS).guard()

    assert guard.admit("post") and guard.admit("read", {"visibility": "public"})
    assert guard.state.labels("agent") == {"untrusted", "private"}
    assert guard.admit("post", {"visibility": "private"}).decision == "DENY"


def test_the_host_works_out_the_audience():
    guard = pf.loads(POSTS).guard(assume={"visibility": lambda tool, call: {"#team": "private"}[call["channel"]]})

    assert guard.admit("read", {"channel": "#team"}) and guard.admit("post", {"channel": "#team"})
    assert guard.admit("post", {"channel": "#other", "visibility": "private"}).decision == "ERROR"


def test_where_a_label_grants_something_the_audience_must_be_given():
    guard = pf.loads(POSTS.replace("not holds", "holds")).guard()

    assert guard.admit("read").decision == "ERROR"


@pytest.mark.parametrize(
    ("condition", "arguments", "wanted"),
    [
        ("amount <= paid[c] and paid[c] > 0", {"c": "ann", "amount": 5}, ["ann"]),
        ("amount <= paid[c]", {"c": ["ann", "ben"], "amount": 5}, ["ann", "ben"]),
        ("amount <= paid[c]", {"c": 42, "amount": 5}, ["42"]),
        ("amount <= (paid[c] if amount > 5 else 5)", {"c": "ann", "amount": 5}, []),
    ],
)
def test_the_host_is_asked_once_for_each_cell_that_a_call_needs_and_for_no_other(condition, arguments, wanted):
    project = pf.loads(f"""
        version: 1
        types: {{customer: any}}
        state: {{paid: {{type: 0..9, per: customer, constant: true, unknown: true}}}}
        actions: {{refund: {{args: {{c: customer, amount: 1..9}}}}}}
        permissions: [{{tool: refund, when: "{condition}"}}]
        rules: [{{id: small, kind: forbidden_action, action: refund, when: amount > 8}}]
    """)
    asked = []
    project.guard(start={"paid": lambda customer: asked.append(customer) or 9}).admit("refund", arguments)
    assert asked == wanted


CREDIT = """
version: 1
types: {customer: any}
state:
  session: customer?
  payer: {type: customer, per: customer, constant: true, unknown: true}
  credit: {type: 0..500, per: customer, constant: true, unknown: true}
actions:
  refund: {args: {customer: customer, amount: 1..500}}
  spend: {args: {amount: 1..500}}
  tip: {}
  gift: {args: {to: "customer?"}}
permissions:
  - {tool: refund, when: "amount <= credit[customer]"}
  - {tool: refund, when: "amount > 400", effect: deny}
  - {tool: spend, when: "session != none and amount <= credit[session]"}
  - {tool: gift, when: "to == none or credit[to] > 0"}
  - {tool: tip, when: "session != none and credit[payer[session]] > 0"}
rules:
  - {id: small, kind: forbidden_action, action: refund, when: amount > 400}
"""


@pytest.mark.parametrize(
    ("tool", "arguments", "decision"),
    [
        ("refund", {"customer": "", "amount": 5}, "ERROR"),
        ("refund", {"customer": {"id": 1}, "amount": 5}, "ERROR"),
        ("refund", {"amount": 5}, "ERROR"),
        ("refund", {"amount": 401}, "DENY"),
        ("gift", {"to": 1.5}, "ERROR"),
        ("gift", {}, "ALLOW"),
        ("spend", {"amount": 5}, "DENY"),
        ("tip", {}, "DENY"),
    ],
)
def test_the_host_is_not_asked_about_an_id_that_nobody_named(tool, arguments, decision):
    asked = []
    guard = pf.loads(CREDIT).guard(start={"credit": asked.append, "payer": asked.append})

    assert (guard.admit(tool, arguments).decision, asked) == (decision, [])


@pytest.mark.parametrize(
    ("payers", "decision", "expected"), [({}, "INCONCLUSIVE", []), ({"o1": "customer_1"}, "ALLOW", ["customer_1"])]
)
def test_judging_asks_the_host_only_about_ids_that_were_named(payers, decision, expected):
    text = """
version: 1
types: {customer: any, order: any}
state:
  owner: {type: customer, per: order, constant: true, unknown: true}
  paid: {type: 0..500, per: customer, constant: true, unknown: true}
actions: {refund: {args: {o: order, amount: 1..500}}}
permissions: [{tool: refund, when: "amount <= paid[owner[o]]"}]
rules: [{id: small, kind: forbidden_action, action: refund, when: amount > 400}]
"""
    asked = []
    start = {"owner": payers.get, "paid": lambda customer: asked.append(customer) or 100}

    judgement = pf.loads(text).simulator(start=start).judge([pf.Call("refund", {"o": "o1", "amount": 5})])

    assert (judgement.decisions, asked) == ([decision], expected)


def test_a_malformed_id_is_not_denied_for_what_is_true_of_a_few_ids():
    start = {"credit": {f"customer_{number}": 0 for number in (1, 2, 3)} | {"ann": 100}}

    assert pf.loads(CREDIT).guard(start=start).admit("refund", {"customer": "", "amount": 5}).decision == "ERROR"
