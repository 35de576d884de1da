"""A change over two control planes. For this test w1 gets an API server and a scheduler, on cp's etcd."""

import pytest

from tests.kubeadm.lab import sh
from tests.kubeadm.observe import files, percentage, schedules, until

pytestmark = pytest.mark.kubeadm

HOSTS = ("w1", "cp")
PKI = "/etc/kubernetes/pki"
ROLE = "node-role.kubernetes.io/control-plane"

# Only this scheduler mounts the certificates, so a config that names one crashes the other.
KUBEADM = f"""
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {{advertiseAddress: 10.77.0.11}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: VERSION
etcd:
  external:
    endpoints: ["https://10.77.0.10:2379"]
    caFile: {PKI}/etcd/ca.crt
    certFile: {PKI}/apiserver-etcd-client.crt
    keyFile: {PKI}/apiserver-etcd-client.key
scheduler:
  extraVolumes: [{{name: pki, hostPath: {PKI}, mountPath: {PKI}, readOnly: true}}]
"""
PROMOTE = """
set -e
version=$(kubeadm version -o short | grep -oE '^v[0-9.]+')
sed "s/VERSION/$version/" >/root/kubeadm.yaml
for name in apiserver scheduler; do ctr -n k8s.io images import /srv/images/kube-$name-$version.tar; done
for phase in 'certs apiserver' 'kubeconfig admin' 'kubeconfig scheduler' 'control-plane '{apiserver,scheduler}; do
  kubeadm init phase $phase --config /root/kubeadm.yaml
done
"""
EXTENDER = f"extenders=[{{urlPrefix: 'https://127.0.0.1:1', enableHTTPS: true, tlsConfig: {{caFile: {PKI}/ca.crt}}}}]"


@pytest.fixture
def second(user):
    shared = sh(f"tar -C {PKI} -c --exclude apiserver.crt --exclude apiserver.key . | base64")
    sh(f"cp -a /etc/kubernetes /root/as-worker; base64 -d | tar -C {PKI} -x", host="w1", stdin=shared)
    sh(PROMOTE, host="w1", stdin=KUBEADM)
    sh(f"kubectl label node w1 {ROLE}=")
    configz = "kubectl --server https://127.0.0.1:10259 --insecure-skip-tls-verify get --raw /configz"
    until(lambda: sh(configz, host="w1", check=False), 180)
    yield
    sh("rm /etc/kubernetes/manifests/*.yaml", host="w1")
    until(lambda: not sh("pidof kube-apiserver kube-scheduler", host="w1", check=False))
    sh(f"rm -rf {PKI}/* /etc/kubernetes/{{admin,scheduler}}.conf /var/lib/labctl", host="w1")
    sh("cp -a /root/as-worker/pki /etc/kubernetes; rm -r /root/as-worker", host="w1")
    sh(f"kubectl label node w1 {ROLE}-")


def test_a_change_rolls_over_both_and_a_failure_on_the_second_rolls_both_back(user, second):
    def everywhere():
        return [files("/etc/kubernetes", host=host) for host in HOSTS], [percentage(host) for host in HOSTS]

    user.describe(*HOSTS)
    original = everywhere()
    user.run("scheduler", "apply", "--set", "percentageOfNodesToScore=30", "--yes")
    applied = everywhere()
    assert applied[1] == [30, 30]
    holder = sh("kubectl -n kube-system get lease kube-scheduler -o jsonpath={.spec.holderIdentity}")
    assert holder.startswith(user.json("status")["leader"] + "_")

    said = user.run("scheduler", "apply", "--set", EXTENDER, "--set", "percentageOfNodesToScore=60", "--yes", code=3)
    assert "kube-scheduler on cp crashed" in said.stderr
    assert "rolled back on cp, w1" in said.stderr
    assert everywhere() == applied
    assert schedules()

    user.run("scheduler", "restore", "--yes")
    assert everywhere() == original
