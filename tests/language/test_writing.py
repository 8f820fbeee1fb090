"""`inline` writes most values itself, and must write them as the YAML library would."""

import random

from policyfuzz.documents.writer import _dumped, inline

TEXTS = [
    *("", "~", "no", "Off", "null", "FALSE", "y", "1e3", "1_000", "0o17", "2024-01-01", "<<", "=", "-", "a-b", "_"),
    *("plain_name", "with-dashes-", "two words", "a: b", "a, b", "[x]", "#x", "zoë_too", "line\nbreak", "ends_in\n"),
    *("k" * 99, "k" * 127, "k" * 200),
]


def _value(rng, depth):
    size = rng.randrange(4)
    match rng.randrange(5 if depth else 3):
        case 0:
            return rng.choice([True, False, None, 0, -7, 10**30, 1.5])
        case 3:
            return [_value(rng, depth - 1) for _ in range(size)]
        case 4:
            return {rng.choice([*TEXTS, 1, True]): _value(rng, depth - 1) for _ in range(size)}
    return rng.choice(TEXTS)


def test_inline_writes_what_the_library_writes():
    rng = random.Random(1)
    for value in [*TEXTS, *(_value(rng, 3) for _ in range(500))]:
        assert inline(value) == _dumped(value)
