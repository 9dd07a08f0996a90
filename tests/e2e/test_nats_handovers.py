"""The bridge, while the supervisor beside it is upgraded or dies."""

from carried import pids
from jetstream import bare_site, needs_nats, site
from pools import echoed

pytestmark = needs_nats


def test_its_jobs_go_through_an_upgrade_and_run_once(site):
    machine = site.machine(size=2)
    before, jobs = pids(machine), site.held(2) + [f"job {number}" for number in range(50)]
    mapping = site.background("map", "p", messages=jobs)
    site.wait_ran(2)
    machine.ctl("upgrade")
    site.release()
    assert echoed(mapping.finish()) == jobs
    assert sorted(site.ran()) == sorted(jobs) and pids(machine) == before


def test_its_jobs_run_again_after_a_crash(site):
    machine = site.machine(size=2)
    jobs = site.held(2) + [f"job {number}" for number in range(50)]
    mapping = site.background("map", "p", messages=jobs)
    site.wait_ran(2)
    machine.crash()
    site.release()
    assert echoed(mapping.finish()) == jobs
