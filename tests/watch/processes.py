"""Finds and signals this program's processes by ancestry.

Once it is a subreaper, whatever it starts stays its descendant, even after a double fork or the
death of Coppice. Nothing else is ever signalled.
"""

import contextlib
import ctypes
import os
import signal
from collections.abc import Collection
from pathlib import Path

from .waiting import wait_for

PR_SET_CHILD_SUBREAPER = 36


def become_subreaper() -> None:
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, *arguments):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on, or none if it is gone."""
    return _read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def environment(pid: int) -> dict[str, str]:
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


def alive(pid: int) -> bool:
    """A zombie is not alive."""
    fields = _stat(pid)
    return bool(fields) and fields[0] not in "ZX"


def children(pid: int | None = None) -> list[int]:
    tasks = f"/proc/{pid or os.getpid()}/task"
    try:
        threads = os.listdir(tasks)
    except OSError:
        return []
    return [int(child) for task in threads for child in _read(f"{tasks}/{task}/children").split()]


def descendants(pid: int | None = None, spare: Collection[int] = ()) -> list[int]:
    """The live processes below `pid`, by default below this one."""
    found = [child for child in children(pid) if child not in spare]
    for parent in found:
        found += children(parent)
    return [child for child in found if alive(child)]


def supervisor_of(keeper: int) -> int | None:
    """Its other children lead sessions of their own."""
    name, session = _read(f"/proc/{keeper}/comm"), _stat(keeper)[3:4]
    own = (pid for pid in children(keeper) if _stat(pid)[3:4] == session and alive(pid))
    return next((pid for pid in own if _read(f"/proc/{pid}/comm") == name), None)


def parent_of(pid: int) -> int:
    return int(_stat(pid)[1])


def descends(pid: int, ancestor: int) -> bool:
    """Whether `pid` is `ancestor`, or below it."""
    while pid != ancestor and (fields := _stat(pid)):
        pid = int(fields[1])
    return pid == ancestor


def check_descendant(pid: int) -> None:
    refusal = PermissionError(f"refusing to signal {pid}, which was not started here")
    if not pid or pid <= 1 or pid == os.getpid():
        raise refusal
    ancestor = pid
    while ancestor != os.getpid():
        fields = _stat(ancestor)
        if not fields and ancestor == pid:
            raise ProcessLookupError(f"process {pid} is gone")
        ancestor = int(fields[1]) if fields else pid
        if ancestor == 0:
            raise refusal


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    """Signals a descendant of this process, and refuses any other process."""
    check_descendant(pid)
    os.kill(pid, number)


def sweep(spare: Collection[int] = (), grace: float = 5.0) -> list[str]:
    """Reaps all descendants. Kills and describes those that do not end within `grace` seconds."""

    def reap_all() -> bool:
        for child in set(children()) - set(spare):
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child, os.WNOHANG)
        return set(children()) <= set(spare)

    def kill_all() -> bool:
        for pid in descendants(spare=spare):
            leftovers.setdefault(pid, _read(f"/proc/{pid}/cmdline").replace("\0", " "))
            with contextlib.suppress(ProcessLookupError):
                kill(pid)
        return reap_all()

    leftovers: dict[int, str] = {}
    try:
        wait_for(reap_all, timeout=grace)
    except AssertionError:
        wait_for(kill_all, "leftover processes to die")
    return [f"{pid}: {command}" for pid, command in leftovers.items()]
