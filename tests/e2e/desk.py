"""A day at the desk with Vite, esbuild and Flask, in tmux. `make test-desk` runs it."""

import re
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, DEADLINE, free_port, wait_for
from tmux import Tmux

APP = """
    from flask import Flask

    app = Flask(__name__)

    @app.get("/")
    def index():
        return "first"

    @app.get("/debug")
    def debug():
        cart = ["apple"]
        breakpoint()
        return " ".join(cart)
"""


def get(port, path="/"):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=DEADLINE) as answer:
            return answer.read().decode()
    except OSError:
        return ""


def test_a_procfile_with_vite_esbuild_and_flask(tree):
    web, api = free_port(), free_port()
    tree.env["PATH"] += f":{BUILD}/desk/node_modules/.bin"
    tree.write("index.html", "<h1>shop</h1>")
    tree.write("client/main.ts", "console.log('one' as string)")
    app = tree.write("server/app.py", APP)
    procfile = f"""
        web: vite --host 127.0.0.1 --port {web} --strictPort
        js: esbuild client/main.ts --outdir=out --watch
        # coppice: watch = **/*.py
        api: {sys.executable} -m flask --app server/app run --port {api}
    """
    tree.write("Procfile", procfile)
    tmux = Tmux(tree)
    log = tmux.open("trap : INT; cd client && coppice", columns=140, rows=100)
    log.expect("VITE v5").expect("build finished").expect(f"Running on http://127.0.0.1:{api}")
    assert "<h1>shop</h1>" in get(web) and get(api) == "first"

    # Each of them colours only what goes to a terminal.
    coloured = log.screen(colours=True)
    assert re.search(r"\x1b\[32m(\x1b\[\d+m)*VITE", coloured)
    assert re.search(r"\x1b\[37m(\x1b\[\d+m)*\[watch\]", coloured)
    assert re.search(r"\x1b\[33m(\x1b\[\d+m)*Press CTRL\+C", coloured)
    top = tmux.open("coppicectl top", columns=140)
    top.expect(f"web .* on 127.0.0.1:{web}").expect(f"api .* on 127.0.0.1:{api}").type("q")

    pids = {name: tree.pid(name) for name in ("web", "js")}
    tree.run("sed", "-i", "s/first/second/", app)
    wait_for(lambda: get(api) == "second", "the edit to be served")
    log.expect("api stopped .*: server/app.py changed")
    tree.write("client/main.ts", "console.log('two' as string)")
    wait_for(lambda: "two" in tree.read("out/main.js"), "esbuild's own rebuild")

    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(get, api, "/debug")
        debugger = tmux.open("coppicectl attach api").expect(r"\(Pdb\)")
        debugger.type("cart.append(str(6 * 7)); print(cart)", "Enter").expect(r"\['apple', '42'\]")
        debugger.type("continue", "Enter")
        assert answer.result() == "apple 42"
    debugger.type("C-]").expect("left with 0")

    assert log.screen().count("api started") == 2
    assert pids == {name: tree.pid(name) for name in pids}
    log.type("C-c").expect("the tree has stopped").expect("left with 0")
    tmux.close()
