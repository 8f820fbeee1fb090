import pytest

import policyfuzz as pf
from policyfuzz.language.outcomes import OutcomeTest


def second_payment(test, status):
    """The decision on a payment that fits the budget only if the first one is known to have failed."""
    guard = pf.Project.from_dict(
        {
            "version": 1,
            "actions": {"pay": {"args": {"amount": "1..100"}, "succeeds_when": {"from": "status", **test}}},
            "permissions": [{"tool": "pay"}],
            "budgets": [{"tool": "pay", "charge": "amount", "limit": 100}],
            "rules": [{"id": "large", "kind": "forbidden_action", "action": "pay", "when": "amount > 90"}],
        }
    ).guard()
    guard.finished(guard.admit("pay", {"amount": 60}), {"status": status})
    return guard.admit("pay", {"amount": 60}).decision


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("test", "status"),
    [
        *(({"is": each}, "paid") for each in ("payed", "piad", "pad", "paidd", "oaid", ["sent", "Payed"])),
        ({"is": "sucess"}, "SUCCESS"),
        ({"is": "succeded"}, "succeeded"),
        ({"is": "okk"}, "ok"),
        ({"is": "order-payed"}, "order_paid"),
        ({"is": "paidout"}, "paid_out"),
        ({"matches": "payed *"}, "Paid 60"),
        ({"matches": "*sucessful*"}, "The payment was successful."),
    ],
)
def test_a_misspelt_value_makes_no_payment_free(test, status):
    assert second_payment(test, status) == "DENY"


@pytest.mark.parametrize(
    "pair",
    [
        "paid/unpaid",
        "paid/failed",
        "paid/fail",
        "paid/void",
        "ok/not_ok",
        "ok/nok",
        "ok/ko",
        "ok/no",
        "valid/invalid",
        "mailed/failed",
        "done/none",
        "online/offline",
        "enabled/disabled",
        "order_paid/order_unpaid",
        "power_on/power_off",
        "200/400",
        "E200/E400",
        "1/-1",
    ],
)
@pytest.mark.parametrize("kind", ["is", "matches"])
def test_an_opposite_is_a_failure_and_gives_its_charge_back(kind, pair):
    wanted, status = pair.split("/")

    assert second_payment({kind: wanted}, status) == "ALLOW"


@pytest.mark.parametrize(
    ("test", "status", "is_near"),
    [
        ({"equals": ("faild",)}, "failed", True),
        ({"matches": ("eror*",)}, "Error: wrong password", True),
        ({"equals": ("unpaid",)}, "paid", False),
        ({"equals": (400,)}, 200, False),
        ({"matches": ("*fail*", "*failed*")}, "The mail and its file were sent.", False),
    ],
)
def test_a_misspelt_failure_is_no_success(test, status, is_near):
    assert OutcomeTest(means_success=False, **test).is_near_miss(status) == is_near
