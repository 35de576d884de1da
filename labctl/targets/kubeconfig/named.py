"""The context that a user names on the command line, found as kubectl finds it. Its login plugin is run."""

import base64
import os
import subprocess
import sys
from pathlib import Path

import msgspec

from labctl.common.errors import InputError, TargetError
from labctl.kube.objects.kinds import Object
from labctl.targets.kubeconfig import context
from labctl.targets.kubeconfig.context import Context, Entries, UnusableContext

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_PLUGIN_SETTINGS = "client.authentication.k8s.io/exec"


class _Credentials(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""


class _ExecCredential(msgspec.Struct):
    status: _Credentials


def find(name: str | None, file: Path | None) -> tuple[str, Context]:
    """With no name, the file's only context. With no file, those of $KUBECONFIG, or else ~/.kube/config."""
    paths = [file] if file else _usual_files()
    source = ", ".join(map(str, paths))
    known = Entries({}, {}, {})
    for path in reversed(paths):  # The first file that has a name decides it.
        for merged, own in zip(known, _read(path), strict=True):
            merged.update(own)
    if not known.contexts:
        raise InputError(f"{source} has no context.")
    if name is None and len(known.contexts) == 1:
        (name,) = known.contexts
    if name is None or name not in known.contexts:
        raise context.no_context(source, name, known, "Give --context with")
    with context.unquoted(source, f'Check the cluster and the user of the context "{name}".'):
        chosen = known.contexts[name]
        for kind, given in (("cluster", known.clusters), ("user", known.users)):
            if chosen.get(kind) and chosen[kind] not in given:
                raise UnusableContext(f'{source} has no {kind} "{chosen[kind]}", which the context "{name}" names.')
        cluster, user = known.clusters[chosen["cluster"]], known.users[chosen["user"]] if chosen.get("user") else {}
        return name, context.build(cluster, user | _logged_in(user, cluster, source), source, _read_bytes)


def _usual_files() -> list[Path]:
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    if not (found := [path for each in listed.split(os.pathsep) if (path := Path(each).expanduser()).is_file()]):
        raise InputError(f"There is no kubeconfig at {listed}. Name one with --kubeconfig.")
    return found


def _read_bytes(path: str) -> bytes:
    return Path(path).read_bytes()


def _read(path: Path) -> Entries:
    """Paths in it are relative to the file. So is a plugin's command, if it has a slash."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    folder = path.absolute().parent
    with context.unquoted(str(path)):
        known = context.entries(data or b"{}", str(path))
        for entry in (*known.clusters.values(), *known.users.values()):
            entry.update({field: str(folder / entry[field]) for field in _PATHS if entry.get(field)})
            if "/" in (plugin := entry.get("exec") or {}).get("command", ""):
                plugin["command"] = str(folder / plugin["command"])
    return known


def _logged_in(user: Object, cluster: Object, source: str) -> Object:
    """What the user's entry lacks until someone has logged in."""
    if any(user.get(field) for field in ("token", "tokenFile", "client-certificate", "client-certificate-data")):
        return {}
    if plugin := user.get("exec"):
        given = _run(plugin, cluster)
        pems = {"client-certificate-data": given.client_certificate_data, "client-key-data": given.client_key_data}
        return {"token": given.token} | {field: base64.b64encode(pem.encode()) for field, pem in pems.items()}
    # A refresh would spend the refresh token, and labctl does not write the new one into the user's file.
    if token := ((user.get("auth-provider") or {}).get("config") or {}).get("id-token"):
        return {"token": token}
    for field in ("auth-provider", "password"):
        if user.get(field):
            raise UnusableContext(
                f"{source}: labctl cannot log in with `{field}`. Use a login plugin (exec), or a token."
            )
    return {}


def _run(plugin: Object, cluster: Object) -> _Credentials:
    """The plugin has the terminal's input and standard error, where it may show a code or ask for a password."""
    command, mode = plugin["command"], plugin.get("interactiveMode")
    interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not interactive:
        raise TargetError(f"The login plugin {command} needs a terminal (interactiveMode: Always).")
    spec = {"interactive": interactive} | ({"cluster": _described(cluster)} if plugin.get("provideClusterInfo") else {})
    asked = msgspec.json.encode({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})
    variables = {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
    try:
        done = subprocess.run(
            [command, *map(str, plugin.get("args") or ())],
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
        given = msgspec.json.decode(done.stdout, type=_ExecCredential).status
    except (msgspec.DecodeError, UnicodeDecodeError):
        given = _Credentials()
    if not (given.token or given.client_certificate_data):
        raise TargetError(f"The login plugin {command} printed no ExecCredential with a token or a certificate.")
    return given


def _described(cluster: Object) -> Object:
    told = {field: value for field, value in cluster.items() if field not in ("certificate-authority", "extensions")}
    if ca := context.authority(cluster, _read_bytes):
        told["certificate-authority-data"] = base64.b64encode(ca).decode()
    for each in cluster.get("extensions") or ():
        if each["name"] == _PLUGIN_SETTINGS:
            told["config"] = each["extension"]
    return told
