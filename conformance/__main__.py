"""Run public test suites.

The run fails on a new failure, on a known one that passes or fails in another way, and if files or
cases are missing.
"""

import argparse
import os
import re
import sys
import textwrap
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from conformance import (
    gpu_models,
    iree_onnx_ops,
    language_models,
    linalg_export,
    linalg_models,
    mlir_checks,
    onnx_models,
    onnx_nodes,
    onnx_scale,
    opinfo,
    opinfo_dynamic,
    stablehlo_dynamic,
    stress,
    torch_models,
    workers,
)
from conformance.differential import check as differential
from conformance.expectations import KnownFailure, known_failures
from conformance.files import turn_off_compile_cache
from conformance.quantized import check as quantized
from conformance.suite import Build, MissingFilesError, Suite

MODULES = (
    differential,
    gpu_models,
    iree_onnx_ops,
    language_models,
    linalg_export,
    linalg_models,
    mlir_checks,
    onnx_models,
    onnx_nodes,
    onnx_scale,
    opinfo,
    opinfo_dynamic,
    quantized,
    stablehlo_dynamic,
    stress,
    torch_models,
)
SUITES = {suite.name: suite for module in MODULES for suite in module.SUITES}


def parse_arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev conformance", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--models", action="store_true", help="run the suites of real models")
    parser.add_argument(
        "-k",
        "--match",
        type=re.compile,
        default="",
        metavar="REGEX",
        help="run only the cases with a matching name",
    )
    parser.add_argument("--target", default="host", help="run the suites that can take a GPU")
    parser.add_argument("--emulate", action="store_true", help="run its kernels in the emulator")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("-v", "--verbose", action="store_true", help="explain known failures too")
    parser.add_argument(
        "--skip-missing", action="store_true", help="skip the suites whose files are absent"
    )
    arguments = parser.parse_args(words)
    arguments.build = Build(arguments.target, arguments.emulate)
    if not __debug__:
        parser.error("the cases check with `assert`, which -O and PYTHONOPTIMIZE turn off")
    for name in arguments.suites:
        if name not in SUITES:
            parser.error(f"there is no suite {name!r}; choose from {', '.join(SUITES)}")
        if arguments.build != Build() and not SUITES[name].takes_build:
            parser.error(f"{name} is only for the host")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    return arguments


def report(label: str, name: str, message: str) -> None:
    lines = [line[:200] for line in message.splitlines() if line.strip()]
    print(f"{label} {name}", textwrap.indent("\n".join(lines[:12]), "    "), sep="\n", flush=True)


class Tally(NamedTuple):
    cases: int = 0
    surprises: int = 0


def select(
    suite: Suite, names: Collection[str], known: Collection[str], arguments: argparse.Namespace
) -> list[str]:
    """A sample has all the known failures, so that none of them goes stale."""
    if arguments.suites or arguments.match.pattern:
        return list(filter(arguments.match.search, names))
    return [name for i, name in enumerate(names) if i % suite.sampling == 0 or name in known]


def is_surprise(outcome: workers.Outcome, known: KnownFailure | None, verbose: bool) -> bool:
    """Also reports it."""
    name, passed, message = outcome.name, outcome.passed, outcome.message
    if passed and known:
        report("UNEXPECTED PASS", name, f"listed as: {known.reason}")
    elif not passed and not known:
        report("FAILED", name, message)
    elif known and not known.symptom.search(message):
        report("FAILED DIFFERENTLY", name, f"listed with: {known.symptom.pattern}\n{message}")
    else:
        if message and (passed or verbose):
            report("passed" if passed else "known failure", name, message)
        return False
    return True


def run(suite: Suite, arguments: argparse.Namespace) -> Tally:
    started = time.monotonic()
    everything = suite.collect(arguments.build) if suite.takes_build else suite.collect()
    known = known_failures(suite)
    cases = {name: everything[name] for name in select(suite, everything, known, arguments)}
    stale = known.keys() - everything.keys()
    for name in sorted(stale):
        report("NO SUCH CASE", name, "remove it from the list of known failures")
    passed, surprises = 0, len(stale)
    if len(everything) < suite.least_cases:
        surprises += 1
        report("MISSING CASES", suite.name, f"it has {len(everything)} of {suite.least_cases}")
    elif arguments.suites and not cases:
        surprises += 1
        report("NOTHING CHECKED", suite.name, f"no name matches {arguments.match.pattern!r}")

    jobs, timeout = (1, 1800) if suite.uses_models else (arguments.jobs, 600)
    for outcome in workers.run(cases, jobs, timeout):
        passed += outcome.passed
        surprises += is_surprise(outcome, known.get(outcome.name), arguments.verbose)
    left_out = len(everything) - len(cases)
    print(
        f"{suite.name}: {passed} of {len(cases)} passed ({passed / max(len(cases), 1):.1%}), "
        f"{surprises} unexpected, {f'{left_out} not run, ' if left_out else ''}"
        f"in {time.monotonic() - started:.0f} s",
        flush=True,
    )
    return Tally(len(cases), surprises)


def run_if_possible(suite: Suite, arguments: argparse.Namespace) -> Tally:
    if arguments.build != Build() and not suite.takes_build:
        print(f"{suite.name}: skipped, it is only for the host")
        return Tally()
    try:
        return run(suite, arguments)
    except MissingFilesError as error:
        if arguments.skip_missing:
            print(f"{suite.name}: skipped, {error}")
            return Tally()
        report("MISSING FILES", suite.name, f"{error}\n--skip-missing skips such suites")
        return Tally(surprises=1)


def main(words: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(words)
    turn_off_compile_cache()
    named = [SUITES[name] for name in arguments.suites]
    usual = [s for s in SUITES.values() if s.uses_models == arguments.models and not s.is_slow]
    tallies = [run_if_possible(suite, arguments) for suite in named or usual]
    if not any(tally.cases for tally in tallies):
        print("No case ran, so nothing was checked.")
        return 1
    return int(any(tally.surprises for tally in tallies))


if __name__ == "__main__":
    sys.exit(main())
