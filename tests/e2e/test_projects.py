"""Finding the file, --only, --env-file, and `coppicectl run`."""

import os
import pwd

import pytest
from harness import needs_root, sketch, wait_for

SHOW = 'echo "$A,$B,$C"'


@pytest.fixture
def below(tree):
    """A directory two below the project's, with no hint of a tree in the environment."""
    tree.env.pop("COPPICE_SOCKET")
    (tree.dir / "src/deep").mkdir(parents=True)
    return tree.dir / "src/deep"


def start(tree, *arguments, cwd=None):
    tree.launch(argv=["coppice", *arguments], cwd=cwd or tree.dir)
    wait_for(lambda: tree.ctl("pid", code=None).stdout == f"{tree.process.pid}\n", "the tree")


def running(tree):
    return {name for name, state in tree.settle().items() if state == "running"}


def test_the_nearest_file_is_found_in_order_of_preference(tree, below):
    def found():
        return tree.run("coppice", "check", cwd=below).stdout.partition(":")[0]

    for command in ["coppice"], ["coppice", "check"]:
        assert "Procfile.dev or Procfile" in tree.run(*command, cwd=below, code=2).stderr
    for name in "Procfile", "Procfile.dev", "coppice.ini", "src/Procfile":
        path = tree.write(name, sketch(a="") if name.endswith(".ini") else "web: cat\n")
        assert found() == str(path)


def test_coppicectl_finds_the_tree_among_others_from_below(tree, below):
    tree.write("Procfile", "web: pwd; cat\n")
    tree.write("Procfile.dev", "unused: cat\n")
    tree.write("other/x.ini", sketch(x=""))
    tree.spawn("coppice", "other/x.ini")
    start(tree, "Procfile")
    tree.ctl("restart", "web", "--no-wait", cwd=below)
    for verb in "ls", "ps", "list":
        assert "web" in tree.ctl(verb, cwd=below, code=None).stdout
    tree.stop()
    tree.ctl("-c", "other/x.ini", "wait", "x", "running")
    assert "Procfile.dev is not running" in tree.ctl("status", cwd=below).stderr
    assert "-c " in tree.ctl("stop", "x", cwd=below, code=5).stderr


def test_a_file_found_above_runs_in_its_own_directory(tree, below):
    tree.write("Procfile", "web: pwd; cat\n")
    start(tree, cwd=below)
    tree.wait_output(f"web | {tree.dir}\n")
    tree.wait_output(f"using {tree.dir}/Procfile")


@needs_root
@pytest.mark.parametrize("is_link", [False, True])
def test_another_users_file_is_used_only_here_or_by_name(tree, below, is_link):
    path = tree.write("real" if is_link else "Procfile", "web: touch ran\n")
    if is_link:
        (path := tree.dir / "Procfile").symlink_to("real")
    os.lchown(path, pwd.getpwnam("nobody").pw_uid, -1)
    assert "belongs to another user" in tree.run("coppice", cwd=below, code=2).stderr
    assert "belongs to another user" in tree.ctl("run", "web", "true", cwd=below, code=5).stderr
    assert not (tree.dir / "ran").exists()
    tree.run("coppice", "check")
    tree.run("coppice", "check", path, cwd=below)


def test_only_starts_what_is_named_and_required_and_the_rest_can_follow(tree):
    ini = sketch(
        db="autostart = false",
        cache="",
        g="strategy = one_for_one; requires = db",
        api="group = g; after = cache",
        mail="group = g",
        h="strategy = one_for_one",
        cron="group = h",
        manual="autostart = false",
        extra="",
    )
    tree.up(ini, argv=["coppice", "--only", "api", "--only", "extra"])
    assert running(tree) == {"db", "api", "extra"}
    assert "left out by --only" in tree.ctl("status").stdout
    tree.crash().write(tree.config, ini + sketch(new=""))
    tree.ctl("reload")
    assert running(tree) == {"db", "api", "extra"}
    tree.ctl("start", "h", "--no-wait")
    assert running(tree) == {"db", "api", "extra", "cron"}
    tree.ctl("start", "all", "--no-wait")
    assert running(tree) == set(tree.states()) - {"manual"}


def test_only_keeps_a_procfiles_release_and_ports(tree):
    tree.write("Procfile", "release: echo migrated\nweb: cat\napi: echo $PORT; cat\n")
    assert 'did you mean "api"' in tree.run("coppice", "--only", "web,apo", code=2).stderr
    tree.up(argv=["coppice", "--only", "api"]).wait_output("api | 5200\n")
    assert tree.states() == {"release": "done", "web": "stopped", "api": "running"}


def test_env_file_overrides_other_files_but_not_env(tree):
    tree.write(".env", "A=own\nB=own\n")
    tree.write("test.env", "A=given\nC=given\nWORD=hello\n")
    ini = f"[worker:a]\nenv_file = .env\nenv = C=set-$WORD\nshell = {SHOW}; exec sleep 60\n"
    tree.up(ini, argv=["coppice", "--env-file", "test.env"]).wait_output("given,own,set-hello\n")
    tree.crash().write("test.env", "A=later\nWORD=again\n")
    tree.ctl("reload", "--no-wait")
    tree.wait_output("later,own,set-again\n")
    assert tree.run("coppice", "check", "--env-file", "gone", code=2).stderr.count("gone:") == 1


def test_env_file_replaces_a_procfiles_own(tree):
    tree.write(".env", "A=own\nB=own\n")
    tree.write("one", "A=one\nPORT=7000\n")
    tree.write("two", "A=p$two\n")
    tree.write("Procfile", f"web: C=$PORT; {SHOW}; cat\n")
    tree.up(argv=["coppice", "--env-file", "one", "--env-file", "two"])
    tree.wait_output("web | p$two,,7000\n")


def test_an_env_file_after_a_dash_may_be_missing_and_come_later(tree):
    tree.write(".env", "A=1\nB=1\n")
    (tree.home / "mine").write_text("C=home\n")
    tree.up(f"[worker:a]\nenv_file = .env -.env.local -~/mine\nshell = {SHOW}; exec sleep 60\n")
    tree.wait_output("1,1,home\n")
    tree.write(".env.local", "B=2\n")
    assert ".env.local" in tree.ctl("status").stdout
    tree.ctl("reload", "--no-wait")
    tree.wait_output("1,2,home\n")


@pytest.mark.parametrize("is_up", [False, True])
def test_run_has_the_workers_environment_and_the_commands_status(tree, below, is_up):
    tree.write("app/bin/tool", '#!/bin/sh\necho "$A $COPPICE_NAME $PWD $(umask) $*"; cat', 0o755)
    tree.write(
        tree.config,
        """
        [pool:api]
        command = sleep 60
        directory = app
        umask = 027
        size = 2
        env = A=é-$COPPICE_INSTANCE PATH=bin:$PATH
        """,
    )
    if is_up:
        start(tree)
    result = tree.ctl("run", "api", "--", "tool", "-h", "a b", input="typed", cwd=below)
    assert result.stdout == f"é-1 api.1 {tree.dir}/app 0027 -h a b\ntyped"
    assert tree.ctl("run", "api.2", "tool", "--json").stdout.startswith("é-2 api.2")
    tree.ctl("run", "api", "sh", "-c", "exit 42", code=42)
    assert "cannot run nothing" in tree.ctl("run", "api", "nothing", code=127).stderr
    assert 'did you mean "api"' in tree.ctl("run", "apo", "true", code=4).stderr


@pytest.mark.parametrize("is_up", [False, True])
def test_run_adds_the_callers_variables_to_the_workers(tree, is_up):
    tree.write(tree.config, "[worker:a]\ncommand = sleep 60\nenv = A=file\n")
    if is_up:
        start(tree)
    ours = tree.env | {"A": "ours", "B": "ours", "COPPICE_INSTANCE": "7"}
    command = "run", "a", "sh", "-c", "echo $A $B ${COPPICE_INSTANCE-none}"
    assert tree.ctl(*command, env=ours).stdout == "file ours none\n"


def test_run_takes_a_running_trees_word_over_the_files(tree, below):
    tree.write("Procfile", "web: cat\n")
    tree.write("test.env", "A=given\n")
    start(tree, "--env-file", "test.env")
    assert tree.ctl("run", "web", "printenv", "A", "PORT").stdout == "given\n5000\n"
    tree.stop()
    tree.write(tree.config, "[worker:web]\ncomand = cat\n")
    assert "coppice.ini:2" in tree.ctl("run", "web", "true", code=1).stderr


@needs_root
def test_run_becomes_the_workers_user(tree):
    tree.share()
    tree.write(tree.config, "[worker:a]\ncommand = sleep 60\nuser = nobody\n")
    command = "-c", tree.config, "run", "a", "sh", "-c", "echo $(id -un) $(id -G) $USER"
    expected = f"nobody {pwd.getpwnam('nobody').pw_gid} nobody\n"
    assert tree.ctl(*command).stdout == expected
    assert tree.up().ctl(*command).stdout == expected


@needs_root
def test_in_another_users_tree_root_runs_as_that_user(tree):
    nobody = pwd.getpwnam("nobody")
    tree.share()
    os.chown(tree.socket.parent, nobody.pw_uid, -1)
    ini = "[worker:a]\ncommand = sleep 60\nuser = root\nautostart = false\n"
    tree.up(ini, user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[7])
    shown = tree.ctl("run", "a", "sh", "-c", "echo $(id -u) $(id -G)").stdout
    assert shown == f"{nobody.pw_uid} {nobody.pw_gid} 7\n"
    tree.ctl("run", "a", "printenv", "SECRET", env=tree.env | {"SECRET": "root's"}, code=1)
