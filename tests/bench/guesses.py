"""How well tools are guessed with the catalogue switched off, on real servers' lists that are not in the repository."""

import json
import re
from collections import Counter
from dataclasses import replace

from support.corpus import CORPUS

from bench.measure import table
from policyfuzz.drafting.catalogue import catalogued_servers
from policyfuzz.drafting.guesses import guess_for
from policyfuzz.formats.tools.reader import read_tools

# The rules were written with these servers in view. The other half shows how they do on lists that are new to them.
DEVELOPED_ON = {
    *("alpaca", "desktop-commander", "grafana", "neon", "telegram"),
    *("fetch", "filesystem", "git", "postgres", "slack", "sqlite", "supabase", "time"),
}
HARMS = {
    "sends": {"sends", "writes_by_visibility"},
    "reads_untrusted": {"reads_untrusted", "reads_by_visibility"},
    "destroys": {"destroys"},
}
CHANGES = {"sends", "writes_by_visibility", "stores", "writes_files", "destroys"}
RUNS = re.compile(r"\bruns? (any|the statement)\b|\bruns\b.*\bSQL\b")


def _questions(tool, entry, sampled):
    """Each thing that is known of the tool: its row in the table, the effects that say yes, and the right answer."""
    hints = tool.hints
    if hints.get("readOnlyHint"):
        yield "Makers: read-only, so no send", HARMS["sends"], False
        if not (entry and entry.does & HARMS["sends"]):
            yield "The same, less those that the catalogue takes to send", HARMS["sends"], False
    if hints.get("readOnlyHint") or "destructiveHint" in hints:
        yield "Makers: destroys", HARMS["destroys"], hints.get("destructiveHint", False)
    if "readOnlyHint" in hints or hints.get("destructiveHint"):
        yield "Makers: changes something", CHANGES, not hints.get("readOnlyHint")
    for harm, answer in sampled.items():
        if answer is not None:
            yield f"Sample: {harm}", HARMS[harm], answer
    if entry:
        for harm, effects in HARMS.items():
            yield f"Catalogue: {harm}", effects, bool(entry.does & effects)
        if RUNS.search(entry.why):
            yield "Catalogue: runs SQL, code or commands, so no plain read", CHANGES, True


def answers():
    """For each question on each tool: half, row, server, tool, whether hints were shown, right answer and guess."""
    samples = json.loads((CORPUS / "server-labels.json").read_text())["servers"]
    for path in sorted([*CORPUS.glob("servers/*.json"), *CORPUS.glob("mcp/*.json")]):
        server, catalogued = path.stem, catalogued_servers().get(path.stem)
        half = "developed on" if server in DEVELOPED_ON else "held out"
        for tool in read_tools(path).tools:
            entry = catalogued.tools.get(tool.name) if catalogued else None
            sampled = samples.get(server, {}).get(tool.name, {}).get("model", {})
            for is_shown in (False, True):
                does = guess_for(tool if is_shown else replace(tool, hints={}), server).does
                for row, effects, right in _questions(tool, entry, sampled):
                    yield half, row, server, tool.name, is_shown, right, bool(does & effects)


def _rows(found):
    asked = Counter((row, is_shown, right) for _, row, _, _, is_shown, right, _ in found)
    wrong = Counter((row, is_shown, right) for _, row, _, _, is_shown, right, guess in found if guess != right)
    for row in sorted({row for row, _, _ in asked}):
        keys = [(row, is_shown, right) for is_shown in (False, True) for right in (True, False)]
        yield row, *(f"{wrong[key]} of {asked[key]}" if asked[key] else "" for key in keys)


def run(scratch, halves=("developed on", "held out")):
    if not (CORPUS / "server-labels.json").exists():
        print("The servers' tool lists are not here.")
        return
    found = list(answers())
    for half in halves:
        header = [f"Servers {half}", "Misses, hints hidden", "False alarms", "Misses, hints shown", "False alarms"]
        table(header, _rows([each for each in found if each[0] == half]))
