"""Full of promises

`Insufficient cpu` on a node whose CPU is idle is not a bug. The scheduler never looks at actual usage. It adds up what
the pods on a node have *requested*, and rejects the node if the new pod would take that sum past the node's allocatable
amount. The pods in this exercise run `pause`, which does nothing at all, and they will still fill a node.

A pod's request is not always the sum of its containers' requests. Init containers run one at a time, and finish before
the app containers start. So the pod requests whichever is larger: its largest init container, or the sum of its app
containers. A *sidecar* is an init container with `restartPolicy: Always`. It keeps running, so its request is added to
the app containers'.

## Steps

1. **Do.** Create more replicas of a pod than one node can hold. Repeat that with an init container that requests more
   than the app, and then with that container as a sidecar. Each time, work out how many fit before you look.
2. **Observe** how many were placed, and the scheduler's message for the others.
3. **Expect** the node's free CPU divided by the pod's request, rounded down. `labctl learn 007` marks your answers.
4. **Teardown** deletes the pods.

## Write down

The rule for a pod's request, and the three counts.
"""

from labctl.lab import Checks, Lab, Record, container, deployment

CLAIM = "An idle node can be too full for a pod, because the scheduler counts requests and not actual usage."
PART = "first steps"
POSITION = 2
TOPOLOGY = "pair"
ROOM, APP, HELPER = 6, 2, 3  # The node's free CPU is ROOM units. The app and the helper request APP and HELPER.


def do(lab: Lab) -> None:
    (node,) = lab.pick(1, cpu=120)
    room, app = lab.vary("room", ROOM, (16, 20, 25, 40)), lab.vary("app", APP, (2, 3, 4, 5))
    helper = lab.vary("helper", HELPER, range(app + 1, app + 6))
    replicas = lab.vary("replicas", 4, range(room // app + 2, room // app + 5))
    unit, free = node.free_cpu // room, node.free_cpu
    lab.note("free", free)
    lab.note("unit", unit)
    app, helper = app * unit, helper * unit
    helpers = {"plain": [], "init": [container("setup", cpu=helper)]}
    if lab.minor >= 29:
        helpers["sidecar"] = [container("proxy", cpu=helper, restartPolicy="Always")]
    scenes = {
        "plain": (f"Node {node.name} has {free}m of CPU free, and each replica requests {app}m.", f"{app}m"),
        "init": (
            (
                f"The node has {free}m free again. Each replica's app still requests {app}m, and it now also has "
                f"an init container that requests {helper}m."
            ),
            f"max({app}m, {helper}m)",
        ),
        "sidecar": (
            (
                f"The node has {free}m free again. The init container ({helper}m) is now a sidecar, beside the "
                f"app ({app}m)."
            ),
            f"({app}m + {helper}m)",
        ),
    }
    for label, init_containers in helpers.items():
        if lab.record.placements:
            lab.clear()
        placed = lab.place(
            label, deployment(label, replicas, cpu=app, on=[node], initContainers=init_containers)
        ).placed
        scene, request = scenes[label]
        lab.ask.count(
            label, f"{scene} How many replicas fit on the node?", placed, why=f"{free}m ÷ {request}, rounded down."
        )


def observe(lab: Lab) -> None:
    seen = lab.record
    free = f"{seen.facts['free']}m"
    rows = [
        (name, free, f"{_request(seen, name)}m", _fit(seen, name), it.placed) for name, it in seen.placements.items()
    ]
    lab.show.table("How many replicas fit", ["pod", "free", "request", "by division", "placed"], rows)
    lab.show.refusals("Why the other replicas are Pending", *seen.placements)
    counts = ", ".join(f"{each.placed} {label}" for label, each in seen.placements.items())
    lab.show.finding(f"Pods that use no CPU filled {free} with their requests. Replicas placed: {counts}.")


def expect(seen: Record, check: Checks) -> None:
    for label, placement in seen.placements.items():
        check.equal(f"{label}: as many fit as the division says", placement.placed, _fit(seen, label))
        check.real(f"{label}: placed and pending", [placement.placed, len(placement.pending)])
        lacking = {reason for pod in placement.pending for reason in pod.reasons if reason.startswith("Insufficient")}
        check.real(f"{label}: the reason", sorted(lacking), wording=True)
    if "sidecar" not in seen.placements:
        check.skip("sidecar: as many fit as the division says", f"{seen.version} has no sidecar containers")


def _request(seen: Record, label: str) -> int:
    app, helper = seen.facts.get("app", APP), seen.facts.get("helper", HELPER)
    return int({"plain": app, "init": max(app, helper), "sidecar": app + helper}[label] * seen.facts["unit"])


def _fit(seen: Record, label: str) -> int:
    return int(seen.facts["free"] // _request(seen, label))
