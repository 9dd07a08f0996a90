"""What users have from release 0.1.0 keeps working. `make test-release` builds that release."""

import contextlib
import re
import shutil
import sqlite3

import pytest
from harness import BUILD

RELEASED = BUILD / "released"
OLD = RELEASED / "build"

COUNTERS = """
    [pool:counter]
    command = {}/examples/counter
    protocol = library
    routing = consistent_hash
    size = 3
    window = 64
    state = counts.db
"""


def documents(tree):
    with contextlib.closing(sqlite3.connect(tree.dir / "counts.db")) as db:
        return sorted(db.execute("SELECT * FROM documents"))


def ask(tree, ctl, body, keys):
    lines = "".join(f"{key}\t{body}\n" for key in keys)
    return tree.run(ctl, "map", "counter", input=lines).stdout.split()


@pytest.mark.parametrize("was_killed", [False, True])
def test_its_state_file_opens_whole(tree, was_killed):
    keys = [f"key {i} é" for i in range(300)]
    tree.up(COUNTERS.format(OLD), argv=[OLD / "coppice", tree.config])
    ask(tree, OLD / "coppicectl", "add", keys + keys[::3])
    # After a kill, the last updates are still in the write-ahead log.
    tree.process.kill() if was_killed else tree.process.terminate()
    tree.wait_exit()

    tree.up(COUNTERS.format(BUILD))
    assert ask(tree, "coppicectl", "get", keys) == ["1" if i % 3 else "2" for i in range(300)]
    assert ask(tree, "coppicectl", "add", keys[:2]) == ["3", "2"]
    assert len(documents(tree)) == 300


def test_its_library_workers_serve_and_outlive_the_supervisor(tree):
    tree.up(COUNTERS.format(OLD) + f"    [pool:echo]\n    command = {OLD}/examples/echo\n"
            "    protocol = library\n    routing = round_robin\n")
    pids = [tree.pid(f"counter.{i}") for i in (1, 2, 3)]
    for count, change in enumerate([lambda: None, lambda: tree.ctl("upgrade"), tree.crash], 1):
        change()
        assert ask(tree, "coppicectl", "add", "abcdef") == [str(count)] * 6
        assert tree.ctl("call", "echo", "hello").stdout == "hello\n"
    assert [tree.pid(f"counter.{i}") for i in (1, 2, 3)] == pids


def test_its_coppicectl_drives_this_daemon(tree):
    tree.up("[supervisor]\nmin_uptime = 0\n[worker:a]\ncommand = dummy\nready = notify")
    pid = tree.pid("a")
    assert "running" in tree.run(OLD / "coppicectl", "status").stdout
    tree.run(OLD / "coppicectl", "restart", "a")
    assert tree.pid("a") != pid


def documented_configs():
    for page in sorted([RELEASED / "README.md", *RELEASED.glob("docs/*.md")]):
        for number, text in enumerate(re.findall(r"```ini\n(.*?)```", page.read_text(), re.S), 1):
            yield pytest.param(text, id=f"{page.stem}-{number}")
    for path in sorted(RELEASED.glob("etc/**/*.ini")):
        yield pytest.param(path.read_text(), id=str(path.relative_to(RELEASED)))


def with_upgrade_steps(text):
    """The one step of the changelog that a config can need in order to load."""
    sections = re.split(r"(?m)^(?=\[)", text)
    for index, section in enumerate(sections):
        takes_messages = re.search(r"(?m)^(routing|serve) *=", section)
        if section.startswith("[pool:") and takes_messages and "protocol" not in section:
            sections[index] = section.replace("\n", "\nprotocol = lines\n", 1)
    return "".join(sections)


@pytest.mark.parametrize("text", documented_configs())
def test_its_documented_configs_load(tree, text):
    shutil.copytree(RELEASED / "etc/stack", tree.dir, dirs_exist_ok=True)
    for files in re.findall(r"(?m)^env_file *= *([^;#\n]*)", text):
        for name in re.findall(r"[^\s,/]+(?:,|\s*$)", files):
            tree.write(name.strip(", "), "")
    tree.write(tree.config, text)
    was = tree.run(OLD / "coppice", "check", code=None)
    tree.write(tree.config, with_upgrade_steps(text))
    now = tree.run("coppice", "check", code=None)
    # An excerpt that names a section it does not show was refused then too, and for no other cause.
    assert (now.returncode, now.stderr.count("error:")) == (was.returncode, was.stderr.count("error:"))
