"""coppice.py and coppice.js, as applications use them."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import wait_for
from pools import pool

WORKERS = Path(__file__).parents[2] / "workers"
WORK = """
    import os, time
    def work(text):
        if text == "bad":
            raise ValueError("no good")
        if text.startswith("touch "):
            open(text[6:], "w").close()
        while text == "wait" and not os.path.exists("open"):
            time.sleep(0.002)
        return text.upper()
"""
HEADS = {
    "py": """
import coppice, itertools, os, subprocess
def fault(action):
    try:
        action()
    except coppice.Error as error:
        return error.fault
""",
    "mjs": """
import {call, cast, map, Client, CoppiceError} from "coppice";
import assert from "node:assert/strict";
import {execSync} from "node:child_process";
const fault = promise => promise.then(() => null, error => error.fault);
async function all(replies) {
    const list = [];
    for await (const reply of replies) list.push(reply);
    return list;
}
""",
}


@pytest.fixture(params=HEADS)
def run(request, tree):
    """Runs the script of one language, beside a copy of its client."""
    tree.write("work.py", WORK)
    shutil.copy(WORKERS / "python/coppice.py", tree.dir)
    shutil.copytree(WORKERS / "node", tree.dir / "node_modules/coppice")

    def run(**scripts):
        file = tree.write(f"app.{request.param}", scripts[request.param])
        file.write_text(HEADS[request.param] + file.read_text())
        tree.run(sys.executable if request.param == "py" else "node", file)

    return run


def test_call_and_cast(tree, run):
    tree.up(pool(function="work.py:work"))
    run(
        py="""
            assert coppice.call("p", "é\\nx") == "É\\nX"
            assert coppice.call("p", b"a\\xff") == b"A\\xff"
            assert coppice.call("p", "x" * (16 << 20)) == "X" * (16 << 20)
            assert fault(lambda: coppice.call("p", "x" * (16 << 20) + "x")) == "invalid"
            assert fault(lambda: coppice.call("p", "bad")) == "refused"
            assert fault(lambda: coppice.cast("nobody", "x")) == "unknown_name"
            assert coppice.cast("p", "touch cast") is None
        """,
        mjs="""
            assert.equal(await call("p", "é\\nx"), "É\\nX");
            assert.deepEqual(await call("p", Buffer.from([97, 255])), Buffer.from([65, 255]));
            assert(await call("p", "x".repeat(16 << 20)) == "X".repeat(16 << 20));
            assert.equal(await fault(call("p", "x".repeat(16 << 20) + "x")), "invalid");
            assert.equal(await fault(call("p", "bad")), "refused");
            assert.equal(await fault(cast("nobody", "x")), "unknown_name");
            assert.equal(await cast("p", "touch cast"), undefined);
        """,
    )
    wait_for((tree.dir / "cast").exists)


def test_map_keeps_order_and_takes_endless_input(tree, run):
    tree.up(pool(function="work.py:work", size=3, window=4, mailbox=2))
    run(
        py="""
            jobs = [f"x{n}" * (n % 50) for n in range(5000)]
            assert list(coppice.map("p", jobs)) == [job.upper() for job in jobs]
            assert list(coppice.map("p", [])) == []
            a, bad, c = coppice.map("p", ["a", "bad", b"c"], return_errors=True)
            assert (a, bad.fault, c) == ("A", "refused", b"C") and "no good" in str(bad)
            assert fault(lambda: list(coppice.map("p", ["a", "bad", "c"]))) == "refused"
            endless = coppice.map("p", (f"x{n}" for n in itertools.count()), in_flight=8)
            assert list(itertools.islice(endless, 99))[-1] == "X98"
            assert coppice.call("p", "after") == "AFTER"
        """,
        mjs="""
            const jobs = Array.from({length: 5000}, (_, n) => `x${n}`.repeat(n % 50));
            assert.deepEqual(await all(map("p", jobs)), jobs.map(job => job.toUpperCase()));
            assert.deepEqual(await all(map("p", [])), []);
            const [a, bad, c] = await all(map("p", ["a", "bad", "c"], {returnErrors: true}));
            assert.deepEqual([a, bad instanceof CoppiceError, c], ["A", true, "C"]);
            assert.equal(await fault(all(map("p", ["a", "bad", "c"]))), "refused");
            async function* count() { for (let n = 0;; n++) yield `x${n}`; }
            for await (const reply of map("p", count(), {inFlight: 8})) if (reply == "X98") break;
            function* broken() { yield "a"; throw new Error("source"); }
            await assert.rejects(all(map("p", broken())), /source/);
        """,
    )


def test_calls_at_once_get_their_own_replies(tree, run):
    tree.up(pool(function="work.py:work", size=3))
    run(
        py="""
            import concurrent.futures as futures
            jobs = [f"x{n}" for n in range(1000)]
            for executor in futures.ThreadPoolExecutor, futures.ProcessPoolExecutor:
                def ask(job):
                    return coppice.call("p", job)
                with executor(4) as many:
                    assert list(many.map(ask, jobs)) == [job.upper() for job in jobs]
        """,
        mjs="""
            const jobs = Array.from({length: 5000}, (_, n) => `x${n}`);
            const replies = await Promise.all(jobs.map(job => call("p", job)));
            assert.deepEqual(replies, jobs.map(job => job.toUpperCase()));
        """,
    )


def test_a_call_that_runs_out_of_time_is_withdrawn(tree, run):
    tree.up(pool(function="work.py:work"))
    tree.ctl("cast", "p", "wait")
    run(
        py="""assert fault(lambda: coppice.call("p", "touch late", timeout=0.2)) == "deadline" """,
        mjs="""assert.equal(await fault(call("p", "touch late", {timeout: 200})), "deadline");""",
    )
    tree.write("open", "")
    assert tree.ctl("call", "p", "x").stdout == "X\n"
    assert not (tree.dir / "late").exists()


def test_a_tree_is_found_by_its_file_or_socket_until_it_ends(tree, run):
    deep = tree.dir / ("d" * 120)
    deep.mkdir()
    tree.up(pool(function="work.py:work"))
    (deep / "s").symlink_to(tree.socket)
    run(
        py=f"""
            assert coppice.Client(socket="{deep}/s").call("p", "x") == "X"
            os.environ.pop("COPPICE_SOCKET", None)
            assert coppice.call("p", "x") == "X"
            assert coppice.Client(config="{tree.config}").call("p", "x") == "X"
            assert fault(lambda: coppice.Client(config="other.ini").call("p", "x")) == "connection"
            subprocess.run(["coppicectl", "shutdown"], check=True)
            assert fault(lambda: coppice.call("p", "x")) == "connection"
        """,
        mjs=f"""
            assert.equal(await new Client({{socket: "{deep}/s"}}).call("p", "x"), "X");
            delete process.env.COPPICE_SOCKET;
            assert.equal(await call("p", "x"), "X");
            assert.equal(await new Client({{config: "{tree.config}"}}).call("p", "x"), "X");
            assert.equal(await fault(new Client({{config: "other.ini"}}).call("p", "x")), "connection");
            execSync("coppicectl shutdown");
            assert.equal(await fault(call("p", "x")), "connection");
        """,
    )


def test_pip_installs_the_python_client_with_its_types(tree):
    tree.up(pool(command="cat"))
    tree.run(sys.executable, "-m", "pip", "install", "--no-index", "-t", "site", WORKERS / "python")
    assert (tree.dir / "site/coppice/py.typed").exists()
    script = "import sys; sys.path.append('site'); import coppice; print(coppice.call('p', 'x'))"
    assert tree.run(sys.executable, "-c", script).stdout == "x\n"


def test_npm_installs_the_javascript_client_with_its_types(tree):
    tree.up(pool(command="cat"))
    tree.write("package.json", "{}")
    options = "--offline --install-links --no-audit --no-update-notifier --cache=cache".split()
    tree.run("npm", "install", *options, WORKERS / "node")
    assert (tree.dir / "node_modules/coppice/coppice.d.ts").exists()
    script = "require('coppice').call('p', 'x').then(console.log)"
    assert tree.run("node", "-e", script).stdout == "x\n"
