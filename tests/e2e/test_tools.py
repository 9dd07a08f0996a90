"""The scripts behind `make lint`, `make test` and `make bench`."""

import os
import shutil
import sys

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    "path, include, complaint",
    [
        ("supervisor/core/x.c", '"spec/a.h"', None),
        ("supervisor/main.c", '"os/a.h"', None),
        ("supervisor/spec/x.c", '"core/a.h"', "spec may not include core/a.h"),
        ("supervisor/core/x.c", '"../os/a.h"', "core may not include ../os/a.h"),
        ("tools/web/x.c", '"spec/a.h"', "programs may not include spec/a.h"),
        ("supervisor/route/x.c", "<uv.h>", "route is pure, but this brings in <uv.h>"),
        ("supervisor/core/x.c", '"base/io.h"', "core is pure, but this brings in <unistd.h>"),
    ],
)
def test_check_layers(tree, path, include, complaint):
    for layer in "spec", "core", "os":
        tree.write(f"supervisor/{layer}/a.h", "#include <stdint.h>\n")
    tree.write("supervisor/base/io.h", "#include <unistd.h>\n")
    tree.write(path, f"/* x */\n#include {include}\n")
    check = sys.executable, ROOT / "tools/build/check-layers", tree.dir
    result = tree.run(*check, code=1 if complaint else 0)
    assert result.stderr.startswith(f"{path}:2: {complaint}") if complaint else not result.stderr


@pytest.fixture
def bare_system(tree):
    """Stand-ins for the system's tools, on which only libuv is missing. Nothing is installed."""
    scripts = {
        "dpkg-query": 'case "$*" in *libuv1-dev) exit 1 ;; esac; echo installed',
        "cc": "exit 1",
        "sudo": 'exec "$@"',
        "apt-get": 'echo "$*" >>apt.log',
    }
    for name, text in scripts.items():
        tree.write(f"bin/{name}", f"#!/bin/sh\n{text}\n", mode=0o755)
    for name in "cat", "env", "id":
        os.symlink(shutil.which(name), tree.dir / "bin" / name)
    tree.env["PATH"] = str(tree.dir / "bin")
    return tree


def test_deps_names_and_installs_only_what_is_missing(bare_system):
    assert "Missing packages: libuv1-dev\n" in bare_system.run(ROOT / "tools/deps", "test").stdout
    update, install = bare_system.read("apt.log").splitlines()
    assert update.endswith(" update")
    assert install.endswith(" install -y --no-install-recommends libuv1-dev")


def test_deps_only_lists_where_there_is_no_apt(bare_system):
    (bare_system.dir / "bin/apt-get").unlink()
    result = bare_system.run(ROOT / "tools/deps", "demo", code=1)
    assert result.stdout == "Missing packages: libuv1-dev\n"


def test_the_benchmark_report_judges_medians():
    from bench.framework import Measure, Target
    from bench.report import table

    targets = [Target("floor", at_most=1.5), Target("floor", at_least=2), Target("absent", 1)]
    figures = {"coppice": [3, 900, 2], "floor": [2, 2, 1]}
    assert list(table(Measure("k", "Title", targets), figures)) == [
        "Title",
        "  coppice           3  (2 to 900)",
        "  floor             2  (1 to 2)",
        "  -> coppice / floor = 1.5, at most 1.5: met",
        "  -> coppice / floor = 1.5, at least 2: MISSED",
        "  -> coppice / absent: not measured",
    ]
