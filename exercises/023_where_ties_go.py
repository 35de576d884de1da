"""Where ties go

When several nodes share the highest score, the scheduler must choose one. Up to 1.34 it picks one at random, so equal
nodes get about equal shares.

From 1.35 the choice is not random. The scheduler takes the top of a heap that it builds from the nodes that passed the
filters, so the order of those nodes decides. That order comes from the scheduler's own node list, and varies only
because several threads filter nodes at once. With `parallelism: 1` there is one thread, so the same node wins every
tie.

You seldom notice this, because each pod lowers its node's score, which breaks the next tie. The profile in this
exercise scores nodes only by their taints, which pods do not change. So every decision is a tie among all the nodes.

## Steps

1. **Do.** Add that profile, and set `parallelism: 1`. Place eighty pods on a few identical nodes.
2. **Observe** the number of pods on each node.
3. **Expect** every node to get some pods, up to 1.34. From 1.35, expect one node to get them all.
4. **Teardown** deletes the pods, and restores the settings.

## Write down

Your release, the pods on each node, and what you would add to a workload that relied on ties to spread its pods.
"""

from labctl.lab import Ask, Checks, Lab, Record, Vary, pods, profile, questions

CLAIM = "Up to 1.34, ties between nodes are broken at random. From 1.35, the order of the nodes decides."
PART = "scores and configuration"
POSITION = 3
TOPOLOGY = "fleet:4"
DECISIONS = 80
BY_TAINTS_ALONE = {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "TaintToleration"}]}}


def numbers(vary: Vary) -> int:
    return vary("nodes", 4, (2, 3, 5))


def do(lab: Lab) -> None:
    lab.need_made_up_nodes()
    count = numbers(lab.vary)
    lab.set_topology(f"fleet:{count}")
    name = lab.free_name("ties")
    lab.configure("ties", profiles=[profile(name, plugins=BY_TAINTS_ALONE)], parallelism=1)
    lab.note("by lot", lab.release.ties_drawn_by_lot)
    lab.place("ties", *pods("tied", DECISIONS, schedulerName=name))
    ask_about_the_shares(lab)


@questions(in_every_version=True)
def ask_about_the_shares(seen: Record, ask: Ask) -> None:
    count = seen.facts["nodes"]
    text = (
        f"This cluster runs Kubernetes {seen.version} with parallelism: 1. Its {count} nodes have the same score "
        f"for each of {DECISIONS} pods. How many nodes get at least one pod?"
    )
    why = "Up to 1.34 each tie is broken at random. From 1.35 the order of the nodes decides."
    wrong = {1: "One node wins every tie only from 1.35.", count: "This release does not choose at random."}
    ask.count("shares", text, len(seen.placements["ties"].counts), of=count, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    lab.show.placements(f"{DECISIONS} tied decisions", "ties")
    shares = ", ".join(map(str, lab.record.placements["ties"].counts.values()))
    lab.show.finding(f"On Kubernetes {lab.record.version}, the pods per node after {DECISIONS} ties were {shares}.")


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
