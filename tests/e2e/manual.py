"""Reads the manual's pages, and follows one as a reader would.

A block whose first line is a comment with a file's name, or with "Add to" and a name, is saved. In a
`console` block each command is typed, and must print what follows it. Only pids and times may differ,
and `...` stands for any text.
"""

import re
import signal

from harness import BUILD, ROOT, free_port, wait_for

FILE = re.compile(r"(?:#|//) (Add to )?([\w/]+\.\w+|Dockerfile)\n")
PORT = re.compile(r"\b[38]000\b")
FOREGROUND = re.compile(r"coppice(;.*)?")
# These change nothing. A person is slower than any tree, so they are asked until they agree.
ONLY_LOOKS = re.compile(r"(curl|cat) |\w+ctl (-c \S+ )?(status|why|logs|dead-letters \w)")
VARYING = [
    (r"\d?\d:\d\d:\d\d", "TIME"),
    (r"\b\d[\d.]*m?s\b", "WHILE"),
    (r"(?<=pid )\d+", "PID"),
    (r"(running +)\d+", r"\1PID"),
    # These depend on how fast one types.
    (r"\d+(?= restarts| times)", "N"),
    (r"[ \t]+", " "),
    (r"(?m) $", ""),
]


def pages():
    return [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def shape(text):
    for pattern, stand_in in VARYING:
        text = re.sub(pattern, stand_in, text)
    return text.strip()


def agrees(seen, shown):
    parts = re.split(r"\n?\.\.\.\n?", shape(shown))
    return re.fullmatch(".*".join(map(re.escape, parts)), shape(seen), re.S)


class Reader:
    """Works in a directory of that name, with a free port in place of each one on the page."""

    def __init__(self, tree, directory):
        self.tree, self.place = tree, tree.dir / directory
        self.ports = {"3000": str(free_port()), "8000": str(free_port())}
        self.place.mkdir()
        tree.env.pop("COPPICE_SOCKET", None)
        tree.env.update(TMPDIR=str(tree.dir), PYTHONPATH=str(ROOT / "workers/python"))
        tree.env["PATH"] = f"{BUILD / 'supervisor'}:{tree.env['PATH']}"

    def follow(self, page, typing=True):
        for language, text in blocks(ROOT / page):
            text = PORT.sub(lambda port: self.ports[port[0]], text)
            if named := FILE.match(text):
                self.save(named[2], text, "a" if named[1] else "w")
            elif language == "console" and typing:
                for step in re.split(r"(?m)^\$ ", text)[1:]:
                    self.type(*step.split("\n", 1))
        return self

    def save(self, name, text, mode):
        (self.place / name).parent.mkdir(parents=True, exist_ok=True)
        with open(self.place / name, mode) as file:
            file.write(text)

    def run(self, command):
        return self.tree.run("sh", "-c", f"exec 2>&1; {command}", cwd=self.place, code=None).stdout

    def run_in_first_terminal(self, command):
        """Ends what ran there, as by Ctrl-C, and returns a view of the new output."""
        if self.tree.process:
            assert self.tree.stop(signal.SIGINT) == 0
        earlier = len(self.tree.output())
        self.tree.launch(argv=["bash", "-c", command], cwd=self.place)
        return lambda: self.tree.output()[earlier:]

    def type(self, command, shown):
        if FOREGROUND.fullmatch(command):
            look = self.run_in_first_terminal(command)
            # Coppice's stderr and its workers' stdout may reach a terminal in either order.
            for line in shown.splitlines():
                self.expect(command, look, f"...{line.removesuffix('...')}...")
        elif ONLY_LOOKS.match(command):
            self.expect(command, lambda: self.run(command), shown)
        else:
            seen = self.run(command)
            assert agrees(seen, shown), f"$ {command}\n{seen}"

    def expect(self, command, look, shown):
        try:
            wait_for(lambda: agrees(look(), shown))
        except AssertionError:
            raise AssertionError(f"$ {command}\n{look()}") from None
