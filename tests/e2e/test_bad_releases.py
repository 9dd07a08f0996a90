"""A bad release never replaces a good one: the canary catches it, and the roll goes back."""

import json
import urllib.request

import pytest
from fronted import SERVER, Load, Site
from harness import DEADLINE, alive, free_port, wait_for
from test_release_links import move

# ---- With `port`, under load ----

FAULTS = {
    "at once": ("throw new Error('no such table');", "no such table"),
    "after 5 s": ("setTimeout(() => { throw new Error('pool is dry') }, 5000);", "pool is dry"),
    "health": (SERVER.replace("`sick-${env.VERSION}`", "'.'"), "/health: status 500"),
}


@pytest.mark.parametrize("how", ["reload", "restart --rolling web"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_old_release_serves_on_under_load(tree, fault, how):
    site = Site(tree)
    code, complaint = FAULTS[fault]
    ini = f"[pool:web]\ncommand = node server.js\nsize = 2\nport = {site.port}\nhealth = /health\n"
    for release, text in ("v1", SERVER), ("v2", code):
        tree.write(f"{release}/server.js", text)
        tree.write(f"{release}/coppice.ini", ini + "canary = 2s\n" * (fault == "health"))
    current = tree.dir / "current"
    current.symlink_to("v1")
    pids = tree.up(argv=["coppice", current / "coppice.ini"]).ctl("pid", "web").stdout
    load = Load(tree, site.port)

    move(current, "v2")
    result = tree.ctl(*how.split(), code=1)
    assert complaint in result.stderr and "rolled back web" in result.stderr
    assert "waiting for the new web.1 to stay ready and healthy for" in result.stderr
    assert tree.ctl("pid", "web").stdout == pids
    tree.ctl("restart", "web")
    site.get("/health")
    load.assert_none_failed()


def test_a_canary_that_serves_and_then_dies_replaces_nothing(tree):
    site = Site(tree).up("size = 2")
    pids = tree.ctl("pid", "web").stdout
    tree.write("server.js", SERVER + "when('die', () => process.exit(7));")
    tree.write(tree.config, site.ini("size = 2", version=2).replace("canary = 100ms", "canary = 1m"))
    roll = tree.spawn("coppicectl", "reload")
    wait_for(lambda: site.get()["version"] == "2", "the canary to serve")
    tree.write("die", "")
    assert roll.wait(DEADLINE) == 1 and tree.ctl("pid", "web").stdout == pids


def test_the_port_goes_back_with_its_server(tree):
    site = Site(tree).up()
    moved = site.ini().replace(f"port = {site.port}", f"port = {free_port()}")
    tree.write(tree.config, moved.replace("server.js", "absent.js"))
    assert "rolled back front@web, web" in tree.ctl("reload", code=1).stderr
    assert site.get()["version"] == "1"
    tree.crash().ctl("restart", "web")
    assert site.get()["version"] == "1"


# ---- With `listen` ----

APP = """
    import os, time
    if os.environ["VERSION"] == "no import":
        time.sleep(2)
        import absent

    def app(environ, respond):
        is_sick = os.environ["VERSION"] == "sick" and environ["PATH_INFO"] == "/health"
        respond("500 Sick" if is_sick else "200 OK", [])
        return [os.environ["VERSION"].encode()]
"""


def gunicorn(port, version, *keys):
    # If two of its workers fail to boot at once, gunicorn reaps one and waits 30 s for the other.
    lines = "command = gunicorn --workers 1 app:app", f"listen = tcp:{port}", "ready = notify"
    return "\n".join(["[worker:web]", *lines, f"env = VERSION='{version}'", *keys, ""])


def fetch(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=DEADLINE) as response:
        return response.read().decode()


def test_gunicorn_that_is_ready_before_its_import_fails(tree):
    port = free_port()
    tree.write("app.py", APP)
    pid = tree.up(gunicorn(port, "good")).pid("web")
    load = Load(tree, port)
    tree.write(tree.config, gunicorn(port, "no import"))
    assert "rolled back web" in tree.ctl("reload", code=1).stderr
    assert tree.pid("web") == pid
    load.assert_none_failed()

    tree.kill("web")
    wait_for(lambda: tree.pid("web") not in (pid, None), "another master")
    assert fetch(port) == "good"


def test_on_a_shared_socket_each_process_answers_for_its_own_health(tree):
    port = free_port()
    keys = f"health = http://127.0.0.1:{port}/health", "health_interval = 50ms", "canary = 1s"
    tree.write("app.py", APP)
    pid = tree.up(gunicorn(port, "good", *keys)).pid("web")
    assert fetch(port) == "good"
    tree.write(tree.config, gunicorn(port, "sick", *keys))
    assert "status 500" in tree.ctl("reload", code=1).stderr
    assert tree.pid("web") == pid
    tree.write(tree.config, gunicorn(port, "better", *keys))
    tree.ctl("reload")
    assert fetch(port) == "better"


@pytest.mark.parametrize("family", ["tcp", "unix"])
def test_an_old_process_cannot_get_ready_for_a_new_one(tree, family):
    address = f"tcp:{free_port()}" if family == "tcp" else "unix:web.sock"
    tree.write("server.js", "require('http').createServer((q, r) => r.end()).listen({fd: 3})")
    ini = f"[pool:web]\nsize = 2\nlisten = {address}\nready = {address}\ncanary = 0\nmin_uptime = 0\n"
    tree.up(ini + "command = node server.js")
    tree.ctl("restart", "--rolling", "web")
    pids = tree.ctl("pid", "web").stdout
    tree.write(tree.config, ini + "command = sleep 60\nready_timeout = 2s")
    assert "processes answered in its place" in tree.ctl("reload", code=1).stderr
    assert tree.ctl("pid", "web").stdout == pids


# ---- What a rollback leaves ----

POOL = "[pool:p]\nsize = 3\nready = notify\nbackoff = 0\ncanary = 0\nmin_uptime = 0\n"


def version_of(pid):
    with open(f"/proc/{pid}/environ") as environment:
        return dict(pair.split("=", 1) for pair in environment.read().split("\0") if pair)["VERSION"]


def versions(tree):
    return [version_of(pid) for pid in tree.ctl("pid", "p").stdout.split()]


def wait_notes(tree, note):
    wait_for(lambda: tree.ctl("status", code=None).stdout.count(note) == 3, f"three times {note!r}")


def replace_by_crash(tree, name):
    pid = tree.kill(name)
    wait_for(lambda: tree.pid(name) not in (pid, None), f"another {name}")
    tree.wait_state(name)


@pytest.mark.parametrize("upset", ["nothing", "crash", "upgrade"])
def test_all_go_back_and_stay_back(tree, upset):
    tree.up(POOL + "command = dummy\nenv = VERSION=1")
    bad = POOL + "command = dummy need=ok-$COPPICE_INSTANCE\nenv = VERSION=2"
    for name in "ok-1", "ok-2":
        tree.write(name, "")
    tree.write(tree.config, bad)
    assert "2 of 3 replaced; rolled back p" in tree.ctl("reload", code=1).stderr
    assert versions(tree) == ["1"] * 3
    {"nothing": tree.status, "crash": tree.crash, "upgrade": lambda: tree.ctl("upgrade")}[upset]()

    replace_by_crash(tree, "p.2")
    tree.ctl("restart", "--rolling", "p")
    assert versions(tree) == ["1"] * 3
    wait_notes(tree, "rolled back; runs an earlier config")
    assert "differs from what runs" in tree.ctl("status").stdout
    assert "[pool" not in tree.ctl("graph", "p").stdout and tree.status()["p"]["rolled_back"]

    tree.write("ok-3", "")
    tree.ctl("reload")
    assert versions(tree) == ["2"] * 3
    assert json.loads(tree.ctl("status", "--json").stdout)["changed_file"] is None


@pytest.mark.parametrize("deploy", ["reload", "restart --rolling p"])
def test_a_routee_that_starts_beside_the_canary_runs_the_old_release(tree, deploy):
    tree.write("v1/app", "#!/bin/sh\nVERSION=v1 exec dummy\n", 0o755)
    tree.write("v2/app", "#!/bin/sh\nVERSION=v2 exec dummy await=go\n", 0o755)
    current = tree.dir / "current"
    current.symlink_to("v1")
    tree.up(POOL + "command = current/app").mark()
    move(current, "v2")
    roll = tree.spawn("coppicectl", *deploy.split())
    tree.wait_event("start p.1")
    replace_by_crash(tree, "p.3")
    tree.ctl("scale", "p", "4")
    assert [version_of(tree.pid(name)) for name in ("p.3", "p.4")] == ["v1", "v1"]
    tree.write("go", "")
    assert roll.wait(DEADLINE) == 0
    assert versions(tree) == ["v2"] * 4


def test_a_crash_of_the_supervisor_in_mid_roll_rolls_back(tree):
    tree.up(POOL + "command = dummy\nenv = VERSION=1").mark()
    tree.write("go-1", "")
    tree.write(tree.config, POOL + "command = dummy await=go-$COPPICE_INSTANCE\nenv = VERSION=2")
    roll = tree.spawn("coppicectl", "reload")
    tree.wait_event("start p.2")
    canary = tree.pid("p.1")
    assert version_of(canary) == "2"
    tree.crash()
    assert roll.wait(DEADLINE) != 0
    wait_for(lambda: not alive(canary), "the new version to go")
    replace_by_crash(tree, "p.3")
    assert versions(tree) == ["1"] * 3
    tree.wait_output("rolling back p: a new supervisor took over")


@pytest.mark.parametrize(
    "keys",
    [
        "command = ./app\ndirectory = current",
        "command = current/app",
        "command = sh {dir}/current/app",
        "shell = cd current && ./app",
        "shell = cd {dir}/current && ./app",
        "command = ./app\ndirectory = current\npre_start = ./app check",
    ],
)
@pytest.mark.parametrize("deploy", [("restart", "--rolling", "p"), ("reload",)])
def test_the_old_release_is_found_behind_any_link(tree, keys, deploy):
    for release in "v1", "v3":
        script = f'#!/bin/sh\n[ "$1" ] || VERSION={release} exec dummy\n'
        tree.write(f"{release}/app", script, 0o755)
    tree.write("v2/app", "#!/bin/sh\nexit 1\n", 0o755)
    current = tree.dir / "current"
    current.symlink_to("v1")
    tree.up(POOL + keys.format(dir=tree.dir))
    move(current, "v2")
    for _ in range(2):
        assert "rolled back p" in tree.ctl(*deploy, code=1).stderr
    replace_by_crash(tree.crash(), "p.2")
    assert versions(tree) == ["v1"] * 3

    move(current, "v3")
    tree.ctl(*deploy)
    assert versions(tree) == ["v3"] * 3
    assert "rolled back" not in tree.ctl("status").stdout


@pytest.mark.parametrize("deploy", ["reload", "restart --rolling p"])
def test_a_reload_ends_the_rollback_once_the_link_is_put_back(tree, deploy):
    tree.write("v1/app", "#!/bin/sh\nexec dummy\n", 0o755)
    tree.write("v2/app", "#!/bin/sh\nexit 1\n", 0o755)
    current = tree.dir / "current"
    current.symlink_to("v1")
    pids = tree.up(POOL + "command = current/app").ctl("pid", "p").stdout
    move(current, "v2")
    tree.ctl(*deploy.split(), code=1)
    assert "rolled back" in tree.ctl("status").stdout

    move(current, "v1")
    tree.ctl("reload")
    assert "rolled back" not in tree.ctl("status").stdout
    assert tree.ctl("pid", "p").stdout == pids


def changed_file(tree):
    return json.loads(tree.ctl("status", "--json").stdout)["changed_file"]


@pytest.mark.parametrize("config", ["coppice.ini", "current/coppice.ini"])
def test_a_moved_link_is_no_change_to_the_file(tree, config):
    ini = POOL + f"command = {tree.dir}/current/app"
    for release, line in ("v1", "exec dummy"), ("v2", "exit 1"), ("v3", "exec dummy"):
        tree.write(f"{release}/app", f"#!/bin/sh\nVERSION={release} {line}\n", 0o755)
        tree.write(f"{release}/coppice.ini", ini)
    tree.write("coppice.ini", ini)
    current = tree.dir / "current"
    current.symlink_to("v1")
    tree.up(argv=["coppice", tree.dir / config])
    move(current, "v2")
    assert "rolled back p" in tree.ctl("reload", code=1).stderr
    assert changed_file(tree) is None
    wait_notes(tree, "rolled back; runs an earlier release")
    replace_by_crash(tree.crash(), "p.2")
    assert versions(tree) == ["v1"] * 3

    move(current, "v3")
    tree.ctl("restart", "--rolling", "p")
    assert versions(tree) == ["v3"] * 3
    assert "rolled back" not in tree.ctl("status").stdout


def test_status_names_the_file_whose_change_was_rolled_back(tree):
    tree.write("app.env", "NEED=.\n")
    tree.up(POOL + "command = dummy need=$NEED\nenv_file = app.env")
    tree.write("app.env", "NEED=absent\n")
    assert "rolled back p" in tree.ctl("reload", code=1).stderr
    assert changed_file(tree).endswith("/app.env")


# ---- Workers that cannot roll ----


@pytest.mark.parametrize("upset", ["crash", "upgrade"])
@pytest.mark.parametrize("change", ["file", "link"])
def test_a_worker_that_was_restarted_goes_back(tree, change, upset):
    ini = "[worker:w]\nready = notify\nbackoff = 0\ncommand = current/app"
    tree.write("v1/app", '#!/bin/sh\nVERSION=v1 exec dummy "$@"\n', 0o755)
    tree.write("v2/app", "#!/bin/sh\nexit 1\n", 0o755)
    (tree.dir / "current").symlink_to("v1")
    tree.up(ini)
    if change == "file":
        tree.write(tree.config, ini + " need=absent")
    else:
        move(tree.dir / "current", "v2")
    assert "before it was ready; rolled back w" in tree.ctl("reload", code=1).stderr
    assert tree.status()["w"]["state"] == "running"
    assert (changed_file(tree) is None) == (change == "link")
    {"crash": tree.crash, "upgrade": lambda: tree.ctl("upgrade")}[upset]()
    replace_by_crash(tree, "w")
    assert version_of(tree.pid("w")) == "v1"


def test_a_release_goes_back_whole(tree):
    for release, line in ("v1", "exec dummy"), ("v2", "exec dummy need=ok-$COPPICE_INSTANCE"):
        tree.write(f"{release}/app", f"#!/bin/sh\nVERSION={release} {line}\n", 0o755)
        tree.write(f"{release}/job", f"#!/bin/sh\nVERSION={release} exec dummy\n", 0o755)
    tree.write("ok-1", "")
    (tree.dir / "current").symlink_to("v1")
    ini = POOL + "command = current/app\n[worker:job]\ncommand = current/job\nready = notify\n"
    ini += "[worker:db]\ncommand = dummy\nready = notify\nenv = VERSION="
    tree.up(ini + "1")
    move(tree.dir / "current", "v2")
    tree.write(tree.config, ini + "2")
    assert "1 of 3 replaced; rolled back p, job\n" in tree.ctl("reload", code=1).stderr
    assert versions(tree) == ["v1"] * 3
    assert [version_of(tree.pid(name)) for name in ("job", "db")] == ["v1", "2"]


def test_it_gets_its_socket_back(tree):
    port = free_port()
    tree.write("server.js", "require('http').createServer((q, r) => r.end('old')).listen({fd: 3})")
    tree.up(f"[worker:web]\ncommand = node server.js\nlisten = tcp:{port}")
    tree.write(tree.config, "[worker:web]\ncommand = dummy need=absent\nready = notify")
    assert "rolled back web" in tree.ctl("reload", code=1).stderr
    assert fetch(port) == "old"
