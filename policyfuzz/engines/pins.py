"""Tests that leave a variable one value."""

from __future__ import annotations

from policyfuzz.system.terms import Op, Term, conjuncts


def pinned_by(test: Term) -> tuple[int, int] | None:
    """The variable and the value, if the test says just that a variable has a value."""
    if isinstance(test, int):
        return None
    if test.kind == "var":
        return test.data, 1
    inner = test.args[0] if test.kind in ("not", "eq") else None
    if isinstance(inner, Op) and inner.kind == "var":
        return inner.data, 0 if test.kind == "not" else test.data
    return None


def pins(condition: Term) -> dict[int, int]:
    """Values that variables have wherever the condition holds."""
    return dict(filter(None, map(pinned_by, conjuncts(condition))))
