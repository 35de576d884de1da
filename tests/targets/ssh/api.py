"""An HTTPS server on loopback that wants a client certificate, and answers as it is told."""

import base64
import json
import socket
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from labctl.targets.local import credentials


class Api(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        credentials.generate(folder)
        self.pem = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.answers = {"/version": {"gitVersion": "v1.33.4"}}
        self.requests = []
        self.clients = []
        self.mishaps = []  # for the next requests: a status and headers, or None to hang up
        self.refusals = {}  # a status, by path
        self.headers = []
        self.on_request = lambda method, body: None  # may return the status to answer with
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.crt")
        tls.load_cert_chain(folder / "server.crt", folder / "server.key")
        tls.verify_mode = ssl.CERT_REQUIRED
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def kubeconfig(self, name="admin"):
        data = {file: base64.b64encode(pem).decode() for file, pem in self.pem.items()}
        user = {"client-certificate-data": data["admin.crt"], "client-key-data": data["admin.key"]}
        return {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": {"server": self.url, "certificate-authority-data": data["ca.crt"]}}],
            "users": [{"name": name, "user": user}],
        }

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.clients.append(self.connection)
        self.server.headers.append(self.headers)
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        chosen = self.server.on_request(self.command, sent)
        answer = self.server.answers.get(self.path)
        status = chosen or self.server.refusals.get(self.path, 200 if answer else 404)
        mishap = self.server.mishaps.pop(0) if self.server.mishaps else (status, {})
        if mishap is None:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        body = json.dumps(answer or {"message": "not found"}).encode()
        self.send_response(mishap[0])
        for header in mishap[1].items():
            self.send_header(*header)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *args):
        pass
