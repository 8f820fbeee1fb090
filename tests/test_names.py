"""A reader who meets a class name in one file can trust what it means in every other."""

import ast
from collections import defaultdict

from support import ROOT


def test_no_class_name_is_defined_twice():
    files = defaultdict(list)
    for path in sorted((ROOT / "policyfuzz").rglob("*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                files[node.name.lstrip("_")].append(path.relative_to(ROOT).as_posix())

    assert "Project" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
