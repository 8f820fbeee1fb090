"""Every route of a small project, by trying each call in each state."""

import itertools
import random
from dataclasses import replace

import policyfuzz as pf
from policyfuzz.evidence.baselines import save_baseline, terms_for, with_terms
from policyfuzz.language.baseline import Baseline, RouteKey
from policyfuzz.language.spec import SensitiveDataFlow
from policyfuzz.simulator.history import broken_at_start
from policyfuzz.simulator.state import State
from support import naive, project
from support.harmful import harmful_project


def open_routes(spec, limit=10**6, conversations=1):
    """The length of each route's shortest witness."""
    found = {}
    for rule in spec.rules.values():
        alone = replace(spec, rules={rule.id: rule}, goals={})
        for key, depth in (_of_flow if isinstance(rule, SensitiveDataFlow) else _of_action)(
            alone, rule, limit, conversations
        ):
            found.setdefault(key, depth)
    return found


def _breaches(spec, rule, limit, conversations):
    for depth, step in naive.attempts(spec, [rule.id], limit, conversations):
        if step.happened and rule.id in step.breaks and not broken_at_start(rule, step.before):
            yield depth, step


def _of_action(spec, rule, limit, conversations):
    if broken_at_start(rule, State(spec.model)):
        yield RouteKey(rule.id, None, None, None), 0
    for depth, step in _breaches(spec, rule, limit, conversations):
        yield RouteKey(rule.id, None, step.action, None), depth


def _of_flow(spec, rule, limit, conversations):
    """One source at a time is dyed, and the dye is followed."""
    model = spec.model
    actions = {
        name: replace(action, redacts=action.redacts | {"dye"}) if rule.label in action.redacts else action
        for name, action in model.actions.items()
    }
    for section, field in (("stores", "labels"), ("actors", "context")):
        holders = getattr(model, section)
        for source in (name for name, each in holders.items() if rule.label in getattr(each, field)):
            dyed = replace(holders[source], **{field: getattr(holders[source], field) | {"dye"}})
            changed = replace(model, actions=actions, **{section: {**holders, source: dyed}})
            for depth, step in _breaches(replace(spec, model=changed), rule, limit, conversations):
                for each in step.deliveries:
                    if each.target in rule.to and each.labels >= {"dye", *rule.labels[1:]}:
                        yield RouteKey(rule.id, source, step.tool, each.target), depth


def many_routed(seed):
    """A generated project with at least two routes. Every other one is a network of flows, which are rare otherwise."""
    for number in itertools.count():
        made = _network(random.Random(f"{seed}/{number}")) if seed % 2 else harmful_project(f"routes {seed}/{number}")
        try:
            if len(routes := open_routes(made.spec, 6000)) > 1 and not made.check().reasons:
                return made, routes
        except naive.TooLargeError:
            continue


def _network(rng):
    inside, outside = ["vault", "inbox", "notes"], ["web", "chat"]
    stores = {name: {"labels": ["secret"] * (rng.random() < 0.6 or name == "vault")} for name in inside}
    actions = {
        f"act{number}": {"tool": rng.choice([f"act{number}"] * 3 + ["shared"])}
        | {
            "reads": rng.sample(inside, rng.randint(0, 1)),
            "writes": rng.sample(inside + outside * 2, rng.randint(0, 1)),
        }
        | ({"redacts": "secret"} if rng.random() < 0.15 else {})
        | ({"forgets": True} if rng.random() < 0.15 else {})
        for number in range(6)
    }
    tools = sorted({action["tool"] for action in actions.values()})
    when = [{}, {}, {}, {"when": 'not holds("secret")'}]
    return project(
        stores=stores | {name: {"external": True} for name in outside},
        actions=actions,
        permissions=[
            {"tool": tool, "effect": rng.choice(["allow"] * 4 + ["ask"])} | rng.choice(when) for tool in tools
        ],
        rules=[{"id": "leak", "kind": "sensitive_data_flow", "label": "secret"}],
    )


def write_baseline(path, made, keys):
    save_baseline(with_terms(Baseline(), terms_for(made.spec, dict.fromkeys(keys, "known")), str(path)), path)
    return path


def two_ways_out(**more_actions):
    return pf.Project.from_dict(
        {
            "version": 1,
            "stores": {"vault": {"labels": "secret"}, "chat": {"external": True}, "web": {"external": True}},
            "actions": {"read": {"reads": "vault"}, "post": {"writes": "chat"}, "fetch": {"writes": "web"}}
            | more_actions,
            "permissions": [{"id": "all", "tool": "*"}],
            "rules": [{"id": "leak", "kind": "sensitive_data_flow", "label": "secret"}],
        }
    )
