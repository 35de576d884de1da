"""Kubernetes scheduler lab exercises, and a simulator that predicts them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labctl.analysis.capacity.losses import Losses
    from labctl.analysis.capacity.more_nodes import MoreNodes
    from labctl.analysis.capacity.more_pods import MorePods
    from labctl.analysis.capacity.spare import SpareNodes
    from labctl.analysis.compare.comparison import Comparison
    from labctl.analysis.explain.answers import Answers
    from labctl.analysis.simulate.simulation import Simulation
    from labctl.common.errors import InputError, NotModelled
    from labctl.library import Loaded, capacity, compare, explain, load, simulate
else:

    def __getattr__(name):
        """The model and NumPy are loaded only once the library is used."""
        if name not in __all__:
            raise AttributeError(f"module 'labctl' has no attribute '{name}'")
        return getattr(import_module(f"labctl.{_HOMES.get(name, 'library')}"), name)


_HOMES = {
    "Answers": "analysis.explain.answers",
    "Comparison": "analysis.compare.comparison",
    "InputError": "common.errors",
    "Losses": "analysis.capacity.losses",
    "MoreNodes": "analysis.capacity.more_nodes",
    "MorePods": "analysis.capacity.more_pods",
    "NotModelled": "common.errors",
    "Simulation": "analysis.simulate.simulation",
    "SpareNodes": "analysis.capacity.spare",
}
__version__ = "0.3.0"
__all__ = [
    "Answers", "Comparison", "InputError", "Loaded", "Losses", "MoreNodes", "MorePods", "NotModelled", "Simulation",
    "SpareNodes", "capacity", "compare", "explain", "load", "simulate",
]  # fmt: skip


def __dir__() -> list[str]:
    return [*globals(), *__all__]
