"""First look

A new pod has no node, and is *Pending* until the scheduler finds it one. The scheduler takes one pod at a time, in
three stages:

1. **Filter.** It rejects every node that cannot run the pod. A pod *requests* CPU and memory, and a node with less than
   that free is rejected. CPU is counted in millicores: 1000m is one core.
2. **Score.** It gives points to each node that is left. By default, an emptier node gets more.
3. **Bind.** It writes the name of the node with the most points into the pod's `nodeName`. The *kubelet*, which is the
   agent on that node, then starts the containers.

Each rule for filtering or scoring is a *plugin*, such as NodeResourcesFit.

If no node passes the filters, the pod stays Pending, and gets a FailedScheduling *event* that `kubectl describe pod`
shows. The event lists each reason with the number of nodes that it applies to. One node can have several reasons.

## Steps

1. **Do.** Fill most of one of two nodes. Place a large pod, a small pod, and a pod that fits on neither node.
2. **Observe** the large pod's filter results, the small pod's scores, and where each pod went.
3. **Expect** the small pod on the emptier node. Expect the last pod to stay Pending, with an event that names one
   resource for both nodes. That is the request to lower.
4. **Teardown** deletes the pods.

## Write down

The three stages, and what each number in the Pending pod's event counts.
"""

from labctl.lab import Ask, Checks, Lab, Record, Vary, pod, questions

CLAIM = "The scheduler filters the nodes, scores those that are left, and binds the pod to the best one."
PART = "first steps"
POSITION = 1
TOPOLOGY = "pair"
RESOURCES = ("cpu", "memory")


def numbers(vary: Vary) -> tuple[int, int, bool, str]:
    return (
        vary("order", 1, (1, -1)),
        vary("percent used", 70, range(70, 86, 5)),
        vary("large pod fits both", False, (False, True)),
        vary("short on both", "memory", RESOURCES),
    )


def do(lab: Lab) -> None:
    order, percent, fits_both, short = numbers(lab.vary)
    nodes = lab.pick(2, cpu=200, memory=200)
    busy, idle = nodes[::order]
    lab.note("nodes", {"busy": busy.name, "idle": idle.name})
    cpu, memory = busy.free_cpu * percent // 100, busy.free_memory * percent // 100
    busy = busy._replace(free_cpu=busy.free_cpu - cpu, free_memory=busy.free_memory - memory)
    lab.need(idle.free_cpu > busy.free_cpu and idle.free_memory > busy.free_memory, "two nodes of similar size")
    lab.place("tenant", pod("tenant", cpu=cpu, memory=memory, on=[busy]))
    rows = [(it.name, f"{it.free_cpu}m of {it.cpu}m", f"{it.free_memory}Mi of {it.memory}Mi") for it in (busy, idle)]
    lab.show.table("The two nodes that this exercise's pods may use", ["node", "free CPU", "free memory"], sorted(rows))
    lab.note("free", {node.name: node.free_cpu for node in (busy, idle)})

    request = lab.note("request", busy.free_cpu * 9 // 10 if fits_both else (busy.free_cpu + idle.free_cpu) // 2)
    large = pod("large", cpu=request, on=nodes)
    lab.model.explain("large", large)
    lab.place("large", large)
    ask_about_the_filters(lab)
    lab.delete(large)

    small = pod("small", cpu=10, memory=10, on=nodes)
    lab.need(lab.model.explain("small", small).best == [idle.name], "two nodes that are about equally full")
    lab.place("small", small)
    ask_about_the_scores(lab)
    lab.delete(small)

    # One request is too large for both nodes, and the other only for the busy node.
    cpu, memory = (idle.free_cpu, busy.free_memory) if short == "cpu" else (busy.free_cpu, idle.free_memory)
    lab.place("too large", pod("too-large", cpu=cpu + 1, memory=memory + 1, on=nodes))
    ask_about_the_event(lab)


@questions()
def ask_about_the_filters(seen: Record, ask: Ask) -> None:
    free, request = dict(sorted(seen.facts["free"].items())), seen.facts["request"]
    scene = " and ".join(f"{node} has {cpu}m" for node, cpu in free.items())
    text = f"Pod large requests {request}m of CPU, and no memory. Node {scene} free. Which nodes pass the filters?"
    wrong = {node: f"Node {node} has only {cpu}m free." for node, cpu in free.items() if cpu < request}
    wrong |= {seen.facts["nodes"]["idle"]: "The fuller node passes too. Preferring the emptier one is a score."}
    why = f"A node passes if it has at least {request}m free."
    ask.names("filter", text, seen.verdicts["large"].feasible, among=free, why=why, wrong=wrong)


@questions()
def ask_about_the_scores(seen: Record, ask: Ask) -> None:
    busy, idle, free = seen.facts["nodes"]["busy"], seen.facts["nodes"]["idle"], seen.facts["free"]
    scene = " and ".join(f"{node} has {cpu}m" for node, cpu in sorted(free.items()))
    text = f"Pod large is deleted, so again {scene} free. Pod small fits on both. Which node is it bound to?"
    wrong = {busy: f"Node {busy} passes the filters, but is fuller, so it gets fewer points."}
    why = f"The emptier node gets more points. {seen.verdicts['small'].arithmetic}"
    ask.node("score", text, seen.placements["small"].pod, among=[busy, idle], why=why, wrong=wrong)


@questions()
def ask_about_the_event(seen: Record, ask: Ask) -> None:
    # The rest of the message is about preemption, which a later lesson covers.
    event = str(seen.placements["too large"].pod.message).split(". ")[0].removesuffix(".")
    short = seen.facts["short on both"]
    other = RESOURCES[short == "cpu"]
    text = (
        f'Pod too-large stays Pending, and its event begins: "{event}". You may lower only one of its two requests. '
        "Which one can get it a node?"
    )
    why = f"Both nodes lack {short}, and only one lacks {other}. With less {short}, the other node passes."
    wrong = {other: f"With less {other}, both nodes would still be rejected for {short}."}
    ask.name("event", text, short, among=RESOURCES, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    lab.show.rejections("Filter: the nodes for pod large", "large")
    lab.show.scores("Score: the points for pod small", "small")
    rows = [(label, each.pod.node or "Pending") for label, each in lab.record.placements.items()]
    lab.show.table("Bind: where each pod went", ["pod", "nodeName"], rows)
    lab.show.refusals("The whole event. Its part about preemption is for a later lesson", "too large")


def expect(seen: Record, check: Checks) -> None:
    idle, stuck, short = seen.facts["nodes"]["idle"], seen.placements["too large"].pod, seen.facts["short on both"]
    if not seen.facts["large pod fits both"]:
        check.equal("the large pod is on the only node that passes", seen.placements["large"].pod.node, idle)
    check.equal("the small pod is on the emptier node", seen.placements["small"].pod.node, idle)
    both = f"2 Insufficient {short}"
    check.that("the event counts both nodes", both in str(stuck.message), expected=both, actual=stuck.message)
    check.real("the reasons about resources", [each for each in stuck.reasons if each.startswith("Insufficient")])
    check.real("the Pending pod's event", stuck.message, wording=True, topology=True)
