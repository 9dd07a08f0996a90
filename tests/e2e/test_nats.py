"""coppice-nats in ordinary use."""

import json
import re
import signal
import subprocess

import pytest
from harness import DEADLINE, ROOT, wait_for
from jetstream import QUICK, Client, Server, bare_site, needs_nats, site
from pools import Background, echoed, lines, map_lines, pool, repliers, routees, wait_load

pytestmark = needs_nats


def piped(site, *arguments, messages=(), **options):
    with open(site.desk.write("input", lines(messages).encode())) as stdin:
        options.update(stdin=stdin, stdout=subprocess.PIPE, text=True)
        return site.desk.spawn("coppice-nats", *arguments, **options)


def test_three_machines_share_a_map_and_take_only_what_they_have_room_for(site):
    for name, size in ("a", 1), ("b", 2), ("c", 3):
        site.machine(name, "", size=size)
    jobs = site.held(10) + [f"job {number}" for number in range(300)]
    mapping = site.background("map", "p", messages=jobs)
    site.wait_ran(6)
    site.server.wait_stored(len(jobs))

    def status():
        report = json.loads(site.nats("status", "p", "--json", "--wait", "200ms").stdout)
        return len(report["machines"]) == 3 and report

    report = wait_for(status, "three machines to answer")
    assert (report["waiting"], report["held"]) == (len(jobs) - 6, 6)
    assert [(m["name"], m["slots"], m["held"], len(m["routees"])) for m in report["machines"]] == [
        ("a", 1, 1, 1),
        ("b", 2, 2, 2),
        ("c", 3, 3, 3),
    ]
    site.release()
    assert echoed(mapping.finish()) == jobs
    assert sorted(site.ran()) == sorted(jobs)
    site.server.wait_stored(0)


def test_a_stream_of_tiny_jobs_never_stalls(site):
    site.machine(options="--ack-wait 1h", command="cat", size=2, window=128)
    jobs = lines(range(5000))
    result = site.nats("map", "p", input=jobs)
    assert result.stdout == jobs and result.stderr == ""


def test_slow_jobs_that_were_fetched_ahead_move_to_a_machine_that_is_free(site):
    site.machine("a", "--ack-wait 1h", size=1)
    jobs = [f"job {number}" for number in range(1000)] + site.held(4)
    mapping = site.background("map", "p", messages=jobs)
    site.wait_ran(1001, "a")
    site.machine("b", "--ack-wait 1h", size=3)
    site.wait_ran(len(jobs))
    assert len(site.ran("b")) == 3
    site.release()
    assert echoed(mapping.finish()) == jobs
    assert sorted(site.ran()) == sorted(jobs)


def test_call_cast_and_status(site):
    machine = site.machine("north")
    assert site.nats("call", "p", "two", "words").stdout == "p.1 two words\n"
    assert site.nats("call", "p", input="\n").stdout == "p.1 \n"
    assert json.loads(site.nats("call", "p", "--json", "x").stdout) == {"reply": "p.1 x"}
    assert site.nats("cast", "p", input="one\r\ntwo\r\n").stdout == ""
    site.server.wait_stored(0)
    assert site.ran()[-2:] == ["one", "two"]
    assert site.server.stored("results") == 3
    text = wait_for(lambda: (r := site.nats("status", "p", code=None)).returncode == 0 and r.stdout)
    assert text.startswith("p: 1 machine; jobs: 0 waiting, 0 held, 0 dead\n")
    assert re.search(r"^north +running +1 +0 +5 +0\n└─ p\.1 +running +0 +5 +0$", text, re.M)
    machine.stop()
    assert "0 machines" in site.nats("status", "p", code=3).stdout


def test_a_resizing_pool_grows_under_remote_load(site):
    machine = site.machine(size="1..4", grow_after="10ms")
    mapping = site.background("map", "p", messages=site.held(20))
    wait_load(machine, size=4, held=4)
    site.release()
    assert len(mapping.finish()) == 20


def test_a_pool_that_is_busy_with_local_work_pulls_no_more(site):
    machine = site.machine(size=2)
    local = Background(machine, "map", "p", messages=site.held(2))
    wait_load(machine, held=2)
    site.wait_beats(2)
    site.nats("cast", "p", input="a\nb\n")
    site.wait_beats(2)
    assert site.server.consumer()["num_pending"] == 2
    site.release()
    local.finish()
    site.server.wait_stored(0)


def test_an_idle_on_demand_pool_is_started_by_a_job(site):
    machine = site.tree()
    machine.env["NATS_URL"] = site.server.url
    machine.up(
        pool(on_demand="true") + "[worker:bridge]\ncommand = coppice-nats serve p\nready = notify\n"
    )
    assert site.nats("call", "p", "wake").stdout == "p.1 wake\n"


def test_a_long_job_is_kept_alive_and_runs_once(site):
    site.machine("a", "--ack-wait 1500ms")
    call = site.background("call", "p", *site.held(1))
    site.wait_ran(1)
    site.machine("b", "")
    site.wait_beats(9)
    site.release()
    assert echoed(call.finish()) == site.ran() == site.held(1)


def test_a_key_of_any_bytes_picks_the_same_routee_as_it_does_locally(site):
    machine = site.machine(size=8, routing="consistent_hash")
    for key in "k", " spaced ", "=41", "é\r\nCoppice-Fault: crashed":
        local = machine.ctl("call", "p", "--key", key, "x").stdout
        assert site.nats("call", "p", "--key", key, "x").stdout == local
    assert "1024 bytes" in site.nats("call", "p", "--key", "k" * 1025, "x", code=1).stderr


def test_names_that_are_no_subject_tokens_keep_their_own_queues(site):
    for name in "a.b", "größe:1":
        site.machine(target=name)
        assert site.nats("call", name, "x").stdout == f"{name}.1 x\n"
    assert site.server.stream(name="a=2Eb")["config"]["subjects"] == ["coppice.a=2Eb.jobs"]
    for name in "a", "a_b", "a=2Eb", "*", "a b":
        assert "has no queue" in site.nats("call", name, "x", code=4).stderr
    assert "too long" in site.nats("call", "é" * 64, "x", code=2).stderr


def test_a_job_that_keeps_failing_is_a_dead_letter_and_the_rest_go_on(site):
    site.machine("north", f"{QUICK} --attempts 2")
    result = site.nats("map", "p", "--key", "k ", input=b"a\n\xff\tdie\nb\n", code=1)
    assert result.stdout == b"p.1 a\n\np.1 b\n"
    assert re.match(rb"coppice-nats: line 2 .* failed: .*\(on north, attempt 2\)", result.stderr)
    (letter,) = site.dead_letters()
    expected = dict(fault="crashed", attempts=2, key="k ", message_hex="ff09646965")
    assert expected.items() <= letter.items()
    table = site.nats("dead-letters", "p").stdout
    assert re.search(r"north +\S+ die +" + re.escape(letter["reason"]), table)
    site.server.wait_stored(0)


@pytest.mark.parametrize("attempts, retries", [(1, 0), (3, 0), (1, 2)])
def test_with_a_wide_window_only_the_deadly_job_is_a_dead_letter(site, attempts, retries):
    site.vacate()
    jobs = ["die", *map(str, range(20))]
    mapping = site.background("map", "p", messages=jobs)
    site.server.wait_stored(len(jobs))
    site.machine(options=f"{QUICK} --attempts {attempts}", window=8, retries=retries, backoff=0)
    assert echoed(mapping.finish(1)) == ["", *jobs[1:]]
    assert [letter["message"] for letter in site.dead_letters()] == ["die"]
    assert site.ran().count("die") == attempts * (1 + max(retries, 1))


def test_a_job_that_draws_two_lines_is_a_dead_letter(site):
    script = "while read -r line; do (echo debug; echo \"$line\") >out; cat out; done"
    site.machine(options=f"{QUICK} --attempts 1", shell=script)
    result = site.nats("call", "p", "x", code=1)
    assert result.stdout == "" and "tagged" in result.stderr
    assert [letter["fault"] for letter in site.dead_letters()] == ["protocol"]


def test_messages_and_replies_past_the_servers_limit_fail_alone(bare_site):
    site = bare_site.use(Server(bare_site.desk, "max_payload: 16KB").start())
    site.machine(command="sed s/^big$/" + "y" * 9000 + "/")
    largest = "x" * 8192
    result = site.nats("map", "p", input=lines([largest, largest + "x", "big", "z"]), code=1)
    assert result.stdout.splitlines() == [largest, "", "", "z"]
    assert "it is larger than 8192 bytes" in result.stderr
    assert "its reply is larger than 8192 bytes" in result.stderr


def test_a_full_queue_makes_senders_wait(site):
    site.vacate(f"{QUICK} --max-jobs 5")
    jobs = [str(number) for number in range(40)]
    cast = site.background("cast", "p", messages=jobs)
    wait_for(lambda: "is full" in cast.errors, "the sender to say that it waits")
    assert cast.process.poll() is None and site.server.stored() == 5
    config = site.server.stream()["config"]
    assert (config["retention"], config["discard"]) == ("workqueue", "new")
    site.machine(options="")
    cast.finish()
    site.server.wait_stored(0)
    assert site.ran() == jobs


def test_senders_keep_to_the_limit_on_bytes_and_no_job_is_dropped_for_it(site):
    site.vacate(f"{QUICK} --max-bytes 1MB")
    cast = site.background("cast", "p", messages=["x" * 100_000] * 30)
    wait_for(lambda: "is full" in cast.errors, "the sender to say that it waits")
    assert site.server.stored() == 11
    machine = site.machine(options="", command="cat")
    cast.finish()
    site.server.wait_stored(0)
    assert routees(machine)["messages"]["replied"] == 30


def test_a_caller_that_leaves_withdraws_its_jobs_but_not_those_of_others(site):
    site.vacate()
    site.nats("cast", "p", "kept")
    assert "--timeout" in site.nats("call", "p", "--timeout", "1s", "x", code=1).stderr
    site.server.wait_stored(1)
    mapping = site.background("map", "p", messages=range(50))
    wait_for(lambda: "no machine is taking jobs" in mapping.errors, "a word about the wait")
    mapping.process.send_signal(signal.SIGINT)
    mapping.finish(-signal.SIGINT)
    site.server.wait_stored(1)
    site.machine()
    site.server.wait_stored(0)
    assert site.ran() == ["kept"]


def test_a_caller_whose_terminal_closes_withdraws_its_job(site):
    site.vacate()
    call = site.background("call", "p", "x")
    site.server.wait_stored(1)
    call.process.send_signal(signal.SIGHUP)
    call.finish(-signal.SIGHUP)
    site.server.wait_stored(0)


def test_a_map_that_leaves_in_full_flow_withdraws_the_jobs_on_their_way_too(site):
    site.machine(options=f"{QUICK} --grace 0")
    jobs = ["first"] + site.held(5000)
    with open("/dev/full", "w") as full:
        site.nats("map", "p", input=lines(jobs), stdout=full, code=1)
    site.server.wait_stored(0)


def test_replies_wait_on_disk_for_a_slow_reader_when_their_stream_cannot_keep_them(site):
    site.desk.write("widen", b"import sys\nfor line in sys.stdin: print(line[:-1].ljust(500_000))")
    site.machine(options="--max-bytes 2MB", command=f"python3 {site.desk.dir}/widen", window=4)
    jobs = [str(number) for number in range(60)]
    with piped(site, "map", "p", messages=jobs) as mapping:
        wait_for(lambda: site.server.stream("results")["state"]["last_seq"] == 60, "all results")
        assert mapping.communicate(timeout=DEADLINE)[0].split() == jobs
    assert mapping.returncode == 0


def test_a_map_whose_reader_has_gone_withdraws_its_jobs_and_ends_without_a_word(site):
    site.machine(options=f"{QUICK} --grace 0")
    jobs = site.held(1, "first") + site.held(20)
    with piped(site, "map", "p", messages=jobs, stderr=subprocess.PIPE) as mapping:
        mapping.stdout.close()
        site.release("first")
        assert (mapping.wait(DEADLINE), mapping.stderr.read()) == (-signal.SIGPIPE, "")
    site.server.wait_stored(0)


def test_a_signal_ends_a_report_that_nobody_reads(site):
    site.vacate()
    with Client(site.server.port) as client:
        client.request("coppice.p.dead", b"x" * 500_000)
    with piped(site, "dead-letters", "p", "--json") as report:
        assert report.stdout.read(1) == "{"
        report.terminate()
        assert report.wait(DEADLINE) == -signal.SIGTERM


def test_any_client_can_submit_jobs_by_the_documented_subjects(site):
    site.machine("north")
    headers = {"Nats-Msg-Id": "order-17", "Coppice-Result": "shop.17"}
    with Client(site.server.port) as client, Client(site.server.port) as listener:
        listener.subscribe("coppice.p.results.shop.*")
        listener.request("$JS.API.INFO")
        assert "duplicate" not in client.request("coppice.p.jobs", b"hello", headers)
        assert client.request("coppice.p.jobs", b"hello", headers)["duplicate"]
        result = ("coppice.p.results.shop.17", {"Coppice-Machine": "north"}, b"p.1 hello")
        assert listener.receive() == result
        site.server.wait_stored(0)
        client.send("$JS.API.DIRECT.GET.coppice-results-p.coppice.p.results.shop.17")
        assert client.receive()[2] == b"p.1 hello"
        client.request("coppice.p.jobs", b"plain")
        client.request("coppice.p.jobs", b"bad name", {"Coppice-Result": "a b.>"})
        client.request("coppice.p.jobs", b"two\nlines")
    site.server.wait_stored(0)
    assert site.ran() == ["hello", "plain"]
    letters = [(letter["message"], letter["fault"]) for letter in site.dead_letters()]
    assert letters == [("bad name", "invalid"), ("two\nlines", "invalid")]


def test_a_roll_call_cannot_make_a_bridge_publish_outside_an_inbox(site):
    site.machine()
    with Client(site.server.port) as client:
        client.subscribe("elsewhere")
        client.socket.sendall(b"PUB coppice.p.machines elsewhere 0\r\n\r\n")
        client.send("coppice.p.machines")
        assert client.receive()[0] == client.inbox


def test_options_change_an_existing_queue_and_results_expire(site):
    site.vacate("")
    assert site.server.consumer()["config"]["ack_wait"] == 10e9
    site.machine(options="--ack-wait 2s --max-jobs 7 --keep-results 1s")
    assert site.server.consumer()["config"]["ack_wait"] == 2e9
    assert site.server.stream()["config"]["max_msgs"] == 100_007
    site.nats("call", "p", "x")
    wait_for(lambda: site.server.stream("results")["state"]["first_seq"] == 2, "it to expire")


def overflowing(site):
    tree = site.tree()
    tree.env["NATS_URL"] = site.server.url
    return tree.up("""
        [worker:local]
        command = routee
        protocol = lines
        [worker:others]
        command = coppice-nats proxy p
        protocol = tagged
        ready = notify
        remote = true
        window = 16
        [router:work]
        routees = local others
        routing = smallest_mailbox
    """)


def test_work_overflows_to_other_machines_only_when_local_routees_are_backed_up(site):
    site.machine()
    tree = overflowing(site)
    assert repliers(map_lines(tree, "work", "abc", "--in-flight", "2")) == ["local"] * 3
    assert site.ran() == []
    jobs = site.held(1) + ["waits here", "away 1", "away 2"]
    mapping = Background(tree, "map", "work", messages=jobs)
    site.wait_ran(2)
    site.release()
    replies = mapping.finish()
    assert echoed(replies) == jobs and repliers(replies) == ["local", "local", "p.1", "p.1"]


def test_a_remote_failure_is_a_failure_through_the_proxy(site):
    site.machine("north", f"{QUICK} --attempts 1")
    tree = overflowing(site)
    result = tree.ctl("map", "others", input="a\ndie\nb\n", code=1)
    assert result.stdout == "p.1 a\n\np.1 b\n" and "(on north)" in result.stderr
    assert tree.status()["others"]["restarts"] == 0
    assert site.nats("proxy", "p", input="7\tx\n").stdout == "7\tp.1 x\n"
    assert "protocol = tagged" in site.nats("proxy", "p", input="x\n", code=2).stderr


@pytest.mark.parametrize(
    "arguments, code, words",
    [
        ("serve nosuch", 4, "nosuch"),
        ("serve p --replicas 3", 1, "--replicas needs as many servers"),
        ("serve p --max-bytes 1000000GB", 1, "lower --max-bytes"),
        ("serve p --ack-wait 1ms", 2, "--ack-wait takes a duration from 100ms"),
    ],
)
def test_serve_refuses_what_cannot_work_and_leaves_no_stream(site, arguments, code, words):
    site.desk.up(pool())
    assert words in site.nats(*arguments.split(), code=code).stderr
    assert site.server.api("INFO")["streams"] == 0


def test_the_manual_names_every_verb_and_option(tree):
    manual = (ROOT / "docs/nats.md").read_text()
    for verb in json.loads(tree.run("coppice-nats", "help", "--json").stdout)["verbs"]:
        assert f"`{verb['name']}" in manual
        for option in verb["options"] + verb["common_options"]:
            assert f"--{option['name']}" in manual


def test_the_daemon_has_no_network_library(tree):
    linked = tree.run("sh", "-c", 'ldd "$(command -v coppice)"', stderr=subprocess.STDOUT).stdout
    assert "libuv" in linked and "libnats" not in linked
