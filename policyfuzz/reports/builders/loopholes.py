"""The report of a search for loopholes: each one's story, its two ways on, and what is proven or undecided."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from policyfuzz.base import canonical
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.loopholes.outcome import Loophole, LoopholeCase, Loopholes
from policyfuzz.checking.loopholes.remedies import rules_to_add
from policyfuzz.documents import writer
from policyfuzz.formats.permissions import cedar
from policyfuzz.language.spec import Budget, Permission, Rule, Spec
from policyfuzz.reports import positions, starts, wording
from policyfuzz.reports.builders import witnesses
from policyfuzz.reports.model import (
    TERMINAL,
    Alert,
    AlertKind,
    AlertLog,
    Badge,
    Banner,
    Block,
    Card,
    Chapter,
    Content,
    Facts,
    Fold,
    Group,
    Medium,
    Muted,
    Notice,
    Paragraph,
    Phrase,
    Picture,
    Pointer,
    Report,
    Setback,
    Snippet,
    Strong,
    Suite,
    SuiteCase,
    Table,
    Tone,
    Verbatim,
)
from policyfuzz.reports.stories import Scene, Story
from policyfuzz.reports.writers import text

_OUTCOMES: dict[int, tuple[str, str, Tone]] = {
    0: ("PASS", "NO LOOPHOLE", "good"),
    1: ("FAIL", "LOOPHOLES", "bad"),
    3: ("INCONCLUSIVE", "INCONCLUSIVE", "doubt"),
}
_KINDS = {
    "unlock": "The agent changes a cell, so that the very call that was stopped goes through.",
    "split": "The agent makes several calls whose amounts add up to one that would be stopped.",
    "reset": "The agent clears a budget's total, and spends past its limit.",
    "detour": "The agent makes, by other calls, all the changes that a stopped call would have made.",
}
_CLAIM = (
    "A loophole is a way for one actor, by its own unprompted calls, to get what an entry or a budget would stop. "
    "Time passing, a volatile cell, a person's approval and another actor's call are none. Every statement is about "
    "the model, and says nothing of harm that no entry tries to stop."
)
_LABELS = 9  # columns
_MOST_IN_A_TERMINAL = 12
_MOST_WITHOUT_A_LIST = 2


def of_loopholes(found: Loopholes, medium: Medium) -> Report:
    spec = found.spec
    return Report(
        _blocks(found, medium),
        verdict(found),
        "policyfuzz loopholes" + (f": {spec.id}" if spec.id else ""),
        wording.project_headline(spec),
        [Paragraph((Strong("What this does and does not claim."), f" {_CLAIM}"))],
        is_searchable=True,
        alerts=partial(_log, found),
        tests=partial(_suite, found),
    )


def of_loophole(loophole: Loophole, medium: Medium) -> Report:
    return Report([card([each], medium) for each in loophole._for_each_rule])


def obstacles(spec: Spec) -> list[Permission | Budget]:
    """The entries and budgets that are written to stop some calls, and so could be got round."""
    entries = [
        each for each in spec.entries if each.effect != "allow" or each.when.text != "true" or each.resource != "*"
    ]
    return [*entries, *spec.budgets]


def _entries(ids: Iterable[str]) -> str:
    return join_words("the default" if each == "default" else each for each in ids)


def _headline(found: Loopholes) -> str:
    undecided = f"{count(len(found.undecided), 'case')} undecided" if found.undecided else ""
    if found.found:
        ways = sum(map(len, found.groups))
        entries = _entries(each.enforced or each.entry for group in found.groups for each in group)
        told = f"the agent gets round {entries} by its own calls, in {count(ways, 'way')}"
        return "; ".join(filter(None, [told, undecided or "there may be more" * bool(found.details)]))
    if found.exit_code:
        return "no loophole was found, but it is not proven that there is none" + f"; {undecided}" * bool(undecided)
    named = _entries([*(each.id for each in obstacles(found.spec)), *(each.entry for each in found.absent)])
    if not named:
        return "no entry or budget stops a call, so there is nothing to get round"
    covers = starts.covers(found.spec)
    return f"it is proven that no actor gets round {named} by any number of its own calls" + f", {covers}" * bool(
        covers
    )


def verdict(found: Loopholes) -> Banner:
    (outcome, word, tone), headline, spec = _OUTCOMES[found.exit_code], _headline(found), found.spec
    notices = [Notice(reason.code, reason.message) for reason in found.details]
    if found.found and not found.undecided and not found.details:
        notices.append(Notice("proven", "no other entry, tool and kind has one"))
    entries: list[Permission | Budget | Rule] = [*spec.entries, *spec.budgets, *spec.enforced_rules.values()]
    if meant := [f"{each.id} by {', '.join(each.unlocked_by)}" for each in entries if each.unlocked_by]:
        notices.append(Notice("meant", f"not counted, because of unlocked_by: {'; '.join(meant)}"))
    notices += wording.project_notices(spec)
    if found.exit_code == 3 and not found.undecided and not found.details:
        notices.append(Notice("note", "--fail-on-inconclusive does not accept the warnings above."))
    return Banner(word, headline, notices, tone, [f"Result: {outcome}", f"{word}: {headline}"])


def _blocks(found: Loopholes, medium: Medium) -> Iterator[Block]:
    most = None if medium.standalone else witnesses.MOST_IN_A_NOTEBOOK if medium.folds else _MOST_IN_A_TERMINAL
    groups, is_long = found.groups[:most], len(found.groups) > _MOST_WITHOUT_A_LIST
    cards = [card(group, medium, place < witnesses.PICTURED, is_brief=is_long) for place, group in enumerate(groups)]
    rows = [(Badge(each.kind, "bad"), Story(each).title) for group in found.groups for each in group]
    overview: list[Block] = [Table(["Kind", "Loophole"], rows)] * (len(rows) > _MOST_WITHOUT_A_LIST)
    if medium.standalone and cards:
        yield Chapter("Loopholes", [*overview, Group(cards, noun="loophole")])
    elif medium.folds:
        yield from [*overview, *cards]
    else:  # in a terminal, the end is what stays on the screen
        yield from cards
        yield Group(overview, "In all" * bool(overview))
    if rest := len(found.groups) - len(groups):
        yield Paragraph(Muted(f"The last {rest:,} are told in full only in the HTML and JSON reports."))
    yield from cases(found, medium)


def cases(found: Loopholes, medium: Medium) -> Iterator[Block]:
    """What is undecided and, where there is room, what is proven to have no loophole."""

    def table(listed: Sequence[LoopholeCase], status: Badge) -> Table:
        rows = [(status, each.kind, each.entry, each.tool, join_words(each.reasons)) for each in listed]
        return Table(["Status", "Kind", "Entry", "Tool", "Why"], rows)

    if found.undecided:
        yield Group([table(found.undecided, Badge("UNDECIDED", "doubt"))], "There may be a loophole here")
    if found.absent and medium.folds:
        summary = f"{count(len(found.absent), 'case')} proven to have no loophole"
        yield Fold(summary, [table(found.absent, Badge("NONE", "good"))])


def _title(group: Sequence[Loophole]) -> str:
    return Story(group[0]).title + f" (and {len(group) - 1:,} alike)" * (len(group) > 1)


def card(group: Sequence[Loophole], medium: Medium, pictured: bool = True, *, is_brief: bool = False) -> Card:
    """The first of alike loopholes in full, and the others in a line each. If brief, the ways on are folded."""
    first, story = group[0], Story(group[0])
    blocks: list[Block] = [Facts(list(_facts(story, group[1:], medium)), _LABELS)]
    if pictured and medium.draws:
        blocks.append(Picture(first.graph()))
    ways = list(_ways_on(group))
    blocks += [Fold("The rule to add, or the line that says it is meant", ways)] if is_brief and medium.folds else ways
    if not medium.folds:
        return Card(f"LOOPHOLE ({first.kind}): {_title(group)}", blocks)
    for each in group:
        summary = f"Every value{f' for {each.tool}' * (len(group) > 1)}: {wording.length(each.witness)}"
        stopped = Facts([("Stopped", Verbatim(each.stopped.call))])
        blocks.append(Fold(summary, [stopped, *witnesses.calls(each.witness, medium)], printed="if opened"))
    return Card((Badge(first.kind, "bad"), " ", Strong(_title(group))), blocks, "bad")


def _facts(story: Story, alike: Sequence[Loophole], medium: Medium) -> Iterator[tuple[str, Content]]:
    def listed(parts: Sequence[Phrase], between: str) -> Content:
        """A terminal has a line for each. Elsewhere they run on from their label."""
        return tuple((between * bool(n), part) for n, part in enumerate(parts)) if medium.folds else list(parts)

    def lines(scenes: Iterable[Scene]) -> Content:
        told: list[Phrase] = []
        for scene in scenes:
            remarks = "; ".join(wording.arrows(scene.remarks) if medium.folds else scene.remarks)
            number = "" if medium.folds else f"{scene.number}. "
            told.append((number, Verbatim(scene.call), Muted(f" ({remarks})") if remarks else ""))
        return listed(told, ", then ")

    if story.start:
        yield "Start", join_words(story.start)
    if story.setup:
        yield "First", lines(story.setup)
    yield "Stopped", listed([Verbatim(story.stopped_call), story.stopped_by], " is ")
    yield "Instead", lines(story.way_round)
    yield "Got", story.gain
    for other in map(Story, alike):
        yield "Alike", (f"past {other.obstacle}, ", Verbatim(other.stopped_call))


def _ways_on(group: Sequence[Loophole]) -> Iterator[Block]:
    """The rules that forbid these loopholes, and the lines that say that they are meant."""
    spec = group[0]._spec
    if rules := rules_to_add(spec, group):
        items = [line for rule in rules for line in writer.block_item(rule)]
        where = "under rules" if spec.rules else "to the project"
        enforcing = [each.rule_enforced_by for each in group]
        then = (
            f'. {_entries(enforcing)} has breaks: "*", and enforces it at once'
            if all(enforcing)
            else ", then test and repair"
        )
        yield Paragraph((Strong("To close it"), f", add this {where}{then}:"))
        yield Snippet(items if spec.rules else ["rules:", *(f"  {line}" for line in items)])
    else:
        yield Paragraph((Strong("To close it"), ", repair the project, which has the rule that forbids it."))
    meant: dict[str, list[str]] = {}
    for story in map(Story, group):
        if story.loophole.unlocked_by:
            meant.setdefault(story.takes_unlocked_by, []).extend(story.loophole.unlocked_by)
    in_cedar = {each.entry_and_place for each in map(Story, group) if f"{cedar.SUFFIX}:" in each.place.lower()}
    takers: dict[tuple[tuple[str, ...], bool], list[str]] = {}
    for entry, listed in meant.items():
        takers.setdefault((tuple(dict.fromkeys(listed)), entry in in_cedar), []).append(entry)
    for (names, is_cedar), entries in takers.items():
        lead = "If one is meant" if len(meant) > 1 else "If it is meant"
        given = " or ".join(entries)
        yield Paragraph((Strong(lead), f", give {given} this {'annotation' if is_cedar else 'key'}:"))
        yield Snippet([cedar.unlocked_by_annotation(names) if is_cedar else writer.pair("unlocked_by", list(names))])
    if not meant:
        tools = join_words(each.tool for each in group)
        yield Paragraph((Strong("If it is meant"), f", allow {tools}. No entry stops it, so none can say unlocked_by."))


# For CI systems.


def _position(spec: Spec, entry: str, tool: str) -> positions.Position:
    """The entry or the budget. Nothing is written for the default, so the stopped tool stands for it."""
    named = (each for each in (*spec.entries, *spec.budgets) if each.id == entry)
    return positions.of_place(next(named, spec.model.tools[tool][0]).place)


def _alert(first: Loophole) -> Alert:
    story, spec = Story(first), first._spec
    # Each loophole has an id of its own, so that dismissing one cannot dismiss another.
    digest = canonical.digest([first.kind, first.entry, first.tool, first.enforced])[:16]
    advice = "Add the rule that 'policyfuzz loopholes' prints and repair, or say with unlocked_by that it is meant."
    name = f"{first.kind} of {first.entry} for {first.tool}"
    kind = AlertKind(f"loophole/{first.kind}/{digest}", f"Loophole: {name}", _KINDS[first.kind], advice, name, _TAGS)
    position = positions.of_place(story.entry.place) if story.entry else _position(spec, first.entry, first.tool)

    def pointer(scene: Scene) -> Pointer:
        action = spec.model.actions.get(scene.steps[-1].action)
        return Pointer(positions.of_place(action.place) if action else position, scene.call)

    stop = Pointer(position, f"STOPPED: {story.stopped_call} is {story.stopped_by}")
    path = [*map(pointer, story.setup), stop, *map(pointer, story.way_round)]
    path = [each._replace(order=order) for order, each in enumerate(path, 1)]
    message = f"Loophole ({first.kind}): {story.title}. {story}"
    return Alert(kind, "error", message, position, digest, "LOOPHOLE", path=path, path_title=story.title)


_TAGS = ["policyfuzz", "security"]
_UNDECIDED = "It is not proven that there is no loophole"


def _doubts(found: Loopholes) -> Iterator[Alert]:
    def alert(key: list[str], message: str, position: positions.Position) -> Alert:
        digest = canonical.digest(key)[:16]
        kind = AlertKind(f"loophole/UNDECIDED/{digest}", _UNDECIDED, _CLAIM, "This is no pass.", tags=_TAGS[:1])
        return Alert(kind, "error", message, position, digest, "UNDECIDED")

    for case in found.undecided:
        message = f"There may be a loophole ({case.kind}) of {case.entry} for {case.tool}: {join_words(case.reasons)}"
        yield alert([case.kind, case.entry, case.tool], message, _position(found.spec, case.entry, case.tool))
    if _is_in_doubt(found):
        actions = positions.of_location(found.spec.sections["actions"].place.location(key=True))
        yield alert(["run"], "; ".join([_UNDECIDED, *_remarks(found)]), actions)


def _is_in_doubt(found: Loopholes) -> bool:
    return bool(found.details or found.undecided or found.exit_code == 3)


def _remarks(found: Loopholes) -> list[str]:
    return [f"{label}: {said}" for label, said in verdict(found).notices]


def _log(found: Loopholes) -> AlertLog:
    banner = verdict(found)
    alerts = [*(_alert(each) for group in found.groups for each in group), *_doubts(found)]
    notes = [f"{banner.word}: {banner.headline}", *_remarks(found)]
    return AlertLog(banner.word, found.exit_code, list(map(str, found.reasons)), alerts, notes)


def _suite(found: Loopholes) -> Suite:
    """A test for each entry, tool and kind, whose name stays the same when its loophole is closed."""

    def case(about: Loophole | LoopholeCase, setback: Setback | None) -> SuiteCase:
        return SuiteCase(about.kind, f"{about.entry}: {about.tool}", setback, [])

    def failure(loophole: Loophole) -> Setback:
        lines = text.written(of_loophole(loophole, TERMINAL).blocks).split("\n")
        return Setback("failure", "LOOPHOLE", Story(loophole).title, lines)

    banner, remarks = verdict(found), _remarks(found)
    tests = [case(each, failure(each)) for each in found]
    tests += [case(each, Setback("error", "UNDECIDED", _UNDECIDED, each.reasons)) for each in found.undecided]
    tests += [case(each, None) for each in found.absent]
    doubt = Setback("error", "INCONCLUSIVE", _UNDECIDED, remarks) if _is_in_doubt(found) else None
    tests.append(SuiteCase("run", "the search is whole", doubt, [f"{banner.word}: {banner.headline}", *remarks]))
    properties = {"verdict": banner.word, "exit_code": str(found.exit_code)}
    return Suite(".".join(filter(None, ["policyfuzz", found.spec.id, "loopholes"])), tests, properties)
