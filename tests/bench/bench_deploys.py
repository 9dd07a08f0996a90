"""An Express server under `port`, beside pm2's cluster and beside the server alone."""

import re
import signal
from collections.abc import Callable
from functools import partial

from watch.waiting import free_port, is_listening, wait_for

from .bench_supervision import Figures
from .framework import TIMEOUT, Benchmark, Measure, Target, Trial, Unavailable
from .managers import keep_pm2_private

COPIES = 2
CONNECTIONS = 16
# It has no handler for SIGTERM.
SERVER = """
const app = require('express')();
app.get('/', (request, response) => response.send('ok'));
app.get('/slow', (request, response) => setTimeout(() => response.send('ok'), 50));
app.listen(process.env.PORT, '127.0.0.1');
"""

# Starts the server on a port, and returns the command that deploys it anew, if there is one.
Starter = Callable[[Trial, int], list[str]]


def coppice(trial: Trial, port: int) -> list[str]:
    keys = f"command = node server.js\nsize = {COPIES}\nport = {port}\ncanary = 1s"
    trial.coppice(f"[pool:web]\n{keys}\n")
    return ["coppicectl", "restart", "--rolling", "web"]


def pm2(trial: Trial, port: int) -> list[str]:
    keep_pm2_private(trial)
    trial.env["PORT"] = str(port)
    trial.run("pm2", "start", "--silent", "--no-vizion", "--instances", COPIES, "server.js")
    return ["pm2", "reload", "--silent", "server"]


def bare(trial: Trial, port: int) -> list[str]:
    trial.env["PORT"] = str(port)
    trial.spawn("node", "server.js")
    return []


def load(port: int, path: str, seconds: float) -> list[str]:
    options = f"-t1 -c{CONNECTIONS} -d{seconds:.0f}s --timeout 30s".split()
    return ["wrk", *options, f"http://127.0.0.1:{port}{path}"]


def rate(trial: Trial, port: int, path: str) -> float:
    report = trial.run(*load(port, path, 1 if trial.quick else 4))
    assert not count_errors(report), report
    return float(re.findall(r"Requests/sec: +([\d.]+)", report)[0])


def count_errors(report: str) -> int:
    lines = re.findall(r"(?:Socket errors|Non-2xx or 3xx responses):(.*)", report)
    return sum(int(number) for line in lines for number in re.findall(r"\d+", line))


def errors_in_deploy(trial: Trial, port: int, deploy: list[str]) -> int:
    wrk = trial.spawn(*load(port, "/slow", TIMEOUT))
    # By the end of this, the other has all its connections.
    trial.run("wrk", "-t1", "-c1", "-d1s", f"http://127.0.0.1:{port}/slow")
    trial.run(*deploy)
    trial.run("wrk", "-t1", "-c1", "-d1s", f"http://127.0.0.1:{port}/slow")
    wrk.send_signal(signal.SIGINT)
    assert wrk.wait(TIMEOUT) == 0
    report = trial.output.read_text()
    assert "requests in" in report
    return count_errors(report)


def serve(start: Starter, trial: Trial) -> Figures:
    modules = trial.build / "servers/node_modules"
    if not (modules / "express").exists():
        raise Unavailable("Express is not installed")
    trial.env["NODE_PATH"] = str(modules)
    trial.write("server.js", SERVER)
    port = free_port()
    deploy = start(trial, port)
    wait_for(lambda: is_listening(port), "the server")
    rate(trial, port, "/")  # for the compiler to warm up
    figures = {"instant": rate(trial, port, "/"), "slow": rate(trial, port, "/slow")}
    if deploy:
        figures["errors"] = errors_in_deploy(trial, port, deploy)
    return figures


LOAD = f"on {CONNECTIONS} connections"
BENCHMARKS = [
    Benchmark(
        "deploy",
        [
            Measure("errors", f"Failed requests in one deploy, {LOAD}", [Target(at_most=0)]),
            Measure(
                "slow", f"Requests of 50 ms {LOAD}, a second", [Target("bare", at_least=0.9)]
            ),
            Measure(
                "instant", f"Empty requests {LOAD}, a second", [Target("bare", at_least=0.9)]
            ),
        ],
        {start.__name__: partial(serve, start) for start in (coppice, pm2, bare)},
    )
]
