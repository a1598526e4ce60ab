"""Times the package against a C function that makes the same calls. The two take turns."""

import argparse
import ctypes
import os
import time
from collections.abc import Callable

import numpy as np

import gemsxr

# Each copy of the library has its own workers, which spin for a millisecond after their last task.
PAUSE_SECONDS = 0.005


def seconds_of(work: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="direct.so")
    parser.add_argument("data", help="a data set")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--rounds", type=int, default=60)
    given = parser.parse_args()
    direct = ctypes.CDLL(os.path.abspath(given.library)).analyse_directly

    def in_python() -> gemsxr.Result:
        return gemsxr.analyse(gemsxr.open(given.data), backend=given.backend)

    def in_c(digest: object = None) -> None:
        if direct(os.fsencode(given.data), given.backend.encode(), digest):
            raise SystemExit("the analysis in C failed")

    expected, digest = in_python().digest, ctypes.c_uint64()
    in_c(ctypes.byref(digest))
    if f"{digest.value:016x}" != expected:
        raise SystemExit("Python and C give different histograms")

    rounds = []
    for number in range(given.rounds):
        order = -1 if number % 2 else 1
        rounds.append([seconds_of(work) for work in (in_c, in_python)[::order]][::order])
    c, python = np.transpose(rounds)
    low, median, high = 100 * np.quantile(python / c - 1, [0.25, 0.5, 0.75])
    print(f"C {1e3 * np.median(c):.1f} ms, Python {1e3 * np.median(python):.1f} ms; "
          f"overhead {median:+.1f} % (quartiles {low:+.1f} to {high:+.1f} %, {len(c)} rounds)")


if __name__ == "__main__":
    main()
