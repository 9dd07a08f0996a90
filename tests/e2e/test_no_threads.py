"""A supervisor that can start no more threads does their work itself."""

from harness import BUILD, wait_for


def run_out_of_threads(tree, ini):
    env = tree.env | {
        "LD_PRELOAD": str(BUILD / "tests/fixtures/preload/no_threads.so"),
        "NO_THREADS_FILE": str(tree.dir / "no-threads"),
        "ASAN_OPTIONS": tree.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    }
    tree.up(ini, env=env)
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
