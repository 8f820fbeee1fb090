"""How result objects show themselves. `reports` imports them, so they can import it only when they are shown."""

from __future__ import annotations


class Displayed:
    """Shows as HTML in a notebook, and as full plain text everywhere else."""

    def _repr_html_(self) -> str:
        from policyfuzz.reports import html

        return html.render(self)

    def __repr__(self) -> str:
        from policyfuzz.reports import text

        return text.render(self)
