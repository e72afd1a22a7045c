"""Draws the workloads' figures as bars."""

from collections.abc import Mapping
from pathlib import Path


def draw(figures: Mapping[str, float], path: Path) -> None:
    from matplotlib import figure, rc_context, ticker

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pliant"}):
        picture = figure.Figure(figsize=(7, 0.3 * len(figures) + 1), layout="tight")
        axes = picture.subplots()
        colors = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in figures.values()]
        bars = axes.barh(
            list(figures), [ratio - 1 for ratio in figures.values()], left=1, color=colors
        )
        axes.bar_label(bars, [f"{ratio:.2f}x" for ratio in figures.values()], padding=3)
        axes.set(xscale="log", xlabel="Pliant's speed over that of the best rival")
        axes.set_xlim(min(1, *figures.values()) / 1.3, max(1, *figures.values()) * 1.3)
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.axvline(1, color="black", linewidth=1)
        axes.invert_yaxis()
        picture.savefig(path, metadata={"Date": None, "Creator": None})
