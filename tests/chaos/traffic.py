"""Senders that keep the pools busy, and a reader of Coppice's stdout. Each is a thread."""

import contextlib
import itertools
import random
import re
import socket
import struct
import threading

from evidence import Message
from harness import DEADLINE

CALL, CAST, REPLY, FAILURE, DONE, NOTICE = 16, 17, 23, 24, 25, 27
FAULTS = (
    "- unknown_name no_protocol stopped crashed timeout protocol refused invalid busy storage"
).split()
PREFIXED = re.compile(rb"[\w.]+ \| ")  # from a worker that does not number its lines
BATCH, PAUSE, KEYS = 40, 0.1, 50


def dial(path):
    link = socket.socket(socket.AF_UNIX)
    try:
        link.connect(str(path))
    except OSError:
        link.close()
        raise
    link.settimeout(DEADLINE)
    return link


def read_whole(stream, size):
    if len(data := stream.read(size)) < size:
        raise EOFError("the connection ended")
    return data


def message_frame(kind, number, pool, body):
    payload = struct.pack("<QBHH", number, 0, len(pool), 0) + pool.encode() + body.encode()
    return struct.pack("<IBB", len(payload), 1, kind) + payload


class Traffic:
    def __init__(self, tree, evidence, seed):
        self.tree, self.evidence, self.seed = tree, evidence, seed
        self.numbers = itertools.count(1)
        self.ending = threading.Event()
        self.reading = threading.Event()
        self.reading.set()
        self.senders, self.chances = [], {}

    def spawn(self, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Exception as error:
                self.evidence.mishaps.append(f"{work.__name__}{arguments}: {error!r}")

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def start(self):
        self.ending.clear()
        self.senders = [self.spawn(self.by_frames, pool) for pool in ("once", "again", "counter")]
        self.senders.append(self.spawn(self.by_lines, "once"))

    def stop(self):
        self.ending.set()
        for sender in self.senders:
            sender.join()

    def batches(self, pool, manner):
        """Yields each batch as its messages by number."""
        seed = f"{self.seed} {pool} {manner}"
        chance = self.chances.setdefault(seed, random.Random(seed))
        while not self.ending.wait(PAUSE):
            batch = {}
            for number in itertools.islice(self.numbers, chance.randint(1, BATCH)):
                order = chance.choices(["", "\tdie", "\thalf", "\tlast"], [600, 1, 1, 1])[0]
                if pool == "counter":
                    batch[number] = Message(pool, f"k{chance.randrange(KEYS)}\tadd", False)
                else:
                    is_cast = manner == "frames" and chance.random() < 0.2
                    batch[number] = Message(pool, f"m{number}{order}", is_cast)
            self.evidence.messages.update(batch)
            yield batch

    @contextlib.contextmanager
    def may_be_cut_off(self, batch):
        """Only a crash may end a connection. What it left unanswered is then in doubt."""
        try:
            yield
        except (ConnectionError, EOFError):
            if not self.evidence.crashes:
                raise
            for sent in batch.values():
                if not sent.answers:
                    sent.answers.append(("cut off", ""))

    def by_frames(self, pool):
        """Keeps one connection for as long as it can, so that a second answer would be seen."""
        while not self.ending.is_set():
            current = {}
            with self.may_be_cut_off(current):
                with dial(self.tree.socket) as link, link.makefile("rb") as answers:
                    for batch in self.batches(pool, "frames"):
                        current.clear()
                        current.update(batch)
                        self.exchange_frames(pool, batch, link, answers)

    def exchange_frames(self, pool, batch, link, answers):
        for number, sent in batch.items():
            link.sendall(message_frame(CAST if sent.is_cast else CALL, number, pool, sent.body))
        while not all(sent.answers for sent in batch.values()):
            size, _, kind, number, code, *_ = struct.unpack("<IBBQBHH", read_whole(answers, 19))
            body = read_whole(answers, size - 13).decode()
            if kind in (REPLY, DONE, FAILURE):
                answer = (FAULTS[code] if kind == FAILURE else None, body)
                self.evidence.messages[number].answers.append(answer)
            elif kind != NOTICE:
                self.evidence.mishaps.append(f"{pool} sent a frame of type {kind}: {body}")

    def by_lines(self, pool):
        for batch in self.batches(pool, "lines"):
            with self.may_be_cut_off(batch):
                with dial(self.tree.dir / f"{pool}.sock") as link, link.makefile() as answers:
                    self.exchange_lines(batch, link, answers)

    def exchange_lines(self, batch, link, answers):
        link.sendall("".join(f"{sent.body}\n" for sent in batch.values()).encode())
        link.shutdown(socket.SHUT_WR)
        for sent in batch.values():
            if not (line := answers.readline()).endswith("\n"):
                raise EOFError(f"no answer to {sent}")
            fault = line.split("\t")[1] if line.startswith("coppice-error\t") else None
            sent.answers.append((fault, line.removesuffix("\n")))
        assert not (surplus := answers.read()), surplus

    def read_stdout(self, stream):
        with stream:
            for line in stream:
                self.reading.wait()
                if not PREFIXED.match(line):
                    self.evidence.see_line("on stdout", line.decode())
