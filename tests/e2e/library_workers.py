"""Config for workers that use libcoppice. $COPPICE_LIBRARY_BUILD names another build of them."""

import os
from pathlib import Path

import pytest
from harness import BUILD, wait_for

LIBRARY_BUILD = Path(os.environ.get("COPPICE_LIBRARY_BUILD", BUILD)).resolve()
THREADED = ["shared", "shared_network", "dedicated"]

every_threading = pytest.mark.parametrize("threading", THREADED)
every_mode = pytest.mark.parametrize("mode", [*THREADED, "invoker"])


def example(name):
    return LIBRARY_BUILD / "examples" / name


def section(header, command, **keys):
    keys = dict(command=command, protocol="library", ready="notify") | keys
    return f"[{header}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def puppet(name, mode, **keys):
    """tests/library/puppet.c lists what it can be told."""
    command = f"{LIBRARY_BUILD}/tests/library/puppet {mode}"
    threading = "shared" if mode == "invoker" else mode
    return section(f"worker:{name}", command, threading=threading, **keys)


def call(tree, *arguments):
    return tree.ctl("call", *arguments).stdout.removesuffix("\n")


def failure(tree, *arguments):
    """What a call that must fail says."""
    result = tree.ctl("call", *arguments, code=None)
    assert result.returncode != 0, result.stdout
    return result.stderr


def call_later(tree, *arguments):
    """Starts a call, whose reply goes to the tree's output."""
    return tree.spawn("coppicectl", "call", *arguments)


def wait_replaced(tree, name, pid):
    def replaced():
        row = tree.status()[name]
        return row["state"] == "running" and row["pid"] != pid

    wait_for(replaced, f"{name} to be replaced")
