"""The fields of a KubeSchedulerConfiguration, with their Go types and their constant defaults."""

from typing import Any, Literal

import msgspec

from labctl.kube.config.registry import PLACEMENT_POINTS, POINTS
from labctl.kube.versions.ranges import ALWAYS, since, until

GROUP = "kubescheduler.config.k8s.io"
KIND = "KubeSchedulerConfiguration"
VERSIONS = {"v1": ALWAYS, "v1beta3": until(28), "v1beta2": until(27)}

Scalar = Literal["bool", "int32", "int64", "float32", "string", "duration", "bytes", "any"]
ZEROS: dict[str, Any] = {"bool": False, "int32": 0, "int64": 0, "float32": 0, "string": "", "duration": "0s"}


class Struct(msgspec.Struct, frozen=True):
    """A Go struct type. `span` has the minor versions in which it exists."""

    name: str
    fields: dict[str, "Field"]
    core: bool = False  # a type of the core API, which keeps its JSON names in /configz
    span: range = ALWAYS


class Many(msgspec.Struct, frozen=True):
    """A Go slice type."""

    item: "Type"


class Map(msgspec.Struct, frozen=True):
    """A Go map type with string keys."""

    item: "Type"


Type = Scalar | Struct | Many | Map


class Field(msgspec.Struct, frozen=True):
    type: Type
    absent: Any = None  # the default for a missing or null field. None leaves the field out
    zero: Any = None  # the default for 0, "" or [], in a field where Go cannot tell those from a missing value
    span: range = ALWAYS

    def since(self, minor: int) -> "Field":
        return msgspec.structs.replace(self, span=since(minor))


def pointer(type: Type, default: Any = None) -> Field:
    """Describe a Go pointer field, which gets the default only if it is missing."""
    return Field(type, absent=default)


def value(type: Type, default: Any = None) -> Field:
    """Describe a non-pointer Go field, which gets the default if it is missing or zero."""
    if isinstance(type, Struct):
        return Field(type, absent={})
    return Field(type, ZEROS.get(type) if isinstance(type, str) else default, default)


def struct(go_name: str, /, *, core: bool = False, span: range = ALWAYS, **fields: Field | Type) -> Struct:
    return Struct(go_name, {key: f if isinstance(f, Field) else value(f) for key, f in fields.items()}, core, span)


_STRINGS = Many("string")
_EXPRESSIONS = Many(struct("Requirement", core=True, key="string", operator="string", values=_STRINGS))
_TERM = struct("NodeSelectorTerm", core=True, matchExpressions=_EXPRESSIONS, matchFields=_EXPRESSIONS)
_NODE_AFFINITY = struct(
    "NodeAffinity",
    core=True,
    requiredDuringSchedulingIgnoredDuringExecution=pointer(
        struct("NodeSelector", core=True, nodeSelectorTerms=Many(_TERM))
    ),
    preferredDuringSchedulingIgnoredDuringExecution=Many(
        struct("PreferredSchedulingTerm", core=True, weight="int32", preference=_TERM)
    ),
)
_CONSTRAINT = struct(
    "TopologySpreadConstraint",
    core=True,
    maxSkew="int32",
    topologyKey="string",
    whenUnsatisfiable="string",
    labelSelector=pointer(struct("LabelSelector", core=True, matchLabels=Map("string"), matchExpressions=_EXPRESSIONS)),
    minDomains=pointer("int32"),
    nodeAffinityPolicy=pointer("string"),
    nodeTaintsPolicy=pointer("string"),
    matchLabelKeys=_STRINGS,
)
_SHAPE = Many(struct("UtilizationShapePoint", utilization="int32", score="int32"))
_RESOURCES = value(
    Many(struct("ResourceSpec", name="string", weight=value("int64", 1))), [{"name": "cpu"}, {"name": "memory"}]
)
_STRATEGY = struct(
    "ScoringStrategy",
    type="string",
    resources=_RESOURCES,
    requestedToCapacityRatio=pointer(struct("RequestedToCapacityRatioParam", shape=_SHAPE)),
)

ARGS = {
    args.name: args
    for args in (
        struct(
            "DefaultPreemptionArgs",
            minCandidateNodesPercentage=pointer("int32", 10),
            minCandidateNodesAbsolute=pointer("int32", 100),
        ),
        struct(
            "DynamicResourcesArgs",
            span=since(34),
            filterTimeout=pointer("duration"),
            bindingTimeout=pointer("duration").since(35),
        ),
        struct(
            "InterPodAffinityArgs",
            hardPodAffinityWeight=pointer("int32", 1),
            ignorePreferredTermsOfExistingPods=value("bool").since(27),
        ),
        struct("NodeAffinityArgs", addedAffinity=pointer(_NODE_AFFINITY)),
        struct("NodeResourcesBalancedAllocationArgs", resources=_RESOURCES),
        struct(
            "NodeResourcesFitArgs",
            ignoredResources=_STRINGS,
            ignoredResourceGroups=_STRINGS,
            scoringStrategy=pointer(_STRATEGY, {"type": "LeastAllocated"}),
        ),
        struct("PodTopologySpreadArgs", defaultConstraints=Many(_CONSTRAINT), defaultingType=value("string", "System")),
        # Even an empty shape is an error when its feature gate is off, so an empty list must be kept.
        struct("VolumeBindingArgs", bindTimeoutSeconds=pointer("int64", 600), shape=Field(_SHAPE, zero=[])),
    )
}

_PLUGINS = Many(struct("Plugin", name="string", weight=pointer("int32")))
_PLUGIN_SET = value(struct("PluginSet", enabled=_PLUGINS, disabled=_PLUGINS))
PLUGIN_CONFIG = struct("PluginConfig", name="string", args="any")
_PROFILE = struct(
    "KubeSchedulerProfile",
    schedulerName=pointer("string"),
    percentageOfNodesToScore=pointer("int32").since(26),
    plugins=Struct(
        "Plugins",
        dict.fromkeys((*POINTS, "multiPoint"), _PLUGIN_SET)
        | {"preEnqueue": _PLUGIN_SET.since(26)}
        | dict.fromkeys(PLACEMENT_POINTS, _PLUGIN_SET.since(36)),
    ),
    pluginConfig=Many(PLUGIN_CONFIG),
)
_TLS = struct(
    "ExtenderTLSConfig",
    insecure="bool",
    serverName="string",
    certFile="string",
    keyFile="string",
    caFile="string",
    certData="bytes",
    keyData="bytes",
    caData="bytes",
)
_EXTENDER = struct(
    "Extender",
    urlPrefix="string",
    filterVerb="string",
    preemptVerb="string",
    prioritizeVerb="string",
    weight="int64",
    bindVerb="string",
    enableHTTPS="bool",
    tlsConfig=pointer(_TLS),
    httpTimeout=value("duration", "5s"),
    nodeCacheCapable="bool",
    managedResources=Many(struct("ExtenderManagedResource", name="string", ignoredByScheduler="bool")),
    ignorable="bool",
)
CONFIGURATION = struct(
    KIND,
    parallelism=pointer("int32", 16),
    leaderElection=struct(
        "LeaderElectionConfiguration",
        leaderElect=pointer("bool", True),
        leaseDuration=value("duration", "15s"),
        renewDeadline=value("duration", "10s"),
        retryPeriod=value("duration", "2s"),
        resourceLock=value("string", "leases"),
        resourceName=value("string", "kube-scheduler"),
        resourceNamespace=value("string", "kube-system"),
    ),
    clientConnection=struct(
        "ClientConnectionConfiguration",
        kubeconfig="string",
        acceptContentTypes="string",
        contentType=value("string", "application/vnd.kubernetes.protobuf"),
        qps=value("float32", 50),
        burst=value("int32", 100),
    ),
    healthzBindAddress=pointer("string"),
    metricsBindAddress=pointer("string"),
    enableProfiling=pointer("bool", True),
    enableContentionProfiling=pointer("bool"),
    percentageOfNodesToScore=pointer("int32", 0),
    podInitialBackoffSeconds=pointer("int64", 1),
    podMaxBackoffSeconds=pointer("int64", 10),
    profiles=value(Many(_PROFILE), [{}]),
    extenders=Many(_EXTENDER),
    delayCacheUntilActive=value("bool").since(28),
)
BIND_ADDRESSES = ("healthzBindAddress", "metricsBindAddress")  # in files of v1beta2 only


def versions(minor: int) -> list[str]:
    return [version for version, span in VERSIONS.items() if minor in span]


def args_type(plugin: str, minor: int) -> Struct | None:
    found = ARGS.get(f"{plugin}Args")
    return found if found and minor in found.span else None


def field_types() -> dict[str, Type]:
    """Return the type of every field at any depth, keyed by the field's name without its path."""
    found: dict[str, Type] = {"apiVersion": "string", "kind": "string"}
    waiting: list[Type] = [CONFIGURATION, *ARGS.values()]
    for type in waiting:
        if isinstance(type, Struct):
            found |= {key: field.type for key, field in type.fields.items()}
            waiting += [field.type for field in type.fields.values()]
        elif not isinstance(type, str):
            waiting.append(type.item)
    return found
