"""Runs the examples of the reference pages.

A page's function sets up what the page takes for granted, runs each block, and checks what it did.
A block that it leaves fails the test, unless NOT_TYPED in manual.py excuses it.
"""

import hashlib
import json
import os
import re
import shutil
import socket
import struct
import sys
import xmlrpc.client
from collections import defaultdict

import pytest
from harness import BUILD, DEADLINE, ROOT, alive, processes, wait_for
from manual import REFERENCE, Examples

SBIN = f"{os.environ['PATH']}:/usr/sbin"
QUICK = "[supervisor]\nmin_uptime = 0\ncanary = 0\n"
PHOTOS = "photo.png", "a.png", "b.png"
SCENES = {}


def runs(page):
    return lambda scene: SCENES.setdefault(f"docs/{page}.md", scene)


@pytest.mark.parametrize("name", sorted({*REFERENCE, *SCENES}))
def test_every_example_on_the_page_works(tree, name):
    page = Examples(tree, name)
    if name in SCENES:
        SCENES[name](page, tree)
    assert not page.left, "no test runs these blocks"


def idlers(*names):
    return "".join(f"[worker:{name}]\ncommand = sleep 3600\n" for name in names)


def photos(tree):
    """Supplies what the pool `hashes` needs, and returns its reply for each line of `files`."""
    shutil.copy(ROOT / "workers/examples/sha256.py", tree.dir)
    tree.write("files", "".join(f"{tree.write(name, name).name}\n" for name in PHOTOS))
    return [f"{hashlib.sha256(name.encode()).hexdigest()}  {name}\n" for name in PHOTOS]


def thumbs(tree):
    """Supplies a function that notes each message in the file `made`."""
    source = """
        def make(path):
            with open("made", "a") as made:
                made.write(path + "\\n")
            return "small " + path
    """
    tree.write("thumbs.py", source)
    return "[pool:thumbs]\nfunction = thumbs.py:make\n"


@runs("config")
def config(page, tree):
    tree.write(".env", page.take("GREETING="))
    tree.write("coppice.ini", page.take("[worker:web]") + "env_file = .env")
    env = json.loads(tree.run("coppice", "check", "--json").stdout)["processes"][-1]["env"]
    assert env["DATABASE_URL"] == "postgres://db/shop"
    assert env["PASSWORD"] == "kept $exactly as it is"
    assert env["BANNER"].startswith("variables expand: no quotes needed\nand")


@runs("coppicectl")
def coppicectl(page, tree):
    ini = """
        [supervisor]
        name = shop
        [worker:redis]
        command = sleep 3600
        [worker:web]
        shell = echo connected; echo connection refused; exec sleep 3600
        requires = mailer
        [worker:mailer]
        shell = test -e mended || { echo "KeyError: 'customer_id'"; exit 1; }; echo up; sleep 3600
        ready = log:^up
        backoff = 1h
    """
    tree.write("coppice.ini", ini)
    page.run_in_first_terminal("coppice")
    page.type_all(page.take("$ coppicectl status"))

    tree.write("mended", "")
    tree.ctl("start", "mailer")
    page.sh(page.take("coppicectl wait"))
    assert set(tree.states().values()) == {"running"}
    wait_for(lambda: page.sh(page.take("--grep")) == "connection refused\n", "just that line")


@runs("processes")
def background(page, tree):
    tree.write("shop.ini", idlers("web"))
    for directory in "var/log", "run":
        (tree.dir / directory).mkdir(parents=True)
    page.sh(page.take("--pid-file"))
    assert tree.read("run/shop.pid") == tree.ctl("-c", "shop.ini", "pid").stdout
    tree.ctl("-c", "shop.ini", "shutdown")
    assert "web" in tree.read("var/log/shop.log")


@runs("logs")
def logs(page, tree):
    script = page.local("echo listening on 8000; exit 1")
    tree.write("coppice.ini", f"[worker:web]\nshell = {script}\nrestart = temporary")
    page.run_in_first_terminal("coppice")
    page.type_all(page.take("$ coppicectl logs"))


@runs("jobs")
def jobs(page, tree):
    page.up("[worker:dump]\ncommand = false\nschedule = @yearly\nautostart = false")
    metric = r"(?m)^(coppice_last_success\S+) (\S+)"
    ((series, value),) = re.findall(metric, tree.ctl("metrics").stdout)
    alert = f"count({page.take('time()')})"
    silent = dict(expr=alert, eval_time="25h", exp_samples=[])
    firing = dict(expr=alert, eval_time="27h", exp_samples=[dict(labels="{}", value=1)])
    scrapes = [dict(series=series, values=f"{value}x30")]
    test = dict(interval="1h", input_series=scrapes, promql_expr_test=[silent, firing])
    tree.write("alert.json", json.dumps(dict(evaluation_interval="1h", tests=[test])))
    tree.run("promtool", "test", "rules", "alert.json")


@runs("deploying")
def deploying(page, tree):
    for release in 41, 42:
        tree.write(f"srv/releases/{release}/coppice.ini", QUICK + idlers("web"))
    (tree.dir / "srv/current").symlink_to("releases/41")
    page.sh(page.take("ln -sfn"))
    found = "-c", "srv/current/coppice.ini"
    pid = int(tree.ctl(*found, "pid", "web").stdout)
    assert os.readlink(f"/proc/{pid}/cwd") == str(tree.dir / "srv/releases/42")
    tree.ctl(*found, "shutdown")


@runs("reloading")
def reloading(page, tree):
    plan, apply, roll = page.lines("--dry-run")
    page.up(QUICK + idlers("web"))
    pid = tree.pid("web")
    page.save("coppice.ini", idlers("mailer"), "a")
    assert "mailer" in page.sh(plan) and "mailer" not in tree.states()
    page.sh(apply)
    assert tree.states()["mailer"] == "running" and tree.pid("web") == pid
    page.sh(roll)
    assert tree.pid("web") not in (pid, None)


@runs("servers")
def servers(page, tree):
    tree.write("app.py", "def app(environ, start_response): pass")
    web = "[worker:web]\ncommand = gunicorn --bind unix:web.sock app:app\nready = log:Booting\n"
    pid_file = tree.dir / "run/nginx.pid"
    tree.write("run/nginx.conf", f"pid {pid_file}; error_log stderr; events {{}}")
    nginx = f"{shutil.which('nginx', path=SBIN)} -e stderr -p {pid_file.parent} -c nginx.conf"
    tree.write("bin/nginx", f'#!/bin/sh\nexec {nginx} "$@"', 0o755)
    tree.env["PATH"] = f"{tree.dir}/bin:{tree.env['PATH']}"
    page.up(page.take("[worker:nginx]") + web + page.take("--check-config"))

    tree.ctl("reload", "web")
    tree.wait_output("Handling signal: hup")

    def master(other_than=None):
        """nginx can sleep through a signal that comes before it has a worker."""
        pid = int(tree.read(pid_file) or 0)
        return pid and pid != other_than and processes.children(pid) and pid

    renew, retire = page.lines("USR2")
    old = wait_for(master, "a master")
    wait_for(lambda: tree.pid("nginx") == old, "Coppice to know it")
    page.sh(renew)
    new = wait_for(lambda: master(other_than=old), "a new master")
    page.sh(retire)
    wait_for(lambda: not alive(old) and tree.pid("nginx") == new, "Coppice to follow")
    tree.ctl("reload", "nginx")
    assert tree.status()["nginx"]["restarts"] == 0


@runs("developing")
def developing(page, tree):
    api = "[worker:api]\ncommand = sleep 3600\nenv = DATABASE=dev\n"
    page.up(api + idlers("mailer", "web"), page.take("--only"))
    assert tree.states() == dict(api="running", mailer="running", web="stopped")

    tree.write("manage.py", "import os, sys; print(sys.argv[1], os.environ['DATABASE'])")
    assert page.sh(page.take("coppicectl run")) == "shell dev\n"

    tree.write(".env.test", "MODE=testing")
    page.up("[worker:api]\nshell = echo in $MODE; exec sleep 3600", page.take("--env-file"))
    tree.wait_output("in testing")


@runs("monitoring")
def monitoring(page, tree):
    page.up(tree.write("shop.ini", idlers("web", "uploader") + "links = web").read_text())
    drawn, mermaid, unrun = map(page.sh, page.lines("--mermaid"))
    assert drawn == "" and ">uploader<" in tree.read("tree.svg")
    assert "flowchart" in mermaid and "uploader" in mermaid
    assert "digraph" in unrun and "uploader" in unrun
    page.type_all(page.take("--if-dies"))


@runs("web")
def web(page, tree):
    make_token, serve = page.lines("--token-file")
    page.up(idlers("web"))
    page.sh(make_token)
    assert (tree.dir / "web.token").stat().st_mode & 0o777 == 0o600
    tree.spawn(*serve.split())
    url = page.local("http://127.0.0.1:9180/healthz")
    ask = f"curl -s -o /dev/null -w '%{{http_code}}' {url}"
    wait_for(lambda: page.run(f'{ask} -H "Authorization: Bearer $(cat web.token)"') == "200")
    assert page.run(ask) == "401"


@runs("migrating")
def migrating(page, tree):
    supervisord, foreman, convert = page.lines("check --print")
    conf = tree.write("etc/supervisor/supervisord.conf", "[program:old]\ncommand = sleep 3600")
    page.up(command=supervisord, find=("-c", conf))

    tree.write("Procfile", "web: sleep 3600\nworker: sleep 3600")
    page.up(command=foreman)
    assert sorted(tree.states()) == ["web.1", "web.2", "worker.1", "worker.2", "worker.3"]

    shutil.copy(conf, tree.dir)
    page.sh(convert)
    page.up()
    assert tree.states() == {"old": "running"}


@runs("supervisord")
def supervisord(page, tree):
    start, restart = page.lines("supervisord -n")
    text = "[supervisord]\n[program:web]\ncommand = sleep 3600\nstartsecs = 0"
    conf = tree.write("etc/supervisor/supervisord.conf", text)
    page.up(command=start, find=("-c", conf))
    # There supervisorctl finds this file before the machine's.
    assert page.sh(restart, cwd=conf.parent) == "web: stopped\nweb: started\n"


@runs("xmlrpc")
def listeners(page, tree):
    doomed = "[program:doomed]\ncommand = false\nautostart = false\nstartretries = 0\nstartsecs = 99"
    sections = "[supervisord]\n", page.take("[inet_http"), page.take("[eventlistener"), doomed
    conf = tree.write("supervisord.conf", "".join(sections))
    page.up(command=f"coppice {conf}", find=("-c", conf))
    with xmlrpc.client.ServerProxy(page.local("http://127.0.0.1:9001/RPC2")) as server:
        wait_for(lambda: server.supervisor.getProcessInfo("quit")["statename"] == "RUNNING")
    tree.ctl("-c", conf, "start", "doomed", code=None)
    assert tree.wait_exit() == 0


@runs("protocol")
def protocol(page, tree):
    page.up(idlers("web"))
    tree.write("ask.py", page.take("def ask"))
    shown = page.sh("coppicectl run web -- python3 ask.py")
    assert "'name': 'web'" in shown and shown.endswith("{'code': 0}\n")


@runs("messages")
def messages(page, tree):
    page.up("[pool:shout]\ncommand = tr a-z A-Z\nprotocol = lines")
    names = dict(struct=struct)
    exec(page.take("def frame"), names)
    reply = names["frame"](23, 7, body=b"HELLO")
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(DEADLINE)
        link.connect(page.sh("coppicectl run shout -- printenv COPPICE_SOCKET").strip())
        link.sendall(names["frame"](16, 7, name=b"shout", body=b"hello"))
        # A NOTICE comes first if the routee is slow.
        answers = b""
        while not answers.endswith(reply):
            assert (more := link.recv(4096)), answers
            answers += more


@runs("pools")
def pools(page, tree):
    sums = photos(tree)
    tree.write("render", "#!/bin/sh\nexec cat", 0o755)
    tree.write("render.py", "def render(scene): return scene")
    hashes = page.take("[pool:hashes]") + page.local("serve = tcp:7000\n")
    page.up(hashes + page.take("[pool:loud]") + page.take("[router:render]"))

    for words, printed in ("coppicectl call", sums[0]), ("--journal", ""), ("--journal", ""):
        tree.write("sums", "")
        assert page.sh(page.take(words)) == printed
        assert tree.read("sums") == "".join(sums)
    # The second run with the journal sent nothing.
    assert tree.status()["hashes"]["messages"]["accepted"] == 1 + 2 * len(sums)
    assert page.sh(page.take("| nc")) == "".join(sums[1:])
    assert page.sh("coppicectl call loud hello") == "HELLO\n"
    assert page.sh("coppicectl broadcast render a | sort") == "render-fast\ta\nrender-slow\ta\n"


@runs("casts")
def casts(page, tree):
    page.up(thumbs(tree))
    for name in "a.png", "b.png", "notes.txt":
        tree.write(f"photos/{name}", "")
    page.sh(page.take("coppicectl cast"))
    wait_for(lambda: sorted(tree.read("made").split()) == ["photos/a.png", "photos/b.png"])


@runs("functions")
def functions(page, tree):
    thumbs(tree)
    (tree.dir / ".venv/bin").mkdir(parents=True)
    (tree.dir / ".venv/bin/python").symlink_to(sys.executable)
    page.up(page.take("[pool:thumbs]"))

    (tree.dir / "workers").symlink_to(ROOT / "workers")
    tree.write("package.json", "{}")
    tree.env.update(PIP_NO_INDEX="1", PIP_TARGET="site", PYTHONPATH="site")
    tree.env.update(npm_config_offline="true", npm_config_update_notifier="false")
    tree.env["PATH"] = f"{os.path.dirname(sys.executable)}:{tree.env['PATH']}"
    for command in page.lines("pip install"):
        page.sh(command)
    assert (tree.dir / "node_modules/coppice/package.json").exists()

    shown = tree.run(sys.executable, "-c", page.take("import coppice")).stdout
    assert shown == "".join(f"small {name}\n" for name in PHOTOS)
    wait_for(lambda: "later.png" in tree.read("made"), "the cast")


# What stands around the page's two pieces of C.
AROUND = """
#include <coppice.h>
#include <stdlib.h>

static struct coppice *runtime;
%s
static void forward(struct coppice_message *message, void *context)
{
%s
}

int main(int argc, char **argv)
{
    struct coppice_service service = {.name = "counter", .handler = add};
    runtime = coppice_open(NULL);
    struct coppice_actor actor = {.handler = forward, .mailbox = coppice_main_mailbox(runtime)};
    if (argc == 1 && coppice_service_open(runtime, &service, &actor))
        return 1;
    return coppice_serve(runtime, &actor) || coppice_run(runtime) || coppice_close(runtime);
}
"""


@runs("library")
def library(page, tree):
    sanitized = "libasan" in tree.run("readelf", "-d", BUILD / "libcoppice.so").stdout
    flags = f"-Wall -Werror -Wl,-rpath,{BUILD} " + "-fsanitize=address,undefined " * sanitized
    values = defaultdict(lambda: str(BUILD), VERSION="0", RPATH=flags)
    template = (ROOT / "workers/lib/coppice.pc.in").read_text()
    tree.write("coppice.pc", re.sub(r"@(\w+)@", lambda name: values[name[1]], template))
    tree.env["PKG_CONFIG_PATH"] = str(tree.dir)

    build, call = page.lines("pkg-config")
    tree.write("echo.c", page.take("int main"))
    page.sh(build)
    tree.write("counter.c", AROUND % (page.take("void add"), page.take("coppice_defer")))
    (tree.dir / "build/examples").mkdir(parents=True)
    page.sh(build.replace("echo.c", "counter.c").replace("-o echo", "-o build/examples/counter"))
    others = """
        [worker:relay]
        command = build/examples/counter relay
        protocol = library
        [worker:thumbnails]
        command = tr a-z A-Z
        protocol = lines
    """
    page.up(page.take("[worker:echo]") + page.take("[pool:counter]") + others)

    assert page.sh(call) == "hello\n"
    assert page.sh("coppicectl call relay a.png") == "A.PNG\n"
    assert page.sh(page.take("--key apples") * 2) == "1\n2\n"
    assert page.sh(page.take("VACUUM")) == "apples|2|2\n"
    assert page.sh("sqlite3 counts.copy 'SELECT data FROM documents'") == "2\n"


@runs("nats")
def nats(page, tree):
    if not (BUILD / "coppice-nats").exists():
        pytest.skip("built without libnats")
    sums = photos(tree)
    tree.write("nats.conf", page.take("jetstream"))
    tree.write(".env", page.take("NATS_URL="))
    server = f"command = {shutil.which('nats-server', path=SBIN)} -c %s.conf\nenv_file = .env\n"
    ini = "[supervisor]\nenv_file = .env\n[worker:nats]\n" + server % "nats"
    page.up(ini + page.take("[worker:bridge]") + page.take("[router:work]"))

    login, send = page.lines("coppice-nats map")
    page.sh(f"{login}\n{send}")
    assert tree.read("sums") == page.sh("coppicectl map work < files") == "".join(sums)
    assert page.sh("coppicectl call elsewhere photo.png") == sums[0]

    page.sh(f"{login}\ncoppice-nats cast hashes late.png")
    wait_for(lambda: "late.png" in page.sh(f"{login}\ncoppice-nats dead-letters hashes"))
    tree.write("sha256.py", "def digest(path): open(path, 'w').close()")
    tree.ctl("restart", "hashes")
    page.sh(f"{login}\n{page.take('jq -r')}")
    wait_for((tree.dir / "late.png").exists, "the job to run again")

    three_servers(page, tree, server)


def three_servers(page, tree, server):
    ini = ""
    for number in "123":
        # Each server takes the first one's place in the file.
        mine, first = (page.local(f"10.0.0.{n}:6222") for n in (number, 1))
        cluster = page.take("server_name").replace(f"@{mine}", f"@{first}")
        cluster = cluster.replace(f"listen: {first}", f"listen: {mine}")
        lone = page.take("jetstream").replace("queue", f"queue{number}")
        lone = lone.replace(page.local("10.0.0.1:4222"), page.local(f"10.0.0.{number}:4222"))
        tree.write(f"{number}.conf", lone + cluster.replace("name: one", f"name: s{number}"))
        ini += f"[worker:s{number}]\n{server % number}ready = log:Server is ready\n"
    page.up(ini)

    def members():
        with socket.create_connection(("127.0.0.1", page.ports["10.0.0.1:4222"]), DEADLINE) as link:
            greeting = link.makefile().readline().removeprefix("INFO ")
        return json.loads(greeting).get("connect_urls", [])

    wait_for(lambda: len(members()) == 3, "a cluster of three")
