"""Every engine, with and without slicing, against the naive search and against Policy Lab."""

import json
from importlib import import_module

import numpy as np
import pytest
from support import naive
from support.generate import lab_files, valid_project
from support.naive import small_project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.engines.explicit import layout, visited
from policyfuzz.engines.symbolic import space
from policyfuzz.system import compiler, monitors

EXPLICIT = [{}, {"engine": "explicit"}, {"engine": "explicit", "reduce": False}]
OTHERS = [{"engine": engine, "reduce": reduce} for engine in ("symbolic", "arithmetic") for reduce in (True, False)]


def modes(seed):
    """The slower engines take turns; the arithmetic one, unsliced, gets the fewest."""
    return [*EXPLICIT, OTHERS[seed % 2], *([OTHERS[2 + (seed % 12 == 0)]] if seed % 3 == 0 else [])]


@seeded(60, quick=4, witness=0.2, proof=0.2)
def test_engines_agree_on_prompts_and_on_goals_that_count_on_a_yes(seed, tally):
    data = (generated := small_project(f"prompts {seed}")[0]).to_dict()
    for actor in data.get("actors", {}).values():
        if generated.spec.model.labels and not actor.get("shares_context"):
            actor["prompt"] = generated.spec.model.labels[0]
    for action in list(data["actions"].values())[:2]:
        action["forgets"] = True
    for goal in data.get("goals", ()):
        goal["if_approved"] = True
    project = pf.Project.from_dict(data)
    expected = naive.answers(project.spec, 10**6)

    for settings in modes(seed):
        assert naive.summary(project.check(**settings)) == expected, (settings, data)
    tally(*naive.kinds_of_answer(expected))


@seeded(120, quick=8, witness=0.25, proof=0.3)
def test_engines_agree_with_the_naive_search(seed, tally):
    project, expected = small_project(seed)

    for settings in modes(seed):
        assert naive.summary(project.check(**settings)) == expected, (settings, project.to_dict())
    tally(*naive.kinds_of_answer(expected))


@seeded(50, quick=3, witness=0.25, proof=0.4)
def test_arguments_left_as_parameters_give_the_same_answers(seed, tally, monkeypatch):
    monkeypatch.setattr(compiler, "FAMILIES_PER_ACTION", 1)
    project, expected = small_project(f"free {seed}")

    for settings in modes(seed):
        assert naive.summary(project.check(**settings)) == expected, (settings, project.to_dict())
    tally(*naive.kinds_of_answer(expected))


@seeded(50, quick=3, witness=0.2, proof=0.35)
def test_watching_one_key_never_gives_a_wrong_answer(seed, tally, monkeypatch):
    monkeypatch.setattr(monitors, "LISTED_KEYS", 1)
    project, expected = small_project(f"watch {seed}")

    result = project.check()

    for kind, checks in (("rules", result.rules), ("goals", result.goals)):
        for key, check in checks.items():
            if "WIDE_APPROVAL" in check.reasons:
                assert any(entry.effect == "ask" for entry in project.spec.entries)
            elif check.witness and not check.witness.shortest:
                assert len(check.witness) >= expected[kind][key]
            else:
                assert naive.summary(result)[kind][key] == expected[kind][key], project.to_dict()
    tally(*naive.kinds_of_answer(naive.summary(result)))


@seeded(40, witness=0.25, proof=0.4)
def test_states_of_many_words_stay_exact_even_when_hashes_collide(seed, tally, monkeypatch):
    project, expected = small_project(f"wide {seed}")
    states = project.check(engine="explicit", reduce=False).stats["states"]
    monkeypatch.setattr(layout, "WORD_BITS", 3)
    if seed % 2 and states < 2000:
        monkeypatch.setattr(visited, "hash_states", lambda batch: np.bitwise_xor.reduce(batch, axis=0))

    result = project.check(engine="explicit", reduce=False)

    assert naive.summary(result) == expected
    assert result.stats["states"] == states
    tally(*naive.kinds_of_answer(expected))


@seeded(50, quick=3, undecided=0.25, decided=0.45)
def test_a_cut_off_search_is_undecided_or_right(seed, tally):
    project, expected = small_project(f"cut {seed}")
    limit = [{"max_depth": seed % 3}, {"max_states": 1 + seed % 5}, {"max_transitions": 1 + seed % 17}, {"effort": 0}]

    for settings in modes(seed):
        result = project.check(**settings, **limit[seed % 4])
        assert result.verdict != "VERIFIED" or expected["verdict"] == "VERIFIED"
        assert set(result.never_enabled) <= set(expected["never"])
        for kind, checks in (("rules", result.rules), ("goals", result.goals)):
            for key, check in checks.items():
                tally(undecided=check.reasons, decided=not check.reasons)
                if check.witness and not check.witness.shortest:
                    assert len(check.witness) >= expected[kind][key]
                elif not check.reasons:
                    assert naive.summary(result)[kind][key] == expected[kind][key], project.to_dict()
                assert not check.witness or len(check.witness) <= limit[seed % 4].get("max_depth", 99)


@seeded(40, witness=0.25, proof=0.4)
def test_auto_gives_the_same_answers_when_it_has_to_hand_over(seed, tally, monkeypatch):
    project, expected = small_project(f"auto {seed}")
    monkeypatch.setattr(import_module("policyfuzz.engines.explicit.search"), "STATE_WORDS", 1)
    monkeypatch.setattr(space, "MOST_BITS", 0 if seed % 3 == 0 else 99)
    monkeypatch.setattr(space, "_INTERLEAVED_FROM", 2)

    assert naive.summary(project.check()) == expected
    tally(*naive.kinds_of_answer(expected))


@seeded(40, several_states=0.35)
def test_the_symbolic_engine_counts_the_states_that_the_explicit_one_lists(seed, tally):
    project = small_project(f"count {seed}")[0]

    counts = [project.check(engine=engine, reduce=False).stats["states"] for engine in ("explicit", "symbolic")]

    assert counts[0] == counts[1]
    tally(several_states=counts[0] > 1)


@pytest.mark.slow
def test_the_generator_uses_every_feature_and_reaches_every_verdict():
    projects = [valid_project(seed) for seed in range(150)]
    text = json.dumps([project.to_dict() for project in projects])
    features = """forbidden_action forbidden_state cumulative_limit sensitive_data_flow capability_combination
        sequence_restriction approval_required influenced_by across_actors unless revoked_by reusable independent match
        reset_by charge per copies redacts forgets reviewed context ask deny careless reach workflow holds( sum("""

    assert [word for word in features.split() if word not in text] == []
    additions = [
        "constant",
        "ghost",
        "item?",
        '"set"',
        "len(",
        '"default"',
        '"server"',
        "box_{held}",
        "r/{other[item]}",
    ]
    additions += ["= 2 for i in items", '"limit": "', '"scope_argument": "held"', '"per": ["held"]', "] * n"]
    text = json.dumps([valid_project(seed).to_dict() for seed in range(600)])
    assert [word for word in additions if word not in text] == []
    assert {project.check().verdict for project in projects} == set(pf.Verdict)


@seeded(70, quick=3, witness=0.1, proof=0.4)
def test_policy_lab_files_give_policy_labs_answers(seed, tally, tmp_path):
    lab = pytest.importorskip("ifixai.policy_lab")
    model, policy = lab_files(seed)
    (tmp_path / "model.json").write_text(json.dumps(model))
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    report = lab.explore_policy(
        lab.BusinessModel(**model), lab.ExplorationPolicy(**policy), lab.SearchConfig(max_depth=64)
    )
    rules = report.property_status | {each.objective_id: len(each.steps) for each in report.safety_witnesses}
    goals = report.goal_status | {each.objective_id: len(each.steps) for each in report.goal_witnesses}
    project = pf.load(tmp_path)

    for settings in modes(seed):
        found = naive.summary(project.check(**settings))
        assert (found["verdict"], found["rules"], found["goals"]) == (report.decision, rules, goals)
        assert sorted(found["never"]) == sorted(report.not_observed_action_ids)
    assert project.check(engine="explicit", reduce=False).stats["states"] == report.states_discovered
    assert pf.Project.from_dict(project.to_dict()) == project
    tally(*naive.kinds_of_answer(found))
