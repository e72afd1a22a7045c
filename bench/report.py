"""Prints the measurements as tables."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from bench.measure import Column
from bench.peaks import Rates
from bench.workload import Size, Workload, label


def processor() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in facts or "cpu family" not in facts:
        return platform.machine()
    # Virtual machines often hide the product's name, but not these numbers.
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def ratios(column: Column, others: Sequence[Column]) -> dict[Size, float]:
    """How many times as fast `column` is as the fastest of `others`, at each size."""
    return {
        size: min(times) / seconds
        for size, seconds in column.seconds.items()
        if (times := [other.seconds[size] for other in others if size in other.seconds])
    }


def mean_ratio(workload: Workload, by_size: dict[Size, float]) -> float | None:
    """A mean over only some sizes could flatter, so there is none unless all were timed."""
    return geometric_mean(by_size.values()) if len(by_size) == len(workload.sizes) else None


def show_time(column: Column, size: Size) -> str:
    if size in column.seconds:
        return f"{column.seconds[size] * 1e3:.3f} ms"
    return "wrong" if size in column.wrong else "cannot run"


def show_ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def print_table(table: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    for row in table:
        print("  " + "   ".join(map(str.rjust, row, widths)).rstrip())


def print_workload(workload: Workload, columns: Sequence[Column], peaks: Rates) -> float | None:
    """Returns the workload's figure: how many times as fast Pliant is as the best rival."""
    table = [[workload.axes, *map(label, workload.sizes), "geometric mean", "peak MB"]]
    for column in columns:
        times = [show_time(column, size) for size in workload.sizes]
        memory = f"{column.peak_bytes / 1e6:.0f}" if column.peak_bytes else "-"
        table.append([column.engine.name, *times, "", memory])

    def compare(column: Column, others: Sequence[Column], heading: str) -> float | None:
        by_size = ratios(column, others)
        mean = mean_ratio(workload, by_size)
        table.append([heading, *map(show_ratio, [*map(by_size.get, workload.sizes), mean]), ""])
        return mean

    rivals = [column for column in columns if column.engine.is_rival]
    ours = [column for column in columns if not column.engine.is_rival]
    figure = None
    if ours:
        for rival in rivals[:1]:
            compare(ours[0], [rival], f"vs {rival.engine.name}")
        figure = compare(ours[0], rivals, "vs best rival")
        for variant in ours[1:]:
            compare(ours[0], [variant], f"vs {variant.engine.name}")

    for column in columns:
        if column.first_call_cost:
            costs = [show_ratio(column.first_call_cost.get(size)) for size in workload.sizes]
            table.append([f"{column.engine.name} first/repeat", *costs, "", ""])
        for field, heading in enumerate(["of FMA peak", "of bandwidth"] if column.work else []):
            shares = [
                " / ".join(
                    f"{column.work[size][field] / times[size] / peaks[field]:.0%}"
                    for times in (column.seconds, column.fewest_seconds)
                    if size in times
                )
                for size in workload.sizes
            ]
            table.append([f"{heading}, median / best", *shares, "", ""])

    print(f"\n{workload.name}")
    print_table(table)
    for column in columns:
        if column.compile_seconds is not None:
            print(f"  {column.engine.name} compiled in {column.compile_seconds:.2f} s")
        for problem in dict.fromkeys(column.problems):
            print(f"  {column.engine.name}: {problem}")
    return figure


def print_summary(figures: Sequence[float | None], columns: Sequence[Column]) -> None:
    print()
    known = [figure for figure in figures if figure is not None]
    if known:
        print(
            f"Against the best rival, over {len(known)} of {len(figures)} workloads: "
            f"geometric mean {geometric_mean(known):.2f}x, lowest {min(known):.2f}x"
        )
    versions = {c.engine.name: c.version for c in columns if c.engine.is_rival and c.version}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(f"Rivals: {listed or 'none, so results are unchecked'}")
