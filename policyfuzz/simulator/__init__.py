"""The plain reference meaning of a project, one call at a time.

It shares no code with the compiler or the engines and takes none of their shortcuts, so it can judge them: every path
that they find is replayed here.

A *call* is an actor, an action and arguments. A *step* records what became of it: it *happened*, or it has a
*refusal* and changed nothing. A *state* holds everything that is true between two calls, each fact in a *slot*; that
includes the *history* that rules and goals remember. A *delivery* is the labels that a call writes to a store. The
approver refuses an asked call if it would break one of the rules that they *mind*.

A state holds every conversation at once. A call reads and writes it `within` its own, so an expression means that
conversation's cells without naming it. A call that *fails* happens too, but only moves labels.

Start at `attempt` in `semantics.py`, then read `history.py`. With `state.py` and `steps.py`, those are all that a check
of a plain project needs. `starts.py` fills in what a project leaves open about its first state.

The rest serves users' own calls. `session.py` is the `Simulator` that they hold. `rulings.py` judges a recorded call,
and `lists.py` one with several values in one argument. `player.py` plays a whole recording, also for `jobs.py`, and
`consequences.py` works out what a call did that should not have happened. A real call may depend on what nobody has
told us. `unknowns.py` notices that for cells, `loops.py` for loops over ids, `ids.py` for ids that are unlisted or
spelt in two ways, and `set_sizes.py` for lists that a set cannot show. `aggregates.py` and `conversation_scans.py` only
make long recordings fast.
"""
