"""A result as the text that a reader gets from each kind of report."""

from markupsafe import Markup

from policyfuzz.reports import html, markdown


def text_of(page):
    return Markup(page.split("<body>")[-1].split("<script>")[0].replace("<", " <")).striptags()


FORMS = {
    "terminal": repr,
    "notebook": lambda result: text_of(result._repr_html_()),
    "page": lambda result: text_of(html.document(result)),
    "markdown": lambda result: markdown.document(result).replace("`", ""),
}
