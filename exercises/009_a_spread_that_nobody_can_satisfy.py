"""A spread that nobody can satisfy

A *topology spread constraint* keeps a workload's pods evenly spread, here over nodes. A hard constraint has
`whenUnsatisfiable: DoNotSchedule`. It rejects a node if, with the new pod, that node would have more than `maxSkew`
matching pods above the node that has the fewest. Every node that the pod's node selector and node affinity allow counts
in that comparison, even one whose taint keeps the pods off it, as a control plane's does. There are three alternatives:

- `nodeTaintsPolicy: Honor`, beside `maxSkew`, leaves out the nodes whose taints the pod does not tolerate.
- `whenUnsatisfiable: ScheduleAnyway` makes the constraint a score instead of a filter.
- Required pod anti-affinity on the hostname rejects any node that already has a matching pod.

## Steps

1. **Do.** Taint one of two nodes. Place four replicas with a hard spread constraint over both nodes. Place them again
   with `Honor`, then with `ScheduleAnyway`, and then with anti-affinity instead of the constraint.
2. **Observe** the four distributions, and the messages of the replicas that stay Pending.
3. **Expect** one replica to be placed the first time: the tainted node always has zero, so the other node can have at
   most `maxSkew`. Expect all four to be placed with `Honor` and with `ScheduleAnyway`. Anti-affinity also places only
   one, for a different reason: it allows one pod on each node, however many the other nodes have.
4. **Teardown** deletes the pods and removes the taint.

## Write down

The skew that a second replica would have caused, and the field that fixes the problem.
"""

from labctl.lab import HOSTNAME, Ask, Checks, Lab, Object, Record, Vary, deployment, questions

CLAIM = "A tainted node counts as an empty domain and leaves replicas Pending, until nodeTaintsPolicy is Honor."
PART = "filters"
POSITION = 2
TOPOLOGY = "workhorse"


def numbers(vary: Vary) -> tuple[int, int]:
    skew = vary("maxSkew", 1, range(2, 6))
    return skew, vary("replicas", 4, range(skew + 2, skew + 9))


def do(lab: Lab) -> None:
    nodes = lab.pick(2)
    lab.taint(nodes[1], "lesson", "009")
    skew, replicas = numbers(lab.vary)

    def spread(name: str, **options: str) -> Object:
        hard = {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", **_among(name)}
        return deployment(name, replicas, on=nodes, topologySpreadConstraints=[hard | options])

    lab.place("default", spread("stuck"))
    ask_about_the_hard_constraint(lab)
    if lab.release.spread_options:
        lab.place("Honor", spread("cured", nodeTaintsPolicy="Honor"))
        ask_about_honor(lab)
    lab.place("ScheduleAnyway", spread("soft", whenUnsatisfiable="ScheduleAnyway"))
    ask_about_the_soft_constraint(lab)

    apart = deployment("apart", replicas, on=nodes)
    affinity = apart["spec"]["template"]["spec"]["affinity"]
    affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [_among("apart")]}
    lab.place("anti-affinity", apart)
    ask_about_anti_affinity(lab)


@questions(in_every_version=True)
def ask_about_the_hard_constraint(seen: Record, ask: Ask) -> None:
    skew, replicas = seen.facts["maxSkew"], seen.facts["replicas"]
    text = (
        f"{replicas} replicas have a hard spread constraint over two nodes, with maxSkew: {skew}. They do not "
        "tolerate the taint on one of those nodes. How many stay Pending?"
    )
    why = f"The tainted node stays at 0, so the other can have at most {skew}. That leaves {replicas} - {skew}."
    wrong = {
        0: "The tainted node still counts in the comparison, although no replica can go there.",
        skew: "That is how many are placed.",
        replicas: "The first replicas are within maxSkew of the empty node.",
    }
    ask.count("hard", text, len(seen.placements["default"].pending), of=replicas, why=why, wrong=wrong)


@questions()
def ask_about_honor(seen: Record, ask: Ask) -> None:
    if "Honor" in seen.placements:
        skew, replicas = seen.facts["maxSkew"], seen.facts["replicas"]
        text = f"The taint stays. How many of {replicas} are placed if the constraint has nodeTaintsPolicy: Honor?"
        why = "The untainted node is the only one that counts, so it is always the node with the fewest."
        wrong = {skew: "With Honor, the tainted node's 0 is left out of the comparison."}
        ask.count("Honor", text, seen.placements["Honor"].placed, of=replicas, why=why, wrong=wrong)


@questions()
def ask_about_the_soft_constraint(seen: Record, ask: Ask) -> None:
    skew, replicas = seen.facts["maxSkew"], seen.facts["replicas"]
    text = f"The taint stays. How many of {replicas} are placed with ScheduleAnyway, and without Honor?"
    why = "The constraint is now only a score, and a score never rejects a node."
    wrong = {skew: "maxSkew is a limit only with DoNotSchedule."}
    ask.count("soft", text, seen.placements["ScheduleAnyway"].placed, of=replicas, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_anti_affinity(seen: Record, ask: Ask) -> None:
    replicas = seen.facts["replicas"]
    text = f"The taint stays. How many of {replicas} stay Pending with required anti-affinity, and no constraint?"
    why = f"Anti-affinity allows one pod on each node, and only one node is usable. That leaves {replicas} - 1."
    wrong = {1: "That is how many are placed.", replicas - 2: "The taint still keeps the pods off the second node."}
    ask.count("anti-affinity", text, len(seen.placements["anti-affinity"].pending), of=replicas, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    seen = lab.record
    lab.show.placements(f"Replicas placed, of {seen.facts['replicas']}", *seen.placements)
    lab.show.refusals("Why the other replicas are Pending", *seen.placements)
    stuck = len(seen.placements["default"].pending)
    lab.show.finding(
        f"The tainted node counted as the node with the fewest pods, which kept {stuck} replicas Pending "
        "although the other node had free capacity."
    )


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
