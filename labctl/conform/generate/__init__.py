"""Generates random conformance cases. The same seed and case number give the same case on any machine."""

import copy

from labctl.conform.cases import Case
from labctl.conform.generate import cluster, configs, pods
from labctl.conform.generate.choices import Choices, present
from labctl.conform.generate.cloud_disks import CloudStorage
from labctl.conform.generate.volumes import StorageGenerator
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release

PODS = 20
# The kinds of case. They are used in rotation, so that a short run includes some of each.
SHAPES = (
    *("plain", "volumes", "crowded", "sequence", "plain", "volume sequence", "crowded volumes", "large"),
    *(
        "plain",
        "cloud volumes",
        "crowded",
        "sequence",
        "plain",
        "cloud volume sequence",
        "crowded cloud volumes",
        "plain",
    ),
)
FOCUSES = (
    *("ports", "ports", "spreading", "spreading", "required affinity", "required anti-affinity", "few pods"),
    *("preferred affinity", "init containers", "owners", "matchFields", "nominated pods", "terminating"),
    *("pod-level resources", "resizing", "runtime class", "extended resources", "taints"),
)
NEW_FOCUSES = ("restart rules", "image volumes", "pod-level resources", "pod-level resources")
VOLUME_FOCUSES = ("ReadWriteOncePod", "volume limits", "shared claims", "volume zones", "inline disks")
OBSTACLES = (
    *("taints", "cordons", "required nodes", "nodeSelector", "required affinity", "required anti-affinity"),
    *("extended resources", "hugepages", "ephemeral storage", "missing resources", "no zone", "runtime class"),
)


def case(release: Release, seed: int, number: int) -> Case:
    shape = SHAPES[number % len(SHAPES)]
    dice = Choices(f"{release.name}/{seed}/{number}", release.minor)
    count = dice.pick(100, 101, 180, 260, 320) if shape == "large" else dice.randint(2, 5 if "crowded" in shape else 9)
    dice.nodes = [f"n{index:03}" for index in range(count)]
    _bias(dice, shape)
    config = configs.config(dice)
    if shape == "sequence" and dice.feature_since(35, "batches", 0.5):
        _for_batches(dice, config)
    in_order = shape != "large" and dice.feature_since(35, "ties", 0.5)
    if in_order:  # one filter thread finds nodes in order, so each tie has one right winner
        config["parallelism"] = 1
        dice.leaning |= {"matchFields": 0, "taints": 0.2, "preferred nodes": 0.3}
    bound = _bound(dice, shape)
    asked = _sequence(dice, config) if "sequence" in shape else _singles(dice, shape, config)
    objects = [*cluster.LASTING, *cluster.priority_classes(dice)]
    objects += (nodes := _nodes(dice, similar=in_order))
    objects += cluster.services(dice) + cluster.controllers(dice) + cluster.budgets(dice, bound)
    if "volume" in shape:
        objects += _mount(CloudStorage(dice, nodes) if "cloud" in shape else StorageGenerator(dice), bound + asked)
    objects += bound + _nominees(dice, config, asked)
    return Case(f"{release.name}-{seed}-{number}", release.name, config, objects, asked, "sequence" in shape)


def _bias(dice: Choices, shape: str) -> None:
    """Make unrelated rejections rarer, so that they do not hide what this kind of case tests, and favour a few
    features.
    """
    leaning = dice.leaning
    leaning |= {"tight nodes": 0, "budgets": 0.3}
    if shape != "plain":
        leaning |= {feature: dice.pick(0, 0.2, 0.5) for feature in OBSTACLES}
    if "volume" in shape:
        leaning |= {"roomy nodes": 3, "ports": 0.2, "spreading": 0.2, dice.choice(VOLUME_FOCUSES): 3}
    elif shape != "large" and dice.chance(0.5):
        leaning |= dict.fromkeys(dice.some(FOCUSES + NEW_FOCUSES * (dice.minor >= 35)), 5) | {"roomy nodes": 3}
    if "crowded" in shape:
        leaning |= {"tight nodes": dice.pick(10, 10, 6), "budgets": dice.pick(0, 1, 2, 2), "best effort": 0.3}


def _for_batches(dice: Choices, config: Object) -> None:
    """Set the case up for OpportunisticBatching: runs of identical pods, one per node, and no default spreading."""
    dice.leaning |= {"ports": 7, "spreading": 0, "runs": 1}
    for profile in config["profiles"]:
        others = [each for each in profile.get("pluginConfig", ()) if each["name"] != "PodTopologySpread"]
        profile["pluginConfig"] = [*others, {"name": "PodTopologySpread", "args": {"defaultingType": "List"}}]


def _nodes(dice: Choices, *, similar: bool) -> list[Object]:
    nodes = [cluster.node(dice, name) for name in dice.nodes]
    return [node | {"status": dice.choice(nodes[:2])["status"]} for node in nodes] if similar else nodes


def _bound(dice: Choices, shape: str) -> list[Object]:
    """Generate the running pods.

    In a large cluster they cannot be preempted, since preemption samples nodes at random.
    """
    count = dice.randint(4, 6) * len(dice.nodes) if "crowded" in shape else dice.randint(0, 14)
    classes = ["top"] if shape == "large" else [None, None, None, "idle", "idle", "low", "low", "low", "mid", "high"]
    minutes: list[int | None] = dice.sample([None, *range(40)], count)
    nodes = dice.nodes * 6 if "crowded" in shape else dice.choices(dice.nodes, k=count)
    return [
        pods.bind(dice, pods.pod(dice, f"b{index:02}", dice.choice(classes)), nodes[index], minute)
        for index, minute in enumerate(minutes)
    ]


def _scheduler_name(dice: Choices, config: Object) -> Object:
    name = dice.choice(config["profiles"])["schedulerName"]
    return {} if name == "default-scheduler" else {"schedulerName": name}


def _singles(dice: Choices, shape: str, config: Object) -> list[Object]:
    """Generate pending pods that are each scheduled on their own, and removed afterwards."""
    classes = [None, None, "low", "mid", "high"] * 3 + [*cluster.POLITE] + ["mid", "high"] * 10 * ("crowded" in shape)
    classes += [] if shape == "large" else ["system-node-critical"]
    asked = [pods.pod(dice, f"p{index:02}", dice.choice(classes)) for index in range(PODS)]
    for pod in asked:
        pod["spec"] |= _scheduler_name(dice, config)
        if "volume" not in shape and dice.chance(0.02):
            pod["spec"] |= dice.pick({"schedulingGates": [{"name": "example.test/wait"}]}, {"schedulerName": "absent"})
        elif dice.minor > 25 and dice.feature("nominated pods", 0.06):  # giving it a status takes a scheduling gate
            pod["status"] = {"nominatedNodeName": dice.choice([*dice.nodes[:9], "gone"])}
    return asked


def _sequence(dice: Choices, config: Object) -> list[Object]:
    """Generate replicas of a few templates.

    They share one priority, since as victims with no start time they would tie.
    """
    priority, profile = dice.pick(None, "mid"), _scheduler_name(dice, config)
    templates = [pods.pod(dice, "", priority) for _ in range(dice.randint(2, 5))]
    asked = [copy.deepcopy(dice.choice(templates)) for _ in range(PODS)]
    if "runs" in dice.leaning:
        asked.sort(key=templates.index)
    for index, pod in enumerate(asked):
        pod["metadata"]["name"] = f"p{index:02}"
        pod["spec"] |= profile
    return asked


def _mount(storage: StorageGenerator, users: list[Object]) -> list[Object]:
    for pod in users:
        if storage.dice.chance(0.8):
            storage.mount(pod)
    return storage.objects


def _nominees(dice: Choices, config: Object, asked: list[Object]) -> list[Object]:
    """Generate nominated pods, which hold capacity on a node. They fit nowhere and never preempt, so stay nominated."""
    if "plugins" in config["profiles"][0]:
        return []
    for pod in asked:  # a preemptor would take the nomination away from a pod of lower priority
        if pod["spec"].get("priorityClassName") == "system-node-critical":
            pod["spec"]["priorityClassName"] = "summit"
    nominees = []
    for index in range(3):
        if dice.feature("nominated pods", 0.2):
            pod = pods.pod(dice, f"w{index}", "top")
            pod["spec"].get("affinity", {}).pop("nodeAffinity", None)
            pod["spec"]["nodeSelector"] = {"nowhere": "true"}
            nominees.append(pod | {"status": present(nominatedNodeName=dice.choice(dice.nodes))})
    return nominees
