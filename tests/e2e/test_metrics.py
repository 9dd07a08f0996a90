"""coppicectl metrics, and the figures behind it."""

import re
import sys

from harness import ROOT, free_port, sketch, wait_for
from harness.wire import Client

POOL = "[pool:echo]\ncommand = cat\nprotocol = lines\nsize = 2\nrouting = round_robin\n"
ROUTER = "[router:front]\nroutees = echo\nrouting = random\n"
HOG = """
    import os, signal, sys, time
    if "orphan" in sys.argv and (os.fork() or os.setsid() or os.fork() and os._exit(0)):
        signal.pause()
    ballast = b"x" * (40 << 20)
    while time.process_time() < 0.2:
        pass
    print("fed", flush=True)
    if "stay" in sys.argv:
        signal.pause()
"""


def scrape(tree, *names):
    lines = tree.ctl("metrics", *names).stdout.splitlines()
    pairs = (line.removeprefix("coppice_").rsplit(" ", 1) for line in lines if line[0] != "#")
    return {series: float(value) for series, value in pairs}


def test_promtool_accepts_every_metric_and_the_manual_lists_them(tree):
    ini = sketch(root="name = 'a\"b\\c'", g="strategy = one_for_all", größe="group = g", off="")
    ini += f"[pool:web]\ncommand = dummy\nready = notify\nport = {free_port()}\n"
    tree.up(ini + POOL + ROUTER + "[worker:job]\ncommand = true\nevery = 1h\n")
    tree.ctl("stop", "off")
    text = tree.ctl("metrics").stdout
    tree.run("promtool", "check", "metrics", input=text)
    assert 'coppice_tree_info{tree="a\\"b\\\\c",' in text
    assert 'coppice_worker_info{name="größe",group="g"} 1' in text
    documented = re.findall(r"`(\w+)`", "".join(
        re.findall(r"^\| (.*?) \|", (ROOT / "docs/monitoring.md").read_text().split("## metrics")[1], re.M)
    ))
    assert sorted(documented) == sorted(re.findall(r"# TYPE coppice_(\w+)", text))


def test_states_restarts_and_messages_are_counted(tree):
    tree.up(sketch(a="", b="") + POOL)
    tree.end("a").settle()
    tree.ctl("stop", "b")
    tree.ctl("map", "echo", input="x\n" * 7)
    found = scrape(tree)
    assert [series for series, value in found.items() if value and series.startswith("state")] == [
        f'state{{name="{name}",state="{"stopped" if name == "b" else "running"}"}}'
        for name in ("a", "b", "echo.1", "echo.2")
    ]
    assert (found['restarts_total{name="a"}'], found['restarts_total{name="b"}']) == (1, 0)
    assert (found["tree_healthy"], found["tree_workers_down"], found['down{name="b"}']) == (0, 1, 1)
    assert found['messages_replied_total{name="echo"}'] == 7
    assert found['routee_replied_total{name="echo.1"}'] in (3, 4)
    buckets = [value for series, value in found.items() if "_bucket" in series]
    assert buckets == sorted(buckets) and (buckets[0], buckets[-1]) == (0, 7)
    assert found['message_duration_seconds_count{name="echo"}'] == 7
    assert not [series for series in scrape(tree, "a") if "echo" in series]


def test_use_includes_orphans_and_cpu_survives_restarts(tree):
    tree.write("hog.py", HOG)
    tree.up(sketch(hog=f"command = {sys.executable} hog.py orphan stay; ready = log:fed"))
    first = scrape(tree)
    assert first['processes{name="hog"}'] >= 2
    assert 40 << 20 < first['memory_bytes{name="hog"}'] < 80 << 20
    assert first['cpu_seconds_total{name="hog"}'] >= 0.2

    tree.ctl("stop", "hog")
    stopped = scrape(tree)
    assert stopped['memory_bytes{name="hog"}'] == stopped['processes{name="hog"}'] == 0
    assert 0 <= stopped['cpu_seconds_total{name="hog"}'] - first['cpu_seconds_total{name="hog"}'] < 0.2
    tree.ctl("start", "hog")
    assert scrape(tree)['cpu_seconds_total{name="hog"}'] >= first['cpu_seconds_total{name="hog"}'] + 0.2


def test_a_run_that_no_scrape_saw_still_counts(tree):
    tree.write("hog.py", HOG)
    tree.up(sketch(job=f"command = {sys.executable} hog.py; ready = exit"))
    tree.ctl("start", "job")
    assert scrape(tree)['cpu_seconds_total{name="job"}'] >= 0.4


def test_dropped_log_bytes_are_counted(tree):
    tree.run("mkfifo", "stuck")
    tree.start(sketch(loud="command = seq 3000000; ready = exit; log = stuck; log_overflow = drop"))
    with open(tree.dir / "stuck", "r+b", buffering=0):
        tree.ctl("restart", "loud")
        found = scrape(tree)
    assert found['log_dropped_bytes_total{name="loud"}'] > found['log_dropped_lines_total{name="loud"}'] > 0


def test_scrapes_may_overlap_restarts_each_other_and_their_own_end(tree):
    tree.up("[pool:p]\ncommand = sleep 600\nsize = 40\n")
    clients = [Client(tree).send("usage") for _ in range(12)]
    for client in clients[::2]:
        client.close()
    tree.ctl("restart", "p")
    for client in clients[1::2]:
        with client:
            items, result = client.answer()
            assert (len(items), result["code"]) == (41, 0)
    tree.ctl("scale", "p", "2")
    wait_for(lambda: sum("cpu_seconds_total{" in series for series in scrape(tree)) == 2, "2 left")
    with Client(tree).send("usage"):
        assert tree.stop() == 0


def test_pages_that_forks_share_count_once(tree):
    tree.write("forker.py", """
        import os, signal
        ballast = b"x" * (40 << 20)
        if all(os.fork() for _ in range(3)):
            print("forked", flush=True)
        signal.pause()
    """)
    tree.up(f"[worker:a]\ncommand = {sys.executable} -S forker.py\nready = log:forked")
    found = scrape(tree)
    assert found['processes{name="a"}'] == 4
    assert 40 << 20 < found['memory_bytes{name="a"}'] < 80 << 20
