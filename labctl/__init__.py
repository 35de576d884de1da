"""Kubernetes scheduler lab exercises, and a simulator that predicts them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labctl.library import (
        Answers,
        Comparison,
        InputError,
        Loaded,
        Losses,
        MoreNodes,
        MorePods,
        NotModelled,
        Simulation,
        capacity,
        compare,
        explain,
        load,
        simulate,
    )  # fmt: skip
else:

    def __getattr__(name):
        """The model and NumPy are loaded only once the library is used."""
        if name not in __all__:
            raise AttributeError(f"module 'labctl' has no attribute '{name}'")
        return getattr(import_module("labctl.library"), name)


__version__ = "0.2.0"
__all__ = [
    "Answers", "Comparison", "InputError", "Loaded", "Losses", "MoreNodes", "MorePods", "NotModelled", "Simulation",
    "capacity", "compare", "explain", "load", "simulate",
]  # fmt: skip


def __dir__() -> list[str]:
    return [*globals(), *__all__]
