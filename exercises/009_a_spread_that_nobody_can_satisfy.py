"""A spread that nobody can satisfy

A hard topology spread constraint with `maxSkew: 1` says that no node may have two more of these pods than the emptiest
one. By default the emptiest node counts even if the pods could never run there. A tainted node stays at zero for
ever, so every other node is capped at one, and the remaining replicas wait beside free room. A control plane's taint
is enough to cause it.

`nodeTaintsPolicy: Honor` leaves out the nodes whose taints the pod does not tolerate.

## Steps

1. **Do.** Taint one of two nodes. Place four replicas with a hard spread over both. Place them again with `Honor`.
2. **Observe** both distributions, and the message of the replicas that were left.
3. **Expect** one replica placed the first time, and all four the second.
4. **Teardown** deletes the pods and lifts the taint.

## Write down

The skew that a second replica would have made, and the field that cures it.
"""

from labctl.lab import HOSTNAME, Checks, Lab, Node, Object, Record, deployment

CLAIM = "A tainted node counts as an empty domain and leaves replicas Pending, until nodeTaintsPolicy is Honor."
TOPOLOGY = "workhorse"


def spread(name: str, nodes: list[Node], **options: str) -> Object:
    selector = {"matchLabels": {"app": name}}
    constraint = {
        "maxSkew": 1,
        "topologyKey": HOSTNAME,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    }
    return deployment(name, 4, on=nodes, topologySpreadConstraints=[constraint | options])


def do(lab: Lab) -> None:
    nodes = lab.pick(2)
    lab.taint(nodes[1], "lesson", "009")
    lab.place("default", spread("stuck", nodes))
    if lab.release.spread_options:
        lab.place("Honor", spread("cured", nodes, nodeTaintsPolicy="Honor"))


def observe(lab: Lab) -> None:
    lab.show.placements("Replicas placed, of four", *lab.record.placements)
    lab.show.refusals("What the others were told", "default")


def expect(seen: Record, check: Checks) -> None:
    for label, placement in seen.placements.items():
        check.real(f"{label}: placed and pending", [placement.placed, len(placement.pending)])
    if "Honor" not in seen.placements:
        check.skip("Honor: placed and pending", f"{seen.release} drops nodeTaintsPolicy")
    reasons = {reason for pod in seen.placements["default"].pending for reason in pod.reasons if "spread" in reason}
    check.real("the reason on the node that has room", sorted(reasons), wording=True)
    check.predictions()


def teardown(lab: Lab) -> None:
    lab.clear()
