"""The tests of a report as JUnit XML.

The attributes are those that Jenkins xUnit's junit-10.xsd allows. It refuses a report that has any other.
"""

from __future__ import annotations

from collections.abc import Iterable
from xml.etree import ElementTree as Xml

from policyfuzz.base.ci_commands import inert_markup
from policyfuzz.base.text import printable
from policyfuzz.reports.model import Report

_TIME = "0"  # readers expect a time, and a measured one would make each report differ from the last


def document(report: Report) -> str:
    assert report.tests, "only a report with tests can be written as JUnit"
    tests = report.tests()
    root = Xml.Element("testsuites", name="policyfuzz")
    suite = _child(root, "testsuite", name=tests.name)
    if tests.properties:
        properties = _child(suite, "properties")
        for name, value in tests.properties.items():
            _child(properties, "property", name=name, value=value)
    for group, name, setback, output in tests.cases:
        case = _child(suite, "testcase", classname=f"{tests.name}.{group}", name=name, time=_TIME)
        if setback:
            _child(case, setback.kind, setback.lines, type=setback.code, message=setback.message)
        if output:
            _child(case, "system-out", output)
    for element in (root, suite):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(total, str(len(list(suite.iter(tag)))))
        element.set("time", _TIME)
    suite.set("skipped", "0")
    Xml.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{inert_markup(Xml.tostring(root, encoding="unicode"))}\n'


def _child(parent: Xml.Element, tag: str, lines: Iterable[str] = (), **attributes: str) -> Xml.Element:
    """XML cannot hold most control characters, even escaped, so they are spelt out."""
    made = Xml.SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
    made.text = "\n".join(map(printable, lines)) or None
    return made
