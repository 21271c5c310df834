"""Run the tests on a real GPU, stage by stage. Other options go to pytest."""

import argparse
import sys
import time

from pytest import ExitCode  # noqa: PT013

from tests.cuda.runtime import load_cupy, why_no_gpu
from tests.gpu import stages


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m tests.gpu", description=__doc__, allow_abbrev=False)
    parser.add_argument("--stage", choices=stages.STAGES, action="append", help="default: all")
    parser.add_argument("--rehearse", action="store_true", help="with no GPU, use the stand-in")
    own, options = parser.parse_known_args(arguments)
    if (reason := why_no_gpu()) and not own.rehearse:
        sys.exit(f"These tests need an NVIDIA GPU and CuPy, and found none that works.\n{reason}")

    statuses, summary = set(), []
    for name in own.stage or stages.STAGES:
        log, start = stages.LOGS / f"{name}.log", time.monotonic()
        try:
            stage = stages.STAGES[name]()
        except stages.Unavailable as error:
            summary.append(f"{name}: NOT RUN: {error}")
            statuses |= {ExitCode.USAGE_ERROR} if own.stage else set()
            continue
        free_bytes, _ = load_cupy().cuda.runtime.memGetInfo()
        status = stage.run(options, free_bytes, log)
        statuses.add(status)
        summary.append(f"{name}: {verdict(status)} in {time.monotonic() - start:.0f} s; see {log}")
    print(*summary, sep="\n")
    # A selection such as -k may well leave some stages empty.
    sys.exit(max(statuses - {ExitCode.NO_TESTS_COLLECTED} or statuses, key=abs))


def verdict(status):
    verdicts = {ExitCode.OK: "passed", ExitCode.NO_TESTS_COLLECTED: "selected no test"}
    return verdicts.get(status, f"FAILED with status {status}")


if __name__ == "__main__":
    main()
