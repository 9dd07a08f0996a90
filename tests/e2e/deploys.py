"""Real servers, unmodified, go through 20 deploys under three kinds of load. `make test-deploys`.

None has a handler for SIGTERM but its own. Each deploy moves a link to a new release, and reloads.
"""

import urllib.request

import pytest
from fronted import QUICK, Load
from harness import BUILD, DEADLINE, free_port

DEPLOYS = 20
LOAD_SECONDS = 600

EXPRESS = {
    "package.json": '{"scripts": {"start": "node server.js"}}',
    "server.js": """
        const express = require('express');
        const app = express();
        app.all('*', express.raw({type: '*/*'}), (request, response) => {
            setTimeout(() => response.send('RELEASE'), 20);
        });
        app.listen(process.env.PORT, '127.0.0.1');
    """,
}
FLASK = {
    "app.py": """
        import time
        from flask import Flask, request

        app = Flask(__name__)

        @app.route("/slow", methods=["GET", "POST"])
        def slow():
            request.get_data()
            time.sleep(0.02)
            return "RELEASE"
    """
}
# wrk takes every reply that has no length for a read error, with or without Coppice.
PHP = {
    "index.php": """
        <?php
        file_get_contents('php://input');
        usleep(20000);
        header('Content-Length: ' . strlen('RELEASE'));
        echo 'RELEASE';
    """
}

GUNICORN = "gunicorn --bind 127.0.0.1:$PORT app:app"
SERVERS = {
    "express": ("npm start", EXPRESS),
    "flask": (GUNICORN, FLASK),
    "flask-threads": (f"{GUNICORN} --threads 4", FLASK),
    "php": ("php -q -S 127.0.0.1:$PORT", PHP),
}


@pytest.mark.timeout(LOAD_SECONDS)
@pytest.mark.parametrize("server", SERVERS)
def test_no_request_fails(tree, server):
    command, files = SERVERS[server]
    port = free_port()
    tree.env.update(
        NODE_PATH=str(BUILD / "servers/node_modules"), npm_config_update_notifier="false"
    )

    def release(number):
        ini = f"[pool:web]\ncommand = {command}\nsize = 2\nport = {port}\nlog = none\n{QUICK}\n"
        for name, text in {**files, "coppice.ini": ini}.items():
            tree.write(f"releases/{number}/{name}", text.replace("RELEASE", str(number)))
        (tree.dir / "next").symlink_to(f"releases/{number}")
        (tree.dir / "next").rename(tree.dir / "current")

    def served():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return int(direct.open(f"http://127.0.0.1:{port}/slow", timeout=DEADLINE).read())

    release(0)
    tree.up(argv=["coppice", tree.dir / "current/coppice.ini"])
    loads = [Load(tree, port, kind, LOAD_SECONDS) for kind in Load.KINDS]
    for number in range(1, DEPLOYS + 1):
        release(number)
        assert tree.ctl("reload").stdout == "roll    web (directory)\nreloaded\n"
        assert [served(), served()] == [number, number]
    for load in loads:
        load.assert_none_failed()
    assert "SIGKILL" not in tree.output()
    print(server, tree.status()["web"]["note"])
