"""Which pod dies

When a pod fits nowhere, DefaultPreemption asks of each node: if every pod of lower priority were gone, would it fit?
If so, it puts those pods back one by one, the most important first, for as long as the newcomer still fits. The ones
that do not get back in are that node's victims.

Then it picks a node. The fewest broken PodDisruptionBudgets comes first, and then the lowest priority of the node's
most important victim. Pods under a budget are also the first to be put back.

All the pods here have negative priorities, and the exercise skips if anyone else's pod is lower than the newcomer. No
pod but its own can be a victim.

## Steps

1. **Do.** Fill two nodes, each with an important pod and a lesser one: `cheap` (-300) on one node and `dear` (-200) on
   the other. Add a newcomer (-1). Then put things back, give `cheap` a budget, and add the newcomer again.
2. **Observe** each node's victims with their priorities, the rule that chose between the nodes, and who really went.
3. **Expect** `cheap` to die first. With the budget, its node could offer only its important pod, so `dear` dies. A
   budget does not forbid an eviction. It steers the eviction to someone else.
4. **Teardown** deletes the pods, the budget and the priority classes.

## Write down

Each node's victims in both rounds, and the rule that chose between the nodes.
"""

from itertools import permutations

from labctl.lab import HOSTNAME, Checks, Lab, Node, Object, Record, budget, pod, priority_class

CLAIM = "Preemption evicts the least important pods that make room, and a PodDisruptionBudget changes the choice."
TOPOLOGY = "workhorse"
NAMES = ("cheap", "dear", "important-0", "important-1")  # the two nodes' lesser pods, and then their greater ones
PRIORITIES = (-300, -200, -100, -100)
RULE = "Neither breaks a budget, so the node whose most important victim has the lower priority is chosen."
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
    asked = f"The newcomer needs {size}m, and has priority -1. Who is evicted?"
    lab.ask.names("no budget", asked, lab.record.placements["no budget"].victims, among=names, why=why)

    lab.delete(newcomer)
    lab.place("full again", tenants[0])
    lab.create(budget(names[0], min_available=1))
    why = _round(lab, "with a budget", newcomer, nodes, priorities)
    asked = f"All is as it was, but a budget allows no disruption of {names[0]}. Who is evicted?"
    lab.ask.names("with a budget", asked, lab.record.placements["with a budget"].victims, among=names, why=why)


def _round(lab: Lab, label: str, newcomer: Object, nodes: list[Node], priorities: dict[str, int]) -> str:
    """Ask the model whom each node would give up, and then place the newcomer. Gives the reasoning."""
    offers = {}
    for node in nodes:
        kept_there = newcomer | {"spec": newcomer["spec"] | {"nodeSelector": {HOSTNAME: node.labels[HOSTNAME]}}}
        preemption = lab.model.explain(f"{label}, on {node.name}", kept_there).preemption
        victims = [victim.partition("/")[2] for victim in preemption.victims] if preemption else []
        offers[node.name] = ", ".join(f"{name} ({priorities[name]})" for name in victims) or "nobody"
    lab.note(label, offers)
    lab.place(label, newcomer)
    return f"{' and '.join(f'{node} offers {victims}' for node, victims in offers.items())}. {RULE}"


def observe(lab: Lab) -> None:
    seen = lab.record
    rows = [
        (label, node, victims, node in seen.placements[label].counts)
        for label in ROUNDS
        for node, victims in seen.facts[label].items()
    ]
    lab.show.table("Each node's victims, by the model", ["round", "node", "victims (priority)", "chosen"], rows)
    lab.show.text("The rule that chose, both times", RULE)
    outcomes = []
    for label in ROUNDS:
        placement = seen.placements[label]
        if placement.prediction:
            outcomes.append((label, "predicted", list(placement.prediction.counts), placement.prediction.victims))
        outcomes.append((label, "observed", list(placement.counts), placement.victims))
    lab.show.table("Where the newcomer went, and who made room", ["round", "", "node", "victims"], outcomes)
    first, second = (" and ".join(seen.placements[label].victims) for label in ROUNDS)
    lab.show.finding(
        f"Preemption took {first}, the least important. A budget for it passed the eviction on to {second}."
    )


def expect(seen: Record, check: Checks) -> None:
    homes = {pod.name: pod.node for pod in seen.placements["full nodes"].pods}
    for label in ROUNDS:
        placement = seen.placements[label]
        check.real(f"{label}: the victims", placement.victims)
        check.equal(
            f"{label}: the newcomer has their node", [placement.pod.node], [homes[v] for v in placement.victims]
        )
