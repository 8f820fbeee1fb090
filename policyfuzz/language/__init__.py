"""The project language: what a project file may say, and what it means once it is validated.

A *shape* says which keys an entry of a file may have. To *resolve* an entry is to look up its names and give its
expressions their types. The result is a *spec*: the whole project, valid and immutable. Its *model* is what can happen,
its *enforcement* is the permissions, budgets and approver, and its rules and goals are what must never happen and what
must stay possible. A *pattern* picks calls by their action and a condition.

Start at `spec.py`, which is what the other packages see. `resolve/project.py` makes a spec from the documents that
`policyfuzz.documents` has read, checking each entry against its shape in `schema.py`.

- `values.py`, `templates.py` and `expressions/` have the types, the names with {fields}, and the expressions.
- `real_arguments.py` says which real values of an argument a value of the model stands for.
- `enforcement.py`, `permission_edits.py` and `matrix.py` edit the permissions of a spec.
- `baseline.py` reads the list of accepted routes, and `lints/` warns of what is valid but probably not meant.
"""
