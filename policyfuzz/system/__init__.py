"""Compile a project into a transition system of guarded updates over finite variables, and slice it for each question.

The words that this package uses:

- A *term* is an integer expression over *variables*, which make up the state, and *parameters*, which a call chooses.
- A *family* is the calls of one action by one actor, with some arguments fixed and the others left as parameters. It
  becomes one *move*: a *guard* that says when it can happen, and updates. A *system* is variables and moves.
- A call that fails does something else than its success, so it has a family of its own.
- A variable is a conversation's *own* if each conversation has one, and otherwise *shared*.
- A *monitor* is the variables in which a rule or a goal remembers the calls so far.
- A *target* is a condition to reach, or a *last move* to make. A *question* is a system and a target.
- A *slice* is the part of a system that can influence a target. Its variables are the target's *cone of influence*.
- A rule's *keys* are the arguments for each of whose values it keeps a history, such as a total for each customer. If
  the values are few, they are *listed*, each with its own monitor. If they are many, the rule is *watched*: it has one
  monitor, for one value that is chosen freely at the start. A *patient* compiler lists more values before it resorts to
  that.
- An *over-approximation* has every real path and perhaps more, so its proofs hold. An *under-approximation* has only
  real paths but perhaps not all, so its witnesses hold.
- An *asked* call is one that is put to the approver, who refuses it if it would break a rule that they *mind*. The
  system knows the history of a watched rule for one value only, so it cannot tell what the approver would say of a call
  for another value. Letting those calls through gives an over-approximation, and refusing them gives an
  under-approximation.

Start at `transitions.py`, which is all that an engine sees. Then read `compiler.py`, `monitors.py`, `questions.py` and
`slicing.py`. `parametric/` deals with projects that have too many values to compile, and `conversations/` with any
number of conversations. The simulator defines what all of this must mean.
"""
