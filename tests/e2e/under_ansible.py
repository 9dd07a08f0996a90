"""Ansible's `supervisorctl` module, in each of its states. `make test-ansible` runs it."""

import json
import shutil
import sys

from supervisors import SUPERVISORCTL, Site

PROGRAM = "[program:{}]\ncommand = sleep 1000\nstartsecs = 0\nautorestart = false\n"
POOL = PROGRAM.format("pool") + "numprocs = 2\nprocess_name = p%(process_num)d\n"

# The name and state asked for, whether that changes anything, and what `status` then says of it.
STEPS = [
    ("app", "present", True, ["RUNNING"]),
    ("app", "present", False, ["RUNNING"]),
    ("app", "stopped", True, ["STOPPED"]),
    ("app", "stopped", False, ["STOPPED"]),
    ("app", "started", True, ["RUNNING"]),
    ("app", "started", False, ["RUNNING"]),
    ("app", "restarted", True, ["RUNNING"]),
    ("app", "signalled", True, ["EXITED"]),
    ("app", "absent", True, []),
    ("app", "absent", False, []),
    ("pool:", "stopped", True, ["STOPPED", "STOPPED"]),
    ("pool:", "started", True, ["RUNNING", "RUNNING"]),
    ("pool:p1", "signalled", True, ["EXITED"]),
]


def tasks_for(site, name, state, changes, states):
    arguments = dict(name=name, state=state, config=str(site.config))
    arguments["supervisorctl_path"] = str(SUPERVISORCTL)
    if state == "signalled":
        arguments["signal"] = "TERM"
    status = f"{SUPERVISORCTL} -c {site.config} status | awk '/^{name}/ {{ print $2 }}'"
    return [
        {"community.general.supervisorctl": arguments, "register": "result"},
        {"assert": {"that": f"result.changed == {changes}"}},
        {
            "raw": status,
            "register": "status",
            "until": f"status.stdout.split() == {states}",
            "retries": 10,
            "delay": 1,
        },
    ]


def test_every_state(tree):
    site = Site(tree).write(POOL).start()
    site.write(POOL + PROGRAM.format("app"))
    tasks = [task for step in STEPS for task in tasks_for(site, *step)]
    tree.write("play.json", json.dumps([dict(hosts="all", gather_facts=False, tasks=tasks)]))
    tree.env.update(ANSIBLE_PYTHON_INTERPRETER=sys.executable, ANSIBLE_PIPELINING="true")
    tree.env.update(ANSIBLE_REMOTE_TMP=str(tree.home))
    playbook = shutil.which("ansible-playbook"), "-i", "localhost,", "-c", "local", "play.json"
    said = tree.run(*playbook, timeout=110).stdout
    assert f"ok={len(tasks)} " in said and "failed=0" in said
    assert tree.read("supervisord.log").count("spawned: 'app'") == 3
