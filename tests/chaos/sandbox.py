"""Where a run takes place, so that what it uses up is never the machine's own."""

import contextlib
import ctypes
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, processes

CLONE_NEWNS = 0x20000
SPARE_UIDS = range(60600, 61100)
PROGRAMS = ["coppice", "coppicectl", "examples/counter"]
PROGRAMS += [f"tests/fixtures/{name}" for name in ("chatter", "dummy", "routee")]


@dataclass
class Place:
    programs: Path
    disk: Path
    may_fill_disk: bool = False


def count_tasks(uid):
    """What RLIMIT_NPROC counts."""
    count = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text(errors="replace")
            if f"\nUid:\t{uid}\t" in status:
                count += int(status.partition("\nThreads:")[2].split()[0])
    return count


def unused_uid():
    accounts = {account.pw_uid for account in pwd.getpwall()}
    first = os.getpid() % len(SPARE_UIDS)
    candidates = [*SPARE_UIDS[first:], *SPARE_UIDS[:first]]
    return next(uid for uid in candidates if uid not in accounts and not count_tasks(uid))


def mount_disk(path, seconds, uid):
    """False where even root may not mount, as in most containers."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS):
        return False
    options = f"size={16384 + int(64 * seconds)}k,mode=700,uid={uid},gid={uid}"
    commands = ["--make-rprivate", "/"], ["-t", "tmpfs", "-o", options, "chaos", path]
    return all(subprocess.run(["mount", *words]).returncode == 0 for words in commands)


def as_user(uid, function):
    """Calls the function in a child process, and returns its exit code."""
    child = os.fork()
    if child == 0:
        code = 1
        try:
            os.setgroups([])
            os.setgid(uid)
            os.setuid(uid)
            code = function()
        except BaseException:
            traceback.print_exc()
        sys.stdout.flush()
        os._exit(code)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: processes.kill(child, signal.SIGTERM))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def enter(seconds, function):
    """Returns function(place). For root, it runs as a user of its own, on a disk of its own."""
    with tempfile.TemporaryDirectory(prefix="coppice-chaos-", dir="/tmp") as top:
        place = Place(Path(top, "bin"), Path(top, "disk"))
        place.programs.mkdir()
        place.disk.mkdir()
        for program in PROGRAMS:
            Path(shutil.copy(BUILD / program, place.programs)).chmod(0o755)
        if os.geteuid() != 0:
            print("The disk is never filled: that takes root.")
            return function(place)

        uid = unused_uid()
        for path in top, place.programs, place.disk:
            os.chown(path, uid, uid)
        place.may_fill_disk = mount_disk(place.disk, seconds, uid)
        if not place.may_fill_disk:
            print("The disk is never filled: that takes a mount namespace.")
        try:
            return as_user(uid, lambda: function(place))
        finally:
            if place.may_fill_disk:
                subprocess.run(["umount", "--lazy", place.disk], check=True)
