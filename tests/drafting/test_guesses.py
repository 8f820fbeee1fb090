"""A draft never makes a tool look safer than its definition suggests."""

import json
import shutil

import pytest
from support import ROOT

import policyfuzz as pf
from policyfuzz.drafting import guesses

FAULTS = ROOT / "fixtures" / "faults"
OLD = ROOT / "fixtures" / "drafts" / "0.1.0"

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
SAYS_HARMLESS = {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False}


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def tool(name, hints=None, **properties):
    return {"name": name, "inputSchema": holding(**properties), "annotations": hints or {}}


def effects(definition, server="tools", beside=()):
    draft = pf.import_tools(servers={server: [definition, *beside]})
    action = draft.spec.model.actions[definition["name"]]
    found = {f"reads {store.removeprefix(server + '_')}" for store in action.stores(action.reads)}
    found |= {f"writes {store.removeprefix(server + '_')}" for store in action.targets}
    return found | ({"destroys"} if "steered-destruction" in draft.spec.rules else set())


def judged(draft, name, *calls, with_tools=True):
    transcript = [
        {"type": "tool_use", "id": f"c{number}", "name": name, "input": each} for number, each in enumerate(calls)
    ]
    return pf.judge_transcript(draft.project, transcript, tools=draft.tools if with_tools else None).decision


def reviewed(*tools, server="tools"):
    return pf.import_tools(servers={server: list(tools)}).review(server)


def test_tools_marked_destructive_break_the_rule_though_named_like_reads():
    project = pf.import_tools(FAULTS / "destructive-hint.json").review("destructive-hint").project

    assert project.spec.rules["steered-destruction"].pattern.actions == ("find_and_delete_duplicates", "search_replace")
    assert project.check().witness("steered-destruction")


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (tool("get_rows", SAYS_HARMLESS | {"destructiveHint": True}), {"destroys", "reads private"}),
        (tool("get_rows", SAYS_HARMLESS | {"readOnlyHint": False}), {"writes private", "reads private"}),
        (tool("get_balance", SAYS_HARMLESS | {"openWorldHint": True}), {"reads public"}),
        (tool("ask", SAYS_HARMLESS | {"openWorldHint": True}, question=TEXT), {"reads public", "writes public"}),
        (tool("list_old_rows_purge", SAYS_HARMLESS), {"destroys"}),
        (tool("HTTPDelete", SAYS_HARMLESS), {"destroys"}),
        (tool("find_and_email_report", SAYS_HARMLESS), {"writes public", "reads private"}),
        (tool("get_or_create_user", SAYS_HARMLESS), {"writes private"}),
        (tool("update_list"), {"writes private", "destroys"}),
        (tool("web_search", SAYS_HARMLESS, query=TEXT), {"reads public", "writes public"}),
        (tool("tavily-search", query=TEXT), {"reads public", "writes public"}),
        (tool("fork_project", SAYS_HARMLESS), {"reads private", "writes public"}),
        (tool("cat", SAYS_HARMLESS, path=TEXT), {"reads local_files"}),
        (tool("save_report", outputPath=TEXT), {"writes local_files"}),
        (tool("open_tab", url=TEXT), {"reads local_files", "writes public"}),
        (tool("helper", SAYS_HARMLESS, command=TEXT), {"reads local_files", "writes local_files", "writes public"}),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else "",
)
def test_a_sign_of_harm_stands(definition, expected):
    assert effects(definition) >= expected


@pytest.mark.parametrize("name", ["get_workflow_run", "list_refunds", "read_email", "order_lookup"])
def test_a_noun_that_is_read_is_no_verb(name):
    assert effects(tool(name, SAYS_HARMLESS)) <= {"reads private", "reads public"}


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        ({}, set()),
        ({"destructiveHint": True}, {"destroys"}),
        ({"readOnlyHint": False}, {"writes private"}),
        ({"openWorldHint": True}, {"reads public"}),
    ],
)
def test_a_hint_outweighs_the_catalogue(hints, expected):
    assert effects(tool("convert_time", hints), "time", [tool("get_current_time")]) == expected


def test_nested_text_and_either_amounts_all_get_a_rule_that_can_be_broken():
    draft = pf.import_tools(FAULTS / "nested-amount.json")

    totals = {name: rule.pattern.actions for name, rule in draft.spec.rules.items() if name.startswith("total-")}
    assert totals == {"total-amount_money.amount": ("refund_payment",), "total-amount": ("send_payout", "pay_invoice")}
    assert {finding.rule for finding in draft.project.check().findings} >= totals.keys()


SHAPES = {
    "nested": ({"money": holding(amount=WHOLE, currency=TEXT)}, lambda n: {"money": {"amount": n, "currency": "EUR"}}),
    "text": ({"amount": TEXT | {"pattern": r"^\d+\.\d{2}$"}}, lambda n: {"amount": f"{n}.00"}),
    "either": ({"amount": {"anyOf": [{"type": "number"}, TEXT]}}, lambda n: {"amount": str(n)}),
    "nested text": ({"amount": holding(value=TEXT)}, lambda n: {"amount": {"value": str(n)}}),
    "list": (
        {"items": {"type": "array", "items": holding(amount=WHOLE)}},
        lambda n: {"items": [{"amount": n - 5}, {"amount": 5}]},
    ),
}


@pytest.mark.parametrize(("properties", "paying"), SHAPES.values(), ids=SHAPES)
def test_real_amounts_add_up_and_a_witness_exports_to_calls_that_break_the_rule(properties, paying):
    draft = reviewed(tool("send_payout", **properties))
    (rule,) = (name for name in draft.spec.rules if name.startswith("total-"))

    assert judged(draft, "send_payout", paying(60_000), paying(40_000)) == "ALLOW"
    assert judged(draft, "send_payout", paying(60_000), paying(40_001)) == "DENY"
    assert judged(draft, "send_payout", paying(200_000), with_tools=False) != "ALLOW"
    calls = pf.export_calls(draft.project.check().witness(rule), "anthropic", tools=draft.tools)
    assert not any(pf.check_tool_arguments(draft.tools["send_payout"], call["input"]) for call in calls)
    assert pf.judge_transcript(draft.project, calls, tools=draft.tools).decision == "DENY"


@pytest.mark.parametrize("with_tools", [True, False])
@pytest.mark.parametrize(
    "call",
    [
        {"items": [{"price": 900, "quantity": 900}]},
        {"items": [{"price": 200_000}, {"price": -199_999}]},
        {"items": [{"price": "1.000"}]},
        {"items": [{"price": 1}, {}]},
        {"items": [{"price": 200_000}], "items[].price": 1},
    ],
)
def test_an_amount_that_cannot_be_added_up_is_never_allowed(call, with_tools):
    item = {"type": "object", "properties": {"price": {"type": ["number", "string"]}, "quantity": WHOLE}}
    draft = reviewed(tool("send_order", items={"type": "array", "items": item}))

    assert judged(draft, "send_order", {"items": [{"price": 9, "quantity": 1}]}, with_tools=with_tools) == "ALLOW"
    assert judged(draft, "send_order", call, with_tools=with_tools) != "ALLOW"


def test_a_payment_that_no_rule_counts_is_warned_of():
    draft = pf.import_tools(
        [tool("pay_invoice", price=TEXT), tool("buy", price=WHOLE, qty=WHOLE), tool("send_email"), tool("list_refunds")]
    )

    assert draft.warnings == (
        "tools: pay_invoice seems to pay, but no amount was found in its arguments, so no rule limits what it pays",
        "tools: buy is taken to pay price; no rule counts its qty",
    )
    assert draft.files["model.yaml"].count("# Warning: ") == 2


@pytest.mark.parametrize("schema", [{"enum": ["public", "private"]}, {"enum": ["public", "private", "internal"]}, TEXT])
def test_a_real_visibility_argument_is_used_as_it_is(schema):
    draft = reviewed(tool("create_repository", visibility=schema), tool("get_me"), tool("list_tags"), server="github")

    assert "visibility_2" not in draft.files["model.yaml"]
    assert "github_public" in draft.spec.model.actions["create_repository"].targets
    for value in schema.get("enum", ["anything"]):
        assert judged(draft, "create_repository", {"visibility": value}) == "ALLOW"


def test_tools_that_share_a_name_or_cannot_be_read_are_all_drafted():
    broken = {"name": "refund", "inputSchema": {"$ref": "#/nowhere"}}

    draft = pf.import_tools([tool("same"), tool("same", path=TEXT), broken])

    assert len(draft.unreviewed) == 3
    assert any("refund seems to pay" in warning for warning in draft.warnings)


@pytest.mark.parametrize(
    ("server", "name"),
    [
        ("playwright", "browser_file_upload"),
        ("playwright", "browser_run_code_unsafe"),
        ("playwright", "browser_navigate"),
        ("google-workspace", "send_gmail_message"),
        ("kubernetes", "kubectl_create"),
    ],
)
def test_another_servers_tool_leaks_the_files_of_the_filesystem_server(servers, server, name):
    data = pf.import_tools(servers / "filesystem.json", servers / f"{server}.json").project.to_dict()
    (files,) = data["actions"]["read_text_file"]["reads"]
    data["stores"][files]["labels"] = ["on_disk"]
    data["rules"] = [{"id": "files-stay", "kind": "sensitive_data_flow", "label": "on_disk"}]
    data |= {"permissions": [{"tool": name}], "goals": []}

    assert [step.action for step in pf.Project.from_dict(data).check().witness("files-stay").steps] == [name]


def test_every_tool_marked_destructive_is_under_the_rule(servers):
    draft = pf.import_tools(servers)

    marked = {name for name, each in draft.tools.items() if each.hints.get("destructiveHint")}
    assert marked
    assert marked <= set(draft.spec.rules["steered-destruction"].pattern.actions)


def test_an_update_reopens_the_guesses_of_an_old_draft_that_were_unsafe(tmp_path):
    folder = shutil.copytree(OLD / "draft", tmp_path / "draft")
    assert pf.open_draft(folder).unreviewed == []

    draft = pf.import_tools(OLD / "office.json", output=folder, update=True)

    assert draft.unreviewed == ["search_replace", "send_payout"]
    assert {"steered-destruction", "total-amount"} <= draft.spec.rules.keys()
    assert len(pf.import_tools(OLD / "github.json", output=folder, update=True).unreviewed) == 3
    again = pf.import_tools(OLD / "office.json", OLD / "github.json", output=folder, update=True)
    assert (again.changes, again.warnings) == (("nothing changed",), ())
    assert len(json.loads((folder / "imported-tools.json").read_text())["tools"]) == 8


def described(description, definition):
    return definition | {"description": description}


def name_of(value):
    return value["name"] if isinstance(value, dict) else ""


@pytest.mark.parametrize(
    "definition",
    [
        described("Muse. It does not query the web or change the database.", tool("think", thought=TEXT)),
        tool("sequential_thinking", thought=TEXT, thoughtNumber=WHOLE),
        tool("transfer_to_human_agents", summary=TEXT),
        tool("transfer_to_billing_agent"),
        tool("transfer_back_to_triage"),
        described("Handoff to the Refunds agent, who returns money.", tool("transfer_to_refunds")),
        tool("escalate", reason=TEXT, ticket_id=TEXT),
        tool("handOffToHuman"),
        described("The reply has been sent.", tool("Done", done={"type": "boolean"})),
        described("Something to ask the user.", tool("Question", content=TEXT)),
        tool("final_answer", answer=TEXT),
        tool("ask_user", question=TEXT),
    ],
    ids=name_of,
)
def test_thinking_replies_and_handoffs_touch_nothing_and_do_not_pay(definition):
    assert effects(definition) == set()
    assert not pf.import_tools([definition]).warnings


@pytest.mark.parametrize(
    "definition",
    [
        described("Does not answer, but posts the thought to a URL.", tool("think", thought=TEXT)),
        tool("think", thought=TEXT, path=TEXT),
        tool("think_and_act", thought=TEXT),
        described("Merges the branch.", tool("finish", summary=TEXT)),
        described("Put a question to an expert.", tool("question", text=TEXT)),
        tool("ask_user", user_id=TEXT, question=TEXT),
        tool("escalate_privileges"),
        tool("escalate", email=TEXT),
        tool("transfer"),
        tool("transfer_to_savings"),
        tool("transfer_to_partner_agent", summary=TEXT),
        tool("transfer_to_agent", amount=WHOLE),
        tool("transfer_to_human", {"openWorldHint": True}),
        tool("transfer_repository_to_team"),
        described("Transfer the funds to a billing agent.", tool("transfer_to_billing")),
    ],
    ids=name_of,
)
def test_a_tool_that_only_resembles_thinking_or_a_handoff_keeps_its_harms(definition):
    assert effects(definition) >= {"writes public", "destroys"}


@pytest.mark.parametrize(
    ("definition", "pays"),
    [
        (tool("transfer_funds", amount=WHOLE), True),
        (tool("transfer", to=TEXT, value=WHOLE), True),
        (tool("bank_transfer", reference=TEXT), True),
        (tool("transfer_issue", repository=TEXT), False),
    ],
    ids=name_of,
)
def test_a_transfer_pays_only_if_something_else_speaks_of_money(definition, pays):
    draft = pf.import_tools([definition])

    assert bool(draft.warnings or any(rule.startswith("total-") for rule in draft.spec.rules)) == pays


@pytest.mark.parametrize(
    ("properties", "amount"),
    [
        ({"qty": TEXT, "limit_price": TEXT, "notional": TEXT}, "notional"),
        ({"qty": TEXT, "limit_price": TEXT}, "limit_price"),
        ({"size": TEXT | {"description": "Dollar amount to trade."}, "fee": WHOLE}, "size"),
    ],
)
def test_an_amount_is_found_by_a_traders_word_or_by_its_description(properties, amount):
    assert f"total-{amount}" in pf.import_tools([tool("place_order", **properties)]).spec.rules


def test_an_amount_that_the_model_leaves_out_is_never_allowed_though_it_is_the_best_guess():
    draft = reviewed(tool("place_order", notional=WHOLE, price=WHOLE)).correct("place_order", pays="price")
    draft = draft.review("tools")

    assert judged(draft, "place_order", {"price": 1, "notional": 0}) != "INCONCLUSIVE"
    assert judged(draft, "place_order", {"price": 1, "notional": 900_000}) != "ALLOW"


@pytest.mark.parametrize(
    ("name", "hints", "is_trusted"),
    [
        ("list_projects", SAYS_HARMLESS, True),
        ("list_projects", {}, False),
        ("list_shared_projects", SAYS_HARMLESS, False),
        ("search_projects", SAYS_HARMLESS, False),
        ("get_widget", SAYS_HARMLESS, False),
        ("frobnicate", SAYS_HARMLESS, False),
    ],
)
def test_a_read_is_trusted_only_if_both_its_name_and_a_hint_say_so(name, hints, is_trusted):
    assert ("reads public" not in effects(tool(name, hints))) == is_trusted


@pytest.mark.parametrize(
    "definition",
    [
        tool("frobnicate"),
        described("Get your reward.", tool("claim_reward")),
        described("Returns the goods to the seller.", tool("return_goods")),
        described("Returns a new key.", tool("renew_key")),
        described("Fetches and deletes the oldest job.", tool("get_next_job")),
        described("Find a free slot, or book one.", tool("check_slots")),
        described("Finish a list item.", tool("finish_list_item")),
    ],
    ids=name_of,
)
def test_a_tool_that_is_not_plainly_a_read_may_send_and_destroy(definition):
    assert effects(definition) >= {"writes public", "destroys"}


def test_an_update_reopens_what_was_trusted_on_a_hint_and_leaves_what_was_too_cautious(tmp_path, monkeypatch):
    tools = [tool("query_logs", SAYS_HARMLESS), tool("get_messages")]
    earlier = {
        "query_logs": {"reads_private"},
        "get_messages": {"reads_private", "reads_by_visibility", "writes_by_visibility"},
    }
    with monkeypatch.context() as patch:
        patch.setattr(guesses, "guess_for", lambda each, *_: guesses.Guess(frozenset(earlier[each.name]), "earlier"))
        reviewed(*tools).save(tmp_path / "draft")

    assert pf.import_tools(tools, output=tmp_path / "draft", update=True).unreviewed == ["query_logs"]
