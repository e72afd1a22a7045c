"""Check random programs. Without --first, the seeds are new ones."""

import argparse
import os
import secrets
import shlex
import sys
import time

from conformance import workers
from conformance.differential.check import cases_for
from conformance.differential.machines import Machine
from conformance.files import turn_off_compile_cache


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.differential", description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=secrets.randbelow(10**9), metavar="SEED")
    parser.add_argument("--target", help="check only this one, or linalg")
    parser.add_argument("--emulator", type=shlex.split, help="the command that runs its programs")
    parser.add_argument("--emulate", action="store_true", help="run a GPU's kernels on the CPU")
    parser.add_argument("--no-shrink", dest="shrinks", action="store_false")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if options.count < 1 or options.jobs < 1:
        parser.error("the count and --jobs must be at least 1")
    turn_off_compile_cache()
    if (options.emulator or options.emulate) and not options.target:
        parser.error("--emulator and --emulate need --target")
    only = options.target and Machine(options.target, emulate=options.emulate)
    if options.emulator:
        only = Machine.emulated(options.target, options.emulator)

    started, failures = time.monotonic(), 0
    seeds = range(options.first, options.first + options.count)
    for outcome in workers.run(cases_for(seeds, only, shrinks=options.shrinks), options.jobs, 600):
        if not outcome.passed:
            failures += 1
            print(f"FAILED {outcome.name}: {outcome.message}\n", flush=True)
    seconds = time.monotonic() - started
    print(
        f"{failures} of {len(seeds)} programs failed, from seed {options.first}, in {seconds:.0f} s"
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
