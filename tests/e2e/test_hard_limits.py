"""Where Coppice has no cgroup of its own, as beside pytest. tests/system has the other case."""

import pytest

PLAIN = "[worker:a]\ncommand = dummy\n"


@pytest.mark.parametrize("limit", ["limit_memory = 1GB", "limit_cpu = 1.5", "limit_processes = 9"])
def test_a_tree_with_a_limit_refuses_to_start(tree, limit):
    tree.write("coppice.ini", f"[worker:first]\ncommand = dummy\n{PLAIN}{limit}\n")
    tree.run("coppice", "check")
    refusal = tree.run("coppice", code=2).stderr
    assert f"coppice.ini:3: a has `{limit.split()[0]}`" in refusal and "Delegate=yes" in refusal
    assert tree.events() == []


def test_a_reload_that_adds_a_limit_is_refused(tree):
    pid = tree.up(PLAIN + "limit_cpu = none\nlimit_memory = 0").pid("a")
    tree.write("coppice.ini", PLAIN + "limit_cpu = 50%")
    assert "Delegate=yes" in tree.ctl("reload", code=1).stderr
    assert tree.pid("a") == pid


def test_nothing_is_moved_to_another_cgroup(tree):
    tree.up(PLAIN)
    ours = tree.read("/proc/self/cgroup")
    for pid in tree.process.pid, tree.supervisor(), tree.pid("a"):
        assert tree.read(f"/proc/{pid}/cgroup") == ours
