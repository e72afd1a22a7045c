"""Prints what a run comes to, as the Markdown tables of docs/performance.md."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean

from bench.measure import Column
from bench.report import Row, narrowing, show_error, show_megabytes, show_ratio
from bench.workload import Group, label


def rivals_that_ran(row: Row) -> str:
    def name(column: Column) -> str:
        timed, sizes = len(column.seconds), len(row.workload.sizes)
        return column.engine.name + (f" ({timed} of {sizes} sizes)" if timed < sizes else "")

    return ", ".join(name(it) for it in row.rivals if it.seconds) or "none"


def speed_cells(row: Row) -> dict[str, str]:
    speed = row.speed(row.rivals)
    cells = {
        "Workload": f"`{row.workload.name}`",
        "Sizes": f"{row.workload.axes}: {', '.join(map(label, row.workload.sizes))}",
        "Against the best rival": show_ratio(speed),
        "At its worst size": show_ratio(speed and min(row.ratios(row.rivals).values())),
        "Against ONNX Runtime": show_ratio(row.speed(row.onnx_runtime)),
    }
    for it in row.unlike_rivals:
        error = show_error(row.workload, max(it.errors.values(), default=None))
        cells[f"Against {it.engine.name}"] = show_ratio(row.speed([it]))
        cells["Its precision and error"] = f"{it.precision}, {error}" if it.seconds else "-"
    return cells | {"Rivals that ran": rivals_that_ran(row)}


def memory_cells(row: Row) -> dict[str, str]:
    ours, compiling = row.ours[0], row.ours[0].compiling
    theirs = [it.peak_bytes for it in row.onnx_runtime if it.peak_bytes and it.seconds]
    return {
        "Workload": f"`{row.workload.name}`",
        "Peak MB, running": show_megabytes(ours.peak_bytes),
        "Peak MB, compiling": show_megabytes(compiling.peak_bytes if compiling else None),
        "ONNX Runtime's, for both": show_megabytes(min(theirs, default=None)),
        "Seconds to compile": f"{compiling.seconds:.1f}" if compiling else "-",
        "File MB": f"{ours.file.bytes / 1e6:,.1f}",
        "Module MB": f"{ours.module_bytes / 1e6:,.1f}" if ours.module_bytes else "-",
    }


def print_markdown(rows: Sequence[Mapping[str, str]]) -> None:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(row.get(heading, '-') for heading in headings)} |")


def print_mean(against: str, group: Group, speeds: Iterable[float | None]) -> None:
    speeds = list(speeds)
    if known := [speed for speed in speeds if speed is not None]:
        print(
            f"Against {against}, over {len(known)} of {len(speeds)} {group.value}: geometric mean "
            f"{geometric_mean(known):.2f}x, from {min(known):.2f}x to {max(known):.2f}x"
        )


def print_summary(rows: Sequence[Row]) -> None:
    """Each group has means of its own, and there is none over all."""
    for group in Group:
        if not (members := [it for it in rows if it.workload.group is group and it.ours]):
            continue
        print(f"\n{group.value.capitalize()}")
        print_markdown(list(map(speed_cells, members)))
        print_markdown(list(map(memory_cells, members)))
        print()
        print_mean("the best rival", group, (it.speed(it.rivals) for it in members))
        print_mean("ONNX Runtime", group, (it.speed(it.onnx_runtime) for it in members))
        print_mean(
            "OpenVINO's default precision", group, (it.speed(it.unlike_rivals) for it in members)
        )
        if narrower := [it for it in members if narrowing(it.ours[0])]:
            others = (it.speed(it.rivals) for it in members if it not in narrower)
            print_mean("the best rival, where no weight is narrowed", group, others)
        for row in narrower:
            print(f"Narrowed in {row.workload.name}: {narrowing(row.ours[0])}")
    timed = [it for row in rows for it in row.columns if it.engine.is_rival and it.seconds]
    listed = ", ".join(dict.fromkeys(f"{it.engine.name} {it.version}".strip() for it in timed))
    print(f"\nRivals: {listed or 'none, so results are unchecked'}")
