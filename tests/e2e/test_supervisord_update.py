"""Adding a group leaves every other alone, whatever the two are called."""

import json

import pytest
from harness import alive, wait_for
from supervisors import ORIGINAL, SUPERVISORD, Site


def program(name, more=""):
    return f"[program:{name}]\ncommand = sleep 1000\nstartsecs = 0\n{more}\n"


def group(name, *members):
    programs = [program(f"{name}-{member}", f"process_name = {member}") for member in members]
    listed = ",".join(f"{name}-{member}" for member in members)
    return "".join(programs) + f"[group:{name}]\nprograms = {listed}\n"


def pool(name):
    copies = f"numprocs = 2\nnumprocs_start = 1\nprocess_name = {name}.%(process_num)d\n"
    return program(name, copies + "stdout_logfile = NONE\nstderr_logfile = NONE")


# Each is added in its turn.
CASES = {
    "group like a member": [group("g", "w", "v"), group("w", "a", "b")],
    "pool like a member": [group("g", "w", "v"), pool("w")],
    "program like a member": [group("g", "w", "v"), program("w")],
    "copies like a member": [group("g", "w.1", "w.7"), pool("w")],
    "program like a copy": [pool("w"), program("w.1"), group("g", "w.7")],
    "member like a group": [group("g", "a"), group("h", "g", "h", "a")],
    "both added": [program("p"), group("g", "w", "v"), group("w", "v"), pool("v")],
}


def running(site):
    """Each process's pid, and what it was told that it is called."""

    def environment(info):
        return site.tree.read(f"/proc/{info['pid']}/environ")

    def look():
        infos = site.call("getAllProcessInfo")
        return all("SUPERVISOR_GROUP_NAME" in environment(info) for info in infos) and infos

    seen = {}
    for info in wait_for(look, "all to run"):
        words = environment(info).split("\0")
        told = sorted(word for word in words if word.startswith(("SUPERVISOR_GR", "SUPERVISOR_PR")))
        assert told == [
            f"SUPERVISOR_GROUP_NAME={info['group']}",
            f"SUPERVISOR_PROCESS_NAME={info['name']}",
        ]
        seen[f"{info['group']}:{info['name']}"] = info["pid"]
    return seen


def add_in_turn(site, parts):
    site.write(parts[0]).start()
    for count in range(2, len(parts) + 1):
        before = running(site)
        site.write("".join(parts[:count]))
        assert site.ctl("update").stdout.endswith(": added process group\n")
        assert before.items() < running(site).items()
        assert site.ctl("reread").stdout == "No config updates to processes\n"
    return running(site)


@pytest.mark.parametrize("case", CASES)
def test_a_new_group_restarts_no_other(tree, case):
    site, parts = Site(tree), CASES[case]
    before = add_in_turn(site, parts)
    site.write("".join(parts[1:]))
    gone = site.ctl("update").stdout.partition(":")[0]
    kept = {name: pid for name, pid in before.items() if not name.startswith(f"{gone}:")}
    assert running(site) == kept != before


@pytest.mark.parametrize("case", ["group like a member", "pool like a member", "program like a member"])
def test_coppice_tells_the_two_apart_even_after_a_crash(tree, case):
    site = Site(tree)
    before = add_in_turn(site, CASES[case])
    tree.config = site.config
    tree.crash().ctl("upgrade")
    tree.ctl("stop", "w:*")
    left = {name for name, pid in before.items() if alive(pid)}
    assert left == {"g:w", "g:v"}


def test_a_group_may_have_no_processes(tree):
    def copies(count):
        return program("w", f"numprocs = {count}\nprocess_name = w%(process_num)d")

    site = Site(tree).write(copies(0)).start()
    for verb in "start", "restart", "stop":
        assert site.our_ctl(verb, "w:*") == (0, "")
    for count in 2, 0:
        site.write(copies(count))
        assert site.our_ctl("update") == (0, "w: stopped\nw: updated process group\n")
        assert len(site.states()) == count
    assert site.our_ctl("remove", "w") == (0, "w: removed process group\n")
    assert site.our_ctl("add", "w") == (0, "w: added process group\n")


@pytest.mark.parametrize("case", CASES)
def test_a_reload_of_the_whole_file_restarts_no_other(tree, case):
    site, parts = Site(tree), CASES[case]
    site.write(parts[0]).start()
    tree.config = site.config
    for count in range(2, len(parts) + 1):
        before = running(site)
        site.write("".join(parts[:count]))
        reload(site)
        wait_for(lambda: before.keys() < running(site).keys(), "the new group")  # noqa: B023
        assert before.items() < running(site).items()
    before = running(site)
    tree.crash().ctl("upgrade")
    site.write("".join(parts[1:]))
    assert {step["action"] for step in reload(site) if step["name"]} == {"remove"}
    first = parts[0].rpartition("[")[2].partition("]")[0].partition(":")[2]
    assert all(alive(pid) for name, pid in before.items() if not name.startswith(f"{first}:"))


def reload(site):
    return json.loads(site.tree.ctl("reload", "--json").stdout)["steps"]


@pytest.mark.parametrize("case", CASES)
def test_a_reload_after_an_update_has_nothing_to_do(tree, case):
    site = Site(tree)
    before = add_in_turn(site, CASES[case])
    tree.config = site.config
    assert reload(site) == []
    assert running(site) == before


@pytest.mark.parametrize(
    ("first", "second", "steps"),
    [
        (group("g", "w") + program("w"), group("g", "w"), [("remove", "w")]),
        (group("g", "g", "v"), group("g", "g"), [("remove", "v")]),
        (group("g", "a") + group("h", "b"), group("g", "a") + group("h", "b", "a"), [("add", "h:a")]),
        (pool("w") + program("w.7"), pool("w"), [("remove", "w.7")]),
    ],
    ids=["namesake goes", "one is left", "member like a member", "a pool could be"],
)
def test_a_process_keeps_its_name_when_its_neighbours_change(tree, first, second, steps):
    site = Site(tree).write(first).start()
    tree.config = site.config
    running(site)
    site.write(second)
    done = [(step["action"], step["name"]) for step in reload(site) if step["action"] != "update"]
    assert done == steps


def test_a_pool_that_gives_way_keeps_its_numbers(tree):
    site = Site(tree).write(program("w.7")).start()
    site.write(program("w.7") + pool("w").replace("sleep 1000", "sleep 100%(process_num)d"))
    site.ctl("update")
    pids = running(site)
    for number in 1, 2:
        assert tree.read(f"/proc/{pids[f'w:w.{number}']}/cmdline") == f"sleep\0{1000 + number}\0"


NAMESAKES = (
    program("a") + group("a", "x")
    + program("b", "priority = 5") + group("b", "x")
    + "[eventlistener:c]\ncommand = sleep 1001\nevents = TICK_60\nstartsecs = 0\n" + program("c")
    + program("d1", "process_name = d") + program("d2", "process_name = d").replace("1000", "1002")
    + "[group:d]\nprograms = d1,d1,d2\n"
    + program("e!f") + program("e_f") + program("e?f")
)  # fmt: skip


@pytest.mark.parametrize("command", [ORIGINAL, [SUPERVISORD]], ids=["original", "ours"])
def test_of_two_with_one_name_supervisord_runs_one(tree, command):
    site = Site(tree, command).write(NAMESAKES).start()
    states = dict.fromkeys(["a:x", "b", "c", "d", "e!f", "e?f", "e_f"], "RUNNING")
    wait_for(lambda: site.states() == states, "one of each name to run")
    for name, seconds in ("c", 1001), ("d", 1002):
        path, wanted = f"/proc/{site.pid(name)}/cmdline", f"sleep\0{seconds}\0"
        wait_for(lambda: tree.read(path) == wanted, f"{name}'s command")  # noqa: B023
    assert site.our_ctl("stop", "a") == (1, "a: ERROR (no such process)\n")
    assert site.our_ctl("stop", "a:*", "b", "e_f") == (0, "a:x: stopped\nb: stopped\ne_f: stopped\n")
    assert site.our_ctl("start", "a:*", "b") == (0, "a:x: started\nb: started\n")
    for name in "a", "d":
        site.ctl("stop", f"{name}:*")
        site.ctl("remove", name)
        site.ctl("add", name)
    wait_for(lambda: site.states() == states | {"e_f": "STOPPED"}, "the same ones to return")


def test_the_one_that_does_not_run_gets_a_warning(tree):
    tree.write("s.conf", "[program:b]\ncommand = true\n[program:a]\ncommand = true\n[group:b]\nprograms = a")
    assert tree.run("coppice", "check", "s.conf").stderr.splitlines() == [
        "s.conf:1: warning: [program:b] does not run, as under supervisord, because [group:b] at "
        "s.conf:5 has its name; rename one"
    ]
