"""Each process manager, set up to run copies of `idler` as well as it can.

No manager runs a shell or a logger for a worker that it need not, and none waits before a restart.
"""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from .framework import TIMEOUT, Trial


class Manager:
    """With `logs`, an empty directory, the one worker's output goes to files in it."""

    stop_signal = signal.SIGTERM
    process: subprocess.Popen[bytes]

    def __init__(self, trial: Trial, count: int, logs: Path | None = None) -> None:
        self.trial = trial
        self.names = [f"w{number}" for number in range(count)]
        self.logs = logs
        self.idler = trial.program("idler")
        self.command = self.configure()

    def configure(self) -> list[object]:
        """Writes the manager's files, and returns the command that runs it."""
        raise NotImplementedError

    def status_command(self) -> list[object]:
        """One that reports on every worker, if it has any."""
        return []

    def start(self) -> None:
        self.process = self.trial.spawn(str(self.command[0]), *self.command[1:])

    def wait_started(self) -> None:
        """Waits until the manager is past whatever it does only after a start."""

    def stop(self) -> None:
        self.process.send_signal(self.stop_signal)


class Floor(Manager):
    def configure(self) -> list[object]:
        if self.logs:
            os.mkfifo(self.trial.dir / "pipe")
            script = 'cat <pipe >"$2/log" & exec "$1" >pipe'
            return ["sh", "-c", script, "sh", self.idler, self.logs]
        return ["spawn_loop", len(self.names), self.idler]


class Coppice(Manager):
    def section(self, number: int) -> str:
        log = f"log = {self.logs}/log\n" if self.logs else ""
        return f"[worker:{self.names[number]}]\ncommand = '{self.idler}'\n{log}"

    def configure(self) -> list[object]:
        sections = map(self.section, range(len(self.names)))
        return ["coppice", self.trial.write("coppice.ini", "\n".join(sections))]

    def status_command(self) -> list[object]:
        return ["coppicectl", "status"]


class CoppiceWithLogs(Coppice):
    def section(self, number: int) -> str:
        return super().section(number) + f"log = {self.names[number]}.log\n"


class CoppiceChain(Coppice):
    def section(self, number: int) -> str:
        requirement = f"requires = {self.names[number - 1]}\n" if number else ""
        return super().section(number) + requirement


class ServiceDirectories(Manager):
    def write_services(self, logger: str) -> list[Path]:
        services = [self.trial.dir / "services" / name for name in self.names]
        for service in services:
            service.mkdir(parents=True)
            (service / "run").symlink_to(self.idler)
            if self.logs:
                script = f"#!/bin/sh\nexec {logger} '{self.logs}'\n"
                self.trial.write(f"{service}/log/run", script).chmod(0o755)
        return services

    def wait_started(self) -> None:
        """They pause before they replace a worker that is less than a second old."""
        time.sleep(2)


class Runit(ServiceDirectories):
    stop_signal = signal.SIGHUP

    def configure(self) -> list[object]:
        self.services = self.write_services("svlogd -b 65536")
        if self.logs:
            (self.logs / "config").write_text("s0\n")
        # It sleeps for a second if the directory has only just changed.
        os.utime(self.trial.dir / "services", (1e9, 1e9))
        return ["runsvdir", "services"]

    def status_command(self) -> list[object]:
        return ["sv", "status", *self.services]


class S6(ServiceDirectories):
    def configure(self) -> list[object]:
        self.services = self.write_services("s6-log -b n1000 s16777215")
        for service in self.services:
            (service / "notification-fd").write_text("3\n")
        self.trial.env["BENCH_READY_FD"] = "3"
        return ["s6-svscan", "-c", len(self.names) + 2, "services"]

    def status_command(self) -> list[object]:
        return ["sh", "-c", 'for service; do s6-svstat "$service"; done', "sh", *self.services]


class DinitWithLogs(Manager):
    """Each worker writes its log itself."""

    def configure(self) -> list[object]:
        for name in self.names:
            self.trial.write(
                f"services/{name}",
                f"""type = process
command = "{self.idler}"
smooth-recovery = true
restart-delay = 0
logfile = {self.trial.dir}/{name}.log
""",
            )
        members = "".join(f"waits-for = {name}\n" for name in self.names)
        self.trial.write("services/boot", f"type = internal\n{members}")
        self.socket = ["--socket-path", self.trial.dir / "dinit.sock"]
        files = ["--services-dir", self.trial.dir / "services", "--log-file", "dinit.log"]
        return ["dinit", "--user", "--quiet", *files, *self.socket]

    def status_command(self) -> list[object]:
        return ["dinitctl", *self.socket, "list"]


class Supervisord(Manager):
    def program(self, name: str) -> object:
        return name

    def configure(self) -> list[object]:
        home = self.trial.dir
        self.config = self.trial.write(
            "supervisord.conf",
            f"""[supervisord]
nodaemon = true
silent = true
loglevel = warn
logfile = {home}/supervisord.log
pidfile = {home}/supervisord.pid
childlogdir = {home}
minfds = {5 * len(self.names) + 100}
[unix_http_server]
file = {home}/supervisord.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl = unix://{home}/supervisord.sock
[program:w]
command = '{self.idler}'
numprocs = {len(self.names)}
process_name = w%(process_num)d
startsecs = 0
autorestart = true
redirect_stderr = true
stdout_logfile = {self.logs / "log" if self.logs else "NONE"}
stdout_logfile_maxbytes = 0
""",
        )
        return [self.program("supervisord"), "-c", self.config]

    def status_command(self) -> list[object]:
        return [self.program("supervisorctl"), "-c", self.config, "status"]


class StandIn(Supervisord):
    def program(self, name: str) -> object:
        return self.trial.build / "supervisor" / name


def keep_pm2_private(trial: Trial) -> None:
    # The last three keep it off the network.
    trial.env.update(
        PM2_HOME=str(trial.dir / "pm2"),
        PM2_DISCRETE_MODE="true",
        PM2_DISABLE_VERSION_CHECK="true",
        PM2_NO_INTERACTION="true",
    )


class Pm2(Manager):
    def configure(self) -> list[object]:
        keep_pm2_private(self.trial)
        settings: dict[str, object] = {
            "script": self.idler,
            "interpreter": "none",
            "treekill": False,
            "vizion": False,
            "merge_logs": True,
            "out_file": str(self.logs / "log") if self.logs else "/dev/null",
            "error_file": "/dev/null",
        }
        apps = [dict(settings, name=name) for name in self.names]
        return ["pm2", "start", "--silent", self.trial.write("apps.json", json.dumps(apps))]

    def status_command(self) -> list[object]:
        return ["pm2", "list", "--mini-list"]

    def wait_started(self) -> None:
        self.process.wait(TIMEOUT)

    def stop(self) -> None:
        self.wait_started()
        self.trial.spawn("pm2", "kill")


MANAGERS: dict[str, type[Manager]] = {
    "coppice": Coppice,
    "floor": Floor,
    "runit": Runit,
    "s6": S6,
    "supervisord": Supervisord,
    "pm2": Pm2,
}
