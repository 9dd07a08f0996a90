"""A server that knows only $PORT, and clients for it."""

import http.client
import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

from harness import DEADLINE, free_port, wait_for

# It has no handler for SIGTERM. /hold answers once the file `release` exists.
SERVER = """
    const fs = require('fs'), crypto = require('crypto'), {env, pid} = process;
    const when = (file, act) => fs.existsSync(file) ? act() : setTimeout(when, 10, file, act);
    const server = require('http').createServer((request, response) => {
        const hash = crypto.createHash('sha256');
        const answer = () => response.end(JSON.stringify({
            pid, version: env.VERSION, port: env.PORT, headers: request.headers,
            sha256: hash.digest('hex'),
        }));
        request.on('data', part => hash.update(part)).on('end', () => {
            if (request.url === '/hold') {
                fs.appendFileSync('held', `${pid}\\n`);
                when('release', answer);
            } else if (request.url === '/stream') {
                response.write('first\\n');
                when('release', () => response.end('last\\n'));
            } else {
                if (request.url === '/health') fs.writeFileSync(`probed-${env.VERSION}`, '');
                if (request.url === '/error' || fs.existsSync(`sick-${env.VERSION}`))
                    response.statusCode = 500;
                setTimeout(answer, request.url === '/slow' ? 20 : 0);
            }
        });
    });
    server.on('upgrade', (request, socket) => {
        const key = request.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';
        const accept = crypto.createHash('sha1').update(key).digest('base64');
        socket.write('HTTP/1.1 101 Switching Protocols\\r\\nConnection: Upgrade\\r\\n' +
                     `Upgrade: websocket\\r\\nSec-WebSocket-Accept: ${accept}\\r\\n\\r\\n`);
        socket.on('error', () => {}).pipe(socket);
    });
    when(env.GATE ?? '.', () => server.listen(env.PORT, env.BIND ?? '127.0.0.1'));
"""

# What keeps a roll short.
QUICK = "min_uptime = 100ms\ncanary = 100ms"


class Site:
    """SERVER as the section `web` of a tree."""

    def __init__(self, tree):
        self.tree = tree
        self.port = free_port()
        self._threads = ThreadPoolExecutor(16)
        tree.write("server.js", SERVER)

    def ini(self, *lines, kind="pool", version=1):
        keys = ["command = node server.js", f"port = {self.port}", f"env = VERSION={version}"]
        return "\n".join([f"[{kind}:web]", *keys, QUICK, *lines, ""])

    def up(self, *lines, **options):
        self.tree.up(self.ini(*lines, **options))
        return self

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)

    def get(self, path="/", status=200, over=None, method="GET", **options):
        """What the server says of itself and the request."""
        connection = over or self.connect()
        try:
            connection.request(method, path, **options)
            response = connection.getresponse()
            body = response.read()
        finally:
            if not over:
                connection.close()
        assert response.status == status, body
        return json.loads(body) if body.startswith(b"{") else None

    def later(self, function, *arguments, **options):
        return self._threads.submit(function, *arguments, **options)

    def hold(self):
        """Leaves a request with a process. Returns its future, and the pid."""
        before = len(self.tree.read("held").split())
        future = self.later(self.get, "/hold")
        pids = wait_for(lambda: self.tree.read("held").split()[before:], "a request to be held")
        return future, int(pids[0])

    def release(self):
        self.tree.write("release", "")

    def wait_requests(self, name="web", **counts):
        def has_them():
            return counts.items() <= self.tree.status()[name]["requests"].items()

        wait_for(has_them, f"{name} to have {counts}")


class Load:
    """wrk, until it is asked for its verdict."""

    KINDS = {
        "keep-alive": "",
        "post": 'wrk.method = "POST"\nwrk.body = string.rep("x", 2000)\n',
        "close": 'wrk.headers["Connection"] = "close"\n',
    }

    def __init__(self, tree, port, kind="keep-alive", seconds=110):
        self.tree, self.output = tree, f"wrk-{kind}.out"
        script = tree.write(f"{kind}.lua", self.KINDS[kind])
        options = f"-t1 -c4 -d{seconds}s --timeout {seconds}s -s {script}".split()
        with open(tree.dir / self.output, "w") as output:
            url = f"http://127.0.0.1:{port}/slow"
            self.process = tree.spawn("wrk", *options, url, stdout=output)

    def assert_none_failed(self):
        assert self.process.poll() is None, "the load ended before the deploys"
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(DEADLINE) == 0
        report = self.tree.read(self.output)
        assert int(re.search(r"(\d+) requests in", report)[1]) > 0
        assert "Socket errors" not in report and "Non-2xx" not in report, report
