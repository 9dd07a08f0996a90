"""`port`: a server that reads $PORT gets copies, a balancer, and changes that fail no request."""

import hashlib
import http.client
import os
import socket
from pathlib import Path

import pytest
from fronted import Load, Site
from harness import DEADLINE, alive, descendants, free_port, kill, needs_root, wait_for

FRONT = "front@web"


@pytest.fixture
def site(tree):
    return Site(tree)


def haproxy_of(tree):
    (pid,) = descendants(tree.pid(FRONT))
    return pid


def wait_served_more(site, count=20):
    total = site.tree.status()["web"]["requests"]["total"]
    wait_for(lambda: site.tree.status()["web"]["requests"]["total"] > total + count, "requests")


# ---- Requests ----


def test_each_process_has_its_own_port_and_the_least_busy_gets_the_request(site, tree):
    tree.write(".env", "PORT=3000\n")
    site.up("size = 3", "env_file = .env")
    status = tree.status()
    ports = {status[f"web.{n}"]["pid"]: status[f"web.{n}"]["private_port"] for n in (1, 2, 3)}
    assert len(set(ports.values())) == 3

    wait_for(lambda: len({site.get()["pid"] for _ in range(6)}) == 3, "all to serve")
    held = [site.hold(), site.hold()]
    (free,) = set(ports) - {pid for _, pid in held}
    for _ in range(5):
        answer = site.get()
        assert (answer["pid"], int(answer["port"])) == (free, ports[free])
    site.release()
    assert all(future.result()["pid"] == pid for future, pid in held)


def test_the_server_learns_the_client_and_the_host(site):
    site.up(kind="worker")
    connection = http.client.HTTPConnection("127.0.0.1", site.port, source_address=("127.0.0.9", 0))
    headers = site.get(over=connection, headers={"Host": "shop", "Cookie": "c" * 15000})["headers"]
    assert (headers["x-forwarded-for"], headers["host"]) == ("127.0.0.9", "shop")
    headers = site.get(over=connection, headers={"X-Forwarded-For": "192.0.2.1"})["headers"]
    assert headers["x-forwarded-for"] == "192.0.2.1, 127.0.0.9"


def test_a_large_upload_arrives_whole(site):
    site.up()
    body = os.urandom(1 << 20) * 64
    assert site.get(method="POST", body=body)["sha256"] == hashlib.sha256(body).hexdigest()


def test_a_reply_is_streamed(site):
    connection = site.up().connect()
    connection.request("GET", "/stream")
    response = connection.getresponse()
    assert response.readline() == b"first\n"
    site.release()
    assert response.read() == b"last\n"


def test_a_websocket_works_and_holds_a_roll_up_for_stop_timeout_at_most(site, tree):
    site.up("stop_timeout = 500ms")
    with socket.create_connection(("127.0.0.1", site.port), DEADLINE) as client:
        client.sendall(
            b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
        )
        assert client.recv(4096).startswith(b"HTTP/1.1 101 ")
        client.sendall(b"\x81\x02hi")
        assert client.recv(4096) == b"\x81\x02hi"
        tree.ctl("restart", "--rolling", "web")
        assert client.recv(4096) == b""


@pytest.mark.parametrize("command", ["restart --rolling web", "stop web"])
def test_a_command_says_that_it_waits_for_a_request(site, tree, command):
    site.up("stop_timeout = 5m", kind="worker")
    held, _ = site.hold()
    with open(tree.dir / "said", "w") as said:
        waiting = tree.spawn("coppicectl", *command.split(), stderr=said)
    who = "the old web" if "rolling" in command else "web"
    line = f"waiting for {who} to finish 1 open request (stop_timeout is 5m)"
    wait_for(lambda: line in tree.read("said"), "word of the wait")
    assert "finishing its requests" in tree.status()["web"]["note"]
    site.release()
    assert waiting.wait(DEADLINE) == 0 and held.result(DEADLINE)
    assert tree.read("said").count("open request") == 1


def test_a_server_on_ipv6_alone_is_found(site):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    assert site.up("env = BIND=::1").get()["version"] == "1"


def test_tcp_mode_carries_any_protocol_and_drains_connections(tree):
    port = free_port()
    tree.write(
        "greeter.js",
        """
        require('net').createServer(client => {
            client.on('error', () => {}).write(`${process.pid}\\n`);
            client.pipe(client);
        }).listen(process.env.PORT, '127.0.0.1');
        """,
    )
    tree.up(f"[worker:web]\ncommand = node greeter.js\nport = {port}\nport_mode = tcp\n")
    with socket.create_connection(("127.0.0.1", port), DEADLINE) as client:
        assert int(client.recv(100)) == tree.pid("web")
        stop = tree.spawn("coppicectl", "stop", "web")
        wait_for(lambda: "1 connection, 1 in all" in tree.status()["web"]["note"], "the note")
        tree.wait_state("web", "stopping")
        client.sendall(b"\0still here")
        assert client.recv(100) == b"\0still here"
    assert stop.wait(DEADLINE) == 0


# ---- Readiness and waiting ----


def test_requests_wait_for_a_process(site, tree):
    tree.start(site.ini("env = GATE=gate"))
    answers = [site.later(site.get, method="POST", body=b"x") for _ in range(3)]
    site.wait_requests(waiting=3)
    assert "3 waiting" in tree.status()["web"]["note"]
    tree.write("gate", "")
    assert [answer.result()["version"] for answer in answers] == ["1"] * 3


def test_a_kept_connection_waits_through_a_restart(site, tree):
    connection = site.up().connect()
    old = site.get(over=connection)["pid"]
    tree.ctl("stop", "web")
    answer = site.later(site.get, over=connection)
    site.wait_requests(waiting=1)
    tree.ctl("start", "web")
    assert answer.result()["pid"] == tree.pid("web.1") != old


def test_a_request_waits_for_ready_timeout_at_most(site):
    site.up("autostart = false", "ready_timeout = 200ms").get(status=503)
    site.wait_requests(failed=1)


def test_any_status_is_an_answer_but_a_path_must_pass(site, tree):
    tree.write("sick-1", "")
    site.up(kind="worker").get(status=500)
    assert tree.stop() == 0

    tree.start(site.ini("ready = /health", kind="worker"))
    wait_for(lambda: "/health: status 500" in tree.status()["web"]["note"], "the probe's remark")
    answer = site.later(site.get)
    site.wait_requests(waiting=1)
    (tree.dir / "sick-1").unlink()
    assert answer.result()["version"] == "1"


def test_a_newcomer_that_fails_its_health_check_gets_no_request(site, tree):
    health = "health = /health", "health_interval = 100ms", "health_failures = 3"
    site.up(*health)
    load = Load(tree, site.port)
    wait_served_more(site)
    tree.write("sick-2", "")
    slow = site.ini(*health, version=2).replace("min_uptime = 100ms", "min_uptime = 20s")
    tree.write(tree.config, slow.replace("canary = 100ms", "canary = 20s"))
    assert "/health: status 500" in tree.ctl("reload", code=1).stderr
    load.assert_none_failed()


# ---- Draining ----


@pytest.mark.parametrize("command", ["stop web", "restart web", "restart --rolling web"])
def test_a_process_is_signalled_only_once_it_has_no_request(site, tree, command):
    site.up("stop_timeout = 1m")
    answer, pid = site.hold()
    change = tree.spawn("coppicectl", *command.split())
    wait_for(lambda: tree.pid("web.1") != pid or tree.states()["web.1"] == "stopping", "the stop")
    if "rolling" in command:
        wait_for(lambda: site.get()["pid"] != pid, "the new process to serve")
    assert alive(pid) and change.poll() is None
    site.release()
    assert answer.result()["pid"] == pid
    assert change.wait(DEADLINE) == 0 and not alive(pid)


def test_scaling_down_drains(site, tree):
    site.up("size = 2")
    wait_for(lambda: len({site.get()["pid"] for _ in range(4)}) == 2, "both to serve")
    held = [site.hold(), site.hold()]
    scale = tree.spawn("coppicectl", "scale", "web", "1")
    tree.wait_state("web.2", "stopping")
    site.release()
    assert len({future.result()["pid"] for future, _ in held}) == 2
    assert scale.wait(DEADLINE) == 0


def test_max_memory_drains(site, tree):
    site.up("stop_timeout = 1m")
    answer, pid = site.hold()
    tree.write(tree.config, site.ini("stop_timeout = 1m", "max_memory = 1MB"))
    tree.ctl("reload")
    tree.wait_state("web.1", "stopping")
    site.release()
    assert answer.result()["pid"] == pid


@pytest.mark.parametrize("patience", ["1m", "300ms"])
def test_a_sick_process_has_health_timeout_to_finish_its_requests(site, tree, patience):
    health = f"health = /health\nhealth_interval = 50ms\nhealth_timeout = {patience}"
    site.up("stop_timeout = 1m", health, "health_failures = 5")
    answer, pid = site.hold()
    tree.write("sick-1", "")
    if patience == "1m":
        tree.wait_state("web.1", "stopping")
        (tree.dir / "sick-1").unlink()
        site.release()
        assert answer.result()["pid"] == pid
    wait_for(lambda: not alive(pid), "its end")


def test_a_shutdown_finishes_requests(site, tree):
    site.up()
    answer, pid = site.hold()
    tree.process.terminate()
    tree.wait_state("web.1", "stopping")
    site.release()
    assert answer.result()["pid"] == pid
    assert tree.wait_exit() == 0 and "SIGKILL" not in tree.output()


@pytest.mark.parametrize("size", [1, 2])
def test_a_crash_costs_only_the_requests_that_the_process_had(site, size):
    site.up(f"size = {size}")
    lost, pid = site.hold()
    kill(pid)
    with pytest.raises(AssertionError, match="502"):
        lost.result()
    wait_for(lambda: not Path(f"/proc/{pid}").exists(), "all its threads to end")
    assert all(site.get(method="POST", body=b"x")["pid"] != pid for _ in range(10))


# ---- The front, and the supervisor ----


@pytest.mark.parametrize("victim", ["front", "haproxy"])
def test_a_killed_front_comes_back(site, tree, victim):
    pid = site.up().get()["pid"]
    haproxy = haproxy_of(tree)
    kill(tree.pid(FRONT) if victim == "front" else haproxy)
    wait_for(lambda: not alive(haproxy), "HAProxy to end")
    assert site.get()["pid"] == pid
    assert tree.status()[FRONT]["restarts"] == 1
    if victim != "front":
        tree.wait_output("HAProxy was killed by SIGKILL")


def test_upgrades_and_crashes_of_the_supervisor_fail_no_request(site, tree):
    site.up("size = 2")
    front = tree.pid(FRONT)
    loads = [Load(tree, site.port, kind) for kind in Load.KINDS]
    for replace in (lambda: tree.ctl("upgrade"), tree.crash) * 2:
        wait_served_more(site)
        replace()
    tree.ctl("restart", "--rolling", "all")
    for load in loads:
        load.assert_none_failed()
    assert tree.pid(FRONT) == front


def test_draining_goes_on_under_a_new_supervisor(site, tree):
    site.up("stop_timeout = 1m")
    answer, pid = site.hold()
    tree.ctl("stop", "--no-wait", "web")
    tree.crash().ctl("upgrade")
    site.wait_requests(active=1)
    site.release()
    assert answer.result()["pid"] == pid
    tree.wait_state("web.1", "stopped")


def test_a_front_is_replaced_with_no_failed_request(site, tree):
    site.up()
    front = tree.pid(FRONT)
    loads = [Load(tree, site.port, kind) for kind in Load.KINDS]
    wait_served_more(site)
    tree.write(tree.config, site.ini("ready_timeout = 1m"))
    tree.ctl("reload")
    assert not alive(front)
    wait_served_more(site)
    for load in loads:
        load.assert_none_failed()


@pytest.mark.parametrize("how", ["restart all", "restart app", "crash"])
def test_requests_wait_while_the_tree_around_them_restarts(site, tree, how):
    around = "[supervisor]\nstrategy = one_for_all\n[worker:db]\ncommand = dummy\n[group:app]\n"
    tree.up(around + site.ini("group = app"))
    old, front = tree.pid("web.1"), tree.pid(FRONT)
    loads = [Load(tree, site.port, kind) for kind in Load.KINDS]
    wait_served_more(site)
    if how == "crash":
        tree.kill("db")
    else:
        tree.ctl(*how.split())
    wait_for(lambda: site.get()["pid"] != old, "a new process")
    for load in loads:
        load.assert_none_failed()
    assert tree.pid(FRONT) == front


def test_the_death_of_a_front_sets_off_no_strategy(site, tree):
    tree.up("[supervisor]\nstrategy = one_for_all\n" + site.ini())
    server, haproxy = tree.pid("web.1"), haproxy_of(tree)
    tree.kill(FRONT)
    wait_for(lambda: not alive(haproxy), "HAProxy to end")
    assert site.get()["pid"] == server


def test_a_front_does_not_keep_a_finished_tree_running(site, tree):
    tree.up("[supervisor]\nexit_when_done = true\n" + site.ini("restart = temporary"))
    tree.kill("web.1")
    assert tree.wait_exit() == 128 + 9


def test_commands_get_the_port_of_their_process(site, tree):
    site.up("stop_command = sh -c 'echo $PORT >port; kill $COPPICE_PID'")
    port = site.get()["port"]
    tree.ctl("stop", "web")
    assert tree.read("port") == f"{port}\n"


def test_starting_a_server_starts_its_front(site, tree):
    site.up()
    tree.ctl("stop", "all")
    tree.ctl("start", "web")
    assert site.get()["version"] == "1"


def test_a_signal_to_all_spares_the_front(site, tree):
    site.up()
    front = tree.pid(FRONT)
    for name in "HUP", "USR1", "USR2":
        tree.ctl("signal", name, FRONT)
    tree.ctl("restart", "--rolling", "web")
    assert site.get()["version"] == "1" and tree.pid(FRONT) == front


def test_a_front_takes_nothing_from_its_group(site, tree):
    def ini(version):
        group = f"[group:app]\nenv = OWN=$PORT TAG={version}\nstop_signal = INT\n"
        return group + site.ini("group = app", version=version)

    tree.up(ini(1))
    front = tree.status()[FRONT]
    assert (front["group"], front["front_of"]) == (None, "web")
    tree.write(tree.config, ini(2))
    assert tree.ctl("reload").stdout == "roll    web (env)\nreloaded\n"
    assert site.get()["version"] == "2" and tree.pid(FRONT) == front["pid"]


def test_a_reload_moves_the_port_and_gives_it_up(site, tree):
    site.up()
    old, site.port = site.port, free_port()
    tree.write(tree.config, site.ini())
    tree.ctl("reload")
    assert site.get()["version"] == "1"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", old))

    own = f"env = PORT={site.port}\nready = tcp:{site.port}"
    tree.write(tree.config, site.ini().replace(f"port = {site.port}", own))
    tree.ctl("reload")
    assert int(site.get()["port"]) == site.port and FRONT not in tree.status()


@needs_root
def test_haproxy_does_not_run_as_root(site, tree):
    site.up()
    assert "Uid:\t0" not in Path(f"/proc/{haproxy_of(tree)}/status").read_text()


# ---- Load ----


def test_a_pool_grows_and_shrinks_with_its_requests(site, tree):
    site.up("size = 1..3", "window = 2", "shrink_after = 200ms")
    held = [site.hold() for _ in range(3)]
    tree.wait_state("web.2")
    assert tree.status()["web"]["size"] == 2
    site.release()
    assert all(future.result() for future, _ in held)
    wait_for(lambda: "web.2" not in tree.status(), "the pool to shrink")


@pytest.mark.parametrize("kind", ["worker", "pool"])
def test_on_demand_follows_requests(site, tree, kind):
    site.up("on_demand = true", "idle_timeout = 200ms", kind=kind)
    pids = set()
    for _ in range(2):
        tree.wait_state("web", "idle")
        pids.add(site.get()["pid"])
    assert len(pids) == 2


def test_status_and_metrics_show_the_load(site, tree):
    site.up().get("/error", status=500)
    answer, _ = site.hold()
    site.wait_requests(active=1, waiting=0, total=2, failed=1)
    site.wait_requests("web.1", active=1, total=2)
    table = tree.ctl("status").stdout
    assert "1 request, 2 in all, 1 failed" in table
    assert f"HAProxy on 127.0.0.1:{site.port}" in table
    assert {
        'coppice_requests_active{name="web"} 1',
        'coppice_requests_waiting{name="web"} 0',
        'coppice_requests_total{name="web"} 2',
        'coppice_requests_failed_total{name="web"} 1',
        'coppice_routee_requests_active{name="web.1"} 1',
    } <= set(tree.ctl("metrics").stdout.splitlines())
    site.release()
    answer.result()


# ---- The file ----


@pytest.mark.parametrize(
    "lines, message",
    [
        ("port = http", ':3: port: "http" is not a port'),
        ("port = 80\nready = exit", "port: a one-shot is never ready for requests"),
        ("port = 80\nprotocol = lines", "port: this takes messages"),
        ("[pool:b]\ncommand = true\nport = 80\nsize = 4001", "limit of 4000 processes"),
        ("health = /up", 'health: "/up" is not a probe without `port`'),
        ("port = 80\n[pool:b]\ncommand = true\nport = 80", "already taken by [worker:a]"),
        ("port = 80\n[worker:front@a]\ncommand = true", 'the name "front@a" is already taken'),
    ],
)
def test_a_bad_port_is_refused(tree, lines, message):
    tree.write(tree.config, f"[worker:a]\ncommand = true\n{lines}\n")
    result = tree.run("coppice", "check", code=None)
    assert result.returncode and message in result.stderr
    assert result.stderr.count("\n") == 1, result.stderr


@needs_root
def test_a_missing_haproxy_says_what_to_install(site, tree):
    tree.write(tree.config, site.ini())
    hide = 'for file in /usr/sbin/haproxy /usr/local/sbin/haproxy $(command -v haproxy); do '
    hide += '[ ! -e "$file" ] || mount --bind /dev/null "$file"; done; exec coppice'
    if tree.run("unshare", "--mount", "true", code=None).returncode:
        pytest.skip("needs a mount namespace")
    result = tree.run("unshare", "--mount", "sh", "-c", hide, code=2)
    assert "coppice.ini:3: port: this needs HAProxy" in result.stderr
    assert "apt install haproxy" in result.stderr


def test_a_haproxy_that_fails_says_why(site, tree):
    tree.write("bin/haproxy", "#!/bin/sh\necho '[ALERT] out of luck' >&2\nexit 1\n", 0o755)
    tree.share()
    (tree.dir / "bin").chmod(0o755)
    tree.env["PATH"] = f"{tree.dir}/bin:{tree.env['PATH']}"
    tree.start(site.ini())
    wait_for(lambda: "out of luck" in tree.status()[FRONT]["note"], "the cause")
    assert tree.states()["web.1"] == "waiting"
