"""The result as JUnit XML: one test for each rule and goal, and one for the run as a whole."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from xml.etree import ElementTree as Xml

from policyfuzz.base.ci_commands import inert_markup
from policyfuzz.base.text import printable
from policyfuzz.checking.result import Result
from policyfuzz.reports import positions, wording
from policyfuzz.reports.alerts import Alert, alerts, notes, step_line

TIME = "0"  # readers expect a time, and a measured one would make each report differ from the last


def document(result: Result) -> str:
    """Whatever is undecided is an error: a skip would show green.

    The attributes are those that Jenkins xUnit's junit-10.xsd allows. It refuses a report that has any other.
    """
    spec = result.spec
    prefix = f"policyfuzz.{spec.id}" if spec.id else "policyfuzz"
    found: defaultdict[tuple[str, str], list[Alert]] = defaultdict(list)
    for alert in alerts(result):
        found[alert.about, "" if alert.about == "run" else alert.subject].append(alert)
    root = Xml.Element("testsuites", name="policyfuzz")
    suite = child(root, "testsuite", name=prefix)
    properties = child(suite, "properties")
    child(properties, "property", name="verdict", value=str(result.verdict))
    child(properties, "property", name="exit_code", value=str(result.exit_code))
    for kind, check in wording.checks(result):
        entry = spec.rules[check.id] if kind == "rule" else spec.goals[check.id]
        where = positions.of_place(entry.place)
        case = child(suite, "testcase", classname=f"{prefix}.{kind}s", name=check.id, time=TIME)
        output = [f"{check.status}: {wording.summary(check)}", f"defined at {where.path}:{where.line}"]
        _report(case, found[kind, check.id], output)
    run = child(suite, "testcase", classname=f"{prefix}.run", name="the check is whole", time=TIME)
    _report(run, found["run", ""], [f"{result.verdict}: {wording.headline(result)}", *notes(result)])
    return finished(root, suite)


def finished(root: Xml.Element, suite: Xml.Element) -> str:
    for element in (root, suite):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(total, str(len(list(suite.iter(tag)))))
        element.set("time", TIME)
    suite.set("skipped", "0")
    Xml.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{inert_markup(Xml.tostring(root, encoding="unicode"))}\n'


def child(parent: Xml.Element, tag: str, lines: Iterable[str] = (), **attributes: str) -> Xml.Element:
    """XML cannot hold most control characters, even escaped, so they are spelt out."""
    made = Xml.SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
    made.text = "\n".join(map(printable, lines)) or None
    return made


def _lines(alert: Alert) -> list[str]:
    steps = alert.witness.steps if alert.witness and not alert.routes else ()
    where = f"{alert.position.path}:{alert.position.line}"
    return [f"{where}: {alert.message}", *(step_line(number, step) for number, step in enumerate(steps, 1))]


def _report(case: Xml.Element, found: list[Alert], output: list[str]) -> None:
    if serious := [alert for alert in found if alert.outcome != "remark"]:
        first = serious[0]
        lines = [line for alert in serious for line in _lines(alert)]
        child(case, "failure" if first.outcome == "failed" else "error", lines, type=first.code, message=first.message)
    child(case, "system-out", output + [line for alert in found if alert.outcome == "remark" for line in _lines(alert)])
