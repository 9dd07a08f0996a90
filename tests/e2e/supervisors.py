"""Debian's supervisord and Coppice's, each with either supervisorctl and with XML-RPC."""

import contextlib
import io
import shutil
import sys
import textwrap
import warnings
import xmlrpc.client

from harness import BUILD, wait_for

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from supervisor import supervisorctl
    from supervisor.xmlrpc import SupervisorTransport

SUPERVISORD = BUILD / "supervisor/supervisord"
SUPERVISORCTL = BUILD / "supervisor/supervisorctl"
ORIGINAL = [sys.executable, "-m", "supervisor.supervisord"]

SERVER = """
[unix_http_server]
file = %(here)s/s.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl = unix://%(here)s/s.sock
"""


class Site:
    """A tree's directory with a supervisord.conf, and the supervisord that `command` starts."""

    def __init__(self, tree, command=(SUPERVISORD,)):
        self.tree = tree
        self.command = command
        self.config = tree.dir / "supervisord.conf"
        self.url = f"unix://{tree.dir}/s.sock"
        tree.env["TMPDIR"] = str(tree.home)

    def write(self, programs, head=SERVER):
        self.tree.write(self.config, f"{head}[supervisord]\n{textwrap.dedent(programs)}")
        return self

    def launch(self, *options):
        self.tree.launch(argv=[*self.command, "-n", "-c", self.config, *options])
        return self

    def start(self, *options):
        self.launch(*options)
        wait_for(self.answers, "supervisord to answer")
        return self

    def answers(self):
        assert self.tree.process.poll() is None, self.tree.output()
        return self.ctl("version", code=None).returncode == 0

    def ctl(self, *words, **options):
        """Coppice's supervisorctl."""
        __tracebackhide__ = True
        return self.tree.run(SUPERVISORCTL, "-c", self.config, *words, **options)

    def our_ctl(self, *words):
        result = self.ctl(*words, code=None)
        return result.returncode, result.stdout

    def their_ctl(self, *words):
        """Debian's supervisorctl, in this process, since its imports take far longer than it."""
        with contextlib.redirect_stdout(io.StringIO()) as output:
            try:
                supervisorctl.main(["-c", str(self.config), *words])
            except SystemExit as end:
                return end.code, output.getvalue()

    def call(self, method, *params):
        """The reply, or a fault's code and text."""
        transport = SupervisorTransport(serverurl=self.url)
        with xmlrpc.client.ServerProxy("http://localhost", transport) as proxy:
            try:
                return getattr(proxy, method if "." in method else f"supervisor.{method}")(*params)
            except xmlrpc.client.Fault as fault:
                return fault.faultCode, fault.faultString

    def states(self):
        lines = self.ctl("status", code=None).stdout.splitlines()
        return dict(line.split()[:2] for line in lines)

    def wait_state(self, name, state="RUNNING"):
        wait_for(lambda: self.states().get(name) == state, f"{name} to be {state}")

    def pid(self, *name):
        return int(self.ctl("pid", *name).stdout)

    def share(self):
        """Lets another user run Coppice, wherever it was built."""
        self.tree.share()
        programs = self.tree.dir.parent / "bin"
        for program in SUPERVISORD, BUILD / "coppice-rpc":
            shutil.copy(program, programs)
        self.command = (programs / "supervisord",)
        return self
