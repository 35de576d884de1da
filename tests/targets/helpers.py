from labctl.common.progress import SILENT
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.component.startup import REVISION
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import KINDS
from labctl.targets.base import MANIFESTS, wait
from labctl.targets.fake_nodes import condition
from labctl.targets.fakes import manifests
from labctl.targets.fakes.manifests import SCHEDULER_KUBECONFIG

CONFIG = "/etc/kubernetes/sched-config.yaml"


def until(target, probe):
    return wait(target.clock, SILENT, "the test's condition", probe, 30)


def path_of(component):
    return f"{MANIFESTS}/{component}.yaml"


def manifest(target, *flags, component=SCHEDULER, revision=None, mount=None):
    """The stock manifest with more flags. `mount` is the type of a hostPath volume for the config file."""
    [pod] = documents.load(manifests.stock(target.release)[path_of(component)], "stock")
    container = pod["spec"]["containers"][0]
    container["command"] += flags
    if revision:
        pod["metadata"]["annotations"] = {REVISION: revision}
    if mount is not None:
        container["volumeMounts"].append({"name": "config", "mountPath": CONFIG})
        pod["spec"]["volumes"].append({"name": "config", "hostPath": {"path": CONFIG, "type": mount}})
    return documents.dump(pod).encode()


def config(**fields):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return documents.dump(header | {"clientConnection": {"kubeconfig": SCHEDULER_KUBECONFIG}} | fields).encode()


def configure(target, host, *flags, revision="1", **fields):
    host.replace(CONFIG, config(**fields))
    host.replace(path_of(SCHEDULER), manifest(target, f"--config={CONFIG}", *flags, revision=revision, mount="File"))


def percentage(host):
    return host.configz()["componentconfig"]["PercentageOfNodesToScore"]


def pod_spec(cpu="100m", **spec):
    return {"containers": [{"name": "c", "image": "pause", "resources": {"requests": {"cpu": cpu}}}], **spec}


def obj(kind, name, namespace=None, labels=None, **fields):
    metadata = {
        "name": name,
        **({"namespace": namespace} if namespace else {}),
        **({"labels": labels} if labels else {}),
    }
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": metadata, **fields}


class Space:
    def __init__(self, target, name):
        self.target, self.api, self.name = target, target.api, name
        self.api.create(obj("Namespace", name))

    def pod(self, name, cpu="100m", labels=None, **spec):
        return self.api.create(obj("Pod", name, self.name, labels, spec=pod_spec(cpu, **spec)))

    def deployment(self, name, replicas, cpu="100m", **spec):
        template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(cpu, **spec)}
        whole = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        return self.api.create(obj("Deployment", name, self.name, spec=whole))

    def priority(self, value):
        return self.api.create(obj("PriorityClass", f"{self.name}{value}", value=value))["metadata"]["name"]

    def get(self, name, kind="Pod"):
        return self.api.get(kind, name, self.name)

    def pods(self, phase=None):
        return [pod for pod in self.api.list("Pod", self.name) if phase in (None, pod["status"]["phase"])]

    def running(self, name):
        return until(self.target, lambda: (pod := self.get(name))["status"]["phase"] == "Running" and pod)

    def refused(self, name):
        """The PodScheduled condition, once it is false."""
        return until(
            self.target, lambda: (c := condition(self.get(name), "PodScheduled")).get("status") == "False" and c
        )

    def events(self, name, reason):
        everything = self.api.list("Event", self.name)
        return [each for each in everything if (each["involvedObject"]["name"], each["reason"]) == (name, reason)]

    def event(self, name, reason):
        return until(self.target, lambda: self.events(name, reason))[0]

    def empty(self):
        def gone():
            left = [each for kind in ("Deployment", "ReplicaSet", "Pod") for each in self.api.list(kind, self.name)]
            for each in left:
                self.api.delete(each["kind"], each["metadata"]["name"], self.name)
            return not left

        until(self.target, gone)
