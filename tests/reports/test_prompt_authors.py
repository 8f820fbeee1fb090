"""What reports say of who writes the prompt."""

import pytest
from support.tool_list import OFFICE

import policyfuzz as pf
from policyfuzz.reports.formats import FORMATS

SAID = {"anyone": "Anyone may write the prompt", "owner": "The owner writes the prompt"}


@pytest.mark.parametrize("author", SAID)
def test_every_format_says_who_is_assumed_to_write_the_prompt(run, author):
    pf.import_tools(OFFICE, prompt=author, output="d")

    for name in FORMATS:
        assert SAID[author] in run("test", "d", "--format", name).out, name


def test_a_repair_says_it_too():
    assert SAID["owner"] in repr(pf.import_tools(OFFICE, prompt="owner").project.repair())
