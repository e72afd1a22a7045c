"""Times single operators, and lists first those on which Pliant does worst against its rivals."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_errors

import pliant
from bench import report
from bench.measure import difference
from bench.operators.case import Case
from bench.operators.families import FAMILIES, ragged_products
from bench.rivals import with_bound_outputs
from bench.worker import wait_until_idle
from bench.workload import Array

#: How long an engine repeats a call in one round.
TURN_SECONDS = 0.04
#: An operator that takes more than this many times its best rival's time is a cliff.
CLIFF = 1.25

Calls = dict[str, Callable[[], Any]]


class Timing(NamedTuple):
    case: str
    seconds: float
    rival: str
    rival_seconds: float

    @property
    def ratio(self) -> float:
        return self.seconds / self.rival_seconds


def rivals_of(case: Case, threads: int) -> Calls:
    """Those that have the operator for these types."""
    calls: Calls = {}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    try:
        session = onnxruntime.InferenceSession(case.model().SerializeToString(), options)
        calls["onnxruntime"] = partial(session.run, None, case.inputs)
        calls["onnxruntime-bound"] = with_bound_outputs(session, case.inputs)
    except onnxruntime_errors.NotImplemented:
        pass
    if case.torch:
        calls["torch"] = partial(case.torch, *map(torch.from_numpy, case.inputs.values()))
    if case.numpy:
        calls["numpy"] = partial(case.numpy, *case.inputs.values())
    return calls


def check(case: Case, results: list[Array], rivals: Calls) -> None:
    """Compares with ONNX Runtime, or with PyTorch if that cannot run the case."""
    if "onnxruntime" in rivals:
        wanted = rivals["onnxruntime"]()
        if difference(rivals["onnxruntime-bound"](), wanted) > case.tolerance:
            sys.exit(f"{case.name}: ONNX Runtime gives other results with IOBinding")
    else:
        wanted = [rivals["torch"]().numpy().reshape(results[0].shape)]
    if (error := difference(results, wanted)) > case.tolerance:
        sys.exit(f"{case.name}: the results are off by {error:.1e}")


def median_seconds(call: Callable[[], Any]) -> float:
    wait_until_idle(pause=0.004)
    call()
    seconds: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < deadline:
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def measure(case: Case, threads: int, rounds: int) -> Timing:
    module, rivals = pliant.compile(case.model(), threads=threads), rivals_of(case, threads)
    check(case, [np.asarray(it) for it in module.run(case.inputs)], rivals)
    calls = rivals | {"pliant": partial(module.run, case.inputs)}
    turns = [{name: median_seconds(call) for name, call in calls.items()} for _ in range(rounds)]
    seconds = {name: min(turn[name] for turn in turns) for name in calls}
    best = min(rivals, key=seconds.__getitem__)
    return Timing(case.name, seconds["pliant"], best, seconds[best])


def print_timings(timings: list[Timing]) -> None:
    timings = sorted(timings, key=lambda it: -it.ratio)
    table = [["", "pliant", "best rival", "", "its time"]]
    for it in timings:
        times = f"{it.seconds * 1e3:.3f} ms", f"{it.rival_seconds * 1e3:.3f} ms"
        table.append([it.case, *times, it.rival, report.show_ratio(it.ratio)])
    report.print_table(table)
    ratios = [it.ratio for it in timings]
    print(
        f"{sum(ratio > CLIFF for ratio in ratios)} of {len(ratios)} take over {CLIFF}x the best "
        f"rival's time; geometric mean {statistics.geometric_mean(ratios):.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench operators", description=__doc__)
    families = ", ".join(family.__name__ for family in FAMILIES)
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help=f"part of a case's name, or one of {families}"
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns per engine (default: 3)")
    parser.add_argument("--threads", type=int, default=2, help="per engine (default: 2)")
    parser.add_argument(
        "--products", action="store_true", help="time 50 products of random shapes instead"
    )
    options = parser.parse_args()
    cases = [
        case
        for family in ([ragged_products] if options.products else FAMILIES)
        for case in family()
        if any(word == family.__name__ or word in case.name for word in options.words or [""])
    ]
    if not cases:
        parser.error("no case has any of these words")
    print(f"{report.processor()}, {options.threads} threads, best of {options.rounds} rounds")
    torch.set_num_threads(options.threads)
    with torch.inference_mode():
        print_timings([measure(case, options.threads, options.rounds) for case in cases])


if __name__ == "__main__":
    main()
