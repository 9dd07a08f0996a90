"""coppice-nats keeps to the limits that a server or an account sets, or says which is in its way."""

import json

import pytest
from harness import wait_for
from jetstream import QUICK, Client, Server, bare_site, needs_nats, site
from pools import echoed

pytestmark = needs_nats


def limited(site, server="", account=""):
    config = f"accounts {{ A {{ users: [{{user: a}}], jetstream {{ {account} }} }} }}\n"
    config += "no_auth_user: a"
    return site.use(Server(site.desk, config if account else "", limits=server).start())


def change_consumer(server, **changes):
    request = dict(stream_name="coppice-jobs-p", config=server.consumer()["config"] | changes)
    with Client(server.port) as client:
        subject = "$JS.API.CONSUMER.DURABLE.CREATE.coppice-jobs-p.machines"
        assert "error" not in client.request(subject, json.dumps(request).encode())


@pytest.mark.parametrize(
    "server, account, held",
    [
        ("max_request_batch: 1", "", 4),
        ("max_ack_pending: 3", "", 3),
        ("max_ack_pending: 3", "max_ack_pending: 2", 2),
        ('duplicate_window: "1s"', "", 4),
        ("", "max_bytes_required: true", 4),
    ],
)
def test_jobs_run_as_many_at_once_as_the_limits_allow(bare_site, server, account, held):
    site = limited(bare_site, server, account)
    machine = site.machine(options="--keep-results 1m", size=4)
    jobs = site.held(6) + [f"job {number}" for number in range(100)]
    mapping = site.background("map", "p", messages=jobs)
    site.wait_ran(held)
    assert site.server.consumer()["num_ack_pending"] == held
    site.release()
    assert echoed(mapping.finish()) == jobs
    assert "refuses" not in machine.output()


def test_a_generous_max_ack_pending_is_used_whole(bare_site):
    site = limited(bare_site, "max_ack_pending: 5000")
    site.machine()
    assert site.server.consumer()["config"]["max_ack_pending"] == 5000


def test_senders_stay_clear_of_a_limit_on_bytes_that_the_server_insists_on(bare_site):
    site = limited(bare_site, account="max_bytes_required: true, max_file: 10MB")
    site.vacate(f"{QUICK} --max-bytes 1MB")
    casts = [site.background("cast", "p", messages=["x" * 1000] * 600) for _ in range(4)]
    wait_for(lambda: any("is full" in cast.errors for cast in casts), "a sender to wait")
    stream = site.server.stream()
    assert stream["state"]["bytes"] < 0.6 * stream["config"]["max_bytes"]
    site.machine(options="--max-bytes 2MB", window=32)
    for cast in casts:
        cast.finish()
    site.server.wait_stored(0)
    assert len(site.ran()) == 2400
    assert site.server.stream()["config"]["max_bytes"] == 2 * stream["config"]["max_bytes"]


@pytest.mark.parametrize(
    "account, remedy",
    [
        ("max_streams: 2", "three of max_streams"),
        ("max_file: 10MB", "lower --max-bytes"),
        ("disk_max_stream_bytes: 10MB", "lower --max-bytes"),
    ],
)
def test_a_queue_that_the_limits_forbid_ends_the_bridge_with_the_remedy(bare_site, account, remedy):
    machine = limited(bare_site, account=account).machine(wait=False)
    wait_for(lambda: remedy in machine.output(), "the refusal")
    wait_for(lambda: machine.status()["bridge"]["restarts"] > 0, "the bridge to have failed")
    assert "; waiting" not in machine.output()


def test_limits_that_are_put_on_the_consumer_later_are_followed(site):
    site.machine(size=4)
    change_consumer(site.server, max_batch=1, max_expires=50_000_000)
    site.wait_beats(2)
    jobs = site.held(4)
    mapping = site.background("map", "p", messages=jobs)
    site.wait_ran(4)
    site.release()
    assert echoed(mapping.finish()) == jobs


def test_a_pull_that_is_refused_is_reported(site):
    site.vacate()
    config = site.server.consumer()["config"] | dict(max_waiting=1)
    site.server.api("CONSUMER.DELETE.coppice-jobs-p.machines")
    with Client(site.server.port) as rival:
        request = json.dumps(dict(stream_name="coppice-jobs-p", config=config)).encode()
        rival.request("$JS.API.CONSUMER.DURABLE.CREATE.coppice-jobs-p.machines", request)
        rival.send("$JS.API.CONSUMER.MSG.NEXT.coppice-jobs-p.machines", b"1")
        wait_for(lambda: site.server.consumer()["num_waiting"] == 1, "the only place to be taken")
        machine = site.machine()
        refusal = "refuses to hand out jobs: Exceeded MaxWaiting"
        wait_for(lambda: refusal in machine.ctl("status").stdout, "status to show the refusal")
    assert echoed(site.map(["x"])) == ["x"]
    wait_for(lambda: refusal not in machine.ctl("status").stdout, "the refusal to be withdrawn")


def test_max_jobs_is_not_lowered_so_far_that_the_server_would_drop_jobs(site):
    site.vacate(f"{QUICK} --max-jobs 200000")
    site.nats("cast", "p", input="x\n" * 100_010)
    machine = site.machine(options="--max-jobs 5", wait=False)
    wait_for(lambda: "holds too many jobs" in machine.output(), "the refusal")
    assert site.server.stored() == 100_010
