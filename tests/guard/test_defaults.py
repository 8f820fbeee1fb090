"""The defaults that the adapters fill in for a tool that has only a JSON Schema."""

import pytest

import policyfuzz as pf
from policyfuzz.runtime.guard.arguments import plain_arguments, with_defaults

SMALL = """
version: 1
actions: {pay: {args: {amount: 1..9999}}}
permissions: [{tool: pay, when: amount <= 10}]
rules: [{id: small, kind: forbidden_action, action: pay, when: amount > 10}]
"""


@pytest.mark.parametrize(("amounts", "decision"), [((1, 9999), "ERROR"), ((1, 1), "ALLOW")])
def test_a_default_counts_only_if_every_branch_of_a_union_has_it(amounts, decision):
    schema = {"oneOf": [*({"properties": {"amount": {"default": each}}} for each in amounts), {"type": "null"}]}

    arguments = plain_arguments(with_defaults({"kind": "b"}, schema))

    assert pf.loads(SMALL).guard().admit("pay", arguments).decision == decision
