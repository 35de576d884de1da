"""Pod Security admission. labctl must refuse the pods that the real API server refuses, in the same words."""

import os
import re
from functools import reduce
from random import Random

import pytest

import labctl
from labctl.cluster.files.fingerprints import without_digest
from labctl.kube.objects.fields import FieldError, merge
from labctl.kube.objects.kinds import amended
from labctl.kube.pod_security.standard import SecurityStandard
from labctl.kube.versions.releases import named
from labctl.targets.rest import path_of
from tests.analysis.objects import deployment, node, pod
from tests.targets.helpers import obj

MIXTURES = int(os.environ.get("LABCTL_TEST_MIXTURES", "25"))
LOCKED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
CONFINED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
# In these pods the containers are maps by name, so that an edit can be a merge patch.
RESTRICTED = {
    "spec": {
        "securityContext": CONFINED,
        "containers": {name: {"securityContext": LOCKED} for name in "ba"},
        "initContainers": {"init": {"securityContext": LOCKED}},
    }
}
EITHER = [
    *({"runAsNonRoot": value} for value in (None, False, True)),
    *({"runAsUser": user} for user in (0, 1000)),
    {"seccompProfile": None},
    {"seccompProfile": {"type": "Unconfined"}},
    {"seccompProfile": {"type": "Localhost", "localhostProfile": "p"}},
    *({"seLinuxOptions": {"type": name}} for name in ("spc_t", "container_t", "container_engine_t")),
    {"seLinuxOptions": {"user": "u", "role": "r", "level": "s0"}},
]
APP_ARMOR = [{"appArmorProfile": {"type": name}} for name in ("Unconfined", "RuntimeDefault")]
CONTAINER = [
    *({"securityContext": each} for each in EITHER),
    {"securityContext": None},
    *({"securityContext": {"allowPrivilegeEscalation": value}} for value in (None, True)),
    *({"securityContext": {"capabilities": {"add": [name]}}} for name in ("CHOWN", "NET_BIND_SERVICE", "SYS_TIME")),
    {"securityContext": {"capabilities": {"drop": ["NET_RAW"]}}},
    {"ports": [{"containerPort": 80}]},
    {"ports": [{"containerPort": 81, "hostPort": 81}, {"containerPort": 443, "hostPort": 443}]},
    {"lifecycle": {"preStop": {"httpGet": {"host": "hook.test", "port": 80}}}},
    {"livenessProbe": {"tcpSocket": {"host": "probe.test", "port": 80}}},
]
SYSCTLS = ("kernel.msgmax", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_rmem")
VOLUMES = [{"hostPath": {"path": "/"}}, {"nfs": {"server": "nfs.test", "path": "/"}}, {"configMap": {"name": "c"}}, {}]
SPEC = [
    *({"securityContext": each} for each in EITHER),
    *({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}} for name in SYSCTLS),
    *({name: True} for name in ("hostNetwork", "hostPID", "hostIPC")),
    *({"volumes": [{"name": "v"} | each]} for each in VOLUMES),
    {"volumes": [{"name": f"v{number}"} | each for number, each in enumerate(VOLUMES)]},
    *({"containers": {name: each}} for each in CONTAINER for name in "ab"),
    {"initContainers": {"init": {"securityContext": None}}},
]
ANNOTATIONS = [
    {"container.apparmor.security.beta.kubernetes.io/a": "localhost/p"},
    {"seccomp.security.alpha.kubernetes.io/pod": "runtime/default"},
]
EDITS = [{}, *({"spec": each} for each in SPEC), *({"metadata": {"annotations": each}} for each in ANNOTATIONS)]
WINDOWS = {"spec": {"os": {"name": "windows"}, "containers": {"a": {}}}}
HOST_PROCESS = {"spec": {"hostNetwork": True, "securityContext": {"windowsOptions": {"hostProcess": True}}}}
UNMASKED = {"spec": {"hostUsers": False, "containers": {"a": {"securityContext": {"procMount": "Unmasked"}}}}}


def labels(level, version="latest"):
    return {"pod-security.kubernetes.io/enforce": level, "pod-security.kubernetes.io/enforce-version": version}


def built(*parts):
    made = reduce(merge, parts, obj("Pod", "p"))
    for field in made["spec"].keys() & {"containers", "initContainers"}:
        made["spec"][field] = [{"name": name, "image": "pause"} | each for name, each in made["spec"][field].items()]
    return made


def refusal(namespace_labels, made, release):
    try:
        if standard := SecurityStandard.of(namespace_labels):
            standard.admit(made, named(release))
    except FieldError as error:
        return f'pods "p" is forbidden: {error}'
    return None


@pytest.mark.parametrize("version", ["latest", "v1.7", "v1.18", "v1.22", "v1.28", "v1.31", "v1.99"])
@pytest.mark.parametrize("level", ["baseline", "restricted"])
def test_the_real_api_server_agrees(real, level, version):
    name, random = real.namespace(labels(level, version))["metadata"]["name"], Random(level + version)
    minor = named(real.release).minor
    edits = (
        EDITS + [{"spec": {"securityContext": each}} for each in APP_ARMOR] * (minor >= 30) + [UNMASKED] * (minor >= 33)
    )
    pods = [built(RESTRICTED, edit) for edit in edits] + [built(WINDOWS)]
    pods += [built(RESTRICTED, *random.sample(EDITS, 5)) for _ in range(MIXTURES)]
    answers = [(made, real.refusal("POST", path_of("Pod", name), made)) for made in pods]
    valid = [(made, theirs) for made, theirs in answers if "is invalid" not in str(theirs)]
    assert len(valid) > 0.8 * len(pods)
    assert {bool(theirs) for _, theirs in valid} == {True, False}
    for made, theirs in valid:
        ours = refusal(labels(level, version), made, real.release)
        if ours and minor == 25:  # that release gives these details only together with a forbidden type
            ours = ours.replace("seLinuxOptions: user may not be set; role may not be set", "seLinuxOptions: ")
        if theirs and minor < 34:  # these releases copy AppArmor fields to annotations, and name those too
            ours, theirs = (re.sub(r"forbidden AppArmor [^)]*", "", str(each)) for each in (ours, theirs))
        assert ours == theirs, made


@pytest.mark.parametrize(
    ("level", "edit", "release", "words"),
    [
        # The local API server allows no privileged container, and none of 1.35 can be installed.
        (
            "baseline",
            {"spec": {"containers": {"a": {"securityContext": {"privileged": True}}}}},
            "1.34",
            "privileged (",
        ),
        ("baseline", HOST_PROCESS, "1.34", "hostProcess (pod must not set"),
        ("baseline", UNMASKED, "1.35", None),
        ("restricted", UNMASKED, "1.35", 'procMount (container "a"'),
        ("restricted", {"spec": {"hostUsers": False, "securityContext": {"runAsUser": 0}}}, "1.35", None),
        ("restricted", {"spec": {"hostUsers": False, "securityContext": {"runAsUser": 0}}}, "1.34", "runAsUser=0"),
        ("privileged", HOST_PROCESS, "1.34", None),
    ],
)
def test_checks_that_are_known_from_the_source(level, edit, release, words):
    found = refusal(labels(level), built(RESTRICTED, edit), release)
    assert words in found if words else found is None


NAMESPACE = obj("Namespace", "default", labels=labels("restricted"))


@pytest.mark.parametrize("made", [pod("web"), deployment("web", 1)])
def test_simulate_fails_for_a_refused_pod(made):
    result = labctl.simulate(node("a"), made, NAMESPACE)
    [why] = result.problems.values()
    assert result.verdict == "fail"
    assert 'violates PodSecurity "restricted:latest"' in why


def test_a_template_from_an_old_snapshot_is_not_blamed_for_what_the_snapshot_dropped():
    stored = amended(deployment("web", 1), metadata={"uid": "u"})
    assert not labctl.simulate(node("a"), stored, NAMESPACE).by_node()
    assert labctl.simulate(node("a"), without_digest(stored), NAMESPACE).verdict == "unknown"
    assert labctl.simulate(node("a"), without_digest(stored), NAMESPACE, deployment("web", 1)).verdict == "fail"
