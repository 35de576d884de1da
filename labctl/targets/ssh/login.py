"""Logs in over SSH with the agent's keys, key files, or a passphrase or password that the user types."""

import getpass
import shlex
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import paramiko
from paramiko.agent import AgentSSH

from labctl.common.errors import TargetError
from labctl.targets.kubeadm.outage import Disconnected
from labctl.targets.ssh import keys
from labctl.targets.ssh.route import Hop

TRIES = 3
AGENT_TIMEOUT = 60  # seconds; long because an agent may ask the user to confirm before it signs

# Advice for the ssh_config settings with which `ssh` can log in and labctl cannot. GSSAPIAuthentication is not listed:
# it is on by default, so it is mentioned only if the server offers it.
_UNSUPPORTED = {
    "PKCS11Provider": "Add the card to your agent, with `ssh-add -s`.",
    "HostbasedAuthentication": "Use a key: see ssh-copy-id.",
    "ControlPath": "labctl opens its own connection, so `ssh -o ControlPath=none` must work too.",
}


class Secrets:
    """The passwords and passphrases that the user typed, kept in memory for other hosts and for reconnecting."""

    def __init__(self) -> None:
        self._accepted: dict[str, str] = {}

    def offer(self, purpose: str, prompt: str, accepts: Callable[[str], bool]) -> bool:
        """Try the secret that worked before, then prompt if there is a terminal. Return whether any was accepted."""
        if purpose in self._accepted and accepts(self._accepted[purpose]):
            return True
        for attempt in range(TRIES if sys.stdin.isatty() else 0):
            try:
                secret = getpass.getpass(f"{'Sorry, try again. ' if attempt else ''}{prompt}: ")
            except EOFError:
                break
            if not secret:
                break
            if accepts(secret):
                self._accepted[purpose] = secret
                return True
        return False


class Login:
    """A paramiko authentication strategy that, unlike the default, prompts and obeys IdentitiesOnly/IdentityAgent."""

    def __init__(self, hop: Hop, secrets: Secrets) -> None:
        self._hop = hop
        self._secrets = secrets
        self._files = [Path(str(path).removesuffix(keys.CERTIFICATE)) for path in hop.identities]
        beside = [Path(f"{path}{keys.CERTIFICATE}") for path in self._files]
        self._certificates = [*hop.certificates, *beside]
        self._locked: list[Path] = []
        self._unusable: list[str] = []
        self._methods: list[str] = []

    def authenticate(self, transport: Any) -> None:
        preferred = self._hop.setting("PreferredAuthentications") or "publickey"
        with_keys = self._hop.setting("PubkeyAuthentication") and "publickey" in preferred
        with closing(socket.socket(socket.AF_UNIX)) as agent:
            if with_keys and any(self._offer(transport, key) for key in self._keys(agent)):
                return
        if self._accepted(transport, transport.auth_none):  # A refusal lists the methods that the server accepts.
            return
        if self._hop.may_ask and (self._with_passphrase(transport) or self._with_password(transport)):
            return
        failure = TargetError if transport.is_active() else Disconnected
        raise failure("\n".join([f"{self._hop.host} did not let {self._hop.user} log in.", *self._advice()]))

    def _advice(self) -> list[str]:
        hop = self._hop
        locked = [
            f"{path} needs its passphrase: run `ssh-add {shlex.quote(str(path))}` first." for path in self._locked
        ]
        unsupported = [f"labctl does not use {name}. {how}" for name, how in _UNSUPPORTED.items() if hop.setting(name)]
        if hop.setting("GSSAPIAuthentication") and any(method.startswith("gssapi") for method in self._methods):
            unsupported.append("labctl does not use GSSAPIAuthentication (Kerberos). Use a key: see ssh-copy-id.")
        usual = f"Make `{shlex.join(hop.by_hand)}` work with a key: see ssh-copy-id, and IdentityFile in ssh_config."
        return [*locked, *self._unusable, *unsupported, *([] if locked or self._unusable else [usual])]

    def _keys(self, agent: socket.socket) -> Iterator[Any]:
        """Yield the keys to try. Keys that ssh_config names come first, because a server allows few attempts."""
        held = self._agent_keys(agent)
        named = [key for key in held if any(keys.holds(path, key) for path in [*self._files, *self._certificates])]
        yield from named
        bare = [key for key in named if not key.public_blob]
        for path in self._files:
            if path.is_file() and path.suffix != ".pub" and not any(keys.holds(path, key) for key in bare):
                yield from self._loaded(path)
        if not self._hop.setting("IdentitiesOnly"):
            yield from (key for key in held if key not in named)

    def _loaded(self, path: Path, passphrase: str = "") -> list[Any]:
        try:
            return [keys.load(path, passphrase)]
        except keys.Locked:
            if path not in self._locked:
                self._locked.append(path)
        except keys.UnusableKey as why:
            self._unusable.append(f"labctl cannot use the IdentityFile {path}: {why}")
        return []

    def _offer(self, transport: Any, key: Any) -> bool:
        """Try to log in with each certificate of the key, and then with the key alone. Return whether that worked."""
        forms = keys.with_certificates(key, self._certificates)
        return any(self._accepted(transport, transport.auth_publickey, form) for form in forms)

    def _agent_keys(self, connection: socket.socket) -> list[Any]:
        agent = AgentSSH()
        with suppress(OSError, paramiko.SSHException):  # Like ssh, continue if the agent cannot be reached.
            if self._hop.agent:
                connection.settimeout(AGENT_TIMEOUT)
                connection.connect(self._hop.agent)
                agent._connect(connection)
        return [keys.from_agent(key) for key in agent.get_keys()]

    def _with_passphrase(self, transport: Any) -> bool:
        unlocked: list[Any] = []

        def unlocks(path: Path, passphrase: str) -> bool:
            unlocked.extend(self._loaded(path, passphrase))
            return bool(unlocked)

        return any(
            self._secrets.offer(str(path), f"Passphrase for {path}", partial(unlocks, path))
            and self._offer(transport, unlocked.pop())
            for path in self._locked
        )

    def _with_password(self, transport: Any) -> bool:
        account = f"{self._hop.user}@{self._hop.host}"
        return bool({"password", "keyboard-interactive"} & set(self._methods)) and self._secrets.offer(
            account, f"{account}'s password", partial(self._accepted, transport, transport.auth_password)
        )

    def _accepted(self, transport: Any, method: Callable[..., object], *proof: object) -> bool:
        try:
            if transport.is_active():  # A server hangs up after too many tries.
                method(self._hop.user, *proof)
        except paramiko.BadAuthenticationType as refusal:
            self._methods = refusal.allowed_types
        except paramiko.SSHException:
            pass
        return bool(transport.is_authenticated())
