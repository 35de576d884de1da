"""The kubeadm-style static pod manifests that a new sim or local host starts with."""

from labctl.kube.component.descriptor import APISERVER, COMPONENTS, SCHEDULER
from labctl.kube.versions.releases import Release
from labctl.targets.base import usual_path

SCHEDULER_KUBECONFIG = "/etc/kubernetes/scheduler.conf"

_APISERVER_FLAGS = (
    "--advertise-address=127.0.0.1",
    "--allow-privileged=true",
    "--authorization-mode=Node,RBAC",
    "--client-ca-file=/etc/kubernetes/pki/ca.crt",
    "--enable-admission-plugins=NodeRestriction",
    "--etcd-servers=https://127.0.0.1:2379",
    "--secure-port=6443",
    "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
    "--service-account-key-file=/etc/kubernetes/pki/sa.pub",
    "--service-account-signing-key-file=/etc/kubernetes/pki/sa.key",
    "--service-cluster-ip-range=10.96.0.0/12",
    "--tls-cert-file=/etc/kubernetes/pki/apiserver.crt",
    "--tls-private-key-file=/etc/kubernetes/pki/apiserver.key",
)
_SCHEDULER_FLAGS = (
    f"--authentication-kubeconfig={SCHEDULER_KUBECONFIG}",
    f"--authorization-kubeconfig={SCHEDULER_KUBECONFIG}",
    "--bind-address=127.0.0.1",
    f"--kubeconfig={SCHEDULER_KUBECONFIG}",
    "--leader-elect=true",
)
_POD = """\
apiVersion: v1
kind: Pod
metadata:
  labels:
    component: {name}
    tier: control-plane
  name: {name}
  namespace: kube-system
spec:
  containers:
  - command:
    - {name}
    - {flags}
    image: registry.k8s.io/{name}:v{version}
    imagePullPolicy: IfNotPresent
    livenessProbe:
      failureThreshold: 8
      httpGet:
        host: 127.0.0.1
        path: {health}
        port: {port}
        scheme: HTTPS
      initialDelaySeconds: 10
      periodSeconds: 10
      timeoutSeconds: 15
    name: {name}
    resources:
      requests:
        cpu: {cpu}
    volumeMounts:
    - mountPath: {path}
      name: {volume}
      readOnly: true
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  securityContext:
    seccompProfile:
      type: RuntimeDefault
  volumes:
  - hostPath:
      path: {path}
      type: {type}
    name: {volume}
status: {{}}
"""


def stock(release: Release) -> dict[str, bytes]:
    """Return the manifests of kube-apiserver and kube-scheduler, keyed by path."""

    def pod(name: str, flags: tuple[str, ...], **rest: object) -> tuple[str, bytes]:
        text = _POD.format(
            name=name, flags="\n    - ".join(flags), version=release.version, port=COMPONENTS[name].port, **rest
        )
        return usual_path(name), text.encode()

    certificates = {"volume": "k8s-certs", "path": "/etc/kubernetes/pki", "type": "DirectoryOrCreate"}
    kubeconfig = {"volume": "kubeconfig", "path": SCHEDULER_KUBECONFIG, "type": "FileOrCreate"}
    return dict(
        [
            pod(APISERVER, _APISERVER_FLAGS, health="/livez", cpu="250m", **certificates),
            pod(SCHEDULER, _SCHEDULER_FLAGS, health="/healthz", cpu="100m", **kubeconfig),
        ]
    )
