"""Challenge: the database that moved

Someone tidied up a database's manifest, and its pod has been Pending ever since. The database's data is on a disk that
exists in only one zone. Get the database running again, with its data.

The zones here are the values of the node label `lesson/zone`. No container mounts the volume, so nothing is written.

## Steps

1. **Do.** Bind a claim to a volume in one zone. Create a Deployment that uses it and asks for another zone, and fix it.
2. **Observe** the scheduler's reasons before the fix.
3. **Expect** one zone to be refused for the volume and the other for the pod's own rule, until the fix.
"""

from labctl.lab import Checks, Lab, Object, Record, claim, deployment, local_volume

CLAIM = "A bound volume decides the pod's zone, so the pod's own rules have to allow that zone."
PART = "challenges"
TOPOLOGY = "workhorse"
ZONE, CLASS = "lesson/zone", "lab-zonal"
USES = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
CAUSE = (
    "The volume's nodeAffinity allows one zone, and the pod excludes that zone. The disk cannot move, but the pod can."
)


def _zones(operator: str, zone: str) -> Object:
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": operator, "values": [zone]}]}]}


def _db(fault: str, allowed: str, excluded: str) -> Object:
    if fault == "nodeSelector":
        return deployment("db", 1, volumes=USES, nodeSelector={ZONE: allowed})
    terms = _zones(fault, allowed if fault == "In" else excluded)
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    return deployment("db", 1, volumes=USES, affinity=affinity)


def _uses_the_claim(spec: Object) -> bool:
    return any(each.get("persistentVolumeClaim", {}).get("claimName") == "data" for each in spec.get("volumes", []))


def do(lab: Lab) -> None:
    nodes, zones = lab.pick(2), lab.vary("zones", ("a", "b"), [("a", "b"), ("b", "c"), ("c", "a")])
    for node, zone in zip(nodes, zones, strict=True):
        lab.label(node, {ZONE: zone})
    home, size = lab.vary("volume's node", 0, (0, 1)), lab.vary("size", 5, range(2, 12))
    fault = lab.vary("fault", "nodeSelector", ("nodeSelector", "In", "NotIn"))
    volume, data = local_volume("lab-data", CLASS, size, nodes[home]), claim("data", CLASS, size)
    volume["spec"]["nodeAffinity"] = {"required": _zones("In", zones[home])}
    volume["spec"]["claimRef"] = {"namespace": data["metadata"]["namespace"], "name": "data"}
    data["spec"]["volumeName"] = "lab-data"
    db = _db(fault, zones[1 - home], zones[home])
    lab.challenge(
        "Get the pod of the Deployment db running, with its data.",
        [volume, data, db],
        earlier=[volume, data],
        fixed=[volume, data],
        rules={"The pod must still use the claim data.": lambda now: _uses_the_claim(now.spec(db))},
        hints=[
            "Follow the pod's claim to its volume. Which nodes does the volume allow, and which does the pod?",
            CAUSE,
        ],
        solution=[_db(fault, zones[home], zones[1 - home])],
    )


def observe(lab: Lab) -> None:
    lab.show.text("The cause", CAUSE)


def expect(seen: Record, check: Checks) -> None:
    assert seen.challenge
    check.real("why the pod was Pending", seen.challenge.reasons, wording=True, topology=True)
