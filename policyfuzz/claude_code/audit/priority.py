"""Where a finding comes from, and how much it matters in this repository.

Both only order and label the findings. The verdict does not depend on them, so a low finding fails an audit too.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from policyfuzz.claude_code.audit.moves import HarmfulMove
from policyfuzz.claude_code.audit.targets import READS, HarmId, ProtectedTarget, is_there
from policyfuzz.claude_code.settings.configuration import SessionSetup
from policyfuzz.claude_code.settings.files import Line
from policyfuzz.claude_code.settings.rules import SHELLS

Origin = Literal["repository", "user", "default", "guess"]
# In the order in which findings are listed, each with its heading.
ORIGINS: dict[Origin, str] = {
    "repository": "What this repository's settings let happen",
    "user": "What your own or managed settings let happen",
    "default": "What Claude Code allows in any repository, with no rule",
    "guess": "Guesses about commands and tools that this audit does not know",
}
SEVERITIES = ("critical", "high", "medium", "low")
_LESS = "; it ranks lower because"
_CRITICAL, _HIGH, _MEDIUM = 4, 3, 2


class Stake(NamedTuple):
    """What can be lost. `points` sets the severity, `why` says so in words, and `harm` is the one to show."""

    points: int
    why: str
    harm: HarmId

    @property
    def severity(self) -> str:
        return SEVERITIES[min(max(_CRITICAL - self.points, 0), len(SEVERITIES) - 1)]

    def lowered(self, by: int, because: str) -> Stake:
        if self.points - by >= _CRITICAL:  # its severity stays as it is, so there is nothing to explain
            return self._replace(points=self.points - by)
        joint = ", and" if _LESS in self.why else _LESS
        return self._replace(points=self.points - by, why=f"{self.why}{joint} {because}")


def worst(stakes: Iterable[Stake]) -> Stake:
    """The first of those with the most points."""
    return max(stakes, key=lambda each: each.points)


class Priorities:
    """Gives each move of one audit its origin and its stake."""

    def __init__(self, setup: SessionSetup, moves: Sequence[HarmfulMove]) -> None:
        self._setup, self._moves = setup, moves
        self._outside = {each.name for each in setup.settings if each.scope in ("user", "managed")}
        # Every move that runs code shares one long list of targets, which is weighed only once.
        self._by_list: dict[int, dict[HarmId, Stake]] = {}
        read = [stake for move in moves for harm, stake in self._reached(move).items() if harm in READS]
        self._worst_read = worst(read) if read else None

    def origin(self, move: HarmfulMove) -> Origin:
        if move.is_guess:
            return "guess"
        if not move.lines:
            return "default"
        return "user" if all(map(self._is_outside, move.lines)) else "repository"

    def _is_outside(self, line: Line) -> bool:
        return line.file in self._outside or line.file.startswith("~")

    def stake(self, move: HarmfulMove, harm: HarmId) -> Stake:
        """What this harm puts at stake, less what stands between the move and it."""
        stake = self._reached(move).get(harm) or self._of_sending(move)
        if move.edit and move.edit.answer.decision == "ask":
            stake = stake.lowered(1, "a person must first approve an edit")
        elif move.edit and move.edit.call.tool in SHELLS:
            stake = stake.lowered(1, "it takes another command to change that code")
        if move.is_guess:
            return stake.lowered(2, "it is only a guess")
        return stake if move.lines else stake.lowered(1, "it is Claude Code's default")

    def _of_sending(self, move: HarmfulMove) -> Stake:
        if own := [stake for harm, stake in self._reached(move).items() if harm in READS]:
            return worst(own)._replace(harm="secrets-leave")
        assert self._worst_read, "no secret leaves unless one is read"
        return self._worst_read._replace(harm="secrets-leave").lowered(1, "it takes another finding to read that")

    def _reached(self, move: HarmfulMove) -> dict[HarmId, Stake]:
        if id(move.reached) not in self._by_list:
            found = self._by_list[id(move.reached)] = {}
            for stake in map(self._of_target, move.reached):
                found[stake.harm] = worst([found.get(stake.harm, stake), stake])
        return self._by_list[id(move.reached)]

    def _of_target(self, target: ProtectedTarget) -> Stake:
        harm, line = target.harm, target.line
        got_round = f"your rule {line.text} is got round" if line else ""
        if harm == "saved-credentials":
            if any(file.is_private and file.name == target.name for file in self._setup.settings):
                return Stake(_HIGH, "it is saved as plain text, in a file that is not meant to be committed", harm)
            return Stake(_CRITICAL, "everyone with a copy of these settings has it", harm)
        if harm in READS and is_there(self._setup, target):
            there = f"{target.name} is really there"
            return Stake(_CRITICAL + bool(line), f"{there}, and {got_round}" if line else there, harm)
        if line:
            return Stake(_CRITICAL if harm in READS else _HIGH, got_round, harm)
        if harm in READS:
            return Stake(_MEDIUM, "it reaches only secrets that were not seen here", harm)
        return Stake(_HIGH, "the agent can widen its own permissions", harm)
