"""A supervisor that can start no more threads does their work itself."""

from harness import wait_for


def run_out_of_threads(tree, ini):
    tree.preload("no_threads", NO_THREADS_FILE=str(tree.dir / "no-threads")).up(ini)
    tree.write("no-threads", "")
    return tree.supervisor()


def test_a_job_is_still_recorded(tree):
    supervisor = run_out_of_threads(
        tree, "[supervisor]\nstate_dir = state\n[worker:job]\ncommand = true\nschedule = 0 0 29 2 *\n"
    )
    tree.ctl("start", "job")
    wait_for(lambda: "succeeded_at" in tree.read("state/schedules"))
    assert tree.supervisor() == supervisor


def test_memory_is_still_weighed(tree):
    supervisor = run_out_of_threads(
        tree, "[worker:big]\ncommand = sleep 1000\nmax_memory = 64KB\nautostart = no\n"
    )
    tree.ctl("start", "big", code=None)
    tree.wait_output("and may use")
    assert tree.supervisor() == supervisor
