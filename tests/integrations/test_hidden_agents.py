"""The ways in which a tool's code refers to an agent."""

import functools
from types import SimpleNamespace

import pytest

from policyfuzz.integrations.hidden_agents import agents_in


class Agent:
    def run(self):
        raise AssertionError("an agent was run")


RESEARCHER = Agent()
TEAM = {"research": RESEARCHER}


def direct():
    return RESEARCHER.run()


def in_a_closure(agent):
    return lambda: agent.run()


class Desk:
    def __init__(self):
        self.helper = RESEARCHER

    def ask(self):
        return self.helper.run()

    def ask_through_a_method(self):
        return self.ask()

    @property
    def expert(self):
        return self.helper

    def __call__(self):
        return self.expert.run()


DESK = Desk()


@pytest.mark.parametrize(
    "tool",
    [
        direct,
        lambda: direct(),
        lambda: [TEAM[name].run() for name in "ab"],
        in_a_closure(RESEARCHER),
        functools.partial(in_a_closure, RESEARCHER),
        Desk().ask,
        Desk().ask_through_a_method,
        Desk(),
        lambda: [desk.ask() for desk in (DESK,)],
        lambda: DESK.helper.run(),
        lambda: DESK.ask_through_a_method(),
        RESEARCHER.run,
    ],
)
def test_an_agent_is_found(tool):
    assert agents_in(tool, Agent) == [RESEARCHER]


def test_a_tool_that_builds_an_agent_counts_and_one_that_uses_none_does_not():
    assert agents_in(lambda: Agent().run(), Agent) == [Agent]
    assert agents_in(lambda text: len(text), Agent) == agents_in(len, Agent) == []


def test_an_agent_is_found_in_what_a_tool_is_given():
    assert agents_in(lambda context: context.deps.helper.run(), Agent, [SimpleNamespace(deps=DESK)]) == [RESEARCHER]
    assert agents_in(lambda context: context.deps.name, Agent, [SimpleNamespace(deps=DESK)]) == []


def test_a_method_that_only_shares_its_name_with_one_that_is_called_is_not_followed():
    assert agents_in(lambda: DESK.ledger.ask(), Agent) == []
