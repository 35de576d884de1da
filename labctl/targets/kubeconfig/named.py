"""Finds the context that the user names on the command line, as kubectl does, and runs its login plugin (exec)."""

import base64
import os
import subprocess
import sys
from pathlib import Path

import msgspec

from labctl.common.errors import InputError, TargetError
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object
from labctl.targets.kubeconfig import context
from labctl.targets.kubeconfig.context import Context, Entries, UnusableContext

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_PLUGIN_SETTINGS = "client.authentication.k8s.io/exec"


class _Credentials(msgspec.Struct, rename="camel"):
    """The status of an ExecCredential. A plugin may print null for a field that it does not set."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None


class _ExecCredential(msgspec.Struct):
    status: _Credentials


def find(name: str | None, file: Path | None) -> tuple[str, Context]:
    """Return a context and its name. If `name` is None, the kubeconfig must have exactly one context.

    If `file` is None, the files in $KUBECONFIG are merged, or else ~/.kube/config is read.
    """
    paths = [file] if file else _default_files()
    source = ", ".join(map(str, paths))
    known = Entries({}, {}, {})
    for path in reversed(paths):  # If several files define a name, the first one wins.
        for merged, own in zip(known, _read(path), strict=True):
            merged.update(own)
    if not known.contexts:
        raise InputError(f"{source} has no context.")
    if name is None and len(known.contexts) == 1:
        (name,) = known.contexts
    if name is None or name not in known.contexts:
        raise context.no_context(source, name, known, "Give --context with")
    with context.hiding_secrets(source, f'Check the cluster and the user of the context "{name}".'):
        chosen = known.contexts[name]
        for kind, given in (("cluster", known.clusters), ("user", known.users)):
            if chosen.get(kind) and chosen[kind] not in given:
                raise UnusableContext(f'{source} has no {kind} "{chosen[kind]}", which the context "{name}" names.')
        cluster, user = known.clusters[chosen["cluster"]], known.users[chosen["user"]] if chosen.get("user") else {}
        return name, context.build(cluster, user | _log_in(user, cluster, source), source, _read_bytes)


def _default_files() -> list[Path]:
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    if not (found := [path for each in listed.split(os.pathsep) if (path := Path(each).expanduser()).is_file()]):
        raise InputError(f"There is no kubeconfig at {listed}. Name one with --kubeconfig.")
    return found


def _read_bytes(path: str) -> bytes:
    return Path(path).read_bytes()


def _read(path: Path) -> Entries:
    """Read one kubeconfig, and resolve relative paths against its folder. A plugin's command with a slash is a path."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    folder = path.absolute().parent
    with context.hiding_secrets(str(path)):
        known = context.entries(data, str(path))
        for entry in (*known.clusters.values(), *known.users.values()):
            entry.update({field: str(folder / entry[field]) for field in _PATHS if entry.get(field)})
            if "/" in (plugin := entry.get("exec") or {}).get("command", ""):
                plugin["command"] = str(folder / plugin["command"])
    return known


def _log_in(user: Object, cluster: Object, source: str) -> Object:
    """Return the credentials to add to a user entry that has none: those of its login plugin or auth-provider."""
    static = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
    if any(map(user.get, static)) or not context.uses_tls(cluster):
        return {}
    if plugin := user.get("exec"):
        given = _run(plugin, cluster)
        pems = {"client-certificate-data": given.client_certificate_data, "client-key-data": given.client_key_data}
        return {"token": given.token} | {field: base64.b64encode(pem.encode()) for field, pem in pems.items() if pem}
    # A refresh would spend the refresh token, and labctl does not write the new one into the user's file.
    if token := ((user.get("auth-provider") or {}).get("config") or {}).get("id-token"):
        return {"token": token}
    if user.get("auth-provider"):
        raise UnusableContext(
            f"{source}: labctl cannot log in with `auth-provider`. Use a login plugin (exec), or a token."
        )
    return {}


def _run(plugin: Object, cluster: Object) -> _Credentials:
    """Run a login plugin, and return the credentials that it prints as JSON or YAML.

    The plugin inherits standard error and the terminal's input, so that it can show a code or ask for a password.
    """
    command, mode = plugin["command"], plugin.get("interactiveMode")
    interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not interactive:
        raise TargetError(f"The login plugin {command} needs a terminal (interactiveMode: Always).")
    spec = {"interactive": interactive} | (
        {"cluster": _cluster_info(cluster)} if plugin.get("provideClusterInfo") else {}
    )
    asked = msgspec.json.encode({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})
    variables = {each["name"]: _text(each.get("value")) for each in plugin.get("env") or ()}
    try:
        done = subprocess.run(
            [command, *map(_text, plugin.get("args") or ())],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": asked.decode()},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except OSError as error:
        hint = plugin.get("installHint") or ""
        raise TargetError(f"cannot run the login plugin {command}: {error.strerror}\n{hint}".strip()) from None
    if done.returncode:
        raise TargetError(f"The login plugin {command} failed, with exit code {done.returncode}.")
    try:
        given = msgspec.convert(documents.load(done.stdout, command)[0], _ExecCredential).status
    except (InputError, IndexError, ValueError, msgspec.ValidationError):  # These errors could quote a credential.
        given = _Credentials()
    if not (given.token or given.client_certificate_data):
        raise TargetError(f"The login plugin {command} printed no ExecCredential with a token or a certificate.")
    return given


def _text(value: object) -> str:
    """Return a kubeconfig value as a string. Go reads null as the empty string."""
    return "" if value is None else str(value)


def _cluster_info(cluster: Object) -> Object:
    """Return the `spec.cluster` that a plugin with provideClusterInfo receives."""
    info = {field: value for field, value in cluster.items() if field not in ("certificate-authority", "extensions")}
    if ca := context.authority(cluster, _read_bytes):
        info["certificate-authority-data"] = base64.b64encode(ca).decode()
    for each in cluster.get("extensions") or ():
        if each["name"] == _PLUGIN_SETTINGS:
            info["config"] = each.get("extension")
    return info
