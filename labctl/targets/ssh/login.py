"""Proving who the user is: the agent's keys, key files, and what only they can type."""

import base64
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
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH

from labctl.errors import TargetError
from labctl.targets.ssh.route import Hop

TRIES = 3
AGENT_TIMEOUT = 60  # An agent may ask its user before it signs.


class Secrets:
    """What the user typed, kept in memory for the other hosts and for reconnecting."""

    def __init__(self) -> None:
        self._accepted: dict[str, str] = {}

    def offer(self, purpose: str, prompt: str, accepts: Callable[[str], bool]) -> bool:
        """Try what worked before, then ask. With no terminal, nothing waits for input."""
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
    """A paramiko authentication strategy. paramiko's own ignores IdentitiesOnly and IdentityAgent, and cannot ask."""

    def __init__(self, hop: Hop, secrets: Secrets) -> None:
        self._hop = hop
        self._secrets = secrets
        self._files = [path for path in hop.identities if path.is_file()]
        self._locked: list[Path] = []
        self._methods: list[str] = []

    def authenticate(self, transport: Any) -> None:
        with closing(socket.socket(socket.AF_UNIX)) as agent:
            if any(self._accepted(transport, transport.auth_publickey, key) for key in self._keys(agent)):
                return
        if self._hop.may_ask and (self._with_passphrase(transport) or self._with_password(transport)):
            return
        hop = self._hop
        cure = f"Make `{shlex.join(hop.by_hand)}` work with a key: see ssh-copy-id, and IdentityFile in ssh_config."
        if self._locked:
            cure = f"{self._locked[0]} needs its passphrase: run `ssh-add {shlex.quote(str(self._locked[0]))}` first."
        raise TargetError(f"{hop.host} did not let {hop.user} log in.\n{cure}")

    def _keys(self, agent: socket.socket) -> Iterator[Any]:
        """Those that ssh_config names come first, since a server allows few tries."""
        held = self._agent_keys(agent)
        named = [key for key in held if any(_holds(path, key) for path in self._files)]
        yield from named
        for path in self._files:
            try:
                if not any(_holds(path, key) for key in named):
                    yield paramiko.PKey.from_path(path)
            except TypeError:  # cryptography's way to say that the key is encrypted
                self._locked.append(path)
            except (OSError, ValueError, UnsupportedAlgorithm, paramiko.SSHException, paramiko.UnknownKeyType):
                continue
        if not self._hop.identities_only:
            yield from (key for key in held if key not in named)

    def _agent_keys(self, connection: socket.socket) -> list[Any]:
        agent = AgentSSH()
        with suppress(OSError, paramiko.SSHException):  # ssh, too, goes on without an agent that is gone.
            if self._hop.agent:
                connection.settimeout(AGENT_TIMEOUT)
                connection.connect(self._hop.agent)
                agent._connect(connection)
        return list(agent.get_keys())

    def _with_passphrase(self, transport: Any) -> bool:
        keys = []

        def unlocks(path: Path, passphrase: str) -> bool:
            with suppress(ValueError, paramiko.SSHException):
                keys.append(paramiko.PKey.from_path(path, passphrase.encode()))
            return bool(keys)

        return any(
            self._secrets.offer(str(path), f"Passphrase for {path}", partial(unlocks, path))
            and self._accepted(transport, transport.auth_publickey, keys.pop())
            for path in self._locked
        )

    def _with_password(self, transport: Any) -> bool:
        account = f"{self._hop.user}@{self._hop.host}"
        if self._accepted(transport, transport.auth_none):  # Its refusal lists what the server would take.
            return True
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


def _holds(path: Path, key: Any) -> bool:
    """Whether an identity file is this key's. Even an encrypted one has the public half in the clear."""
    for file in (path, path.with_name(f"{path.name}.pub")):
        with suppress(OSError, ValueError):
            text = file.read_text()
            if key.get_base64() in text or key.blob in base64.b64decode("".join(text.splitlines()[1:-1])):
                return True
    return False
