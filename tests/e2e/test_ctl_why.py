"""`coppicectl why` takes an operator from a symptom to its cause."""

import json
import re

from harness import wait_for


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text, re.S)


def why_json(tree, name):
    return json.loads(tree.ctl("why", name, "--json").stdout)


def test_a_chain_leads_to_the_run_that_began_it(tree):
    tree.up("""
        [group:cartoon]
        strategy = one_for_all
        [worker:itchy]
        command = dummy
        ready = notify
        group = cartoon
        [worker:poochie]
        command = dummy say=woof
        ready = notify
        group = cartoon
        [worker:audience]
        command = dummy say=watching
        ready = notify
        requires = poochie
    """)
    tree.tell("itchy", "say=Traceback", "say=KeyError", "exit=3")
    tree.wait_event("ready audience", times=2)
    tree.settle()
    (end,) = why_json(tree, "audience")["ends"]
    assert [cause["kind"] for cause in end["causes"]] == ["requires", "strategy", "exit"]
    assert end["origin"] == {
        "name": "itchy",
        "lines": ["Traceback", "KeyError"],
        "error_line": "KeyError",
    }
    assert end["lines"] == ["watching"]
    assert in_order(
        tree.ctl("why", "audience").stdout,
        "audience: running",
        *(f"because {cause['text']}\n" for cause in end["causes"]),
        "last lines of itchy:\n    | Traceback\n    | KeyError\n",
        "last lines of audience:\n    | watching\n",
        "Next: It keeps running.",
    )


def test_waiting_is_followed_to_what_is_really_wrong(tree):
    tree.start("""
        [worker:db]
        command = dummy 'say=disk full' exit=1
        ready = notify
        backoff = 1h..1h
        [worker:api]
        command = dummy
        requires = db
        [worker:web]
        command = dummy
        requires = api
    """).wait_state("db", "backoff")
    story = tree.ctl("why", "web").stdout
    assert in_order(
        story, "web: waiting", "waits for api", "which waits for db", "\ndb: backoff", "| disk full"
    )
    assert "\napi: " not in story


def test_ends_that_are_alike_are_told_once_and_others_apart(tree):
    tree.up("[worker:a]\ncommand = dummy say=same fail-first=3\nready = notify\nbackoff = 0")
    tree.tell("a", "say=different", "exit=2")
    wait_for(lambda: tree.status()["a"]["restarts"] == 4)
    story = tree.ctl("why", "a").stdout
    assert in_order(story, "ago): exit 2", "| different", "ago): exit 1", "the same happened at")
    assert story.count("ago): ") == 2
    assert [end["code"] for end in why_json(tree, "a")["ends"]] == [2, 1, 1, 1]


def test_a_group_that_gave_up_shows_the_member_that_caused_it(tree):
    tree.start("""
        [group:g]
        max_restarts = 1
        restart = temporary
        [worker:fine]
        command = dummy
        group = g
        [worker:broken]
        command = dummy say=segfault exit=1
        ready = notify
        group = g
    """).wait_state("g", "failed")
    assert in_order(tree.ctl("why", "g").stdout, "g: failed", "gave up", "| segfault")
    assert why_json(tree, "g")["related"][0]["name"] == "broken"
    assert "broken: " in tree.ctl("why").stdout


def test_a_slow_start_shows_what_it_is_saying(tree):
    tree.start("[worker:a]\ncommand = dummy 'say=replaying the journal' hang\nready = notify")
    wait_for(lambda: "| replaying the journal" in tree.ctl("why", "a").stdout)
    assert "READY=1" in tree.ctl("why", "a").stdout


def test_long_chains_keep_both_their_ends(tree):
    chain = "".join(f"[worker:w{n}]\ncommand = dummy\nrequires = w{n - 1}\n" for n in range(1, 30))
    tree.up("[worker:w0]\ncommand = dummy\nready = notify\nrestart = temporary\n" + chain)
    tree.tell("w0", "say=first", "exit=1")
    tree.wait_state("w0", "failed"), tree.wait_state("w1", "waiting")
    answer = why_json(tree, "w29")
    causes = answer["ends"][0]["causes"]
    assert (len(causes), causes[6]["count"], causes[-1]["subject"]) == (13, 18, "w0")
    assert len(answer["waits_for"]) + answer["waits_for_omitted"] == 29
    assert in_order(tree.ctl("why", "w29").stdout, "18 more steps", "| first", "\nw0: failed")
