"""What is left to review in a draft, in the order in which it bears on the verdict.

While a rule is broken, the guesses that matter are those on most routes. While none is, they are those that look
harmless, and would break a rule if they were wrong.
"""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from policyfuzz.base.display import Displayed
from policyfuzz.base.text import count, join_words
from policyfuzz.checking.check import check_verdict, with_routes
from policyfuzz.checking.run import Clock, Memo, Run
from policyfuzz.checking.settings import Settings
from policyfuzz.drafting.answers import ANSWERS, DraftedServer
from policyfuzz.drafting.mistakes import costly_mistakes
from policyfuzz.drafting.model_entries import UNLISTED
from policyfuzz.language.spec import SensitiveDataFlow
from policyfuzz.reports import wording
from policyfuzz.reports.model import Banner, Block, Facts, Group, Medium, Notice, Paragraph, Report, Strong, Verbatim

if TYPE_CHECKING:
    from policyfuzz.drafting.draft import Draft

_SHOWN_SERVERS, _SHOWN_TOOLS = 10, 5


@dataclass(frozen=True)
class ReviewQuestion:
    """A server or a tool to look at, by `name`.

    `guess` is what it is taken to do, `stake` what the verdict hangs on it, and `command` what confirms the guess.
    """

    name: str
    guess: str
    stake: str
    command: str


@dataclass(frozen=True, repr=False)
class ReviewQuestions(Displayed):
    """What is left to review, the weightiest first. Get it from `Draft.questions`.

    `servers` have no answer yet. `tools` are those that no answer will confirm, so each needs a look of its own.
    """

    servers: tuple[ReviewQuestion, ...]
    tools: tuple[ReviewQuestion, ...]
    _banner: Banner

    def _report(self, medium: Medium) -> Report:
        blocks: list[Block] = []
        if self.servers:
            answers = Facts([(each.word, each.meaning) for each in ANSWERS.values()], column=17)
            title = "Who writes to each server, and can anything leave by it? Each command has the guessed answer."
            blocks += [Group([answers], title), *_listed(self.servers, _SHOWN_SERVERS, "server")]
        if self.tools:
            blocks.append(
                Paragraph("These tools need a look of their own. Is each guess right? (--tool can be repeated.)")
            )
            blocks += _listed(self.tools, _SHOWN_TOOLS, "tool")
        return Report(blocks, self._banner)


def _listed(questions: Sequence[ReviewQuestion], most: int, noun: str) -> Iterator[Block]:
    lines: list[Block] = []
    for each in questions[:most]:
        lines.append(Paragraph((Strong(each.name), f": {each.stake}" * bool(each.stake))))
        lines.append(Group([Paragraph(each.guess, wrap=True), Paragraph(Verbatim(each.command))], indented=True))
    if rest := [each.name for each in questions[most:]]:
        lines.append(Paragraph(f"Then {count(len(rest), f'more {noun}')}: {join_words(rest, 40)}", wrap=True))
    yield Group(lines, indented=True)


class GuessWeights:
    """A check of a draft, and how much its verdict hangs on each guess."""

    def __init__(self, draft: Draft, clock: Clock | None = None, memo: Memo | None = None) -> None:
        self._draft, run = draft, Run.start(draft.spec, Settings(), clock, memo or Memo())
        self.result = check_verdict(draft.spec, run)
        self._routes_by_tool: Counter[str] = Counter()
        self._routes_by_server: Counter[str] = Counter()
        self._doubts: Mapping[str, Mapping[str, str]] = {}
        if self.result.findings:
            self.result = with_routes(self.result, run)
            self._count_routes()
        else:
            self._doubts = costly_mistakes(draft, run.clock)

    def _count_routes(self) -> None:
        """A route hangs on the tool that does its harm, and on one that alone reads its source or the steering text.

        The same goes for servers. Routes that pass an approver do not count, since they break no rule.
        """
        spec, origins = self.result.spec, self._draft.origins
        by_store: defaultdict[str, set[str]] = defaultdict(set)
        by_label: defaultdict[str, set[str]] = defaultdict(set)
        for action in spec.model.actions.values():
            for store in action.stores(action.reads + tuple(source for source, _ in action.copies)):
                by_store[store].add(action.id)
                for label in spec.model.stores[store].labels:
                    by_label[label].add(action.id)
        for label in (label for actor in spec.model.actors.values() for label in actor.context):
            by_label.pop(label, None)  # The agent starts with it, so no tool has to bring it in.
        for route in (each for each in self.result.routes if not each.prompt):
            rule, needed = spec.rules[route.rule], [{route.action or ""}]
            if isinstance(rule, SensitiveDataFlow):
                needed += [by_store[route.source or ""], *(by_label[label] for label in rule.labels[1:])]
            servers = [{origins[name].server for name in tools if name in origins} for tools in needed]
            for counts, groups in ((self._routes_by_tool, needed), (self._routes_by_server, servers)):
                counts.update({name for group in groups if len(group) == 1 for name in group})

    def weight(self, tool: str) -> int:
        """Higher for a tool whose guess matters more. A tool that changes something is the likelier to hide a harm."""
        doubts = len(self._doubts.get(tool, ()))
        action = self.result.spec.model.actions.get(tool)
        return self._routes_by_tool[tool] + 2 * doubts + bool(doubts and action and action.writes)

    def of_tool(self, tool: str, subject: str = "it") -> str:
        if doubts := self._doubts.get(tool):
            return "; ".join(f"{rule} would break if {subject} {harm}" for harm, rule in doubts.items())
        return _hanging(self._routes_by_tool[tool])

    def server_weight(self, server: DraftedServer) -> int:
        return self._routes_by_server[server.name] + sum(len(self._doubts.get(tool, ())) for tool in server.tools)

    def of_server(self, server: DraftedServer) -> str:
        if doubted := sorted(filter(self._doubts.get, server.tools), key=self.weight, reverse=True):
            others = f" ({count(len(doubted) - 1, 'more tool')} could break a rule too)" * (len(doubted) > 1)
            return self.of_tool(doubted[0], doubted[0]) + others
        return _hanging(self._routes_by_server[server.name])


def _hanging(routes: int) -> str:
    return f"{count(routes, 'route')} {'hangs' if routes == 1 else 'hang'} on it" if routes else ""


def server_guess(server: DraftedServer) -> str:
    reading, sending = map(len, server.meeting_outsiders())
    return f"{count(len(server.tools), 'tool')}: {reading} taken to return outsiders' text, {sending} to send outside"


def by_name_only(draft: Draft) -> Mapping[str, str]:
    """The unconfirmed tools that their server's answer, or else the likely one, leaves out, and why."""
    reasons = {}
    for name in draft.unreviewed:
        if name not in draft.origins:
            reasons[name] = "it belongs to no server"
            continue
        server = draft._servers[draft.origins[name].server]
        if reason := server.exception(name, server.answer or server.likely_answer):
            reasons[name] = reason
        elif server.answer:
            reasons[name] = "it is new, changed or corrected since the answer about its server"
    return reasons


def questions_about(draft: Draft, folder: str) -> ReviewQuestions:
    """`folder` is how the commands name the draft."""
    weights, alone, command = GuessWeights(draft), by_name_only(draft), f"policyfuzz review {shlex.quote(folder)}"
    waiting = set(draft.unreviewed).difference(alone)
    servers = [each for each in draft._servers.values() if not waiting.isdisjoint(each.tools)]
    about_servers = [
        ReviewQuestion(
            each.name,
            server_guess(each),
            weights.of_server(each),
            f"{command} --answer {shlex.quote(f'{each.name}={each.likely_answer.word}')}",
        )
        for each in sorted(servers, key=weights.server_weight, reverse=True)
    ]
    about_tools = [
        ReviewQuestion(
            name,
            f"{wording.behaviour(draft.spec, name)} ({alone[name]})",
            weights.of_tool(name),
            f"policyfuzz import TOOLS --update --output {shlex.quote(folder)}"
            if name in draft.origins and draft.origins[name].key == UNLISTED
            else f"{command} --tool {shlex.quote(name)}",
        )
        for name in sorted(alone, key=weights.weight, reverse=True)
    ]
    result = weights.result
    notices = [*wording.draft_notices(draft), Notice(str(result.verdict), wording.headline(result))]
    banner = Banner("Draft", wording.draft_headline(draft), notices, "doubt" if draft.unreviewed else "plain")
    return ReviewQuestions(tuple(about_servers), tuple(about_tools), banner)
