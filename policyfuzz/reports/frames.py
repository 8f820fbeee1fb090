"""Tidy pandas frames. Columns and dtypes are the same whatever the project, also when there are no rows."""

from __future__ import annotations

import csv
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC
from typing import Any

import pandas as pd

from policyfuzz.base.files import PathLike
from policyfuzz.checking.coverage import entry_coverage
from policyfuzz.checking.loopholes.outcome import Loophole, Loopholes
from policyfuzz.checking.result import Check, Result
from policyfuzz.checking.solver import Exploration
from policyfuzz.checking.statistics import counts
from policyfuzz.checking.witnesses.witness import Witness
from policyfuzz.engines.protocol import Level
from policyfuzz.evidence.comparison import Comparison
from policyfuzz.language import matrix
from policyfuzz.language.spec import Spec
from policyfuzz.repair.outcome import Repair
from policyfuzz.reports import meanings, searches, starts, wording
from policyfuzz.reports.outputs import write_output
from policyfuzz.reports.stories import Story
from policyfuzz.runtime.backtests import Backtest, BacktestConversation
from policyfuzz.simulator.jobs import JobRun
from policyfuzz.simulator.steps import Step

TEXT, COUNT, FLAG = "string", "Int64", "boolean"
_SEVERITY = pd.CategoricalDtype(["low", "medium", "high", "critical"], ordered=True)
_EFFECT = pd.CategoricalDtype(["deny", "ask", "allow"], ordered=True)
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def table(columns: Mapping[str, Any], rows: Iterable[Sequence[Any]]) -> pd.DataFrame:
    listed = list(rows)
    return pd.DataFrame(
        {
            name: pd.Series([row[index] for row in listed], dtype=dtype)
            for index, (name, dtype) in enumerate(columns.items())
        }
    )


def _joined(items: Iterable[object]) -> str:
    return "; ".join(map(str, items))


def findings(result: Result) -> pd.DataFrame:
    columns = {"id": TEXT, "rule": TEXT, "kind": TEXT, "severity": _SEVERITY, "steps": COUNT, "shortest": FLAG}
    rows = (
        (f.id, f.rule, f.kind, f.severity, len(f.witness), f.witness.shortest, f.explanation) for f in result.findings
    )
    return table(columns | {"explanation": TEXT}, rows)


def rules(result: Result) -> pd.DataFrame:
    def row(check: Check) -> tuple[Any, ...]:
        rule, ground = result.spec.rules[check.id], check.holds_because
        why = (ground.kind, ground.vacuous, ground.message) if ground else (None, None, None)
        return (rule.id, rule.kind, rule.severity, str(check.status), _joined(check.caveats), *why)

    columns = {"rule": TEXT, "kind": TEXT, "severity": _SEVERITY, "status": TEXT, "caveats": TEXT}
    frame = table(columns | {"holds_because": TEXT, "vacuous": FLAG, "why": TEXT}, map(row, result.rules.values()))
    if covers := starts.covers(result.spec):
        frame["covers"] = frame["status"].map({"VERIFIED": covers}).astype("string")
    return frame


def exposure(result: Result) -> pd.DataFrame:
    names = ("rule", "source_server", "source", "server", "tool", "action", "sink", "status")
    columns = dict.fromkeys(names, TEXT) | {"prompt": FLAG, "steps": COUNT, "permissions": TEXT, "accepted": TEXT}
    rows = (
        (
            *(getattr(route, name) or None for name in names),
            route.prompt,
            route.steps,
            _joined(route.permissions),
            route.accepted,
        )
        for route in result.routes
    )
    return table(columns, rows)


def steps(witnesses: Iterable[Witness]) -> pd.DataFrame:
    def row(step: Step) -> tuple[Any, ...]:
        lists = (step.permissions, step.changes, step.budgets, step.totals, step.breaks)
        names = (None,) * 4 if step.period else (step.actor, step.action, step.tool, step.resource)
        call = (*names, dict(step.args), step.asked)
        return (*call, *map(_joined, lists), step.conversation, step.failed, step.period, _joined(starts.met(step)))

    columns = {"kind": TEXT, "id": TEXT, "step": COUNT} | dict.fromkeys(("actor", "action", "tool", "resource"), TEXT)
    columns |= {"args": "object", "asked": FLAG} | dict.fromkeys(
        ("permissions", "changes", "budgets", "totals", "breaks"), TEXT
    )
    columns |= {"conversation": TEXT, "failed": FLAG, "period": TEXT, "facts": TEXT}

    def rows(witness: Witness) -> Iterator[tuple[Any, ...]]:
        if facts := starts.facts(witness.start):
            start = {"kind": witness.kind, "id": witness.id, "step": 0, "args": {}, "changes": _joined(facts)}
            yield tuple(map(start.get, columns))
        yield from ((witness.kind, witness.id, number, *row(step)) for number, step in enumerate(witness.steps, 1))

    return table(columns, (each for witness in witnesses for each in rows(witness)))


def frontier(result: Result) -> pd.DataFrame:
    """Questions that shared a search show the same rows. `new_states` is a float, since counts can pass 2^63."""
    numbered = searches.searches(result)

    def rows(exploration: Exploration, stops: str | None) -> Iterator[tuple[Any, ...]]:
        stats, counted, search = exploration.stats, counts([exploration]), numbered.get(id(exploration))
        levels: list[tuple[int | None, Level]] = list(enumerate(stats.levels))
        if counted.at_unknown_depth or not levels:
            levels.append((None, Level(counted.at_unknown_depth or None)))
        for position, (depth, (new, examined, enabled)) in enumerate(levels, 1):
            cut_off = stops if not stats.complete and position == len(levels) else None
            states = None if new is None else float(min(new, 10**308))
            yield (
                stats.engine,
                depth,
                states,
                examined,
                enabled,
                cut_off,
                search and search.number,
                not counted.complete,
            )

    def of_check(kind: str, check: Check) -> Iterator[tuple[Any, ...]]:
        stops, seen = _joined(searches.cut_off_by(check)) or None, set()
        for number, exploration in enumerate(check.method.explorations, 1):
            if id(exploration) not in seen:
                seen.add(id(exploration))
                yield from ((kind, check.id, number, *row) for row in rows(exploration, stops))
        if not seen:
            yield kind, check.id, None, check.method.engine, None, None, None, None, stops, None, bool(stops)

    listed = [row for kind, check in wording.checks(result) for row in of_check(kind, check)]
    unclaimed = (search.exploration for search in numbered.values() if not search.checks)
    listed += [("project", None, None, *row) for exploration in unclaimed for row in rows(exploration, None)]
    columns = {"kind": TEXT, "id": TEXT, "slice": COUNT, "engine": TEXT, "depth": COUNT, "new_states": "Float64"}
    columns |= {"calls_examined": COUNT, "calls_enabled": COUNT, "cut_off": TEXT, "search": COUNT, "partial": FLAG}
    return table(columns, listed)


def coverage(result: Result) -> pd.DataFrame:
    users: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for witness in result.witnesses:
        for step in witness.steps:
            for key in [("action", step.action), *(("permission", entry) for entry in step.permissions)]:
                users[*key, witness.kind][witness.id] = None
    parts = (("action", result.coverage), ("permission", entry_coverage(result.spec, result.settings)))
    rows = (
        (
            kind,
            key,
            usage.enabled,
            usage.why_not or None,
            _joined(users[kind, key, "rule"]),
            _joined(users[kind, key, "goal"]),
        )
        for kind, usages in parts
        for key, usage in usages.items()
    )
    return table(
        {"kind": TEXT, "id": TEXT, "enabled": FLAG, "why_not": TEXT, "in_findings": TEXT, "in_goals": TEXT}, rows
    )


def permissions(spec: Spec) -> pd.DataFrame:
    cells = ((role, tool, matrix.cell(spec, role, tool)) for role in spec.model.roles for tool in spec.model.tools)
    rows = (
        (
            role,
            tool,
            cell.effect,
            cell.conditional,
            _joined(cell.entries),
            _joined(meanings.enforcement(spec, role, tool, meanings.ALL)),
        )
        for role, tool, cell in cells
    )
    columns = {"role": TEXT, "tool": TEXT, "effect": _EFFECT, "conditional": FLAG, "entries": TEXT, "enforces": TEXT}
    return table(columns, rows)


def candidates(repair: Repair) -> pd.DataFrame:
    rows = (
        (
            number,
            len(each.edits),
            sum(edit.kind == "ask" for edit in each.edits),
            " ".join(map(str, each.edits)),
            each.outcome,
            each.why,
        )
        for number, each in enumerate(repair.candidates, 1)
    )
    return table({"candidate": COUNT, "size": COUNT, "asks": COUNT, "edits": TEXT, "outcome": TEXT, "why": TEXT}, rows)


def jobs(before: Mapping[str, JobRun], after: Mapping[str, JobRun]) -> pd.DataFrame:
    rows = []
    for name, old in before.items():
        new = after.get(name)
        outcome, prompts, why = (None, None, old.why) if new is None else new
        rows.append((name, old.outcome, outcome, old.prompts, prompts, why))
    return table(
        {"job": TEXT, "before": TEXT, "after": TEXT, "prompts_before": COUNT, "prompts_after": COUNT, "why": TEXT}, rows
    )


def loopholes(found: Loopholes) -> pd.DataFrame:
    """What is undecided has a row too, so that only a proof gives an empty frame."""

    def row(loophole: Loophole) -> tuple[Any, ...]:
        story, line = Story(loophole), loophole.where and loophole.where.line
        enforced = _joined(each.enforced for each in (loophole, *loophole.others) if each.enforced)
        return (
            *("LOOPHOLE", loophole.kind, loophole.entry, loophole.tool, line or None, enforced or None, loophole.actor),
            *(story.call(loophole.stopped), _joined(scene.call for scene in story.way_round), story.gain),
            *(len(loophole.witness), None),
        )

    columns = dict.fromkeys(("status", "kind", "entry", "tool"), TEXT) | {"line": COUNT}
    columns |= dict.fromkeys(("enforced", "actor", "stopped", "instead", "got"), TEXT) | {"steps": COUNT}
    doubts: list[tuple[Any, ...]] = [(each.kind, each.entry, each.tool, each.reasons) for each in found.undecided]
    doubts = doubts or [(None, None, None, found.reasons)] * bool(found.details or found.exit_code == 3)
    undecided = [("UNDECIDED", *about, *[None] * 7, _joined(reasons)) for *about, reasons in doubts]
    return table(columns | {"reasons": TEXT}, [*map(row, found), *undecided])


def backtest(played: Backtest) -> pd.DataFrame:
    """Ids stay lists, so that `explode` can give a row for each."""
    columns = {"conversation": TEXT, "number": COUNT, "time": "datetime64[us, UTC]"}
    columns |= dict.fromkeys(("tool", "action", "actor"), TEXT) | {"args": "object"}
    columns |= {"fate": TEXT, "decision": TEXT, "reason": TEXT} | dict.fromkeys(
        ("rules", "enforced", "entries"), "object"
    )
    rows = (
        (
            *(call.conversation, call.number, call.time and call.time.astimezone(UTC)),
            *(call.tool, call.action or None, call.actor or None, dict(call.args)),
            *(
                str(call.fate),
                str(call.decision),
                call.reason,
                list(call.rules),
                list(call.enforced),
                list(call.entries),
            ),
            *(call.outcome, call.is_unstopped),
        )
        for call in played.calls
    )
    # What was not read has a row too, or a frame of nothing but ALLOW would pass for the whole.
    unread: Iterable[dict[str, Any]] = (
        {"conversation": each.conversation, "args": {}, "fate": "UNDECIDED", "decision": "INCONCLUSIVE"}
        | {"reason": each.reason, "rules": [], "enforced": [], "entries": [], "outcome": "unread"}
        for each in played.unread
    )
    columns |= {"outcome": TEXT, "is_unstopped": FLAG}
    return table(columns, itertools.chain(rows, (tuple(map(each.get, columns)) for each in unread)))


def conversations(played: Backtest) -> pd.DataFrame:
    def row(each: BacktestConversation) -> tuple[Any, ...]:
        call, rules = each.deciding_call, {rule: None for call in each.calls for rule in call.rules}
        stop = (
            (None, None, each.unread[0].reason if each.unread else "")
            if call is None
            else (call.number, call.tool, call.reason)
        )
        return each.name, str(each.fate), len(each.calls), len(each.unread), list(rules), *stop

    columns = {"conversation": TEXT, "fate": TEXT, "calls": COUNT, "unread": COUNT, "rules": "object"}
    return table(columns | {"number": COUNT, "tool": TEXT, "reason": TEXT}, map(row, played.conversations.values()))


def comparison(compared: Comparison) -> pd.DataFrame:
    def sides(check: Check | None) -> tuple[str | None, int | None]:
        return (None, None) if check is None else (str(check.status), len(check.witness) if check.witness else None)

    columns = {"kind": TEXT, "id": TEXT, "before": TEXT, "steps_before": COUNT, "after": TEXT, "steps_after": COUNT}
    rows = (
        (each.kind, each.id, *sides(each.before), *sides(each.after), each.status_changed) for each in compared.pairs
    )
    return table(columns | {"changed": FLAG}, rows)


def to_csv(frame: pd.DataFrame, path: PathLike | None = None) -> str:
    """A frame as CSV in which text that starts like a spreadsheet formula stays text. Also written to `path`."""

    def inert(value: object) -> object:
        return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value

    named_index = any(name is not None for name in frame.index.names)
    safe = (frame.reset_index() if named_index else frame).astype(object).map(inert).rename(columns=inert)
    text = safe.to_csv(index=False, lineterminator="\r\n", quoting=csv.QUOTE_NONNUMERIC)
    if path is not None:
        write_output(path, "\ufeff" + text)  # spreadsheets need the mark to read UTF-8
    return text
