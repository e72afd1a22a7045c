"""Prints the measurements as tables."""

import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from bench.measure import Column
from bench.peaks import Peaks
from bench.rivals import OnnxRuntime
from bench.workload import Size, Workload, label


@dataclass(frozen=True)
class Row:
    """Every engine on one workload."""

    workload: Workload
    columns: Sequence[Column]

    @property
    def ours(self) -> list[Column]:
        """The ratios are the first one's."""
        return [it for it in self.columns if not it.engine.is_rival]

    @property
    def rivals(self) -> list[Column]:
        """Those at the model's own precision."""
        return [it for it in self.columns if it.is_like_rival]

    @property
    def unlike_rivals(self) -> list[Column]:
        """Those that may lower it."""
        return [it for it in self.columns if not it.engine.keeps_precision]

    @property
    def onnx_runtime(self) -> list[Column]:
        return [it for it in self.columns if issubclass(it.engine, OnnxRuntime)]

    def ratios(self, others: Sequence[Column]) -> dict[Size, float]:
        """How many times as fast Pliant is as the fastest of `others`, at each size."""
        return {
            size: min(times) / seconds
            for column in self.ours[:1]
            for size, seconds in column.seconds.items()
            if (times := [other.seconds[size] for other in others if size in other.seconds])
        }

    def speed(self, others: Sequence[Column]) -> float | None:
        """Their mean. One over only some sizes could flatter, so it takes all."""
        ratios = self.ratios(others)
        return geometric_mean(ratios.values()) if len(ratios) == len(self.workload.sizes) else None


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


def show_error(workload: Workload, error: float | None) -> str:
    return f"{error:.0e}" if error is not None and workload.compares_values else "-"


def show_megabytes(count: int | None) -> str:
    return f"{count / 1e6:,.0f}" if count else "-"


def narrowing(column: Column) -> str | None:
    """Says so if a module is smaller than its file because it has f32 weights in 16 bits."""
    file, module = column.file, column.module_bytes
    # A few small tables, such as one of zeros, fit 16 bits in many models.
    if not module or module >= file.bytes or file.narrowable_bytes < file.bytes / 100:
        return None
    return (
        f"{show_megabytes(file.narrowable_bytes)} MB of the file's {show_megabytes(file.bytes)} "
        f"are f32 weights that 16 bits hold exactly, and the module has {show_megabytes(module)} MB"
    )


def print_workload(row: Row, peaks: Peaks) -> None:
    workload, columns = row.workload, row.columns
    table = [[workload.axes, *map(label, workload.sizes), "geometric mean", "peak MB"]]
    for column in columns:
        times = [show_time(column, size) for size in workload.sizes]
        table.append([column.engine.name, *times, "", show_megabytes(column.peak_bytes)])

    comparisons = {"onnxruntime's better": row.onnx_runtime, "best rival": row.rivals}
    comparisons |= {it.engine.name: [it] for it in [*row.unlike_rivals, *row.ours[1:]]}
    for heading, others in comparisons.items():
        if row.ours and others:
            ratios = [*map(row.ratios(others).get, workload.sizes), row.speed(others)]
            table.append([f"vs {heading}", *map(show_ratio, ratios), ""])
    for column in [*row.ours[:1], *row.unlike_rivals]:
        errors = [show_error(workload, column.errors.get(size)) for size in workload.sizes]
        table.append([f"error of {column.engine.name} {column.precision}".strip(), *errors, "", ""])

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
        if column.compiling and column.module_bytes:
            print(
                f"  {column.engine.name} compiled {column.file.bytes / 1e6:.1f} MB "
                f"to {column.module_bytes / 1e6:.1f} MB in {column.compiling.seconds:.2f} s, "
                f"with a peak of {show_megabytes(column.compiling.peak_bytes)} MB"
            )
        for remark in filter(None, [narrowing(column), *dict.fromkeys(column.problems)]):
            print(f"  {column.engine.name}: {remark}")
