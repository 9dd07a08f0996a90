"""All that a run saw, as plain data for the checks."""

import collections
import re
from dataclasses import dataclass, field

NUMBERED_LINE = re.compile(r"line (\d+) (\d+) \.+\n")
LINE_WIDTHS = (40, 4000)


@dataclass(slots=True)
class Message:
    pool: str
    body: str
    is_cast: bool
    answers: list = field(default_factory=list)  # (a fault's name or None, text)

    @property
    def fault(self):
        return self.answers[0][0] if self.answers else "unanswered"


@dataclass
class Census:
    """The tree once it has recovered from a round."""

    mains: dict  # pid: name, as `status` has them
    families: set  # the pids of what those have forked
    processes: dict  # pid: name, of all that is below Coppice, zombies too
    descriptors: int
    memory_kib: int | None  # unknown under ASan, which looks for leaks itself


def many(kind):
    return field(default_factory=kind)


@dataclass
class Evidence:
    faults: collections.Counter = many(collections.Counter)
    mishaps: list = many(list)  # hangs, crashes and lost connections
    censuses: list = many(list)  # the first is from before any fault
    upgrades: int = 0  # that went through
    crashes: list = many(list)  # for each, the lines that each chatter had begun by then
    overlaps: list = many(list)  # workers that started while their last run held its lock
    leftovers: list = many(list)  # processes that outlived Coppice

    messages: dict = many(dict)
    ran: collections.Counter = many(collections.Counter)  # by body, as the routees recorded it
    dead_letters: collections.Counter = many(collections.Counter)  # by body
    stored_letters: set = many(set)  # the bodies that `dead-letters` lists
    stored: dict = many(dict)  # each key's count in the state file

    runs: list = many(list)  # each chatter's name, and the lines that it began to write
    lines: dict = many(dict)  # (place, run): the numbers of its lines, as they stand there
    torn_lines: list = many(list)
    dropped: collections.Counter = many(collections.Counter)  # by worker, as Coppice reported

    def see_line(self, place, line):
        match = NUMBERED_LINE.fullmatch(line)
        if match and len(line) in LINE_WIDTHS:
            self.lines.setdefault((place, int(match[1])), []).append(int(match[2]))
        else:
            self.torn_lines.append(f"{place}: {line[:80]!r}")

    def summary(self):
        def listed(counts):
            return f"{counts.total()} (" + ", ".join(f"{n} {k}" for k, n in counts.items()) + ")"

        ends = collections.Counter(sent.fault or "answered" for sent in self.messages.values())
        places = collections.Counter(dropped=self.dropped.total())
        for (place, _), numbers in self.lines.items():
            places[place] += len(numbers)
        yield f"Faults: {listed(self.faults)}"
        yield f"Supervisors: {self.upgrades} upgraded, {len(self.crashes)} killed"
        yield f"Messages: {listed(ends)}; {sum(self.stored.values())} adds stored"
        yield f"Log lines: {listed(places)}, from {len(self.runs)} runs"
        yield f"Descriptors: {[census.descriptors for census in self.censuses]}"
        yield f"Memory, KiB: {[census.memory_kib for census in self.censuses]}"
