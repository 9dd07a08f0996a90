"""`make demo`, its tree and its workers. They run from a copy, as Coppice locks a file in use."""

import hashlib
import shutil

import pytest
from harness import BUILD, ROOT, descendants, wait_for


@pytest.fixture
def checkout(tree):
    for part in "etc", "workers/examples":
        shutil.copytree(ROOT / part, tree.dir / part)
    tree.write("tools/build/demo", (ROOT / "tools/build/demo").read_bytes(), mode=0o755)
    return tree


def test_the_demo_shows_the_link_the_group_restart_and_a_pool_and_ends(checkout):
    output = checkout.run("tools/build/demo", BUILD).stdout
    shown = dict(part.split("\n#")[0].partition("\n")[::2] for part in output.split("\n$ ")[1:])
    for word in "link", "writer", "SIGKILL":
        assert word in shown["coppicectl why uploader"]
    for word in "one_for_all", "pipeline", "writer", "SIGKILL":
        assert word in shown["coppicectl why reader"]
    assert "uploader went down: link=writer" in shown["coppicectl logs watcher"]
    digest = hashlib.sha256((ROOT / "etc/demo.ini").read_bytes()).hexdigest()
    assert digest in output
    assert "forever-and-a-day" in shown["coppicectl dead-letters"]
    assert descendants() == []


def test_the_pipeline_waits_for_the_cache_to_warm_up(checkout):
    checkout.config = checkout.dir / "etc/demo.ini"
    checkout.up()
    reader = checkout.pid("reader")
    checkout.wait_output(f"started as pid {reader}\n")
    assert checkout.output().index("warm\n") < checkout.output().index(f"started as pid {reader}\n")


def test_the_ticker_ticks_and_stops_cleanly(checkout):
    checkout.up("[worker:t]\ncommand = workers/examples/ticker.sh 0.01\nlog = log")
    wait_for(lambda: "tick 1\ntick 2\n" in checkout.read("log"), "two ticks")
    checkout.ctl("stop", "t")
    assert checkout.status()["t"]["last_exit"] == {"code": 0, "signal": None}
