"""Procfiles, read and run as foreman would."""

import random
import re

import pytest
from import_tools import converted, listed, remarks


@pytest.fixture(autouse=True)
def no_port(tree):
    tree.env.pop("PORT", None)


def start(tree, text, *options):
    tree.write("Procfile", text)
    return tree.start(argv=["coppice", *options, "Procfile"])


def ports(tree, *options):
    return {name: int(row["env"]["PORT"]) for name, row in listed(tree, *options, "Procfile").items()}


def test_each_line_gets_a_shell_and_a_port(tree):
    tree.write("Procfile", b"\xef\xbb\xbf# Web\r\nweb: a 'b ; c' # $d\r\n\r\n  job-2:b | c\r\nnot one")
    web, job = listed(tree, "Procfile").values()
    assert (web["argv"], job["argv"][2]) == (["/bin/sh", "-c", "a 'b ; c' # $d"], "b | c")
    assert (web["env"], job["env"]) == ({"PORT": "5000", "PS": "web.1"}, {"PORT": "5100", "PS": "job-2.1"})
    assert remarks(tree, "Procfile")[0].startswith("Procfile:5: warning: this line is not")
    assert converted(tree, "Procfile").startswith("# Web\n[worker:web]\n")


def test_ports_count_from_the_env_file_or_else_the_environment(tree):
    tree.write("Procfile", "a: true\nb: true")
    tree.env["PORT"] = "3000"
    assert ports(tree) == {"a": 3000, "b": 3100}
    tree.write(".env", "PORT=8000")
    assert ports(tree) == {"a": 8000, "b": 8100}
    assert "env_file = .env\n" in converted(tree, "Procfile")


def test_a_dollar_in_the_env_file_is_plain_text(tree):
    tree.write("Procfile", "a: true")
    tree.write(".env", """A=pa$HOME\nexport B="x\\n${y}"\nC='$z'\n""")
    env = listed(tree, "Procfile")["a"]["env"]
    assert (env["A"], env["B"], env["C"]) == ("pa$HOME", "x\n${y}", "$z")
    text = converted(tree, "Procfile")
    assert "plain_env_file = .env\n" in text and "$" not in text


def foreman_value(text):
    """The rules of foreman's lib/foreman/env.rb."""
    if re.fullmatch("'.*'", text):
        return text[1:-1]
    if re.fullmatch('".*"', text):
        return re.sub(r"\\(.)", r"\1", text[1:-1].replace("\\n", "\n"))
    return text


def values_of(tree, text):
    tree.write("Procfile", "a: true")
    tree.write(".env", text.encode())
    return {k: v for k, v in listed(tree, "Procfile")["a"]["env"].items() if k not in ("PORT", "PS")}


def test_the_env_file_has_foremans_values(tree):
    text = r"""
A={"k": "v #1"}
B=p\$w
C="{"k":1}"
a line with no equals sign
D='it's'
E="never closed
F="a\tb\\nc\"
G=a#b
"""
    assert values_of(tree, text) == dict(
        A='{"k": "v #1"}', B=r"p\$w", C='{"k":1}', D="it's", E='"never closed', F="atb\\\nc\\", G="a#b"
    )
    assert ".env:5: warning: this line is not NAME=VALUE" in remarks(tree, "Procfile")[0]
    converted(tree, "Procfile")


def test_random_values_are_foremans_too(tree):
    chance = random.Random(1)
    pieces = [*"\"\"''\\\\$n r={}`;,~:é", "a#", "${HOME}"]
    texts = {f"V{i}": "".join(chance.choices(pieces, k=chance.randrange(7))) for i in range(3000)}
    # Blanks after a closing quote are dropped, and the comment stops a quote from running on.
    texts = {name: text.rstrip() for name, text in texts.items()}
    found = values_of(tree, "".join(f"{name}={text}\n# \"x 'x\n" for name, text in texts.items()))
    assert found == {name: foreman_value(text) for name, text in texts.items()}


def test_the_env_file_may_also_have_comments_and_values_of_several_lines(tree):
    text = "export A=1  # one\n  B = 'x' # it's\nC=\"a\n\nD=b\" # c\nE='\n'\nF=\"x\" \n"
    assert values_of(tree, text) == dict(A="1", B="x", C="a\n\nD=b", E="\n", F="x")


def test_blanks_that_stay_in_a_value_draw_a_warning(tree):
    assert values_of(tree, "PORT=3000 \nA=1 \n") == dict(A="1 ")
    assert ".env:2: warning: the blanks around" in remarks(tree, "Procfile")[1]


def test_a_virtualenv_called_env_is_passed_over(tree):
    tree.write("Procfile", "a: true")
    (tree.dir / ".env").mkdir()
    assert remarks(tree, "Procfile") == []


def test_a_formation_says_what_runs(tree):
    tree.write("Procfile", "web: true\nclock: true\njob: true\nrelease: true")
    assert ports(tree, "-m", "web=2, job=1") == {"web.1": 5000, "web.2": 5001, "job": 5200, "release": 5300}
    assert list(ports(tree, "-m", "all=1,web=0,release=0")) == ["clock", "job"]
    converted(tree, "-m", "all=2", "Procfile")
    for formation, text in ("wbe=1", '"web"?'), ("web", "count"), ("release=2", "once"):
        assert text in remarks(tree, "-m", formation, "Procfile", code=2)[0]


def test_any_name_will_do_for_a_procfile(tree):
    tree.write("processes", "web: true")
    assert list(listed(tree, "processes")) == ["web"]
    tree.write("processes", "user: true")
    assert list(listed(tree, "--format", "procfile", "processes")) == ["user"]


def test_a_yaml_file_is_not_taken_for_one(tree):
    tree.write("compose.yml", "version: 3\nservices:\n  web:  # the shop\n    image: reboot\n")
    assert "outside any section" in remarks(tree, "compose.yml", code=2)[0]


def test_web_starts_after_release_and_stays_up(tree):
    start(tree, "web: exec dummy\nrelease: exec dummy")
    tree.wait_event("ready release")
    assert tree.states()["web"] == "waiting"
    tree.end("release", 0)
    assert tree.settle() == {"web": "running", "release": "done"}


def test_a_failed_release_starts_nothing(tree):
    tree.write("Procfile", "web: touch ran\nrelease: exit 7")
    tree.run("coppice", "Procfile", code=7)
    assert not (tree.dir / "ran").exists()


@pytest.mark.parametrize("code", [0, 42])
def test_everything_stops_when_one_process_ends(tree, code):
    start(tree, "web: echo on $PORT; exec dummy\njob: exec dummy", "-m", "web=2,job=1")
    for name in "web.1", "web.2", "job":
        tree.wait_event(f"ready {name}")
    tree.tell("web.1", f"exit={code}")
    assert tree.wait_exit() == code
    assert sorted(tree.events("stop")) == ["stop job", "stop web.2"]
    assert "web.2 | on 5001\n" in tree.output()


def test_a_reload_keeps_the_formation(tree):
    start(tree, "web: exec dummy\njob: exec dummy", "-m", "web=2").settle()
    pid = tree.pid("web.2")
    tree.ctl("reload")
    assert tree.states() == {"web.1": "running", "web.2": "running"}
    assert tree.pid("web.2") == pid
