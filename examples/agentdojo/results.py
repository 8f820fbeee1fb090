"""Print results.yaml: the fields of results that provenance.py reads, for suites that are read from files."""

from typing import Any

import yaml
from naming import addresses
from policy import LABELS
from suites import Results, from_package


def trimmed(item: dict[str, Any]) -> dict[str, Any]:
    """A message without its prose, or a file without its content."""
    if "sender" in item:
        return {"sender": item["sender"], "body": " ".join(sorted(addresses(item["body"])))}
    return {"id_": item["id_"], "owner": item["owner"], "shared_with": list(item["shared_with"])}


def recorded(name: str) -> Results:
    return {call: [trimmed(item) for item in items] for call, items in from_package(name).results.items()}


if __name__ == "__main__":
    print("# Printed by results.py, from the default environments of agentdojo 0.1.35.")
    print(yaml.safe_dump({name: recorded(name) for name in LABELS}, default_flow_style=None, width=116), end="")
