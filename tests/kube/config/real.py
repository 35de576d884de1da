"""Ask a real kube-scheduler what it makes of flags and a config. It needs no API server for that."""

import json
import re
import socket
import ssl
import subprocess
import time
import urllib.request
from functools import cache
from pathlib import Path
from typing import NamedTuple

from labctl.kube.encoding import documents
from tests.programs import folder_of

NO_API = "https://127.0.0.1:1"


class Answer(NamedTuple):
    document: dict | None  # None if it refused
    log: str

    @property
    def plugins(self):
        """The first profile's expanded lists, which releases log from 1.30 on."""
        found = re.search(r"those plugins.* Plugins=(.*)", self.log)
        lists = json.loads(found[1]) if found else {}
        return {point[0].lower() + point[1:]: each["Enabled"] or [] for point, each in lists.items()}


@cache
def binary(release):
    return folder_of(release) / "kube-scheduler"


def write_config(release, *args):
    out = Path("effective.yaml")
    out.unlink(missing_ok=True)
    fixed = ["--master", NO_API, "--secure-port=0", f"--write-config-to={out}", "-v=2"]
    done = subprocess.run([binary(release), *fixed, *args], capture_output=True, text=True, env={}, timeout=60)
    document = documents.load(out.read_bytes(), "the binary's output")[0] if done.returncode == 0 else None
    return Answer(document, done.stderr.replace('\\"', '"'))


def judge(release, config, *args):
    Path("config.yaml").write_bytes(config)
    return write_config(release, "--config=config.yaml", *args)


def start(release, config):
    """Its /configz, or the log that it died with."""
    Path("config.yaml").write_bytes(config)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serving = ["--bind-address=127.0.0.1", f"--secure-port={port}", "--authorization-always-allow-paths=/configz"]
    tls = ssl._create_unverified_context()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    with open("log", "w") as log:
        command = [binary(release), "--config=config.yaml", "--master", NO_API, *serving]
        process = subprocess.Popen(command, stderr=log, env={})
    try:
        for _ in range(300):
            time.sleep(0.2)
            if process.poll() is not None:
                return Path("log").read_text()
            try:
                return json.load(opener.open(f"https://127.0.0.1:{port}/configz", timeout=5))
            except OSError:
                continue
        raise AssertionError("the scheduler neither answered nor died")
    finally:
        process.kill()
        process.wait()


def without_zeros(value):
    """The binary leaves out some empty values that labctl shows, and the other way round."""
    if isinstance(value, dict):
        kept = {key: without_zeros(item) for key, item in value.items() if key not in ("apiVersion", "kind")}
        return {key: item for key, item in kept.items() if item}
    return [without_zeros(item) for item in value] if isinstance(value, list) else value
