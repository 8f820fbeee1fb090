"""Results as text, tables, graphs and files. Nothing here decides a status.

A *headline* is a result in one sentence, and a *notice* is something that must stand beside the verdict, such as a
reason or a caveat. An *alert* is anything but a plain pass, for the formats that CI systems read. Names come from
users, so each format escapes them in its own way.

Start at `wording.py`, whose sentences every format shares, and `text.py`. `formats.py` picks a report by name.
The formats also share `harms.py` (what is broken, worst first), `routes.py` (routes in groups), `exposure.py` (routes
as a matrix), `meanings.py` (the project in words), `inventory.py` (the project in tables) and `searches.py`
(the statistics).
"""
