"""coppice-web for tests: running it, and asking it over HTTP."""

import http.client
import json
import socket

from harness import DEADLINE, free_port

TOKEN = "0123456789abcdef-secret"


class Dashboard:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        self.process = None

    def section(self, options=""):
        """For a config, to run it as a worker."""
        command = f"coppice-web --listen 127.0.0.1:{self.port} {options}"
        return f"\n[worker:dashboard]\ncommand = {command}\nready = notify\n"

    def beside(self, tree, *options, host="127.0.0.1", **popen):
        """Runs it outside the tree, so that it outlasts the daemon."""
        self.process = tree.spawn("coppice-web", f"--listen={host}:{self.port}", *options, **popen)
        tree.wait_output(f":{self.port}/")
        return self

    def open(self, path, method="GET", **headers):
        """A response whose body is still to be read. Closing it hangs up."""
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        link.request(method, path, headers=headers | {"Connection": "close"})
        return link.getresponse()

    def get(self, path, method="GET", **headers):
        with self.open(path, method, **headers) as response:
            return response.status, response.read().decode()

    def status(self, path="/", method="GET", **headers):
        return self.get(path, method, **headers)[0]

    def items(self, path):
        status, body = self.get(path)
        assert status == 200, body
        *items, result = map(json.loads, body.splitlines())
        assert result["kind"] == "result" and "error" not in result
        return items

    def send(self, data):
        """A connection that has sent these bytes, and has little room for an answer."""
        link = socket.socket()
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        link.settimeout(DEADLINE)
        link.connect(("127.0.0.1", self.port))
        link.sendall(data)
        return link


def next_item(stream, kind):
    """Reads an open response up to an item of that kind."""
    items = map(json.loads, filter(bytes.strip, stream))
    return next(item for item in items if item["kind"] == kind)
