"""The report of a check, and the frame that the standalone reports of repairs and comparisons share with it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from policyfuzz.base.codes import STOPPED
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.result import Check, Result
from policyfuzz.evidence.bundle import Bundle
from policyfuzz.reports import harms, meanings, routes, searches, wording
from policyfuzz.reports.builders import alerts, exposure, inventory, witnesses
from policyfuzz.reports.model import (
    Abridged,
    Banner,
    Block,
    Bullets,
    Card,
    Chapter,
    Content,
    Fold,
    Group,
    Medium,
    Muted,
    Notice,
    Paragraph,
    Phrase,
    Picture,
    Report,
    Strong,
    Table,
    Verbatim,
)

_MANY = 12  # more passes than this would bury a failure, so they are folded
_MOST_PRINTED_ROWS = 60


def of_result(result: Result, medium: Medium) -> Report:
    if medium.standalone:
        pictures = STOPPED.isdisjoint(result.reasons)
        chapters = [*what_is_broken(result, medium, pictures), *how_to_fix(result)]
        report = standalone("report", result, verdict(result), chapters, medium, pictures)
    else:
        report = Report(_in_a_notebook(result, medium) if medium.folds else _in_brief(result, medium), verdict(result))
    return replace(report, alerts=partial(alerts.log, result), tests=partial(alerts.suite, result))


def of_bundle(bundle: Bundle, medium: Medium) -> Report:
    notices = wording.notices(bundle.result) + wording.provenance(bundle)
    return replace(of_result(bundle.result, medium), verdict=verdict(bundle.result, notices=notices))


def verdict(result: Result, headline: str = "", notices: Sequence[Notice] | None = None) -> Banner:
    headline = headline or wording.headline(result)
    notices = wording.notices(result) if notices is None else notices
    opening = [f"Result: {wording.outcome(result)}", f"{result.verdict}: {headline}"]
    return Banner(wording.verdict_words(result), headline, notices, wording.verdict_tone(result), opening)


def _in_brief(result: Result, medium: Medium) -> Iterator[Block]:
    """What is new comes first. An accepted risk gets no witness, only its routes."""
    found = harms.harms(result)
    for harm in (each for each in found if each.new):
        card = witnesses.short_card(harm.finding, harm.witness, medium)
        yield Group([Paragraph(f"NEW ROUTE {routes.ends(harm.new[0])}"), card])
    yield from exposure.new_in_a_screenful(result)
    for harm in (each for each in found if not each.new and not each.is_accepted):
        yield witnesses.short_card(harm.finding, harm.witness, medium)
    yield from exposure.rest_in_a_screenful(result)
    if medium.exhaustive:
        yield exposure.one_line_each(result)
    yield from witnesses.of_reasons(result, medium)
    yield Group(list(_statuses_in_brief(result)))


def _statuses_in_brief(result: Result) -> Iterator[Block]:
    reached = [key for key, each in result.goals.items() if each.status == "REACHABLE"]
    is_summed_up = len(reached) > _MANY
    shown = [pair for pair in harms.worst_first(result) if not (is_summed_up and pair[1].status == "REACHABLE")]
    for title, kind, checks in (("Rules", "rule", result.rules), ("Goals", "goal", result.goals)):
        if checks:
            rows = [(each.status, each.id, wording.detail(result, each)) for of, each in shown if of == kind]
            yield Group([Table(["Status", kind.capitalize(), "Detail"], rows)], title)
    if is_summed_up:
        yield Group([Paragraph(f"REACHABLE  {count(len(reached), 'goal')}: {join_words(reached, 3)}")], indented=True)


def _in_a_notebook(result: Result, medium: Medium) -> Iterator[Block]:
    found = harms.harms(result)
    new = [harm for harm in found if harm.new]
    yield from witnesses.cards(new, medium)
    yield from _statuses(result, medium)
    yield from _reachable_goals(result, medium)
    yield from witnesses.cards(found[len(new) :], medium, first=len(new))
    yield from witnesses.of_reasons(result, medium)
    yield from _routes(result, medium, "Exposure")


def standalone(
    what: str,
    result: Result,
    banner: Banner,
    chapters: Iterable[Block],
    medium: Medium,
    pictures: bool,
    is_changed: bool = False,
) -> Report:
    """A report for someone who lacks the project. After the caller's own `chapters`, it says all about `result`.

    Without `pictures`, no time is spent on graphs, since the run was already cut short. If `is_changed`, the result
    is that of the project after a change.
    """
    spec, listings = result.spec, inventory.listings(result.spec)
    long_lists = [each for each in listings if medium.draws and len(each.rows) > inventory.LONG_LIST]
    statuses = [*_statuses(result, medium), *witnesses.of_reasons(result, medium, pictures)]
    if reached := sum(bool(check.witness) for check in result.goals.values()):
        share = f" {reached} of {count(len(result.goals), 'goal')}. The appendix has a path to each."
        statuses.append(Paragraph((wording.badge("REACHABLE"), share)))
    appendix: list[Block] = []
    if medium.draws and routes.says_more_than_the_witnesses(result):  # on paper, the heat map cannot be opened
        appendix.append(Group(exposure.listed(result.routes, result, medium, 3000), "Every route", only=["paper"]))
    appendix += [_long_fold(each.size, [each.table], len(each.rows)) for each in long_lists]
    appendix += [*_reachable_goals(result, medium), _searches(result, medium, pictures)]
    blocks = [
        *chapters,
        *_routes(result, medium, "Exposure after the change" if is_changed else "Exposure"),
        Chapter("Rules and goals", statuses),
        Chapter("What was checked", list(inventory.what_was_checked(spec, listings, medium))),
        Chapter("Appendix", appendix, new_sheet=bool(long_lists) or len(result.goals) > inventory.LONG_LIST),
    ]
    claim = Paragraph((Strong("What this does and does not claim."), *(f" {each}" for each in wording.CLAIM)))
    title = f"policyfuzz {what}" + (f": {spec.id}" if spec.id else "")
    return Report(blocks, banner, title, wording.project_headline(spec), [claim], is_searchable=True)


def what_is_broken(result: Result, medium: Medium, pictures: bool) -> Iterator[Chapter]:
    found = harms.harms(result)
    blocked = [pair for pair in harms.worst_first(result) if pair[1].status == "UNREACHABLE"]
    blocks: list[Block] = []
    if len(found) > 2 and medium.draws:
        rows: list[list[Content]] = [
            [
                (wording.badge(harm.label), f" {harm.finding.id}"),
                harm.finding.severity,
                harm.finding.rule,
                routes.tally(harm.routes, result) if harm.routes else "undecided",
            ]
            for harm in found
        ]
        blocks.append(Group([Table(["Finding", "Severity", "Rule", "Exposure"], rows)], only=["desktop"]))
    blocks += [*witnesses.cards(found, medium, pictures=pictures), _status_table(result, blocked, medium)]
    if found and medium.draws and not pictures:
        blocks.append(Paragraph(Muted("The run was cut short, so no time was spent on pictures.")))
    if found or blocked:
        yield Chapter("What is broken", blocks)


def how_to_fix(result: Result) -> Iterator[Chapter]:
    if steps := harms.next_steps(result):
        yield Chapter("How to get a fix", [Bullets([[advice, Verbatim(command)] for advice, command in steps])])


def _routes(result: Result, medium: Medium, title: str) -> Iterator[Chapter]:
    lists_accepted_routes = not medium.draws and result.baseline is not None and result.routes
    if routes.says_more_than_the_witnesses(result) or lists_accepted_routes:
        yield Chapter(title, exposure.overview(result, medium))
    if blocks := list(exposure.baseline(result, medium)):
        yield Chapter("Baseline", blocks)


def _statuses(result: Result, medium: Medium) -> Iterator[Block]:
    """A comment keeps them in one table, so that when it is cut, the passes at its end go first."""
    checks = [pair for pair in harms.worst_first(result) if pair[1].status != "REACHABLE"]
    held = [pair for pair in checks if pair[1].status == "VERIFIED"]
    if len(held) <= _MANY or not medium.draws:
        yield _status_table(result, checks, medium)
    else:
        yield _status_table(result, checks[: -len(held)], medium)
        summary = (wording.badge("VERIFIED"), f" {count(len(held), 'rule')}")
        yield Fold(summary, [_status_table(result, held, medium)])


def _status_table(result: Result, checks: Sequence[tuple[str, Check]], medium: Medium) -> Table:
    accepted = {harm.finding.rule for harm in harms.harms(result) if harm.is_accepted}
    rows: list[list[Content]] = []
    for kind, check in checks:
        status = wording.badge(check.status, "accepted" if kind == "rule" and check.id in accepted else None)
        name, detail = wording.subject(kind, check.id), wording.detail(result, check)
        if not medium.standalone:
            rows.append([status, name, detail])
            continue
        entry = result.spec.rules[check.id] if kind == "rule" else result.spec.goals[check.id]
        severity = f"{result.spec.rules[check.id].severity} severity; " if kind == "rule" else ""
        whole = meanings.meaning(entry, meanings.ALL)
        # In a long list of names the sentence is lost, so the list folds.
        says = whole if whole == meanings.meaning(entry, 12) else Abridged(meanings.meaning(entry, 3), whole)
        rows.append([status, [name, Muted(severity + detail)], [entry.description, says]])
    return Table(["Status", "Rule or goal", "Says" if medium.standalone else "Detail"], rows)


def _long_fold(summary: Phrase, blocks: Sequence[Block], rows: int) -> Fold:
    return Fold(summary, blocks, printed="always" if rows <= _MOST_PRINTED_ROWS else "if opened")


def _reachable_goals(result: Result, medium: Medium) -> Iterator[Block]:
    paths = {key: check.witness for key, check in result.goals.items() if check.witness}
    if not paths:
        return

    def says(key: str) -> str:
        goal = result.spec.goals[key]
        return f"{goal.description} {meanings.meaning(goal, meanings.ALL if medium.standalone else 6)}".strip()

    blocks: list[Block] = []
    if len(paths) <= _MANY and medium.draws:
        for key, witness in paths.items():
            title = (Strong(key), Muted(f" {wording.length(witness)}"))
            blocks.append(Card(title, [Paragraph(says(key)), *witnesses.calls(witness, medium)]))
    elif medium.standalone:
        rows: list[list[Content]] = [[key, says(key), [*wording.calls_in_brief(each)]] for key, each in paths.items()]
        blocks.append(Table(["Goal", "Says", "Reached by"], rows, is_background=True))
    else:
        blocks += [Paragraph(join_words(paths, 400)), Paragraph(Muted("Their paths are in steps_frame()."))]
    summary = (wording.badge("REACHABLE"), f" {count(len(paths), 'goal')}: {join_words(paths, 3)}")
    yield _long_fold(summary, blocks, len(paths))


def _searches(result: Result, medium: Medium, pictures: bool) -> Fold:
    blocks: list[Block] = [Table(searches.HEADERS, searches.rows(result))]
    per_depth = Paragraph(searches.per_depth(result))
    if pictures and medium.draws and len(result.stats["states_per_depth"]) > 1:
        blocks += [Picture(result.depth_chart()), Group([per_depth], only=["phone", "paper"])]
    elif per_depth.text:
        blocks.append(per_depth)
    blocks += [Paragraph(searches.coverage(result)), Paragraph(searches.settings(result))]
    return Fold(searches.in_a_line(result), blocks)
