"""Someone with a laptop on the lab's network."""

import json
import os
import pty
import select
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

from tests.kubeadm import lab

LABCTL = [lab.CLIENT, sys.executable, "-m", "labctl"]


class User:
    def __init__(self, folder):
        self.folder = folder
        self.said = ""  # all that labctl has printed
        (folder / "tmp").mkdir()
        self.env = os.environ | {"TMPDIR": str(folder / "tmp"), "COLUMNS": "200"}
        shutil.copy(lab.STATE / "admin.conf", folder)
        self.describe("cp")

    def describe(self, *hosts, ssh="", **entry):
        """Write the inventory, and an ssh_config whose own lines come before the lab's."""
        (self.folder / "ssh_config").write_text(f"{ssh}\nHost *\nInclude {lab.STATE}/ssh_config\n")
        entry |= {"controlPlane": hosts, "sshConfig": "./ssh_config"}
        (self.folder / "inventory.yaml").write_text(json.dumps({"clusters": {"homelab": entry}}))

    def start(self, *args, env=None, **streams):
        streams = streams or {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*LABCTL, *map(str, args), "--on", "homelab"]
        env = self.env | (env or {})
        # Tests that were started in the background would hand down an ignored SIGINT.
        hears_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(
            command, cwd=self.folder, env=env, text=True, start_new_session=True, preexec_fn=hears_ctrl_c, **streams
        )

    def run(self, *args, code=0, env=None):
        return self.finish(self.start(*args, env=env), code)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "-o", "json", **options).stdout)

    def finish(self, process, code):
        try:
            out, err = process.communicate(timeout=600)
        finally:
            process.kill()
        self._judge(out + err, process.returncode, code)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def at_terminal(self, *args, answers, code=0):
        """Type each answer when its prompt shows. Returns the screen."""
        keyboard, terminal = pty.openpty()
        process = self.start(*args, stdin=terminal, stdout=terminal, stderr=terminal)
        os.close(terminal)
        screen, waiting = b"", dict(answers)
        try:
            with suppress(OSError):  # which is how a terminal ends
                while select.select([keyboard], [], [], 300)[0]:
                    screen += os.read(keyboard, 1 << 16)
                    for prompt in [prompt for prompt in waiting if prompt.encode() in screen]:
                        os.write(keyboard, f"{waiting.pop(prompt)}\n".encode())
            self._judge(screen.decode(), process.wait(10), code)
        finally:
            process.kill()
            os.close(keyboard)
        return screen.decode()

    def close_terminal(self, *args, when):
        """Run it from a shell on a terminal, close that once `when` shows, and wait until both have ended."""
        keyboard, terminal = pty.openpty()
        command = shlex.join([*LABCTL, *args, "--on", "homelab"])
        ended, held = os.pipe()  # It reads as ended once no process holds it.
        shell = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "-i"],
            **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
            cwd=self.folder,
            env=self.env | {"HISTFILE": ""},
            pass_fds=[held],
        )
        os.close(terminal)
        os.close(held)
        screen = b""
        with open(keyboard, "r+b", buffering=0) as window:
            window.write(f"{command}; exit\n".encode())
            while when.encode() not in screen:
                assert select.select([window], [], [], 120)[0], screen.decode()
                screen += window.read(1 << 16)
        with open(ended, "rb") as pipe:
            assert select.select([pipe], [], [], 240)[0]
        shell.wait(10)

    def leaks(self):
        """Credentials in what labctl printed, in its records and temporary files, or in what it keeps on the host."""
        own = [path for folder in ("state", "tmp") for path in (self.folder / folder).rglob("*") if path.is_file()]
        text = self.said + "".join(path.read_text(errors="replace") for path in own)
        text += lab.sh("find /var/lib/labctl -type f -exec cat {} +", check=False)
        key = (lab.STATE / "admin.conf").read_text().split("client-key-data: ")[1][100:140]
        return [secret for secret in (key, "PRIVATE KEY", lab.PASSWORD) if secret in text]

    def _judge(self, output, returncode, code):
        self.said += output
        assert "Traceback" not in output, output
        assert returncode == code, output
