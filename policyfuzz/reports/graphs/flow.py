"""Where data can move between stores and actors, with a leak picked out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from policyfuzz.base.errors import UsageError
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.witnesses.explanation import Hop, hops_of
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.spec import Model, SensitiveDataFlow, Spec
from policyfuzz.language.templates import Template
from policyfuzz.language.values import Type
from policyfuzz.reports.graphs.canvas import AMBER, HARM, RED, Graph, canvas, caption, edge_label, snake
from policyfuzz.reports.graphs.labels import label
from policyfuzz.simulator.steps import conversations_of
from policyfuzz.system.compiler import Compiler
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.parametric.instances import with_ids
from policyfuzz.system.parametric.scenario import Scenario

_MOST_PLACES = 14
_MOST_LABELLED_EDGES = 10
_MOST_EDGES_BESIDE_A_LEAK = 16
_MOST_HOPS_IN_A_ROW = 5
_LEAK = {"color": RED, "fontcolor": RED, "penwidth": "2.5"}
_STEERING = {"color": AMBER, "fontcolor": AMBER, "penwidth": "2.5", "style": "dashed"}


def _flows(spec: Spec) -> Iterator[tuple[str, str, str]]:
    """Source, target and tool of each movement that the permissions do not rule out altogether."""
    listed = with_ids(Scenario(spec), dict.fromkeys(spec.model.open_types, 3)).spec
    for call in Compiler(listed, Encoding(listed.model, lambda _: None)).permitted():
        action = call.action
        types = {
            **action.template_fields,
            **{name: Type.of([value]) for name, value in {**call.fixed, ACTOR: call.actor}.items()},
        }

        def stores(*templates: Template, types: dict[str, Type] = types) -> list[str]:
            return [store for template in templates for _, store in template.expansions(types)]

        holder = spec.model.holder(call.actor)
        yield from ((store, holder, action.tool) for store in stores(*action.reads))
        yield from ((holder, store, action.tool) for store in stores(*action.writes))
        for source, target in action.copies:
            yield from ((a, b, action.tool) for a in stores(source) for b in stores(target))


def _groups(model: Model) -> dict[str, tuple[str, ...]]:
    """In a large project, places that are alike share one node. Each round gives up more detail."""
    for coarseness in range(4):
        alike: dict[object, list[str]] = defaultdict(list)
        for actor in dict.fromkeys(map(model.holder, model.actors)):
            alike[actor if coarseness < 2 else None].append(actor)
        for name, store in model.stores.items():
            alike[(store.external, store.labels if coarseness < 3 else None) if coarseness else name].append(name)
        if len(alike) <= _MOST_PLACES:
            break
    return {place: tuple(group) for group in alike.values() for place in group}


def _node(model: Model, group: tuple[str, ...], hops: list[Hop]) -> dict[str, str]:
    store = model.stores.get(group[0])
    held = sorted(frozenset[str]().union(*map(model.initial_labels, group)))
    lines = [group[0]] if len(group) == 1 else [count(len(group), "store" if store else "actor"), f"such as {group[0]}"]
    if sharing := [name for name, actor in model.actors.items() if actor.shares_context in group]:
        lines.append(f"with {join_words(sharing, 3)}")
    if held:
        lines.append(f"holds {join_words(held, 3)}")
    if store and store.external:
        lines.append("(external)")
    look = {"shape": "cylinder", "style": "filled"} if store else {"fillcolor": "#e6edfb"}
    look |= {"color": RED, "penwidth": "2"} if any(group[0] in hop[:2] for hop in hops) else {}
    return {"label": label(lines, width=26)} | look | (HARM if hops and group[0] == hops[-1].target else {})


def _arrow(witness: Witness, hop: Hop, look: dict[str, str]) -> dict[str, str]:
    step = witness.steps[hop.step - 1]
    where = [f"in {step.conversation}"] * (len(conversations_of(witness.steps)) > 1)
    return {"label": edge_label([f"{hop.step}. {step.action}", *where, *["which fails"] * step.failed])} | look


def _path_alone(model: Model, witness: Witness, hops: list[Hop], steering: list[Hop], key: list[str]) -> str:
    """Among many permitted flows a leak would be lost, so only its path is drawn."""
    path = [hops[0].source, *(hop.target for hop in hops)]
    names = {place: f"s{number}" for number, place in enumerate(path)}
    beside = [place for place in dict.fromkeys(place for hop in steering for place in hop[:2]) if place not in names]
    names |= {place: f"n{number}" for number, place in enumerate(beside)}
    others = len(model.actors) + len(model.stores) - len(names)
    note = "Only the path of the leak is drawn." + (f" Stores and actors off it: {others:,}." if others else "")
    graph = canvas(nodesep="0.3", ranksep="0.4", **caption(*key, note))
    snake(graph, [_node(model, (place,), hops) for place in path], [_arrow(witness, hop, _LEAK) for hop in hops], 4)
    for place in beside:
        graph.node(names[place], **_node(model, (place,), hops))
    for hop in steering:
        ranked = "true" if hop.source in beside else "false"
        # Between neighbours on the path there is no room for a second label, so the arrow goes underneath.
        ports = {"tailport": "s", "headport": "s"} if hop.source in path and hop.target in path else {}
        graph.edge(names[hop.source], names[hop.target], constraint=ranked, **ports, **_arrow(witness, hop, _STEERING))
    return str(graph.source)


def draw(spec: Spec, witness: Witness | None) -> Graph:
    model, hops, steering, key = spec.model, list[Hop](), list[Hop](), list[str]()
    if not model.stores:
        raise UsageError("the project has no stores, so there is no data flow to draw")
    if witness and isinstance(rule := spec.rules[witness.id], SensitiveDataFlow):
        hops = hops_of(rule.label, witness.steps, rule)
        if rule.influenced_by:
            steering = [hop for hop in hops_of(rule.influenced_by, witness.steps, rule) if hop not in hops]
        key = [f"Thick arrows carry {rule.label}" + (f"; dashed ones carry {rule.influenced_by}." if steering else ".")]
    flows = list(dict.fromkeys(_flows(spec)))
    leak = f"The leak: {witness.explanation}. " if witness and hops else ""
    permitted = join_words([f"{source} -> {target} ({tool})" for source, target, tool in flows], 30)
    description = f"Data flow. {leak}Permitted: {permitted or 'nothing'}"
    group_of = _groups(model)
    node = {group: f"n{number}" for number, group in enumerate(dict.fromkeys(group_of.values()))}
    drawn = {hop[:2] for hop in hops + steering}
    edges: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for source, target, tool in flows:
        if (source, target) not in drawn:
            edges[node[group_of[source]], node[group_of[target]]][tool] = None
    crowded = len(node) < len(group_of) or len(edges) > _MOST_EDGES_BESIDE_A_LEAK or len(hops) > _MOST_HOPS_IN_A_ROW
    # An actor has a context in each conversation, so one node for it would show a path that does not exist.
    if witness and hops and (crowded or len(conversations_of(witness.steps)) > 1):
        return Graph(_path_alone(model, witness, hops, steering, key), description)
    labelled = len(edges) <= _MOST_LABELLED_EDGES
    graph = canvas(rankdir="LR", nodesep="0.42", ranksep="0.3" if labelled else "1.4", **caption(*key))
    for group, name in node.items():
        graph.node(name, **_node(model, group, hops))
    for path, look in ((hops, _LEAK), (steering, _STEERING)):
        for hop in path:
            assert witness is not None
            graph.edge(node[group_of[hop.source]], node[group_of[hop.target]], weight="9", **_arrow(witness, hop, look))
    order = list(node.values()).index
    room = {"label": " "} if hops else {}  # an edge with no label at all is led through its neighbour's
    for (source, target), tools in edges.items():
        if labelled:
            graph.edge(source, target, edge_label(tools if len(tools) <= 2 else [f"{len(tools)} tools"]))
        elif (target, source) not in edges:
            # Without labels, actors and stores stand in two columns whichever way the data moves.
            ends = sorted((source, target), key=order)
            graph.edge(*ends, dir="forward" if ends[0] == source else "back", **room)
        elif order(source) <= order(target):
            graph.edge(source, target, dir="both", **room)
    return Graph(graph.source, description)
