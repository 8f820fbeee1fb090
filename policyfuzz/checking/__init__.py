"""Put each question to the engines, and turn the answers into results, witnesses and findings.

A *topic* is something that the verdict depends on: a rule, a goal, or one of three questions about the whole project.
Its *answer* is a path, a proof, or the *stops* that prevented both. A *survey* holds the answer for every topic. A
*witness* is a path that the simulator has replayed, and a *finding* is a broken rule with its witness. A *reason* says
why something is undecided, and a *caveat* what a proof rests on. An *allowance* is the work that some searches share.

`policyfuzz.system` defines *slice*, *family*, *watched*, *loose*, *strict* and *patient*.

Start at `check.py`, then read `survey.py` and `solver.py`. `result.py` is what users get.
"""
