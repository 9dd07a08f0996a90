"""Usage: PYTHONPATH=tests python3 -m bench.chart FIGURES.json >CHART.svg

Draws the headline medians from a file that `make bench ARGS='--json FIGURES.json'` wrote.
"""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from statistics import median

from .report import figure

# Benchmark, measure and title.
PANELS = [
    ("thousand", "restart", "SIGKILL to replacement, 1,000 workers (ms)"),
    ("thousand", "start", "Start 1,000 workers (ms)"),
    ("thousand", "pss", "Memory with 1,000 workers (MiB)"),
    ("thousand", "status", "Status of 1,000 workers (ms)"),
]
PANEL_WIDTH, PANEL_HEIGHT, ROW_HEIGHT = 420, 180, 22
LABEL_WIDTH, LONGEST_BAR = 100, 250


def panel(title: str, runs: Mapping[str, Sequence[float]]) -> Iterator[str]:
    medians = {name: median(values) for name, values in runs.items()}
    yield f'<text x="12" y="22" font-weight="bold">{escape(title)}</text>'
    for row, (name, value) in enumerate(sorted(medians.items(), key=lambda item: item[1])):
        top = 36 + row * ROW_HEIGHT
        width = max(1, round(LONGEST_BAR * value / max(medians.values())))
        colour = "#1a7f45" if name == "coppice" else "#a8adb3"
        yield f'<text x="{LABEL_WIDTH - 8}" y="{top + 13}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width}" height="16" fill="{colour}"/>'
        yield f'<text x="{LABEL_WIDTH + width + 6}" y="{top + 13}">{figure(value)}</text>'


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    results = json.loads(Path(sys.argv[1]).read_text())
    size = f'width="{2 * PANEL_WIDTH}" height="{2 * PANEL_HEIGHT}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">')
    print(f'<rect {size} fill="white"/>')
    for index, (benchmark, measure, title) in enumerate(PANELS):
        print(f'<g transform="translate({index % 2 * PANEL_WIDTH} {index // 2 * PANEL_HEIGHT})">')
        print("\n".join(panel(title, results[benchmark][measure])))
        print("</g>")
    print("</svg>")


main()
