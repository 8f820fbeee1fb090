"""What a project holds, as blocks: its model, what it enforces, and its rules and goals."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from policyfuzz.base.text import count, join_words
from policyfuzz.language import matrix
from policyfuzz.language.spec import Budget, Permission, Spec, Store, Variable
from policyfuzz.reports import meanings, wording
from policyfuzz.reports.meanings import ALL
from policyfuzz.reports.model import (
    Badge,
    Banner,
    Block,
    Content,
    Facts,
    Fold,
    Group,
    Medium,
    Muted,
    Paragraph,
    Report,
    Strong,
    Table,
    Tone,
    Unbroken,
    Verbatim,
)

if TYPE_CHECKING:
    from policyfuzz.drafting.draft import Draft
    from policyfuzz.project import Project

LONG_LIST = 14  # a page moves longer lists to its appendix
_SHORT_LIST, _MOST_IN_A_NOTEBOOK, _MOST_ROLES = 12, 400, 8
_MESSAGE = "A refused agent is told"
_EFFECT_TONES: dict[str, Tone] = {"allow": "good", "ask": "doubt", "deny": "plain"}


class Listing(NamedTuple):
    """One part of a project, with a row for each `noun`."""

    noun: str
    headers: list[str]
    rows: list[list[Content]]

    @property
    def size(self) -> str:
        return count(len(self.rows), self.noun)

    @property
    def table(self) -> Table:
        """The model can run to hundreds of tools, which must not crowd out what is enforced."""
        return Table(self.headers, self.rows, is_background=self.noun not in ("permission", "budget"))


def listings(spec: Spec) -> list[Listing]:
    made = [_actors(spec), _actions(spec), _state(spec), _stores(spec), _permissions(spec, ALL), _budgets(spec, ALL)]
    return [listing for listing in made if listing.rows]


def what_was_checked(spec: Spec, listed: list[Listing], medium: Medium) -> Iterator[Block]:
    """A page shows the short lists and points to the long ones. A comment folds them all."""
    if not spec.permissions:
        yield Paragraph(Strong("Every call is allowed." if spec.permissions is None else "No call is allowed."))
    if spec.model.has_conversations:
        many = Strong("Any number of conversations run, in any order.")
        yield Paragraph((many, " Each has every actor, with a context of its own."))
    if spec.periods:
        yield Paragraph(f"Periods follow the calendar of {spec.model.timezone}.")
    if not spec.attentive:
        careless = Strong("The approver is careless:")
        yield Paragraph((careless, " ", Verbatim("ask"), " is the same as ", Verbatim("allow"), "."))
    for listing in listed:
        if not medium.draws:
            yield Fold(listing.size, [listing.table])
        elif len(listing.rows) <= LONG_LIST:
            yield listing.table
        else:
            yield Paragraph((Strong(listing.size), ", listed in the appendix."))
        if listing.noun == "action" and (servers := meanings.tools_by_server(spec.model)):
            yield Paragraph(f"Tools by server: {servers}.")


def of_project(project: Project, medium: Medium) -> Report:
    spec = project.spec
    if not medium.folds:
        return Report([_outline(spec)])
    banner = Banner(spec.id or "Project", wording.project_headline(spec), wording.project_notices(spec))
    return Report(_details(spec), banner)


def _outline(spec: Spec) -> Block:
    model = spec.model
    names = {"actors": model.actors, "actions": model.actions, "state": model.state, "stores": model.stores}
    rows = [(part, join_words(each, 12)) for part, each in names.items() if each]
    entries = join_words((each.id for each in spec.entries), 12) or "none"
    rows.append(("permissions", "none: every call is allowed" if spec.permissions is None else entries))
    rows += [("budgets", join_words((each.id for each in spec.budgets), 12))] if spec.budgets else []
    rows += [("enforced", join_words(spec.enforced_rules, 12))] if spec.enforced_rules else []
    rows += [("timezone", str(model.timezone))] if spec.periods else []
    if model.has_conversations:
        scoped: tuple[Variable | Store | Budget, ...] = (*model.state.values(), *model.stores.values(), *spec.budgets)
        own = join_words((each.id for each in scoped if model.is_per_conversation(each)), 12)
        rows.append(("conversations", "any number" + (own and f", each with its own {own}")))
    says = [(f"rule {key}", meanings.meaning(rule)) for key, rule in spec.rules.items()]
    says += [(f"goal {key}", meanings.meaning(goal)) for key, goal in spec.goals.items()]
    title = "Project" + (f" {spec.id}" if spec.id else "") + (f": {spec.description}" if spec.description else "")
    warnings = Paragraph([line for warning in spec.warnings for line in str(warning).splitlines()])
    return Group([Group([Table(["Part", "Names"], rows), Facts(says)], title), warnings])


def _details(spec: Spec) -> Iterator[Block]:
    def effect(role: str, tool: str) -> Content:
        cell = matrix.cell(spec, role, tool)
        badge = Badge(cell.effect + " some" * cell.conditional, _EFFECT_TONES[cell.effect])
        enforced = meanings.enforcement(spec, role, tool) if cell.effect != "deny" else []
        return (badge, " ", Muted("; ".join(enforced))) if enforced else badge

    tools, roles = list(spec.model.tools), spec.model.roles[:_MOST_ROLES]
    rows: list[list[Content]] = [
        [Verbatim(tool), *(effect(role, tool) for role in roles)] for tool in tools[:_MOST_IN_A_NOTEBOOK]
    ]
    blocks: list[Block] = [Table(["Tool", *roles], rows)]
    if len(rows) < len(tools) or len(roles) < len(spec.model.roles):
        blocks.append(Paragraph(Muted("The whole matrix is in permissions_frame().")))
    yield Fold("Who may call what", blocks, len(tools) <= _SHORT_LIST)
    for listing in (each for each in (_permissions(spec, 6), _budgets(spec, 6)) if each.rows):
        blocks = [Table(listing.headers, listing.rows[:_MOST_IN_A_NOTEBOOK])]
        if rest := listing.rows[_MOST_IN_A_NOTEBOOK:]:
            blocks.append(Paragraph(Muted(count(len(rest), f"more {listing.noun}"))))
        remark = ", with a careless approver" * (listing.noun == "permission" and not spec.attentive)
        yield Fold(listing.size + remark, blocks, len(listing.rows) <= _SHORT_LIST)
    rows = [[Unbroken(key), rule.kind, meanings.meaning(rule), rule.message] for key, rule in spec.rules.items()]
    rows += [[Unbroken(key), "goal", meanings.meaning(goal), ""] for key, goal in spec.goals.items()]
    summary = f"{count(len(spec.rules), 'rule')} and {count(len(spec.goals), 'goal')}"
    yield Fold(summary, [Table(["Id", "Kind", "Says", _MESSAGE], rows)], len(rows) <= _SHORT_LIST)


def of_draft(draft: Draft, medium: Medium) -> Report:
    headline, notices, sizes = wording.draft_headline(draft), wording.draft_notices(draft), wording.draft_rows(draft)
    if not medium.folds:
        return Report(
            [
                Group(
                    [Facts(notices[:1]), Table(["Server", "Tools", "Unreviewed"], sizes), Facts(notices[1:])],
                    f"Draft: {headline}",
                )
            ]
        )
    folds = []
    for server, tools, waiting in sizes:
        names = draft.servers[server]
        rows = [[Verbatim(name), wording.behaviour(draft.spec, name), draft.origins[name].why] for name in names]
        table, is_open = Table(["Tool", "Modelled as", "Why"], rows), len(draft.spec.model.actions) <= _SHORT_LIST
        folds.append(Fold(f"{server} \u00b7 {tools}, {waiting}", [table], is_open))
    return Report(folds, Banner("Draft", headline, notices, "doubt" if draft.unreviewed else "plain"))


def _actors(spec: Spec) -> Listing:
    rows: list[list[Content]] = [
        [
            actor.id,
            join_words(actor.roles, ALL),
            f"as {actor.shares_context}" if actor.shares_context else join_words(sorted(actor.context), ALL),
            actor.description,
        ]
        for actor in spec.model.actors.values()
    ]
    return Listing("actor", ["Actor", "Roles", "Has read at the start", "Description"], rows)


def _actions(spec: Spec) -> Listing:
    rows: list[list[Content]] = [
        [
            Verbatim(action.id),
            action.tool if action.tool != action.id else "",
            join_words(map(str, action.by.values), ALL) if action.by.size < len(spec.model.actors) else "",
            [*map(Verbatim, meanings.arguments(action))],
            [*meanings.doings(action), *["(an unreviewed guess)"] * (not action.reviewed)],
            action.description,
        ]
        for action in spec.model.actions.values()
    ]
    return Listing("action", ["Action", "Tool", "Only by", "Arguments and ranges", "Modelled as", "Description"], rows)


def _state(spec: Spec) -> Listing:
    rows: list[list[Content]] = [
        [Verbatim(variable.id), Verbatim(meanings.cells(variable)), meanings.start(variable), variable.description]
        for variable in spec.model.state.values()
    ]
    listing = Listing("state variable", ["State", "Range", "Starts as", "Description"], rows)
    return _with_scopes(listing, spec, spec.model.state.values())


def _stores(spec: Spec) -> Listing:
    rows: list[list[Content]] = [
        [each.id, join_words(sorted(each.labels), ALL), "external" if each.external else "internal", each.description]
        for each in spec.model.stores.values()
    ]
    listing = Listing("store", ["Store", "Holds at the start", "Where", "Description"], rows)
    return _with_scopes(listing, spec, spec.model.stores.values())


def _with_scopes(listing: Listing, spec: Spec, entries: Iterable[Variable | Store | Budget]) -> Listing:
    """With a column before the description, in a project where the scope makes a difference."""
    if not spec.model.has_conversations:
        return listing
    scopes = ("each conversation" if each.scope == "conversation" else "shared" for each in entries)
    rows = [[*row[:-1], scope, row[-1]] for row, scope in zip(listing.rows, scopes, strict=True)]
    return Listing(listing.noun, [*listing.headers[:-1], "Scope", listing.headers[-1]], rows)


def _tools(entry: Permission | Budget, most_names: int) -> str:
    return join_words(entry.tools, most_names) + (f" on {' or '.join(entry.servers)}" if entry.servers else "")


def _permissions(spec: Spec, most_names: int) -> Listing:
    rows: list[list[Content]] = [
        [
            entry.id,
            entry.effect,
            join_words(entry.roles, most_names),
            _tools(entry, most_names),
            entry.resource,
            _condition(entry, most_names),
            entry.message,
            entry.description,
        ]
        for entry in spec.entries
    ]
    headers = ["Permission", "Effect", "Role", "Tool", "Resource", "When", _MESSAGE, "Description"]
    return Listing("permission", headers, rows)


def _condition(entry: Permission, most_names: int) -> Content:
    when = "" if entry.when.text == "true" else Verbatim(entry.when.text)
    breaks = meanings.if_it_breaks(entry, most_names)
    return (when, ", and ", breaks) if when and breaks else when or breaks


def _budgets(spec: Spec, most_names: int) -> Listing:
    rows: list[list[Content]] = [
        [
            budget.id,
            str(budget.limit) + (f" each {budget.period}" if budget.period else ""),
            _tools(budget, most_names),
            Verbatim(budget.charge.text) if budget.charge else "the action's cost",
            join_words(budget.per, most_names),
            join_words(budget.reset_by.actions, most_names) if budget.reset_by else "",
            budget.message,
            budget.description,
        ]
        for budget in spec.budgets
    ]
    headers = ["Budget", "Limit", "Tool", "Charge", "Per", "Reset by", _MESSAGE, "Description"]
    return _with_scopes(Listing("budget", headers, rows), spec, spec.budgets)
