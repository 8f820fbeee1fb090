"""The workbench in a real JupyterLab, in Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from support import CASES

sync_api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="there is no Chromium on PATH")
PATIENCE = 180  # seconds for any one step; only a failing test waits this long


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
def jupyterlab(home, notebooks):
    """A server that keeps all its state under `home`. Gives a function from a notebook's name to its address."""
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
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    command += ["--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={notebooks}"]
    command += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]  # these two would go online
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with log.open("w") as output:
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE
        # The port is announced a moment before the server listens on it; the log says when it does.
        while not (port := announced_port(home / "runtime")) or "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?token={token}&reset"
    finally:
        server.terminate()  # it then shuts its kernels down
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


@contextmanager
def browser_page(**options):
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, timeout=PATIENCE * 1000)
        try:
            page = browser.new_page(**{"viewport": {"width": 1400, "height": 1600}} | options)
            page.set_default_timeout(PATIENCE * 1000)
            yield page
        finally:
            browser.close()


def run_all_cells(page):
    page.wait_for_function(
        """() => {
            const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
            if (kernel?.connectionStatus !== "connected") return false;
            if (kernel.status !== "idle") kernel.requestKernelInfo();  // the first "idle" can be missed
            return kernel.status === "idle";
        }""",
        polling=500,
    )
    page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells'); }")


def sees(locator, text):
    sync_api.expect(locator).to_contain_text(text, timeout=PATIENCE * 1000)


def test_a_person_flips_a_permission_then_repairs_and_sees_verified(tmp_path):
    source = f"import policyfuzz as pf\npf.load({str(CASES / 'public-issue-leak')!r}).workbench()"
    write_notebook(tmp_path / "notebooks/design.ipynb", [source])

    with jupyterlab(tmp_path, tmp_path / "notebooks") as address, browser_page() as page:
        page.goto(address("design.ipynb"))
        run_all_cells(page)
        verdict, reading = page.locator(".pf-status"), page.locator(".pf-effect select").first
        sees(verdict, "COUNTEREXAMPLE")
        sync_api.expect(page.locator("img.pf-graph").first).to_be_visible(timeout=PATIENCE * 1000)

        reading.select_option("deny")
        sees(verdict, "GOAL_BLOCKED")

        page.get_by_role("button", name="Undo", exact=True).click()
        sees(verdict, "COUNTEREXAMPLE")
        assert reading.input_value() == "allow"

        # A change that the kernel has not heard of, as when it is busy with another cell, hides the verdict.
        shown_while_ahead = reading.evaluate(
            """select => {
                select.value = "ask";
                const {visibility} = getComputedStyle(document.querySelector(".pf-status .pf-verdict"));
                select.value = "allow";
                return visibility;
            }"""
        )
        assert shown_while_ahead == "hidden"

        page.get_by_role("button", name="Repair", exact=True).click()
        page.get_by_role("button", name="Apply", exact=True).first.click()
        sees(verdict, "✓ VERIFIED")
        sync_api.expect(verdict.locator(".pf-verdict")).to_be_visible(timeout=PATIENCE * 1000)
