import json

import pytest

from labctl.common.errors import InputError, TargetError
from labctl.kube import config
from labctl.kube.component import startup
from labctl.kube.config import standalone
from labctl.kube.encoding import gotext
from labctl.kube.versions.releases import DEFAULT, RELEASES
from tests.kube.config import cases, pods
from tests.kube.config.pods import HEAD

OLDEST = RELEASES["1.25"]


def parse(text, release=DEFAULT, **options):
    return config.parse(text.encode(), release, "test.yaml", **options)


def start(data, *flags, release=DEFAULT):
    pod = startup.read_static_pod(pods.pod("--config=/etc/kubernetes/scheduler.conf", *flags), "manifest")
    return startup.configured(pod, lambda path: data, release)


def named(plugins):
    return [{name: weight} if weight else name for name, weight in plugins]


@pytest.mark.parametrize("case", cases.CASES.values(), ids=list(cases.CASES))
def test_verdict(case):
    for release in (release for release in RELEASES.values() if release.minor in case.minors):
        if case.refusal:
            with pytest.raises(InputError) as refusal:
                start(case.data, *case.flags, release=release)
            assert case.refusal in str(refusal.value)
        else:
            assert start(case.data, *case.flags, release=release).profiles


@pytest.mark.parametrize(
    ("version", "table"),
    [("v1", "v1AfterMultiPointExpansion"), ("v1beta3", "v1AfterMultiPointExpansion"), ("v1beta2", "v1beta2")],
)
def test_default_plugins_of_1_25(version, table):
    tables = pods.load((pods.INPUTS.parent / "default-plugins-1.25.yaml").read_bytes())
    (profile,) = parse(HEAD.replace("/v1", f"/{version}"), OLDEST).profiles
    assert {point: named(plugins) for point, plugins in profile.plugins.items() if plugins} == tables[table]
    assert named(profile.multi_point) == ([] if version == "v1beta2" else tables["v1"]["multiPoint"])
    assert profile.args == tables["pluginArgs"]


def test_a_plugin_named_at_its_point_runs_first_and_with_that_weight():
    text = cases.plugins(
        "score: {enabled: [{name: Mine, weight: 7}, {name: ImageLocality, weight: 4}],"
        " disabled: [{name: NodeAffinity}]},"
        " multiPoint: {enabled: [{name: TaintToleration}], disabled: [{name: VolumeBinding}]}"
    )
    (profile,) = parse(text, extra_plugins={"Mine": {"score"}}).profiles
    assert profile.plugins["score"] == [
        ("ImageLocality", 4),
        ("TaintToleration", 1),
        ("NodeResourcesFit", 1),
        ("PodTopologySpread", 2),
        ("InterPodAffinity", 2),
        ("NodeResourcesBalancedAllocation", 1),
        ("Mine", 7),
    ]
    assert ("NodeAffinity", 0) in profile.plugins["filter"]


def test_1_25_repeats_the_last_of_three_overrides():
    text = cases.plugins("score: {enabled: [{name: NodeAffinity}, {name: ImageLocality}, {name: InterPodAffinity}]}")
    old, new = ([name for name, _ in parse(text, r).profiles[0].plugins["score"]] for r in (OLDEST, DEFAULT))
    assert new[:3] == ["NodeAffinity", "ImageLocality", "InterPodAffinity"]
    assert (old[:3], old[-1]) == (["NodeAffinity", "InterPodAffinity", "InterPodAffinity"], "ImageLocality")


@pytest.mark.parametrize(
    ("flags", "has_claims"),
    [((), True), (("--emulated-version=1.33",), False), (("--feature-gates=DynamicResourceAllocation=false",), False)],
)
def test_gates_change_the_default_plugins(flags, has_claims):
    effective = start(HEAD.encode(), *flags)
    assert ("DynamicResources" in dict(effective.profiles[0].multi_point)) == has_claims
    assert effective.feature_gates.get("DynamicResourceAllocation", True) == has_claims


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("score-weight-zero", "weight 0, which acts as 1"),
        ("multi-document-second-ignored", "the second is ignored"),
        ("args-for-misspelt-plugin", 'did you mean "NodeResourcesFit"'),
        ("disable-misspelt-plugin", 'did you mean "ImageLocality"'),
        ("only-custom-profile", "ordinary pods would stay Pending"),
        ("no-kubeconfig", "clientConnection.kubeconfig is not set"),
        ("kubespray-durations-and-extender", "cannot predict"),
    ],
)
def test_warning(name, advice):
    (warning,) = standalone.check(pods.config(name), name, DEFAULT).warnings
    assert advice in warning


@pytest.mark.parametrize(
    ("name", "cure"),
    [
        ("v1beta3", "use apiVersion kubescheduler.config.k8s.io/v1"),
        ("v1beta2-bind-addresses", "remove healthzBindAddress"),
        ("removed-plugin-name", "set scoringStrategy.type to MostAllocated"),
        ("unknown-field-metadata-and-case", 'did you mean "percentageOfNodesToScore"'),
        ("out-of-tree-plugin", "the stock image has no such plugin"),
    ],
)
def test_a_refusal_names_the_cure(name, cure):
    assert cure in standalone.check(pods.config(name), name, DEFAULT).error


def test_renewal_must_outlast_a_jittered_retry():
    assert parse(f"{HEAD}leaderElection: {{renewDeadline: 2401ms}}").warnings == []
    with pytest.raises(InputError, match="JitterFactor"):
        parse(f"{HEAD}leaderElection: {{renewDeadline: 2400ms}}")


def test_a_recorded_configz():
    recorded = json.loads((pods.INPUTS / "configz-1.34.3.json").read_text())
    written = config.parse(pods.config("minimal") + b"percentageOfNodesToScore: 1", DEFAULT, "test.yaml")
    assert config.to_configz(written, DEFAULT) == recorded
    assert config.from_configz(recorded, DEFAULT) == written


def test_configz_of_another_release_or_image_is_read_for_what_is_known():
    answer = config.to_configz(config.default(DEFAULT), DEFAULT)
    answer["componentconfig"]["FutureField"] = 1
    answer["componentconfig"]["Profiles"][0]["Plugins"]["MultiPoint"]["Enabled"].append({"Name": "Gang", "Weight": 0})
    assert config.from_configz(answer, DEFAULT).unknown_plugins == ["Gang"]
    with pytest.raises(TargetError):
        config.from_configz({}, DEFAULT)


@pytest.mark.parametrize("version", ["v1", "v1beta2"])
def test_the_effective_document_reads_back_the_same(version):
    first = parse(cases.plugins("score: {disabled: [{name: ImageLocality}]}").replace("/v1", f"/{version}"), OLDEST)
    assert config.from_document(first.document, OLDEST) == first


def test_the_effective_document_holds_no_key():
    effective = parse(
        f"{HEAD}extenders: [{{urlPrefix: 'http://me:c2VjcmV0@127.0.0.1:1', tlsConfig: {{keyData: c2VjcmV0}}}}]"
    )
    assert "c2VjcmV0" not in repr(effective)


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("90s", "1m30s"),
        ("1.5h", "1h30m0s"),
        ("1500us", "1.5ms"),
        ("0", "0s"),
        ("-.5s", "-500ms"),
        ("1h1ns", "1h0m0.000000001s"),
    ],
)
def test_durations_print_as_in_go(text, printed):
    assert gotext.duration(text) == printed


def test_an_oversized_file_is_refused():
    with pytest.raises(InputError, match="limit of 1 MiB"):
        parse(HEAD + "#" * 2**20)
