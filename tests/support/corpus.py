"""Other people's files, which may lie beside the checkout. They add cases to our own fixtures, and are never needed."""

from support import FIXTURES, ROOT

CORPUS = ROOT.parent / "shared" / "corpus"
OURS = FIXTURES / "tools"  # laid out like the corpus


def files(pattern):
    """Our files that match, and then those of the corpus."""
    ours = sorted(OURS.glob(pattern))
    assert ours, f"write a fixture for {pattern}"
    return [*ours, *sorted(CORPUS.glob(pattern))]


def label(path):
    return f"{'corpus' if is_real(path) else 'ours'}:{path.name}"


def is_real(path):
    return path.is_relative_to(CORPUS)
