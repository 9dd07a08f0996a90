"""A readiness probe that something else answers proves nothing."""

import os
import socket
import sys

import pytest
from harness import free_port, is_listening, wait_for

SERVE = f"{sys.executable} -m http.server --bind 127.0.0.1"


@pytest.fixture
def old(tree):
    """A server that was there first: its process and its port."""
    port = free_port()
    server = tree.spawn(*SERVE.split(), port)
    wait_for(lambda: is_listening(port), "the old server")
    return server, port


@pytest.mark.parametrize("probe", ["http://127.0.0.1:{}/", "http://localhost:{}/", "tcp:{}"])
def test_a_worker_on_another_port_is_not_ready(tree, old, probe):
    server, port = old
    tree.start(f"""
        [worker:web]
        command = dummy
        ready = {probe.format(port)}
        ready_timeout = 1s
        restart = temporary

        [worker:tests]
        command = dummy
        requires = web
    """)
    tree.wait_state("web", "failed")
    holder = f"(pid {server.pid}) held its `ready` address before it started"
    assert holder in tree.ctl("why", "web").stdout
    assert "start tests" not in tree.events()


def test_a_worker_that_cannot_bind_is_told_who_has_the_port(tree, old):
    server, port = old
    tree.start(f"""
        [worker:web]
        command = gunicorn --bind 127.0.0.1:{port} --config none.py app:app
        ready = http://127.0.0.1:{port}/
        restart = temporary
        autostart = false
    """)
    result = tree.ctl("start", "web", code=1)
    assert f"(pid {server.pid}) held" in result.stderr
    tree.wait_output(f"(pid {server.pid}) held")


def test_it_is_ready_once_it_has_the_port_itself(tree, old):
    server, port = old
    tree.start(f"""
        [worker:web]
        shell = dummy await=go exit=0; exec {SERVE} {port}
        ready = http://127.0.0.1:{port}/
    """)
    wait_for(lambda: f"pid {server.pid}" in tree.status()["web"]["note"], "the holder's name")
    server.terminate()
    server.wait()
    tree.write("go", "")
    tree.wait_state("web")


def test_routees_may_share_a_port(tree):
    port = free_port()
    tree.write(
        "share.py",
        f"""
        import signal, socket
        server = socket.create_server(("127.0.0.1", {port}), reuse_port=True)
        signal.pause()
        """,
    )
    tree.up(f"[pool:p]\ncommand = {sys.executable} share.py\nsize = 1\nready = tcp:{port}")
    tree.ctl("scale", "p", "2")
    assert tree.states() == {"p.1": "running", "p.2": "running"}
    assert "held" not in tree.output()


def test_the_holder_of_a_unix_socket_is_named(tree):
    with socket.create_server(str(tree.dir / "app.sock"), family=socket.AF_UNIX):
        tree.start("[worker:a]\ncommand = dummy\nready = unix:app.sock")
        wait_for(lambda: f"(pid {os.getpid()}) held" in tree.status()["a"]["note"], "the holder")
        assert tree.states() == {"a": "starting"}


@pytest.mark.parametrize("replace", ["crash", "upgrade"])
def test_the_next_supervisor_knows_of_the_old_server(tree, old, replace):
    server, port = old
    tree.start(f"""
        [worker:web]
        shell = dummy await=go exit=0; exec {SERVE} {port}
        ready = http://127.0.0.1:{port}/
    """)
    tree.wait_event("start web")
    tree.crash() if replace == "crash" else tree.ctl("upgrade")
    tree.ctl("wait", "web", "--timeout", "300ms", code=1)
    assert f"pid {server.pid}" in tree.status()["web"]["note"]
    server.terminate()
    server.wait()
    tree.write("go", "")
    tree.wait_state("web")
