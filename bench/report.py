"""Prints the measurements as tables."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from bench.measure import Column
from bench.peaks import Peaks
from bench.rivals import OnnxRuntime
from bench.workload import Group, Size, Workload, label


class Figures(NamedTuple):
    """What a workload comes to for Pliant. Each ratio is None if a side of it is missing."""

    workload: Workload
    #: How many times as fast it is as the best rival.
    speed: float | None = None
    #: The size of its module over that of the model's file.
    size: float | None = None
    #: Its peak memory over ONNX Runtime's.
    memory: float | None = None


def processor() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in facts or "cpu family" not in facts:
        return platform.machine()
    # Virtual machines often hide the product's name, but not these numbers.
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def print_peaks(peaks: Peaks) -> None:
    units = {
        "float": "GFLOP/s of f32",
        "integer": "GOP/s of exact int8",
        "saturating": "GOP/s of saturating int8",
        "memory": "GB/s",
    }
    for kind, (per_second, name) in peaks.items():
        print(f"Peak: {per_second / 1e9:.1f} {units[kind]} ({name})")


def quotient(numerator: int | None, denominator: int | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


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


def print_workload(workload: Workload, columns: Sequence[Column], peaks: Peaks) -> Figures:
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
    figures = Figures(workload)
    if ours:
        for rival in rivals[:1]:
            compare(ours[0], [rival], f"vs {rival.engine.name}")
        theirs = next((it.peak_bytes for it in rivals if it.engine is OnnxRuntime), None)
        figures = Figures(
            workload,
            speed=compare(ours[0], rivals, "vs best rival"),
            size=quotient(ours[0].module_bytes, ours[0].file_bytes),
            memory=quotient(ours[0].peak_bytes, theirs),
        )
        for variant in ours[1:]:
            compare(ours[0], [variant], f"vs {variant.engine.name}")

    limits = {"of FMA peak": peaks["float"], "of bandwidth": peaks["memory"]}
    if workload.multiplies_integers:
        limits = {"of integer peak": peaks["integer"], "of bandwidth": peaks["memory"]}
    for column in columns:
        if column.first_call_cost:
            costs = [show_ratio(column.first_call_cost.get(size)) for size in workload.sizes]
            table.append([f"{column.engine.name} first/repeat", *costs, "", ""])
        for field, (heading, peak) in enumerate(limits.items() if column.work else []):
            shares = [
                " / ".join(
                    f"{column.work[size][field] / times[size] / peak.per_second:.0%}"
                    for times in (column.seconds, column.fewest_seconds)
                    if size in times
                )
                for size in workload.sizes
            ]
            table.append([f"{heading}, median / best", *shares, "", ""])

    print(f"\n{workload.name}")
    print_table(table)
    for column in columns:
        if column.compile_seconds is not None and column.module_bytes:
            print(
                f"  {column.engine.name} compiled {column.file_bytes / 1e6:.1f} MB "
                f"to {column.module_bytes / 1e6:.1f} MB in {column.compile_seconds:.2f} s"
            )
        for problem in dict.fromkeys(column.problems):
            print(f"  {column.engine.name}: {problem}")
    return figures


def print_summary(figures: Sequence[Figures], columns: Sequence[Column]) -> None:
    print()
    if quantized := [it for it in figures if it.workload.group is Group.QUANTIZED]:
        table = [["", "vs best rival", "module / file", "peak memory / onnxruntime's"]]
        for workload, speed, size, memory in quantized:
            table.append([workload.name, *map(show_ratio, (speed, size, memory))])
        print_table(table)
        print()
    for group in Group:
        speeds = [it.speed for it in figures if it.workload.group is group]
        if known := [speed for speed in speeds if speed is not None]:
            print(
                f"Against the best rival, over {len(known)} of {len(speeds)} {group.value}: "
                f"geometric mean {geometric_mean(known):.2f}x, lowest {min(known):.2f}x"
            )
    versions = {c.engine.name: c.version for c in columns if c.engine.is_rival and c.version}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(f"Rivals: {listed or 'none, so results are unchecked'}")
