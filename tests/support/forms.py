"""A result as the text that a reader gets from each kind of report."""

from markupsafe import Markup

from policyfuzz.reports.formats import render


def as_page(subject, **options):
    return render(subject, "html", **options)


def as_comment(subject, **options):
    return render(subject, "markdown", **options)


def text_of(page):
    return Markup(page.split("<body>")[-1].split("<script>")[0].replace("<", " <")).striptags()


FORMS = {
    "terminal": repr,
    "notebook": lambda result: text_of(result._repr_html_()),
    "page": lambda result: text_of(as_page(result)),
    "markdown": lambda result: as_comment(result).replace("`", ""),
}
