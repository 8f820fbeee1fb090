"""Compile a project into guarded updates over finite variables, and slice it for each question.

- A *term* is an integer expression over *variables*, which make up the state, and *parameters*, which a call chooses.
- A *family* is the calls of one action by one actor, with some arguments fixed and the others left as parameters. It
  becomes one *move*: a *guard* that says when it can happen, and updates. A *system* is variables and moves.
- A *monitor* is the variables in which a rule or a goal remembers the calls so far.
- A *target* is a condition to reach, or a *last move* to make. A *question* is a system and a target.
- A *slice* is the part of a system that can influence a target, and its variables are the target's *cone*.
- A rule's *keys* are the arguments for each of whose values it keeps a history, such as a total for each customer.
  Few values are *listed*, each with its own monitor. With many, the rule is *watched*: it has one monitor, for one
  value that is chosen freely at the start. A *patient* compiler lists more values before it resorts to that.
- An *asked* call is one that is put to the approver, who refuses it if it would break a rule that they *mind*. Of a
  watched rule they know one value only. The *loose* question lets the calls for other values through, so it has too
  many paths and its proofs hold. The *strict* one refuses them, so it has too few and its paths are real.

Start at `transitions.py`, which is all that an engine sees. Then read `compiler.py`, `monitors.py`, `questions.py` and
`slicing.py`. The simulator defines what all of this must mean.
"""
