"""Where ties go

When several nodes have the highest score, one of them must be chosen. Up to 1.34 the scheduler draws lots, so equal
nodes get about equal shares.

From 1.35 it does not. It takes the top of a heap that is built from the feasible nodes, so their order decides. That
order is the scheduler's own list of nodes, disturbed only by the race between the threads that filter them. With
`parallelism: 1` there is no race, and the same node wins every time.

You seldom see it, because each pod lowers its node's score and so breaks the next tie. The profile here scores by
taints alone, which no pod changes. So every decision is a tie among all the nodes.

## Steps

1. **Do.** Add that profile, with one filter thread. Place eighty pods on a few equal nodes.
2. **Observe** the pods on each node.
3. **Expect** every node to get some, up to 1.34. From 1.35, expect one node to get them all.
4. **Teardown** deletes the pods, and puts the settings back.

## Write down

Your release, the shares, and what you would have to add to a workload that relied on ties to spread it.
"""

from labctl.lab import Checks, Lab, Record, pods, profile

CLAIM = "Equal nodes get equal shares of tied decisions only up to 1.34."
TOPOLOGY = "fleet:4"
DECISIONS = 80
BY_TAINTS_ALONE = {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "TaintToleration"}]}}


def do(lab: Lab) -> None:
    lab.need_made_up_nodes()
    count = lab.vary("nodes", 4, (2, 3, 5))
    lab.set_topology(f"fleet:{count}")
    name = lab.free_name("ties")
    lab.configure("ties", profiles=[profile(name, plugins=BY_TAINTS_ALONE)], parallelism=1)
    lab.note("by lot", lab.release.ties_drawn_by_lot)
    placed = lab.place("ties", *pods("tied", DECISIONS, schedulerName=name))
    asked = f"This is Kubernetes 1.{lab.minor}. {DECISIONS} times, all {count} nodes tie. How many of them get any pod?"
    why = "Up to 1.34 each tie is drawn by lot. From 1.35 the order of the nodes decides."
    lab.ask.count("shares", asked, len(placed.counts), why=why)


def observe(lab: Lab) -> None:
    lab.show.placements(f"{DECISIONS} tied decisions", "ties")
    shares = ", ".join(map(str, lab.record.placements["ties"].counts.values()))
    lab.show.finding(f"On Kubernetes {lab.record.version}, {DECISIONS} ties went {shares}.")


def expect(seen: Record, check: Checks) -> None:
    placement, nodes = seen.placements["ties"], seen.facts["nodes"]
    check.equal("every decision was a tie among all nodes", {len(pod.best) for pod in placement.pods}, {nodes})
    check.real("nodes that got any pod", len(placement.counts))
    most = max(placement.counts.values(), default=0)
    if seen.facts["by lot"]:
        # Chance alone exceeds this less than once in 100,000 runs.
        fair = DECISIONS // nodes + 20
        check.that("the shares are those of a lottery", most <= fair, expected=f"at most {fair} on a node", actual=most)
    else:
        check.equal("one node wins every tie", most, DECISIONS)
