import pickle

import pytest
from support import case
from support.routes import many_routed
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import properties_of
from policyfuzz.checking.routes.search import RouteSearch
from policyfuzz.checking.run import Run
from policyfuzz.checking.settings import Settings
from policyfuzz.checking.solver import PathSolver
from policyfuzz.engines.budget import OutOfWorkError, WorkBudget
from policyfuzz.system.questions import Compiled

GUARDED = """
version: 1
state:
  open: bool
actions:
  unlock: {effects: ["open = true"]}
  wipe: {requires: open}
  shred: {requires: open}
  idle: {requires: "open and not open"}
rules:
  - {id: no-loss, kind: forbidden_action, action: [wipe, shred]}
"""
# Only a call of `unlock` lets `peek` happen, so no variation of the witness shows that `peek` can read the secret.
HIDDEN_READER = """
version: 1
state:
  open: bool
stores:
  vault: {labels: [secret]}
  web: {external: true}
actions:
  read: {reads: vault}
  unlock: {effects: ["open = true"]}
  peek: {reads: vault, requires: open}
  never: {reads: vault, requires: "open and not open"}
  send: {writes: web}
rules:
  - {id: leak, kind: sensitive_data_flow, label: secret}
"""


def from_a_workbench(project):
    bench = project.workbench()
    try:
        return bench.result
    finally:
        bench.close()


@pytest.mark.parametrize("source", [pf.Project.check, from_a_workbench, lambda project: project.repair().before])
def test_serialising_a_result_starts_no_search(source, monkeypatch):
    result = source(case("public-issue-leak"))
    for owner, name in ((ModelChecker, "ask"), (PathSolver, "answer"), (Compiled, "__init__")):
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("a search was started"))

    data = result.to_dict()

    assert data["routes"] and data["exposure"]
    assert pickle.loads(pickle.dumps(result)).to_json() == result.to_json()


def test_the_verdict_the_coverage_and_the_routes_share_one_compiled_project(monkeypatch):
    compiled, real = [], Compiled.__init__
    monkeypatch.setattr(Compiled, "__init__", lambda *given, **how: compiled.append(real(*given, **how)))

    result = pf.loads(GUARDED).check()

    assert [(route.action, route.steps) for route in result.routes] == [("wipe", 2), ("shred", 2)]
    assert (result.never_enabled, len(compiled)) == (["idle"], 1)


@seeded(20, several_routes=0.5)
def test_routes_that_are_asked_together_get_the_answers_that_each_would_alone(seed, tally):
    spec = many_routed(seed)[0].spec
    found = 0
    for rule in spec.rules.values():
        keys = RouteSearch(spec, rule).candidates()

        together = RouteSearch(spec, rule).decide(keys, Run.start(spec, Settings()))

        for key, answer in together.items():
            alone = RouteSearch(spec, rule).decide([key], Run.start(spec, Settings()))[key]
            assert (answer.calls, answer.proven, answer.stops) == (alone.calls, alone.proven, alone.stops)
            found += answer.found
    tally(several_routes=found > 1)


@seeded(20, broken=0.5)
def test_asking_for_any_path_decides_the_same_properties(seed, tally):
    spec = many_routed(seed)[0].spec
    checkers = [ModelChecker.for_verdict(spec, Run.start(spec, Settings())) for _ in range(2)]

    shortest, quick = checkers[0].decide(properties_of(spec)), checkers[1].decide(properties_of(spec), any_path=True)

    for each, answer in shortest.items():
        assert (quick[each].proven, quick[each].witness is None) == (answer.proven, answer.witness is None)
    tally(broken=any(answer.found for each, answer in shortest.items() if each.kind == "rule"))


def test_a_reader_that_no_replay_shows_is_decided_by_search():
    exposure = pf.loads(HIDDEN_READER).check().exposure["leak"]

    assert (exposure.reads, exposure.sends, exposure.undecided) == (("read", "peek"), ("send",), ())


def test_a_share_of_a_run_is_charged_to_the_whole_and_stops_at_its_own_limit():
    run = Run.start(pf.loads(GUARDED).spec, Settings())
    share = run.share(searching=1000, compiling=10**9)

    share.searching.charge(400)
    share.searching.charge(100, remembered=True)
    with pytest.raises(OutOfWorkError):
        share.compiling.spend(10**9)

    assert (share.searching.left, run.searching.spent, run.searching.done) == (500, 500, 400)
    assert run.compiling.spent == 10**9


def test_a_method_that_uses_up_its_share_leaves_the_rest_of_the_budget():
    budget = WorkBudget(10**6)

    with budget.share(1 / 4):
        budget.spend(10**6)
        pytest.fail("the method was not stopped")

    assert budget.left == 750_000
