"""Evaluates each pod on its own against every node, without binding or evicting anything."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from labctl.analysis.cures import reasons
from labctl.analysis.cures.device_fixes import release_claims
from labctl.analysis.cures.fix import ref_named
from labctl.analysis.cures.remedy import Remedy
from labctl.analysis.explain.answers import Answers, Cure, FailedRule, PodAnswer
from labctl.analysis.explain.ineffective_settings import IneffectiveSettings
from labctl.analysis.names import find, means
from labctl.analysis.run import Run
from labctl.cluster.obstacles import Obstacles
from labctl.common.errors import NotModelled
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.claims import CLAIM, status_of
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.storage import SELECTED_NODE, Claim, StorageClass, pod_volumes
from labctl.scheduler.framework.causes import Cause
from labctl.scheduler.scheduler import Scheduler

if TYPE_CHECKING:
    from labctl.analysis.explain.cures import Curer
    from labctl.analysis.explain.workloads import WorkloadAdvisor


class Explainer:
    """Produces the answers of `explain`.

    `asked` holds the names of pods or workloads as the user typed them. If it is empty, all pending pods are explained.
    `run` is the run that produced the cluster, if any. Without it, the answers leave out the pods' workloads.
    """

    def __init__(self, cluster: Cluster, config: Config, asked: Sequence[str], run: Run | None = None) -> None:
        cluster = cluster.copy()
        self._cluster, self._config = cluster, config
        self._scheduler = Scheduler(cluster, config, cluster.release)
        self._scheduler.watch()
        self._curer: Curer | None = None
        self._ineffective = IneffectiveSettings(cluster)
        self.kube_version, self.unread = cluster.release.version, cluster.gaps.unread
        failures = run.failures() if run else {}
        failed = {name: error for name, error in failures.items() if not asked or _is_among(name, asked)}
        found = (find(cluster, name, needed=not any(_is_among(each, [name]) for each in failed)) for name in asked)
        keys = list(dict.fromkeys(chain.from_iterable(found))) if asked else self._scheduler.pending()
        self._obstacles = Obstacles(cluster, math.inf)
        self.stalled = {
            pod.key: f"it cannot start on {pod.node}: {why}"
            for pod in map(cluster.pods.__getitem__, keys if asked else cluster.pods)
            if pod.unstarted and not pod.template.terminating and (why := self._obstacles.of(pod))
        }
        unmodelled = self._scheduler.unmodelled()
        self.not_modelled = {key: unmodelled[key] for key in keys if key in unmodelled}
        self.reasons: dict[str, list[str]] = {}
        self._note_reasons(
            [*self.not_modelled, *(key for key in cluster.pod_notes.resizes if not asked or key in keys)]
        )
        self.not_created: dict[str, str] = {}
        for name, error in failed.items():
            if isinstance(error, NotModelled):
                self.not_modelled[name] = error.cause
            else:
                self.not_created[name] = str(error)
        groups: dict[object, list[str]] = defaultdict(list)
        for pod in (cluster.pods[key] for key in keys if key not in unmodelled):
            groups[pod.template, pod.node, pod.nominated and pod.key, self._own_verdict(pod)].append(pod.key)
        self.groups = list(groups.values())  # the pods in a group get the same answer, which is computed once
        self._run = run

    def _note_reasons(self, keys: Sequence[str]) -> None:
        self.reasons |= {key: said for key in keys if (said := reasons.of_pod(self._cluster, key))}

    @cached_property
    def _advisor(self) -> "WorkloadAdvisor":
        from labctl.analysis.explain.workloads import WorkloadAdvisor

        assert self._run
        pending = (keys[0] for keys in self.groups if not self._cluster.pods[keys[0]].node)
        return WorkloadAdvisor(self._run, [*map(self._workload, pending), *self._held_up().values()])

    def _workload(self, key: str) -> Ref:
        """Return a pod's top-level controller, or the pod itself if it has none."""
        assert self._run
        owners, template = self._run.engine.store.owners, self._cluster.pods[key].template
        return owners.top(owners.of_pod(template).ref) if template.owner else Ref("Pod", key)

    def _held_up(self) -> dict[str, Ref]:
        """Return the workload for each key of `stalled` and `not_created`."""
        return {key: self._workload(key) for key in self.stalled} | {name: ref_named(name) for name in self.not_created}

    @cached_property
    def cures(self) -> dict[str, list[Remedy]]:
        """The cures for what the scheduler never sees as pending, by the keys of `stalled` and `not_created`."""
        return {key: self._advisor.remedies(ref) for key, ref in self._held_up().items()} if self._run else {}

    def cures_cut_off(self) -> list[str]:
        """Return the workloads for which the search for cures has so far stopped at one of its limits."""
        return ["/".join(ref) for ref in self._advisor.cut_off] if self._run else []

    def merge_replicas(self) -> None:
        """Group the pending pods that differ only in their index in a Job, or in the names of their device claims.

        Their answers differ only in those too, so a reader needs just one.
        """
        groups: dict[object, list[str]] = defaultdict(list)
        for keys in self.groups:
            groups[self._as_replica(self._cluster.pods[keys[0]]) or keys[0]] += keys
        self.groups = list(groups.values())

    def _as_replica(self, pod: Pod) -> object:
        """Return a value that is equal for such pods, or None for any other pod."""
        template, spec = pod.template, pod.template.spec
        has_claims = any(each.persistent_volume_claim or each.ephemeral for each in pod_volumes(spec.volumes))
        if pod.node or pod.nominated or has_claims or self._config.classes:
            return None
        if not spec.resource_claims:
            is_of_a_job = template.owner and template.owner.kind == "Job"
            # Affinity and spreading may select by the index, so the scheduler has to confirm that it does not matter.
            return (template.namespace, template.owner, self._outcome(pod)) if is_of_a_job else None
        from labctl.scheduler.devices.pod_claims import claim_keys, tracker_of

        try:
            keys = claim_keys(template, self._cluster, tracker_of(self._cluster, self._scheduler.profiles.shared))
        except NotModelled:
            return None
        if isinstance(keys, str):
            return None
        claims = [(each.get("spec"), status_of(each)) for each in map(self._cluster.objects[CLAIM].__getitem__, keys)]
        return id(spec), template.namespace, template.owner, template.terminating, repr((template.labels, claims))

    def _outcome(self, pod: Pod) -> object:
        with suppress(NotModelled):
            found = self._scheduler.explain(pod.key)
            return found.message, tuple(found.best)
        return pod.key

    def _own_verdict(self, pod: Pod) -> object:
        """Return an extra key for grouping pods, because a user's plugin may treat pods of one template differently."""
        if not self._config.classes:
            return None
        with suppress(NotModelled):
            return pod.key if pod.node else repr(self._scheduler.explain(pod.key))
        return None

    def all(self) -> Answers:
        pods = {key: answer for keys, answer in self.one_by_one() for key in keys}
        return Answers(
            self.kube_version,
            pods,
            self.not_modelled,
            self.not_created,
            self.unread,
            self.stalled,
            self.reasons,
            self.cures,
            self.cures_cut_off(),
        )

    def one_by_one(self) -> Iterator[tuple[list[str], PodAnswer]]:
        """Yield each group of identical pods with its answer, and add the pods that have none to `not_modelled`.

        This takes less memory than `all`, whose result has an entry for each pair of pod and node.
        """
        answered = False
        for keys in self.groups:
            try:
                answer = self._answer(keys[0])
            except NotModelled as error:
                self.not_modelled |= dict.fromkeys(keys, error.cause.removeprefix(f"pod {keys[0]}: "))
                self._note_reasons(keys)
                continue
            answered = True
            yield keys, answer
        for key, cause in () if answered else self.not_modelled.items():
            said = "".join(f". {each.removesuffix('.')}" for each in self.reasons.get(key, ()))
            raise NotModelled(f"{'pod ' * (key in self._cluster.pods)}{key}: {cause}{said}")

    def _answer(self, key: str) -> PodAnswer:
        """Explain one pod. A running pod is evaluated as if it had been removed from its node."""
        cluster, pod = self._cluster, self._cluster.pods[key]
        if not pod.node:
            answer = self._judged(pod, "")
            is_unbound = any(cause.kind == "unboundClaim" for each in answer.rejected.values() for cause in each.causes)
            has_more = self._run and not answer.best and (pod.template.owner or is_unbound or cluster.pod_notes.resizes)
            return self._advisor.improved(pod, self._workload(key), answer) if has_more else answer
        lifted = pod.lifted()
        cluster.set_pod(pod, lifted)
        claims = release_claims(cluster, key)
        try:
            return self._judged(lifted, pod.node)
        finally:
            cluster.set_pod(lifted, pod)
            for claim in claims:
                cluster.put(claim)

    def _judged(self, pod: Pod, node: str) -> PodAnswer:
        found = self._scheduler.explain(pod.key)
        causes = self._scheduler.causes(pod.key) if found.rejected else {}
        rejected = {name: replace(each, causes=causes.get(name, [])) for name, each in found.rejected.items()}
        return PodAnswer(
            **asdict(replace(found, rejected=rejected)),
            taken_off=node or None,
            limits=limits(causes),
            waiting=list(_provisioning(self._cluster, pod.template)) if found.best and not node else [],
            cures=[] if found.best else self._cures(pod, causes, lifted=bool(node)),
            warnings=[*self._ineffective.of(pod.template), *self._cannot_start(pod, found.best)],
        )

    def _cannot_start(self, pod: Pod, nodes: Sequence[str]) -> list[str]:
        """Return a warning if the scheduler may choose a node on which the pod would not start."""
        found = ((node, self._obstacles.to_starting(replace(pod, node=node))) for node in nodes)
        return next(([f"it would not start on {node}: {why}"] for node, why in found if why), [])

    def _cures(self, pod: Pod, causes: Mapping[str, Sequence[Cause]], *, lifted: bool) -> list[Cure]:
        """Return the changes that would let the pod schedule.

        `lifted` means that it is a running pod, temporarily removed from its node. That needs a new Curer, because the
        shared one caches copies of the cluster.
        """
        from labctl.analysis.explain.cures import Curer

        if lifted:
            return Curer(self._cluster, self._config, self._scheduler).cures(pod, causes)
        self._curer = self._curer or Curer(self._cluster, self._config, self._scheduler)
        return self._curer.cures(pod, causes)


def limits(causes: Mapping[str, Sequence[Cause]]) -> list[FailedRule]:
    """Group the nodes' causes by rule, the most often failed first.

    Each rule's example is the node closest to passing.
    """
    failing: dict[str, dict[str, Cause]] = defaultdict(dict)
    for node in sorted(causes):
        for cause in causes[node]:
            failing[cause.rule][node] = cause
    closest = {rule: max(nodes, key=lambda node: nodes[node].free_amount) for rule, nodes in failing.items()}
    found = [FailedRule(rule, len(failing[rule]), node, failing[rule][node].found) for rule, node in closest.items()]
    return sorted(found, key=lambda limit: -limit.nodes)


def _is_among(workload: str, names: Sequence[str]) -> bool:
    kind, _, key = workload.partition("/")
    return any(means(name, Ref(kind, key)) for name in names)


def _provisioning(cluster: Cluster, pod: Template) -> Iterator[Cause]:
    """Yield a cause for each of the pod's claims that is waiting for its provisioner.

    The scheduler annotates a claim with the node that it chose, and binds the pod only once the volume exists.
    """
    for source in pod_volumes(pod.spec.volumes):
        name = (
            source.persistent_volume_claim.claim_name if source.persistent_volume_claim else f"{pod.name}-{source.name}"
        )
        claim = cluster.typed("PersistentVolumeClaim", Claim).get(f"{pod.namespace}/{name}")
        if claim and not claim.bound and (node := claim.metadata.annotations.get(SELECTED_NODE)):
            its_class = cluster.typed("StorageClass", StorageClass).get(claim.spec.storage_class_name or "")
            provisioner = its_class.provisioner if its_class else ""
            yield Cause(
                "provisioning",
                f"the node {node} is chosen",
                f"the claim {name} waits for its provisioner {provisioner}".rstrip(),
                (f"PersistentVolumeClaim/{claim.key}", f"Node/{node}"),
                {"claim": claim.key, "node": node, "provisioner": provisioner},
                "VolumeBinding",
            )
