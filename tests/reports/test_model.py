"""Builders and writers meet only in the report model, so either can be added without the other."""

import json
import sys
import types

import grimp
import pytest
from support import HOSTILE
from support.forms import as_comment, as_page, text_of

import policyfuzz as pf
from policyfuzz.base.display import Displayed
from policyfuzz.base.text import printable
from policyfuzz.reports import formats, model
from policyfuzz.reports.builders.registry import BUILDERS
from policyfuzz.reports.writers import markdown


def audit_of(folder, rules):
    (folder / ".claude").mkdir()
    (folder / ".claude" / "settings.json").write_text(json.dumps({"permissions": {"allow": rules}}), encoding="utf-8")
    return pf.audit(folder)


def test_a_new_format_is_one_writer_and_one_row(monkeypatch, tmp_path):
    writer = types.SimpleNamespace(document=lambda report: report.verdict.tone)
    monkeypatch.setitem(sys.modules, "policyfuzz.reports.writers.tone", writer)
    monkeypatch.setitem(formats.FORMATS, "tone", formats.ReportFormat(".tone", "tone"))
    for subject in (pf.example().check(), audit_of(tmp_path, ["Bash(python:*)"])):
        subject.save(tmp_path / "report.tone")
        assert (tmp_path / "report.tone").read_text(encoding="utf-8") == "bad"


@pytest.mark.parametrize("name", HOSTILE)
def test_a_new_kind_of_result_is_one_builder_and_its_text_stays_text(monkeypatch, name):
    class Novelty(Displayed):
        pass

    def build(subject, medium):
        inner = [
            model.Paragraph((model.Strong(name), " ", model.Verbatim(name), " ", model.Badge(name, "bad"))),
            model.Facts([(name, name)]),
            model.Table([name], [[name]]),
            model.Diff([name]),
        ]
        blocks = [model.Chapter(name, [model.Card(name, [model.Fold(name, [model.Group(inner, name)])])])]
        return model.Report(blocks, model.Banner(name, "a headline", [model.Notice(name, name)]), name)

    monkeypatch.setitem(BUILDERS, "Novelty", build)
    subject = Novelty()
    assert "a headline" in as_comment(subject) and printable(name) in repr(subject)
    for page in (subject._repr_html_(), as_page(subject)):
        assert text_of(page).count(printable(name)) >= 14
        assert "<script" not in page and "<img" not in page


def test_every_class_that_shows_itself_has_a_builder():
    exported = [getattr(pf, name) for name in pf.__all__]
    shown = [each for each in exported if isinstance(each, type) and issubclass(each, Displayed)]
    assert len(shown) > 10
    assert [each for each in shown if each.__name__ not in BUILDERS and not hasattr(each, "_report")] == []


def test_the_audit_of_many_long_rules_fits_in_a_comment(tmp_path):
    comment = as_comment(audit_of(tmp_path, [f"Bash(program{n}_{'x' * 150}:*)" for n in range(480)]))
    assert len(comment.encode()) <= markdown.MAX_BYTES
    assert "FAIL" in comment and "80 more items not shown" in comment and "was shortened" in comment


def test_a_writer_imports_nothing_that_a_report_is_about():
    graph = grimp.build_graph("policyfuzz", cache_dir=None)
    writers = graph.find_children("policyfuzz.reports.writers")
    imported = {each for writer in writers for each in graph.find_modules_directly_imported_by(writer)}
    others = {each for each in imported if not each.startswith("policyfuzz.base")}
    assert others == {"policyfuzz.reports.model", "policyfuzz.reports.positions", "policyfuzz.version"}
