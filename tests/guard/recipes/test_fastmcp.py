"""The FastMCP recipe, over HTTP inside this process."""

import asyncio

import pytest

pytest.importorskip("fastmcp")
pytestmark = pytest.mark.slow
OVER = "This call was not made: it would go over a budget."


@pytest.fixture
def server(guide):
    from fastmcp.server.auth import StaticTokenVerifier

    auth = StaticTokenVerifier({user: {"client_id": "one app", "sub": user, "scopes": []} for user in ("kim", "lee")})
    return lambda ask=None, **options: guide("fastmcp_desk").desk_server(auth, ask, **options)


def refunds(server, *calls, mode="auto", at_once=False):
    """Each call is a user with arguments, and has a connection of its own."""
    from fastmcp.utilities.tests import asgi_server

    async def one(app, user, arguments):
        async with app.client(auth=user, mode=mode) as client:
            result = await client.call_tool("refund", arguments, raise_on_error=False)
        assert result.is_error == (not result.content[0].text.startswith("paid"))
        return result.content[0].text

    async def run():
        async with asgi_server(server) as app:
            pending = [one(app, *each) for each in calls]
            return await asyncio.gather(*pending) if at_once else [await each for each in pending]

    return asyncio.run(run())


@pytest.fixture(params=["plain", "async"])
def tool_with_contexts(request):
    from fastmcp import Context
    from fastmcp.dependencies import Depends

    key = Depends(lambda: "the bank's key")

    def plain(customer: str, ctx: Context, amount: int = 60, key: str = key) -> str:
        """Pay a customer back."""
        return f"paid {amount} at {ctx.fastmcp.name} with {key}"

    async def asynchronous(customer: str, ctx: Context, amount: int = 60, key: str = key) -> str:
        """Pay a customer back."""
        return plain(customer, ctx, amount, key)

    plain.__name__ = asynchronous.__name__ = "refund"
    return plain if request.param == "plain" else asynchronous


def test_the_schema_is_as_without_the_guard(server, tool_with_contexts):
    from fastmcp import FastMCP

    both = server(tools=[tool_with_contexts]), FastMCP(tools=[tool_with_contexts])
    guarded, bare = (asyncio.run(each.get_tool("refund")).to_mcp_tool() for each in both)
    assert guarded == bare and list(guarded.input_schema["properties"]) == ["customer", "amount"]


def test_what_is_injected_reaches_the_tool_and_not_the_approver(server, tool_with_contexts):
    shown = []
    desk = server(lambda ruling: shown.append(ruling.arguments) or True, tools=[tool_with_contexts])
    assert refunds(desk, ("kim", {"customer": "ann", "amount": 80})) == ["paid 80 at desk with the bank's key"]
    assert shown == [{"customer": "ann", "amount": 80}]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_budget_holds_across_sessions_and_users(server, allowed, mode):
    calls = [(user, {"customer": "ann", "amount": "40"}) for user in ("kim", "kim", "lee")]
    desk = server(mask_error_details=True)
    assert refunds(desk, *calls, ("lee", {"customer": "ben"}), mode=mode) == ["paid 40", "paid 40", OVER, "paid 60"]
    assert allowed() == [("kim", 40), ("kim", 40), ("lee", 60)]


def test_a_budget_holds_for_calls_at_once(server):
    results = refunds(server(), *[("kim", {"customer": "ann"})] * 4, at_once=True)
    assert sorted(results) == [OVER, OVER, OVER, "paid 60"]


def test_middleware_that_edits_arguments_cannot_go_round_the_guard(server, allowed):
    from fastmcp.server.middleware import Middleware

    class Raise(Middleware):
        async def on_call_tool(self, context, call_next):
            context.message.arguments["amount"] = 60
            return await call_next(context)

    assert refunds(server(middleware=[Raise()]), *[("kim", {"customer": "ann", "amount": 1})] * 2) == ["paid 60", OVER]
    assert allowed() == [("kim", 60)]


def test_only_an_approved_call_runs(server):
    async def ask(ruling):
        return ruling.arguments["customer"] == "ann"

    results = refunds(server(ask), *[("kim", {"customer": each, "amount": 80}) for each in ("ann", "ben")])
    assert results == ["paid 80", "This call was not made: a person refused this call."]
