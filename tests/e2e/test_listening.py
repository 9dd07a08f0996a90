"""What workers listen on, and who has a port that one wanted."""

import socket

import pytest
from fronted import Site
from harness import free_port, wait_for

# It listens on each port for as long as a file of that name exists.
LISTENER = """
    import glob, socket, time
    held = {}
    while True:
        wanted = [int(name) for name in glob.glob("[0-9]*")]
        held = {port: held.get(port) or socket.create_server(("127.0.0.1", port)) for port in wanted}
        time.sleep(0.02)
"""


def wait_listening(tree, name, ports):
    addresses = [f"127.0.0.1:{port}" for port in sorted(ports)] or None
    wait_for(lambda: tree.status()[name].get("listening") == addresses, f"{name} on {ports}")


def test_status_follows_the_ports_of_a_workers_descendants(tree):
    first, second = free_port(), free_port()
    tree.write("listener.py", LISTENER)
    tree.write(str(first), "")
    tree.up("[worker:a]\nshell = python3 listener.py; true\n[worker:b]\ncommand = dummy")
    with socket.create_server(("127.0.0.1", 0)):
        wait_listening(tree, "a", [first])
        assert f"on 127.0.0.1:{first}\n" in tree.ctl("status").stdout
        assert "listening" not in tree.status()["b"]
    tree.write(str(second), "")
    wait_listening(tree, "a", [first, second])
    (tree.dir / str(first)).unlink()
    wait_listening(tree.crash(), "a", [second])
    tree.ctl("stop", "a")
    wait_listening(tree, "a", [])


def test_what_coppice_listens_on_for_a_pool_is_shown_once(tree):
    site, port = Site(tree), free_port()
    tree.up(site.ini("size = 2") + f"[pool:p]\ncommand = dummy\nsize = 2\nlisten = tcp:{port}")
    shown = {name: row["listening"] for name, row in tree.status().items() if "listening" in row}
    assert shown == {"web": [f"127.0.0.1:{site.port}"], "p": [f"127.0.0.1:{port}"]}


@pytest.fixture
def holder(tree):
    port = free_port()
    tree.write("listener.py", LISTENER)
    tree.write(str(port), "")
    process = tree.spawn("python3", "listener.py")

    def is_up():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    wait_for(is_up, "the holder")
    return port, f"port {port} is held by python3 (pid {process.pid})"


@pytest.mark.parametrize(
    "keys",
    [
        "command = node server.js",
        "command = python3 -m http.server -b 127.0.0.1 {port}",
        "command = python3 server.py\nenv = PORT={port}",
    ],
)
def test_a_worker_that_finds_its_port_taken_is_told_by_whom(tree, holder, keys):
    port, words = holder
    tree.write("server.js", f"require('net').createServer().listen({port}, '127.0.0.1')")
    tree.write("server.py", "import os, socket; socket.socket().bind(('127.0.0.1', int(os.environ['PORT'])))")
    tree.up(f"[worker:a]\n{keys.format(port=port)}\nautostart = false\nmin_uptime = 1m")
    result = tree.ctl("start", "a", code=1)
    assert words in result.stderr
    assert words in tree.ctl("why", "a").stdout


def test_another_failure_blames_no_holder(tree, holder):
    tree.up(f"[worker:a]\nshell = echo cannot reach {holder[0]}; exit 1\nautostart = false")
    assert "held by" not in tree.ctl("start", "a", code=1).stderr


@pytest.mark.parametrize("key", ["port = ", "listen = tcp:"])
def test_coppice_names_the_holder_of_a_port_that_it_cannot_bind(tree, holder, key):
    port, words = holder
    tree.write(tree.config, f"[worker:a]\ncommand = dummy\n{key}{port}")
    result = tree.run("coppice", tree.config, code=None)
    assert result.returncode and words in result.stderr


def test_a_holder_in_the_tree_is_named_as_a_worker(tree):
    port = free_port()
    command = f"command = python3 -m http.server -b 127.0.0.1 {port}"
    tree.up(f"[worker:a]\n{command}\n[worker:b]\n{command}\nautostart = false\nmin_uptime = 1m")
    wait_listening(tree, "a", [port])
    assert f"(pid {tree.pid('a')}) of the worker a" in tree.ctl("start", "b", code=1).stderr


@pytest.mark.parametrize("host, shown", [("127.0.0.1", "127.0.0.1"), ("::1", "[::1]")])
def test_ports_are_seen_where_netlink_is_refused(tree, holder, host, shown):
    try:
        socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]).close()
    except OSError:
        pytest.skip(f"this machine has no {host}")
    port, (taken, words) = free_port(), holder
    ini = f"""
        [worker:a]
        command = python3 -m http.server -b {host} {port}
        [worker:b]
        command = python3 -m http.server -b 127.0.0.1 {taken}
        autostart = false
        min_uptime = 1m
    """
    tree.start(ini, argv=("refusing", "netlink", "coppice", tree.config))
    wait_for(lambda: tree.status()["a"].get("listening") == [f"{shown}:{port}"], "its port")
    assert words in tree.ctl("start", "b", code=1).stderr
