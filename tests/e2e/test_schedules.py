"""Jobs by the wall clock. Only Coppice's own view of that clock is moved."""

import json
import random
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from harness import BUILD, wait_for

MINUTE = timedelta(minutes=1)


def set_clock(tree, when):
    """Returns the environment of a program whose clock has just been set to that time."""
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    tree.write("shift.new", str(round(when.timestamp() - time.time()))).rename(tree.dir / "shift")
    return tree.env | {
        "LD_PRELOAD": str(BUILD / "tests/fixtures/preload/clock_shift.so"),
        "CLOCK_SHIFT_FILE": str(tree.dir / "shift"),
        "ASAN_OPTIONS": tree.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    }


def step_clock(tree, when):
    """Linux knows nothing of this step, so a command wakes the supervisor in its place."""
    set_clock(tree, when)
    tree.ctl("stop", "spare")


def job(schedule, *keys, shell="echo ran >> runs"):
    lines = "\n".join(keys)
    return (
        "[supervisor]\ntimezone = Europe/Berlin\n[worker:spare]\ncommand = true\nautostart = no\n"
        f"[worker:job]\nshell = {shell}\nschedule = {schedule}\n{lines}\n"
    )


def next_run(tree):
    ms = tree.status()["job"]["next_run_ms"]
    return datetime.fromtimestamp(ms / 1000, ZoneInfo("Europe/Berlin")).isoformat()


def runs_when_done(tree):
    tree.wait_state("job", "done")
    return tree.read("runs").count("ran")


# An independent reading of cron's rules: wake each minute, and look at the clock on the wall.


def allows(field, value, least, most):
    for item in field.split(","):
        span, _, step = item.partition("/")
        ends = [least, most] if span == "*" else [int(end) for end in span.split("-")]
        if value in range(ends[0], ends[-1] + 1, int(step or 1)):
            return True
    return False


def matches(fields, local):
    minute, hour, day, month, weekday = fields
    if not (allows(minute, local.minute, 0, 59) and allows(hour, local.hour, 0, 23)):
        return False
    days = [
        allows(day, local.day, 1, 31),
        any(allows(weekday, number, 0, 7) for number in {local.isoweekday(), local.isoweekday() % 7}),
    ]
    either = "*" not in (day[0], weekday[0])
    return allows(month, local.month, 1, 12) and (any if either else all)(days)


def turns(schedule, wall_clock):
    fields = schedule.split()
    is_fixed = "*" not in (fields[0][0], fields[1][0])
    latest = wall_clock[0][1] - MINUTE
    for instant, local in wall_clock:
        passed = [latest + MINUTE * (n + 1) for n in range((local - latest) // MINUTE)]
        latest = max(latest, local)
        if any(matches(fields, minute) for minute in (passed if is_fixed else [local])):
            yield instant


def random_schedule(draw, day):
    def field(least, most, near, stars):
        low = min(max(near + draw.randint(-1, 1), least), most)
        high, step = draw.randint(low, most), draw.randint(1, 5)
        forms = [low, f"{low},{high}", f"{low}-{high}", f"{low}-{high}/{step}", f"*/{step}"]
        return str(draw.choice(forms + ["*"] * stars))

    return " ".join(
        [
            field(0, 59, draw.choice([0, 30, 59]), 0),
            field(0, 23, day.hour, 1),
            field(1, 31, min(day.day, 29), 6),
            field(1, 12, day.month, 12),
            field(0, 7, day.isoweekday(), 6),
        ]
    )


@pytest.mark.parametrize(
    "zone, change",
    [
        ("Europe/Berlin", "2027-03-28T01:00Z"),
        ("Europe/Berlin", "2027-10-31T01:00Z"),
        ("America/New_York", "2044-03-13T07:00Z"),  # past the file's table, so by its rule
        ("America/New_York", "2044-11-06T06:00Z"),
        ("Australia/Lord_Howe", "2040-03-31T15:00Z"),  # by half an hour
        ("Australia/Lord_Howe", "2040-10-06T15:30Z"),
        ("America/Santiago", "2022-04-03T03:00Z"),  # at midnight
        ("America/Santiago", "2022-09-11T04:00Z"),
        ("Pacific/Apia", "2011-12-30T10:00Z"),  # by a whole day
    ],
)
def test_next_runs_agree_with_cron_through_a_change_of_the_clocks(tree, zone, change):
    change, rules = datetime.fromisoformat(change), ZoneInfo(zone)
    before = (change - MINUTE).astimezone(rules)
    assert before.utcoffset() != change.astimezone(rules).utcoffset()
    instants = [change + MINUTE * n for n in range(-180, 26 * 60)]
    wall_clock = [(at, at.astimezone(rules).replace(tzinfo=None)) for at in instants]
    draw = random.Random(str(change))
    schedules = [random_schedule(draw, before) for _ in range(60)]
    schedules += ["30 2 * * *", "0 0 * * *", "30 * * * *", "*/15 1-2 * * *", "0,30 0-3 * * *"]
    expected = [list(turns(schedule, wall_clock)) for schedule in schedules]
    sections = (f"[worker:j{i}]\ncommand = true\nschedule = {s}\n" for i, s in enumerate(schedules))
    tree.write("coppice.ini", f"[supervisor]\ntimezone = {zone}\n" + "".join(sections))

    for minutes in -150, -61, -60, -31, -30, -2, -1, 0, 1, 29, 30, 59, 60, 61, 120:
        now = change + MINUTE * minutes + timedelta(seconds=5)
        listing = tree.run("coppice", "check", "--json", env=set_clock(tree, now)).stdout
        for process, schedule, due in zip(json.loads(listing)["processes"], schedules, expected):
            found = datetime.fromtimestamp(process["next_run_ms"] / 1000, timezone.utc)
            wanted = next((turn for turn in due if turn > now), None)
            assert found == wanted if wanted else found > instants[-1], (schedule, now)


@pytest.mark.parametrize(
    "schedule, variables, shown",
    [
        ("@weekly", {"TZ": "Asia/Kolkata"}, "2027-06-06 00:00 +0530"),
        ("5/20 9 * JUL Fri-Sun", {"TZ": "EST5EDT,M3.2.0,M11.1.0"}, "2027-07-02 09:05 -0400"),
        ("0 0 29 february *", {"TZ": "UTC", "TZDIR": "/nowhere"}, "2028-02-29 00:00 +0000"),
        ("0 0 29 2 */7", {"TZ": ":/usr/share/zoneinfo/UTC"}, "2032-02-29 00:00 +0000"),
    ],
)
def test_check_shows_the_next_run_in_the_machines_zone(tree, schedule, variables, shown):
    tree.write("coppice.ini", f"[worker:job]\ncommand = true\nschedule = {schedule}\n")
    env = set_clock(tree, "2027-06-01T12:00Z") | variables
    assert f"job: next run at {shown}\n" in tree.run("coppice", "check", env=env).stdout


@pytest.mark.parametrize(
    "lines, message",
    [
        ("schedule = 0 0 30 2 *", "can never match"),
        ("schedule = 0 0 0 * * *", "five fields, not 6"),
        ("schedule = 0 24 * * *", '"24" is not an hour'),
        ("schedule = 0 1, * * *", '"" is not an hour'),
        ("schedule = 0 22-2 * * *", "write 22-23,0-2"),
        ("schedule = */90 * * * *", "use `every`"),
        ("schedule = */0 * * * *", "is not a step"),
        ("schedule = @reboot", "use `ready = exit`"),
        ("timezone = Europe/Berlim\nschedule = @daily", 'no time zone "Europe/Berlim"'),
        ("timezone = UTC+2\nschedule = @daily", 'no time zone "UTC+2"'),
        ("timezone = /etc/passwd\nschedule = @daily", "not a time zone's file"),
        ("every = 1h\nschedule = @daily", "keep one of the two"),
        ("run_timeout = 1h", "only a one-shot"),
    ],
)
def test_a_mistake_is_one_error_at_its_line(tree, lines, message):
    tree.write("coppice.ini", f"[worker:job]\ncommand = true\n{lines}\n")
    [error] = tree.run("coppice", "check", code=2).stderr.splitlines()
    assert error.startswith("coppice.ini:3: ") and message in error


def test_a_repeated_time_runs_once_through_a_crash_an_upgrade_and_a_step_back(tree):
    tree.up(job("30 2 * * *"), env=set_clock(tree, "2027-10-31T01:00+02:00"))
    assert tree.status()["job"]["note"].endswith(", at 2027-10-31 02:30 +0200")
    step_clock(tree, "2027-10-31T02:29:59+02:00")
    assert runs_when_done(tree) == 1
    tree.crash()
    step_clock(tree, "2027-10-31T02:29:59+02:00")
    tree.ctl("upgrade")
    step_clock(tree, "2027-10-31T02:31+01:00")
    assert next_run(tree) == "2027-11-01T02:30:00+01:00"
    assert runs_when_done(tree) == 1


def test_a_skipped_time_that_passes_during_a_crash_still_runs(tree):
    tree.up(job("30 2 * * *"), env=set_clock(tree, "2027-03-28T01:00+01:00"))
    assert next_run(tree) == "2027-03-28T03:00:00+02:00"
    set_clock(tree, "2027-03-28T03:00:05+02:00")
    tree.crash()
    assert runs_when_done(tree) == 1
    assert next_run(tree) == "2027-03-29T02:30:00+02:00"


@pytest.mark.parametrize("catch_up", [True, False])
def test_turns_missed_while_coppice_was_down(tree, catch_up):
    def boot(when):
        tree.up(job("@daily", f"catch_up = {catch_up}"), env=set_clock(tree, when))

    boot("2027-05-01T12:00Z")
    assert tree.states()["job"] == "idle"
    tree.stop()
    boot("2027-05-04T12:00Z")
    if catch_up:
        assert runs_when_done(tree) == 1
    tree.stop()
    boot("2027-05-04T13:00Z")
    assert tree.states()["job"] == "idle" and next_run(tree) == "2027-05-05T00:00:00+02:00"
    assert bool(tree.status()["job"]["last_success_ms"]) == catch_up
    assert tree.read("runs").count("ran") == catch_up


def test_start_runs_it_now_with_new_settings_and_the_metrics_tell(tree):
    tree.up(job("0 0 29 2 *", "log = old.log", shell="echo $WORD"))
    tree.write("coppice.ini", job("0 0 29 2 *", "log = new.log", "env = WORD=new", shell="echo $WORD"))
    tree.ctl("reload")
    began = time.time()
    tree.ctl("start", "job")
    wait_for(lambda: tree.read("new.log") == "new\n")
    name = 'coppice_last_success_timestamp_seconds{name="job"} '
    success = float(tree.ctl("metrics").stdout.partition(name)[2].split()[0])
    assert began - 1 < success < time.time() + 1


def test_a_run_past_its_timeout_fails_and_on_event_hears(tree):
    hook = """[supervisor]\non_event = sh -c 'echo "$COPPICE_EVENT: $COPPICE_EVENT_REASON"'\n"""
    tree.up(hook + "[worker:job]\ncommand = sleep 1000\nschedule = 0 0 29 2 *\nrun_timeout = 50ms\n")
    assert "run_timeout" in tree.ctl("start", "job", code=1).stderr
    tree.wait_output("crash: job took too long: its run_timeout of 50ms passed")
    tree.wait_state("job", "failed")
    assert "degraded" in tree.ctl("status", code=None).stdout


def test_a_periodic_job_that_hangs_is_overdue_and_each_skip_is_logged(tree):
    tree.up("[worker:job]\nshell = test ! -e hang || exec sleep 1000\nevery = 200ms\n")
    tree.write("hang", "")
    wait_for(lambda: tree.output().count("job skips a run: the last one is still going") >= 2)
    wait_for(lambda: tree.status()["job"]["overdue"])
    report = tree.ctl("status", code=None).stdout
    assert "overdue" in report and "healthy" not in report


def test_a_periodic_job_waits_through_a_reload_and_a_restart_of_all(tree):
    ini = "[supervisor]\nenv = A=%d\n[worker:job]\nshell = echo ran >> runs\nevery = 1d\n"
    tree.up(ini % 1)
    tree.write("coppice.ini", ini % 2)
    tree.ctl("reload")
    tree.ctl("restart", "all")
    assert runs_when_done(tree) == 1


def test_the_supervisor_sleeps_until_a_turn(tree):
    status = Path(f"/proc/{tree.up(job('0 0 29 2 *')).supervisor()}/status")

    def stays_asleep():
        before = status.read_text().partition("voluntary_ctxt_switches")[2]
        time.sleep(1.2)
        return status.read_text().partition("voluntary_ctxt_switches")[2] == before

    wait_for(stays_asleep)
