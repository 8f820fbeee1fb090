"""Write project data as YAML that reads back the same, with one entry on each line."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from policyfuzz.documents.reader import plain_scalar


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    needs_quotes = not isinstance(plain_scalar(text), str) or not text.isprintable()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"' if needs_quotes else None)


_Dumper.add_representer(str, _represent_text)


_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_SHORT_KEY = 100  # the dumper marks a long key with "? "


def inline(value: Any) -> str:
    """Any value as one line of YAML. The dumper is slow, so it is left only what needs quoting or thought."""
    if type(value) is str:
        return _inline_text(value)
    if type(value) is list:
        return f"[{', '.join(map(inline, value))}]"
    if type(value) is dict and all(map(_is_simple_key, value)):
        return f"{{{', '.join(pair(*each) for each in value.items())}}}"
    return str(value).lower() if type(value) in (bool, int) else _dumped(value)


def _is_simple_key(key: object) -> bool:
    return type(key) is str and 0 < len(key) < _SHORT_KEY and key.isprintable()


@functools.lru_cache(maxsize=4096)
def _inline_text(text: str) -> str:
    # Longer than "false", a name cannot be one of the words that some YAML reader takes for another value.
    return text if len(text) > len("false") and _NAME.fullmatch(text) else _dumped(text)


def _dumped(value: Any) -> str:
    text: str = yaml.dump(
        [value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**30
    )
    return text.strip()[1:-1]


def pair(key: str, value: Any) -> str:
    """One line of a mapping in block style. YAML limits such a key to 1,024 characters."""
    return f"{inline(key)}: {inline(value)}"


def block_item(entry: Mapping[str, Any]) -> list[str]:
    """A mapping as the lines of a list's item, with one key on each."""
    return [f"{' ' if position else '-'} {pair(*each)}" for position, each in enumerate(entry.items())]


def _lines(data: Mapping[str, Any]) -> Iterator[str]:
    for name, section in data.items():
        if isinstance(section, list) and section:
            yield f"{name}:"
            yield from (f"  - {inline(entry)}" for entry in section)
        elif isinstance(section, dict) and section:
            yield f"{name}:"
            yield from (
                f"  {pair(key, entry)}" if len(inline(key)) < 1000 else f"  ? {inline(key)}\n  : {inline(entry)}"
                for key, entry in section.items()
            )
        else:
            yield f"{name}: {inline(section)}"


def to_yaml(data: Mapping[str, Any]) -> str:
    return "".join(line + "\n" for line in _lines(data))


def diff(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """The lines that differ, marked - and +, under the name of their section."""
    lines = []
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        if old == new:
            continue
        if not isinstance(old or new or [], list):
            lines += [
                f"{mark} {name}: {inline(value)}" for mark, value in (("-", old), ("+", new)) if value is not None
            ]
            continue
        lines.append(f"  {name}:")
        old, new = old or [], new or []
        matcher = difflib.SequenceMatcher(a=list(map(repr, old)), b=list(map(repr, new)), autojunk=False)
        for operation, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
            if operation != "equal":
                lines += [f"-   - {inline(entry)}" for entry in old[old_start:old_stop]]
                lines += [f"+   - {inline(entry)}" for entry in new[new_start:new_stop]]
    return "\n".join(lines)
