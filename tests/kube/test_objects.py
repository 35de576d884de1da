import pytest

from labctl.cluster.files import read
from labctl.cluster.files.loading import collect
from labctl.common.errors import InputError
from labctl.kube import admission
from labctl.kube.objects import quantity
from labctl.kube.objects.resources import pod_requests
from labctl.kube.versions import releases
from tests.scheduler.build import cluster, container, make, node, pod
from tests.scheduler.refused import BAD_SPECS


@pytest.mark.parametrize(
    ("text", "milli", "whole"),
    [
        ("500m", 500, 1),
        (0.1, 100, 1),
        (2, 2000, 2),
        (".5", 500, 1),
        ("0.0001", 1, 1),
        ("100n", 1, 1),
        ("1.5Ki", 1_536_000, 1536),
        ("12e3", 12_000_000, 12_000),
        ("1E", 10**21, 10**18),
        ("1E-2", 10, 1),
        ("+3k", 3_000_000, 3000),
    ],
)
def test_quantities_round_up(text, milli, whole):
    assert (quantity.milli(text), quantity.value(text)) == (milli, whole)


@pytest.mark.parametrize("text", ["", "1K", "1gi", "1 Gi", "NaN", "1e", "Mi", "1e999999999", "\uff11", "1.2.3"])
def test_other_text_is_no_quantity(text):
    with pytest.raises(InputError, match="is not a quantity"):
        quantity.milli(text)


def refusal(objects):
    with pytest.raises(InputError) as caught:
        cluster(objects)
    return str(caught.value)


@pytest.mark.parametrize(("spec", "words"), BAD_SPECS.values(), ids=BAD_SPECS)
def test_a_bad_pod_is_refused_with_the_file_the_object_and_the_field(spec, words):
    classes = [make("PriorityClass", "other", value=1), make("RuntimeClass", "other", handler="runc")]
    message = refusal([*classes, pod("web", **spec)])
    assert message.startswith("test.yaml: Pod default/web: spec")
    assert words in message


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([node("a"), node("a")], "Node a: metadata.name: another object of this kind has the same name"),
        ([pod("a"), pod("a")], "Pod default/a: metadata.name: another"),
        ([node("a", cpu="four")], 'Node a: status.allocatable.cpu: "four" is not a quantity'),
        ([node("a", taint=[])], 'Node a: spec: unknown field "taint" (did you mean "taints"?)'),
        ([node("a", taints=[{"key": "k"}])], "Node a: spec.taints[0]: missing required field effect"),
        ([pod("a") | {"nodeSelector": {}}], 'Pod default/a: unknown field "nodeSelector": it belongs at another level'),
        ([pod("a", toleration=[])], 'Pod default/a: spec: unknown field "toleration"'),
        ([pod("a", metadata={"label": {}})], 'Pod default/a: metadata: unknown field "label"'),
        ([{"kind": "Pod", "metadata": {}}], "Pod with no name: metadata: missing required field name"),
        ([make("Service", "s", spec={"selector": ["a"]})], "Service default/s: spec.selector: expected object"),
        ([make("PodDisruptionBudget", "b", spec={"minAvailable": "half"})], "default/b: spec.minAvailable"),
        ([pod("a", cpu="5E")], 'requests.cpu: "5E" is too large'),
    ],
)
def test_other_bad_objects(objects, words):
    message = refusal(objects)
    assert message.startswith("test.yaml: ")
    assert words in message


def test_a_late_error_names_its_own_file():
    files = [("a.yaml", [pod("a", priorityClassName="hihg")]), ("b.yaml", [make("PriorityClass", "high", value=1)])]
    with pytest.raises(InputError, match=r'^a\.yaml: Pod default/a: .*did you mean "high"'):
        read.read_files(files, releases.DEFAULT)


def test_pods_with_one_generate_name_get_different_names():
    unnamed = pod("") | {"metadata": {"generateName": "job-"}}
    assert [key[:12] for key in cluster([unnamed, unnamed]).pods] == ["default/job-"] * 2


def test_too_many_nodes(monkeypatch):
    monkeypatch.setattr(collect, "MOST_NODES", 2)
    assert "Node c: there are more than 2" in refusal([node("a"), node("b"), node("c")])


def test_what_does_not_bear_on_scheduling_is_passed_over():
    knative = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "s"}, "spec": 1}
    longhorn = node("a") | {"apiVersion": "longhorn.io/v1beta2"}
    nulls = pod("p", tolerations=None, affinity={"podAffinity": None}, metadata={"labels": None}, fromTheFuture=1)
    done = pod("done", nodeName="a", status={"phase": "Succeeded"})
    read = cluster([knative, longhorn, node("a"), {"kind": "ConfigMap"}, nulls, done])
    assert (list(read.nodes), list(read.pods), read.objects["Service"]) == (["a"], ["default/p"], {})


def test_pods_that_differ_only_in_ways_that_cannot_matter_share_a_template():
    def running(name, on):
        volume = {"name": f"kube-api-access-{name}"}
        own = {"hostname": name, "containers": [container(1, args=[name], volumeMounts=[volume])]}
        return pod(name, app="web", nodeName=on, volumes=[volume | {"projected": {}}], **own)

    a, b, c = cluster([running("a", "n1"), running("b", "n2"), pod("c", app="db", volumes=[])]).pods.values()
    assert a.template is b.template
    assert c.template is not a.template
    assert c.template.spec is a.template.spec


def test_a_stored_pod_is_not_admitted_again():
    limits = make("LimitRange", "l", spec={"limits": [{"type": "Container", "default": {"cpu": 2}}]})
    stored = pod("old", cpu=None, metadata={"uid": "1"}, priorityClassName="gone", priority=7, runtimeClassName="gone")
    old, new = (each.template for each in cluster([limits, stored, pod("new", cpu=None)]).pods.values())
    assert (old.priority, old.demand.requests, new.demand.requests) == (7, {}, {"cpu": 2000})


@pytest.mark.parametrize(("release", "milli"), [("1.25", 3000), ("1.29", 4000)])
def test_sidecars_add_where_the_release_has_them(release, milli):
    inits = [container(1, "sidecar", restartPolicy="Always"), container(3, "setup")]
    admitted = admission.admit(pod("p", cpu=2, initContainers=inits), lambda kind: [], releases.named(release))
    assert pod_requests(admitted, releases.named(release)) == {"cpu": milli}


def test_admission_leaves_its_argument_alone():
    given = pod("p", containers=[container(resources={"limits": {"cpu": 1}})])
    admitted = admission.admit(given, lambda kind: [], releases.DEFAULT)
    assert admitted["spec"]["containers"][0]["resources"]["requests"] == {"cpu": 1}
    assert given == pod("p", containers=[container(resources={"limits": {"cpu": 1}})])


def test_topology_labels_overwrite_the_pods_own_and_bring_no_others():
    given = pod("p", metadata={"labels": {"zone": "mine", "app": "web"}})
    labelled = admission.with_topology_labels(given, node("n", labels={"zone": "a", "rack": "1"}), ["zone", "region"])
    assert labelled["metadata"]["labels"] == {"zone": "a", "app": "web"}
