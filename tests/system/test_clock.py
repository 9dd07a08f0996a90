"""Schedules, when the machine's clock is really set."""


def test_setting_the_clock_wakes_a_job_once(machine):
    now = machine.run("date +%s")
    machine.run("date --set '2030-01-01 12:00 UTC'")
    machine.start("""
        [worker:job]
        shell = date --utc +%F >> /var/lib/coppice/runs
        schedule = 0 3 * * *
        timezone = UTC
    """)
    machine.run("date --set '2030-01-05 12:00 UTC'")
    machine.wait("grep -x 2030-01-05 /var/lib/coppice/runs")
    machine.run("date --set '2030-01-06 02:59:58 UTC'")
    machine.wait("grep -x 2030-01-06 /var/lib/coppice/runs")
    machine.run("date --set '2030-01-06 02:59:59 UTC'")
    machine.wait("date --utc +%T | grep '^03:0.:.[2-9]'")
    assert machine.run("cat /var/lib/coppice/runs").split() == ["2030-01-05", "2030-01-06"]
    machine.run(f"date --set @{now}")
