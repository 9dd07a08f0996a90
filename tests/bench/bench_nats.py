"""Pools across machines, with trees and a server on loopback standing in for those."""

import filecmp
import json
import socket
from functools import partial

from watch.waiting import free_port, wait_for

from .bench_pools import LINE, map_seconds
from .bench_supervision import Figures
from .fleet import duration, now, poll
from .framework import Benchmark, Measure, Target, Trial

BATCH = 256


def start_server(trial: Trial) -> int:
    trial.program("coppice-nats")
    trial.env["PATH"] += ":/usr/sbin"
    port = free_port()
    trial.env["NATS_URL"] = f"nats://127.0.0.1:{port}"
    trial.spawn("nats-server", "-js", "-a", "127.0.0.1", "-p", port, "-sd", "store")
    wait_for(lambda: "Server is ready" in trial.output.read_text(), "nats-server")
    return port


def start_machine(trial: Trial, name: str, pool: str, keys: str) -> None:
    directory = trial.dir / name
    directory.mkdir()
    machine = Trial(directory, trial.build, trial.quick)
    machine.env["NATS_URL"] = trial.env["NATS_URL"]
    machine.spawned = trial.spawned
    machine.coppice(
        f"[pool:{pool}]\nrouting = balancing\nprotocol = lines\n{keys}\n"
        f"[worker:bridge]\ncommand = coppice-nats serve {pool}\nrequires = {pool}\nready = notify\n"
    )


def map_rate(trial: Trial, pool: str, line: str, count: int) -> float:
    source = trial.write("in", line * count)
    taken = duration(trial, "sh", "-c", f"exec coppice-nats map {pool} <in >out")
    assert filecmp.cmp(source, trial.dir / "out", shallow=False)
    return count / taken * 1e3


def trees(count: int, trial: Trial) -> Figures:
    start_server(trial)
    for number in range(count):
        start_machine(trial, f"tree-{number}", "naps", "command = napper\nsize = 4")
    return {"rate": map_rate(trial, "naps", "50\n", 12 if trial.quick else 480)}


def echo_machine(trial: Trial) -> int:
    port = start_server(trial)
    start_machine(trial, "tree", "echo", f"command = cat\nsize = 2\nwindow = {BATCH // 2}")
    return port


def jobs_left(port: int) -> int:
    with socket.create_connection(("127.0.0.1", port)) as server, server.makefile("rb") as answers:
        subject = b"$JS.API.STREAM.INFO.coppice-jobs-echo"
        server.sendall(b'CONNECT {"verbose":false}\r\nSUB a 1\r\nPUB %b a 0\r\n\r\n' % subject)
        answer = next(line for line in answers if line.startswith(b"{"))
    return int(json.loads(answer)["state"]["messages"])


def drain(by_bridge: bool, trial: Trial) -> Figures:
    """From starting the consumer until the server has taken the last acknowledgement."""
    count = 500 if trial.quick else 80_000
    port = echo_machine(trial)
    control = "coppicectl", "--socket", trial.dir / "tree/control.sock"
    trial.run(*control, "stop", "bridge")
    trial.write("in", LINE * count)
    trial.run("sh", "-c", "exec coppice-nats cast echo <in")
    began = now()
    if by_bridge:
        trial.run(*control, "start", "bridge")
    else:
        trial.run("jetstream", trial.env["NATS_URL"], count, BATCH)
    poll(lambda: jobs_left(port) == 0, "the queue to empty", every=0.02)
    return {"rate": count / (now() - began)}


def whole_way(trial: Trial) -> Figures:
    echo_machine(trial)
    return {"rate": map_rate(trial, "echo", LINE, 500 if trial.quick else 40_000) / 1e3}


def at_defaults(through_nats: bool, trial: Trial) -> Figures:
    count, keys = 500 if trial.quick else 20_000, "command = cat\nsize = 2"
    if not through_nats:
        trial.coppice(f"[pool:echo]\nrouting = balancing\nprotocol = lines\n{keys}\n")
        return {"time": map_seconds(trial, "echo", LINE * count) / count * 1e6}
    start_server(trial)
    start_machine(trial, "tree", "echo", keys)
    return {"time": 1e6 / map_rate(trial, "echo", LINE, count)}


BENCHMARKS = [
    Benchmark(
        "bridge-defaults",
        [
            Measure(
                "time",
                "`map` of 64 bytes through two `cat` at window = 1, microseconds a job",
                [Target("local", at_most=5, subject="through NATS")],
            )
        ],
        {"local": partial(at_defaults, False), "through NATS": partial(at_defaults, True)},
    ),
    Benchmark(
        "machines",
        [
            Measure(
                "rate",
                "480 jobs of 50 ms through NATS, on trees of 4 routees, jobs a second",
                [Target("1 tree", at_least=2.7, subject="3 trees")],
            )
        ],
        {"1 tree": partial(trees, 1), "3 trees": partial(trees, 3)},
    ),
    Benchmark(
        "bridge",
        [Measure("rate", f"Queued jobs of 64 bytes, {BATCH} at a time, thousands a second")],
        {
            "bare pull loop": partial(drain, False),
            "bridge": partial(drain, True),
            "map, with results": whole_way,
        },
    ),
]
