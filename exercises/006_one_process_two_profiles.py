"""One process, two profiles

One scheduler process can run several *profiles*, each with its own name and plugins. A pod selects one with
`schedulerName`. By default, the NodeResourcesFit plugin gives the highest score to the emptiest node. With the
`MostAllocated` strategy it prefers the fullest node, which packs pods together and leaves whole nodes free. Its score
is then the percentage of the node that is requested.

NodeResourcesFit is one Score plugin among several, and has weight 1. PodTopologySpread has weight 2. It spreads any
pods that a Service or a controller selects, even if they set no spread constraint, and it scores a node that has fewer
of those pods tens of points higher. It does not score *bare pods*, which have no controller or Service.

## Steps

1. **Do.** Add a MostAllocated profile to the config file. Use labctl's simulator to find the lowest weight at which
   packing beats spreading, and add a second profile with a weight one higher. Place six bare pods with the default
   profile, and six with the packing profile. Then place a Deployment of six with each packing profile.
2. **Observe** the four distributions, and the scores for the Deployment's second replica.
3. **Expect** the bare pods to pack onto one node, the Deployment to spread in spite of the profile, and the higher
   weight to pack it again. At weight 1 the profile works but loses: PodTopologySpread has twice the weight, and its
   scores differ far more from node to node.
4. **Teardown** deletes the pods and removes the profiles.

## Write down

The four distributions, and the lowest weight at which the Deployment was packed.
"""

from labctl.lab import Checks, Lab, Object, Record, deployment, pods, profile

CLAIM = "Profiles in one process place the same pods differently, and default spreading can override a packing profile."
PART = "scores and configuration"
POSITION = 2
TOPOLOGY = "workhorse"
REPLICAS = 6
RUNS = ("default", "packed", "Deployment", "heavier")


def packer(name: str, weight: int) -> Object:
    strategy = {"scoringStrategy": {"type": "MostAllocated"}}
    return profile(name, weights={"NodeResourcesFit": weight}, args={"NodeResourcesFit": strategy})


def do(lab: Lab) -> None:
    nodes = lab.pick(2, cpu=300, memory=300)
    bare, count = lab.vary("bare pods", REPLICAS, range(3, 10)), lab.vary("replicas", REPLICAS, range(4, 9))
    cpu = min(min(node.cpu // 10, node.free_cpu // max(bare, count)) for node in nodes)
    memory = min(min(node.memory // 10, node.free_memory // max(bare, count)) for node in nodes)
    size = {"cpu": cpu, "memory": memory, "on": nodes}

    def packs(weight: int) -> bool:
        replicas = deployment("trial", count, schedulerName="trial", **size)
        return len(lab.model.predict(replicas, profile=packer("trial", weight))) == 1

    least = next(filter(packs, range(1, 100)), 0)
    lab.need(least > 1, "two nodes that are about equally full")
    lab.note("least weight", least)
    light, heavy = lab.free_name("packer"), lab.free_name("heavy-packer")
    lab.note("profiles", [light, heavy])
    lab.configure("profiles", profiles=[packer(light, 1), packer(heavy, least + 1)])
    second = lab.model.explain("second replica", deployment("trial", 2, schedulerName=light, **size), after=1)

    workloads = [
        pods("bare-default", bare, **size),
        pods("bare-packed", bare, schedulerName=light, **size),
        [deployment("web-low-weight", count, schedulerName=light, **size)],
        [deployment("web-high-weight", count, schedulerName=heavy, **size)],
    ]
    for label, workload in zip(RUNS, workloads, strict=True):
        if lab.record.placements:
            lab.clear()
        lab.place(label, *workload)

    packed, outbid, heavier = (lab.record.placements[label] for label in RUNS[1:])
    asked = (
        f"{bare} bare pods each request {cpu}m of CPU and {memory}Mi, about {round(100 * cpu / nodes[0].cpu)}% of "
        "a node. Either of two nodes could hold them all. With MostAllocated, how many end up on the fuller node?"
    )
    lab.ask.count(
        "bare pods",
        asked,
        max(packed.counts.values()),
        why="Each pod makes its node fuller, which raises that node's score for the next pod.",
    )
    asked = (
        f"A Deployment has {count} pods of the same size, and uses the same profile. How many nodes do its pods use?"
    )
    lab.ask.count("Deployment", asked, len(outbid.counts), why=f"For the second replica: {second.arithmetic}")
    asked = (
        f"The simulator finds that packing outscores spreading for these pods from weight {least} up. Another "
        f"Deployment of {count} uses a profile where NodeResourcesFit has weight {least + 1}. How many of its "
        "pods end up on the fuller node?"
    )
    lab.ask.count(
        "heavier",
        asked,
        max(heavier.counts.values()),
        why="At that weight packing wins for every replica, so they all go to one node.",
    )


def observe(lab: Lab) -> None:
    lab.show.placements("Bare pods, by default and with MostAllocated", *RUNS[:2])
    lab.show.placements("A Deployment with MostAllocated, at weight 1 and at the higher weight", *RUNS[2:])
    lab.show.scores("Why the second replica goes to the other node", "second replica")
    lab.show.text("The lowest weight at which packing wins", str(lab.record.facts["least weight"]))
    outbid, least = lab.record.placements["Deployment"].summary, lab.record.facts["least weight"]
    lab.show.finding(
        f"MostAllocated packed the bare pods, but not the Deployment ({outbid}). Packing the Deployment takes "
        f"weight {least}."
    )


def expect(seen: Record, check: Checks) -> None:
    names = seen.restarts["profiles"].profiles
    served = {"default-scheduler", *seen.facts.get("profiles", ["packer", "heavy-packer"])}
    check.that("one process serves all the profiles", served <= set(names), expected=sorted(served), actual=names)
    used = {label: len(seen.placements[label].counts) for label in RUNS}
    check.real("nodes used by packed bare pods", used["packed"])
    check.real("nodes used by the Deployment, with the same profile", used["Deployment"])
    check.real("nodes used by the Deployment, with the heavier weight", used["heavier"])
    for label in RUNS:
        check.real(f"{label}: pods per node", sorted(seen.placements[label].counts.values()), topology=True)
