"""Manifests and configs to plan with."""

import copy
from pathlib import Path

from labctl.kube.encoding import documents
from labctl.kube.versions import releases
from labctl.surgery.editing.plan import SettingsChange, plan_scheduler

INPUTS = Path(__file__).parents[2] / "data" / "inputs"
MANIFEST = "/etc/kubernetes/manifests/kube-scheduler.yaml"
CONFIG = "/etc/kubernetes/sched-config.yaml"
HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
KUBECONFIG = "--kubeconfig=/etc/kubernetes/scheduler.conf"


def manifest(name):
    return next(INPUTS.glob(f"manifests/{name}.*")).read_bytes()


def config(name):
    return next(INPUTS.glob(f"configs/{name}.*")).read_bytes()


def load(data):
    return documents.load(data, "a test's file")[0]


def pod(*args, **container):
    """kubeadm's manifest with these arguments, and these fields of its container."""
    document = copy.deepcopy(load(manifest("kubeadm-1.34.3")))
    document["spec"]["containers"][0] |= {"command": ["kube-scheduler", *args], **container}
    return documents.dump(document).encode()


class Host:
    """Files that plans are applied to."""

    def __init__(self, manifest, files=None, release="1.34"):
        self.files = {MANIFEST: manifest, **(files or {})}
        self.release = releases.named(release)

    def apply(self, change=None, *, restart=False, **parts):
        change = change or SettingsChange(**parts)
        plan = plan_scheduler(MANIFEST, self.files[MANIFEST], self.files.get, change, self.release, restart=restart)
        self.files |= {edit.path: edit.after for edit in plan.edits}
        return plan

    @property
    def container(self):
        return load(self.files[MANIFEST])["spec"]["containers"][0]

    @property
    def words(self):
        return self.container.get("command", []) + self.container.get("args", [])

    def written(self, path=CONFIG):
        return {key: value for key, value in load(self.files[path]).items() if key not in ("apiVersion", "kind")}
