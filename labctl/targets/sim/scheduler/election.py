"""Leader election among the simulated schedulers, recorded in a Lease."""

from collections.abc import Sequence

from msgspec import Struct

from labctl.kube.config import Config
from labctl.kube.encoding import gotext
from labctl.kube.objects.kinds import Object, amended
from labctl.targets.sim import klog
from labctl.targets.sim.apiserver.server import ApiServer
from labctl.targets.sim.clock import micro_timestamp
from labctl.targets.sim.runtime import SimProcess


class Candidate(Struct, frozen=True):
    """A running scheduler that takes part in the election."""

    node: str
    process: SimProcess
    config: Config

    @property
    def identity(self) -> str:
        return f"{self.node}_{self.process.component.process}"


def elect(server: ApiServer, candidates: Sequence[Candidate], now: float) -> Candidate | None:
    """Let each candidate take or renew its Lease, and return the leader.

    A scheduler that stopped cleanly releases its Lease at once. The Lease of a killed scheduler has to expire first.
    """
    alive = {candidate.identity for candidate in candidates}
    for each in candidates:
        duration = gotext.nanoseconds(each.config.document["leaderElection"]["leaseDuration"]) / 1e9
        if each.process.killed and now < each.process.killed.at + duration:
            alive.add(f"{each.node}_{each.process.killed.process}")
    leaders = [candidate for candidate in candidates if _leads(server, candidate, alive, now)]
    return leaders[0] if leaders else None


def _leads(server: ApiServer, candidate: Candidate, alive: set[str], now: float) -> bool:
    settings = candidate.config.document["leaderElection"]
    if not settings["leaderElect"]:
        return True
    namespace, name = settings["resourceNamespace"], settings["resourceName"]
    if not server.etcd.get("Namespace", "", namespace):
        return False
    lease = server.etcd.get("Lease", namespace, name) or server.create(_blank(namespace, name))
    spec, renewed = lease.get("spec", {}), {"renewTime": micro_timestamp(now)}
    if spec.get("holderIdentity") == candidate.identity:
        server.etcd.put(amended(lease, spec=renewed))
        return True
    if spec.get("holderIdentity") in alive:
        return False
    taken = {
        "holderIdentity": candidate.identity,
        "leaseDurationSeconds": gotext.nanoseconds(settings["leaseDuration"]) // 10**9,
        "acquireTime": renewed["renewTime"],
        "leaseTransitions": spec.get("leaseTransitions", -1) + 1,
    }
    server.etcd.put(amended(lease, spec=taken | renewed))
    candidate.process.log.append(
        klog.line("I", now, "leaderelection", f"successfully acquired lease {namespace}/{name}")
    )
    return True


def _blank(namespace: str, name: str) -> Object:
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name, "namespace": namespace}}
