"""Drives headless Chromium through ChromeDriver. $CHROMIUM names one that is not on the PATH."""

import base64
import http.client
import json
import os
import shutil
import socket

from harness import free_port, wait_for

QUIET = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server""".split()
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


class Browser:
    """Its processes and files belong to `tree`."""

    def __init__(self, tree):
        self._port = free_port()
        self._prefix = "/session"
        private = dict(HOME=str(tree.dir), TMPDIR=str(tree.dir))
        tree.spawn("chromedriver", f"--port={self._port}", "--silent", env=tree.env | private)
        wait_for(self._listens, "chromedriver")
        options = {
            "binary": os.environ.get("CHROMIUM") or shutil.which("chromium"),
            "args": [*QUIET, ONLY_LOOPBACK, *(["--no-sandbox"] if os.geteuid() == 0 else [])],
        }
        wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}}
        self._prefix += "/" + self.call("", capabilities={"alwaysMatch": wanted})["sessionId"]
        self.resize(1400, 900)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def call(self, path, method="POST", **fields):
        link = http.client.HTTPConnection("127.0.0.1", self._port)
        link.request(method, self._prefix + path, json.dumps(fields) if method == "POST" else None)
        response = link.getresponse()
        value = json.load(response)["value"]
        link.close()
        assert response.status == 200, value["message"]
        return value

    def close(self):
        self.call("", "DELETE")

    def visit(self, url):
        self.call("/url", url=url)

    def run(self, script, *arguments):
        return self.call("/execute/sync", script=script, args=arguments)

    def texts(self, selector):
        """The text of each element that matches."""
        script = "return [...document.querySelectorAll(arguments[0])].map(it => it.textContent)"
        return self.run(script, selector)

    def wait_text(self, selector, text):
        __tracebackhide__ = True
        wait_for(lambda: text in "\n".join(self.texts(selector)), f"{text!r} in {selector}")

    def _element(self, selector):
        wait_for(lambda: self.texts(selector), selector)
        (reference,) = self.call("/element", using="css selector", value=selector).values()
        return f"/element/{reference}"

    def click(self, selector):
        self.call(self._element(selector) + "/click")

    def type(self, selector, keys):
        self.call(self._element(selector) + "/value", text=keys)

    def devtools(self, command, **params):
        return self.call("/goog/cdp/execute", cmd=command, params=params)

    def resize(self, width, height):
        size = dict(width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.devtools("Emulation.setDeviceMetricsOverride", **size)

    def screenshot(self):
        return base64.b64decode(self.call("/screenshot", "GET"))

    def errors(self):
        """Exceptions and breaches of the page's policy, but not requests that failed."""
        entries = self.call("/se/log", type="browser")
        return [entry["message"] for entry in entries if entry["source"] != "network"]
