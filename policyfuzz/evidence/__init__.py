"""Results that somebody else can check later: finding files, bundles, and comparisons of two results.

Nothing stored is believed. Anyone can forge a digest, so every answer is derived again from the stored inputs.

- A *finding file* holds one broken rule's witness and its project. To *reproduce* it is to play those calls.
- A *bundle* holds the inputs, settings and report of one check. To *replay* it is to run that check again.
- A *claim* is what a stored report says. It is *false* if the new run contradicts it, and *unconfirmed* if the new run
  can neither confirm nor contradict it.
- The *seal* is a digest that ties a report to its inputs. The *build* names the code that wrote a bundle: the same
  build must give the same report, and another one only the same answers.

Start with `bundle.py`, which writes a bundle, then `replay.py`, which reads one. `findings.py` and `reproduction.py`
are the same pair for finding files. `comparison.py` compares two results, and `baselines.py` records accepted routes.
"""
