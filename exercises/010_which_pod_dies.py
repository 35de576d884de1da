"""Which pod dies

When a pod fits nowhere, DefaultPreemption asks of each node: if every pod of lower priority were gone, would it fit?
If so, it puts those pods back one by one, the most important first, for as long as the newcomer still fits. The ones
that do not get back in are that node's victims.

Then it picks a node. The fewest broken PodDisruptionBudgets comes first, and then the lowest priority of the node's
most important victim. Pods under a budget are also the first to be put back. So a budget does not forbid an eviction.
It steers the eviction to someone else.

All the pods here have negative priorities, and the exercise skips if anyone else's pod is lower than the newcomer. No
pod but its own can be a victim.

## Steps

1. **Do.** Fill two nodes, each with an important pod and a lesser one: `cheap` (-300) on one node and `dear` (-200) on
   the other. Add a newcomer (-1). Then put things back, give `cheap` a budget, and add the newcomer again.
2. **Observe** the node and the victims, predicted and real.
3. **Expect** `cheap` to die first. With the budget, its node could offer only its important pod, so `dear` dies.
4. **Teardown** deletes the pods, the budget and the priority classes.

## Write down

Each node's victims in both rounds, and the rule that chose between the nodes.
"""

from labctl.lab import Checks, Lab, Record, budget, pod, priority_class

CLAIM = "Preemption evicts the least important pods that make room, and a PodDisruptionBudget changes the choice."
TOPOLOGY = "workhorse"
PRIORITIES = {"newcomer": -1, "important": -100, "dear": -200, "cheap": -300}
ROUNDS = ("no budget", "with a budget")


def do(lab: Lab) -> None:
    nodes = lab.pick(2, cpu=100)
    size = min(node.free_cpu for node in nodes) // 2
    for name, value in PRIORITIES.items():
        lab.create(priority_class(f"lab-{name}", value))
    newcomer = pod("newcomer", cpu=size, on=nodes, priorityClassName="lab-newcomer")
    cheap, dear = (
        pod(name, cpu=size, on=[node], priorityClassName=f"lab-{name}")
        for name, node in zip(("cheap", "dear"), nodes, strict=True)
    )
    important = [
        pod(f"important-{number}", cpu=node.free_cpu - size, on=[node], priorityClassName="lab-important")
        for number, node in enumerate(nodes)
    ]
    lab.place("full nodes", *important, dear, cheap)
    lab.place("no budget", newcomer)

    lab.delete(newcomer)
    lab.place("full again", cheap)
    lab.create(budget("cheap", min_available=1))
    lab.place("with a budget", newcomer)


def observe(lab: Lab) -> None:
    rows = []
    for label in ROUNDS:
        placement = lab.record.placements[label]
        if placement.prediction:
            rows.append((label, "predicted", list(placement.prediction.counts), placement.prediction.victims))
        rows.append((label, "observed", list(placement.counts), placement.victims))
    lab.show.table("Where the newcomer went, and who made room", ["round", "", "node", "victims"], rows)


def expect(seen: Record, check: Checks) -> None:
    homes = {pod.name: pod.node for pod in seen.placements["full nodes"].pods}
    for label in ROUNDS:
        placement = seen.placements[label]
        check.real(f"{label}: the victims", placement.victims)
        check.equal(
            f"{label}: the newcomer has their node", [placement.pod.node], [homes[v] for v in placement.victims]
        )
    check.predictions()


def teardown(lab: Lab) -> None:
    lab.clear()
