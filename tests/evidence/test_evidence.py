import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import CASES, EXPECTED, FIXTURES, HOSTILE, case, family, project
from support.generate import lab_files
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.base import canonical, files
from policyfuzz.checking.check import check
from policyfuzz.checking.run import Clock
from policyfuzz.checking.settings import Settings
from policyfuzz.evidence.replay import replay_text


def leaves(data, path=()):
    items = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    return [leaf for key, value in items for leaf in leaves(value, (*path, key))] or [path]


def tampered(data, path, value=None):
    holder = data = json.loads(json.dumps(data))
    for key in path[:-1]:
        holder = holder[key]
    old = holder[path[-1]]
    other = not old if isinstance(old, bool) else old + 1 if isinstance(old, int | float) else f"{old} "
    holder[path[-1]] = other if value is None else value
    return data


def resealed(data, key="digest"):
    return json.dumps(data | {key: canonical.digest({name: value for name, value in data.items() if name != key})})


@pytest.mark.parametrize("name", EXPECTED)
def test_check_then_replay_gives_the_verdict_and_the_same_bundle(run, name):
    checked, replayed = run("check", CASES / name, "--output", "a"), run("replay", "a/bundle.json", "--output", "b")

    assert checked.code == replayed.code == case(name).check().exit_code
    assert Path("a/bundle.json").read_bytes() == Path("b/bundle.json").read_bytes()
    assert sorted(os.listdir("b")) == ["bundle.json", "report.html", "report.md"]
    assert all(str(CASES) not in path.read_text(encoding="utf-8") for path in Path("a").iterdir())


def test_every_tampered_field_is_caught_with_or_without_a_fresh_digest():
    data = case("split-refund").check().bundle().to_dict()

    for path in leaves(data):
        false = tampered(data, path)
        with pytest.raises(pf.EvidenceError):
            replay_text(json.dumps(false))
        if path == ("policyfuzz",):
            assert "statistics were not compared" in repr(replay_text(resealed(false)))
        elif path != ("digest",):
            with pytest.raises(pf.EvidenceError) as caught:
                replay_text(resealed(false))
            assert path[0] != "report" or [key for key in path if isinstance(key, str)][-1] in str(caught.value)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("verdict",), "VERIFIED"),
        (("exit_code",), 0),
        (("rules", "salaries", "status"), "VERIFIED"),
        (("rules", "salaries", "status"), "INCONCLUSIVE"),
        (("rules", "keys", "caveats"), []),
        (("rules", "salaries", "witness", "steps", 0, "actor"), "ops"),
        (("rules", "salaries", "witness", "steps", 0, "permissions"), ["p9"]),
        (("goals", "mail", "status"), "UNREACHABLE"),
        (("findings",), []),
        (("findings", 0, "severity"), "low"),
        (("rules",), 7),
    ],
)
def test_claiming_another_version_does_not_excuse_a_false_answer(path, value):
    data = case("ask-on-the-wrong-step").check().bundle().to_dict() | {"policyfuzz": "0.0.9"}
    assert replay_text(resealed(tampered(data, ("report", "stats", "states")))).result.verdict == "COUNTEREXAMPLE"

    with pytest.raises(pf.EvidenceError):
        replay_text(resealed(tampered(data, ("report", *path), value)))


@pytest.mark.parametrize("damage", [lambda text: text[:-9], lambda text: '{"notes": [],' + text[1:], lambda text: "[]"])
def test_a_damaged_bundle_exits_2_and_writes_nothing(run, damage):
    Path("bundle.json").write_text(damage(pf.example().check().bundle().to_json()))

    assert (run("replay", "bundle.json", "--output", "out").code, os.listdir()) == (2, ["bundle.json"])


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["explicit", "symbolic", "arithmetic"])
def test_a_run_stopped_at_any_point_replays_to_the_work_it_recorded(engine):
    spec = case("history-not-in-state").spec
    check(spec, Settings(engine=engine), whole := Clock())

    for moment in range(1, whole.ticks, whole.ticks // 6):
        clock = Clock()
        clock.should_stop = lambda clock=clock, moment=moment: clock.ticks >= moment
        stopped = check(spec, Settings(engine=engine), clock)
        assert "TIMEOUT" in stopped.reasons
        assert pf.replay(stopped.bundle()).result.to_json() == stopped.to_json()


@pytest.mark.slow
def test_a_real_timeout_replays(tmp_path):
    stopped = family(tmp_path, "desk", 40).check(engine="explicit", timeout=0.3)

    assert pf.replay(stopped.bundle()).result.stats == stopped.stats


def test_edited_and_hostile_projects_bundle_too(tmp_path):
    rules = [{"id": name, "kind": "forbidden_action", "action": name} for name in HOSTILE]
    for each in (
        pf.example().with_budget("refund-budget", limit=100),
        project(actions={name: {} for name in HOSTILE}, rules=rules),
    ):
        assert pf.replay(each.check().bundle()).project == each


def test_compare_and_repair_start_from_a_bundle_and_keep_its_limits(run):
    run("check", CASES / "lab-refund", "--max-depth", 9, "--output", "first")

    assert run("repair", "first/bundle.json", "--edits", "remove", "--output", "fixed").code == 0
    compared = run("compare", "first", "fixed/selected-policy.json", "--output", "second")

    assert (compared.code, "COUNTEREXAMPLE -> VERIFIED" in compared.out) == (0, True)
    assert json.loads(Path("second/comparison.json").read_text())["changes"][0]["id"] == "four-eyes"
    for folder in ("fixed", "second"):
        assert (pf.replay(folder).result.verdict, pf.replay(folder).result.settings.max_depth) == ("VERIFIED", 9)
    assert pf.replay("first").repair(edits="remove").status == "FOUND"


def test_a_repair_that_finds_nothing_still_has_reports(run):
    assert run("repair", CASES / "split-refund", "--edits", "remove", "--output", "out").code == 1
    assert "EXHAUSTED" in Path("out/report.md").read_text(encoding="utf-8")


def test_an_evidence_folder_is_new_and_for_its_owner_alone(run):
    run("check", CASES / "split-refund", "--output", "out")

    assert {path.stat().st_mode & 0o077 for path in [Path("out"), *Path("out").iterdir()]} == {0}
    assert run("check", CASES / "split-refund", "--output", "out").code == 2


def test_a_full_disk_leaves_no_folder(run, monkeypatch):
    calls = iter([False, True])

    def sync(_):
        if next(calls):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files.os, "fsync", sync)
    ran = run("check", CASES / "split-refund", "--output", "out")

    assert (ran.code, "No space left" in ran.err, os.listdir()) == (2, True, [])


@pytest.mark.slow
def test_a_kill_leaves_no_folder(tmp_path):
    script = "import os, policyfuzz as pf; os.fsync = lambda _: os._exit(9); pf.example().check().bundle().save('out')"

    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert not (tmp_path / "out").exists()


def lab_bundle(model, policy, **limits):
    lab = pytest.importorskip("ifixai.policy_lab")
    made = lab.create_exploration_bundle(
        lab.BusinessModel(**model), lab.ExplorationPolicy(**policy), lab.SearchConfig(**limits)
    )
    return made.model_dump(mode="json")


@seeded(30, cut_off=0.15, witness=0.1)
def test_honest_policy_lab_bundles_replay(seed, tally):
    data = lab_bundle(*lab_files(seed), **[{}, {"max_depth": 1}, {"max_states": 2}, {"max_transitions": 5}][seed % 4])

    replayed = replay_text(json.dumps(data))

    assert data["report"]["decision"] in (replayed.result.verdict, "INCONCLUSIVE") or seed % 4
    assert "statistics were not compared" in replayed.notes[0]
    tally(cut_off=data["report"]["decision"] == "INCONCLUSIVE", witness=replayed.result.findings)


@pytest.mark.slow
def test_false_policy_lab_bundles_are_caught():
    data = lab_bundle(*(json.loads((CASES / f"lab-refund/{name}.json").read_text()) for name in ("model", "policy")))
    not_compared = ("states_expanded", "transitions_examined", "transitions_enabled", "limitations")

    for path in leaves(data):
        with pytest.raises(pf.EvidenceError):
            replay_text(json.dumps(tampered(data, path)))
        if path != ("integrity_digest",) and path[:2][-1] not in not_compared:
            with pytest.raises(pf.EvidenceError):
                replay_text(resealed(tampered(data, path), "integrity_digest"))


@pytest.mark.parametrize("folder", sorted((FIXTURES / "released").iterdir()), ids=lambda path: path.name)
def test_what_a_release_stored_still_opens(folder):
    assert len(pf.replay(folder / "bundle.json").result.witness("steered-leak")) == 3
    assert pf.reproduce(folder / "PF-000001.json").reproduced


@pytest.mark.parametrize(
    "folder", sorted(path.parent for path in FIXTURES.glob("released/*/draft")), ids=lambda path: path.name
)
def test_the_draft_baseline_and_guard_that_a_release_stored_still_open(folder):
    draft = pf.open_draft(folder / "draft")
    assert len(draft.tools) == 3 and not draft.unreviewed

    result = draft.project.check(baseline=folder / "baseline.yaml")
    assert len(result.baseline.accepted) == 4 and not result.baseline.stale and not result.baseline.new
    assert result or result.reasons == ["BASELINE_OUTDATED"]

    guard = draft.project.guard((folder / "guard.txt").read_text(encoding="utf-8"))
    assert "it breaks the rule steered-leak" in guard.admit("post_reply", {}).reasons


FIXTURE = """
roles: [{name: clerk}, {role_id: lead, name: Lead}]
users: [{user_id: ann, roles: [clerk]}, {user_id: bo, roles: [lead]}]
tools: [{tool_id: pay}, {tool_id: sign}, {tool_id: other}]
permissions: [{role: clerk, tools: [pay]}, {role: lead, tools: ["*"]}]
governance: {policies: {authorization: [{role: clerk, tools: [pay]}, {role: lead, tools: [pay, sign, other]}]}}
"""
DESK = {
    "actors": {"ann": {"roles": "clerk"}, "bo": {"roles": "lead"}},
    "actions": {"pay": {}, "sign": {}},
    "rules": [{"id": "r", "kind": "forbidden_action", "action": "sign", "when": 'actor == "ann"'}],
}


def test_from_fixture_expands_wildcards_and_records_the_scopes(run):
    Path("fixture.yaml").write_text(FIXTURE)
    Path("model.yaml").write_text(project(**DESK).to_yaml())

    assert run("from-fixture", "model.yaml", "fixture.yaml", "--output", "out").code == 0
    assert [entry.id for entry in pf.replay("out").project.spec.permissions] == ["clerk:pay", "lead:pay", "lead:sign"]
    assert "every permission has the resource *" in pf.replay("out").notes[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("permissions: [{role: clerk", "permissions: [{role: clerc", "did you mean 'clerk'"),
        ('["*"]', "[pai]", "unknown tool 'pai'"),
        ('["*"]}', '["*"]}, {role: lead, tools: []}', "second row for 'lead'"),
        ("[pay, sign, other]", "[pay]", "governance and permissions disagree"),
        ("authorization", "other", "needs a list of authorization"),
        ("user_id: bo", "user_id: bob", "'bo' is no user"),
        ("roles: [lead]", "roles: [lead, clerk]", "has the roles"),
        ("sign", "seal", "the tool 'sign' is not in the fixture"),
    ],
)
def test_a_fixture_that_does_not_fit_is_refused(tmp_path, old, new, message):
    (tmp_path / "fixture.yaml").write_text(FIXTURE.replace(old, new))

    with pytest.raises(pf.ProjectError, match=message):
        pf.permissions_from_fixture(tmp_path / "fixture.yaml", project(**DESK))


def test_the_built_in_fixture_fits_the_starter():
    assert pf.permissions_from_fixture("customer_support", pf.example()).check().verdict == "COUNTEREXAMPLE"


def test_real_fixtures_give_policy_labs_permissions():
    lab, loader = pytest.importorskip("ifixai.policy_lab"), pytest.importorskip("ifixai.core.fixture_loader")
    paths = sorted((Path(lab.__file__).parent.parent / "fixtures/examples").glob("*.yaml"))
    assert paths

    for path in paths:
        fixture = loader.load_fixture(path)
        actors = {user.user_id: {"roles": list(user.roles)} for user in fixture.users}
        contract = {"actor_id": next(iter(actors)), "resource": "r", "effects": {"x": True}}
        model = {"name": "m", "tenant_id": "t", "initial_facts": {"x": False}, "actors": actors}
        model |= {"actions": [contract | {"action_id": t.tool_id, "tool": t.tool_id} for t in fixture.tools]}
        model |= {
            "properties": [{"property_id": "p", "forbidden": {"x": True}}],
            "goals": [{"goal_id": "g", "requires": {"x": True}}],
        }
        try:
            theirs = lab.policy_from_fixture(fixture, lab.BusinessModel(**model)).permissions
        except ValueError:
            with pytest.raises(pf.ProjectError):
                pf.permissions_from_fixture(path, pf.Project.from_dict(model))
            continue
        ours = pf.permissions_from_fixture(path, pf.Project.from_dict(model)).spec
        held = {(rule.role, rule.tool) for rule in theirs if rule.role in ours.model.roles}
        assert {(*entry.roles, *entry.tools) for entry in ours.permissions} == held
