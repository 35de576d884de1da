"""The flags that connect the local control plane's processes to each other, and keep them on loopback."""

from pathlib import Path

from labctl.kube.versions.releases import Release

LOOPBACK = "127.0.0.1"
# etcd requires a socket file's name to look like host:port. The sockets are in a folder that only the user can read.
ETCD_SOCKETS = ("localhost:1", "localhost:2")
_CLIENT_URL, _PEER_URL = (f"unix://{name}" for name in ETCD_SOCKETS)
# The node-lifecycle controller is left out, or it would taint the fake nodes, which send no heartbeats.
_CONTROLLERS = (
    "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,"
    "disruption,garbagecollector,namespace,serviceaccount,resourcequota,"
    "persistentvolume-binder,pv-protection,pvc-protection,ephemeral-volume"
)

Flags = dict[str, object]


def etcd() -> Flags:
    return {
        "data-dir": "etcd",
        "listen-client-urls": _CLIENT_URL,
        "advertise-client-urls": _CLIENT_URL,
        "listen-peer-urls": _PEER_URL,
        "initial-advertise-peer-urls": _PEER_URL,
        "initial-cluster": f"default={_PEER_URL}",
        "enable-grpc-gateway": "false",
        "unsafe-no-fsync": "true",
        "heartbeat-interval": 10,
        "election-timeout": 100,  # the one member waits this long before it elects itself
    }


def serving(pki: Path, port: int) -> Flags:
    """Return the HTTPS serving flags that kube-apiserver and kube-scheduler share."""
    return {
        "bind-address": LOOPBACK,
        "secure-port": port,
        "tls-cert-file": pki / "server.crt",
        "tls-private-key-file": pki / "server.key",
        "client-ca-file": pki / "ca.crt",
    }


def apiserver(pki: Path, port: int) -> Flags:
    return serving(pki, port) | {
        "advertise-address": LOOPBACK,
        "endpoint-reconciler-type": "none",  # an Endpoints object may not hold a loopback address
        "etcd-servers": _CLIENT_URL,
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
        "service-account-key-file": pki / "sa.key",
        "service-account-signing-key-file": pki / "sa.key",
        "service-cluster-ip-range": "10.96.0.0/16",
        "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
    }


def controllers(kubeconfig: Path, release: Release) -> Flags:
    return {
        "kubeconfig": kubeconfig,
        "secure-port": 0,
        "leader-elect": "false",
        "controllers": _CONTROLLERS
        + ",taint-eviction-controller" * release.separate_taint_eviction
        + ",resource-claim-controller" * release.has_device_api,
        "kube-api-qps": 1000,
        "kube-api-burst": 1000,
    }
