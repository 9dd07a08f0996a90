"""coppice-web's page in headless Chromium. `make test-browser` runs these; `make test` does not."""

import re
import sys
from pathlib import Path

import pytest
from dashboard import TOKEN, Dashboard
from fronted import Site
from harness import sketch, wait_for
from test_strays import ESCAPE
from webdriver import Browser

SHOP = sketch(
    db="",
    pair="strategy = one_for_all; requires = db",
    reader="group = pair",
    writer="group = pair",
    uploader="links = writer",
)
ARROW_DOWN, END, ENTER = "\ue015", "\ue010", "\ue007"


@pytest.fixture
def web():
    return Dashboard()


@pytest.fixture
def browser(new_tree):
    made = Browser(new_tree())
    yield made
    errors = made.errors()
    made.close()
    assert not errors


def row(name):
    return f'.row[data-name="{name}"]'


def test_a_killed_workers_incident_appears_without_a_reload(tree, web, browser):
    tree.up(SHOP + web.section())
    browser.visit(web.url)
    browser.wait_text("#stories", "Nothing has gone down.")
    wait_for(lambda: browser.texts(".wires .requires") and browser.texts(".wires .links"))
    browser.run("window.isFirstLoad = true")

    tree.tell("uploader", "say=disk on fire", "note=spoke")
    tree.wait_event("spoke uploader")
    tree.kill("uploader")
    browser.wait_text(".story > p", "uploader was killed by SIGKILL")
    browser.wait_text(".story > ol > li > span", "writer is linked to uploader")
    browser.wait_text(".story li li > span", "pair restarts all its members")
    browser.wait_text(".story li li .chip", "reader")
    browser.wait_text(".story .last-line", "disk on fire")
    browser.wait_text(row("reader") + " .restarts", "1")
    assert len(browser.texts("#timeline .cause")) == 1
    assert len(browser.texts("#timeline circle.victim")) == 2
    assert browser.run("return window.isFirstLoad")

    browser.click(row("reader"))
    browser.wait_text("#why", "because writer is linked to uploader")


def test_a_worker_that_keeps_exiting_0_is_flapping_and_not_planned(tree, web, browser):
    tree.up(sketch(a="backoff = 0; min_uptime = 1h") + web.section())
    browser.visit(web.url)
    browser.wait_text("#summary", "healthy")
    for _ in range(3):
        tree.end("a", 0).settle()
    browser.wait_text("#summary", "1 flapping")
    browser.wait_text("#summary", "degraded")
    browser.wait_text(row("a") + " .note", "flapping")
    browser.wait_text(".story > p .state.cause", "a exited with code 0")


def test_markup_in_output_names_and_the_address_stays_text(tree, web, browser):
    markup = "<script>window.isHit=1</script><img src=x onerror=window.isHit=1>"
    tree.up("[supervisor]\nname = shop\n" + sketch(a="restart = temporary") + web.section())
    browser.visit(web.url + "#a")
    browser.wait_text("#log", "No recent output.")
    tree.tell("a", "say=\x1b[31mred\x1b[0m\x07\u202e", f"say={markup}", "exit=3")
    for place in "#log bdi", "#why .output", ".story .last-line", row("a") + " .note":
        browser.wait_text(place, markup)
    assert browser.texts("#log bdi") == ["red\\x07\\u202e", markup]
    browser.run("location.hash = arguments[0]", markup)
    browser.wait_text("#detail h2", markup)
    assert not browser.texts("main script, main img") and not browser.run("return window.isHit")


def test_earlier_incidents_are_shown_once_and_repeats_are_folded(tree, web, browser):
    tree.up(SHOP + web.section())
    for _ in range(2):
        tree.end("db", 7).settle()
    tree.ctl("stop", "uploader")
    browser.visit(web.url)
    browser.wait_text(".story", "pair requires db")
    assert browser.texts(".story > p .state") == [
        "an operator stopped uploader",
        "db exited with code 7",
    ]
    assert browser.texts(".story > p .chip") == ["×2"]


def test_incidents_of_earlier_runs_and_supervisors_are_shown_once(tree, web, browser):
    tree.up(SHOP + web.section()).tell("db", "say=out of disk")
    tree.end("db", 7).settle()
    tree.stop()
    tree.up()
    browser.visit(web.url)
    browser.wait_text(".story .last-line", "out of disk")
    browser.wait_text(".story > p .tag", "earlier run")
    tree.ctl("upgrade")
    tree.crash().tell("db", "say=out of disk")
    tree.end("db", 7).settle()
    browser.wait_text(".story > p .chip", "×2")
    browser.wait_text("#contact", "live")
    assert browser.texts(".story > p .state") == ["db exited with code 7"]


def test_a_long_chain_of_causes_is_pieced_together_in_order(tree, web, browser):
    chain = {f"w{i}": f"requires = w{i - 1}" if i else "" for i in range(40)}
    tree.up(sketch(**chain) + web.section())
    browser.visit(web.url)
    browser.wait_text("#contact", "live")
    tree.kill("w0")
    browser.wait_text(".story button", "40 went down in all")
    browser.click(".story button")
    assert browser.texts(".story li > span") == [f"w{i} requires w{i - 1}" for i in range(1, 40)]


def test_a_pools_load_is_drawn_over_time(tree, web, browser):
    tree.up("[pool:p]\ncommand = routee\nsize = 2\nrouting = balancing\nprotocol = lines\n" + web.section())
    browser.visit(web.url)
    browser.wait_text(".pool", "0 of 2")
    for _ in range(5):
        tree.ctl("cast", "p", "wait=go")
    wait_for(lambda: browser.texts(".pool b")[:2] == ["2 of 2", "3"])
    curve = browser.run("return document.querySelector('.pool .curve').getAttribute('d')")
    heights = [float(point.split()[1]) for point in curve.split("L")]
    assert heights[0] > heights[-1]
    tree.write("go", "")


def test_a_ports_requests_are_drawn(tree, web, browser):
    site = Site(tree)
    tree.up(site.ini(kind="worker") + web.section())
    browser.visit(web.url)
    browser.wait_text(".pool", f"127.0.0.1:{site.port}")
    answer, _ = site.hold()
    wait_for(lambda: browser.texts(".pool b")[:2] == ["1", "0"])
    site.release()
    answer.result()


def test_the_log_follows_output_unless_it_is_scrolled_back(tree, web, browser):
    tree.up(sketch(a="command = dummy count=100") + web.section())
    browser.visit(web.url + "#a")
    browser.wait_text("#log", "a 100")
    assert browser.run("return document.getElementById('log').scrollTop") > 0
    browser.run("document.getElementById('log').scrollTop = 0")
    browser.wait_text("#detail-bar", "paused")
    tree.tell("a", "say=news", "exit=1")
    browser.wait_text("#why .output", "news")
    assert "news" not in browser.texts("#log bdi")
    browser.run("document.getElementById('log').scrollTop = 1e6")
    browser.wait_text("#log", "news")


def test_any_selection_keeps_the_page_live(tree, web, browser):
    member = sketch(a="command = dummy complain=hello; protocol = tagged")
    tree.up(member + "[router:r]\nroutees = a\nrouting = random\n" + web.section())
    browser.visit(web.url + "#r")
    browser.wait_text("#why", "Routes to")
    browser.wait_text("#log", "hello")
    for name in "*", "x" * 70_000:
        browser.run("location.hash = arguments[0]", name)
        browser.wait_text("#why", "Nothing in the tree has this name.")
    tree.kill("a")
    browser.wait_text(".story", "a was killed")
    assert browser.texts("#contact") == ["live"]


def test_it_says_when_it_has_lost_the_daemon_and_finds_the_next(tree, web, browser):
    web.beside(tree.up(SHOP))
    browser.visit(web.url)
    browser.wait_text("#contact", "live")
    tree.stop()
    browser.wait_text("#banner", "no coppice is running")
    assert browser.texts(row("db"))
    tree.up(sketch(successor=""))
    browser.wait_text(row("successor"), "running")
    assert browser.texts("#banner") == [""] and not browser.texts(row("db"))
    web.process.terminate()
    browser.wait_text("#banner", "coppice-web cannot be reached")


def test_a_hidden_page_asks_for_nothing_and_catches_up(tree, web, browser):
    tree.up(SHOP + web.section())

    def control_connections():
        """coppice-web's own, as it holds no other Unix socket."""
        lines = Path("/proc/net/unix").read_text().splitlines()
        held = {fd.resolve().name for fd in Path(f"/proc/{server}/fd").iterdir()}
        return sum(f"socket:[{line.split()[6]}]" in held for line in lines)

    server = tree.pid("dashboard")
    browser.visit(web.url)
    browser.wait_text("#contact", "live")
    assert control_connections() > 0
    page = browser.call("/window", "GET")
    browser.call("/window", handle=browser.call("/window/new", type="tab")["handle"])
    wait_for(lambda: control_connections() == 0, "the page to hang up")
    tree.kill("db")
    browser.call("/window", handle=page)
    browser.wait_text(".story", "db was killed by SIGKILL")


def test_the_token_works_as_a_password(tree, web, browser):
    tree.up(web.section() + f"env = COPPICE_WEB_TOKEN={TOKEN}\n")
    browser.visit(web.url.replace("//", f"//anyone:{TOKEN}@"))
    browser.wait_text(row("dashboard"), "running")


def test_5000_workers_can_be_scrolled_filtered_and_seen_on_a_phone(tree, web, browser):
    idle = {f"w{i}": "autostart = false; requires = db" for i in range(5000)}
    tree.up(web.section() + sketch(db="", **idle))
    browser.visit(web.url)
    browser.wait_text("#summary", "5,002")
    browser.type("#viewport", END)
    browser.wait_text("#detail h2", "w4999")
    browser.wait_text("#why", "Requires")
    assert browser.texts(row("w4999")) and len(browser.texts(".row")) < 50
    browser.type("#filter", "w123")
    assert browser.texts(".row .label") == ["w123", *(f"w123{i}" for i in range(10))]
    browser.type("#viewport", ARROW_DOWN)
    browser.wait_text("#detail h2", "w123")
    browser.resize(360, 700)
    assert browser.run("return document.documentElement.scrollWidth") <= 360


def wait_texts(browser, selector, texts):
    __tracebackhide__ = True
    wait_for(lambda: browser.texts(selector) == texts, f"{texts} in {selector}")


def crash(tree, name, line):
    tree.tell(name, f"say={line}")
    tree.end(name).settle()


def test_only_true_repeats_are_merged_and_an_entry_opens(tree, web, browser):
    tree.up(sketch(a="backoff = 0") + web.section())
    lines = ["10:00:01 no disk", "error 1", "10:00:07 no disk", "error 2"]
    for line in lines:
        crash(tree, "a", line)
    browser.visit(web.url)
    wait_texts(browser, ".story > .last-line", ["error 2", "10:00:07 no disk", "error 1"])
    assert browser.texts(".story > p .chip") == ["×2"]
    browser.click(".story > p .chip")
    assert browser.texts(".repeat .last-line") == [lines[2], lines[0]]

    for i in range(3, 7):
        crash(tree, "a", f"error {i}")
        browser.wait_text(".story > .last-line", f"error {i}")
    wait_texts(browser, ".story > p .chip", ["and 2 similar"])
    assert len(browser.texts(".story")) == 6


def test_reloads_of_different_workers_stay_apart_and_long_lists_open(tree, web, browser):
    def config(a, b):
        many = {f"m{i}": f"env = V={b}" for i in range(13)}
        return sketch(x=f"env = V={a > 0}", y=f"env = V={a > 1}", **many) + web.section()

    tree.up(config(0, 0))
    for a, b in (1, 0), (2, 0), (2, 1):
        tree.write("coppice.ini", config(a, b))
        tree.ctl("reload")
    browser.visit(web.url)
    wait_texts(browser, ".victims .chip", [*(f"m{i}" for i in range(8)), "y", "x"])
    assert browser.texts(".victims button") == ["and 5 more"]
    browser.click(".victims button")
    assert browser.texts(".victims .chip") == [*(f"m{i}" for i in range(13)), "y", "x"]


def test_a_shrinking_pool_and_a_memory_loop_are_one_entry_each(tree, web, browser):
    tree.write("hog", "echo >> runs; x=$(seq $((300000 + 90000 * $(wc -l < runs)))); sleep 60; :")
    hog = "[worker:hog]\ncommand = sh hog\nmax_memory = 2MB\nbackoff = 0\nautostart = false\n"
    tree.up(sketch(a="") + hog + "[pool:p]\ncommand = dummy\nsize = 64\n" + web.section())
    browser.visit(web.url)
    browser.wait_text("#contact", "live")
    tree.kill("a")
    tree.ctl("start", "--no-wait", "hog")
    for size in range(62, 0, -2):
        tree.ctl("scale", "p", str(size))
    wait_for(lambda: tree.read("runs").count("\n") > 3, "three restarts")
    tree.ctl("scale", "p", "1")
    browser.wait_text(".story > p .state", "p was resized from 64 to 1")
    titles = sorted(title.split(":")[0] for title in browser.texts(".story > p .state"))
    assert titles == [
        "a was killed by SIGKILL",
        "hog went over max_memory",
        "p was resized from 64 to 1",
    ]
    assert "and 55 more" in browser.texts(".victims button")


def test_the_filter_finds_what_is_in_a_group_and_around_a_routee(tree, web, browser):
    pool = "[pool:thumbs]\ncommand = dummy\nsize = 3\ngroup = media\n"
    others = "[pool:other]\ncommand = dummy\nsize = 1\n"
    tree.up(sketch(db="", media="strategy = one_for_one", a="group = media") + pool + others + web.section())
    for name in "db", "a", "thumbs.2":
        tree.end(name).settle()
    browser.visit(web.url)
    browser.wait_text(".story", "db exited")
    for sought, crashed in ("Media", ["thumbs.2", "a"]), ("thumbs.2", ["thumbs.2"]):
        browser.run("document.getElementById('filter').value = ''")
        browser.type("#filter", sought)
        assert browser.texts(".story > p a") == crashed
        assert browser.texts(".pool > p a") == ["thumbs"]


def test_p99_is_within_a_tenth(tree, web, browser):
    tree.write("slow", "while read line; do sleep 1.1; echo done; done")
    pool = "[pool:p]\ncommand = sh slow\nsize = 1\nrouting = balancing\nprotocol = lines\n"
    tree.up(pool + web.section()).ctl("call", "p", "x")
    took = tree.status()["p"]["messages"]["latency"]["sum_us"] / 1e6
    browser.visit(web.url)
    browser.wait_text(".pool .tag", "p99")
    shown = re.search(r"p99 ([\d.]+) s", browser.texts(".pool .tag")[0])[1]
    assert float(shown) == pytest.approx(took, rel=0.1)


def test_crashes_close_together_are_a_band(tree, web, browser):
    loop = "command = dummy fail-first=100; backoff = 0; autostart = false; start_retries = 200"
    tree.up(sketch(root="max_restarts = 1000", a=loop) + web.section())
    browser.visit(web.url)
    browser.wait_text("#contact", "live")
    tree.ctl("start", "--no-wait", "a")

    def marked():
        bands = browser.texts("#timeline .band.cause")
        lone = len(browser.texts("#timeline circle.cause"))
        return len(bands) + lone < 10 and sum(int(it.split()[0]) for it in bands) + lone == 100

    wait_for(marked, "100 crashes in a few bands")


def test_the_keys_move_through_the_tree_whatever_the_names(tree, web, browser):
    def press(key):
        stroke = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        browser.call("/actions", actions=[{"type": "key", "id": "keys", "actions": stroke}])
        return browser.texts("#detail h2")[0]

    tree.up(sketch(log="", filter="", why="", g="strategy = one_for_one", ab="group = g", b="group = g") + web.section())
    browser.visit(web.url + "#log")
    browser.wait_text("#detail h2", "log")
    assert [press(ARROW_DOWN) for _ in range(3)] == ["filter", "why", "g"]
    browser.click(row("filter"))
    assert press(ARROW_DOWN) == "why"
    browser.call("/back")
    browser.wait_text("#detail h2", "g")

    browser.type("#filter", "b" + ENTER)
    assert browser.texts("#detail h2") == ["b"]
    browser.run("document.getElementById('filter').value = ''")
    browser.type("#filter", "a" + ARROW_DOWN)
    assert browser.texts("#detail h2") == ["ab"]
    assert press(ARROW_DOWN) == "dashboard"


IS_ON_FIRST_SCREEN = """
    const it = document.querySelector(arguments[0]), box = it.getClientRects()[0];
    return box && scrollY === 0 && document.elementFromPoint(box.x + 12, box.y + box.height / 2) === it
"""


def test_trouble_is_on_the_first_screen(tree, web, browser):
    idle = {f"w{i}": "autostart = false" for i in range(297)}
    tree.up(web.section() + sketch(**idle, news="requires = mailer", mailer="restart = temporary"))
    tree.tell("mailer", "say=KeyError: customer", "exit=1")
    browser.visit(web.url)
    wait_texts(browser, ".trouble a", ["mailer", "news"])
    browser.wait_text(".trouble .note", "KeyError: customer")
    for size in (360, 640), (800, 600), (1200, 700):
        browser.resize(*size)
        assert browser.run(IS_ON_FIRST_SCREEN, ".trouble a")
        assert browser.run(IS_ON_FIRST_SCREEN, ".trouble .note")
    assert browser.run(IS_ON_FIRST_SCREEN, ".heading .note")
    browser.click(".trouble a")
    browser.wait_text("#why", "It is not restarted")


def test_a_worker_that_gave_up_an_orphan_and_the_next_run_are_shown(tree, web, browser):
    job = "ready = exit; command = true; schedule = 0 0 29 2 *"
    tree.write("escape.py", ESCAPE)
    escaper = f"[worker:escaper]\ncommand = {sys.executable} escape.py quiet\n"
    tree.start(sketch(weak="max_restarts = 0", job=job) + escaper + web.section())
    tree.wait_state("weak")
    tree.wait_state("dashboard")
    tree.end("weak")
    browser.visit(web.url)
    browser.wait_text(".trouble", "weak failed exit 1, gave up")
    browser.wait_text(row("job") + " .tag", "next in")
    browser.wait_text(".trouble", "1 orphan of no known worker: sleep (pid")
