"""Simulated clusters, what can be seen of them from outside, and ways to make them fail."""

from contextlib import contextmanager

import pytest

from labctl.common.errors import TargetError
from labctl.common.progress import Progress
from labctl.kube.config import from_configz
from labctl.kube.objects.kinds import KINDS, key
from labctl.surgery.editing.change import SettingsChange
from labctl.surgery.session import begin
from labctl.targets.base import MANIFESTS
from labctl.targets.fakes import topology
from labctl.targets.intercept import intercepted
from labctl.targets.sim import SimTarget

MANIFEST = f"{MANIFESTS}/kube-scheduler.yaml"
API_MANIFEST = f"{MANIFESTS}/kube-apiserver.yaml"
CONFIG = "/etc/kubernetes/sched-config.yaml"
HOME = "/var/lib/labctl"
JOURNAL, SPARE = f"{HOME}/journal.json", f"{HOME}/journal.spare"
COPY = "/root/kube-scheduler.yaml.bak"
KNOB = "percentageOfNodesToScore"
CLASS = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}, "value": -5}

OWN_CONFIG = b"""\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
percentageOfNodesToScore: 30  # ours
"""


class Killed(BaseException):
    """Every call after a kill raises this too, so that no handler can reach the cluster."""


class Notes(Progress):
    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += text + "\n"


def cluster(layout):
    target = SimTarget()
    target.set_nodes(topology.load(layout, []).nodes())
    return target


def knob(value):
    return SettingsChange(fields={KNOB: value})


def apply(target, change, **options):
    with begin(target) as session:
        return session.scheduler(change, **options)


def restore(target, **options):
    with begin(target) as session:
        return session.restore(**options)


def recover(target):
    notes = Notes()
    with begin(target, notes):
        pass
    return notes.text


def running_knob(target):
    return [from_configz(host.configz(), target.release).percentage_of_nodes_to_score for host in target.hosts]


def processes(target):
    return [host.component("kube-scheduler").process for host in target.hosts]


def edit(host, path, old, new):
    assert old.encode() in host.read(path)
    host.replace(path, host.read(path).replace(old.encode(), new.encode(), 1), host.stat(path).access)


def give_own_config(host, *, mounted=True):
    """As an installer that uses --config leaves a host."""
    host.replace(CONFIG, OWN_CONFIG)
    edit(host, MANIFEST, "--leader-elect=true", f"--config={CONFIG}")
    if mounted:
        edit(host, MANIFEST, "  volumes:\n", f"  volumes:\n  - {{name: own, hostPath: {{path: {CONFIG}}}}}\n")
        edit(host, MANIFEST, "    volumeMounts:\n", f"    volumeMounts:\n    - {{name: own, mountPath: {CONFIG}}}\n")


def walk(host, folder=""):
    for name in host.list(folder or "/"):
        path = f"{folder}/{name}"
        if (info := host.stat(path)).kind == "folder":
            yield from walk(host, path)
        else:
            yield path, (host.read(path), info.access)


def files(target, *, with_history=False):
    """Every file's bytes, mode and owner. History is the backups and archived baselines, which stay for good."""
    history = () if with_history else (f"{HOME}/backups/", f"{HOME}/archive/")
    return {
        (host.name, path): found for host in target.hosts for path, found in walk(host) if not path.startswith(history)
    }


def objects(target):
    return {
        (kind, key(obj)): (obj["metadata"].get("labels"), obj.get("spec"))
        for kind in KINDS.keys() - {"Event", "Lease"}
        for obj in target.api.list(kind)
    }


def pod(name, namespace="sched-lab", **spec):
    metadata = {"name": name, "namespace": namespace}
    containers = [{"name": "pause", "image": "registry.k8s.io/pause:3.10.1"}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


def deployment(name, replicas=2):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(name)["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    metadata = {"name": name, "namespace": "sched-lab"}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def schedules_pods(target):
    target.api.create(pod("probe", "default"))
    node = target.api.get("Pod", "probe", "default")["spec"].get("nodeName")
    target.api.delete("Pod", "probe", "default")
    return bool(node)


def is_write_of(call, path, place=None):
    return call.operation == "replace" and call.args[0] == path and place in (None, call.place)


def failing(target, chosen, error, *, after=True):
    """The first call that `chosen` picks raises `error`. After a kill or a lost connection, all others do too."""
    struck = []

    def around(call, perform):
        if struck and error in (Killed, ConnectionLost):
            raise error("injected")
        if struck or not chosen(call):
            return perform()
        struck.append(call)
        if after:
            perform()
        raise error("injected")

    return intercepted(target, around)


class ConnectionLost(TargetError):
    pass


@contextmanager
def killed(target, chosen, *, after=True):
    with pytest.raises(Killed):
        yield failing(target, chosen, Killed, after=after)


def meddling(target, chosen, meddle):
    """Calls `meddle` once, just before the first call that `chosen` picks."""
    done = []

    def around(call, perform):
        if not done and chosen(call):
            done.append(call)
            meddle()
        return perform()

    return intercepted(target, around)


def crashing(target, place=None):
    """The config is spoilt as it is loaded, as if the binary refused what labctl thought good."""

    def around(call, perform):
        if is_write_of(call, MANIFEST, place) and b"labctl/revision" in call.args[1] and not spoilt:
            spoilt.append(call)
            host = next(host for host in target.hosts if host.name == call.place)
            good = host.read(CONFIG)
            host.files.replace(CONFIG, good + b"nonsense: 1\n")
            perform()
            return host.files.replace(CONFIG, good)
        return perform()

    spoilt = []
    return intercepted(target, around)
