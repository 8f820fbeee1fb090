import json

import pytest
from support import CASES, EXPECTED, case, family, naive, project
from support.naive import small_project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.witnesses.witness import confirm


def no_step_can_go(witness):
    calls = witness.calls
    rests = (calls[:index] + calls[index + 1 :] for index in range(len(calls)))
    return not any(confirm(witness._spec, witness.kind, witness.id, rest, False) for rest in rests)


@pytest.mark.parametrize("name", EXPECTED)
def test_fuzzing_finds_each_worked_finding_and_never_verifies(name):
    result = case(name).check(engine="fuzz", effort=0.1)

    assert {finding.rule for finding in result.findings} == {
        key for key, n in EXPECTED[name]["rules"].items() if isinstance(n, int)
    }
    assert {check.status for _, check in [*result.rules.items(), *result.goals.items()]}.isdisjoint(
        {"VERIFIED", "UNREACHABLE"}
    )
    assert not any(witness.shortest for witness in result.witnesses)


@seeded(25, witness=0.2)
def test_fuzzed_witnesses_are_real_and_cannot_lose_a_step(seed, tally):
    generated, expected = small_project(f"fuzz {seed}")

    result = generated.check(engine="fuzz", seed=seed, effort=0.02)

    assert result.verdict in ("COUNTEREXAMPLE", "INCONCLUSIVE")
    for finding in result.findings:
        assert len(finding.witness) >= expected["rules"][finding.rule]
        assert no_step_can_go(finding.witness)
    tally(witness=result.findings)


def test_the_same_seed_gives_the_same_bytes_and_no_minimize_keeps_the_walk(run):
    def lengths(*flags):
        printed = run("test", CASES / "new-session-resets-the-cap", "--engine", "fuzz", "--format", "json", *flags).out
        return printed, len(json.loads(printed)["rules"]["daily-spend"]["witness"]["steps"])

    assert lengths("--seed", 3) == lengths("--seed", 3)
    pairs = [(lengths("--seed", seed)[1], lengths("--seed", seed, "--no-minimize")[1]) for seed in range(4)]
    assert all(shrunk <= whole for shrunk, whole in pairs)
    assert any(shrunk < whole for shrunk, whole in pairs)


def test_boundary_values_find_one_amount_in_a_billion():
    needle = project(
        state={"armed": "bool"},
        actions={
            "pay": {"args": {"amount": "1..1000000000"}, "effects": "armed = amount == 31337"},
            "fire": {"requires": "armed"},
        },
        rules=[{"id": "r", "kind": "forbidden_action", "action": "fire"}],
    )

    assert needle.check(engine="fuzz", reduce=False).witness().steps[0].args == {"amount": 31337}


def test_auto_fuzzes_what_the_other_engines_leave(tmp_path, monkeypatch):
    from policyfuzz.engines import portfolio as auto
    from policyfuzz.engines.protocol import GaveUp, Stats, conclude

    def hopeless(system, targets, effort):
        return conclude({}, len(targets), GaveUp("MAX_WORK"), Stats("explicit", work=effort.work))

    real = auto.engine_named
    monkeypatch.setattr(auto, "engine_named", lambda name: real(name) if name in ("fuzz", "auto") else hopeless)

    check = family(tmp_path, "money", 2, True).check().rules["exposure"]

    assert (check.status, check.method.engine, check.witness.shortest) == ("COUNTEREXAMPLE", "fuzz", False)


def test_seeds_choose_among_equally_short_witnesses():
    results = [case("split-refund").check(engine="explicit", seed=seed) for seed in range(8)]

    assert {result.witness().steps[0].args["customer_id"] for result in results} == {"alice", "bob"}
    assert all(naive.summary(result) == naive.summary(results[0]) for result in results)
    assert pf.replay(results[5].bundle()).result.to_json() == results[5].to_json()


@pytest.mark.parametrize("engine", ["explicit", "fuzz"])
@pytest.mark.parametrize("risky", ["read_a", "read_b"])
def test_priority_puts_risky_calls_first(engine, risky):
    leaky = project(
        stores={"a": {"labels": "secret"}, "b": {"labels": "secret"}, "web": {"external": True}},
        actions={"read_a": {"reads": "a"}, "read_b": {"reads": "b"}, "post": {"writes": "web"}},
        rules=[{"id": "r", "kind": "sensitive_data_flow", "label": "secret"}],
    )

    result = leaky.check(engine=engine, priority=lambda call: call.action == risky)

    assert [step.action for step in result.witness().steps] == [risky, "post"]
    with pytest.raises(pf.UsageError, match="priority"):
        result.bundle()
