"""Which pod dies

A pod's *priority* is a number, which comes from its PriorityClass. A *PodDisruptionBudget* says how many of a set of
pods must stay available.

When a pod fits on no node, the DefaultPreemption plugin asks of each node: would the pod fit if every pod of lower
priority were gone? If so, it adds those pods back one by one, highest priority first, and keeps each one that still
leaves enough capacity. The pods that cannot be added back are that node's *victims*. Pods whose eviction would violate
a PodDisruptionBudget are added back before all others, so they are the most likely to be spared.

Then it picks a node. It prefers the node whose victims violate the fewest budgets. Among equals, it picks the node
whose highest-priority victim has the lowest priority.

All the pods here have negative priorities, so -100 is higher than -300. The exercise is skipped if any other pod in the
cluster has a lower priority than the new pod, so only its own pods can be evicted.

## Steps

1. **Do.** Fill two nodes, each with an important pod and a less important one: `cheap` (-300) on one node and `dear`
   (-200) on the other. Add the pod `newcomer` (-1). Then restore the starting state, give `cheap` a budget, and add
   `newcomer` again.
2. **Observe** each node's victims with their priorities, the rule that chose between the nodes, and which pod was
   really evicted.
3. **Expect** `cheap` to be evicted the first time. With the budget, its node's victim is the important pod instead, so
   the other node is chosen and `dear` is evicted. A budget does not forbid preemption, but it can move the eviction to
   another pod.
4. **Teardown** deletes the pods, the budget and the priority classes.

## Write down

Each node's victims in both rounds, and the rule that chose between the nodes.
"""

from itertools import permutations

from labctl.lab import HOSTNAME, Ask, Checks, Lab, Node, Object, Record, Vary, budget, pod, priority_class, questions

CLAIM = (
    "Preemption evicts the least important pods that free enough capacity, and a PodDisruptionBudget changes the "
    "choice."
)
PART = "preemption"
POSITION = 1
TOPOLOGY = "workhorse"
NAMES = ("cheap", "dear", "important-0", "important-1")  # the first node's, the second's, the first's, the second's
PRIORITIES = (-300, -200, -100, -100)
OTHER_NAMES = list(permutations(("ant", "bee", "cat", "dog", "elk", "fox"), 4))
OTHER_PRIORITIES = [it for it in permutations(range(-700, 0, 100), 4) if it[0] < min(it[1:]) and it[1] < it[3]]
RULE = (
    "Neither node's victims violate a budget, so the node whose highest-priority victim has the lower priority "
    "is chosen."
)
ROUNDS = ("no budget", "with a budget")


def numbers(vary: Vary) -> tuple[tuple[str, ...], tuple[int, ...]]:
    return vary("names", NAMES, OTHER_NAMES), vary("priorities", PRIORITIES, OTHER_PRIORITIES)


def do(lab: Lab) -> None:
    nodes = lab.pick(2, cpu=100)
    size = min(node.free_cpu for node in nodes) // 2
    names, values = numbers(lab.vary)
    priorities = dict(zip(names, values, strict=True))
    for value in sorted({-1, *priorities.values()}):
        lab.create(priority_class(f"lab{value}", value))
    homes = dict(zip(names, nodes * 2, strict=True))
    sizes = dict(zip(names, [size, size, *(node.free_cpu - size for node in nodes)], strict=True))
    tenants = [pod(it, cpu=sizes[it], on=[homes[it]], priorityClassName=f"lab{priorities[it]}") for it in names]
    newcomer = pod("newcomer", cpu=size, on=nodes, priorityClassName="lab-1")
    lab.place("full nodes", *sorted(tenants, key=lambda each: each["metadata"]["name"]))
    rows = sorted((homes[name].name, name, priorities[name], f"{sizes[name]}m") for name in names)
    lab.show.table(
        f"Both nodes are full, and pod newcomer will request {size}m", ["node", "pod", "priority", "CPU"], rows
    )

    _round(lab, "no budget", newcomer, nodes, priorities)
    ask_without_a_budget(lab)
    lab.delete(newcomer)
    lab.place("full again", tenants[0])
    lab.create(budget(names[0], min_available=1))
    _round(lab, "with a budget", newcomer, nodes, priorities)
    ask_with_a_budget(lab)


def _round(lab: Lab, label: str, newcomer: Object, nodes: list[Node], priorities: dict[str, int]) -> None:
    """Note each node's victims according to the simulator, and place the new pod."""
    offers = {}
    for node in nodes:
        kept_there = newcomer | {"spec": newcomer["spec"] | {"nodeSelector": {HOSTNAME: node.labels[HOSTNAME]}}}
        preemption = lab.model.explain(f"{label}, on {node.name}", kept_there).preemption
        victims = [victim.partition("/")[2] for victim in preemption.victims] if preemption else []
        offers[node.name] = ", ".join(f"{name} ({priorities[name]})" for name in victims) or "nobody"
    lab.note(label, offers)
    lab.place(label, newcomer)


@questions(in_every_version=True)
def ask_without_a_budget(seen: Record, ask: Ask) -> None:
    _ask(seen, ask, "no budget", "Pod newcomer has priority -1, and may use either node.", {})


@questions(in_every_version=True)
def ask_with_a_budget(seen: Record, ask: Ask) -> None:
    guarded, _, neighbour, _ = seen.facts["names"]
    scene = (
        f"The same four pods fill the nodes again, but now a PodDisruptionBudget allows no disruption of {guarded}. "
        "Pod newcomer is created again."
    )
    wrong = {
        guarded: f"Pod {guarded} is spared, although it has the lowest priority.",
        neighbour: f"Pod {neighbour} is its node's victim, but the other node's victim has a lower priority.",
    }
    _ask(seen, ask, "with a budget", scene, wrong, f"Because of its budget, {guarded} is added back first and stays. ")


def _ask(seen: Record, ask: Ask, label: str, scene: str, wrong: dict[str, str], lead: str = "") -> None:
    names, victims = seen.facts["names"], seen.placements[label].victims
    pods = sorted(seen.placements["full nodes"].pods, key=lambda each: (each.node or "", each.name))
    priorities = dict(zip(names, seen.facts["priorities"], strict=True))
    listed = ", ".join(f"{each.name} ({priorities[each.name]}) on {each.node}" for each in pods)
    text = f"{scene} It needs the place of one pod. The pods are {listed}. Which are evicted?"
    wrong = (
        {name: f"Pod {name} is a victim on its node, but the other node's has a lower priority." for name in names[:2]}
        | {name: f"Pod {name} has its node's higher priority, so it is added back first." for name in names[2:]}
        | wrong
    )
    offers = " or ".join(f"{who} on {node}" for node, who in seen.facts[label].items())
    ask.names(label, text, victims, among=names, why=f"{lead}The victims would be {offers}. {RULE}", wrong=wrong)


def observe(lab: Lab) -> None:
    seen = lab.record
    rows = [
        (label, node, victims, node in seen.placements[label].counts)
        for label in ROUNDS
        for node, victims in seen.facts[label].items()
    ]
    lab.show.table(
        "Each node's victims, according to the simulator", ["round", "node", "victims (priority)", "chosen"], rows
    )
    lab.show.text("The rule that chose, both times", RULE)
    outcomes = []
    for label in ROUNDS:
        placement = seen.placements[label]
        if placement.prediction:
            outcomes.append((label, "predicted", list(placement.prediction.counts), placement.prediction.victims))
        outcomes.append((label, "observed", list(placement.counts), placement.victims))
    lab.show.table("Where the new pod went, and which pods were evicted", ["round", "", "node", "victims"], outcomes)
    first, second = (" and ".join(seen.placements[label].victims) for label in ROUNDS)
    lab.show.finding(
        f"Preemption evicted {first}, which had the lowest priority. When a budget covered {first}, it "
        f"evicted {second} instead."
    )


def expect(seen: Record, check: Checks) -> None:
    homes = {pod.name: pod.node for pod in seen.placements["full nodes"].pods}
    for label in ROUNDS:
        placement = seen.placements[label]
        check.real(f"{label}: the victims", placement.victims)
        check.equal(
            f"{label}: the newcomer has their node", [placement.pod.node], [homes[v] for v in placement.victims]
        )
