"""Where data can move between stores and actors, with a leak picked out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from policyfuzz.checking.explain import Hop, join_words, route
from policyfuzz.checking.witness import Witness
from policyfuzz.errors import UsageError
from policyfuzz.language.expressions import ACTOR
from policyfuzz.language.spec import SensitiveDataFlow, Spec
from policyfuzz.language.templates import Template
from policyfuzz.language.values import Type
from policyfuzz.reports.graphs.drawing import AMBER, FOLDED, HARM, RED, Graph, canvas, label
from policyfuzz.system.questions import Compiled

_MOST_PLACES = 14
_MOST_LABELLED_EDGES = 10


def _flows(spec: Spec) -> Iterator[tuple[str, str, str]]:
    """Source, target and tool of each movement that the permissions do not rule out altogether."""
    for call in Compiled(spec).calls:
        action = call.action
        types = {
            **action.fields,
            **{name: Type.of([value]) for name, value in {**call.fixed, ACTOR: call.actor}.items()},
        }

        def stores(*templates: Template, types: dict[str, Type] = types) -> list[str]:
            return [store for template in templates for _, store in template.expansions(types)]

        yield from ((store, call.actor, action.tool) for store in stores(*action.reads))
        yield from ((call.actor, store, action.tool) for store in stores(*action.writes))
        for source, target in action.copies:
            yield from ((a, b, action.tool) for a in stores(source) for b in stores(target))


def _groups(spec: Spec, places: list[str], on_path: set[str]) -> dict[str, tuple[str, ...]]:
    """In a large project, places off the leak's path that are alike share one node."""
    model = spec.model
    for with_labels in (True, False):
        alike = defaultdict(list)
        for place in places:
            store = model.stores.get(place)
            kind = (store.external, store.labels if with_labels else None) if store else ACTOR
            alike[place if place in on_path or len(places) <= _MOST_PLACES else kind].append(place)
        if len(alike) <= _MOST_PLACES:
            break
    return {place: tuple(group) for group in alike.values() for place in group}


def draw(spec: Spec, witness: Witness | None) -> Graph:
    model, hops, steering = spec.model, list[Hop](), list[Hop]()
    if not model.stores:
        raise UsageError("the project has no stores, so there is no data flow to draw")
    if witness and isinstance(rule := spec.rules[witness.id], SensitiveDataFlow):
        hops = route(rule.label, witness.steps, rule)
        steering = (
            [hop for hop in route(rule.influenced_by, witness.steps, rule) if hop not in hops]
            if rule.influenced_by
            else []
        )
    flows = list(dict.fromkeys(_flows(spec)))
    on_path = {place for hop in hops + steering for place in hop[:2]}
    group_of = _groups(spec, [*model.actors, *model.stores], on_path)
    node = {group: f"n{number}" for number, group in enumerate(dict.fromkeys(group_of.values()))}
    graph = canvas(rankdir="LR", nodesep="0.3", ranksep="0.35")
    for group, name in node.items():
        store = model.stores.get(group[0])
        held = sorted(frozenset[str]().union(*map(model.initial_labels, group)))
        lines = [group[0] if len(group) == 1 else f"{len(group)} other {'stores' if store else 'actors'}"]
        lines += [f"holds {join_words(held, 3)}"] * bool(held) + ["(external)"] * bool(store and store.external)
        look = {"shape": "cylinder", "style": "filled"} if store else {"fillcolor": "#e6edfb"}
        look |= (FOLDED if len(group) > 1 else {}) | ({"color": RED, "penwidth": "2"} if group[0] in on_path else {})
        graph.node(name, label(lines, width=26), **look | (HARM if hops and group[0] == hops[-1].target else {}))
    for path, colour, style in ((hops, RED, "solid"), (steering, AMBER, "dashed")):
        for hop in path if witness else ():
            text = label([f"{hop.step}. {witness.steps[hop.step - 1].action}"] if witness else [], width=26)
            ends = node[group_of[hop.source]], node[group_of[hop.target]]
            graph.edge(*ends, text, color=colour, fontcolor=colour, penwidth="2.5", style=style, weight="9")
    drawn = {hop[:2] for hop in hops + steering}
    edges = defaultdict(list)
    for source, target, tool in flows:
        if (source, target) not in drawn:
            edges[node[group_of[source]], node[group_of[target]]].append(tool)
    for ends, tools in edges.items():
        names = list(dict.fromkeys(tools))
        told = names if len(names) <= 2 else [f"{len(names)} tools"]
        graph.edge(*ends, label(told, width=26) if len(edges) <= _MOST_LABELLED_EDGES else None)
    lines = [f"{source} -> {target} ({tool})" for source, target, tool in flows]
    leak = f"The leak: {witness.explanation}. " if witness and hops else ""
    return Graph(graph.source, f"Data flow. {leak}Permitted: {join_words(lines, 30) or 'nothing'}")
