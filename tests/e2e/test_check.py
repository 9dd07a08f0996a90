"""`coppice check`, and configs that span files."""

import json
import os
import re

import pytest
from harness import BUILD, wait_for


def check(tree, *arguments, **options):
    return tree.run("coppice", "check", *arguments, **options)


def processes(tree, *arguments):
    report = json.loads(check(tree, "--json", *arguments).stdout)
    return {process.pop("name"): process for process in report["processes"]}


def test_a_valid_file_starts_nothing(tree):
    tree.write("coppice.ini", "[worker:a]\ncommand = touch started\nlog = a.log")
    result = check(tree)
    assert (result.stdout, result.stderr) == ("coppice.ini: ok, 1 worker\n", "")
    assert os.listdir(tree.dir) == ["coppice.ini"]


@pytest.mark.parametrize("command", [("coppice", "check"), ("coppice",)])
def test_every_error_comes_at_once_with_its_line_and_the_likely_word(tree, command):
    tree.write(
        "app.ini",
        """
        [wroker:web]
        command = touch started
        restrat = transient
        requires = dbb

        [worker:db]
        command = a | b
        """,
    )
    result = tree.run(*command, "app.ini", code=2)
    lines = [line for line in result.stderr.splitlines() if "app.ini:" in line]
    expected = [(1, "[worker:web]?"), (3, '"restart"?'), (4, '"db"?'), (7, "`shell = ...`")]
    assert len(lines) == len(expected)
    for line, (number, remedy) in zip(lines, expected):
        assert f"app.ini:{number}: " in line and remedy in line
    assert not (tree.dir / "started").exists()


def test_what_this_machine_lacks_is_a_warning(tree):
    tree.write("script", "")
    tree.write("local", "#!/bin/sh\n", mode=0o755)
    tree.write(
        "coppice.ini",
        """
        [worker:a]
        command = no-such-program
        directory = nowhere
        user = no-such-user
        [worker:b]
        command = ./script
        health = exec:local
        [worker:found]
        command = local
        env = PATH=.
        [worker:quoted]
        command = "sleep 1"
        """,
    )
    result = check(tree)
    assert re.findall(r"coppice.ini:(\d+): warning", result.stderr) == "2 3 4 6 7 12".split()
    for remedy in "chmod +x", "put ./ before it", "remove the quotes":
        assert remedy in result.stderr
    assert "6 warnings" in result.stdout


def test_json_gives_each_process_as_it_would_start(tree):
    tree.env["GREETING"] = "good day"
    tree.write(".env", b"\xef\xbb\xbfexport A='from file'\r\nB=overridden\r\n")
    tree.write(
        "coppice.ini",
        """
        [group:g]
        autostart = no
        [pool:p]
        group = g
        size = 2
        command = echo $GREETING $A $COPPICE_INSTANCE
        env = B=$A
        env_file = .env
        directory = /
        user = 12345
        restart = transient
        """,
    )
    found = processes(tree)
    assert list(found) == ["p.1", "p.2"]
    assert found["p.2"] == {
        "group": "p",
        "argv": ["echo", "good day", "from file", "2"],
        "env": {"A": "from file", "B": "from file"},
        "directory": "/",
        "user": "12345",
        "autostart": False,
        "restart": "transient",
    }


def test_env_values_reach_the_process_byte_for_byte(tree):
    tree.write("my vars.env", 'KEY="line one\nline two"\nURL=http://u:p@h/?a=1#b # comment')
    tree.launch(
        r"""
        [worker:a]
        shell = env -0 > part; mv part seen; exec sleep 60
        env = A=a@b,c=d%e#f;g B="x # y ; z" C='"$q"' D= E=é\ 日本
        env_file = my vars.env
        """
    )
    seen = wait_for(lambda: tree.read("seen"), "the environment").split("\0")
    expected = {"A=a@b,c=d%e#f;g", "B=x # y ; z", 'C="$q"', "D=", "E=é 日本"}
    assert expected | {"KEY=line one\nline two", "URL=http://u:p@h/?a=1#b"} <= set(seen)


def test_a_bad_env_file_gives_its_line_but_not_its_secrets(tree):
    tree.write(".env", "A=1\nhunter2\nB='hunter2' x\nC=\"hunter2\n")
    tree.write("coppice.ini", "[worker:a]\ncommand = true\nenv_file = .env")
    errors = check(tree, code=2).stderr
    assert re.findall(r"\.env:(\d+): ", errors) == ["2", "3", "4"]
    assert "hunter2" not in errors


def test_includes_are_sorted_read_once_and_relative_to_themselves(tree):
    main = "[supervisor]\ninclude = conf d/*.ini\ninclude = *.ini, none/*\n[worker:z]\nshell = :"
    tree.write("a [1]/coppice.ini", main)
    for name in "b", "10", "a":
        tree.write(f"a [1]/conf d/{name}.ini", f"[worker:{name}]\nshell = :")
    found = processes(tree, "a [1]/coppice.ini")
    assert list(found) == ["z", "10", "a", "b"]
    assert found["a"]["directory"] == str(tree.dir / "a [1]/conf d")


def test_errors_in_included_files_name_those_files(tree):
    tree.write("coppice.ini", "[supervisor]\ninclude = conf.d/*.ini missing.ini\n[group:a]")
    tree.write("conf.d/a.ini", "[group:a]\n[supervisor]\ninclude = *.ini")
    errors = check(tree, code=2).stderr
    assert 'coppice.ini:2: include: there is no file "missing.ini"' in errors
    assert 'conf.d/a.ini:1: the name "a" is already taken by the group at coppice.ini:3' in errors
    assert "conf.d/a.ini:3: include: an included file cannot include more" in errors


@pytest.mark.parametrize("changed", ["coppice.ini", "conf.d/a.ini", "conf.d/new.ini", ".env"])
def test_status_notices_a_change_to_any_file_that_was_read(tree, changed):
    tree.write(".env", "A=1\n")
    tree.write("conf.d/a.ini", "[worker:a]\ncommand = dummy\n")
    tree.up("[supervisor]\ninclude = conf.d/*.ini\nenv_file = .env\n")
    assert "reload" not in tree.ctl("status").stdout
    addition = "B=2\n" if changed == ".env" else "[worker:b]\ncommand = dummy\n"
    tree.write(changed, tree.read(changed) + addition)
    assert "reload" in tree.ctl("status").stdout


def test_print_tidies_and_merges_without_changing_the_meaning(tree):
    tree.write("conf.d/b.ini", "[worker:b]\nshell = echo $HOME ; true\nenv_file = .env")
    tree.write("conf.d/.env", "B=1")
    tree.write(
        "coppice.ini",
        b"[Supervisor]\r\ninclude=conf.d/*.ini\r\n# The site\r\n  [ WORKER : a ]\r\n"
        b"\tCommand: echo \\\r\n  ${PORT:-80} ; why\r\nStop-Timeout=5",
    )
    printed = check(tree, "--print").stdout
    assert printed == (
        "[supervisor]\n\n# The site\n[worker:a]\ncommand = echo ${PORT:-80}  ; why\n"
        "stop_timeout = 5\n\n"
        "[worker:b]\nrelative_to = conf.d\nshell = echo $HOME ; true\nenv_file = .env\n"
    )
    tree.write("printed.ini", printed)
    assert processes(tree, "printed.ini") == processes(tree)
    assert check(tree, "--print", "printed.ini").stdout == printed


@pytest.mark.parametrize(
    "contents, cause",
    [
        ("[worker:a]\ncommand = true".encode("utf-16"), "UTF-16"),
        ("[worker:a]\ncommand = true".encode("utf-16-le"), "NUL byte"),
        ("[worker:a]\ncommand = café".encode("latin-1"), ":2: this line is not UTF-8"),
        (b"# nothing yet\n", "no sections"),
        (b"\n" * (17 << 20), "limit of 16 MB"),
    ],
    ids=["utf-16", "utf-16-le", "latin-1", "empty", "huge"],
)
def test_what_is_no_config_is_refused_with_the_cause(tree, contents, cause):
    tree.write("coppice.ini", contents)
    assert cause in check(tree, code=2).stderr


def test_only_regular_files_are_read(tree):
    os.mkfifo(tree.dir / "fifo")
    assert "not a regular file" in check(tree, "fifo", code=2).stderr
    assert "is a directory" in check(tree, ".", code=2).stderr
    assert "coppice.ini: cannot read this file: No such file" in check(tree, "coppice.ini", code=2).stderr


def test_usage(tree):
    assert "--print" in check(tree, "--help").stdout
    for arguments in ["--nope"], ["--print", "--json"], ["a.ini", "b.ini"]:
        assert "--help" in check(tree, *arguments, code=2).stderr


def test_output_that_cannot_be_written_is_a_failure(tree):
    tree.write("coppice.ini", "[worker:a]\ncommand = true")
    with open("/dev/full", "w") as full:
        assert "cannot write" in check(tree, "--print", stdout=full, code=1).stderr


def test_with_no_path_it_looks_where_a_start_would(tree):
    if not os.access("/usr/sbin/nologin", os.X_OK):
        pytest.skip("needs /usr/sbin/nologin")
    tree.write("coppice.ini", "[worker:a]\ncommand = nologin")
    result = tree.run(BUILD / "coppice", "check", env={})
    assert result.stderr == ""
