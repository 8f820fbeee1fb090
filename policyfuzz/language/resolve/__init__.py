"""Turn the names and expressions of a project's documents into a validated `Spec`.

Start at `project.py`, which joins the files and resolves the sections in order: `model.py` (with `types.py`, `state.py`
and `arguments.py`), then `rules.py`, then `permissions.py`. They share the `Resolver` of `resolver.py`, which reports a
fault and goes on, so that one run finds every fault.
"""
