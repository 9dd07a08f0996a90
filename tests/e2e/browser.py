"""coppice-web's page in headless Chromium. `make test-browser` runs these; `make test` does not."""

from pathlib import Path

import pytest
from dashboard import TOKEN, Dashboard
from fronted import Site
from harness import sketch, wait_for
from webdriver import Browser

SHOP = sketch(
    db="",
    pair="strategy = one_for_all; requires = db",
    reader="group = pair",
    writer="group = pair",
    uploader="links = writer",
)
ARROW_DOWN, END = "\ue015", "\ue010"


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
    tree.ctl("upgrade")
    tree.crash().end("db", 7).settle()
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
