"""Reads the manual's pages, and follows one as a reader would.

A block whose first line is a comment with a file's name, or with "Add to" and a name, is saved. In a
`console` block each command is typed, and must print what follows it. Only pids and times may differ,
and `...` stands for any text.
"""

import re
import signal
import textwrap
from collections import defaultdict

from harness import BUILD, ROOT, free_port, wait_for

FILE = re.compile(r"(?:#|//) (Add to )?([\w/]+\.\w+|Dockerfile)\n")
BLOCK = re.compile(r"^ *```(\w*)\n((?s:.*?))^ *```|(?<=\n\n)((?:    .*\n)+)", re.M)
PORT = re.compile(r"\b([378]000|9001|9180)\b")
OTHER_MACHINE = re.compile(r"\b10\.0\.0\.\d:\d+")
SYSTEM_PATH = re.compile(r"(?<= )/(?=(etc|run|srv|var)/)")
FOREGROUND = re.compile(r"coppice(;.*)?")
# These change nothing. A person is slower than any tree, so they are asked until they agree.
ONLY_LOOKS = re.compile(r"(curl|cat) |\w+ctl (-c \S+ )?(status|why|logs|dead-letters \w)")
VARYING = [
    (r"\d?\d:\d\d:\d\d", "TIME"),
    (r"\b(\d[\d.]*(ms|[smh]))+\b", "WHILE"),
    (r"(?<=pid )\d+", "PID"),
    (r"(running +)\d+", r"\1PID"),
    # These depend on how fast one types.
    (r"\d+(?= restarts| times)", "N"),
    (r"[ \t]+", " "),
    (r"(?m) $", ""),
]
# Each page that is followed, and the directory in which its reader works.
FOLLOWED = {
    "README.md": "site",
    "docs/guides/container.md": "app",
    "docs/guides/deploying.md": "shop",
    "docs/guides/desk.md": "site",
    "docs/guides/pools.md": "work",
    "docs/guides/server.md": "shop",
    "docs/guides/supervisord.md": "shop",
}
# The only blocks that these tests do not type, by their first words.
NOT_TYPED = {
    ("README.md", "make demo"): "installs packages; test_demo.py runs the demo",
    ("docs/installing.md", "tools/deps build"): "installs; `make test-install` does so in private",
    ("docs/installing.md", "tools/deps deb"): "installs; `make test-system` does so in a machine",
    ("docs/guides/server.md", "coppice check /etc"): "needs systemd; `make test-system` types it",
    ("docs/guides/supervisord.md", "build/coppice check"): "needs apt and systemd",
    ("docs/performance.md", "make bench"): "takes minutes",
    ("docs/contributing/chaos.md", "make chaos"): "takes minutes",
    ("docs/contributing/fuzzing.md", "make fuzz"): "takes minutes",
    ("docs/architecture.md", "keeper"): "is a drawing",
    ("docs/architecture.md", "file"): "is a drawing",
}


def pages():
    """Their paths from the top of the checkout."""
    return ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]


REFERENCE = [page for page in pages() if page not in FOLLOWED]


def blocks(page):
    """The language and the text of each block. An indented one has no language."""
    found = BLOCK.findall((ROOT / page).read_text())
    return [(language, textwrap.dedent(fenced + indented)) for language, fenced, indented in found]


def is_excused(page, text):
    return any(page == where and text.startswith(words) for where, words in NOT_TYPED)


def shape(text):
    for pattern, stand_in in VARYING:
        text = re.sub(pattern, stand_in, text)
    return text.strip()


def agrees(seen, shown):
    parts = re.split(r"\n?\.\.\.\n?", shape(shown))
    return re.fullmatch(".*".join(map(re.escape, parts)), shape(seen), re.S)


class Reader:
    """Works in a directory of that name, which also stands for the page's `/`."""

    def __init__(self, tree, directory):
        self.tree, self.place = tree, tree.dir / directory
        self.ports = defaultdict(lambda: str(free_port()))
        self.place.mkdir(exist_ok=True)
        tree.env.pop("COPPICE_SOCKET", None)
        tree.env.update(TMPDIR=str(tree.dir), PYTHONPATH=str(ROOT / "workers/python"))
        tree.env["PATH"] = f"{BUILD / 'supervisor'}:{tree.env['PATH']}"

    def local(self, text):
        """With a free port on loopback for each address, and no path outside the directory."""
        text = PORT.sub(lambda port: self.ports[port[0]], text.replace("0.0.0.0", "127.0.0.1"))
        text = OTHER_MACHINE.sub(lambda address: f"127.0.0.1:{self.ports[address[0]]}", text)
        return SYSTEM_PATH.sub(f"{self.place}/", text)

    def follow(self, page, typing=True):
        for language, text in blocks(page):
            if named := FILE.match(text):
                self.save(named[2], self.local(text), "a" if named[1] else "w")
            elif language == "console" and typing:
                self.type_all(self.local(text))
        return self

    def type_all(self, session):
        for step in re.split(r"(?m)^\$ ", session)[1:]:
            self.type(*step.split("\n", 1))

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


class Examples(Reader):
    """Hands out the blocks of a reference page, each by some words in it, and knows which are left."""

    def __init__(self, tree, page):
        super().__init__(tree, ".")
        self.blocks = blocks(page)
        # test_manual.py loads every ini block.
        self.left = {t for kind, t in self.blocks if kind != "ini" and not is_excused(page, t)}

    def take(self, words):
        (text,) = [text for _, text in self.blocks if words in text]
        self.left.discard(text)
        return self.local(text)

    def lines(self, words):
        return self.take(words).splitlines()

    def sh(self, script, **options):
        """What it prints. Every command must succeed."""
        return self.tree.run("bash", "-eo", "pipefail", "-c", script, **options).stdout

    def up(self, ini=None, command="coppice", find=()):
        """Runs a tree in the first terminal, and waits until no worker is down."""
        if ini:
            self.tree.write("coppice.ini", ini)
        self.run_in_first_terminal(command)
        wait_for(lambda: self.tree.ctl(*find, "status", code=None).returncode == 0, "a healthy tree")
