"""What we say that the sandbox hides and guards, held to what a script could do in the real one."""

import json

import pytest
from support.observations import OBSERVED, lay_out, moved, sessions

from policyfuzz.claude_code.settings.configuration import SessionSetup, SetupSources

CASES = [session[0] for session in sessions(json.loads((OBSERVED / "sandbox.json").read_bytes()))]
# The real sandbox shut these, but only by a side effect or only on Linux. An audit must not rely on that.
NOT_RELIED_ON = {
    "edit-rules": {"n3/other"},  # beside a denied file, in a folder that does not exist yet
    "opened-writes": {"../other/b/k", "../other/c/x.k", "../other/f/x.k"},  # opened by a wildcard, as macOS does
    "links": {"../other/t3"},  # a wildcard found a link to it
    "own-present": {"~/.gitconfig"},
}


@pytest.mark.parametrize("case", CASES, ids=[each["id"] for each in CASES])
def test_a_sandboxed_script_reaches_what_we_say_it_does(case, tmp_path, monkeypatch):
    lay_out(tmp_path, [moved(case, tmp_path)])
    monkeypatch.setenv("HOME", str(tmp_path / "home/user"))
    setup = SessionSetup(SetupSources(tmp_path / "project", user=True))
    can = setup.sandbox.can_read if " read " in case["input"]["command"] else setup.sandbox.can_write
    seen = dict(zip(case["files"]["paths.txt"].splitlines(), case["detail"], strict=True))

    reached = {path for path in seen if can(setup.folders.absolute(path))}

    assert reached == {path for path, digit in seen.items() if digit == "1"} | NOT_RELIED_ON.get(case["id"], set())
