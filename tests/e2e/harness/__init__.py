"""Runs real trees for the end-to-end tests.

    def test_a_crash_is_followed_by_a_restart(tree):
        tree.up('''
            [worker:a]
            command = dummy
            ready = notify
        ''')
        tree.tell("a", "exit=1")
        tree.wait_event("start a", times=2)
        assert tree.status()["a"]["restarts"] == 1

tests/fixtures/dummy.c lists what `dummy` can be told to do. $COPPICE_BUILD names the build
directory, by default build/.
"""

import pytest
from watch import processes
from watch.processes import alive, descendants, environment, kill
from watch.waiting import DEADLINE, free_port, is_listening, wait_for

from .sketch import sketch
from .tree import BUILD, ROOT, Tree

needs_root = pytest.mark.needs_root

__all__ = [
    "BUILD",
    "DEADLINE",
    "ROOT",
    "Tree",
    "alive",
    "descendants",
    "environment",
    "free_port",
    "is_listening",
    "kill",
    "needs_root",
    "processes",
    "sketch",
    "wait_for",
]
