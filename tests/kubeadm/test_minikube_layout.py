"""The lab, reshaped to minikube's layout as its source describes it. minikube itself is not run."""

import pytest

from tests.kubeadm import lab
from tests.kubeadm.lab import sh
from tests.kubeadm.observe import CONFIG, MANIFEST, files, percentage, schedules, until
from tests.kubeadm.user import User

pytestmark = pytest.mark.kubeadm

RESHAPE = r"""
set -e
name=control-plane.minikube.internal certs=/var/lib/minikube/certs
cd /etc/kubernetes
address=$(sed -n 's/.*--advertise-address=//p' manifests/kube-apiserver.yaml)
useradd -m -s /bin/bash -p '*' docker
echo 'docker ALL=(ALL) NOPASSWD:ALL' >>/etc/sudoers.d/lab
echo "$address $name" >>/etc/hosts
kubectl taint node cp node-role.kubernetes.io/control-plane-

rm -rf /var/lib/labctl
mkdir /var/lib/minikube
cp -a pki $certs
rm pki/ca.* $certs/apiserver.crt $certs/apiserver.key
kubeadm init phase certs apiserver --cert-dir $certs --kubernetes-version "$(kubeadm version -o short)" \
  --apiserver-advertise-address "$address" --control-plane-endpoint $name
sed -i "s|server: .*|server: https://$name:8443|" admin.conf

# The kubelets and the components keep their kubeconfigs, which name the old port.
for chain in PREROUTING OUTPUT; do
  iptables -t nat -A $chain -p tcp -d "$address" --dport 6443 -j DNAT --to "$address:8443"
done
for file in manifests/kube-*.yaml; do
  sed "s|/etc/kubernetes/pki|$certs|; s/6443/8443/; s/--leader-elect=true/--leader-elect=false/" $file >manifests/.new
  chmod 600 manifests/.new
  mv manifests/.new $file
done
"""


@pytest.fixture
def user(cluster, tmp_path):
    """The lab is replaced afterwards, which is simpler than undoing the changes."""
    if not cluster["clean"]:
        lab.up()
    try:
        sh(RESHAPE)
        until(lambda: sh("kubectl get --raw /readyz", check=False) == "ok")
        until(lambda: sh("pgrep -cf '^kube-.*--leader-elect=false'", check=False).strip() == "2")
        sh("kubectl -n kube-system delete lease kube-scheduler kube-controller-manager")
        assert schedules()
        yield User(tmp_path)
    finally:
        lab.up()
        cluster["clean"] = True


def test_the_course_runs_and_a_reboot_of_the_vm_loses_no_journal(user):
    original, original_files = sh(f"cat {MANIFEST}"), files("/etc/kubernetes")

    # With the API out of reach, only the certificate authority shows that this kubeconfig is for the same cluster.
    unreachable = (user.folder / "admin.conf").read_text().replace(":6443", ":1")
    (user.folder / "unreachable.conf").write_text(unreachable)
    user.describe("docker@cp", kubeconfig="unreachable.conf")
    assert user.json("status")["schedulers"]["docker@cp"]["state"] == "running"

    user.describe("docker@cp")
    assert not [check for check in user.json("doctor")["checks"] if check["status"] != "pass"]
    results = user.json("run", "020", "001", "--yes")["exercises"]
    assert [each["status"] for each in results] == ["skip", "pass"]
    assert percentage() == 100
    assert "leaderElect: false" in sh(f"cat {CONFIG}")
    assert not sh("kubectl -n kube-system get lease kube-scheduler --ignore-not-found")

    # A reboot empties /var/lib/labctl and /etc/kubernetes, and `minikube start` then writes the manifests again.
    sh(f"cat >{MANIFEST}; rm -rf {CONFIG} /var/lib/labctl", stdin=original)
    status = user.json("status")
    assert (status["standing"], status["leader"]) == ("001", None)
    assert all(drift["reverted"] for drift in status["drift"])
    user.run("teardown", "--restore", "--yes")
    assert files("/etc/kubernetes") == original_files
    assert not sh("kubectl get namespace sched-lab --ignore-not-found")
    assert schedules()
