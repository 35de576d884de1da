"""Configs and flags with the verdicts of the real binaries, against which test_binaries.py checks these very rows."""

from typing import NamedTuple

from tests.kube.config.pods import HEAD, config

ALL = range(25, 100)
JSON_HEAD = '{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"'


class Case(NamedTuple):
    text: str | bytes
    refusal: str = ""  # words that the binary and labctl both say
    minors: range = ALL
    flags: tuple[str, ...] = ()

    @property
    def data(self):
        return self.text if isinstance(self.text, bytes) else self.text.encode()


def shared(name):
    """Without the path of a kubeconfig, which the binary would try to read."""
    return config(name).replace(b"/etc/kubernetes/scheduler.conf", b"/dev/null")


def plugins(text):
    return f"{HEAD}profiles: [{{plugins: {{{text}}}}}]"


def args(name, text):
    return f"{HEAD}profiles: [{{pluginConfig: [{{name: {name}, args: {{{text}}}}}]}}]"


ACCEPTED_FILES = """minimal json-tab-indented most-allocated-two-profiles kubespray-durations-and-extender
    score-weight-zero multi-document-second-ignored args-for-misspelt-plugin disable-misspelt-plugin
    only-custom-profile no-kubeconfig"""
SHAPE = "shape: [{utilization: 0, score: 1}]"

STRAY_RATIO = "scoringStrategy: {type: MostAllocated, requestedToCapacityRatio: {shape: [{score: 1}]}}"
CASES = {
    **{name: Case(shared(name)) for name in ACCEPTED_FILES.split()},
    "empty": Case("", "Object 'Kind' is missing"),
    "no apiVersion": Case("kind: KubeSchedulerConfiguration", "Object 'apiVersion' is missing"),
    "another kind": Case("apiVersion: v1\nkind: Pod", 'no kind "Pod" is registered for version "v1"'),
    "v1beta3, old": Case(shared("v1beta3"), minors=range(25, 26)),
    "v1beta3, new": Case(shared("v1beta3"), "is registered for version", range(29, 100)),
    "bind address": Case(shared("v1beta2-bind-addresses"), "must be empty or with an explicit 0 port", range(25, 26)),
    "case": Case(shared("unknown-field-metadata-and-case"), 'unknown field "percentageofNodesToScore"'),
    "percentage": Case(shared("percentage-out-of-range"), "percentageOfNodesToScore: Invalid value: 101: not in valid"),
    "removed plugin": Case(shared("removed-plugin-name"), 'ScorePlugin "NodeResourcesMostAllocated" does not exist'),
    "foreign plugin": Case(shared("out-of-tree-plugin"), 'PreFilterPlugin "Coscheduling" does not exist'),
    "UTF-16": Case(HEAD.encode("utf-16")),
    "BOM and CRLF": Case(HEAD.replace("\n", "\r\n").encode("utf-8-sig")),
    "a marker after comments": Case(f"# a note\n%YAML 1.1\n--- # the start\n{HEAD}...\n"),
    "an empty first document": Case(f"---\n---\n{HEAD}", "Object 'Kind' is missing"),
    "nonsense in the second document": Case(f"{HEAD}---\n: : ["),
    "anchors": Case(f"{HEAD}profiles:\n- &p {{schedulerName: a}}\n- {{schedulerName: b, plugins: {{}}}}"),
    "a merge key": Case(f"{HEAD}leaderElection: {{<<: {{leaderElect: off}}, leaseDuration: 1s}}"),
    "a key beside its merge": Case(
        f"{HEAD}leaderElection: {{<<: {{leaderElect: no}}, leaderElect: no}}", "already set"
    ),
    "a repeated key": Case(f"{HEAD}parallelism: 1\nparallelism: 2", 'key "parallelism" already set in map'),
    "a repeated key in JSON": Case(JSON_HEAD + ', "parallelism": 1, "parallelism": 2}', '"parallelism"'),
    "1.0 in YAML": Case(f"{HEAD}parallelism: 1.0"),
    "1.0 in JSON": Case(JSON_HEAD + ', "parallelism": 1.0}', "cannot unmarshal number 1.0"),
    "NaN in JSON": Case(JSON_HEAD + ', "clientConnection": {"qps": NaN}}', "json parse error"),
    "flow YAML": Case(JSON_HEAD + ", parallelism: 1}", "json parse error"),
    "octal and hex": Case(f"{HEAD}parallelism: 0x10\npercentageOfNodesToScore: 0144"),
    "no is a boolean": Case(f"{HEAD}profiles: [{{schedulerName: no}}]", "cannot unmarshal bool into Go struct field"),
    "a quoted number": Case(f"{HEAD}parallelism: '1'", "cannot unmarshal string into Go struct field"),
    "past int32": Case(f"{HEAD}parallelism: 3000000000", "cannot unmarshal number 3000000000"),
    "no unit": Case(f"{HEAD}leaderElection: {{leaseDuration: '15'}}", 'time: missing unit in duration "15"'),
    "a null duration": Case(f"{HEAD}leaderElection:\n  leaseDuration:", 'time: invalid duration ""'),
    "a short lease": Case(f"{HEAD}leaderElection: {{leaseDuration: 9s}}", "must be greater than"),
    "a short lease, unused": Case(f"{HEAD}leaderElection: {{leaseDuration: 1s}}", flags=("--leader-elect=false",)),
    "old lock": Case(f"{HEAD}leaderElection: {{resourceLock: endpointsleases}}", minors=range(25, 26)),
    "old lock, new": Case(f"{HEAD}leaderElection: {{resourceLock: endpointsleases}}", 'be "leases"', range(29, 100)),
    "backoff": Case(f"{HEAD}podInitialBackoffSeconds: 11", "podMaxBackoffSeconds: Invalid value: 10: must be greater"),
    "unnamed profiles": Case(f"{HEAD}profiles: [{{}}, {{schedulerName: a}}]", "profiles[0].schedulerName: Required"),
    "twin profiles": Case(f"{HEAD}profiles: [{{schedulerName: a}}, {{schedulerName: a}}]", "Duplicate value"),
    "a profile's percentage": Case(
        f"{HEAD}profiles: [{{percentageOfNodesToScore: 5}}]", "unknown field", range(25, 26)
    ),
    "no binder": Case(plugins("bind: {disabled: [{name: '*'}]}"), "at least one bind plugin is needed"),
    "no sorter": Case(plugins("multiPoint: {disabled: [{name: PrioritySort}]}"), "only one queue sort plugin required"),
    "wrong point": Case(plugins("score: {enabled: [{name: NodeName}]}"), '"NodeName" does not extend ScorePlugin'),
    "twice": Case(plugins("filter: {enabled: [{name: NodeName}, {name: NodeName}]}"), "already registered as"),
    "negative weight": Case(plugins("score: {enabled: [{name: ImageLocality, weight: -1}]}"), "could overflow"),
    "withdrawn": Case(plugins("filter: {enabled: [{name: EBSLimits}]}"), "was invalid in version", range(31, 100)),
    "misspelt argument": Case(args("NodeResourcesFit", "scoringstrategy: {}"), "unknown field"),
    "another's arguments": Case(args("NodeAffinity", "kind: VolumeBindingArgs"), "were not of type NodeAffinityArgs"),
    "no strategy": Case(args("NodeResourcesFit", "scoringStrategy: {}"), 'type: Unsupported value: ""'),
    "no ratio": Case(
        args("NodeResourcesFit", "scoringStrategy: {type: RequestedToCapacityRatio}"), "nil pointer", range(25, 36)
    ),
    "no ratio, checked": Case(
        args("NodeResourcesFit", "scoringStrategy: {type: RequestedToCapacityRatio}"),
        "must be specified",
        range(36, 100),
    ),
    "a stray ratio": Case(args("NodeResourcesFit", STRAY_RATIO), minors=range(25, 36)),
    "a stray ratio, checked": Case(args("NodeResourcesFit", STRAY_RATIO), "must be nil when type", range(36, 100)),
    "binding timeout, gate off": Case(args("DynamicResources", "bindingTimeout: 1m"), "is disabled", range(35, 36)),
    "binding timeout": Case(args("DynamicResources", "bindingTimeout: 1m"), minors=range(36, 100)),
    "a short binding timeout": Case(
        args("DynamicResources", "bindingTimeout: 1ms"), "at least 1 second", range(36, 100)
    ),
    "a gate that another needs": Case(
        HEAD, "depends on features that are disabled", range(36, 37), ("--feature-gates=NodeDeclaredFeatures=false",)
    ),
    "a removed gate": Case(HEAD, "unrecognized feature gate", flags=("--feature-gates=EvenPodsSpread=true",)),
    "a stable gate": Case(HEAD, minors=range(25, 26), flags=("--feature-gates=CSIMigration=true",)),
    "every alpha gate": Case(HEAD, flags=("--feature-gates=AllAlpha=true,AllBeta=true",)),
    "balance": Case(args("NodeResourcesBalancedAllocation", "resources: [{name: cpu, weight: 2}]"), "must be 1"),
    "constraints": Case(
        args("PodTopologySpread", "defaultConstraints: [{}]"), "when .defaultConstraints are not empty"
    ),
    "affinity weight": Case(args("InterPodAffinity", "hardPodAffinityWeight: 101"), "not in valid range [0, 100]"),
    "shape, gate off": Case(args("VolumeBinding", SHAPE), "unexpected field `shape`"),
    "shape, gate on": Case(
        args("VolumeBinding", SHAPE), flags=("--feature-gates=AllAlpha=true",), minors=range(25, 34)
    ),
    "two binders": Case(f"{HEAD}extenders: [{{bindVerb: a}}, {{bindVerb: b}}]", "only one extender can implement bind"),
    "managed cpu": Case(f"{HEAD}extenders: [{{managedResources: [{{name: cpu}}]}}]", "invalid extended resource name"),
    "bytes as a list": Case(f"{HEAD}extenders: [{{tlsConfig: {{certData: [1, 255], caData: []}}}}]"),
    "no PEM": Case(f"{HEAD}extenders: [{{tlsConfig: {{caData: YWJj}}}}]", "unable to parse bytes as PEM block"),
    "unknown flag": Case(HEAD, "unknown flag: --nope", flags=("--nope",)),
    "removed flag": Case(HEAD, "unknown flag: --logtostderr", range(29, 100), ("--logtostderr",)),
    "shorthand": Case(HEAD, "unknown shorthand flag: 'k' in -kubeconfig", flags=("-kubeconfig=x",)),
    "three dashes": Case(HEAD, "bad flag syntax: ---v", flags=("---v",)),
    "a boolean's value apart": Case(HEAD, 'does not take any arguments, got ["false"]', flags=("--profiling", "false")),
    "after --": Case(HEAD, "does not take any arguments", flags=("--", "--v=2")),
    "no value": Case(HEAD, "flag needs an argument: --kube-api-qps", flags=("--kube-api-qps",)),
    "yes": Case(HEAD, 'invalid argument "yes" for "--profiling" flag: strconv.ParseBool', flags=("--profiling=yes",)),
    "an earlier bad value": Case(HEAD, "strconv.ParseInt", flags=("--kube-api-burst=x", "--kube-api-burst=1")),
    "vmodule": Case(HEAD, "does not have the pattern=N format", flags=("--vmodule=a",)),
    "a gate's value": Case(HEAD, "missing bool value for AllBeta", flags=("--feature-gates=AllBeta",)),
    "a locked gate": Case(HEAD, "locked to true", range(33, 100), ("--feature-gates=SidecarContainers=false",)),
    "a future gate": Case(HEAD, "unrecognized feature gate", range(25, 32), ("--feature-gates=PodLevelResources=1",)),
    "a component's gate": Case(HEAD, minors=range(31, 100), flags=("--feature-gates=kube:AllBeta=true",)),
    "emulating too far": Case(HEAD, "emulation version", range(31, 100), ("--emulated-version=1.29",)),
}
