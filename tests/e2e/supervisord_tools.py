"""A supervisord file under Coppice, with Python's XML-RPC client and a listener that takes notes."""

import http.client
import socket
import sys
import textwrap
import xmlrpc.client

from harness import wait_for

# Its arguments are the file for its notes, and then its answers, of which the last is repeated.
LISTENER = """
    import os, sys, time
    notes, *answers = sys.argv[1:]
    while True:
        print("READY", flush=True)
        header = dict(pair.split(":") for pair in sys.stdin.readline().split())
        payload = sys.stdin.read(int(header["len"]))
        with open(notes, "a") as file:
            print(repr((header, payload)), file=file)
        answer = answers.pop(0) if len(answers) > 1 else answers[0] if answers else "OK"
        while answer == "hold" and not os.path.exists("go"):
            time.sleep(0.01)
        if answer == "die" and not os.path.exists("died"):
            open("died", "w").close()
            sys.exit(1)
        answer = answer if answer == "FAIL" else "OK"
        print(f"RESULT {len(answer)}\\n{answer}", end="", flush=True)
    """


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost", timeout=30)
        self.path = str(path)

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self.path)


class UnixTransport(xmlrpc.client.Transport):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def make_connection(self, host):
        self.close()
        self._connection = host, UnixConnection(self.path)
        return self._connection[1]


def listener(name, events, *answers, more=""):
    command = f"{sys.executable} -S listener.py {name}.notes {' '.join(answers)}"
    return f"[eventlistener:{name}]\ncommand = {command}\nevents = {events}\nstartsecs = 0\n{more}\n"


def write(tree, *parts):
    server = "[unix_http_server]\nfile = %(here)s/rpc.sock\n"
    tree.write("listener.py", LISTENER)
    tree.config = tree.write("s.conf", "\n".join([server, *map(textwrap.dedent, parts)]))


def serve(tree, *parts):
    """Starts a tree with a server, and gives its client."""
    write(tree, *parts)
    tree.start().status()
    return xmlrpc.client.ServerProxy("http://localhost/RPC2", UnixTransport(tree.dir / "rpc.sock"))


def fault(method, *arguments):
    try:
        return f"no fault, but {method(*arguments)!r}"
    except xmlrpc.client.Fault as error:
        return error.faultCode, error.faultString


def states(rpc):
    return {info["name"]: info["statename"] for info in rpc.supervisor.getAllProcessInfo()}


def wait_states(rpc, **wanted):
    __tracebackhide__ = True
    wait_for(lambda: wanted.items() <= states(rpc).items(), f"the states {wanted}")


def notes(tree, name):
    """Each event that the listener has had: its header and its payload."""
    return [eval(line) for line in tree.read(f"{name}.notes").split("\n")[:-1]]


def wait_notes(tree, name, count):
    __tracebackhide__ = True
    wait_for(lambda: len(notes(tree, name)) >= count, f"{count} events for {name}")
    return notes(tree, name)
