import signal

import pytest
from support import case, family, project

import policyfuzz as pf
from policyfuzz.checking.check import check
from policyfuzz.checking.run import Clock
from policyfuzz.checking.settings import Settings
from policyfuzz.system import monitors


class InterruptedClock(Clock):
    """Sends a real SIGINT at a chosen checkpoint."""

    def __init__(self, after):
        super().__init__()
        self.remaining = after

    def checkpoint(self):
        self.remaining -= 1
        if self.remaining == 0:
            signal.raise_signal(signal.SIGINT)
        super().checkpoint()


@pytest.fixture
def default_sigint():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.slow
def test_an_interrupt_at_any_moment_keeps_what_was_found_and_is_never_a_pass(default_sigint):
    for name in ("history-not-in-state", "verified-transfers"):
        spec, findings = case(name).spec, set()
        for moment in range(1, 500):
            result = check(spec, Settings(), clock := InterruptedClock(moment))
            if clock.remaining > 0:
                break
            assert "INTERRUPTED" in result.reasons
            assert result.verdict == ("COUNTEREXAMPLE" if result.findings else "INCONCLUSIVE")
            findings.add(len(result.findings))
        assert findings == set(range(len(result.findings) + 1))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_hopeless_search_says_which_limit_and_how_to_raise_it(tmp_path):
    result = family(tmp_path, "desk", 40).check(engine="explicit", effort=0.005)

    assert (result.verdict, result.reasons) == ("INCONCLUSIVE", ["MAX_WORK"])
    assert "raise --effort" in repr(result)
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        result.assert_verified()
    assert not result


def test_slicing_proves_what_listing_could_not(tmp_path):
    result = family(tmp_path, "tickets", 40).check(engine="explicit")

    result.assert_verified()
    assert (len(result.witness("all_paid")), result.witness("all_paid").shortest) == (120, True)


def test_states_wider_than_a_word_are_counted_exactly():
    chain = {f"go{i}": {"requires": f"on[{i - 1}]" if i else True, "effects": f"on[{i}] = true"} for i in range(200)}
    wide = project(
        state={"on": {"type": "bool", "per": "0..199"}},
        actions=chain,
        rules=[{"id": "r", "kind": "forbidden_state", "when": "on[199] and not on[0]"}],
    )

    result = wide.check(engine="explicit", reduce=False)

    assert (result.verdict, result.stats["states"], set(result.stats["states_per_depth"])) == ("VERIFIED", 201, {1})


def test_actions_never_enabled_are_listed_with_the_cause():
    result = project(
        state={"ready": "bool"},
        actions={"look": {}, "banned": {}, "stuck": {"requires": "ready"}, "dear": {"cost": 9}},
        permissions=[{"role": "agent", "tool": ["look", "stuck", "dear"]}],
        budgets=[{"limit": 5}],
        rules=[{"id": "r", "kind": "forbidden_action", "action": "banned"}],
    ).check()

    assert result.never_enabled == ["banned", "stuck", "dear"]
    assert [result.coverage[name].why_not.split()[1] for name in result.never_enabled] == [
        "permitted",
        "requires",
        "over",
    ]


def test_out_of_range_comes_with_its_path():
    steps = case("counter-overflows").check().witness("OUT_OF_RANGE").steps

    assert [step.refusal for step in steps] == [None, None, None, "OUT_OF_RANGE"]


def test_a_path_that_the_simulator_rejects_is_an_internal_error(monkeypatch):
    monkeypatch.setattr(monitors, "_monitor", lambda rule, call: int(rule.kind == "forbidden_action"))

    with pytest.raises(pf.InternalError, match="no-large-refund"):
        case("split-refund").check()


@pytest.mark.parametrize(
    "settings", [{"max_dept": 3}, {"max_states": 0}, {"engine": "fast"}, {"timeout": float("nan")}]
)
def test_a_mistyped_setting_is_refused(settings):
    with pytest.raises(pf.UsageError):
        case("split-refund").check(**settings)


def test_asking_for_a_missing_witness_says_why():
    result = case("split-refund").check()

    with pytest.raises(pf.UsageError, match="it is VERIFIED"):
        result.witness("no-large-refund")
    with pytest.raises(pf.UsageError, match="did you mean 'refund-exposure'"):
        result.witness("refund-exposur")


def test_every_public_name_loads():
    assert all(getattr(pf, name) for name in pf.__all__)


def test_a_finding_keeps_its_id_when_another_is_fixed():
    leak = case("public-issue-leak").to_dict()
    before = {finding.rule: finding.id for finding in pf.Project.from_dict(leak).check().findings}
    leak["permissions"].append({"tool": "read_repo", "resource": "repo/public", "effect": "deny"})

    (left,) = pf.Project.from_dict(leak).check().findings

    assert left.id == before[left.rule] == "PF-000002"


def test_compiling_counts_against_the_limit_on_work():
    bank = project(
        types={"account": "1..1000"},
        state={"balance": {"type": "0..9", "per": "account"}},
        actions={"move": {"args": {"a": "account", "b": "account"}, "effects": "balance[b] = balance[a]"}},
        rules=[{"id": "r", "kind": "forbidden_state", "when": "balance[1] > 0"}],
    )

    assert bank.check(effort=0.01).reasons == ["MAX_WORK"]


@pytest.mark.parametrize(
    ("amounts", "tools", "status"), [("1..70", "*", "REACHABLE"), ("1..999999", "pay", "UNREACHABLE")]
)
def test_an_approver_can_mind_a_rule_with_many_keys(amounts, tools, status):
    result = project(
        actions={name: {"args": {"n": amounts}} for name in ("ok", "pay")},
        permissions=[{"tool": tools}, {"tool": "pay", "effect": "ask"}],
        rules=[{"id": "r", "kind": "approval_required", "action": "pay", "approved_by": "ok", "independent": False}],
        goals=[{"id": "g", "workflow": [{"action": "pay", "when": f"n == {n}"} for n in (1, 2)]}],
    ).check()

    assert (result.rules["r"].status, result.goals["g"].status) == ("VERIFIED", status)
