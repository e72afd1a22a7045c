"""Check and time Pliant beside eager PyTorch, on this machine's NVIDIA GPU.

A time is that of a whole call from Python, until its results are ready on the GPU. An error is the
distance from PyTorch's result in f32, as a share of that result's length.
"""

import argparse
import copy
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

import pliant
from bench.gpu.workloads import WORKLOADS, Workload

ROUNDS = 5
ROW = "{:18}{:>16}{:>11}{:>12}{:>8}{:>10}{:>10}".format


def compile_workload(name: str, target: str, directory: Path) -> Path:
    torch.set_num_threads(1)
    path = directory / f"{name}-{target}.pliant"
    if not path.exists():
        pliant.compile(WORKLOADS[name].export(), target=target).save(path)
    return path


def seconds(call: Callable[[], Any]) -> float:
    """The median over 20 ms."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.02:
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def list_kernels(call: Callable[[], Any]) -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    events = [it for it in profile.events() if it.device_type == torch.autograd.DeviceType.CUDA]
    times: Counter[str] = Counter()
    for event in events:
        times[event.name] += event.device_time
    counts = Counter(event.name for event in events)
    print(f"{times.total():14.1f} us in {len(events)}")
    for name, microseconds in times.most_common(12):
        print(f"{microseconds:18.1f} us in {counts[name]} of {name[:60]}")


def flatten(results: Any) -> Any:
    arrays = results if isinstance(results, list | tuple) else [results]
    return torch.cat([torch.from_dlpack(array).float().flatten() for array in arrays])


def measure(workload: Workload, path: Path, *, lists_kernels: bool) -> bool:
    """Return whether Pliant's results are about as close to the exact ones as PyTorch's."""
    module = pliant.load(path, results_on_device=True)
    rival = workload.module().cuda()
    exact = copy.deepcopy(rival).float()
    all_agree = True
    for size in workload.sizes:
        with torch.device("cuda"):
            inputs = workload.inputs(size)
        calls = partial(module, *inputs), partial(rival, *inputs)
        wanted = flatten(exact(*(x.float() if x.is_floating_point() else x for x in inputs)))
        errors = [float((flatten(call()) - wanted).norm() / wanted.norm()) for call in calls]
        agrees = errors[0] <= 2 * errors[1] + 1e-5
        all_agree &= agrees
        rounds = [[seconds(call) for call in calls] for _ in range(ROUNDS)]
        ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
        figures = f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", f"{theirs / ours:.2f}x"
        row = ROW(workload.name, "x".join(map(str, size)), *figures, *(f"{e:.1e}" for e in errors))
        print(row, "" if agrees else "WRONG", flush=True)
        for call in calls if lists_kernels else ():
            list_kernels(call)
    return all_agree


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}")
    parser.add_argument("--target", default="sm_90", choices=["sm_80", "sm_90"])
    parser.add_argument("--kernels", action="store_true", help="list both sides' longest kernels")
    parser.add_argument("--modules", type=Path, help="keep compiled modules in this directory")
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {unknown.pop()!r}")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no NVIDIA GPU")
    return options


def main() -> int:
    options = parse_arguments()
    names = options.workloads or list(WORKLOADS)
    # Pliant computes f32 as f32.
    torch.backends.cudnn.allow_tf32 = False
    with tempfile.TemporaryDirectory(prefix="pliant-") as scratch:
        directory = options.modules or Path(scratch)
        directory.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
            paths = [pool.submit(compile_workload, it, options.target, directory) for it in names]
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {ROUNDS} rounds")
        print(ROW("workload", "size", "Pliant ms", "PyTorch ms", "ratio", "error", "its error"))
        succeeded = True
        for name, path in zip(names, paths, strict=True):
            try:
                with torch.inference_mode():
                    succeeded &= measure(
                        WORKLOADS[name], path.result(), lists_kernels=options.kernels
                    )
            except Exception as error:
                print(f"{name}: FAILED: {error}", flush=True)
                succeeded = False
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
