"""The example projects with one colon, closing bracket or quote left out, and what the loader says about each."""

import json
from typing import NamedTuple

import yaml

import policyfuzz as pf
from policyfuzz.formats.project_files import project_files, spec_from_texts
from support import CASES, FIXTURES, ROOT

_MARKS = {yaml.ValueToken: "colon", yaml.FlowMappingEndToken: "brace", yaml.FlowSequenceEndToken: "bracket"}
_CAUSES = {"colon": "missing colon", "brace": "missing }", "bracket": "missing ]"}


class Slip(NamedTuple):
    """The project `texts` without the character at `offset` of the file `name`."""

    kind: str
    texts: dict
    name: str
    offset: int

    @property
    def line(self):
        """Where the character stood. If that leaves a blank line, the last one above that has text."""
        text = self.texts[self.name]
        before, rest = text[: self.offset], text[self.offset + 1 :].partition("\n")[0]
        return (before if rest.strip() else before.rstrip()).count("\n") + 1

    def first_error(self):
        text = self.texts[self.name]
        try:
            spec_from_texts(self.texts | {self.name: text[: self.offset] + text[self.offset + 1 :]})
        except pf.ProjectError as error:
            return next(each for each in error.diagnostics if each.severity == "error")
        return None

    def is_located_by(self, error):
        return (error.where.file, error.where.line) == (self.name, self.line)

    def is_named_by(self, error):
        return _CAUSES.get(self.kind, "missing quote") in error.hint


def _marks(text):
    for token in yaml.scan(text):
        if type(token) in _MARKS:
            yield _MARKS[type(token)], token.start_mark.index
        elif getattr(token, "style", None) in ("'", '"'):
            yield "opening quote", token.start_mark.index
            yield "closing quote", token.end_mark.index - 1


def example_projects():
    """Each as it is stored, and the packs again as indented JSON, where brackets close far from their start."""
    for folder in sorted([*CASES.glob("*/"), *FIXTURES.glob("packs/*/"), ROOT / "policyfuzz/data/starter"]):
        yield {path.name: path.read_text(encoding="utf-8") for path in project_files(folder)[0]}
        if folder.parent.name == "packs":
            yield {"project.json": json.dumps(pf.load(folder).to_dict(), indent=2)}


def slips_in(texts):
    return [Slip(kind, texts, name, offset) for name, text in texts.items() for kind, offset in _marks(text)]
