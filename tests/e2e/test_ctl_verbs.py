"""coppicectl's command line, and its verbs on a healthy or mildly broken tree."""

import json
import os
import pty
import re
import subprocess

import pytest
from harness import ROOT, alive, wait_for
from harness.wire import Client

SHOP = """
    [worker:db]
    command = dummy say=opened
    ready = notify
    env = PASSWORD=hunter2

    [worker:migrate]
    command = dummy exit=0
    ready = exit

    [group:front]

    [worker:web-1]
    command = dummy say=one
    ready = notify
    group = front
    requires = db

    [worker:web-2]
    command = dummy say=two
    ready = notify
    group = front

    [worker:spare]
    command = dummy
    autostart = false
"""


@pytest.fixture
def shop(tree):
    return tree.up(SHOP)


def names_in(result):
    report = json.loads(result.stdout)
    return [row["name"] for row in report["groups"] + report["processes"]]


def test_the_manual_and_the_help_cover_the_verb_table(tree):
    overview = tree.ctl("--help").stdout
    own_page = (ROOT / "docs/coppicectl.md").read_text().replace("\\|", "|")
    rows = set()
    for verb in json.loads(tree.ctl("help", "--json").stdout)["verbs"]:
        name, page = verb["name"], (ROOT / verb["manual"]).read_text()
        assert re.search(rf"(`|coppicectl ){name}\b", page), name
        assert re.search(rf"^  {name} +{re.escape(verb['summary'])}$", overview, re.M)
        help_text = tree.ctl(name, "--help").stdout
        for option in verb["options"]:
            assert f"--{option['name']}" in page and f"--{option['name']}" in help_text
        for option in verb["common_options"]:
            assert f"--{option['name']}" in own_page and f"--{option['name']}" in help_text
        if verb["manual"] == "docs/coppicectl.md":
            usage = f"{name} {verb['arguments']}".strip()
            rows.add(f"| `{usage}` | {verb['summary']} |")
    assert set(own_page.split("\n\n")[3].splitlines()[2:]) == rows


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "Usage: coppicectl"),
        (["stauts"], 'did you mean "status"?'),
        (["stop"], "usage: coppicectl stop NAME..."),
        (["shutdown", "now"], "too many arguments"),
        (["status", "--loud"], "--loud"),
        (["status", "--no-wait"], "status has no --no-wait"),
        (["status", "--timeout", "soon"], "--timeout takes a duration"),
        (["logs", "-n", "many"], "--lines takes a number"),
        (["tail", "web", "stdin"], "usage: coppicectl tail"),
        (["reread", "web"], "usage: coppicectl reread"),
    ],
)
def test_a_wrong_command_line_exits_2_without_a_daemon(tree, arguments, message):
    assert message in tree.ctl(*arguments, code=2).stderr


def test_status_draws_the_tree(shop):
    pids = {name: shop.dummy_pid(name) for name in ("db", "web-1", "web-2")}
    headline, *table = shop.ctl("status").stdout.splitlines()
    assert headline.endswith(": healthy, 5 workers")
    cells = [re.split(r"(?<=[\w-])  +", line) for line in table]
    assert cells[0] == ["NAME", "STATE", "PID", "FOR", "RESTARTS", "NOTE"]
    assert [row[:3] + row[4:] for row in cells[1:]] == [
        ["├─ db", "running", str(pids["db"]), "0"],
        ["├─ migrate", "done", "-", "0", "exit 0"],
        ["├─ front", "running", "-", "0"],
        ["│  ├─ web-1", "running", str(pids["web-1"]), "0"],
        ["│  └─ web-2", "running", str(pids["web-2"]), "0"],
        ["└─ spare", "stopped", "-", "0", "autostart is off"],
    ]
    assert {line.index(row[1]) for line, row in zip(table, cells)} == {table[0].index("STATE")}


def test_status_json_has_each_process_and_no_environment(shop):
    shop.kill("web-2")
    shop.wait_event("ready web-2", times=2)
    shop.wait_state("web-2")
    rows = shop.status()
    assert rows["web-2"]["last_exit"] == {"code": None, "signal": "KILL"}
    assert (rows["web-2"]["restarts"], rows["web-2"]["group"]) == (1, "front")
    assert rows["migrate"]["last_exit"] == {"code": 0, "signal": None}
    assert (rows["migrate"]["pid"], rows["migrate"]["uptime_seconds"]) == (None, 0)
    assert rows["db"]["last_exit"] is None and rows["db"]["uptime_seconds"] > 0
    for report in ("status",), ("why", "db"):
        assert "hunter2" not in shop.ctl(*report, "--json").stdout


def test_status_exits_3_only_if_what_it_shows_is_down(shop):
    shop.ctl("stop", "db")
    assert ": degraded, 2 of 5 down" in shop.ctl("status", code=3).stdout
    assert "requires db" in shop.ctl("status", "web-1", code=3).stdout
    shop.ctl("status", "web-2", "migrate", "spare", code=0)


def test_colour_is_for_terminals_that_want_it(shop):
    def on_terminal(**env):
        screen, terminal = pty.openpty()
        shop.ctl("status", stdout=terminal, env=shop.env | {"TERM": "xterm"} | env)
        shown = os.read(screen, 65536).decode()
        os.close(screen), os.close(terminal)
        return shown

    assert "\033[32mrunning\033[0m" in on_terminal()
    assert "\033" not in on_terminal(NO_COLOR="1") + shop.ctl("status").stdout


def test_names_may_be_groups_globs_or_qualified(shop):
    front = ["front", "web-1", "web-2"]
    for names, expected in [
        (["front"], front),
        (["web-2", "front"], front),
        (["web-*", "db", "web-1"], ["web-1", "web-2", "db"]),
        (["front:*"], front),
        (["front:web-2"], ["web-2"]),
        (["db:db", "db:*"], ["db"]),
        (["all"], ["front", "db", "migrate", "web-1", "web-2", "spare"]),
    ]:
        assert names_in(shop.ctl("status", "--json", *names)) == expected


def test_an_unknown_name_exits_4_and_nothing_is_done(shop):
    assert 'did you mean "migrate"?' in shop.ctl("stop", "db", "mirgate", code=4).stderr
    for name in "", "zz*", "front:db", "nope:*", b"\xff".decode(errors="surrogateescape"):
        shop.ctl("stop", name, code=4)
    assert shop.events("stop") == []


def test_stop_start_and_restart_wait_for_the_outcome(shop):
    old = shop.dummy_pid("web-1")
    assert shop.ctl("stop", "front").stdout == "front: stopped\n"
    assert not alive(old)
    started = shop.ctl("start", "web-1").stdout
    assert started == f"web-1: running, pid {shop.dummy_pid('web-1')}\n"
    shop.mark()
    restarted = json.loads(shop.ctl("--json", "restart", "web-1").stdout)
    assert shop.events("stop", "ready") == ["stop web-1", "ready web-1"]
    assert restarted["pid"] == shop.dummy_pid("web-1")
    shop.ctl("stop", "all")
    assert "running" not in shop.states().values()
    shop.ctl("start", "all")
    assert shop.states()["web-2"] == "running"


def test_a_failed_start_exits_1_with_its_cause_and_last_lines(tree):
    tree.up("[worker:a]\ncommand = dummy 'say=no database' exit=7\nready = notify\nautostart = no")
    complaint = tree.ctl("start", "a", code=1).stderr
    assert re.match(r"coppicectl: a .*\b7\b", complaint) and "  | no database\n" in complaint


def test_no_wait_and_timeout_leave_the_command_under_way(tree):
    tree.up("[worker:a]\ncommand = dummy await=go\nready = notify\nautostart = no")
    tree.ctl("start", "--no-wait", "a")
    assert tree.states() == {"a": "starting"}
    assert "timed out after 50ms" in tree.ctl("restart", "a", "-t", "50ms", code=1).stderr
    assert "a: starting" in tree.ctl("wait", "a", "--timeout", "0.3", code=1).stderr
    tree.write("go", "")
    tree.ctl("wait", "a")
    assert tree.states() == {"a": "running"}


def test_signal_and_pid(shop):
    pids = [shop.dummy_pid("web-1"), shop.dummy_pid("web-2")]
    assert shop.ctl("pid", "front").stdout.split() == list(map(str, pids))
    assert shop.ctl("pid").stdout == f"{shop.process.pid}\n"
    assert shop.ctl("pid", "spare", code=1).stdout == ""
    partial = shop.ctl("pid", "web-1", "spare", code=1)
    assert partial.stdout == f"{pids[0]}\n" and "spare has no process" in partial.stderr
    assert "db: signalled" in shop.ctl("signal", "CONT", "spare", "db", code=1).stdout
    assert shop.ctl("pid", "all").stdout == shop.ctl("pid", "*").stdout
    shop.ctl("signal", "hup", "front")
    shop.wait_event("signal 1 web-1"), shop.wait_event("signal 1 web-2")
    assert "its state is stopped" in shop.ctl("signal", "HUP", "spare", code=1).stderr
    assert "is no signal" in shop.ctl("signal", "HOP", "db", code=2).stderr
    shop.ctl("signal", "-9", "web-2")
    shop.wait_event("start web-2", times=2)


def test_wait_for_a_state_and_for_what_will_never_be_ready(tree):
    tree.up("[worker:a]\ncommand = dummy\nready = notify\nrestart = temporary")
    assert "the states are ready, waiting" in tree.ctl("wait", "a", "up", code=2).stderr
    waiter = tree.spawn("coppicectl", "wait", "a", "failed")
    tree.tell("a", "say=broke", "exit=3")
    assert waiter.wait(30) == 0
    for name in "a", "all":
        assert "it has failed, exit 3: broke" in tree.ctl("wait", name, code=1).stderr


def test_wait_all_is_for_every_worker_even_after_the_root_was_ready(tree):
    tree.write("go", "")
    tree.up("[worker:a]\ncommand = dummy await=go\nready = notify\n[worker:b]\ncommand = dummy")
    (tree.dir / "go").unlink()
    tree.kill("a")
    tree.wait_event("start a", times=2)
    tree.ctl("wait", "all", "-t", "100ms", code=1)
    tree.write("go", "")
    tree.ctl("wait", "all")


def test_logs_shows_recent_lines_with_names_where_needed(shop):
    shop.tell("db", "count=30")
    wait_for(lambda: shop.ctl("logs", "-n1", "db").stdout == "db 30\n")
    assert shop.ctl("logs", "db").stdout.splitlines() == [f"db {n}" for n in range(11, 31)]
    assert len(shop.ctl("logs", "db", "-n", "all").stdout.splitlines()) == 31
    assert shop.ctl("logs", "front").stdout == "web-1 | one\nweb-2 | two\n"
    line = json.loads(shop.ctl("logs", "web-1", "--json").stdout)
    assert (line["name"], line["text"]) == ("web-1", "one")
    stamped = shop.ctl("logs", "web-1", "--timestamps").stdout
    assert re.fullmatch(r".*\d\d:\d\d\.\d{3} one\n", stamped)


def test_logs_follows_through_a_restart_until_the_tree_stops(shop):
    follower = shop.spawn("coppicectl", "logs", "-f", "web-2", stdout=subprocess.PIPE)
    assert follower.stdout.readline() == b"two\n"
    shop.tell("db", "say=other")
    shop.tell("web-2", "say=bye", "exit=1")
    assert [follower.stdout.readline() for _ in "12"] == [b"bye\n", b"two\n"]
    shop.ctl("shutdown")
    assert follower.communicate(timeout=30)[0] == b"" and follower.returncode == 0


def test_tail_counts_bytes_and_picks_a_stream(tree):
    tree.up("[worker:a]\ncommand = dummy say=first say=second complain=oops\nstderr_log = none")
    wait_for(lambda: len(tree.ctl("logs").stdout.splitlines()) == 3)
    assert tree.ctl("tail", "a").stdout == "first\nsecond\n"
    assert tree.ctl("tail", "-4", "a:a", "stdout").stdout == "ond\n"
    assert tree.ctl("tail", "a", "stderr").stdout == "oops\n"


def test_a_workers_output_cannot_drive_the_terminal(tree):
    tree.write("a.sh", r"printf 'x\033]0;title\007\377\000y\n'; exit 1")
    tree.start("[worker:a]\ncommand = sh a.sh\nrestart = temporary").wait_state("a", "failed")
    for verb in "status", "why", "logs", "tail":
        shown = tree.ctl(verb, "a", code=None).stdout
        assert r"x\x1b]0;title\x07" in shown and not set(shown) & set("\033\007\0"), verb
    assert json.loads(tree.ctl("logs", "--json").stdout)["text"] == "x\033]0;title\007\ufffd\0y"


def test_events_tell_of_ends_with_their_incident_and_causes(shop):
    text = shop.spawn("coppicectl", "events", "front", stdout=subprocess.PIPE)
    shop.wait_output("coppicectl: following")
    with Client(shop) as client:
        assert client.send("events").item()["kind"] == "following"
        shop.kill("db")
        shop.wait_event("ready web-1", times=2)
        shop.ctl("shutdown")
        events, result = client.answer()
    db, web = [event for event in events if event["kind"] == "end"][:2]
    assert (db["name"], db["signal"], db["abnormal"]) == ("db", "KILL", True)
    assert (web["name"], web["incident"]) == ("web-1", db["incident"])
    assert [cause["kind"] for cause in web["causes"]] == ["requires", "exit"]
    states = [e["state"] for e in events if e["kind"] == "state" and e["name"] == "web-1"]
    assert states[0] == "stopping" and "running" in states
    assert (events[-1]["kind"], result["code"]) == ("exit", 0)
    shown = text.communicate(timeout=30)[0].decode()
    assert "web-1: running -> stopping" in shown and f"[incident {db['incident']}]" in shown
    assert " db: " not in shown and text.returncode == 0


def test_a_stream_ends_well_at_its_timeout(shop):
    assert shop.ctl("events", "--timeout", "50ms").stdout == ""


def test_shutdown_returns_once_all_is_gone(tree):
    tree.up("[worker:a]\ncommand = dummy daemon on-stop sleep=100\nready = notify")
    pids = [tree.dummy_pid("a"), tree.dummy_pid("a/daemon")]
    tree.ctl("shutdown")
    assert tree.process.poll() == 0 and not any(map(alive, pids)) and not tree.socket.exists()
    assert "no coppice is running" in tree.ctl("status", code=5).stderr
