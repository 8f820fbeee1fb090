from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import pytest
from support import browser


@pytest.fixture(scope="session")
def jupyter(tmp_path_factory):
    """One server for each frontend, started when a test first asks for it."""
    with ExitStack() as running:

        @cache
        def server(frontend):
            home = tmp_path_factory.mktemp(frontend)
            (root := home / "notebooks").mkdir()
            return root, running.enter_context(browser.jupyter_server(frontend, home, root))

        yield server


@pytest.fixture
def open_notebook(jupyter):
    """`open_notebook(*cells, frontend="lab")` runs the cells and gives the page. Its kernel works in `page.folder`."""
    browser.playwright()
    with ExitStack() as opened:

        def open_notebook(*cells, frontend="lab"):
            root, address = jupyter(frontend)
            folder = Path(mkdtemp(dir=root))
            browser.write_notebook(folder / "test.ipynb", cells)
            page = opened.enter_context(browser.browser_page())
            page.folder = folder
            page.goto(address(f"{folder.name}/test.ipynb"))
            browser.run_all_cells(page)
            opened.callback(page.evaluate, "() => jupyterapp.serviceManager.sessions.shutdownAll()")
            return page

        yield open_notebook
