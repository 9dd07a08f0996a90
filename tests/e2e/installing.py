"""`make install`, `make deb` and `make static`. `make test-install` runs these slow tests."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, free_port, kill, needs_root, wait_for

pytestmark = pytest.mark.timeout(900)

PROGRAMS = {"coppice", "coppicectl", "coppice-web", "coppice-nats"}
# A packager's flag, which leaves a mark in the programs.
FLAGS = ["LDFLAGS=-Wl,--build-id=0xc0ff1ce0c0ff1ce0"]


def run(*argv, **options):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    result = subprocess.run(list(map(str, argv)), capture_output=True, text=True, env=env, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def make(checkout, *arguments):
    return run("make", "-s", f"-j{os.cpu_count()}", *arguments, cwd=checkout, umask=0o077)


def files_in(top):
    return {str(p.relative_to(top)) for p in top.rglob("*") if p.is_symlink() or p.is_file()}


class Outcome:
    """What a fresh copy of the sources made, and said, before it was deleted."""

    def __init__(self, top):
        self.top = top
        checkout = top / "check out"
        def ignore(directory, names):
            junk = shutil.ignore_patterns(".*", "__pycache__")(directory, names)
            return junk | ({"build"} if Path(directory) == ROOT else set())

        shutil.copytree(ROOT, checkout, ignore=ignore)
        self.sources = files_in(checkout)
        self.make_bare(checkout)

        self.prefix = top / "prefix"
        make(checkout, "install", f"PREFIX={self.prefix}", *FLAGS)
        self.after_install = {name for name in files_in(checkout) if not name.startswith("build/")}

        self.stage = top / "st age"
        make(checkout, "install", f"DESTDIR={self.stage}", "PREFIX=/opt/my apps")
        self.staged = files_in(self.stage)
        self.staged_pc = (self.stage / "opt/my apps/lib/pkgconfig/coppice.pc").read_text()
        make(checkout, "install-supervisor", f"DESTDIR={self.stage}", "PREFIX=/opt/my apps")
        self.stand_ins = files_in(self.stage) - self.staged
        (self.stage / "opt/my apps/bin/other").touch()
        make(checkout, "uninstall", f"DESTDIR={self.stage}", "PREFIX=/opt/my apps", "HAVE_NATS=")

        make(checkout, "deb")
        self.stand_in_deb, self.deb = (
            built.rename(top / built.name) for built in sorted(checkout.glob("build/*.deb"))
        )
        shutil.rmtree(checkout)

    def make_bare(self, checkout):
        """Builds where the optional headers do not compile and the converter is missing."""
        headers = self.top / "headers"
        (headers / "nats").mkdir(parents=True)
        for name in "curses.h", "ncurses.h", "microhttpd.h", "nats/nats.h":
            (headers / name).write_text("#error missing\n")
        self.bare = self.top / "bare"
        settings = f"CPPFLAGS=-I{headers}", "LOWDOWN=no-lowdown", "HAVE_SQLITE=", f"PREFIX={self.bare}"
        self.bare_said = make(checkout, "install", *settings)
        # Keeps the objects, and has everything linked anew.
        for path in (checkout / "build").glob("coppice*"):
            path.unlink()


@pytest.fixture(scope="module")
def made():
    with tempfile.TemporaryDirectory(prefix="coppice-install-", dir="/tmp") as top:
        yield Outcome(Path(top))


def run_tree_with_workers(tree, prefix):
    """Builds a worker both ways, and runs it with nothing of the checkout in reach."""
    tree.env["PATH"] = f"{prefix}/bin:/usr/bin:/bin"
    shutil.copy(ROOT / "workers/examples/echo.c", tree.dir)
    for name, cc, pkg_config in ("shared", [], []), ("static", ["-static"], ["--static"]):
        flags = tree.run("pkg-config", *pkg_config, "--cflags", "--libs", "coppice").stdout
        tree.run("cc", *cc, "echo.c", *shlex.split(flags), "-o", name)
    assert re.search(rf"libcoppice\.so\.\d+ => {prefix}/", tree.run("ldd", "shared").stdout)
    assert "NEEDED" not in run("readelf", "-d", tree.dir / "static")
    tree.up(f"""
        [worker:shared]
        command = ./shared
        protocol = library

        [worker:static]
        command = ./static
        protocol = library

        [worker:page]
        command = coppice-web --listen {free_port()}
        ready = notify
    """)
    assert os.readlink(f"/proc/{tree.process.pid}/exe") == f"{prefix}/bin/coppice"
    assert set(tree.states().values()) == {"running"}
    for name in "shared", "static":
        assert tree.ctl("call", name, "hello").stdout == "hello\n"
    assert tree.run("coppice-nats", "--version").stdout.startswith("coppice-nats ")
    assert tree.stop() == 0


def test_an_installation_runs_a_tree_and_builds_workers(made, tree):
    tree.env["PKG_CONFIG_LIBDIR"] = f"{made.prefix}/lib/pkgconfig"
    run_tree_with_workers(tree, made.prefix)


def test_building_and_installing_leave_the_sources_alone(made):
    assert made.after_install == made.sources


def test_all_is_installed_for_all_to_read_whatever_the_umask(made):
    expected = {"lib/libcoppice.so", "share/man/man5/coppice.ini.5", "share/man/man3/libcoppice.3"}
    expected |= {"share/doc/coppice/LICENSE", "share/zsh/site-functions/_coppicectl"}
    expected |= {"share/doc/coppice/pools.md", "share/doc/coppice/guides/desk.md"}
    for program in PROGRAMS:
        expected |= {f"bin/{program}", f"share/man/man1/{program}.1"}
        expected |= {f"share/bash-completion/completions/{program}"}
        expected |= {f"share/fish/vendor_completions.d/{program}.fish"}
    assert expected <= files_in(made.prefix)
    assert {path.stat().st_mode & 0o777 for path in made.prefix.rglob("*")} == {0o644, 0o755}


def test_each_installed_completion_serves_its_program(made, tree):
    tree.env |= {"XDG_DATA_DIRS": f"{made.prefix}/share", "HOME": str(tree.dir)}
    for program in PROGRAMS:
        fish = f"set fish_complete_path {made.prefix}/share/fish/*; complete -C '{program} --vers'"
        assert tree.run("fish", "--no-config", "-c", fish).stdout.split()[0] == "--version"
        bash = f". /usr/share/bash-completion/bash_completion; __load_completion {program}"
        assert "-F _coppice" in tree.run("bash", "-c", f"{bash}; complete -p {program}").stdout
        zsh = f"fpath+=({made.prefix}/share/zsh/*); autoload compinit; compinit -uD"
        assert "_coppice" in tree.run("zsh", "-fc", f"{zsh}; print $_comps[{program}]").stdout


def test_destdir_stages_the_same_files_and_uninstall_removes_just_those(made):
    assert made.staged == {f"opt/my apps/{name}" for name in files_in(made.prefix)}
    assert made.staged_pc.startswith("prefix=/opt/my\\ apps\n") and "st age" not in made.staged_pc
    assert files_in(made.stage) == {"opt/my apps/bin/other"}
    assert not list(made.stage.rglob("*coppice*"))


def test_programs_are_hardened_and_take_a_packagers_flags(made):
    for path in *(made.prefix / "bin").iterdir(), made.prefix / "lib/libcoppice.so":
        elf = run("readelf", "-W", "--headers", "--dynamic", "--dyn-syms", "--notes", path)
        for mark in "DYN", "GNU_RELRO", "BIND_NOW", "__stack_chk_fail", "printf_chk", "c0ff1ce0":
            assert mark in elf, (path.name, mark)
        assert re.search(r"GNU_STACK.* RW ", elf), path.name


def test_the_daemon_builds_and_runs_without_any_optional_part(made, tree):
    assert len(re.findall("^Built without", made.bare_said, re.M)) == 5
    assert files_in(made.bare / "bin") == {"coppice", "coppicectl"}
    assert not list(made.bare.rglob("libcoppice*")) and not (made.bare / "share/man").exists()
    tree.env["PATH"] = f"{made.bare}/bin:/usr/bin:/bin"
    assert tree.up("[worker:nap]\ncommand = sleep 100\n").states() == {"nap": "running"}
    assert "unknown verb" in tree.ctl("top", code=2).stderr


def test_the_unit_is_sound_and_its_commands_work(made, tree):
    unit = made.prefix / "lib/systemd/system/coppice.service"
    tree.env["MANPATH"] = f"{made.prefix}/share/man"
    if shutil.which("systemd-analyze"):
        verified = tree.run("systemd-analyze", "verify", unit)
        assert "coppice" not in verified.stdout + verified.stderr

    text = unit.read_text().replace("/etc/coppice/coppice.ini", str(tree.config))
    settings = dict(re.findall(r"^(\w+)=(.*)", text, re.M))
    assert (settings["Type"], settings["KillMode"]) == ("notify", "mixed")
    tree.up("[worker:a]\ncommand = dummy\n", argv=settings["ExecStart"].split())
    tree.write(tree.config, "[worker:b]\ncomand = dummy\n")
    tree.run(*settings["ExecReload"].split(), code=1)
    tree.write(tree.config, "[worker:b]\ncommand = dummy\n")
    tree.run(*settings["ExecReload"].split())
    assert tree.states() == {"b": "running"}


def test_the_package_runs_a_tree_and_builds_workers(made, tree):
    root = made.top / "unpacked"
    run("dpkg-deb", "--extract", made.deb, root)
    (libraries,) = root.glob("usr/lib/*-linux-*")
    tree.env["PKG_CONFIG_LIBDIR"] = f"{libraries}/pkgconfig"
    tree.env |= {"PKG_CONFIG_SYSROOT_DIR": str(root), "LD_LIBRARY_PATH": str(libraries)}
    run_tree_with_workers(tree, root / "usr")


def test_the_package_names_its_libraries_and_passes_lintian(made):
    depends = run("dpkg-deb", "--field", made.deb, "Depends")
    for library in "uv", "inih", "jansson", "sqlite3", "ncursesw", "microhttpd", "nats":
        assert f"lib{library}" in depends
    run("lintian", "--allow-root", "--fail-on", "error,warning", made.deb, made.stand_in_deb)


def dpkg_in(root):
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "dpkg", f"--root={root}"]
    return dpkg + ["--force-depends,not-root,script-chrootless", "--log=/dev/null"]


def test_only_install_supervisor_puts_the_stand_ins_on_the_path(made):
    assert not list((made.prefix / "bin").glob("supervisor*"))
    assert {name.removeprefix("opt/my apps/") for name in made.stand_ins} == {
        "bin/supervisord",
        "bin/supervisorctl",
        "share/man/man1/supervisord.1",
        "share/man/man1/supervisorctl.1",
        "share/coppice/supervisord.conf",
        "lib/systemd/system/supervisor.service",
    }


@pytest.mark.parametrize("earlier", [None, "; my own\n"])
def test_the_second_package_takes_the_place_of_debians(made, tree, earlier):
    root = tree.dir / "system"
    config = root / "etc/supervisor/supervisord.conf"
    if earlier:
        tree.write(config, earlier)
    run(*dpkg_in(root), "--install", made.deb, made.stand_in_deb)
    fields = run("dpkg-deb", "--field", made.stand_in_deb, "Depends", "Conflicts", "Provides")
    assert "Conflicts: supervisor\nProvides: supervisor" in fields and "python" not in fields
    if earlier:
        assert config.read_text() == earlier
        return

    def within(text):
        return re.sub(r"/var/run|(/var/log|/etc|/usr)", rf"{root}\1", text)

    config.write_text(within(config.read_text()))
    tree.write(config.parent / "conf.d/nap.conf", "[program:nap]\ncommand = sleep 100\nstartsecs = 0")
    unit = within((root / "lib/systemd/system/supervisor.service").read_text())
    settings = dict(re.findall(r"^(\w+)=(.*)", unit, re.M))
    tree.launch(argv=settings["ExecStart"].split()).wait_output("nap entered RUNNING state")
    assert tree.run(*settings["ExecReload"].split()).stdout == "Restarted supervisord\n"
    wait_for(lambda: tree.output().count("nap entered RUNNING state") == 2, "the restart")
    assert list(root.glob("var/log/supervisor/nap-stdout---supervisor-*.log"))


def test_dpkg_enables_nothing_and_purges_everything(made):
    root = made.top / "system"
    dpkg = dpkg_in(root)
    run(*dpkg, "--install", made.deb)
    assert (root / "usr/bin/coppice").exists()
    assert not files_in(root / "etc") and not list(root.rglob("*.wants"))
    run(*dpkg, "--purge", "coppice")
    assert not list(root.rglob("*coppice*"))


@needs_root
@pytest.mark.parametrize("nsswitch", [None, "passwd: compat\ngroup: compat\nhosts: mdns4\n"])
def test_static_programs_run_in_an_empty_root(tree, nsswitch):
    if tree.run("unshare", "--pid", "--mount", "--fork", "true", code=None).returncode:
        pytest.skip("needs namespaces")
    for directory in "bin", "dev", "proc", "tmp":
        (tree.dir / directory).mkdir(mode=0o755)
    tree.dir.chmod(0o755)
    for program in "coppice", "coppicectl":
        shutil.copy(BUILD / "static" / program, tree.dir / "bin")
    tree.write("nap.c", "int pause(void); int main(void) { return pause(); }")
    tree.run("cc", "-static", "nap.c", "-o", "bin/nap", umask=0o022)
    tree.write("dev/null", "")
    tree.write("etc/passwd", "shop:x:4321:4322::/:/bin/sh\n")
    tree.write("etc/group", "shop:x:4322:\nmail:x:4323:shop\n")
    tree.write("etc/hosts", "127.0.0.1 shop.test\n")
    if nsswitch:
        tree.write("etc/nsswitch.conf", nsswitch)
    port = free_port()
    tree.write(
        "etc/coppice/coppice.ini",
        f"""
        [worker:nap]
        command = /bin/nap
        user = shop
        listen = tcp:shop.test:{port}
        ready = tcp:shop.test:{port}
        """,
    )

    enter = "mount --bind /dev/null dev/null && mount -t proc proc proc && "
    enter += "exec chroot . /bin/coppice /etc/coppice/coppice.ini"
    bare = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    namespace = tree.spawn("unshare", "-mp", "--kill-child", "sh", "-c", enter, env=bare)
    children = Path(f"/proc/{namespace.pid}/task/{namespace.pid}/children")
    inside = wait_for(lambda: children.read_text().strip(), "the namespace")
    proc = Path(f"/proc/{inside}/root/proc")
    wait_for(lambda: os.readlink(f"/proc/{inside}/exe").endswith("/coppice"), "coppice to start")

    def ctl(*arguments):
        within = "--target", inside, "--mount", "--pid", "--root", "--wd"
        return tree.run("nsenter", *within, "/bin/coppicectl", *arguments, env=bare)

    try:
        ctl("wait", "nap", "--timeout", "10s")
        status = (proc / ctl("pid", "nap").stdout.strip() / "status").read_text()
        assert "\nUid:\t4321\t" in status and "\nGroups:\t4322 4323" in status
        kill(int(inside), signal.SIGTERM)
        assert namespace.wait(10) == 0
    finally:
        namespace.kill()


@needs_root
@pytest.mark.parametrize("command", [["/coppice"], ["/supervisord", "-n", "-c"]])
def test_static_programs_run_a_listener_with_no_other_file(tree, command):
    if tree.run("unshare", "--pid", "--fork", "true", code=None).returncode:
        pytest.skip("needs namespaces")
    for program in command[0][1:], "supervisorctl":
        shutil.copy(BUILD / "static" / program, tree.dir)
    tree.write("dev/null", "")
    (tree.dir / "tmp").mkdir()
    tree.write(
        "quit.c",
        """
        #include <signal.h>
        #include <unistd.h>
        int main(void)
        {
            char header[200];
            if (write(1, "READY\\n", 6) == 6 && read(0, header, sizeof header) > 0)
                kill(getppid(), SIGQUIT);
            return pause();
        }
        """,
    )
    tree.run("cc", "-static", "quit.c", "-o", "quit")
    tree.write(
        "s.conf",
        """
        [unix_http_server]
        file = /rpc.sock
        [supervisorctl]
        serverurl = unix:///rpc.sock
        [program:starter]
        command = /supervisorctl -c /s.conf start failing
        startsecs = 0
        autorestart = false
        [program:failing]
        command = /supervisorctl --version
        autostart = false
        startsecs = 60
        startretries = 0
        [eventlistener:quit]
        command = /quit
        events = PROCESS_STATE_FATAL
        """,
    )
    inside = "unshare", "-p", "--kill-child", "chroot", ".", *command, "/s.conf"
    result = tree.run(*inside, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
    assert re.search("(got|received) SIGQUIT", result.stdout + result.stderr)
