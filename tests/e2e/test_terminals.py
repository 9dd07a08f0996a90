"""`tty` and `coppicectl attach`."""

import json
import pwd

import pytest
from harness import alive, needs_root, wait_for
from tmux import Tmux

DEBUGGED = """
    import os, signal
    signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
    print("before anyone came")
    secret = 6 * 7
    while True:
        if input("> ") == "debug":
            breakpoint()
        print("size", *os.get_terminal_size())
"""


@pytest.fixture
def tmux(tree):
    made = Tmux(tree)
    yield made
    made.close()


@pytest.fixture
def app(tree):
    tree.write("app.py", DEBUGGED)
    tree.up("[worker:app]\ncommand = python3 app.py\ntty = true\n").wait_output("before anyone")
    return tree


def attach(tmux, name="app", **size):
    return tmux.open(f"coppicectl attach {name}", **size).expect(r"attached to .*Ctrl-\] leaves")


def test_a_group_passes_tty_down_but_not_to_the_pipes_of_a_protocol(tree):
    tree.write("say", "for fd in 0 1 2; do [ -t $fd ] && t=$t$fd; done; echo on:$t:; exec cat")
    tree.env.pop("TERM", None)
    tree.up("""
        [group:g]
        tty = true
        [worker:a]
        group = g
        shell = echo "direct $TERM $(stty size)" > /dev/tty; sh say
        [worker:b]
        group = g
        tty = false
        stdin = open
        command = sh say
        [worker:c]
        group = g
        stderr_log = c.err
        command = sh say
        [pool:p]
        group = g
        command = cat
        protocol = lines
        routing = round_robin
    """)
    for line in "a | direct xterm-256color 24 80", "a | on:012:", "b | on::", "c | on:01:":
        tree.wait_output(line + "\n")
    assert tree.ctl("call", "p", "hello").stdout == "hello\n"
    assert "another use" in tree.ctl("attach", "p", code=1).stderr


def test_a_log_file_gets_what_a_person_would_have_read(tree):
    tree.write("out", b"\x1b]0;title\a\x1b[32mgreen\x1b[0m\n10%\r100%\n" + b"\n" * 22)
    tree.write("end", b"\x1b[1;1H\x1b[0J\n\n\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\nno newline")
    tree.up("[worker:a]\ncommand = cat out end\ntty = true\nlog = a.log\nready = exit\n")
    assert tree.stop() == 0
    assert (tree.dir / "a.log").read_bytes() == b"green\n100%\n\n\nlink\nno newline\n"


def test_a_pipe_from_coppice_gets_prompts_and_colours_but_no_moves(tree):
    tree.write("ask", r"printf 'name? '; read n; printf '\033[2J\033[1m%s\033[0m\n' $n; cat")
    tree.up("[worker:a]\ncommand = sh ask\ntty = true\n").wait_output("a | name? ")
    tree.ctl("attach", "a", input="me\n")
    tree.wait_output("a | name? me\na | \x1b[1mme\x1b[0m")


def test_no_line_of_a_flood_is_lost_and_the_last_names_the_error(tree):
    tree.up("""
        [worker:a]
        shell = seq 50000; printf 'Error: the end'; exit 3
        tty = true
        log = a.log
        restart = temporary
    """).wait_state("a", "failed")
    assert "Error: the end" in tree.ctl("status", code=3).stdout
    tree.stop()
    assert tree.read("a.log").split("\n")[:-2] == [str(n + 1) for n in range(50000)]


def test_a_pipeline_on_a_terminal_finishes_its_clean_up(tree):
    tree.write("slow", "trap 'sleep 0.3; echo > cleaned; exit' TERM; echo up >&2; sleep 60 & wait")
    tree.up("[worker:a]\nshell = sh slow | cat\ntty = true\n").wait_output("a | up")
    assert "SIGKILL" not in tree.ctl("stop", "a").stdout
    assert (tree.dir / "cleaned").exists()


def test_a_procfile_has_terminals_only_if_it_is_run_from_one(tree, tmux):
    tree.write("Procfile", "web: test -t 1 && printf '\\033[35mon\\033[0m\\n' || echo off; cat\n")
    pane = tmux.open("trap : INT; coppice").expect(r"web \| on$")
    assert "\x1b[35mon" in pane.screen(colours=True)
    pane.type("C-c").expect("left with 0")
    tree.start(argv=["coppice"]).wait_output("web | off\n")


def test_it_shows_recent_output_and_answers_a_debugger(app, tmux):
    pid = app.pid("app")
    pane = attach(tmux).expect(r"^before anyone came\n>")
    pane.type("debug", "Enter").expect(r"^\(Pdb\)")
    pane.type("C-]").expect("left with 0")
    pane = attach(tmux).expect(r"^\(Pdb\)").type("p secrex", "BSpace", "t", "Enter").expect("^42$")
    pane.type("c", "Enter").expect("^size 80 24")
    pane.type("C-]").expect("left with 0").type("cooked", "Enter").expect("^cooked\ncooked$")
    assert app.pid("app") == pid
    app.wait_output("app | 42\n")


def test_a_question_to_the_terminal_gets_one_answer(tree, tmux):
    tree.write(
        "ask",
        r"""
        while :; do
            read -rsd R -p $'ab\e[6n' where; read -rsd c -p $'\e[c' what
            echo " at ${where#*;} on ${what:2:1}"; read -r line; echo "line:$line:"
        done
        """,
    )
    tree.up("[worker:app]\ncommand = bash ask\ntty = true\n").wait_output(" at 3 on ?\n")
    pane = attach(tmux).expect("at 3").type("1", "Enter").expect(r"line:1:\nab at 3 on \?")
    pane.type("2", "Enter").expect("^line:2:")


def test_keys_and_sizes_reach_the_worker(app, tmux):
    pane = attach(tmux, columns=100, rows=30).expect("^>").type("Enter").expect("size 100 30")
    pane.do("resize-window", "-x", 90, "-y", 20)
    wait_for(lambda: "size 90 20" in pane.type("Enter").screen(), "the new size")
    pane.type("C-c").expect("interrupted", absent="left")


def test_losing_the_terminal_does_not_harm_the_worker(app, tmux):
    pid = app.pid("app")
    pane = attach(tmux).expect("^>").type("C-s", "C-z", "Enter").expect("size 80 24")
    shell = int(pane.do("display-message", "-p", "#{pane_pid}"))
    pane.do("kill-session")
    wait_for(lambda: not alive(shell), "the terminal's shell to end")
    app.ctl("attach", "app", input="debug\np secret\n")
    app.wait_output("42\n")
    assert app.pid("app") == pid


def test_it_lasts_through_a_crash_an_upgrade_and_a_restart(app, tmux):
    pane = attach(tmux).expect("^>").type("debug", "Enter").expect(r"\(Pdb\)")
    app.crash()
    wait_for(lambda: "\n43\n" in pane.type("p secret + 1", "Enter").screen(), "an answer")
    app.ctl("upgrade")
    pane.type("p secret + 2", "Enter").expect("^44$")
    app.ctl("restart", "app")
    pane.expect(r"app was killed by SIGTERM\nbefore anyone came\n>").type("Enter").expect("size 80")
    app.ctl("stop", "app")
    pane.expect("left with 0")
    assert "app is stopped; start it first" in app.ctl("attach", "app", code=1).stderr


@pytest.mark.parametrize("keys", ["", "stderr_log = err.log"])
def test_a_full_screen_program_gets_its_modes_back_and_the_visitor_theirs(tree, tmux, keys):
    def modes(pane):
        flags = "alternate_on cursor_flag keypad_cursor_flag keypad_flag mouse_any_flag".split()
        return pane.do("display-message", "-p", "".join(f"#{{{flag}}}" for flag in flags)).strip()

    tree.write("draw", r"printf '\033[?1049h\033[?1;1000h\033[?25l\033=drawn\n'; cat")
    tree.up(f"[worker:a]\ncommand = sh draw\ntty = true\n{keys}").wait_output("drawn")
    for upset in lambda: None, tree.crash, lambda: tree.ctl("upgrade"):
        upset()
        pane = tmux.open("coppicectl attach a")
        wait_for(lambda pane=pane: modes(pane) == "10111", "the program's modes")
        pane.type("C-]").expect("left with 0")
        assert modes(pane) == "01000"


def test_it_reaches_an_open_stdin_and_never_ends_it(tree, tmux):
    tree.up("[worker:app]\ncommand = sed -u s/^/got:/\nstdin = open\n")
    pid = tree.pid("app")
    attach(tmux).type("onx", "BSpace", "e", "Enter").expect("^got:one$").type("C-]").expect("with 0")
    attach(tmux).type("C-d").expect("left with 0")
    tree.ctl("attach", "app", input="".join(f"{n}\n" for n in range(5000)))
    tree.wait_output("app | got:4999\n")
    wait_for(lambda: tree.output().count("got:") == 5001, "every line")
    assert tree.pid("app") == pid


def test_health_checks_rest_while_someone_is_attached(tree, tmux):
    tree.up("""
        [worker:app]
        command = cat
        tty = true
        health = exec:test ! -e sick
        health_interval = 20ms
        health_failures = 1
        [worker:witness]
        command = dummy
        health = exec:test ! -e sick
        health_interval = 100ms
        health_failures = 5
    """)
    pane = attach(tmux)
    tree.write("sick", "")
    tree.wait_event("start witness", times=2)
    assert tree.status()["app"]["restarts"] == 0
    pane.type("C-]")
    wait_for(lambda: tree.status()["app"]["restarts"], "the check to fail")


def test_it_says_what_cannot_be_attached_to(tree):
    tree.up("[worker:a]\ncommand = dummy\n[pool:p]\ncommand = cat\ntty = true\nsize = 2\n")
    assert "set `tty = true` or `stdin = open`" in tree.ctl("attach", "a", code=1).stderr
    assert "2 workers; name one, such as p.1" in tree.ctl("attach", "p", code=2).stderr
    tree.ctl("attach", "nobody", code=4)
    tree.ctl("attach", "p.2", input="hello\n")
    tree.wait_output("p.2 | hello\n")


def test_top_attaches_and_comes_back(app, tmux):
    pane = tmux.open("coppicectl top -i 100ms").expect(r"app +running")
    pane.type("a").expect("attached to app").expect("^>").type("Enter").expect("^size 80 24")
    pane.type("C-]").expect(r"app +running").type("q").expect("left with 0")


def test_json_lines_are_plain(tree):
    tree.up("""
        [worker:a]
        shell = printf '\\033[31mred\\033[0m\\n'; cat
        tty = true
        log_format = json
    """).wait_output("red")
    lines = [line for line in tree.output().splitlines() if line.startswith("{")]
    assert [json.loads(line)["message"] for line in lines] == ["red"]


@needs_root
def test_the_terminal_belongs_to_the_workers_user(tree):
    tree.share()
    tree.up("""
        [worker:a]
        shell = echo "owner $(stat -c %u $(tty))" > /dev/stdout; cat
        tty = true
        user = nobody
    """).wait_output(f"owner {pwd.getpwnam('nobody').pw_uid}\n")
