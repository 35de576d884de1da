"""Challenge: the zone under repair

One zone is closed for repairs. The other has plenty of free capacity, and yet a Deployment that spreads its pods over
the zones cannot start all its replicas. Get them running, and keep the spread for the zones that are in use.

The zones here are the values of the node label `lesson/zone`.

## Steps

1. **Do.** Put two nodes in two zones, and close one. Create a Deployment that spreads over the zones, and fix it.
2. **Observe** the scheduler's reasons before the fix.
3. **Expect** the spread constraint to refuse the open zone, and every replica to run after the fix.
"""

from labctl.lab import Checks, Lab, Object, Record, deployment

CLAIM = "A spread constraint counts a zone that the pod cannot enter, unless something leaves that zone out."
PART = "challenges"
TOPOLOGY = "workhorse"
ZONE = "lesson/zone"
SELECTOR = {"matchLabels": {"app": "web"}}
CAUSE = (
    "The closed zone still counts, with 0 pods, so the open zone may hold only maxSkew pods. The constraint does not "
    "count nodes that fail the pod's nodeSelector or node affinity. From 1.26, with nodeTaintsPolicy: Honor, it also "
    "leaves out nodes whose taints the pod does not tolerate."
)


def _spreads(spec: Object, skew: int) -> bool:
    return any(
        (each["topologyKey"], each["whenUnsatisfiable"]) == (ZONE, "DoNotSchedule")
        and each["maxSkew"] <= skew
        and each.get("labelSelector") == SELECTOR
        for each in spec.get("topologySpreadConstraints", [])
    )


def do(lab: Lab) -> None:
    open_node, closed_node = lab.pick(2)
    open_zone, closed_zone = lab.vary("zones", ("a", "b"), [("a", "b"), ("b", "a"), ("a", "c")])
    skew, replicas = lab.vary("maxSkew", 1, (1, 2)), lab.vary("replicas", 4, (4, 5, 6))
    lab.label(open_node, {ZONE: open_zone})
    lab.label(closed_node, {ZONE: closed_zone})
    if lab.vary("fault", "taint", ("taint", "cordon")) == "taint":
        lab.taint(closed_node, "lesson/repair", "true")
    else:
        lab.cordon(closed_node)
    spread = [{"maxSkew": skew, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": SELECTOR}]
    web = deployment("web", replicas, topologySpreadConstraints=spread)
    elsewhere = {"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": [closed_zone]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [elsewhere]}}}
    lab.challenge(
        f"Get the {replicas} replicas of the Deployment web running.",
        [web],
        rules={
            f"Keep the spread constraint, with its selector, DoNotSchedule and maxSkew: {skew}.": lambda now: _spreads(
                now.spec(web), skew
            ),
            f"Run no pod in zone {closed_zone}.": lambda now: closed_node.name not in now.counts(web),
        },
        hints=["Work out the skew that one more pod would cause. Which zones does the constraint count?", CAUSE],
        solution=[deployment("web", replicas, topologySpreadConstraints=spread, affinity=affinity)],
    )


def observe(lab: Lab) -> None:
    lab.show.text("The cause", CAUSE)


def expect(seen: Record, check: Checks) -> None:
    assert seen.challenge
    check.real("why the pods were Pending", seen.challenge.reasons, wording=True, topology=True)
