"""Sockets that Coppice holds for its workers."""

import json
import os
import pwd
import socket
import stat

import pytest

from harness import DEADLINE, free_port, is_listening, needs_root, wait_for

# Tells each client of its first socket what it was given.
SERVER = """
    import json, os, socket
    count = int(os.environ["LISTEN_FDS"])
    sockets = [socket.socket(fileno=3 + i) for i in range(count)]
    report = dict(
        pid=os.getpid(),
        listen_pid=int(os.environ["LISTEN_PID"]),
        names=os.environ["LISTEN_FDNAMES"],
        addresses=[each.getsockname() for each in sockets],
    )
    while True:
        with sockets[0].accept()[0] as client:
            client.sendall(json.dumps(report).encode())
"""


def web(tree, *addresses, kind="worker", keys=""):
    tree.write("server.py", SERVER)
    listens = "".join(f"listen = {address}\n" for address in addresses)
    return f"[{kind}:web]\ncommand = /usr/bin/python3 -S server.py\n{listens}canary = 0\n{keys}\n"


def reload(tree, ini, **expected):
    tree.write(tree.config, ini)
    return tree.ctl("reload", **expected)


def connect(port, host="127.0.0.1"):
    return socket.create_connection((host, port), timeout=DEADLINE)


def hear(client):
    with client, client.makefile() as stream:
        return json.load(stream)


def test_sockets_are_passed_in_order_as_systemd_passes_them(tree):
    port = free_port()
    paths = [str(tree.dir / f"{i}.sock") for i in range(10)]
    tree.up(web(tree, f"tcp:{port}", *(f"unix:{path}" for path in paths)))
    report = hear(connect(port))
    assert report["pid"] == report["listen_pid"] == tree.pid("web")
    assert report["addresses"] == [["127.0.0.1", port], *paths]
    assert report["names"].split(":") == ["web"] * 11
    assert tree.stop() == 0
    assert not any(map(os.path.exists, paths))


def test_a_client_waits_while_the_worker_is_down_or_reloaded(tree):
    port = free_port()
    tree.up(web(tree, f"tcp:{port}"))
    tree.ctl("stop", "web")
    client = connect(port)
    tree.write(tree.config, web(tree, f"tcp:{port}", keys="env = NEW=1"))
    tree.ctl("reload")
    tree.ctl("start", "web")
    assert hear(client)["pid"] == tree.pid("web")


def test_a_pool_shares_one_socket(tree):
    tree.up(web(tree, f"tcp:{free_port()}", kind="pool", keys="size = 3"))
    assert len({os.readlink(f"/proc/{tree.pid(f'web.{i}')}/fd/3") for i in (1, 2, 3)}) == 1


def test_a_reload_binds_what_is_new_first_and_closes_what_it_drops(tree):
    old, new = free_port(), free_port()
    tree.up(web(tree, f"tcp:{old}"))
    pid = tree.pid("web")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        tree.write(tree.config, web(tree, f"tcp:{new}", f"tcp:{taken.getsockname()[1]}"))
        assert "Address already in use" in tree.ctl("reload", code=1).stderr
    assert hear(connect(old))["pid"] == pid
    wait_for(lambda: not is_listening(new), "the unused socket to close")

    tree.write(tree.config, web(tree, f"tcp:{new}"))
    tree.ctl("reload")
    assert hear(connect(new))["pid"] == tree.pid("web") != pid
    wait_for(lambda: not is_listening(old), "the dropped socket to close")


def test_a_failed_move_to_another_address_can_be_taken_back(tree):
    old, new = free_port(), free_port()
    pid = tree.up(web(tree, f"tcp:{old}")).pid("web")
    reload(tree, f"[worker:web]\ncommand = false\nlisten = tcp:{new}", code=1)
    reload(tree, web(tree, f"tcp:{old}"))
    assert hear(connect(old))["pid"] == pid
    wait_for(lambda: not is_listening(new), "the socket to go with the process that failed")


def test_a_port_moves_to_an_overlapping_address_in_one_reload(tree):
    port = free_port()
    tree.up(web(tree, f"tcp:{port}"))
    assert "restart web" in reload(tree, web(tree, f"tcp:localhost:{port}")).stdout
    assert hear(connect(port, "localhost"))["pid"] == tree.pid("web")
    assert tree.status()["web"]["restarts"] == 0


@pytest.mark.parametrize("shares", [False, True])
def test_a_move_to_another_host_whose_address_is_taken_changes_nothing(tree, shares):
    port = free_port()
    pid = tree.up(web(tree, f"tcp:{port}")).pid("web")
    with socket.create_server(("127.0.0.2", port), reuse_port=shares):
        tree.write(tree.config, web(tree, f"tcp:127.0.0.2:{port}"))
        for options in ["--dry-run"], []:
            assert "Address already in use" in tree.ctl("reload", *options, code=1).stderr
    assert hear(connect(port))["pid"] == pid
    tree.ctl("reload")
    assert hear(connect(port, "127.0.0.2"))["pid"] == tree.pid("web") != pid


def test_a_move_to_every_host_is_refused_while_another_has_one_of_them(tree):
    port = free_port()
    pid = tree.up(web(tree, f"tcp:{port}")).pid("web")
    tree.write(tree.config, web(tree, f"tcp:0.0.0.0:{port}"))
    with socket.create_server(("127.0.0.2", port)):
        assert "Address already in use" in tree.ctl("reload", "--dry-run", code=1).stderr
    assert "restart web" in tree.ctl("reload", "--dry-run").stdout
    assert hear(connect(port))["pid"] == pid


@pytest.mark.parametrize("kind", ["tcp", "unix", "other host"])
@pytest.mark.parametrize("keeps_another", [False, True])
def test_an_address_moves_from_listen_to_serve_and_back(tree, kind, keeps_another):
    port, path = free_port(), tree.dir / "web.sock"
    address = f"unix:{path}" if kind == "unix" else f"tcp:{port}"
    served = f"tcp:localhost:{port}" if kind == "other host" else address
    others = ["unix:other.sock"] if keeps_another else []
    echo = "[pool:echo]\ncommand = cat\nsize = 1\nprotocol = lines\n"

    def dial():
        if kind != "unix":
            return connect(port, "localhost")
        client = socket.socket(socket.AF_UNIX)
        client.connect(str(path))
        return client

    listening = web(tree, address, *others) + echo
    serving = (web(tree, *others) if others else "") + echo + f"serve = {served}"
    reload(tree.up(listening), serving)
    with dial() as client:
        client.sendall(b"hello\n")
        assert client.recv(9) == b"hello\n"
    assert kind != "unix" or stat.S_IMODE(path.stat().st_mode) == 0o660
    reload(tree, listening)
    for _ in range(2):
        assert hear(dial())["pid"] == tree.pid("web")
    assert tree.status()["web"]["restarts"] == 0


def test_a_worker_that_loses_listen_finds_its_port_free(tree):
    port = free_port()
    tree.up(web(tree, f"tcp:{port}", kind="pool"))
    tree.write("own.py", f"import socket\nsocket.create_server(('127.0.0.1', {port})).accept()")
    reload(tree, "[pool:web]\ncommand = /usr/bin/python3 -S own.py\nready = delay:300ms")
    assert tree.status()["web.1"]["restarts"] == 0


def test_a_reload_sets_the_mode_of_a_socket_that_is_held(tree):
    tree.up(web(tree, "unix:web.sock"))
    for keys, mode in ("listen_mode = 0600", 0o600), ("", 0o666), ("umask = 007", 0o660):
        reload(tree, web(tree, "unix:web.sock", keys=keys))
        assert stat.S_IMODE((tree.dir / "web.sock").stat().st_mode) == mode
    refused = reload(tree, web(tree, "unix:web.sock", keys="listen_owner = no-such-user"), code=1)
    assert "nothing was changed" in refused.stderr


@needs_root
def test_a_reload_sets_the_owner_of_a_socket_that_is_held(tree):
    tree.up(web(tree, "unix:web.sock"))
    for keys, uid in ("listen_owner = nobody", pwd.getpwnam("nobody").pw_uid), ("", 0):
        reload(tree, web(tree, "unix:web.sock", keys=keys))
        assert (tree.dir / "web.sock").stat().st_uid == uid


def test_a_socket_file_that_was_deleted_is_back_for_the_next_process(tree):
    tree.up(web(tree, "unix:web.sock"))
    (tree.dir / "web.sock").unlink()
    tree.ctl("restart", "web")
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(tree.dir / "web.sock"))
    assert hear(client)["pid"] == tree.pid("web")


def test_a_probe_that_only_connects_to_a_held_socket_draws_a_warning(tree):
    keys = "ready = tcp:8000\nhealth = unix:web.sock"
    tree.write(tree.config, web(tree, "tcp:8000", "unix:web.sock", keys=keys))
    assert tree.run("coppice", "check").stderr.count("Coppice itself holds") == 2
    keys = "ready = tcp:8001\nhealth = http://127.0.0.1:8000/"
    tree.write(tree.config, web(tree, "tcp:8000", keys=keys))
    assert tree.run("coppice", "check").stderr == ""


def test_only_a_stale_socket_is_replaced(tree):
    path = tree.dir / "web.sock"
    tree.write(tree.config, web(tree, "unix:web.sock", keys="umask = 007"))
    with socket.create_server(str(path), family=socket.AF_UNIX):
        assert "cannot listen on unix:" in tree.run("coppice", code=2).stderr
    tree.up()
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    tree.stop()
    path.write_text("precious")
    tree.run("coppice", code=2)
    assert path.read_text() == "precious"


def test_on_demand_starts_at_the_first_connection_and_again_after_a_normal_end(tree):
    port = free_port()
    tree.write("once.py", "import socket\nsocket.socket(fileno=3).accept()[0].sendall(b'7')")
    tree.up(f"""
        [worker:web]
        command = /usr/bin/python3 -S once.py
        listen = tcp:{port}
        on_demand = true
        restart = transient
    """)
    for _ in range(2):
        tree.wait_state("web", "idle")
        assert hear(connect(port)) == 7


def test_a_connection_wakes_an_idle_pool_but_not_a_stopped_one(tree):
    port = free_port()
    tree.up(web(tree, f"tcp:{port}", kind="pool", keys="size = 2\non_demand = true"))
    assert set(tree.states().values()) == {"idle"}
    hear(connect(port))
    assert set(tree.settle().values()) == {"running"}
    tree.ctl("stop", "web")
    with connect(port):
        assert set(tree.settle().values()) == {"stopped"}
