"""Our decisions, held to those that scripts/record_client.py saw a real Claude Code make."""

import json

import pytest
from support.observations import OBSERVED, lay_out, moved, our_decisions, sessions

from policyfuzz.claude_code.settings import CLIENT_VERSION

DOCUMENTS = {path.stem: json.loads(path.read_bytes()) for path in sorted(OBSERVED.glob("*.json"))}
SESSIONS = [
    pytest.param(session, id=f"{name}-{session[0].get('session', session[0]['id'])}")
    for name, document in DOCUMENTS.items()
    for session in sessions(document)
]


@pytest.mark.parametrize("session", SESSIONS)
def test_we_decide_as_the_client_did(session, tmp_path, monkeypatch):
    cases = [moved(each, tmp_path) for each in session]
    lay_out(tmp_path, cases)
    monkeypatch.setenv("HOME", str(tmp_path / "home/user"))

    differences = [
        f"{case['id']} {case['input']}: we say {ours}, and the client said {case['expected']}"
        for case, ours in zip(session, our_decisions(tmp_path, cases), strict=True)
        if ours != case["expected"]
    ]

    assert not differences, "\n".join(differences)


def test_the_version_that_we_state_is_the_one_observed():
    assert {document["client_version"] for document in DOCUMENTS.values()} == {CLIENT_VERSION}
