"""The Lease of the scheduler's leader election."""

from typing import NamedTuple

from labctl.kube.config import Config
from labctl.targets.base import Api


class LeaseReading(NamedTuple):
    holder: str
    renewed: str


def lease(api: Api, config: Config) -> LeaseReading:
    """Return the holder of the scheduler's Lease and its renewal time. Each is empty if it is not set."""
    election = config.document["leaderElection"]
    spec = (api.get("Lease", election["resourceName"], election["resourceNamespace"]) or {}).get("spec", {})
    return LeaseReading(spec.get("holderIdentity") or "", spec.get("renewTime") or "")


def leader(api: Api, config: Config) -> str:
    """Return the host name of the Lease's holder, or an empty string if there is none."""
    return lease(api, config).holder.rpartition("_")[0]
