"""Challenge: the reserved node

One node has fast disks, and is reserved for the team that needs them. That team's own Deployment selects the node, and
yet its pods stay Pending. Get them onto the node, and keep it reserved.

## Steps

1. **Do.** Label and taint a node. Create a Deployment that selects it but does not tolerate the taint, and fix it.
2. **Observe** the scheduler's reasons before the fix.
3. **Expect** the pods to be refused for the taint, and to run on that node after the fix.
"""

from labctl.lab import Checks, Lab, Object, Record, deployment

CLAIM = "A toleration has to match a taint's key, value and effect, and selecting a node does not get a pod past it."
PART = "challenges"
TOPOLOGY = "workhorse"
KEY, DISK = "lesson/team", {"lesson/disk": "fast"}
FAULTS = {
    "missing": "The pod has no toleration for that taint. A nodeSelector does not replace one.",
    "key": "The toleration's key has to be the taint's whole key, including its prefix.",
    "value": "With the operator Equal, the value has to be exactly the taint's, including its case.",
    "effect": "A toleration that names an effect tolerates only taints with that effect.",
}


def _worker(replicas: int, *tolerations: Object) -> Object:
    made = deployment("worker", replicas, nodeSelector=DISK)
    made["spec"]["template"]["spec"]["tolerations"] += tolerations
    return made


def do(lab: Lab) -> None:
    node = lab.pick(2)[lab.vary("node", 0, (0, 1))]
    fault, replicas = lab.vary("fault", "effect", FAULTS), lab.vary("replicas", 2, (2, 3, 4))
    team = lab.vary("team", "search", ("search", "billing", "video"))
    lab.label(node, DISK)
    lab.taint(node, KEY, team)
    right = {"key": KEY, "operator": "Equal", "value": team, "effect": "NoSchedule"}
    wrong = {"key": "team", "value": team.title(), "effect": "NoExecute"}
    worker = _worker(replicas) if fault == "missing" else _worker(replicas, right | {fault: wrong[fault]})
    lab.challenge(
        f"Get the {replicas} replicas of the Deployment worker running on {node.name}.",
        [worker],
        rules={
            "Do not tolerate every taint: each toleration needs a key.": lambda now: all(
                each.get("key") for each in now.spec(worker).get("tolerations", [])
            )
        },
        check=lambda now: None if list(now.counts(worker)) == [node.name] else f"Some pods are not on {node.name}.",
        hints=[f"Compare the taint of {node.name} with the pod's tolerations, field by field.", FAULTS[fault]],
        solution=[_worker(replicas, right)],
    )


def observe(lab: Lab) -> None:
    lab.show.text("The cause", FAULTS[lab.record.facts["fault"]])


def expect(seen: Record, check: Checks) -> None:
    assert seen.challenge
    check.real("why the pods were Pending", seen.challenge.reasons, wording=True, topology=True)
