"""The rollout that cannot start

A Deployment with one replica on each node, kept apart by required anti-affinity, looks robust. Then its template
changes. A rolling update first adds a *surge* pod, and removes an old one only when the new one is Ready. But the new
pod is refused on every node, since each has a pod with its labels. Nothing fails, and nothing moves.

There are two cures. `maxSurge: 0` removes an old pod first, at the price of a replica during the rollout. Or
`matchLabelKeys: [pod-template-hash]` keeps only pods of the same revision apart. Anti-affinity works both ways, so the
old pods need that key too: it cures the next rollout, and not one that is stuck already.

## Steps

1. **Do.** Run two replicas on two nodes, kept apart. Change the template. Then set `maxSurge: 0`. From 1.31, do the
   same with a Deployment that has had `matchLabelKeys` from the start, and leave its strategy alone.
2. **Observe** how each rollout comes to rest, beside the model's prediction.
3. **Expect** the first to stop with only old pods running, and each cure to let it finish.
4. **Teardown** deletes the Deployments.

## Write down

What the Deployment was waiting for, what the scheduler was waiting for, and what each cure gives up.
"""

from labctl.lab import HOSTNAME, Checks, Lab, Node, Object, Record, deployment

CLAIM = "A surge pod needs room that anti-affinity denies it, so the rollout never starts."
TOPOLOGY = "workhorse"
NEW_TEMPLATE = {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}
NO_SURGE = {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}}
ROLLOUTS = ("as it was", "maxSurge: 0", "matchLabelKeys")


def _apart(name: str, nodes: list[Node], surge: int, **term: object) -> Object:
    made = deployment(name, len(nodes), on=nodes)
    apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}, **term}
    affinity = made["spec"]["template"]["spec"]["affinity"]
    affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
    made["spec"]["strategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": 0}}
    return made


def do(lab: Lab) -> None:
    nodes, surge = lab.pick(2), lab.vary("maxSurge", 1, (1, 2))
    web = _apart("web", nodes, surge)
    lab.place("web", web)
    stuck = lab.roll("as it was", web, NEW_TEMPLATE)
    scene = f"Two replicas on two nodes, with maxSurge: {surge} and maxUnavailable: 0. The template has changed."
    why = "Each node has a pod with the label that the new ones must keep away from."
    lab.ask.count("updated", f"{scene} How many new pods run, at rest?", stuck.updated, why=why)
    lab.ask.count("pending", "How many are Pending?", stuck.pending, why="As many as maxSurge lets it add.")

    cured = lab.roll("maxSurge: 0", web, NO_SURGE)
    why = "An old pod goes first, and a new one takes its node."
    lab.ask.count("no surge", "With maxSurge: 0 and maxUnavailable: 1, how many new pods run?", cured.updated, why=why)

    if lab.release.affinity_label_keys:
        keyed = _apart("keyed", nodes, surge, matchLabelKeys=["pod-template-hash"])
        lab.place("keyed", keyed)
        lab.roll("matchLabelKeys", keyed, NEW_TEMPLATE)


def observe(lab: Lab) -> None:
    facts = lab.record.facts
    rows = [
        (label, side, *facts[label][side])
        for label in ROLLOUTS
        for side in ("predicted", "seen")
        if label in facts and facts[label][side]
    ]
    lab.show.table("Each rollout, at rest", ["", "", "running", "of those, new", "pending"], rows)


def expect(seen: Record, check: Checks) -> None:
    for label in ROLLOUTS:
        if label not in seen.facts:
            check.skip(label, f"{seen.release} has no matchLabelKeys in pod affinity")
            continue
        right = [2, 0, seen.facts["maxSurge"]] if label == "as it was" else [2, 2, 0]
        check.equal(f"{label}: running, new and pending", seen.facts[label]["seen"], right)
        if predicted := seen.facts[label]["predicted"]:
            check.equal(f"{label}: as predicted", seen.facts[label]["seen"], predicted)
    check.real("as it was: what a real cluster ends with", seen.facts["as it was"]["seen"])
