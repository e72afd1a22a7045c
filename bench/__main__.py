"""Times Pliant against its rivals. A ratio above 1 means that Pliant is faster."""

import argparse
import sys
from collections.abc import Callable, Mapping
from typing import TypeVar

from bench import report
from bench.engines import ENGINES
from bench.measure import measure
from bench.workloads import WORKLOADS

T = TypeVar("T")


def entry_of(table: Mapping[str, T]) -> Callable[[str], T]:
    def look_up(name: str) -> T:
        if name not in table:
            raise argparse.ArgumentTypeError(
                f"'{name}' is not one of {', '.join(table)}"
            )
        return table[name]

    return look_up


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        type=entry_of(WORKLOADS),
        default=list(WORKLOADS.values()),
        metavar="WORKLOAD",
        help=f"{', '.join(WORKLOADS)} (default: all)",
    )
    parser.add_argument(
        "--engines",
        type=lambda names: list(map(entry_of(ENGINES), names.split(","))),
        default=list(ENGINES.values()),
        help=f"some of {','.join(ENGINES)} (default: all)",
    )
    parser.add_argument(
        "--rounds", type=positive, default=5, help="turns per engine (default: 5)"
    )
    parser.add_argument(
        "--threads", type=positive, default=2, help="per engine (default: 2)"
    )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(
        f"{report.processor()}, {options.threads} threads, median of {options.rounds} rounds"
    )
    figures, all_columns = [], []
    for workload in (make() for make in options.workloads):
        columns = measure(workload, options.engines, options.threads, options.rounds)
        figures.append(report.print_workload(workload, columns))
        all_columns += columns
        sys.stdout.flush()
    report.print_summary(figures, all_columns)
    return int(
        any(column.problems for column in all_columns if not column.engine.is_rival)
    )


if __name__ == "__main__":
    sys.exit(main())
