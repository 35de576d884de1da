"""The kinds of puzzle. Each function generates a random scene, and returns None unless it has one clear answer."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from labctl.course.drill import screen
from labctl.course.drill.model import SceneModel
from labctl.course.drill.random_scenes import APPS, DISKS, GI, PORTS, TEAMS, RandomScenes, other
from labctl.course.drill.scene import DISK, PRIORITIES, TAINT, Scene, SceneNode, ScenePod, cpu_text, memory_text
from labctl.course.learning.questions import Question
from labctl.kube.versions.releases import Release

LEVELS = 3
ROWS, COLUMNS = 24, 80
CLEAR_LEAD = 12  # the winning node's least lead in points; a closer result is too hard to estimate
DEVICES = "how many get devices"
GPU_MODELS = ("a100", "t4")
# Parts of the scheduler's rejection messages, in the order in which its filters run.
REASONS = (
    "node(s) were unschedulable",
    "node(s) had untolerated taint",
    "node(s) didn't match Pod's node affinity/selector",
    "node(s) didn't have free ports for the requested pod ports",
    "Insufficient cpu",
    "Insufficient memory",
    "node(s) didn't match pod anti-affinity rules",
)


class Puzzle(NamedTuple):
    """A scene, and the question to ask about it."""

    scene: Scene
    question: Question
    explained: Scene  # the scene to explain after a wrong answer
    node: str = ""  # the node that the question is about
    changes: Mapping[str, Scene] = {}  # the scene that each choice leads to


def why_pending(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    """Ask which reason the scheduler gives for rejecting one node."""
    scene = dice.crowded(level)
    found, node = model.judge(scene), dice.choice(scene.nodes).name
    if found.best or len(found.rejected[node].reasons) > 1:
        return None
    (said,) = found.rejected[node].reasons
    right = next(reason for reason in REASONS if reason in said)
    pod, nodes = scene.pod, scene.nodes
    cordon, taint = any(each.cordoned for each in nodes), any(each.taint for each in nodes)
    plausible = zip(REASONS, (cordon, taint, pod.selects, pod.port, True, True, pod.avoids), strict=True)
    wrong = [reason for reason, could in plausible if could and reason != right]
    if len(wrong) < 3 or (level > 1 and right == REASONS[0] and len(model.explain(scene).rejected[node].causes) < 2):
        return None
    choices = [right, *dice.sample(wrong, 3)]
    text = f"{pod.name} is Pending. Which reason does the scheduler give for {node}?"
    why = (
        "Only the first failing filter is reported. The order is cordon, taints, selector, ports, resources, affinity."
    )
    return Puzzle(scene, Question("why Pending", text, "choice", [right], choices, why * (level > 2)), scene, node)


def which_node(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    """Ask which node gets the pod.

    Level 1 has nodes of equal size. Level 2 has different sizes and a tainted node. Level 3 adds preferences that
    outweigh free capacity.
    """
    nodes = list(dice.nodes(3 if level == 1 else 4, identical=level == 1))
    pod = ScenePod("web", dice.choice((250, 500)), dice.choice((GI // 2, GI)))
    running = []
    for node, app in zip(nodes, dice.sample(APPS, len(nodes)), strict=True):
        cpu = dice.between(500, node.cpu - 250, 250)
        running.append(ScenePod(f"{app}-1", cpu, max(round(cpu / 500) + dice.choice((-1, 0, 0)), 1) * GI, node.name))
    first, second, third = dice.sample(range(len(nodes)), 3)
    if level > 1:
        nodes[first] = nodes[first]._replace(taint=dice.choice(TEAMS))
    if level > 2:
        pod = pod._replace(prefers=DISKS[0])
        nodes[second] = nodes[second]._replace(taint=dice.choice(TEAMS), effect="PreferNoSchedule")
        for index in (third, dice.randrange(len(nodes))):
            nodes[index] = nodes[index]._replace(disk=DISKS[0])
    scene = Scene(tuple(nodes), tuple(running), pod)
    found = model.judge(scene)
    totals = sorted(sum(row.values()) for row in found.scores.values())
    if len(totals) < 2 or totals[-1] - totals[-2] < CLEAR_LEAD:
        return None
    why = "NodeResourcesFit gives up to 100 points, in proportion to the CPU and memory that would stay free."
    why += " Matching the preferred node affinity adds 200, and a PreferNoSchedule taint costs 300." * (level > 2)
    names = [node.name for node in nodes]
    return Puzzle(scene, Question("which node", f"Which node gets {pod.name}?", "name", found.best, names, why), scene)


def how_many(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    """Ask how many replicas fit.

    Level 1 involves only CPU. Level 2 adds memory, a taint and init containers. Level 3 adds a sidecar, or a rule that
    limits the replicas on each node.
    """
    pod = ScenePod("web", dice.choice((400, 500, 750, 1000)), dice.choice((GI, 2 * GI)) * (level > 1))
    nodes = list(dice.nodes(2 if level == 1 else 3))
    running = [
        ScenePod(
            f"{app}-1", dice.between(250, node.cpu * 3 // 4, 250), dice.between(GI, node.memory // 2, GI), node.name
        )
        for node, app in zip(nodes, dice.sample(APPS, len(nodes)), strict=True)
    ]
    if level == 1:
        running = [each._replace(memory=0) for each in running]
    elif dice.random() < 0.5:
        nodes[0] = nodes[0]._replace(taint=dice.choice(TEAMS), effect=dice.choice(("NoSchedule", "PreferNoSchedule")))
    if level == 2:
        pod = dice.having(pod, [dice.choice(("init_cpu", "cpu_limit"))])
    if level == 3:
        skewed = [pod._replace(max_skew=skew) for skew in (1, 2)]
        sidecar, port = pod._replace(init_cpu=250, sidecar=True), dice.choice(PORTS)
        pod = dice.choice([*skewed, sidecar, pod._replace(avoids=pod.app), pod._replace(port=port)])
        running[-1] = running[-1]._replace(port=pod.port and dice.choice((port, other(PORTS, port))))
    scene = Scene(tuple(nodes), tuple(running), pod, dice.choice((10, 12, 15)))
    counts, left = model.fill(scene)
    if not (left and counts):
        return None
    why = _shares(nodes, counts)
    if pod.init_cpu:
        rule = "the sum" if pod.sidecar else "the larger"
        why += f" Each replica needs {rule} of its init container's and its main container's CPU requests."
    return Puzzle(scene, _how_many_question("how many fit", scene, counts, why), left)


def how_many_get_devices(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    """Ask how many replicas fit if each has a claim for GPUs.

    Level 1 claims one GPU. Level 2 claims several, which must be on one node, and of one model. At level 3, CPU runs
    out first on some node.
    """
    nodes = [node._replace(gpus=dice.randint(2, 8), gpu_model=dice.choice(GPU_MODELS)) for node in dice.nodes(3)]
    running = [
        ScenePod(f"{app}-1", 500, node=node.name, gpus=dice.randrange(node.gpus))
        for node, app in zip(nodes, dice.sample(APPS, len(nodes)), strict=True)
    ]
    pod = ScenePod("web", 1000 if level == 3 else 100, gpus=1)
    if level > 1:
        pod = pod._replace(gpus=dice.randint(2, 3), gpu_model=dice.choice(GPU_MODELS))
    scene = Scene(tuple(nodes), tuple(running), pod, dice.choice((10, 12)))
    counts, left = model.fill(scene)
    if not (left and counts) or (level == 3 and counts == model.fill(scene.with_pod(pod._replace(cpu=1)))[0]):
        return None
    why = f"{_shares(nodes, counts)} A GPU that is already claimed is not free."
    why += " All the GPUs of one claim must be on one node, and of the model that it selects." * (level > 1)
    why += " That node needs enough free CPU too." * (level > 2)
    return Puzzle(scene, _how_many_question(DEVICES, scene, counts, why), left)


def _shares(nodes: Sequence[SceneNode], counts: Counter[str]) -> str:
    return f"{', '.join(f'{node.name} takes {counts[node.name]}' for node in nodes)}."


def _how_many_question(topic: str, scene: Scene, counts: Counter[str], why: str) -> Question:
    text = f"How many of the {scene.replicas} replicas are scheduled?"
    return Question(topic, text, "count", [str(counts.total())], why=why)


def who_is_evicted(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    """Ask which pods preemption evicts.

    Level 1 has one node, and level 2 has two. Level 3 adds a PodDisruptionBudget for a pod that would otherwise be
    evicted.
    """
    nodes = dice.nodes(1 if level == 1 else 2, identical=True)
    each = 4 if level == 1 else 3
    # No two priorities are equal, so the pods' ages never decide.
    priorities, apps = dice.sample(PRIORITIES[:-1], each * len(nodes)), dice.sample(APPS, each * len(nodes))
    unit, running = nodes[0].cpu // 8, list[ScenePod]()
    for node in nodes:
        cuts = [0, *sorted(dice.sample(range(1, 7), each - 1)), dice.choice((7, 8))]
        for start, end in pairwise(cuts):
            running.append(ScenePod(f"{apps.pop()}-1", (end - start) * unit, node=node.name, priority=priorities.pop()))
    unused = sorted(set(PRIORITIES) - {pod.priority for pod in running})
    scene = Scene(
        nodes, tuple(running), ScenePod("web", dice.between(2, 4, 1) * unit, priority=dice.choice(unused[-2:]))
    )
    plan = model.judge(scene).preemption
    if plan and level == 3:
        scene = scene._replace(running=tuple(pod._replace(protected=pod.key == plan.victims[0]) for pod in running))
        plan = model.judge(scene).preemption
    if not plan or len(plan.tied) > 1 or any(pod.protected and pod.key in plan.victims for pod in scene.running):
        return None
    there = [pod for pod in running if pod.node == plan.node]
    free, freed = nodes[0].cpu - sum(pod.cpu for pod in there), sum(pod.cpu for pod in there if pod.key in plan.victims)
    why = f"{plan.node} has {cpu_text(free)} CPU free, eviction frees {cpu_text(freed)}, and {scene.pod.name} needs "
    why += f"{cpu_text(scene.pod.cpu)}. The scheduler removes all lower-priority pods, then puts back those that "
    why += f"still leave enough for {scene.pod.name}, highest priority first."
    why += " It picks the node whose most important victim has the lowest priority." * (level > 1)
    why += " In both steps, not violating a PodDisruptionBudget matters more than priority." * (level > 2)
    victims = ", ".join(sorted(key.partition("/")[2] for key in plan.victims))
    text, names = f"Which pod or pods are evicted for {scene.pod.name}?", sorted(pod.name for pod in running)
    return Puzzle(scene, Question("who is evicted", text, "names", [victims], names, why), scene)


def which_cure(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    """Ask which of four changes lets a pending pod be scheduled."""
    scene = dice.crowded(level)
    if model.judge(scene).best:
        return None
    changes = dict(_changes(dice, scene))
    fits = {words: model.judge(changed).best for words, changed in changes.items()}
    helpful, useless = ([words for words in changes if bool(fits[words]) == cures] for cures in (True, False))
    if not helpful or len(useless) < 3:
        return None
    right = dice.choice(helpful)
    choices = [right, *dice.sample(useless, 3)]
    text = f"{scene.pod.name} is Pending. Which single change lets it be scheduled?"
    why = f"After that change, the pod fits on {fits[right][0]}."
    question = Question("which cure", text, "choice", [right], choices, why)
    return Puzzle(scene, question, scene, changes={words: changes[words] for words in choices})


def _changes(dice: RandomScenes, scene: Scene) -> Iterator[tuple[str, Scene]]:
    """Yield possible changes to the scene, each as its description and the resulting scene."""
    pod = scene.pod
    cpu, memory = pod.cpu - dice.choice((100, 250, 400)), pod.memory - dice.choice((GI // 2, GI))
    yield f"Lower its container's CPU request to {cpu_text(cpu)}", scene.with_pod(pod._replace(cpu=cpu))
    if memory:
        yield f"Lower its memory request to {memory_text(memory)}", scene.with_pod(pod._replace(memory=memory))
    dropped = {
        "nodeSelector": pod._replace(selects=""),
        "host port": pod._replace(port=0),
        "CPU limit": pod._replace(cpu_limit=0),
        "init container": pod._replace(init_cpu=0),
        "anti-affinity": pod._replace(avoids=""),
    }
    yield from ((f"Remove its {what}", scene.with_pod(rest)) for what, rest in dropped.items() if rest != pod)
    for node in scene.nodes:
        if node.cordoned:
            yield f"Uncordon {node.name}", scene.with_node(node._replace(cordoned=False))
        if node.taint:
            yield f"Remove the taint {TAINT} from {node.name}", scene.with_node(node._replace(taint=""))
        if node.disk != pod.selects:
            yield f"Label {node.name} with {DISK}={pod.selects}", scene.with_node(node._replace(disk=pod.selects))
    for gone in scene.running:
        yield f"Delete {gone.name}", scene._replace(running=tuple(each for each in scene.running if each != gone))


KINDS: dict[str, Callable[[RandomScenes, int, SceneModel], Puzzle | None]] = {
    "why Pending": why_pending,
    "which node": which_node,
    "how many fit": how_many,
    "who is evicted": who_is_evicted,
    "which cure": which_cure,
    DEVICES: how_many_get_devices,
}


def kinds_in(release: Release) -> list[str]:
    return [kind for kind in KINDS if kind != DEVICES or release.has_device_api]


def puzzle(kind: str, level: int, seed: str, model: SceneModel) -> Puzzle:
    """Generate puzzles of this kind and level until one has a clear answer and fits on the screen."""
    dice = RandomScenes(seed)
    while True:
        if (found := KINDS[kind](dice, level, model)) and _fits_a_screen(found):
            if found.question.lettered:
                dice.shuffle(found.question.choices)
            return found


def _fits_a_screen(found: Puzzle) -> bool:
    """Whether the scene fits an 80 by 24 terminal, together with the heading, question, choices and prompt."""
    lines = screen.lines(found.scene)
    return len(lines) + 4 + (len(found.question.lettered) or 1) <= ROWS and max(map(len, lines)) <= COLUMNS
