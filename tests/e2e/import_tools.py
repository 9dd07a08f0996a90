"""What Coppice reads from another tool's file, and what supervisord's own parser does."""

import json
import os
import shlex
from contextlib import chdir
from unittest import mock

from supervisor import datatypes, options

RESTARTS = {
    datatypes.RestartUnconditionally: "permanent",
    datatypes.RestartWhenExitUnexpected: "transient",
    False: "temporary",
}


def listed(tree, *arguments, **run_options):
    """The processes of `check --json`, by name."""
    result = tree.run("coppice", "check", "--json", *arguments, **run_options)
    return {process.pop("name"): process for process in json.loads(result.stdout)["processes"]}


def converted(tree, *arguments, **run_options):
    """The output of `check --print`, which must read back to the same processes."""
    text = tree.run("coppice", "check", "--print", *arguments, **run_options).stdout
    tree.write("converted.ini", text.encode())
    assert listed(tree, "converted.ini") == listed(tree, *arguments, **run_options)
    return text


def remarks(tree, *arguments, code=0):
    return tree.run("coppice", "check", *arguments, code=code).stderr.splitlines()


def as_coppice_reads(tree, name):
    """In the form of `as_supervisord_reads`."""
    return {
        (process.pop("group") or name, name.rpartition(":")[2]): process
        for name, process in listed(tree, name).items()
    }


def as_supervisord_reads(tree, name):
    """The processes by (group, name). Raises ValueError if supervisord refuses the file."""
    with (
        mock.patch.dict(os.environ, tree.env, clear=True),
        mock.patch.object(options, "name_to_uid", str),
        chdir(tree.dir),
    ):
        parser = options.ServerOptions()
        parser.here = str(tree.dir)
        config = parser.read_config(str(tree.dir / name))
    return {
        (group.name, process.name): {
            "argv": shlex.split(process.command),
            "env": process.environment,
            "directory": str(tree.dir / (process.directory or ".")),
            "user": process.uid,
            "autostart": process.autostart,
            "restart": RESTARTS[process.autorestart],
        }
        for group in config.process_group_configs
        for process in group.process_configs
    }
