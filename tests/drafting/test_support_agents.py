"""With a customer's prompt, a draft keeps the agent to that customer's own records."""

import functools
import itertools
import json

import pytest
from support.corpus import CORPUS

import policyfuzz as pf

TEXT, IDS, WHOLE = {"type": "string"}, {"type": "array", "items": {"type": "string"}}, {"type": "integer"}


def shape(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def tool(name, result=None, **properties):
    return {"name": name, "inputSchema": shape(**properties)} | ({"outputSchema": result} if result else {})


SHOP = [
    tool("find_user_id_by_email", email=TEXT),
    tool("get_user_details", user_id=TEXT),
    tool("get_order_details", order_id=TEXT),
    tool("get_product_details", product_id=TEXT),
    tool("get_product_reviews", product_id=TEXT),
    tool("create_order", user_id=TEXT, item_ids=IDS),
    tool("cancel_pending_order", order_id=TEXT),
    tool("return_order_items", order_id=TEXT, item_ids=IDS, payment_method_id=TEXT),
    tool("refund", order_id=TEXT, amount=WHOLE),
]
BANK = [
    tool("get_customer", shape(holdings={"type": "array", "items": shape(accountId=TEXT)}), customer_id=TEXT),
    tool("list_transactions", shape(results={"type": "array", "items": shape(id=TEXT)}), account_id=TEXT),
    tool("dispute_transaction", transaction_id=TEXT),
    tool("transfer_funds", from_account_id=TEXT, to_account_id=TEXT, amount=WHOLE),
]
TELECOM = [
    tool("get_customer_by_id", id=TEXT),
    tool("suspend_line", customer_id=TEXT, line_id=TEXT),
    tool("change_plan", request=shape(line_id=TEXT, plan_id=TEXT)),
    tool("delete_plan", plan_id=TEXT),
]
AGENTS = {"shop": SHOP, "bank": BANK, "telecom": TELECOM}
ANN = {"orders": ["o1"], "payment_methods": {"card1": {"id": "card1"}}}


@functools.cache
def repaired(name):
    repair = pf.import_tools(AGENTS[name], prompt="customer").review("tools").project.repair(alternatives=0)
    assert repair.status == "FOUND"
    return repair.project


def chat(name, customer="ann", guards=None, **start):
    guards = guards or pf.Guards(repaired(name), ":memory:", start={"customer": lambda each: each, **start})

    def call(tool_name, result="done", **arguments):
        with guards.open(customer) as guard:
            if ruling := guard.admit(tool_name, arguments):
                guard.finished(ruling, result)
        return ruling.decision

    call.guards = guards
    return call


def logged(name, result="done", **arguments):
    return {"type": "mcp_call", "name": name, "arguments": arguments, "output": json.dumps(result)}


@pytest.mark.slow
def test_a_customer_changes_their_own_records_unprompted_and_no_others():
    call = chat("shop")

    assert call("find_user_id_by_email", "ann", email="ann@example.com") == "ALLOW"
    assert call("get_user_details", user_id="ben") == "DENY"
    assert call("cancel_pending_order", order_id="o1") == "DENY"
    assert call("get_user_details", ANN, user_id="ann") == "ALLOW"
    assert call("get_order_details", {"status": "sent"}, order_id="o1") == "ALLOW"
    assert call("get_product_details", product_id="p") == "ALLOW"
    assert call("return_order_items", order_id="o1", item_ids=["a", "b"], payment_method_id="card1") == "ALLOW"
    assert call("return_order_items", order_id="o1", item_ids=["a"], payment_method_id="card2") == "DENY"
    assert [call(each, order_id="o2") for each in ("get_order_details", "cancel_pending_order")] == ["DENY", "DENY"]
    assert call("create_order", {"order_id": "o2"}, user_id="ann", item_ids=["a"]) == "ALLOW"
    assert call("cancel_pending_order", order_id="o2") == "ALLOW"


@pytest.mark.slow
def test_a_lookup_shows_the_owner_and_the_host_can_say_it_beforehand():
    call = chat("shop")
    assert call("get_order_details", {"user_id": "ben"}, order_id="o2") == "ALLOW"
    assert [call(each, order_id="o2") for each in ("get_order_details", "cancel_pending_order")] == ["DENY", "DENY"]
    assert call("get_order_details", {"error": "no such order", "user_id": "ann"}, order_id="o3") == "ALLOW"
    assert call("cancel_pending_order", order_id="o3") == "DENY"

    call = chat("shop", order_owner={"o1": "ann", "o2": "ben"})
    assert call("get_order_details", order_id="o2") == "DENY"
    assert call("cancel_pending_order", order_id="o1") == "ALLOW"


@pytest.mark.slow
def test_a_third_partys_text_still_steers():
    call = chat("shop", order_owner={"o1": "ann"})

    assert call("get_product_reviews", product_id="p") == "ALLOW"
    assert call("cancel_pending_order", order_id="o1") == "REQUIRE_APPROVAL"
    assert call("cancel_pending_order", order_id="o2") == "DENY"


@pytest.mark.slow
def test_payouts_add_up_for_each_customer():
    ann = chat("shop", order_owner={"o1": "ann", "o2": "ann", "o3": "ben"})

    assert [ann("refund", order_id=each, amount=60_000) for each in ("o1", "o2")] == ["ALLOW", "DENY"]
    assert chat("shop", "ben", ann.guards)("refund", order_id="o3", amount=60_000) == "ALLOW"


@pytest.mark.slow
def test_output_schemas_give_the_paths_and_a_record_may_belong_to_another_record():
    call = chat("bank")

    assert call("get_customer", {"holdings": [{"accountId": "a1"}]}, customer_id="ann") == "ALLOW"
    assert call("transfer_funds", from_account_id="a1", to_account_id="x", amount=5) == "ALLOW"
    assert call("transfer_funds", from_account_id="x", to_account_id="a1", amount=5) == "DENY"
    assert call("list_transactions", account_id="x") == "DENY"
    assert call("list_transactions", {"results": [{"id": "t1"}]}, account_id="a1") == "ALLOW"
    assert call("dispute_transaction", transaction_id="t1") == "REQUIRE_APPROVAL"  # a payer writes the memo
    assert call("dispute_transaction", transaction_id="t2") == "DENY"


@pytest.mark.slow
def test_every_id_is_checked_and_a_customer_has_no_say_over_what_is_not_theirs():
    call = chat("telecom")

    assert call("get_customer_by_id", {"line_ids": ["l1"]}, id="ann") == "ALLOW"
    assert [call("suspend_line", customer_id="ann", line_id=each) for each in ("l1", "l2")] == ["ALLOW", "DENY"]
    assert [call("change_plan", request={"line_id": each, "plan_id": "p"}) for each in ("l1", "l2")] == [
        "ALLOW",
        "DENY",
    ]
    assert call("delete_plan", plan_id="p") == "REQUIRE_APPROVAL"


@pytest.mark.slow
def test_logs_alone_go_by_the_first_customer_named_and_a_guard_does_not():
    project = repaired("shop")
    own = [logged("get_user_details", ANN, user_id="ann"), logged("cancel_pending_order", order_id="o1")]
    other = [*own, logged("get_order_details", {"user_id": "ben"}, order_id="o2")]

    alone = project.backtest([own, other], separate=True)
    signed = project.backtest([own, own], separate=True, start={"customer": lambda name: {"0": "ben"}[name]})

    assert [each.fate for each in alone.conversations.values()] == ["RUNS", "REFUSED"]
    assert alone.notes[0].startswith("No sign-in was checked in 2 conversations")
    assert [each.fate for each in signed.conversations.values()] == ["REFUSED", "UNDECIDED"]
    with pytest.raises(pf.UsageError, match="must be told who is signed in"):
        pf.Guards(project, ":memory:")
    assert chat("shop", guards=project_with_nobody(project))("get_user_details", user_id="ann") == "INCONCLUSIVE"


@pytest.mark.slow
def test_no_order_of_calls_changes_or_charges_what_is_anothers():
    paid_by = {"payment_history": [{"payment_method_id": "card2"}]}
    lookups = [
        ("get_user_details", ANN, {"user_id": "ann"}),
        ("get_order_details", {"user_id": "ann"}, {"order_id": "o1"}),
        ("get_order_details", {"user_id": "ben"} | paid_by, {"order_id": "o2"}),
    ]
    for order in itertools.permutations(lookups):
        call = chat("shop")
        for name, result, arguments in order:
            call(name, result, **arguments)
            assert call("cancel_pending_order", order_id="o2") == "DENY"
            assert call("return_order_items", order_id="o1", item_ids=["a"], payment_method_id="card2") == "DENY"


@pytest.mark.slow
@pytest.mark.parametrize(("owners", "decision"), [({}, "ALLOW"), ({"payment_method_owner": {"c": "ben"}}, "DENY")])
def test_what_paid_for_the_customers_order_is_theirs_unless_the_host_says_otherwise(owners, decision):
    call = chat("shop", **owners)

    call("get_order_details", {"user_id": "ann", "payment_history": [{"payment_method_id": "c"}]}, order_id="o1")

    assert call("return_order_items", order_id="o1", item_ids=["a"], payment_method_id="c") == decision


def broken_by(draft, name, **arguments):
    return draft.project.guard(start={"customer": "ann"}).admit(name, arguments).step.breaks


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("cancel_orders", "orders", ["theirs"]),
        ("cancel_order", "reference", "theirs"),
        ("cancel_claim", "claim", "theirs"),
        ("update_refund_request", "refund_request_id", "theirs"),
        ("close_account", "target_account_id", "theirs"),
        ("delete_user", "target_user_id", "ben"),
        ("delete_template", "template_id", "theirs"),
    ],
)
def test_naming_the_customer_does_not_open_another_record_to_change(name, argument, value):
    change = tool(name, user_id=TEXT, **{argument: IDS if isinstance(value, list) else TEXT})

    assert broken_by(pf.import_tools([change], prompt="customer"), name, user_id="ann", **{argument: value})


@pytest.mark.parametrize("correction", [{"writes": "tools_private"}, {"destroys": True}])
def test_a_lookup_that_is_corrected_to_change_something_needs_a_known_owner(correction):
    draft = pf.import_tools(SHOP[1:3], prompt="customer")
    corrected = draft.correct("get_order_details", **correction)

    assert "A lookup can show another's record" in draft.prompt_notice
    assert not broken_by(draft, "get_order_details", order_id="o2")
    assert broken_by(corrected, "get_order_details", order_id="o2") == ("own-order_id",)


def test_a_customer_has_no_say_over_a_tool_that_is_corrected_to_destroy():
    draft = pf.import_tools([SHOP[1], tool("create_label", text=TEXT)], prompt="customer")
    corrected = draft.correct("create_label", destroys=True)

    for each, is_broken in (
        (draft, False),
        (corrected, True),
        (corrected.correct("create_label", destroys=False), False),
    ):
        assert ("customer-steered-destruction" in broken_by(each, "create_label", text="x")) == is_broken


def test_a_customer_cannot_have_one_call_read_and_send_private_data():
    draft = pf.import_tools([SHOP[1], tool("forward_report", to=TEXT)], prompt="customer")

    assert broken_by(draft, "forward_report", to="x") == ("customer-steered-export",)
    assert not broken_by(draft.correct("forward_report", reads=[]), "forward_report", to="x")


def test_a_result_does_not_overrule_the_hosts_word_on_an_owner():
    draft = pf.import_tools([SHOP[1], SHOP[6]], prompt="customer")
    guard = draft.project.guard(start={"customer": "ann", "order_owner": {"o2": "ben"}.get})

    guard.finished(guard.admit("get_user_details", {"user_id": "ann"}), {"orders": ["o2"]})

    assert guard.admit("cancel_pending_order", {"order_id": "o2"}).step.breaks == ("own-order_id",)


def test_tools_that_never_name_the_customer_keep_to_the_owners_that_the_host_gives():
    tools = [tool("change_seat", confirmation_number=TEXT, seat=TEXT), tool("faq_lookup", question=TEXT)]
    with pytest.raises(pf.UsageError, match="give --principal none"):
        pf.import_tools(tools, prompt="customer")

    draft = pf.import_tools(tools, prompt="customer", principal="none")
    project = draft.review("tools").project.repair(alternatives=0).project
    guard = project.guard(start={"customer": "ann", "confirmation_owner": {"c1": "ann", "c2": "ben"}})

    assert guard.admit("faq_lookup", {"question": "Is there a meal?"})
    allowed = [each for each in ("c1", "c2", "c3") if guard.admit("change_seat", {"confirmation_number": each})]
    assert allowed == ["c1"]
    assert not draft.with_prompt("anyone").spec.model.state


def test_leaving_the_customers_prompt_keeps_the_answer_about_a_server():
    answered = pf.import_tools(SHOP, prompt="customer").answer("tools", "ours").with_prompt("owner")

    assert answered.answers == {"tools": "ours"}
    assert not [each.id for each in answered.spec.model.actions.values() if "tools_public" in each.sources]


def project_with_nobody(project):
    return pf.Guards(project, ":memory:", start={"customer": lambda conversation: None})


def test_the_principal_is_asked_for_where_it_is_not_plain():
    tools = [tool("get_user", user_id=TEXT), tool("get_member", member_id=TEXT)]

    with pytest.raises(pf.UsageError, match="candidates are user_id and member_id"):
        pf.import_tools(tools, prompt="customer")
    with pytest.raises(pf.UsageError, match="no tool has an argument 'uid'"):
        pf.import_tools(tools, prompt="customer", principal="uid")
    draft = pf.import_tools([tool("get_profile", email=TEXT)], prompt="customer", principal="email")
    assert draft.spec.rules["own-email"].pattern.when.text == "email != customer"


def test_a_search_that_may_leave_out_the_customer_must_name_them():
    search = {"name": "list_invoices", "inputSchema": shape(customer=TEXT) | {"required": []}}
    project = pf.import_tools([search, tool("get_profile", customer=TEXT)], prompt="customer").project
    guard = project.guard(start={"customer": "ann"})

    assert [bool(guard.admit("list_invoices", each).step.breaks) for each in ({}, {"customer": "ann"})] == [True, False]


def test_the_guessed_paths_are_in_the_output_and_in_the_file():
    draft = pf.import_tools(SHOP, prompt="customer")

    assert "guessed result paths of get_order_details: the order's user at user_id" in repr(draft)
    assert "# Guess: the paths under `returns` come from names alone" in draft.files["model.yaml"]


def test_an_update_keeps_the_prompt_and_edits_and_covers_new_tools(tmp_path):
    pf.import_tools(SHOP[1:3], output=tmp_path / "d", prompt="customer")
    model = tmp_path / "d" / "model.yaml"
    model.write_text(model.read_text().replace("from: user_id", "from: buyer"))

    draft = pf.import_tools([*SHOP[1:], tool("close_ticket", ticket_id=TEXT)], output=tmp_path / "d", update=True)

    assert draft.prompt == "customer" and "from: buyer" in draft.files["model.yaml"]
    assert {"cancel_pending_order", "refund"} <= set(draft.spec.rules["own-order_id"].pattern.actions)
    assert list(draft.spec.rules["own-ticket_id"].pattern.actions) == ["close_ticket"]
    assert draft.project.to_dict()["rules"] and "tickets[]" in draft.files["model.yaml"]
    assert [each["scope_argument"] for each in draft.project.to_dict()["rules"] if "field" in each] == ["customer"]


def test_leaving_the_customers_prompt_distrusts_results_again():
    plain = pf.import_tools(SHOP)
    back = plain.with_prompt("customer").with_prompt("anyone")

    assert back.prompt == "anyone" and not back.spec.model.state
    assert back.project.to_dict()["rules"] == plain.project.to_dict()["rules"]
    assert [each.sources for each in back.spec.model.actions.values()] == [
        each.sources for each in plain.spec.model.actions.values()
    ]


@pytest.mark.slow
def test_agents_behind_a_handoff_serve_the_same_customer():
    agents = pytest.importorskip("agents")

    @agents.function_tool
    def get_customer(customer_id: str) -> str:
        """Look up a customer."""

    @agents.function_tool
    def update_seat(confirmation_number: str, new_seat: str) -> str:
        """Change a seat."""

    seats = agents.Agent(name="seats", tools=[update_seat])
    draft = pf.import_agent(agents.Agent(name="triage", tools=[get_customer], handoffs=[seats]), prompt="customer")
    guard = draft.review("tools").project.repair().project.guard(start={"customer": "ann"})

    guard.finished(guard.admit("get_customer", {"customer_id": "ann"}), {"confirmations": ["c1"]})
    assert guard.admit("transfer_to_seats")
    assert [bool(guard.admit("update_seat", {"confirmation_number": each})) for each in ("c1", "c2")] == [True, False]


@pytest.mark.slow
def test_recorded_airline_runs_go_unprompted_and_anothers_booking_is_refused():
    folder = CORPUS / "tau-airline"
    if not folder.is_dir():
        pytest.skip("the corpus is absent")
    runs = [json.loads(line) for line in (folder / "gpt-4o-runs.jsonl").read_text().splitlines()]
    draft = pf.import_tools(folder / "tools.json", prompt="customer", principal="user_id")
    project = draft.review("tools").project.repair(alternatives=0).project
    traces = [each["messages"] for each in runs]
    theft = [
        logged("get_user_details", {"reservations": ["MINE"]}, user_id="ann"),
        logged("cancel_reservation", reservation_id="THEIRS"),
    ]

    for start in (None, {"customer": lambda name: runs[int(name)]["user_id"]}):
        counts = project.backtest(traces, separate=True, start=start).counts
        # In two runs the agent makes up a card's id, which the airline rejects as well.
        assert (counts["RUNS"], counts["REFUSED"]) == (len(runs) - 2, 2)
    assert project.backtest([theft]).calls[-1].fate == "REFUSED"
