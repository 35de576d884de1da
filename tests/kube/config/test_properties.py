"""Seeded random inputs, judged by the real binaries. LABCTL_EXAMPLES sets how many for each release."""

import os
from pathlib import Path

import pytest

from labctl.common.errors import InputError
from labctl.kube.component import flags, gateflags, staticpod
from labctl.kube.config import loader, standalone
from labctl.kube.config.registry import PLACEMENT_POINTS, Binary
from tests.kube.config import generate, pods, real
from tests.programs import AT_HAND

EXAMPLES = int(os.environ.get("LABCTL_EXAMPLES", "30"))
pytestmark = [pytest.mark.binaries, pytest.mark.parametrize("release", AT_HAND.values(), ids=list(AT_HAND))]


def test_check_agrees_with_the_binary(release):
    accepted = 0
    for seed in range(EXAMPLES):
        dice = generate.Dice(f"config {release.name} {seed}")
        data, args = generate.config(dice), generate.gate_flags(dice)
        answer = real.judge(release, data, *args)
        config, error = _effective(data, args, release)
        case = f"seed {seed}, {args}\n{data.decode()}\nlabctl: {error}\nbinary: {answer.log[-600:]}"
        assert (config is None) == (answer.document is None), case
        if not args:
            assert standalone.check(data, "config", release).accepted == (answer.document is not None), case
        if config:
            accepted += 1
            assert _comparable(config.document) == _comparable(answer.document), case
            for point, plugins in answer.plugins.items():
                ours = config.profiles[0].plugins.get(point, [])
                assert point in PLACEMENT_POINTS or ours == [(p["Name"], p["Weight"]) for p in plugins], case
    assert EXAMPLES / 8 < accepted < EXAMPLES * 7 / 8


def _effective(data, args, release):
    try:
        given = flags.parse(args)
        flags.check_known(given, release)
        running = gateflags.applied(release, given.all("feature-gates"), given.all("emulated-version"))
        return loader.load(data, Binary(running), "config"), None
    except InputError as error:
        return None, error


def _comparable(document):
    """--write-config-to shows only the arguments of enabled plugins, and v1beta2 does not show what was disabled."""
    shown = real.without_zeros(document)
    for profile in shown["profiles"]:
        enabled = {plugin["name"] for each in profile["plugins"].values() for plugin in each.get("enabled", [])}
        args = {entry.get("name"): entry.get("args") for entry in profile.get("pluginConfig", [])}
        profile["pluginConfig"] = {name: args[name] for name in args if name in enabled and args[name]}
        if document["apiVersion"].endswith("v1beta2"):
            profile["plugins"] = {point: e["enabled"] for point, e in profile["plugins"].items() if "enabled" in e}
    return shown


def test_moving_flags_keeps_the_effective_config(release):
    moved = 0
    for seed in range(EXAMPLES):
        dice = generate.Dice(f"flags {release.name} {seed}")
        args = generate.command_line(dice, release.minor)
        host = _host(dice, args, release)
        before = _run(host)
        try:
            host.apply()
        except InputError as error:
            assert before.document is None, f"seed {seed}, {args}: {error}"
            continue
        after = _run(host)
        assert after.document, f"seed {seed}, {args}: {after.log[-600:]}"
        # With a zero burst the binary dies. In a file, zero is the default, so the move mends it.
        if "burst is required to be greater than 0" not in before.log:
            assert before.document, f"seed {seed}, {args}: {before.log[-600:]}"
            assert after.document == _with_known_differences(before.document, args), f"seed {seed}, {args}"
            moved += 1
    assert moved > EXAMPLES / 2


def _host(dice, args, release):
    """A quarter have a config already. The words are split between command and args."""
    files = {}
    if dice.random() < 0.25:
        args.insert(0, "--config=/etc/kubernetes/scheduler.conf")
        settings = "clientConnection: {kubeconfig: /dev/null, qps: 3}\nleaderElection:\n  leaseDuration: 20s\n"
        files["/etc/kubernetes/scheduler.conf"] = (pods.HEAD + settings).encode()
    split = dice.randint(0, len(args))
    image = f"registry.k8s.io/kube-scheduler:v{release.version}"
    return pods.Host(pods.pod(*args[:split], args=args[split:], image=image), files, release.name)


def _run(host):
    """With the config file where the binary can see it."""
    args = staticpod.read_static_pod(host.files[pods.MANIFEST], "manifest").args
    path = next((word.removeprefix("--config=") for word in args if word.startswith("--config=")), None)
    if path:
        Path("moved.yaml").write_bytes(host.files[path])
    return real.write_config(host.release, *("--config=moved.yaml" if w == f"--config={path}" else w for w in args))


def _with_known_differences(document, args):
    connection = document["clientConnection"]
    defaults = {"qps": 50, "burst": 100, "contentType": "application/vnd.kubernetes.protobuf"}
    connection |= {key: connection[key] or default for key, default in defaults.items()}
    if not document["enableProfiling"] and not flags.parse(args).last("contention-profiling"):
        document["enableContentionProfiling"] = False
    return document
