"""The guard: a project's permissions and budgets, applied to a running agent's calls with the simulator's meaning.

- The *host* is the program that runs the agent. It supplies what the model leaves open.
- To *admit* a call is to allow it and, in the same step, count all that it does.
- A cell is *unsure* after a call that was to change it has failed.
- A *conversation* is whatever the host keeps one guard for.

`setup.py` has what all the guards of a project share.
`guard.py` has the public class, with its lock and its memory. `decision.py` decides one call and changes nothing.
"""
