"""`logs` and `tail` reading on into the files, and `logs` and `why` while Coppice is down."""

import json
import os
import random
import re
import shutil
import subprocess
import time

import pytest
from harness import BUILD, needs_root, wait_for
from log_tools import numbered

FORMATS = ["raw", "prefixed", "timestamped", "json"]


def worker(name="a", **keys):
    keys = dict(command="dummy", ready="notify", backoff=0, log=f"{name}.log") | keys
    return f"[worker:{name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def say(tree, name, count):
    tree.tell(name, f"count={count}")
    wait_for(lambda: tree.ctl("logs", "-n1", name).stdout == f"{name} {count}\n")


def lines(tree, *arguments, **options):
    return tree.ctl("logs", *arguments, **options).stdout.splitlines()


def with_marks(tree, *arguments):
    text = tree.ctl(*arguments, stderr=subprocess.STDOUT).stdout
    return re.sub(r"(?m)^--- [\d: -]+ (.*) ---$", r"<\1>", text).splitlines()


def remarks(result):
    return [line for line in result.stderr.splitlines() if not line.startswith("--- ")]


@pytest.mark.parametrize("form", FORMATS)
def test_all_lines_come_from_the_rotated_files_and_memory(tree, form):
    tree.up(worker(log_format=form, log_max_size="100KB", log_keep=100))
    say(tree, "a", 30001)
    expected = numbered("a", 30001)
    for change in lambda: None, lambda: tree.ctl("upgrade"), tree.crash:
        change()
        result = tree.ctl("logs", "-n", "all", "a")
        assert result.stdout.splitlines() == expected and not remarks(result)
        assert lines(tree, "-n", 25000, "a") == expected[-25000:]
        assert lines(tree, "a") == expected[-20:]
        assert tree.ctl("tail", "-200001", "a").stdout == ("\n".join(expected) + "\n")[-200001:]
        assert lines(tree, "--grep", r"^a \d?777$", "a") == ["a 777"] + expected[1776:9777:1000]
        assert lines(tree, "--grep", "777$", "-n", 29, "a") == expected[776::1000][-29:]


def test_a_full_file_from_an_earlier_run_is_not_empty(tree):
    tree.write("a.log.1", "oldest\nno newline")
    tree.write("a.log", "old\n")
    tree.up(worker() + worker("idle", autostart="false"))
    tree.write("idle.log", "long ago\n")
    say(tree, "a", 1)
    assert with_marks(tree, "tail", "a") == ["oldest", "no newline", "old", "<a started>", "a 1"]
    assert lines(tree, "idle") == ["long ago"]
    old, new = map(json.loads, lines(tree, "-n2", "--json", "a"))
    assert old == dict(kind="line", name="a", time_ms=None, stream="both", text="old")
    assert abs(new["time_ms"] / 1000 - time.time()) < 600


@pytest.mark.parametrize("form", ["raw", "json"])
def test_no_gap_or_double_between_the_files_and_a_flood(tree, form):
    script = "i=0; while [ $i -lt 150 ]; do seq $((i*1000+1)) $((i*1000+1000)); i=$((i+1)); sleep .005; done"
    tree.write("flood", script + "; exec sleep 600\n")
    tree.up(worker(command="sh flood", ready="spawn", log_format=form, log_max_size="200KB", log_keep=200))
    whole = [str(number) for number in range(1, 150001)]
    with open(tree.dir / "seen", "w") as seen, open(tree.dir / "said", "w") as said:
        tree.spawn("coppicectl", "logs", "-f", "-n", "all", "a", stdout=seen, stderr=said)
    for _ in range(5):
        shown = lines(tree, "-n", "all", "a")[:-1]
        assert shown == whole[: len(shown)]

    def missed():
        return sum(map(int, re.findall(r"missed (\d+) lines", tree.read("said"))))

    wait_for(lambda: tree.read("seen").count("\n") + missed() >= len(whole), "the follower")
    numbers = list(map(int, tree.read("seen").split()))
    assert numbers == sorted(set(numbers)) and len(numbers) + missed() == len(whole)


@pytest.mark.parametrize("form", ["raw", "timestamped"])
def test_starts_and_ends_are_marked_where_they_fell(tree, form):
    tree.up(worker(log_format=form, log_max_size="100KB", log_keep=100))
    say(tree, "a", 2)
    tree.end("a", 3).wait_state("a")
    say(tree, "a", 30000)
    tree.ctl("restart", "a")
    say(tree, "a", 1)
    expected = ["<a started>", "a 1", "a 2", "<a ended: exit 3>", "<a started>"]
    expected += numbered("a", 30000) + ["<a ended: exit 0>", "<a started>", "a 1"]
    assert with_marks(tree, "logs", "-n", "all", "a") == expected
    tree.ctl("upgrade")
    assert with_marks(tree, "logs", "-n", "all", "a") == expected
    assert with_marks(tree, "logs", "-n", 30001, "a") == expected[4:]
    assert with_marks(tree, "logs", "-n2", "a") == expected[-4:]
    assert with_marks(tree, "logs", "-n1", "a") == expected[-2:]


def test_a_follower_sees_marks_and_only_matching_lines(tree):
    tree.up(worker())
    say(tree, "a", 2)
    for name, options in ("all", []), ("some", ["--grep", "2"]):
        with open(tree.dir / name, "w") as seen:
            tree.spawn("coppicectl", "logs", "-f", "a", *options, stdout=seen, stderr=seen)
        wait_for(lambda: "a 2" in tree.read(name))
    tree.end("a", 3).wait_state("a")
    say(tree, "a", 12)
    wait_for(lambda: tree.read("some") == "a 2\na 2\na 12\n")
    wait_for(lambda: re.search(r"a 2\n--- .* exit 3 ---\n--- .* started ---\na 1\n", tree.read("all")))


@pytest.mark.parametrize("form", FORMATS[1:])
def test_a_shared_file_is_told_apart_by_names(tree, form):
    tree.up("".join(worker(name, log="both.log", log_format=form) for name in "ab"))
    say(tree, "a", 20000)
    say(tree, "b", 20000)
    assert lines(tree, "-n", "all", "a") == numbered("a", 20000)
    both = [f"{name} | {line}" for name in "ab" for line in numbered(name, 20000)]
    assert lines(tree, "-n", "all") == both


def test_files_with_times_are_merged(tree):
    for name, seconds in ("a", "14"), ("b", "23"):
        tree.write(f"{name}.log", "".join(f"2020-01-01T00:00:0{s}.000Z {name} | {s}\n" for s in seconds))
    tree.up(worker(log_format="timestamped") + worker("b", log_format="timestamped"))
    assert lines(tree) == ["a | 1", "b | 2", "b | 3", "a | 4"]
    assert lines(tree, "-n3") == ["b | 2", "b | 3", "a | 4"]
    tree.env["TZ"] = "XXX-2"
    for since in "2020-01-01T00:00:02.5Z", "2020-01-01 02:00:03", "2019-12-31T23:00:03-01:00":
        assert lines(tree, "--since", since) == ["b | 3", "a | 4"]
    say(tree, "a", 1)
    assert lines(tree, "--since", "1h") == ["a | a 1"]


def test_each_stream_has_its_file(tree):
    tree.write("a.log", "out\n")
    tree.write("a.err", "err\n")
    tree.up(worker(stderr_log="a.err"))
    assert tree.ctl("tail", "a").stdout == "out\n"
    assert tree.ctl("tail", "a", "stderr").stdout == "err\n"
    assert lines(tree, "a") == ["out", "err"]


@pytest.mark.parametrize(
    "keys, remark",
    [
        (dict(log="none"), "no longer in memory"),
        (dict(log="stdout"), "no longer in memory"),
        (dict(log="/dev/stdout"), "no longer in memory"),
        (dict(log="b.log"), "its lines bear no names"),
        (dict(log_max_size="100KB", log_keep=1), "rotated away"),
    ],
)
def test_it_says_when_there_is_more(tree, keys, remark):
    tree.up(worker(**keys) + worker("b"))
    say(tree, "a", 40000)
    result = tree.ctl("logs", "-n", "all", "a")
    shown = result.stdout.splitlines()
    assert 0 < len(shown) < 40000 and shown == numbered("a", 40000)[-len(shown) :]
    assert len(remarks(result)) == 1 and remark in result.stderr
    assert not remarks(tree.ctl("logs", "a"))


def test_it_says_what_since_cannot_judge_and_what_is_compressed(tree):
    tree.write("a.log", "old\n")
    tree.write("a.log.2.gz", b"")
    tree.up(worker())
    assert "no times" in tree.ctl("logs", "--since", "1h", code=1).stderr
    assert "compressed" in tree.ctl("logs").stderr


def test_a_deleted_or_truncated_file_costs_nothing_that_is_remembered(tree):
    tree.write("a.log.1", "old\n")
    tree.up(worker())
    say(tree, "a", 3)
    wait_for(lambda: "a 3" in tree.read("a.log"))
    for spoil in lambda path: os.truncate(path, 0), os.unlink:
        spoil(tree.dir / "a.log")
        assert lines(tree, "a") == ["old", *numbered("a", 3)]


@needs_root
def test_a_member_who_cannot_read_the_file_is_told(tree):
    tree.share()
    shutil.copy(BUILD / "coppicectl", tree.env["PATH"].partition(":")[0])
    tree.up("[supervisor]\nsocket_group = 65500\n" + worker())
    say(tree, "a", 2)
    result = tree.ctl("logs", "a", user=65533, group=65500, extra_groups=[])
    assert result.stdout == "a 1\na 2\n" and "Permission denied" in result.stderr


def test_a_files_bytes_cannot_drive_the_terminal(tree):
    tree.write("a.log", b"x\x1b]0;title\x07\xff\0y\n10%\r100%\n" + b"z" * 3_000_000 + b"\n")
    tree.up(worker())
    assert lines(tree, "a") == [r"x\x1b]0;title\x07\xff\x00y", "100%", "z" * 3_000_000]
    assert len(lines(tree, "--grep", "y$", "a")) == 1


@pytest.mark.parametrize("form", ["raw", "json"])
def test_grep_agrees_with_pythons_expressions(tree, form):
    chance = random.Random(1)
    texts = ["".join(chance.choices('ab1."\\ |', k=chance.randrange(9))) for _ in range(3000)]
    tree.write("in", "\n".join([*texts, ""]).encode())
    tree.write(tree.config, worker(command="cat in", ready="spawn", critical="true", log_format=form))
    tree.run("coppice")
    atoms = ["a", "b", "ab", r"\.", ".", r"\d", '"', r"\\", r"\|", "[a|]", "[]a]", "(a|b1)", "(ab)"]
    atoms += ["(a(1|bb)|b?1)", "(a|)", "(b|.)"]
    atoms += ["[ab1]", r"\w", "[1. ]", "[^a]", '["b]', r"[\d.]", r"[^a\d]"]
    repeats = [""] * 6 + ["*", "+", "?", "{0,1}", "{2}", "{3}", "{2,}", "{,2}"]

    def alternative():
        parts = (chance.choice(atoms) + chance.choice(repeats) for _ in range(chance.randint(1, 4)))
        return chance.choice(["", "", "^"]) + "".join(parts) + chance.choice(["", "", "$"])

    for _ in range(120):
        pattern = "|".join(alternative() for _ in range(chance.randint(1, 3)))
        expected = [text for text in texts if re.search(pattern, text)]
        assert lines(tree, "-c", tree.config, "--grep", pattern, "a") == expected, pattern


@pytest.mark.parametrize("option", [["--grep", "("], ["--since", "soon"], ["--since", "25:00"]])
def test_a_bad_filter_is_refused(tree, option):
    assert option[0] + " takes" in tree.ctl("logs", *option, code=2).stderr


def test_logs_and_why_work_while_coppice_is_down(tree):
    pool = "[pool:p]\ncommand = echo hi\nsize = 2\nlog = $COPPICE_NAME.log\nrestart = transient\n"
    tree.up(worker() + worker("b", log="stdout") + pool)
    say(tree, "a", 2)
    tree.end("a", 3).wait_state("a")
    tree.stop()

    def ctl(*arguments, **options):
        return tree.ctl("-c", tree.config, *arguments, cwd="/", **options)

    assert ctl("logs", "a").stdout == ctl("tail", "a:a").stdout.replace("a | ", "") == "a 1\na 2\n"
    assert ctl("logs", "p").stdout == "p.1 | hi\np.2 | hi\n"
    assert "b has a log that is no file" in ctl("logs", "b").stderr
    ctl("logs", "c", code=4)
    ctl("logs", "-f", "a", code=5)
    for names in [], ["a"]:
        assert re.search(r"exit 3 .*\| a 2\n", ctl("why", *names).stdout, re.S)
    assert json.loads(ctl("why", "--json", "a").stdout)["ends"][0]["how"] == "exit 3"
    assert "No incident" in ctl("why", "b").stdout
    tree.write(tree.config, "[worker:a]\ncomand = x\n")
    assert "coppice.ini:2" in ctl("logs", code=5).stderr
