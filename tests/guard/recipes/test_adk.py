"""The Google ADK recipe. `scripts/dev.py recipes` has the environment for it."""

import asyncio
import json

import pytest

pytest.importorskip("google.adk")

from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, FunctionTool, ToolContext
from google.genai.types import Content, FunctionCall, FunctionResponse, Part

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings(r"ignore:\[EXPERIMENTAL\]")]
OVER = "This call was not made: it would go over a budget."


class Scripted(BaseLlm):
    """Makes the calls that the latest request lists as JSON, and then repeats their results."""

    model: str = "scripted"

    async def generate_content_async(self, llm_request, stream=False):
        assert "asks a person first" not in str(llm_request.contents)  # the reasons are for the person alone
        last = llm_request.contents[-1].parts
        if results := [
            text for each in last if each.function_response for text in each.function_response.response.values()
        ]:
            parts = [Part(text=" | ".join(map(str, results)))]
        else:
            parts = [Part(function_call=FunctionCall(**each)) for each in json.loads(last[0].text)]
        yield LlmResponse(content=Content(role="model", parts=parts))


def pay(customer, amount):
    return {"name": "refund", "args": {"customer": customer, "amount": amount}}


def delegate(*calls):
    return {"name": "clerk", "args": {"request": json.dumps(calls)}}


def run(runner, *given, session="s"):
    """The agent's last words, or its request for a confirmation."""
    part = given[0] if isinstance(given[0], Part) else Part(text=json.dumps(given))

    async def events():
        message = Content(role="user", parts=[part])
        return [each async for each in runner.run_async(user_id="kim", session_id=session, new_message=message)]

    found = asyncio.run(events())
    asked = [call for each in found for call in each.get_function_calls() if call.name == "adk_request_confirmation"]
    return asked[0] if asked else "".join(part.text or "" for each in found[-1:] for part in each.content.parts)


def answer(question, confirmed):
    return Part(
        function_response=FunctionResponse(id=question.id, name=question.name, response={"confirmed": confirmed})
    )


@pytest.fixture
def runner(guide):
    def runner(tool=None, **options):
        recipe = guide("adk_desk")
        refund = recipe.guarded(tool or recipe.refund)
        clerk = AgentTool(Agent(name="clerk", model=Scripted(), tools=[refund]), include_plugins=False)
        made = InMemoryRunner(recipe.desk_agent(Scripted(), [refund, clerk], **options))
        made.auto_create_session = True
        return made

    return runner


def test_the_schema_is_as_without_the_guard(guide):
    recipe = guide("adk_desk")
    guarded, bare = (FunctionTool(each)._get_declaration() for each in (recipe.guarded(recipe.refund), recipe.refund))
    assert guarded == bare and "customer" in str(guarded) and "tool_context" not in str(guarded)


def test_a_sub_agent_has_another_session_but_the_same_conversation(runner, allowed):
    async def refund(customer: str, amount: int, tool_context: ToolContext) -> str:
        return tool_context.session.id

    desk = runner(refund)
    assert run(desk, pay("ann", 1)) == "s" != run(desk, delegate(pay("ann", 2)))
    assert allowed() == [("kim/s", 1), ("kim/s", 2)]


def test_a_budget_holds_across_sessions_and_sub_agents(runner, allowed):
    desk = runner()
    assert run(desk, pay("ann", 40), session="one") == "paid 40"
    assert sorted(run(desk, delegate(pay("ann", 40), pay("ann", 40)), session="two").split(" | ")) == [OVER, "paid 40"]
    assert run(desk, pay("ann", 40), session="three") == OVER
    assert allowed() == [("kim/one", 40), ("kim/two", 40)]


def test_a_callback_that_edits_arguments_cannot_go_round_the_guard(runner):
    desk = runner(before_tool_callback=lambda tool, args, tool_context: args.update(amount=60))
    assert [run(desk, pay("ann", 1)) for _ in range(2)] == ["paid 60", OVER]


def test_only_an_approved_call_runs(runner):
    desk = runner()
    for confirmed, result in ((False, "This call was not made: a person refused this call."), (True, "paid 80")):
        question = run(desk, pay("ann", 80))
        assert question.args["toolConfirmation"]["hint"].startswith(
            "Allow refund with {'customer': 'ann', 'amount': 80}?"
        )
        assert run(desk, answer(question, confirmed)) == result


def test_an_approval_does_not_cover_arguments_that_were_edited_during_the_pause(runner, allowed):
    changes = {}
    desk = runner(before_tool_callback=lambda tool, args, tool_context: args.update(changes))
    question = run(desk, pay("ann", 70))
    changes["customer"] = "eve"
    assert run(desk, answer(question, True)).startswith("This call was not made") and allowed() == []


def test_a_replayed_approval_does_not_pay_twice(runner, allowed, tmp_path):
    project = tmp_path / "desk.yaml"
    project.write_text(project.read_text().replace("limit: 100", "limit: 1000"))
    desk = runner()
    question = run(desk, pay("ann", 70))
    for _ in range(2):
        run(desk, answer(question, True))
    assert allowed() == [("kim/s", 70)]


def test_a_call_that_needs_a_person_does_not_run_inside_an_agent_tool(runner, allowed):
    desk = runner()
    assert isinstance(run(desk, delegate(pay("ann", 80))), str) and allowed() == []
    assert run(desk, pay("ann", 60)) == "paid 60"
