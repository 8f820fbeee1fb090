"""Each write is killed, and starved of disk, at every step."""

import errno
import io
import itertools
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import CASES, replace_in

import policyfuzz as pf
from policyfuzz.base.journal import JOURNAL
from policyfuzz.evidence.findings import write_findings
from policyfuzz.reports.writers import html, markdown

pytestmark = pytest.mark.slow

UPDATE = ("import", "s.json", "--output", "d", "--update")
FETCH = {"name": "fetch_page", "inputSchema": {"type": "object", "properties": {"url": {"type": "string"}}}}


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def cut_short(step, fault, action):
    """Run `action` with a fault at one change to the disk. Gives False if it has fewer steps than that.

    After a kill nothing reaches the disk, not even cleaning up. On a full disk only removing does.
    """
    steps, struck = itertools.count(), False

    def guarded(name, real):
        def call(*arguments, **keywords):
            nonlocal struck
            is_reading = name == "open" and not set("wxa") & set("".join(arguments[1:2]))
            if is_reading or (fault == "full" and name in ("unlink", "rmdir")):
                return real(*arguments, **keywords)
            if not struck and next(steps) != step:
                return real(*arguments, **keywords)
            if name == "fsync" and not struck:
                os.ftruncate(arguments[0], os.fstat(arguments[0]).st_size // 2)
            struck = True
            raise Killed if fault == "kill" else OSError(errno.ENOSPC, "No space left on device")

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("mkdir", "rename", "replace", "unlink", "rmdir", "chmod", "fsync"):
            patch.setattr(os, name, guarded(name, getattr(os, name)))
        patch.setattr(io, "open", guarded("open", io.open))
        try:
            action()
        except (Killed, OSError):
            assert struck
    return struck


def tree(*, hidden=True):
    files = {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    return {name: content for name, content in files.items() if hidden or "/." not in f"/{name}"}


def restore(files):
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name, content in sorted(files.items()):
        Path(name).mkdir() if content is False else Path(name).write_bytes(content)


def every_cut(fault, write, *arguments):
    """Leaves the folder as each cut does, in turn."""
    before = tree()
    for step in itertools.count():
        restore(before)
        if not cut_short(step, fault, lambda: write(*arguments)):
            assert step > 2
            return
        yield step


def records(**hints):
    return {"name": "get_records", "inputSchema": {"type": "object"}, "annotations": {"openWorldHint": False} | hints}


def a_tool_list(run):
    Path("s.json").write_text(json.dumps({"tools": [FETCH, records(readOnlyHint=True)]}))


def a_draft(run):
    a_tool_list(run)
    run("import", "s.json", "--output", "d")


def a_draft_whose_tools_changed(run):
    a_draft(run)
    run("review", "d", "--server", "s")
    later = [FETCH, records(readOnlyHint=False, destructiveHint=True), FETCH | {"name": "send_email"}]
    Path("s.json").write_text(json.dumps({"tools": later}))


def a_folder(run):
    Path("d").mkdir()
    Path("d/notes.txt").write_text("mine")


WRITES = {
    "import": (a_tool_list, ("import", "s.json", "--output", "d")),
    "update": (a_draft_whose_tools_changed, UPDATE),
    "review": (a_draft, ("review", "d", "--server", "s")),
    "init": (a_tool_list, ("init", "d")),
    "init in a folder": (a_folder, ("init", "d")),
}
faults = pytest.mark.parametrize("fault", ["kill", "full"])


@faults
@pytest.mark.parametrize("name", WRITES)
def test_a_write_is_whole_or_refused_and_a_rerun_completes_it(run, name, fault):
    prepare, command = WRITES[name]
    prepare(run)
    before = tree()
    code, after = run(*command).code, tree()
    assert (code != 2, after != before) == (True, True)
    restore(before)

    for step in every_cut(fault, run, *command):
        was_done = tree(hidden=False) == after
        if tree(hidden=False) not in (before, after):
            for reader in [("test", "d"), ("review", "d", "--server", "s")]:
                ran = run(*reader)
                assert (ran.code, "has not finished" in ran.err) == (2, True), step
        assert run(*command).code == code or was_done, step
        assert tree() == after, step


@pytest.fixture(scope="module")
def evidence():
    result = pf.example().check()
    return {"bundle": result.bundle(), "comparison": pf.compare(result, result), "repair": pf.example().repair()}


@faults
@pytest.mark.parametrize("kind", ["bundle", "comparison", "repair"])
def test_an_evidence_folder_appears_whole_or_not_at_all(run, monkeypatch, evidence, kind, fault):
    for style in (html, markdown):  # slow to render, and no part of what is tested
        monkeypatch.setattr(style, "document", lambda *arguments, **keywords: "a report")
    evidence[kind].save("d")
    after = tree()
    restore({})

    for step in every_cut(fault, evidence[kind].save, "d"):
        if not tree(hidden=False):
            evidence[kind].save("d")
        assert tree() == after, step


@faults
def test_findings_are_each_whole_and_a_rerun_completes_them(run, fault):
    command = ("test", CASES / "leaks-in-one-call", "--output", "out/report.txt")
    run("test", CASES / "public-issue-leak")
    before = tree()
    run(*command)
    after = tree()
    restore(before)

    for step in every_cut(fault, run, *command):
        assert all(file in (*before.items(), *after.items()) for file in tree(hidden=False).items()), step
        assert (run(*command).code, tree()) == (1, after), step


def edit_both_files():
    replace_in("d/model.yaml", "  fetch_page:\n", "  fetch_page:  # mine\n    cost: 3\n")
    replace_in("d/policy.yaml", "version: 1\n", "version: 1\ndescription: mine\n")


@faults
def test_edits_made_before_the_rerun_are_kept_and_the_changes_are_told(run, fault):
    a_draft_whose_tools_changed(run)
    before = tree()
    edit_both_files()
    printed, after = run(*UPDATE).out, tree()
    restore(before)

    for step in every_cut(fault, run, *UPDATE):
        was_done = not Path("d", JOURNAL).exists() and tree(hidden=False) != before
        edit_both_files()
        assert run(*UPDATE).out == printed or was_done, step
        assert tree() == after, step


def stop_between_model_and_policy(run):
    a_draft_whose_tools_changed(run)
    next(step for step in every_cut("kill", run, *UPDATE) if "send_email" in Path("d/model.yaml").read_text())


def test_no_way_of_naming_a_half_updated_project_loads_it(run):
    stop_between_model_and_policy(run)
    Path("link").mkdir()
    for name in ("model.yaml", "policy.yaml"):
        Path("link", name).symlink_to(f"../d/{name}")

    for load in (lambda: pf.load("d/model.yaml", "d/policy.yaml"), lambda: pf.load("link"), lambda: pf.open_draft("d")):
        with pytest.raises(pf.ProjectError, match="has not finished"):
            load()


def test_an_edit_that_clashes_with_the_unfinished_update_is_kept_and_named(run):
    stop_between_model_and_policy(run)
    mine = "version: 1\nrules: [{id: mine, kind: forbidden_action, action: fetch_page}]\n"
    Path("d/policy.yaml").write_text(mine)

    ran = run(*UPDATE)

    assert (ran.code, "policy.yaml was edited" in ran.err, run("test", "d").code) == (2, True, 2)
    Path("d", JOURNAL, "policy.yaml.pending").unlink()
    assert (run(*UPDATE).code, Path("d/policy.yaml").read_text()) == (0, mine)


def test_an_update_keeps_links_and_modes(run):
    a_draft_whose_tools_changed(run)
    Path("d/model.yaml").rename("kept.yaml")
    Path("d/model.yaml").symlink_to("../kept.yaml")
    Path("d/policy.yaml").chmod(0o600)

    assert run(*UPDATE).code == 0
    assert "send_email" in Path("kept.yaml").read_text()
    assert Path("d/policy.yaml").stat().st_mode & 0o777 == 0o600


def test_runs_that_share_a_findings_folder_do_not_fail_each_other(tmp_path):
    results = [pf.example("finance").check(), pf.example("finance", fixed=True).check()] * 15

    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(lambda result: write_findings(result, tmp_path), results))

    assert list(map(len, written)) == [len(result.findings) for result in results]
