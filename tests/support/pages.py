"""Run the examples of a Markdown page, from top to bottom in an empty folder.

Python blocks share a namespace. Each line of an sh block is a command, which must exit 0 unless it ends in `# exits N`;
`cd` lasts for the page. A YAML block or a `%%policyfuzz` cell must load. A comment on the line before a block
changes what is done with it:

<!-- file: PATH -->      write it to PATH
<!-- output -->          the last block that ran must have printed it
<!-- needs: FOLDER -->   first copy this folder of the repository to the same relative path
<!-- not run: WHY -->    skip it
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import policyfuzz as pf
from support import ROOT

BLOCK = re.compile(
    r"^(?:<!-- (?P<marker>file|output|needs|not run)(?:: (?P<detail>[^\n]+))? -->\n)?"
    r"```(?P<language>\w*)\n(?P<body>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


def run_shell(script, where, folder_note):
    printed = ""
    for command in filter(str.strip, script.replace("\\\n", "").splitlines()):
        expected = re.search(r"# exits (\d+)$", command)
        done = subprocess.run(
            ["bash", "-c", f'{command}\ncode=$?; pwd > "$1"; exit $code', "bash", folder_note],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == (int(expected[1]) if expected else 0), f"{where}: {command}\n{done.stdout}"
        os.chdir(folder_note.read_text().removesuffix("\n"))
        printed += done.stdout
    return printed


def run_page(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "page").mkdir()
    monkeypatch.chdir(tmp_path / "page")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    text, namespace, printed = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, ""
    for block in BLOCK.finditer(text):
        marker, detail, language, body = block.groups()
        lines_above = text.count("\n", 0, block.start("body"))
        where = f"{page.name}:{lines_above + 1}"
        if marker == "needs":
            shutil.copytree(ROOT / detail, detail)
        if marker == "not run":
            assert detail, f"{where}: say why the block is not run"
        elif marker == "file":
            Path(detail).parent.mkdir(parents=True, exist_ok=True)
            Path(detail).write_text(body, encoding="utf-8")
        elif marker == "output":
            assert body in printed, f"{where}: the real output is\n{printed}"
        elif language == "python":
            exec(compile("\n" * lines_above + body, str(page), "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = run_shell(body, where, tmp_path / "folder")
        elif language == "yaml":
            pf.loads(body)
        elif body.startswith("%%policyfuzz"):
            pf.loads(body.partition("\n")[2])
        else:
            assert language == "text", f"{where}: nothing runs this block"
