"""The log of a guard that only watches: one job for `repair --jobs`, with a call on each line."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from policyfuzz.language.spec import Spec
from policyfuzz.runtime.guarding.deciding import OPEN
from policyfuzz.simulator.semantics import actions_for
from policyfuzz.simulator.steps import Call, Step


def log_call(file: Path, spec: Spec, members: Sequence[Call], step: Step) -> None:
    """Only the model's values are written, so the text of a message never is."""
    lines = []
    for call in members:
        actions = [each.id for each in actions_for(spec, call)]
        if step.action in actions or len(actions) == 1:
            line: dict[str, object] = {"action": step.action if step.action in actions else actions[0]}
        else:  # repair then says that the project lacks this tool, where leaving it out would hide that
            line = {"tool": call.tool}
        line["args"] = {name: value for name, value in call.args.items() if value != OPEN}
        lines.append(json.dumps(line | ({"actor": call.actor} if call.actor else {}), default=repr) + "\n")
    with file.open("a", encoding="utf-8") as log:
        log.writelines(lines)
