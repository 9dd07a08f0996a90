"""A long value that an error quotes is cut between characters, wherever the error goes."""

import json
import signal

GOOD = "[supervisor]\nlog_format = json\n[worker:a]\ncommand = dummy\n"
LONG = "x" + "é" * 150


def test_a_config_error_in_a_reply_and_in_the_log(tree):
    tree.up(GOOD).write(tree.config, f"{GOOD}restart = {LONG}\n")
    quoted = f'restart: "{LONG[:40]}" is not permanent'
    assert quoted in tree.run("coppice", "check", tree.config, code=2).stderr
    assert quoted in tree.ctl("reload", code=1).stderr
    tree.process.send_signal(signal.SIGHUP)
    tree.wait_output("nothing was changed")
    assert tree.stop() == 0
    assert any(quoted in json.loads(line)["message"] for line in tree.output().splitlines())


def test_a_name_in_a_reply(tree):
    tree.up(GOOD)
    assert f'nothing is called "{LONG[:100]}";' in tree.ctl("stop", LONG, code=None).stderr


def test_a_missing_program(tree):
    tree.write(tree.config, f"[worker:a]\ncommand = {LONG[:120]}\n")
    said = tree.run("coppice", "check", tree.config, code=None).stderr
    assert f'the program "{LONG[:100]}" ' in said
