"""What the tests of pools share. tests/fixtures/routee.c lists what `routee` can be told."""

import json
import re
from pathlib import Path

from harness import DEADLINE, wait_for


def pool(name="p", **keys):
    """A pool's section: by default one `routee`, which restarts without pauses."""
    keys = dict(command="routee", routing="round_robin", backoff=0, canary=0) | keys
    if "function" not in keys and keys["routing"] != "none":
        keys.setdefault("protocol", "lines")
    if "shell" in keys or "function" in keys and keys["command"] == "routee":
        del keys["command"]
    return f"[pool:{name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def lines(messages):
    return "".join(f"{message}\n" for message in messages)


def map_lines(tree, name, messages, *options, code=0):
    return tree.ctl("map", name, *options, input=lines(messages), code=code).stdout.splitlines()


def echoed(replies):
    """The messages that replies of `routee` are for; a failure stays empty."""
    return [reply.partition(" ")[2] for reply in replies]


def repliers(replies):
    return [reply.partition(" ")[0] for reply in replies]


class Background:
    """A coppicectl that runs while the test goes on."""

    def __init__(self, tree, *arguments, messages=(), program="coppicectl"):
        self.tree = tree
        self.name = f"background-{len(list(tree.dir.glob('background-*.in')))}"
        source = tree.write(f"{self.name}.in", lines(messages).encode())
        with (
            open(source) as stdin,
            open(tree.dir / f"{self.name}.out", "w") as stdout,
            open(tree.dir / f"{self.name}.err", "w") as stderr,
        ):
            self.process = tree.spawn(
                program, *arguments, stdin=stdin, stdout=stdout, stderr=stderr
            )

    @property
    def errors(self):
        return self.tree.read(f"{self.name}.err")

    def finish(self, code=0):
        """Its lines of output, once it has exited with `code`."""
        assert self.process.wait(2 * DEADLINE) == code, self.errors[:2000]
        return self.tree.read(f"{self.name}.out").splitlines()


def routees(tree, name="p"):
    return json.loads(tree.ctl("routees", "--json", name).stdout)


def wait_load(tree, name="p", **figures):
    """Waits until figures such as `held` and `queued` have these values."""
    wait_for(lambda: figures.items() <= routees(tree, name).items(), f"{name} to have {figures}")


def dead_letters(tree, *names):
    output = tree.ctl("dead-letters", "--json", *names).stdout
    return [json.loads(line) for line in output.splitlines()]


def failed_lines(errors):
    """The numbers, from 0, of the lines that `map` named."""
    return [int(number) - 1 for number in re.findall(r"^coppicectl: line (\d+) ", errors, re.M)]


def memory_mib(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def peak_mib(pid):
    return memory_mib(pid, "VmHWM")


def is_sanitized(pid):
    """A sanitizer keeps freed memory aside, so sizes say nothing."""
    return "libasan" in Path(f"/proc/{pid}/maps").read_text()
