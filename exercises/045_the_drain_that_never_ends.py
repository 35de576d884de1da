"""Challenge: the drain that never ends

A node is being drained for an upgrade, and `kubectl drain` has been retrying the same eviction for an hour. The other
node has plenty of free capacity. Let the drain finish, and keep the service protected.

You do not run the drain yourself. Each time labctl checks your work, it tries the evictions again, and it evicts only
the pods of this challenge.

## Steps

1. **Do.** Run a Deployment with a disruption budget, and cordon a node that has its pods. Get the drain to finish.
2. **Observe** why the eviction was refused.
3. **Expect** the budget to refuse the first eviction, and the node to be empty after the fix.
"""

from labctl.lab import Checks, ClusterState, Lab, Object, Record, budget, deployment

CLAIM = "A budget that allows no disruption blocks a drain for ever, however healthy the pods are."
PART = "challenges"
TOPOLOGY = "workhorse"
FAULTS = {
    "every replica": "minAvailable equals the number of replicas, so no pod can be spared.",
    "none unavailable": "maxUnavailable: 0 forbids every eviction.",
    "percentage": "A percentage in minAvailable is rounded up, and here that makes it every replica.",
}


def _budget(**limit: int | str) -> Object:
    made = budget("web", 0)
    return made | {"spec": {"selector": made["spec"]["selector"], **limit}}


def do(lab: Lab) -> None:
    nodes = lab.pick(2)
    drained = nodes[lab.vary("node", 0, (0, 1))]
    fault, replicas = lab.vary("fault", "every replica", FAULTS), lab.vary("replicas", 3, (2, 3, 4))
    limits = {"every replica": {"minAvailable": replicas}, "none unavailable": {"maxUnavailable": 0}}
    web = deployment("web", replicas, on=nodes, prefer=drained)

    def statuses(now: ClusterState) -> list[Object]:
        return [each.get("status", {}) for each in now.budgets(web)]

    def next_drain(now: ClusterState) -> str | None:
        blocked = any(each.get("expectedPods") and not each.get("disruptionsAllowed") for each in statuses(now))
        return "The node is empty, but a budget would block the next drain too." if blocked else None

    lab.challenge(
        f"Let the drain of {drained.name} finish, with at least {replicas} replicas of the Deployment web running.",
        [web, _budget(**limits.get(fault, {"minAvailable": "80%"}))],
        drain=drained,
        rules={
            f"A budget must keep at least {replicas - 1} of web's pods available.": lambda now: any(
                each.get("expectedPods") and each.get("desiredHealthy", 0) >= replicas - 1 for each in statuses(now)
            )
        },
        check=next_drain,
        hints=["How many disruptions does the budget allow, and how does it arrive at that number?", FAULTS[fault]],
        solution=[_budget(maxUnavailable=1)],
    )


def observe(lab: Lab) -> None:
    lab.show.text("The cause", FAULTS[lab.record.facts["fault"]])


def expect(seen: Record, check: Checks) -> None:
    assert seen.challenge
    check.real("why the eviction was refused", seen.challenge.before.rpartition(": ")[2])
