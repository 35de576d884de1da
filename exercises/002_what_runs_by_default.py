"""What runs by default

A scheduler with no config file still has a default config: one list of plugins, called `multiPoint`. The scheduler
enables each plugin on that list at every *extension point* (a stage, such as Filter or Score) whose interface the
plugin implements. So one entry, `TaintToleration` with weight 3, runs at Filter, PreScore and Score.

Every Score plugin gives each node 0 to 100 points, which are multiplied by the plugin's weight. The node with the
highest total wins. The default weights have changed: the v1beta2 config format gave TaintToleration and NodeAffinity 1
each, and v1 gives them 3 and 2. So upgrading a config file's `apiVersion` could change where pods go.

TaintToleration gives 100 to a node with no `PreferNoSchedule` taint, and 0 to the node with the most. NodeAffinity
gives 100 to the node that a pod prefers, and 0 to the others. NodeResourcesFit, with weight 1, gives more points to an
emptier node. A *profile* is a named set of plugins and weights, which a pod selects with `schedulerName`.

## Steps

1. **Do.** Add three profiles to the scheduler: one with v1's defaults, one with v1beta2's weights, and one with custom
   weights. Give one node a `PreferNoSchedule` taint, and make the other node a little fuller. With each profile, place
   a pod that prefers the tainted node.
2. **Observe** the plugin list and its extension points, the default arguments, what has changed since 1.25, and each
   node's total score.
3. **Expect** v1 to avoid the tainted node, because 300 points for having no taint beat 200 for being preferred. With
   v1beta2's weights those two scores cancel out, and the tainted node wins because it is emptier.
4. **Teardown** removes the profiles, the taint and the pods.

## Write down

The Score plugins with their weights, and the two totals that decided each placement.
"""

from itertools import permutations

from labctl.lab import Ask, Checks, Lab, Record, Vary, pod, profile, questions

CLAIM = "One multiPoint list enables the plugins at every extension point, and its weights decide where pods go."
PART = "scores and configuration"
POSITION = 1
TOPOLOGY = "workhorse"
OLD_FORMATS = ("v1beta2", "v1beta3", "v1")


def numbers(vary: Vary) -> tuple[tuple[int, int], int]:
    return vary("weights", (2, 5), permutations(range(2, 10), 2)), vary("order", 1, (1, -1))


def do(lab: Lab) -> None:
    (taint, affinity), order = numbers(lab.vary)
    nodes = lab.pick(2)[::order]
    old_weights = lab.model.defaults("1.25", "v1beta2").weights
    custom = profile("custom", weights={"TaintToleration": taint, "NodeAffinity": affinity})
    lab.configure("profiles", profiles=[profile("v1"), profile("v1beta2", weights=old_weights), custom])

    plain = lab.model.explain("before", pod("plain", on=nodes))
    other, wanted = sorted(nodes, key=lambda node: plain.total(node.name))
    lab.need(other.free_cpu > other.cpu // 5 and other.free_memory > other.memory // 5, f"a fifth of {other.name} free")
    lab.place("ballast", pod("ballast", cpu=other.cpu // 5, memory=other.memory // 5, on=[other]))
    lab.taint(wanted, "lesson", "002", "PreferNoSchedule")
    lab.note("winners", {"v1": other.name, "v1beta2": wanted.name})

    for name, ask in (("v1", ask_about_v1), ("v1beta2", ask_about_v1beta2)):
        probe = pod(f"pod-{name}", on=nodes, prefer=wanted, schedulerName=name)
        verdict = lab.model.explain(name, probe)
        lab.need(verdict.best == [lab.record.facts["winners"][name]], "two nodes that are about equally full")
        lab.place(name, probe)
        ask(lab)
        lab.delete(probe)

    probe = pod("pod-custom", on=nodes, prefer=wanted, schedulerName="custom")
    lab.model.explain("custom", probe)
    lab.place("custom", probe)
    ask_about_custom_weights(lab)


@questions(in_every_version=True)
def ask_about_v1(seen: Record, ask: Ask) -> None:
    _ask_for_the_winner(seen, ask, "v1", 3, 2)


@questions(in_every_version=True)
def ask_about_v1beta2(seen: Record, ask: Ask) -> None:
    _ask_for_the_winner(seen, ask, "v1beta2", 1, 1)


@questions(in_every_version=True)
def ask_about_custom_weights(seen: Record, ask: Ask) -> None:
    (taint, affinity), other = seen.facts["weights"], seen.facts["winners"]["v1"]
    text = (
        f"Now TaintToleration has weight {taint}, and NodeAffinity has weight {affinity}. How many points do "
        f"these two plugins together give {other}, which has no taint and is not preferred?"
    )
    points = sum(seen.verdicts["custom"].scores[other][plugin] for plugin in ("TaintToleration", "NodeAffinity"))
    why = f"100 × {taint} for having no taint, and 0 × {affinity} as the pod does not prefer it."
    wrong = {
        100: "That is the score before it is multiplied by the weight.",
        100 * affinity: "Those are the points of the preferred node.",
        100 * (taint + affinity): "NodeAffinity gives points only to the preferred node.",
    }
    ask.count("points", text, points, why=why, wrong=wrong)
    _ask_for_the_winner(seen, ask, "custom", taint, affinity)


def _ask_for_the_winner(seen: Record, ask: Ask, name: str, taint: int, affinity: int) -> None:
    other, wanted = seen.facts["winners"]["v1"], seen.facts["winners"]["v1beta2"]
    text = (
        f"A pod prefers {wanted}, which has the PreferNoSchedule taint and is a little emptier than {other}. In the "
        f"profile {name}, TaintToleration has weight {taint} and NodeAffinity {affinity}. Where does the pod go?"
    )
    wrong = {
        wanted: f"Being preferred earns {100 * affinity} points, but its taint costs it {100 * taint}.",
        other: f"Having no taint earns {100 * taint} points, but {wanted} gets {100 * affinity} and is emptier.",
    }
    why = seen.verdicts[name].arithmetic
    ask.node(name, text, seen.placements[name].pod, among=[other, wanted], why=why, wrong=wrong)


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
    lab.show.table(
        "Plugins and weights in the three config formats of 1.25, and in this release", ["plugin", *tables], history
    )
    for name in ("v1", "v1beta2"):
        lab.show.scores(f"The pod's scores with {name}'s weights", name)
    new, old = (lab.record.placements[name].pod.node for name in ("v1", "v1beta2"))
    lab.show.finding(f"The same pod went to {new} with v1's weights, and to {old} with v1beta2's.")


def expect(seen: Record, check: Checks) -> None:
    for part, running in seen.facts["running"].items():
        check.real(f"the running scheduler's {part}", running, wording=True)
        if seen.exactly_modelled:
            check.predicted(f"the model has the same {part}", seen.facts["modelled"][part], running)
    for name, winner in seen.facts["winners"].items():
        check.equal(f"with {name}'s weights, the winner", seen.placements[name].pod.node, winner)
