"""The harness must notice what it promises to notice, or every other test proves less."""

import os
import signal
import socket

import pytest
from harness import Tree, alive, kill, processes, wait_for


def test_a_double_forked_process_is_found_and_ended(tree):
    earlier = processes.children()
    tree.run("dummy", "daemon", "exit=0", stdout=None, stderr=None)
    orphan = tree.dummy_pid("dummy/daemon")
    assert processes.sweep(spare=earlier, grace=0) == [f"{orphan}: dummy daemon exit=0 "]
    assert not alive(orphan)


def test_only_descendants_can_be_signalled():
    for pid in None, -1, 0, 1, os.getpid(), os.getppid():
        with pytest.raises(PermissionError, match="refusing"):
            kill(pid, 0)


def test_a_sanitizer_report_fails_the_test():
    tree = Tree()
    tree.spawn("dummy", "complain=x.c:1:2: runtime error: overflow", "exit=0").wait()
    with pytest.raises(AssertionError, match="overflow"):
        tree.close()


def test_a_dummy_takes_orders_and_records_them(tree):
    dummy = tree.spawn("dummy", "await=go", "on-stop", "note=bye", "exit=7")
    tree.tell("dummy", "say=hello", "touch=go")
    tree.wait_event("ready dummy")
    kill(dummy.pid, signal.SIGTERM)
    wait_for(lambda: dummy.poll() is not None)
    assert (dummy.returncode, tree.output()) == (7, "hello\n")
    assert [entry.event for entry in tree.journal()] == ["start", "ready", "stop", "bye", "exit"]


def test_a_socket_that_another_process_still_holds_is_not_taken_for_the_new_one(tree):
    with socket.socket(socket.AF_UNIX) as last:
        last.bind(str(tree.socket))
        last.listen()
        assert not tree.launch(argv=["dummy"]).listens()
    assert tree.start("[worker:a]\ncommand = dummy\n").listens()


def test_a_tree_inherits_nothing_from_the_machine(new_tree, monkeypatch):
    for name in "PYTHONUNBUFFERED", "HOME", "XDG_STATE_HOME", "COPPICE_STATE_DIR":
        monkeypatch.setenv(name, "/of/the/machine")
    assert "/of/the/machine" not in new_tree().run("env").stdout
