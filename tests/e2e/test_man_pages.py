"""The man pages, which are made from docs/."""

import re

import pytest
from harness import BUILD, ROOT

PAGES = [line.split()[:2] for line in (ROOT / "tools/build/man/pages").read_text().splitlines()]


def squeezed(text):
    return re.sub(r"[^a-z0-9]", "", text.lower())


@pytest.mark.parametrize("topic, name", PAGES)
def test_a_page_renders_without_warnings_and_keeps_all_its_code(tree, topic, name):
    page = BUILD / "man" / name
    assert tree.run("mandoc", "-Tlint", "-Wwarning", page, code=None).stdout == ""
    shown = tree.run("groff", "-ww", "-k", "-man", "-Tutf8", "-P-cbou", page)
    assert shown.stderr == ""
    assert re.search(rf"^NAME\n +{re.escape(page.stem)} [-‐] \w", shown.stdout, re.M)

    text = squeezed(shown.stdout)
    source = (ROOT / f"docs/{topic}.md").read_text()
    for code in re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", source)):
        assert squeezed(code) in text, code
    assert not re.search(r"(\]\(|<)\S+\.md", shown.stdout)


def test_every_program_has_a_page_with_its_help_and_the_one_version(tree):
    programs = [name.removesuffix(".1") for _, name in PAGES if name.endswith(".1")]
    assert {path.name for path in BUILD.glob("coppice*") if not path.suffix} == set(programs)
    version = re.search(r"^VERSION := (.*)", (ROOT / "Makefile").read_text(), re.M)[1]
    for program in programs:
        assert tree.run(program, "--version").stdout == f"{program} {version}\n"
        shown = tree.run("groff", "-k", "-man", "-Tutf8", "-P-cbou", BUILD / f"man/{program}.1")
        synopsis = shown.stdout.partition("\nDESCRIPTION")[0]
        assert squeezed(tree.run(program, "--help").stdout) in squeezed(synopsis)


@pytest.mark.parametrize("program", ["supervisord", "supervisorctl"])
def test_the_stand_ins_share_a_page_with_the_help_of_both(tree, program):
    shown = tree.run("groff", "-k", "-man", "-Tutf8", "-P-cbou", BUILD / "man/coppice-supervisord.7")
    synopsis = shown.stdout.partition("\nDESCRIPTION")[0]
    usage = tree.run(BUILD / "supervisor" / program, "--help").stdout
    assert "--configuration" in usage and squeezed(usage) in squeezed(synopsis)
