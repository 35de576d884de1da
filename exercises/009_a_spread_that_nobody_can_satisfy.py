"""A spread that nobody can satisfy

A hard topology spread constraint, with `whenUnsatisfiable: DoNotSchedule`, refuses a node that would then have more of
these pods than the emptiest node by over `maxSkew`. By default the emptiest node counts even if a taint keeps the pods
off it. A control plane's taint is enough.

- `nodeTaintsPolicy: Honor` leaves out the nodes whose taints the pod does not tolerate.
- `whenUnsatisfiable: ScheduleAnyway` makes the constraint a score in place of a filter.
- Required pod anti-affinity on the hostname is another tool: it refuses any node that has one of these pods.

## Steps

1. **Do.** Taint one of two nodes. Place four replicas with a hard spread over both. Place them again with `Honor`,
   with `ScheduleAnyway`, and with anti-affinity in place of the spread.
2. **Observe** the four distributions, and the messages of the replicas that were left.
3. **Expect** one replica placed the first time: the tainted node stays at zero for ever, so the other is capped at
   `maxSkew`. Expect all four with `Honor` and with `ScheduleAnyway`. Anti-affinity also places one, for another
   reason: it allows one on each node, whatever the others have.
4. **Teardown** deletes the pods and lifts the taint.

## Write down

The skew that a second replica would have made, and the field that cures it.
"""

from labctl.lab import HOSTNAME, Checks, Lab, Object, Record, deployment

CLAIM = "A tainted node counts as an empty domain and leaves replicas Pending, until nodeTaintsPolicy is Honor."
TOPOLOGY = "workhorse"


def do(lab: Lab) -> None:
    nodes = lab.pick(2)
    lab.taint(nodes[1], "lesson", "009")
    skew = lab.vary("maxSkew", 1, range(2, 6))
    replicas = lab.vary("replicas", 4, range(skew + 2, skew + 9))

    def spread(name: str, **options: str) -> Object:
        hard = {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", **_among(name)}
        return deployment(name, replicas, on=nodes, topologySpreadConstraints=[hard | options])

    pending = len(lab.place("default", spread("stuck")).pending)
    asked = f"They may use both nodes, with a hard spread and maxSkew: {skew}. How many stay Pending?"
    why = f"{nodes[1].name} stays at 0, so {nodes[0].name} is capped at {skew}. That leaves {replicas} - {skew}."
    lab.ask.count("hard", asked, pending, why=why)
    if lab.release.spread_options:
        pending = len(lab.place("Honor", spread("cured", nodeTaintsPolicy="Honor")).pending)
        why = f"{nodes[0].name} is the only node that counts, so it is itself the emptiest."
        lab.ask.count("Honor", "And with nodeTaintsPolicy: Honor?", pending, why=why)
    pending = len(lab.place("ScheduleAnyway", spread("soft", whenUnsatisfiable="ScheduleAnyway")).pending)
    lab.ask.count("soft", "And without Honor, but with ScheduleAnyway?", pending, why="A score refuses no node.")

    apart = deployment("apart", replicas, on=nodes)
    affinity = apart["spec"]["template"]["spec"]["affinity"]
    affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [_among("apart")]}
    pending = len(lab.place("anti-affinity", apart).pending)
    why = f"It allows one on each node, and there is one usable node. That leaves {replicas} - 1."
    lab.ask.count("anti-affinity", "And with required anti-affinity in place of the spread?", pending, why=why)


def observe(lab: Lab) -> None:
    seen = lab.record
    lab.show.placements(f"Replicas placed, of {seen.facts['replicas']}", *seen.placements)
    lab.show.refusals("What the others were told", *seen.placements)
    stuck = len(seen.placements["default"].pending)
    lab.show.finding(f"A tainted node counted as the emptiest, and kept {stuck} replicas Pending beside free room.")


def expect(seen: Record, check: Checks) -> None:
    replicas = seen.facts.get("replicas", 4)
    due = {"default": seen.facts.get("maxSkew", 1), "Honor": replicas, "ScheduleAnyway": replicas, "anti-affinity": 1}
    for label, placement in seen.placements.items():
        check.equal(f"{label}: as many are placed as the rule says", placement.placed, due[label])
        if label in ("default", "Honor"):
            check.real(f"{label}: placed and pending", [placement.placed, len(placement.pending)])
    if "Honor" not in seen.placements:
        check.skip("Honor: placed and pending", f"{seen.release} drops nodeTaintsPolicy")
    reasons = {reason for pod in seen.placements["default"].pending for reason in pod.reasons if "spread" in reason}
    check.real("the reason on the node that has room", sorted(reasons), wording=True)


def _among(app: str) -> Object:
    return {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
