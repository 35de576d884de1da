"""An SSH server on loopback. It runs commands as the user who runs the tests, behind stand-ins for `id` and `sudo`."""

import os
import socket
import subprocess
from contextlib import suppress
from threading import Thread

import paramiko

from labctl.targets.ssh.link import relay

SUDO = r"""#!/bin/sh
echo "$*" >>"$HOME/sudo.log"
[ -z "$SUDO_REFUSES" ] || { echo "Sorry, user learner is not allowed to execute '$*' as root." >&2; exit 1; }
if [ "$1" = -n ]; then
  [ -z "$SUDO_PASSWORD" ] || { echo "sudo: a password is required" >&2; exit 1; }
  shift; exec "$@"
fi
prompt=$3; shift 3
while printf %s "$prompt" >&2; IFS= read -r typed; do
  [ "$typed" = "$SUDO_PASSWORD" ] && exec "$@"
  echo "Sorry, try again." >&2
done
exit 1
"""


class Server:
    def __init__(self, home, user_key):
        self.host_key = paramiko.ECDSAKey.generate()
        self.user_key = user_key
        self.password = None
        self.forwards = True
        self.refusals = 0  # how many of the next connections to close at once, as during an outage
        self.greeting = b""
        self.logins = []
        self.home = home
        self.env = {"HOME": str(home), "PATH": f"{home}:{os.environ['PATH']}", "FAKE_UID": "1000"}
        home.mkdir()
        for name, script in {"sudo": SUDO, "id": "#!/bin/sh\necho $FAKE_UID\n"}.items():
            (home / name).write_text(script)
            (home / name).chmod(0o700)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._transports = []
        _background(self._serve)

    @property
    def known_hosts_line(self):
        return f"[127.0.0.1]:{self.port} {self.host_key.get_name()} {self.host_key.get_base64()}\n"

    def hang_up(self):
        for transport in list(self._transports):  # A client may reconnect before the loop ends.
            transport.close()

    def stop(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.hang_up()

    def _serve(self):
        while True:
            client, _ = self._listener.accept()
            if self.refusals:
                self.refusals -= 1
                client.close()
                continue
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _background(self._converse, paramiko.Transport(client))

    def _converse(self, transport):
        self._transports.append(transport)
        transport.add_server_key(self.host_key)
        session = _Session(self)
        transport.start_server(server=session)
        channels = []  # paramiko closes one that nothing refers to
        while channel := transport.accept():
            channels.append(channel)
            if onward := session.onward.pop(channel.get_id(), None):
                _background(relay, onward, channel)


class _Session(paramiko.ServerInterface):
    def __init__(self, server):
        self.server = server
        self.onward = {}

    def get_allowed_auths(self, username):
        return "publickey,password" if self.server.password else "publickey"

    def check_auth_publickey(self, username, key):
        return self._verdict(username, key.get_base64() == self.server.user_key)

    def check_auth_password(self, username, password):
        return self._verdict(username, password == self.server.password)

    def _verdict(self, username, right):
        self.server.logins.append((username, right))
        return paramiko.AUTH_SUCCESSFUL if right else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_direct_tcpip_request(self, chanid, origin, destination):
        if not self.server.forwards or destination[0] != "127.0.0.1":
            return paramiko.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED
        try:
            self.onward[chanid] = socket.create_connection(destination)
        except OSError:
            return paramiko.OPEN_FAILED_CONNECT_FAILED
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, command):
        _background(self._execute, channel, command)
        return True

    def _execute(self, channel, command):
        # paramiko confirms the request after this thread has started. A quick command must not close the channel first.
        channel.get_transport().global_request("ping")
        ours, theirs = socket.socketpair()
        theirs.sendall(self.server.greeting)
        with theirs:
            process = subprocess.Popen(
                command, shell=True, env=self.server.env, stdin=theirs, stdout=theirs, stderr=theirs
            )
        with process:
            relay(ours, channel)


def _background(work, *args):
    def run():
        with suppress(OSError, EOFError, paramiko.SSHException):
            work(*args)

    Thread(target=run, daemon=True).start()
