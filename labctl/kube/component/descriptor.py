"""The control-plane components whose static pods labctl reads and edits."""

from msgspec import Struct

SCHEDULER = "kube-scheduler"
APISERVER = "kube-apiserver"
NAMESPACE = "kube-system"


class Descriptor(Struct, frozen=True):
    port: int  # the default of --secure-port
    health: str  # the path that answers "ok" once it can be asked anything else
    patience: int  # seconds to wait for each sign that it has started


COMPONENTS = {
    SCHEDULER: Descriptor(10259, "/healthz", 120),
    APISERVER: Descriptor(6443, "/readyz", 300),
}
