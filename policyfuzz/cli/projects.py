"""Commands that make and validate projects."""

from __future__ import annotations

from pathlib import Path

import click

from policyfuzz.base.errors import UsageError
from policyfuzz.base.examples import PACKS, example_code, example_files
from policyfuzz.base.files import write_new_folder
from policyfuzz.base.journal import recover, write_together
from policyfuzz.base.text import plural, printable
from policyfuzz.cli.console import show
from policyfuzz.cli.options import PATH, project_options


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option(
    "--example",
    default="starter",
    metavar="NAME",
    help=f"Start from a pack: {', '.join(PACKS)}. NAME-fixed is its fixed version.",
)
def init(folder: Path, example: str) -> int:
    """Write a small commented project with a seeded violation."""
    files = example_files(example) + example_code(example)
    note = f"init {example}"
    if recover(folder) != [note]:
        _write_example(folder, files, note)
    show(printable(f"Wrote {', '.join(file.name for file in files)} to {folder}"))
    show(printable(f"Next: policyfuzz test {folder}"))
    return 0


def _write_example(folder: Path, files: list[Path], note: str) -> None:
    stems = {"project", *(file.stem for file in files)}
    if taken := sorted(path.name for path in folder.glob("*.*") if path.stem.lower() in stems):
        raise UsageError(f"{folder} already holds {', '.join(taken)}; nothing was written")
    contents = {file.name: file.read_text(encoding="utf-8").encode() for file in files}
    if folder.is_dir():
        write_together(folder, contents, [note])
    else:
        write_new_folder(folder, contents, private=False)


@click.command()
@project_options
def validate(paths: tuple[Path, ...], permissions: Path | None, sandbox: bool) -> int:
    """Report every error and warning in a project."""
    from policyfuzz.formats.project_files import load_spec
    from policyfuzz.language.lints.open_types import could_be_open

    spec = load_spec(paths, permissions, sandbox)
    for warning in spec.warnings:
        show(str(warning))
    sizes = {"action": spec.model.actions, "permission": spec.permissions or (), "budget": spec.budgets}
    sizes |= {"rule": spec.rules, "goal": spec.goals, "warning": spec.warnings}
    show("Valid: " + ", ".join(f"{len(items)} {plural(len(items), noun)}" for noun, items in sizes.items() if items))
    for note in (*spec.notes, *could_be_open(spec)):
        show(printable(note))
    return 0
