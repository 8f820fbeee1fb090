"""A baseline accepts a route as it was."""

import contextlib
import copy
import itertools
import random
from pathlib import Path

import pytest
from support import naive, project
from support.routes import many_routed, two_ways_out
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.checking.routes.search import RouteSearch
from policyfuzz.language.enforcement import enforce, enforcement_data, enforcement_diff
from policyfuzz.language.values import value_source
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import State

pytestmark = pytest.mark.slow

SHOP = {
    "version": 1,
    "actors": {"clerk": {"roles": "clerk"}, "guest": {"roles": "guest"}},
    "state": {"open": "bool", "most": {"type": "0..500", "constant": True, "initial": 101}},
    "actions": {
        "unlock": {"effects": "open = true"},
        "refund": {"args": {"amount": "1..200", "shop": ["a", "b"]}, "requires": "open", "resource": "shop:{shop}"},
        "browse": {},
    },
    "permissions": [
        {"role": "clerk", "tool": "refund", "when": "amount <= 60"},
        {"role": "clerk", "tool": "unlock", "effect": "ask"},
        {"tool": "refund", "resource": "shop:b", "effect": "deny"},
    ],
    "budgets": [{"tool": "refund", "charge": "amount", "limit": "most"}],
    "rules": [{"id": "cap", "kind": "cumulative_limit", "action": "refund", "field": "amount", "limit": 100}],
}


def shop(changes):
    """Each key is a path into the project, and None deletes what is there."""
    data = copy.deepcopy(SHOP)
    for path, value in changes.items():
        *steps, last = (int(each) if each.isdigit() else each for each in path.split("."))
        parent = data
        for step in steps:
            parent = parent[step]
        if value is None:
            del parent[last]
        elif last == "+":
            parent.append(value)
        else:
            parent[last] = value
    return pf.Project.from_dict(data)


@pytest.fixture
def accepted(tmp_path):
    pf.accept(shop({}), reason="one over is tolerable", output=tmp_path / "accepted.yaml")
    return tmp_path / "accepted.yaml"


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"permissions.0.role": "*"}, "guest may now call refund"),
        ({"actors.guest.roles": ["guest", "clerk"]}, "guest may now call refund"),
        ({"permissions.1.role": "*"}, "guest may now call unlock"),
        ({"permissions.0.when": "amount <= 61"}, "that were refused, such as amount=61, shop=a"),
        ({"permissions.0.when": None}, "clerk may now make calls of refund that were refused"),
        ({"permissions.1.effect": "allow"}, "calls of unlock without approval"),
        ({"permissions.2": None}, "shop=b"),
        ({"default": "ask"}, "guest may now call refund"),
        ({"permissions": None}, "guest may now call refund"),
        ({"approver": "careless"}, "the approver is careless"),
        ({"budgets": None}, "budget b1 is gone"),
        ({"budgets.0.limit": 102}, "budget b1 now has the limit 102"),
        ({"state.most.initial": 150}, "the value of most has changed"),
        ({"budgets.0.per": "shop"}, "budget b1 is now split by shop"),
        ({"budgets.0.charge": "amount - 1"}, "now charges amount - 1"),
        ({"budgets.0.actor": "guest"}, "no longer charges clerk"),
        ({"budgets.0.reset_by": "unlock"}, "budget b1 is now reset by unlock"),
        ({"actions.refund.args.shop": ["a", "b", "c"]}, "shop of refund can now be [a, b, c]"),
        ({"actions.refund.requires": None}, "refund no longer requires open"),
        ({"state.open": {"type": "bool", "initial": True}}, "open no longer starts as it did"),
        ({"actions.force": {"effects": "open = true"}, "permissions.+": {"tool": "force"}}, "force can now change"),
        ({"rules.0.limit": 10}, "rule cap now has the limit 10"),
        ({"rules.0.field": None, "rules.0.limit": 1}, "rule cap has another 'field'"),
    ],
)
def test_a_route_that_has_widened_is_new_and_the_report_says_how(accepted, changes, said):
    result = shop(changes).check(baseline=accepted)

    assert result.exit_code == 1 and any(said in each for each in result.baseline.new[0].widened)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"permissions.0.when": "amount < 55"},
        {"permissions.0.when": "not (61 <= amount)"},
        {"permissions": SHOP["permissions"][::-1]},
        {"permissions.0.id": "refunds", "budgets.0.id": "daily", "rules.0.id": "limit", "rules.0.description": "x"},
        {"permissions.2": None, "permissions.0.resource": "shop:a"},
        {"permissions.+": {"tool": "browse"}, "actions.browse": {"args": {"page": "1..9"}}},
        {"budgets.0.limit": 101, "state.most.initial": 500},
        {"budgets.+": {"tool": "unlock", "charge": 1, "limit": 1}},
        {"actions.refund.args.amount": "1..900"},
        {"actions.search": {}, "permissions.+": {"tool": "search"}, "actors.visitor": {"roles": "guest"}},
    ],
)
def test_a_route_that_is_no_wider_stays_accepted(accepted, changes):
    result = shop(changes).check(baseline=accepted)

    assert result and len(result.baseline.accepted) == 1 and not result.baseline.stale


def test_a_tool_that_adds_to_an_accepted_total_makes_only_its_own_route_new(accepted):
    credit = {"actions.credit": {"args": {"amount": "1..9"}}, "permissions.+": {"tool": "credit"}}

    result = shop(credit | {"rules.0.action": ["refund", "credit"]}).check(baseline=accepted)

    assert [route.action for route in result.baseline.new] == ["credit"]


def test_another_reader_widens_a_flow_only_if_it_is_freer_than_the_first(tmp_path):
    pf.accept(two_ways_out(), reason="known", output=tmp_path / "free.yaml")
    pf.accept(two_ways_out().ask("read"), reason="known", output=tmp_path / "asked.yaml")
    wider = two_ways_out(peek={"reads": "vault"})

    assert wider.check(baseline=tmp_path / "free.yaml")
    new = wider.ask("read").check(baseline=tmp_path / "asked.yaml").baseline.new
    assert {route.widened for route in new} == {("peek can now pass on the label secret",)}


def test_conditions_over_sets_options_and_open_types_are_compared_by_meaning(tmp_path):
    def made(when):
        return project(
            types={"user": "any", "item": ["x", "y", "z"]},
            state={"owner": {"type": "user?"}, "vip": {"type": "bool", "per": "user", "unknown": True}},
            actions={"take": {"args": {"u": "user", "items": {"set": "item"}}}},
            permissions=[{"tool": "take", "when": when}],
            rules=[{"id": "never", "kind": "forbidden_action", "action": "take"}],
        )

    pf.accept(made("len(items) <= 2 and (vip[u] or owner == u)"), reason="known", output=tmp_path / "a.yaml")

    assert made('vip[u] and "x" not in items').check(baseline=tmp_path / "a.yaml")
    assert made("vip[u]").check(baseline=tmp_path / "a.yaml").exit_code == 1
    assert made("len(items) == 1 and owner == none").check(baseline=tmp_path / "a.yaml").exit_code == 1


@pytest.mark.parametrize("style", ["terminal", "json", "sarif", "junit", "markdown", "html"])
def test_every_report_says_what_has_widened(run, tmp_path, accepted, style):
    (tmp_path / "shop.yaml").write_text(shop({"budgets": None, "permissions.0.role": "*"}).to_yaml())

    done = run("test", "shop.yaml", "--baseline", accepted, "--format", style)

    assert done.code == 1 and "budget b1 is gone" in done.out and "guest may now call refund" in done.out


def test_accepting_again_renews_what_has_widened_and_keeps_the_rest(tmp_path):
    path = tmp_path / "a.yaml"
    bounded = pf.Project.from_dict(two_ways_out().to_dict() | {"budgets": [{"tool": "post", "charge": 1, "limit": 1}]})
    pf.accept(bounded, reason="first", output=path)
    path.write_text(path.read_text().replace("- post\n", "- post  # ticket 7\n") + "# agreed in March\n")

    renewed = pf.accept(two_ways_out(), reason="second", output=path)

    assert [route.tool for route in renewed] == ["post"]
    routes = two_ways_out().check(baseline=path).routes
    assert {route.tool: route.accepted for route in routes} == {"post": "second", "fetch": "first"}
    assert "- post  # ticket 7\n" in path.read_text() and "# agreed in March" in path.read_text()


def test_a_snapshot_that_no_route_is_under_is_dropped(accepted):
    pf.accept(shop({"budgets": None}), reason="no budget after all", output=accepted)

    assert accepted.read_text().count("- snapshot:") == 1 and "budgets" not in accepted.read_text()


@pytest.mark.parametrize(
    "entries",
    [
        "\n  # why\n  - rule: cap\n    reason: by hand\n    by: [refund]\n",
        "\n- {rule: cap, reason: by hand, by: refund}  # why\n",
        " [{rule: cap, reason: by hand, by: refund}]  # why",
        "\r\n  - rule: cap  # why\r\n    by: refund\r\n    reason: >-\r\n      by\r\n      hand\r\n",
    ],
)
def test_version_1_cannot_pass_until_the_printed_command_has_renewed_it(run, tmp_path, entries):
    (tmp_path / "shop.yaml").write_text(shop({}).to_yaml())
    (tmp_path / "old.yaml").write_bytes(f"format: policyfuzz-baseline\nversion: 1\naccepted:{entries}".encode())

    before = run("test", "shop.yaml", "--baseline", "old.yaml")

    assert before.code == 3 and "BASELINE_OUTDATED" in before.out
    assert run(*before.err.split(": policyfuzz ")[1].split()).code == 0
    result = shop({}).check(baseline=tmp_path / "old.yaml")
    assert result and result.routes[0].accepted == "by hand" and "# why" in (tmp_path / "old.yaml").read_text()


def test_renewing_without_a_reason_accepts_no_other_route(tmp_path):
    path = tmp_path / "old.yaml"
    entry = "{rule: leak, reason: known, from: vault, to: chat, by: post}"
    path.write_text(f"format: policyfuzz-baseline\nversion: 1\naccepted:\n  - {entry}\n")
    assert two_ways_out().check(baseline=path).exit_code == 1

    pf.accept(two_ways_out(), output=path)

    result = two_ways_out().check(baseline=path)
    assert [route.tool for route in result.baseline.new] == ["fetch"] and not result.reasons


def test_a_bundle_that_passed_on_version_1_replays_but_is_no_pass():
    """Release 0.2.0 wrote this one."""
    bundle = pf.replay(Path(__file__).with_name("bundle_with_version_1_baseline.json"))

    assert bundle.to_dict()["report"]["exit_code"] == 0
    assert (bundle.result.exit_code, bundle.result.reasons) == (3, ["BASELINE_OUTDATED"])


def test_replay_compare_and_repair_agree_that_a_route_has_widened(tmp_path, accepted):
    wider = shop({"budgets": None})
    wider.save_permissions(tmp_path / "wider.yaml")

    assert pf.replay(wider.check(baseline=accepted).bundle()).result.exit_code == 1
    assert shop({}).check(baseline=accepted).bundle().compare(tmp_path / "wider.yaml").after.exit_code == 1
    repair = wider.repair(baseline=accepted)
    assert repair.edits and repair.project.check(baseline=accepted)


def test_the_workbench_accepts_a_route_as_it_was_and_renews_it_in_the_file(accepted):
    wider = shop({"budgets.0.limit": 150})
    bench = wider.workbench()
    bench.accept(bench.result.routes, reason="fifty over")
    bench.save_baseline(accepted)
    bench.close()

    assert [route.accepted for route in wider.check(baseline=accepted).routes] == ["fifty over"]
    assert shop({"budgets": None}).check(baseline=accepted).exit_code == 1


def _edited(spec, rng):
    """One random change to the enforcement, in either direction."""
    data = enforcement_data(spec)
    tool, entries, budgets = rng.choice(list(spec.model.tools)), data["permissions"], data["budgets"]
    entry = rng.choice(entries + budgets * 3) if entries or budgets else {}
    match rng.randrange(12):
        case 0:
            data["permissions"], data["budgets"] = ([e for e in own if e is not entry] for own in (entries, budgets))
        case 1 if optional := [key for key in entry if key not in ("id", "limit")]:
            del entry[rng.choice(optional)]
        case 2 if "limit" in entry:
            entry |= rng.choice([{"limit": rng.randint(0, 6)}, {"per": "actor"}, {"charge": rng.randint(0, 2)}])
        case 3 if "limit" in entry:
            entry["reset_by"] = rng.choice(list(spec.model.actions))
        case 2 | 3:
            entry |= rng.choice([{"effect": rng.choice(["allow", "ask", "deny"])}, {"role": "*"}, {"tool": tool}])
        case 4:
            data |= rng.choice([{"approver": "careless"}, {"default": "ask"}, {"default": "allow"}])
        case 6 | 7 | 8 | 9:
            call = rng.choice(naive.all_calls(spec))
            name, value = rng.choice([("actor", call.actor), *call.args.items()])
            tests = [f"{name} == {value_source(value)}", *(f'holds("{each}")' for each in spec.model.labels)]
            tool = spec.model.actions[call.action].tool
            entries.append({"id": "added", "tool": tool, "effect": "deny", "when": rng.choice(tests)})
        case 5:
            budgets.append({"id": "added", "tool": tool, "charge": 1, "limit": rng.randint(1, 2)})
        case _:
            entries.append({"id": "added", "tool": tool, "effect": rng.choice(["allow", "allow", "ask", "deny"])})
    return enforce(spec, data)


def _breaking_runs(spec, rule):
    """Every run that ends in a breach, to the greatest length that keeps them few."""
    calls, level = naive.all_calls(spec), [((), State(spec.model))]
    for _ in range(4):
        steps = [(run, call, attempt(spec, state, call, [rule])) for run, state in level for call in calls]
        yield from ((*run, call) for run, call, step in steps if step.happened and rule in step.breaks)
        level = [((*run, call), step.after) for run, call, step in steps if step.happened]
        if len(level) * len(calls) > 500:
            return


def _pairs_of_versions(seed):
    """Each edit is tried forwards and backwards, so that it widens as often as it narrows."""
    data, rng = many_routed(seed)[0].to_dict(), random.Random(seed)
    if seed % 2:  # a network of flows has one actor, and so no edit could close a route only in part
        data["actors"] = {"ann": {"roles": "staff"}, "ben": {"roles": "staff"}}
    spec = pf.Project.from_dict(data).spec
    for _ in range(3):
        with contextlib.suppress(pf.ProjectError):
            yield from itertools.permutations([spec, _edited(spec, rng)])


def _pairs_with_enforced_rules(seed):
    """An entry enforces a rule on one tool. The other version lacks it, or has an edit of anything."""
    plain, rng = many_routed(seed)[0].spec, random.Random(seed)
    for _ in range(3):
        data = enforcement_data(plain)
        entry = {"breaks": rng.choice(list(plain.rules)), "effect": rng.choice(["deny", "deny", "ask"])}
        data["permissions"].append({"id": "enforces", "tool": rng.choice(list(plain.model.tools))} | entry)
        with contextlib.suppress(pf.ProjectError):
            spec = enforce(plain, data)
            yield from itertools.permutations([spec, rng.choice([plain, _edited(spec, rng)])])


@seeded(20, still_taken=0.85, widened=0.45)
def test_whatever_still_takes_an_accepted_route_was_permitted_before(seed, tally, tmp_path):
    _hold_to_the_simulator(_pairs_of_versions(seed), seed, tally, tmp_path / "a.yaml")


@seeded(20, still_taken=0.5, widened=0.3)
def test_the_same_holds_where_rules_are_enforced(seed, tally, tmp_path):
    _hold_to_the_simulator(_pairs_with_enforced_rules(seed), seed, tally, tmp_path / "a.yaml")


def _hold_to_the_simulator(pairs, seed, tally, path):
    for old, new in pairs:
        path.unlink(missing_ok=True)
        pf.accept(pf.Project(old), reason="known", output=path)
        result = pf.Project(new).check(baseline=path)
        tally(widened=any(route.widened for route in result.baseline.new))
        for rule, own in itertools.groupby(result.baseline.accepted, lambda route: route.rule):
            keys = [route._key for route in own]
            now, then = (RouteSearch(each, each.rules[rule]) for each in (new, old))
            for run in _breaking_runs(new, rule):
                for key in (key for key in keys if now.takes(key, run)):
                    parts = (itertools.combinations(run[:-1], size) for size in reversed(range(len(run))))
                    was_taken = any(then.takes(key, (*part, run[-1])) for part in itertools.chain(*parts))
                    assert was_taken, (seed, key, run, enforcement_diff(old, new))
                    tally("still_taken")
