import os
from types import SimpleNamespace

import pytest
from support import corpus
from support.postgresql import cluster, new_database

from policyfuzz import cli

os.environ.update(IFIXAI_TELEMETRY="0", DO_NOT_TRACK="1")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code = cli.run([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return SimpleNamespace(code=code, out=printed.out, err=printed.err)

    return run


@pytest.fixture(
    scope="session",
    params=[pytest.param(each, marks=[pytest.mark.slow] * corpus.is_real(each)) for each in corpus.files("mcp")],
    ids=corpus.label,
)
def servers(request):
    """A folder with the tool lists of well-known MCP servers: our small stand-ins, and then the real ones."""
    return request.param


@pytest.fixture(scope="session")
def postgresql():
    """The URL of a throwaway server's first database."""
    with cluster() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def new_store(request, tmp_path_factory):
    """Makes empty stores for guards, on each database in turn."""
    if request.param == "sqlite":
        return lambda: str(tmp_path_factory.mktemp("store") / "guard.db")
    return lambda: new_database(request.getfixturevalue("postgresql"))


@pytest.fixture
def store(new_store):
    return new_store()
