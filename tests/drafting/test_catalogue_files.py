"""The catalogue's files are well formed, and label every tool of the real servers' lists."""

import json
from collections import Counter

import pytest
from support import ROOT
from support.corpus import CORPUS

import policyfuzz as pf
from policyfuzz.documents.reader import read_file
from policyfuzz.drafting.catalogue import catalogued_servers

FILES = sorted((ROOT / "policyfuzz" / "data" / "catalogue").glob("*.yaml"))
LISTS = CORPUS / "servers"
READS = {"reads_untrusted", "reads_private", "reads_by_visibility", "reads_files"}
CHANGES = {"sends", "stores", "writes_by_visibility", "writes_files", "destroys"}
needs_lists = pytest.mark.skipif(not LISTS.is_dir(), reason="needs the tool lists of real servers")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_has_no_mistyped_term_and_labels_each_tool_once(path):
    """A mistyped key or term would be passed over, and its tools would look harmless."""
    data = read_file(path).data
    assert data.keys() - {"visibility_is_audience", "hinted"} == {"title", "packages", "urls", "groups"}
    assert data["packages"]
    assert data.get("hinted", {}).keys() <= {"destructive", "open_world", "not_read_only"}
    assert all(set(names) <= catalogued_servers()[path.stem].tools.keys() for names in data.get("hinted", {}).values())
    for group in data["groups"]:
        assert group.keys() - {"money", "usually_outside"} == {"why", "does", "tools"}
        assert set(group["does"]) <= READS | CHANGES
    assert set(Counter(name for group in data["groups"] for name in group["tools"]).values()) == {1}


def test_no_two_servers_share_a_package_or_an_address():
    names = [name for server in catalogued_servers().values() for name in [*server.packages, *server.urls]]
    assert len(names) == len(set(names))


@needs_lists
@pytest.mark.parametrize("path", sorted(LISTS.glob("*.json")), ids=lambda path: path.stem)
def test_every_tool_of_a_real_list_is_labelled(path):
    names = {tool["name"] for tool in json.loads(path.read_text(encoding="utf-8"))["tools"]}
    assert names
    assert names <= catalogued_servers()[path.stem].tools.keys()


@needs_lists
def test_sql_on_neon_is_a_finding_although_its_server_calls_it_closed_to_the_world():
    tools = json.loads((LISTS / "neon.json").read_text(encoding="utf-8"))["tools"]
    assert next(tool for tool in tools if tool["name"] == "run_sql")["annotations"]["openWorldHint"] is False

    draft = pf.import_tools(servers={"neon": tools}, prompt="owner")
    only_sql = draft.project.deny([tool["name"] for tool in tools if tool["name"] != "run_sql"])

    assert [finding.rule for finding in only_sql.check().findings] == ["steered-leak", "steered-destruction"]
