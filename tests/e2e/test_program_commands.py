"""pre_start, stop_command, reload_command and reload_signal."""

import json

import pytest
from harness import alive, descendants, needs_root, wait_for

AWAIT_GO = "echo $$ > waiting; until [ -e go ]; do sleep .02; done"


def waiting(tree):
    return int(wait_for(lambda: tree.read("waiting").strip(), "the command to run"))


def replace_supervisor(tree, how):
    tree.crash() if how == "crash" else tree.ctl("upgrade")


def test_pre_start_runs_before_each_start_as_the_worker_would(tree):
    (tree.dir / "sub").mkdir()
    tree.up("""
        [pool:p]
        size = 2
        directory = sub
        env = GREETING=hello
        log = p$COPPICE_INSTANCE.log
        pre_start = sh -c 'echo $GREETING $COPPICE_NAME in $(basename $PWD); echo and >&2'
        shell = echo main; dummy
        ready = notify
    """)
    tree.ctl("restart", "p.2")
    run = "hello p.{} in sub\nand\nmain\n"
    wait_for(lambda: tree.read("p2.log") == run.format(2) * 2, "two runs in the log")
    assert tree.read("p1.log") == run.format(1)
    assert "its pre_start succeeded" in tree.ctl("why", "p.1").stdout


@needs_root
def test_all_three_have_the_workers_user_and_limits(tree):
    tree.share()
    tree.write("say", "echo $1 $(id -un) $(ulimit -n) $(umask) > /dev/stdout", 0o644)
    tree.up("""
        [worker:a]
        command = sleep 600
        user = nobody
        limit_nofile = 99
        umask = 027
        pre_start = sh say pre
        reload_command = sh say reload
        stop_command = sh -c 'sh say stop; kill $COPPICE_PID'
    """)
    tree.ctl("reload", "a")
    tree.ctl("stop", "a")
    for word in "pre", "reload", "stop":
        tree.wait_output(f"{word} nobody 99 0027")


@pytest.mark.parametrize(
    "command, cause, line",
    [
        ("sh -c 'echo no schema; exit 3'", "its pre_start exited with code 3", "no schema"),
        ("sh -c 'echo stuck; sleep 600'", "its pre_start did not end within 1s", "stuck"),
        ("./missing", "its pre_start failed: cannot run ./missing", ""),
    ],
)
def test_a_start_fails_with_its_pre_start(tree, command, cause, line):
    tree.up(f"""
        [worker:a]
        command = dummy
        pre_start = {command}
        ready_timeout = 1s
        autostart = false
        restart = temporary
    """)
    for text in tree.ctl("start", "a", code=1).stderr, tree.ctl("why", "a").stdout:
        assert f"a could not start: {cause}" in text
        assert line in text
    assert tree.states() == {"a": "failed"}
    assert tree.events() == []


def test_what_pre_start_leaves_is_gone_before_the_start(tree):
    tree.up("""
        [worker:a]
        pre_start = sh -c 'setsid sleep 600 & echo $! > left'
        shell = test ! -e /proc/$(cat left) && dummy
        ready = notify
    """)
    assert tree.status()["a"]["restarts"] == 0


def test_a_stop_ends_pre_start_and_starts_nothing(tree):
    tree.start(f"[worker:a]\ncommand = dummy\npre_start = sh -c '{AWAIT_GO}'")
    pid = waiting(tree)
    assert tree.status()["a"]["note"] == "running its pre_start"
    tree.ctl("stop", "a")
    assert not alive(pid)
    assert tree.events() == []


@pytest.mark.parametrize("how", ["crash", "upgrade"])
def test_pre_start_and_stop_command_outlive_the_supervisor(tree, how):
    tree.write("pre", f"echo pre >> ran; {AWAIT_GO}; rm go waiting; echo prepared")
    tree.write("stop", f"echo stop >> ran; {AWAIT_GO}; echo farewell; kill -INT $COPPICE_PID")
    tree.start("""
        [worker:a]
        command = sleep 600
        pre_start = sh pre
        stop_command = sh stop
        stop_timeout = 60s
    """)
    waiting(tree)
    replace_supervisor(tree, how)
    tree.write("go", "")
    tree.wait_state("a")
    tree.wait_output("prepared")

    tree.ctl("stop", "--no-wait", "a")
    waiting(tree)
    tree.crash()
    tree.write("go", "")
    tree.wait_state("a", "stopped")
    tree.wait_output("farewell")
    assert tree.status()["a"]["last_exit"]["signal"] == "INT"
    assert tree.read("ran") == "pre\nstop\n"


def test_stop_command_takes_the_place_of_the_signal_and_may_wait_for_the_end(tree):
    tree.write("main", "trap 'echo TERM >> got' TERM; trap 'echo USR1 >> got; exit' USR1\necho up\nwhile :; do sleep 60 & wait; done")
    tree.write("stop", "kill -USR1 $1; while kill -0 $1; do sleep .02; done; sleep .2; echo over >> got")
    tree.up("[worker:a]\ncommand = sh main\nready = log:up\nstop_command = sh stop $COPPICE_PID")
    tree.ctl("stop", "a")
    assert tree.read("got") == "USR1\nover\n"
    assert "its stop_command succeeded" in tree.ctl("why", "a").stdout


def test_the_signal_follows_a_stop_command_that_fails(tree):
    tree.up("""
        [worker:a]
        command = dummy
        ready = notify
        stop_command = sh -c 'echo refused; exit 2'
        stop_timeout = 1h
    """)
    tree.ctl("stop", "a")
    assert tree.events("stop") == ["stop a"]
    assert "its stop_command exited with code 2\n    | refused" in tree.ctl("why", "a").stdout


@pytest.mark.parametrize("command", ["true", "sleep 600"])
def test_stop_timeout_holds_under_a_stop_command(tree, command):
    tree.up(f"[worker:a]\ncommand = dummy\nready = notify\nstop_command = {command}\nstop_timeout = 500ms")
    assert "needed SIGKILL" in tree.ctl("stop", "a").stdout
    tree.wait_output("a did not end within 500ms of its stop_command")
    assert tree.events("stop") == []
    assert descendants(tree.process.pid) == [tree.supervisor()]


def test_a_crash_runs_no_stop_command(tree):
    tree.up("[worker:a]\ncommand = dummy\nready = notify\nrestart = temporary\nstop_command = touch ran")
    tree.end("a").wait_state("a", "failed")
    assert not (tree.dir / "ran").exists()


def test_reload_reports_the_outcome_of_the_command(tree):
    tree.write("reload", "echo reloading $COPPICE_PID; exit $(cat code)")
    tree.write("code", "0")
    tree.up("[worker:a]\ncommand = dummy\nready = notify\nreload_command = sh reload")
    pid = tree.pid("a")
    assert tree.ctl("reload", "a").stdout == "a: reloaded\n"
    tree.wait_output(f"reloading {pid}")

    tree.write("code", "4")
    complaint = tree.ctl("reload", "a", code=1).stderr
    assert "a was not reloaded: its reload_command exited with code 4" in complaint
    assert complaint.count(f"reloading {pid}") == 1
    (told,) = json.loads(tree.ctl("why", "a", "--json").stdout)["commands"]
    assert (told["failed"], told["lines"]) == (True, [f"reloading {pid}"])
    assert tree.pid("a") == pid


def test_a_reload_that_hangs_is_ended_and_harms_nothing(tree):
    tree.up(f"[worker:a]\ncommand = sleep 600\nready_timeout = 1s\nreload_command = sh -c '{AWAIT_GO}'")
    pid = tree.pid("a")
    assert "did not end within 1s" in tree.ctl("reload", "a", code=1).stderr
    assert not alive(waiting(tree))
    assert tree.pid("a") == pid


def test_a_reload_outlives_a_crash_and_a_stop_overtakes_it(tree):
    tree.up(f"[worker:a]\ncommand = sleep 600\nreload_command = sh -c '{AWAIT_GO}'")
    tree.ctl("reload", "--no-wait", "a")
    pid = waiting(tree)
    assert tree.crash().status()["a"]["note"] == "reloading"
    assert alive(pid)
    tree.ctl("stop", "a")
    assert not alive(pid)
    assert "its reload_command was overtaken: an operator" in tree.ctl("why", "a").stdout


def test_reloads_of_one_worker_take_turns(tree):
    tree.up("[worker:a]\ncommand = sleep 600\nreload_command = sh -c 'echo in >> ran; sleep .1; echo out >> ran'")
    clients = [tree.spawn("coppicectl", "reload", "a") for _ in range(3)]
    assert [client.wait() for client in clients] == [0] * 3
    assert tree.read("ran").split() == ["in", "out"] * 3


def test_reload_signal_reaches_each_routee(tree):
    tree.write("main", "trap 'echo $COPPICE_NAME >> got' USR2\necho up\nwhile :; do sleep 60 & wait; done")
    tree.up("[pool:p]\nsize = 2\ncommand = sh main\nready = log:up\nreload_signal = USR2\n[worker:b]\ncommand = dummy")
    assert tree.ctl("reload", "all").stdout == "all: reloaded\n"
    wait_for(lambda: sorted(tree.read("got").split()) == ["p.1", "p.2"], "both to hear it")


def test_a_reload_that_kills_the_worker_fails_and_spares_the_rest(tree):
    tree.up("[pool:p]\nsize = 3\ncommand = sleep 600\nreload_signal = HUP")
    spared = tree.pid("p.3")
    complaint = tree.ctl("reload", "p", code=1).stderr
    assert "was killed by SIGHUP; the reload stopped with" in complaint
    assert tree.pid("p.3") == spared


def test_reloads_do_not_push_out_the_lines_of_a_crash(tree):
    tree.up("""
        [worker:a]
        shell = test -e ran && exec dummy; touch ran; echo last gasp; exit 1
        ready = notify
        reload_command = sh -c 'seq 100000; exit 1'
    """)
    for _ in range(6):
        tree.ctl("reload", "a", code=1)
    assert "last gasp" in tree.ctl("why", "a").stdout


def test_what_cannot_be_reloaded_is_refused(tree):
    tree.up("[worker:a]\ncommand = dummy\n[worker:b]\ncommand = dummy\nreload_signal = HUP\nautostart = false")
    assert "a has no reload_command or reload_signal" in tree.ctl("reload", "a", code=1).stderr
    assert "b is not running" in tree.ctl("reload", "b", code=1).stderr
    assert "can be reloaded is running" in tree.ctl("reload", "all", code=1).stderr
    tree.ctl("reload", "--dry-run", "a", code=2)


def test_a_changed_command_applies_to_the_running_process(tree):
    tree.up("[worker:a]\ncommand = sleep 600")
    pid = tree.pid("a")
    tree.write(tree.config, "[worker:a]\ncommand = sleep 600\nstop_command = sh -c 'kill -INT $COPPICE_PID'")
    assert "stop_command" in tree.ctl("reload").stdout
    assert tree.pid("a") == pid
    tree.ctl("stop", "a")
    assert tree.status()["a"]["last_exit"]["signal"] == "INT"


def test_a_forecast_plays_the_commands_and_runs_none(tree):
    tree.up("""
        [worker:a]
        command = sleep 600
        [worker:b]
        command = sleep 600
        requires = a
        pre_start = sh -c 'echo pre >> ran'
        stop_command = sh -c 'echo stop >> ran; kill $COPPICE_PID'
    """)
    forecast = tree.ctl("why", "--if-dies", "a").stdout
    assert forecast.count(" b") >= 2, forecast
    assert tree.read("ran") == "pre\n"


@pytest.mark.parametrize(
    "keys, complaint",
    [
        ("reload_command = true\nreload_signal = HUP", "reload_signal: `reload_command` is set too"),
        ("pre_start = kill $COPPICE_PID", "COPPICE_PID"),
        ("ready = exit\npid_file = a.pid", "write `ready = fork`"),
        ("ready = fork\nprotocol = lines", "must stay in the foreground"),
    ],
)
def test_keys_that_make_no_sense_are_refused(tree, keys, complaint):
    tree.write(tree.config, f"[worker:a]\ncommand = dummy\n{keys}")
    result = tree.run("coppice", "check", tree.config, code=None)
    assert result.returncode and complaint in result.stderr
