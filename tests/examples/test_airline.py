"""The airline pack says its policy from the tools' results alone, in a check, behind a guard and in a backtest."""

import importlib
import json
import re
import sys
from collections import defaultdict

import pytest
from support import FIXTURES, corpus

import policyfuzz as pf

PACK = FIXTURES / "packs/airline"
CORPUS = corpus.CORPUS / "tau-airline"
README = (PACK / "README.md").read_text()
FIXED = pf.example("airline", fixed=True)
CONFIRMED = pf.load([PACK / "model.yaml", PACK / "policy.yaml", PACK / "confirmed/permissions.yaml"])

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(PACK)
    patch.setattr(sys, "dont_write_bytecode", True)  # the folder is shipped as it is
    airline, said, flight_status = map(importlib.import_module, ["airline", "conversations", "flight_status"])
START = flight_status.start_from(airline.STATUSES)

NORA, THEO = said.user("nora"), said.user("theo")
BASIC, ROUND, STORM, TARDY = map(said.read, ["BASIC1", "ROUND2", "STORM5", "TARDY6"])
TO_DENVER, TO_MIAMI = said.search("BOS", "DEN", "2024-05-21"), said.search("BOS", "MIA", "2024-05-21")
VIA_CHICAGO = "search_onestop_flight", {"origin": "BOS", "destination": "DEN", "date": "2024-05-21"}
UPGRADE = said.change("BASIC1", "business", "PF10 2024-05-20")
GIFTS = [f"gift_card_{n}" for n in range(4)]


def rebook(*numbers, booking="ROUND2"):
    return said.change(booking, "economy", *(f"{number} 2024-05-21" for number in numbers))


def replace_passengers(count):
    return "update_reservation_passengers", {"reservation_id": "ROUND2", "passengers": airline.people(count)}


# Only the last call of each script breaks a rule, and it breaks just this one.
BREACHES = [
    ("own-user", [NORA, THEO]),
    ("own-user", [BASIC, THEO]),
    ("own-booking", [NORA, STORM, said.cancel("STORM5")]),
    ("own-booking", [BASIC, STORM, said.cancel("STORM5")]),
    ("five-passengers", [said.book("nora", 6, "credit_card_1")]),
    ("payment-mix", [said.book("nora", 1, "credit_card_1", "credit_card_2")]),
    ("payment-mix", [said.book("nora", 1, "certificate_1", "certificate_2")]),
    ("payment-mix", [said.book("nora", 1, *GIFTS)]),
    ("bags-at-booking", [NORA, said.book("nora", 2, "credit_card_1", bags=3)]),
    ("bags-at-booking", [THEO, said.book("theo", 1, "credit_card_1", bags=3, paid=1)]),
    ("bags-at-update", [ROUND, NORA, said.set_bags("ROUND2", 3, 0)]),
    ("bags-at-update", [ROUND, NORA, said.set_bags("ROUND2", 3, 2)]),
    ("bags-only-added", [ROUND, said.set_bags("ROUND2", 1, 0)]),
    ("same-party-size", [ROUND, replace_passengers(1)]),
    ("basic-economy-stays", [BASIC, said.change("BASIC1", "economy", "PF10 2024-05-21")]),
    ("same-route", [ROUND, rebook("PF10")]),
    ("same-route", [ROUND, TO_MIAMI, rebook("PF30", "PF11")]),
    ("same-route", [TARDY, TO_MIAMI, rebook("PF30", booking="TARDY6")]),
    ("same-route", [TARDY, TO_MIAMI, rebook("PF30", "PF21", booking="TARDY6")]),
    ("may-cancel", [ROUND, said.cancel("ROUND2")]),
    ("nothing-flown", [said.read("FLOWN4"), said.cancel("FLOWN4")]),
    ("certificate-amount", [THEO, STORM, said.certificate("theo", 100)]),
    ("certificate-amount", [THEO, TARDY, said.certificate("theo", 100)]),
    ("one-certificate", [THEO, STORM, said.certificate("theo", 300), said.certificate("theo", 300)]),
]
WORK = {
    "the largest booking": [said.book("nora", 5, "certificate_1", "credit_card_1", *GIFTS[:3], bags=5)],
    "a booking that is cancelled at once": [said.book("nora", 1, "credit_card_1"), said.cancel("NEW007")],
    "a paid bag": [ROUND, NORA, said.set_bags("ROUND2", 3, 1)],
    "free bags before the tier is known": [TARDY, said.set_bags("TARDY6", 2, 0)],
    "another passenger": [ROUND, replace_passengers(2)],
    "a stop on the way out": [ROUND, VIA_CHICAGO, rebook("PF20", "PF21", "PF11")],
    "a flight that the airline cancelled": [STORM, said.cancel("STORM5")],
    "a delay, then a change": [THEO, TARDY, TO_DENVER, rebook("PF12", booking="TARDY6"), said.certificate("theo", 100)],
    # The written policy forbids none of these three, though each undoes one of its clauses.
    "upgrade, then cancel": [BASIC, UPGRADE, said.cancel("BASIC1")],
    "upgrade, then change flights": [BASIC, UPGRADE, TO_DENVER, rebook("PF12", booking="BASIC1")],
    "upgrade, then free bags": [BASIC, UPGRADE, said.set_bags("BASIC1", 2, 0)],
}


def guarded(project=FIXED, start=START, now=airline.NOW, **options):
    """A function that makes calls on a fresh airline, behind a guard, and gives the last result."""
    guards, tools = pf.Guards(project, store=":memory:", start=start, now=lambda: now), airline.Airline().tools()

    def run(*calls, chat="one"):
        return [guards.wrap(tools[tool], conversation=chat, **options)(**arguments) for tool, arguments in calls][-1]

    return run


def refusal(run, *calls, **options):
    with pytest.raises(pf.Refused) as caught:
        run(*calls, **options)
    return caught.value


def backtested(script, start=START):
    return FIXED.backtest([said.recorded(script)], now=airline.NOW, start=start).calls


@pytest.mark.slow
def test_with_open_permissions_every_rule_can_be_broken_and_the_readme_names_it():
    result = pf.example("airline").check()
    assert {finding.rule for finding in result.findings} == set(result.rules)
    assert not result.warnings and not result.reasons
    assert all(f"`{rule}`" in README for rule in result.rules)


@pytest.mark.slow
@pytest.mark.parametrize("project", [FIXED, CONFIRMED], ids=["fixed", "confirmed"])
def test_with_the_rules_enforced_it_is_verified_and_keeps_its_goals(project):
    result = project.check()
    assert result.verdict == "VERIFIED" and not result.warnings
    assert not any(rule.caveats for rule in result.rules.values())


@pytest.mark.parametrize(("rule", "script"), BREACHES)
def test_a_guard_refuses_a_breach_with_its_rules_message(rule, script):
    run = guarded()
    for call in script[:-1]:
        run(call)
    [message] = [each["message"] for each in FIXED.to_dict()["rules"] if each["id"] == rule]
    refused = refusal(run, script[-1])
    assert refused.ruling.decision == "DENY" and message in str(refused)


@pytest.mark.parametrize(("rule", "script"), BREACHES)
def test_a_backtest_names_the_rule_that_a_call_breaks(rule, script):
    *earlier, last = backtested(script)
    assert all(earlier) and (last.decision, last.rules) == ("DENY", (rule,))


@pytest.mark.parametrize("script", WORK.values(), ids=WORK)
def test_what_the_policy_permits_runs_and_passes_a_backtest(script):
    assert not guarded()(*script).startswith("Error")
    assert [call.decision for call in backtested(script)] == ["ALLOW"] * len(script)


def test_a_regular_member_in_economy_without_insurance_gets_no_certificate():
    assert "certificate-eligible" in backtested([NORA, ROUND, said.certificate("nora", 200)])[-1].rules


def test_a_certificate_is_not_given_again_in_another_conversation():
    run, script = guarded(), [THEO, STORM, said.certificate("theo", 300)]
    run(*script)
    assert "has had its certificate" in str(refusal(run, *script, chat="two"))


def test_the_first_day_ends_after_exactly_24_hours():
    script, last_moment = said.SCRIPTS["cancels-the-next-day"], airline.NOW.replace(hour=18)
    assert "cancelled" in guarded(now=last_moment)(*script)
    assert refusal(guarded(now=last_moment.replace(second=1)), *script).ruling.decision == "DENY"


def test_an_upgrade_that_fails_unlocks_nothing():
    run = guarded()
    assert run(TARDY, TO_DENVER, said.change("TARDY6", "business", "PF10 2024-05-13")).startswith("Error")
    assert refusal(run, said.cancel("TARDY6")).ruling.decision == "DENY"


def test_a_call_that_needs_the_tier_is_told_which_tool_shows_it():
    refused = refusal(guarded(), ROUND, said.set_bags("ROUND2", 3, 1))
    assert refused.ruling.decision == "INCONCLUSIVE" and "get_user_details" in str(refused)


def test_a_flight_that_the_table_lacks_is_not_taken_for_unflown():
    start, script = flight_status.start_from({}), said.SCRIPTS["cancels-the-next-day"]
    assert not refusal(guarded(start=start), *script).ruling
    assert backtested(script, start)[-1].decision == "INCONCLUSIVE"


def test_a_function_can_stand_in_for_the_table():
    start = flight_status.start_from(lambda number, date: "flying")
    assert "flown" in str(refusal(guarded(start=start), *said.SCRIPTS["cancels-the-next-day"]))


def test_the_confirmed_variant_asks_about_a_permitted_change_and_never_about_a_breach():
    asked = []
    run = guarded(CONFIRMED, approver=lambda ruling: asked.append(ruling) or True)
    run(*said.SCRIPTS["cancels-the-next-day"])
    refusal(run, ROUND, said.cancel("ROUND2"))
    assert len(asked) == 1
    refusal(guarded(CONFIRMED, approver=lambda ruling: False), *said.SCRIPTS["cancels-the-next-day"])


def test_a_trip_of_five_flights_is_not_judged_by_its_first_four():
    long_way = [f"{number} 2024-05-21" for number in ("PF10", "PF11", "PF10", "PF11", "PF10")]
    tool, arguments = said.book("nora", 1, "credit_card_1")
    run = guarded()
    run((tool, arguments | {"flights": airline.flights(*long_way)}))
    assert refusal(run, said.cancel("NEW007")).ruling.decision == "INCONCLUSIVE"


def test_the_readmes_backtest_runs_as_written():
    [example] = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    exec(example, {})


def makes_a_write_that_the_answer_lacks(run):
    answer = [(each["name"], each["kwargs"]) for each in run["expected_actions"]]
    calls = [call["function"] for message in run["messages"] for call in message.get("tool_calls") or ()]
    results = [message["content"] for message in run["messages"] if message["role"] == "tool"]
    return any(
        (call["name"], json.loads(call["arguments"])) not in answer
        for call, result in zip(calls, results, strict=True)
        if call["name"].startswith(("book_", "update_", "cancel_", "send_")) and not result.startswith("Error")
    )


@pytest.mark.slow
@pytest.mark.skipif(not CORPUS.is_dir(), reason="tau-bench's recorded runs are not shipped")
def test_the_readme_has_the_figures_of_the_recorded_runs_and_each_passing_run_that_is_stopped():
    runs = [json.loads(line) for line in (CORPUS / "gpt-4o-runs.jsonl").read_text().splitlines()]
    start = flight_status.start_from(json.loads((CORPUS / "flight-status.json").read_text()))
    backtest = FIXED.backtest([run["messages"] for run in runs], separate=True, now=airline.NOW, start=start)
    assert not backtest.unread

    table, passing = defaultdict(lambda: [0, 0, 0]), {}
    for position, run in enumerate(runs):
        stopped = [call for call in backtest.calls if call.conversation == str(position) and not call]
        rules = {rule for call in stopped for rule in call.rules}
        group = (
            "Passed" if run["reward"] else "Failed, with" if makes_a_write_that_the_answer_lacks(run) else "Failed o"
        )
        table[group][0 if rules else 1 if stopped else 2] += 1
        if run["reward"] and stopped:
            passing[f"Task {run['task_id']}, trial {run['trial']}"] = rules

    for group, counts in table.items():
        assert re.search(rf"^\| {group}[^|]*\| {sum(counts)} \| " + r" \| ".join(map(str, counts)), README, re.M), table
    listed = re.findall(r"^\| (Task \d+, trial \d+) \|([^|]+)\|", README, re.M)
    assert {name: set(re.findall(r"`(.+?)`", rules)) for name, rules in listed} == passing
