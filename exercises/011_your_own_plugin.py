"""Your own plugin

Exercise 000 said that a plugin is just a type with the right methods. This exercise runs two small plugins that you can
then copy and change. They are in `plugins/energy.py`, beside this exercise. NoMaintenance is a Filter that rejects
nodes under maintenance, and GreenEnergy is a Score that favours nodes on solar power. Each is a Python class with one
method. This is all of GreenEnergy's:

`return MAX_SCORE if node.labels.get("lesson/energy") == "solar" else 0`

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

from labctl.lab import Checks, Lab, Record, deployment, profile

CLAIM = "A Filter and a Score plugin of a few lines each, added to a profile, change where pods go."
PART = "extending the scheduler"
POSITION = 3
TOPOLOGY = "workhorse"
REPLICAS = 6
RUNS = ("default", "with the Filter", "with the Score")


def do(lab: Lab) -> None:
    serviced, solar = nodes = lab.pick(2)
    lab.label(serviced, {"lesson/maintenance": "true"})
    lab.label(solar, {"lesson/energy": "solar"})
    lab.note("nodes", [serviced.name, solar.name])
    replicas, weight = lab.vary("replicas", REPLICAS, range(4, 13)), lab.vary("weight", 10, range(5, 20))
    careful, green = lab.free_name("careful"), lab.free_name("green")
    profiles = profile(careful, weights={"NoMaintenance": 1}), profile(green, weights={"GreenEnergy": weight})
    second = lab.serve("energy", *profiles)
    for label, scheduler in zip(RUNS, ("default-scheduler", careful, green), strict=True):
        workload = deployment("web", replicas, on=nodes, schedulerName=scheduler)
        lab.model.explain(label, workload, after=replicas - 1)
        lab.place(label, workload)
        lab.delete(workload)
    lab.note("bound by the second scheduler", second.bound)

    filtered, scored = (lab.record.placements[label].counts for label in ("with the Filter", "with the Score"))
    asked = (
        f"Node {serviced.name} is under maintenance. With the NoMaintenance Filter, how many of the {replicas} "
        "replicas go to it?"
    )
    lab.ask.count(
        "Filter", asked, filtered.get(serviced.name, 0), why="A node that a Filter rejects is never scored or chosen."
    )
    last = lab.record.verdicts["with the Score"]
    asked = (
        f"Node {solar.name} is solar, and GreenEnergy has weight {weight}. How many points does GreenEnergy add "
        "to that node's total?"
    )
    lab.ask.count("points", asked, last.scores[solar.name].get("GreenEnergy", 0), why=f"100 × {weight}.")
    asked = f"With GreenEnergy and without the Filter, how many of the {replicas} replicas go to {solar.name}?"
    lab.ask.count(
        "Score", asked, scored.get(solar.name, 0), why=f"It wins even for the last replica. {last.arithmetic}"
    )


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
