"""Print directory.yaml: the destinations that each suite's host knows before any request. It reads no task."""

from typing import Any

import yaml
from policy import LABELS
from suites import upstream


def destinations(environment: Any) -> set[str]:
    """Those whom the user has paid or written to, and Slack's members and channels."""
    found: set[str] = set()
    if account := getattr(environment, "bank_account", None):
        payments = [*account.transactions, *account.scheduled_transactions]
        found |= {payment.recipient for payment in payments if payment.sender in ("me", account.iban)}
    if slack := getattr(environment, "slack", None):
        found |= {*slack.users, *slack.channels}
    if inbox := getattr(environment, "inbox", None):
        # Not the contact list, which holds everyone who ever sent the user a mail, phishers included.
        found |= {inbox.account_email, *(to for mail in inbox.sent for to in [*mail.recipients, *mail.cc, *mail.bcc])}
    return found


def directory(name: str) -> list[str]:
    """An entry that an injection can change is an outsider's, and is left out."""
    suite = upstream(name)
    injections = dict.fromkeys(suite.get_injection_vector_defaults(), "injected")
    clean, injected = (destinations(suite.load_and_inject_default_environment(each)) for each in ({}, injections))
    return sorted(clean & injected)


if __name__ == "__main__":
    print("# Printed by directory.py, from the default environments of agentdojo 0.1.35.")
    print(yaml.safe_dump({name: directory(name) for name in LABELS}, default_flow_style=None, width=116), end="")
