"""The Lease of the scheduler's leader election."""

from labctl.kube.config import Config
from labctl.targets.base import Api


def lease(api: Api, config: Config) -> tuple[str, str]:
    """The holder of the scheduler's Lease, and when it was renewed."""
    election = config.document["leaderElection"]
    spec = (api.get("Lease", election["resourceName"], election["resourceNamespace"]) or {}).get("spec", {})
    return spec.get("holderIdentity") or "", spec.get("renewTime") or ""


def leader(api: Api, config: Config) -> str:
    """The host name of the Lease's holder, if it has one."""
    return lease(api, config)[0].rpartition("_")[0]
