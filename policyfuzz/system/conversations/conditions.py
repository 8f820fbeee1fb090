"""A condition on the state, such as that of a `forbidden_state`, which counts if it is true in any conversation.

A call changes the shared variables, so it can make the condition true in a conversation that is not its own. These are
the only terms that read another conversation's variables, which they do through the `Peer` variables of the system.
"""

from __future__ import annotations

from collections.abc import Mapping

from policyfuzz.language.expressions.tree import Expression
from policyfuzz.system import terms as t
from policyfuzz.system.encoding import Encoding
from policyfuzz.system.terms import Term
from policyfuzz.system.transitions import Quantifier

Updates = Mapping[int, Term]


class StateCondition:
    """In a project with one conversation, every method comes down to the plain condition.

    Attributes:
        at_hand: It is true in the caller's conversation, or in a new one. As a target, that needs no peer, since a
            target is met if it is in any conversation.
        variables: Those that it reads.
        is_volatile: Whether it reads a volatile cell, and so may come true between two calls.
        is_personal: Whether it reads a conversation's own variable, and so may be true in one and false in another.
        misses_latecomers: Whether it reads an unknown cell of the conversation's own. A new conversation then does not
            count until it is known, so an approver may or may not see one that later turns out to meet the condition.

    Without `sees_others`, no term says that the condition is false in a conversation other than the caller's. That only
    weakens guards, so it gives an over-approximation.
    """

    def __init__(self, expression: Expression, encoding: Encoding, *, sees_others: bool) -> None:
        model, term = encoding.model, encoding.expression(expression.root, {})
        cells = (model.state[node.value] for node in expression.root.walk() if node.op == "cell")
        self.variables = t.variables_of(term)
        own = sorted(self.variables & encoding.own)
        self.is_volatile, self.is_personal = not self.variables.isdisjoint(encoding.volatile), bool(own)
        self.misses_latecomers = bool(own) and any(each.unknown and model.is_per_conversation(each) for each in cells)
        self.at_hand, self._shared = term, self.variables - encoding.own
        self._elsewhere: dict[Quantifier, Term] = {"every": t.FALSE, "some": t.FALSE}
        if not own:
            return
        if sees_others and not self.misses_latecomers:
            starts = {n: start for n in own if (start := encoding.variables[n].initial) is not None}
            self.at_hand = t.or_(term, t.Substitution(starts)(term))
        for quantifier in self._elsewhere:
            if sees_others or quantifier == "some":
                there = t.Substitution({number: encoding.peer(quantifier, number) for number in own})(term)
                # The caller's own variables change with the call, so its conversation is left to `at_hand`.
                self._elsewhere[quantifier] = t.and_(t.not_(encoding.peer(quantifier, None)), there)

    def false_after(self, updates: Updates, *, was_false: bool, under: bool = False) -> Term:
        """A test for a guard: after these updates, the condition is false in every conversation.

        If it `was_false` in all of them before, only a change to a shared variable can make it true in another.
        Where latecomers may be missed, the test leaves the others out, so that proofs hold whoever is seen. `under`
        tests them all the same, as happens when a start names them all.
        """
        is_local = (was_false and self._shared.isdisjoint(updates)) or (self.misses_latecomers and not under)
        anywhere = self.at_hand if is_local else t.or_(self.at_hand, self._elsewhere["every"])
        return t.not_(t.Substitution(updates)(anywhere))

    def at_hand_after(self, updates: Updates) -> Term:
        return t.Substitution(updates)(self.at_hand)

    def made_true_by(self, updates: Updates) -> Term:
        """A test for a last move: the condition is false in all conversations, and the updates make it true in one."""
        elsewhere = t.FALSE if self._shared.isdisjoint(updates) else self._elsewhere["some"]
        return t.and_(self.false_after({}, was_false=False), t.Substitution(updates)(t.or_(self.at_hand, elsewhere)))
