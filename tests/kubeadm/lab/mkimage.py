"""mkimage.py OUT.tar NAME COMMAND SOURCE=DESTINATION...: write an OCI image archive of one layer."""

import hashlib
import io
import json
import platform
import sys
import tarfile

out, name, command, *files = sys.argv[1:]
members = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}


def blob(kind, content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    digest = hashlib.sha256(data).hexdigest()
    members[f"blobs/sha256/{digest}"] = data
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}


packed = io.BytesIO()
with tarfile.open(fileobj=packed, mode="w", dereference=True) as tar:
    for file in files:
        tar.add(*file.rsplit("=", 1))
layer = blob("layer.v1.tar", packed.getvalue())
config = {
    "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
    "os": "linux",
    "config": {"Env": ["PATH=/usr/local/bin"], "Entrypoint": [command]},
    "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
}
manifest = {
    "schemaVersion": 2,
    "mediaType": "application/vnd.oci.image.manifest.v1+json",
    "config": blob("config.v1+json", config),
    "layers": [layer],
}
entry = blob("manifest.v1+json", manifest) | {"annotations": {"io.containerd.image.name": name}}
members["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
with tarfile.open(out, "w") as tar:
    for path, data in members.items():
        info = tarfile.TarInfo(path)
        info.size = len(data)
        tar.addfile(info, io.BytesIO(data))
