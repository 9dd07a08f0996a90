"""The same files and random commands go to Debian's supervisord and to Coppice's.

$SEEDS, such as 100-140, tries others.
"""

import collections
import json
import os
import random
import re
import sys
from pathlib import Path

import pytest
from harness import wait_for
from supervisors import ORIGINAL, Site

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SEEDS", "1-4").split("-"))
STEPS = 40

LISTENER = """
import json, sys
while True:
    print("READY", flush=True)
    head = dict(pair.split(":") for pair in sys.stdin.readline().split())
    head["body"] = sys.stdin.read(int(head["len"]))
    with open("events", "a") as events:
        events.write(json.dumps(head) + "\\n")
    print("RESULT 2\\nOK", end="", flush=True)
"""
LISTENER_SECTION = f"""
[eventlistener:ear]
command = {sys.executable} -S listener.py
events = PROCESS_STATE, PROCESS_GROUP, REMOTE_COMMUNICATION
buffer_size = 1000
startsecs = 0
autorestart = true
"""

STEADY = "command = sh -c 'echo out {0}; echo err {0} >&2; exec sleep 1000'\nstartsecs = 0\n"
# Each ends in one state, however the machine is loaded.
BEHAVIOURS = [
    STEADY,
    STEADY + "autorestart = true\n",
    STEADY + "autorestart = false\n",
    STEADY + "stopsignal = KILL\n",
    "command = sh -c 'sleep 0.05; echo done {0}'\nstartsecs = 0\n",
    "command = sh -c 'sleep 0.05; exit 3'\nstartsecs = 0\nautorestart = false\n",
    "command = false\nstartsecs = 60\nstartretries = 0\n",
    "command = false\nstartsecs = 60\nstartretries = 1\n",
    "command = sleep 1000\nstartsecs = 1\n",
    "command = true\ndirectory = ./gone\nstartsecs = 60\nstartretries = 0\nstderr_logfile = NONE\n",
    "command = ./missing-{0}\nstartretries = 0\n",
    "command = ./listener.py\nstartretries = 0\n",
]
LOGS = [
    "",
    "redirect_stderr = true\n",
    "stdout_logfile = NONE\n",
    "stdout_logfile = %(here)s/%(program_name)s-%(process_num)d.out\n",
]
PROGRAMS = ["a", "b", "web", "x-1", "z"]
NAMES = [*PROGRAMS, *PROGRAMS, "all", "g:*", "g:a", "g:b", "g", "web:*", "web:", "web:web_1", "nope"]
GROUPS = [*PROGRAMS, "g", "nope"]
SIGNALS = ["CONT", "TERM", "sigkill", "18", "BOGUS"]


def random_program(rng, name):
    text = f"[program:{name}]\n" + rng.choice(BEHAVIOURS).format(rng.randrange(10))
    # Coppice makes the log even of a command that cannot run.
    text += rng.choice(LOGS[:1] if "./" in text else LOGS)
    text += rng.choice(["", "", "", "autostart = false\n"])
    text += rng.choice(["", f"priority = {rng.randrange(1, 5)}\n"])
    if name == "web":
        text += f"numprocs = {rng.randrange(2, 4)}\nprocess_name = web_%(process_num)d\n"
    return text


def config_of(programs):
    members = [name for name in "ab" if name in programs]
    group = f"[group:g]\nprograms = {','.join(members)}\n" if len(members) == 2 else ""
    return "".join(programs.values()) + group + LISTENER_SECTION


def random_command(rng):
    names = rng.choices(NAMES, k=rng.choice([0, 1, 1, 1, 1, 1, 2]))
    name = rng.choice(NAMES)
    return rng.choice(
        [
            *([verb, *names] for verb in ["start", "stop", "status", "pid", "clear"]),
            # A second start in one command would race the end of the first.
            ["restart", name],
            ["signal", rng.choice(SIGNALS), *names[:1]],
            ["tail", *rng.choice([[], ["-4"], ["-x"]]), name, *rng.choice([[], ["stderr"], ["x"]])],
            [rng.choice(["add", "remove", "update"]), rng.choice(GROUPS)],
            [rng.choice(["reread", "update", "avail", "status"])],
            [rng.choice(["version", "help", "avail", "what"]), *rng.choice([[], ["tail"]])],
        ]
    )


def random_call(rng):
    name, group, signal = rng.choice(NAMES), rng.choice(GROUPS), rng.choice(SIGNALS)
    span = rng.randrange(-3, 8), rng.randrange(0, 5)
    return rng.choice(
        [
            [rng.choice(["startProcess", "stopProcess", "clearProcessLogs"]), name],
            ["getProcessInfo", name],
            [rng.choice(["startProcessGroup", "stopProcessGroup"]), group],
            [rng.choice(["addProcessGroup", "removeProcessGroup"]), group],
            [rng.choice(["startAllProcesses", "stopAllProcesses", "clearAllProcessLogs"])],
            [rng.choice(["getAllConfigInfo", "reloadConfig", "getAllProcessInfo"])],
            [rng.choice(["getState", "getIdentification", "getAPIVersion", "stopProcess", "nope"])],
            rng.choice([["signalProcess", name, signal], ["signalProcessGroup", group, signal]]),
            [rng.choice(["readProcessStdoutLog", "readProcessStderrLog"]), name, *span],
            [rng.choice(["tailProcessStdoutLog", "tailProcessStderrLog"]), name, *map(abs, span)],
            ["sendRemoteCommEvent", "kind", name],
            ["sendProcessStdin", name, "text\n"],
        ]
    )


def plain(site, value):
    """Without pids, times, the tree's directory, and Python's account of an exception."""
    if isinstance(value, dict):
        varying = {"pid", "start", "stop", "now"}
        return {key: bool(v) if key in varying else plain(site, v) for key, v in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(site, item) for item in value]
    if not isinstance(value, str):
        return value
    for pattern, instead in [
        (re.escape(str(site.tree.dir.parent)), ""),
        (r"pid \d+, uptime \d+:\d\d:\d\d", "pid and uptime"),
        (r"(?m)(^|pid:)[1-9]\d+$|pid:[1-9]\d*", "pid"),
        (r"\w{3} \d\d \d\d:\d\d [AP]M", "date"),
        (r"/home/\S+---supervisor-\w+\.log", "auto"),
        (r"error: <class .*?>, (<Fault .*>): file: .*", r"error: \1"),
    ]:
        value = re.sub(pattern, instead, value)
    return value


def is_at_rest(info):
    """A signal wakes its process before kill() returns, so one that sleeps has none to come."""
    if info["statename"] != "RUNNING":
        return info["statename"] in ("STOPPED", "EXITED", "FATAL")
    try:
        name, state = Path(f"/proc/{info['pid']}/stat").read_text().split()[1:3]
    except OSError:
        return False
    return state == "S" and name.startswith("(python" if info["name"] == "ear" else "(sleep")


def events_of(site):
    """In order for each process; between processes the order is the scheduler's."""
    lines = site.tree.read("events").split("\n")[:-1]
    once = {event["serial"]: event for event in map(json.loads, lines)}
    by_subject = collections.defaultdict(list)
    for event in sorted(once.values(), key=lambda event: int(event["serial"])):
        body = plain(site, event["body"])
        subject = body.partition(" from_state")[0].strip()
        by_subject[subject].append(f"{event['eventname']} {body[len(subject):]}")
    return dict(by_subject)


def picture(site):
    """All that can be seen of a tree; or None while it changes."""
    infos = site.call("getAllProcessInfo")
    if not all(map(is_at_rest, infos)):
        return None
    seen = {}
    for info in infos:
        name = f"{info['group']}:{info['name']}"
        seen[name] = plain(site, info)
        if info["name"] != "ear":
            streams = "readProcessStdoutLog", "readProcessStderrLog"
            seen[f"{name} logs"] = [plain(site, site.call(read, name, 0, 0)) for read in streams]
    if seen["ear:ear"]["statename"] == "RUNNING":
        seen |= events_of(site)
    return seen


def assert_alike(theirs, ours, place):
    """Names the first difference."""
    __tracebackhide__ = True
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            assert_alike(theirs.get(key), ours.get(key), f"{place} {key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours) > 9:
        for i, pair in enumerate(zip(theirs, ours)):
            assert_alike(*pair, f"{place} [{i}]")
    elif ours != theirs:
        pytest.fail(f"{place}\nsupervisord: {theirs!r}\nCoppice:     {ours!r}")


def empty_logs(sites, is_chosen):
    for site in sites:
        for info in site.call("getAllProcessInfo"):
            for path in info["stdout_logfile"], info["stderr_logfile"]:
                if os.path.isfile(path) and is_chosen(info):
                    os.truncate(path, 0)


def outcome(site, client, words):
    """Starts and stops are reported as they finish, which is in no fixed order."""
    result = plain(site, client(*words))
    if client != site.call:
        result = [f"exit {result[0]}", *result[1].split("\n")]
    is_unordered = words[0].startswith(("start", "stop", "restart")) and isinstance(result, list)
    return sorted(result, key=repr) if is_unordered else result


def wait_until_alike(theirs, ours):
    pictures = []

    def are_alike():
        pictures[:] = picture(theirs), picture(ours)
        return pictures[0] and pictures[0] == pictures[1]

    try:
        wait_for(are_alike, "the trees to agree")
    except AssertionError:
        assert all(pictures), f"not at rest: {theirs.states()} and {ours.states()}"
        for key in pictures[0] | pictures[1]:
            assert_alike(pictures[0].get(key), pictures[1].get(key), key)


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_coppice_answers_as_supervisord_does(new_tree, seed):
    rng = random.Random(seed)
    theirs, ours = sites = Site(new_tree(), ORIGINAL), Site(new_tree())
    programs = {name: random_program(rng, name) for name in rng.sample(PROGRAMS, 4)}
    print(config_of(programs))
    for site in sites:
        site.tree.write("listener.py", LISTENER)
        site.write(config_of(programs)).start()

    for _ in range(STEPS):
        wait_until_alike(theirs, ours)
        kind = rng.random()
        if kind < 0.12:
            name = rng.choice(PROGRAMS)
            if not programs.pop(name, None) or rng.random() < 0.6:
                programs[name] = random_program(rng, name)
            print("edit:", programs.get(name, f"no {name}"))
            for site in sites:
                site.write(config_of(programs))
            continue
        if kind < 0.45:
            words, expected, actual = random_call(rng), theirs.call, ours.call
        else:
            words = list(dict.fromkeys(random_command(rng)))
            expected, actual = rng.choice(
                [(theirs.their_ctl, ours.our_ctl)] * 2 + [(theirs.our_ctl, ours.their_ctl)]
            )
        step = f"{actual.__name__} {words}"
        print(step)
        # The manual has both differences.
        if words[0].startswith(("remove", "update")):
            empty_logs(sites, lambda info: True)
        assert_alike(outcome(theirs, expected, words), outcome(ours, actual, words), step)
        if words[0].startswith("clear"):
            empty_logs(sites, lambda info: not info["pid"])

    for site in sites:
        site.ctl("start", "ear")
    wait_until_alike(theirs, ours)
