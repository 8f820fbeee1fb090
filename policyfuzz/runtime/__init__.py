"""Where a real agent's calls meet a project: guarding them, judging a record of them, and writing a witness as such.

This package rests on the simulator and needs no engine. Reading each provider's format is the job of `formats`.

- A *real call* is a tool's name with JSON arguments, as a provider writes it. The *model's call* has only the arguments
  that the project declares.
- To *translate* is to turn a real call into the model's, and to *export* is to go the other way.
- A *transcript* is a recording of real calls. A call in it is *in doubt* if it may not have happened.
- An *objection* is a decision with its reason. It can make a ruling stronger, never weaker.

Start with `arguments.py`, which translates the arguments of a call, and `translation.py`, which finds its action.
`guard/` judges live calls. For recorded ones, `attempts.py` adds their times and results, and the simulator's player
plays them: for `transcripts.py`, for `recordings.py`, whose result is in `backtests.py`, and for the work that a repair
keeps, which `job_records.py` and `jobs.py` read. `export.py` writes calls.
"""
