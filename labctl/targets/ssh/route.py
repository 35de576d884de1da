"""How `ssh` would reach a destination. OpenSSH itself is asked, since paramiko misreads Include, Match and more."""

import getpass
import os
import re
import subprocess
from pathlib import Path

from msgspec import Struct

from labctl.errors import InputError, TargetError
from labctl.targets.inventory import Destination

MAX_JUMPS = 8
TIMEOUT = 10


class Hop(Struct, frozen=True):
    name: str  # as the user wrote it
    host: str
    port: int
    user: str
    by_hand: list[str]  # the ssh command that goes the same way
    known_as: str  # in known_hosts
    known_hosts: list[str]
    remembers_keys: bool
    identities: list[Path]
    identities_only: bool
    agent: str | None
    may_ask: bool
    timeout: int
    proxy_command: str | None
    via: "Hop | None"


def resolve(name: str, config: Path | None, jumps: str | None = None, depth: int = 0) -> Hop:
    if depth > MAX_JUMPS:
        raise InputError(f"ProxyJump goes round in a circle at {name}. Give the jump host `ProxyJump none`.")
    wanted = Destination.parse(name)
    flags = {"-F": config, "-l": wanted.user, "-p": wanted.port, "-J": jumps}
    command = ["ssh", *(str(word) for flag in flags.items() if flag[1] for word in flag), wanted.host]
    done = openssh("ssh", "-G", *command[1:])
    if done.returncode:
        raise InputError(f"ssh cannot read its configuration for {name}: {done.stderr.strip()}")
    lines = [line.partition(" ")[::2] for line in done.stdout.splitlines()]
    option = dict(lines)
    host, port = option["hostname"], int(option["port"])
    tokens = {"h": host, "p": str(port), "r": option["user"], "n": wanted.host}
    earlier, _, jump = option.get("proxyjump", "").rpartition(",")
    agent = _expand(option.get("identityagent", "SSH_AUTH_SOCK"), tokens)
    return Hop(
        name=name,
        host=host,
        port=port,
        user=option["user"],
        by_hand=command,
        known_as=option.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}"),
        known_hosts=[path for kind in ("user", "global") for path in _files(option.get(f"{kind}knownhostsfile", ""))],
        remembers_keys=option.get("userknownhostsfile") not in ("/dev/null", "none"),
        identities=[_path(_expand(value, tokens)) for key, value in lines if key == "identityfile"],
        identities_only=option["identitiesonly"] == "yes",
        agent={"none": None, "SSH_AUTH_SOCK": os.environ.get("SSH_AUTH_SOCK")}.get(agent, str(_path(agent))),
        may_ask=option["batchmode"] == "no",
        timeout=int(option["connecttimeout"].replace("none", "0")) or TIMEOUT,
        proxy_command=_expand(option.get("proxycommand", ""), tokens) or None,
        via=resolve(jump, config, earlier, depth + 1) if jump else None,
    )


def openssh(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=TIMEOUT
        )
    except FileNotFoundError:
        raise TargetError(f"{command[0]} is not installed.\nInstall the OpenSSH client.") from None
    except subprocess.TimeoutExpired:
        raise TargetError(f"`{' '.join(command)}` did not finish in {TIMEOUT} s") from None


def _expand(text: str, tokens: dict[str, str]) -> str:
    """`ssh -G` leaves some settings' % tokens as they were written."""
    known = tokens | {"%": "%", "d": str(Path.home()), "u": getpass.getuser()}
    return re.sub(r"%(.)", lambda token: known.get(token[1], token[0]), text)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(os.path.expandvars(text)))


def _files(joined: str) -> list[str]:
    """`ssh -G` joins paths with spaces, and does not quote those that hold one."""
    words = joined.split(" ")
    runs = (" ".join(words[start:end]) for end in range(1, len(words) + 1) for start in range(end))
    return [path for path in map(os.path.expanduser, runs) if os.path.isfile(path)]
