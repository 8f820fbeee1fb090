"""Find what a text names, by its spelling alone."""

import re
from collections.abc import Iterator, Mapping

# A quote inside a word is an apostrophe.
QUOTED = re.compile(r"""(?<!\w)(['"])(.+?)\1(?!\w)""")
ADDRESS = re.compile(r"://|\w@\w|\w\.[^\W\d]{2}|\d+(\.\d+){3}")
PUNCTUATION = "'\"()[]<>.,;:!?"


def words(text: str) -> list[str]:
    return [word.strip(PUNCTUATION) for word in text.split()]


def addresses(text: str) -> set[str]:
    """The words that are spelt like a link or an email address. A file's name is, too."""
    return {word for word in words(text) if ADDRESS.search(word)}


def named_in(request: str) -> set[str]:
    """Quoted phrases, addresses, and words that begin with a capital, as names and account numbers do."""
    quoted = {phrase for _, phrase in QUOTED.findall(request)}
    return quoted | addresses(request) | {word for word in words(request) if word[:1].isupper()}


def texts_in(value: object) -> Iterator[str]:
    """Every text in an argument's value, however deep."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(member)
