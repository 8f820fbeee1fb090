"""Other people's formats, so that no other package needs to know a vendor's keys.

`tools/` has tool definitions, calls and results, `transcripts/` has recorded conversations, and `permissions/` has
files that stand in for part of a project. Each defines its own terms. All of this input comes from strangers: what
cannot be read is reported, never skipped.

Start at `project_files.py`, which finds the files of a project and hands each to the reader of its format.
"""
