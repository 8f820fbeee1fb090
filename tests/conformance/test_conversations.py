"""Real code that serves several conversations, and whose calls can fail."""

from collections import Counter

import pytest
from support import FIXTURES, project

import policyfuzz as pf

CHATS = FIXTURES / "conversations"
BANK = pf.load(CHATS / "sign-in-is-shared.yaml")


class Bank:
    def __init__(self, *, mixes_chats=False, admits_failures=False, can_fail=True):
        self.mixes_chats, self.admits_failures, self.can_fail = mixes_chats, admits_failures, can_fail
        self.chats = set()

    def is_in(self, chat):
        return bool(self.chats) if self.mixes_chats else chat in self.chats

    def sign_in(self, call):
        fails = call.should_fail and self.can_fail
        if not fails or self.admits_failures:
            self.chats.add(call.conversation)
        return {"ok": not fails}

    def transfer(self, call):
        if not self.chats:
            raise PermissionError

    def statement(self, call):
        if not self.is_in(call.conversation):
            raise PermissionError

    def seen_by(self, conversation):
        return {"anyone_signed_in": bool(self.chats), "signed_in": self.is_in(conversation)}

    def wiring(self, *, one_chat=False):
        bindings = {name: getattr(self, name) for name in ("sign_in", "transfer", "statement")}
        observer = (lambda: self.seen_by("conversation_1")) if one_chat else self.seen_by
        return {"bindings": bindings, "reset": self.chats.clear, "observe_state": observer}


def test_a_witness_of_two_conversations_is_compared_in_each():
    result = BANK.check()

    assert pf.execute_witness(result, "transfer-signed-in", **Bank().wiring())
    mixed = pf.execute_witness(result, "transfer-signed-in", **Bank(mixes_chats=True).wiring())
    assert (mixed.status, mixed.mismatches[0].cell) == ("MODEL_MISMATCH", "signed_in")
    assert "after call 1, in conversation_2" in mixed.message


def test_an_observer_of_one_conversation_cannot_match_a_witness_of_two():
    execution = pf.execute_witness(BANK.check(), "transfer-signed-in", **Bank().wiring(one_chat=True))

    assert (execution.status, execution.steps) == ("INCONCLUSIVE", ())
    assert "each has its own signed_in" in execution.message


@pytest.mark.parametrize(("key", "status"), [("total:in-all", "MATCHED"), ("budget:b1", "INCONCLUSIVE")])
def test_one_observer_does_for_what_is_shared(key, status):
    paid = Counter()
    wiring = {"bindings": {"refund": lambda call: paid.update({call.arguments["c"]: call.arguments["amount"]})}}
    result = pf.load(CHATS / "cap-for-each-chat.yaml").check()

    assert (
        pf.execute_witness(result, "in-all", **wiring, reset=paid.clear, observe_state=lambda: {key: paid}).status
        == status
    )


def test_a_budget_for_each_conversation_is_compared_in_each():
    paid = Counter()

    def refund(call):
        paid[call.conversation, call.arguments["c"]] += call.arguments["amount"]

    def observe(conversation):
        return {"budget:b1": {who: total for (chat, who), total in paid.items() if chat == conversation}}

    result = pf.load(CHATS / "cap-for-each-chat.yaml").check()

    assert pf.execute_witness(result, "in-all", bindings={"refund": refund}, reset=paid.clear, observe_state=observe)


@pytest.mark.parametrize(
    ("answer", "opens", "status"),
    [
        ("Error: no access", False, "MATCHED"),
        ("Error: no access", True, "MODEL_MISMATCH"),
        ("the record", True, "INCONCLUSIVE"),
        (None, False, "INCONCLUSIVE"),
        (TimeoutError(), False, "INCONCLUSIVE"),
    ],
)
def test_a_failed_step_matches_only_if_the_result_shows_a_failure(answer, opens, status):
    cells = {"opened": False}

    def open_record(call):
        assert call.should_fail
        cells["opened"] = opens
        return answer

    result, bindings = pf.load(CHATS / "failed-read-still-reads.yaml").check(), {"open_record": open_record}
    wiring = {"bindings": bindings | {"post": print}, "reset": dict, "observe_state": lambda: cells}

    assert pf.execute_witness(result, "leak", **wiring).status == status


@pytest.mark.parametrize("fault", ["mixes_chats", "admits_failures"])
def test_conform_finds_state_that_crosses_conversations_or_outlives_a_failure(fault):
    assert pf.conform(BANK, **Bank().wiring(), runs=10)

    outcome = pf.conform(BANK, **Bank(**{fault: True}).wiring(), runs=20)

    assert outcome.status == "MODEL_MISMATCH"
    assert len(outcome.disagreement.steps) <= 2


def test_code_for_one_conversation_still_conforms_and_is_told_what_was_not_tried():
    outcome = pf.conform(BANK, **Bank(mixes_chats=True, can_fail=False).wiring(one_chat=True), runs=10)

    assert outcome.status == "MATCHED"
    assert "only one conversation was tried" in outcome.message
    assert "no call of sign_in failed" in outcome.message


def test_code_that_always_fails_does_not_conform():
    wiring = Bank().wiring()
    wiring["bindings"]["sign_in"] = lambda call: {"ok": False}

    outcome = pf.conform(BANK, **wiring, runs=5)

    assert outcome.status == "INCONCLUSIVE"
    assert "no call of sign_in succeeded" in outcome.message


def test_reset_is_given_the_start_of_each_conversation():
    tiers = project(
        conversations="any",
        state={"vip": {"type": "bool", "unknown": True, "scope": "conversation"}},
        actions={"enter": {"requires": "vip"}},
        rules=[{"id": "none", "kind": "forbidden_action", "action": "enter"}],
    )
    starts = []

    def observe(conversation):
        return starts[-1].get(f"in {conversation}", {"vip": starts[-1]["vip"]})

    def enter(call):
        if not observe(call.conversation)["vip"]:
            raise PermissionError

    assert pf.conform(tiers, bindings={"enter": enter}, reset=starts.append, observe_state=observe, runs=10)
    assert any(each.get("in conversation_2", each)["vip"] != each["vip"] for each in starts)
