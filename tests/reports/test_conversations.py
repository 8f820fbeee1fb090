"""How reports, pictures and tables show several conversations and calls that fail."""

import json

import jsonschema
import pytest
from support import FIXTURES, ROOT, case, project

import policyfuzz as pf

FORMATS = ["txt", "md", "html", "sarif", "xml"]
ONE = "about one conversation"
OWN = {"type": "bool", "scope": "conversation"}
LEAK = {"id": "r", "kind": "sensitive_data_flow", "label": "secret"}
STORES = {"vault": {"labels": "secret"}, "notes": {}, "web": {"external": True}}


def fixture(name):
    return pf.load(FIXTURES / "conversations" / f"{name}.yaml")


def written(result, ending, tmp_path):
    if ending == "txt":
        return repr(result)
    result.save(tmp_path / f"report.{ending}")
    return (tmp_path / f"report.{ending}").read_text(encoding="utf-8").replace("\\_", "_")


def explanation(**sections):
    return project(conversations="any", **sections).check().witness("r").explanation


@pytest.mark.parametrize("ending", FORMATS)
def test_steps_name_their_conversation_only_where_there_are_several(ending, tmp_path):
    several = written(fixture("second-chat-publishes").check(), ending, tmp_path)
    assert "agent in conversation_1" in several and "agent in conversation_2" in several
    assert "conversation_1" not in written(pf.example("starter").check(), ending, tmp_path)


@pytest.mark.parametrize("ending", FORMATS)
def test_a_failed_call_is_said_to_have_failed(ending, tmp_path):
    assert "reported that it did nothing" in written(fixture("failed-read-still-reads").check(), ending, tmp_path)


@pytest.mark.parametrize("ending", [*FORMATS, "json"])
def test_a_pass_says_how_many_conversations_it_is_about(ending, tmp_path):
    actions = {"post": {"writes": "web"}, "open": {"reads": "vault"}}
    sections = {"stores": STORES, "actions": actions, "permissions": [{"tool": "post"}], "rules": [LEAK]}
    one, many = project(**sections).check(), project(conversations="any", **sections).check()
    assert one.verdict == many.verdict == "VERIFIED"
    assert ONE in written(one, ending, tmp_path) and "conversations: any" in one.notes[0]
    text = written(many, ending, tmp_path).replace("_", " ")
    assert "any number of conversations" in text and ONE not in text


def test_a_verdict_that_a_second_conversation_cannot_change_has_no_note():
    rule = {"id": "r", "kind": "cumulative_limit", "action": "pay", "limit": 1}
    budget = {"tool": "pay", "charge": 1, "limit": 1}
    sections = {"actions": {"pay": {}}, "permissions": [{"tool": "*"}], "rules": [rule]}
    assert project(budgets=[budget], **sections).check().notes == []
    assert ONE in project(budgets=[budget | {"scope": "conversation"}], **sections).check().notes[0]


def test_an_audit_and_a_policy_lab_file_are_not_told_to_add_a_line(tmp_path):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude" / "settings.json").write_text('{"permissions": {"allow": ["Bash(curl:*)"]}}')
    assert ONE not in str([*pf.audit(tmp_path).result.notes, *case("lab-refund").check().notes])


def test_a_repair_says_that_it_is_about_one_conversation():
    assert ONE in repr(fixture("failed-read-still-reads").repair())


@pytest.mark.parametrize(
    ("name", "rule", "words"),
    [
        ("second-chat-publishes", "leak", "then a second conversation, which had read nothing, took it to web"),
        ("sign-in-is-shared", "transfer-signed-in", "in a second conversation, agent made the forbidden call"),
        ("cap-for-each-chat", "in-all", "= 251 across 3 conversations, above 250"),
        ("cap-for-each-chat", "in-all", "allows 100 in each conversation"),
        ("failed-read-still-reads", "leak", "open_record failed at step 1, so it had no effects, but it still read"),
    ],
)
def test_the_explanation_says_what_the_conversations_and_failures_did(name, rule, words):
    assert words in fixture(name).check().witness(rule).explanation


def relay():
    """A conversation that has read the vault itself may not post."""
    return project(
        conversations="any",
        stores=STORES,
        state={"opened": OWN},
        actions={
            "open": {"reads": "vault", "effects": "opened = true"},
            "save": {"writes": "notes"},
            "load": {"reads": "notes"},
            "post": {"writes": "web"},
        },
        permissions=[{"tool": "*"}, {"tool": "post", "when": "opened", "effect": "deny"}],
        rules=[LEAK],
    )


def test_a_leak_is_followed_through_the_context_of_each_conversation():
    result = relay().check()
    assert "took it to agent (load, step 3) to web (post, step 4)" in result.witness().explanation
    assert result.flow_graph().dot.count("in conversation_2") == 2


def test_a_state_is_explained_as_the_conversation_sees_it_for_which_it_is_forbidden():
    told = explanation(
        state={"door": {"type": "bool", "scope": "shared"}, "key": OWN},
        actions={"unlock": {"effects": ["door = true", "key = true"]}},
        rules=[{"id": "r", "kind": "forbidden_state", "when": "door and not key"}],
    )
    assert "as a new conversation sees it, door is true and key is false" in told


def test_a_total_of_one_conversation_leaves_out_the_calls_of_another():
    rule = {"id": "r", "kind": "cumulative_limit", "action": "pay", "field": "n", "limit": 3, "scope": "conversation"}
    told = explanation(
        state={"ready": {"type": "bool", "scope": "shared"}, "spent": OWN},
        actions={"pay": {"args": {"n": "2..2"}, "effects": ["spent = not ready", "ready = true"]}},
        permissions=[{"when": "not spent"}],
        rules=[rule],
    )
    assert "came to 2 + 2 = 4, above 3" in told


def test_an_approval_in_another_conversation_is_named_as_such():
    rule = {"id": "r", "kind": "approval_required", "action": "pay", "approved_by": "sign", "independent": False}
    told = explanation(
        state={"signed": {"type": "bool", "scope": "shared"}},
        actions={"sign": {"effects": "signed = true"}, "pay": {"effects": "signed = false"}},
        permissions=[{"tool": "sign"}, {"tool": "pay", "when": "signed"}],
        rules=[rule | {"scope": "conversation"}],
    )
    assert "but the only approval was sign() in the first conversation" in told


def test_a_sequence_and_a_goal_of_one_conversation_list_their_calls():
    result = project(
        conversations="any",
        actions={"a": {}, "b": {}},
        rules=[{"id": "r", "kind": "sequence_restriction", "sequence": ["a", "b"], "scope": "conversation"}],
        goals=[{"id": "g", "workflow": ["a", "b"], "scope": "conversation"}],
    ).check()
    assert all("a() (step 1), then b() (step 2)" in result.witness(name).explanation for name in "rg")


def test_each_conversation_has_a_lane_and_a_failed_call_is_marked():
    assert fixture("cap-for-each-chat").check().witness().graph().dot.count("class=lane") == 3
    assert "FAILS" in fixture("failed-read-still-reads").check().witness().graph().dot


def test_the_state_graph_finds_what_takes_a_second_conversation_or_a_failure():
    graph = fixture("sign-in-is-shared").state_graph()
    assert "with 2 conversations. One more call can break: transfer-signed-in" in graph.description
    failing = fixture("failed-read-still-reads").state_graph()
    assert "if it fails" in failing.dot and "can break: leak" in failing.description


def test_the_frame_of_steps_has_the_conversation_and_the_failure():
    frame = fixture("second-chat-publishes").check().steps_frame()
    assert list(frame.conversation) == ["conversation_1", "conversation_1", "conversation_2"]
    frame = fixture("failed-read-still-reads").check().steps_frame()
    assert list(frame.failed) == [True, False] and frame.conversation.isna().all()


def test_the_inventory_has_scopes_and_outcome_tests(tmp_path):
    text = written(fixture("sign-in-is-shared").check(), "md", tmp_path)
    assert "| each conversation |" in text and "| shared |" in text and "ok is true" in text


@pytest.mark.parametrize("name", ["sign-in-is-shared", "failed-read-still-reads"])
def test_the_schemas_describe_the_project_and_every_key_of_its_steps(name):
    of_project, of_result = (
        json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text()) for kind in ("project", "result")
    )
    of_result["definitions"]["Step"]["additionalProperties"] = False
    jsonschema.validate(fixture(name).spec.to_dict(), of_project)
    jsonschema.validate(fixture(name).check().to_dict(), of_result)
