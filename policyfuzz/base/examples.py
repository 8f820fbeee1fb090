"""The projects and the sandbox model that ship with the package."""

from __future__ import annotations

from pathlib import Path

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest

_DATA = Path(__file__).parents[1] / "data"
SANDBOX = _DATA / "sandbox.yaml"
PACKS = ("customer-support", "finance", "devops", "sensitive-data", "retail", "airline")
NAMES = ("starter", *PACKS, *(f"{pack}-fixed" for pack in PACKS))


def example_files(name: str, fixed: bool = False) -> list[Path]:
    """The model, permissions and policy of a built-in project."""
    spelled = str(name).replace("_", "-")
    if spelled not in NAMES:
        raise UsageError(f"there is no example {name!r}; {suggest(spelled, NAMES)}")
    if spelled == "starter":
        if fixed:
            raise UsageError(f"the starter has no fixed version; these do: {', '.join(PACKS)}")
        return [_DATA / "starter" / file for file in ("model.yaml", "permissions.yaml", "policy.json")]
    pack = _packs_folder() / spelled.removesuffix("-fixed")
    enforced = pack / "fixed" if fixed or spelled.endswith("-fixed") else pack
    return [pack / "model.yaml", enforced / "permissions.yaml", pack / "policy.yaml"]


def example_code(name: str) -> list[Path]:
    """The implementation that comes with a built-in project, if any. It is only ever copied, never run."""
    return sorted(example_files(name)[0].parent.glob("*.py"))


def _packs_folder() -> Path:
    # Building a wheel copies the packs into the package; a checkout has them only under fixtures/.
    installed = _DATA / "packs"
    return installed if installed.is_dir() else _DATA.parents[1] / "fixtures" / "packs"
