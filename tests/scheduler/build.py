"""Helpers that build objects and run the simulated scheduler on them."""

from labctl.analysis.run import Run
from labctl.cluster.api.store import Store
from labctl.cluster.engine import Engine
from labctl.cluster.files.read import read_files
from labctl.kube import config
from labctl.kube.objects.kinds import KINDS, ref_of
from labctl.kube.objects.types import HOSTNAME, ZONE
from labctl.kube.versions import releases
from labctl.scheduler.effects import Attempt
from labctl.scheduler.framework.interface import points_of
from labctl.scheduler.scheduler import Scheduler

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def make(kind, name, metadata=None, **fields):
    return {
        "apiVersion": KINDS[kind].api_version,
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        **fields,
    }


def node(name, cpu=4, zone=None, labels=None, **spec):
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    room = {"cpu": cpu, "memory": "16Gi", "pods": 110}
    return make("Node", name, {"labels": labels}, spec=spec, status={"allocatable": room})


def container(cpu=None, name="c", **fields):
    return {"name": name, "image": "pause", **({"resources": {"requests": {"cpu": cpu}}} if cpu else {}), **fields}


def pod(name, cpu=1, app=None, status=None, metadata=None, **spec):
    metadata = {**({"labels": {"app": app}} if app else {}), **(metadata or {})}
    return make("Pod", name, metadata, spec={"containers": [container(cpu)], **spec}, status=status or {})


def controller(kind, name, pod_spec=None, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container("100m")], **(pod_spec or {})}}
    selector = {} if kind == "Job" else {"selector": {"matchLabels": {"app": name}}}
    return make(kind, name, spec={**selector, "template": template, **spec})


def term(app, key=HOSTNAME, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def spread(app, key=ZONE, when="DoNotSchedule", **fields):
    return term(app, key, maxSkew=1, whenUnsatisfiable=when) | fields


def cluster(objects, release=None):
    """Return the cluster that these objects give once the controllers have run."""
    files = read_files([("test.yaml", objects)], releases.named(release))
    return Run(files, config.default(files.cluster.release)).answer().cluster.copy()


class Model(Scheduler):
    """A scheduler in an engine of its own, on a copy of the cluster."""

    def __init__(self, given, *args, **options):
        super().__init__(given.copy(), *args, **options)
        self.engine = Engine(Store.of(self.cluster))
        self.effects, self.times = [], []
        self.engine.add(self, lambda effect: (self.effects.append(effect), self.times.append(self.engine.clock.now)))

    def run(self, seconds=None):
        """Run for this many seconds, or until nothing more can change, and return the attempts."""
        earlier = len(self.effects)
        self.engine.run(None if seconds is None else self.engine.clock.now + seconds)
        return [effect for effect in self.effects[earlier:] if isinstance(effect, Attempt)]

    def update(self, obj):
        self.cluster.update(obj)

    def remove(self, obj):
        self.cluster.remove(*ref_of(obj))


def scheduler(objects, release=None, *, seed=0, plugins=None, **settings):
    """`settings` are the fields of a KubeSchedulerConfiguration."""
    made = cluster(objects, release)
    document = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", **settings}
    extra = {name: points_of(cls) for name, cls in (plugins or {}).items() if name in str(settings)}
    effective = config.from_document(document, made.release, extra_plugins=extra)
    return Model(made, effective, made.release, seed=seed, plugins=plugins)


def windows(objects, release=None):
    """The attempts of a run at 1 percent, and the nodes that each of them scored."""
    seen = []

    class Onlooker:
        def score(self, pod, nodes):
            seen.append(nodes.names)
            return [0] * len(nodes)

    profile = {"plugins": {"score": {"enabled": [{"name": "Onlooker"}]}}}
    model = scheduler(objects, release, plugins={"Onlooker": Onlooker}, percentageOfNodesToScore=1, profiles=[profile])
    return model.run(), seen


def outcome(attempts):
    """Each attempt as the pod's name and its node, or None."""
    return [(attempt.pod.partition("/")[2], attempt.node) for attempt in attempts]
