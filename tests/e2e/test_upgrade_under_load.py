"""A hundred upgrades change no worker's pid, fail no request and lose no line."""

import struct

from harness import free_port, wait_for
from test_deploy import APP, Wrk

UPGRADES = 100
WIDTH = 40


def lines_by_run(tree, *logs):
    runs = {}
    for log in logs:
        for line in tree.read(log).splitlines(keepends=True):
            word, run, number, _ = line.split(" ")
            assert (word, len(line)) == ("line", WIDTH), line
            runs.setdefault(int(run), []).append(int(number))
    return runs


def test_nothing_is_lost(tree):
    port = free_port()
    tree.write("app.py", APP.replace("0.02", "0.001"))
    tree.write("ledger", "")
    flood = f"command = chatter ledger {WIDTH} 20000\nlog_format = raw"
    tree.up(f"""
[worker:web]
command = gunicorn --workers 2 app:app
env = VERSION=0
listen = tcp:{port}
ready = notify

[worker:alone]
{flood}
log = alone.log
log_max_size = 256KB
log_keep = 1000

[pool:together]
{flood}
size = 2
log = together.log
log_max_size = 0
""")
    before = {name: row.get("pid") for name, row in tree.status().items()}
    load, supervisors = Wrk(tree, port), set()
    load.wait_served(before["web"], 0)

    for _ in range(UPGRADES):
        size = (tree.dir / "together.log").stat().st_size
        wait_for(lambda: (tree.dir / "together.log").stat().st_size > size, "more lines")
        tree.ctl("upgrade")
        supervisors.add(tree.supervisor())

    load.assert_none_failed()
    assert len(supervisors) == UPGRADES
    assert {name: row.get("pid") for name, row in tree.status().items()} == before
    assert tree.stop() == 0 and "lost" not in tree.output()

    rotated = sorted(tree.dir.glob("alone.log.*"), key=lambda path: -int(path.suffix[1:]))
    runs = lines_by_run(tree, *rotated, "alone.log", "together.log")
    begun = [count for _, count in struct.iter_unpack("24sQ", (tree.dir / "ledger").read_bytes())]
    assert len(begun) == 3
    for run, count in enumerate(begun):
        # The stop may have come between counting a line and printing it.
        assert len(runs[run]) in (count - 1, count)
        assert all(number == place for place, number in enumerate(runs[run], 1))
    print(sum(begun), "lines;", tree.read("wrk.out"))
