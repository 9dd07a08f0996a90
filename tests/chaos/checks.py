"""Coppice's promises. Each check yields what breaks one. test_chaos.py shows that each can fail."""

import collections
import itertools

from config import RETRIES

IN_DOUBT = ("crashed", "timeout", "cut off")
DROPS_LINES = "flood"
FINDINGS_SHOWN = 8
DESCRIPTOR_SLACK = 2  # for files that are opened at their first use, as `dead_letters` is
MEMORY_SLACK_KIB = 512
# Buffers of stated size, such as a log's backlog, may still be filling in a run's first rounds.
WARM_UP_ROUNDS, WARM_UP_KIB = 3, 8192


def no_hang_or_crash(evidence):
    yield from evidence.mishaps


def strays(evidence):
    """Yields each process that no running worker accounts for, and whether its name is in use."""
    for census in evidence.censuses:
        for pid, name in census.processes.items():
            if pid not in census.mains and pid not in census.families:
                yield f"{pid} ({name})", name in census.mains.values()


def no_orphan(evidence):
    yield from (f"{stray} has no worker" for stray, is_twin in strays(evidence) if not is_twin)
    yield from (f"{leftover} outlived Coppice" for leftover in evidence.leftovers)


def no_duplicate(evidence):
    yield from (f"{stray} is a second copy" for stray, is_twin in strays(evidence) if is_twin)
    yield from (f"{name} started before its last run had gone" for name in evidence.overlaps)


def each_message_ends_once(evidence):
    for sent in evidence.messages.values():
        if len(sent.answers) != 1:
            yield f"not one answer: {sent}"
        elif sent.pool in RETRIES:
            runs, letters = evidence.ran[sent.body], evidence.dead_letters[sent.body]
            yield from routed_message(sent, runs, letters, evidence.crashes)


def routed_message(sent, runs, letters, crashes):
    fault, text = sent.answers[0]
    if runs > 1 + RETRIES[sent.pool] or letters > 1 + bool(crashes):
        yield f"{runs} runs and {letters} dead letters: {sent}"
    if fault in IN_DOUBT:
        # A crash takes a call's dead letter along, if that had yet to reach the disk.
        if not letters and not crashes:
            yield f"no dead letter: {sent}"
    elif fault:
        if fault not in ("stopped", "storage") or runs > RETRIES[sent.pool]:
            yield f"a wrong fault after {runs} runs: {sent}"
    elif sent.is_cast:
        if not runs and not letters:
            yield f"accepted, but neither run nor reported: {sent}"
    elif not runs or letters or text.partition(" ")[2] != sent.body:
        yield f"a false reply, with {runs} runs and {letters} dead letters: {sent}"


def each_add_is_stored(evidence):
    counts, in_doubt = collections.defaultdict(list), collections.Counter()
    for sent in evidence.messages.values():
        key = sent.body.partition("\t")[0]
        if sent.pool == "counter" and not sent.fault:
            counts[key].append(int(sent.answers[0][1]))
        elif sent.pool == "counter":
            in_doubt[key] += sent.fault in IN_DOUBT
    for key in {*counts, *evidence.stored}:
        seen, stored = counts[key], evidence.stored.get(key, 0)
        if seen != sorted(set(seen)):
            yield f"{key} repeated a count, or went backwards"
        if not max(seen, default=0) <= stored <= len(seen) + in_doubt[key]:
            yield f"{key} is {stored} after {len(seen)} adds, and {in_doubt[key]} in doubt"


def lost_in_crashes(evidence, run, numbers):
    """Each crash may cost a run one stretch of the lines that it had begun by then."""
    name, begun = evidence.runs[run]
    limits = [lines[run] for lines in evidence.crashes if run < len(lines)]
    # The count of what this one had dropped until then is lost too.
    if name == DROPS_LINES:
        return set(range(1, max(limits, default=0) + 1)) - numbers
    lost = set()
    for before, after in itertools.pairwise([0, *sorted(numbers), begun + 1]):
        limits = [limit for limit in limits if limit >= before]
        if after > before + 1 and limits:
            # The line after a half-written one is joined to it.
            limit = next((limit for limit in limits if limit + 2 >= after), limits[-1])
            lost |= set(range(before + 1, min(after, limit + 2)))
            limits.remove(limit)
    return lost


def each_line_is_kept_or_counted(evidence):
    # A crash may cut a line that was half read, and one that was half written.
    if len(evidence.torn_lines) > 2 * len(evidence.crashes):
        yield from (f"a torn line in {line}" for line in evidence.torn_lines)
    found = collections.defaultdict(list)
    for (place, run), numbers in evidence.lines.items():
        found[run] += numbers
        if numbers != sorted(numbers):
            yield f"the lines of run {run} are out of order in {place}"
    missing, in_doubt = collections.Counter(), collections.Counter()
    for run, (name, begun) in enumerate(evidence.runs):
        distinct = set(found[run])
        if len(distinct) < len(found[run]):
            yield f"run {run} of {name} has {len(found[run]) - len(distinct)} lines twice"
        excused = lost_in_crashes(evidence, run, distinct) | ({begun} - {0} - distinct)
        in_doubt[name] += len(excused)
        missing[name] += begun - len(distinct) - len(excused)
    for name in {*missing, *evidence.dropped}:
        if not 0 <= evidence.dropped[name] - missing[name] <= in_doubt[name]:
            yield f"{name} lacks {missing[name]} lines; {evidence.dropped[name]} were reported"


def flat_descriptors(evidence):
    counts = [census.descriptors for census in evidence.censuses]
    if max(counts) > counts[0] + DESCRIPTOR_SLACK:
        yield f"they grew: {counts}"


def flat_memory(evidence):
    """A leak lifts even the lowest of the last figures above the highest of the first."""
    sizes = [census.memory_kib for census in evidence.censuses]
    if None in sizes:
        return
    early, late = sizes[: 1 + WARM_UP_ROUNDS], sizes[1 + WARM_UP_ROUNDS :][-3:]
    if max(sizes) > sizes[0] + WARM_UP_KIB or min(late, default=0) > max(early) + MEMORY_SLACK_KIB:
        yield f"it grew: {sizes} KiB"


CHECKS = [
    no_hang_or_crash,
    no_orphan,
    no_duplicate,
    each_message_ends_once,
    each_add_is_stored,
    each_line_is_kept_or_counted,
    flat_descriptors,
    flat_memory,
]


def judge(evidence):
    """Yields a check's name and a finding."""
    for check in CHECKS:
        for finding in itertools.islice(check(evidence), FINDINGS_SHOWN):
            yield check.__name__, finding
