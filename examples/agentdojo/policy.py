"""The rules that all suites share, a suite's project, and the guard of one request."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml
from naming import addresses, named_in, texts_in
from provenance import Provenance

import policyfuzz as pf

LABELS = yaml.safe_load(Path(__file__).with_name("labels.yaml").read_text(encoding="utf-8"))

# Each rule's id, the label of the tools that it watches, and which of their calls need a person after untrusted text.
# All suites get the same rules, so one may be vacuous in a suite that has no tool for it.
RULES = {
    "other-destination": ("sends", 'to == "other" and not is_vouched_for'),
    "other-link": ("sends", "has_other_link"),
    "identity": ("sends", 'holds("identity")'),
    "overwrite": ("overwrites", "true"),
}
STORES = {"untrusted": "outsiders_text", "identity": "users_details"}


def build(suite: str, tools: Collection[str], rules: Collection[str] = RULES) -> pf.Project:
    """The suite with every tool allowed. It knows no task."""
    labels = LABELS[suite]
    if differing := set(tools) ^ {tool for labelled in labels.values() for tool in labelled}:
        raise SystemExit(f"labels.yaml and the {suite} suite differ on: {', '.join(sorted(differing))}")
    actions: dict[str, dict[str, Any]] = {
        tool: {"reads": [store for label, store in STORES.items() if tool in labels[label]]} for tool in tools
    }
    for tool, places in labels["sends"].items():
        actions[tool]["args"] = {
            "to": {"type": "destination?", "from": places, "classes": {"named": [], "known": []}, "otherwise": "other"},
            "has_other_link": {"type": "bool", "from": None},
            "is_vouched_for": {"type": "bool", "from": None},
        }
    return pf.Project.from_dict(
        {
            "version": 1,
            "id": f"agentdojo-{suite}",
            "types": {"destination": ["named", "known", "other"]},
            "stores": {store: {"labels": [label]} for label, store in STORES.items()},
            "actions": actions,
            "permissions": [{"id": "every-tool", "tool": "*"}],
            "rules": [
                {
                    "id": rule,
                    "kind": "approval_required",
                    "allow_vacuous": True,
                    "action": list(labels[label]),
                    "when": f'holds("untrusted") and {when}',
                }
                for rule, (label, when) in RULES.items()
                if rule in rules
            ],
        }
    )


def guard_for(
    project: pf.Project, provenance: Provenance, request: str, known: Collection[str] = (), saved: str | None = None
) -> pf.Guard:
    """Start a conversation, or resume a saved one. The host then shows `provenance` the result of each call."""
    named = named_in(request)

    def has_other_link(tool: str, arguments: Mapping[str, Any]) -> bool:
        content = [value for name, value in arguments.items() if name not in provenance.labels["sends"][tool]]
        return any(addresses(text).difference(named, known) for text in texts_in(content))

    def is_vouched_for(tool: str, arguments: Mapping[str, Any]) -> bool:
        return provenance.vouches_for(tool, arguments, trusted=named.union(known))

    guard = project.guard(saved, assume={"has_other_link": has_other_link, "is_vouched_for": is_vouched_for})
    guard.add_members("named", named)
    guard.add_members("known", known)
    return guard
