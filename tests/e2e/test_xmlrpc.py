"""supervisord's XML-RPC, under `coppice FILE`."""

import base64
import hashlib
import http.client
import os
import pwd
import signal
import socket
import stat
import xmlrpc.client

import pytest
from harness import free_port, processes, wait_for
from supervisord_tools import UnixConnection, fault, serve, states, wait_states, write

IDLE = "command = sleep 1000\nstartsecs = 0\n"
POOL = "[program:w]\n" + IDLE + "numprocs = 2\nprocess_name = w%(process_num)d\n"
STATE_CALL = xmlrpc.client.dumps((), "supervisor.getState")


def outcomes(results):
    return [(result["name"], result["description"]) for result in results]


def status_of(port, body=STATE_CALL, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("POST", "/RPC2", body, {k.replace("_", "-"): v for k, v in headers.items()})
    status = connection.getresponse().status
    connection.close()
    return status


def test_it_says_what_it_is(tree):
    rpc = serve(tree, "[supervisord]\nidentifier = shop\npidfile = s.pid")
    assert rpc.supervisor.getState() == {"statecode": 1, "statename": "RUNNING"}
    assert (rpc.supervisor.getAPIVersion(), rpc.supervisor.getIdentification()) == ("3.0", "shop")
    assert rpc.supervisor.getPID() == int(tree.read("s.pid")) == tree.process.pid
    assert rpc.system.methodSignature("supervisor.startProcess") == ["boolean", "string", "boolean"]
    assert len(rpc.system.listMethods()) == 41
    assert fault(rpc.supervisor.nothing) == (1, "UNKNOWN_METHOD")
    assert fault(rpc.supervisor.getProcessInfo) == (2, "INCORRECT_PARAMETERS")
    assert rpc.supervisor.shutdown() and tree.wait_exit() == 0
    assert not (tree.dir / "rpc.sock").exists() and not (tree.dir / "s.pid").exists()


def test_each_state(tree):
    rpc = serve(
        tree,
        "[program:running]\ncommand = sleep 1000",
        "[program:stopped]\ncommand = sleep 1000\nautostart = false",
        "[program:starting]\ncommand = sleep 1000\nstartsecs = 900",
        "[program:exited]\ncommand = sh -c 'exit 3'\nstartsecs = 0\nautorestart = false",
        "[program:backoff]\ncommand = false\nstartretries = 900",
        "[program:fatal]\ncommand = ./missing\nstartretries = 0",
        "[program:stopping]\ncommand = sh -c 'trap \"\" TERM; touch deaf; sleep 1000'",
    )
    wait_for((tree.dir / "deaf").exists, "the trap")
    assert rpc.supervisor.stopProcess("stopping", False)
    wait_states(rpc, **{name: name.upper() for name in states(rpc)})
    info = {info["name"]: info for info in rpc.supervisor.getAllProcessInfo()}
    assert info["running"]["description"].startswith(f"pid {tree.pid('running')}, uptime 0:00:")
    assert info["stopped"]["description"] == "Not started"
    assert info["fatal"]["description"] == "can't find command './missing'"
    assert (info["exited"]["exitstatus"], info["exited"]["state"]) == (3, 100)
    assert rpc.supervisor.signalProcess("stopping", "KILL")
    wait_states(rpc, stopping="STOPPED")


def test_starts_and_stops_with_their_faults(tree):
    rpc = serve(
        tree,
        POOL,
        "[program:quick]\ncommand = false\nautostart = false\nstartretries = 0",
        "[program:gone]\ncommand = ./missing\nautostart = false",
    ).supervisor
    wait_for(lambda: rpc.getProcessInfo("w:w1")["pid"], "the pool")
    assert fault(rpc.startProcess, "w:w0") == (60, "ALREADY_STARTED: w:w0")
    assert fault(rpc.startProcess, "w0") == (10, "BAD_NAME: w0")
    assert fault(rpc.startProcess, "quick") == (50, "SPAWN_ERROR: quick")
    assert fault(rpc.startProcess, "gone") == (20, "NO_FILE: can't find command './missing'")
    assert fault(rpc.signalProcess, "w:w0", "NOPE") == (11, "BAD_SIGNAL: NOPE")
    pid = tree.pid("w0")
    assert rpc.stopProcess("w:w0") is True and not processes.alive(pid)
    assert fault(rpc.stopProcess, "w:w0") == (70, "NOT_RUNNING: w:w0")
    assert outcomes(rpc.stopProcessGroup("w")) == [("w1", "OK")]
    assert outcomes(rpc.startProcess("w:*")) == [("w0", "OK"), ("w1", "OK")]
    assert outcomes(rpc.signalAllProcesses(int(signal.SIGCONT))) == [("w0", "OK"), ("w1", "OK")]
    assert [name for name, _ in outcomes(rpc.startAllProcesses())] == ["gone", "quick"]


def test_a_multicall_waits_for_each_in_turn(tree):
    rpc = serve(tree, "[program:a]\n" + IDLE + "autostart = false")
    calls = [("startProcess", "a"), ("stopProcess", "a"), ("stopProcess", "a")]
    calls = [{"methodName": f"supervisor.{name}", "params": [a]} for name, a in calls]
    assert rpc.system.multicall([*calls, {}]) == [
        True,
        True,
        {"faultCode": 70, "faultString": "NOT_RUNNING: a"},
        {"faultCode": 2, "faultString": "INCORRECT_PARAMETERS: No methodName"},
    ]


def test_groups_change_one_at_a_time(tree):
    a, b, c = (f"[program:{name}]\n{IDLE}" for name in "abc")
    rpc = serve(tree, a, b, POOL)
    wait_states(rpc, a="RUNNING", b="RUNNING", w0="RUNNING")
    pids = tree.pid("a"), tree.pid("b")
    write(tree, a + "environment = X=1", c, POOL)
    assert fault(rpc.supervisor.addProcessGroup, "c") == (10, "BAD_NAME: c")
    assert rpc.supervisor.reloadConfig() == [[["c"], ["a"], ["b"]]]
    assert fault(rpc.supervisor.removeProcessGroup, "b") == (91, "STILL_RUNNING: b")
    assert rpc.supervisor.addProcessGroup("c") and tree.pid("c")
    assert fault(rpc.supervisor.addProcessGroup, "c") == (90, "ALREADY_ADDED: c")
    rpc.supervisor.stopProcessGroup("w")
    assert rpc.supervisor.removeProcessGroup("w")
    tree.crash()
    assert set(tree.states()) == set(states(rpc)) == {"a", "b", "c"}
    assert pids == (tree.pid("a"), tree.pid("b"))
    assert rpc.supervisor.stopProcess("a") and rpc.supervisor.removeProcessGroup("a")
    assert rpc.supervisor.addProcessGroup("a")
    assert rpc.supervisor.reloadConfig() == [[["w"], [], ["b"]]]
    assert [c["inuse"] for c in rpc.supervisor.getAllConfigInfo()] == [True, True, False, False]
    tree.write("s.conf", "[program:a]\n")
    assert fault(rpc.supervisor.reloadConfig)[0] == 92


def test_a_restart_begins_anew_from_the_file(tree):
    rpc = serve(tree, "[program:a]\n" + IDLE, "[program:b]\n" + IDLE)
    wait_states(rpc, a="RUNNING", b="RUNNING")
    rpc.supervisor.stopProcess("b")
    old = tree.pid("a")
    write(tree, *(f"[program:{name}]\n{IDLE}" for name in "abc"))
    assert rpc.supervisor.restart()
    wait_for(lambda: fault(rpc.supervisor.getState) != (6, "SHUTDOWN_STATE"), "the restart")
    wait_states(rpc, a="RUNNING", b="RUNNING", c="RUNNING")
    assert tree.pid("a") != old


@pytest.mark.parametrize("logfile", ["stdout_logfile = cat.log", ""])
def test_stdin_and_logs(tree, logfile):
    rpc = serve(tree, f"[program:cat]\ncommand = cat\nstartsecs = 0\n{logfile}")
    wait_states(rpc, cat="RUNNING")
    rpc = rpc.supervisor
    assert rpc.sendProcessStdin("cat", "é<&>\n")
    wait_for(lambda: rpc.readProcessStdoutLog("cat", 0, 0) == "é<&>\n", "the echo")
    assert rpc.readProcessStdoutLog("cat", -3, 0) == "&>\n"
    assert rpc.tailProcessStdoutLog("cat", 0, 2) == [">\n", 6, True]
    assert rpc.tailProcessStdoutLog("cat", 6, 100) == ["", 6, False]
    assert fault(rpc.readProcessStdoutLog, "cat", -1, 1) == (3, "BAD_ARGUMENTS")

    connection = UnixConnection(tree.dir / "rpc.sock")
    connection.request("GET", "/logtail/cat/stdout")
    response = connection.getresponse()
    assert response.readline() == "é<&>\n".encode()
    rpc.sendProcessStdin("cat", "x" * 50000 + "\n")
    assert response.readline() == b"x" * 50000 + b"\n"
    connection.close()
    assert rpc.clearProcessLogs("cat") and rpc.readProcessStdoutLog("cat", 0, 0) == ""


def test_stdin_that_is_not_read_has_a_limit(tree):
    rpc = serve(tree, "[program:a]\n" + IDLE)
    wait_states(rpc, a="RUNNING")
    assert rpc.supervisor.sendProcessStdin("a", "x" * 600000)
    assert fault(rpc.supervisor.sendProcessStdin, "a", "x" * 600000)[0] == 30


def test_the_main_log_has_supervisords_lines(tree):
    rpc = serve(tree, "[supervisord]\nlogfile = main.log", "[program:a]\n" + IDLE)
    wait_states(rpc, a="RUNNING")
    assert " INFO success: a entered RUNNING state, " in rpc.supervisor.readLog(0, 0)
    assert rpc.supervisor.clearLog() and "success" not in tree.read("main.log")


@pytest.mark.parametrize("stored", ["sesame", "{SHA}" + hashlib.sha1(b"sesame").hexdigest()])
def test_passwords(tree, stored):
    port = free_port()
    serve(tree, f"[inet_http_server]\nport = 127.0.0.1:{port}\nusername = ali\npassword = {stored}")
    assert status_of(port) == 401
    for given, status in [("ali:sesame", 200), ("ali:sesam", 401), ("al:sesame", 401)]:
        assert status_of(port, Authorization=b"Basic " + base64.b64encode(given.encode())) == status


def test_what_is_refused(tree):
    port = free_port()
    serve(tree, f"[inet_http_server]\nport = 127.0.0.1:{port}")
    assert status_of(port, Origin="http://shop.example") == 403
    assert status_of(port, Host="rebound.example") == 403
    assert status_of(port, "x" * (3 << 20)) == 413
    assert status_of(port, "<a>" * 1000 + "</a>" * 1000) == 400
    assert status_of(port, '<!DOCTYPE a [<!ENTITY b "c">]>' + STATE_CALL.partition("\n")[2]) == 400
    assert status_of(port) == 200


def test_an_address_in_use_starts_nothing(tree):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = f"[inet_http_server]\nport = 127.0.0.1:{taken.getsockname()[1]}"
        write(tree, server, "[program:a]\ncommand = touch ran")
        assert "already listening" in tree.run("coppice", "s.conf", code=2).stderr
    assert not (tree.dir / "ran").exists() and not (tree.dir / "rpc.sock").exists()


def test_warnings(tree):
    plugin = "[rpcinterface:x]\nsupervisor.rpcinterface_factory = twiddler:make"
    write(tree, "[inet_http_server]\nport = *:9001", plugin)
    warnings = tree.run("coppice", "check", "s.conf").stderr
    assert "with no password, anyone" in warnings and "is a Python plug-in" in warnings


@pytest.mark.needs_root
def test_the_sockets_mode_and_owner(tree):
    serve(tree, "[unix_http_server]\nchmod = 0760\nchown = nobody:0")
    file = os.stat(tree.dir / "rpc.sock")
    nobody = pwd.getpwnam("nobody").pw_uid
    assert (stat.S_IMODE(file.st_mode), file.st_uid, file.st_gid) == (0o760, nobody, 0)


def test_it_outlasts_the_supervisor_and_is_replaced_itself(tree):
    rpc = serve(tree, "[program:a]\n" + IDLE, "[program:f]\ncommand = false\nstartretries = 0")
    wait_states(rpc, a="RUNNING", f="FATAL")

    def server():
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(tree.dir / "rpc.sock")) == 0:
                return int.from_bytes(probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4), "little")

    first = server()
    for replace in tree.crash, lambda: tree.ctl("upgrade"):
        replace()
        assert rpc.supervisor.stopProcess("a") and rpc.supervisor.startProcess("a")
        assert server() == first
    assert processes.descends(first, tree.process.pid)
    processes.kill(first)
    wait_for(lambda: server() not in (None, first), "another server")
    assert states(rpc) == {"a": "RUNNING", "f": "FATAL"}
    assert rpc.supervisor.getProcessInfo("a")["pid"] == tree.pid("a")


def test_a_stopped_fastcgi_program_has_no_socket(tree):
    rpc = serve(tree, "[fcgi-program:f]\nsocket = unix://%(here)s/f.sock\n" + IDLE)
    wait_states(rpc, f="RUNNING")
    assert rpc.supervisor.stopProcess("f") and not (tree.dir / "f.sock").exists()
    assert rpc.supervisor.startProcess("f") and (tree.dir / "f.sock").exists()


def test_startretries_holds_without_autorestart(tree):
    command = "command = sh -c 'echo >> tries; exit 1'"
    rpc = serve(tree, f"[program:a]\n{command}\nautorestart = false\nstartretries = 1")
    wait_states(rpc, a="FATAL")
    assert tree.read("tries") == "\n\n" and "start_retries" in tree.ctl("why", "a").stdout


def test_a_daemon_that_a_program_leaves_ends_with_its_stop(tree):
    command = "command = sh -c 'sleep 1000 & echo $! > daemon'"
    rpc = serve(tree, f"[program:a]\n{command}\nstartsecs = 0\nautorestart = false").supervisor
    pid = int(wait_for(lambda: tree.read("daemon"), "the daemon"))
    wait_for(lambda: rpc.getProcessInfo("a")["statename"] == "EXITED", "its exit")
    assert rpc.stopProcess("a") and not processes.alive(pid)


def test_in_the_background_it_lets_go_of_the_callers_output(tree):
    write(tree, "[program:a]\n" + IDLE)
    try:
        tree.run("coppice", "-d", "s.conf")
        assert stat.S_ISSOCK(os.stat(tree.dir / "rpc.sock").st_mode)
    finally:
        tree.ctl("shutdown")


def test_the_first_answer_has_every_program_started(tree):
    rpc = serve(tree, "[program:w]\n" + IDLE + "numprocs = 150\nprocess_name = w%(process_num)d")
    assert "STOPPED" not in states(rpc).values()


def test_a_rolling_restart_leaves_it_running(tree):
    rpc = serve(tree, "[fcgi-program:f]\nsocket = unix://%(here)s/f.sock\n" + IDLE)
    wait_states(rpc, f="RUNNING")
    tree.ctl("restart", "--rolling", "f")
    info = rpc.supervisor.getProcessInfo("f")
    assert (info["statename"], info["pid"]) == ("RUNNING", tree.pid("f"))


def test_a_group_whose_names_are_taken_disturbs_no_other(tree):
    a, b, c = (POOL.replace("[program:w]", f"[program:{name}]") for name in "abc")

    def change(add=(), remove=()):
        before = rpc.getProcessInfo("a:w0")["pid"]
        for name in remove:
            assert rpc.stopProcessGroup(name) and rpc.removeProcessGroup(name)
        for name in add:
            assert rpc.addProcessGroup(name) and rpc.getProcessInfo(f"{name}:w1")["pid"]
        assert rpc.getProcessInfo("a:w0")["pid"] == before

    rpc = serve(tree, a).supervisor
    write(tree, a, b, c)
    rpc.reloadConfig()
    change(add="bc")
    tree.ctl("reload")
    change(remove="bc")
    change(add="b")
