"""Each loophole's rule and its `unlocked_by` line."""

import random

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


@seeded(60, unlock=0.1, split=0.1, reset=0.1, detour=0.1)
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
