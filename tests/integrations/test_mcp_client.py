"""Listing the tools of real local servers."""

import asyncio
import json
import shlex
import sys

import pytest
from support import FIXTURES

import policyfuzz as pf
from policyfuzz.base.errors import UsageError
from policyfuzz.integrations.mcp import list_mcp_tools

pytest.importorskip("mcp")
SECRET = "correct-horse-battery"


def python(*words):
    return shlex.join([sys.executable, *map(str, words)])


def test_every_page_is_listed_and_no_tool_is_called(tmp_path):
    listed = list_mcp_tools(
        python(FIXTURES / "tools/paging_server.py", tmp_path / "log", "--token", SECRET) + " $HOME ;"
    )
    assert [tool.name for tool in listed.tools] == ["tool_0", "tool_1", "tool_2", "tool_3", "bad_header"]
    assert (listed.server, listed.format, listed.complete) == ("pager", "mcp", True)
    assert (tmp_path / "log").read_text().splitlines() == ["list 0", "list 2", "list 4"] * 2
    assert "x-mcp-header" in listed.warnings[0].message
    assert listed.tools[-1].description == "Started with ['--token', '[redacted]', '$HOME', ';']"


def test_an_old_and_careless_server_inside_a_running_loop(capfd, caplog):
    async def cell():
        return list_mcp_tools(f"API_KEY={SECRET} " + python(FIXTURES / "tools/old_server.py", SECRET), server="mine")

    listed = asyncio.run(cell())
    assert [(tool.name, bool(tool.problem)) for tool in listed.tools] == [("fine", False), ("broken", True)]
    assert (listed.server, listed.complete) == ("mine", False)
    assert SECRET not in repr(listed) + "".join(capfd.readouterr()) + caplog.text


@pytest.mark.parametrize(
    ("command", "timeout", "expected"),
    [
        (f"./no-such-program --token {SECRET}", 60, "not found"),
        (python("-c", f"raise SystemExit({SECRET!r})"), 60, "stopped"),
        (python("-c", "import sys; sys.stdin.read()", SECRET), 0.5, "within 0.5 s"),
        (f"server '{SECRET}", 60, "quote"),
        (f"TOKEN={SECRET}", 60, "no program"),
        ("server", 0, "positive"),
    ],
    ids=["missing", "crashes", "silent", "open quote", "no program", "no time"],
)
def test_a_failure_is_explained_without_the_command(command, timeout, expected, capfd):
    with pytest.raises(UsageError, match=expected) as caught:
        list_mcp_tools(command, timeout=timeout)
    assert SECRET not in str(caught.value) + "".join(capfd.readouterr())


def test_the_missing_sdk_is_named_by_its_own_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(UsageError, match="pip install 'mcp>="):
        list_mcp_tools("server")


@pytest.mark.slow
@pytest.mark.parametrize("words", [(), ("silent",)], ids=["stops", "ignores it"])
def test_a_server_that_takes_only_initialize_first_is_listed(words):
    listed = list_mcp_tools(python(FIXTURES / "faults/exits-on-discover.py", *words), timeout=9)
    assert ([tool.name for tool in listed.tools], listed.server, listed.complete) == (["list_notes"], "notes", True)


def test_a_page_that_is_sent_again_is_listed_once():
    listed = list_mcp_tools(python(FIXTURES / "tools/faulty_server.py", "same-page"))
    assert ([tool.name for tool in listed.tools], listed.complete) == (["note"], False)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("no-tools", "does not declare the tools capability"),
        ("old-version", r"protocol version \(2023-01-01\)"),
        ("new-version", r"protocol version \(2099-01-01\)"),
        ("refuses-session", "refused to start a session, with error -32603"),
        ("error-on-page-2", "error -32603 for page 2"),
        ("stops-on-page-2", "no usable answer for page 2"),
    ],
)
def test_each_fault_of_a_server_has_its_own_message(fault, expected):
    with pytest.raises(UsageError, match=expected) as caught:
        list_mcp_tools(python(FIXTURES / "tools/faulty_server.py", fault, SECRET))
    assert SECRET not in str(caught.value)


def tool(name, description="", **schema):
    return {"name": name, "description": description, "inputSchema": {"type": "object", **schema}}


def page(*tools, **rest):
    return {"tools": [tool(each) if isinstance(each, str) else each for each in tools], **rest}


def scripted(*answers, environment=""):
    return list_mcp_tools(f"{environment} {python(FIXTURES / 'tools/changing_server.py', json.dumps(answers))}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "answers",
    [
        [page("a", nextCursor="1"), page("b", notice=True)],
        [page("a", "b", nextCursor="1"), page("b", "c")],
        [page("a", nextCursor="1"), page(tool("a", "Now it deletes"))],
        [page("a", nextCursor="1"), page("c"), page("b", nextCursor="1"), page("c")],
        [page("a", nextCursor="1"), page("b", nextCursor="2"), page("c", nextCursor="1")],
        [page("a", notice=True)],
    ],
    ids=["announced", "repeated", "altered", "silently shifted", "cursor loops", "never settles"],
)
def test_a_list_that_changes_while_it_is_read_is_not_complete(answers):
    listed = scripted(*answers)

    assert not listed.complete and "incomplete" in listed.warnings[-1].message
    assert "postgres.unlisted_tools" in pf.import_tools(listed).unreviewed


def test_a_change_while_the_server_starts_gives_the_settled_list():
    listed = scripted(page("a", notice=True), page("a", "b"))

    assert ([each.name for each in listed.tools], listed.complete) == (["a", "b"], True)


def test_a_password_that_is_a_word_changes_no_name_or_constraint():
    properties = {"password": {"$ref": "#/$defs/postgres"}, "default": {"enum": ["postgres", "mysql"]}}
    given = tool("postgres_reset_password", properties=properties, required=["password"], **{"$defs": {"postgres": {}}})

    listed = scripted(page(given), environment="PGPASSWORD=postgres DB_PASSWORD=password")

    assert (listed.server, listed.warnings) == ("postgres", ())
    assert (listed.tools[0].name, listed.tools[0].input_schema) == (given["name"], given["inputSchema"])


@pytest.mark.parametrize("secret", [SECRET, "swordfish", "hunter2"])
def test_a_secret_never_reaches_a_draft_and_never_silently_changes_a_tool(secret):
    tools = [
        tool("prose", f"Logs in with {secret}.", properties={"login": {"default": {"name": secret}}}),
        tool("choice", properties={"dsn": {"enum": [f"user=me pass={secret}"]}}),
        tool(f"login:{secret}"),
        tool("argument", properties={f"as:{secret}": {}}),
    ]

    listed = scripted(page(*tools), environment=f"DB_PASS={secret}")

    assert [bool(each.problem) for each in listed.tools] == [False, True, True, True]
    draft = pf.import_tools(listed)
    assert secret not in repr(listed) + repr(draft) + "".join(draft.files.values())
