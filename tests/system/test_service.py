"""The package and its unit."""

import re
from pathlib import Path

import pytest
from machine import CONFIG, UNIT

COUNTING = """
    [worker:count]
    shell = n=0; while [ $n -lt 5000 ]; do echo $((n += 1)); sleep 0.1; done
    log = /var/lib/coppice/count.log
    log_format = raw
    limit_memory = 32MB
"""


@pytest.mark.parametrize("settings", [(), ("User=daemon", "PrivateTmp=yes")], ids=["root", "user"])
def test_upgrading_the_package_replaces_the_supervisor_alone(machine, settings):
    machine.start(COUNTING, *settings)
    keeper = machine.run("systemctl show --property MainPID --value coppice")
    oldest = machine.run(f"pgrep --parent {keeper} --exact sh")
    cgroups = machine.cgroups()

    assert "has taken over" in machine.run("dpkg --install /root/coppice.deb")
    assert machine.run("systemctl show --property MainPID --value coppice") == keeper
    assert machine.run(f"pgrep --parent {keeper} --exact sh") == oldest
    supervisor = machine.run(f"pgrep --parent {keeper} --exact coppice")
    assert machine.run(f"readlink /proc/{supervisor}/exe") == "/usr/bin/coppice"
    assert machine.cgroups() == cgroups
    assert machine.run(f"cat {UNIT}/workers/count@*/memory.max") == str(32 << 20)

    count = int(machine.run("wc -l </var/lib/coppice/count.log"))
    machine.wait(f"grep -x {count + 3} /var/lib/coppice/count.log")
    machine.run("systemctl reload coppice && systemctl stop coppice")
    lines = machine.run("cat /var/lib/coppice/count.log").split()
    assert lines == [str(n + 1) for n in range(len(lines))]
    machine.run(f"[ ! -e {UNIT} ]")


def test_a_worker_that_never_gets_ready_holds_up_neither_the_boot_nor_the_rest(machine):
    machine.write(CONFIG, """
        [worker:good]
        command = sleep 1000

        [worker:stuck]
        command = sleep 1000
        ready = notify
        ready_timeout = 2s
    """)
    machine.run("systemctl enable coppice")
    machine.reboot()
    machine.wait("systemctl is-active multi-user.target")
    assert machine.run("systemctl is-active coppice") == "active"
    assert "degraded: stuck" in machine.run("systemctl show --property StatusText coppice")
    (good,) = [process for process in machine.status()["processes"] if process["name"] == "good"]
    assert (good["state"], good["restarts"]) == ("running", 0)


def test_the_commands_in_the_guide_to_servers(machine):
    guide = (Path(__file__).parents[2] / "docs/guides/server.md").read_text()
    (commands,) = re.findall(r"(?ms)^```sh\n(.*?)^```", guide)
    machine.write(CONFIG, "[worker:greeter]\nshell = echo good morning; exec sleep 1000\nready = log:morning")
    shown = [machine.run(command) for command in commands.splitlines()]
    assert "ok, 1 worker" in shown[0] and "active (running)" in shown[2]
    machine.wait("journalctl -u coppice | grep 'greeter | good morning'")
    machine.run("cd / && coppicectl status && systemctl disable coppice")
