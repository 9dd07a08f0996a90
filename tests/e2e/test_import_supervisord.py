"""Reading supervisord's files. Its own parser says what is right."""

import random
import resource
import textwrap

import pytest
from import_tools import as_coppice_reads, as_supervisord_reads, converted, listed, remarks

VARIABLES = {"ONE": "1", "WORDS": "two words", "QUOTED": 'say "it all"', "EMPTY": "", "NO": "no"}

FILES = {
    "syntax": r"""
        [DEFAULT]
        autorestart = true
        [program:a]
        COMMAND: true --first   ; a comment
            --second;kept#too

            # another
            'x y' "q\"r" "back\slash" a\ b $HOME `id` ~/x '' é
        [program:b]
        command = false
        autorestart=FALSE
        [program:a]
        directory = sub dir
        autostart = off
    """,
    "fields": """
        [program:w]
        numprocs = 3
        numprocs_start = 9
        process_name = %(program_name)s_%(process_num)03d
        command = true %(process_num)s "%(process_num)-4d|" %(process_num)#06x %(process_num)+.3d
          %(numprocs)d 100%% %(group_name)s "%(program_name)5s" %(ENV_WORDS).2s %(here)s/x
          %(host_node_name)s
        directory = /srv/%(process_num)d
    """,
    "variables": r"""
        [supervisord]
        environment = BASE="/srv/%(ENV_ONE)s",SHARED=all
        [program:a]
        command = true %(ENV_WORDS)s "%(ENV_WORDS)s" %(ENV_QUOTED)s %(ENV_EMPTY)s %(ENV_OWN)s
          '$x %(ENV_BASE)s\' %(ENV_HOME)s
        environment = ONE=2,OWN="was %(ENV_ONE)s",SHARED='mine, "all" $mine',
            PATH="%(ENV_PATH)s:/more",URL=a.b/c-d:(e)+f,NOTHING="",LINES="a
            b",
        user = nobody
        autostart = %(ENV_NO)s
        [program:b]
        command = %(ENV_QUOTED)s
        environment = HOME=/home/%(ENV_ONE)s
        user = %(ENV_NO)sbody
    """,
    "groups": """
        [group:web]
        programs = web,
           helper
        [group:other]
        programs = helper
        [program:web]
        command = true %(group_name)s
        [program:helper]
        command = true %(group_name)s
        [program:renamed]
        process_name = web
        command = true
        autostart = false
    """,
    "pool": """
        [program:job]
        numprocs = 3
        numprocs_start = 1
        process_name = job.%(process_num)d
        command = true --id=%(process_num)d
        environment = PORT=80%(process_num)s
    """,
    "nearly a pool": """
        [program:job]
        numprocs = 2
        numprocs_start = 1
        process_name = job.%(process_num)d
        command = true %(process_num)02d
    """,
    "fastcgi": """
        [fcgi-program:php]
        socket = unix:///tmp/%(program_name)s.sock
        numprocs = 2
        process_name = php%(process_num)d
        command = true
    """,
}


def write(tree, text):
    tree.env.update(VARIABLES, HOME="/home/operator")
    tree.write("s.conf", textwrap.dedent(text).removeprefix("\n").rstrip(" ") + "\n[supervisord]\n")


@pytest.mark.parametrize("case", FILES)
def test_a_file_and_its_conversion_mean_what_they_do_to_supervisord(tree, case):
    write(tree, FILES[case])
    assert as_coppice_reads(tree, "s.conf") == as_supervisord_reads(tree, "s.conf")
    assert ("[pool:job]" in converted(tree, "s.conf").splitlines()) == (case == "pool")


@pytest.mark.parametrize("key, seed", [("command = true", 1), ("environment = A=", 2)])
def test_random_values_are_split_or_refused_as_by_supervisord(tree, key, seed):
    pieces = [*"ab'\"\\ $,#;@é", '"', ",B=", "%%", "\n  ", "%(ENV_WORDS)s", "%(ENV_ONE)s"]
    chooser, accepted = random.Random(seed), 0
    for _ in range(80):
        value = "".join(chooser.choices(pieces, k=chooser.randint(1, 6)))
        write(tree, f"[program:a]\ncommand = true\n{key} {value}\n")
        try:
            expected = as_supervisord_reads(tree, "s.conf")
        except ValueError:
            assert remarks(tree, "s.conf", code=2), value
            continue
        assert as_coppice_reads(tree, "s.conf") == expected, value
        converted(tree, "s.conf")
        accepted += 1
    assert 10 < accepted < 80


def test_includes_merge_in_order_and_each_has_its_own_here(tree):
    write(tree, "[include]\nfiles = conf.d/*.conf\n  extra/x.ini\n[program:a]\ncommand = true 0")
    tree.write("conf.d/2.conf", "[program:a]\ncommand = true 2 %(here)s")
    tree.write("conf.d/1.conf", "[program:a]\ncommand = true 1\ndirectory = sub\nuser = nobody")
    tree.write("extra/x.ini", "[program:x]\ncommand = true %(here)s\n[include]\nfiles = ../deep.ini")
    tree.write("deep.ini", "[program:deep]\ncommand = true")
    assert as_coppice_reads(tree, "s.conf") == as_supervisord_reads(tree, "s.conf")
    assert any("extra/x.ini:4" in line and "cannot include" in line for line in remarks(tree, "s.conf"))
    converted(tree, "s.conf")


def test_the_conversion_is_a_file_to_keep(tree):
    write(
        tree,
        """
        [supervisorctl]
        serverurl = unix:///tmp/s.sock

        ; Serves the shop.
        [program:web]
        command = true --port %(ENV_ONE)s "%(ENV_WORDS)s and more"
        ;user = www
        autostart = true
        autorestart = true
        startsecs = 5
        startretries = 9
        stopsignal = QUIT ; drains first
        stopwaitsecs = 30
        stopasgroup = true
        stdout_logfile = logs/web.log
        stdout_logfile_maxbytes = 1024KB
        redirect_stderr = true

        [program:db]
        command = true
        priority = 1
        exitcodes = 0,2
        stdout_logfile = NONE
        stderr_logfile = /dev/stderr
        stderr_logfile_maxbytes = 0
        """,
    )
    assert converted(tree, "s.conf") == textwrap.dedent("""\
        [supervisor]
        start = staggered
        stop_order = reverse_at_shutdown  # sections are in order of priority and name

        [worker:db]
        command = true
        backoff_reset = 1s
        restart = transient
        success_codes = 0,2
        stdin = open
        log = none
        stderr_log = /dev/stderr

        ; Serves the shop.
        [worker:web]
        command = true --port ${ONE} "${WORDS} and more"
        ready = delay:5s
        backoff_reset = 0
        start_retries = 9
        stop_signal = QUIT  ; drains first
        stop_timeout = 30s
        stop_group = true
        stdin = open
        log = logs/web.log
        log_max_size = 1MB
        log_keep = 10
        log_mode = 0644

        # Left out, as Coppice has no use for them: [supervisorctl].
        """)
    assert remarks(tree, "s.conf") == []


def test_a_variable_that_splits_is_written_out_and_no_other(tree):
    write(tree, "[program:a]\ncommand = true %(ENV_WORDS)s %(ENV_ONE)s")
    text = converted(tree, "s.conf")
    assert "command = true two words ${ONE}\n" in text and "conversion: $WORDS.\n" in text


def test_programs_run_where_supervisord_would_have(tree):
    program = "[program:a]\ncommand = true\n[program:b]\ncommand = true\ndirectory = sub\n"
    for daemon, base in [
        ("", tree.dir),
        ("[supervisord]\ndirectory = /usr", "/usr"),
        ("[supervisord]\ndirectory = /usr\nnodaemon = true", tree.dir),
    ]:
        tree.write("etc/s.conf", program + daemon)
        directories = [process["directory"] for process in listed(tree, "etc/s.conf").values()]
        assert directories == [f"{base}", f"{base}/sub"]


def test_what_supervisord_sets_for_itself_reaches_its_programs(tree):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (500, 500))

    daemon = "[supervisord]\nuser = nobody\numask = 027\nchildlogdir = /logs\nminfds = "
    tree.write("s.conf", f"[program:a]\ncommand = true\n{daemon}600")
    lines = converted(tree, "s.conf", preexec_fn=limit).splitlines()
    assert {"user = nobody", "umask = 027", "limit_nofile = 600"} < set(lines)
    assert {"log = /logs/a-stdout.log", "stderr_log = /logs/a-stderr.log"} < set(lines)
    tree.write("s.conf", f"[program:a]\ncommand = true\n{daemon}400")
    assert "limit_nofile =" not in converted(tree, "s.conf", preexec_fn=limit)


def test_an_event_listener_loads_and_a_conversion_says_what_replaces_it(tree):
    listener = "[eventlistener:m]\ncommand = true memmon -a 1GB\nevents = TICK_60"
    write(tree, "[program:a]\ncommand = true\n" + listener)
    assert remarks(tree, "s.conf") == [] and set(listed(tree, "s.conf")) == {"a", "m"}
    printed = tree.run("coppice", "check", "--print", "s.conf")
    assert "[worker:a]" in printed.stdout and "[worker:m]" not in printed.stdout
    assert "`max_memory`" in printed.stdout and "m is left out" in printed.stderr


@pytest.mark.parametrize(
    "line, code, text",
    [
        ("autorestrat = true", 0, 'did you mean "autorestart"?'),
        ("depends_on = b", 0, "`after`"),
        ("[progam:b]", 0, "did you mean [program:NAME]?"),
        ("stderr_logfile = x\nredirect_stderr = true", 0, "no effect beside redirect_stderr"),
        ("environment = A=b*", 0, "put the whole value in quotes"),
        ("directory = /\n  user = nobody", 0, "the indented `user`"),
        ("user = root\nuser = nobody", 0, "set again on line 4"),
        ("[program:all]\ncommand = true", 0, 'called "_all"'),
        ("environment = A=b@c", 2, "needs its quotes"),
        ("directory = 5%", 2, "write %% for a plain %"),
        ("directory = %(ENV_UNSET)s", 2, "$UNSET is not set"),
        ("directory = %(program)s", 2, "program_name"),
        ("directory = %(here)", 2, "needs an s"),
        ("directory = %(here)9999999999999999999999s", 2, "limit of 4096"),
        ("autorestart = always", 2, "true, false or unexpected"),
        ("stopsignal = TREM", 2, "TREM"),
        ("startsecs = 1.5", 2, "whole number"),
        ("process_name = x\nnumprocs = 2", 2, "%(process_num)02d"),
        ("[program:b]\ncommand = true\nnumprocs = 99999999", 2, "limit of 20000"),
        ("[program:b]", 2, "nothing to run"),
        ("programs", 2, "indent the line"),
    ],
)
def test_nothing_is_dropped_silently(tree, line, code, text):
    write(tree, f"[program:a]\ncommand = true\n{line}")
    assert any(
        remark.startswith("s.conf:3: ") and text in remark and (" warning: " in remark) == (not code)
        for remark in remarks(tree, "s.conf", code=code)
    )


def test_the_sections_tell_the_format_unless_it_is_given(tree):
    tree.write("coppice.ini", b"\xef\xbb\xbf [Program: a]\r\n Command = true $x\r\n")
    assert listed(tree)["a"]["argv"] == ["true", "$x"]
    assert "unknown section" in remarks(tree, "--format", "native", code=2)[0]
    assert "native, supervisord or procfile" in remarks(tree, "--format", "pm2", code=2)[0]
    assert "-m is for a Procfile" in remarks(tree, "-m", "a=2", code=2)[0]


def test_a_long_command_is_continued_between_its_options(tree):
    quoted = "'" + "x -y " * 20 + "'"
    write(tree, f"[program:a]\ncommand = true {'--flag value ' * 12} -c {quoted} --last ; why")
    lines = converted(tree, "s.conf").splitlines()[1:5]
    assert [line.endswith(" \\") for line in lines] == [True, True, True, False]
    assert lines[2].count("x -y") == 20 and lines[3] == "    --last  ; why"


def test_copies_of_a_huge_value_are_refused_at_the_limit(tree):
    names = "numprocs = 20000\nprocess_name = a%(process_num)d"
    write(tree, f"[program:a]\ncommand = true\nautorestart = true\n{names}\nstartsecs = {'0' * 200000}")
    assert "limit of 64 MB" in remarks(tree, "s.conf", code=2)[0]


def test_numbers_that_mean_no_limit_are_lowered_to_ours(tree):
    tree.write("s.conf", """
        [program:a]
        command = true
        stopwaitsecs = 999999999
        redirect_stderr = true
        stdout_logfile = a.log
        stdout_logfile_backups = 99999
    """)
    assert sum("warning" in line and "limit is" in line for line in remarks(tree, "s.conf")) == 2
    text = converted(tree, "s.conf")
    assert "stop_timeout = 31536000s\n" in text and "log_keep = 10000\n" in text
