"""A cgroup for each worker, where one was delegated, and nowhere else."""

import pytest
from machine import CONFIG, UNIT

IDLE = "[worker:idle]\ncommand = sleep 1000\n"

# It has no mark, session or pipe of its worker's, and no parent. It says which signal ends it.
DAEMON = """
    #!/bin/bash
    trap 'echo TERM >>/tmp/$1.ended; exit' TERM
    echo $$ >>/tmp/$1.pids
    sleep 1000 & wait
"""
ESCAPE = "setsid -f bash /tmp/daemon {} >/dev/null 2>&1; exec sleep 1000"


def test_memory_is_limited_with_descendants_and_why_says_so(machine):
    machine.start(IDLE + """
[worker:hog]
shell = tail /dev/zero; sleep 1000
limit_memory = 16MB
restart = temporary
""")
    idle = machine.pids()["idle"]
    why = machine.wait("coppicectl why hog | grep OOM")
    assert "killed by SIGKILL; it ran out of memory (OOM) at its limit_memory of 16MB" in why
    machine.run("coppicectl signal KILL idle")
    assert "OOM" not in machine.wait("coppicectl why idle | grep 'killed by SIGKILL'")
    machine.wait(f"[ $(coppicectl pid idle) != {idle} ] && ! ls -d {UNIT}/workers/hog@*")


def test_why_tells_the_units_limit_from_the_workers(machine):
    machine.start("[worker:hog]\ncommand = tail /dev/zero\nrestart = temporary", "MemoryMax=64M")
    assert "Coppice's whole cgroup" in machine.wait("coppicectl why hog | grep OOM")
    machine.run("systemctl is-active coppice")


def test_processes_are_limited(machine):
    machine.start("""
        [worker:forks]
        shell = for n in 1 2 3 4 5 6 7 8; do sleep 1000 & echo $n >/tmp/forks; done; wait
        limit_processes = 5
        restart = temporary
    """)
    assert "limit_processes of 5" in machine.wait("coppicectl why forks | grep refused")
    assert machine.run("cat /tmp/forks") == "4"


def test_a_reload_adds_a_limit_on_cpu(machine):
    machine.start(IDLE)
    assert machine.run(f"cat {UNIT}/workers/cgroup.subtree_control") == "memory pids"
    machine.write(CONFIG, IDLE + """
[worker:spin]
command = timeout 60 sha256sum /dev/zero
limit_cpu = 0.1
nice = 10
""")
    machine.run("systemctl reload coppice")
    spin = f"{UNIT}/workers/spin@*"
    assert machine.run(f"cat {spin}/cpu.max {spin}/cpu.weight.nice") == "10000 100000\n10"
    machine.wait(f"grep '^nr_throttled [1-9]' {spin}/cpu.stat")


@pytest.mark.parametrize("program", ["runuser", "su"])
def test_what_su_and_setsid_hide_ends_with_its_worker(machine, program):
    """logind moves su to another cgroup, and leaves runuser where it is."""
    machine.write("/tmp/daemon", DAEMON)
    machine.start("".join(
        f"[worker:{name}]\ncommand = {program} nobody -s /bin/sh -c '{ESCAPE.format(name)}'\n"
        for name in (program, program + "-other")
    ))
    daemon = machine.wait(f"grep . /tmp/{program}.pids")
    other = machine.wait(f"grep . /tmp/{program}-other.pids")
    assert "unlimited" in machine.run(f"grep 'file locks' /proc/{daemon}/limits").split()[3]
    assert ("session-" in machine.run(f"cat /proc/{daemon}/cgroup")) == (program == "su")
    assert machine.status()["orphans"] == []
    machine.run(f"coppicectl signal KILL {program}")
    machine.wait(f"[ $(wc -l </tmp/{program}.pids) = 2 ]")
    machine.run(f"[ ! -e /proc/{daemon} ] && [ -e /proc/{other} ]")
    assert machine.run(f"cat /tmp/{program}.ended") == "TERM"


def test_cgroups_outlast_a_crash_of_the_supervisor_and_go_with_their_workers(machine):
    machine.start("""
        [pool:p]
        command = sleep 1000
        size = 2
        limit_memory = 32MB

        [worker:nests]
        shell = mkdir -p /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/a/b; exec sleep 1000

        [worker:missing]
        command = /no/such/program
        autostart = false
    """)
    machine.wait(f"ls -d {UNIT}/workers/nests@*/a/b")
    before, pids, supervisor = machine.cgroups(), machine.pids(), machine.status()["server_pid"]
    assert supervisor > 1
    machine.run(f"kill -KILL {supervisor}")
    machine.wait(f"coppicectl status --json | grep server_pid | grep -vw {supervisor}")
    assert (machine.cgroups(), machine.pids()) == (before, pids)

    machine.run("coppicectl restart p && coppicectl stop nests")
    assert machine.attempt("coppicectl start missing")[0] == 1
    machine.run("coppicectl stop missing")
    after = machine.cgroups()
    assert [name.split("@")[0] for name in after] == ["p.1", "p.2"] and not set(after) & set(before)
    assert machine.run(f"cat {UNIT}/workers/p.1@*/memory.max") == str(32 << 20)


def test_without_delegation_root_leaves_cgroups_alone(machine):
    machine.start(IDLE, "Delegate=no")
    assert machine.cgroups(UNIT) == []
    machine.write(CONFIG, IDLE + "limit_memory = 1GB\n")
    status, output = machine.attempt("coppicectl reload")
    assert status == 1 and "Delegate=yes" in output


LIMITED = """
    [worker:a]
    shell = cat /proc/self/cgroup /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/pids.max
    limit_processes = 7
    critical = true
"""


def test_the_advised_command_works_but_a_shells_delegation_is_not_taken(machine):
    machine.write("/tmp/limited.ini", LIMITED)
    scope = "systemd-run --quiet --scope -p Delegate=yes"
    assert "/workers/a@1\n" in machine.run(f"{scope} coppice /tmp/limited.ini")
    status, output = machine.attempt(f"{scope} sh -c 'coppice /tmp/limited.ini; exit $?'")
    assert status == 2 and "delegated to Coppice alone" in output


def test_a_users_scope_is_taken_once_it_is_vouched_for(machine):
    machine.write("/tmp/limited.ini", LIMITED)
    machine.run("useradd --create-home ada")
    scope = "COPPICE_DELEGATED=1 systemd-run --user --scope -p Delegate=yes"
    assert "/workers/a@1\n" in machine.run(f"su - ada -c '{scope} coppice /tmp/limited.ini'")


def test_a_worker_is_moved_to_its_cgroup_where_clone3_is_forbidden(machine):
    machine.start(IDLE, "RestrictNamespaces=yes")
    assert machine.run("cat /proc/$(coppicectl pid idle)/cgroup").endswith("/workers/idle@1")


def test_a_cgroup_that_was_handed_to_a_user_is_cleared_if_the_keeper_is_killed(machine):
    given = "/sys/fs/cgroup/given"
    machine.write("/tmp/idle.ini", IDLE + "limit_memory = 32MB\n")
    keeper = machine.run(f"""
        mkdir {given} && chown daemon {given} {given}/cgroup.procs {given}/cgroup.subtree_control
        sh -c 'echo 0 >{given}/cgroup.procs
               exec setpriv --reuid daemon coppice /tmp/idle.ini' >/dev/null 2>&1 &
        echo $!
    """)
    machine.wait(f"grep . {given}/workers/idle@1/cgroup.procs")
    assert int(keeper) > 1
    machine.run(f"kill -KILL {keeper}")
    machine.wait(f"grep 'populated 0' {given}/cgroup.events")
    assert machine.cgroups(given) == []


def test_a_container_is_left_as_it_was_found(machine):
    machine.write("/tmp/limited.ini", LIMITED)
    machine.write("/tmp/container", """
        echo 0 >/sys/fs/cgroup/box/cgroup.procs
        exec unshare --cgroup --mount sh -ec "
            umount /sys/fs/cgroup
            mount -t cgroup2 none /sys/fs/cgroup
            mount -o remount,bind,$1 /sys/fs/cgroup
            exec coppice /tmp/limited.ini"
    """)
    machine.run("mkdir /sys/fs/cgroup/box")
    assert machine.attempt("sh /tmp/container ro")[0] == 2
    output = machine.run("sh /tmp/container rw")
    assert "0::/workers/a@1\n" in output and " 7\n" in output
    assert machine.cgroups("/sys/fs/cgroup/box") == []
    assert machine.run("cat /sys/fs/cgroup/box/cgroup.subtree_control") == ""
