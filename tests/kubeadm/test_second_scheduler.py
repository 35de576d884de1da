"""The Python scheduler on a real kubeadm cluster, through the SSH tunnel."""

import json
import signal

import pytest

from tests.kubeadm.lab import sh
from tests.kubeadm.observe import PAUSE, scheduler_process, until
from tests.kubeadm.test_exercises import passed

pytestmark = pytest.mark.kubeadm


def binders(namespace):
    events = json.loads(sh(f"kubectl -n {namespace} get events --field-selector reason=Scheduled -o json"))["items"]
    return sorted(event["reportingComponent"] for event in events)


def test_the_exercises_pods_are_really_bound_by_it(user):
    process = scheduler_process()
    assert "the second scheduler bound those pods, and no others" in passed(user.json("run", "011", "--yes"))
    assert [name for name in binders("sched-lab") if name != "default-scheduler"] == ["careful"] * 6 + ["green"] * 6
    assert "the kubelet fails the pod that came last" in passed(user.json("run", "018", "--yes"))
    assert passed(user.json("run", "019", "--yes"))
    assert scheduler_process() == process
    user.run("teardown", "--restore", "--yes")
    assert not user.leaks()


def test_serve_goes_on_after_its_ssh_connection_is_cut(user):
    def placed(name):
        sh(f"""kubectl run {name} --image {PAUSE} --overrides '{{"spec": {{"schedulerName": "mine"}}}}'""")
        return until(lambda: sh(f"kubectl get pod {name} -o jsonpath={{.spec.nodeName}}"), 60).strip()

    (user.folder / "mine.py").write_text("class Worker:\n def filter_node(self, pod, node): return node.name == 'w1'")
    arguments = "scheduler", "serve", "--plugins", "mine.py", "--name", "mine"
    assert "--yes" in user.run(*arguments, code=2).stderr
    process = user.start(*arguments, "--yes")
    try:
        assert placed("before") == "w1"
        # Only its session holds connections from sshd to the API server.
        tunnels = sh("ss -Htnp dport = :6443 | grep -o '\"sshd[^,]*,pid=[0-9]*' | cut -d= -f2 | sort -u").split()
        sh(f"kill {' '.join(tunnels)}")
        assert placed("after") == "w1"
    finally:
        process.send_signal(signal.SIGTERM)
        sh("kubectl delete pod before after --ignore-not-found --grace-period=0 --force")
    assert "lost the API" in user.finish(process, 0).stdout
