"""Turns a benchmark's figures into medians, spreads, and ratios against its targets."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from .framework import Measure, Target


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def verdict(target: Target, medians: Mapping[str, float]) -> str:
    name = f"{target.subject} / {target.peer}" if target.peer else target.subject
    divisor = medians.get(target.peer) if target.peer else 1
    if target.subject not in medians or not divisor:
        return f"{name}: not measured"
    value = medians[target.subject] / divisor
    text = f"{name} = {figure(value)}"
    if target.at_most is not None:
        text += f", at most {target.at_most:g}: {'met' if value <= target.at_most else 'MISSED'}"
    if target.at_least is not None:
        text += f", at least {target.at_least:g}: {'met' if value >= target.at_least else 'MISSED'}"
    return text


def table(measure: Measure, figures: Mapping[str, Sequence[float]]) -> Iterator[str]:
    """`figures` has each contender's, one a run."""
    medians = {name: median(values) for name, values in figures.items()}
    width = max(map(len, figures), default=0)
    yield measure.title
    for name, values in figures.items():
        spread = f"{figure(min(values))} to {figure(max(values))}"
        yield f"  {name:{width}}  {figure(medians[name]):>10}  ({spread})"
    for target in measure.targets:
        yield f"  -> {verdict(target, medians)}"
