"""Keep the totals of loops up to date from call to call, so that a long recording takes linear time.

This is incremental view maintenance. `loops.py` is the definition, and a property test holds this file to it.

The parts of a loop's body that do not depend on its variable are its *parameters*, such as `u` in
`sum(due[o] for o in order if owner[o] == u)`. A *view* holds the loop's total for one value of the parameters. It has a
*row* for each id, which is worked out again only when a slot that it read changes. Where the body shows that most ids
have one *usual* share, only the others get rows. They are found in *buckets*, which index the cells as a database
would: here, the orders whose `owner` has ever been `u`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from policyfuzz.base.errors import LimitError
from policyfuzz.language.expressions.tree import LOOPS, Effect, Node, evaluate
from policyfuzz.language.values import BOOL
from policyfuzz.simulator.loops import CannotTellError, CertainState, Names, Stranger, share, strangers_in
from policyfuzz.simulator.state import Key, Slot, State, ids_in, indexes

FEW_IDS = 16  # a plain loop over so few is as quick
MAX_TERMS, TERMS_PER_CALL = 2_000_000, 100
_SPARE_ROWS, _ROWS_PER_ID = 10_000, 20  # beyond that, the views of one loop are seldom used twice, and only take memory
_NOBODY = Stranger("", "")

Row = tuple["View", Any]


class IndexLayout(NamedTuple):
    """How a variable's cells are indexed: which index is the id, which are the key, and whether the value is too."""

    variable: str
    position: int
    keyed: tuple[int, ...]
    by_value: bool


Bucket = tuple[IndexLayout, Key]


class Usual(NamedTuple):
    """The value of an expression for every id that is in none of the buckets."""

    value: Any
    buckets: tuple[Bucket, ...] = ()


@dataclass(eq=False)
class View:
    """`usual` is the share of an id without a row. `stale` has the ids whose rows must be worked out."""

    names: Names
    usual: int
    stale: dict[Any, None]
    rows: dict[Any, int] = field(default_factory=dict)
    total: int = 0
    counted: dict[Any, None] = field(default_factory=dict)  # the rows that are not zero
    doubts: dict[Any, CannotTellError] = field(default_factory=dict)


class LoopPlan:
    """A loop whose `body` has a name in place of each parameter.

    A parameter that is compared with the loop's variable itself, as in `i != id`, singles out one id. Views take it to
    be nobody, and that id's share is put right afterwards, so that one view serves all its values.
    """

    def __init__(self, loop: Node) -> None:
        self.loop, self.variable = loop, loop.value[0]
        self.parameters: dict[str, Node] = {}
        self.singling: list[str] = []
        self.body = self._with_names(loop.operands[0], {self.variable})
        self.views: dict[Key, View] = {}
        self.rows = 0

    def is_variable(self, node: Node) -> bool:
        return node.op == "name" and node.value == self.variable

    def _with_names(self, node: Node, bound: set[str], *, is_hidden: bool = False) -> Node:
        if node.op == "literal":
            return node
        if bound.isdisjoint(node.names()):
            name = f"{self.variable} {len(self.parameters)}"  # no name in a project has a space
            self.parameters[name] = node
            return Node("name", node.type, value=name)
        inner = bound | {node.value[0]} if node.op in LOOPS else bound
        is_hidden |= node.op in LOOPS and node.value[0] == self.variable  # an inner loop uses the same name
        operands = tuple(self._with_names(each, inner, is_hidden=is_hidden) for each in node.operands)
        if node.op in ("==", "!=") and not is_hidden and any(map(self.is_variable, operands)):
            self.singling += [each.value for each in operands if each.op == "name" and each.value in self.parameters]
        return replace(node, operands=operands)


class Aggregates:
    """The views of one run. They describe one state at a time, and `move_to` another by the slots that differ.

    `reader` makes the state in which a row is worked out. That reports each slot that the row reads to `depends`.
    """

    def __init__(self, state: State, reader: Callable[[State, Row], CertainState]) -> None:
        self._state, self._model, self._reader = state, state._model, reader
        self._plans: dict[int, LoopPlan] = {}
        self._filters: dict[int, tuple[Effect, Node]] = {}
        self._readers: dict[Hashable, list[Row]] = defaultdict(list)
        self._shapes: dict[str, list[IndexLayout]] = defaultdict(list)
        self._buckets: dict[Bucket, dict[Any, None]] = defaultdict(dict)
        self._followers: dict[Bucket, list[View]] = defaultdict(list)
        self._given: dict[str, bool] = {}
        self._terms_left = MAX_TERMS

    def begin_call(self) -> None:
        self._terms_left += TERMS_PER_CALL

    def spend(self, terms: int) -> None:
        self._terms_left -= terms
        if self._terms_left < 0:
            raise LimitError(
                f"the project's loops over ids need more than {MAX_TERMS:,} terms, plus {TERMS_PER_CALL} for each "
                "call; judge fewer calls at a time, or keep the total in a variable of its own"
            )

    def depends(self, row: Row, source: Slot | View) -> None:
        readers = self._readers[source]
        if not readers or readers[-1] != row:
            readers.append(row)

    def move_to(self, state: State) -> None:
        changed = self._state._stored_otherwise(state)
        self._state = state
        self.spend(len(changed))
        for slot in changed:
            self._outdate_readers(slot)
            for shape in self._shapes.get(slot[1], ()) if slot[0] == "cell" else ():
                self._index(shape, slot[2])

    def _outdate_readers(self, source: Slot | View) -> None:
        for view, member in self._readers.pop(source, ()):
            view.stale[member] = None
            self._outdate_readers(view)  # the rows of an enclosing loop

    def total(
        self, loop: Node, names: Names, state: CertainState, row: Row | None
    ) -> tuple[int, CannotTellError | None] | None:
        """As `CertainState._total`, for the enclosing loop's `row` if there is one. None if no view can say."""
        if (found := self._view(loop, names, state)) is None:
            return None
        view, singled = found
        if row:
            self.depends(row, view)
        type_name = loop.value[1].open_name
        total = view.total + view.usual * (len(ids_in(self._model, type_name)) - len(view.rows))
        total -= sum(view.rows.get(each, view.usual) for each in singled)
        own, doubt = state._shares(loop, names, [*singled, *strangers_in(names, type_name)])
        return total + own, doubt or next((why for each, why in view.doubts.items() if each not in singled), None)

    def affected(self, effect: Effect, names: Names, state: CertainState) -> Sequence[Any] | None:
        """For an effect with one loop, the ids of which its `if` may be true. None if that may be any."""
        if id(effect) not in self._filters:
            self._filters[id(effect)] = effect, Node("any", BOOL, (effect.when,), effect.loops[0])
        found = self._view(self._filters[id(effect)][1], names, state)
        if found is None or found[0].usual:
            return None
        view, singled = found
        return list(dict.fromkeys([*view.counted, *view.doubts, *singled]))

    def _view(self, loop: Node, names: Names, state: CertainState) -> tuple[View, list[Any]] | None:
        """The view, brought up to date, and the ids that the parameters single out."""
        type_name = loop.value[1].open_name
        ids = ids_in(self._model, type_name)
        if len(ids) <= FEW_IDS or self._model.depends_on_conversation(loop):  # one view serves all conversations
            return None
        # A plan keeps its loop alive, so the key stays its own. Hashing the whole tree each time would be slow.
        if id(loop) not in self._plans:
            self._plans[id(loop)] = LoopPlan(loop)
            self._terms_left += len(ids)  # one pass over the ids is free
        plan = self._plans[id(loop)]
        try:
            values = {name: evaluate(node, names, state) for name, node in plan.parameters.items()}
        except CannotTellError:  # the plain loop may never come to this parameter
            return None
        known = self._model.known_ids[type_name]
        singled = [each for each in dict.fromkeys(map(values.get, plan.singling)) if each in known]
        values |= dict.fromkeys(plan.singling, _NOBODY)
        self.move_to(state)
        if (key := tuple(values.values())) not in plan.views:
            if plan.rows > _SPARE_ROWS + _ROWS_PER_ID * len(ids):
                return None
            plan.views[key] = self._new_view(plan, values, ids)
        self._refresh(plan, plan.views[key])
        return plan.views[key], singled

    def _new_view(self, plan: LoopPlan, names: Names, ids: Iterable[str]) -> View:
        if (usual := self._usual(plan, plan.body, names)) is None:
            return View(names, 0, dict.fromkeys(ids))
        view = View(names, share(plan.loop, usual.value), {})
        for bucket in usual.buckets:
            self._start_index(bucket[0])
            view.stale |= self._buckets[bucket]
            self._followers[bucket].append(view)
        return view

    def _refresh(self, plan: LoopPlan, view: View) -> None:
        self.spend(len(view.stale))
        stale, view.stale = view.stale, {}
        for member in stale:
            view.doubts.pop(member, None)
            view.counted.pop(member, None)
            reader = self._reader(self._state, (view, member))
            try:
                new = share(plan.loop, evaluate(plan.body, {**view.names, plan.variable: member}, reader))
            except CannotTellError as error:
                new, view.doubts[member] = 0, error.with_traceback(None)
            plan.rows += member not in view.rows
            view.total += new - view.rows.get(member, 0)
            view.rows[member] = new
            if new:
                view.counted[member] = None

    def _start_index(self, shape: IndexLayout) -> None:
        if shape not in self._shapes[shape.variable]:
            self._shapes[shape.variable].append(shape)
            stored = [index for kind, name, index in self._state.slots if (kind, name) == ("cell", shape.variable)]
            for index in (*self._model.state[shape.variable].overrides, *stored):
                self._index(shape, index)

    def _index(self, shape: IndexLayout, index: Key) -> None:
        """An id never leaves a bucket. A row too many is harmless, since it holds the id's true share."""
        key = tuple(index[position] for position in shape.keyed)
        if shape.by_value:
            key += (State.__getitem__(self._state, ("cell", shape.variable, index)),)
        member, over = index[shape.position], self._model.state[shape.variable].per[shape.position]
        if member in self._model.known_ids[over.open_name] and member not in self._buckets[shape, key]:
            self._buckets[shape, key][member] = None
            self.spend(len(followers := self._followers.get((shape, key), ())))
            for view in followers:
                view.stale[member] = None
                self._outdate_readers(view)

    def _usual(self, plan: LoopPlan, node: Node, names: Names) -> Usual | None:
        """None if every id has to be looked at."""
        if node.op == "literal" or (node.op == "name" and not plan.is_variable(node)):
            return Usual(node.value if node.op == "literal" else names[node.value])
        if node.op == "cell":
            bucket = self._bucket(plan, node, names, ())
            return Usual(self._model.state[node.value].default, (bucket,)) if bucket else None
        if node.op in ("name", "holds", *LOOPS):
            return None
        if node.op in ("==", "!=") and (unequal := self._where_equal(plan, node, names)) is not None:
            return Usual(node.op == "!=", unequal)
        parts = [self._usual(plan, each, names) for each in node.operands]
        if node.op == "if" and (test := parts[0]):
            branch = parts[1 if test.value else 2]
            return Usual(branch.value, test.buckets + branch.buckets) if branch else None
        known = [each for each in parts if each]
        # One operand can settle `and` or `or`. The others are read all the same, so none may be in doubt.
        if node.op in ("and", "or") and all(self._is_given(each.value) for each in node.walk() if each.op == "cell"):
            settling = [each for each in known if bool(each.value) == (node.op == "or")]
            if settling:
                return min(settling, key=lambda each: sum(not key for _, key in each.buckets))
        if len(known) < len(parts):
            return None
        literals = tuple(
            Node("literal", old.type, value=new.value) for old, new in zip(node.operands, known, strict=True)
        )
        value = evaluate(replace(node, operands=literals), {}, self._state)
        return Usual(value, tuple(bucket for each in known for bucket in each.buckets))

    def _where_equal(self, plan: LoopPlan, comparison: Node, names: Names) -> tuple[Bucket, ...] | None:
        """Buckets outside which the two sides differ."""
        for one, other in (comparison.operands, comparison.operands[::-1]):
            if other.op != "name" or other.value not in plan.parameters:
                continue
            if plan.is_variable(one):
                return ()
            if one.op == "cell":
                variable, value = self._model.state[one.value], names[other.value]
                if (variable.unknown or value != variable.default) and (
                    found := self._bucket(plan, one, names, (value,))
                ):
                    return (found,)
        return None

    def _bucket(self, plan: LoopPlan, cell: Node, names: Names, value: Key) -> Bucket | None:
        """The ids for which this cell was ever given or changed, or with a `value`, for which it ever held that."""
        own = [position for position, each in enumerate(cell.operands) if plan.is_variable(each)]
        if (
            not own
            or any(each.op not in ("name", "literal") for each in cell.operands)
            or not self._is_given(cell.value)
        ):
            return None
        keyed = tuple(position for position in range(len(cell.operands)) if position not in own)
        key = tuple(evaluate(cell.operands[position], names, self._state) for position in keyed)
        if self._model.state[cell.value].unknown and key:  # the key may be a stranger, whose cells nobody gives
            return None
        return IndexLayout(cell.value, own[0], keyed, bool(value)), key + value

    def _is_given(self, name: str) -> bool:
        """Whether each of the variable's cells has a known start."""
        if name not in self._given:
            variable = self._model.state[name]
            self._given[name] = not variable.unknown or (
                len(variable.per) <= 1 and all(index in variable.overrides for index in indexes(self._model, variable))
            )
        return self._given[name]
