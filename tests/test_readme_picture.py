"""The picture at the top of the README."""

from xml.etree import ElementTree

from support import ROOT
from support.pages import BLOCK

import policyfuzz as pf


def words(svg):
    return [text.text.split() for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_the_picture_shows_the_witness_of_the_readmes_example():
    blocks = BLOCK.finditer((ROOT / "README.md").read_text(encoding="utf-8"))
    example = next(block["body"] for block in blocks if block["detail"] == "refunds.yaml")

    drawn = words(pf.loads(example).check().witness().graph().svg)

    assert drawn
    assert words((ROOT / "docs/images/witness.svg").read_text(encoding="utf-8")) == drawn
