"""Checked, repeatable experiments on data-stream algorithms.

`run` carries out a config, and `load` reads a results folder. Both are imported at their first use, so that the
command line starts quickly.
"""

TYPE_CHECKING = False  # nothing is imported before the command is ready for Ctrl-C, not even typing
if TYPE_CHECKING:
    from streamlab.api import UserError, load, run

__all__ = ["UserError", "load", "run"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'streamlab' has no attribute {name!r}")
    from streamlab import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
