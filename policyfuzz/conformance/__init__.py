"""Hold the model to real code, by making the same calls on both. The only code that runs is what the caller passes in.

- A *binding* is the caller's function that makes one action's call on the real code.
- The *observer* is the caller's function that reports the real state. A *mismatch* is a name on which it and the model
  disagree.
- An *execution* is one sequence of calls run on both. *Conformance* is many generated ones: a sample, never a proof.
- To *shrink* a disagreement is to drop calls from it, and make their values smaller, for as long as it remains one.

Start with `harness.py`, which runs one sequence. `witness_runs.py` gives it a witness, and `random_runs.py` the
sequences from `generator.py`. `outcome.py` has the results.
"""
