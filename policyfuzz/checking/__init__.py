"""Put queries to the engines, and turn the answers into results, witnesses and findings.

The words that this package uses:

- A *query* asks whether permitted calls can lead to something. A *property* is a query that the verdict depends on: a
  rule, a goal, or one of three questions about the whole project.
- An *answer* is a path, a proof, or the *stops* that prevented both.
- A *witness* is a path that the simulator has replayed, and a *finding* is a broken rule with its witness.
- A *reason* says why something is undecided, and a *caveat* says what a proof rests on.
- A *run* is one check or repair in progress. It holds the settings, the clock and the budgets of work.

`policyfuzz.system` defines *slice*, *family*, *watched*, *patient*, and over- and under-approximation.

Start at `check.py`, then read `queries.py`, `model_checker.py` and `solver.py`. `result.py` is what users get.
"""
