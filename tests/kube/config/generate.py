"""Random configs and command lines. Most values are right, so that a single wrong one decides the verdict."""

import json
import random

from labctl.kube.config import POINTS
from labctl.kube.config.registry import IN_TREE, PLACEMENT_POINTS
from labctl.kube.encoding import documents
from labctl.kube.versions.gates import GATES

GROUP = "kubescheduler.config.k8s.io"
SCORERS = [name for name, plugin in IN_TREE.items() if {"score", "filter"} <= plugin.points.keys()]
PLUGINS = [*IN_TREE, "Coscheduling"]
GATE_NAMES = [*GATES, *["AllAlpha", "AllBeta", "DynamicResourceAllocation"] * 3]


class Dice(random.Random):
    def mostly(self, right, wrong=()):
        return self.choice(wrong if wrong and self.random() < 0.05 else right)

    def some(self, chance, **fields):
        return {key: make() for key, make in fields.items() if self.random() < chance}

    def several(self, make, most=3):
        return [make() for _ in range(self.mostly(range(1, most + 1), [0]))]


def config(dice):
    """The bytes of a file."""
    names = iter(dice.sample(["default-scheduler", "packer", "third"], 3))
    document = {
        "apiVersion": f"{GROUP}/{dice.choice(['v1'] * 8 + ['v1beta3', 'v1beta2'])}",
        "kind": "KubeSchedulerConfiguration",
        **dice.some(0.8, profiles=lambda: dice.several(lambda: _profile(dice, next(names)), 2)),
        **dice.some(0.15, extenders=lambda: dice.several(lambda: _extender(dice), 2)),
        **dice.some(0.02, healthzBindAddress=lambda: dice.choice(["", "127.0.0.1:0", "127.0.0.1:80", ":0", "x"])),
        **_settings(dice),
    }
    if dice.random() < 0.15:
        _damage(dice, document)
    return (json.dumps(document) if dice.random() < 0.2 else documents.dump(document)).encode()


def gate_flags(dice):
    gates = [f"--feature-gates={dice.choice(GATE_NAMES)}={dice.choice(['true', 'true', 'false'])}"]
    emulated = [f"--emulated-version=1.{dice.randint(30, 36)}"]
    return dice.choices([[], gates, emulated, gates + emulated], [20, 4, 1, 1])[0]


def _settings(dice):
    return dice.some(
        0.25,
        parallelism=lambda: dice.mostly([1, 64, 2.0], [0, -1, 1.5, 2**31]),
        percentageOfNodesToScore=lambda: dice.mostly([0, 1, 50, 100], [-1, 101]),
        podInitialBackoffSeconds=lambda: dice.mostly([1, 5], [0, 11]),
        podMaxBackoffSeconds=lambda: dice.mostly([5, 2**40], [0, 2**63]),
        enableProfiling=lambda: dice.choice([True, False]),
        enableContentionProfiling=lambda: dice.choice([True, False]),
        delayCacheUntilActive=lambda: dice.choice([True, False]),
        clientConnection=lambda: dice.some(
            0.5,
            qps=lambda: dice.mostly([0, 0.1, 12.5, -1, 16777217], [1e39]),
            burst=lambda: dice.mostly([0, 7], [-1]),
            contentType=lambda: dice.choice(["", "application/json"]),
        ),
        leaderElection=lambda: dice.some(
            0.5,
            leaderElect=lambda: dice.choice([True, False]),
            leaseDuration=lambda: dice.mostly(["0", "90s", "1.5h", "1h2m3.25s"], ["8s", "-1s", "15", "1d", ""]),
            renewDeadline=lambda: dice.mostly(["0s", "12s", "9000ms"], ["2h", "s"]),
            retryPeriod=lambda: dice.mostly(["1s", "+.5s", "1500us", "7ns"], ["-2s", "1..s"]),
            resourceLock=lambda: dice.mostly(["", "leases"], ["endpoints", "endpointsleases", "x"]),
            resourceName=lambda: dice.choice(["", "lock", "no"]),
        ),
    )


def _profile(dice, name):
    return {
        **dice.mostly([{"schedulerName": name}], [{}, {"schedulerName": ""}, {"schedulerName": "packer"}]),
        **dice.some(0.15, percentageOfNodesToScore=lambda: dice.mostly([0, 30], [101])),
        **dice.some(
            0.6,
            plugins=lambda: dict(dice.several(lambda: _plugin_set(dice), 2)),
            pluginConfig=lambda: [_plugin_config(dice, name) for name in dice.sample(sorted(ARGS), dice.randint(1, 2))],
        ),
    }


def _plugin_set(dice):
    point = dice.choice(["score", "multiPoint", "filter"] * 8 + [*POINTS, *PLACEMENT_POINTS])
    likely = SCORERS if point in ("score", "filter", "multiPoint") and dice.random() < 0.9 else PLUGINS

    def plugin(name):
        return {"name": name, **dice.some(0.6, weight=lambda: dice.mostly([0, 1, 5, 1000], [-1, -50]))}

    return point, dice.some(
        0.6,
        enabled=lambda: [plugin(name) for name in dice.mostly([dice.sample], [_repeating])(likely, dice.randint(1, 3))],
        disabled=lambda: dice.several(lambda: plugin(dice.choice([*PLUGINS, "*"])), 2),
    )


def _repeating(names, count):
    return names[:count] * 2


def _plugin_config(dice, name):
    meta = dice.some(
        0.1,
        kind=lambda: dice.mostly([f"{name}Args"], ["NodeAffinityArgs"]),
        apiVersion=lambda: dice.mostly([f"{GROUP}/v1"], ["v1"]),
    )
    return {"name": dice.mostly([name], [f"{name}Args", "NodeAffinity"]), "args": meta | ARGS[name](dice)}


def _label(dice):
    return dice.mostly(["zone", "lab.example/a_b", "A.b"], ["", "a b", "/a", "a/b/c", "UP/a", "-a", "a" * 64])


def _resources(dice, weights):
    names = dice.mostly([dice.sample], [_repeating])(["cpu", "memory", "lab.example/gpu"], dice.randint(0, 3))
    return [{"name": name, **dice.some(0.7, weight=lambda: dice.mostly(weights, [-1, 2, 101]))} for name in names]


def _shape(dice):
    places = sorted(dice.sample([0, 30, 100], dice.mostly([1, 2, 3], [0])))
    return [{"utilization": dice.mostly([at], [0, 101]), "score": dice.mostly([0, 5, 10], [11, -1])} for at in places]


def _term(dice):
    def expression():
        operator, values = dice.mostly(
            [("In", ["a", ""]), ("NotIn", ["b"]), ("Exists", []), ("DoesNotExist", []), ("Gt", ["3"]), ("Lt", ["07"])],
            [("In", []), ("Exists", ["a"]), ("Gt", ["x"]), ("Lt", ["-1"]), ("Gt", []), ("in", ["a"]), ("In", ["a b"])],
        )
        return {"key": _label(dice), "operator": operator, "values": values}

    def field():
        operator, values = dice.mostly([("In", ["n"]), ("NotIn", ["n"])], [("In", ["a", "b"]), ("Exists", [])])
        return {"key": dice.choice(["metadata.name", "other"]), "operator": operator, "values": values}

    return dice.some(0.6, matchExpressions=lambda: dice.several(expression, 2), matchFields=lambda: [field()])


def _constraint(dice):
    return {
        "maxSkew": dice.mostly([1, 3], [0]),
        "topologyKey": _label(dice),
        "whenUnsatisfiable": dice.mostly(["DoNotSchedule", "ScheduleAnyway"], ["", "Never"]),
        **dice.some(0.2, minDomains=lambda: dice.choice([-1, 2]), nodeTaintsPolicy=lambda: dice.choice(["Honor", "x"])),
        **dice.some(0.05, labelSelector=lambda: dice.choice([{}, {"matchLabels": {"a": "b"}}])),
    }


def _strategy(dice):
    kind = dice.mostly(["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"], ["", "mostAllocated"])
    ratio = 0.9 if kind.startswith("Requested") else 0.1
    return {
        "type": kind,
        **dice.some(0.5, resources=lambda: _resources(dice, [0, 1, 100])),
        **dice.some(ratio, requestedToCapacityRatio=lambda: {"shape": _shape(dice)}),
    }


ARGS = {
    "DefaultPreemption": lambda dice: dice.some(
        0.7,
        minCandidateNodesPercentage=lambda: dice.mostly([0, 100], [101, -1]),
        minCandidateNodesAbsolute=lambda: dice.mostly([0, 1, 500], [-1]),
    ),
    "DynamicResources": lambda dice: (
        dice.some(0.7, filterTimeout=lambda: dice.mostly(["0s", "90s"], ["-1s", 5]))
        | dice.some(0.2, bindingTimeout=lambda: dice.mostly(["1s"], ["0s"]))
    ),
    "InterPodAffinity": lambda dice: dice.some(
        0.5,
        hardPodAffinityWeight=lambda: dice.mostly([0, 100], [101, -1]),
        ignorePreferredTermsOfExistingPods=lambda: True,
    ),
    "NodeAffinity": lambda dice: {
        "addedAffinity": dice.some(
            0.6,
            requiredDuringSchedulingIgnoredDuringExecution=lambda: {
                "nodeSelectorTerms": dice.several(lambda: _term(dice), 2)
            },
            preferredDuringSchedulingIgnoredDuringExecution=lambda: [
                {"weight": dice.choice([0, 1, 500, -1]), "preference": _term(dice)}
            ],
        )
    },
    "NodeResourcesBalancedAllocation": lambda dice: {"resources": _resources(dice, [0, 1])},
    "NodeResourcesFit": lambda dice: dice.some(
        0.6,
        scoringStrategy=lambda: _strategy(dice),
        ignoredResources=lambda: [_label(dice)],
        ignoredResourceGroups=lambda: [dice.mostly(["lab.example"], ["a/b", ""])],
    ),
    "PodTopologySpread": lambda dice: {
        "defaultingType": dice.mostly(["List"], ["", "System", "list"]),
        "defaultConstraints": dice.several(lambda: _constraint(dice), 2),
    },
    "VolumeBinding": lambda dice: (
        dice.some(0.7, bindTimeoutSeconds=lambda: dice.mostly([0, 30], [-1]))
        | dice.some(0.15, shape=lambda: _shape(dice))
    ),
    "NodeName": lambda dice: {"anything": [1, "goes"]},
    "Coscheduling": lambda dice: {"permitWaitingTimeSeconds": 10},
}


def _extender(dice):
    def managed():
        name = dice.mostly([f"lab.example/w{dice.randrange(9)}"], ["cpu", "kubernetes.io/x", "requests.a/b", "a b/c"])
        return {"name": name, "ignoredByScheduler": dice.random() < 0.5}

    return {
        "urlPrefix": "http://127.0.0.1:1",
        **dice.some(0.8, weight=lambda: dice.mostly([1, 5], [0, -1])),
        **dice.some(
            0.35,
            prioritizeVerb=lambda: "rank",
            bindVerb=lambda: "bind",
            enableHTTPS=lambda: True,
            httpTimeout=lambda: dice.mostly(["0s", "90s"], [30]),
            tlsConfig=lambda: dice.mostly(
                [{"insecure": True}, {"certData": "YWJj"}], [{"caData": "YWJj"}, {"caData": "!"}]
            ),
            managedResources=lambda: dice.several(managed, 2),
        ),
    }


def _damage(dice, document):
    """Give one value anywhere another type, or misspell its key."""

    def places(owner):
        for key in list(owner) if isinstance(owner, dict) else range(len(owner)):
            yield owner, key
            if isinstance(owner[key], dict | list):
                yield from places(owner[key])

    owner, key = dice.choice(list(places(document)))
    if isinstance(key, str) and dice.random() < 0.3:
        owner[dice.choice([key.lower(), key.capitalize(), f"{key}s"])] = owner.pop(key)
    else:
        owner[key] = dice.choice([None, None, "", "1", 0, 1.5, True, [], {}, [None], ["a"], {"a": 1}])


BOOLS = ["true", "false", "True", "FALSE", "1", "0", "t", "F"]
FLAG_VALUES = {
    "leader-elect": BOOLS,
    "profiling": BOOLS,
    "contention-profiling": BOOLS,
    "permit-port-sharing": BOOLS,
    "kube-api-qps": ["12.5", "100", "1e2", ".1", "0", "-1", "0x1p4", "1_0", "33.333333333"],
    "kube-api-burst": ["40", "0x10", "010", "+7", "1_000", "0b11", "0"],
    "kube-api-content-type": ["application/json", ""],
    "leader-elect-lease-duration": ["1m", "90s", "1.5h", "45000ms"],
    "leader-elect-renew-deadline": ["12s", "0.2m", "8s500ms"],
    "leader-elect-retry-period": ["1s", "2500ms", "1500µs"],
    "leader-elect-resource-lock": ["leases"],
    "leader-elect-resource-name": [
        "no",
        "0644",
        "1e3",
        "null",
        "a: b #c",
        "kube-scheduler",
        "--profiling",
        "$(x)",
        "é",
    ],
    "leader-elect-resource-namespace": ["kube-system", "on", "~", "2001-01-01", "[a]", "it's"],
    "lock-object-name": ["old-lock", "12"],
    "lock-object-namespace": ["old", "y"],
    "pod-max-in-unschedulable-pods-duration": ["2m"],
    "vmodule": ["schedule_one=2"],
    "tls-min-version": ["VersionTLS12"],
    "feature-gates": ["ContextualLogging=true", "AllAlpha=false"],
    "logtostderr": BOOLS,
}
ODD_WORDS = [[""], ["-v", "3"], ["-v4"], ["--v=1"], ["-test.v"]]
WRONG_WORDS = [["--port=0"], ["stray"], ["--profiling", "false"], ["--kube-api-burst=1.5"], ["-x"], ["---v"]]


def command_line(dice, minor):
    names = [name for name in FLAG_VALUES if minor == 25 or not name.startswith(("lock-", "logto"))]
    groups = [_spelt(dice, name, dice.choice(FLAG_VALUES[name])) for name in dice.choices(names, k=dice.randint(0, 10))]
    groups += [dice.mostly(ODD_WORDS, WRONG_WORDS), _spelt(dice, "kubeconfig", "/dev/null")]
    dice.shuffle(groups)
    return [word for group in groups for word in group] + dice.mostly([[]], [["--"]])


def _spelt(dice, name, value):
    flag = "--" + (name.replace("-", "_") if dice.random() < 0.2 else name)
    if dice.random() < 0.6:
        return [f"{flag}={value}"]
    return [flag] if FLAG_VALUES.get(name) is BOOLS else [flag, value]
