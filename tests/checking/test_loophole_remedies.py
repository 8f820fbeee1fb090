"""Each loophole's rule and its `unlocked_by` line."""

import random

import pytest
from support.loophole_projects import THEMES, LoopholeGenerator
from support.seeds import seeded

import policyfuzz as pf


def case(loophole):
    return loophole.kind, loophole.entry, loophole.tool


def cases(project):
    found = project.loopholes()
    return [*map(case, found), *map(case, found.undecided)]


def pasted(project, loophole):
    data = project.to_dict()
    return pf.Project.from_dict(data | {"rules": [*(data.get("rules") or []), *loophole.rule["rules"]]})


def generated(seed):
    try:
        return pf.Project.from_dict(LoopholeGenerator(random.Random(f"remedies {seed}"), THEMES[seed % 4]).document())
    except pf.ProjectError:
        return None


@seeded(32, unlock=0.1, split=0.1, reset=0.1, detour=0.1)
def test_each_rule_is_broken_and_each_way_on_removes_its_loophole(seed, tally):
    project = generated(seed)
    for loophole in project.loopholes() if project else ():
        added = [rule["id"] for rule in loophole.rule["rules"]]
        result = pasted(project, loophole).check()
        assert all(result.rules[name].status == "COUNTEREXAMPLE" for name in added)
        data = result.spec.to_dict()
        data["permissions"].append({"id": "closed", "breaks": added, "effect": "deny"})
        assert case(loophole) not in map(case, pf.Project.from_dict(data).loopholes())
        if loophole.entry != "default":
            assert case(loophole) not in map(case, project.with_unlocked_by(loophole).loopholes())
        tally(loophole.kind)


def project_of(text):
    return pf.loads("version: 1\ntypes: {customer: any, tier: [plain, gold]}\n" + text)


def rules_of(project, kind):
    [loophole] = [each for each in project.loopholes() if each.kind == kind]
    return [
        {key: value for key, value in rule.items() if key not in ("id", "kind", "description", "message")}
        for rule in loophole.rule["rules"]
    ]


REFUND = "refund: {args: {c: customer, amount: 1..500}}"
PROJECTS = {
    "a cell for each id": """
state: {tier_of: {type: tier, per: customer, unknown: true}}
actions: {set_tier: {args: {c: customer, to: tier}, effects: "tier_of[c] = to"}, waive: {args: {c: customer}}}
permissions: [{tool: "*"}, {id: gate, tool: waive, when: 'tier_of[c] == "plain"', effect: deny}]""",
    "arguments with different names": """
state: {vip: {type: bool, per: customer}}
actions: {promote: {args: {who: customer}, effects: "vip[who] = true"}, waive: {args: {c: customer}}}
permissions: [{tool: promote}, {id: gate, tool: waive, when: "vip[c]"}]""",
    "several calls and a global cell": """
state: {strikes: 0..3, armed: bool}
actions: {strike: {effects: "strikes = min(3, strikes + 1)"}, arm: {effects: armed = true}, ban: {}}
permissions: [{tool: [strike, arm]}, {id: gate, tool: ban, when: strikes == 3 and armed}]""",
    "a looked-up resource": """
state: {tier_of: {type: tier, per: customer}}
actions:
  promote: {args: {c: customer}, effects: 'tier_of[c] = "gold"'}
  waive: {args: {c: customer}, resource: "tier:{tier_of[c]}"}
permissions: [{tool: promote}, {id: gate, tool: waive, resource: "tier:gold"}]""",
    "an enforced rule": """
state: {frozen: {type: bool, per: customer, unknown: true}}
actions: {thaw: {args: {c: customer}, effects: "frozen[c] = false"}, pay: {args: {c: customer}}}
permissions: [{tool: "*"}, {id: gate, breaks: not-frozen, effect: deny}]
rules: [{id: not-frozen, kind: forbidden_action, action: pay, when: "frozen[c]"}]""",
    "a cap for each tier": f"""
state: {{tier_of: {{type: tier, per: customer, unknown: true, constant: true}}}}
actions: {{{REFUND}}}
permissions: [{{id: gate, tool: refund, when: 'amount <= 60 or tier_of[c] == "gold" and amount < 200'}}]""",
    "a computed cap": f"""
state: {{paid: {{type: 0..100, per: customer, unknown: true, constant: true}}}}
actions: {{{REFUND}}}
permissions: [{{id: gate, tool: refund, when: "amount <= paid[c]"}}]""",
    "a cap on a product": f"""
actions: {{{REFUND}}}
permissions: [{{id: gate, tool: refund, when: 3 * amount <= 100}}]""",
    "a cap for one role": f"""
actors: {{bot: {{roles: clerk}}, lead: {{roles: manager}}}}
actions: {{{REFUND}}}
permissions: [{{id: gate, role: clerk, tool: refund, when: amount <= 60}}, {{role: manager, tool: refund}}]""",
    "a signed and optional amount": """
actions: {adjust: {args: {c: customer, by: "-9..9?"}}}
permissions: [{tool: adjust}, {id: gate, tool: adjust, when: by != none and by > 5, effect: deny}]""",
    "a charge that no rule can add up": """
actions: {buy: {args: {n: 1..5, m: 0..2}}, close: {}}
budgets: [{id: gate, tool: buy, charge: n + m, limit: 7, reset_by: close}]""",
    "money by way of a third account": """
state: {held: {type: 0..4, per: tier, initial: {plain: 2}}, float: 0..4}
actions:
  send: {args: {n: 1..2}, requires: ['held["plain"] >= n', 'held["gold"] + n <= 4'],
         effects: ['held["plain"] -= n', 'held["gold"] += n']}
  take: {requires: ['held["plain"] > 0', float < 4], effects: ['held["plain"] -= 1', float += 1]}
  give: {requires: [float > 0, 'held["gold"] < 4'], effects: ['held["gold"] += 1', float -= 1]}
permissions: [{tool: "*"}, {id: gate, tool: send, effect: deny}]""",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROJECTS)
def test_a_repair_of_the_pasted_rule_closes_the_loophole_and_so_does_its_line(name):
    project = project_of(PROJECTS[name])
    [loophole] = project.loopholes()
    ruled = pasted(project, loophole)
    assert ruled == project.with_rule_for(loophole, loophole)
    assert all(ruled.check().rules[rule["id"]].witness for rule in loophole.rule["rules"])
    assert case(loophole) not in cases(ruled.repair(alternatives=0).project)
    assert case(loophole) not in cases(project.with_unlocked_by(loophole))


def test_an_unlock_is_forbidden_only_after_the_call_that_lifts_the_entry_and_for_the_same_id():
    lifting = {"action": "set_tier", "when": 'tier_of[c] == "plain" and to != "plain"'}
    rules = rules_of(project_of(PROJECTS["a cell for each id"]), "unlock")
    assert rules == [{"sequence": [lifting, "waive"], "scope_argument": "c"}]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("a computed cap", {"limit": "paid[c]"}),
        ("a cap on a product", {"limit": 33}),
        ("a cap for one role", {"limit": 60, "when": 'actor == "bot"'}),
    ],
)
def test_a_split_gets_the_limit_of_one_call_for_a_day(name, keys):
    total = {"action": "refund", "field": "amount", "scope_argument": "c", "period": "day"}
    assert rules_of(project_of(PROJECTS[name]), "split") == [total | keys]


def test_a_total_leaves_out_the_calls_that_its_when_rules_out():
    repaired = project_of(PROJECTS["a signed and optional amount"]).repair(loopholes=True).project
    guard = repaired.guard()
    assert [bool(guard.admit("adjust", {"c": "ann", "by": by})) for by in (5, -9, None, 1)] == [True, True, True, False]


ENFORCED = """\
version: 1
state: {vip: bool}
actions: {promote: {effects: vip = true}, pay: {args: {fast: bool}}}
permissions: [{tool: "*"}, {id: policy, breaks: [fast, slow], effect: deny}]
rules:
  - {id: fast, kind: forbidden_action, action: pay, when: fast and not vip}  # express
  - {id: slow, kind: forbidden_action, action: pay, when: not fast and not vip}
"""


def test_saying_that_one_enforced_rule_is_meant_to_be_unlocked_hides_no_other(tmp_path):
    (path := tmp_path / "project.yaml").write_text(ENFORCED)
    project = pf.load(path)
    [(fast, _)] = project.loopholes().groups

    assert "give the rule fast (project.yaml:6) this key" in repr(fast)
    assert fast.write_unlocked_by() == [path] and "# express" in path.read_text()
    assert pf.load(path) == project.with_unlocked_by(fast)
    assert [(each.enforced, each.others) for each in project.with_unlocked_by(fast).loopholes()] == [("slow", ())]
    assert project.with_unlocked_by(*project.loopholes()).loopholes()


@pytest.mark.parametrize(("breaks", "enforcer"), [("[fast, slow]", ""), ('"*"', "policy")])
def test_a_rule_is_said_to_close_its_loophole_at_once_exactly_if_a_check_will_not_report_it(breaks, enforcer):
    project = pf.loads(ENFORCED.replace("[fast, slow]", breaks))
    [loophole] = found = project.loopholes()

    assert loophole.rule_enforced_by == enforcer
    assert ("enforces it at once" in repr(found)) == bool(enforcer) != ("then test and repair" in repr(found))
    assert bool(pasted(project, loophole).check().findings) != bool(enforcer)


def test_the_rules_of_all_loopholes_can_be_pasted_together():
    project = project_of("""
state: {vip: bool}
actions: {promote: {effects: vip = true}, waive: {}, skip: {}}
permissions: [{tool: promote}, {id: gate, tool: [waive, skip], when: vip}]""")
    ids = [rule["id"] for each in project.loopholes() for rule in each.rule["rules"]]
    assert sorted(ids) == ["gate-skip-no-unlock", "gate-waive-no-unlock"]


def test_the_default_has_a_rule_but_no_line():
    project = project_of(
        "state: {x: bool}\nactions: {a: {effects: x = true}, b: {effects: x = true}}\npermissions: [{tool: b}]"
    )
    [loophole] = project.loopholes()
    assert (loophole.entry, loophole.unlocked_by, loophole.unlocked_by_yaml) == ("default", (), "")
    assert project.with_rule_for(loophole).check().verdict == "COUNTEREXAMPLE"
    with pytest.raises(pf.UsageError, match="allow the tool"):
        project.with_unlocked_by(loophole)
