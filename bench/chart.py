"""Draws the workloads' figures as bars, with a panel for each group."""

from collections.abc import Sequence
from pathlib import Path

from bench.report import Row
from bench.workload import Group


def draw(rows: Sequence[Row], path: Path) -> None:
    from matplotlib import figure, rc_context, ticker

    groups: dict[Group, dict[str, float]] = {}
    for row in rows:
        if speed := row.speed(row.rivals):
            groups.setdefault(row.workload.group, {})[row.workload.name] = speed
    speeds = [speed for figures in groups.values() for speed in figures.values()]
    if not speeds:
        raise SystemExit("there is no chart, as no workload has a figure against a rival")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pliant"}):
        picture = figure.Figure(figsize=(7, 0.3 * len(speeds) + len(groups)), layout="tight")
        heights = [len(figures) for figures in groups.values()]
        panels = picture.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)
        for (group, figures), (axes,) in zip(groups.items(), panels, strict=True):
            colors = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in figures.values()]
            bars = axes.barh(
                list(figures), [ratio - 1 for ratio in figures.values()], left=1, color=colors
            )
            axes.bar_label(bars, [f"{ratio:.2f}x" for ratio in figures.values()], padding=3)
            axes.set_title(group.value.capitalize(), loc="left")
            axes.axvline(1, color="black", linewidth=1)
            axes.invert_yaxis()
        axes.set(xscale="log", xlabel="Pliant's speed over that of the best rival")
        axes.set_xlim(min(1, *speeds) / 1.3, max(1, *speeds) * 1.3)
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}x")
        picture.savefig(path, metadata={"Date": None, "Creator": None})
