"""Results as text, pages, tables, graphs and files. Nothing here decides a status.

A report is made in two steps. A *builder* (`builders/`) turns one kind of result into a `Report`, which is a list of
blocks such as banners, facts and tables (`model.py`). A *writer* (`writers/`) turns any `Report` into one format, and
knows nothing of what the report is about. Start at `formats.py`, which has a row for each writer.
`builders/registry.py` has a row for each builder.

The builders share the sentences in `wording.py`, `meanings.py` (rules in words), `starts.py` (starting states in words)
and `searches.py` (statistics). They also share three ways to sort a result: `harms.py` (what is broken, worst first),
`routes.py` (routes in groups) and `route_matrix.py` (routes by source and way out).

`frames.py` makes pandas tables, `graphs/` draws pictures, and `folders.py` saves reports beside their evidence.
"""
