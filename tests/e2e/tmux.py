"""A private tmux, for tests in which a terminal matters."""

import re

from harness import DEADLINE, wait_for


class Tmux:
    def __init__(self, tree):
        self.tree = tree
        self.socket = tree.socket.with_name("tmux.sock")
        self.server = tree.spawn("tmux", "-u", "-f", "/dev/null", "-S", self.socket, "-D")
        wait_for(self.socket.exists, "tmux to listen")
        self.sessions = 0

    def __call__(self, *arguments):
        return self.tree.run("tmux", "-u", "-N", "-S", self.socket, *arguments).stdout

    def open(self, command, columns=80, rows=24):
        """Runs a shell command on a new terminal, which then says "left with STATUS"."""
        self.sessions += 1
        name = f"s{self.sessions}"
        script = f'{command}; echo "left with $?"; exec cat'
        self("new-session", "-d", "-s", name, "-x", columns, "-y", rows, "sh", "-c", script)
        return Pane(self, name)

    def close(self):
        self("kill-server")
        self.server.wait(DEADLINE)


class Pane:
    def __init__(self, tmux, name):
        self.tmux, self.name = tmux, name

    def do(self, verb, *arguments):
        return self.tmux(verb, "-t", self.name, *arguments)

    def type(self, *keys):
        self.do("send-keys", *keys)
        return self

    def screen(self, colours=False):
        return self.do("capture-pane", "-pe" if colours else "-p")

    def expect(self, pattern, absent=None):
        __tracebackhide__ = True

        def shows():
            screen = self.screen()
            return re.search(pattern, screen, re.M) and not (absent and absent in screen)

        try:
            wait_for(shows, f"{pattern!r} on the screen")
        except Exception as error:
            raise AssertionError(f"{error}\n{self.screen()}") from None
        return self
