"""The `sim` target: an in-process cluster with an API, controllers, hosts and a scheduler. It opens no socket."""

from labctl.targets.sim.statefile import open_sim
from labctl.targets.sim.target import SimTarget

__all__ = ["SimTarget", "open_sim"]
