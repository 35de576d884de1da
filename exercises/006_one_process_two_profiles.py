"""One process, two profiles

One scheduler process can run several *profiles*, each with its own name and plugins. A pod selects one with
`schedulerName`. By default, the NodeResourcesFit plugin gives the highest score to the emptiest node. With the
`MostAllocated` strategy it prefers the fullest node, which packs pods together and leaves whole nodes free. Its score
is then the percentage of the node that is requested. In the scheduler's config file:

```yaml
profiles:
- schedulerName: packer
  pluginConfig:
  - name: NodeResourcesFit
    args: {scoringStrategy: {type: MostAllocated}}
```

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

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, deployment, pods, profile, questions

CLAIM = "Profiles in one process place the same pods differently, and default spreading can override a packing profile."
PART = "scores and configuration"
POSITION = 2
TOPOLOGY = "workhorse"
REPLICAS = 6
RUNS = ("default", "packed", "Deployment", "heavier")


def packer(name: str, weight: int) -> Object:
    strategy = {"scoringStrategy": {"type": "MostAllocated"}}
    return profile(name, weights={"NodeResourcesFit": weight}, args={"NodeResourcesFit": strategy})


def numbers(vary: Vary) -> tuple[int, int]:
    return vary("bare pods", REPLICAS, range(3, 10)), vary("replicas", REPLICAS, range(4, 9))


def do(lab: Lab) -> None:
    nodes = lab.pick(2, cpu=300, memory=300)
    bare, count = numbers(lab.vary)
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
    lab.note("pod size", f"{cpu}m of CPU and {memory}Mi, about {round(100 * cpu / nodes[0].cpu)}% of a node")
    lab.model.explain("second replica", deployment("trial", 2, schedulerName=light, **size), after=1)

    workloads = [
        pods("bare-default", bare, **size),
        pods("bare-packed", bare, schedulerName=light, **size),
        [deployment("web-low-weight", count, schedulerName=light, **size)],
        [deployment("web-high-weight", count, schedulerName=heavy, **size)],
    ]
    asks = {"packed": ask_about_bare_pods, "Deployment": ask_about_the_deployment, "heavier": ask_about_the_weight}
    for label, workload in zip(RUNS, workloads, strict=True):
        if lab.record.placements:
            lab.clear()
        lab.place(label, *workload)
        if label in asks:
            asks[label](lab)


@questions()
def ask_about_bare_pods(seen: Record, ask: Ask) -> None:
    count = seen.facts["bare pods"]
    text = (
        f"{count} bare pods each request {seen.facts['pod size']}. Either of two nodes could hold them all. With "
        "MostAllocated, how many go to the node that gets the most?"
    )
    why = "Each pod makes its node fuller, which raises that node's score for the next pod."
    wrong = dict.fromkeys(range(1, count), "Nothing spreads bare pods: PodTopologySpread does not score them.")
    ask.count("bare pods", text, max(seen.placements["packed"].counts.values()), of=count, why=why, wrong=wrong)


@questions()
def ask_about_the_deployment(seen: Record, ask: Ask) -> None:
    text = (
        f"A Deployment's {seen.facts['replicas']} pods also request {seen.facts['pod size']} each, and use the same "
        "profile, where NodeResourcesFit has weight 1. How many of the two nodes do they use?"
    )
    why = f"Spreading sends the second replica to the other node. {seen.verdicts['second replica'].arithmetic}"
    wrong = {1: "A Deployment's pods are spread by default, and that earns more points than packing does."}
    ask.count("Deployment", text, len(seen.placements["Deployment"].counts), of=2, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_weight(seen: Record, ask: Ask) -> None:
    count, least = seen.facts["replicas"], seen.facts["least weight"]
    text = (
        f"The simulator finds that packing outscores spreading for these pods from weight {least} up. Another "
        f"Deployment of {count} uses a profile where NodeResourcesFit has weight {least + 1}. Either node could "
        "hold all its pods. How many go to the node that gets the most?"
    )
    why = "At that weight packing wins for every replica, so they all go to one node."
    wrong = dict.fromkeys(range(1, count), "Spreading is only a score, so it moves no pod once it is outscored.")
    ask.count("heavier", text, max(seen.placements["heavier"].counts.values()), of=count, why=why, wrong=wrong)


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
