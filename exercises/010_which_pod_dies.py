"""Which pod dies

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

from labctl.lab import HOSTNAME, Checks, Lab, Node, Object, Record, budget, pod, priority_class

CLAIM = (
    "Preemption evicts the least important pods that free enough capacity, and a PodDisruptionBudget changes the "
    "choice."
)
PART = "preemption"
POSITION = 1
TOPOLOGY = "workhorse"
NAMES = ("cheap", "dear", "important-0", "important-1")  # the first node's, the second's, the first's, the second's
PRIORITIES = (-300, -200, -100, -100)
RULE = (
    "Neither node's victims violate a budget, so the node whose highest-priority victim has the lower priority "
    "is chosen."
)
ROUNDS = ("no budget", "with a budget")


def do(lab: Lab) -> None:
    nodes = lab.pick(2, cpu=100)
    size = min(node.free_cpu for node in nodes) // 2
    names = lab.vary("names", NAMES, permutations(("ant", "bee", "cat", "dog", "elk", "fox"), 4))
    others = [each for each in permutations(range(-900, 0, 100), 4) if each[0] < min(each[1:]) and each[1] < each[3]]
    priorities = dict(zip(names, lab.vary("priorities", PRIORITIES, others), strict=True))
    for value in sorted({-1, *priorities.values()}):
        lab.create(priority_class(f"lab{value}", value))
    homes = dict(zip(names, nodes * 2, strict=True))
    sizes = dict(zip(names, [size, size, *(node.free_cpu - size for node in nodes)], strict=True))
    tenants = [pod(it, cpu=sizes[it], on=[homes[it]], priorityClassName=f"lab{priorities[it]}") for it in names]
    newcomer = pod("newcomer", cpu=size, on=nodes, priorityClassName="lab-1")
    lab.place("full nodes", *sorted(tenants, key=lambda each: each["metadata"]["name"]))
    rows = sorted((homes[name].name, name, priorities[name], f"{sizes[name]}m") for name in names)
    lab.show.table("Both nodes are full", ["node", "pod", "priority", "CPU"], rows)

    why = _round(lab, "no budget", newcomer, nodes, priorities)
    asked = f"Pod newcomer requests {size}m, and has priority -1. Which pods are evicted?"
    lab.ask.names("no budget", asked, lab.record.placements["no budget"].victims, among=names, why=why)

    lab.delete(newcomer)
    lab.place("full again", tenants[0])
    lab.create(budget(names[0], min_available=1))
    why = f"Pod {names[0]} is added back first because of its budget, so it is spared. "
    why += _round(lab, "with a budget", newcomer, nodes, priorities)
    asked = (
        "The same four pods fill the nodes again, but now a PodDisruptionBudget allows no disruption of "
        f"{names[0]}. Pod newcomer is created again. Which pods are evicted?"
    )
    lab.ask.names("with a budget", asked, lab.record.placements["with a budget"].victims, among=names, why=why)


def _round(lab: Lab, label: str, newcomer: Object, nodes: list[Node], priorities: dict[str, int]) -> str:
    """Find each node's victims in the simulator, place the new pod, and return the reasoning as text."""
    offers = {}
    for node in nodes:
        kept_there = newcomer | {"spec": newcomer["spec"] | {"nodeSelector": {HOSTNAME: node.labels[HOSTNAME]}}}
        preemption = lab.model.explain(f"{label}, on {node.name}", kept_there).preemption
        victims = [victim.partition("/")[2] for victim in preemption.victims] if preemption else []
        offers[node.name] = ", ".join(f"{name} ({priorities[name]})" for name in victims) or "nobody"
    lab.note(label, offers)
    lab.place(label, newcomer)
    return f"The victims would be {' or '.join(f'{who} on {node}' for node, who in offers.items())}. {RULE}"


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
