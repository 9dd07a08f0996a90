"""Adding a group leaves every other alone, whatever the two are called."""

import pytest
from harness import alive, wait_for
from supervisors import Site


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
