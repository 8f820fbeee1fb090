"""Read, write and patch YAML and JSON, keeping the position of every value. Nothing here knows what a project means.

A *document* is the plain data of one file, and a *section* is one of its top-level keys. A *place* is a path into a
document, from which an error gets its line.

Start at `reader.py`, then `source.py` for places. The reader uses `sizes.py` to refuse a huge file early, and
`syntax_errors.py` to say where a mark is missing; `hints.py` has advice for common slips. `writer.py` writes a new
file, and `patches.py` changes one in place, by the edits that `splices.py` works out.
"""
