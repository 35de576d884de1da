"""The control-plane components whose static pods labctl reads and edits."""

from msgspec import Struct

SCHEDULER = "kube-scheduler"
APISERVER = "kube-apiserver"
NAMESPACE = "kube-system"


class Descriptor(Struct, frozen=True):
    port: int  # the default of --secure-port
    health: str  # the HTTP path that returns "ok" once the component is ready for requests
    patience: int  # the timeout in seconds for each check that the component has started


COMPONENTS = {
    SCHEDULER: Descriptor(10259, "/healthz", 120),
    APISERVER: Descriptor(6443, "/readyz", 300),
}
