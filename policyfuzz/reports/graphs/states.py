"""The reachable states of a small project, found by stepping the simulator."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from dataclasses import replace

from policyfuzz.errors import UsageError
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import value_text
from policyfuzz.reports.graphs.drawing import FOLDED, HARM, RED, Graph, canvas, label
from policyfuzz.simulator.history import broken_at_start
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.state import State, cell_name
from policyfuzz.simulator.steps import Call, Step

_MOST_CALLS = 2000
_HISTORY = {
    "spent": "budget",
    "total": "total",
    "progress": "progress of",
    "used": "used for",
    "approvers": "approved for",
}


def _calls(spec: Spec) -> list[Call]:
    actions = spec.model.actions.values()
    if sum(math.prod(each.size for each in action.fields.values()) for action in actions) > _MOST_CALLS:
        raise UsageError(f"a state graph is for small projects, and this one has over {_MOST_CALLS:,} different calls")
    return [
        Call(action.id, dict(zip(action.args, values, strict=True)), str(actor))
        for action in actions
        for actor, *values in itertools.product(action.by.values, *(each.values for each in action.args.values()))
    ]


def _facts(state: State) -> list[str]:
    """What differs from the start."""
    facts = []
    for (kind, name, key), value in state.slots.items():
        shown = ", ".join(sorted(value)) or "nothing" if isinstance(value, frozenset) else value_text(value)
        facts.append(
            f"{name} holds {shown}"
            if kind == "labels"
            else f"{_HISTORY.get(kind, '')} {cell_name(name, key)} = {shown}".strip()
        )
    return sorted(facts)[:5] + [f"and {len(facts) - 5} more"] * (len(facts) > 5)


def draw(spec: Spec, max_states: int) -> Graph:
    """The approver approves everything here. A path is not followed past a call that breaks a rule."""
    spec, calls = replace(spec, goals={}), _calls(spec)
    states = [State(spec.model)]
    numbers = {states[0]: 0}
    edges: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for state in states:
        for step in (attempt(spec, state, call, ()) for call in calls):
            if step.happened and not step.breaks and step.after not in numbers and len(states) < max_states:
                numbers[step.after] = len(states)
                states.append(step.after)
            if step.happened and (step.breaks or step.after != state):
                reached = f"s{numbers[step.after]}" if step.after in numbers else "more"
                target = f"r{list(spec.rules).index(step.breaks[0])}" if step.breaks else reached
                edges[f"s{numbers[state]}", target].append(step)
    graph, targets = canvas(nodesep="0.25", ranksep="0.35"), {target for _, target in edges}
    at_start = [f"BREAKS {rule.id}" for rule in spec.rules.values() if broken_at_start(rule, states[0])]
    graph.node("s0", label(["start", *at_start]), **(HARM if at_start else {"penwidth": "2"}))
    for number, state in enumerate(states[1:], 1):
        graph.node(f"s{number}", label(_facts(state), left=True))
    for number, rule in enumerate(spec.rules):
        if f"r{number}" in targets:
            graph.node(f"r{number}", label([f"BREAKS {rule}"]), **HARM)
    if "more" in targets:
        graph.node("more", label([f"more states, beyond the {max_states} drawn"]), **FOLDED)
    for ends, steps in edges.items():
        names = [step.action if not step.args else str(step.call) for step in steps]
        text = (
            names if len(names) == 1 else [*dict.fromkeys(step.action for step in steps[:3]), f"({len(names)} calls)"]
        )
        text += ["if a person approves"] * all(step.asked for step in steps)
        look = {"color": RED, "fontcolor": RED} if ends[1].startswith("r") else {}
        graph.edge(*ends, None if ends[1] == "more" else label(text, width=24), **look)
    extent = "The first" if "more" in targets else "All"
    return Graph(graph.source, f"{extent} {len(states)} states that can be reached without breaking a rule")
