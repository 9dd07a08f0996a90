"""coppicectl top, driven through a private tmux."""

import re
import signal

import pytest
from harness import kill, sketch, wait_for
from harness.wire import Client
from tmux import Pane, Tmux

POOL = "[pool:echo]\ncommand = cat\nprotocol = lines\nsize = 2\nrouting = round_robin\n"


class Terminal(Pane):
    def open(self, arguments=""):
        self.name = self.tmux.open(f"coppicectl top -i 100ms {arguments}").name
        return self


@pytest.fixture
def terminal(tree):
    made = Terminal(Tmux(tree), None)
    yield made
    if "left with" not in made.screen():
        made.type("Escape", "q").expect("left with 0")
    made.tmux.close()


def test_it_shows_the_tree_and_explains_the_selected_row(tree, terminal):
    tree.up(sketch(root="name = shop", g="strategy = one_for_all", a="group = g", b="group = g"))
    terminal.open().expect(r"shop +● healthy, 2 workers")
    terminal.expect(r"└─ b +running +(\d+ +)?[\d.]+ .*\d[KM] +0")
    terminal.type("Down", "Down").expect(rf"─ b running.*pid {tree.pid('b')}")
    tree.tell("b", "say=last words")
    terminal.expect(r"\d\d:\d\d:\d\d last words")
    tree.kill("a")
    terminal.expect(r"because .*a was killed by SIGKILL").expect(r"└─ b +running .* 1\b")
    terminal.type("Left", "Left").expect(r"▸ g", absent="└─ b").type("Right").expect("└─ b")
    terminal.type("?").expect("Leave; the tree runs on").type("q", "q").expect("left with 0")


def test_a_flapping_worker_shows_while_it_runs_and_n_finds_it(tree, terminal):
    tree.up(sketch(a="", b="command = dummy fail-first=3; backoff = 0"))
    terminal.open().expect("degraded, 2 workers, 1 flapping").expect(r"b +running .* flapping")
    terminal.type("n").expect(rf"─ b running.*pid {tree.pid('b')}")


def test_keys_stop_start_restart_and_scale(tree, terminal):
    tree.up(sketch(a="") + POOL).mark()
    terminal.open().expect(r"a +running")
    terminal.type("x").expect(r"stop a\?").type("n").expect("q quit")
    terminal.type("r", "y").expect("restart a: done")
    assert tree.events() == ["stop a", "start a"]
    terminal.type("x", "y").expect(r"a +stopped").expect("1 of 3 down")
    terminal.type("s").expect(r"a +running")
    terminal.type("+").expect("only a pool has a size")
    terminal.type("j", "+", "+", "+").expect(r"echo\.5 +running")
    terminal.type("-").expect(r"└─ echo\.4", absent="echo.5")
    terminal.type("=", "x", "Enter").expect("is no size")
    terminal.type("=", "1", "Enter").expect(r"└─ echo\.1", absent="echo.2")
    assert tree.status()["echo"]["size"] == 1


def test_queues_and_rates_are_shown(tree, terminal):
    tree.up("[pool:stuck]\ncommand = sleep 600\nprotocol = lines\nstop_timeout = 10ms\n" + POOL)
    for _ in range(4):
        tree.ctl("cast", "stuck", "job")
    terminal.open().expect(r"QUEUE +MSG/S").expect(r"stuck +running .* 0 +3 +0\b")

    def shows_a_rate():
        tree.ctl("map", "echo", input="x\n" * 50)
        return re.search(r"echo +running .*[KM] +0 +\d+ +[1-9]", terminal.screen())

    wait_for(shows_a_rate, "a rate above zero")


def test_it_follows_a_resize_down_to_nothing_and_back(tree, terminal):
    tree.up(sketch(a="") + POOL)
    terminal.open().expect(r"^─ a running")
    terminal.tmux("resize-window", "-x", 160, "-y", 40)
    terminal.expect(r"NAME .*PID.*╭─ a running")
    assert "q quit" in terminal.screen().splitlines()[39]
    for width, height, shown in (30, 6, "running"), (3, 2, "…"), (80, 24, "^─ a running"):
        terminal.tmux("resize-window", "-x", width, "-y", height)
        terminal.type("j", "k").expect(shown)
    terminal.type("Enter").expect(r"^─ a running", absent="NAME")


def test_a_large_tree_can_be_paged_searched_and_ordered(tree, terminal):
    tree.up("[pool:p]\ncommand = dummy\nsize = 5000\nautostart = false\n" + sketch(a="", b=""))
    tree.end("b").settle()
    terminal.open().expect("1/5003").type("End").expect("5003/5003")
    terminal.type("/", "p.4321", "Enter").expect(r"^─ p\.4321 stopped", absent="p.4320")
    terminal.type("Escape").expect("4322/5003")
    terminal.type("o", "o", "o").expect(r"▾RESTARTS.*\n +b +running")


def test_output_stays_text(tree, terminal):
    tree.write("noise", b"\x1b]2;owned\x07\x1b[2J\x1b[31mred\x1b[0m %s%n \xff \0 \xe6\xbc\xa2\tend\n")
    tree.up(sketch(a="command = cat noise; ready = exit"))
    shown = r"\x1b]2;owned\x07red %s%n � \x00 漢 end"
    terminal.open().expect(re.escape(shown))
    assert "owned" not in terminal.tmux("display-message", "-p", "#{pane_title}")


def test_progress_shows_as_its_last_frame(tree, terminal):
    tree.write("progress", b"fetched 10%\rfetched 90%")
    tree.up(sketch(a="command = tail -f progress; ready = spawn"))
    terminal.open().expect("fetched 90%")
    assert "10%" not in terminal.screen()


def test_it_outlasts_a_frozen_or_replaced_daemon(tree, terminal):
    tree.up(sketch(a="", b=""))
    terminal.open().expect("healthy")
    with Client(tree) as client:
        daemon = client.daemon_pid()
    kill(daemon, signal.SIGSTOP)
    try:
        terminal.type("j").expect(r"^─ b running")
    finally:
        kill(daemon, signal.SIGCONT)
    tree.stop()
    terminal.expect("gone away").type("s").expect("cannot start b")
    tree.up()
    terminal.expect(rf"─ b running.*pid {tree.pid('b')}").expect("healthy")


@pytest.mark.parametrize("how", ["upgrade", "crash"])
def test_it_carries_on_with_the_next_supervisor(tree, terminal, how):
    tree.up(sketch(a="", b=""))
    terminal.open().expect("healthy")
    tree.crash() if how == "crash" else tree.ctl("upgrade")
    tree.ctl("stop", "b")
    terminal.expect(r"b +stopped").type("j").expect(r"^─ b stopped").type("s")
    tree.wait_state("b")


def test_it_refuses_what_it_cannot_show(tree, terminal):
    tree.up(sketch(apple=""))
    assert "needs a terminal" in tree.ctl("top", code=2).stderr
    assert "100ms or more" in tree.ctl("top", "-i", "0", code=2).stderr
    terminal.open("aple").expect('did you mean "apple"').expect("left with 4")
