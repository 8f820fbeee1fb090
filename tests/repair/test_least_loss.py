"""The ranking that keeps work, what a fix costs, and recorded jobs."""

import json
from collections import deque
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest
from support import CASES, FIXTURES, case, naive, project
from support.harmful import harmful_project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.engines.protocol import SECOND
from policyfuzz.repair import search, trials
from policyfuzz.repair.cost import cost_of
from policyfuzz.repair.options import repair_options
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import State

WITHOUT_THE_GUARD = "remove,narrow,cap,gate,ask,deny"
MAIL = {
    "stores": {"inbox": {"labels": ["private", "untrusted"]}, "out": {"external": True}},
    "actions": {"read": {"reads": "inbox"}, "send": {"writes": "out"}, "note": {}},
    "rules": [{"id": "leak", "kind": "sensitive_data_flow", "label": "private"}],
}


def shortest_losses(before, after):
    """By brute force, the lengths of the shortest harmless sequences that are refused and that are newly prompted."""
    start, calls = (State(before.model), State(after.model)), naive.all_calls(before)
    seen, queue, found = {start}, deque([(start, 1)]), {"refused": 0, "prompted": 0}
    while queue:
        (old_state, new_state), depth = queue.popleft()
        for call in calls:
            old, new = attempt(before, old_state, call, ()), attempt(after, new_state, call, ())
            assert not new.happened or (old.happened and new.asked >= old.asked), "the fix grants something"
            if old.happened and not old.breaks:
                if not new.happened or new.asked > old.asked:
                    how = "prompted" if new.happened else "refused"
                    found[how] = found[how] or depth
                if new.happened and (old.after, new.after) not in seen:
                    seen.add((old.after, new.after))
                    queue.append(((old.after, new.after), depth + 1))
    return found


def behave_alike(one, other):
    """By brute force, with a person who approves everything."""
    one, other = (replace(spec, rules={}, goals={}) for spec in (one, other))
    start, calls = (State(one.model), State(other.model)), naive.all_calls(one)
    seen, queue = {start}, deque([start])
    while queue:
        states = queue.popleft()
        for call in calls:
            first, second = attempt(one, states[0], call, ()), attempt(other, states[1], call, ())
            if first.happened != second.happened or (first.happened and first.asked != second.asked):
                return False
            if first.happened and (first.after, second.after) not in seen:
                seen.add((first.after, second.after))
                queue.append((first.after, second.after))
    return True


@pytest.mark.slow
@pytest.mark.parametrize("seed", [6, 13, 15, 17, 23])  # each has a fix that two kinds of edit can write
def test_no_two_fixes_behave_alike(seed):
    repair = harmful_project(f"cost {seed}").repair(keep="work" if seed % 2 else "edits", max_candidates=30)

    assert repair.status == "FOUND"
    assert not any(behave_alike(one.spec, other.spec) for one, other in combinations(repair.fixes, 2))


@seeded(35, quick=0, loses_work=0.2, fix=0.45)
def test_the_cost_of_every_fix_matches_brute_force_and_none_grants_anything(seed, tally):
    harmful = harmful_project(f"cost {seed}")
    if seed % 3 == 0:
        harmful = pf.Project.from_dict(harmful.to_dict() | {"repair": {"prefer": "ask"}})

    repair = harmful.repair(keep="edits" if seed % 4 == 0 else "work", alternatives=1, max_candidates=30)

    for fix in repair.fixes:
        lost = shortest_losses(harmful.spec, fix.spec)
        assert lost == {"refused": len(fix.cost.refused), "prompted": len(fix.cost.prompted)}
        assert fix.cost.loses_work is any(lost.values())
        assert naive.answers(fix.spec, limit=10**6, caveats=False)["verdict"] == "VERIFIED"
        tally("fix", loses_work=fix.cost.loses_work)


@seeded(18, repaired=0.35)
def test_without_rules_about_history_a_fix_that_keeps_work_loses_none(seed, tally):
    data = harmful_project(f"lossless {seed}").to_dict()
    exact = [rule for rule in data["rules"] if rule["kind"].startswith(("forbidden", "sensitive"))]
    actions = {name: action | {"tool": name} for name, action in data["actions"].items()} | {"idle": {}}
    rules = exact or [{"id": "r", "kind": "cumulative_limit", "action": "act0", "limit": 1}]
    plain = pf.Project.from_dict(
        data | {"actions": actions, "rules": rules, "goals": [], "budgets": [], "permissions": [{"tool": "*"}]}
    )
    result = plain.check()

    repair = plain.repair(alternatives=0, max_candidates=30)

    if not result.reasons and all(len(finding.witness) for finding in result.findings):
        assert (repair.status, repair.minimal) == ("FOUND", True)
        assert shortest_losses(plain.spec, repair.best.spec) == {"refused": 0, "prompted": 0}
        tally(repaired=repair.edits)
    else:
        assert repair.status != "FOUND" or repair.project.check()


@pytest.mark.parametrize("keep", ["edits", "work"])
def test_not_after_a_switch_takes_one_edit(keep):
    repair = pf.load(FIXTURES / "faults/switch-then-cancel.yaml").repair(keep=keep)

    assert [edit.sentence for edit in repair.edits] == ["Deny calls of cancel when switched[o]."]
    assert repair.to_dict()["cost"]["sentence"] == "loses no harmless work"


def test_a_bare_repair_loses_the_least_work_unless_the_project_asks_for_the_fewest_edits():
    rules = [{"id": f"no-{n}", "kind": "forbidden_action", "action": "pay", "when": f"n == {n}"} for n in (1, 2)]
    shop = project(actions={"pay": {"args": {"n": [1, 2, 3]}}, "look": {}}, rules=rules)

    fewest, keeping = shop.repair(keep="edits"), shop.repair()

    assert (len(fewest.edits), fewest.minimal, fewest.best.cost.loses_work) == (1, True, True)
    assert "pay(n=3) is refused" in repr(fewest)
    assert (len(keeping.edits), keeping.best.cost.loses_work) == (2, False)
    assert pf.Project.from_dict(shop.to_dict() | {"repair": {"keep": "edits"}}).repair().edits == fewest.edits


def test_a_tie_goes_to_the_edit_that_loses_less():
    shop = project(
        actions={"pay": {"args": {"to": ["a", "b"], "n": "1..3"}}, "look": {}},
        rules=[{"id": "r", "kind": "forbidden_action", "action": "pay", "when": 'to == "a" and n == 3'}],
    )

    assert [edit.kind for edit in shop.repair(keep="edits").edits] == ["deny"]


def test_history_that_leaves_a_trace_in_the_state_becomes_a_condition():
    desk = project(
        types={"invoice": ["a", "b"]},
        state={"approved": {"type": "bool", "per": "invoice"}},
        actions={
            "approve": {"args": {"id": "invoice"}, "effects": "approved[id] = true"},
            "pay": {"args": {"id": "invoice"}},
        },
        rules=[
            {
                "id": "r",
                "kind": "approval_required",
                "action": "pay",
                "approved_by": "approve",
                "independent": False,
                "reusable": True,
            }
        ],
    )

    best = desk.repair().best

    assert ([edit.sentence for edit in best.edits], best.cost.loses_work) == (
        ["Deny calls of pay when not approved[id]."],
        False,
    )


def test_without_the_guard_history_with_no_trace_falls_back_and_shows_what_is_lost():
    desk = project(
        actions={"edit": {"args": {"id": ["a", "b"]}}, "pay": {"args": {"id": ["a", "b"]}}},
        rules=[{"id": "r", "kind": "sequence_restriction", "sequence": ["edit", "pay"], "scope_argument": "id"}],
        goals=[{"id": "both", "workflow": ["pay", "edit"]}],
    )

    repair = desk.repair(edits=WITHOUT_THE_GUARD)

    assert (repair.status, repair.minimal, [edit.kind for edit in repair.edits]) == ("FOUND", False, ["ask"])
    assert [step.action for step in repair.best.cost.prompted] == ["pay"]


def test_a_flag_that_is_computed_is_a_trace_too():
    desk = project(
        state={"approved": "bool", "changed": "bool"},
        actions={"approve": {"effects": "approved = true"}, "edit": {"effects": "changed = approved"}, "pay": {}},
        rules=[{"id": "r", "kind": "sequence_restriction", "sequence": ["approve", "edit", "pay"]}],
    )

    best = desk.repair().best

    assert (list(map(str, best.edits)), best.cost.loses_work) == (["Deny calls of pay when changed."], False)


def test_a_prompt_on_every_goal_costs_more_than_calls_that_no_goal_needs():
    repair = pf.example("finance").repair(edits=WITHOUT_THE_GUARD)

    assert list(map(str, repair.edits)) == ["Take the tool invoice_approve out of permission payables."]
    assert [[edit.kind for edit in fix.edits] for fix in repair.alternatives] == [["ask"]]


def test_an_edit_for_a_rule_that_was_only_undecided_is_not_called_minimal():
    counter = project(
        state={"n": "0..30"},
        actions={"count": {"effects": "n = min(n + 2, 28)"}, "wipe": {"requires": "n == 29"}},
        rules=[{"id": "r", "kind": "forbidden_action", "action": "wipe"}],
    )

    repair = counter.repair(engine="explicit", max_depth=3, alternatives=0)

    assert not counter.check().findings  # the edit can be left out
    assert (len(repair.edits), repair.minimal) == (1, False)


def test_one_edit_that_loses_nothing_is_minimal():
    assert pf.example().repair(alternatives=0).minimal


def test_no_alternative_repeats_a_fix_in_other_words_or_refuses_a_job_that_could_run():
    mail = project(**MAIL, goals=[{"id": "note", "workflow": ["note"]}])

    without_jobs, with_jobs = mail.repair(), mail.repair(jobs={"write": ["send"], "look": ["read"]})

    assert sum("""holds("private"), effect: deny""" in fix.diff for fix in without_jobs.fixes) == 1
    losses = [fix.cost.loses_work for fix in without_jobs.alternatives]
    assert losses == sorted(losses) and any(losses)
    assert {run.outcome for fix in with_jobs.fixes for run in fix.jobs.values()} <= {"runs", "prompts"}


def test_lost_work_is_shown_with_round_amounts():
    limit = {"id": "cap", "kind": "cumulative_limit", "action": "pay", "field": "amount", "limit": 100_000}
    shop = project(actions={"pay": {"args": {"amount": "1234..1000000"}}}, rules=[limit])

    (step,) = shop.repair(edits="ask", alternatives=0).best.cost.prompted

    assert step.args["amount"] % 1000 == 0 and step.args["amount"] <= 100_000


def test_a_rule_is_not_left_to_a_person_who_is_asked_about_another():
    shop = project(
        actions={"pay": {"args": {"n": "1..3"}}},
        rules=[
            {"id": "asked", "kind": "approval_required", "action": "pay"},
            {"id": "small", "kind": "forbidden_action", "action": "pay", "when": "n == 3"},
        ],
    )

    assert shop.repair().result.rules["small"].caveats == ()


def test_a_job_that_breaks_a_rule_gets_a_prompt_and_not_a_denial():
    mail = project(**MAIL)

    repair = mail.repair(jobs={"reply": ["read", "send"], "write": ["send", "note"]})

    assert [edit.kind for edit in mail.repair().edits] == ["deny"]
    assert (repair.keep, [edit.kind for edit in repair.edits], repair.best.cost.loses_work) == ("work", ["ask"], False)
    assert repair.jobs_frame()[["job", "before", "after"]].values.tolist() == [
        ["reply", "runs", "prompts"],
        ["write", "runs", "runs"],
    ]


def test_a_job_over_a_cap_gets_a_prompt_though_a_budget_would_lose_nothing():
    refund = {"action": "refund", "args": {"customer_id": "alice", "amount": 60}}

    repair = pf.example().repair(jobs={"twice": [refund, refund]})

    assert (repair.best.jobs["twice"].outcome, repair.best.cost.loses_work) == ("prompts", False)


def test_a_job_that_must_be_refused_is_named():
    repair = project(**MAIL, approver="careless").repair(jobs={"reply": ["read", "send"]})

    assert repair.status == "FOUND"
    assert any("the job reply is now refused, at call 2, send" in warning for warning in repair.warnings)


def test_an_ask_with_a_condition_grants_nothing():
    mail = project(
        **MAIL,
        actors={"bot": {"roles": "bot"}, "guest": {"roles": "guest"}},
        permissions=[{"role": "bot"}, {"role": "guest", "tool": "read"}],
        repair={"prefer": "ask"},
    )

    repair = mail.repair()

    assert repair.best.takes_away == ["unattended calls of send that would break leak, from bot"]
    assert (
        repair.project.simulator()
        .replay([pf.Call("read", actor="guest"), pf.Call("send", actor="guest", approved=True)])
        .steps[1]
        .refusal
        == "NOT_PERMITTED"
    )


def test_a_cost_that_was_not_decided_is_never_called_nothing(monkeypatch):
    monkeypatch.setattr(trials, "cost_of", lambda old, new, run: cost_of(old, new, run.share(-2 * SECOND, SECOND)))

    best = case("history-not-in-state").repair(edits="ask").best

    assert (best.cost.loses_work, best.cost.sentence) == (None, "undecided whether it loses harmless work")


def test_the_best_fix_is_told_before_any_work_goes_into_alternatives(monkeypatch):
    events, candidate = [], trials.Trials.candidate
    monkeypatch.setattr(trials.Trials, "candidate", lambda *arguments: events.append("try") or candidate(*arguments))

    spec = project(**MAIL).spec
    found = search.repair(spec, repair_options(keep="work"), Run.start(spec, Settings()), on_best=events.append)

    assert (events[0], events[1].edits, events[1].alternatives, events[2]) == ("try", found.edits, (), "try")


def test_the_command_takes_jobs_and_a_ranking(run):
    Path("project.json").write_text(json.dumps({"version": 1} | MAIL))
    Path("jobs.yaml").write_text("reply: [read, send]\n")

    ran = run("repair", "project.json", "--jobs", "jobs.yaml", "--alternatives", 0, "--output", "out")

    written = json.loads(Path("out/repair.json").read_text())
    assert (ran.code, written["keep"], written["jobs"]["reply"]["outcome"], written["alternatives"]) == (
        0,
        "work",
        "prompts",
        [],
    )
    assert "jobs: 1 with a prompt (reply)" in ran.out
    assert all(
        "loses no harmless work" in text
        for text in (ran.out, *(Path(f"out/report.{end}").read_text() for end in ("md", "html")))
    )


def test_a_policy_lab_policy_keeps_work_and_the_command_says_how_to_get_it_in_its_own_format(run):
    bare = run("repair", CASES / "lab-refund", "--output", "bare")
    removals = run("repair", CASES / "lab-refund", "--max-removals", 2, "--output", "removals")

    kept, fewest = (json.loads(Path(name, "repair.json").read_text()) for name in ("bare", "removals"))
    assert (kept["keep"], fewest["keep"], fewest["minimal"]) == ("work", "edits", True)
    assert "selected-policy.json was not written" in bare.err and "--edits remove" in bare.err
    assert Path("removals/selected-policy.json").exists() and not removals.err


def test_a_mistyped_ranking_is_an_error():
    with pytest.raises(pf.ProjectError, match="did you mean 'work'"):
        project(**MAIL, repair={"keep": "wrok"})
    with pytest.raises(pf.UsageError, match="'work' or 'edits'"):
        project(**MAIL).repair(keep="wrok")
