"""coppicectl graph, coppice check --graph, and coppicectl why --if-dies."""

import json
import re
from xml.etree import ElementTree

from harness import sketch, wait_for
from library_workers import call, example, section

SHOP = (
    sketch(
        db="",
        site="strategy = rest_for_one; requires = db",
        cache="group = site",
        web="group = site; links = end",
        end="links = web",
        audit="links = end; trap_exit = true",
    )
    + "[pool:echo]\ncommand = cat\nprotocol = lines\nsize = 2\nrouting = random\nafter = db\n"
    + "[router:front]\nroutees = echo\nrouting = round_robin\n"
)
EDGES = [
    ("audit", "link", "end"),
    ("echo", "after", "db"),
    ("front", "routes", "echo"),
    ("site", "requires", "db"),
    ("web", "link", "end"),
]


def lay_out(tree, text):
    """The boxes by name, and the edges, as Graphviz understood them."""
    result = tree.run("dot", "-Tjson", input=text)
    assert not result.stderr
    graph = json.loads(result.stdout)
    names = [box["name"].removeprefix("cluster ") for box in graph["objects"]]

    def end(edge, side):
        return edge.get("l" + side, names[edge[side]]).removeprefix("cluster ")

    edges = [(end(e, "tail"), e["label"], end(e, "head")) for e in graph.get("edges", [])]
    boxes = dict(zip(names, graph["objects"]))
    for box in boxes.values():
        box["members"] = [names[index] for index in box.get("nodes", [])]
    return boxes, sorted(edges)


def test_the_graph_has_groups_relations_and_states(tree):
    tree.up(SHOP)
    tree.ctl("stop", "audit", "echo.2")
    boxes, edges = lay_out(tree, tree.ctl("graph").stdout)
    assert edges == EDGES
    assert boxes["site"]["members"] == ["cache", "web"]
    assert "stopped" in boxes["audit"]["label"] and "1 down" in boxes["echo"]["label"]
    assert len({boxes[name]["fillcolor"] for name in ("audit", "db", "echo")}) == 3
    assert boxes["front"]["fillcolor"] == boxes["db"]["fillcolor"]

    boxes, edges = lay_out(tree, tree.ctl("graph", "end").stdout)
    assert set(boxes) == {"end", "audit", "web", "site"}
    assert edges == [edge for edge in EDGES if "end" in edge]
    tree.ctl("graph", "nobody", code=4)


def test_a_link_made_at_run_time_is_drawn_while_it_lasts(tree):
    tree.up("".join(section(f"worker:{name}", example(name)) for name in ("itchy", "scratchy")))
    call(tree, "itchy", "hello")
    assert lay_out(tree, tree.ctl("graph", "scratchy").stdout)[1] == [("itchy", "link", "scratchy")]
    call(tree, "itchy", "unlink")
    wait_for(lambda: not lay_out(tree, tree.ctl("graph").stdout)[1], "the link to go")


def test_a_file_is_drawn_without_running_it(tree):
    tree.write(tree.config, SHOP + "[group:empty]\n")
    boxes, edges = lay_out(tree, tree.run("coppice", "check", "--graph").stdout)
    assert edges == EDGES and "empty" in boxes and not tree.journal()
    tree.run("coppice", "check", "--graph", "--json", code=2)
    tree.write(tree.config, "[worker:a]\n")
    assert tree.run("coppice", "check", "--graph", code=2).stdout == ""


def test_mermaid_has_the_same_edges(tree):
    tree.up(SHOP)
    live = tree.ctl("graph", "--mermaid").stdout
    for text in live, tree.run("coppice", "check", "--mermaid", "--graph").stdout:
        names = dict(re.findall(r'(n\d+)\W+"<b>(.*?)</b>', text))
        edges = re.findall(r"(n\d+) \S+\|(\w+)\| (n\d+)", text)
        assert sorted((names[a], label, names[b]) for a, label, b in edges) == EDGES
        assert text.startswith("flowchart") and len(re.findall(r"^ *end$", text, re.M)) == 1
    assert "running" in live


def test_names_stay_text(tree):
    title = '<i>"a"</i> & \\N \\'
    tree.up(sketch(root=f"name = '{title}'", **{"_a_:n@é+": "", "node": "requires = _a_:n@é+"}))
    svg = tree.run("dot", "-Tsvg", input=tree.ctl("graph").stdout).stdout
    texts = [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]
    assert {title, "_a_:n@é+", "node"} <= set(texts)
    assert "<b>#95;a#95;#58;n@é+</b>" in tree.ctl("graph", "--mermaid").stdout


def forecast(tree, name):
    steps = json.loads(tree.ctl("why", "--if-dies", name, "--json").stdout)["steps"]
    return [f"{step['kind']} {step['name']}" for step in steps]


def test_a_forecast_touches_nothing_and_comes_true(tree):
    tree.up(sketch(db="", site="strategy = one_for_all; requires = db", a="group = site", b="group = site"))
    tree.mark()
    assert forecast(tree, "db") == ["dies db", "stops b", "stops a", "starts db", "starts a", "starts b"]
    text = tree.ctl("why", "--if-dies", "db").stdout
    assert re.search(r"2\. b +stops +site requires db\n", text)
    assert text.endswith("It would take 2 others down, and all would return.\n")
    assert tree.events() == []
    tree.kill("db")
    tree.wait_event("start b")
    assert tree.events() == ["stop b", "stop a", "start db", "start a", "start b"]


def test_a_forecast_tells_of_lasting_harm(tree):
    tree.up(sketch(once="restart = temporary", user="requires = once", vital="critical = true"))
    assert forecast(tree, "once")[-2:] == ["stays_down once", "stays_down user"]
    assert "2 workers would stay down" in tree.ctl("why", "--if-dies", "once").stdout
    assert "Coppice would exit" in tree.ctl("why", "--if-dies", "vital").stdout


def test_only_one_live_worker_can_be_asked_about(tree):
    tree.up(sketch(g="strategy = one_for_one", a="group = g", off="autostart = false"))
    assert "such as a" in tree.ctl("why", "--if-dies", "g", code=2).stderr
    assert "stopped" in tree.ctl("why", "--if-dies", "off", code=1).stderr
    tree.ctl("why", "--if-dies", code=2)
    tree.ctl("why", "--if-dies", "*", code=2)
    tree.ctl("why", "--if-dies", "nobody", code=4)
