"""One process, two profiles

One scheduler process can answer to several names, each with its own plugins. A pod picks one by `schedulerName`. By
default NodeResourcesFit prefers the emptiest node. With the `MostAllocated` strategy it prefers the fullest, which
packs pods together and leaves whole nodes free.

It is one score among several, with weight 1. PodTopologySpread, with weight 2, has a say about any pods that a Service
or a controller selects, even if they set no constraint. Of bare pods it says nothing.

## Steps

1. **Do.** Add a MostAllocated profile to the same config file. Ask the model for the least weight at which packing
   wins over spreading, and add a profile with one more than that. Place six bare pods by default and packed, then a
   Deployment of six with each of the packing profiles.
2. **Observe** the four distributions, and the scores for the Deployment's second replica.
3. **Expect** bare pods to pack onto one node, the Deployment to spread in spite of the profile, and the heavier
   weight to pack it again. The profile is working, and is being outbid: PodTopologySpread has twice the weight, and far
   larger gaps between its scores.
4. **Teardown** deletes the pods and removes the profiles.

## Write down

The four distributions, and the weight that won the packing back.
"""

from labctl.lab import Checks, Lab, Object, Record, deployment, pods, profile

CLAIM = "Profiles in one process place the same pods differently, and default spreading can outbid a packing profile."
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
        pods("loose", bare, **size),
        pods("tight", bare, schedulerName=light, **size),
        [deployment("outbid", count, schedulerName=light, **size)],
        [deployment("heavy", count, schedulerName=heavy, **size)],
    ]
    for label, workload in zip(RUNS, workloads, strict=True):
        if lab.record.placements:
            lab.clear()
        lab.place(label, *workload)

    packed, outbid, heavier = (lab.record.placements[label] for label in RUNS[1:])
    asked = (
        f"Either of two nodes has room for all {bare} tight pods. With MostAllocated, how many are on the busier one?"
    )
    lab.ask.count(
        "bare pods", asked, max(packed.counts.values()), why="Each pod makes that node the fuller, and so the best."
    )
    asked = f"The Deployment outbid has {count} such pods, and the same profile. How many nodes does it use?"
    lab.ask.count("Deployment", asked, len(outbid.counts), why=f"For the second replica: {second.arithmetic}")
    asked = f"heavy has {count} replicas too, and NodeResourcesFit weighs {least + 1}. How many are on the busier node?"
    lab.ask.count(
        "heavier", asked, max(heavier.counts.values()), why=f"From weight {least}, packing outbids spreading."
    )


def observe(lab: Lab) -> None:
    lab.show.placements("Bare pods, by default and with MostAllocated", *RUNS[:2])
    lab.show.placements("A Deployment with MostAllocated, at weight 1 and heavier", *RUNS[2:])
    lab.show.scores("Why the second replica goes to the other node", "second replica")
    lab.show.text("The least weight at which packing wins", str(lab.record.facts["least weight"]))
    outbid, least = lab.record.placements["Deployment"].summary, lab.record.facts["least weight"]
    lab.show.finding(
        f"MostAllocated packed the bare pods, but not the Deployment ({outbid}). That takes weight {least}."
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
