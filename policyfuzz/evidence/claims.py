"""Hold what a report claims against what was recomputed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from policyfuzz.base.codes import UNTRUSTED
from policyfuzz.base.errors import EvidenceError
from policyfuzz.checking.result import Check
from policyfuzz.checking.witnesses.witness import Subject, Witness, confirm
from policyfuzz.language.spec import Spec
from policyfuzz.simulator.steps import Call

UNDECIDED = ("INCONCLUSIVE", "UNKNOWN")
_ABSENT = "nothing"


def false_claim(field: str, claimed: object, actual: object) -> EvidenceError:
    return EvidenceError(f"the evidence is false: {field} says {repr(claimed)[:120]}, but it is {repr(actual)[:120]}")


def require_same(field: str, claimed: Any, actual: Any) -> None:
    """Names the first field that differs. True is not 1 here."""
    if isinstance(claimed, dict) and isinstance(actual, dict):
        for key in {**actual, **claimed}:
            if (key in claimed) != (key in actual):
                raise false_claim(f"{field}.{key}", claimed.get(key, _ABSENT), actual.get(key, _ABSENT))
            require_same(f"{field}.{key}", claimed[key], actual[key])
    elif isinstance(claimed, list) and isinstance(actual, list) and len(claimed) == len(actual):
        for index, pair in enumerate(zip(claimed, actual, strict=True)):
            require_same(f"{field}[{index}]", *pair)
    elif type(claimed) is not type(actual) or claimed != actual:
        raise false_claim(field, claimed, actual)


def require_statuses(field: str, claimed: Mapping[str, str], checks: Mapping[str, Check], cut_off: bool) -> list[str]:
    """Other engines may decide more, or less. Gives the ids whose claim could not be confirmed."""
    require_same(field, sorted(claimed), sorted(checks))
    unconfirmed = []
    for key, check in checks.items():
        limited = set(check.reasons) - UNTRUSTED
        if claimed[key] != check.status and not (claimed[key] in UNDECIDED and cut_off):
            if not check.reasons or len(limited) < len(check.reasons):
                raise false_claim(f"{field}.{key}", claimed[key], str(check.status))
            unconfirmed.append(key)
    return unconfirmed


def require_witness(
    field: str, spec: Spec, kind: Subject, check: Check, calls: Sequence[Call], shortest: bool
) -> Witness:
    witness = confirm(spec, kind, check.id, calls, shortest)
    if witness is None:
        raise EvidenceError(f"the evidence is false: the calls of {field} are no witness for {kind} {check.id!r}")
    if shortest and check.witness and len(check.witness) < len(calls):
        raise false_claim(f"the length of {field}", len(calls), len(check.witness))
    return witness
