"""What runs by default

A scheduler with no config still has one: a single `multiPoint` list. The framework asks each plugin on that list
which interfaces it has, and enrols it at every extension point that it can serve. So one line, `TaintToleration` with
weight 3, becomes a filter, a pre-score and a score.

Every score plugin gives a node 0 to 100, which is multiplied by the plugin's weight. The highest sum wins. The weights
are therefore policy, and they have changed: the v1beta2 config format gave TaintToleration and NodeAffinity 1 each,
and v1 gives them 3 and 2. Upgrading a config file's `apiVersion` could move pods.

TaintToleration gives 100 to a node with no `PreferNoSchedule` taint, and 0 to the one with the most. NodeAffinity gives
100 to the node that a pod prefers, and 0 to the others.

## Steps

1. **Do.** Add three profiles to the scheduler: one with nothing changed, one with v1beta2's weights, and a custom one.
   Give one node a `PreferNoSchedule` taint, make the other a little fuller, and place a pod that prefers the tainted
   node, once with each profile.
2. **Observe** the list, its expansion, the default arguments, what changed since 1.25, and both sums.
3. **Expect** v1 to avoid the tainted node, since 300 for the taint outbids 200 for the preference. With v1beta2's
   weights the two cancel, and free room decides for the tainted node.
4. **Teardown** removes the profiles, the taint and the pods.

## Write down

The score plugins with their weights, and the two sums that decided each placement.
"""

from itertools import permutations

from labctl.lab import Checks, Lab, Record, pod, profile

CLAIM = "One multiPoint list expands into every extension point, and its weights decide placement."
TOPOLOGY = "workhorse"
OLD_FORMATS = ("v1beta2", "v1beta3", "v1")


def do(lab: Lab) -> None:
    nodes = lab.pick(2)
    old_weights = lab.model.defaults("1.25", "v1beta2").weights
    taint, affinity = lab.vary("weights", (2, 5), permutations(range(2, 10), 2))
    custom = profile("custom", weights={"TaintToleration": taint, "NodeAffinity": affinity})
    lab.configure("profiles", profiles=[profile("v1"), profile("v1beta2", weights=old_weights), custom])

    plain = lab.model.explain("before", pod("plain", on=nodes))
    other, wanted = sorted(nodes, key=lambda node: plain.total(node.name))
    lab.need(other.free_cpu > other.cpu // 5 and other.free_memory > other.memory // 5, f"a fifth of {other.name} free")
    lab.place("ballast", pod("ballast", cpu=other.cpu // 5, memory=other.memory // 5, on=[other]))
    lab.taint(wanted, "lesson", "002", "PreferNoSchedule")
    lab.note("winners", {"v1": other.name, "v1beta2": wanted.name})

    for name in ("v1", "v1beta2"):
        torn = pod(f"torn-{name}", on=nodes, prefer=wanted, schedulerName=name)
        verdict = lab.model.explain(name, torn)
        lab.need(verdict.best == [lab.record.facts["winners"][name]], "two nodes that are about equally full")
        asked = (
            f"The pod prefers {wanted.name}, which has the taint and is the emptier. With {name}'s weights, it goes to?"
        )
        lab.ask.node(name, asked, lab.place(name, torn).pod, among=nodes, why=verdict.arithmetic)
        lab.delete(torn)

    torn = pod("torn-custom", on=nodes, prefer=wanted, schedulerName="custom")
    verdict, placed = lab.model.explain("custom", torn), lab.place("custom", torn).pod
    asked = f"Now TaintToleration weighs {taint} and NodeAffinity {affinity}. What do the two give {other.name} in all?"
    points = sum(verdict.scores[other.name][plugin] for plugin in ("TaintToleration", "NodeAffinity"))
    lab.ask.count(
        "points", asked, points, why=f"100 × {taint} for having no taint, and 0 × {affinity} as not preferred."
    )
    lab.ask.node("custom", "And where does the pod go?", placed, among=nodes, why=verdict.arithmetic)


def observe(lab: Lab) -> None:
    running, modelled = lab.model.running("v1"), lab.model.defaults()
    lab.note("running", {"multiPoint": running.multi_point, "arguments": running.args})
    lab.note("modelled", {"multiPoint": modelled.multi_point, "arguments": modelled.args})
    rows = [(name, running.weights.get(name), points) for name, points in running.points.items()]
    lab.show.table("The running scheduler's multiPoint list, expanded", ["plugin", "weight", "extension points"], rows)
    lab.show.table("Default arguments", ["plugin", "arguments"], running.args.items())

    tables = {name: lab.model.defaults("1.25", name) for name in OLD_FORMATS} | {lab.release.name: modelled}
    names = dict.fromkeys(name for table in tables.values() for name in table.points)
    history = [[name, *(table.weights.get(name, name in table.points) for table in tables.values())] for name in names]
    lab.show.table("Plugins and weights in 1.25's three formats, and here", ["plugin", *tables], history)
    for name in ("v1", "v1beta2"):
        lab.show.scores(f"The torn pod, with {name}'s weights", name)
    new, old = (lab.record.placements[name].pod.node for name in ("v1", "v1beta2"))
    lab.show.finding(f"The same pod went to {new} with v1's weights, and to {old} with v1beta2's.")


def expect(seen: Record, check: Checks) -> None:
    for part, running in seen.facts["running"].items():
        check.real(f"the running scheduler's {part}", running, wording=True)
        if seen.exactly_modelled:
            check.predicted(f"the model has the same {part}", seen.facts["modelled"][part], running)
    for name, winner in seen.facts["winners"].items():
        check.equal(f"with {name}'s weights, the winner", seen.placements[name].pod.node, winner)
