"""Find the shortest harmful sequence of permitted tool calls, or prove that there is none.

Start with `load` or `example`, and call `check()` on the project. The names in `__all__` are the public API. Each loads
its own modules on first use, so importing the package costs nothing.
"""

from typing import Any

import lazy_loader

from policyfuzz.version import __version__ as __version__

__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext policyfuzz` adds the `%%policyfuzz` cell magic."""
    from policyfuzz.integrations.ipython import register

    register(shell)
