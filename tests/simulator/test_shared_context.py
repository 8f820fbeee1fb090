"""Actors that see one conversation."""

import itertools

import pytest
from support import naive
from support.generate import valid_project
from support.seeds import seeded

import policyfuzz as pf

DESK = """
version: 1
actors:
  triage: {roles: triage}
  billing: {roles: billing, shares_context: triage}
stores:
  tickets: {labels: untrusted}
  ledger: {labels: private}
  mail: {external: true}
actions:
  read_ticket: {by: triage, reads: tickets}
  read_ledger: {by: billing, reads: ledger}
  reply: {by: triage, writes: mail}
  close_account: {by: billing}
rules:
  - {id: leak, kind: sensitive_data_flow, label: private, influenced_by: untrusted}
  - {id: steered, kind: forbidden_action, action: close_account, when: holds("untrusted")}
  - {id: both, kind: forbidden_state, when: 'holds("private", "triage") and holds("untrusted", "billing")'}
"""


def test_what_one_reads_the_other_holds_at_its_very_next_call():
    result = pf.loads(DESK).check()

    assert {key: len(check.witness) for key, check in result.rules.items()} == {"leak": 3, "steered": 2, "both": 2}
    assert "with billing" in result.flow_graph("leak").dot
    assert pf.loads(DESK.replace(", shares_context: triage", "")).check().verdict == "VERIFIED"


def test_a_repair_stops_the_harm_across_the_two():
    repair = pf.loads(DESK).repair(keep="work")

    assert repair.project.check().verdict == "VERIFIED"
    assert not repair.project.simulator().replay(["read_ledger", "reply", "close_account"]).broken


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("shares_context: triag", "triage"),
        ("shares_context: billing", "has none of its own"),
        ("shares_context: triage, context: private", "give those labels to 'triage'"),
    ],
)
def test_a_misuse_is_an_error_with_its_line(written, message):
    with pytest.raises(pf.ProjectError, match=message) as caught:
        pf.loads(DESK.replace("shares_context: triage", written))

    assert caught.value.diagnostics[0].where.line == 5


@seeded(15, witness=0.25, proof=0.45)
def test_the_engines_agree_with_the_naive_search(seed, tally):
    for number in itertools.count():
        data = valid_project(f"shared {seed}/{number}").to_dict()
        if "stores" not in data or "bot" not in data["actors"]:
            continue
        data["actors"]["bot"]["shares_context"] = "ann"
        project = pf.Project.from_dict(data)
        try:
            expected = naive.answers(project.spec)
        except naive.TooLargeError:
            continue
        break

    for engine in ("auto", "symbolic"):
        assert naive.summary(project.check(engine=engine)) == expected, data
    tally(*naive.kinds_of_answer(expected))
