import difflib
import json

import pytest

from labctl.common.errors import InputError
from labctl.kube.component import startup
from labctl.kube.encoding import documents
from labctl.surgery.editing import settings
from labctl.surgery.editing.plan import FileEdit, SettingsChange, plan_flags
from tests.kube.config import pods
from tests.kube.config.pods import CONFIG, HEAD, KUBECONFIG, MANIFEST, Host, load, manifest, pod

CONNECTION = {"kubeconfig": "/etc/kubernetes/scheduler.conf"}
MINIMAL = pods.config("minimal")
PERCENTAGE = "percentageOfNodesToScore"


def changed_lines(edit):
    lines = difflib.ndiff(edit.before.decode().splitlines(), edit.after.decode().splitlines())
    return [line[0] + line[2:].strip() for line in lines if line[0] in "+-"]


def outcomes(plan):
    return {move.flag: move.outcome for move in plan.moves}


@pytest.mark.parametrize("version", ["1.25.3", "1.31.4", "1.34.3"])
def test_kubeadms_manifest_changes_in_these_lines_only(version):
    host = Host(manifest(f"kubeadm-{version}"), release=version)
    plan = host.apply(fields={PERCENTAGE: 1})
    assert [edit.path for edit in plan.edits] == [CONFIG, MANIFEST]
    assert sorted(line.replace('"', "") for line in changed_lines(plan.edits[1])) == sorted(
        [
            *("+annotations:", f"+labctl/revision: {plan.revision}"),
            *(f"-- {KUBECONFIG}", "-- --leader-elect=true", f"+- --config={CONFIG}"),
            *(f"+- mountPath: {CONFIG}", "+name: sched-config", "+readOnly: true"),
            *("+- hostPath:", f"+path: {CONFIG}", "+type: File", "+name: sched-config"),
        ]
    )
    assert host.written() == {"clientConnection": CONNECTION, "leaderElection": {"leaderElect": True}, PERCENTAGE: 1}
    assert plan.warnings == []


@pytest.mark.parametrize(
    ("name", "section", "expected"),
    [
        ("minikube-leader-elect-false", "leaderElection", {"leaderElect": False}),
        ("env-var-in-flag", "clientConnection", CONNECTION | {"qps": 60}),
        ("repeated-flags", "clientConnection", CONNECTION | {"qps": 90}),
        ("repeated-flags", "leaderElection", {"leaderElect": False}),
        ("comments-and-quotes", "enableProfiling", False),
        (
            "lock-object-flags-1.25",
            "leaderElection",
            {"leaderElect": True, "resourceName": "lab-lock", "resourceNamespace": "lab-system"},
        ),
    ],
)
def test_flags_reach_their_fields(name, section, expected):
    host = Host(manifest(name), release="1.25" if "1.25" in name else "1.34")
    plan = host.apply()
    assert host.written()[section] == expected
    assert not [word for word in host.words if word.partition("=")[0] in outcomes(plan)]


def test_all_13_flags_move_and_the_rest_stay():
    host = Host(manifest("cis-hardened-all-movable-flags"))
    assert list(outcomes(host.apply()).values()) == ["moved"] * 13
    assert host.words[4:] == [
        "--pod-max-in-unschedulable-pods-duration=2m",
        "--tls-min-version=VersionTLS12",
        f"--config={CONFIG}",
    ]


def test_repeated_feature_gates_stay():
    host = Host(manifest("repeated-flags"))
    host.apply()
    assert sum(word.startswith("--feature-gates") for word in host.words) == 2


def test_every_spelling_of_a_flag_moves():
    words = ["--kubeconfig", CONNECTION["kubeconfig"], "-v", "2", "--leader_elect", "--kube-api-burst"]
    host = Host(pod(*words, args=["0x10", "--leader-elect-resource-name", "kube-scheduler", "--"]))
    host.apply()
    assert (host.container["command"], host.container["args"]) == (
        ["kube-scheduler", "-v", "2"],
        [f"--config={CONFIG}", "--"],
    )
    assert host.written() == {
        "clientConnection": CONNECTION | {"burst": 16},
        "leaderElection": {"leaderElect": True, "resourceName": "kube-scheduler"},
    }


def test_comments_stay():
    host = Host(manifest("comments-and-quotes"))
    host.apply()
    for comment in (b"# Hand-edited for the lab", b"# - --config=/etc/kubernetes/old-try.yaml", b"# three hosts share"):
        assert comment in host.files[MANIFEST]
    assert f"--config={CONFIG}" in host.words


def test_json_stays_json():
    host = Host(manifest("json-tab-indented"))
    host.apply()
    assert host.files[MANIFEST].decode() == json.dumps(json.loads(host.files[MANIFEST]), indent="\t") + "\n"
    assert host.container["args"][-1] == f"--config={CONFIG}"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_saved_on_windows(encoding):
    clean = Host(manifest("kubeadm-1.34.3"))
    saved = Host(clean.files[MANIFEST].decode().replace("\n", "\r\n").encode(encoding))
    clean.apply(), saved.apply()
    assert saved.files[MANIFEST] == clean.files[MANIFEST].decode().replace("\n", "\r\n").encode(encoding)


def test_an_existing_config_is_edited_and_dead_flags_are_not_copied():
    path = "/etc/kubernetes/kubescheduler-config.yaml"
    host = Host(
        manifest("kubespray-existing-config-dead-flags"), {path: pods.config("kubespray-durations-and-extender")}
    )
    plan = host.apply(fields={PERCENTAGE: 5})
    assert changed_lines(plan.edits[0]) == ["+leaderElect: true", f"+{PERCENTAGE}: 5"]
    assert len(host.container["volumeMounts"]) == 2
    assert outcomes(plan) == {"--kubeconfig": "ignored", "--profiling": "ignored", "--leader-elect": "moved"}
    assert ["--profiling=False is ignored" in warning for warning in plan.warnings] == [True]


def test_a_leader_flag_beats_the_existing_file():
    path, old = "/etc/kubernetes/sched.yaml", MINIMAL + b"leaderElection:\n  leaseDuration: 20s\n"
    host = Host(manifest("existing-config-leader-flag-overrides"), {path: old})
    host.apply()
    assert host.written(path) == {
        "clientConnection": CONNECTION,
        "leaderElection": {"leaseDuration": "45s", "leaderElect": True},
    }


@pytest.mark.parametrize("existing", [MINIMAL, b"", None])
def test_a_config_that_is_not_mounted_gets_its_mount(existing):
    host = Host(manifest("existing-config-not-mounted"), {"/etc/kubernetes/sched.yaml": existing})
    assert "already broken" in host.apply().warnings[0]
    assert startup.startup(startup.read_static_pod(host.files[MANIFEST], "m"), host.files.get, host.release)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("directory-mount-covers-config", CONFIG),
        ("host-path-differs-subpath", "/srv/lab/sched/blue.yaml"),
        ("kops-go-runner", "/var/lib/kube-scheduler/config.yaml"),
    ],
)
def test_a_mount_that_is_there_is_used(name, path):
    host = Host(manifest(name), {path: MINIMAL} if path != CONFIG else {})
    before = host.container["volumeMounts"]
    assert host.apply(fields={PERCENTAGE: 5}).edits[0].path == path
    assert host.container["volumeMounts"] == before


def test_a_wrappers_own_flags_stay():
    path = "/var/lib/kube-scheduler/config.yaml"
    host = Host(manifest("kops-go-runner"), {path: f"{HEAD}clientConnection: {{kubeconfig: {path}.kube}}".encode()})
    before = host.words
    assert ["kOps" in warning for warning in host.apply().warnings] == [True]
    assert host.words == [word for word in before if word != "--leader-elect=true"]


def test_only_a_custom_image_may_have_unknown_plugins():
    foreign = pods.config("out-of-tree-plugin")
    host = Host(manifest("scheduler-plugins-custom-image"), {"/etc/kubernetes/sched.yaml": foreign})
    assert host.apply(fields={PERCENTAGE: 5}).config.unknown_plugins == ["Coscheduling"]
    with pytest.raises(InputError, match='"Coscheduling" does not exist'):
        Host(manifest("kubeadm-1.34.3")).apply(config=foreign)


FROM_POD = [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]
REFUSED = {
    "RKE2": (manifest("rke2-command-plus-args"), "kube-scheduler-arg in /etc/rancher/rke2/config.yaml"),
    "Talos": (pod("--kubeconfig=/system/secrets/kubernetes/kube-scheduler/kubeconfig"), "Talos regenerates"),
    "shell": (manifest("shell-wrapper"), "shell wrapper"),
    "shell behind env": (pod(command=["/usr/bin/env", "bash", "-ec"], args=["kube-scheduler"]), "shell wrapper"),
    "two documents": (manifest("multi-document"), "more than one YAML document"),
    "misspelt": (manifest("cka-misspelt-binary"), '"kube-schedulr": executable file not found'),
    "misspelt behind a runner": (manifest("kops-go-runner").replace(b"bin/kube-sch", b"bin/kube-sh"), "kube-sheduler"),
    "removed flags": (manifest("kubeadm-old-removed-flags"), "unknown flag: --address .*--policy-config-file"),
    "too old": (pod(KUBECONFIG, image="k8s.gcr.io/kube-scheduler:v1.22.1"), "needs 1.25 or later"),
    "another pod": (manifest("cka-second-scheduler"), "another pod, kube-system/second-scheduler"),
    "no pod": (MINIMAL, "not a static pod's manifest"),
    "empty": (b"", "not a static pod's manifest"),
    "a number as a word": (pod("-v", 2), r"command\[2\]: must be text"),
    "two words as one": (pod("--kubeconfig /x"), "each word needs a list item of its own"),
    "no such volume": (pod(KUBECONFIG, volumeMounts=[{"name": "x", "mountPath": "/x"}]), 'Not found: "x"'),
    "an undefined variable": (pod(KUBECONFIG, "--kube-api-qps=$(QPS)"), 'invalid argument "\\$\\(QPS\\)"'),
    "the kubelet's variable": (pod("--kubeconfig=/$(NODE)", env=FROM_POD), "only the kubelet can resolve"),
    "an infinite rate": (pod(KUBECONFIG, "--kube-api-qps=inf"), "cannot be written in a config file"),
    "no kubeconfig": (pod(), "no configuration has been provided"),
}


@pytest.mark.parametrize(("data", "cause"), REFUSED.values(), ids=list(REFUSED))
def test_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        Host(data).apply()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({PERCENTAGE: 101}, "not in valid range"),
        ({"percentageofNodesToScore": 1}, "did you mean"),
        ({"clientConnection.kubeconfig": "/elsewhere"}, "no volume of the pod holds that kubeconfig"),
        ({"leaderElection.retryPeriod": "9s"}, "JitterFactor"),
        ({"profiles[3].schedulerName": "a"}, r"the next is \[1\]"),
        ({"kind.a": 1}, "needs a mapping"),
        ({"a..b": 1}, "is not a field"),
    ],
)
def test_a_change_that_would_not_start_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        Host(manifest("kubeadm-1.34.3")).apply(fields=fields)


def test_variables_expand_as_in_the_kubelet():
    env = [
        {"name": "A", "value": "lock"},
        {"name": "B", "value": "$(A)-$(C)"},
        {"name": "C", "value": "late"},
        *FROM_POD,
    ]
    flags = ["--leader-elect-resource-name=$(B)$$(A)", "--leader-elect-resource-namespace=$(NODE)", "--v=$(NODE)"]
    host = Host(pod(KUBECONFIG, *flags, env=env))
    plan = host.apply(flags={"cert-dir": "/a b/$(A)"})
    assert host.written()["leaderElection"] == {"resourceName": "lock-$(C)$(A)"}
    assert outcomes(plan)["--leader-elect-resource-namespace"] == "kept"
    assert "--cert-dir=/a b/$(A)" in startup.read_static_pod(host.files[MANIFEST], "m").args


def test_a_zero_that_becomes_the_default_is_reported():
    (warning,) = Host(pod(KUBECONFIG, "--kube-api-qps=0")).apply().warnings
    assert "--kube-api-qps=0 becomes 50" in warning


def test_a_sidecar_and_a_taken_volume_name():
    document = load(manifest("kubeadm-1.34.3").replace(b"name: kubeconfig", b"name: sched-config"))
    sidecar = {"name": "logs", "image": "busybox", "command": ["sh", "-c", "sleep 1"]}
    host = Host(
        documents.dump(
            document | {"spec": document["spec"] | {"containers": [sidecar, *document["spec"]["containers"]]}}
        ).encode()
    )
    host.apply()
    first, second = load(host.files[MANIFEST])["spec"]["containers"]
    assert first == sidecar
    assert second["volumeMounts"][-1]["name"] == "sched-config-2"


def test_a_release_between_the_modelled_ones_keeps_its_config_version():
    old = pods.config("v1beta3")
    host = Host(pod("--config=/etc/kubernetes/scheduler.conf", image="kube-scheduler:v1.28.9"), release="1.29")
    host.files["/etc/kubernetes/scheduler.conf"] = old
    assert host.apply(fields={PERCENTAGE: 5}).edits[0].after.startswith(old)


CHANGES = {
    "a field": SettingsChange(fields={PERCENTAGE: 5, "leaderElection.leaseDuration": "1m"}),
    "a flag": SettingsChange(flags={"vmodule": "schedule_one=2", "bind-address": "127.0.0.2"}),
    "no flag": SettingsChange(flags={"bind-address": None}),
    "an unset": SettingsChange(unset=("leaderElection.leaderElect",)),
    "a profile": SettingsChange(profiles=[{"schedulerName": "packer"}]),
    "arguments": SettingsChange(
        fields={"profiles[packer].pluginConfig[InterPodAffinity].args.hardPodAffinityWeight": 9}
    ),
    "a file": SettingsChange(config=f"# mine\n{HEAD}enableProfiling: false\n".encode()),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=list(CHANGES))
def test_a_change_restarts_once_and_its_undo_takes_it_out(change):
    host = Host(manifest("minikube-leader-elect-false"))
    plumbed, words, written = host.apply(), host.words, host.files[CONFIG]
    plan = host.apply(change)
    assert plan.edits[-1].path == MANIFEST
    assert plan.revision != plumbed.revision
    assert host.apply(change).edits == []
    now = settings.of_config(documents.load(host.files[CONFIG], CONFIG)[0])
    host.apply(settings.change_to({path: old for path, (old, _) in plan.replaced.items()}, now))
    assert sorted(host.words) == sorted(words)
    assert documents.load(host.files[CONFIG], CONFIG) == documents.load(written, CONFIG)
    assert change.config or host.files[CONFIG] == written


def test_a_new_profile_leaves_the_default_one_running():
    plan = Host(manifest("kubeadm-1.34.3")).apply(profiles=[{"schedulerName": "packer"}])
    assert [profile.scheduler_name for profile in plan.config.profiles] == ["default-scheduler", "packer"]


def test_a_new_file_keeps_what_flags_had_set_unless_it_says_otherwise():
    host = Host(manifest("comments-and-quotes"))
    plan = host.apply(config=f"{HEAD}leaderElection: {{leaderElect: false}} # one host\n".encode())
    assert host.written() == {
        "leaderElection": {"leaderElect": False},
        "clientConnection": CONNECTION,
        "enableProfiling": False,
    }
    assert b"# one host" in host.files[CONFIG]
    assert outcomes(plan)["--leader-elect"] == "overridden"


def test_what_is_in_effect_restarts_nothing_unless_asked():
    host = Host(manifest("kubeadm-1.34.3"))
    first = host.apply()
    assert host.apply(fields={"parallelism": 16}).edits == []
    forced = [host.apply(restart=True).revision for _ in range(2)]
    assert len({first.revision, *forced}) == 3
    assert host.apply().edits == []


def test_a_config_edited_by_hand_gets_its_restart():
    host = Host(manifest("kubeadm-1.34.3"))
    host.apply()
    host.files[CONFIG] += b"parallelism: 4\n"
    assert [edit.path for edit in host.apply().edits] == [MANIFEST]


def test_the_settings_for_kubeadm():
    volume = {"name": "sched-config", "hostPath": CONFIG, "mountPath": CONFIG, "readOnly": True, "pathType": "File"}
    old = load(Host(manifest("kubeadm-1.25.3"), release="1.25").apply().kubeadm.encode())
    assert old["scheduler"] == {"extraArgs": {"config": CONFIG}, "extraVolumes": [volume]}
    new = load(Host(manifest("minikube-leader-elect-false")).apply().kubeadm.encode())
    assert new["apiVersion"] == "kubeadm.k8s.io/v1beta4"
    assert new["scheduler"]["extraArgs"][1] == {"name": "leader-elect", "value": "false"}


def test_the_api_servers_gates_are_merged():
    words = ["--feature-gates", "A=true,B=true", "--allow-privileged", "--feature-gates=C=true", "--etcd-prefix", "/r"]
    data = pod(*words).replace(b"kube-scheduler", b"kube-apiserver")
    (edit,) = plan_flags("apiserver.yaml", data, {"feature-gates": "B=false,D=true"}).edits
    merged = "--feature-gates=A=true,B=false,C=true,D=true"
    assert startup.read_static_pod(edit.after, "m").args == ["--allow-privileged", merged, "--etcd-prefix", "/r"]
    assert plan_flags("apiserver.yaml", edit.after, {"feature-gates": "D=true"}).edits == []


def test_a_comment_is_no_new_pod_but_an_annotation_is():
    host = Host(manifest("kubeadm-1.34.3"))
    before = startup.read_static_pod(host.files[MANIFEST], "m").digest
    assert startup.read_static_pod(b"# a note\n" + host.files[MANIFEST], "m").digest == before
    host.apply()
    assert startup.read_static_pod(host.files[MANIFEST], "m").digest != before


@pytest.mark.parametrize(
    "line",
    [
        "keyData: s3cret",
        "keyData: |\n  czNjcmV0\n  s3cret",
        "keyData:\n  s3cret",
        '{"keyData":"s3cret"}',
        "- name: TOKEN\n  value: 's3cret'",
        "- {name: TOKEN, value: s3cret}",
        "urlPrefix: https://me:s3cret@127.0.0.1:1",
        "urlPrefix: https://me:s3cret@127.0.0.1:1/x?token=s3cret",
        "urlPrefix: https://s3cret@127.0.0.1:1/x?token=s3cret",
    ],
)
def test_a_diff_hides_secrets(line):
    diff = FileEdit("file", f"{line}\n".encode(), f"{line}\nnew: 1\n".encode()).diff()
    assert "s3cret" not in diff
    assert "+new: 1" in diff


def test_a_new_key_for_an_extender_is_a_change():
    host = Host(manifest("kubeadm-1.34.3"))
    for key in ("YQ==", "Yg=="):
        assert host.apply(fields={"extenders[0].tlsConfig.keyData": key}).edits


def test_a_misspelt_unset_is_refused_but_can_mend_a_file():
    host = Host(manifest("existing-config-not-mounted"), {"/etc/kubernetes/sched.yaml": MINIMAL + b"paralelism: 1\n"})
    assert "-paralelism: 1" in changed_lines(host.apply(unset=("paralelism",)).edits[0])
    with pytest.raises(InputError, match='did you mean "parallelism"'):
        host.apply(unset=("paralelism",))
