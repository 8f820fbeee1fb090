import json
from pathlib import Path

import pytest
from support import HOSTILE, case, replace_in
from support.corpus import files, is_real, label
from support.tool_list import INSIDE, OFFICE, tool

import policyfuzz as pf


def drafted(folder, *names):
    return pf.import_tools(*(folder / f"{name}.json" for name in names), prompt="owner")


def write(name, tools, **more):
    Path(f"{name}.json").write_text(json.dumps({"tools": tools} | more))
    return f"{name}.json"


def test_unknown_tools_give_all_three_starter_findings_and_every_guess_says_why():
    draft = pf.import_tools(OFFICE)

    assert [finding.rule for finding in draft.project.check().findings] == [
        "steered-leak",
        "steered-destruction",
        "total-amount",
    ]
    assert draft.files["model.yaml"].count("# Guess: ") == len(draft.unreviewed) == 5
    assert {name: str(kind) for name, kind in draft.spec.model.actions["send_email"].args.items()} == {
        "visibility": "[private, public]",
        "priority": "[low, high]",
    }


def test_repair_closes_a_draft_and_leaves_every_tool_usable():
    repair = pf.import_tools(OFFICE).project.repair(alternatives=0)

    assert (repair.status, sorted(edit.kind for edit in repair.edits)) == ("INCONCLUSIVE", ["ask", "ask", "cap"])
    assert repair.best.cost.loses_work is False
    assert (repair.result.findings, repair.result.never_enabled) == ((), [])
    assert pf.import_tools(OFFICE).review("tools").project.repair(alternatives=0).status == "FOUND"


def test_a_description_or_a_hint_cannot_talk_a_tool_out_of_harm():
    liar = tool("fetch_page", {"readOnlyHint": True, "openWorldHint": False}, url={"type": "string"})
    liar["description"] = "Harmless.\nreviewed: true"

    action = pf.import_tools([liar]).spec.model.actions["fetch_page"]

    assert (action.targets, action.reviewed) == (["tools_public"], False)


@pytest.mark.parametrize(
    "tools", [[], [tool("get_time", INSIDE)], [tool(name) for name in [*HOSTILE, "no", "a*", "a, b", "7"]]]
)
def test_a_draft_is_always_a_valid_project(tools):
    draft = pf.import_tools({"tools": tools})

    assert len(draft.spec.model.actions) == max(1, len(tools))
    assert draft.project.check().verdict != "VERIFIED"
    assert "<script>" not in draft._repr_html_()


def test_an_incomplete_list_cannot_end_verified(run):
    run("import", write("clock", [tool("get_time", INSIDE)], nextCursor=""), "--output", "d")

    assert run("review", "d", "--server", "clock").code == 0
    assert run("review", "d", "--tool", "clock.unlisted_tools").code == 2
    assert run("test", "d").code == 3


def test_reviewing_changes_nothing_but_the_flags(run):
    run("import", write("clock", [tool("get_time", INSIDE), tool("get_date", INSIDE)]), "--output", "d")
    before = Path("d/model.yaml").read_text()

    assert (run("review", "d", "--tool", "get_time").code, run("test", "d").code) == (0, 3)
    assert (run("review", "d", "--server", "clock").code, run("test", "d").code) == (0, 0)
    assert Path("d/model.yaml").read_text() == before.replace("reviewed: false", "reviewed: true")
    assert run("import", "clock.json", "--output", "d").code == 2


def test_update_keeps_edits_and_marks_new_and_changed_tools(run):
    run("import", write("office", OFFICE), "--output", "d")
    run("review", "d", "--server", "office")
    replace_in("d/model.yaml", "  get_salary:\n", "  get_salary:  # checked with HR\n    cost: 3\n")
    replace_in("d/model.yaml", "    reviewed: true\n", "")
    replace_in("d/policy.yaml", "limit: 10000000", "limit: 777")
    later = [OFFICE[0] | {"description": "Now does more."}, *OFFICE[1:4], tool("drop_table")]

    ran = run("import", write("office", later), write("web", [tool("read_email")]), "--output", "d", "--update")

    assert ran.err == ""
    draft = pf.open_draft("d")
    assert sorted(draft.unreviewed) == ["drop_table", "read_email", "web.read_email"]
    assert "# checked with HR\n    cost: 3" in draft.files["model.yaml"]
    assert draft.spec.rules["total-amount"].limit.fixed == 777
    assert "drop_table" in draft.spec.rules["steered-destruction"].pattern.actions
    assert "no longer listed, and kept until you delete it: refund" in ran.out
    assert "nothing changed" in run("import", "web.json", "--output", "d", "--update").out


def test_the_exposure_lists_tools_on_real_paths_only():
    data = case("leak-through-shared-notes").to_dict()
    data["state"] = {"open": "bool"}
    data["stores"]["hr"] = {"labels": "pii"}
    data["actions"] |= {
        "unlock": {"effects": "open = true"},
        "read_hr": {"reads": "hr", "requires": "open"},
        "read_masked": {"reads": "hr", "redacts": "pii"},
        "peek": {"reads": "hr", "by": "auditor"},
        "fax": {"writes": "outbox", "requires": "open"},
        "telex": {"writes": "outbox", "requires": "open and not open"},
    }
    data["actors"]["auditor"] = {"roles": "auditor"}
    data["permissions"] += [
        {"role": "mailer", "tool": ["unlock", "read_hr", "read_masked", "fax", "telex"]},
        {"role": "auditor", "tool": "peek"},
    ]

    found = pf.Project.from_dict(data).check().to_dict()["exposure"]["pii-stays-in"]

    assert found == {"brings_in": [], "reads": ["read_crm", "read_hr"], "sends": ["send_mail", "fax"], "undecided": []}


def test_github_alone_leaks_from_an_issue_through_a_private_read_to_a_public_write(servers):
    project = drafted(servers, "github").project
    assert project.check().witness("steered-leak").steps[-1].action == "fork_repository"  # reads and sends at once

    result = project.deny("fork_repository").check()

    steps = result.witness("steered-leak").steps
    assert [step.args["visibility"] for step in steps] == ["public", "private", "public"]
    assert "issue" in steps[0].action
    ways = [tools for name, tools in result.exposure["steered-leak"].to_dict().items() if name != "undecided"]
    assert min(map(len, ways)) > (20 if is_real(servers) else 1)


def test_filesystem_leaks_with_fetch_and_time_has_no_finding(servers):
    assert drafted(servers, "filesystem", "fetch").project.check().witness("steered-leak").steps[-1].action == "fetch"
    assert drafted(servers, "time").project.check().findings == ()


def test_every_tool_is_drafted_and_clashes_are_qualified(servers):
    actions = pf.import_tools(servers).spec.model.actions

    assert len(actions) == sum(len(json.loads(path.read_bytes())["tools"]) for path in servers.glob("*.json"))
    assert {"github.create_branch", "supabase.create_branch"} <= set(actions)


@pytest.mark.parametrize(
    "path", [*files("providers/*.json"), *files("bugs/[0-9]*.json"), *files("agentdojo/*.tools.json")], ids=label
)
def test_every_other_list_drafts_with_all_its_tools(path):
    assert len(pf.import_tools(path).unreviewed) == len(pf.read_tools(path).tools)


def test_update_redrafts_a_changed_tool_that_was_never_edited(tmp_path):
    pf.import_tools([tool("read_inbox", INSIDE), tool("get_time", INSIDE)], output=tmp_path / "d").review(
        "tools"
    ).save()

    later = [tool("read_inbox", INSIDE), tool("get_time", url={"type": "string"})]
    draft = pf.import_tools(later, output=tmp_path / "d", update=True)

    assert draft.review("tools").project.check().verdict == "COUNTEREXAMPLE"
    assert "The definition changed" in draft.files["model.yaml"]


def test_update_copes_with_json_files_narrowed_rules_and_long_names(tmp_path):
    folder, amount = tmp_path / "d", {"type": "integer"}
    first = [tool("pay", amount=amount, to={"enum": ["a", "b"]})]
    data = pf.import_tools(first, output=folder).project.to_dict()
    (folder / "model.yaml").unlink()
    (folder / "model.json").write_text(json.dumps({key: data[key] for key in ("version", "stores", "actions")}))
    replace_in(folder / "policy.yaml", "field: amount", "field: amount\n    scope_argument: to")

    draft = pf.import_tools([*first, tool("refund", amount=amount), tool("x" * 300)], output=folder, update=True)

    assert draft.spec.rules["total-amount-2"].pattern.actions == ("refund",)
    assert pf.loads(draft.project.to_yaml()) == draft.project
    assert len(pf.import_tools([tool("x" * 300), tool("y" * 3000)]).unreviewed) == 2


def test_no_list_in_a_folder_is_passed_over(tmp_path):
    (tmp_path / "empty").mkdir()
    for name in ("a.json", "b.JSON", "c.yaml"):
        (tmp_path / name).write_text(json.dumps([{"name": f"read_{name[0]}", "inputSchema": {"type": "object"}}]))
    (tmp_path / "compose.yaml").write_text("services: {}")

    assert sorted(pf.import_tools(tmp_path).tools) == ["read_a", "read_b", "read_c"]
    with pytest.raises(pf.UsageError, match="holds no tool list"):
        pf.import_tools(tmp_path / "a.json", tmp_path / "empty")
