"""Commands that write evidence folders."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from policyfuzz.base.text import printable
from policyfuzz.cli.checks import run_check
from policyfuzz.cli.console import show
from policyfuzz.cli.options import (
    PATH,
    baseline_option,
    new_folder_option,
    project_options,
    routes_option,
    search_options,
)

if TYPE_CHECKING:
    from policyfuzz.evidence.bundle import Bundle


def show_written(folder: Path) -> None:
    show(printable(f"Wrote {', '.join(sorted(path.name for path in folder.iterdir()))} to {folder}"))


def _keep(bundle: Bundle, output: Path, every_route: bool = False) -> int:
    from policyfuzz.reports import text

    show(text.joined(text.bundle_lines(bundle, every_route)))
    bundle.save(output)
    show_written(output)
    return bundle.result.exit_code


@click.command()
@project_options
@new_folder_option
@search_options
@baseline_option
@routes_option
def check(
    paths: tuple[Path, ...], permissions: Path | None, sandbox: bool, output: Path, routes: bool, **flags: Any
) -> int:
    """Check as `test` does, and keep the evidence in a new folder."""
    from policyfuzz.formats.project_files import load_spec

    return _keep(run_check(load_spec(paths, permissions, sandbox), flags).bundle(), output, routes)


@click.command()
@click.argument("bundle", type=PATH)
@new_folder_option
def replay(bundle: Path, output: Path) -> int:
    """Verify a bundle and recompute its report: exits as its verdict, or 2 if it is false."""
    from policyfuzz.evidence.replay import replay_file

    return _keep(replay_file(bundle), output)


@click.command()
@click.argument("bundle", type=PATH)
@click.argument("permissions", type=PATH)
@new_folder_option
def compare(bundle: Path, permissions: Path, output: Path) -> int:
    """Check a bundle's model under other permissions, and show what changed."""
    from policyfuzz.evidence.replay import replay_file
    from policyfuzz.reports.folders import save_comparison

    replayed = replay_file(bundle)
    comparison = replayed.compare(permissions)
    show(repr(comparison))
    save_comparison(comparison, output, (f"Compared with the bundle {replayed.digest}.",))
    show_written(output)
    return comparison.after.exit_code


@click.command("from-fixture")
@click.argument("model", type=PATH)
@click.argument("fixture")
@new_folder_option
@search_options
def from_fixture(model: Path, fixture: str, output: Path, **flags: Any) -> int:
    """Check a model under the role and tool matrix of an iFixAi fixture."""
    from policyfuzz.evidence.bundle import make_bundle
    from policyfuzz.formats.permissions import read_permissions
    from policyfuzz.formats.project_files import load_spec
    from policyfuzz.language.enforcement import enforce

    spec = load_spec([model])
    permissions = read_permissions("ifixai-fixture", fixture, spec.model)
    return _keep(make_bundle(run_check(enforce(spec, permissions), flags), [permissions["description"]]), output)
