"""Draft a project from a live agent, and tell later whether the agent has moved away from it.

- A *sketch* is what could be read of an agent, in terms that belong to no framework. `integrations` makes them.
- A *team* is an agent with all those that it can hand over to or call. They become actors with one context.
- *Unread* is whatever a sketch cannot show, such as a function that decides whether to ask.
- *Drift* is a difference between an agent and the project that was saved for it.

Start with `sketch.py`, then `team.py`.
"""
