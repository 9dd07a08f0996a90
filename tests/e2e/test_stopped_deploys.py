"""A deploy that is stopped before its new version has proved itself has failed."""

import pytest
from harness import DEADLINE
from test_bad_releases import version_of
from test_release_links import move

KEYS = "ready = notify\nmin_uptime = 0\ncanary = 10m\nready_timeout = 10m\n"


def stop_in_mid_deploy(tree, first, name):
    command = tree.mark().spawn("coppicectl", "reload")
    tree.wait_event(f"start {first}")
    tree.ctl("stop", name)
    assert command.wait(DEADLINE) == 1
    assert tree.status()[first]["state"] == "stopped"
    tree.ctl("start", name)
    assert version_of(tree.pid(first)) == "1"


@pytest.mark.parametrize("name", ["p", "p.1"])
def test_a_stop_during_the_canary_rolls_back(tree, name):
    for release in "1", "2":
        tree.write(f"{release}/app", f"#!/bin/sh\nVERSION={release} exec dummy\n", 0o755)
    (tree.dir / "current").symlink_to("1")
    tree.up(f"[pool:p]\nsize = 2\n{KEYS}command = current/app")
    move(tree.dir / "current", "2")
    stop_in_mid_deploy(tree, "p.1", name)


def test_a_stop_before_a_restarted_worker_is_ready_rolls_back(tree):
    tree.up(f"[worker:w]\n{KEYS}command = dummy\nenv = VERSION=1")
    tree.write(tree.config, f"[worker:w]\n{KEYS}command = dummy await=go\nenv = VERSION=2")
    stop_in_mid_deploy(tree, "w", "w")

    tree.write("go", "")
    tree.ctl("reload")
    assert version_of(tree.pid("w")) == "2"
