"""`capacity --pod`: scales up a workload, or copies a bare pod, until a pod cannot be scheduled or created."""

from collections import Counter
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from labctl.analysis.explain.answers import FailedRule
from labctl.analysis.explain.explainer import limits
from labctl.analysis.names import find, means
from labctl.analysis.run import Run
from labctl.analysis.to_objects import pod_object
from labctl.cluster import workload_status
from labctl.cluster.api.owners import Owners
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import deployment
from labctl.cluster.engine import Engine
from labctl.cluster.files.read import ClusterFiles
from labctl.common.errors import ApiError, InputError, NotModelled
from labctl.common.progress import Progress
from labctl.kube.config import Config
from labctl.kube.objects.controllers import CONTROLLERS, Controller
from labctl.kube.objects.kinds import Ref, amended
from labctl.kube.objects.pods import Pod
from labctl.scheduler.effects import Effect, Evict
from labctl.scheduler.scheduler import Scheduler

FIRST_BATCH, LARGE_BATCH = 16, 2048


class MorePods(Struct, frozen=True, rename="camel"):
    """How many more pods of one workload, or copies of one pod, fit in the cluster, and what stops the next."""

    kube_version: str
    subject: str  # as Kind/namespace/name
    fits: int  # how many fit, in addition to those that already run
    message: str  # why the next pod does not fit
    preempts: bool  # whether the next pod would preempt pods of lower priority
    limits: list[FailedRule]  # the scheduling rules that the next pod fails
    by_node: dict[str, int]  # how many of the additional pods went to each node
    # Other pods and workloads that are not modelled, and may use some of the free capacity.
    not_modelled: dict[str, str]
    # Kinds that the snapshot could not list and that could change the answer, with the reason.
    unread: dict[str, str] = {}
    stalled: dict[str, str] = {}  # the pods that get a node but cannot run there, and so do not count, with the reason


class _Copies:
    """Adds pods by copying one. This is for a pod that has no controller, or one that the simulator does not model."""

    def __init__(self, store: Store, pod: Pod, files: ClusterFiles) -> None:
        self.name, self._store, self._pod = f"Pod/{pod.key}", store, pod
        self._keys = [pod.key]
        self.before = Counter([given.node] if (given := files.cluster.pods.get(pod.key)) and given.node else [])
        self.refusal: Exception | None = None

    def pods(self) -> list[Pod]:
        return list(filter(None, map(self._store.cluster.pods.get, self._keys)))

    def wanted(self) -> int:
        return len(self._keys)

    def add(self, count: int) -> None:
        names = list(islice(self._store.generated_names(self._pod.key), count))
        self._keys += [f"{self._pod.template.namespace}/{name}" for name in names]
        try:
            self._store.create_pods(pod_object(self._pod), names)
        except (ApiError, NotModelled) as error:
            self.refusal = error


class _Replicas:
    """Adds pods by scaling up a workload, so that its controller gives each pod its name and its claims."""

    def __init__(self, store: Store, ref: Ref, files: ClusterFiles) -> None:
        if ref.kind == "DaemonSet":
            raise InputError(
                f"{ref.key} is a DaemonSet, which has one pod on each node. To ask about it, use simulate."
            )
        if node := store.cluster.objects[ref.kind][ref.key]["spec"].get("template", {}).get("spec", {}).get("nodeName"):
            raise NotModelled(f"{'/'.join(ref)}: its pods name the node {node}, so no scheduler sees them")
        self.name, self._store, self._ref = "/".join(ref), store, ref
        owners = Owners(files.cluster)
        owned = (each for ref, each in owners.pods.items() if owners.top(ref) == self._ref)
        bound = (pod for each in owned for pod in each.active.values() if pod.node in files.cluster.nodes)
        self.before = Counter(pod.node for pod in bound if not store.obstacles.of(pod))

    @property
    def refusal(self) -> Exception | None:
        refs = (each.ref for each in workload_status.groups(self._store, self._ref))
        return next(filter(None, map(self._store.failures.get, refs)), None)

    def pods(self) -> list[Pod]:
        return [pod for each in workload_status.groups(self._store, self._ref) for pod in each.active.values()]

    def wanted(self) -> int:
        typed = self._store.cluster.get(*self._ref, Controller)
        assert typed
        return typed.wanted()

    def add(self, count: int) -> None:
        wanted, obj = self.wanted() + count, self._store.cluster.objects[self._ref.kind][self._ref.key]
        inferred = self._store.cluster.inferred[self._ref].assumed
        if inferred and obj["spec"].get("volumeClaimTemplates"):
            lack = "the files hold only its pods. Add `kubectl get -A -o json statefulsets`"
            raise NotModelled(f"{self.name}: a new pod needs new claims, and {lack}")
        if self._ref.kind == "Job":  # reset its status, so that it runs as a new Job
            spec = {"parallelism": wanted, "completions": wanted, "suspend": False}
            self._store.put(amended(obj, spec=spec) | {"status": {}})
        else:
            self._store.put(amended(obj, spec={"replicas": wanted}))
        if inferred and self._ref.kind == "Deployment":  # an inferred Deployment does not scale its ReplicaSets
            sets = deployment.replica_sets(self._store, self._ref.key)
            newest = deployment.newest(obj, sets) or sets[-1]
            self._store.put(amended(newest.obj, spec={"replicas": newest.replicas + count}))


class _WouldEvict(Exception):
    pass


def more_pods(files: ClusterFiles, config: Config, name: str, seed: int, progress: Progress) -> MorePods:
    """Count how many more pods of `name` fit without preempting any pod. Other pending pods are scheduled first."""
    run = Run(files, config, seed).answer()
    engine, cluster = run.engine, run.cluster
    subject = _subject(engine.store, name, files)

    def watch(effect: Effect) -> None:
        if isinstance(effect, Evict) and any(pod.key == effect.preemptor for pod in subject.pods()):
            raise _WouldEvict

    scheduler = Scheduler(cluster, config, cluster.release, seed=seed)
    engine.add(scheduler, watch)
    engine.kubelet.start()
    with suppress(_WouldEvict), progress.waiting("the cluster to fill"):
        _fill(engine, subject)
    pods = [scheduler.cache.assumed.get(pod.key, pod) for pod in subject.pods()]
    stalled = {pod.key: why for pod in pods if (why := engine.store.obstacles.of(pod))}
    running = Counter(pod.node for pod in pods if pod.node and pod.key not in stalled)
    fits, by_node = max(running.total() - subject.before.total(), 0), dict(sorted((running - subject.before).items()))
    if refused := next((pod.key for pod in pods if not pod.node), None):
        found = scheduler.explain(refused)
        message = found.message or "it waits for its volumes, or for a plugin's permit"
        failed = limits(scheduler.causes(refused)) if found.rejected else []
        preempts = bool(found.preemption)
    elif isinstance(subject.refusal, NotModelled):
        raise NotModelled(f"{subject.name}: {subject.refusal.cause}")
    else:
        message = str(subject.refusal or "its controller creates no more pods: it is paused, or a pod is not Ready")
        preempts, failed = False, []
    unmodelled = scheduler.unmodelled() | run.not_modelled()
    return MorePods(
        cluster.release.version, subject.name, fits, message, preempts, failed, by_node, unmodelled, stalled=stalled
    )


def _fill(engine: Engine, subject: _Copies | _Replicas) -> None:
    """Add pods in growing batches until one stays Pending or is not created."""
    engine.run()
    batch, most = (
        FIRST_BATCH,
        subject.wanted() + sum(node.allocatable.get("pods", 0) for node in engine.cluster.nodes.values()),
    )
    while all(nodes := [pod.node for pod in subject.pods()]) and len(nodes) >= subject.wanted():
        if (wanted := subject.wanted()) > most:
            raise InputError(f"There is no limit to {subject.name}: its profile does not filter by NodeResourcesFit.")
        subject.add(batch)
        engine.run()
        if subject.wanted() <= wanted:
            return
        # Batches must grow, because each round scans all the pods.
        batch = min(2 * batch, max(LARGE_BATCH, wanted // 4))


def _subject(store: Store, name: str, files: ClusterFiles) -> _Copies | _Replicas:
    """Return the workload or bare pod that `name` refers to, by its exact name or by the start of its pods' names."""
    cluster, owners = store.cluster, store.owners
    refs = {ref for ref in workload_status.all_refs(store) if means(name, ref)}
    bare: dict[object, Pod] = {}
    for pod in map(cluster.pods.__getitem__, () if refs else find(cluster, name)):
        if pod.template.owner and (ref := owners.of_pod(pod.template).ref).kind in CONTROLLERS:
            refs.add(owners.top(ref))
        else:
            bare.setdefault((pod.template.namespace, id(pod.template.spec)), pod)
    if len(names := sorted([*map("/".join, refs), *(pod.key for pod in bare.values())])) > 1:
        raise InputError(f'"{name}" could be {" or ".join(names[:5])}. Give one of these names.')
    return _Replicas(store, refs.pop(), files) if refs else _Copies(store, bare.popitem()[1], files)
