"""The kinds of puzzle. Each draws a scene and asks the model, and gives None unless there is one clear answer."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from labctl.course.drill import screen
from labctl.course.drill.model import SceneModel
from labctl.course.drill.random_scenes import APPS, DISKS, GI, PORTS, TEAMS, RandomScenes, other
from labctl.course.drill.scene import DISK, PRIORITIES, TAINT, Scene, ScenePod, cpu_text, memory_text
from labctl.course.learning.questions import Question

LEVELS = 3
ROWS, COLUMNS = 24, 80
CLEAR_LEAD = 12  # points; a closer race could not be called in the head
# Parts of the scheduler's own words, in the order in which its filters run.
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
    scene: Scene
    question: Question
    explained: Scene  # what to explain after a miss
    node: str = ""  # the one that is asked about
    changes: Mapping[str, Scene] = {}  # the scene that each choice leads to


def why_pending(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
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
    why = "It names the first filter to refuse: cordon, taints, selector, ports, room, and then anti-affinity."
    return Puzzle(scene, Question("why Pending", text, "choice", [right], choices, why * (level > 2)), scene, node)


def which_node(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    """Level 1 has equal nodes, 2 unequal ones of which one is refused, and 3 preferences that outbid free room."""
    nodes = list(dice.nodes(3 if level == 1 else 4, alike=level == 1))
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
    why = "NodeResourcesFit gives up to 100 points, for the share of the node that would stay free."
    why += " A preferred label brings 200, and a PreferNoSchedule taint costs 300." * (level > 2)
    names = [node.name for node in nodes]
    return Puzzle(scene, Question("which node", f"Which node gets {pod.name}?", "name", found.best, names, why), scene)


def how_many(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    """Level 1 counts CPU, 2 adds memory, a taint and init containers, and 3 a rule that limits each node's share."""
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
    why = f"{', '.join(f'{node.name} takes {counts[node.name]}' for node in nodes)}."
    if pod.init_cpu:
        rule = "a sidecar's request is added" if pod.sidecar else "the larger of the init container and the rest counts"
        why += f" For each replica, {rule}."
    text = f"How many of the {scene.replicas} replicas get a node?"
    return Puzzle(scene, Question("how many fit", text, "count", [str(counts.total())], why=why), left)


def who_is_evicted(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    """Level 1 has one node, 2 a choice of nodes, and 3 a budget over the pod that would otherwise go."""
    nodes = dice.nodes(1 if level == 1 else 2, alike=True)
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
    why = f"{plan.node} has {cpu_text(free)} CPU free, this frees {cpu_text(freed)}, and {scene.pod.name} wants "
    why += f"{cpu_text(scene.pod.cpu)}. Pods of lower priority are spared, highest first, while it still fits."
    why += " Of the nodes, the one whose highest victim is lowest is chosen." * (level > 1)
    why += " A spent budget comes before priority, in both choices." * (level > 2)
    victims = ", ".join(sorted(key.partition("/")[2] for key in plan.victims))
    text, names = f"Which pod or pods are evicted for {scene.pod.name}?", sorted(pod.name for pod in running)
    return Puzzle(scene, Question("who is evicted", text, "names", [victims], names, why), scene)


def which_cure(dice: RandomScenes, level: int, model: SceneModel) -> Puzzle | None:
    scene = dice.crowded(level)
    if model.judge(scene).best:
        return None
    changes = dict(_changes(dice, scene))
    fits = {words: model.judge(changed).best for words, changed in changes.items()}
    curing, vain = ([words for words in changes if bool(fits[words]) == cures] for cures in (True, False))
    if not curing or len(vain) < 3:
        return None
    right = dice.choice(curing)
    choices = [right, *dice.sample(vain, 3)]
    text, why = f"{scene.pod.name} is Pending. Which one change gives it a node?", f"Then it fits {fits[right][0]}."
    question = Question("which cure", text, "choice", [right], choices, why)
    return Puzzle(scene, question, scene, changes={words: changes[words] for words in choices})


def _changes(dice: RandomScenes, scene: Scene) -> Iterator[tuple[str, Scene]]:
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
            yield f"Take the taint {TAINT} off {node.name}", scene.with_node(node._replace(taint=""))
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
}


def puzzle(kind: str, level: int, seed: str, model: SceneModel) -> Puzzle:
    dice = RandomScenes(seed)
    while True:
        if (found := KINDS[kind](dice, level, model)) and _fits_a_screen(found):
            if found.question.lettered:
                dice.shuffle(found.question.choices)
            return found


def _fits_a_screen(found: Puzzle) -> bool:
    """With a heading, a gap, the question, its choices and the prompt."""
    lines = screen.lines(found.scene)
    return len(lines) + 4 + (len(found.question.lettered) or 1) <= ROWS and max(map(len, lines)) <= COLUMNS
