"""Follows the README and the guides, loads the reference's configs, and follows every link."""

import json
import re
import signal
from pathlib import Path

import pytest
from harness import ROOT, processes, wait_for
from manual import FILE, FOLLOWED, NOT_TYPED, REFERENCE, Reader, blocks, is_excused, pages


@pytest.mark.parametrize("page", FOLLOWED)
def test_a_reader_sees_what_the_page_shows(tree, page):
    Reader(tree, FOLLOWED[page]).follow(page)
    if tree.process:
        assert tree.wait_exit() == 0
    for claim in re.findall(r"first terminal ends with `(.*?)`", (ROOT / page).read_text()):
        assert tree.output().splitlines()[-1] == claim


def test_no_guide_and_no_block_of_one_is_passed_over():
    assert not [page for page in REFERENCE if "/guides/" in page]
    for page in FOLLOWED:
        for language, text in blocks(page):
            assert language == "console" or FILE.match(text) or is_excused(page, text), text


def test_each_block_that_is_excused_is_still_there():
    for page, words in NOT_TYPED:
        assert len([text for _, text in blocks(page) if text.startswith(words)]) == 1, (page, words)


@pytest.mark.needs_root
def test_the_dockerfile_gives_a_healthy_pid_1(tree):
    namespace = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if tree.run(*namespace, "true", code=None).returncode:
        pytest.skip("needs a PID namespace")
    reader = Reader(tree, "app").follow("docs/guides/container.md", typing=False)
    dockerfile = (reader.place / "Dockerfile").read_text()
    check, entry = map(json.loads, re.findall(r"(?m)^(?:HEALTHCHECK CMD|ENTRYPOINT) (.*)", dockerfile))

    tree.launch(argv=namespace + entry, cwd=reader.place)
    wait_for(lambda: tree.run(*check, cwd=reader.place, code=None).returncode == 0, "health")
    assert reader.run("coppicectl pid") == "1\n"
    (first,) = processes.children(tree.process.pid)
    processes.kill(first, signal.SIGTERM)
    assert tree.wait_exit() == 0


def configs():
    for page in REFERENCE:
        texts = [text for language, text in blocks(page) if language == "ini"]
        yield from (pytest.param(text, id=f"{Path(page).stem}-{n}") for n, text in enumerate(texts, 1))


@pytest.mark.parametrize("text", configs())
def test_a_config_in_the_reference_loads(tree, text):
    """Keys with no section are a worker's. Env files that it names are there, and empty."""
    if not re.search(r"(?m)^\[", text):
        text = "[worker:web]\ncommand = true\n" + text
    tree.write("coppice.ini", text)
    tree.write(".env", "")
    tree.run("coppice", "check")


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    titles = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    broken, listed, paths = [], {ROOT / "README.md"}, [ROOT / page for page in pages()]
    for page in paths:
        for path, anchor in re.findall(r"\]\((?!\w+://)([^()#\s]*)#?([^()\s]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
            if page.name == "README.md":
                listed.add(target)
    assert broken == []
    assert set(paths) - listed == set()
