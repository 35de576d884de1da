"""Choosing nodes

Nodes have *labels*, such as `disk=ssd`, and a pod can choose its nodes by them in three ways:

- A `nodeSelector` lists labels that the node must have. It is a filter.
- *Required node affinity* is a filter too, but can say more, such as "disk is ssd or nvme". It has one or more *terms*.
  A node must match at least one term, and must meet every requirement in that term.
- *Preferred node affinity* is a score. A matching node gets enough points to beat a node that is only emptier, but no
  node is rejected.

The full names of both kinds of affinity end in `IgnoredDuringExecution`: the scheduler reads the labels when it places
the pod, and nothing checks them again while the pod runs.

From here on, assume that a node has enough CPU and memory for the pods, unless a question says how much they need.

## Steps

1. **Do.** Label one node `ssd` and another `hdd`. Place pods that select `ssd`. Place pods that require `nvme`, which
   no node has, and pods that only prefer it. Place a pod that prefers `hdd`. Last, change the label of the `ssd` node.
2. **Observe** where the pods went, and the event of those that are Pending.
3. **Expect** a requirement that no node meets to leave pods Pending, and a preference that no node meets to change
   nothing. Expect running pods to stay on a node that no longer matches.
4. **Teardown** deletes the pods, and removes the labels.

## Write down

Which of the three ways are filters, and what you would use for pods that run better on SSDs but must always run.
"""

from labctl.lab import Ask, Checks, Lab, Node, Object, Record, Vary, pods, questions

CLAIM = "A selector or a required affinity rejects nodes, and a preferred affinity only ranks them."
PART = "first steps"
POSITION = 3
TOPOLOGY = "workhorse"
DISK = "lesson/disk"


def numbers(vary: Vary) -> tuple[int, int, int, int]:
    counts = vary("selecting", 3, range(2, 7)), vary("requiring", 2, range(2, 6)), vary("preferring", 2, range(2, 6))
    return vary("order", 1, (1, -1)), *counts


def do(lab: Lab) -> None:
    order, selecting, requiring, preferring = numbers(lab.vary)
    ssd, hdd = nodes = lab.pick(2)[::order]
    lab.note("nodes", {"ssd": ssd.name, "hdd": hdd.name})
    lab.label(ssd, {DISK: "ssd"})
    lab.label(hdd, {DISK: "hdd"})

    selectors = pods("select-ssd", selecting, nodeSelector={DISK: "ssd"})
    lab.place("select ssd", *selectors)
    ask_about_the_selector(lab)
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [_disk_is("nvme")]}}
    lab.place("require nvme", *pods("require-nvme", requiring, affinity={"nodeAffinity": required}))
    ask_about_the_requirement(lab)
    lab.place("prefer nvme", *_preferring("nvme", preferring, nodes))
    ask_about_an_unmet_preference(lab)
    lab.place("prefer hdd", *_preferring("hdd", 1, nodes))
    ask_about_the_preference(lab)

    lab.label(ssd, {DISK: "hdd"})
    lab.pause(2, "any reaction to the new label")
    lab.note("stayed", sum(lab.wait(each, "now").node == ssd.name for each in selectors))
    ask_about_the_new_label(lab)


def _disk_is(disk: str) -> Object:
    return {"matchExpressions": [{"key": DISK, "operator": "In", "values": [disk]}]}


def _preferring(disk: str, count: int, nodes: list[Node]) -> list[Object]:
    made = pods(f"prefer-{disk}", count, on=nodes)
    for each in made:
        preferred = [{"weight": 100, "preference": _disk_is(disk)}]
        each["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] = preferred
    return made


def _scene(seen: Record) -> str:
    return "Node " + " and ".join(sorted(f"{node} has {DISK}={disk}" for disk, node in seen.facts["nodes"].items()))


@questions()
def ask_about_the_selector(seen: Record, ask: Ask) -> None:
    count, ssd = seen.facts["selecting"], seen.facts["nodes"]["ssd"]
    text = f"{_scene(seen)}. {count} pods have the nodeSelector {DISK}: ssd. How many go to {ssd}?"
    wrong = dict.fromkeys(range(1, count), "The other node is emptier, but a node that is rejected gets no score.")
    why = "It is the only node that passes the filter."
    ask.count("selector", text, seen.placements["select ssd"].counts.get(ssd, 0), of=count, why=why, wrong=wrong)


@questions()
def ask_about_the_requirement(seen: Record, ask: Ask) -> None:
    count = seen.facts["requiring"]
    text = f"{count} pods have a required affinity for {DISK}=nvme, which no node has. How many stay Pending?"
    why, wrong = "Every node is rejected.", {0: "The scheduler never falls back to a node that a filter rejected."}
    ask.count("required", text, len(seen.placements["require nvme"].pending), of=count, why=why, wrong=wrong)


@questions()
def ask_about_an_unmet_preference(seen: Record, ask: Ask) -> None:
    count = seen.facts["preferring"]
    text = f"{count} pods have a preferred affinity for {DISK}=nvme. How many get a node?"
    why, wrong = "No node gets the extra points, so the other scores decide.", {0: "A preference rejects no node."}
    ask.count("preference not met", text, seen.placements["prefer nvme"].placed, of=count, why=why, wrong=wrong)


@questions()
def ask_about_the_preference(seen: Record, ask: Ask) -> None:
    nodes = seen.facts["nodes"]
    text = f"{_scene(seen)}. A pod has a preferred affinity for hdd. Which node does it go to?"
    why = "Both nodes pass the filters, and the matching node gets the extra points."
    wrong = {nodes["ssd"]: "The scheduler does not know that an SSD is faster. It only compares labels."}
    ask.node("preferred", text, seen.placements["prefer hdd"].pod, among=nodes.values(), why=why, wrong=wrong)


@questions()
def ask_about_the_new_label(seen: Record, ask: Ask) -> None:
    count, ssd = seen.facts["selecting"], seen.facts["nodes"]["ssd"]
    text = f"The label of {ssd} changes to hdd. How many of the {count} pods that selected ssd are still on that node?"
    why = "Labels are read only when a pod is placed."
    wrong = {0: "The scheduler never moves or evicts a running pod because of a label."}
    ask.count("label changed", text, seen.facts["stayed"], of=count, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    rows = [(label, placement.summary) for label, placement in lab.record.placements.items()]
    lab.show.table("Where the pods went", ["pods that", "result"], rows)
    lab.show.refusals("Why some are Pending", "require nvme")


def expect(seen: Record, check: Checks) -> None:
    facts, placed = seen.facts, seen.placements
    check.equal(
        "the selector leaves one node", placed["select ssd"].counts, {facts["nodes"]["ssd"]: facts["selecting"]}
    )
    check.equal("an unmet requirement places none", placed["require nvme"].counts, {})
    check.equal("an unmet preference places all", placed["prefer nvme"].placed, facts["preferring"])
    check.equal("the preferred node wins", placed["prefer hdd"].pod.node, facts["nodes"]["hdd"])
    check.equal("running pods ignore the new label", facts["stayed"], facts["selecting"])
    check.real("pods that stayed", facts["stayed"])
    check.real("the Pending pods' event", placed["require nvme"].pods[0].message, wording=True, topology=True)
