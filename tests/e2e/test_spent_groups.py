"""A group or pool with nothing left running satisfies nobody."""

import pytest
from harness import sketch

POOL = "[pool:p]\ncommand = dummy\nsize = 2\nrestart = temporary\n"
WEB = "[worker:web]\ncommand = dummy\n"


@pytest.mark.parametrize("required", ["p", "g"])
def test_what_requires_it_stops_with_the_last_member_and_returns_with_any(tree, required):
    migrate = "[worker:migrate]\ncommand = true\nready = exit\ngroup = g\n"
    tree.up("[group:g]\n" + migrate + POOL + "group = g\n" + WEB + f"requires = {required}\n")
    pid = tree.pid("web")
    tree.ctl("signal", "KILL", "p.1")
    tree.wait_state("p.1", "failed")
    assert tree.pid("web") == pid
    tree.ctl("signal", "KILL", "p.2")
    tree.wait_state("web", "waiting")
    tree.crash()
    assert tree.status()[required]["state"] == "failed"
    assert "p.1, which has failed" in tree.ctl("wait", "web", code=1).stderr
    tree.ctl("start", "p.2")
    tree.wait_state("web")
    assert tree.states()["p.1"] == "failed"


def test_one_that_never_got_ready_holds_back_requires_but_not_after(tree):
    pool = "[pool:p]\ncommand = false\nready = notify\nsize = 2\nrestart = temporary\n"
    tree.start(pool + sketch(web="requires = p", later="after = p"))
    tree.wait_state("later")
    assert tree.states()["web"] == "waiting"
    assert "start web" not in tree.events()


def test_starting_what_requires_it_starts_its_failed_members(tree):
    tree.up(POOL + WEB + "requires = p\n")
    tree.ctl("signal", "KILL", "p")
    tree.wait_state("web", "waiting")
    tree.ctl("start", "web")
    assert set(tree.states().values()) == {"running"}
