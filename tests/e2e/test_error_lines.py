"""The line that names the error is the one that `status` and `why` show."""

import json
import sys
from pathlib import Path

import pytest

CRASHES = Path(__file__).parents[1] / "fixtures/crashes"
NO_FILE = 'Os { code: 2, kind: NotFound, message: "No such file or directory" }'
NIL = "panic: runtime error: invalid memory address or nil pointer dereference"
NUMBER = 'java.lang.NumberFormatException: For input string: "x"'
MAIN = 'Exception in thread "main" '

# The error of each, and then its cause.
RECORDED = {
    "go-deadlock": ["fatal error: all goroutines are asleep - deadlock!"],
    "go-many": ["panic: no database"],
    "go-nil": [NIL],
    "go-run": [NIL],
    "java-cause": [MAIN + "java.lang.IllegalStateException: bad port", "Caused by: " + NUMBER],
    "java-class": [
        "Error: Could not find or load main class Nope",
        "Caused by: java.lang.ClassNotFoundException: Nope",
    ],
    "java-deep": [MAIN + NUMBER],
    "node-cause": ["Error: no database"],
    "node-esm": [
        "Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'nope' imported from /srv/app/b.mjs"
    ],
    "node-heap": ["FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory"],
    "node-listen": ["Error: listen EADDRINUSE: address already in use /srv/app/n.sock"],
    "node-npm": ["Error: Cannot find module 'nope'"],
    "node-npm-script": ['npm error Missing script: "nope"'],
    "node-reject": ["Boom: lost the lock"],
    "node-require": ["Error: Cannot find module 'nope'"],
    "node-string": ["plain string"],
    "node-syntax": ["SyntaxError: Unexpected token ';'"],
    "php-chained": [
        "Fatal error: Uncaught DivisionByZeroError: Division by zero in /srv/app/d.php:1",
        "Next LogicException: bad rate in /srv/app/d.php:1",
    ],
    "php-parse": [
        'PHP Parse error:  syntax error, unexpected token ";" in /srv/app/c.php on line 1'
    ],
    "php-require": [
        "PHP Fatal error:  Uncaught Error: Failed opening required 'nope.php'"
        " (include_path='.:/usr/share/php') in /srv/app/b.php:1"
    ],
    "php-uncaught": ["PHP Fatal error:  Uncaught RuntimeException: no database in /srv/app/a.php:1"],
    "python-chained": ["RuntimeError: bad settings:"],
    "python-group": ["ExceptionGroup: tasks failed (1 sub-exception)", "OSError: disk gone"],
    "python-gunicorn": ["ModuleNotFoundError: No module named 'nope'"],
    "python-import": ["ModuleNotFoundError: No module named 'nope'"],
    "python-syntax": ["SyntaxError: invalid syntax"],
    "ruby-cause": [
        "b.rb:1:in `rescue in go': bad port (RuntimeError)",
        "b.rb:1:in `Integer': invalid value for Integer(): \"x\" (ArgumentError)",
    ],
    "ruby-errno": [
        "d.rb:1:in `initialize': No such file or directory @ rb_sysopen - /nope (Errno::ENOENT)"
    ],
    "ruby-method": ["c.rb:1:in `<main>': undefined method `upcse' for nil:NilClass (NoMethodError)"],
    "ruby-require": [
        "<internal:/usr/lib/ruby/vendor_ruby/rubygems/core_ext/kernel_require.rb>:85:in `require':"
        " cannot load such file -- nope (LoadError)"
    ],
    "ruby-syntax": ["e.rb:2: syntax error, unexpected *"],
    "rust-backtrace": ["assertion `left == right` failed: sizes differ"],
    "rust-result": ["Error: " + NO_FILE],
    "rust-unwrap": ["called `Result::unwrap()` on an `Err` value: " + NO_FILE],
}

SURVIVED = "Error: timeout\n    at poll (/srv/app/a.js:1:1)\n"
WRITTEN = {
    "plain": ("starting\nno such table\n\n", "no such table"),
    "indented": ("usage: app\n  --port N\n", "--port N"),
    "later-complaint": (SURVIVED + "cannot open the database\n", "cannot open the database"),
    "much-later": (SURVIVED + "served a request\n" * 20 + "bye\n", "bye"),
    "coloured": ("\x1b[31mTypeError\x1b[0m: x\r\n    at f (a.js:1:1)\r\n", "TypeError: x"),
    "own-class": (
        SURVIVED + 'Traceback (most recent call last):\n  File "a.py", line 1\napp.Gone: away\n',
        "app.Gone: away",
    ),
    "emitted": (
        "TypeError: x\n    at a.js:1:1\nEmitted 'error' event at:\n    at a.js:2:1\n",
        "TypeError: x",
    ),
    "java-option": (
        "Invalid maximum heap size: -Xmx1q\nError: Could not create the Java Virtual Machine.\n"
        "Error: A fatal exception has occurred. Program will exit.\n",
        "Invalid maximum heap size: -Xmx1q",
    ),
    "perl": (
        "Can't locate A.pm in @INC\nBEGIN failed--compilation aborted at -e line 1.\n",
        "Can't locate A.pm in @INC",
    ),
    "long-lines": ("Error: big\n" + f"    at {'x' * 3000}\n" * 3, "Error: big"),
}


def crash(tree, outputs):
    """Has one worker print each output and fail. Returns what `status` says of each."""
    for name, output in outputs.items():
        (tree.dir / name).write_bytes(output.encode())
    worker = "[worker:{0}]\nshell = cat {0}; exit 1\nrestart = temporary\nlog = none\n"
    tree.up("".join(map(worker.format, outputs)))
    for name in outputs:
        tree.wait_state(name, "failed")
    return {name: tree.status()[name]["note"].removeprefix("exit 1: ") for name in outputs}


@pytest.mark.parametrize("before", ["", "starting\n" + SURVIVED + "listening\n"])
def test_recorded_crashes(tree, before):
    notes = crash(tree, {path.stem: before + path.read_text() for path in CRASHES.iterdir()})
    assert notes == {name: "; ".join(lines) for name, lines in RECORDED.items()}
    for name, lines in RECORDED.items():
        (end,) = json.loads(tree.ctl("why", name, "--json").stdout)["ends"]
        assert end["error_line"] == notes[name]
        assert end["lines"][-1] == (CRASHES / f"{name}.txt").read_text().splitlines()[-1]
        assert all(line in "\n".join(end["lines"]) for line in lines), end["lines"]


def test_other_output(tree):
    notes = crash(tree, {name: output for name, (output, _) in WRITTEN.items()})
    assert notes == {name: line for name, (_, line) in WRITTEN.items()}


def test_an_error_that_was_survived_is_not_blamed(tree):
    tree.write("a", SURVIVED)
    tree.start("""
        [worker:a]
        shell = cat a; until [ -e go ]; do sleep .05; done; sleep 1.1; echo bye; exit 1
        restart = temporary
        """)
    tree.wait_output("at poll")
    tree.write("go", "")
    tree.wait_state("a", "failed")
    assert tree.status()["a"]["note"].endswith(": bye")


@pytest.mark.parametrize(
    "command, error",
    [
        ("node a.js", "Error: Cannot find module 'nope'"),
        ("npm start --no-update-notifier", "Error: Cannot find module 'nope'"),
        (f"{sys.executable} -c 'import nope'", "ModuleNotFoundError: No module named 'nope'"),
    ],
    ids=["node", "npm", "python"],
)
def test_real_programs(tree, command, error):
    tree.write("a.js", 'require("nope")')
    tree.write("package.json", '{"scripts": {"start": "node a.js"}}')
    tree.start(f"[worker:a]\ncommand = {command}\nrestart = temporary\n").wait_state("a", "failed")
    assert error in tree.ctl("status", code=3).stdout
    assert f"| {error}\n" in tree.ctl("why", "a").stdout


def test_an_older_run_shows_its_error_too(tree):
    tree.write("a", (CRASHES / "java-deep.txt").read_text())
    tree.start("[worker:a]\nshell = cat a; exit 1\nrestart = temporary\n").wait_state("a", "failed")
    tree.write("a", "different\n")
    tree.ctl("start", "a", code=None)
    tree.wait_state("a", "failed")
    assert f"| {MAIN}{NUMBER}\n" in tree.ctl("why", "a").stdout
