"""Pools whose work is a Python or JavaScript function."""

import json
import sys

import pytest
from harness import ROOT, wait_for
from pools import Background, dead_letters, map_lines, pool, routees, wait_load

LARGEST = 16 << 20
WORK = {
    "py": """
        import os, time
        def work(text):
            print("chatter", end="")
            if text == "throw":
                raise ValueError("no good")
            if text == "die":
                os._exit(3)
            while text.startswith("wait ") and not os.path.exists(text[5:]):
                time.sleep(0.002)
            results = {"object": {"é": [1, None]}, "nothing": None, "bytes": b"\\xff\\x00"}
            results |= {"huge": "x" * (17 << 20) if text == "huge" else "", "odd": work}
            return results.get(text, text.upper())
    """,
    "js": """
        const fs = require("fs");
        exports.work = text => {
            process.stdout.write("chatter");
            if (text == "throw") throw new RangeError("no good");
            if (text == "die") process.exit(3);
            while (text.startsWith("wait ") && !fs.existsSync(text.slice(5)))
                Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
            if (text == "huge") return "x".repeat(17 << 20);
            const results = {object: {é: [1, null]}, nothing: undefined, odd: 1n};
            if (text == "bytes") return Buffer.from([255, 0]);
            return text in results ? results[text] : text.toUpperCase();
        };
    """,
}


@pytest.fixture(params=WORK)
def work(request, tree):
    tree.write(f"work.{request.param}", WORK[request.param])
    return f"work.{request.param}:work"


def test_a_function_turns_any_text_into_its_reply(tree, work):
    tree.up(f"[pool:p]\nfunction = {work}\n")
    for text in "é", "", "a\nb\rc\td\0e", "\ufeffx", "x" * LARGEST:
        reply = tree.ctl("call", "--raw", "p", input=text.encode()).stdout
        assert reply == text.upper().encode()
    replies = tree.ctl("map", "p", input=b"object\nnothing\nbytes\n").stdout
    assert replies == '{"é":[1,null]}\nnull\n'.encode() + b"\xff\x00\n"
    tree.stop()
    tree.wait_output("chatter")


def test_an_exception_fails_its_message_alone_with_a_traceback(tree, work):
    tree.up(pool(function=work, window=8, retries=2))
    first, *rest = tree.ctl("call", "p", "throw", code=1).stderr.splitlines()
    assert first.endswith("Error: no good")
    assert work.partition(":")[0] in "".join(rest)
    assert "<string>" not in "".join(rest) and "eval" not in "".join(rest)
    jobs = ["a", "throw", "huge", "odd", "b"]
    assert map_lines(tree, "p", jobs, code=1) == ["A", "", "", "", "B"]
    letters = dead_letters(tree)
    assert [(dead["fault"], dead["attempts"]) for dead in letters] == [("refused", 1)] * 4
    assert "Error: no good\n " in tree.ctl("dead-letters").stdout
    assert tree.status()["p.1"]["restarts"] == 0
    assert "exit 3" in tree.ctl("call", "p", "die", code=1).stderr


def test_a_slow_job_does_not_hold_up_the_reply_before_it(tree, work):
    tree.up(pool(function=work, window=8))
    job = Background(tree, "map", "p", messages=["a", "b", "c", "wait open"])
    wait_for(lambda: routees(tree)["messages"]["replied"] == 3)
    tree.write("open", "")
    assert job.finish() == ["A", "B", "C", "WAIT OPEN"]


def test_bytes_that_are_not_utf8_are_never_changed(tree, work):
    tree.up(pool(function=work))
    if ".py" in work:
        assert tree.ctl("call", "p", input=b"a\xff").stdout == b"A\xff\n"
    else:
        assert b"not UTF-8" in tree.ctl("call", "p", input=b"a\xff", code=1).stderr


MEETINGS = {
    "meet.py": """
        import asyncio
        arrived = []
        async def meet(text):
            arrived.append(text)
            while len(arrived) < 3:
                await asyncio.sleep(0.002)
            if text == "bad":
                raise asyncio.CancelledError()
            return text * 2
    """,
    "meet.mjs": """
        import {setTimeout} from "node:timers/promises";
        const arrived = await Promise.resolve([]);
        export async function meet(text) {
            for (arrived.push(text); arrived.length < 3;) await setTimeout(2);
            if (text == "bad") throw undefined;
            return text + text;
        }
    """,
}


@pytest.mark.parametrize("file", MEETINGS)
def test_an_async_function_works_on_its_whole_window_at_once(tree, file):
    tree.write(file, MEETINGS[file])
    tree.up(pool(function=f"{file}:meet", window=3))
    assert map_lines(tree, "p", ["a", "bad", "c", "d"], code=1) == ["aa", "", "cc", "dd"]


SHAPES = {
    "a b/sibling.py:run": {
        "a b/sibling.py": "import helper\nrun = helper.run\nassert __name__ == 'sibling'",
        "a b/helper.py": "def run(text): return 'ok'",
    },
    "shop/jobs/tasks.py:Model.run": {
        "shop/__init__.py": "word = 'ok'",
        "shop/jobs/__init__.py": "",
        "shop/jobs/tasks.py": "from .. import word\nclass Model: run = lambda text: word",
    },
    "saved.py:run": {"saved.py": b"\xef\xbb\xbfdef run(text):\r\n    return 'ok'\r\n"},
    "wrapped.py:run": {"wrapped.py": "async def ok(): return 'ok'\nrun = lambda text: ok()"},
    "forks.py:run": {
        "forks.py": """
            import multiprocessing
            def same(text): return text
            def run(text):
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    return pool.apply(same, ["ok"])
        """
    },
    "whole.cjs:default": {"whole.cjs": "module.exports = () => 'ok';"},
    "made.js:run": {"made.js": "module.exports = new class { word = 'ok'; run() { return this.word } };"},
    "a #1/esm.js:default": {
        "a #1/package.json": '{"type": "module"}',
        "a #1/esm.js": "export default () => 'ok';",
    },
}


@pytest.mark.parametrize("function", SHAPES)
def test_files_are_loaded_as_people_write_them(tree, function):
    for name, text in SHAPES[function].items():
        (tree.dir / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        tree.write(f"app/{name}", text)
    tree.up(pool(function=f'"{function}"', directory="app"))
    assert tree.ctl("call", "p", "x").stdout == "ok\n"


LOADING = {
    "slow.py": "import os, time\nprint('loading')\nwhile not os.path.exists('open'): time.sleep(0.002)\nrun = str",
    "slow.mjs": """
        import fs from "node:fs";
        console.log("loading");
        while (!fs.existsSync("open")) await new Promise(go => setTimeout(go, 2));
        export const run = String;
    """,
}


@pytest.mark.parametrize("file", LOADING)
def test_a_pool_is_ready_only_once_its_file_has_loaded(tree, file):
    tree.write(file, LOADING[file])
    tree.start(pool(function=f"{file}:run"))
    tree.wait_output("loading")
    job = Background(tree, "call", "p", "x")
    wait_load(tree, queued=1)
    assert tree.status()["p.1"]["state"] == "starting"
    tree.write("open", "")
    assert job.finish() == ["x"]


@pytest.mark.parametrize(
    "file, text, complaint",
    [
        ("a.py", "import no_such_module", "No module named 'no_such_module'"),
        ("a.py", "def run(:", "SyntaxError"),
        ("a.py", "run = 1", "has no function named run"),
        ("a.js", "require('no-such-module')", "Cannot find module 'no-such-module'"),
        ("a.js", "\nexports.run = (", "a.js:2"),
        ("a.js", "function run() {}", "exports no function named run"),
    ],
)
def test_a_file_that_cannot_load_fails_the_start_with_its_cause(tree, file, text, complaint):
    (tree.dir / file).write_text(text)
    tree.up(pool(function=f"{file}:run", autostart="false", restart="temporary"))
    tree.ctl("start", "p", code=1)
    tree.wait_output(complaint)


def test_a_restart_and_a_reload_take_up_new_code(tree):
    tree.write("a.py", "run = lambda text: 'v1'")
    tree.up(pool(function="a.py:run"))
    tree.write("a.py", "run = lambda text: 'v2'\nother = lambda text: 'v3'")
    tree.ctl("restart", "p")
    assert tree.ctl("call", "p", "x").stdout == "v2\n"
    tree.write(tree.config, pool(function="a.py:other"))
    tree.ctl("reload")
    assert tree.ctl("call", "p", "x").stdout == "v3\n"


def test_a_reload_to_a_missing_file_harms_nothing(tree):
    tree.write("a.py", "run = str")
    tree.up(pool(function="a.py:run"))
    tree.write(tree.config, pool(function="b.py:run"))
    assert "function: there is no file" in tree.run("coppice", "check").stderr
    assert "b.py" in tree.ctl("reload", code=1).stderr
    assert tree.ctl("call", "p", "x").stdout == "x\n"


def test_the_javascript_example(tree):
    tree.up(pool(function=f"{ROOT}/workers/examples/sizes.mjs:measure", window=16))
    sizes = json.loads(tree.ctl("call", "p", tree.write("zeros", bytes(5000))).stdout)
    assert sizes["gzipped"] < sizes["size"] == 5000


def test_a_javascript_result_never_loses_its_contents(tree):
    tree.write("a.js", "exports.run = text => eval(text);")
    tree.up(pool(function="a.js:run"))
    kept = {
        "new Map([['a', new Set([1, 2])], [3, {}]])": {"a": [1, 2], "3": {}},
        "[new Date(0), null, Object.create(null)]": ["1970-01-01T00:00:00.000Z", None, {}],
    }
    for source, value in kept.items():
        assert json.loads(tree.ctl("call", "p", source).stdout) == value
    lost = {
        "[Promise.resolve(1)]": "Promise",
        "(function* () { yield 1; })()": "Generator",
        "new Map([[{}, 1]])": "keys are objects",
    }
    for source, word in lost.items():
        assert word in tree.ctl("call", "p", source, code=1).stderr


def test_command_names_the_interpreter_and_the_carrier_leaves_no_trace(tree):
    tree.write("a.py", """
        import os, sys
        def run(text):
            return [sys.flags.optimize, sys.flags.no_site, "COPPICE_CARRIER" in os.environ]
    """)
    tree.up(f"[worker:w]\nfunction = a.py:run\ncommand = {sys.executable} -OO -S\n")
    assert json.loads(tree.ctl("call", "w", "x").stdout) == [2, 1, False]


def test_a_function_can_call_another_pool_with_nothing_installed(tree, work):
    tree.write("front.py", "import coppice\nrun = lambda text: coppice.call('p', text) + '!'")
    tree.up(pool(function=work) + pool("front", function="front.py:run"))
    assert tree.ctl("call", "front", "x").stdout == "X!\n"


@pytest.mark.parametrize("key", ["routing = balancing", "serve = unix:p.sock"])
def test_a_pool_that_does_not_say_how_it_talks_is_offered_the_choices(tree, key):
    tree.write(tree.config, f"[pool:p]\ncommand = cat\n{key}\nwindow = 2\n")
    first, *choices = tree.run("coppice", "check", code=2).stderr.splitlines()
    assert "coppice.ini:3: " in first
    starts = [" ".join(line.split()[:3]) for line in choices[:3]]
    assert starts == ["function = FILE:NAME", "protocol = json", "protocol = lines"]
