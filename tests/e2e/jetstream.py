"""What the tests of coppice-nats share: real servers on loopback, and trees as machines."""

import json
import os
import shutil
import signal
import socket
import subprocess

import pytest
from harness import BUILD, DEADLINE, free_port, kill, wait_for
from pools import Background, lines, pool

SERVER = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
QUICK = "--ack-wait 600ms"

needs_nats = pytest.mark.skipif(
    not (BUILD / "coppice-nats").exists(), reason="built without libnats"
)


class Client:
    """The NATS protocol by hand, as any other program would speak it."""

    def __init__(self, port, **login):
        self.socket = socket.create_connection(("127.0.0.1", port), DEADLINE)
        self.file = self.socket.makefile("rb")
        self.file.readline()
        options = dict(verbose=False, headers=True, no_responders=True, **login)
        self.inbox = f"_INBOX.{os.urandom(8).hex()}"
        self.socket.sendall(f"CONNECT {json.dumps(options)}\r\nSUB {self.inbox} 1\r\n".encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()

    def subscribe(self, subject):
        self.socket.sendall(f"SUB {subject} 2\r\n".encode())

    def receive(self):
        """The next message's subject, headers and body."""
        while not (words := self.file.readline().decode().split())[0].endswith("MSG"):
            if words == ["PING"]:
                self.socket.sendall(b"PONG\r\n")
        payload = self.file.read(int(words[-1]) + 2)[:-2]
        size = int(words[-2]) if words[0] == "HMSG" else 0
        rows = payload[:size].decode().split("\r\n")[1:-2]
        return words[1], dict(row.split(": ", 1) for row in rows), payload[size:]

    def send(self, subject, body=b"", headers={}):
        rows = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        head = f"NATS/1.0\r\n{rows}\r\n".encode() if headers else b""
        verb, sizes = ("HPUB", f"{len(head)} ") if headers else ("PUB", "")
        line = f"{verb} {subject} {self.inbox} {sizes}{len(head) + len(body)}\r\n"
        self.socket.sendall(line.encode() + head + body + b"\r\n")

    def request(self, *message):
        self.send(*message)
        return json.loads(self.receive()[2] or "{}")


class Server:
    def __init__(self, tree, config="", jetstream=True, limits=""):
        self.tree, self.port = tree, free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.store = tree.dir / f"store-{self.port}"
        directory = json.dumps(str(self.store))
        storage = f"jetstream {{ store_dir: {directory}, limits {{ {limits} }} }}\n" * jetstream
        settings = f"listen: 127.0.0.1:{self.port}\nserver_name: s{self.port}\n{storage}{config}\n"
        self.config = tree.write(f"{self.port}.conf", settings.encode())
        self.log = f"{self.port}.log"

    def start(self):
        self.tree.write(self.log, b"")
        self.process = self.tree.spawn(SERVER, "-c", self.config, "-l", self.log)
        wait_for(lambda: "Server is ready" in self.tree.read(self.log), "nats-server to start")
        return self

    def kill(self, number=signal.SIGKILL):
        kill(self.process.pid, number)
        self.process.wait(DEADLINE)

    def api(self, subject):
        with Client(self.port) as client:
            return client.request(f"$JS.API.{subject}")

    def stream(self, kind="jobs", name="p"):
        return self.api(f"STREAM.INFO.coppice-{kind}-{name}")

    def stored(self, kind="jobs"):
        return self.stream(kind).get("state", {}).get("messages")

    def wait_stored(self, count, kind="jobs"):
        wait_for(lambda: self.stored(kind) == count, f"{count} in the stream of {kind}")

    def consumer(self):
        return self.api("CONSUMER.INFO.coppice-jobs-p.machines")


class Site:
    """Trees around a server. `desk` is where the user is; every routee notes its jobs there."""

    def __init__(self, new_tree):
        self.new_tree = new_tree
        self.desk = self.tree()

    def tree(self):
        tree = self.new_tree()
        tree.env = {k: v for k, v in tree.env.items() if not k.startswith("NATS_")}
        return tree

    def use(self, *servers):
        self.server = servers[0]
        self.desk.env["NATS_URL"] = ",".join(server.url for server in servers)
        return self

    def machine(self, name="m", options=QUICK, target="p", wait=True, **keys):
        """A tree with the pool `target` and its bridge."""
        tree = self.tree()
        tree.env.update({k: v for k, v in self.desk.env.items() if k.startswith("NATS_")})
        tree.env["RAN"] = str(self.desk.dir / f"ran-{name}")
        ini = pool(target, **dict(routing="balancing", stop_timeout="100ms") | keys) + (
            f"[worker:bridge]\ncommand = coppice-nats serve {target} --machine {name} {options}\n"
            f"requires = {target}\nready = notify\n"
        )
        return tree.up(ini) if wait else tree.start(ini)

    def vacate(self, options=QUICK):
        """Leaves a queue that no machine serves."""
        assert self.machine("gone", options).stop() == 0

    def nats(self, *arguments, **options):
        __tracebackhide__ = True
        return self.desk.run("coppice-nats", *arguments, **options)

    def map(self, messages, *options, code=0):
        return self.nats("map", "p", *options, input=lines(messages), code=code).stdout.splitlines()

    def background(self, *arguments, messages=()):
        return Background(self.desk, *arguments, messages=messages, program="coppice-nats")

    def held(self, count, gate="go"):
        """Jobs that routees hold until `release`."""
        return [f"{number}\twait={self.desk.dir / gate}" for number in range(count)]

    def release(self, gate="go"):
        self.desk.write(gate, b"")

    def ran(self, name="*"):
        files = self.desk.dir.glob(f"ran-{name}")
        return [line for file in files for line in file.read_text().splitlines()]

    def wait_ran(self, count, name="*"):
        wait_for(lambda: len(self.ran(name)) >= count, f"{count} jobs to begin on {name}")

    def dead_letters(self):
        return list(map(json.loads, self.nats("dead-letters", "p", "--json").stdout.splitlines()))

    def wait_beats(self, count):
        """Lets ack waits pass: a bridge asks after the consumer three times in each."""
        with Client(self.server.port) as client:
            client.subscribe("$JS.API.CONSUMER.INFO.>")
            for _ in range(count):
                client.receive()


@pytest.fixture
def bare_site(new_tree):
    return Site(new_tree)


@pytest.fixture
def site(bare_site):
    return bare_site.use(Server(bare_site.desk).start())


def openssl(tree, *arguments, **options):
    return tree.run("openssl", *arguments, stderr=subprocess.DEVNULL, **options).stdout
