"""Logins and TLS work, and no secret reaches any output."""

import base64
import binascii
import contextlib
import json
import socket
from pathlib import Path

from harness import DEADLINE
from jetstream import Server, bare_site, needs_nats, openssl

pytestmark = needs_nats

PASSWORD = 'hun,ter@2"\\'


def guarded(site, authorization):
    return site.use(Server(site.desk, f"authorization {{ {authorization} }}").start())


def test_a_password_works_from_a_url_a_file_or_the_environment_and_is_never_shown(bare_site):
    site = guarded(bare_site, f"user: ann, password: {json.dumps(PASSWORD)}")
    plain, url = site.server.url, site.server.url.replace("//", f"//ann:{PASSWORD}@")
    assert "refused the login" in site.nats("status", "p", code=1).stderr
    machine = site.machine(options=f"--url '{url}'")
    assert b"hun" not in Path(f"/proc/{machine.pid('bridge')}/cmdline").read_bytes()

    site.desk.write("secret", f"\ufeff{PASSWORD}\r\n".encode())
    assert site.nats("call", "p", "--user", "ann", "--password-file", "secret", "x").stdout
    env = site.desk.env | dict(NATS_USER="ann", NATS_PASSWORD=PASSWORD)
    assert site.nats("call", "p", "x", env=env).stdout == "p.1 x\n"

    site.server.kill()
    machine.wait_output(f"lost the server; waiting for {plain.removeprefix('nats://')}\n")
    shown = machine.output() + machine.ctl("status", code=None).stdout
    assert "hun" not in shown and "ter@2" not in shown


def test_no_mistake_repeats_a_secret(bare_site):
    site = guarded(bare_site, "token: right")
    address = f"127.0.0.1:{site.server.port}"
    url = f"nats://ann:hunter2@{address}"
    site.desk.write("no.creds", b"hunter2")
    for code, *arguments in [
        (2, "status", "p", "--creds", "no.creds"),
        (2, "status", "p", "--creds", "."),
        (1, "status", "p", "--url", url),
        (1, "status", "p", "--url", f"{url},nats://hunter2@{address}"),
        (2, "status", "p", "--url", "nats://ann:hunter2"),
        (2, "status", "p", "--url", "nats://ann:hunter2@"),
        (2, "status", "p", "--url", f"http://ann:hunter2@{address}"),
        (2, "status", "p", f"--ulr={url}"),
        (2, "status", url),
        (2, url),
        (2, "status", "p", "--token-file", "hunter2"),
        (2, "status", "p", "--creds", "hunter2"),
        (2, "status", "p", "--tls-cert", "hunter2", "--tls-key", "hunter2"),
    ]:
        result = site.nats(*arguments, code=code)
        assert result.stderr and "hunter2" not in result.stdout + result.stderr, arguments
    site.nats("status", "p", env=site.desk.env | dict(NATS_TOKEN="right"), code=4)
    assert "--url" in site.nats("status", "p", env=site.desk.env | dict(NATS_URL=""), code=2).stderr


def test_a_subject_that_is_not_permitted_fails_instead_of_waiting(bare_site):
    denied = 'permissions: { publish: { deny: "coppice.p.jobs" } }'
    site = guarded(bare_site, f"users: [{{ user: ann, password: hunter2, {denied} }}]")
    site.desk.env.update(NATS_USER="ann", NATS_PASSWORD="hunter2")
    site.machine()
    assert "Permissions Violation" in site.nats("call", "p", "x", code=1).stderr


def test_tls_checks_the_server_and_shows_a_certificate(bare_site):
    for name in "ours", "other":
        openssl(
            bare_site.desk,
            *"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split(),
            *f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1".split(),
            *f"-keyout {name}.key -out {name}.pem".split(),
        )
    tls = "tls { cert_file: ours.pem, key_file: ours.key, ca_file: ours.pem, verify: true }"
    site = bare_site.use(Server(bare_site.desk, tls).start())
    ours = site.desk.dir / "ours"
    site.desk.env.update(NATS_CERT=f"{ours}.pem", NATS_KEY=f"{ours}.key")
    assert "no TLS with" in site.nats("status", "p", code=1).stderr
    assert "no TLS with" in site.nats("status", "p", "--tls-ca", "other.pem", code=1).stderr
    site.desk.env.update(NATS_CA=f"{ours}.pem")
    site.machine()
    assert site.nats("call", "p", "x").stdout == "p.1 x\n"
    other_name = f"localhost:{site.server.port}"
    assert "no TLS with" in site.nats("status", "p", "--url", other_name, code=1).stderr


def test_a_tls_url_never_logs_in_unencrypted(bare_site):
    site = guarded(bare_site, "token: right")
    url = site.server.url.replace("nats://", "tls://right@")
    assert "TLS was asked for" in site.nats("status", "p", "--url", url, code=1).stderr


class Identity:
    """An Ed25519 key in NATS's spelling, which signs JWTs."""

    PREFIXES = dict(operator=14 << 3, account=0, user=20 << 3)

    def __init__(self, tree, kind, name):
        self.tree, self.kind, self.file = tree, kind, f"{name}.pem"
        openssl(tree, "genpkey", "-algorithm", "ed25519", "-out", self.file)
        private, public = (
            openssl(tree, "pkey", "-in", self.file, "-outform", "DER", *more, input=b"")[-32:]
            for more in ([], ["-pubout"])
        )
        prefix = self.PREFIXES[kind]
        self.public = self.spell(bytes([prefix]) + public)
        self.seed = self.spell(bytes([18 << 3 | prefix >> 5, (prefix & 31) << 3]) + private)

    @staticmethod
    def spell(raw):
        checked = raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")
        return base64.b32encode(checked).decode().rstrip("=")

    def vouch_for(self, other, **claims):
        def encode(raw):
            return base64.urlsafe_b64encode(raw).decode().rstrip("=")

        claims.update(type=other.kind, version=2)
        body = dict(iss=self.public, sub=other.public, nats=claims)
        parts = dict(typ="JWT", alg="ed25519-nkey"), body
        text = ".".join(encode(json.dumps(part).encode()) for part in parts)
        self.tree.write("claims", text.encode())
        sign = "pkeyutl -sign -rawin -in claims -inkey".split()
        return f"{text}.{encode(openssl(self.tree, *sign, self.file, input=b''))}"


def test_a_credentials_file_logs_in(bare_site):
    desk = bare_site.desk
    operator, user = Identity(desk, "operator", "operator"), Identity(desk, "user", "user")
    system, account = Identity(desk, "account", "system"), Identity(desk, "account", "account")
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = unlimited | dict.fromkeys(["conn", "disk_storage", "streams", "consumer"], -1)
    accounts = (
        f"{system.public}: {operator.vouch_for(system)},"
        f"{account.public}: {operator.vouch_for(account, limits=limits)}"
    )
    config = (
        f"operator: {operator.vouch_for(operator)}\nsystem_account: {system.public}\n"
        f"resolver: MEMORY\nresolver_preload: {{ {accounts} }}"
    )
    site = bare_site.use(Server(desk, config).start())
    blocks = {"NATS USER JWT": account.vouch_for(user, **unlimited), "USER NKEY SEED": user.seed}
    text = "".join(f"-----BEGIN {k}-----\n{v}\n------END {k}------\n\n" for k, v in blocks.items())
    site.nats("status", "p", code=1)
    desk.write("windows.creds", ("\ufeff" + text.replace("\n", "\r\n")).encode())
    site.nats("status", "p", "--creds", "windows.creds", code=4)
    desk.env["NATS_CREDS"] = str(desk.write("user.creds", text))
    site.machine()
    assert site.nats("call", "p", "x").stdout == "p.1 x\n"


def test_a_signature_that_starts_with_a_zero_byte_fails_no_login(bare_site):
    seed = Identity.spell(bytes([18 << 3 | 5, 0]) + bytes(32))
    text = f"-----BEGIN NATS USER JWT-----\njwt\n-----BEGIN USER NKEY SEED-----\n{seed}\n"
    bare_site.desk.write("user.creds", text)

    def signed(nonce):
        """Plays the server for one connection. None if the client hangs up without a login."""
        connection = server.accept()[0]
        connection.settimeout(DEADLINE)
        with connection, connection.makefile("rb") as heard:
            info = dict(nonce=nonce, auth_required=True, headers=True, max_payload=1 << 20)
            connection.sendall(f"INFO {json.dumps(info)}\r\n".encode())
            login = b""
            with contextlib.suppress(ConnectionResetError):
                login = heard.readline()
            if not login:
                return None
            assert heard.readline() == b"PING\r\n"
            connection.sendall(b"PONG\r\n")
            heard.readline()
            return "sig" in json.loads(login.removeprefix(b"CONNECT"))

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(DEADLINE)
        url = f"nats://127.0.0.1:{server.getsockname()[1]}"
        job = bare_site.background("call", "p", "x", "--url", url, "--creds", "user.creds")
        # With this seed, nonce43 is such a nonce. The second pair is a reconnection.
        assert [signed(nonce) for nonce in ["nonce43", "nonce1"] * 2] == [None, True] * 2
        job.process.kill()
