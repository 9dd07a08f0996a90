"""One run: rounds of faults, each followed by a recovery and a census, and then a shutdown."""

import collections
import contextlib
import json
import os
import re
import shutil
import sqlite3
import struct
import subprocess
import tempfile
from pathlib import Path

from checks import DESCRIPTOR_SLACK
from config import POOL_SIZES, Config
from evidence import Census, Evidence
from faults import DESCRIPTOR_LIMIT, Faults
from harness import DEADLINE, Tree, processes, wait_for
from traffic import Traffic

ROUND_SECONDS = 30
DROP_REPORT = re.compile(r"coppice: (\S+): dropped (\d+) lines")


def read_proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


class Run:
    def __init__(self, place, act, seed, seconds):
        processes.become_subreaper()
        self.place, self.act, self.seed, self.seconds = place, act, seed, seconds
        self.tree = Tree()
        self.tree.env["PATH"] = f"{place.programs}:/usr/bin:/bin"
        self.tree.env["COPPICE_STATE_DIR"] = str(place.disk / "state")
        self.config = Config(place.disk, seconds)
        self.evidence = Evidence()
        self.traffic = Traffic(self.tree, self.evidence, seed)
        self.faults = Faults(self)
        self.keeper = None

    @property
    def supervisor(self):
        return self.tree.supervisor()

    def read_ledger(self):
        """Each chatter's name, and the lines that it has begun to write."""
        records = struct.iter_unpack("24sQ", (self.tree.dir / "ledger").read_bytes())
        return [(name.rstrip(b"\0").decode(), lines) for name, lines in records]

    def write_config(self, chance=None):
        self.tree.write("draft.ini", self.config.text(chance)).rename(self.tree.config)

    def play(self):
        self.tree.write("ledger", "")
        self.write_config()
        argv = ["prlimit", f"--nofile={DESCRIPTOR_LIMIT}", "coppice", self.tree.config]
        self.tree.start(argv=argv, stdout=subprocess.PIPE)
        reader = self.traffic.spawn(self.traffic.read_stdout, self.tree.process.stdout)
        self.keeper = self.tree.process.pid
        self.tree.ctl("cast", "once", "opens the files for casts")
        self.tree.settle()
        self.tree.wait_keeper()
        self.take_census()

        rounds = max(1, round(self.seconds / ROUND_SECONDS))
        for _ in range(rounds):
            self.traffic.start()
            self.faults.play_round(self.seconds / rounds)
            self.traffic.stop()
            self.recover()
            self.take_census()

        if self.evidence.crashes:
            self.read_stored_letters()
        if code := self.tree.stop():
            self.evidence.mishaps.append(f"coppice exited {code}")
        self.evidence.leftovers = processes.sweep(grace=0)
        reader.join(DEADLINE)
        self.read_files()
        return self.evidence

    # Between rounds

    def recover(self):
        """Undoes what the operator did. From the rest, the tree must recover by itself."""
        self.write_config()
        self.tree.ctl("reload", "--no-wait")
        wait_for(self.start_the_stopped, "what was stopped to start")
        for pool, size in POOL_SIZES.items():
            self.tree.ctl("scale", pool, size)
        wait_for(self.has_no_backlog, "the casts to run")
        if self.act == "upgrades":
            self.tree.ctl("upgrade")

    def has_no_backlog(self):
        return not any(row.get("queued") for row in self.tree.status().values())

    def start_the_stopped(self):
        """True once none is left. `start all` would also revive what Coppice has forgotten."""
        states = {name: row["state"] for name, row in self.tree.status().items()}
        if stopped := [name for name, state in states.items() if state == "stopped"]:
            self.tree.ctl("start", "--no-wait", *stopped, code=None)
        return not stopped and "stopping" not in states.values()

    def count(self):
        """A census, unless something is still on its way up or down."""
        rows = [row for row in self.tree.status().values() if "pid" in row]
        for row in rows:
            if row["state"] != "running" or "earlier config" in (row["note"] or ""):
                return None
        mains = {row["pid"]: row["name"] for row in rows}
        forks = {}
        for entry in self.tree.journal("start"):
            name, slash, _ = entry.name.partition("/")
            forks[name] = [*forks.get(name, []), entry.pid] if slash else []
        below = {*processes.descendants(self.keeper), *processes.children(self.keeper)}
        below = (below | {*processes.children(self.supervisor)}) - {self.supervisor}
        ours = self.keeper, self.supervisor
        memory = sum(int(read_proc(pid, "status").split("RssAnon:")[1].split()[0]) for pid in ours)
        return Census(
            mains=mains,
            families={pid for name in mains.values() for pid in forks.get(name, [])},
            processes={pid: self.name_of(pid) for pid in below},
            descriptors=sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in ours),
            memory_kib=None if "libasan" in read_proc(self.keeper, "maps") else memory,
        )

    @staticmethod
    def name_of(pid):
        found = re.search("(?:^|\0)COPPICE_NAME=([^\0]*)", read_proc(pid, "environ"))
        return found[1] if found else "a zombie"

    def take_census(self):
        """What is closing has time to close. What still has not is left for the checks."""
        censuses, latest = self.evidence.censuses, []

        def is_at_rest():
            if not (census := self.count()):
                return False
            latest[:] = [census]
            first = censuses[0] if censuses else census
            is_lean = census.descriptors <= first.descriptors + DESCRIPTOR_SLACK
            return is_lean and set(census.processes) <= {*census.mains, *census.families}

        with contextlib.suppress(AssertionError):
            wait_for(is_at_rest)
        assert latest, f"the tree did not recover:\n{self.tree.ctl('status', code=None).stdout}"
        censuses += latest

    # Afterwards

    def read_stored_letters(self):
        """A crash may cost the file of dead letters its last lines."""
        for line in self.tree.ctl("dead-letters", "--json").stdout.splitlines():
            self.evidence.stored_letters.add(json.loads(line)["message"])

    def read_files(self):
        evidence, disk = self.evidence, self.place.disk
        evidence.overlaps = [entry.name for entry in self.tree.journal("overlap")]
        evidence.ran.update(self.tree.read("ran").splitlines())
        evidence.runs = self.read_ledger()
        evidence.upgrades = len(re.findall("coppice: version .* has taken over", self.tree.output()))
        with contextlib.closing(sqlite3.connect(disk / "counts.db")) as state:
            rows = state.execute("SELECT key, data FROM documents")
            evidence.stored = {key: int(count) for key, count in rows}

        rotated = sorted(disk.glob("shared.log.*"), key=lambda path: -int(path.suffix[1:]))
        for path in *rotated, disk / "shared.log":
            for line in self.tree.read(path).splitlines(keepends=True):
                evidence.see_line("in files", line)
        letters = self.tree.read(disk / "dead.jsonl").splitlines()
        for line in self.tree.output().splitlines(keepends=True):
            if line.startswith("line "):
                evidence.see_line("on stderr", line)
            elif line.startswith('{"time_ms"'):
                letters.append(line)
            elif report := DROP_REPORT.match(line):
                evidence.dropped[report[1]] += int(report[2])
        evidence.dead_letters.update(json.loads(letter)["message"] for letter in letters)
        evidence.dead_letters |= collections.Counter(evidence.stored_letters)

    def halt(self):
        """After an interruption, nothing may be left frozen, and Coppice must still be stopped."""
        self.traffic.ending.set()
        with contextlib.suppress(OSError):
            self.faults.mend()
        if self.tree.process:
            with contextlib.suppress(AssertionError):
                self.tree.stop()

    def keep_files(self):
        kept = Path(tempfile.mkdtemp(prefix="coppice-chaos-failure-"))
        shutil.copytree(self.place.disk, kept / "disk")
        (kept / "output").write_text(self.tree.output())
        (kept / "faults").write_text("\n".join(self.faults.diary))
        return kept

    def close(self):
        """Returns what went wrong with that, such as a sanitizer's report."""
        try:
            self.tree.close()
        except AssertionError as error:
            return [str(error)]
        finally:
            processes.sweep()
        return []
