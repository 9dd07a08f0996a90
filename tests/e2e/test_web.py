"""coppice-web over HTTP. browser.py tests the page itself."""

import base64
import contextlib
import http.client
import os
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest
from dashboard import TOKEN, Dashboard, next_item
from harness import BUILD, DEADLINE, ROOT, descendants, kill, needs_root, sketch, wait_for
from harness.wire import Client

PAIR = sketch(a="", b="links = a", c="requires = b")
EVENTS = b"GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def web():
    return Dashboard()


def daemon_pid(tree):
    with Client(tree) as client:
        return client.daemon_pid()


def threads(pid):
    return list(Path(f"/proc/{pid}/task").iterdir())


def test_the_page_is_one_document_under_a_strict_policy(tree, web):
    tree.up(PAIR + web.section())
    with web.open("/") as response:
        page, policy = response.read().decode(), response.headers["Content-Security-Policy"]
    nonce = re.search(r"script-src 'nonce-(\w{32})';", policy)[1]
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    assert re.findall(r'<(style|script)[^>]* nonce="(\w+)">', page) == [
        ("style", nonce),
        ("script", nonce),
    ]
    assert nonce not in web.get("/")[1]
    assert set(re.findall(r'(?:href|src)="(#|[^"]{5})', page)) == {"#", "data:"}
    for source in (ROOT / "tools/web/page").glob("*.[jc]s*"):
        assert source.read_text() in page, source


def test_health_is_that_of_the_tree_or_of_the_names_given(tree, web):
    tree.up(PAIR + web.section())
    assert web.get("/healthz") == (200, "healthy\n")
    tree.ctl("stop", "c")
    assert web.get("/healthz") == (503, "degraded, 1 of 4 down\n")
    assert web.status("/healthz?name=a&name=b") == 200
    assert web.status("/healthz?name=a&name=c") == 503
    assert web.status("/healthz?name=nobody") == 404
    assert web.status("/healthz?name=%ff%1b") == 404


def test_metrics_count_a_restart_and_pass_promtool(tree, web):
    tree.up(PAIR + "[pool:p]\ncommand = cat\nprotocol = lines\nrouting = round_robin\n" + web.section())
    tree.end("c").settle()
    status, text = web.get("/metrics")
    assert status == 200 and 'coppice_restarts_total{name="c"} 1\n' in text
    tree.run("promtool", "check", "metrics", input=text)


def test_the_api_tells_of_the_tree_its_links_and_its_output(tree, web):
    tree.up(PAIR + web.section())
    tree.tell("a", "say=<b>hello</b>")
    assert web.items("/api/status?name=a")[1]["pid"] == tree.pid("a")
    assert {item["name"]: item["requires"] for item in web.items("/api/graph")}["c"] == ["b"]
    assert web.items("/api/usage?name=a")[1]["memory_bytes"] > 0
    assert web.items("/api/why?name=b")[0]["name"] == "b"
    wait_for(lambda: "<b>hello</b>" in [item.get("text") for item in web.items("/api/logs?name=a")])


def test_an_incident_comes_live_and_the_same_again_as_history(tree, web):
    tree.up(PAIR + "group = g\n[group:g]\n" + web.section())
    with web.open("/api/events") as stream:
        next_item(stream, "following")
        tree.kill("a")
        live = [next_item(stream, "end") for _ in "abc"]

    def chains(ends):
        return {e["name"]: (e["incident"], [cause["text"] for cause in e["causes"]]) for e in ends}

    assert chains(web.items("/api/history")) == chains(live)
    assert chains(live)["c"][1] == ["c requires b", "b is linked to a", "a was killed by SIGKILL"]
    assert list(chains(web.items("/api/history?name=g"))) == ["c"]


def test_nothing_changes_the_tree(tree, web):
    pid = tree.up(PAIR + web.section()).pid("a")
    for method in "POST", "PUT", "DELETE":
        assert web.status("/api/status", method) == 405
    for path in "/api/stop?name=a", "/api/shutdown", "/api/status/../stop", "/../coppice.ini":
        assert web.status(path) == 404
    assert web.items("/api/status?verb=stop&name=a")[1]["pid"] == pid == tree.pid("a")


def test_a_connection_serves_one_request_after_another(tree, web):
    tree.up(web.section())
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", web.port)) as link:
        for method, path in ("HEAD", "/"), ("GET", "/api/status"), ("GET", "/metrics"):
            link.request(method, path)
            response = link.getresponse()
            assert (response.status, response.will_close) == (200, False)
            assert bool(response.read()) == (method == "GET")


def test_only_its_own_hosts_and_its_own_site_are_answered(tree, web):
    tree.up(web.section("--host Status.example"))
    for host in "localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]", "[::1]:80", "status.example:8":
        assert web.status(Host=host) == 200, host
    for host in "x.example", "localhost.example", "127.0.0.1.example", "localhost:x", "192.0.2.1":
        for path in "/", "/metrics", "/api/logs":
            assert web.status(path, Host=host) == 403, host
    with web.send(b"GET /metrics HTTP/1.0\r\n\r\n") as link:
        assert b" 400 " in link.recv(100)
    assert web.status("/metrics", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="image") == 403
    assert web.status("/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200


@pytest.mark.parametrize("source", ["file", "environment"])
def test_a_token_guards_every_path_and_is_never_shown(tree, web, source):
    tree.write("token", f"\ufeff {TOKEN}\r\n\r\n".encode())
    if source == "file":
        tree.up(web.section("--token-file token"))
    else:
        tree.up(web.section() + f"env = COPPICE_WEB_TOKEN={TOKEN}\n")

    def basic(password):
        return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()

    for path in "/", "/healthz", "/metrics", "/api/logs", f"/?token={TOKEN}":
        assert web.status(path) == 401
        for right in f"Bearer {TOKEN}", basic(TOKEN):
            status, body = web.get(path, Authorization=right)
            assert status == 200 and TOKEN not in body
    for wrong in "", TOKEN[:-1], TOKEN + "x", TOKEN.upper(), TOKEN * 50:
        assert web.status(Authorization=f"Bearer {wrong}") == 401
        assert web.status(Authorization=basic(wrong)) == 401
    assert web.status(Authorization="Basic !") == 401
    assert web.status(Authorization=f"Bearer {TOKEN}", Host="x.example") == 403
    assert tree.stop() == 0 and TOKEN[:-1] not in tree.output()


def statuses_for(uid, web, *paths):
    """A socket belongs to the user who made it."""
    found = []
    for path in paths:
        os.seteuid(uid)
        try:
            link = socket.socket()
        finally:
            os.seteuid(0)
        with link, link.makefile() as answer:
            link.connect(("127.0.0.1", web.port))
            link.sendall(EVENTS.replace(b"/api/events", path.encode()))
            found.append(int(answer.readline().split()[1]))
    return found


PRIVATE = ["/", *(f"/api/{v}" for v in "status usage graph why logs history events".split())]
NOBODY, STRANGER = 65534, 65533


@needs_root
def test_another_user_gets_only_metrics_and_health(tree, web):
    tree.up(PAIR + web.section())
    assert web.url in tree.ctl("status").stdout
    assert set(statuses_for(0, web, *PRIVATE)) == {200}
    assert set(statuses_for(NOBODY, web, *PRIVATE)) == {403}
    assert statuses_for(NOBODY, web, "/metrics", "/healthz") == [200, 200]


@needs_root
def test_the_owner_gets_in_where_root_serves_the_page(tree, web):
    tree.share()
    os.chown(tree.socket.parent, NOBODY, NOBODY)
    program = shutil.copy(BUILD / "coppice", tree.dir)
    tree.write(tree.config, PAIR)
    web.beside(tree.start(argv=[program], user=NOBODY))
    assert [statuses_for(uid, web, "/api/logs") for uid in (NOBODY, STRANGER)] == [[200], [403]]


def test_a_proxy_needs_a_token(tree, web):
    tree.up(web.section())
    assert web.status("/api/logs") == web.status("/metrics", X_Forwarded_For="192.0.2.1") == 200
    status, body = web.get("/api/logs", X_Forwarded_For="192.0.2.1")
    assert status == 403 and "--token-file" in body


def test_the_owner_is_known_over_ipv6(tree, web):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    web.beside(tree.up(PAIR), host="[::1]")
    with contextlib.closing(http.client.HTTPConnection("::1", web.port)) as link:
        link.request("GET", "/api/status")
        assert link.getresponse().status == 200


def test_beyond_loopback_it_answers_to_numbers_and_to_the_machine(tree, web):
    """This spelling counts as another address, yet only loopback can reach it."""
    try:
        socket.socket(socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    tree.env["COPPICE_WEB_TOKEN"] = TOKEN
    web.beside(tree, host="[::ffff:127.0.0.1]")
    for host, status in ("192.0.2.1:80", 200), (socket.gethostname(), 200), ("x.example", 403):
        assert web.status(Host=host, Authorization=f"Bearer {TOKEN}") == status


@pytest.mark.parametrize(
    "options, code, message",
    [
        ("--listen 0.0.0.0:PORT", 2, "needs a token"),
        ("--listen [::]:PORT", 2, "needs a token"),
        ("--listen PORT", 1, "cannot listen on 127.0.0.1:PORT: Address already in use"),
        ("--listen :PORT", 1, "cannot listen on 127.0.0.1:PORT"),
        ("--listen 70000", 2, "with a HOST such as"),
        ("--listen x.example:PORT", 2, "with a HOST such as"),
        ("--listen PORT --token-file missing", 2, "missing: cannot read the token"),
        ("--listen PORT --token-file /dev/null", 2, "a token is one word"),
        ("--listen PORT --token-file short", 2, "a token is one word"),
        ("--listen PORT --token-file two", 2, "a token is one word"),
        ("--listen PORT --host http://x.example", 2, "give one name alone"),
        ("--listen PORT coppice.ini", 2, "unexpected argument"),
    ],
)
def test_a_bad_command_line_is_explained(tree, options, code, message):
    tree.write("short", "secret\n")
    tree.write("two", f"{TOKEN}\n{TOKEN}\n")
    # The port is taken, so that even a faulty guard exposes nothing.
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = str(holder.getsockname()[1])
        result = tree.run("coppice-web", *options.replace("PORT", port).split(), code=code)
    assert message.replace("PORT", port) in result.stderr and "secret" not in result.stderr


def test_it_outlasts_a_daemon_and_finds_the_next(tree, web):
    web.beside(tree)
    assert web.status("/") == 200
    for path in "/healthz", "/metrics", "/api/events":
        status, body = web.get(path)
        assert status == 503 and "no coppice is running" in body
    tree.up(PAIR)
    with web.open("/api/events") as stream:
        next_item(stream, "following")
        tree.stop(signal.SIGKILL)
        next_item(stream, "result")
    wait_for(lambda: descendants() == [web.process.pid], "the tree to end")
    tree.up()
    assert web.status("/healthz") == 200


def test_a_frozen_daemon_holds_up_neither_the_page_nor_a_stop(tree, web):
    web.beside(tree.up(PAIR))
    with web.open("/api/events") as stream, contextlib.ExitStack() as stack:
        next_item(stream, "following")
        daemon = daemon_pid(tree)
        kill(daemon, signal.SIGSTOP)
        stack.callback(kill, daemon, signal.SIGCONT)
        for path in b"/metrics", b"/metrics", b"/healthz", b"/api/status":
            stack.enter_context(web.send(EVENTS.replace(b"/api/events", path)))
        assert web.status("/") == 200
        web.process.terminate()
        assert web.process.wait(DEADLINE) == 0


def test_once_the_last_page_has_closed_nothing_wakes(tree, web):
    tree.up(PAIR + web.section())
    server, daemon = tree.pid("dashboard"), daemon_pid(tree)
    idle_threads = len(threads(server))
    with web.open("/api/events") as stream:
        next_item(stream, "following")
        assert web.status("/metrics") == 200
    wait_for(lambda: len(threads(server)) == idle_threads, "the connections to end")

    def switches():
        tasks = threads(server) + threads(daemon)
        return [(task / "status").read_text().partition("voluntary")[2] for task in tasks]

    def slept_through():
        before = switches()
        time.sleep(1.1)
        return switches() == before

    wait_for(slept_through)


def test_open_pages_are_limited_and_leave_room_for_scrapes(tree, web):
    tree.up(web.section())
    with contextlib.ExitStack() as stack:
        pages = [stack.enter_context(web.open("/api/events")) for _ in range(32)]
        assert {page.status for page in pages} == {200}
        assert web.get("/api/events") == (503, "32 pages are open already; close one\n")
        assert web.status("/metrics") == web.status("/healthz") == 200
        pages[0].close()
        wait_for(lambda: stack.enter_context(web.open("/api/events")).status == 200)


def test_connections_past_the_limit_are_dropped(tree, web):
    tree.up(web.section())
    with contextlib.ExitStack() as stack:
        for _ in range(128):
            stack.enter_context(web.send(b"GET / HT"))
        assert stack.enter_context(web.send(b"")).recv(1) == b""

    def is_served():
        with contextlib.suppress(ConnectionError):
            return web.status("/healthz") == 200

    wait_for(is_served)
    with web.send(b"GET / HTTP/1.1\r\nHost: localhost\r\nX: " + b"x" * 66_000) as link:
        with contextlib.suppress(ConnectionResetError):
            assert b" 200 " not in link.recv(100)
    assert is_served() and tree.status()["dashboard"]["restarts"] == 0


def test_stalled_readers_hold_up_nobody(tree, web):
    loud = "[pool:loud]\nshell = yes $(printf %0999d 0) | head -n 300; exec dummy\nsize = 4\n"
    tree.up(PAIR + loud + "log = none\n" + web.section())
    wait_for(lambda: len(tree.journal("start")) == 7, "the pool to have spoken")
    with contextlib.ExitStack() as stack:
        for path in [b"/api/events", b"/api/logs", b"/metrics"] * 5:
            link = stack.enter_context(web.send(EVENTS.replace(b"/api/events", path) * 50))
            assert link.recv(12) == b"HTTP/1.1 200"
        with web.open("/api/events") as stream:
            next_item(stream, "following")
            tree.kill("c")
            assert next_item(stream, "end")["name"] == "c"
        assert web.status("/metrics") == 200
        tree.ctl("stop", "dashboard")
    assert tree.status()["dashboard"]["last_exit"]["code"] == 0


def test_make_skips_it_where_its_library_is_missing(tree):
    tree.write("include/microhttpd.h", "#error missing\n")
    settings = f"BUILD={tree.dir}/build", f"CPPFLAGS=-I{tree.dir}/include"
    plan = tree.run("make", "-n", "-C", ROOT, *settings).stdout
    assert "Built without coppice-web" in plan and "tools/web/" not in plan
    assert f"-o {tree.dir}/build/coppice\n" in plan
