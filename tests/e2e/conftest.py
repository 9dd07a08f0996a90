"""Fixtures for every end-to-end test. The harness package has the tools that they hand out."""

import os
import signal
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1]))
pytest.register_assert_rewrite("harness")

from harness import Tree, processes


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_root") and os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture(scope="session", autouse=True)
def adopt_orphans():
    processes.become_subreaper()


@pytest.fixture(scope="session", autouse=True)
def heed_signals():
    """Under `make test &` or nohup these are ignored, and what the tests start would inherit that."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def no_leftovers():
    """Fails a test after which any process that it started, however indirectly, still runs."""
    earlier = processes.children()
    yield
    leftovers = processes.sweep(spare=earlier)
    assert not leftovers, "processes outlived the test:\n" + "\n".join(leftovers)


@pytest.fixture
def new_tree(request, no_leftovers):
    """Makes further trees, each with its own directory and socket."""
    request.node.trees = []

    def make():
        made = Tree()
        request.node.trees.append(made)
        request.addfinalizer(made.close)
        return made

    return make


@pytest.fixture
def tree(new_tree):
    """A private directory and socket, with nothing started yet."""
    return new_tree()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when == "call":
        for made in getattr(item, "trees", []):
            report.sections += made.evidence()
