"""Who writes the prompt, and the host's word that a conversation has read text from outside any tool."""

import json

import pytest

import policyfuzz as pf


def check_calendar(day: str) -> str:
    """Read my calendar."""


def send_email(to: str, body: str) -> str:
    """Send an email."""


def delete_account(name: str) -> str:
    """Delete an account."""


def edited(project, **sections):
    data = project.to_dict()
    return pf.Project.from_dict(data | {key: data.get(key, {}) | value for key, value in sections.items()})


@pytest.mark.parametrize(("prompt", "decision"), [(None, "REQUIRE_APPROVAL"), ("owner", "ALLOW")])
def test_the_prompt_is_an_outsiders_unless_the_import_is_told(prompt, decision):
    project = pf.import_agent([check_calendar, send_email], prompt=prompt).review("tools").project.repair().project
    guard = project.guard(assume={"visibility": lambda tool, _: "public" if tool == "send_email" else "private"})

    assert guard.admit("check_calendar", {"day": "Mon"})
    assert guard.admit("send_email", {"to": "x@out.example", "body": "my diary"}).decision == decision


def test_a_tool_that_always_needs_a_person_is_kept_by_a_repair():
    repair = pf.import_agent([delete_account]).review("tools").project.repair()

    assert (repair.status, repair.project.guard().admit("delete_account").decision) == ("FOUND", "REQUIRE_APPROVAL")


@pytest.mark.parametrize("engine", ["explicit", "symbolic"])
@pytest.mark.parametrize(("key", "verdict"), [("prompt", "VERIFIED"), ("context", "COUNTEREXAMPLE")])
def test_no_call_forgets_the_prompt(engine, key, verdict):
    project = pf.loads(f"""
version: 1
actors: {{agent: {{roles: agent, {key}: untrusted}}}}
actions: {{reset: {{forgets: true}}, wipe: {{}}}}
permissions: [{{tool: reset}}, {{tool: wipe, when: not holds("untrusted")}}]
rules: [{{id: no-wipe, kind: forbidden_action, action: wipe}}]
""")
    guard = project.guard()

    assert project.check(engine=engine).verdict == verdict
    assert guard.admit("reset") and bool(guard.admit("wipe")) == (key == "context")


def test_the_author_follows_the_model_and_survives_an_update(tmp_path):
    pf.import_agent([check_calendar], output=tmp_path / "d", prompt="owner")
    assert pf.import_agent([check_calendar, send_email], output=tmp_path / "d", update=True).prompt == "owner"

    pf.open_draft(tmp_path / "d").correct("send_email", why="ours").with_prompt("anyone").save()
    model = tmp_path / "d" / "model.yaml"
    assert pf.open_draft(tmp_path / "d").prompt == "anyone" and "why: ours" in model.read_text()
    model.write_text(model.read_text().replace("prompt: untrusted", "context: untrusted"))
    assert "The owner writes the prompt" in repr(pf.open_draft(tmp_path / "d"))


DESK = """
version: 1
conversations: any
stores: {inbox: {labels: untrusted}}
actions: {read: {reads: inbox}, reset: {forgets: true}, wipe: {}}
permissions: [{tool: "*"}, {tool: wipe, when: holds("untrusted"), effect: ask}]
rules: [{id: steered, kind: forbidden_action, action: wipe, when: holds("untrusted")}]
"""


def test_the_hosts_label_is_stored_for_one_conversation_until_a_call_forgets(tmp_path):
    pf.Guards(pf.loads(DESK), tmp_path / "guard.db").add_label("one", "untrusted")

    guards = pf.Guards(pf.loads(DESK), tmp_path / "guard.db")
    with guards.open("one") as one, guards.open("two") as two:
        assert (one.admit("wipe").decision, two.admit("wipe").decision) == ("REQUIRE_APPROVAL", "ALLOW")
        assert one.admit("reset") and one.admit("wipe")


def test_a_label_that_comes_while_a_call_forgets_stays():
    guards = pf.Guards(pf.loads(DESK), ":memory:")
    guards.add_label("one", "untrusted")

    guards.wrap(lambda: guards.add_label("one", "untrusted"), tool="reset", conversation="one")()

    with guards.open("one") as guard:
        assert guard.admit("wipe").decision == "REQUIRE_APPROVAL"


@pytest.mark.parametrize("arguments", ["{}", "{id: mail, pages: 1..5, folders: {type: mail, from: folder}}"])
def test_a_backtest_of_the_guards_log_sees_the_hosts_label(arguments, tmp_path):
    project = pf.loads(DESK.replace("{reads: inbox}", f"{{reads: inbox, args: {arguments}}}") + "types: {mail: any}")
    records = []
    guards = pf.Guards(project, ":memory:", on_ruling=records.append, watch=tmp_path / "jobs")

    guards.add_label("one", "untrusted")
    with guards.open("one") as guard:
        guard.admit("wipe")
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))

    for log in (tmp_path / "log.jsonl", tmp_path / "jobs"):
        assert [each.fate for each in project.backtest(log).calls] == ["RUNS", "PROMPTS"]


def test_members_of_a_class_do_not_hide_that_a_history_is_lost():
    send = "wipe: {args: {to: {type: [named, other], classes: {named: [], other: '*'}}}}"
    guards = pf.Guards(pf.loads(DESK.replace("wipe: {}", send)), ":memory:")
    with guards.open("one") as guard:
        guard.add_members("named", "kim@acme.example")

    with pytest.raises(pf.UsageError, match="its guard's state is gone"):
        guards._gate.join("one", has_earlier_calls=True).run()


def test_a_finding_says_that_the_prompt_steered():
    result = pf.import_agent([check_calendar, send_email]).project.check()

    assert "steered by untrusted from the prompt of agent" in repr(result.witness("steered-leak"))


def test_an_owners_draft_takes_the_hosts_label():
    draft = pf.import_agent([check_calendar, delete_account], prompt="owner")
    guard = draft.review("tools").project.repair().project.guard()

    guard.add_label("untrusted")

    assert guard.admit("delete_account").decision == "REQUIRE_APPROVAL"


def test_a_label_that_is_unknown_or_that_no_proof_covers_is_refused():
    with pytest.raises(pf.UsageError, match="no label 'untrustd'"):
        pf.loads(DESK).guard().add_label("untrustd")
    for project in (pf.loads(DESK).deny("read"), edited(pf.loads(DESK), actions={"read": {}})):
        with pytest.raises(pf.UsageError, match="no proof of this project covers untrusted text"):
            project.guard().add_label("untrusted")


@pytest.mark.parametrize(
    ("variable", "entry", "problem"),
    [
        ("type: user?, per: order, fallback: none", "{from: user}", "a proof must cover that change"),
        ("type: user, per: order, fallback: first_named", "{from: user}", "one id for each conversation"),
        ("type: user, per: order", "{argument: buyer}", "no argument of the action"),
        ("type: user, per: order", "{argument: o}", "whose values are not all in"),
        ("type: user, per: order", "{argument: u, from: user}", "cannot have 'from'"),
    ],
)
def test_an_owner_that_no_proof_would_cover_is_an_error(variable, entry, problem):
    with pytest.raises(pf.ProjectError, match=problem):
        pf.loads(f"""
version: 1
types: {{user: any, order: any}}
state: {{owner: {{unknown: true, {variable.replace("user?", '"user?"')}}}}}
actions: {{get: {{args: {{o: order, u: user}}, returns: {{"owner[o]": {entry}}}}}}}
""")
