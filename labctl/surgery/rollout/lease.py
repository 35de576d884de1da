"""The Leases of the control plane's leader elections."""

from typing import NamedTuple

from labctl.kube.config import Config
from labctl.targets.base import Api


class LeaseReading(NamedTuple):
    holder: str
    renewed: str


def lease(api: Api, config: Config) -> LeaseReading:
    """Return the holder of the scheduler's Lease and its renewal time. Each is empty if it is not set."""
    election = config.document["leaderElection"]
    return read(api, election["resourceName"], election["resourceNamespace"])


def read(api: Api, name: str, namespace: str) -> LeaseReading:
    spec = (api.get("Lease", name, namespace) or {}).get("spec", {})
    return LeaseReading(spec.get("holderIdentity") or "", spec.get("renewTime") or "")


def leader(api: Api, config: Config) -> str:
    """Return the host name of the Lease's holder, or an empty string if there is none."""
    return lease(api, config).holder.rpartition("_")[0]
