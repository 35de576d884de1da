"""The tables that the offline tests rest on, checked against the real binaries."""

import re
import subprocess

import pytest

from labctl.kube import config
from labctl.kube.component import flags
from labctl.kube.config import schema, standalone
from labctl.kube.encoding import gotext
from labctl.kube.versions import gates
from tests.kube.config import real
from tests.kube.config.cases import CASES
from tests.kube.config.pods import HEAD
from tests.programs import AT_HAND

pytestmark = pytest.mark.binaries
every_release = pytest.mark.parametrize("release", AT_HAND.values(), ids=list(AT_HAND))

VARIED = """
leaderElection: {leaderElect: false, leaseDuration: 90s}
clientConnection: {qps: 0.1}
enableProfiling: false
extenders:
- urlPrefix: http://127.0.0.1:1
  tlsConfig: {insecure: true}
  managedResources: [{name: lab.example/widget, ignoredByScheduler: true}]
profiles:
- schedulerName: default-scheduler
- schedulerName: packer
  plugins:
    score: {disabled: [{name: ImageLocality}], enabled: [{name: NodeResourcesFit, weight: 5}]}
  pluginConfig:
  - {name: Coscheduling, args: {keptAs: written}}
  - name: PodTopologySpread
    args:
      defaultingType: List
      defaultConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
  - name: NodeAffinity
    args:
      addedAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: a, operator: Exists}]}}
  - name: NodeResourcesFit
    args:
      scoringStrategy: {type: RequestedToCapacityRatio, requestedToCapacityRatio: {shape: [{score: 0}]}}
"""


@every_release
def test_the_cases_have_the_binarys_verdicts(release):
    for name, case in CASES.items():
        if release.minor in case.minors:
            answer = real.judge(release, case.data, *case.flags)
            assert (answer.document is None) == bool(case.refusal), f"{name}: {answer.log[-500:]}"
            assert case.refusal in answer.log, name


@every_release
def test_configz_has_the_binarys_shape(release):
    for version in schema.versions(release.minor):
        data = (HEAD.replace("/v1", f"/{version}") + VARIED).encode()
        parsed, answer = config.parse(data, release, "varied"), real.start(release, data)
        assert config.to_configz(parsed, release) == answer
        assert config.from_configz(answer, release).document == parsed.document


@every_release
def test_flags_and_gates_are_those_of_the_binarys_help(release):
    text = subprocess.run([real.binary(release), "--help"], capture_output=True, text=True, check=True).stdout
    types = dict(re.findall(r"^ {2,6}(?:-\w, )?--([\w-]+) ?(\S*)", text, re.MULTILINE))
    assert set(types) == set(flags.known(release.minor))
    assert {name for name in types if not types[name]} == {n for n in types if flags.READERS[n] is gotext.boolean}
    listed = {gate: (stage, on) for gate, stage, on in re.findall(r"(\w+)=true\|false \((\w+) - default=(\w+)", text)}
    for gate, stage in gates.stages(release.minor).items():
        if stage.startswith(("alpha", "beta")) and gate != "WindowsHostNetwork":  # alpha, and yet on by default
            assert listed[gate] == (stage.partition("-")[0].upper(), gotext.quote(stage == "beta")), gate
    assert listed.keys() - gates.stages(release.minor).keys() == {"AllAlpha", "AllBeta"}


@pytest.mark.parametrize(("renew", "starts"), [("2400ms", False), ("2401ms", True)])
def test_the_rule_that_only_a_real_start_checks(renew, starts):
    # With the cache delayed, the scheduler reaches leader election without an API server.
    data = f"{HEAD}delayCacheUntilActive: true\nleaderElection: {{renewDeadline: {renew}}}".encode()
    release = AT_HAND["1.34"]
    assert real.judge(release, data).document
    assert ("JitterFactor" not in str(real.start(release, data))) == starts
    assert standalone.check(data, "config", release).accepted == starts
