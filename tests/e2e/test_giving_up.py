"""A worker's own restart limit, and a tree that exits when all is done."""

from harness import sketch


def test_a_worker_gives_up_across_a_crash_of_the_supervisor(tree):
    hook = """[supervisor]\non_event = sh -c 'echo "heard $COPPICE_EVENT: $COPPICE_EVENT_REASON"'\n"""
    tree.up(hook + sketch(weak="max_restarts = 1", other=""))
    tree.end("weak")
    tree.settle()
    tree.crash()
    tree.end("weak")
    tree.wait_state("weak", "failed")
    tree.wait_output("heard gave_up: weak gave up: more than 1 restart in 1m")
    tree.crash()
    assert tree.states() == {"weak": "failed", "other": "running"}
    assert "exit 1, gave up: more than 1 restart in 1m" in tree.status()["weak"]["note"]
    tree.ctl("start", "weak")


def jobs(*commands):
    sections = (
        f"[worker:job{i}]\nshell = {command}\nready = exit\nmax_restarts = 1\n"
        for i, command in enumerate(commands)
    )
    return "[supervisor]\nexit_when_done = true\n" + "".join(sections)


def test_the_tree_exits_0_once_its_jobs_have_succeeded(tree):
    assert tree.launch(jobs("echo one", "test -e tried || ! touch tried")).wait_exit() == 0
    assert "one" in tree.output()


def test_a_failure_gives_its_status_once_the_rest_have_finished(tree):
    tree.launch(jobs("exit 7", "until test -e go; do sleep 0.02; done; echo finished"))
    tree.wait_output("job0 gave up")
    tree.write("go", "")
    assert tree.wait_exit() == 7
    assert "finished" in tree.output()
    assert "the first failure: job0 exited with code 7" in tree.output()
