"""The reachable states of a small project, found by stepping the simulator."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from policyfuzz.base.errors import UsageError, require_count
from policyfuzz.base.text import count, join_words
from policyfuzz.language.periods import wait_for
from policyfuzz.language.spec import Spec
from policyfuzz.language.values import value_text
from policyfuzz.reports.graphs.canvas import FOLDED, HARM, RED, Graph, canvas, caption, edge_label, snake
from policyfuzz.reports.graphs.labels import label
from policyfuzz.simulator.history import broken_at_start
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import started, whole_start, with_example_ids
from policyfuzz.simulator.state import FIRST_CONVERSATION, State, cell_name, without_conversation
from policyfuzz.simulator.steps import Call, Step, conversations_of

_MOST_CALLS = 2000
_CONVERSATIONS = (FIRST_CONVERSATION, "conversation_2")  # two show what they share, and more would crowd the page
_MOST_EDGES = 14
_PAGE = 820  # pixels
_HISTORY = {
    "spent": "budget",
    "total": "total",
    "progress": "progress of",
    "used": "used for",
}


def _calls(spec: Spec) -> list[Call]:
    actions = spec.model.actions.values()
    if sum(math.prod(each.size for each in action.fields.values()) for action in actions) > _MOST_CALLS:
        raise UsageError(f"a state graph is for small projects, and this one has over {_MOST_CALLS:,} different calls")
    calls = [
        Call(action.id, dict(zip(action.args, values, strict=True)), str(actor), conversation=name, failed=failed)
        for failed in (False, True)
        for name in (_CONVERSATIONS if spec.model.has_conversations else [None])
        for action in actions
        if action.can_fail or not failed
        for actor, *values in itertools.product(action.by.values, *(each.values for each in action.args.values()))
    ]
    return calls + [Call(wait_for(period)) for period in spec.periods]


def _has_own_slots(state: State) -> bool:
    """Whether some conversation differs from a new one."""
    return any(key != without_conversation(key) for _, _, key in state.slots)


def _one_case(spec: Spec, states: Iterable[State]) -> str:
    """Which of the project's many starts is drawn, and with how many conversations if they differ in these states."""
    model = spec.model
    told = [f"{len(_CONVERSATIONS)} conversations"] * any(map(_has_own_slots, states))
    told += [f"{len(ids)} {name} ids" for name, ids in model.ids.items()]
    for variable in (model.state[name] for name in model.unknowns):
        told.append(f"{variable.id} {'staying' if variable.volatile else 'starting'} at {value_text(variable.default)}")
    return join_words(told)


def _facts(state: State) -> list[str]:
    """What differs from the start."""
    facts = []
    for (kind, name, key), value in state.slots.items():
        shown = ", ".join(sorted(value)) or "nothing" if isinstance(value, frozenset) else value_text(value)
        if kind == "labels":
            fact = f"{name} holds {shown}"
        elif kind == "elapsed":
            fact = f"{count(value, name)} passed"
        elif kind == "approvers":
            fact = f"{cell_name(name, key)}: signed by {shown}"
        else:
            fact = f"{_HISTORY.get(kind, '')} {cell_name(name, key)} = {shown}".strip()
        fact += "" if key == without_conversation(key) else f" in {key[0]}"
        facts.append((kind not in ("cell", "labels"), fact))  # the model's own state before what the rules remember
    return [fact for _, fact in sorted(facts)[:5]] + ([f"and {len(facts) - 5} more"] if len(facts) > 5 else [])


def _levels(start: State, moves: Callable[[State], list[Step]], most: int, widest: int) -> list[list[State]]:
    """Up to `most` states by depth. Of a depth with more than `widest`, an even spread is kept."""
    levels, seen = [[start]], {start}
    while room := min(widest, most - sum(map(len, levels))):
        reached = (step.after for state in levels[-1] for step in moves(state) if not step.breaks)
        new = [state for state in dict.fromkeys(reached) if state not in seen]
        if not new:
            break
        seen.update(new)
        levels.append(new if len(new) <= room else [new[n * (len(new) - 1) // max(1, room - 1)] for n in range(room)])
    return levels


def _arrow(steps: list[Step]) -> dict[str, str]:
    actions = list(dict.fromkeys(f"a new {step.period}" if step.period else step.action for step in steps))
    if len(steps) == 1:
        text = [actions[0], *(f"{name}={value_text(value)}" for name, value in steps[0].args.items())]
    else:
        text = [*actions[:2], "..."] if len(actions) > 2 else actions
        text += [f"({count(calls, 'call')})"] if (calls := sum(not step.period for step in steps)) else []
    if len(names := conversations_of(steps)) == 1 and any(
        _has_own_slots(step.before) or _has_own_slots(step.after) for step in steps
    ):
        text.append(f"in {names[0]}")
    if all(step.failed for step in steps):
        text.append("if it fails")
    if all(step.asked for step in steps):
        text.append("if a person approves")
    return {"label": edge_label(text)} | ({"color": RED, "fontcolor": RED} if steps[0].breaks else {})


def _in_ranks(
    direction: str, boxes: Mapping[str, dict[str, str]], edges: Mapping[tuple[str, str], list[Step]], notes: list[str]
) -> str:
    note = caption(*notes) | ({"labeljust": "l"} if direction == "LR" else {})
    graph = canvas(rankdir=direction, nodesep="0.25", ranksep="0.35", **note)
    for name, box in boxes.items():
        graph.node(name, **box)
    for ends, steps in edges.items():
        graph.edge(*ends, **_arrow(steps))
    return str(graph.source)


def draw(spec: Spec, max_states: int) -> Graph:
    """The approver approves everything here. A path is not followed past a call that breaks a rule."""
    require_count("max_states", max_states, 1)
    spec = with_example_ids(spec)
    spec, calls = started(replace(spec, goals={}), whole_start(spec.model)), _calls(spec)
    start = State(spec.model)

    @functools.cache
    def moves(state: State) -> list[Step]:
        # A call that does the same in another conversation, or when it fails, is drawn once.
        distinct: dict[object, Step] = {}
        for step in (attempt(spec, state, call, ()) for call in calls):
            if step.happened and (step.breaks or step.after != state):
                distinct.setdefault((step.actor, str(step.call), step.breaks, step.breaks or step.after), step)
        return list(distinct.values())

    levels = _levels(start, moves, max_states + 1, max_states + 1)
    whole = sum(map(len, levels)) <= max_states
    if not whole:  # a narrow sample shows more of how the project behaves than its first, wide, depth would
        narrow = max(3, max_states // 10)
        wide = any(len(level) > narrow for level in levels)
        levels = _levels(start, moves, max(1, max_states // 2) if wide else max_states, narrow)
    names = {state: f"s{number}" for number, state in enumerate(itertools.chain(*levels))}
    only = _one_case(spec, names)
    boxes = {name: {"label": label(_facts(state), left=True, width=44)} for state, name in names.items()}
    at_start = [f"BREAKS {rule.id}" for rule in spec.rules.values() if broken_at_start(rule, start)]
    boxes["s0"] = {"label": label(["start", *at_start])} | (HARM if at_start else {"penwidth": "2"})
    rules = {rule: f"r{number}" for number, rule in enumerate(spec.rules)}
    edges: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for state, name in names.items():
        for step in moves(state):
            for rule in step.breaks:
                boxes.setdefault(rules[rule], {"label": label([f"BREAKS {rule}"])} | HARM)
                edges[name, rules[rule]].append(step)
            if not step.breaks and step.after in names:
                edges[name, names[step.after]].append(step)
            elif not step.breaks:
                boxes[name] |= FOLDED
    notes = [] if whole else [f"A sample of {len(names)} states. Dashed ones lead to more, where rules may break."]
    notes += [f"One case only: {only}. Others may break more rules."] if only else []
    if len(edges) > max(_MOST_EDGES, len(boxes) - 1):
        first = {target: (source, target) for source, target in reversed(edges) if target != "s0"}
        edges = {ends: steps for ends, steps in edges.items() if first.get(ends[1]) == ends}
        notes.append("Only the first way found to each box is drawn.")
    broken = [rule for rule, name in rules.items() if name in boxes]
    extent = f"{'All' if whole and not only else 'A sample of'} {len(names)} states that can be reached"
    extent += " without breaking a rule" + (f", with {only}" if only else "")
    description = f"{extent}. One more call can break: {', '.join(broken)}" if broken else extent
    if len(boxes) > 6 and list(edges) == list(itertools.pairwise(boxes)):
        graph = canvas(nodesep="0.25", ranksep="0.35", **caption(*notes))
        snake(graph, list(boxes.values()), [_arrow(steps) for steps in edges.values()], 4)
        return Graph(graph.source, description)
    downwards = Graph(_in_ranks("TB", boxes, edges, notes), description)
    # A picture that scrolls is first seen from its left edge, so the start must be there.
    return downwards if downwards._least_width <= _PAGE else Graph(_in_ranks("LR", boxes, edges, notes), description)
