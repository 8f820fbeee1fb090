"""The recipes are run as docs/deployment.md prints them, with the real frameworks and no network."""

import importlib
import json
import os
import sys

import pytest
from support import ROOT
from support.pages import BLOCK

os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_TELEMETRY_MODE="off", LANGSMITH_TRACING="false")


@pytest.fixture
def guide(tmp_path, monkeypatch):
    """Imports the guide's files, which are in a new folder with an empty store."""
    blocks = BLOCK.finditer((ROOT / "docs" / "deployment.md").read_text(encoding="utf-8"))
    files = {each["detail"]: each["body"] for each in blocks if each["marker"] == "file"}
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("DESK_STORE", raising=False)
    yield importlib.import_module
    for name in files:
        sys.modules.pop(name.removesuffix(".py"), None)


@pytest.fixture
def allowed(tmp_path):
    """Gives the conversation and the amount of each call that the guard has let run."""

    def allowed():
        records = map(json.loads, (tmp_path / "rulings.jsonl").read_text().splitlines())
        return [(each["conversation"], each["args"]["amount"]) for each in records if each["decision"] == "ALLOW"]

    return allowed
