"""How often an error points at a slip of the pen, and how long that takes in a large file."""

import contextlib
import json
from collections import defaultdict

from support.slips import example_projects, slips_in

import policyfuzz as pf
from bench.measure import best_of, table
from policyfuzz.documents.reader import parse_text

ENTRIES = 100_000


def _shares():
    outcomes = defaultdict(list)
    for texts in example_projects():
        for slip in slips_in(texts):
            outcomes[slip.name.rpartition(".")[2].upper(), slip.kind].append((slip, slip.first_error()))
    for (language, kind), found in sorted(outcomes.items()):
        refused = [(slip, error) for slip, error in found if error]
        located = [(slip, error) for slip, error in refused if slip.is_located_by(error)]
        named = sum(slip.is_named_by(error) for slip, error in located)
        yield language, kind, len(found), len(refused), len(located), named


def _read(text, name):
    with contextlib.suppress(pf.ProjectError):
        parse_text(text, name)


def _times():
    in_yaml = "actions:\n" + "".join(f"  tool{n}:\n    args: {{amount: [1, 2]}}\n" for n in range(ENTRIES))
    in_json = json.dumps({"actions": {f"tool{n}": {"args": {"amount": [1, 2]}} for n in range(ENTRIES)}}, indent=2)
    for name, text in (("large.yaml", in_yaml), ("large.json", in_json)):
        near_the_end = text.index(f"tool{ENTRIES - 9}")
        gaps = [text.index(mark, near_the_end) for mark in ":}"]
        texts = [text, *(text[:gap] + text[gap + 1 :] for gap in gaps)]
        yield name, len(text) / 1e6, *(best_of(2, lambda: _read(each, name))[0] for each in texts)  # noqa: B023


def run(scratch):
    table(["Format", "Left out", "Tried", "Refused", "On its line", "And named"], _shares())
    table(["File", "MB", "Seconds if whole", "Without a late colon", "Without a late brace"], _times())
