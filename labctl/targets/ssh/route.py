"""Gets a destination's SSH settings from `ssh -G`, because paramiko misreads Include, Match and other directives."""

import getpass
import hashlib
import os
import re
import socket
import subprocess
from pathlib import Path

from msgspec import Struct

from labctl.common.errors import InputError, TargetError
from labctl.targets.inventory import Destination

MAX_JUMPS = 8
TIMEOUT = 10


class Hop(Struct, frozen=True):
    """The settings for connecting to one SSH host, which is a control-plane host or a jump host."""

    name: str  # the destination as the user wrote it
    host: str
    port: int
    user: str
    by_hand: list[str]  # the ssh command with which the user can make the same connection
    known_as: str  # the name to look up in known_hosts
    known_hosts: list[str]
    identities: list[Path]
    certificates: list[Path]
    agent: str | None
    may_ask: bool  # whether prompts are allowed, which BatchMode forbids
    timeout: int
    proxy_command: str | None
    via: "Hop | None"  # the jump host
    settings: dict[str, str]  # everything that `ssh -G` printed
    tokens: dict[str, str]  # the values of ssh_config's % tokens

    def setting(self, name: str) -> str:
        """Return the value of an ssh_config setting, or an empty string if it is off or not set."""
        value = self.settings.get(name.lower(), "")
        return "" if value in ("no", "false", "none") else value

    def expand(self, text: str, **more: str) -> str:
        return _expand(text, self.tokens | more)

    def path(self, name: str) -> Path | None:
        return _path(self.expand(value)) if (value := self.setting(name)) else None


def resolve(name: str, config: Path | None, jumps: str | None = None, depth: int = 0) -> Hop:
    """Return the settings that `ssh` would use for a destination, including those of its jump hosts."""
    if depth > MAX_JUMPS:
        raise InputError(f"The ProxyJump settings form a circle at {name}. Give the jump host `ProxyJump none`.")
    wanted = Destination.parse(name)
    flags = {"-F": config, "-l": wanted.user, "-p": wanted.port, "-J": jumps}
    command = ["ssh", *(str(word) for flag in flags.items() if flag[1] for word in flag), wanted.host]
    done = openssh("ssh", "-G", *command[1:])
    if done.returncode:
        raise InputError(f"ssh cannot read its configuration for {name}: {done.stderr.strip()}")
    lines = [line.partition(" ")[::2] for line in done.stdout.splitlines()]
    option = dict(lines)
    host, port = option["hostname"], int(option["port"])
    tokens = _tokens(option, wanted.host)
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
        identities=[_path(_expand(value, tokens)) for key, value in lines if key == "identityfile"],
        certificates=[_path(_expand(value, tokens)) for key, value in lines if key == "certificatefile"],
        agent={"none": None, "SSH_AUTH_SOCK": os.environ.get("SSH_AUTH_SOCK")}.get(agent, str(_path(agent))),
        may_ask=option["batchmode"] == "no",
        timeout=int(option["connecttimeout"].replace("none", "0")) or TIMEOUT,
        proxy_command=_expand(option.get("proxycommand", ""), tokens) or None,
        via=resolve(jump, config, earlier, depth + 1) if jump else None,
        settings=option,
        tokens=tokens,
    )


def openssh(*command: str) -> subprocess.CompletedProcess[str]:
    """Run an OpenSSH program, such as ssh or ssh-keygen, and capture its output."""
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=TIMEOUT
        )
    except FileNotFoundError:
        raise TargetError(f"{command[0]} is not installed.\nInstall the OpenSSH client.") from None
    except subprocess.TimeoutExpired:
        raise TargetError(f"`{' '.join(command)}` did not finish in {TIMEOUT} s") from None


def _tokens(option: dict[str, str], alias: str) -> dict[str, str]:
    """Return the value of each % token that ssh_config allows, such as %h for the host name."""
    here = socket.gethostname()
    local = {"d": str(Path.home()), "u": getpass.getuser(), "i": str(os.getuid()), "l": here, "L": here.split(".")[0]}
    remote = {"h": option["hostname"], "p": option["port"], "r": option["user"], "j": option.get("proxyjump", "")}
    digest = hashlib.sha1("".join([here, *remote.values()]).encode()).hexdigest()
    return local | remote | {"n": alias, "k": option.get("hostkeyalias", alias), "C": digest, "%": "%"}


def _expand(text: str, tokens: dict[str, str]) -> str:
    """Replace the % tokens in a setting. `ssh -G` does not expand them in every setting."""
    return re.sub(r"%(.)", lambda token: tokens.get(token[1], token[0]), text)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(os.path.expandvars(text)))


def _files(joined: str) -> list[str]:
    """Return the existing files in a space-separated list from `ssh -G`, which does not quote paths with spaces."""
    words = joined.split(" ")
    runs = (" ".join(words[start:end]) for end in range(1, len(words) + 1) for start in range(end))
    return [path for path in map(os.path.expanduser, runs) if os.path.isfile(path)]
