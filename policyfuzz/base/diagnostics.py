"""Errors and warnings about input, which say where, what and what next."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal

from policyfuzz.base.ci_commands import inert_repr, inert_text
from policyfuzz.base.codes import Code
from policyfuzz.base.text import printable, with_file_names_decoded

_QUOTE_WIDTH = 100


@dataclass(frozen=True)
class Location:
    """A place in a file. Lines and columns count from 1; 0 means not known."""

    file: str
    line: int = 0
    column: int = 0
    length: int = 1
    source_line: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


@inert_repr
@dataclass(frozen=True)
class Diagnostic:
    """One error or warning about the input. A warning with a `reason` code withholds the pass."""

    message: str
    where: Location | None = None
    hint: str = ""
    severity: Literal["error", "warning"] = "error"
    reason: Code | None = None

    def __str__(self) -> str:
        prefix = f"{self.where}: " if self.where else ""
        label = "warning: " if self.severity == "warning" else ""
        lines = [prefix + label + self.message, *self._quote()]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return inert_text("\n".join(map(printable, lines)))

    def _quote(self) -> list[str]:
        where = self.where
        if where is None or not where.source_line.strip():
            return []
        start = max(0, where.column - _QUOTE_WIDTH + 20) if len(where.source_line) > _QUOTE_WIDTH else 0
        shown = where.source_line[start : start + _QUOTE_WIDTH].replace("\t", " ")
        offset = where.column - 1 - start
        carets = "^" * max(1, min(where.length, len(shown) - offset))
        return [f"  {where.line} | {shown}", f"  {' ' * len(str(where.line))} | {' ' * offset}{carets}"]

    def to_dict(self) -> dict[str, Any]:
        """JSON data. The file appears without its folder, so the bytes do not depend on the machine."""
        where = self.where
        return {
            "severity": self.severity,
            "message": self.message,
            "hint": self.hint,
            "file": with_file_names_decoded(PurePath(where.file).name) if where else None,
            "line": where.line or None if where else None,
            "column": where.column or None if where else None,
        }
