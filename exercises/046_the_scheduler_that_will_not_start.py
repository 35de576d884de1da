"""Challenge: the scheduler that will not start

A colleague added a profile that packs pods tightly, restarted the scheduler, and went to lunch. Since then, no new pod
in the whole cluster has been given a node. Get the scheduler running again, with the new profile.

A profile has the fields `schedulerName`, `plugins` and `pluginConfig`, as in exercise 006.

You edit a copy of the config file. Each time labctl checks your work, it puts your copy on the control-plane host and
restarts the scheduler. Afterwards it puts the earlier config back.

## Steps

1. **Do.** Restart the scheduler with a config file that has one mistake, and fix the file.
2. **Observe** the mistake.
3. **Expect** the scheduler to exit with an error that names the mistake, and to place the pods after the fix.
"""

from labctl.lab import Checks, ClusterState, Lab, Record, deployment

CLAIM = "The scheduler exits at any mistake in its config file, and the end of its log names the mistake."
PART = "challenges"
TOPOLOGY = "workhorse"
CONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
profiles:
- schedulerName: default-scheduler
- schedulerName: packer
  plugins:
    score:
      disabled:
      - name: PodTopologySpread
      enabled:
      - name: NodeResourcesFit
        weight: {weight}
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: MostAllocated
        resources:
        - name: cpu
          weight: 100
"""
# Each fault is the right text, the wrong text, the word in the log that points to it, and its explanation.
FAULTS = {
    "field": (
        "pluginConfig:",
        "pluginConfigs:",
        "pluginConfigs",
        "The scheduler refuses a field that it does not know. Plugins get their arguments from pluginConfig.",
    ),
    "plugin": (
        "enabled:\n      - name: NodeResourcesFit",
        "enabled:\n      - name: NodeResourceFit",
        "NodeResourceFit",
        "A plugin's name has to be spelt exactly. The entry under pluginConfig has it right.",
    ),
    "profile": (
        "schedulerName: packer",
        "schedulerName: default-scheduler",
        "Duplicate",
        "Each profile needs its own schedulerName, and the pods ask for packer.",
    ),
    "weight": ("weight: 100", "weight: 200", "weight", "The weight of a resource has to be from 1 to 100."),
    "version": ("k8s.io/v1\n", "k8s.io/v1beta1\n", "v1beta1", "That version of the format was removed. Use v1."),
}


def _packs(now: ClusterState) -> bool:
    fit = now.plugin_args("packer").get("NodeResourcesFit", {})
    return bool(fit.get("scoringStrategy", {}).get("type") == "MostAllocated")


def do(lab: Lab) -> None:
    # On a release that is not proved, the simulator assumes that a name it does not know is new, and not misspelt.
    faults = list(FAULTS) if lab.release.proved else ["profile", "weight"]
    right, wrong, _, cause = FAULTS[lab.vary("fault", faults[0], faults)]
    config, replicas = CONFIG.format(weight=lab.vary("weight", 5, range(2, 10))), lab.vary("replicas", 3, (2, 3, 4))
    batch = deployment("batch", replicas, cpu=50, schedulerName="packer")
    lab.challenge(
        f"Get the scheduler running, so that it places the {replicas} replicas of the Deployment batch.",
        [batch],
        config=config.replace(right, wrong),
        fixed=[batch],
        rules={
            "Keep a profile named packer, with the scoring strategy MostAllocated.": _packs,
            "Keep the profile default-scheduler.": lambda now: now.plugin_args("default-scheduler"),
        },
        hints=["Read the log line from its end. It names a field or a value: find that in the file.", cause],
        solution=config,
    )


def observe(lab: Lab) -> None:
    lab.show.text("The cause", FAULTS[lab.record.facts["fault"]][3])


def expect(seen: Record, check: Checks) -> None:
    assert seen.challenge
    is_named = FAULTS[seen.facts["fault"]][2] in seen.challenge.before
    check.equal("the log names the mistake", is_named, True)
    check.real("a real scheduler's log names it too", is_named)
