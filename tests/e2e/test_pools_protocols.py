"""What routees read and print, what `serve` and the control socket take, and what `map` shows."""

import json
import os
import pty
import select
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from harness import DEADLINE, free_port, wait_for
from pools import Background, dead_letters, failed_lines, map_lines, pool, routees, wait_load

LARGEST = 16 << 20
UNFLUSHED = {
    "python3": """python3 -c 'import sys; [print(line.upper(), end="") for line in sys.stdin]'""",
    "perl": "perl -ne 'print uc'",
    "sed": "sed y/ab/AB/",
    "tr": "tr a-z A-Z",
    "jq": "jq -Rr ascii_upcase",
    "mawk": "mawk '{ print toupper($0) }'",
    "gawk": "gawk '{ print toupper($0) }'",
}


@pytest.mark.parametrize("program", UNFLUSHED)
def test_programs_need_not_flush(tree, program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    tree.up(pool(command=UNFLUSHED[program]))
    assert map_lines(tree, "p", ["a", "b"]) == ["A", "B"]


@pytest.mark.parametrize("keys", [dict(command="./awk 1"), dict(command="awk 1", env="PATH=.")])
def test_mawk_is_recognised_from_the_routees_own_directory(tree, keys):
    if not shutil.which("mawk"):
        pytest.skip("needs mawk")
    (tree.dir / "app").mkdir()
    (tree.dir / "app/awk").symlink_to(shutil.which("mawk"))
    tree.up(pool(directory="app", **keys))
    assert tree.ctl("call", "--timeout", "5s", "p", "a").stdout == "a\n"


def test_call_waits_for_a_stdin_that_does_not_block(tree):
    tree.up(pool(command="cat"))
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with open(reader, "rb") as stdin, open(writer, "wb", buffering=0) as feed:
        feed.write(b"one ")
        call = tree.spawn("coppicectl", "call", "p", stdin=stdin, stdout=subprocess.PIPE)
        wait_for(lambda: not select.select([stdin], [], [], 0)[0], "the first half to be read")
        stat = Path(f"/proc/{call.pid}/stat")
        wait_for(lambda: stat.read_text().split()[2] in "SZ", "it to find no more")
        feed.write(b"two\n")
    assert call.communicate(timeout=DEADLINE)[0] == b"one two\n"


def test_the_caller_is_told_of_buffering(tree):
    tree.up(pool(command="env -i sed s/a/b/", stop_timeout="10ms"))
    job = Background(tree, "call", "p", "a")
    wait_for(lambda: "buffering" in job.errors)


def test_a_slow_first_job_is_not_taken_for_buffering(tree):
    tree.up(pool(shell="read x; sleep 2.5; echo $x; exec cat"))
    result = tree.ctl("call", "p", "x")
    assert (result.stdout, result.stderr) == ("x\n", "")


@pytest.mark.parametrize("output", ["oops\\n$x\\n", "$x\\noops\\n", "$x\\noops"])
def test_more_lines_than_were_asked_for_fail_the_message(tree, output):
    tree.up(pool(shell=f'while read x; do printf "{output}" >out; cat out; done'))
    result = tree.ctl("call", "p", "x", code=1)
    assert result.stdout == ""
    assert '"oops"' in result.stderr and "protocol = json" in result.stderr
    wait_for(lambda: tree.status()["p.1"]["restarts"] == 1)


def test_a_line_that_nobody_asked_for_is_a_loud_crash(tree):
    tree.up(pool(shell="read x; echo $x; until [ -e go ]; do sleep 0.01; done; echo oops; cat"))
    assert tree.ctl("call", "p", "x").stdout == "x\n"
    tree.write("go", "")
    tree.wait_output('nobody asked for: "x" and then "oops"')
    tree.wait_output("replies may belong to other messages")
    wait_for(lambda: tree.status()["p.1"]["restarts"] == 1)


def test_a_line_that_comes_before_its_message_was_read_is_no_reply(tree):
    tree.up(pool(shell="until [ -e open ]; do sleep 0.01; done; echo banner; exec sleep 100"))
    job = Background(tree, "call", "p", "x")
    wait_load(tree, held=1)
    tree.write("open", "")
    assert job.finish(code=1) == []
    assert '"banner"' in job.errors


@pytest.mark.parametrize("closed, complaint", [("<&-", "cannot read"), (">&-", "cannot write")])
def test_a_closed_stream_is_an_error(tree, closed, complaint):
    tree.up(pool())
    result = tree.run("sh", "-c", f"echo x | coppicectl map p {closed}", code=1)
    assert complaint in result.stderr


def test_tagged_replies_come_in_any_order_among_log_lines(tree):
    tree.write("pairs.py", r"""
        import sys
        for first, second in zip(sys.stdin, sys.stdin):
            print("1\tno such id\nchatter")
            print(second.upper() + first.upper(), end="")
    """)
    tree.up(pool(command="python3 pairs.py", protocol="tagged", window=2))
    assert map_lines(tree, "p", ["a", "b\tb", "", "d"]) == ["A", "B\tB", "", "D"]
    tree.wait_output("no such id")
    tree.wait_output("chatter")


def test_a_tagged_routee_may_refuse_a_message(tree):
    tree.up(pool(command="sed '/bad/s/\\t/!&/'", protocol="tagged", retries=3))
    result = tree.ctl("map", "p", input="good\nbad\n", code=1)
    assert (result.stdout, result.stderr) == ("good\n\n", "coppicectl: line 2 (bad) failed: bad\n")
    assert [(dead["fault"], dead["attempts"]) for dead in dead_letters(tree)] == [("refused", 1)]


@pytest.mark.parametrize("protocol", ["lines", "tagged"])
def test_the_largest_message_passes_and_a_larger_one_fails_alone(tree, protocol):
    tree.up(pool(command="cat", protocol=protocol))
    largest = b"x" * LARGEST
    assert tree.ctl("call", "p", input=largest).stdout == largest + b"\n"
    assert b"16MB" in tree.ctl("call", "p", input=largest + b"x", code=1).stderr
    result = tree.ctl("map", "p", input=b"a\n" + largest + b"y" * 300_000 + b"\nb\n", code=1)
    assert result.stdout == b"a\n\nb\n"
    assert failed_lines(result.stderr.decode()) == [1]


def test_an_endless_reply_is_a_crash(tree):
    tree.up(pool(shell="read x; head -c 20000000 /dev/zero; sleep 100"))
    assert "16MB" in tree.ctl("call", "p", "x", code=1).stderr
    assert [letter["fault"] for letter in dead_letters(tree)] == ["protocol"]


def test_map_takes_files_as_people_save_them(tree):
    tree.up(pool(command="cat"))
    saved = b"\xef\xbb\xbfa\r\n\r\n\x00\xff\tb\r\nlast"
    assert tree.ctl("map", "p", input=saved).stdout == b"a\n\n\x00\xff\tb\nlast\n"
    assert tree.ctl("map", "--raw", "p", input=saved).stdout == saved + b"\n"
    assert tree.ctl("map", "p", input="").stdout == ""


def test_json_reports(tree):
    tree.up(pool())
    assert json.loads(tree.ctl("call", "--json", "p", "x").stdout) == {"reply": "p.1 x"}
    assert json.loads(tree.ctl("broadcast", "--json", "p", "x").stdout)["routee"] == "p.1"
    good, bad = map(json.loads, map_lines(tree, "p", ["x", "die"], "--json", code=1))
    assert good == {"line": 1, "reply": "p.1 x"}
    assert (bad["line"], bad["fault"]) == (2, "crashed")
    counters = tree.status()["p"]["messages"]
    assert (counters["accepted"], counters["replied"], counters["failed"]) == (4, 3, 1)
    assert sum(counters["latency"]["buckets"]) == 3


def test_map_shows_progress_on_a_terminal(tree):
    tree.up(pool())
    screen, terminal = pty.openpty()
    with open(tree.write("in", "a\ndie\nb\n")) as source:
        result = tree.ctl("map", "p", stdin=source, stderr=terminal, code=1)
    shown = b""
    while not shown.endswith(b"/s\x1b[K\r\n"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert result.stdout == "p.1 a\n\np.1 b\n"
    assert b"[####################] 100%  3 done, 1 failed, " in shown


def converse(address, request):
    family = socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX
    with socket.socket(family) as connection:
        connection.settimeout(DEADLINE)
        connection.connect(address)
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile() as replies:
            return replies.read().splitlines()


def test_serve_replies_in_order(tree):
    port = free_port()
    tree.up(pool(size=3, mailbox=2, serve=f"tcp:{port}"))
    address = ("127.0.0.1", port)
    replies = converse(address, b"".join(b"%d\r\n" % n for n in range(500)) + b"die\nx\ncut")
    expected = [*map(str, range(500)), "crashed", "x", "invalid"]
    assert [reply.split()[1] for reply in replies] == expected
    assert replies[500].startswith("coppice-error\tcrashed\tp.")
    [refusal] = converse(address, b"POST / HTTP/1.1\r\nHost: x\r\n\r\ndie\n")
    assert "not HTTP" in refusal


def test_serve_follows_reloads_and_a_taken_address_changes_nothing(tree):
    tree.up(pool(serve="unix:a.sock"))
    tree.write(tree.config, pool(serve="unix:b.sock"))
    tree.ctl("reload")
    assert not (tree.dir / "a.sock").exists()

    with socket.create_server(("127.0.0.1", 0)) as taken:
        tree.write(tree.config, pool(serve=f"tcp:{taken.getsockname()[1]}"))
        assert "cannot serve on" in tree.ctl("reload", code=1).stderr
        assert converse(str(tree.dir / "b.sock"), b"x\n") == ["p.1 x"]
        tree.stop()
        assert "cannot serve on" in tree.run("coppice", code=2).stderr


CALL, ROOM, REPLY, FAILURE, DELIVERY = 16, 19, 23, 24, 29


def frame(kind, number, name=b"", body=b""):
    payload = struct.pack("<QBHH", number, 0, len(name), 0) + name + body
    return struct.pack("<IBB", len(payload), 1, kind) + payload


def read_frame(stream):
    size, _, kind = struct.unpack("<IBB", stream.read(6))
    payload = stream.read(size)
    return kind, *struct.unpack_from("<QB", payload), payload[13:]


def test_frames_as_the_manual_describes_them(tree):
    tree.up(pool(size="2..5", window=3, stop_timeout="10ms"))
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        connection.connect(str(tree.socket))
        connection.sendall(frame(CALL, 7, b"p.2", b"x"))
        assert read_frame(stream) == (REPLY, 7, 0, b"p.2 x")
        connection.sendall(frame(CALL, 8, b"p", b"wait=never"))
        wait_load(tree, held=1)
        connection.sendall(frame(ROOM, 9, b"p") + frame(CALL, 10, b"p\0"))
        assert read_frame(stream) == (REPLY, 9, 0, struct.pack("<4Q", 6, 15, 1, 0))
        assert read_frame(stream)[:3] == (FAILURE, 10, 1)
        connection.sendall(frame(DELIVERY, 1))
        assert read_frame(stream)[:3] == (FAILURE, 0, 8)
        assert stream.read() == b""


def test_room_tells_idle_from_stopped(tree):
    tree.up(pool(size=2, window=3, on_demand="true"))
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        connection.connect(str(tree.socket))
        connection.sendall(frame(ROOM, 1, b"p"))
        assert read_frame(stream)[3] == struct.pack("<4Q", 6, 6, 0, 0)
        tree.ctl("stop", "p")
        connection.sendall(frame(ROOM, 2, b"p"))
        assert read_frame(stream)[3] == bytes(32)


@pytest.mark.parametrize(
    "sent, complaint",
    [
        (struct.pack("<IBB", 15, 1, 1) + b'{"verb":"stop"}', "no message"),
        (frame(REPLY, 99), "does not hold"),
        (frame(CALL, 1, b"nobody") * 40_000, "without reading"),
    ],
    ids=["control request", "unknown id", "never reads"],
)
def test_a_worker_that_abuses_its_channel_has_crashed(tree, sent, complaint):
    tree.write("frames", sent)
    tree.write("abuse.py", """
        import os, time
        os.write(int(os.environ["COPPICE_CHANNEL_FD"]), open("frames", "rb").read())
        time.sleep(100)
    """)
    tree.start("[worker:w]\ncommand = python3 abuse.py\nprotocol = library\nrestart = temporary\n")
    tree.wait_state("w", "failed")
    assert complaint in tree.ctl("why", "w").stdout
