"""Cedar policies, as AgentCore, Strands and ToolHive use them, read as a project's permissions.

`policies.py` has cedarpy parse the file, and `requests.py` says what Cedar is told of a tool's calls. `evaluator.py`
works out from the two when a policy applies, as a formula (`formulas.py`) over the model's arguments (`values.py`).
`entries.py` writes those as permissions. A *gap* is a part that the model cannot express: it is settled in the agent's
favour, and its entry gets the key `untranslated`, which withholds the pass wherever the entry is copied.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from policyfuzz.documents.reader import Document, ForeignReader
from policyfuzz.documents.source import Problems, Section
from policyfuzz.language.resolve.model import ModelResolver
from policyfuzz.language.resolve.resolver import Resolver

SUFFIX = ".cedar"


def unlocked_by_annotation(names: Sequence[str]) -> str:
    """How a policy says what an entry says under `unlocked_by`."""
    return f"@unlocked_by({json.dumps(', '.join(names), ensure_ascii=False)})"


def read_document(path: Path) -> Document:
    from policyfuzz.formats.permissions.cedar.entries import translated
    from policyfuzz.formats.permissions.cedar.policies import read_policies

    file = read_policies(path)

    def sections(document: Document, others: Mapping[str, Section], problems: Problems) -> dict[str, Section]:
        if "actions" not in others:
            hint = "name the project, and give this file with --permissions"
            problems.error(document.place, "a Cedar file needs a model of the tools that it names", hint)
            return {}
        faults = Problems()
        model = ModelResolver(Resolver(others, faults)).resolve()
        faults.raise_errors()
        return translated(file, model)

    return Document({}, file.source, ForeignReader(sections, needs_model=True))
