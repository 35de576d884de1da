"""Predicts how a scheduler's static pod starts: the config that it runs with, or the error that it exits with."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from msgspec.structs import replace

from labctl.common.errors import InputError, suggestion
from labctl.kube.component import flags, gateflags
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.component.staticpod import REVISION, SHELLS, Mount, StaticPod, read_static_pod
from labctl.kube.config import Config, advice, loader
from labctl.kube.config.registry import NO_EXTRAS, Binary, Known
from labctl.kube.versions.releases import Release

__all__ = ["REVISION", "Mount", "StaticPod", "read_static_pod", "startup"]

Read = Callable[[str], bytes | None]  # returns a host file's content by path, or None if it does not exist


def startup(pod: StaticPod, read: Read, release: Release, *, extra_plugins: Known = NO_EXTRAS) -> Config:
    """Return the config that the scheduler would run with, or raise InputError with its fatal error."""
    config = configured(pod, read, release, extra_plugins)
    if problem := connection_problem(pod, config):
        raise InputError(problem)
    return config


def configured(pod: StaticPod, read: Read, release: Release, extra_plugins: Known = NO_EXTRAS) -> Config:
    """Do the same as `startup`, but without checking that the scheduler can connect to the API server."""
    given = scheduler_flags(pod, release)
    feature_gates, emulated = _known(pod, given, "feature-gates"), _known(pod, given, "emulated-version")
    binary = Binary(gateflags.applied(release, feature_gates, emulated, custom=pod.custom), extra_plugins, pod.custom)
    return with_assumed_flags(_loaded(pod, given, read, binary), given, release)


def with_assumed_flags(config: Config, given: flags.Flags, release: Release) -> Config:
    """Add a warning to the config for each unknown flag, if labctl was not tested against this release."""
    unknown = [] if release.proved else flags.never_seen(given)
    more = [advice.assumption(f"unknown flag --{name}{suggestion(name, flags.READERS)}", release) for name in unknown]
    return replace(config, warnings=config.warnings + more, assumptions=config.assumptions + more)


def _loaded(pod: StaticPod, given: flags.Flags, read: Read, binary: Binary) -> Config:
    path = given.get("config")
    overrides = tuple(
        (field, flag.value)
        for name, field in flags.FIELDS.items()
        if (flag := given.last(name)) and resolved(pod, flag) and (not path or flags.beats_config(name))
    )
    if not path:
        return _built(None, "the flags", binary, overrides)
    host_path = pod.host_path(path)
    data = read(host_path) if host_path else None
    if data is None:
        raise InputError(f"open {path}: no such file or directory")
    return _built(data, host_path or path, binary, overrides)


@lru_cache(maxsize=16)
def _built(data: bytes | None, source: str, binary: Binary, overrides: tuple[tuple[str, object], ...]) -> Config:
    """Build the config. It is cached, since a change loads the same config several times, so do not modify it."""
    if data is None:
        return loader.build(loader.EMPTY, binary, source, dict(overrides))
    return loader.load(data, binary, source, dict(overrides))


def scheduler_flags(pod: StaticPod, release: Release) -> flags.Flags:
    """Parse and validate the scheduler's flags. A custom image or an untested release may have unknown flags."""
    check_binary(pod, SCHEDULER)
    given = flags.parse(pod.args)
    if not pod.custom:
        flags.check_known(given, release)
    for flag in given:
        if resolved(pod, flag):
            _ = flag.value
    return given


def check_binary(pod: StaticPod, component: str) -> None:
    """Raise InputError if the pod's command is a shell wrapper, or a program that the stock image does not have."""
    program = posixpath.basename(pod.binary)
    if program in SHELLS:
        raise InputError(
            f"the command is a shell wrapper ({pod.binary}), and labctl does not rewrite shell scripts."
            f" Make the command {component} itself, with each flag as its own list item"
        )
    if program not in ("", component) and not pod.custom:
        raise InputError(f'exec: "{pod.binary}": executable file not found in $PATH{suggestion(program, [component])}')


def connection_problem(pod: StaticPod, config: Config) -> str | None:
    """Return the error if the scheduler could not connect to the API server, or None.

    A static pod has no service account, so it needs --master or a kubeconfig in one of its volumes.
    """
    given = flags.parse(pod.args)
    path = config.document["clientConnection"]["kubeconfig"]
    if path and not pod.mount_of(path):
        return f"stat {path}: no such file or directory (no volume of the pod holds that kubeconfig)"
    if not path and not given.get("master") and (given.get("config") or not given.get("kubeconfig")):
        return "invalid configuration: no configuration has been provided (clientConnection.kubeconfig is empty)"
    return None


def resolved(pod: StaticPod, flag: flags.Flag) -> bool:
    """Whether the flag's value is known, meaning that it uses no $(VAR) that only the kubelet can expand."""
    return pod.unresolved.isdisjoint(flag.words)


def _known(pod: StaticPod, given: flags.Flags, name: str) -> list[str]:
    return [flag.text for flag in given if flag.name == name and resolved(pod, flag)]


@contextmanager
def blaming(prefix: str) -> Iterator[None]:
    """Put a prefix, such as a host or file name, before the message of any InputError raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None
