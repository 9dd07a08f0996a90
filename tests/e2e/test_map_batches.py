"""`map --journal`, `--unordered` and `-0`."""

import json
import resource
import signal
import struct

import pytest
from harness import wait_for
from jetstream import bare_site, needs_nats, site
from library_workers import example
from pools import Background, echoed, lines, map_lines, pool, routees, wait_load

JOURNAL = ("--journal", "run.db")
# The journal of `a` and `b` sent to p, as version 1 of the format has it.
VERSION_1 = bytes.fromhex(
    "636f7070696365206d6170206a6f75726e616c20310a00000000000000000100000005000000f6f61c3c5e8d"
    "8c967000000a000400000000000000020000000800000036f12eaa0461164c4ea136f18167ed780000000000"
    "000000030000000500000005ef25af466a0f3b702e312061010000000000000003000000050000009511fb1e"
    "e355123d702e312062"
)


def start(tree, **keys):
    keys = dict(command="env RAN=ran routee", routing="balancing", size=2) | keys
    return tree.up(pool(**keys))


def ran(tree):
    return sorted(tree.read("ran").splitlines())


def refusal(tree, messages, *options, name="p"):
    result = tree.ctl("map", name, *JOURNAL, *options, input=lines(messages), code=1)
    assert result.stdout == ""
    return result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_journal_keeps_the_replies_behind_a_slow_line(tree, number):
    start(tree)
    messages = [*"abc", "wait=go", *(f"job{i}" for i in range(1000))]
    first = Background(tree, "map", "p", *JOURNAL, messages=messages)
    wait_for(lambda: tree.read("run.db").count(" job") == 1000, "the journal to fill")
    first.process.send_signal(number)
    assert echoed(first.finish(-number)) == [*"abc"]
    tree.write("go", "")
    assert echoed(map_lines(tree, "p", messages, *JOURNAL)) == messages
    assert ran(tree) == sorted([*messages, "wait=go"])
    assert echoed(Background(tree, "map", "p", *JOURNAL, messages=messages).finish()) == messages
    assert len(ran(tree)) == len(messages) + 1


def test_only_failed_and_added_lines_are_sent_again(tree):
    start(tree)
    tree.ctl("map", "p", *JOURNAL, input="a\ndie\nb", code=1)
    replies = map_lines(tree, "p", ["a", "die", "b", "c"], *JOURNAL, code=1)
    assert echoed(replies) == ["a", "", "b", "c"]
    assert ran(tree) == ["a", "b", "c", "die", "die"]


def test_a_journal_of_other_input_is_refused_before_anything_is_sent(tree):
    start(tree)
    messages = [f"line {i:0100}" for i in range(3000)]
    map_lines(tree, "p", messages, *JOURNAL)
    before = (tree.dir / "run.db").read_bytes()
    for other in [], messages[:-1], [*messages[:-1], messages[-1] + "0"], messages[::-1]:
        assert "run.db is a journal of other input" in refusal(tree, other)
    assert "another name" in refusal(tree, messages, name="p.1")
    assert "another name" in refusal(tree, messages, "-0")
    assert (tree.dir / "run.db").read_bytes() == before
    assert len(ran(tree)) == len(messages)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"my notes\n", "is no journal"),
        (b"coppice map journal 2\n" + VERSION_1[22:], "a newer Coppice"),
        (VERSION_1.replace(b"p.1 a", b"p.1 x"), "is damaged"),
        (VERSION_1[:63] + struct.pack("<I", 999) + VERSION_1[67:], "is damaged"),
    ],
    ids=["other", "newer", "body", "size"],
)
def test_a_file_that_cannot_be_used_is_left_alone(tree, content, cause):
    start(tree)
    path = tree.write("run.db", content)
    assert cause in refusal(tree, "ab")
    assert path.read_bytes() == content


def test_a_journal_may_be_cut_anywhere(tree):
    start(tree, size=1)
    tree.write("run.db", VERSION_1)
    assert map_lines(tree, "p", "ab", *JOURNAL) == ["p.1 a", "p.1 b"]
    assert ran(tree) == []
    for size in range(22, len(VERSION_1), 5):
        tree.write("run.db", VERSION_1[:size] + bytes(size % 2 * 300))
        assert map_lines(tree, "p", "ab", *JOURNAL) == ["p.1 a", "p.1 b"]
        assert (tree.dir / "run.db").read_bytes() == VERSION_1


def test_a_journal_has_one_user_at_a_time(tree):
    start(tree)
    first = Background(tree, "map", "p", *JOURNAL, messages=["wait=go"])
    wait_load(tree, held=1)
    assert "another `map` is using" in refusal(tree, ["wait=go"])
    tree.write("go", "")
    assert echoed(first.finish()) == ["wait=go"]


def test_a_full_disk_stops_the_run_and_it_can_be_resumed(tree):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    start(tree)
    messages = [f"job{i}" for i in range(200)]
    result = tree.ctl("map", "p", *JOURNAL, input=lines(messages), code=1, preexec_fn=limit)
    assert "cannot write the journal run.db: File too large" in result.stderr
    assert echoed(map_lines(tree, "p", messages, *JOURNAL)) == messages


def test_unordered_goes_on_past_a_slow_line(tree):
    start(tree)
    quick = [f"job{i}" for i in range(200)]
    options = "--unordered", "--in-flight", "4"
    batch = Background(tree, "map", "p", *options, messages=["wait=go", "die", *quick])
    wait_for(lambda: tree.read(f"{batch.name}.out").count("\n") == 200, "the quick replies")
    assert routees(tree)["held"] == 1
    tree.write("go", "")
    assert echoed(batch.finish(1)) == [*quick, "wait=go"]
    assert "line 2 (die) failed" in batch.errors


def test_unordered_json_says_which_line_each_reply_is_for(tree):
    start(tree)
    items = map(json.loads, map_lines(tree, "p", "abcdef", "--unordered", "--json"))
    assert {item["line"]: item["reply"][-1] for item in items} == dict(enumerate("abcdef", 1))


def test_nul_ends_messages_and_replies(tree):
    tree.up(pool(command=example("echo"), protocol="library", size=2))
    records = b"two\nlines\0\0cr\r\0last"
    for _ in range(2):
        assert tree.ctl("map", "p", "-0", *JOURNAL, input=records).stdout == records + b"\0"
    output = tree.ctl("map", "-0", "p", "--json", input=records).stdout
    replies = [json.loads(line)["reply"] for line in output.splitlines()]
    assert replies == ["two\nlines", "", "cr\r", "last"]
    tree.ctl("cast", "p", "--null", input=records)
    wait_for(lambda: routees(tree)["messages"]["replied"] == 12, "the casts")


@needs_nats
def test_a_batch_across_machines_is_resumed(site):
    site.machine(size=2)
    jobs = site.held(1) + [f"job{i}" for i in range(50)]
    first = site.background("map", "p", "--unordered", *JOURNAL, messages=jobs)
    wait_for(lambda: site.desk.read(f"{first.name}.out").count("\n") == 50, "the quick replies")
    first.process.kill()
    site.release()
    assert echoed(site.nats("map", "p", *JOURNAL, input=lines(jobs)).stdout.splitlines()) == jobs
    assert sorted(site.ran()) == sorted(jobs + jobs[:1])


def test_piped_input_is_copied_to_tmpdir(tree):
    start(tree, size=1)
    map_lines(tree, "p", "ab", *JOURNAL)
    tree.env["TMPDIR"] = str(tree.dir / "roomy")
    assert f"in {tree.dir}/roomy: No such file" in refusal(tree, "ab")
    (tree.dir / "roomy").mkdir()
    assert map_lines(tree, "p", "ab", *JOURNAL) == ["p.1 a", "p.1 b"]
    assert list((tree.dir / "roomy").iterdir()) == []
