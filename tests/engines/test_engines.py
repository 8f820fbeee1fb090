"""Projects that no engine could list, of the benchmark's shapes and of others."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from support import CASES, FIXTURES, case, family, project

import policyfuzz as pf
from policyfuzz.checking.check import check
from policyfuzz.checking.model_checker import ModelChecker
from policyfuzz.checking.queries import properties_of
from policyfuzz.checking.run import Clock, Memo, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.engines import smt
from policyfuzz.engines.symbolic import space

CENTS = {"args": {"amount": "1..1000000"}}


def capped(limit, **keys):
    return {"id": "cap", "kind": "cumulative_limit", "action": "pay", "field": "amount", "limit": limit} | keys


def lengths(result):
    assert all(finding.witness.shortest for finding in result.findings)
    return [len(finding.witness) for finding in result.findings] or result.verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size", "leaky", "answer"),
    [
        ("desk", 24, False, "VERIFIED"),
        ("desk", 24, True, [3]),
        ("money", 10, False, "VERIFIED"),
        ("money", 10, True, [21]),
        ("fleet", 6, False, "VERIFIED"),
        ("fleet", 6, True, [10]),
    ],
)
def test_the_benchmark_families(tmp_path, name, size, leaky, answer):
    large = family(tmp_path, name, size, leaky)

    assert lengths(first := large.check()) == answer
    assert large.check().to_json() == first.to_json()


SHAPES = {
    "a count bounds a total": (
        {"actions": {"pay": CENTS}, "budgets": [{"charge": 1, "limit": 500}], "rules": [capped(500_000_000)]},
        "VERIFIED",
    ),
    "two budgets share a cap": (
        {
            "actions": {"pay": CENTS, "wire": CENTS},
            "budgets": [{"tool": tool, "charge": "amount", "limit": 50_000_000} for tool in ("pay", "wire")],
            "rules": [capped(100_000_000, action=["pay", "wire"])],
        },
        "VERIFIED",
    ),
    "a budget counts more than the rule": (
        {
            "actions": {"pay": CENTS, "wire": CENTS},
            "budgets": [{"charge": "amount", "limit": 10**9}],
            "rules": [capped(10**9, when="amount > 100")],
        },
        "VERIFIED",
    ),
    "a new session resets the budget": (
        {
            "actions": {"pay": CENTS, "restart": {}},
            "budgets": [{"tool": "pay", "charge": "amount", "limit": 2_000_000, "reset_by": "restart"}],
            "rules": [capped(5_000_000)],
        },
        [8],
    ),
    "two thousand payments": ({"actions": {"pay": CENTS}, "rules": [capped(2 * 10**9)]}, [2001]),
    "money is conserved": (
        {
            "types": {"account": list("abcde")},
            "state": {"balance": {"type": "0..5000000", "per": "account", "initial": 1_000_000}},
            "actions": {
                "move": {
                    "args": {"source": "account", "to": "account", "amount": "1..1000000"},
                    "requires": ["source != to", "balance[source] >= amount"],
                    "effects": ["balance[source] -= amount", "balance[to] += amount"],
                }
            },
            "rules": [{"id": "r", "kind": "forbidden_state", "when": "sum(balance[a] for a in account) != 5000000"}],
        },
        "VERIFIED",
    ),
    "an approval for another amount": (
        {
            "state": {"signed": "bool"},
            "actions": {"sign": CENTS | {"effects": "signed = true"}, "pay": CENTS | {"requires": "signed"}},
            "rules": [
                {"id": "r", "kind": "approval_required", "action": "pay", "approved_by": "sign", "independent": False}
            ],
        },
        [2],
    ),
    "an approval for this amount": (
        {
            "state": {"signed": "0..1000000"},
            "actions": {
                "sign": CENTS | {"effects": "signed = amount"},
                "pay": CENTS | {"requires": "signed == amount", "effects": "signed = 0"},
            },
            "rules": [
                {"id": "r", "kind": "approval_required", "action": "pay", "approved_by": "sign", "independent": False}
            ],
        },
        "VERIFIED",
    ),
    "twenty arguments": (
        {
            "actions": {"pay": {"args": {f"a{i}": "0..9" for i in range(20)}}},
            "permissions": [{"when": " + ".join(f"a{i}" for i in range(20)) + " <= 90"}],
            "rules": [
                {
                    "id": "r",
                    "kind": "forbidden_action",
                    "action": "pay",
                    "when": " and ".join(f"a{i} > 4" for i in range(20)),
                }
            ],
        },
        "VERIFIED",
    ),
    "forty tools under one budget": (
        {
            "state": {"done": {"type": "bool", "per": "1..40"}},
            "actions": {
                "work": {"args": {"n": "1..40"}, "requires": "not done[n]", "effects": "done[n] = true", "cost": 1}
            },
            "types": {"job": "1..40"},
            "budgets": [{"limit": 30}],
            "rules": [{"id": "r", "kind": "forbidden_state", "when": "sum(done[j] for j in job) > 30"}],
            "goals": [{"id": "g", "reach": "sum(done[j] for j in job) == 30"}],
        },
        "VERIFIED",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes(shape):
    sections, answer = SHAPES[shape]

    assert lengths(project(**sections).check()) == answer


def returns(quantifier, spare, **other_actions):
    """Thirty items, of which one call may return any set."""
    prices = {f"item{n}": 5 + n * 7919 % 491 for n in range(30)}
    total = sum(prices.values())
    effects = ["returned[i] = true for i in items", "refunded += sum(price[i] for i in items)"]
    return project(
        types={"item": list(prices)},
        state={
            "price": {"type": "0..500", "per": "item", "constant": True, "initial": prices},
            "returned": {"type": "bool", "per": "item"},
            "refunded": f"0..{total + spare}",
        },
        actions={"return_items": {"args": {"items": {"set": "item"}}, "effects": effects}} | other_actions,
        permissions=[
            {"tool": "return_items", "when": f"len(items) > 0 and {quantifier}(not returned[i] for i in items)"},
            *({"tool": name} for name in other_actions),
        ],
        rules=[{"id": "r", "kind": "forbidden_state", "when": f"refunded > {total}"}],
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quantifier", "spare", "answer"), [("all", 20_000, "VERIFIED"), ("all", 1, "VERIFIED"), ("any", 20_000, [2])]
)
def test_refunds_of_any_set_of_items_need_no_list_of_the_sets(quantifier, spare, answer):
    assert lengths(returns(quantifier, spare).check(effort=0.1)) == answer


@pytest.mark.slow
def test_a_total_is_bounded_though_fees_and_write_offs_keep_it_from_being_known():
    effects = ["returned[i] = true", "refunded += price[i] - 3"]
    late = {"args": {"i": "item"}, "requires": "not returned[i]", "effects": effects}
    write_off = {"args": {"items": {"set": "item"}}, "effects": "returned[i] = true for i in items"}

    assert lengths(returns("all", 20_000, late=late, write_off=write_off).check(effort=0.2)) == "VERIFIED"


@pytest.mark.slow
def test_the_result_says_how_it_was_reached_and_what_is_not_known(tmp_path):
    desk, money = family(tmp_path, "desk", 20).check(engine="symbolic"), family(tmp_path, "money", 2).check()

    assert desk.rules["counted"].method.states > 10**11
    assert desk.frontier_frame().calls_examined.isna().all()
    assert money.to_dict()["rules"]["exposure"]["method"] == {
        "engine": "arithmetic",
        "slices": 2,
        "variables": 2,
        "bits": 54,
        "states": None,
    }
    assert money.stats["partial"]


def test_running_out_of_nodes_is_inconclusive(tmp_path, monkeypatch):
    monkeypatch.setattr(space, "MOST_NODES", 1)
    monkeypatch.setattr(space, "FEWEST_NODES", 300)

    result = family(tmp_path, "desk", 12).check(engine="symbolic")

    assert (result.verdict, result.reasons) == ("INCONCLUSIVE", ["MAX_NODES"])


@pytest.mark.parametrize("engine", ["symbolic", "arithmetic", "auto"])
def test_running_out_of_work_is_inconclusive_and_repeatable(tmp_path, engine):
    desk = family(tmp_path, "desk", 30)

    first, second = (desk.check(engine=engine, effort=0.001) for _ in range(2))

    assert (first.verdict, first.to_json()) == ("INCONCLUSIVE", second.to_json())


def test_z3_can_be_stopped_in_the_middle_of_a_problem():
    import z3

    context, stop = smt.new_context(), threading.Event()
    holes = [z3.Int(f"h{i}", context) for i in range(40)]
    solver = z3.SimpleSolver(ctx=context)
    solver.add(*(z3.And(h >= 0, h < 39) for h in holes), *(a != b for i, a in enumerate(holes) for b in holes[:i]))
    stop.set()

    assert smt.check(solver, 2**31, stop.is_set) == z3.unknown


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["symbolic", "arithmetic"])
def test_cancelling_works_inside_an_engine(tmp_path, engine):
    clock = Clock()
    clock.report = lambda _: clock.cancel()

    result = check(family(tmp_path, "desk", 8).spec, Settings(engine=engine), clock)

    assert (result.verdict, "INTERRUPTED" in result.reasons) == ("INCONCLUSIVE", True)


def test_an_edit_reuses_the_searches_it_does_not_touch(tmp_path):
    tickets, memo = family(tmp_path, "tickets", 6, True), Memo()

    def work(edited):
        run = Run.start(edited.spec, Settings(), memo=memo)
        ModelChecker.for_verdict(edited.spec, run).decide(properties_of(edited.spec))
        return run.searching.done

    assert work(tickets) > 0
    assert work(tickets.without("p7")) == 0


def test_repair_of_amounts_in_cents(tmp_path):
    repair = family(tmp_path, "money", 3, True).repair(alternatives=0)

    assert (repair.status, [edit.kind for edit in repair.edits], repair.minimal) == ("FOUND", ["cap"], True)


FLEET = {
    "leaky": case("split-refund"),
    "typos": FIXTURES / "invalid/typos.yaml",
    "safe": str(CASES / "verified-transfers"),
    "data": case("counter-overflows").to_dict(),
    "nonsense": 7,
}


def assert_fleet(frame):
    assert list(frame.project) == list(FLEET)
    assert list(frame.verdict) == ["COUNTEREXAMPLE", "ERROR", "VERIFIED", "INCONCLUSIVE", "ERROR"]
    assert (list(frame.exit_code), frame.broken_rules[0]) == ([1, 2, 0, 3, 2], "refund-exposure")
    assert "did you mean" in frame.error[1]


@pytest.mark.slow
def test_check_many_alone_on_threads_and_on_processes():
    assert_fleet(pf.check_many(FLEET))
    with ThreadPoolExecutor(2) as threads:
        assert_fleet(pf.check_many(FLEET, executor=threads, engine="symbolic"))
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as processes:
        assert_fleet(pf.check_many(FLEET, executor=processes))
    assert set(pf.check_many(FLEET, executor=processes).verdict) == {"ERROR"}
    assert pf.check_many([]).dtypes.equals(pf.check_many(FLEET).dtypes)


@pytest.mark.slow
def test_check_many_on_a_local_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}

    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert_fleet(pf.check_many(FLEET, executor=client.get_executor()))


@pytest.mark.parametrize("engine", ["arithmetic", "symbolic"])
def test_a_detour_beyond_the_depth_limit_does_not_hide_a_shorter_path(engine):
    result = project(
        state={"x": "0..100000", "c": "0..100000", "y": "0..100000"},
        actions={name: {"requires": f"{name} < 100000", "effects": f"{name} += 1"} for name in "xcy"}
        | {"jump": {"requires": "c >= 5", "effects": "x = 100000"}},
        rules=[{"id": "r", "kind": "forbidden_state", "when": "x >= 15 or y >= 9"}],
        goals=[{"id": "g", "reach": "x >= 15"}],
    ).check(engine=engine, max_depth=12)

    assert (len(result.witness("r")), len(result.witness("g"))) == (6, 6)


@pytest.mark.slow
def test_a_shallow_harm_among_seventy_accounts_is_found():
    bank = project(
        types={"account": "1..70"},
        state={"balance": {"type": "0..700", "per": "account", "initial": 10}},
        actions={
            "move": {
                "args": {"a": "account", "b": "account"},
                "requires": "a != b and balance[a] >= 5 and balance[b] <= 695",
                "effects": ["balance[a] -= 5", "balance[b] += 5"],
            }
        },
        rules=[{"id": "r", "kind": "forbidden_state", "when": "balance[7] > 10"}],
    )

    assert lengths(bank.check(engine="explicit", max_depth=1)) == [1]
