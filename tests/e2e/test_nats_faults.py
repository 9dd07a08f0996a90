"""No accepted job is lost, whatever happens to trees, bridges and servers."""

import json
import shutil
import signal

import pytest
from harness import BUILD, free_port, kill, wait_for
from jetstream import QUICK, Client, Server, bare_site, needs_nats, site
from pools import echoed
from watch.processes import parent_of, supervisor_of

pytestmark = needs_nats


def busy_machines(site, options=QUICK):
    """Three machines that each hold two jobs of a map, with more behind those."""
    machines = [site.machine(name, options, size=2) for name in "abc"]
    jobs = site.held(6) + [f"job {number}" for number in range(100)]
    mapping = site.background("map", "p", messages=jobs)
    site.wait_ran(6)
    return machines, jobs, mapping


def test_a_tree_that_is_killed_in_mid_job(site):
    machines, jobs, mapping = busy_machines(site)
    bridge = machines[0].pid("bridge")
    kill(bridge, signal.SIGSTOP)  # so that it hands nothing back
    kill(parent_of(bridge))
    machines[0].wait_exit()
    site.release()
    assert echoed(mapping.finish()) == jobs
    assert set(site.ran("[bc]")) == set(jobs)
    site.server.wait_stored(0)


def test_a_frozen_bridges_jobs_move_and_its_late_results_are_passed_over(site):
    machines = [site.machine(name, size=2) for name in "abc"]
    jobs = site.held(6) + [f"last\twait={site.desk.dir / 'later'}"]
    mapping = site.background("map", "p", messages=jobs)
    site.wait_ran(6)
    bridge = machines[0].kill("bridge", signal.SIGSTOP)
    try:
        site.release()
        site.server.wait_stored(1)
        assert set(site.ran("[bc]")) == set(jobs)
    finally:
        kill(bridge, signal.SIGCONT)
    wait_for(lambda: site.server.stored("results") >= 8, "the late results")
    site.release("later")
    assert echoed(mapping.finish()) == jobs
    assert machines[0].pid("bridge") == bridge


def test_the_bridge_of_a_frozen_coppice_lets_its_jobs_go(site):
    coppice = supervisor_of(site.machine("a").process.pid)
    call = site.background("call", "p", *site.held(1))
    site.wait_ran(1)
    site.machine("b")
    kill(coppice, signal.SIGSTOP)
    try:
        site.release()
        assert echoed(call.finish()) == site.ran("b") == site.held(1)
    finally:
        kill(coppice, signal.SIGCONT)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_server_that_restarts(site, how):
    machines, jobs, mapping = busy_machines(site)
    site.nats("cast", "p", "a cast")
    site.server.kill(how)
    wait_for(lambda: "lost the server" in mapping.errors, "the caller to notice")
    site.release()
    site.server.start()
    assert echoed(mapping.finish()) == jobs
    site.server.wait_stored(0)
    assert set(site.ran()) == {*jobs, "a cast"}
    assert [machine.status()["bridge"]["restarts"] for machine in machines] == [0, 0, 0]


def test_a_caller_fetches_the_results_that_came_while_it_was_away(site):
    site.machine(size=2)
    jobs = site.held(40)
    mapping = site.background("map", "p", messages=jobs)
    site.server.wait_stored(40)
    kill(mapping.process.pid, signal.SIGSTOP)
    try:
        site.server.kill()
        site.server.start()
        site.release()
        site.server.wait_stored(0)
    finally:
        kill(mapping.process.pid, signal.SIGCONT)
    assert echoed(mapping.finish()) == jobs


def test_a_job_that_is_sent_again_for_want_of_a_receipt_is_stored_once(site):
    site.vacate()
    with Client(site.server.port) as spy:
        spy.subscribe("coppice.p.jobs")
        spy.request("$JS.API.INFO")
        site.nats("cast", "p", "x")
        _, headers, body = spy.receive()
    with Client(site.server.port) as client:
        assert client.request("coppice.p.jobs", body, headers)["duplicate"]
    assert site.server.stored() == 1


def test_a_server_that_loses_its_store_fails_the_caller_and_gets_a_new_queue(site):
    site.machine()
    call = site.background("call", "p", *site.held(1), "--json")
    site.wait_ran(1)
    site.server.kill()
    shutil.rmtree(site.server.store)
    site.server.start()
    site.server.wait_stored(0)
    assert call.finish(1) and "has left the queue" in call.errors
    # This one has the number in its stream that the job still in the routee had in the old one.
    site.nats("cast", "p", "new")
    site.release()
    wait_for(lambda: "new" in site.ran(), "the new job to run")


def test_a_job_of_a_queue_that_another_machine_made_anew_is_not_acknowledged_in_that(site):
    first = site.machine("a")
    site.nats("cast", "p", *site.held(1))
    site.wait_ran(1)
    site.wait_beats(2)
    bridge = first.kill("bridge", signal.SIGSTOP)
    try:
        assert site.server.api("STREAM.DELETE.coppice-jobs-p")["success"]
        site.vacate()
        site.nats("cast", "p", "new")
    finally:
        kill(bridge, signal.SIGCONT)
    site.wait_beats(3)
    site.release()
    wait_for(lambda: "new" in site.ran(), "the new job to run")


def test_jobs_that_a_crashed_server_left_behind_the_consumer_do_not_clog_the_queue(site):
    site.vacate(f"{QUICK} --max-jobs 2")
    site.nats("cast", "p", input="a\nb\n")
    messages = site.server.store / "jetstream/$G/streams/coppice-jobs-p/msgs"
    site.server.kill(signal.SIGTERM)
    shutil.copytree(messages, site.desk.dir / "earlier")
    site.server.start()
    site.machine()
    site.server.wait_stored(0)
    site.server.kill(signal.SIGTERM)
    shutil.rmtree(messages)
    shutil.move(site.desk.dir / "earlier", messages)
    site.server.start()
    site.server.wait_stored(0)
    assert site.ran() == ["a", "b", "a", "b"]


def test_a_caller_waits_for_a_job_that_a_power_cut_left_behind_the_consumer(site):
    site.vacate()
    messages = site.server.store / "jetstream/$G/streams/coppice-jobs-p/msgs"
    shutil.copytree(messages, site.desk.dir / "earlier")
    machine = site.machine()
    site.map("abc")
    site.server.wait_stored(0)
    machine.ctl("stop", "bridge")
    site.server.kill(signal.SIGTERM)
    shutil.rmtree(messages)
    shutil.move(site.desk.dir / "earlier", messages)
    site.server.start()
    call = site.background("call", "p", "x")
    site.wait_beats(4)  # the caller's audits, of which three would find a lost job
    machine.ctl("start", "bridge")
    assert call.finish() == ["p.1 x"]


def test_a_bridge_waits_for_a_server_that_is_absent_at_its_start(bare_site):
    site = bare_site.use(Server(bare_site.desk))
    machine = site.machine(wait=False)
    machine.wait_output("no NATS server answers")
    assert machine.states()["bridge"] == "starting"
    assert "no NATS server answers" in site.nats("call", "p", "x", code=5).stderr
    site.server.start()
    machine.wait_state("bridge")
    assert site.nats("call", "p", "x").stdout == "p.1 x\n"
    assert machine.status()["bridge"]["restarts"] == 0


def test_a_server_without_jetstream_is_named(bare_site):
    site = bare_site.use(Server(bare_site.desk, jetstream=False).start())
    assert "start nats-server with -js" in site.nats("status", "p", code=5).stderr


def test_a_deleted_consumer_is_made_anew(site):
    site.machine()
    assert site.server.api("CONSUMER.DELETE.coppice-jobs-p.machines")["success"]
    assert site.nats("call", "p", "x").stdout == "p.1 x\n"


def test_deleted_streams_of_results_and_dead_letters_are_made_anew(site):
    site.machine()
    jobs = site.held(100)  # more than a bridge keeps unstored
    mapping = site.background("map", "p", messages=jobs)
    site.wait_ran(1)
    assert site.server.api("STREAM.DELETE.coppice-results-p")["success"]
    site.release()
    assert echoed(mapping.finish()) == jobs
    site.server.wait_stored(0)
    assert site.server.api("STREAM.DELETE.coppice-dead-p")["success"]
    site.server.wait_stored(0, "dead")


def test_a_job_stays_in_the_queue_until_its_result_is_stored(site):
    def limit_results(size):
        config = site.server.stream("results")["config"] | dict(max_msg_size=size)
        with Client(site.server.port) as client:
            update = "$JS.API.STREAM.UPDATE.coppice-results-p"
            assert "error" not in client.request(update, json.dumps(config).encode())

    machine = site.machine()
    limit_results(1)
    with Client(site.server.port) as client:
        client.request("coppice.p.jobs", b"x", {"Coppice-Result": "mine"})
    machine.wait_output("cannot store how job 1 ended")
    site.wait_beats(4)
    assert (site.server.stored(), site.server.stored("results")) == (1, 0)
    limit_results(-1)
    site.server.wait_stored(0)
    assert site.server.stored("results") == 1 and site.ran() == ["x"]


def test_sigterm_finishes_what_is_held_and_takes_no_more(site):
    machine = site.machine(options="--ack-wait 1h --grace 1h", size=2)
    call = site.background("call", "p", *site.held(1))
    site.wait_ran(1)
    machine.ctl("stop", "--no-wait", "bridge")
    wait_for(lambda: "stopping" in site.nats("status", "p", "--wait", "100ms", code=None).stdout)
    site.nats("cast", "p", "later")
    site.release()
    assert echoed(call.finish()) == site.held(1)
    machine.wait_state("bridge", "stopped")
    assert machine.status()["bridge"]["last_exit"]["code"] == 0
    site.server.wait_stored(1)
    assert site.ran() == site.held(1)


def test_sigterm_hands_back_what_takes_too_long_and_that_costs_no_attempt(site):
    options = "--ack-wait 1h --grace 10ms --attempts 1"
    first = site.machine("a", options)
    call = site.background("call", "p", *site.held(1))
    site.wait_ran(1)
    site.machine("b", options)
    first.ctl("stop", "bridge")
    site.wait_ran(1, "b")
    site.release()
    assert echoed(call.finish()) == site.held(1)


def test_a_machine_whose_routees_are_all_down_keeps_no_job(site):
    broken = site.machine("a", "--ack-wait 1500ms", backoff="1h", retries=5)
    call = site.background("call", "p", *site.held(1))
    for attempt in 1, 2:
        site.wait_ran(attempt)
        broken.kill("p.1")
    site.machine("b", "")
    site.wait_ran(1, "b")
    site.release()
    assert echoed(call.finish()) == site.held(1)


def test_a_cluster_with_three_replicas_loses_the_server_that_leads(bare_site):
    if b"__asan_init" in (BUILD / "coppice-nats").read_bytes():
        pytest.skip("elections are slow, so the plain build alone has them")
    ports = [free_port() for _ in range(3)]
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
    cluster = "cluster {{ name: test, listen: 127.0.0.1:{}, routes: [{}] }}"
    servers = [Server(bare_site.desk, cluster.format(port, routes)).start() for port in ports]
    site = bare_site.use(*servers)
    machines, jobs, mapping = busy_machines(site, "--ack-wait 2s")
    site.nats("cast", "p", "a cast")
    stream = site.server.stream()
    assert stream["config"]["num_replicas"] == 3
    (leader,) = [server for server in servers if f"s{server.port}" == stream["cluster"]["leader"]]
    leader.kill()
    site.release()
    assert echoed(mapping.finish()) == jobs
    wait_for(lambda: set(site.ran()) == {*jobs, "a cast"}, "every job to have run")
    assert site.nats("call", "p", "after").stdout.endswith(" after\n")
    assert [machine.status()["bridge"]["restarts"] for machine in machines] == [0, 0, 0]
