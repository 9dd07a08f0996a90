"""`on_event` through a crash of the supervisor."""

from harness import wait_for

TREE = """
    [supervisor]
    on_event = sh -c 'echo $COPPICE_EVENT_DROPPED >>dropped; exec dummy await=go exit=0'

    [pool:p]
    size = 7
    command = false
    restart = temporary

    [worker:a]
    command = dummy
"""


def test_unfinished_events_are_counted_once_and_the_next_run_is_told(tree):
    tree.up(TREE)
    wait_for(lambda: not any(tree.status()[f"p.{i}"]["pid"] for i in range(1, 8)), "all to end")
    wait_for(lambda: tree.read("dropped"), "the first run")
    tree.crash()
    tree.wait_output("on_event had not finished with 7 events when the supervisor died")
    tree.write("go", "")
    tree.kill("a")
    wait_for(lambda: tree.read("dropped").endswith("7\n"), "the next run")
    tree.ctl("upgrade")  # which waits for that run
    tree.crash()
    tree.stop()
    assert tree.output().count("had not finished") == 1
