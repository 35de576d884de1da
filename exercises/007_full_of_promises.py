"""Full of promises

`Insufficient cpu` on a node whose CPU is idle is not a bug. The scheduler never looks at use. It adds up what the
pods on a node have *requested*, and refuses a pod that would take the sum past the node's allocatable amount. These
pods run `pause`, which does nothing at all, and they will fill a node.

A pod's request is not always the sum of its containers'. Init containers run one at a time and finish before the
others start, so the pod needs the larger of the two phases. A sidecar is an init container with
`restartPolicy: Always`. It keeps running, so it adds.

## Steps

1. **Do.** Split a node's free CPU into six units. Ask for four replicas of a pod that requests two units. Then add an
   init container of three units, and then make that a sidecar. Work out each time how many fit, before you look.
2. **Observe** how many were placed, and what the rest were told.
3. **Expect** 6 ÷ 2, 6 ÷ max(2, 3) and 6 ÷ (2 + 3), rounded down.
4. **Teardown** deletes the pods.

## Write down

The rule for a pod's request, and the three counts.
"""

from labctl.lab import Checks, Lab, Record, container, deployment

CLAIM = "An idle node refuses a pod, because Insufficient cpu counts requests and not use."
TOPOLOGY = "pair"
ROOM, APP, HELPER = 6, 2, 3  # in units
REQUESTS = {"plain": APP, "init": max(APP, HELPER), "sidecar": APP + HELPER}


def do(lab: Lab) -> None:
    (node,) = lab.pick(1, cpu=120)
    unit = node.free_cpu // ROOM
    lab.note("free", node.free_cpu)
    lab.note("unit", unit)
    helpers = {"plain": [], "init": [container("setup", cpu=HELPER * unit)]}
    if lab.minor >= 29:
        helpers["sidecar"] = [container("proxy", cpu=HELPER * unit, restartPolicy="Always")]
    for label, init_containers in helpers.items():
        if lab.record.placements:
            lab.clear()
        lab.place(label, deployment(label, 4, cpu=APP * unit, on=[node], initContainers=init_containers))


def observe(lab: Lab) -> None:
    seen = lab.record
    rows = [
        (
            label,
            f"{seen.facts['free']}m",
            f"{REQUESTS[label] * seen.facts['unit']}m",
            _fit(seen, label),
            placement.placed,
        )
        for label, placement in seen.placements.items()
    ]
    lab.show.table("How many replicas fit", ["pod", "free", "request", "by division", "placed"], rows)
    lab.show.refusals("What the others were told", *seen.placements)


def expect(seen: Record, check: Checks) -> None:
    for label, placement in seen.placements.items():
        check.equal(f"{label}: as many fit as the division says", placement.placed, _fit(seen, label))
        check.real(f"{label}: placed and pending", [placement.placed, len(placement.pending)])
        lacking = {reason for pod in placement.pending for reason in pod.reasons if reason.startswith("Insufficient")}
        check.real(f"{label}: the reason", sorted(lacking), wording=True)
    if "sidecar" not in seen.placements:
        check.skip("sidecar: as many fit as the division says", f"{seen.version} has no sidecar containers")
    check.predictions()


def teardown(lab: Lab) -> None:
    lab.clear()


def _fit(seen: Record, label: str) -> int:
    return int(seen.facts["free"] // (REQUESTS[label] * seen.facts["unit"]))
