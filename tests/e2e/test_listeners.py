"""supervisord's event listeners, under `coppice FILE`."""

import signal
import socket

import pytest
from harness import wait_for
from supervisord_tools import listener, notes, serve, wait_notes, wait_states, write

IDLE = "command = sleep 1000\nstartsecs = 0\n"


def about(tree, name, process):
    return [
        (header["eventname"].removeprefix("PROCESS_STATE_"), payload.split(" ", 2)[2])
        for header, payload in notes(tree, name)
        if payload.startswith(f"processname:{process} ")
    ]


def payloads(tree, name, count):
    return [payload for _, payload in wait_notes(tree, name, count)]


def test_a_life_in_events(tree):
    rpc = serve(
        tree,
        listener("all", "EVENT", more="buffer_size = 100"),
        "[program:a]\n" + IDLE,
        "[program:f]\ncommand = false\nstartretries = 1",
    )
    wait_states(rpc, a="RUNNING", f="FATAL")
    first = tree.kill("a")
    wait_for(lambda: len(about(tree, "all", "a")) == 5, "the restart")
    second = tree.pid("a")
    assert tree.stop() == 0
    assert about(tree, "all", "f") == [
        ("STARTING", "from_state:STOPPED tries:0"),
        ("BACKOFF", "from_state:STARTING tries:1"),
        ("STARTING", "from_state:BACKOFF tries:1"),
        ("BACKOFF", "from_state:STARTING tries:2"),
        ("FATAL", "from_state:BACKOFF"),
    ]
    assert about(tree, "all", "a")[2:] == [
        ("EXITED", f"from_state:RUNNING expected:0 pid:{first}"),
        ("STARTING", "from_state:EXITED tries:0"),
        ("RUNNING", f"from_state:STARTING pid:{second}"),
        ("STOPPING", f"from_state:RUNNING pid:{second}"),
        ("STOPPED", f"from_state:STOPPING pid:{second}"),
    ]
    headers = [header for header, _ in notes(tree, "all")]
    names = [header["eventname"] for header in headers]
    assert names[:4] == ["PROCESS_GROUP_ADDED"] * 3 + ["SUPERVISOR_STATE_CHANGE_RUNNING"]
    assert "SUPERVISOR_STATE_CHANGE_STOPPING" in names
    assert [header["poolserial"] for header in headers] == list(map(str, range(len(headers))))


def test_the_start_of_a_tree_overflows_no_buffer(tree):
    many = "[program:w]\n" + IDLE + "numprocs = 40\nprocess_name = w%(process_num)d"
    serve(tree, listener("l", "PROCESS_STATE_RUNNING", more="buffer_size = 2"), many)
    assert len(set(payloads(tree, "l", 41))) == 41


def test_a_full_buffer_drops_the_oldest(tree):
    rpc = serve(tree, listener("l", "REMOTE_COMMUNICATION", "hold", more="buffer_size = 2"))
    rpc.supervisor.sendRemoteCommEvent("t", "é")
    wait_notes(tree, "l", 1)
    for data in "1234":
        rpc.supervisor.sendRemoteCommEvent("t", data)
    tree.write("go", "")
    assert payloads(tree, "l", 3) == ["type:t\né", "type:t\n3", "type:t\n4"]
    tree.wait_output("pool l event buffer overflowed, discarding event 1")


@pytest.mark.parametrize("answer", ["FAIL", "die"])
def test_an_event_that_was_not_taken_comes_again(tree, answer):
    rpc = serve(tree, listener("l", "REMOTE_COMMUNICATION", answer, "OK"))
    for data in "ab":
        rpc.supervisor.sendRemoteCommEvent("t", data)
    assert payloads(tree, "l", 3) == ["type:t\na", "type:t\na", "type:t\nb"]


def test_a_pool_shares_its_events(tree):
    pool = "numprocs = 2\nprocess_name = l%(process_num)d"
    rpc = serve(tree, listener("l", "REMOTE_COMMUNICATION", "hold", more=pool))
    for data in "abc":
        rpc.supervisor.sendRemoteCommEvent("t", data)
    assert sorted(payloads(tree, "l", 2)) == ["type:t\na", "type:t\nb"]
    tree.write("go", "")
    assert payloads(tree, "l", 3)[2] == "type:t\nc"


def test_output_becomes_events_from_its_first_line(tree):
    tree.write(
        "talk",
        """
        #!/bin/sh
        echo first; echo trouble >&2
        printf '<!--XSUPERVISOR:BEGIN-->secret<!--XSUPERVISOR:END-->'
        exec sleep 1000
        """,
        mode=0o755,
    )
    keys = "stdout_events_enabled = true\nstderr_events_enabled = true\nstdout_capture_maxbytes = 1KB"
    serve(tree, listener("l", "PROCESS_LOG,PROCESS_COMMUNICATION"), "[program:a]\ncommand = ./talk\n" + keys)
    who = f"processname:a groupname:a pid:{tree.pid('a')}"
    assert {f"{who} channel:stdout\nfirst\n", f"{who} channel:stderr\ntrouble\n", f"{who}\nsecret"} < set(
        payloads(tree, "l", 4)
    )


def test_ticks(tree):
    serve(tree, listener("l", "TICK_5"))
    assert int(payloads(tree, "l", 1)[0].removeprefix("when:")) % 5 == 0


@pytest.mark.parametrize("target", ["$PPID", "$(cat supervisord.pid)"])
def test_a_listener_stops_the_tree(tree, target):
    tree.write("quit", f"#!/bin/sh\necho READY\nread line </dev/stdin && kill -QUIT {target}\nexec cat\n", 0o755)
    write(
        tree,
        "[eventlistener:quit]\ncommand = ./quit\nevents = PROCESS_STATE_FATAL",
        "[program:f]\ncommand = false\nstartretries = 0",
        "[program:a]\n" + IDLE,
    )
    assert tree.launch().wait_exit() == 0 and "got SIGQUIT" in tree.output()


def test_a_listener_that_breaks_the_protocol_is_named(tree):
    serve(tree, "[eventlistener:l]\ncommand = sh -c 'echo hello; exec cat'\nevents = TICK")
    tree.wait_output("l: has entered the UNKNOWN state")


def test_programs_are_told_where_the_server_is(tree):
    serve(tree, "[program:a]\ncommand = sh -c 'echo at $SUPERVISOR_SERVER_URL; exec cat'")
    tree.wait_output(f"at unix://{tree.dir}/rpc.sock")


def test_no_event_is_missed_or_repeated_when_the_supervisor_is_replaced(tree):
    rpc = serve(tree, listener("l", "PROCESS_STATE_EXITED"), "[program:a]\n" + IDLE)
    wait_states(rpc, a="RUNNING", l="RUNNING")
    listening, pids = tree.pid("l"), []
    for replace in tree.crash, lambda: tree.ctl("upgrade"), tree.crash:
        pids.append(tree.kill("a"))
        replace()
        wait_for(lambda: tree.pid("a") not in (None, pids[-1]), "the restart")
    assert [int(payload.rpartition(":")[2]) for payload in payloads(tree, "l", 3)] == pids
    assert tree.pid("l") == listening


@pytest.mark.parametrize(
    "keys, message",
    [
        ("", "needs `events"),
        ("events = TICK_7", 'no event "TICK_7"'),
        ("events = TICK\nbuffer_size = 0", "1 or more"),
        ("events = TICK\nredirect_stderr = true", "carries its protocol"),
    ],
)
def test_mistakes(tree, keys, message):
    write(tree, f"[eventlistener:l]\ncommand = cat\n{keys}")
    assert message in tree.run("coppice", "check", "s.conf", code=2).stderr


def test_a_burst_of_output_arrives_whole_and_in_order(tree):
    talker = "[program:a]\ncommand = sh -c 'seq 50000; exec cat'\nstdout_logfile = NONE\n"
    serve(tree, listener("l", "PROCESS_LOG", more="buffer_size = 1000"), talker + "stdout_events_enabled = 1")
    wait_for(lambda: "50000\\n" in tree.read("l.notes"), "the last line")
    text = "".join(payload.partition("\n")[2] for _, payload in notes(tree, "l"))
    assert text.split() == [str(number) for number in range(1, 50001)]


def test_after_a_killed_keeper_the_next_tree_takes_the_socket(tree):
    rpc = serve(tree, listener("l", "TICK"))
    wait_states(rpc, l="RUNNING")
    tree.stop(signal.SIGKILL)

    def is_refused():
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(tree.dir / "rpc.sock"))

    wait_for(is_refused, "the server to go")
    tree.start().status()
    wait_states(rpc, l="RUNNING")
