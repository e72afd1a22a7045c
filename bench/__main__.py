"""Times Pliant against its rivals. A ratio above 1 means that Pliant is faster."""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from bench import (
    block,
    chart,
    engines,
    loops,
    mixtral,
    models,
    products,
    quantized,
    report,
    rivals,
    summary,
)
from bench.engines import Engine
from bench.measure import measure
from bench.peaks import measure_peaks
from bench.workload import Group, Workload
from conformance.files import turn_off_compile_cache

_WORKLOADS: list[type[Workload]] = [
    *(models.MiniLM, models.BertBase, models.DistilGpt2, models.SmolLm2),
    *(models.Wav2Vec2, models.Kokoro),
    *(models.ResNet18, models.ResNet50, models.MobileNetV2, models.ConvNext, models.UNet),
    *(products.Expert, products.MatMul, products.Scores, models.Mixture, models.Dlrm),
    *(loops.While, loops.Lstm, block.Block),
    *(quantized.MiniLMInt8, quantized.ResNet50Qdq, quantized.ResNet50QOperator),
    *(quantized.MobileNetV2Qdq, quantized.MiniLMFused, quantized.SmolLm2Int4),
    mixtral.MixtralLayer,
    *(products.MatMulInteger1024, products.MatMulInteger4096),
]
#: The first rival that can run a workload gives the results that the others are compared with.
_ENGINES: list[type[Engine]] = [
    *(engines.Pliant, engines.PliantMlir, engines.PliantJax, engines.PliantPinned),
    engines.PliantPortable,
    *(rivals.OnnxRuntime, rivals.OnnxRuntimeBound, rivals.OpenVino, rivals.OpenVinoDefault),
    *(rivals.TorchEager, rivals.Inductor),
    *(rivals.Iree, rivals.IreeTiled, rivals.Xla, engines.PliantBaseline),
]
#: What each name on the command line stands for.
WORKLOADS = {workload.name: [workload] for workload in _WORKLOADS} | {
    group.name.lower(): [it for it in _WORKLOADS if it.group is group] for group in Group
}
WORKLOADS["float"] = [it for it in _WORKLOADS if it.group.is_float]
ENGINES = {engine.name: engine for engine in _ENGINES}

T = TypeVar("T")


def entry_of(table: Mapping[str, T]) -> Callable[[str], T]:
    def look_up(name: str) -> T:
        if name not in table:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(table)}")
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
        default=[_WORKLOADS],
        metavar="WORKLOAD",
        help=f"{', '.join(WORKLOADS)} (default: all)",
    )
    parser.add_argument(
        "--engines",
        type=lambda names: list(map(entry_of(ENGINES), names.split(","))),
        default=list(ENGINES.values()),
        help=f"some of {','.join(ENGINES)} (default: all)",
    )
    parser.add_argument("--rounds", type=positive, default=5, help="turns per engine (default: 5)")
    parser.add_argument("--threads", type=positive, default=2, help="per engine (default: 2)")
    parser.add_argument(
        "--new-sizes", action="store_true", help="give every timed call a size that is new"
    )
    parser.add_argument(
        "--avx2",
        action="store_true",
        help="hold the engines to AVX2, and leave out those that cannot be",
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the figures")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    turn_off_compile_cache()
    if options.new_sizes:
        options.engines = [engine for engine in options.engines if not engine.rehearses]
    if options.avx2:
        os.environ.update(engines.AVX2_ONLY)
        options.engines = [engine for engine in options.engines if engine.can_be_held_to_avx2]
    print(f"{report.processor()}, {options.threads} threads, median of {options.rounds} rounds")
    peaks = measure_peaks(options.threads)
    report.print_peaks(peaks)
    rows = []
    for workload in (make() for named in options.workloads for make in named):
        columns = measure(
            workload, options.engines, options.threads, options.rounds, options.new_sizes
        )
        rows.append(report.Row(workload, columns))
        report.print_workload(rows[-1], peaks)
        sys.stdout.flush()
    summary.print_summary(rows)
    if options.chart:
        chart.draw(rows, options.chart)
    return int(any(column.problems for row in rows for column in row.ours))


if __name__ == "__main__":
    sys.exit(main())
