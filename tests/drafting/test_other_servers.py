"""The rules for unknown tools hold on kinds of server that the catalogue lacks, whatever the hints say."""

import re

import pytest
from support.corpus import OURS

from policyfuzz.documents.reader import read_file
from policyfuzz.drafting.guesses import guess_for
from policyfuzz.formats.tools.reader import read_tools

SENDS, UNTRUSTED = {"sends", "writes_by_visibility"}, {"reads_untrusted", "reads_by_visibility"}
CHANGES = SENDS | {"stores", "writes_files", "destroys"}
OUR_OWN_SERVICE = {"openWorldHint": False}
SAYS_HARMLESS = OUR_OWN_SERVICE | {"readOnlyHint": True, "destructiveHint": False}
SERVERS = read_file(OURS / "other-servers.yaml").data


def labelled(*labels):
    """A parameter for each tool with one of the labels: a function from hints to what the tool is taken to do."""

    def case(server, signature, description):
        name, *arguments = re.findall(r"[\w=|]+", signature)
        properties = {
            key: {"type": "string"} | ({"enum": choices.split("|")} if choices else {})
            for key, _, choices in (each.partition("=") for each in arguments)
        }
        listed = {"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}}
        return pytest.param(
            lambda hints: guess_for(read_tools([listed | {"annotations": hints}]).tools[0], server).does, id=name
        )

    found = ((server, tools.get(label, {})) for server, tools in SERVERS.items() for label in labels)
    return pytest.mark.parametrize("does", [case(server, *each) for server, tools in found for each in tools.items()])


@labelled("runs")
def test_what_runs_sql_code_or_commands_may_do_anything(does):
    for hints in ({}, SAYS_HARMLESS):
        assert does(hints) >= {"reads_untrusted", "reads_private", "sends", "destroys"}


@labelled("text")
def test_no_hint_makes_stored_text_trusted(does):
    for hints in ({}, OUR_OWN_SERVICE, SAYS_HARMLESS):
        assert does(hints) & UNTRUSTED


@labelled("text", "reads")
def test_a_read_neither_sends_nor_destroys(does):
    for hints in ({}, SAYS_HARMLESS, {"readOnlyHint": True, "openWorldHint": True}):
        assert not does(hints) & CHANGES


@labelled("sends")
def test_no_hint_hides_a_send(does):
    for hints in ({}, OUR_OWN_SERVICE):
        assert does(hints) & SENDS


@labelled("destroys")
def test_a_lasting_change_is_found_without_hints(does):
    assert "destroys" in does({})


@labelled("adds")
def test_what_only_adds_does_not_destroy(does):
    assert does({}) & {"stores", "destroys"} == {"stores"}
