"""Parses command lines as Go's pflag library does, and describes kube-scheduler's flags."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from msgspec import Struct

from labctl.common.errors import InputError, suggestion
from labctl.kube.encoding import gotext
from labctl.kube.versions.ranges import ALWAYS, since, until
from labctl.kube.versions.releases import Release

# The config field that each flag sets. If two flags set the same field, the later entry wins.
FIELDS = {
    "kubeconfig": "clientConnection.kubeconfig",
    "kube-api-qps": "clientConnection.qps",
    "kube-api-burst": "clientConnection.burst",
    "kube-api-content-type": "clientConnection.contentType",
    "profiling": "enableProfiling",
    "contention-profiling": "enableContentionProfiling",
    "lock-object-name": "leaderElection.resourceName",
    "lock-object-namespace": "leaderElection.resourceNamespace",
    "leader-elect": "leaderElection.leaderElect",
    "leader-elect-lease-duration": "leaderElection.leaseDuration",
    "leader-elect-renew-deadline": "leaderElection.renewDeadline",
    "leader-elect-retry-period": "leaderElection.retryPeriod",
    "leader-elect-resource-lock": "leaderElection.resourceLock",
    "leader-elect-resource-name": "leaderElection.resourceName",
    "leader-elect-resource-namespace": "leaderElection.resourceNamespace",
}


def beats_config(name: str) -> bool:
    """Whether this flag of FIELDS still takes effect when --config is given. The scheduler ignores the other flags."""
    return name.startswith("leader-elect")


def _level(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ValueError(f"strconv.ParseUint: parsing {gotext.quote(text)}: invalid syntax")
    return int(text)


def _vmodule(text: str) -> str:
    for pattern in filter(None, text.split(",")):
        if not re.fullmatch("[^=]+=[0-9]{1,9}", pattern):
            raise ValueError(f"{gotext.quote(pattern)} does not have the pattern=N format")
    return text


_BY_TYPE: dict[Callable[[str], Any], str] = {
    gotext.boolean: """add-dir-header alsologtostderr authentication-skip-lookup authentication-tolerate-lookup-failure
        contention-profiling disable-http2-serving help leader-elect log-json-split-stream log-text-split-stream
        logtostderr one-output permit-address-sharing permit-port-sharing profiling skip-headers skip-log-headers""",
    gotext.duration: """authentication-token-webhook-cache-ttl authorization-webhook-cache-authorized-ttl
        authorization-webhook-cache-unauthorized-ttl leader-elect-lease-duration leader-elect-renew-deadline
        leader-elect-retry-period log-flush-frequency pod-max-in-unschedulable-pods-duration""",
    gotext.integer: "http2-max-streams-per-connection kube-api-burst log-file-max-size secure-port",
    gotext.real: "kube-api-qps",
    _level: "v",
    _vmodule: "vmodule",
    str: """allow-metric-labels allow-metric-labels-manifest authentication-kubeconfig authorization-always-allow-paths
        authorization-kubeconfig bind-address cert-dir client-ca-file config disabled-metrics emulated-version
        feature-gates kube-api-content-type kubeconfig leader-elect-resource-lock leader-elect-resource-name
        leader-elect-resource-namespace lock-object-name lock-object-namespace log-backtrace-at log-dir log-file
        log-json-info-buffer-size log-text-info-buffer-size logging-format master min-compatibility-version
        requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix
        requestheader-group-headers tls-curve-preferences
        requestheader-uid-headers requestheader-username-headers show-hidden-metrics-for-version stderrthreshold
        tls-cert-file tls-cipher-suites tls-min-version tls-private-key-file tls-sni-cert-key version
        write-config-to""",
}
READERS = {name: reader for reader, names in _BY_TYPE.items() for name in names.split()}
_KLOG = """add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size logtostderr one-output
    skip-headers skip-log-headers stderrthreshold"""
SPANS = dict.fromkeys(READERS, ALWAYS) | {
    **dict.fromkeys(_KLOG.split(), until(25)),
    "lock-object-name": until(28),
    "lock-object-namespace": until(28),
    "allow-metric-labels-manifest": since(29),
    "log-text-info-buffer-size": since(30),
    "log-text-split-stream": since(30),
    "disable-http2-serving": since(31),
    "emulated-version": since(31),
    "requestheader-uid-headers": since(32),
    "min-compatibility-version": since(35),
    "tls-curve-preferences": since(36),
}
_WITHOUT_VALUE = {name for name, reader in READERS.items() if reader is gotext.boolean} | {"version"}
TAKING_VALUES = READERS.keys() - _WITHOUT_VALUE
CUMULATIVE = ("feature-gates", "vmodule")  # repeating these flags adds to their value instead of replacing it
_SHORTHANDS = {"v": "v", "h": "help"}
_REMOVED_LONG_AGO = ("address", "port", "algorithm-provider", "scheduler-name", "hard-pod-affinity-symmetric-weight")


class Flag(Struct, frozen=True):
    name: str  # the long name, without leading dashes and with _ replaced by -
    text: str  # the value as the process receives it
    words: range  # the indices of the arguments that the flag and its value occupy

    @property
    def value(self) -> Any:
        try:
            return READERS.get(self.name, str)(self.text)
        except ValueError as error:
            raise InputError(f'invalid argument {gotext.quote(self.text)} for "--{self.name}" flag: {error}') from None


class Flags(list[Flag]):
    """The flags of a command line, in the order in which they were given."""

    def last(self, name: str) -> Flag | None:
        return next((flag for flag in reversed(self) if flag.name == name), None)

    def get(self, name: str, default: str = "") -> str:
        """Return the flag's effective value, which is the last one given."""
        return flag.text if (flag := self.last(name)) else default

    def all(self, name: str) -> list[str]:
        """Return every value given for a flag, such as --feature-gates, that can be repeated."""
        return [flag.text for flag in self if flag.name == name]


def parse(args: Sequence[str]) -> Flags:
    """Parse the arguments of kube-scheduler or kube-apiserver.

    Neither takes positional arguments, so a bare word after an unknown flag is read as that flag's value.
    """
    flags, at = Flags(), 0
    while at < len(args) and args[at] != "--":
        word = args[at]
        if word and not word.startswith("-test."):  # pflag ignores Go's own -test. flags
            flags.append(_flag(args, at))
            at = flags[-1].words[-1]
        at += 1
    if bare := [word for word in args[at + 1 :] if word]:
        raise _bare_word(bare[0])
    return flags


def _flag(args: Sequence[str], at: int) -> Flag:
    name, text = _split(args[at])
    if text is not None:
        return Flag(name, text, range(at, at + 1))
    following = args[at + 1] if at + 1 < len(args) else None
    if name in _WITHOUT_VALUE or (name not in READERS and (following is None or following.startswith("-"))):
        return Flag(name, "true", range(at, at + 1))
    if following is None:
        raise InputError(f"flag needs an argument: {args[at]}")
    return Flag(name, following, range(at, at + 2))


def _split(word: str) -> tuple[str, str | None]:
    if not word.startswith("-") or word == "-":
        raise _bare_word(word)
    if word.startswith(("---", "--=")):
        raise InputError(f"bad flag syntax: {word.partition('=')[0]}")
    if word.startswith("--"):
        name, equals, text = word[2:].partition("=")
        return name.replace("_", "-"), text if equals else None
    if word[1] not in _SHORTHANDS:
        raise InputError(f"unknown shorthand flag: '{word[1]}' in {word.partition('=')[0]}")
    return _SHORTHANDS[word[1]], word[2:].removeprefix("=") if word[2:] else None


def _bare_word(word: str) -> InputError:
    cure = " (a boolean flag takes its value after =)" if word.lower() in ("true", "false") else ""
    return InputError(f"the command does not take any arguments, got [{gotext.quote(word)}]{cure}")


def known(minor: int) -> list[str]:
    return [name for name, span in SPANS.items() if minor in span]


def never_seen(flags: Flags) -> list[str]:
    """Return the given flags' names that exist in no release that labctl knows."""
    return list(
        dict.fromkeys(flag.name for flag in flags if flag.name not in READERS and not _removed_long_ago(flag.name))
    )


def _removed_long_ago(name: str) -> bool:
    return name in _REMOVED_LONG_AGO or "policy-config" in name


def check_known(flags: Flags, release: Release) -> None:
    """Raise InputError for flags that the release does not have.

    If labctl was not tested against the release's binaries, flags that it has never seen are allowed.
    """
    names = known(release.minor) + ([] if release.proved else never_seen(flags))
    unknown = dict.fromkeys(flag.name for flag in flags if flag.name not in names)
    if unknown:
        raise InputError("; ".join(f"unknown flag: --{name}{_about(name, release.minor, names)}" for name in unknown))


def _about(name: str, minor: int, known: Collection[str]) -> str:
    if " " in name:
        return " (each word needs a list item of its own)"
    if name in READERS and minor < SPANS[name].start:
        return f" (added after 1.{minor})"
    if name in READERS or _removed_long_ago(name):
        return f" (removed by 1.{minor})"
    return suggestion(name, known)
