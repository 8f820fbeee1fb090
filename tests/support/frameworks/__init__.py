"""Drivers that run each real framework under a scripted model, all in the same way, for the adapters' contract.

A driver is a module of this package. It starts with `pytest.importorskip` for its framework, and has:

`agent(tools, guards, *turns, name="clerk", **options)`
    The framework's own agent, able to pause. `tools` are plain or async functions with docstrings. The adapter gets
    `guards` and `options`; with `guards=None` there is no adapter. Each turn is a `Call` or a list of calls, which the
    model makes at one request. It plays the turns once, in order, and from then on says "done".
`async run(agent, conversation="kim", *, has_history=False) -> Result`
    Sends one message. `conversation` goes where the framework keeps its id, and None gives no id. With `has_history`,
    a user's and an assistant's text come before the message, as from a program that stores only who said what.
`async resume(agent, paused, answers, *, altered=None) -> Result`
    Gives a Boolean for each of `paused.asked`, starting from a fresh copy of what was saved at the pause, so that it
    can be replayed. `agent` may be built anew. `altered` replaces the first asked call's arguments in that copy.
`report_error(text)`
    For a tool to `return report_error(...)`. It gives, or raises, the framework's own report of a failed call.

What a run raises is passed on, and a `pf.UsageError` as itself. `ORDINARY_ERRORS` is a tuple of the classes with which
the framework itself may end a run, as for a tool's exception, a repeated call id or an altered resume.
"""

from typing import Any, NamedTuple

NAMES = ["pydantic_ai", "langchain", "openai_agents"]


class Call(NamedTuple):
    """With `id=None` the driver makes up one that no other call has."""

    tool: str
    arguments: dict[str, Any]
    id: str | None = None


def call(tool, /, **arguments):
    return Call(tool, arguments)


class Result(NamedTuple):
    """Of one run or resume.

    Attributes:
        told: The text that the model was given for each call that was answered in it, in the order of the calls.
        asked: The calls that wait for a person, in the order in which the model made them.
        saved: Whatever the driver needs to resume.
    """

    told: list[str]
    asked: list[Call]
    saved: Any = None
