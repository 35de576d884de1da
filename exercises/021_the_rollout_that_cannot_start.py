"""The rollout that cannot start

A Deployment has one replica on each node, kept apart by required pod anti-affinity. That looks robust until its
template changes. With `maxUnavailable: 0`, a rolling update first adds up to `maxSurge` extra pods, and removes an old
pod only when a new one is Ready. But the new pods must also keep away from the old ones, and every node has an old one.
No error is raised, and the rollout makes no progress.

There are two fixes. `maxSurge: 0` with `maxUnavailable: 1` removes an old pod first, at the cost of one replica. Or
`matchLabelKeys: [pod-template-hash]` keeps only pods of the same revision apart, since a Deployment gives that label a
new value for each template. An existing pod's anti-affinity also repels new pods, so the old pods need that key too. It
therefore fixes later rollouts, but not one that is already stuck.

## Steps

1. **Do.** Run two replicas on two nodes, kept apart by anti-affinity. Change the template. Then set `maxSurge: 0`. From
   1.31, also change the template of a Deployment that has had `matchLabelKeys` from the start, without changing its
   strategy.
2. **Observe** the state in which each rollout settles, beside the prediction.
3. **Expect** the first rollout to stop with only old pods running, and each fix to let it finish.
4. **Teardown** deletes the Deployments.

## Write down

What the Deployment was waiting for, what the scheduler was waiting for, and what each fix gives up.
"""

from labctl.lab import HOSTNAME, Ask, Checks, Lab, Node, Object, Record, Vary, deployment, questions

CLAIM = "Anti-affinity keeps a rolling update's extra pod off every node, so the rollout never starts."
PART = "filters"
POSITION = 3
TOPOLOGY = "workhorse"
NEW_TEMPLATE = {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}
NO_SURGE = {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}}
ROLLOUTS = ("as it was", "maxSurge: 0", "matchLabelKeys")


def _apart(name: str, nodes: list[Node], surge: int, **term: object) -> Object:
    """Return a Deployment with one replica for each node, kept apart by required anti-affinity."""
    made = deployment(name, len(nodes), on=nodes)
    apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}, **term}
    affinity = made["spec"]["template"]["spec"]["affinity"]
    affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
    made["spec"]["strategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": 0}}
    return made


def numbers(vary: Vary) -> int:
    return vary("maxSurge", 1, (1, 2))


def do(lab: Lab) -> None:
    nodes, surge = lab.pick(2), numbers(lab.vary)
    web = _apart("web", nodes, surge)
    lab.place("web", web)
    lab.roll("as it was", web, NEW_TEMPLATE)
    ask_about_the_rollout(lab)
    lab.roll("maxSurge: 0", web, NO_SURGE)
    ask_about_the_fix(lab)

    if lab.release.affinity_label_keys:
        keyed = _apart("keyed", nodes, surge, matchLabelKeys=["pod-template-hash"])
        lab.place("keyed", keyed)
        lab.roll("matchLabelKeys", keyed, NEW_TEMPLATE)


@questions(in_every_version=True)
def ask_about_the_rollout(seen: Record, ask: Ask) -> None:
    surge, (_, updated, pending) = seen.facts["maxSurge"], seen.facts["as it was"]["seen"]
    text = (
        f"Two replicas run on the two allowed nodes, with maxSurge: {surge} and maxUnavailable: 0. The pod template "
        "changes. Once the rollout settles, how many new pods are running?"
    )
    wrong = dict.fromkeys((1, 2), "With maxUnavailable: 0, no old pod leaves until a new one is Ready.")
    why = "Each node has an old pod, which the new pods' anti-affinity forbids."
    ask.count("updated", text, updated, of=2, why=why, wrong=wrong)
    wrong = {
        0: "The new pods are created, although they fit nowhere.",
        1: "maxSurge allows two extra pods at once.",
        2: "maxSurge allows only one extra pod.",
    }
    why = "The Deployment creates maxSurge extra pods, and none of them fits."
    ask.count("pending", "How many new pods are Pending?", pending, of=2, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_fix(seen: Record, ask: Ask) -> None:
    text = "The strategy changes to maxSurge: 0 and maxUnavailable: 1. How many new pods are running in the end?"
    wrong = {0: "An old pod may now leave first.", 1: "maxUnavailable limits each step, and not the whole rollout."}
    why = "An old pod is deleted first, and a new pod takes its node. Then the same happens on the other node."
    ask.count("no surge", text, seen.facts["maxSurge: 0"]["seen"][1], of=2, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    facts = lab.record.facts
    rows = [
        (label, side, *facts[label][side])
        for label in ROLLOUTS
        for side in ("predicted", "seen")
        if label in facts and facts[label][side]
    ]
    lab.show.table("Each rollout, once it has settled", ["", "", "running", "of those, new", "pending"], rows)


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
