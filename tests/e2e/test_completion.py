"""What `coppicectl complete` offers, and that Tab really brings it in each shell."""

import json
import os
import pty
import select
import shlex
import socket

import pytest
from harness import ROOT, wait_for

SCRIPTS = ROOT / "etc/completions"
SHOP = """
    [worker:mailer]
    command = dummy

    [worker:db:main]
    command = dummy

    [pool:thumbs]
    command = dummy
    size = 2
"""
NAMES = {"mailer", "db:main", "thumbs", "thumbs.1", "thumbs.2"}


def offered(tree, line):
    words = line.split(" ")
    lines = tree.ctl("complete", "--", *words).stdout.splitlines()
    return {line.split("\t")[0] for line in lines}


def test_every_verb_and_option_of_the_table_is_offered(tree):
    verbs = json.loads(tree.ctl("help", "--json").stdout)["verbs"]
    assert offered(tree, "") == offered(tree, "help ") == {verb["name"] for verb in verbs}
    for verb in verbs:
        options = {"--" + option["name"] for option in verb["options"] + verb["common_options"]}
        assert offered(tree, f"{verb['name']} -") == options | {"--version"}


def test_each_argument_gets_its_own_kind_of_word(tree):
    tree.up(SHOP)
    for line, expected in {
        "stop ": NAMES | {"all"},
        "stop mailer --timeout 5s th": {"thumbs", "thumbs.1", "thumbs.2"},
        "-t 5s logs -f -n 3 m": {"mailer"},
        "logs -n ": set(),
        "scale ": {"thumbs"},
        "scale thumbs ": set(),
        "call ": NAMES,
        "call thumbs ": set(),
        "signal US": {"USR1", "USR2"},
        "signal HUP m": {"mailer"},
        "signal -9 m": {"mailer"},
        "tail -100 mailer ": {"stdout", "stderr"},
        "wait mailer st": {"starting", "stopping", "stopped"},
        "shutdown ": set(),
        "status -c ": {"<file>"},
    }.items():
        assert offered(tree, line) == expected, line
    for state in offered(tree, "wait mailer "):
        assert tree.ctl("wait", "mailer", state, "-t", "1ms", code=None).returncode in (0, 1)


def test_names_come_from_the_tree_that_the_line_points_to(tree, new_tree):
    tree.up(SHOP)
    other = new_tree().up("[worker:elsewhere]\ncommand = dummy\n")
    for hint in f"-s {other.socket}", f"-s{other.socket}", f"--socket={other.socket}":
        assert offered(tree, f"{hint} call ") == offered(tree, f"call {hint} ") == {"elsewhere"}


def test_a_missing_or_frozen_tree_gives_no_names_and_no_noise(tree):
    missing = tree.ctl("complete", "--", "call", "")
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(str(tree.socket))
        mute.listen()
        frozen = tree.ctl("complete", "--", "call", "")
    assert missing.stdout + missing.stderr == frozen.stdout + frozen.stderr == ""


class Shell:
    """An interactive shell on a terminal, in which Ctrl-T writes the line to a file and clears it."""

    SETUP = {
        "bash": """
            . /usr/share/bash-completion/bash_completion
            PS1='ready> '
            for script in {scripts}/*; do . "$script"; done
            bind -x '"\\C-t": echo "$READLINE_LINE" >>lines; READLINE_LINE='
        """,
        "zsh": """
            fpath=({scripts} $fpath)
            PS1='ready> '
            autoload -U compinit && compinit -u -D
            note() {{ print -r -- "$BUFFER" >>lines; BUFFER= }}
            zle -N note && bindkey '^T' note
        """,
        "fish": """
            set fish_complete_path {scripts}
            function fish_prompt; echo 'ready> '; end
            bind \\ct 'commandline >>lines; commandline ""'
        """,
    }
    ARGV = {
        "bash": ["bash", "--rcfile", ".bashrc", "-i"],
        "zsh": ["zsh", "-d", "-i"],
        "fish": ["fish", "--no-config", "--private", "-C", "source .fishrc", "-i"],
    }

    def __init__(self, tree, name):
        self.tree = tree
        self.screen = b""
        tree.write(f".{name}rc", self.SETUP[name].format(scripts=shlex.quote(f"{SCRIPTS}/{name}")))
        self.terminal, other_end = pty.openpty()
        self.process = tree.spawn(
            *["setsid", "--ctty", *self.ARGV[name]],
            env=tree.env | {"HOME": str(tree.dir), "ZDOTDIR": str(tree.dir), "TERM": "xterm"},
            **dict.fromkeys(["stdin", "stdout", "stderr"], other_end),
            start_new_session=False,
        )
        os.close(other_end)
        wait_for(lambda: b"ready>" in self.drain(), "a prompt")

    def drain(self):
        while select.select([self.terminal], [], [], 0)[0]:
            self.screen += os.read(self.terminal, 4096)
        return self.screen

    def tab(self, typed):
        self.tree.write("lines", "")
        os.write(self.terminal, typed.encode() + b"\t\x14")
        wait_for(lambda: self.drain() and self.tree.read("lines").endswith("\n"), typed)
        return self.tree.read("lines").strip()

    def close(self):
        os.close(self.terminal)
        self.process.wait()


@pytest.mark.parametrize("name", ["bash", "zsh", "fish"])
def test_tab_completes(tree, new_tree, name, request):
    tree.up(SHOP)
    other = new_tree().up("[worker:elsewhere]\ncommand = dummy\n")
    (tree.dir / "my tree.sock").symlink_to(other.socket)
    shell = Shell(tree, name)
    request.addfinalizer(shell.close)
    for typed, rest in {
        "coppicectl shut": "down",
        "coppicectl restart --rol": "ling",
        "coppicectl restart mai": "ler",
        "coppicectl stop db:m": "ain",
        "coppicectl -c copp": "ice.ini",
        "coppicectl --config=copp": "ice.ini",
        "coppicectl -s ~/my\\ tree.sock why e": "lsewhere",
        "coppicectl --socket='my tree.sock' why e": "lsewhere",
        "coppice che": "ck",
        "coppice --vers": "ion",
        "coppice check --pr": "int",
        "coppice check copp": "ice.ini",
    }.items():
        assert shell.tab(typed) == typed + rest
