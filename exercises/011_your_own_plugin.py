"""Your own plugin

A plugin is just a type with the right methods. This exercise runs two small plugins, from `plugins/energy.py`, that you
can then copy and change. The scheduler calls each method once for every node. A filter returns `None` to pass the node.

```python
class NoMaintenance:
    def filter_node(self, pod: PodInfo, node: NodeInfo) -> Status | None:
        if node.labels.get("lesson/maintenance") == "true":
            return unresolvable("node(s) were under maintenance")
        return None

class GreenEnergy:
    def score_node(self, pod: PodInfo, node: NodeInfo) -> int:
        energy = node.labels.get("lesson/energy")
        return MAX_SCORE if energy == "solar" else 0
```

`MAX_SCORE` is 100, and a score is multiplied by the plugin's weight. On the two nodes used here, all the default Score
plugins together favour one node over the other by less than 400 points.

kube-scheduler can run only the Go plugins that were compiled into it. But a cluster can have more than one scheduler,
and each pod names the one that it wants. So labctl starts a second scheduler, written in Python, with the standard
plugins and these two. It watches the cluster's API, and binds the pods that name one of its profiles.

## Steps

1. **Do.** Label one node as under maintenance, and another as solar. Start the second scheduler, with a profile for
   each plugin. Place six replicas with the default scheduler, and then with each profile.
2. **Observe** the three distributions, and the scores for the last replica.
3. **Expect** the Filter to keep every replica off the first node, and the Score to draw every replica to the second.
   With weight 10 the Score gives 1,000 points, and spreading and free capacity together give the other node at most 400
   more.
4. **Teardown** removes the labels. The second scheduler stops when the run ends.

Then copy `energy.py` into a `plugins/` folder of your own, beside your inventory or in the folder where you run labctl.
labctl uses your copy first. Change it, run this exercise again, and see which checks fail. To try it on your own pods,
give them `schedulerName: mine`, and run `labctl scheduler serve --plugins plugins/energy.py --name mine --on TARGET`.

## Write down

The three distributions, and the lowest weight at which the Score would still get all six replicas.
"""

from labctl.lab import Ask, Checks, Lab, Record, Vary, deployment, profile, questions

CLAIM = "A Filter and a Score plugin of a few lines each, added to a profile, change where pods go."
PART = "extending the scheduler"
POSITION = 3
TOPOLOGY = "workhorse"
REPLICAS = 6
RUNS = ("default", "with the Filter", "with the Score")


def numbers(vary: Vary) -> tuple[int, int]:
    vary("asked about", 0, (0, 1))  # the node whose replicas the first question counts
    return vary("replicas", REPLICAS, range(4, 13)), vary("weight", 10, range(5, 20))


def do(lab: Lab) -> None:
    serviced, solar = nodes = lab.pick(2)
    lab.label(serviced, {"lesson/maintenance": "true"})
    lab.label(solar, {"lesson/energy": "solar"})
    lab.note("nodes", [serviced.name, solar.name])
    replicas, weight = numbers(lab.vary)
    careful, green = lab.free_name("careful"), lab.free_name("green")
    profiles = profile(careful, weights={"NoMaintenance": 1}), profile(green, weights={"GreenEnergy": weight})
    second = lab.serve("energy", *profiles)
    asks = {careful: ask_about_the_filter, green: ask_about_the_score}
    for label, scheduler in zip(RUNS, ("default-scheduler", careful, green), strict=True):
        workload = deployment("web", replicas, on=nodes, schedulerName=scheduler)
        lab.model.explain(label, workload, after=replicas - 1)
        lab.place(label, workload)
        if scheduler in asks:
            asks[scheduler](lab)
        lab.delete(workload)
    lab.note("bound by the second scheduler", second.bound)


@questions(in_every_version=True)
def ask_about_the_filter(seen: Record, ask: Ask) -> None:
    nodes, replicas = seen.facts["nodes"], seen.facts["replicas"]
    node = nodes[seen.facts.get("asked about", 0)]
    text = (
        f"Of two nodes, only {nodes[0]} has the label lesson/maintenance=true. With NoMaintenance, how many of "
        f"{replicas} replicas go to {node}?"
    )
    why = f"filter_node rejects {nodes[0]}, and returns None for {nodes[1]}."
    wrong = dict.fromkeys(range(1, replicas), "Spreading is a score, and a node that a Filter rejects is never scored.")
    ask.count("Filter", text, seen.placements["with the Filter"].counts.get(node, 0), of=replicas, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_score(seen: Record, ask: Ask) -> None:
    solar, replicas, weight = seen.facts["nodes"][1], seen.facts["replicas"], seen.facts["weight"]
    last, counts = seen.verdicts["with the Score"], seen.placements["with the Score"].counts
    text = (
        f"Only {solar} has the label lesson/energy=solar, and GreenEnergy has weight {weight}. How many points does "
        "GreenEnergy add to that node's total?"
    )
    wrong = {100: "That is what score_node returns, before it is multiplied by the weight."}
    ask.count("points", text, last.scores[solar].get("GreenEnergy", 0), why=f"100 × {weight}.", wrong=wrong)
    text = (
        "The default Score plugins together favour a node by less than 400 points here. With GreenEnergy and without "
        f"NoMaintenance, how many of the {replicas} replicas go to {solar}?"
    )
    wrong = dict.fromkeys(range(replicas), "The other plugins, spreading included, make up less than 400 points.")
    why = f"It wins even for the last replica. {last.arithmetic}"
    ask.count("Score", text, counts.get(solar, 0), of=replicas, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    lab.show.placements("Where the replicas went", *RUNS)
    lab.show.rejections("The nodes that the Filter rejected", "with the Filter")
    lab.show.scores("The last replica, with the Score", "with the Score")


def expect(seen: Record, check: Checks) -> None:
    (serviced, solar), replicas = seen.facts["nodes"], seen.facts.get("replicas", REPLICAS)
    check.equal(
        "by default, both nodes get replicas", sorted(seen.placements["default"].counts), sorted([serviced, solar])
    )
    check.equal("the Filter leaves one node", seen.placements["with the Filter"].counts, {solar: replicas})
    refused = {node: refusal.plugin for node, refusal in seen.verdicts["with the Filter"].rejected.items()}
    check.equal("the refusal is credited to it", refused.get(serviced), "NoMaintenance")
    check.equal("the Score draws every replica", seen.placements["with the Score"].counts, {solar: replicas})
    check.equal(
        "it does so without refusing a node", seen.verdicts["with the Score"].feasible, sorted([serviced, solar])
    )
    if (bound := seen.facts.get("bound by the second scheduler")) is not None:
        ours = sorted(pod.name for label in RUNS[1:] for pod in seen.placements[label].pods)
        check.equal("the second scheduler bound those pods, and no others", sorted(bound), ours)
