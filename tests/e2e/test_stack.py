"""etc/stack/, with the real redis, gunicorn and nginx."""

import http.client
import shutil
import signal

import pytest
from harness import ROOT, alive, descendants, free_port, wait_for

GREETING = (200, b"Hello from redis\n")
UP = {"prepare": "done", "redis": "running", "seed": "done", "app": "running", "nginx": "running"}


@pytest.fixture
def stack(tree):
    """A copy of the stack, not yet started, which must leave its own directory as it was."""
    checkout = shutil.copytree(ROOT / "etc/stack", tree.dir / "a checkout")
    files = sorted(checkout.rglob("*"))
    tree.config = checkout / "coppice.ini"
    tree.env.update(TMPDIR=str(tree.dir), PORT=str(free_port()), APP_PORT=str(free_port()))
    del tree.env["PYTHONDONTWRITEBYTECODE"]
    yield tree
    assert sorted(checkout.rglob("*")) == files


def request(stack):
    connection = http.client.HTTPConnection("127.0.0.1", int(stack.env["PORT"]), timeout=30)
    try:
        connection.request("GET", "/")
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def test_it_comes_up_in_order_answers_and_outlives_the_death_of_redis(stack):
    before = stack.up().status()
    assert stack.states() == UP
    assert [before[name]["restarts"] for name in UP] == [0] * len(UP)
    assert request(stack) == GREETING
    stack.wait_output('"GET / HTTP/1.1" 200')
    assert in_order(stack.output(), "Redis is starting", "OK\n", "Starting gunicorn")
    uptimes = [before[name]["uptime_seconds"] for name in ("redis", "app", "nginx")]
    assert uptimes == sorted(uptimes, reverse=True)

    old_app = [before["app"]["pid"], *descendants(before["app"]["pid"])]
    stack.kill("redis")
    wait_for(lambda: stack.pid("redis") not in (None, before["redis"]["pid"]), "a new redis")
    assert not any(map(alive, old_app))
    assert stack.settle() == UP
    assert stack.pid("nginx") == before["nginx"]["pid"]
    assert request(stack) == GREETING

    assert stack.stop() == 0
    assert descendants() == []


def test_sigkill_of_coppice_leaves_no_process(stack):
    assert request(stack.up()) == GREETING
    assert len(descendants()) >= 7  # Coppice, redis, and two masters with their workers
    stack.stop(signal.SIGKILL)
    wait_for(lambda: not descendants(), "every process to end")


def test_it_refuses_a_directory_that_others_can_write_to(stack):
    stack.env["USER"] = "someone"
    planted = stack.dir / "coppice-stack-someone"
    planted.mkdir()
    planted.chmod(0o777)
    stack.start().wait_output("is not a private directory")
    assert stack.states()["redis"] == "waiting"
    assert list(planted.iterdir()) == []
