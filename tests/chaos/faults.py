"""What goes wrong. A fault that lasts is a generator, and is mended after its `yield`.

The seed fixes the faults, their order and their lengths. What they hit depends on timing too.
"""

import contextlib
import errno
import heapq
import os
import random
import resource
import signal
import time
from subprocess import DEVNULL

from config import NAMES, POOL_SIZES
from harness import DEADLINE, alive, descendants, kill, wait_for
from harness.wire import frame
from sandbox import count_tasks
from traffic import CALL, dial, message_frame
from watch.processes import supervisor_of

DESCRIPTOR_LIMIT = 192
MOST_COMMANDS = 8
MEAN_PAUSE = 0.12
MEGABYTE = bytes(1 << 20)


def send_signal(pid, number):
    """A pid that has gone, or is a stranger's by now, is passed over."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        kill(pid, number)


def session_of(pid):
    with contextlib.suppress(ProcessLookupError):
        return os.getsid(pid)


class Faults:
    def __init__(self, run):
        self.run, self.tree = run, run.tree
        self.chance = random.Random(run.seed)
        self.deck, self.lasting, self.commands, self.diary = [], [], [], []

    def victim(self, chance):
        """Not a supervisor, of which an upgrade has two. They are in the keeper's session."""
        pids = [pid for pid in descendants(self.run.keeper) if session_of(pid) != self.run.keeper]
        return chance.choice(pids) if pids else None

    def command(self, *words):
        """Any of these may fail, or be overtaken by another. None may hang or crash."""
        self.reap_commands()
        if len(self.commands) < MOST_COMMANDS:
            self.diary.append(f"    {' '.join(map(str, words))}")
            argv = "coppicectl", *words, "--timeout", "3s"
            self.commands.append(self.tree.spawn(*argv, stdout=DEVNULL, stderr=DEVNULL))

    def reap_commands(self):
        for command in [command for command in self.commands if command.poll() is not None]:
            self.commands.remove(command)
            if command.returncode not in (0, 1, 3, *[5] * bool(self.run.evidence.crashes)):
                self.run.evidence.mishaps.append(f"{command.args} exited {command.returncode}")

    # Faults of an instant

    def kill(self, chance):
        send_signal(self.victim(chance), chance.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]))

    def massacre(self, chance):
        for _ in range(6):
            self.kill(chance)

    def reload(self, chance):
        self.run.write_config(chance)
        if chance.random() < 0.3:
            kill(self.run.keeper, signal.SIGHUP)
        else:
            self.command("reload")

    def scale(self, chance):
        self.command("scale", chance.choice(list(POOL_SIZES)), chance.randint(1, 6))

    def restart(self, chance):
        self.command("restart", *chance.choice([[], ["--rolling"]]), chance.choice(NAMES))

    def inspect(self, chance):
        self.command(*chance.choice(["status", "why itchy", "metrics", "routees once"]).split())

    def reopen_logs(self, _):
        kill(self.run.keeper, signal.SIGUSR1)

    def upgrade(self, _):
        self.command("upgrade")

    def crash(self, chance):
        """It comes while the supervisor has something in hand."""
        chance.choice([self.upgrade, self.massacre, self.reload, self.restart, self.scale])(chance)
        time.sleep(0.03 * chance.random() ** 3)
        crashes, supervisor = self.run.evidence.crashes, supervisor_of(self.run.keeper)
        if supervisor:
            crashes.append([])
            send_signal(supervisor, signal.SIGKILL)
            wait_for(lambda: not alive(supervisor), "the supervisor to die")
            crashes[-1] += [lines for _, lines in self.run.read_ledger()]

    # Faults that last

    def stop(self, chance):
        name = chance.choice(NAMES)
        self.command("stop", name)
        yield
        self.command("start", name)

    def freeze(self, chance, pid=None):
        pid = pid or self.victim(chance)
        send_signal(pid, signal.SIGSTOP)
        yield
        send_signal(pid, signal.SIGCONT)

    def freeze_coppice(self, chance):
        yield from self.freeze(chance, chance.choice([self.run.keeper, supervisor_of(self.run.keeper)]))

    def stall_stdout(self, _):
        self.run.traffic.reading.clear()
        yield
        self.run.traffic.reading.set()

    def stall_clients(self, _):
        """Each says its piece, never reads, and then vanishes."""
        pieces = [
            b"",
            frame(dict(verb="status"))[:9],
            frame(dict(verb="status")) * 100,
            frame(dict(verb="events")),
            frame(dict(verb="logs", names=["all"], follow=True)),
            frame(dict(verb="wait", names=["base"], state="failed")),
            message_frame(CALL, 1, "again", "x" * 2000) * 60,
            message_frame(CALL, 1, "counter", "k0\tget")[:-1],
        ]
        with contextlib.ExitStack() as links:
            for piece in pieces:
                link = links.enter_context(dial(self.tree.socket))
                link.setblocking(False)
                with contextlib.suppress(BlockingIOError, ConnectionError):
                    link.send(piece)
            yield

    def fill_disk(self, chance):
        assert self.run.place.may_fill_disk
        ballast = self.run.place.disk / "ballast"
        space = os.statvfs(ballast.parent)
        with open(ballast, "wb", buffering=0) as file:
            try:
                for _ in range(1 + space.f_blocks * space.f_frsize // len(MEGABYTE)):
                    file.write(MEGABYTE)
            except OSError as error:
                assert error.errno == errno.ENOSPC, error
            file.truncate(max(0, file.tell() - chance.randrange(3) * space.f_frsize))
        yield
        ballast.unlink()

    def use_up_descriptors(self, chance):
        """Connections that Coppice cannot accept yet take each descriptor that comes free."""
        free = DESCRIPTOR_LIMIT // 2
        with contextlib.suppress(OSError):
            free = DESCRIPTOR_LIMIT - len(os.listdir(f"/proc/{supervisor_of(self.run.keeper)}/fd"))
        with contextlib.ExitStack() as links:
            for _ in range(free + chance.randint(-8, 8)):
                links.enter_context(dial(self.tree.dir / "once.sock"))
            self.massacre(chance)
            yield

    def use_up_processes(self, chance):
        """The keeper's limit too, since the next supervisor would have that."""
        given = resource.getrlimit(resource.RLIMIT_NPROC)
        self.limit_processes(max(1, count_tasks(os.getuid()) + chance.randint(-8, 0)), given[1])
        self.massacre(chance)
        yield
        self.limit_processes(*given)

    def limit_processes(self, *limits):
        resource.prlimit(self.run.keeper, resource.RLIMIT_NPROC, limits)
        for pid in descendants(self.run.keeper):
            if session_of(pid) == self.run.keeper:
                with contextlib.suppress(ProcessLookupError):
                    resource.prlimit(pid, resource.RLIMIT_NPROC, limits)

    # Name: cards in the deck, and the most seconds that it lasts.
    KINDS = {
        "kill": (8, 0),
        "massacre": (1, 0),
        "reload": (2, 0),
        "scale": (3, 0),
        "restart": (2, 0),
        "inspect": (2, 0),
        "reopen_logs": (1, 0),
        "upgrade": (3, 0),
        "crash": (2, 0),
        "stop": (1, 1),
        "freeze": (3, 3),
        "freeze_coppice": (1, 0.4),
        "stall_stdout": (1, 3),
        "stall_clients": (1, 4),
        "fill_disk": (1, 2),
        "use_up_descriptors": (1, 1.5),
        "use_up_processes": (1, 1.5),
    }

    ONLY_IN = {"upgrade": "upgrades", "crash": "crashes"}

    def strike(self):
        """Deals from a deck, so that even a short run has every kind."""
        if not self.deck:
            act = self.run.act
            kinds = [kind for kind in self.KINDS if self.ONLY_IN.get(kind, act) == act]
            self.deck = [kind for kind in kinds for _ in range(self.KINDS[kind][0])]
            self.chance.shuffle(self.deck)
        kind = self.deck.pop()
        chance = random.Random(self.chance.random())
        cards, longest = self.KINDS[kind]
        if cards == 1 and any(kind == other for _, other, _ in self.lasting):
            return
        if kind == "fill_disk" and not self.run.place.may_fill_disk:
            return
        length = chance.uniform(longest / 4, longest)
        self.diary.append(f"{time.monotonic():.3f} {kind} {length:.3f}")
        self.run.evidence.faults[kind] += 1
        if fault := getattr(self, kind)(chance):
            next(fault)
            heapq.heappush(self.lasting, (time.monotonic() + length, kind, fault))

    def mend(self, until=float("inf")):
        while self.lasting and self.lasting[0][0] <= until:
            next(heapq.heappop(self.lasting)[2], None)

    def play_round(self, seconds):
        for _ in range(round(seconds / MEAN_PAUSE)):
            self.strike()
            time.sleep(self.chance.uniform(0, 2 * MEAN_PAUSE))
            self.mend(time.monotonic())
        self.mend()
        for command in self.commands:
            command.wait(DEADLINE)
        self.reap_commands()
