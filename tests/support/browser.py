"""A real Jupyter server and a page in Chromium. Tests get them from `open_notebook` in notebook/conftest.py."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple

import pytest

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
PATIENCE = 180  # seconds for any one step; only a failing test waits this long


class Frontend(NamedTuple):
    module: str
    application: str
    route: str


FRONTENDS = {
    "lab": Frontend("jupyterlab", "LabApp", "lab/tree"),
    "notebook": Frontend("notebook", "JupyterNotebookApp", "notebooks"),
}


def playwright():
    if BROWSER is None:
        pytest.skip("there is no Chromium on PATH")
    return pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")


def write_json(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))


def write_notebook(path, sources):
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [blank | {"id": f"cell{index}", "source": source} for index, source in enumerate(sources)]
    metadata = {"kernelspec": {"name": "under-test", "display_name": "Python", "language": "python"}}
    write_json(path, {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5})


def announced_port(runtime):
    for path in runtime.glob("jpserver-*.json"):
        try:
            return json.loads(path.read_text())["port"]
        except ValueError:  # still being written
            return None


@contextmanager
def jupyter_server(frontend, home, notebooks):
    """A server that keeps all its state under `home`. Gives a function from a notebook's name to its address."""
    module, application, route = FRONTENDS[frontend]
    pytest.importorskip(module)
    kernel = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    write_json(
        home / "data/kernels/under-test/kernel.json", {"argv": kernel, "display_name": "Python", "language": "python"}
    )
    write_json(
        home / "settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings", {"fetchNews": "false"}
    )
    folders = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    token, log = secrets.token_hex(16), home / "server.log"
    environment = os.environ | {name: str(home / folder) for name, folder in folders.items()} | {"JUPYTER_TOKEN": token}
    command = [
        sys.executable,
        "-m",
        module,
        "--no-browser",
        "--allow-root",
        f"--{application}.expose_app_in_browser=True",
    ]
    command += ["--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={notebooks}"]
    command += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]  # these would go online
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with log.open("w") as output:
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE
        # The port is announced a moment before the server listens on it; the log says when it does.
        while not (port := announced_port(home / "runtime")) or "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield lambda name: f"http://127.0.0.1:{port}/{route}/{name}?token={token}&reset"
    finally:
        server.terminate()  # it then shuts its kernels down
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


@contextmanager
def browser_page(**options):
    with playwright().sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=BROWSER, timeout=PATIENCE * 1000)
        try:
            page = browser.new_page(**{"viewport": {"width": 1400, "height": 1600}} | options)
            page.set_default_timeout(PATIENCE * 1000)
            yield page
        finally:
            browser.close()


def wait_for_kernel(page):
    page.wait_for_function(
        """() => {
            const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
            if (kernel?.connectionStatus !== "connected") return false;
            if (kernel.status !== "idle") kernel.requestKernelInfo();  // the first "idle" can be missed
            return kernel.status === "idle";
        }""",
        polling=500,
    )


def run_all_cells(page):
    wait_for_kernel(page)
    page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells'); }")


def run_cell(page, index):
    """Start a cell, and do not wait for it. The page does not scroll."""
    page.evaluate(
        """index => {
            const {content, sessionContext} = jupyterapp.shell.currentWidget, cell = content.widgets[index];
            cell.constructor.execute(cell, sessionContext);
        }""",
        index,
    )


@contextmanager
def busy_kernel(page):
    """The kernel runs other code, and hears no widget, until the block ends."""
    page.evaluate(
        """() => new Promise(started => {
            const {kernel} = jupyterapp.shell.currentWidget.sessionContext.session;
            const code = "import os, time\\nprint(flush=True)\\n"
                + "while not os.path.exists('go-on'): time.sleep(0.02)\\nos.remove('go-on')";
            window.busy = kernel.requestExecute({code});
            window.busy.onIOPub = message => message.header.msg_type === "stream" && started();
        })"""
    )
    try:
        yield
    finally:
        (page.folder / "go-on").touch()
        page.evaluate("async () => { await window.busy.done; }")


def use_theme(page, theme):
    """`Light` or `Dark`."""
    page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", f"JupyterLab {theme}")
    page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {theme}']", state="attached")
    page.wait_for_selector("#jupyterlab-splash", state="detached")


def expect(locator):
    playwright().expect.set_options(timeout=PATIENCE * 1000)
    return playwright().expect(locator)


def sees(locator, text):
    expect(locator).to_contain_text(text)
