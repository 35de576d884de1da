"""An embedded cluster: object store, controllers, hosts with a kubelet, and the scheduler model. It opens no socket."""

from labctl.targets.sim.statefile import open_sim
from labctl.targets.sim.target import SimTarget

__all__ = ["SimTarget", "open_sim"]
