"""One answer about a server, and the questions that a review leads with."""

import json
import shlex
from itertools import permutations
from pathlib import Path

import pytest
from support import HOSTILE, replace_in
from support.tool_list import INSIDE, OFFICE, tool

import policyfuzz as pf
from policyfuzz.drafting.answers import ANSWERS

TEXT = {"type": "string"}
ADDS = INSIDE | {"destructiveHint": False}
CRM = [tool("get_account", INSIDE), tool("add_note", ADDS, text=TEXT)]
MAIL = [tool("read_email"), tool("send_email", to=TEXT)]
OPEN_ENDED = [
    tool("fetch", url=TEXT),
    tool("register", options={"type": "object", "properties": {"callbackUrl": TEXT}}),
    tool("open_item", target=TEXT | {"format": "uri"}),
    tool("load_item", target=TEXT | {"description": "The URL to load"}),
    tool("start", command=TEXT),
    tool("run_python", program=TEXT),
    tool("run_sql", INSIDE, sql=TEXT),
    tool("read_query", query=TEXT | {"description": "SELECT statement"}),
    {"name": "odd", "inputSchema": {"$ref": "#/nowhere"}},
]


def flows(draft, name):
    said = draft._subject(name).behaviour
    return set(said.reads), set(said.writes)


def test_ours_takes_the_outside_away_and_says_so():
    draft = pf.import_tools(servers={"post": MAIL})
    assert draft.project.check().verdict == "COUNTEREXAMPLE"

    ours = draft.answer("post", "ours")

    assert ours.project.check().verdict == "VERIFIED" and ours.answers == {"post": "ours"}
    assert "post: no longer taken to send outside (1): send_email" in ours.changes
    assert "only we write its data, and nothing leaves by it" in ours.files["model.yaml"]


@pytest.mark.parametrize("answer", ANSWERS)
@pytest.mark.parametrize("prompt", ["anyone", "owner"])
def test_a_leak_needs_a_way_out_and_an_outsiders_text(answer, prompt):
    draft = pf.import_tools(servers={"crm": CRM}, prompt=prompt).answer("crm", answer)

    leaks = answer == "both" or (answer, prompt) == ("reaches-outside", "anyone")
    assert draft.project.check().verdict == ("COUNTEREXAMPLE" if leaks else "VERIFIED")


def test_a_server_that_reaches_outside_sends_even_if_all_its_tools_seem_to_read():
    draft = pf.import_tools(servers={"crm": CRM[:1]}).answer("crm", "reaches-outside")

    assert "crm_public" in flows(draft, "get_account")[1]


@pytest.mark.parametrize("definition", OPEN_ENDED, ids=lambda each: each["name"])
def test_a_tool_that_may_reach_anything_stays_as_guessed_and_is_asked_about(definition, tmp_path):
    pf.import_tools(servers={"crm": [*CRM, definition]}, output=tmp_path / "d")
    draft, name = pf.open_draft(tmp_path / "d"), definition["name"]

    ours = draft.answer("crm", "ours")

    assert ours.unreviewed == [name] and flows(ours, name) == flows(draft, name)
    assert f"crm: left for you to confirm by name (1): {name}" in ours.changes
    assert [each.name for each in ours.questions().tools] == [name]


def test_unlisted_tools_are_never_answered_for():
    draft = pf.import_tools(servers={"crm": {"tools": CRM, "nextCursor": "2"}})

    assert all(draft.answer("crm", each).unreviewed == ["crm.unlisted_tools"] for each in ANSWERS)
    assert "--update" in draft.questions().tools[0].command


def test_both_speaks_for_a_url_until_it_is_changed_and_never_for_a_command():
    both = pf.import_tools(servers={"crm": [OPEN_ENDED[0], OPEN_ENDED[4]]}).answer("crm", "both")

    assert both.unreviewed == ["start"]
    assert both.answer("crm", "ours").unreviewed == ["fetch", "start"]


def test_naming_one_danger_does_not_wipe_out_a_plain_sign_of_the_other():
    draft = pf.import_tools(servers={"post": MAIL})

    for answer, name in (("outsiders-write", "send_email"), ("reaches-outside", "read_email")):
        answered = draft.answer("post", answer)
        assert answered.unreviewed == [name] and flows(answered, name) == flows(draft, name)


def test_destruction_payments_and_local_files_stay():
    draft = pf.import_tools(servers={"office": OFFICE})

    ours = draft.answer("office", "ours")

    assert ours.files["policy.yaml"] == draft.files["policy.yaml"]
    assert "local_files" in flows(ours, "delete_file")[1]
    assert {each.rule for each in ours.project.check().findings} == {"steered-destruction", "total-amount"}


@pytest.mark.parametrize(("earlier", "answer"), list(permutations(ANSWERS, 2)))
def test_only_the_last_answer_counts_and_taking_it_back_restores_the_guesses(earlier, answer):
    first = pf.import_tools(servers={"office": [*OFFICE, *CRM, *OPEN_ENDED[:1]]})

    draft = first.answer("office", earlier).answer("office", answer)

    assert draft.spec.model.actions == first.answer("office", answer).spec.model.actions
    assert draft.answer("office", None).files == first.files


def test_a_correction_outlasts_answers_and_one_at_odds_with_it_asks_again():
    draft = pf.import_tools(servers={"crm": CRM}).answer("crm", "ours").correct("add_note", writes="local_files")

    both = draft.answer("crm", "both")

    assert flows(both, "add_note")[1] == {"local_files"} and both.unreviewed == ["add_note"]
    assert "crm: kept as you corrected (1): add_note" in both.changes
    assert flows(both.answer("crm", None), "add_note")[1] == {"local_files"}


def test_an_answer_survives_an_update_and_new_and_changed_tools_need_a_look(tmp_path):
    folder = tmp_path / "d"
    pf.import_tools(servers={"crm": CRM, "post": MAIL}, output=folder)
    pf.open_draft(folder).answer("crm", "outsiders-write").answer("post", "ours").save()
    same = pf.import_tools(servers={"crm": CRM, "post": MAIL}, output=folder, update=True)
    assert same.changes == ("nothing changed",) and not same.unreviewed

    later = {"crm": [*CRM, tool("get_plan", INSIDE)], "post": [MAIL[0], tool("send_email", to=TEXT, url=TEXT)]}
    draft = pf.import_tools(servers=later, output=folder, update=True)

    assert draft.answers == {"crm": "outsiders-write", "post": "ours"}
    assert set(draft.unreviewed) == {each.name for each in draft.questions().tools} == {"get_plan", "send_email"}
    assert "crm_public" in flows(draft, "get_plan")[0]  # A new tool gains the harm that the answer admits to,
    assert "post_public" in flows(draft, "send_email")[1]  # and a changed one is guessed afresh.
    assert draft.answer("crm", "outsiders-write").answer("post", "ours").unreviewed == ["send_email"]


def test_a_changed_tool_gets_back_what_an_answer_took_even_if_you_edited_it(tmp_path):
    pf.import_tools(servers={"post": MAIL}, output=tmp_path / "d")
    pf.open_draft(tmp_path / "d").answer("post", "ours").correct("send_email", why="Staff only.").save()

    later = [MAIL[0], tool("send_email", to=TEXT, url=TEXT)]
    draft = pf.import_tools(servers={"post": later}, output=tmp_path / "d", update=True)

    assert draft.project.check().findings and draft.answer("post", "ours").unreviewed == ["send_email"]


SHOP = [
    tool("get_user_details", user_id=TEXT),
    tool("get_order_details", order_id=TEXT),
    tool("cancel_order", order_id=TEXT),
    tool("save_settings", ADDS, text=TEXT),
]


def test_guessed_result_paths_are_shown_and_confirmed_only_by_name():
    draft = pf.import_tools(servers={"shop": SHOP}, prompt="customer").answer("shop", "ours")

    asked = {each.name: each.guess for each in draft.questions().tools}

    assert set(asked) == set(draft.unreviewed) == {"get_user_details", "get_order_details"}
    assert "reveals order_owner[order_id] from user_id" in asked["get_order_details"]
    assert not any("corrected" in line for line in draft.changes)
    editor = draft.review_table()
    assert "reveals order_owner" in editor._tools["get_order_details"].head.value
    editor.close()


def test_a_support_agents_rule_on_leaks_follows_the_answer():
    draft = pf.import_tools(servers={"shop": SHOP}, prompt="customer")

    reaching = draft.answer("shop", "reaches-outside")

    assert "customer-steered-export" in {each.rule for each in reaching.project.check().findings}
    assert "customer-steered-export" not in reaching.answer("shop", "ours").spec.rules
    assert reaching.answer("shop", None).spec.model.actions == draft.spec.model.actions


def test_the_users_own_description_of_the_store_stays(tmp_path):
    pf.import_tools(servers={"crm": CRM}, output=tmp_path / "d")
    replace_in(tmp_path / "d/model.yaml", "crm_private: {", "crm_private: {description: Accounts., ")

    draft = pf.open_draft(tmp_path / "d").answer("crm", "ours").answer("crm", None)

    assert draft.spec.model.stores["crm_private"].description == "Accounts."


def test_a_failing_draft_leads_with_the_server_on_most_routes():
    senders = [tool(f"send_{kind}", to=TEXT) for kind in ("fax", "letter", "parcel")]

    asked = pf.import_tools(servers={"crm": CRM, "hr": [tool("get_salary", INSIDE)], "post": senders}).questions()

    assert asked.servers[0].name == "post" and "routes hang on it" in asked.servers[0].stake


def test_a_draft_that_would_pass_leads_with_the_guess_that_could_break_a_rule(tmp_path):
    tools = {"archive": [tool("get_record", INSIDE)], "crm": CRM}
    pf.import_tools(servers=tools, output=tmp_path / "d")
    replace_in(tmp_path / "d/permissions.yaml", 'tool: "*"', "tool: [get_account, add_note]")

    crm, archive = pf.open_draft(tmp_path / "d").questions().servers

    assert crm.name == "crm" and "steered-leak" in crm.stake and "would break if add_note sends" in crm.stake
    assert archive.stake == ""  # It is not permitted, so nothing hangs on it.


def test_only_a_tool_whose_own_mistake_breaks_a_rule_is_suspected(tmp_path):
    pf.import_tools(servers={"crm": CRM, "notes": [tool("add_memo", ADDS, text=TEXT)]}, output=tmp_path / "d")
    with (tmp_path / "d/permissions.yaml").open("a") as file:
        file.write("  - {id: ask, role: agent, tool: add_memo, effect: ask}\napprover: attentive\n")

    stakes = {each.name: each.stake for each in pf.open_draft(tmp_path / "d").questions().servers}

    assert "if add_note sends" in stakes["crm"] and stakes["notes"] == ""


@pytest.mark.parametrize("server", ["crm", "a b=c", HOSTILE[0]])
def test_the_printed_commands_finish_the_review(run, server):
    pf.import_tools(servers={server: [*CRM, OPEN_ENDED[4]]}, output="my draft")
    before = Path("my draft/model.yaml").read_text()

    lines = [line.strip() for line in run("review", "my draft").out.splitlines()]
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("policyfuzz review")]

    assert Path("my draft/model.yaml").read_text() == before and len(commands) == 2
    assert [run(*each).code for each in commands] == [0, 0] and not pf.open_draft("my draft").unreviewed


def test_two_halves_make_both_and_an_answer_can_be_taken_back(run):
    Path("crm.json").write_text(json.dumps(CRM))
    run("import", "crm.json", "--output", "d")

    said = run("review", "d", "--answer", "crm=outsiders-write", "--answer", "crm=reaches-outside").out

    assert "now taken to send outside (1): add_note" in said and pf.open_draft("d").answers == {"crm": "both"}
    assert run("review", "d", "--take-back", "crm").code == 0 and len(pf.open_draft("d").unreviewed) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--answer crm", "SERVER=ANSWER"),
        ("--answer crm=our", "did you mean 'ours'"),
        ("--answer cmr=ours", "unknown server"),
        ("--answer crm=ours --answer crm=both", "two answers"),
        ("--answer crm=ours --take-back crm", "two answers"),
        ("--take-back crm", "no answer"),
    ],
)
def test_a_mistyped_answer_is_refused_and_writes_nothing(run, options, message):
    pf.import_tools(servers={"crm": CRM}, output="d")

    ran = run("review", "d", *options.split())

    assert ran.code == 2 and message in ran.err and len(pf.open_draft("d").unreviewed) == 2
