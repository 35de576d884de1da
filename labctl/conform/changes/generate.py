"""Generates small random clusters from a seed, each with one change.

Successive cases cycle through the kinds of change.
"""

from collections.abc import Callable, Sequence
from typing import Any

from labctl.conform.changes import charts, workloads
from labctl.conform.changes.cases import Action, ChangeCase, PastEvent
from labctl.conform.changes.workloads import ANY_KIND, ROLLING, edited, oversized, scaled, with_env, with_spec
from labctl.conform.generate.choices import APPS, HOST, ZONE, Choices, make, present, requirement
from labctl.conform.load_case import DEFAULT_CLASS
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release

PROVISIONER = "disk.example.test"
ATTACHED_BY_CONTROLLER = "volumes.kubernetes.io/controller-managed-attach-detach"  # kubelets set this annotation


def _storage_class(name: str) -> Object:
    return make(
        "StorageClass",
        name,
        metadata={"annotations": {DEFAULT_CLASS: "true"}} if name == "on-demand" else None,
        provisioner="kubernetes.io/no-provisioner" if name.startswith("by-hand") else PROVISIONER,
        volumeBindingMode="Immediate" if name.endswith("at-once") else "WaitForFirstConsumer",
    )


# All cases share these classes, because the API server's admission plugins cache them.
CLASSES = [
    *map(_storage_class, workloads.STORAGE_CLASSES),
    *(
        make("PriorityClass", name, value=value, preemptionPolicy="Never" if name == "patient" else None)
        for name, value in workloads.PRIORITIES.items()
    ),
]


def only_on(label: str, value: str) -> Object:
    """Return a volume's node affinity for the nodes that have this label value."""
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement(label, "In", [value])]}]}}


def change(release: Release, seed: int, number: int) -> ChangeCase:
    """Return the case with this number. The same release, seed and number always give the same case."""
    name = f"1.{release.minor}-{seed}-{number}"
    story, kinds = _STORIES[number % len(_STORIES)]
    draft = _Draft(Choices(f"change {name}", release.minor), kinds)
    fields = story(draft)
    past = draft.age()
    case = ChangeCase(
        f"{name}-{story.__name__.replace('_', '-')}", release.version, draft.history(), past=past, **fields
    )
    return charts.maybe_as_chart(case, draft.dice)


class _Draft:
    """A random cluster under construction, in which `subject` is the workload that the change is about.

    Each method that `_STORIES` lists makes one kind of change, and returns it as fields of a ChangeCase.
    """

    def __init__(self, dice: Choices, kinds: Sequence[str]) -> None:
        self.dice = dice
        self.nodes = [self._node(number) for number in range(dice.randint(2, 4))]
        self.subject = workloads.workload(dice, dice.choice(kinds), APPS[0])
        self.others = [self._workload(name) for name in APPS[1 : dice.randint(1, 4)]]
        self.budgets = self._budgets(0.15)
        self.policies = dice.pick(_with_defaults(dice, _quota(dice)), [_limit_range(dice)]) if dice.chance(0.2) else []
        self.volumes = [self._volume(number) for number in range(dice.randint(1, 7))]
        self.shared_claim = workloads.claim_spec(dice)
        self.later: list[list[Object]] = []
        self.brings: list[Object] = []  # the change's own workloads, whose claims may need volumes too
        self.eventful = 0.15  # the probability of each kind of past event

    def age(self) -> list[PastEvent]:
        """Return what has happened to the workloads since they were applied, and add the files that this needs."""
        dice, rollouts, failures = self.dice, [], []
        latest = {obj["metadata"]["name"]: obj for files in ([self.subject], self.others, *self.later) for obj in files}
        for name, obj in latest.items():
            if obj["kind"] not in ROLLING or obj["spec"].get("paused"):
                continue
            actions = [Action.RESTART] * dice.chance(self.eventful)
            if dice.chance(self.eventful):
                self.later.append([with_env(dice, obj)])
                actions = dice.pick(actions, [Action.UNDO])
            rollouts += [PastEvent(action, obj["kind"], name) for action in actions]
            if dice.chance(self.eventful):
                can_hang = not ("volumes" in workloads.pod_spec_of(obj) or "volumeClaimTemplates" in obj["spec"])
                failures.append(
                    PastEvent(dice.pick(Action.CRASH, Action.HANG if can_hang else Action.CRASH), obj["kind"], name)
                )
        if dice.chance(self.eventful):
            self.later.append([workloads.migration(APPS[0])])
            failures.append(PastEvent(Action.FINISH, "Job", "migrate"))
        return rollouts + failures

    def history(self) -> list[list[Object]]:
        running = [self.subject, *self.others]
        self.dice.shuffle(running)
        # Under a quota or LimitRange the API may refuse a bare pod, which would make kubectl fail.
        running = [obj for obj in running if obj["kind"] != "Pod" or not self.policies]
        text = str([running, self.later, self.brings])
        shared = make("PersistentVolumeClaim", "shared", spec=self.shared_claim)
        claims = [shared] if "claimName" in text else []
        volumes = self.volumes if "by-hand" in text + str(claims) else []
        return [[*self.nodes, *volumes, *claims, *self.policies, *self.budgets], running, *self.later]

    def _node(self, number: int) -> Object:
        dice, name = self.dice, f"n{number}"
        labels = present(**{HOST: name, ZONE: "abac"[number % 4], "disk": dice.maybe(0.6, "ssd")})
        # Sizes differ, so that fewer scores tie.
        room = {"cpu": f"{dice.pick(2, 3, 4, 4, 6) * 1000 + number * 70}m", "memory": "8Gi"}
        room["pods"] = "4" if dice.chance(0.05) else "110"
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        spec = {"taints": [workloads.TAINT]} if number and dice.chance(0.15) else None
        return make("Node", name, metadata=_node_metadata(labels), spec=spec, status=status)

    def _workload(self, name: str) -> Object:
        return workloads.workload(self.dice, self.dice.pick(*ANY_KIND, "Pod"), name)

    def _volume(self, number: int, storage_class: str | None = None) -> Object:
        spec = {
            "capacity": {"storage": f"{self.dice.pick(2, 2, 4) * 1024 + number}Mi"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage_class or self.dice.pick("by-hand", "by-hand", "by-hand-at-once"),
            "local": {"path": "/data"},
            "nodeAffinity": only_on(HOST, self.dice.choice(self.nodes)["metadata"]["name"]),
        }
        return make("PersistentVolume", f"local-{number}", spec=spec)

    def _budgets(self, probability: float) -> list[Object]:
        limits = [{"minAvailable": each} for each in (1, 2, "50%", "100%")]
        limits += [{"maxUnavailable": each} for each in (0, 1, 1, "30%")]
        selected = {app: app for app in APPS[: 1 + len(self.others)] if self.dice.chance(probability)}
        selected |= {"second": APPS[0]} if self.dice.chance(probability / 6) else {}
        budgets = []
        for name, app in selected.items():
            policy = self.dice.maybe(0.3, "AlwaysAllow") if self.dice.minor >= 27 else None
            spec = present(selector={"matchLabels": {"app": app}}, unhealthyPodEvictionPolicy=policy)
            budgets.append(make("PodDisruptionBudget", name, spec=self.dice.choice(limits) | spec))
        return budgets

    def _apply(self, *files: Object) -> dict[str, Any]:
        self.brings += files
        return {"files": list(files)}

    def _some_nodes(self) -> list[str]:
        node = self.dice.choice(self.nodes)["metadata"]
        return [self.dice.pick(node["name"], node["name"], f"{ZONE}={node['labels'][ZONE]}")]

    def _stick(self) -> Object:
        """Add a rollout that is likely to get stuck to the cluster's history, and return the edited workload."""
        self.later.append([oversized(self.dice, self.subject)])
        return self.later[-1][0]

    def edit(self) -> dict[str, Any]:
        obj = edited(self.dice, self.subject)
        return self._apply(scaled(self.dice, obj) if obj["kind"] != "DaemonSet" and self.dice.chance(0.25) else obj)

    def edit_all(self) -> dict[str, Any]:
        return self._apply(*(edited(self.dice, obj) for obj in (self.subject, *self.others) if obj["kind"] in ROLLING))

    def scale(self) -> dict[str, Any]:
        return self._apply(scaled(self.dice, self.subject))

    def same(self) -> dict[str, Any]:
        subject = self._stick() if self.subject["kind"] in ROLLING and self.dice.chance(0.3) else self.subject
        return self._apply(subject, *(obj for obj in self.others if obj["kind"] != "Pod"))

    def new(self) -> dict[str, Any]:
        names = ("fresh", "extra")[: self.dice.pick(1, 1, 2)]
        return self._apply(*(workloads.workload(self.dice, self.dice.choice(ANY_KIND), name) for name in names))

    def preempt(self) -> dict[str, Any]:
        kind = self.dice.choice(ANY_KIND if self.policies else (*ANY_KIND, "Pod", "Pod"))
        return self._apply(workloads.urgent(self.dice, workloads.workload(self.dice, kind, "fresh")))

    def promote(self) -> dict[str, Any]:
        return self._apply(workloads.urgent(self.dice, self.subject))

    def new_node(self) -> dict[str, Any]:
        self.subject = scaled(self.dice, self.subject) if "replicas" in self.subject["spec"] else self.subject
        if self.subject["kind"] in ROLLING and self.dice.chance(0.5):
            self._stick()
        return self._apply(self._node(len(self.nodes)))

    def relabel(self) -> dict[str, Any]:
        workloads.pod_spec_of(self.subject)["nodeSelector"] = {"disk": "ssd"}
        node = self.dice.choice(self.nodes)
        labels = node["metadata"]["labels"]
        labels = labels | {"disk": "hdd" if "disk" in labels else "ssd"}
        taints = self.dice.pick([], [], [workloads.TAINT])
        return self._apply(
            make("Node", node["metadata"]["name"], metadata=_node_metadata(labels), spec={"taints": taints})
        )

    def drain(self) -> dict[str, Any]:
        self.budgets, self.eventful = self._budgets(0.6), 0.3
        if self.subject["kind"] in ROLLING and self.dice.chance(0.2):
            self._stick()
        return {"drain": self._some_nodes()}

    def lose(self) -> dict[str, Any]:
        if self.subject["kind"] in ROLLING and self.dice.chance(0.25):
            self._stick()
        return {"lose": self._some_nodes()}

    def outage(self) -> dict[str, Any]:
        """Make a node or a zone unreachable, or else most of a larger zone, or every node."""
        if self.dice.chance(0.7):
            return {"unreachable": self._some_nodes()}
        self.nodes += [self._node(number) for number in range(len(self.nodes), self.dice.pick(4, 7))]
        in_zone_a = [node["metadata"]["name"] for node in self.nodes if node["metadata"]["labels"][ZONE] == "a"]
        return {
            "unreachable": in_zone_a[:3] if len(in_zone_a) > 3 else [node["metadata"]["name"] for node in self.nodes]
        }

    def nothing(self) -> dict[str, Any]:
        self.eventful = 0.5
        return {}

    def edit_env(self) -> dict[str, Any]:
        self.eventful = 0.3
        return self._apply(with_env(self.dice, self.subject))

    def shared_volume(self) -> dict[str, Any]:
        self.shared_claim["storageClassName"] = self.dice.pick("at-once", "on-demand")
        self.subject = with_spec(workloads.sharing_a_claim(self.dice, self.subject), replicas=self.dice.pick(1, 1, 2))
        if self.dice.chance(0.5):
            return self._apply(with_env(self.dice, self.subject))
        return {self.dice.pick("drain", "lose", "unreachable"): self._some_nodes()}

    def scale_stuck(self) -> dict[str, Any]:
        return self._apply(scaled(self.dice, self._stick()))

    def roll_back(self) -> dict[str, Any]:
        self._stick()
        return self._apply(self.subject)

    def roll_over(self) -> dict[str, Any]:
        self._stick()
        return self._apply(edited(self.dice, self.subject))

    def pause(self) -> dict[str, Any]:
        obj = with_spec(self._stick() if self.dice.chance(0.4) else edited(self.dice, self.subject), paused=True)
        if self.dice.chance(0.4):
            self.later.append([obj])
            obj = with_spec(obj, paused=None)
        return self._apply(scaled(self.dice, obj) if self.dice.chance(0.6) else obj)

    def partition(self) -> dict[str, Any]:
        def held(obj: Object, at: int) -> Object:
            return with_spec(obj, updateStrategy={"rollingUpdate": {"partition": at}})

        canary = held(edited(self.dice, self.subject), self.dice.randint(1, 3))
        self.later.append([canary])
        if self.dice.chance(0.3):
            return {"lose": self._some_nodes()}
        return self._apply(self.dice.pick(held(canary, self.dice.randint(0, 1)), scaled(self.dice, canary)))

    def quota(self) -> dict[str, Any]:
        self.policies = _with_defaults(self.dice, _quota(self.dice))
        return self._apply(self.dice.pick(_quota(self.dice), edited(self.dice, self.subject)))

    def new_volumes(self) -> dict[str, Any]:
        spec = workloads.claim_spec(self.dice) | {"storageClassName": self.dice.pick("by-hand", "by-hand-at-once")}
        self.subject = with_spec(self.subject, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": spec}])
        return self._apply(*(self._volume(10 + n, spec["storageClassName"]) for n in range(self.dice.randint(1, 3))))


def _node_metadata(labels: Object) -> Object:
    return {"labels": labels, "annotations": {ATTACHED_BY_CONTROLLER: "true"}}


def _quota(dice: Choices) -> Object:
    hard = dice.pick(
        {"pods": str(dice.randint(2, 9))},
        {"requests.cpu": str(dice.randint(2, 7))},
        {"requests.cpu": str(dice.randint(2, 7)), "count/pods": "8"},
        {"limits.cpu": str(dice.randint(4, 14))},
        {"persistentvolumeclaims": str(dice.randint(1, 3)), "requests.storage": "5Gi"},
    )
    return make("ResourceQuota", "team", spec={"hard": hard})


def _with_defaults(dice: Choices, quota: Object) -> list[Object]:
    """Return the quota, usually with a LimitRange, because a CPU quota refuses pods that set no CPU amount."""
    limit = {"type": "Container", "default": {"cpu": "2"}, "defaultRequest": {"cpu": "300m"}}
    return [quota, make("LimitRange", "defaults", spec={"limits": [limit]})] if dice.chance(0.7) else [quota]


def _limit_range(dice: Choices) -> Object:
    limit = dice.pick(
        {"defaultRequest": {"cpu": "600m"}},
        {"default": {"cpu": "1"}},
        {"max": {"cpu": "2"}, "defaultRequest": {"cpu": "300m"}},
        {"min": {"cpu": "300m"}},
    )
    return make("LimitRange", "defaults", spec={"limits": [{"type": "Container"} | limit]})


_SCALED = ("Deployment", "Deployment", "StatefulSet")
_STORIES: list[tuple[Callable[[_Draft], dict[str, Any]], Sequence[str]]] = [
    (_Draft.edit, ["Deployment"]),
    (_Draft.drain, ANY_KIND),
    (_Draft.preempt, ANY_KIND),
    (_Draft.edit, ["StatefulSet"]),
    (_Draft.lose, ANY_KIND),
    (_Draft.edit, ["DaemonSet"]),
    (_Draft.scale_stuck, _SCALED),
    (_Draft.new, ANY_KIND),
    (_Draft.quota, ROLLING),
    (_Draft.roll_back, ROLLING),
    (_Draft.new_node, ANY_KIND),
    (_Draft.scale, (*_SCALED, "Job")),
    (_Draft.same, ANY_KIND),
    (_Draft.pause, ["Deployment"]),
    (_Draft.drain, _SCALED),
    (_Draft.partition, ["StatefulSet"]),
    (_Draft.roll_over, ("Deployment", *ROLLING)),
    (_Draft.new_volumes, ["StatefulSet"]),
    (_Draft.promote, ROLLING),
    (_Draft.relabel, ("DaemonSet", *ROLLING)),
    (_Draft.edit_all, ROLLING),
    (_Draft.outage, ANY_KIND),
    (_Draft.nothing, ROLLING),
    (_Draft.shared_volume, ["Deployment"]),
    (_Draft.edit_env, ROLLING),
    (_Draft.outage, _SCALED),
]
