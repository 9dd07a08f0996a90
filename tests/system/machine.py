"""A Debian server in qemu, emulated and with no network, that runs shell scripts on request."""

import base64
import json
import shlex
import socket
import subprocess
import textwrap
import time

CONFIG = "/etc/coppice/coppice.ini"
UNIT = "/sys/fs/cgroup/system.slice/coppice.service"
PATIENCE = 120
BOOT = (
    "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off no_timer_check"
    " cryptomgr.notests nokaslr systemd.default_timeout_start_sec=300"
)


class Machine:
    def __init__(self, image, parcel, directory):
        """`parcel` is a tar file, which it sees as /dev/nvme0n2."""
        self.image, self.parcel = image, parcel
        self.console, self.disk = directory / "console", directory / "disk"
        subprocess.run(["cp", "--sparse=always", image / "disk", self.disk], check=True)
        self.power_on()

    def power_on(self):
        ours, theirs = socket.socketpair()
        with theirs:
            self.qemu = subprocess.Popen(
                ["qemu-system-x86_64", "-accel", "tcg", "-m", "512", "-nodefaults", "-no-reboot"]
                + ["-display", "none", "-kernel", self.image / "vmlinuz", "-append", BOOT]
                + ["-device", "nvme,serial=0"]
                + ["-drive", f"id=root,if=none,format=raw,cache=unsafe,file={self.disk}"]
                + ["-drive", f"id=parcel,if=none,format=raw,file={self.parcel}"]
                + ["-device", "nvme-ns,drive=root", "-device", "nvme-ns,drive=parcel"]
                + ["-chardev", f"socket,id=agent,fd={theirs.fileno()}"]
                + ["-serial", f"file:{self.console}", "-serial", "chardev:agent"],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
            )
        ours.settimeout(PATIENCE)
        with ours:
            self.port = ours.makefile("rwb")

    def power_off(self):
        self.qemu.kill()
        self.qemu.wait()
        self.port.close()

    def close(self):
        self.power_off()
        self.disk.unlink()

    def hear(self):
        try:
            line = self.port.readline()
        except OSError:
            line = None
        assert line, "the machine is silent:\n" + self.console.read_text(errors="replace")[-4000:]
        return line

    def await_boot(self):
        while not self.hear().endswith(b"booted\n"):
            pass

    def send(self, script):
        self.port.write(base64.b64encode(textwrap.dedent(script).encode()) + b"\n")
        self.port.flush()

    def attempt(self, script):
        """Runs it under `sh -e`, and returns its status and all that it printed."""
        self.send(script)
        status, _, output = self.hear().partition(b" ")
        return int(status), base64.b64decode(output).decode(errors="replace").strip()

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}\nexited with {status}:\n{output}\n{self.journal()}"
        return output

    def wait(self, script):
        deadline = time.monotonic() + PATIENCE / 2
        while time.monotonic() < deadline:
            status, output = self.attempt(script)
            if status == 0:
                return output
            time.sleep(0.1)
        return self.run(script)

    def journal(self):
        return self.attempt("journalctl --no-pager -n 40")[1]

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(textwrap.dedent(text))} >{path}")

    def reboot(self):
        """Into a new qemu, since one that was reset boots more slowly, and under load may lock up."""
        self.send("systemctl reboot")
        self.qemu.wait(PATIENCE)
        self.power_off()
        self.power_on()
        self.await_boot()

    def start(self, config, *settings):
        """Starts coppice.service on that config, with those lines added to its unit."""
        self.write(CONFIG, config)
        if settings:
            self.run("mkdir -p /run/systemd/system/coppice.service.d")
            lines = "\n".join(["[Service]", *settings, ""])
            self.write("/run/systemd/system/coppice.service.d/test.conf", lines)
            self.run("systemctl daemon-reload")
        self.run("systemctl start coppice")

    def cgroups(self, below=UNIT + "/workers"):
        return sorted(self.run(f"find {below} -mindepth 1 -type d -printf '%P\\n'").split())

    def status(self):
        return json.loads(self.attempt("coppicectl status --json")[1])

    def pids(self):
        return {process["name"]: process["pid"] for process in self.status()["processes"]}
