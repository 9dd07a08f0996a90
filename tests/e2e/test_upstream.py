"""What systemd, or another Coppice, hears when a worker does not come up."""

import socket

import pytest
from harness import DEADLINE, sketch, wait_for

HINT = "; see `coppicectl why`"


@pytest.fixture
def hear(tree):
    """Gives the next message that a stand-in for systemd gets, or None if there is none yet."""

    def next_message(waits=True):
        above.settimeout(DEADLINE if waits else 0)
        try:
            text, extras, _, _ = above.recvmsg(1024, socket.CMSG_SPACE(12))
        except BlockingIOError:
            return None
        assert memoryview(extras[0][2]).cast("i")[0] == tree.process.pid
        return text.decode()

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as above:
        above.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        above.bind(str(tree.dir / "above"))
        tree.env["NOTIFY_SOCKET"] = str(tree.dir / "above")
        yield next_message


def last_before_ready(hear):
    return list(iter(hear, "READY=1"))[-1]


@pytest.mark.parametrize(
    "keys, plight",
    [
        ("command = dummy hang; ready_timeout = 50ms; backoff = 1h", "is not ready"),
        ("command = ./missing; backoff = 1h", "is not ready"),
        ("command = dummy exit=1; backoff = 10ms..1h", "is flapping"),
        ("command = dummy exit=1; ready = exit; restart = temporary", "is down"),
    ],
)
def test_the_boot_ends_and_the_status_names_the_worker(tree, hear, keys, plight):
    tree.start(sketch(good="", bad=keys, behind="requires = bad"))
    assert last_before_ready(hear) == f"STATUS=degraded: bad {plight}{HINT}"
    assert tree.states()["good"] == "running"


def test_a_slow_worker_is_named_and_waited_for_and_then_the_status_is_cleared(tree, hear):
    tree.start(sketch(**{name: "command = dummy await=go" for name in "abcd"}))
    assert hear() == f"STATUS=degraded: a is not ready, b is not ready, and 2 more{HINT}"
    tree.status()
    assert hear(waits=False) is None
    tree.write("go", "")
    assert "READY=1" in list(iter(hear, "STATUS="))


def test_trouble_after_the_boot_is_named_too(tree, hear):
    tree.up(sketch(a="restart = temporary"))
    assert hear() == "READY=1"
    tree.end("a")
    assert hear() == f"STATUS=degraded: a is down{HINT}"
    tree.ctl("start", "a")
    assert hear() == "STATUS="


def test_a_new_supervisor_tells_the_status_afresh(tree, hear):
    tree.up(sketch(a=""))
    assert hear() == "READY=1"
    tree.crash()
    assert [hear(), hear()] == ["READY=1", "STATUS="]


def test_another_coppice_hears_of_the_trouble_and_no_readiness(tree):
    tree.write("inner.ini", sketch(bad="command = dummy need=mended; backoff = 20ms"))
    tree.start(sketch(inner="command = coppice inner.ini"))
    wait_for(lambda: "bad is flapping" in tree.status()["inner"]["note"], "the inner tree's status")
    assert tree.states() == {"inner": "starting"}
    tree.write("mended", "")
    tree.wait_state("inner")
