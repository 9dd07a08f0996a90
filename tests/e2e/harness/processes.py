"""Finds and signals a test's processes by ancestry.

The test runner is a subreaper, so whatever a test starts stays its descendant, even after a
double fork or the death of Coppice. Nothing else is ever signalled.
"""

import contextlib
import ctypes
import os
import signal
from pathlib import Path

from .waiting import wait_for

PR_SET_CHILD_SUBREAPER = 36
GRACE = 5.0  # for processes that are already dying when a test ends


def become_subreaper():
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, *arguments):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def _read(path):
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _stat(pid):
    """The fields of /proc/PID/stat from the state on, or none if it is gone."""
    return _read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def alive(pid):
    """A zombie is not alive."""
    fields = _stat(pid)
    return bool(fields) and fields[0] not in "ZX"


def children(pid=None):
    tasks = f"/proc/{pid or os.getpid()}/task"
    try:
        threads = os.listdir(tasks)
    except OSError:
        return []
    return [int(child) for task in threads for child in _read(f"{tasks}/{task}/children").split()]


def descendants(pid=None, spare=()):
    """The live processes below `pid`, by default below the test."""
    found = [child for child in children(pid) if child not in spare]
    for parent in found:
        found += children(parent)
    return [child for child in found if alive(child)]


def kill(pid, number=signal.SIGKILL):
    """Signals a descendant of the test, and refuses any other process."""
    assert pid and pid > 1 and pid != os.getpid(), f"refusing to signal pid {pid}"
    ancestor = pid
    while ancestor != os.getpid():
        fields = _stat(ancestor)
        if not fields and ancestor == pid:
            raise ProcessLookupError(f"process {pid} is gone")
        ancestor = int(fields[1]) if fields else pid
        assert ancestor > 0, f"refusing to signal {pid}, which this test did not start"
    os.kill(pid, number)


def sweep(spare):
    """Kills and reaps all of the test's processes, and describes those that had to be killed."""

    def reap_all():
        for child in set(children()) - set(spare):
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child, os.WNOHANG)
        return set(children()) <= set(spare)

    def kill_all():
        for pid in descendants(spare=spare):
            leftovers.setdefault(pid, _read(f"/proc/{pid}/cmdline").replace("\0", " "))
            with contextlib.suppress(ProcessLookupError):
                kill(pid)
        return reap_all()

    leftovers = {}
    try:
        wait_for(reap_all, timeout=GRACE)
    except AssertionError:
        wait_for(kill_all, "leftover processes to die")
    return [f"{pid}: {command}" for pid, command in leftovers.items()]
