"""The commented files of a draft."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence

from policyfuzz.base.text import printable
from policyfuzz.documents.writer import inline, pair
from policyfuzz.drafting.catalogue import FROM_THE_CATALOGUE, WITHOUT_A_LIST
from policyfuzz.drafting.model_entries import GuessedTool, destruction_rule, starter_rules, total_rule
from policyfuzz.formats.tools.amounts import HUNDREDTHS
from policyfuzz.language.enforcement import Data

_MODEL_HEAD = """\
# What the agent's tools can do. Every action is a guess, and says why.
# Correct it, then set its `reviewed` to true; `policyfuzz review` does that for a whole server.
# Until all are reviewed, findings are reported but nothing is called VERIFIED.
version: 1

# Any number of conversations run at once. The agent has a context in each, and they share the stores.
conversations: any

"""
_ACTORS_HEAD = """\
# `prompt` says who writes to the agent: `untrusted` for anyone, `customer` for a signed-in customer, [] for its owner.
# `policyfuzz import --update --prompt WHO` changes it, and adds the rules for a customer.
actors:
"""
_STORES_HEAD = """\
# Reading a store gives the agent its labels; writing to one hands over all that the agent has read.
# A `public` store is what outsiders can write to and read. A `private` one holds your data.
# `visibility` says which a call addresses: public if it involves outsiders, private if only your team.
# `from: null` says that no real call has such an argument, so the agent's word for it is never taken.
# All tools that reach the files of this machine share the store `local_files`.
stores:
"""
_POLICY_HEAD = """\
# What must never happen. These are starter rules: change them, and add your own.
# A rule's history, such as a total, spans all conversations unless the rule has `scope: conversation`.
version: 1

# While the rules are guesses, a repair asks a person where it would otherwise deny.
"""
_HANDOFFS = "# No framework can pause for a person at a handoff, so there a repair denies.\n"
PERMISSIONS = """\
# What is enforced. This allows every call, as an agent with no guard would.
# Put in what your system really enforces, or let `policyfuzz repair` propose it.
version: 1

permissions:
  - {id: allow-all, role: agent, tool: "*"}
"""
_LINKED_PERMISSIONS = """\
# What is enforced: this Cedar file, which is read afresh each time. Its path starts from this folder.
# When it comes to test another argument, `policyfuzz import --update` adds that to the model.
version: 1

"""
_AGENT_PERMISSIONS = """\
# What the agent's framework enforces: every call is allowed, and a person is asked where the agent says so.
# `policyfuzz repair` proposes more, and a guard applies it.
version: 1

permissions:
  - {id: allow-all, role: agent, tool: "*"}
"""


def comment(text: str, indent: str = "") -> list[str]:
    return [f"{indent}# {line}" for line in textwrap.wrap(printable(text), 110)]


def block(head: str, entry: Data, indent: str) -> list[str]:
    """A mapping with a key on each line; `head` goes before the first."""
    lines = []
    for key, value in entry.items():
        if isinstance(value, list) and len(inline(value)) > 100:
            lines += [f"{key}:", *(f"  - {inline(item)}" for item in value)]
        else:
            lines.append(pair(key, value))
    return [(head if number == 0 else indent) + line for number, line in enumerate(lines)]


def action_lines(each: GuessedTool) -> list[str]:
    return [
        f"{inline(each.name)}:",
        *comment(f"Guess: {each.guess.why}", "  "),
        *(comment(f"Not read: {each.in_agent['unread']}", "  ") if each.in_agent.get("unread") else ()),
        *(comment(f"Warning: it {each.guess.warning}", "  ") if each.guess.warning else ()),
        *block("  ", each.action(), "  "),
    ]


def rule_lines(why: str, rule: Data) -> list[str]:
    return [*comment(why), *block("- ", rule, "  ")]


def without_idle_comments(policy: str) -> str:
    """Drop our own comment on a starter rule that is gone, or it would seem to be about the next."""
    for why, rule in (destruction_rule([]), total_rule("", []), total_rule("", [], HUNDREDTHS)):
        policy = re.sub(rf"(?m)^ *# {re.escape(why)}\r?\n(?!(?: *#.*\n)* *- .*{rule['id']})", "", policy)
    return policy


def _indented(lines: Iterator[str] | list[str]) -> str:
    return "".join(f"  {line}\n" if line else "\n" for line in lines)


def _section(name: str, why: str, lines: list[str]) -> str:
    return f"# {why}\n{name}:\n{_indented(lines)}\n" if lines else ""


def linked_permissions_text(path: str) -> str:
    return f"{_LINKED_PERMISSIONS}{pair('permissions', path)}\n"


def agent_permissions_text(asks: Sequence[Data], budgets: Sequence[Data]) -> str:
    limits = _section(
        "budgets",
        "The agent's own limits on calls, which it counts afresh in each conversation.",
        [f"- {inline(each)}" for each in budgets],
    )
    return (_AGENT_PERMISSIONS + _indented([f"- {inline(each)}" for each in asks]) + "\n" + limits).rstrip() + "\n"


def model_text(tools: Sequence[GuessedTool], actors: Data, types: Data | None = None) -> str:
    stores = dict(store for each in tools for store in each.stores())
    for name, store in (
        ("outside", {"labels": ["untrusted"], "external": True}),
        ("private_data", {"labels": ["private"]}),
    ):
        if store not in stores.values():  # no tool uses it, but the rules name its label
            stores[name] = store
    actions: list[str] = []
    for server, group in itertools.groupby(tools, key=lambda each: each.server):
        own = list(group)
        note = comment(FROM_THE_CATALOGUE) if any(each.tool.description == WITHOUT_A_LIST for each in own) else []
        actions += ["", *comment(f"--- {server} ---"), *note, *itertools.chain(*map(action_lines, own))]
    return (
        _MODEL_HEAD
        + _section("types", "Where a type is `any`, a check covers any number of its ids.", _pairs(types))
        + "# The agents pass one conversation around, so what one reads, all hold.\n" * (len(actors) > 1)
        + _ACTORS_HEAD
        + _indented(_pairs(actors))
        + "\n"
        + _STORES_HEAD
        + _indented(_pairs(stores))
        + "\nactions:\n"
        + _indented(actions[1:])
    )


def _pairs(entries: Data | None) -> list[str]:
    return [pair(*each) for each in (entries or {}).items()]


def policy_text(tools: Sequence[GuessedTool]) -> str:
    rules = itertools.chain(*itertools.starmap(rule_lines, starter_rules(tools)))
    handoffs = list(dict.fromkeys(each.tool.name for each in tools if each.in_agent.get("is_handoff")))
    return (
        _POLICY_HEAD
        + _HANDOFFS * bool(handoffs)
        + pair("repair", {"prefer": "ask"} | ({"never_ask": handoffs} if handoffs else {}))
        + "\n\nrules:\n"
        + _indented(rules)
        + "\n# What must stay possible. These keep a repair from taking any tool away; real workflows protect more.\n"
        + "goals:\n"
        + _indented([f"- {inline(each.goal())}" for each in tools if each.has_goal])
    )
