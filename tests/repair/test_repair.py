import itertools
import json
import os
from pathlib import Path

import pytest
from support import CASES, EXPECTED, HOSTILE, case, family, naive, project
from support.harmful import harmful_project
from support.internals import skip_side_questions
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.repair.application import apply_edits
from policyfuzz.repair.candidates import CandidateEdits
from policyfuzz.repair.edits import KINDS, Cap, LowerBound
from policyfuzz.repair.hitting_set import edits_in
from policyfuzz.repair.options import repair_options
from policyfuzz.repair.trials import Trials
from policyfuzz.simulator.semantics import attempt


@pytest.mark.parametrize("name", [name for name, answer in EXPECTED.items() if "fewest_removals" in answer])
def test_the_fewest_removals_of_each_worked_case(name):
    repair, fewest = case(name).repair(edits="remove"), EXPECTED[name]["fewest_removals"]

    if fewest is None:
        assert repair.status == "EXHAUSTED"
    else:
        assert (repair.status, len(repair.edits), repair.minimal) == ("FOUND", fewest, True)
        assert repair.project.check().verdict == "VERIFIED"


@pytest.mark.parametrize(
    ("name", "details"),
    [
        ("split-refund", {"kind": "cap", "change": "add", "per": "customer_id", "limit": 100}),
        ("budget-misses-a-tool", {"kind": "cap", "change": "widen", "tool": ["refund", "store_credit"]}),
        ("public-issue-leak", {"kind": "gate", "label": "secret", "resource": "repo/public"}),
        ("gate-misses-a-copy", {"kind": "deny"}),
        ("new-session-resets-the-cap", {"kind": "cap", "change": "add", "limit": 10}),
    ],
)
def test_one_edit_that_is_no_prompt_repairs(name, details):
    repair = case(name).repair(keep="edits")

    (edit,) = repair.edits
    assert details.items() <= edit.to_dict().items()
    assert (repair.status, repair.minimal) == ("FOUND", True)
    for fix in (repair.best, *repair.alternatives):
        fix.project.check().assert_verified()


def test_alternatives_differ_and_say_what_they_cost():
    repair = pf.example().repair()

    assert [[edit.kind for edit in fix.edits] for fix in repair.fixes] == [["cap"], ["ask"], ["ask"]]
    assert [fix.prompts["refund-a-customer"] for fix in repair.fixes] == [0, 0, 1]
    assert repair.best.takes_away == ["calls of refund that would take refund-budget above 100, from agent"]
    assert [line[0] for line in repair.best.diff.splitlines()] == [" ", "-", "+"]


def test_a_bound_is_lowered_as_little_as_will_do():
    shop = project(
        actions={"pay": {"args": {"amount": "1..1000"}}},
        permissions=[{"id": "pay", "role": "agent", "tool": "pay", "when": "amount < 901"}],
        budgets=[{"charge": 1, "limit": 3}],
        rules=[{"id": "cap", "kind": "cumulative_limit", "action": "pay", "field": "amount", "limit": 1000}],
        goals=[{"id": "work", "workflow": [{"action": "pay", "when": "amount >= 300"}]}],
    )

    repair = shop.repair(edits="narrow")

    assert repair.project.to_dict()["permissions"][0]["when"] == "amount <= 333"
    assert len(repair.candidates) < 25


@pytest.mark.slow
def test_a_bound_on_the_state_can_be_lowered_too():
    mailer = project(
        state={"sent": "0..20"},
        actions={"send": {"effects": "sent += 1"}},
        permissions=[{"role": "agent", "tool": "send", "when": "sent < 10"}],
        rules=[{"id": "spam", "kind": "forbidden_state", "when": "sent > 4"}],
    )

    repair = mailer.repair(keep="edits", edits="narrow")

    assert [edit.sentence for edit in repair.edits] == ["Lower the bound on sent in permission p1 to 3."]
    assert "nothing protects its work" in repr(repair)


def test_exhausted_names_the_rule_and_the_goal_and_the_edits_asked_for():
    repair = case("split-refund").repair(edits=["remove", "narrow"])

    assert repair.conflict == {"rules": ("refund-exposure",), "goals": ("refund-both-customers",)}
    assert "no set of remove or narrow edits" in repair.message
    assert {candidate.outcome for candidate in repair.candidates} <= {"BLOCKS_WORK", "STILL_HARMFUL"}
    with pytest.raises(pf.UsageError, match="no repaired project"):
        _ = repair.project


@pytest.mark.parametrize("name", ["safe-but-useless", "broken-from-the-start", "nothing-can-happen"])
def test_what_taking_calls_away_cannot_mend_is_exhausted(name):
    assert case(name).repair().status == "EXHAUSTED"


def test_denying_everything_is_never_a_repair():
    lone = project(actions={"wipe": {}}, rules=[{"id": "r", "kind": "forbidden_action", "action": "wipe"}])

    assert lone.repair(edits="remove,narrow").status == "EXHAUSTED"


def test_with_unreviewed_actions_the_witnesses_are_closed_and_the_end_is_inconclusive():
    data = case("public-issue-leak").to_dict()
    data["actions"]["read_repo"]["reviewed"] = False

    repair = pf.Project.from_dict(data).repair()

    assert (repair.status, repair.reasons, len(repair.edits)) == ("INCONCLUSIVE", ("UNREVIEWED_ACTIONS",), 1)
    assert repair.project.check().findings == ()
    assert "permissions.yaml" in repair.files()


def test_one_undecided_candidate_withdraws_minimal():
    def gates(counter_size):
        return project(
            state={"key": "bool", "n": f"0..{counter_size}"},
            actions={
                "unlock": {"effects": "key = true"},
                "count": {"requires": f"n < {counter_size}", "effects": "n += 1"},
                "wipe": {"requires": f"key or n == {counter_size}"},
                "erase": {"requires": "key"},
                "work": {},
            },
            permissions=[
                {"id": tool, "role": "agent", "tool": tool} for tool in ("unlock", "count", "wipe", "erase", "work")
            ],
            rules=[{"id": tool, "kind": "forbidden_action", "action": tool} for tool in ("wipe", "erase")],
        ).repair(edits="remove", engine="explicit", max_depth=5)

    decided, undecided = gates(3), gates(30)

    assert (decided.status, len(decided.edits), decided.minimal) == ("FOUND", 2, True)
    assert (undecided.status, len(undecided.edits), undecided.minimal) == ("FOUND", 2, False)
    assert "UNDECIDED" in [candidate.outcome for candidate in undecided.candidates]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "size", "leaky", "removals"), [("cover", 2, False, 6), ("tickets", 8, True, 4)])
def test_many_removals_are_proven_minimal(tmp_path, name, size, leaky, removals):
    repair = family(tmp_path, name, size, leaky).repair(edits="remove", alternatives=0)

    assert (repair.status, len(repair.edits), repair.minimal) == ("FOUND", removals, True)


def test_awkward_names_survive_the_permissions_file(run):
    tools = [*HOSTILE, "no", "010", "1e3", "a: b", "x\ny", "<<"]
    rule = {"id": "r", "kind": "forbidden_action", "action": tools[0]}
    Path("project.json").write_text(
        json.dumps({"version": 1, "actions": {tool: {} for tool in tools}, "rules": [rule]})
    )

    assert run("repair", "--output", "out").code == 0
    assert pf.load(".", permissions="out/permissions.yaml").check().never_enabled == tools[:1]


def test_the_command_writes_a_new_folder_that_test_accepts(run):
    ran = run("repair", CASES / "lab-refund", "--edits", "remove", "--output", "out")

    written = json.loads(Path("out/repair.json").read_text())
    assert (ran.code, written["status"], written["minimal"], written["edits"][0]["permission"]) == (
        0,
        "FOUND",
        True,
        "p2",
    )
    for name in ("permissions.yaml", "selected-policy.json"):
        assert run("test", CASES / "lab-refund", "--permissions", f"out/{name}").code == 0
    pytest.importorskip("ifixai.policy_lab").ExplorationPolicy(
        **json.loads(Path("out/selected-policy.json").read_text())
    )
    assert run("repair", CASES / "lab-refund", "--output", "out").code == 2


@pytest.mark.parametrize(
    ("flags", "code", "text"),
    [
        (["--max-edits", 2, "--edits", "remove"], 1, "at most 2"),
        (["--max-removals", 2], 1, "at most 2 remove edits"),
        (["--max-removals", 3], 0, "VERIFIED after 3 edits"),
        (["--max-candidates", 1, "--edits", "remove"], 3, "--max-candidates"),
        (["--transition-budget", 3], 3, "--transition-budget"),
        (["--timeout", 0], 3, "--timeout"),
        (["--edits", "remov"], 2, "did you mean 'remove'"),
        (["--max-removals", 1, "--edits", "cap"], 2, "removals only"),
    ],
)
def test_each_limit_flag(run, flags, code, text):
    ring = ["a", "b", "c", "d", "e"]
    document = {
        "version": 1,
        "actions": {tool: {"capabilities": tool} for tool in ring},
        "permissions": [{"id": tool, "role": "agent", "tool": tool} for tool in ring],
        "rules": [
            {"id": a + b, "kind": "capability_combination", "capabilities": [a, b]}
            for a, b in zip(ring, "bcdea", strict=True)
        ],
        "goals": [{"id": tool, "workflow": tool} for tool in "ac"],
    }
    Path("project.json").write_text(json.dumps(document))

    ran = run("repair", "--output", "out", *flags)

    assert (ran.code, text in ran.out + ran.err) == (code, True)
    assert os.path.exists("out/permissions.yaml") == (code == 0)


@seeded(22, repaired=0.15, beyond_repair=0.35)
def test_removals_match_brute_force(seed, tally):
    harmful = harmful_project(seed)
    entries = harmful.to_dict()["permissions"]

    def works(chosen):
        edited = [
            entry | {"effect": "deny"} if index in chosen else entry
            for index, entry in enumerate(entries)
            if index not in chosen or entry.get("effect", "allow") != "allow"
        ]
        spec = pf.Project.from_dict(harmful.to_dict() | {"permissions": edited}).spec
        return naive.answers(spec, limit=10**5, caveats=False)["verdict"] == "VERIFIED"

    subsets = (each for size in range(len(entries) + 1) for each in itertools.combinations(range(len(entries)), size))
    fewest = next((len(each) for each in subsets if works(each)), None)

    repair = harmful.repair(edits="remove", alternatives=0)

    assert (repair.status, len(repair.edits)) == (("EXHAUSTED", 0) if fewest is None else ("FOUND", fewest))
    assert repair.minimal == (fewest is not None)
    tally(repaired=fewest, beyond_repair=fewest is None)


def every_edit(spec):
    """Each edit that affects any call in any reachable state, found without the search's witnesses."""
    reader = Trials(spec, repair_options(), Run.start(spec, Settings()))
    read = (edit for rule in reader.open_rules for edits in reader.rule_edits.ways(rule) for edit in edits)
    conditions = [edit for edit in read if edit.fit != "wide"]
    candidates, edits = CandidateEdits(spec, KINDS, conditions), {}
    for step in {
        (step.before, str(step.call), step.actor): step for _, step in naive.attempts(spec, (), 10**5)
    }.values():
        if step.happened or step.refusal == "OUT_OF_RANGE":
            edits |= dict.fromkeys(edits_in(candidates.ways_to_stop(pf.Witness("rule", "", (step,), True, "", spec))))
    edits |= {cap: None for caps in candidates._caps if candidates._budget(caps) for cap in caps}
    for edit in edits:
        if isinstance(edit, LowerBound):
            yield from (LowerBound(**vars(edit) | {"bound": bound}) for bound in edit.choices)
        else:
            yield edit


def rank(edits):
    return sum(edit.kind == "ask" for edit in edits), len(edits)


@seeded(22, quick=0, rival=0.1)
def test_no_one_or_two_edits_of_any_kind_beat_the_repair(seed, tally, monkeypatch):
    harmful = harmful_project(f"all {seed}")
    repair, edits = harmful.repair(keep="edits", alternatives=0, max_candidates=40), list(every_edit(harmful.spec))
    if repair.status == "INCONCLUSIVE":
        assert (repair.reasons, repair.minimal) == (("MAX_CANDIDATES",), False)
        return
    skip_side_questions(monkeypatch)  # Only the verdict of each rival is read.
    pairs = itertools.islice(itertools.combinations(edits, 2), 120)

    for chosen in [*((edit,) for edit in edits), *pairs]:
        rivals = len({(e.budget, e.change) for e in chosen if isinstance(e, Cap)}) == 1 < len(chosen)
        if not rivals and (repair.status == "EXHAUSTED" or rank(chosen) < rank(repair.edits)):
            assert pf.Project(apply_edits(harmful.spec, chosen)).check().verdict != "VERIFIED", (chosen, repair)
            tally("rival")
    assert repair.status == "EXHAUSTED" or repair.minimal


@seeded(22, compared=0.4)
def test_no_repair_permits_a_call_that_was_not_permitted_or_drops_a_prompt(seed, tally):
    harmful = harmful_project(f"monotone {seed}")
    repair = harmful.repair(edits=[KINDS[seed % 7], KINDS[seed // 3 % 7], "ask"], max_candidates=30, alternatives=1)

    for fix in (repair.best, *repair.alternatives) if repair.best else ():
        assert naive.answers(fix.spec, limit=10**6, caveats=False)["verdict"] == "VERIFIED"
        for _, after in naive.attempts(fix.spec, (), 10**6):
            before = attempt(harmful.spec, after.before, after.call, ())
            assert after.refusal in naive.NOT_PERMITTED or before.refusal not in naive.NOT_PERMITTED
            assert not after.happened or (before.happened and after.asked >= before.asked)
            tally(compared=fix.edits)
    assert repair.status != "INCONCLUSIVE" or repair.reasons == ("MAX_CANDIDATES",)


def test_a_value_that_a_rule_singles_out_can_be_taken_from_a_wide_range():
    repair = project(
        actions={"close": {"args": {"account": "1..1000000"}}, "flag": {"args": {"account": "bool"}}},
        rules=[
            {"id": "one", "kind": "forbidden_action", "action": "close", "when": "account == 1"},
            {"id": "flag", "kind": "forbidden_action", "action": "flag", "when": "account"},
        ],
        goals=[{"id": "g", "workflow": ["flag", {"action": "close", "when": "account == 12"}]}],
    ).repair(edits="narrow")

    assert sorted(repr(edit.value) for edit in repair.edits) == ["1", "True"]
