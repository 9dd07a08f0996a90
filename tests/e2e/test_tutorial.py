"""Types the tutorial's commands, and expects what it shows. Only numbers and times may differ."""

import collections
import re
import shutil
import signal
from pathlib import Path

from harness import ROOT, free_port, wait_for

TEXT = (ROOT / "docs/guides/desk.md").read_text()
VARYING = [
    (r"\[\d+/\w+/\d+ [\d:]+\]", "[DATE]"),
    (r"\d\d:\d\d:\d\d(, \d\d:\d\d:\d\d)*", "TIME"),
    (r"\b[\d.]+m?s\b", "WHILE"),
    (r"(?<=pid )\d+", "PID"),
    (r"(?<=running  )\d+", "PID"),
    # How often `build` has been tried depends on how fast one types.
    (r"(?m)^(├─ build .*WHILE +)\d+", r"\1N"),
    (r"(?m)^(build: .*, )\d+", r"\1N"),
    (r"(?m)^ +\| tick \d+\n", ""),
    (r" +", " "),
]


def shape(text):
    for pattern, stand_in in VARYING:
        text = re.sub(pattern, stand_in, text)
    return text.strip()


class Reader:
    """Follows one section. Each port in it is replaced by a free one."""

    def __init__(self, tree, title):
        self.tree, self.ports = tree, {"8000": str(free_port()), "8080": str(free_port())}
        section = re.search(f"^## {title}\n(.*?)^## ", TEXT, re.M | re.S)[1]
        blocks = re.findall(r"^```(\w+)\n(.*?)^```", self.localise(section), re.M | re.S)
        self.files = [text for kind, text in blocks if kind != "console"]
        typed = "".join(text for kind, text in blocks if kind == "console")
        self.steps = collections.deque(s.split("\n", 1) for s in re.split(r"(?m)^\$ ", typed)[1:])
        self.place = tree.dir / "site"
        self.place.mkdir(exist_ok=True)
        tree.env.pop("COPPICE_SOCKET", None)

    def localise(self, text):
        return re.sub(r"\b80[08]0\b", lambda port: self.ports[port[0]], text)

    def save(self, text, name="coppice.ini"):
        (self.place / name).write_text(text)

    def run_coppice(self, *arguments):
        self.tree.launch(argv=["coppice", *arguments], cwd=self.place)

    def await_health(self, config):
        options = dict(cwd=self.place, code=None)
        wait_for(lambda: self.tree.ctl("-c", config, "status", **options).returncode == 0)

    def expect(self, show, expected):
        """Asks until it is so, as a person is slower than any tree."""
        seen = [None]

        def matches():
            seen[0] = shape(show())
            return seen[0] == shape(expected)

        try:
            wait_for(matches)
        except AssertionError:
            assert seen[0] == shape(expected)

    def type(self, count=None):
        for _ in range(count or len(self.steps)):
            command, expected = self.steps.popleft()

            def run():
                result = self.tree.run("sh", "-c", command, cwd=self.place, code=None)
                return result.stdout + result.stderr

            if command == "coppice":
                self.run_coppice()
                self.expect(self.tree.output, expected)
            elif re.search(r" (status|why|logs)\b", command):
                self.expect(run, expected)
            else:
                assert shape(run()) == shape(expected), command


def test_keep_one_program_running(tree):
    reader = Reader(tree, "Keep one program running")
    reader.save(reader.files[0])
    reader.type(1)
    reader.save(re.sub("restrat.*\n", "", reader.files[0]))
    reader.type()
    assert tree.stop(signal.SIGINT) == 0


def test_wait_for_something_and_find_out_why(tree):
    first, reader = Reader(tree, "Make it wait for something"), Reader(tree, "Find out why it is down")
    reader.save(first.files[0].replace(first.ports["8000"], reader.ports["8000"]))
    reader.run_coppice()
    reader.type()
    assert tree.wait_exit() == 0


def from_checkout(tree, title, config):
    reader = Reader(tree, title)
    assert f"`coppice {config}`" in TEXT
    shutil.copytree(ROOT / "etc", reader.place / "etc")
    shutil.copytree(ROOT / "workers/examples", reader.place / "workers/examples")
    tree.env.update(TMPDIR=str(tree.dir), PORT=reader.ports["8080"], APP_PORT=reader.ports["8000"])
    reader.run_coppice(config)
    reader.await_health(config)
    return reader


def test_restart_workers_together(tree):
    from_checkout(tree, "Restart workers together", "etc/demo.ini").type()


def test_share_work_among_processes(tree):
    reader = Reader(tree, "Share work among processes")
    for name, text in zip(["words.py", "words.ini"], reader.files):
        reader.save(text, name)
    reader.run_coppice("words.ini")
    reader.await_health("words.ini")
    reader.type()


def test_run_a_real_stack(tree):
    from_checkout(tree, "Run a real stack", "etc/stack/coppice.ini").type()


def test_no_section_with_commands_is_left_out():
    sections = [part for part in TEXT.split("\n## ")[1:] if "```" in part]
    assert all(f'"{part.splitlines()[0]}"' in Path(__file__).read_text() for part in sections)
